"""Guess which of a file's columns are its items, and what each one's scores are."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from scorelab.data import limits
from scorelab.data.files.columns import Column
from scorelab.data.scores import sums
from scorelab.data.scores.values import score_token, stray
from scorelab.names import BLANKS, fold, number, tidy

MOST_VALUES = 250  # of a column that may be an item
_BACKGROUND = re.compile(
    r"(cov|gender|sex|male|female|age|grade|group|language|lang|country|region|school|class|"
    r"ethnicity|race|education|repeater|total|sum|weight|wave|year)(?![a-z])"
)
_SCORES = re.compile(r"score|point|pts|mark|correct|credit")
_AFFIXES = r"([^\W\d_]+[\W_]+)(.+)()", r"()(.+?)([ ._\[(-]+[^\W\d_]+\W*)"
_OUT_OF = r"/(\d+[.,]\d\d)$", r" / ([\d.,]+)$"  # in a header, and in a cell


@dataclass
class Likely:
    """A column that may be an item: how often it holds each number from 0, and each other text."""

    column: Column
    forms: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.name = self.column.name
        self.scores: Counter[float] = Counter()
        self.others: Counter[str] = Counter()
        for text, count in zip(self.column.values, self.column.counts().tolist(), strict=True):
            if count and (value := score_token(text)) not in BLANKS:
                if isinstance(value, float) and value >= 0:
                    self.scores[value] += count
                else:
                    self.others[tidy(text)] += count
        self.size = self.scores.total() + self.others.total()

    @cached_property
    def lettered(self) -> bool:
        letters = sum(n for text, n in self.others.items() if re.fullmatch("[a-htn]", fold(text)))
        return letters > 0.7 * self.size

    @property
    def numeric(self) -> bool:
        return self.scores.total() > 0.3 * self.size

    def within(self, most: float) -> bool:
        return sum(n for value, n in self.scores.items() if value <= most) > 0.4 * self.size

    def numbers(self) -> np.ndarray:
        return sums.numbers(self.column.take(sums.sample_rows(len(self.column.codes), 100)), ())

    def top_and_codes(self, study: Counter[float]) -> tuple[float | None, list[str]]:
        """Its highest score, if that is known, and the values that may mean no response."""
        if not self.numeric:
            return None, [f"{value:g}" for value in self.scores] if self.lettered else []
        stated = map(re.search, _OUT_OF, (self.name, self.column.values[-1]))
        top = next((number(found[1]) for found in stated if found), None)
        if top is None or not self.within(top):
            cut = stray(self.scores, study) or np.inf
            top = max((v for v in self.scores if v < cut and v <= limits.MAX_SCORE), default=0)
        return top or None, [*(f"{v:g}" for v in self.scores if v > top), *self.others]


def item_columns(columns: dict[str, Column]) -> tuple[list[Likely], dict[str, list[str]]]:
    """The likely items, and by pattern the families of columns that only describe them."""
    likely = {name: Likely(c) for name, c in columns.items() if len(c.values) <= MOST_VALUES}
    families = _families(list(columns))
    spare, chosen, aside = {}, set[str](), set[str]()
    for lead, other in _parallel(families, likely):
        if aside.isdisjoint(families[lead].values()) and not _same_test(
            lead, other, families, likely
        ):
            chosen.update(families[lead].values())
            # A question that earns no points, such as a person's class, is a column like any.
            scored = (
                q for q, name in families[lead].items() if name in likely and likely[name].size
            )
            names = [
                families[other][question] for question in scored if question in families[other]
            ]
            if not (aside | chosen).issuperset(names):
                spare[other] = names
            aside.update(names)
    likely = {
        name: each
        for name, each in likely.items()
        if name in chosen or not (name in aside or _BACKGROUND.match(fold(name)))
    }
    series: dict[str, list[Likely]] = defaultdict(list)
    for name, each in likely.items():
        if re.search(r"\d", name):
            series[re.split(r"\d", fold(name))[0]].append(each)
    # A numbered series is taken whole. Beside one, any other column must have a wrong answer.
    whole = [
        members
        for members in series.values()
        if np.mean([each.lettered or each.within(limits.MAX_SCORE) for each in members]) >= 0.5
    ]
    if chosen or any(len(members) > 2 for members in whole):
        chosen |= {each.name for own in whole for each in own if own[1:] or 0 in each.scores}
    elif len(plain := {n for n, each in likely.items() if each.lettered or each.within(10)}) > 2:
        chosen = plain
    else:
        chosen = {each.name for members in series.values() if members[2:] for each in members}
    return [each for name, each in likely.items() if name in chosen and each.size], spare


def _families(names: list[str]) -> dict[str, dict[str, str]]:
    """Columns that differ only in their question, as "Points*": {"1": "Points1", ...}."""
    found: dict[str, dict[str, str]] = defaultdict(dict)
    for name in names:
        for pattern in (r"(\D*)(\d+)(\D*)", *_AFFIXES):
            if parts := re.fullmatch(pattern, name):
                found[f"{parts[1]}*{parts[3]}"][parts[2]] = name
    found = {pattern: members for pattern, members in found.items() if len(members) > 2}
    questions = {question for members in found.values() for question in members}
    return found | {"*": {name: name for name in names if name in questions}}


def _parallel(
    families: dict[str, dict[str, str]], likely: dict[str, Likely]
) -> Iterator[tuple[str, str]]:
    """Pairs of families for the same questions. The one more like scores comes first."""

    def merit(pattern: str) -> tuple:
        own = [likely[name] for name in families[pattern].values() if name in likely]
        varied = [each for each in own if len(each.scores) + len(each.others) > 1]
        scores = [each for each in varied if each.numeric]
        most = len(families[pattern]) / 2
        return (
            len(scores) > most and bool(_SCORES.search(fold(pattern))),
            sum(0 in each.scores for each in scores) > most,
            sum(each.lettered for each in varied) > most,
            len(varied) > most,
            -len(pattern),
        )

    merits = {pattern: merit(pattern) for pattern in families}
    ranked = sorted(families, key=merits.__getitem__, reverse=True)
    for i, lead in enumerate(ranked):
        for other in ranked[i + 1 :] if any(merits[lead][:3]) else ():
            ours, theirs = families[lead].keys(), families[other].keys()
            if len(ours & theirs) >= max(3, 0.6 * len(ours if other == "*" else ours | theirs)):
                yield lead, other


def _same_test(
    lead: str, other: str, families: dict[str, dict[str, str]], likely: dict[str, Likely]
) -> bool:
    """Whether a family holds further items, as L1 and R1 do, and not more about the same ones."""
    named = [bool(_SCORES.search(fold(pattern))) for pattern in (lead, other)]
    names = [(name, families[other].get(question, "")) for question, name in families[lead].items()]
    pairs = [(likely[a], likely[b]) for a, b in names if a in likely and b in likely]
    if named[0] > named[1] or len(pairs) < len(names) / 2:
        return False
    if any(_extends(a.name, b.name) or _extends(b.name, a.name) for a, b in pairs):
        return False
    ours, theirs = zip(*pairs, strict=True)
    if not any(each.numeric for each in theirs):  # Options that settle the scores are no others.
        cells = [
            set(zip(b.column.codes[:500], a.column.codes[:500], strict=True)) for a, b in pairs
        ]
        return any(1 < len(dict(each)) < len(each) for each in cells)
    totals = [sum(each.numbers() for each in family) for family in (ours, theirs)]
    if not np.ptp(totals, axis=1).all():
        return bool(np.ptp(totals[1]))
    lowest = [np.median([min(each.scores, default=0) for each in own]) for own in (ours, theirs)]
    return bool(lowest[0] == lowest[1] or np.corrcoef(totals)[0, 1] > 0.2)


def _extends(name: str, other: str) -> bool:
    return bool(re.search(rf"(?<![^\W_]){re.escape(other)}(?![^\W_])", name))
