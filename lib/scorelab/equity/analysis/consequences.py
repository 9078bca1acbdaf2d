"""Reported scores, and whose would change if their subgroup's conversion replaced everybody's."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd

from scorelab.equity.analysis.conversions import Conversions
from scorelab.equity.columns import CUT_SCORE, FORM, KEY, PAPER, SECTION, N, beside
from scorelab.equity.design.scales import reportable
from scorelab.equity.design.structure import EVERYONE, KEYS, Design, Subgroup
from scorelab.psychometrics.irt.curves import Array
from scorelab.reporting import Block, Column, Result, Table, say, skipped

ROWS_SHOWN = 10
CHANGED = Column("changed", "The share who would change either way", percent=True)
SCORES = Table(
    "scores",
    "Reported scores under the total group's conversion.",
    Column("sample", "analysis, or all: with those dropped for missing background", key=True),
    *(FORM, SECTION, N),
    Column("mean", "Their mean", digits=1),
    Column("sd", "Their standard deviation", digits=1),
)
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
Conversion = Callable[[str], Array]  # from a section's name to its unrounded scale scores


@dataclass(frozen=True, repr=False, eq=False)
class Consequences(Result):
    """The tables of `score_summary`, `score_changes` and `decision_changes`."""

    conversions: Conversions

    def tables(self) -> dict[Table, pd.DataFrame]:
        made = {SCORES: score_summary, SCORE_CHANGES: score_changes}
        made[DECISION_CHANGES] = decision_changes
        return {table: rows for table, f in made.items() if len(rows := f(self.conversions))}

    def view(self) -> Block:
        if not (tables := self.tables()):
            return skipped("There is no conversion.")
        scores = beside(self, tables.pop(SCORES).set_index(["section", "form", "sample"]), 1)
        scale = " The published scale runs from 5 to 495." if "Published" in scores else ""
        changing = (
            table.show(rows.sort_values("changed", ascending=False), most=ROWS_SHOWN)
            for table, rows in tables.items()
        )
        return say(
            SCORES.show(scores, SCORES.about + scale, paper=f"Table 1 of {PAPER}"),
            "Noise alone tips some people across a boundary, so these shares are no evidence of a "
            "real difference."
            if tables
            else None,
            *changing,
        )


class Changes(NamedTuple):
    """The shares of a population who would be moved, and its mean `before` and `after`."""

    higher: float
    lower: float
    changed: float
    before: float
    after: float


def changes(
    design: Design, score: str, subgroup: Subgroup, both: Sequence[Conversion], *cuts: float
) -> Changes:
    """From the first conversion to the second: in reported scores, or else in `cuts` reached."""
    raw, people = design.raw_scores(score, subgroup)
    reported = np.zeros((2, people.n))
    for name, points in zip(design.reported[score], raw, strict=True):
        section = design.sections[name]
        reported += [reportable(each(name), section.step, section.origin)[points] for each in both]
    got, due = np.searchsorted(cuts, reported + 1e-9) if cuts else reported.round(9)
    return Changes(*np.array([due > got, due < got, due != got, got, due]) @ people.w / people.n)


def score_changes(conversions: Conversions) -> pd.DataFrame:
    """The share of each subgroup whose rounded reported score would go up, down, or either.

    >>> from scorelab import equity
    >>> changes = equity.score_changes(equity.example_errors().conversions)
    >>> changes.set_index("group")[["higher", "lower"]].idxmax(axis=1).to_dict()
    {'focal': 'higher', 'other': 'lower'}
    """
    rows = [(*keys, *changes(*how)[:3]) for keys, how in _by_own_table(conversions)]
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
    rows = [
        (*keys, cut, *changes(*how, cut))
        for keys, how in _by_own_table(conversions)
        for cut in conversions.design.cut_scores.get(keys[0], ())
    ]
    shares = ["cut_score", "fail_to_pass", "pass_to_fail", "changed", "pass_rate", "pass_rate_own"]
    return pd.DataFrame(rows, columns=[*KEYS, "n", *shares]).astype(dict.fromkeys(shares, float))


def _by_own_table(conversions: Conversions) -> Iterator[tuple[tuple, tuple]]:
    """Each score and subgroup that has one: the keys of its row, and the arguments of `changes`."""
    design = conversions.design
    for score, subgroup in product(design.reported, design.subgroups):
        if conversions.covers(score, subgroup):
            both = [partial(conversions.scale, subgroup=by) for by in (EVERYONE, subgroup)]
            yield (score, *subgroup, design.size(score, subgroup)), (design, score, subgroup, both)


def score_summary(conversions: Conversions) -> pd.DataFrame:
    """Reported scores of the analysis sample, and of everybody if some lack background answers."""
    design, rows = conversions.design, []
    left_out = design.responses.left_out
    for name, form in product(design.equated, design.forms):
        section = design.sections[name]
        sample = section.samples[form]
        raw = np.arange(sample.top + 1.0)
        is_new = form == design.new_form
        scale = conversions.scale(name, EVERYONE) if is_new else conversions.scales[name, form](raw)
        samples = {"analysis": (sample.raw, sample.sampling.w)}
        # Those totals are raw scores only if every item is scored, and they carry no weights. A
        # few people's could be worked out from the two means, so they are left out.
        dropped = left_out[form][name].dropna() if form in left_out else pd.Series()
        plain = sample.scored.all() and design.sampling.weights is None
        if len(dropped) >= design.min_group_size and plain:
            everybody = np.append(sample.raw, dropped.astype(int))
            samples["all"] = everybody, np.ones(len(everybody))
        for who, (points, w) in samples.items():
            scores = reportable(scale, section.step, section.origin)[points]
            mean = np.average(scores, weights=w)
            rows.append((who, form, name, len(w), mean, np.sqrt(np.cov(scores, aweights=w))))
    return pd.DataFrame(rows, columns=SCORES.names)
