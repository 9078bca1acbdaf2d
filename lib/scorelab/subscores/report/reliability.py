"""Reliabilities, and the correlations between subscores."""

from collections.abc import Mapping
from itertools import combinations

import pandas as pd

from scorelab import subscores
from scorelab.reporting import Block, Report
from scorelab.reporting.formatting import span
from scorelab.subscores.analysis import Analysis, BySource
from scorelab.subscores.report.shared import SPLITS, Saved, paper, published, square, stack
from scorelab.subscores.structure.clusters import TYPE
from scorelab.subscores.value.prmse import ScoreMoments


def show(report: Report, moments: Mapping[str, ScoreMoments], value: BySource) -> Block:
    return report.say(
        *(_split(report, source, moments[source], value[source]) for source in moments),
        published(report, 7),
        published(report, 9),
    )


def _split(report: Report, source: str, moments: ScoreMoments, value: pd.DataFrame) -> Block:
    matrix, alpha, omega = (
        subscores.subscore_correlations(moments),
        value["reliability"],
        value["omega"],
    )
    if alpha.isna().all():
        return report.say(
            f"None of the {SPLITS[source]} has a reliability: each is one item, one passage, or "
            "items that disagree."
        )
    both = f"an α of {span(alpha)} and an ω of {span(omega)}"
    if len(alpha) == 1:
        return report.say(f"The test as a whole has {both}.")
    pairs, total = _pairs(matrix), span(value["reliability_total"])
    whose = " of those who take them" * (" to " in total)
    text = (
        f"The {SPLITS[source]} have {both}, beside a stratified α of {total} for the total{whose}. "
        f"They correlate {span(pairs['raw'])}"
    )
    if pairs["corrected"].notna().any():
        text += f"; corrected for attenuation, {span(pairs['corrected'])}"
    table = square(matrix)
    table.insert(0, "alpha", alpha.to_numpy())
    table.insert(1, "omega", omega.to_numpy())
    caption = (
        f"The {SPLITS[source]}: reliabilities, raw correlations above the diagonal, and corrected "
        "ones below it."
    )
    answers, folded = paper("Tables 7 and 9"), source == TYPE
    shown = report.table(
        None, table, caption, csv="subscore_correlations", paper=answers, folded=folded
    )
    return report.say(f"{text}.", shown)


def _pairs(matrix: pd.DataFrame) -> pd.DataFrame:
    """From the matrix with raw correlations above the diagonal and corrected ones below."""
    rows = [(a, b, matrix.loc[a, b], matrix.loc[b, a]) for a, b in combinations(matrix.index, 2)]
    return pd.DataFrame(rows, columns=["cluster", "other_cluster", "raw", "corrected"])


def saved(analysis: Analysis) -> Saved:
    pairs = {s: _pairs(subscores.subscore_correlations(m)) for s, m in analysis.moments.items()}
    yield "subscore_correlations", stack(pairs), "Raw and corrected correlations of subscores."
