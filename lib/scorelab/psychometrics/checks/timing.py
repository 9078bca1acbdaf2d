"""People who ran out of time, whether their last answers are blank or already 0."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from scorelab.psychometrics.checks.result import TIME_LIMIT, Check
from scorelab.psychometrics.checks.sheets import Mask, Part, Sheet, beyond

FEWEST_ITEMS, FEWEST_PEOPLE = 10, 100
NOTABLE = 0.02  # the share of people from which a time limit is treated
TAILS = (4, 5, 6, 8, 10, 12, 16, 24, 32, 48)  # lengths of the end of a test that are tried
ZEROS_PER_ONE = 0.6  # the most that skills and passages give, where frequencies rise from 0
BANDS = 8  # of ability
BY_CHANCE = 0.05  # a run of zeros that is likelier than this is taken as earned


def time_limits(sheet: Sheet) -> Iterator[Check]:
    """Look at the end of the form, and of each section whose items stand together."""
    together = [part for part in sheet.parts if np.ptp(part.items) < len(part.items)]
    for part in dict.fromkeys([sheet.whole, *together]):
        for find, sign in [(_blank_ends, "blanks"), (_zero_ends, "an improbable run of zeros")]:
            unreached = find(part, part.given & ~part.take(sheet.unreached))
            if unreached is None or not (count := np.count_nonzero(unreached.any(axis=0))):
                continue
            present = part.given.any(axis=0).sum()
            sheet.unreached[part.items] |= unreached
            if sheet.keep_raw_scores:
                treatment = (
                    "Those items stay wrong, as in the reported score, so a subgroup that works "
                    "more slowly may differ for that reason."
                )
            else:
                sheet.withdraw(part.items, unreached)
                treatment = (
                    f"Those {unreached.sum():,} answers count as not given, so that speed is not "
                    "taken for a skill."
                )
            detail = (
                f"{count:,} of {present:,} people ({count / present:.0%}) end on {sign}, as if "
                f"they met a time limit. {treatment}"
            )
            yield part.check(TIME_LIMIT, "handled", detail, count=count)


def last_run(marked: Mask, given: Mask) -> Mask:
    """The marked answers after which a person has no other kind. Both are items by people."""
    run, going = np.zeros_like(marked), np.ones(marked.shape[1], dtype=bool)
    for item in reversed(range(len(marked))):
        going &= marked[item] | ~given[item]
        if not going.any():
            break
        run[item] = going & given[item]
    return run


def _blank_ends(part: Part, given: Mask) -> Mask | None:
    """The blanks that people end on, if more end on two than omit two in a row early on."""
    if part.sheet.form.omitted is None or len(part.items) < TAILS[0]:
        return None
    omitted = part.take(part.sheet.omitted) & given
    run = last_run(omitted, part.given)
    stopped, half = int((run.sum(axis=0) >= 2).sum()), len(run) // 2
    early = (omitted[:half] & omitted[1 : half + 1]).sum() / half
    notable = stopped >= NOTABLE * part.given.any(axis=0).sum()
    return run if notable and beyond(stopped, early, 0.5, part.sheet.level) else None


def _zero_ends(part: Part, given: Mask) -> Mask | None:
    """The improbable runs of zeros that people end on, if many able people do.

    A harder or different skill at the end lowers scores there smoothly. A time limit leaves a
    spike at 0, even among those who did best until then.
    """
    earned, half = part.points > 0, len(part.items) // 2
    tails = [length for length in TAILS if length <= half]
    taken = given[:half].sum(axis=0, dtype=np.int16)
    people = taken > half / 2
    if len(part.items) < FEWEST_ITEMS or people.sum() < FEWEST_PEOPLE:
        return None
    start = part.points[:half].sum(axis=0) / np.maximum(taken, 1)
    ranked = np.sort(start[people])
    able = people & (start >= ranked[len(ranked) // 2])
    given_end, end = (values[-tails[-1] :].compress(able, axis=1) for values in (given, earned))
    if any(_spike(end[-n:], given_end[-n:], part.sheet.level / len(tails)) for n in tails):
        cuts = ranked[np.arange(1, BANDS) * len(ranked) // BANDS]
        return _improbable(earned, given, np.searchsorted(cuts, start)) & people
    return None


def _spike(earned: Mask, given: Mask, level: float) -> bool:
    """Whether too many people earn nothing on these items, for how many earn on just one.

    Only a success in the later half is counted, since it shows that the person was still working.
    """
    scores = np.where(given.all(axis=0), earned.sum(axis=0, dtype=np.int16), len(earned) + 1)
    counts = np.bincount(scores, minlength=len(earned) + 2)[:-1]
    if counts[0] <= NOTABLE * counts.sum() or counts[1] > counts[2]:  # the latter is a floor
        return False
    right, later = (earned & (scores <= len(earned))).sum(axis=1), slice(len(earned) // 2, None)
    odds = (right + 1) / (counts.sum() - right + 1)
    allowed = ZEROS_PER_ONE * odds.sum() / odds[later].sum()
    return beyond(counts[0], earned[later, scores == 1].sum(), allowed / (1 + allowed), level)


def _improbable(earned: Mask, given: Mask, band: NDArray) -> Mask:
    """The final runs of zeros that people of the same band of ability would seldom earn."""
    run = last_run(~earned, given)
    run[: len(run) // 2] = False
    member = (band[:, None] == np.arange(BANDS)).astype(np.float32)
    wrong = ((given & ~earned) @ member + 1) / (given @ member + 2)
    chance = ((np.log(wrong).T @ run) * member.T).sum(axis=0)
    return run & (chance < np.log(BY_CHANCE))
