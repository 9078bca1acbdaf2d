"""What would change for test takers if their subgroup's conversion replaced the total group's."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import product

import numpy as np
import pandas as pd

from scorelab.equity.analysis.conversions import Conversions
from scorelab.equity.columns import CUT_SCORE, KEY, N
from scorelab.equity.design.scales import reportable
from scorelab.equity.design.structure import EVERYONE, KEYS, Design, Subgroup
from scorelab.equity.wording import NO_SUBGROUPS
from scorelab.memo import remembered
from scorelab.psychometrics.irt.curves import Array
from scorelab.reporting import Block, Column, Result, Table, say, skipped

ROWS_SHOWN = 10
CHANGED = Column("changed", "The share who would change either way", percent=True)
SCORE_CHANGES = Table(
    "score_changes",
    "The share of each subgroup whose reported score its own conversion would change.",
    *(*KEY, N),
    Column("higher", "The share whose rounded score would be higher", percent=True),
    Column("lower", "The share whose rounded score would be lower", percent=True),
    CHANGED,
)
DECISION_CHANGES = Table(
    "decision_changes",
    "The share of each subgroup whose pass or fail its own conversion would change.",
    *(*KEY, N, CUT_SCORE),
    Column("fail_to_pass", "The share who would then reach the pass mark", percent=True),
    Column("pass_to_fail", "The share who would then miss it", percent=True),
    CHANGED,
)


@dataclass(frozen=True, repr=False, eq=False)
class Consequences(Result):
    """The tables of `score_changes` and `decision_changes`, for some `conversions`."""

    conversions: Conversions

    def tables(self) -> dict[Table, pd.DataFrame]:
        both = {SCORE_CHANGES: score_changes, DECISION_CHANGES: decision_changes}
        return {table: rows for table, f in both.items() if len(rows := f(self.conversions))}

    def view(self) -> Block:
        shown = [
            table.show(rows.sort_values("changed", ascending=False), most=ROWS_SHOWN)
            for table, rows in self.tables().items()
        ]
        return say(*shown) if shown else skipped(NO_SUBGROUPS)


def score_changes(conversions: Conversions) -> pd.DataFrame:
    """The share of each subgroup whose rounded reported score would go up, down, or either.

    >>> from scorelab import equity
    >>> changes = equity.score_changes(equity.example_errors().conversions)
    >>> changes.set_index("group")[["higher", "lower"]].idxmax(axis=1).to_dict()
    {'focal': 'higher', 'other': 'lower'}
    """
    rows = [
        (*keys, *np.array([own > total, own < total, own != total]) @ share)
        for keys, total, own, share in _reported_both_ways(conversions)
    ]
    return pd.DataFrame(rows, columns=SCORE_CHANGES.names)


def decision_changes(conversions: Conversions) -> pd.DataFrame:
    """The share of each subgroup that would cross a cut score; reaching the cut is a pass.

    >>> from scorelab import equity
    >>> equity.decision_changes(equity.example_errors().conversions)["cut_score"].tolist()
    [12.0, 12.0]
    """
    return pass_rates(conversions)[DECISION_CHANGES.names]


def pass_rates(conversions: Conversions) -> pd.DataFrame:
    """Those shares, and the pass rates under the total group's conversion and the group's own."""
    rows = []
    for keys, total, own, share in _reported_both_ways(conversions):
        for cut in conversions.design.cut_scores.get(keys[0], ()):
            passed, passes = total >= cut - 1e-9, own >= cut - 1e-9
            events = passes & ~passed, passed & ~passes, passed != passes, passed, passes
            rows.append((*keys, cut, *np.array(events) @ share))
    shares = ["cut_score", "fail_to_pass", "pass_to_fail", "changed", "pass_rate", "pass_rate_own"]
    return pd.DataFrame(rows, columns=[*KEYS, "n", *shares]).astype(dict.fromkeys(shares, float))


def reported_scores(
    design: Design, score: str, subgroup: Subgroup, conversion: Callable[[str], Array]
) -> Array:
    """What a population's people are reported, given each section's unrounded `conversion`."""
    raw, parts = design.raw_scores(score, subgroup)[0], []
    for name, points in zip(design.reported[score], raw, strict=True):
        section = design.sections[name]
        parts.append(reportable(conversion(name), section.step, section.origin)[points])
    return np.sum(parts, axis=0).round(9)


@remembered
def _reported_both_ways(conversions: Conversions) -> list[tuple[tuple, Array, Array, Array]]:
    """People's reported scores by the total group's conversion and their own, and their weights."""
    design, results = conversions.design, []
    for score, subgroup in product(design.reported, design.subgroups):
        if conversions.covers(score, subgroup):
            people = design.raw_scores(score, subgroup)[1]
            total, own = (
                reported_scores(design, score, subgroup, partial(conversions.scale, subgroup=by))
                for by in (EVERYONE, subgroup)
            )
            results.append(((score, *subgroup, people.n), total, own, people.w / people.n))
    return results
