"""The unit of scoring, each item's range of scores, and whether all start alike."""

from collections import Counter
from collections.abc import Collection, Mapping

import numpy as np

from scorelab.data.items import Item
from scorelab.data.raw_form import RawForm
from scorelab.data.scores.points import Scorer
from scorelab.data.scores.values import DECLARE, MANY, ROUNDING, stray
from scorelab.names import quote, some

Ranges = dict[str, tuple[int, int]]
ENOUGH = 30  # people, or zeros expected, before the lack of a value says anything
MOST_STEPS = 200  # on one item
_RECODE = (
    "Recode them like the rest. If these are their real scores, set `lowest_score: 0`; if only "
    "some items start at 1, give those a `min_score`."
)


def score_ranges(
    scorer: Scorer, items: list[Item], problems: list[str], derived: bool = False
) -> tuple[Ranges, float]:
    """Each item's lowest and highest score as coded, in multiples of the unit; and the unit.

    Where scores are `derived`, as totals and means are, a lone fraction is no slip.
    """
    scored = [item for item in items if not item.key]
    study: Counter[float] = Counter()
    for item in scored:
        study.update(scorer.seen[item.name])
    for item in scored:
        if item.max_score is None and (value := stray(scorer.seen[item.name], study)) is not None:
            remedy = f"{DECLARE}; if it is a score, give `max_score` in the items table"
            scorer.refuse(item, value, f"stands apart from the other scores. {remedy}")
    lowest = _lowest(scorer, scored, problems)
    ends = {item.name: (0.0, item.max_score or 1) for item in items}
    for item in scored:
        seen = scorer.seen[item.name]
        low = lowest if item.min_score is None else item.min_score
        if min(seen, default=low) < low:
            scorer.refuse(item, min(seen), f"is below the lowest score, {low:g}. {DECLARE}")
        ends[item.name] = low, item.max_score or max(seen, default=0)
    unit = unit_of({*study, *(end for pair in ends.values() for end in pair)})
    if unit != 1 and not scorer.faults and not derived:
        _check_unit(scorer, scored, study, unit)
    ranges = {name: (round(low / unit), round(high / unit)) for name, (low, high) in ends.items()}
    least = 2 if unit == 0.5 else 1  # of an item that nobody got right
    return {name: (lo, hi if hi > lo else lo + least) for name, (lo, hi) in ranges.items()}, unit


def unit_of(scores: Collection[float]) -> float:
    """The largest step of which every score is a multiple, but for rounding to two decimals.

    Whole and half points are counted as such, even if some are never earned.

    >>> unit_of([0, 0.83]), unit_of([0, 2, 10]), unit_of([1.5, 3]), 1 / unit_of([0.33, 0.67, 1])
    (0.83, 1.0, 0.5, 3.0)
    """
    values = np.array(sorted(set(scores) - {0}), float)
    hundredths = np.rint(100 * values).astype(int)
    exact = int(np.gcd.reduce(hundredths)) if np.allclose(hundredths, 100 * values, 0, 1e-3) else 1
    if exact == 0 or exact >= 5:  # finer than that, it is more likely the rounding
        return next(step for step in (100, 50, exact) if exact % step == 0) / 100
    units = values[-1] / np.arange(1, hundredths[-1] + 2)
    for value in values:
        error = np.abs(value - np.rint(value / units) * units)
        units = units[error <= ROUNDING * (1 + value / values[-1])]
    return float(units[0])


def _check_unit(scorer: Scorer, items: list[Item], study: Counter[float], unit: float) -> None:
    """One slip would make the unit finer for everybody, and continuous marks have no unit."""
    rarest = min((value for value in study if value % 1), key=study.__getitem__, default=None)
    if rarest is None:
        return
    item = next(item for item in items if rarest in scorer.seen[item.name])
    declared = {item.max_score for item in items if item.max_score}
    usual = unit_of(study.keys() - {rarest} | declared)
    if study[rarest] == 1 and study.total() >= MANY and usual > 1.5 * unit:
        fault = f"is the only score that is no multiple of {usual:.3g}. Correct or round it"
        scorer.refuse(item, rarest, fault)
    elif unit < 3 * ROUNDING or max(study) / unit > MOST_STEPS:
        fault = "has no step in common with the other scores. Round them all, as to quarter points"
        scorer.refuse(item, rarest, fault)


