"""One form's people while they are read, and what their blanks mean."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from scorelab.data.files.columns import Table
from scorelab.data.intake import Intake
from scorelab.data.items import Item
from scorelab.data.scores.values import BLANK, NOT_GIVEN, OMITTED
from scorelab.names import quote, some

# A block of blanks is at least this many items, shared by this many people and this share.
BLOCK_ITEMS, BLOCK_PEOPLE, BLOCK_SHARE = 3, 10, 0.05


@dataclass(eq=False)
class RawForm:
    """People in the order of the file. `table` describes them, and `rows` numbers them there.

    `points` is items by people, with the codes of `scores.values` for blanks. `sections` has each
    section's items, and `present` who answered any of them. `design` is what a `Form` takes of
    weights, clusters and persons. `left` has those who are not `kept`, by the reason.
    """

    name: str
    table: Table
    items: list[Item]
    points: np.ndarray
    file_order: np.ndarray  # of the items' columns

    def __post_init__(self) -> None:
        names = np.array([item.section for item in self.items])
        self.sections = {name: np.flatnonzero(names == name) for name in pd.unique(names).tolist()}
        self.present = {s: self.points[at].max(axis=0) >= 0 for s, at in self.sections.items()}
        self.zeros: dict[str, int] = {}  # by section, how many were read as absent
        self.design: dict[str, np.ndarray] = {}
        self.rows = np.arange(self.table.size) if self.table.rows is None else self.table.rows
        self.kept = np.ones(self.table.size, bool)
        self.left: dict[str, np.ndarray] = {}

    def leave_out(self, reason: str, people: np.ndarray) -> None:
        self.left[reason] = self.left.get(reason, False) | (self.kept & people)
        self.kept &= ~people

    def settle_blanks(self, intake: Intake, external: set[str]) -> None:
        """Find who was absent from each section, and make each blank OMITTED or NOT_GIVEN.

        Whoever sat only a section or only its `external` anchor is absent, since scoring the
        missed half as all wrong would bend the link. A blank total is unknown, and never 0.
        """
        settings, voided = intake.settings, np.zeros(self.table.size, bool)
        omitted = "not_given" if settings.sum_columns() else settings.omitted
        anchor = np.array([item.name in external for item in self.items], bool)
        for section, rows in self.sections.items():
            present, halves = self.present[section], (rows[anchor[rows]], rows[~anchor[rows]])
            if all(map(len, halves)):
                one_only = np.not_equal(*(self.points[half].max(axis=0) >= 0 for half in halves))
                present &= ~one_only
                voided |= one_only
            if settings.zeros == "absent":
                nothing = present & (self.points[rows].max(axis=0) == 0)
                present &= ~nothing
                self.zeros[section] = int(nothing.sum())
            if present.all() and self.points[rows].min() >= 0:
                continue
            points = self.points[rows]
            blank = (points == BLANK) & present
            few = intake.saved and self.table.size < BLOCK_PEOPLE
            if omitted is None and not few and not intake.problems:
                self._question(intake, section, blank)
            wrong = (points == OMITTED) & present
            np.putmask(points, (points < 0) | ~present, NOT_GIVEN)
            np.putmask(points, wrong if omitted == "not_given" else wrong | blank, OMITTED)
            self.points[rows] = points
        step = "Sat only a section or only its external anchor, so absent from it"
        intake.note(step, "people", voided.sum(), self.name)
        for section, n in self.zeros.items():
            intake.note(f"Scored 0 throughout {section}, so absent from it", "people", n, self.name)

    def _question(self, intake: Intake, section: str, blank: np.ndarray) -> None:
        """Refuse blanks that may be items never given: most of an item, or a shared block."""
        rows, size = self.sections[section], int(self.present[section].sum())
        counts = np.count_nonzero(blank, axis=1)
        # The items may have been given in either order.
        orders = [intake.declared.places(self.items, self.name)[rows], self.file_order[rows]]
        if (mostly := np.flatnonzero(counts > size / 2)).size:
            block, people = mostly, counts[mostly].min()
        else:
            block, people = _shared_block(blank, max(BLOCK_PEOPLE, BLOCK_SHARE * size), orders)
        if people:
            intake.problems.append(
                f"Form {quote(self.name)}: {people:,} of {size:,} people leave "
                f"{some([self.items[row].column for row in rows[block]], 4)} blank. If that is "
                "another form, tell it apart in `form_column`. If they skipped or did not reach "
                "them, set `omitted: wrong` to score blanks 0, or `omitted: not_given` to leave "
                "them out."
            )

    def scores(self, intake: Intake, people: np.ndarray) -> tuple[pd.DataFrame, np.ndarray]:
        """Settled points as a `Form` holds them: these people's scores, and which were omitted."""
        scores = np.empty((len(self.items), len(people)), np.float32)
        omitted, values = np.zeros(scores.shape, bool), np.array(list(intake.values))
        for row, blank, everybody in zip(scores, omitted, self.points, strict=True):
            own = everybody.take(people)
            row[:] = values.take(own, mode="clip") if intake.values else own
            if own.min(initial=0) < 0:
                blank[:] = own == OMITTED
                np.putmask(row, blank, 0)
                np.putmask(row, own == NOT_GIVEN, np.nan)
        names = pd.Index([item.name for item in self.items], name="item")
        return pd.DataFrame(scores.T, columns=names, copy=False), omitted.T

    def note_blanks(self, intake: Intake, fewest: int) -> None:
        """Log the absences of those who are kept and, unless they are under `fewest`, blanks."""
        points, absent = self.points[self.points.min(axis=1) < 0].compress(self.kept, axis=1), 0
        for section, present in self.present.items():
            intake.note(f"Absent from {section}", "people", (self.kept & ~present).sum(), self.name)
            absent += (self.kept & ~present).sum() * len(self.sections[section])
        if self.kept.sum() >= fewest:
            omitted, not_given = (np.count_nonzero(points == code) for code in (OMITTED, NOT_GIVEN))
            intake.note("Omitted, scored 0", "responses", omitted, self.name)
            intake.note("Not given", "responses", not_given - absent, self.name)


def _shared_block(
    blank: np.ndarray, least: float, orders: list[np.ndarray]
) -> tuple[np.ndarray, int]:
    """Items that many people leave blank together, other than an unreached tail; and how many.

    Each item and its most frequent companion pick out a set of people, and the block is what
    nine in ten of them leave blank. So scattered omissions do not hide it.
    """
    frequent = np.flatnonzero(np.count_nonzero(blank, axis=1) >= least)
    blank = blank[:, blank[frequent].sum(axis=0) >= BLOCK_ITEMS]
    flags = blank[frequent].astype(np.float32)
    together = flags @ flags.T
    np.fill_diagonal(together, 0)
    for item, counts in zip(frequent, together, strict=True):
        if counts.max() >= least:
            theirs = blank[:, blank[item] & blank[frequent[counts.argmax()]]]
            block = np.flatnonzero(theirs.mean(axis=1) >= 0.9)
            sharing = theirs[:, theirs[block].all(axis=0)]
            if len(block) >= BLOCK_ITEMS and sharing.shape[1] >= least:
                tails = (sharing[order >= order[block].min()] for order in orders)
                if all(tail.all(axis=0).mean() < 0.5 for tail in tails):
                    return block, sharing.shape[1]
    return frequent[:0], 0
