"""The ends of the score range: absentees stored as zeros, floors and ceilings."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from scipy.special import betainc

from scorelab.errors import InputError
from scorelab.prose import counted
from scorelab.psychometrics.checks.record import Check
from scorelab.psychometrics.checks.sheets import Mask, Part, Sheet, design_effect, named

ABSENTEES, EXTREMES = "absentees", "floors and ceilings"
FEWEST_POINTS = 8  # on a shorter scale, many people lie at either end in any case
FEWEST_ZEROS = 5
SPIKE = 2.0  # times the zeros that the next scores lead one to expect
NOTABLE, MOST = 0.15, 0.5  # shares of people at one end


def spike_at_zero(scores: NDArray, level: float) -> float | None:
    """The number of zeros to expect, if there are far more; else None.

    It is carried on from the lowest two stretches of scores above 0, each as wide as it takes to
    hold 10 people. A hard test, whose frequencies rise toward 0, is allowed to rise faster still.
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
    return near / width * max(trend, trend**2)


def beyond(hits: float, misses: float, share: float, level: float, effect: float = 1.0) -> bool:
    """Whether the share of hits is above `share` beyond noise, by the binomial distribution."""
    return bool(hits > 0 and betainc(hits / effect, misses / effect + 1, share) < level)


def steps_from_zero(points: NDArray, top: NDArray, unit: float) -> NDArray | None:
    """People's scores from items by people, unless the scale is too short to show a pile at 0."""
    if len(top) >= FEWEST_POINTS:
        # Counting the items that earned anything keeps unequal points from leaving gaps near 0.
        return (points > 0).sum(axis=0, dtype=np.int32)
    return points.sum(axis=0, dtype=np.int32) if top.sum() >= FEWEST_POINTS / unit else None


def doubtful_zeros(scores: NDArray, level: float, who: str = "people") -> str | None:
    """The question to ask, if too many of these people score 0 to have earned it for certain."""
    zeros = np.count_nonzero(scores == 0)
    if zeros < FEWEST_ZEROS or (expected := spike_at_zero(scores, level)) is None:
        return None
    return (
        f"{zeros:,} of {len(scores):,} {who} score 0, where the other scores lead one to expect "
        f"about {expected:,.0f}. Set `zeros: earned` if they sat the test and earned nothing, or "
        "`zeros: absent` if absentees are stored as zeros. If there are both, leave the "
        "absentees' answers blank."
    )


def absentees(part: Part) -> Iterator[Check]:
    """Ask what a pile of zeros means, unless the study says; and count those read as absent."""
    sheet = part.sheet
    if part in sheet.parts and (count := sheet.form.zeros.get(str(part.section), 0)):
        detail = f"a score of 0 is read as absence, as `zeros` says ({counted(count, 'time')})."
        yield part.check(ABSENTEES, "handled", detail, count=count)
    if sheet.responses.zeros_declared:
        return
    scores = steps_from_zero(part.points, sheet.top[part.items], sheet.responses.unit)
    if scores is None or np.count_nonzero(scores == 0) < FEWEST_ZEROS:
        return
    judged = (scores > 0) | (part.given.sum(axis=0) > len(part.items) / 2)
    for subgroup, people in part.populations():
        level, who = sheet.level, "people"
        if subgroup:
            level, who = level / len(sheet.groups), f"people in {named(subgroup)}"
        if question := doubtful_zeros(scores[people & judged], level, who):
            raise InputError(part.check(ABSENTEES, "failed", question).detail)


def floors_and_ceilings(sheet: Sheet) -> Iterator[Check]:
    """Count those at either end, whom the test cannot tell apart. Fail if they are most.

    A conversion needs every section, in every subgroup. A structure needs only the whole form.
    """
    for part in sheet.parts if sheet.keep_raw_scores else [sheet.whole]:
        top = sheet.top[part.items].astype(np.float32)
        if top.sum() < FEWEST_POINTS / sheet.responses.unit:
            continue
        total = part.points.sum(axis=0)
        possible = top.sum() if part.given.all() else top @ part.given
        for end, there in [("lowest", total == 0), ("highest", total == possible)]:
            yield from _at_one_end(part, end, there)


def _at_one_end(part: Part, end: str, there: Mask) -> Iterator[Check]:
    sheet = part.sheet
    for subgroup, people in part.populations():
        if subgroup and not sheet.keep_raw_scores:
            return
        count, n = int((there & people).sum()), int(people.sum())
        if count < FEWEST_ZEROS:
            continue
        sampling = sheet.sampling.take(people)
        share = float(sampling.w @ there[people]) / n
        if share < (MOST if subgroup else NOTABLE):
            continue
        counts, effect = (share * n, (1 - share) * n), design_effect(there[people], sampling)
        kind = "floor" if end == "lowest" else "ceiling"
        if beyond(*counts, MOST, sheet.level, effect):
            detail = (
                f"most people{f' in {named(subgroup)}' if subgroup else ''} have the {end} "
                f"possible score, so the test does not measure them (a {kind}). It would take "
                f"{'easier' if end == 'lowest' else 'harder'} items."
            )
            yield part.check(EXTREMES, "failed", detail, subgroup=subgroup, count=count)
            if subgroup is None:
                return
        elif subgroup is None and beyond(*counts, NOTABLE, sheet.level, effect):
            detail = (
                f"{share:.0%} of people have the {end} possible score (a {kind}). They are kept, "
                "but the results say little about that end of the scale."
            )
            yield part.check(EXTREMES, "handled", detail, count=count)
