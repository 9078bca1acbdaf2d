"""Were the scores that the programme reported those that these data give?"""

from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from scorelab import equity
from scorelab.equity import columns
from scorelab.equity.analysis import verdicts
from scorelab.equity.analysis.conversions import by_raw_score
from scorelab.equity.analysis.differences import CHANGED, changes
from scorelab.equity.analysis.indices import Comparison, compare
from scorelab.equity.analysis.standard_errors import Errors, scale_factor
from scorelab.equity.analysis.verdicts import INCONCLUSIVE, MATTERS, NEGLIGIBLE
from scorelab.equity.design.structure import KEYS, Design, Subgroup
from scorelab.equity.wording import on, tell
from scorelab.reporting import Block, Column, Finding, Result, Table, Urgency, figure, say, skipped
from scorelab.responses import TOTAL

SHARES = ["changed", "decisions_changed"]
OPERATIONAL = Table(
    "operational",
    "Each population's own conversion against the one that the programme reported.",
    *(*columns.KEY, columns.N, columns.DTM, columns.RESD, *columns.BOUNDS),
    Column("mean_diff", "The mean of its own conversion minus the reported", "Mean difference"),
    *(columns.MEAN_DIFF_SE, columns.P, CHANGED),
    Column("decisions_changed", "The share who cross a pass mark", "Results changed", percent=True),
    *columns.JUDGED,
)
CURVES = Table(
    "operational_curves",
    "Each conversion minus the reported one, at each raw score.",
    *(*columns.KEY, columns.RAW),
    Column("operational", "The score that was reported"),
    Column("difference", "The population's own conversion, less a smooth form of that table"),
    Column("se", "Its standard error"),
)


class Audit(Result):
    """The `verdicts` of `operational_verdicts`, and the `curves` of `operational_curves`."""

    errors: Errors
    verdicts: pd.DataFrame
    curves: pd.DataFrame

    def tables(self) -> dict[Table, pd.DataFrame]:
        return {OPERATIONAL: self.verdicts, CURVES: self.curves} if len(self.verdicts) else {}

    def view(self) -> Block:
        if self.verdicts.empty:
            return skipped("This study gives no reported conversion to audit (`operational`).")
        shown = [*KEYS, "resd", "resd_low", "resd_high", "mean_diff", *SHARES, "verdict"]
        rows = self.verdicts[shown].dropna(axis=1, how="all")
        return say(self._figure(), verdicts.marked(OPERATIONAL, rows))

    def findings(self) -> list[Finding]:
        total = self.verdicts["variable"] == TOTAL
        everybody, groups = self.verdicts[total].query("obstacle.isna()"), self.verdicts[~total]
        if everybody.empty:
            return []
        statements = {
            "The table that was used does not suit {names}.": groups["verdict"] == MATTERS,
            "Whether they suit {names} stays open.": groups["verdict"] == INCONCLUSIVE,
        }
        overall = " ".join(map(self._for_everybody, everybody.itertuples()))
        text = f"{overall} {tell(self.errors.design, groups, statements)}".strip()
        finding = partial(Finding, topic="Reported scores", text=text)
        if MATTERS in set(self.verdicts["verdict"]):
            whom = "everybody" if MATTERS in set(everybody["verdict"]) else "some groups"
            step = "Find out how the reported scores were made, and whether to correct them."
            lead = f"For {whom}, the scores that were reported are not those that these data give."
            return [finding(Urgency.ACT, evidence=(self._figure(),), step=step, lead=lead)]
        if INCONCLUSIVE in set(everybody["verdict"]):
            step = "To judge the reported scores, audit them on more test takers."
            lead = "The scores that were reported could not be confirmed."
            return [finding(Urgency.OPEN, evidence=(self._figure(),), step=step, lead=lead)]
        return [finding(Urgency.CLEAR, lead="For the total group, the reported scores hold.")]

    def _for_everybody(self, row: Any) -> str:
        design = self.errors.design
        outcome = {
            NEGLIGIBLE: "hold",
            INCONCLUSIVE: "can be neither confirmed nor faulted",
            MATTERS: f"are typically {row.resd:.2f} {design.score_unit} off, and on average too "
            f"{'low' if row.mean_diff > 0 else 'high'}; {row.changed:.0%} of them would change",
        }
        return f"Overall, the reported scores{on(design, row.section)} {outcome[row.verdict]}."

    def _figure(self) -> Block | None:
        design, curves = self.errors.design, self.curves
        draw = partial(equity.figures.by_raw_score, design, curves, "difference", "Difference")
        caption = "The scores that these data give, minus those that were reported."
        alt = "Difference curves along the raw score scale, against the difference that matters."
        return figure("operational", draw, caption, alt) if len(curves) else None


def audit(errors: Errors) -> Audit:
    """Whether the scores that the programme reported, its `operational` table, were right."""
    return Audit(errors, operational_verdicts(errors), operational_curves(errors))


def operational_curves(errors: Errors) -> pd.DataFrame:
    """At each raw score: the `operational` score, and a population's own conversion less it.

    The difference is taken from a smooth table that rounds to the operational one.
    """
    design, values = errors.design, {}
    for section, subgroup in errors.conversions.curves() if _audited(design) else []:
        found, given = _against(errors, section, subgroup), design.sections[section]
        se = np.linalg.norm(found.factor, axis=1)
        values[section, *subgroup] = given.operational[0], found.curve, se
    return by_raw_score(design, KEYS, ["operational", "difference", "se"], values)


def operational_verdicts(errors: Errors) -> pd.DataFrame:
    """The rule of `verdicts`, for the total group and each subgroup against the operational table.

    `changed` is the share whose reported score would differ, and `decisions_changed` the share who
    would fall on the other side of any cut score.
    """
    design = errors.design
    places = [*product(design.reported if _audited(design) else (), design.populations, [np.nan])]
    table = verdicts.judge(errors, places, _against).assign(
        changed=np.nan, decisions_changed=np.nan
    )
    given = {name: section.operational for name, section in design.sections.items()}
    for row in table["comparison"].dropna().index:
        score, subgroup, _ = places[row]
        own = partial(errors.conversions.within_limits, subgroup=subgroup)
        moved = partial(changes, design, score, subgroup, [lambda name: given[name][0], own])
        cuts = design.cut_scores.get(score, ())
        (_, _, scores, *_), (_, _, results, *_) = moved(), moved(*cuts)
        table.loc[row, SHARES] = scores, results if cuts else np.nan
    return table[OPERATIONAL.names]


def _audited(design: Design) -> bool:
    return all(section.operational for section in design.sections.values())


def _against(errors: Errors, score: str, subgroup: Subgroup, cut: float = np.nan) -> Comparison:
    """A population's own conversion less the operational one."""
    sections = errors.design.sections
    curves = [
        errors.conversions.within_limits(name, subgroup) - sections[name].operational[1]
        for name in errors.design.reported[score]
    ]
    found, factor = compare(errors, score, subgroup, cut), scale_factor(errors, score, subgroup)
    return replace(found, curve=np.concatenate(curves), factor=factor)
