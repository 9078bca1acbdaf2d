"""What a blank cell means: an omission, an absence, or an item that was never given."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from scorelab.data.items import Item
from scorelab.data.scores.values import BLANK, NOT_GIVEN, OMITTED
from scorelab.names import quote, some

# A block of blanks is at least this many items, shared by this many people and this share.
BLOCK_ITEMS, BLOCK_PEOPLE, BLOCK_SHARE = 3, 10, 0.05
_REMEDY = (
    "If that is another form, tell it apart in `form_column`. If they skipped or did not reach "
    "them, set `omitted: wrong` to score blanks 0, or `omitted: not_given` to leave them out."
)


@dataclass(frozen=True)
class Attendance:
    """`present` says, for each section, who answered anything in it."""

    rows: dict[str, np.ndarray]  # each section's items
    present: dict[str, np.ndarray]

    def anyone(self) -> np.ndarray:
        return np.logical_or.reduce(list(self.present.values()))


def attendance(points: np.ndarray, items: list[Item]) -> Attendance:
    """`points` is items by people."""
    sections = np.array([item.section for item in items])
    rows = {name: np.flatnonzero(sections == name) for name in dict.fromkeys(sections.tolist())}
    return Attendance(rows, {name: points[at].max(axis=0) >= 0 for name, at in rows.items()})


def void_halves(points: np.ndarray, items: list[Item], external: set[str]) -> int:
    """Blank, in place, the sections of which a person sat only the test or only its anchor.

    Scoring the missed half as all wrong would bend the link. Returns how many people that was.
    """
    anchor = np.array([item.name in external for item in items])
    voided = np.zeros(points.shape[1], dtype=bool)
    for rows in attendance(points, items).rows.values() if anchor.any() else []:
        halves = rows[anchor[rows]], rows[~anchor[rows]]
        if all(map(len, halves)):
            one_only = np.not_equal(*(points[half].max(axis=0) >= 0 for half in halves))
            points[np.ix_(rows, one_only)] = BLANK
            voided |= one_only
    return int(voided.sum())


def doubts(
    form: str, points: np.ndarray, items: list[Item], who: Attendance, orders: list[np.ndarray]
) -> list[str]:
    """Why this form's blanks may not be omissions, if there is a reason.

    `orders` are the items' places, in each order in which they may have been given.
    """
    for section, rows in who.rows.items():
        blank = (points[rows] == BLANK) & who.present[section]
        if not blank.any():
            continue
        size, counts = int(who.present[section].sum()), np.count_nonzero(blank, axis=1)
        names = [items[row].column for row in rows]
        if (mostly := np.flatnonzero(counts > size / 2)).size:
            also = f" (as are {some([names[j] for j in mostly[1:]], 3)})" if mostly[1:].size else ""
            return [
                f"Form {quote(form)}: item {quote(names[mostly[0]])} is blank for "
                f"{counts[mostly[0]]:,} of {size:,} people{also}. {_REMEDY}"
            ]
        least = max(BLOCK_PEOPLE, BLOCK_SHARE * size)
        if found := _shared_block(blank, least, [order[rows] for order in orders]):
            block, people = found
            return [
                f"Form {quote(form)}: {people:,} of {size:,} people all leave "
                f"{some([names[j] for j in block], 4)} blank. {_REMEDY}"
            ]
    return []


def _shared_block(
    blank: np.ndarray, least: float, orders: list[np.ndarray]
) -> tuple[np.ndarray, int] | None:
    """Items that many people leave blank together, other than a tail that they did not reach.

    Each item and its most frequent companion pick out a set of people, and the block is what
    nine in ten of them leave blank. So scattered omissions do not hide it.
    """
    frequent = np.flatnonzero(np.count_nonzero(blank, axis=1) >= least)
    if len(frequent) < BLOCK_ITEMS:
        return None
    blank = blank[:, blank[frequent].sum(axis=0) >= BLOCK_ITEMS]
    flags = blank[frequent].astype(np.float32)
    together = flags @ flags.T
    np.fill_diagonal(together, 0)
    for i, partner in enumerate(together.argmax(axis=1)):
        if together[i, partner] < least:
            continue
        theirs = blank[:, blank[frequent[i]] & blank[frequent[partner]]]
        block = np.flatnonzero(theirs.mean(axis=1) >= 0.9)
        if len(block) < BLOCK_ITEMS:
            continue
        sharing = theirs[:, theirs[block].all(axis=0)]
        if sharing.shape[1] < least:
            continue
        stopped = [sharing[order >= order[block].min()].all(axis=0).mean() for order in orders]
        if max(stopped) < 0.5:
            return block, sharing.shape[1]
    return None


def settle(
    points: np.ndarray, who: Attendance, omitted: str | None
) -> tuple[np.ndarray, np.ndarray]:
    """Make each blank OMITTED or NOT_GIVEN, in place.

    Returns each person's numbers of omissions and of items not given, in sections attended.
    """
    omissions, not_given = np.zeros((2, points.shape[1]), np.int16)
    gaps = points.min(axis=1) < 0
    for section, rows in who.rows.items():
        present = who.present[section]
        for row in rows[gaps[rows]]:
            scores = points[row]
            wrong = scores == OMITTED
            if omitted != "not_given":
                wrong |= scores == BLANK
            wrong &= present
            skipped = (scores < 0) & ~wrong
            omissions += wrong
            not_given += skipped & present
            np.putmask(scores, wrong, OMITTED)
            np.putmask(scores, skipped, NOT_GIVEN)
    return omissions, not_given


def as_scores(
    points: np.ndarray, items: list[Item], people: np.ndarray
) -> tuple[pd.DataFrame, np.ndarray]:
    """Settled points as a `Form` holds them: these people's scores, and which were omitted."""
    scores = np.empty((len(items), len(people)), np.float32)
    omitted = np.zeros(scores.shape, bool)
    gaps = points.min(axis=1) < 0
    for row, blank, everybody, has_gaps in zip(scores, omitted, points, gaps, strict=True):
        row[:] = own = everybody.take(people)
        if has_gaps:
            blank[:] = own == OMITTED
            np.putmask(row, blank, 0)
            np.putmask(row, own == NOT_GIVEN, np.nan)
    names = pd.Index([item.name for item in items], name="item")
    return pd.DataFrame(scores.T, columns=names, copy=False), omitted.T