def check_ranges(scorer: Scorer, items: list[Item], ranges: Ranges, unit: float) -> None:
    """Refuse the scores that a finished study did not allow for."""
    for item in (item for item in items if not item.key):
        low, high = ranges[item.name]
        for value in scorer.seen[item.name]:
            steps = round(value / unit)
            if not low <= steps <= high or abs(value - steps * unit) > 2 * ROUNDING:
                allowed = f"{low * unit:g} to {high * unit:g} in steps of {unit:.3g}"
                scorer.refuse(item, value, f"is not among the study's scores, {allowed}. {DECLARE}")


def _lowest(scorer: Scorer, items: list[Item], problems: list[str]) -> int:
    """1 where every item is coded from 1, as rating scales often are."""
    settings = scorer.settings
    if settings.lowest_score is not None:
        return settings.lowest_score
    values = {v for item in items if item.min_score is None for v in scorer.seen[item.name]}
    if not values or min(values) != 1:
        return 0
    if values == {1}:
        if settings.omitted != "wrong" and not scorer.faults:
            problems.append(
                "Every score is 1 or blank. If blank means wrong, set `omitted: wrong`."
            )
        return 0
    if values == {1, 2}:
        problems.append(
            "Every item is coded 1 or 2. If 2 is the better answer, set `lowest_score: 1`; "
            "otherwise give the right answers in the items table's `key` column."
        )
    elif keys := settings.raw_score_keys():
        problems.append(
            f"No item has a score of 0, so the raw scores of `{'` and `'.join(keys)}` could be "
            "counted in two ways. Set `lowest_score: 0` if they add the scores as coded, or "
            "`lowest_score: 1` if a 1 earns no points."
        )
    return 1


def coded_from_one(forms: Mapping[str, RawForm], unit: float) -> list[str]:
    """The forms, or else the people, whose scores start at 1 while the others' start at 0."""
    one = round(1 / unit)
    rows = {
        name: [j for j, item in enumerate(raw.items) if not item.key and item.min_score is None]
        for name, raw in forms.items()
    }
    points = {name: forms[name].points for name in forms if rows[name]}
    if not any(each.max() > one for each in points.values()):
        return []
    points = {name: each[rows[name]] for name, each in points.items()}
    zeros = {name: np.count_nonzero(each == 0) for name, each in points.items()}
    answers = {name: np.count_nonzero(each >= 0) for name, each in points.items()}
    rate = sum(zeros.values()) / max(1, sum(answers[name] for name in points if zeros[name]))
    top = max((each.max() for name, each in points.items() if zeros[name]), default=0)
    # An able form may lack zeros too, but then it has few ones, and no score that others lack.
    if shifted := [
        name
        for name, each in points.items()
        if not zeros[name] and rate * answers[name] >= ENOUGH and each.max() > one
        if np.count_nonzero(each == one) >= (1 if each.max() > top else ENOUGH)
    ]:
        return [
            f"On form {some(shifted)} scores start at 1, but on the other forms at 0. {_RECODE}"
        ]
    for name, each in points.items():
        if (people := _one_higher(each, one)).size:
            return [
                f"{forms[name].place(people[0])}: this person's scores on form {quote(name)} run "
                f"from 1 to one more than those of anybody who has a 0 ({len(people):,} such "
                f"people). {_RECODE}"
            ]
    return []


def _one_higher(points: np.ndarray, one: int) -> np.ndarray:
    """People with no 0 who, on nearly every item, pass the top of all those who have a 0."""
    has_zero = (points == 0).any(axis=0)
    if len(points) < 6 or has_zero.sum() < ENOUGH or has_zero.all():
        return np.zeros(0, int)
    low, rest = points[:, has_zero], points[:, ~has_zero]
    top = low.max(axis=1)
    # Their top must be a ceiling that many reach, and not just the tail of weak people's scores.
    if np.mean(rest.max(axis=1) == top + one) < 0.8 or np.mean(low == top[:, None]) < 0.05:
        return np.zeros(0, int)
    return np.flatnonzero(~has_zero)[(rest > top[:, None]).any(axis=0)]
