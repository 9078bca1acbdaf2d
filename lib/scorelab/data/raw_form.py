"""One form's people while they are read, in the order of the file."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from scorelab.data.files.columns import Column
from scorelab.data.items import Item
from scorelab.data.scores.values import BLANK, NOT_GIVEN, OMITTED


@dataclass
class RawForm:
    """`points` is items by people, with the codes of `scores.values` for blanks.

    `columns` are the others that describe a person. Person i is on data row `rows[i]` of the
    file, counted from 0, and `place(i)` says so in words. Scores that are measured, and not
    counted in points, stand in `values`, and `points` has their places there.
    """

    items: list[Item]
    points: np.ndarray
    columns: dict[str, Column]
    file_order: np.ndarray  # of the items' columns
    rows: np.ndarray
    place: Callable[[int], str]
    values: np.ndarray | None = None

    def __post_init__(self) -> None:
        # Each person's omissions and items not given, and by section the zeros read as absence.
        self.omissions, self.not_given = np.zeros((2, len(self.rows)), np.int16)
        self.zeros: dict[str, int] = {}

    @cached_property
    def sections(self) -> dict[str, np.ndarray]:
        """Each section's items."""
        names = np.array([item.section for item in self.items])
        return {name: np.flatnonzero(names == name) for name in dict.fromkeys(names.tolist())}

    @cached_property
    def present(self) -> dict[str, np.ndarray]:
        """Who answered anything in each section."""
        return {name: self.points[at].max(axis=0) >= 0 for name, at in self.sections.items()}

    def responded(self) -> np.ndarray:
        return np.logical_or.reduce([np.zeros(len(self.rows), bool), *self.present.values()])

    def excuse(self, section: str, people: np.ndarray) -> None:
        """Count these people as absent from a section."""
        self.points[np.ix_(self.sections[section], people)] = BLANK
        self.present[section] &= ~people

    def count_from_zero(self, ranges: dict[str, tuple[int, int]]) -> None:
        """Count each item's scores from the end that earns no points."""
        for item, row in zip(self.items, self.points, strict=True):
            low, high = ranges[item.name]
            if item.reverse or low:
                scores = np.int32(high) - row if item.reverse else row - np.int32(low)
                np.copyto(row, scores, where=row >= 0, casting="unsafe")

    def settle_blanks(self, omitted: str | None) -> None:
        """Make each blank OMITTED or NOT_GIVEN, and count those in the sections attended."""
        gaps = self.points.min(axis=1, initial=0) < 0
        for section, rows in self.sections.items():
            present = self.present[section]
            for row in rows[gaps[rows]]:
                scores = self.points[row]
                wrong = scores == OMITTED
                if omitted != "not_given":
                    wrong |= scores == BLANK
                wrong &= present
                skipped = (scores < 0) & ~wrong
                self.omissions += wrong
                self.not_given += skipped & present
                np.putmask(scores, wrong, OMITTED)
                np.putmask(scores, skipped, NOT_GIVEN)

    def scores(self, people: np.ndarray) -> tuple[pd.DataFrame, np.ndarray]:
        """Settled points as a `Form` holds them: these people's scores, and which were omitted."""
        scores = np.empty((len(self.items), len(people)), np.float32)
        omitted = np.zeros(scores.shape, bool)
        for row, blank, everybody in zip(scores, omitted, self.points, strict=True):
            own = everybody.take(people)
            row[:] = own if self.values is None else self.values.take(own, mode="clip")
            if own.min(initial=0) < 0:
                blank[:] = own == OMITTED
                np.putmask(row, blank, 0)
                np.putmask(row, own == NOT_GIVEN, np.nan)
        names = pd.Index([item.name for item in self.items], name="item")
        return pd.DataFrame(scores.T, columns=names, copy=False), omitted.T
