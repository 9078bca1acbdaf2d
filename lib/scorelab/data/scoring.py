"""From a column's cells to points, and the refusal of whatever is no score or option.

Every column is read before any is scored, since the unit of scoring and each item's range follow
from them all.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

import numpy as np

from scorelab.data import limits
from scorelab.data.files.columns import SHEET_ERRORS, Column, Table
from scorelab.data.intake import Intake
from scorelab.data.items import Item, keys_of
from scorelab.data.people import BLANK, NOT_GIVEN, OMITTED, RawForm
from scorelab.names import BLANKS, WORDS, Token, fold, quote, score_token, some, tidy, token

ANY_NUMBER = -np.inf  # as a `min_score`, it marks a score that is measured, not counted in points
MOST_VALUES = 5000  # a column of scores with more is refused, so the rest need not be read
Ranges = dict[str, tuple[int, int]]
ENOUGH = 30  # people, or zeros expected, before the lack of a value says anything
MOST_STEPS = 200  # on one item
_ERRORS = set(map(fold, SHEET_ERRORS))
DECLARE = "If it means no response, list it in `missing_codes`"
_BROKEN = "is a spreadsheet's error. Mend or recalculate the formula, and save again"
_TEXT = (
    f"is not a score. {DECLARE}; if it is a chosen option, give the item a `key`, or make `items` "
    "name only the columns of scores"
)
_WIDEN = ", or give the item's `max_score` or `min_score` as coded in the file"
COMMON = 0.05  # the share of answers from which a value is a score, unless it looks like a code
MANY = 500  # answers, among which a value that occurs once is a slip
ROUNDING = 0.0051  # of marks that were rounded to two decimals
MOST_OPTIONS = 12  # an item with more different answers is typed, not chosen
MOST_NUMBERED = 6  # options; a higher number among them is a code
MANY_ANSWERS = 50  # answers to an item, of which one at least is right
_ALPHABETS: tuple[set[Token], ...] = set("abcde"), {1.0, 2.0, 3.0, 4.0, 5.0}
_RECODE = "Write everybody's answers as the keys are written"
_UNLIKE = f"is not written like the keys. {_RECODE}. {DECLARE}"
_CASE = (
    "differs from the key only by letter case or a full stop. Set `match_case: true` if that "
    "makes it wrong, or `match_case: false` if not"
)


class Answers(NamedTuple):
    """An item's column on one form. Its codes stand for a response in `said`, or for `blanks`."""

    item: Item
    table: Table
    column: Column
    said: dict[int, Token]
    blanks: dict[int, int]

    def each(self, worth: Callable[[Token], Any], kind: Any, rows: Any = slice(None)) -> np.ndarray:
        """What each person's response is worth, or else the code of their blank."""
        lookup = np.zeros(len(self.column.values), kind)
        for code, blank in self.blanks.items():
            lookup[code] = blank
        for code, response in self.said.items():
            lookup[code] = worth(response)
        return lookup.take(self.column.codes[rows])


