"""Each population's own conversion, against the one that candidates were really given."""

from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from scorelab import equity
from scorelab.equity import columns
from scorelab.equity.analysis.comparison import Comparison
from scorelab.equity.analysis.consequences import CHANGED, reported_scores
from scorelab.equity.analysis.conversions import by_raw_score
from scorelab.equity.analysis.standard_errors import Errors, scale_factor
from scorelab.equity.analysis.verdicts import INCONCLUSIVE, MATTERS, NEGLIGIBLE, judge
from scorelab.equity.design.structure import KEYS, Design, Subgroup
from scorelab.equity.wording import naming, on, subgroups_of
from scorelab.prose import counted
from scorelab.reporting import Block, Column, Finding, Result, Table, Urgency, figure, say, skipped
from scorelab.responses import TOTAL

SHARES = ["changed", "decisions_changed"]
TOPIC = "Reported scores"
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


@dataclass(frozen=True, repr=False, eq=False)
class Audit(Result):
    """The `verdicts` of `operational_verdicts` and the `curves` of `operational_curves`."""

    errors: Errors
    verdicts: pd.DataFrame
    curves: pd.DataFrame

    def tables(self) -> dict[Table, pd.DataFrame]:
        return {OPERATIONAL: self.verdicts, CURVES: self.curves} if len(self.verdicts) else {}

    def view(self) -> Block:
        if self.verdicts.empty:
            return skipped("This study gives no reported conversion to audit (`operational`).")
        shown = self.verdicts[[*KEYS, "resd", "resd_low", "resd_high", "mean_diff", "verdict"]]
        shown = shown.join(self.verdicts[SHARES].dropna(axis=1, how="all"))
        return say(self._figure(), OPERATIONAL.show(shown, mark=shown["verdict"] == MATTERS))

    def findings(self) -> list[Finding]:
        design, table = self.errors.design, self.verdicts
        total, wrong = table["variable"] == TOTAL, table["verdict"] == MATTERS
        if (everybody := table[total & table["obstacle"].isna()]).empty:
            return []
        text = " ".join(map(self._for_everybody, everybody.itertuples()))
        if unsuited := subgroups_of(table[wrong & ~total]):
            text += f" The table that was used does not suit {naming(design, unsuited)}."
        if wrong.any():
            whom = "everybody" if (wrong & total).any() else counted(len(unsuited), "group")
            step = "Find out how the reported scores were made, and whether to correct them."
            lead = f"For {whom}, the scores that were reported are not those that these data give."
            return [Finding(Urgency.ACT, TOPIC, text, (self._figure(),), step, lead)]
        if unsure := subgroups_of(table[(table["verdict"] == INCONCLUSIVE) & ~total]):
            text += f" Whether they suit {naming(design, unsure)} stays open."
        if INCONCLUSIVE in set(everybody["verdict"]):
            step = "To judge the reported scores, audit them on more test takers."
            lead = "The scores that were reported could not be confirmed."
            return [Finding(Urgency.OPEN, TOPIC, text, (self._figure(),), step, lead)]
        lead = "For the total group, the scores that were reported hold."
        return [Finding(Urgency.CLEAR, TOPIC, text, lead=lead)]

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
        design, label = self.errors.design, "Found minus reported"
        draw = partial(equity.figures.by_raw_score, design, self.curves, "difference", label)
        caption = "The scores that these data give, minus those that were reported."
        alt = "Difference curves along the raw score scale, against the difference that matters."
        return figure("operational", draw, caption, alt) if len(self.curves) else None


def audit(errors: Errors) -> Audit:
    """Whether the scores that the programme reported, its `operational` table, were right."""
    return Audit(errors, operational_verdicts(errors), operational_curves(errors))


def operational_curves(errors: Errors) -> pd.DataFrame:
    """At each raw score: the `operational` score, and a population's own conversion less it.

    The difference is taken from a smooth table that rounds to the operational one.
    """
    design, values = errors.design, {}
    for section, subgroup in errors.conversions.curves() if _audited(design) else []:
        found, given = _against(errors, section, subgroup, np.nan), design.sections[section]
        se = np.linalg.norm(found.factor, axis=1)
        values[section, *subgroup] = given.operational[0], found.curve, se
    return by_raw_score(design, KEYS, ["operational", "difference", "se"], values)


def operational_verdicts(errors: Errors) -> pd.DataFrame:
    """The rule of `verdicts`, for the total group and each subgroup against the operational table.

    `changed` is the share whose reported score would differ, and `decisions_changed` the share who
    would fall on the other side of any cut score.
    """
    design = errors.design
    places = product(design.reported if _audited(design) else (), design.populations, [np.nan])
    table = judge(errors, list(places), _against)
    made = table["comparison"].dropna()
    table = table.join(pd.DataFrame([*map(_changes, made)], made.index, SHARES, dtype=float))
    return table[OPERATIONAL.names]


def _audited(design: Design) -> bool:
    return all(section.operational for section in design.sections.values())


def _against(errors: Errors, score: str, subgroup: Subgroup, cut: float) -> Comparison:
    """A population's own conversion less the operational one."""
    sections = errors.design.sections
    curves = [
        errors.conversions.within_limits(name, subgroup) - sections[name].operational[1]
        for name in errors.design.reported[score]
    ]
    factor = scale_factor(errors, score, subgroup)
    return Comparison(errors, score, subgroup, cut, np.concatenate(curves), factor)


def _changes(of: Comparison) -> tuple[float, float]:
    design, cuts = of.errors.design, of.errors.design.cut_scores.get(of.score, ())
    tables = (
        lambda name: design.sections[name].operational[0],
        partial(of.errors.conversions.within_limits, subgroup=of.subgroup),
    )
    both = np.array([reported_scores(design, of.score, of.subgroup, table) for table in tables])
    given, own = np.searchsorted(cuts, both + 1e-9)
    w = design.raw_scores(of.score, of.subgroup)[1].w
    moved = np.average(given != own, weights=w) if cuts else np.nan
    return np.average(~np.isclose(*both), weights=w), moved
