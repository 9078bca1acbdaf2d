"""The ends of the score range: absentees stored as zeros, floors and ceilings."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from scorelab.errors import InputError
from scorelab.prose import counted
from scorelab.psychometrics.checks.result import ABSENTEES, EXTREMES, Check
from scorelab.psychometrics.checks.sheets import Part, beyond, design_effect

FEWEST_POINTS = 8  # on a shorter scale, many people lie at either end in any case
FEWEST_ZEROS = 5
SPIKE = 2.0  # times the zeros that the next scores lead one to expect
NOTABLE, MOST = 0.15, 0.5  # shares of people at one end


def steps_from_zero(points: NDArray, top: NDArray, unit: float) -> NDArray:
    """People's scores from items by people. On too short a scale to show a pile, none is 0."""
    if len(top) >= FEWEST_POINTS:
        # Counting the items that earned anything keeps unequal points from leaving gaps near 0.
        return (points > 0).sum(axis=0, dtype=np.int32)
    return points.sum(axis=0, dtype=np.int32) + (top.sum() < FEWEST_POINTS / unit)


def doubtful_zeros(scores: NDArray, level: float, who: str = "people") -> str | None:
    """The question to ask, if too many of these people score 0 to have earned it for certain.

    The number to expect is carried on from the lowest two stretches of scores above 0, each as
    wide as it takes to hold 10 people. A hard test, whose frequencies rise toward 0, is allowed to
    rise faster still.
    """
    counts = np.bincount(scores, minlength=5)
    below = np.cumsum(counts[1:])
    width = int(np.clip(np.searchsorted(below, 10) + 1, 2, len(below) // 2))
    near, far = below[width - 1], below[2 * width - 1] - below[width - 1]
    trend = (near + 1) / (far + 1)
    steepest = trend * np.exp(np.sqrt(1 / (near + 1) + 1 / (far + 1)))
    odds = SPIKE * max(steepest, steepest**2) / width
    if counts[0] < FEWEST_ZEROS or not beyond(counts[0], near, odds / (1 + odds), level):
        return None
    return (
        f"{counts[0]:,} of {len(scores):,} {who} score 0, where the other scores lead one to "
        f"expect about {near / width * max(trend, trend**2):,.0f}. Set `zeros: earned` if they sat "
        "the test and earned nothing, or `zeros: absent` if absentees are stored as zeros. If "
        "there are both, leave the absentees' answers blank."
    )


def absentees(part: Part) -> Iterator[Check]:
    """Ask what a pile of zeros means, unless the study says; and count those read as absent."""
    sheet = part.sheet
    if count := sheet.form.zeros.get(part.section or "", 0):
        detail = f"a score of 0 is read as absence, as `zeros` says ({counted(count, 'time')})."
        yield part.check(ABSENTEES, "handled", detail, count=count)
    scores = steps_from_zero(part.points, sheet.top[part.items], sheet.responses.unit)
    if sheet.responses.zeros_declared or np.count_nonzero(scores == 0) < FEWEST_ZEROS:
        return
    judged = (scores > 0) | (part.given.sum(axis=0) > len(part.items) / 2)
    for subgroup, who, people in part.populations():
        level = sheet.level / (len(sheet.groups) if subgroup else 1)
        if question := doubtful_zeros(scores[people & judged], level, who):
            raise InputError(part.check(ABSENTEES, "failed", question).detail)


def floors_and_ceilings(part: Part) -> Iterator[Check]:
    """Count those at either end, whom the test cannot tell apart. Fail if they are most.

    A conversion must also hold in every subgroup.
    """
    sheet, top = part.sheet, part.sheet.top[part.items].astype(np.float32)
    if top.sum() < FEWEST_POINTS / sheet.responses.unit:
        return
    total, possible = part.points.sum(axis=0), top.sum() if part.given.all() else top @ part.given
    populations = list(part.populations())[: None if sheet.keep_raw_scores else 1]
    for end, kind, needed, there in (
        ("lowest", "floor", "easier", total == 0),
        ("highest", "ceiling", "harder", total == possible),
    ):
        for subgroup, who, people in populations:
            count, n = np.count_nonzero(there & people), np.count_nonzero(people)
            if count < FEWEST_ZEROS:
                continue
            sampling = sheet.sampling.take(people)
            if (share := float(sampling.w @ there[people]) / n) < (MOST if subgroup else NOTABLE):
                continue
            counts, effect = (share * n, (1 - share) * n), design_effect(there[people], sampling)
            seen = f"{who} have the {end} possible score (a {kind})."
            if beyond(*counts, MOST, sheet.level, effect):
                detail = f"most {seen} It would take {needed} items to measure them."
                yield part.check(EXTREMES, "failed", detail, subgroup=subgroup, count=count)
                if subgroup is None:
                    break
            elif subgroup is None and beyond(*counts, NOTABLE, sheet.level, effect):
                detail = f"{share:.0%} of {seen} They are kept, but the results say little of them."
                yield part.check(EXTREMES, "handled", detail, count=count)