class Scorer:
    """Reads items' columns. `seen` counts each item's responses, for the checks that need all."""

    def __init__(self, intake: Intake) -> None:
        self.intake, settings = intake, intake.settings
        self.seen: dict[Item, Counter] = defaultdict(Counter)
        self.answers: dict[Item, list[Answers]] = defaultdict(list)
        self.faults: dict[str, list[tuple[Item, Token]]] = defaultdict(list)
        self.codes: dict[Token, int] = {  # the values that are no response
            **dict.fromkeys([*BLANKS, *map(token, settings.missing_codes)], BLANK),
            **dict.fromkeys(map(token, settings.omitted_codes), OMITTED),
            **dict.fromkeys(map(token, settings.not_given_codes), NOT_GIVEN),
        }

    def read(self, item: Item, table: Table, column: Column) -> Answers:
        answers, counts = Answers(item, table, column, {}, {}), column.counts()
        seen = self.seen[item]
        most = None if item.key or item.max_score or item.min_score == ANY_NUMBER else MOST_VALUES
        for code in counts.nonzero()[0][:most].tolist():
            if isinstance(value := self.response(item, column, code), int):
                answers.blanks[code] = value
            else:
                answers.said[code] = value
                seen[value] += int(counts[code])
        self.answers[item].append(answers)
        return answers

    def response(self, item: Item, column: Column, code: int) -> Token | int:
        """One of a column's values as an option or a float, or else as the int of a blank."""
        text = column.declared_missing.get(code, column.values[code])
        label = column.labels.get(text, text)
        value = token(text) if item.key else score_token(text)
        meaning = self.codes.get(token(text), self.codes.get(value, self.codes.get(fold(label))))
        if code in column.declared_missing:
            return meaning or self.codes.get(f".{value}", BLANK)
        if item.key:
            keys = self.keys(item)
            value, named = (token(each, self.intake.settings.match_case) for each in (text, label))
            return value if value in keys else meaning or (named if named in keys else value)
        # 9 can mean "no response" on most items and still be a score on one marked out of 10.
        if meaning and not (isinstance(value, float) and 1 <= value <= (item.max_score or 0)):
            return meaning
        # 1 = "right", 2 = "wrong" is common in SPSS; there the labels are the scores.
        if column.labels and "0" not in column.labels and fold(label) in WORDS:
            worded = {WORDS.get(fold(column.labels.get(each, ""))) for each in "12"} == {0, 1}
            return score_token(label) if worded else value
        return value

    def keys(self, item: Item) -> list[Token]:
        return keys_of(item, self.intake.settings.match_case)

    def score(self, item: Item, response: Token) -> float:
        """What a response earns, as the file would code it."""
        if item.key:
            return (item.max_score or 1) if response in self.keys(item) else 0
        return response if isinstance(response, float) else 0

    def points(self, answers: Answers) -> np.ndarray:
        """Each person's score in steps from the end that earns nothing, or a blank's code."""
        item, intake = answers.item, self.intake
        if intake.values:
            return answers.each(lambda response: intake.values.get(response, 0), np.int32)
        low, high = intake.ranges[item.name]

        def steps(response: Token) -> int:
            score = min(max(round(self.score(item, response) / intake.unit), low), high)
            return high - score if item.reverse else score - low

        return answers.each(steps, np.min_scalar_type(-high - 1))

    def report(self) -> None:
        """Make one problem of each of the `faults`, however many items and values have it."""
        for fault, ((item, value), *others) in self.faults.items():
            first = next(each for each in self.answers[item] if value in each.said.values())
            if items := list(dict.fromkeys(other.name for other, _ in others if other != item)):
                fault += f". The same goes for item {some(items, 3)}"
            if more := list(dict.fromkeys(shown(v) for _, v in others if v != value)):
                fault += f". Other such values are {some(more, 4)}"
            bad = np.isin(first.column.codes, [c for c, v in first.said.items() if v == value])
            self.intake.fault(first.table, first.column, bad, fault, "item")
        self.faults.clear()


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
    values = {value for item, own in scores.items() if item.min_score is None for value in own}
    if settings.lowest_score is not None:
        turned = [item.name for item in scores if item.reverse and item.min_score is None]
        if (
            turned
            and settings.raw_score_keys()
            and settings.lowest_score < min(values, default=0) == 1
        ):
            problems.append(
                f"No score is 0, but `lowest_score: 0` would reverse {some(turned, 3)} to start at "
                "0. Reverse them in the file instead or, if that is right, give them `min_score` 0."
            )
        return settings.lowest_score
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


def stray(scores: Mapping[float, int], study: Mapping[float, int]) -> float | None:
    """The lowest of an item's values that is more likely a code or a slip than a score.

    Both count how often each value occurs: `scores` on the item, and `study` on all the items.
    """
    values, total = sorted(scores), sum(scores.values())
    for below, value in zip([0, *values], values, strict=False):
        # A small value may be the lowest earned, or the worth of an all-or-nothing item.
        if value <= 6 and (value == values[0] or values == [0, value]):
            continue
        if value - below <= (2 if value <= 6 else 1):
            continue
        share = max(scores[value] / total, study[value] / sum(study.values()))
        like_a_code = value in (7, 8, 9) or (value >= 55 and value != 100)
        if (like_a_code or share < COMMON) and value > min(filter(None, study)):
            return value
    if len(values) == 3 and values[:2] == [0, 1] and scores[values[2]] == 1:
        return values[2] if total >= MANY else None
    return None


def shown(value: Token) -> str:
    return value if isinstance(value, str) else f"{value:g}"


