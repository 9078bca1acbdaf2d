"""Checked item responses: what the readers produce and both studies start from."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from scorelab.prose import counted, listed
from scorelab.psychometrics.sampling import Sampling
from scorelab.reporting import Block, Result, say, table

TOTAL = "Total"
MIN_GROUP = 10  # a smaller group's means would come close to showing individuals


@dataclass(frozen=True)
class Form:
    """The people who took one form.

    `scores` is people by this form's items, float32 points counted from 0. NaN means "not
    given", which covers every item of a section that a person was absent from. `background`
    has the same rows and one categorical column per grouping variable, with the same
    categories on every form. `omitted` is True where a blank was scored 0, and is None if none
    was. `weights` and `clusters` are those of `Sampling`; `persons` hashes the `id_column` in
    the same way. Each is None where the study declares none. `positions` gives each column's
    place on this form, if that differs from the order of `Responses.items.position`.
    """

    scores: pd.DataFrame
    background: pd.DataFrame
    omitted: NDArray[np.bool_] | None = None
    weights: NDArray[np.float64] | None = None
    clusters: NDArray[np.uint64] | None = None
    persons: NDArray[np.uint64] | None = None
    positions: NDArray[np.intp] | None = None
    zeros: dict[str, int] = field(default_factory=dict)  # by section, how many were read as absent

    def __repr__(self) -> str:
        return f"Form({len(self.scores):,} people, {counted(self.scores.shape[1], 'item')})"

    @property
    def sampling(self) -> Sampling:
        return Sampling(len(self.scores), self.weights, self.clusters)


class Responses(Result):
    """Every form of a study.

    `items` is indexed by item, with the columns section, type, passage, max_score, position,
    reverse and also (its further sections); type and passage are missing where undeclared, and
    scores are already reversed. `log` counts what was read, merged and left out. `left_out` holds,
    by form, the section sums of people dropped for missing background. `no_passages` is the study's
    statement that no items share a text. One point of `scores`, `max_score` and `left_out` is worth
    `unit` of the file's points: 0.5 for half points or 0.83 for rescaled marks, so that scores are
    always whole.

    `ratings` is None unless the file has a row for each rating. It then has a row for each mark
    on a criterion: form, id (as in `Form.persons`), task, rater, item, section, points (negated if
    reversed), their range as `top`, and whether it is of a `rescored` script, so not in `scores`.
    """

    forms: dict[str, Form]
    items: pd.DataFrame
    log: pd.DataFrame = field(default_factory=pd.DataFrame)
    left_out: dict[str, pd.DataFrame] = field(default_factory=dict)
    no_passages: bool = False
    unit: float = 1.0
    sections: dict[str, str] = field(default_factory=dict)  # also of items on no form that was read
    declared_points: dict[str, float] = field(default_factory=dict)  # likewise, from `max_score`
    layout: dict[str, Any] = field(default_factory=dict, repr=False)  # for `data.read_candidates`
    blanks_declared: bool = False  # whether the study sets `omitted`
    zeros_declared: bool = True  # False if a pile of zeros should be asked about
    ratings: pd.DataFrame | None = field(default=None, repr=False)
    options: pd.DataFrame = field(default_factory=pd.DataFrame)  # and their groups, by `collapse`
    settings: Any = None

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._size()})"

    def view(self) -> Block:
        """Counts alone: no person's row, and no group's label."""
        groups = f" The groups are by {listed(self.variables)}." if self.variables else ""
        if self.log.empty:
            return say(f"{self._size()}.{groups}")
        counts = self.log.groupby(["step", "unit"], sort=False)[["count"]].sum()
        counts = counts.drop("On the form", level="step", errors="ignore")
        return say(
            f"{self._size()}.{groups}", table(counts, "What was read and left out.", most=12)
        )

    def _size(self) -> str:
        people = sum(len(form.scores) for form in self.forms.values())
        forms, items = counted(len(self.forms), "form"), counted(len(self.items), "item")
        return f"{people:,} people, {forms}, {items}"

    @property
    def variables(self) -> list[str]:
        """The grouping variables, with crossed ones named as in "gender by language"."""
        return list(next(iter(self.forms.values())).background.columns)

    @property
    def recurring(self) -> int:
        """How many identifiers stand on more than one form."""
        known = [form.persons for form in self.forms.values() if form.persons is not None]
        if len(known) < 2:
            return 0
        persons = pd.Series(np.concatenate(known))
        return persons[persons.duplicated()].nunique()

    def sampled(self, people: Sampling) -> str:
        """The design that every interval and test assumes for these people, in words."""
        drawn, count = "one by one, not in schools or centres", f"{people.units:,} in all"
        if people.clusters is not None:
            if round(people.effective_units) < people.units:
                count += f", worth {people.effective_units:,.0f} of equal size"
            columns = self.settings.cluster_columns if self.settings else ["cluster"]
            drawn = f"by {listed(columns)} ({count})"
        text = f"They are taken as drawn {drawn}, and count equally."
        if people.weights is not None:
            worth = f"With their weights, they count as about {people.effective_n:,.0f}"
            text = f"They are taken as drawn {drawn}. {worth}."
        paired = self.settings and self.settings.same_people()
        if self.recurring and people.clusters is None and not paired:
            text += (
                f" More than one form holds {counted(self.recurring, 'identifier')}; if those are "
                "people who sat twice, name the identifiers as `cluster_column`."
            )
        return text

    def positions(self, form: str) -> pd.Series:
        """Each item's place on one form, from 1, in the order of the form's columns."""
        names, own = self.forms[form].scores.columns, self.forms[form].positions
        if own is None:
            own = self.items.index.get_indexer(names)
            if "position" in self.items:
                own = self.items["position"].to_numpy()[own]
        return pd.Series(np.argsort(own, kind="stable").argsort() + 1, names, name="position")
