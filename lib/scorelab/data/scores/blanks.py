"""What a blank cell means: an omission, an absence, or an item that was never given."""

import numpy as np

from scorelab.data.raw_form import RawForm
from scorelab.data.scores.values import BLANK
from scorelab.names import quote, some

# A block of blanks is at least this many items, shared by this many people and this share.
BLOCK_ITEMS, BLOCK_PEOPLE, BLOCK_SHARE = 3, 10, 0.05
_REMEDY = (
    "If that is another form, tell it apart in `form_column`. If they skipped or did not reach "
    "them, set `omitted: wrong` to score blanks 0, or `omitted: not_given` to leave them out."
)


def void_halves(raw: RawForm, external: set[str]) -> int:
    """Excuse those who sat only a section or only its external anchor, and count them.

    Scoring the missed half as all wrong would bend the link.
    """
    anchor = np.array([item.name in external for item in raw.items], bool)
    voided = np.zeros(len(raw.rows), bool)
    for section, rows in raw.sections.items():
        halves = rows[anchor[rows]], rows[~anchor[rows]]
        if all(map(len, halves)):
            one_only = np.not_equal(*(raw.points[half].max(axis=0) >= 0 for half in halves))
            raw.excuse(section, one_only)
            voided |= one_only
    return int(voided.sum())


def void_zeros(raw: RawForm) -> None:
    """Excuse whoever earned nothing in a section, as `zeros: absent` says."""
    for section, rows in raw.sections.items():
        if (nothing := raw.points[rows].max(axis=0) == 0).any():
            raw.excuse(section, nothing)
            raw.zeros[section] = int(nothing.sum())


def doubts(form: str, raw: RawForm, declared_order: np.ndarray) -> list[str]:
    """Why this form's blanks may not be omissions, if there is a reason."""
    orders = declared_order, raw.file_order  # the items may have been given in either
    for section, rows in raw.sections.items():
        blank = (raw.points[rows] == BLANK) & raw.present[section]
        if not blank.any():
            continue
        size, counts = int(raw.present[section].sum()), np.count_nonzero(blank, axis=1)
        names = [raw.items[row].column for row in rows]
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