def check_options(scorer: Scorer, forms: dict[str, list[Answers]]) -> None:
    """Refuse keys that nobody chose, and options that are foreign to their item or person."""
    keys = {item: scorer.keys(item) for item in scorer.seen if item.key}
    every_key = {key for own in keys.values() for key in own}
    options = {option for item in keys for option in scorer.seen[item]}
    # The keys, and the usual options that go with them but happen to be no item's key.
    offered = every_key.union(*(alphabet for alphabet in _ALPHABETS if every_key & alphabet))
    marks = all(len(shown(key)) == 1 for key in every_key)  # to choose, and not to type
    # Once keys have been through a study, a few people who miss them prove nothing.
    doubted = not scorer.intake.saved or (marks and not options <= offered)
    for form, answers in forms.items():
        keyed = [each for each in answers if each.item.key and each.said]
        for each in keyed:
            if (said := set(each.said.values())).intersection(keys[each.item]):
                continue
            many = each.column.counts()[list(each.said)].sum() >= MANY_ANSWERS
            if many or (doubted and options.isdisjoint(keys[each.item])):
                scorer.intake.problems.append(
                    f"On form {quote(form)} nobody chose the key {quote(each.item.key)} of "
                    f"{quote(each.item.name)}, only {some(sorted(map(shown, said)))}. {_RECODE}; "
                    "or correct the key, or remove it if the responses are already scored. An "
                    "item whose options were reordered needs a name of its own."
                )
                scorer.faults.pop(_UNLIKE, None)
                return
        chosen = [each for each in keyed if len(scorer.seen[each.item]) <= MOST_OPTIONS]
        for each in chosen if scorer.intake.settings.match_case is None else ():
            _check_case(scorer, each)
        if len(chosen) >= 3 and (marks or len(chosen) >= len(keyed) / 2):
            _check_people(scorer, chosen, offered, fewest=0 if marks else 30)
    if all(isinstance(key, str) or 0 <= key <= MOST_NUMBERED for key in every_key):
        for item, own in keys.items():  # Among letters, only 0 is a number that marks an omission.
            top = 0 if marks and all(isinstance(key, str) for key in own) else MOST_NUMBERED
            for value in scorer.seen[item]:
                if isinstance(value, float) and not 0 <= value <= top:
                    scorer.faults[_UNLIKE].append((item, value))


def _check_people(scorer: Scorer, chosen: list[Answers], offered: set[Token], fewest: int) -> None:
    """Refuse a person whose answers are mostly neither `offered` nor used by the abler people.

    With under `fewest` of those, it is not known which options there are.
    """
    if all(offered.issuperset(each.said.values()) for each in chosen):
        return
    points = np.array([each.each(scorer.keys(each.item).count, np.int8) for each in chosen])
    right, answered = (points > 0).sum(axis=0), (points >= 0).sum(axis=0)
    share = right / np.maximum(answered, 3)
    able = (share >= share.max() / 2) & (right > 0)
    usual = offered | {e.said.get(c, "") for e in chosen for c in np.unique(e.column.codes[able])}
    foreign = np.array([each.each(lambda v: v not in usual, np.int8) > 0 for each in chosen])
    odd = (foreign.sum(axis=0) > np.maximum(answered / 2, 2)) & (able.sum() >= fewest)
    for person in np.flatnonzero(odd)[:1]:
        for each in (chosen[j] for j in np.flatnonzero(foreign[:, person])):
            scorer.faults[_UNLIKE].append((each.item, each.said[each.column.codes[person]]))


def _check_case(scorer: Scorer, answers: Answers) -> None:
    """A few people's `paris` is careless typing. Many people's may be another option."""
    item, table, column, said, _ = answers
    for key in scorer.keys(item):
        if isinstance(key, float) or key in WORDS or (len(key) == 1 < len(set(said.values()))):
            continue
        counts, texts = column.counts(), column.shown()
        least = max(3, 0.05 * counts[list(said)].sum())
        common = {texts[c]: c for c, value in said.items() if value == key and counts[c] >= least}
        listed = set(map(tidy, (item.key or "").split("|")))
        for text in sorted(common.keys() - listed) if len(common) > 1 else ():
            scorer.intake.fault(table, column, column.codes == common[text], _CASE, "item")
