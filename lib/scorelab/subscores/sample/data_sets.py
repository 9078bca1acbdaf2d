"""Sparse responses, held as dense blocks of people who were given the same items."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import field, replace
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from scorelab.errors import InputError
from scorelab.psychometrics.checks import Screened
from scorelab.psychometrics.sampling import Sampling
from scorelab.psychometrics.scores import Scores, as_floats, as_sampling, as_table, missing_patterns
from scorelab.psychometrics.skills.answers import Answers, gather
from scorelab.psychometrics.skills.pairs import ItemPairs, item_pairs
from scorelab.reporting import Block, Result, note, say

POOL = "pool"
BLOCK_ROWS = 4096  # keeps a block in cache, and its float32 sums of whole numbers exact
OWN_BLOCK = 32  # rarer missing patterns share blocks that have gaps
MAX_VALUES = 1000
MIN_JOINT = 50  # people behind an item, or behind the correlation of two
MIN_MINORITY = 5  # people who must differ from an item's commonest score


class LeftOut(StrEnum):
    """Why an item that passed the checks is not in a data set."""

    RARE = f"taken by fewer than {MIN_JOINT} people"
    CONSTANT = f"constant, or nearly: fewer than {MIN_MINORITY} people differ from the rest"
    LESS_USED = "not among the most used items"
    SPARSE = "seldom taken together with the other items"


class Booklet(NamedTuple):
    """People by the items at `columns`. NaN remains only where rare patterns share a block."""

    rows: np.ndarray
    columns: np.ndarray
    scores: np.ndarray

    @property
    def given(self) -> np.ndarray:
        return (~np.isnan(self.scores)).astype(np.float32)

    def masked(self, values: np.ndarray) -> np.ndarray:
        """`values` with 0 wherever the item was not given."""
        return np.where(np.isnan(self.scores), 0, values)


class DataSet(Result):
    """The pool or one form. Blocks point by `rows` into `background` and `sampling`.

    `items` has the columns section, type, passage and position. `left_out` gives the reason for
    each item that was dropped. In a pool, `form_taken` numbers each person's form, and `form` does
    so only for the forms that are analysed by themselves too, with −1 for the others. `no_passages`
    states that no items share a text. `uncut` is kept where sound items had to go, because they
    are too many or too seldom taken.
    """

    name: str
    items: pd.DataFrame
    blocks: tuple[Booklet, ...]
    background: pd.DataFrame
    sampling: Sampling
    left_out: pd.Series
    no_passages: bool = False
    form_taken: np.ndarray | None = None
    form: np.ndarray | None = None
    responses: Screened | None = None
    uncut: "DataSet | None" = field(default=None, compare=False)

    def view(self) -> Block:
        return say(f"The data set “{self.name}”: {self.n:,} people and {len(self.items)} items.")

    @property
    def withheld(self) -> str:
        """The failed checks, which withhold every verdict; empty if there is none."""
        return self.responses.checks.failed().reason if self.responses else ""

    def judged(self, sentence: str) -> Block:
        """A sentence that passes judgement, unless the data have failed a check."""
        if self.withheld:
            return note(f"No conclusion is drawn from this step ({self.withheld}).")
        return say(sentence)

    def refuse_over(self, key: str, number: int | None, most: int) -> None:
        """Raise InputError unless this setting is unset, or a count that the items can bear."""
        if (number or 1) not in range(1, most + 1):
            raise InputError(
                f"{key}: at most {most} can be fitted to the {len(self.items)} items of the data "
                f"set '{self.name}'. Give a whole number from 1, or leave it out."
            )

    @property
    def n(self) -> int:
        return len(self.background)

    @property
    def whole(self) -> "DataSet":
        """The same forms with all their people and all their sound items."""
        return self.uncut or self

    def weighted(self, block: Booklet, values: np.ndarray) -> np.ndarray:
        """The rows of a block's `values`, each times its person's weight."""
        if self.sampling.weights is None:
            return values
        return values * self.sampling.w[block.rows, None]

    def over_pairs(self, parts: Iterable[np.ndarray], *more: int) -> np.ndarray:
        """The sum of an array for each block, which is its items by its items by any `more`."""
        sums = np.zeros((len(self.items), len(self.items), *more), np.float32 if more else float)
        for block, part in zip(self.blocks, parts, strict=True):
            sums[block.columns[:, None], block.columns] += part
        return sums

    def together(self, values: np.ndarray) -> np.ndarray:
        """People's `values`, summed over those who were given both items of each pair."""
        return self.over_pairs((b.given.T * values[b.rows]) @ b.given for b in self.blocks)

    @cached_property
    def joint(self) -> np.ndarray:
        """How many people were given both items of each pair."""
        return self.together(np.ones(self.n, dtype=np.float32))

    @cached_property
    def joint_weight(self) -> np.ndarray:
        """The same with each person counted by their weight."""
        return self.joint if self.sampling.weights is None else self.together(self.sampling.w)

    @cached_property
    def points(self) -> np.ndarray:
        """The scores that occur on any item, in order."""
        seen = np.unique(np.concatenate([[], *(pd.unique(b.scores.ravel()) for b in self.blocks)]))
        if len(seen) > MAX_VALUES:
            raise InputError(f"The scores take over {MAX_VALUES:,} values; give item points.")
        return seen[~np.isnan(seen)]

    def _tally(self, weights: np.ndarray) -> np.ndarray:
        counts = np.zeros((len(self.items), len(self.points)))
        for rows, columns, scores in self.blocks:
            for place, value in enumerate(self.points.tolist()):
                counts[columns, place] += weights[rows] @ (scores == value)
        return counts

    @cached_property
    def people(self) -> np.ndarray:
        """Items by `points`: how many people earned each."""
        return self._tally(np.ones(self.n, np.float32))

    @cached_property
    def shares(self) -> np.ndarray:
        """Items by `points`: the weighted share of each item's takers who earned each."""
        counts = self.people if self.sampling.weights is None else self._tally(self.sampling.w)
        return counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-300)

    @cached_property
    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """Each item's mean and standard deviation."""
        mean = self.shares @ self.points
        return mean, np.sqrt((self.shares * (self.points - mean[:, None]) ** 2).sum(axis=1))

    @cached_property
    def top(self) -> np.ndarray:
        """Each item's highest score."""
        return ((self.shares > 0) * self.points).max(axis=1)

    @cached_property
    def answers(self) -> Answers:
        """The scores as the model of skills scores them."""
        return gather(self.blocks, (self.n, len(self.items)))

    @cached_property
    def pairs(self) -> ItemPairs:
        """The correlations that the model of skills is fitted to."""
        return item_pairs(self.blocks, len(self.items), self.sampling)

    def without(self, drop: np.ndarray, reason: str | np.ndarray = "") -> "DataSet":
        """Leave out the items marked in `drop`, and anyone who then has no response."""
        if not drop.any():
            return self
        blocks, position = [], np.cumsum(~drop) - 1
        for rows, columns, scores in self.blocks:
            columns, scores = position[columns[~drop[columns]]], scores[:, ~drop[columns]]
            if (present := ~np.isnan(scores).all(axis=1)).any():
                blocks.append(Booklet(rows[present], columns, scores[present]))
        left_out = pd.concat([self.left_out, pd.Series(reason, self.items.index, "str")[drop]])
        return replace(self, items=self.items[~drop], left_out=left_out).holding(blocks)

    def holding(self, blocks: Sequence[Booklet]) -> "DataSet":
        """With these blocks, and only the people who appear in them, in their original order."""
        present = np.zeros(self.n, dtype=bool)
        for block in blocks:
            present[block.rows] = True
        position = np.cumsum(present) - 1
        return replace(
            self,
            blocks=tuple(block._replace(rows=position[block.rows]) for block in blocks),
            background=self.background[present],
            sampling=self.sampling.take(present),
            form_taken=None if self.form_taken is None else self.form_taken[present],
            form=None if self.form is None else self.form[present],
        )

    def scores(self, step: int = 1) -> pd.DataFrame:
        """People by items, NaN where not given; only every `step`th person."""
        table = np.full((-(-self.n // step), len(self.items)), np.nan, dtype=np.float32)
        for block in self.blocks:
            wanted = block.rows % step == 0
            table[block.rows[wanted, None] // step, block.columns] = block.scores[wanted]
        return pd.DataFrame(table, columns=self.items.index, copy=False)


def split(scores: np.ndarray, columns: np.ndarray, first_row: int = 0) -> Iterator[Booklet]:
    """Sort people into blocks by missing pattern, whatever order they came in."""
    given = ~np.isnan(scores)
    pattern = missing_patterns(given)[1]
    sizes = np.bincount(pattern)
    order = np.argsort(pattern, kind="stable")
    order = order[given[order].any(axis=1)]
    group = np.where(sizes >= OWN_BLOCK, np.arange(len(sizes)), -1)[pattern[order]]
    for members in pd.Series(order).groupby(group).indices.values():
        for start in range(0, len(members), BLOCK_ROWS):
            rows = order[members[start : start + BLOCK_ROWS]]
            used = given[rows].any(axis=0)
            yield Booklet(rows + first_row, columns[used], scores[rows].compress(used, axis=1))


def data_set(
    scores: Scores | DataSet,
    items: pd.DataFrame | None = None,
    background: pd.DataFrame | None = None,
    *,
    weights: ArrayLike | None = None,
    clusters: ArrayLike | None = None,
    no_passages: bool = False,
) -> DataSet:
    """A data set from people-by-items scores, NaN where an item was not given.

    `items` (indexed by item) may declare section, type, passage and position; without positions,
    its order is the test's. An item on several rows counts toward each section. `background` has
    the same rows as `scores` and a column per grouping variable. `weights` and `clusters` give each
    person's sampling weight and school.

    >>> data_set(pd.DataFrame({"Q1": [1, 0, 1], "Q2": [2, None, 0]}))
    The data set “pool”: 3 people and 2 items.
    """
    if isinstance(scores, DataSet):
        return scores
    table = as_table(scores)
    values = as_floats(table)
    if np.isinf(values).any() or np.isnan(values).all():
        raise InputError("Item scores must be finite numbers, and there must be at least one.")
    people = pd.DataFrame(index=table.index) if background is None else pd.DataFrame(background)
    if len(people) != len(table):
        raise InputError(f"background: give a row for each of the {len(table):,} people.")
    sampling = as_sampling(len(table), weights, clusters)
    declared, people = _declared(items, table.columns), people.astype("category")
    data = DataSet(POOL, declared, (), people, sampling, pd.Series(dtype="str"), no_passages)
    return data.holding(list(split(values, np.arange(len(declared)))))


def _declared(items: pd.DataFrame | None, names: pd.Index) -> pd.DataFrame:
    """What `items` says of the items `names`. Those that it does not list come last."""
    items = pd.DataFrame(index=names) if items is None else pd.DataFrame(items)
    if "section" in items and not items.set_index("section", append=True).index.has_duplicates:
        also = items["section"][items.index.duplicated()].groupby(level=0).agg(tuple)
        items = items[~items.index.duplicated()].assign(also=items.get("also", also))
    if names.has_duplicates or items.index.has_duplicates or not names.isin(items.index).any():
        raise InputError("Items need different names, which must also index the table `items`.")
    order = pd.Series(np.arange(len(items)), items.index)
    position = pd.to_numeric(items.get("position", order), errors="coerce").reindex(names)
    declared = items.reindex(index=names, columns=["section", "type", "passage", "also"])
    return declared.assign(position=position.rank(method="first", na_option="bottom").astype(int))
