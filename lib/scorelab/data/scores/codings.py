"""The unit of scoring and each item's range of scores. Whatever lies outside them is refused."""

from collections import Counter
from collections.abc import Collection

import numpy as np

from scorelab.data import limits
from scorelab.data.files.columns import SHEET_ERRORS
from scorelab.data.intake import Intake
from scorelab.data.items import Item
from scorelab.data.raw_form import RawForm
from scorelab.data.scores.points import Scorer
from scorelab.data.scores.values import DECLARE, MANY, ROUNDING, stray
from scorelab.names import fold, quote

Ranges = dict[str, tuple[int, int]]
ENOUGH = 30  # people, or zeros expected, before the lack of a value says anything
MOST_STEPS = 200  # on one item
_ERRORS = set(map(fold, SHEET_ERRORS))
_BROKEN = "is a spreadsheet's error. Mend or recalculate the formula, and save again"
_TEXT = (
    f"is not a score. {DECLARE}; if it is a chosen option, give the item a `key`, or make `items` "
    "name only the columns of scores"
)
_WIDEN = ", or give the item's `max_score` or `min_score` as coded in the file"


def check_scores(scorer: Scorer, ranges: Ranges, unit: float) -> None:
    """Refuse every response that is not one of its item's scores, or else an option."""
    for item, seen in scorer.seen.items():
        for value in seen:
            if isinstance(value, str) and fold(value) in _ERRORS:
                scorer.faults[_BROKEN].append((item, value))
            elif isinstance(value, str) and not item.key:
                scorer.faults[_TEXT].append((item, value))
            elif not item.key and not scorer.intake.values:
                (low, high), steps = ranges[item.name], round(np.clip(value, -1e9, 1e9) / unit)
                if not low <= steps <= high or abs(value - steps * unit) > 2 * ROUNDING:
                    fault = (
                        f"is not among the item's scores, {low * unit:g} to {high * unit:g} in "
                        f"steps of {unit:.3g}. {DECLARE}; otherwise correct it"
                    )
                    scorer.faults[fault + ("" if scorer.intake.saved else _WIDEN)].append(
                        (item, value)
                    )
    scorer.report()


def score_ranges(scorer: Scorer, items: list[Item], derived: bool = False) -> tuple[Ranges, float]:
    """Each item's lowest and highest score as coded, in multiples of the unit; and the unit.

    Values that look like codes or slips have no say. Where scores are `derived`, as totals and
    means are, a lone fraction is no slip.
    """
    scores = {item: _possible(item, scorer.seen[item]) for item in items if not item.key}
    study = sum(scores.values(), Counter[float]())
    for item, own in scores.items():
        if item.max_score is None and (cut := stray(own, study)) is not None:
            scores[item] = Counter({value: n for value, n in own.items() if value < cut})
    study, lowest = sum(scores.values(), Counter[float]()), _lowest(scorer, scores)
    ends = {item.name: (0.0, item.max_score or 1) for item in items}
    for item, own in scores.items():
        low = lowest if item.min_score is None else item.min_score
        ends[item.name] = low, item.max_score or max(own, default=0)
    unit = unit_of({*study, *(end for pair in ends.values() for end in pair)})
    if not derived and (fractions := [value for value in study if value % 1]):
        rarest = min(fractions, key=study.__getitem__)
        usual = unit_of(study.keys() - {rarest} | {item.max_score or 0 for item in scores})
        if study[rarest] == 1 and study.total() >= MANY and usual > 1.5 * unit:
            unit = usual  # One slip would make it finer for everybody.
        elif unit < 3 * ROUNDING or max(study) / unit > MOST_STEPS:
            fault = "has no step in common with the other scores. Round them all, as to quarters"
            scorer.faults[fault].append((next(i for i in scores if rarest in scores[i]), rarest))
    ranges = {name: (round(low / unit), round(high / unit)) for name, (low, high) in ends.items()}
    least = 2 if unit == 0.5 else 1  # of an item that nobody got right
    return {name: (lo, hi if hi > lo else lo + least) for name, (lo, hi) in ranges.items()}, unit


def _possible(item: Item, seen: Counter) -> Counter[float]:
    low, high = item.min_score or 0, (item.max_score or limits.MAX_SCORE) + ROUNDING
    return Counter({v: n for v, n in seen.items() if isinstance(v, float) and low <= v <= high})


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


def _lowest(scorer: Scorer, scores: dict[Item, Counter[float]]) -> int:
    """1 where every item is coded from 1, as rating scales often are."""
    settings, problems = scorer.intake.settings, scorer.intake.problems
    if settings.lowest_score is not None:
        return settings.lowest_score
    values = {value for item, own in scores.items() if item.min_score is None for value in own}
    if values == {1}:
        if settings.omitted != "wrong" and all(scorer.seen[i] == own for i, own in scores.items()):
            problems.append("Every score is 1 or blank. If blank is wrong, set `omitted: wrong`.")
        return 0
    if min(values, default=0) != 1:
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


def check_coded_alike(intake: Intake, forms: Collection[RawForm]) -> None:
    """Refuse a form, or else people, whose scores start at 1 while the others' start at 0."""
    one = round(1 / intake.unit)
    plain = {item for raw in forms for item in raw.items if intake.ranges[item.name][0] == 0}
    plain = {i for i in plain if not (i.key or i.reverse) and i.min_score is None}
    if all(intake.ranges[item.name][1] <= one for item in plain):
        return
    points = {raw: raw.points[[item in plain for item in raw.items]] for raw in forms}
    with_zeros = [each for each in points.values() if (each == 0).any()]
    zeros = sum(np.count_nonzero(each == 0) for each in with_zeros)
    rate = zeros / max(1, sum(np.count_nonzero(each >= 0) for each in with_zeros))
    top = max((each.max() for each in with_zeros), default=0)
    for raw, each in points.items():
        if (each == 0).any():  # A script's criteria agree so well that weak people miss the top.
            people = np.zeros(0, int) if intake.settings.task_column else _one_higher(each, one)
        else:  # An able form may lack zeros too, but has few ones, and no score that others lack.
            expected = rate * np.count_nonzero(each >= 0) >= ENOUGH and each.max() > one
            shifted = expected and (each == one).sum() >= (1 if each.max() > top else ENOUGH)
            people = np.arange(raw.table.size if shifted else 0)
        if people.size:
            intake.problems.append(
                f"{raw.table.name}, {raw.table.place(people[0])}: the scores of {people.size:,} "
                f"people on form {quote(raw.name)} start at 1, but the others' at 0. Recode them "
                "like the rest. If these are their real scores, set `lowest_score: 0`; if only "
                "some items start at 1, give those a `min_score`."
            )
            return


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
