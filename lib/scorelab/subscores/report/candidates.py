"""The candidate subscores: each way of splitting the test, and whether its parts stand apart."""

from collections.abc import Mapping

import pandas as pd

from scorelab.prose import listed
from scorelab.reporting import Block
from scorelab.subscores.analysis import Analysis
from scorelab.subscores.report.shared import SPLITS, BaseReport, Saved
from scorelab.subscores.structure.clusters import Partition
from scorelab.subscores.structure.confirmation import Contrast

CAPTION = "The DETECT contrast of each way to split the pool's items."


def show(
    report: BaseReport, splits: Mapping[str, Partition], contrasts: Mapping[str, Contrast]
) -> Block:
    table = structure(splits, contrasts, report.withheld).rename(columns={"needed": "bar"})
    columns = ["parts", "contrast", "se", "bar", "verdict", "borderline"]
    shown = report.table(None, table, CAPTION, csv="structure", columns=columns, digits=4)
    return report.say(report.conclusion(reading(contrasts)), shown)


def reading(contrasts: Mapping[str, Contrast]) -> str:
    by_verdict: dict[str, list[str]] = {}
    for source, contrast in sorted(contrasts.items(), key=lambda pair: not pair[1].confirmed):
        by_verdict.setdefault(contrast.verdict, []).append(f"the {SPLITS[source]}")
    return " ".join(f"For {listed(which)}: {verdict}." for verdict, which in by_verdict.items())


def structure(
    splits: Mapping[str, Partition], contrasts: Mapping[str, Contrast], withheld: str
) -> pd.DataFrame:
    table = pd.DataFrame(
        {"source": source, "parts": len(split.names), **contrasts[source].to_dict()}
        for source, split in splits.items()
    )
    if withheld:
        return table.assign(confirmed=False, verdict=f"withheld ({withheld})", borderline=False)
    return table


def saved(analysis: Analysis) -> Saved:
    yield (
        "structure",
        structure(analysis.splits, analysis.contrasts, analysis.advice.withheld),
        CAPTION,
    )
