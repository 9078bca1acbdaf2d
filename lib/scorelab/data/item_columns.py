"""Guess which of a file's columns are its items, and what each one's scores are."""

import re
from collections import Counter, defaultdict
from itertools import combinations

import numpy as np

from scorelab.data import limits
from scorelab.data.files.columns import Column
from scorelab.data.scoring import stray
from scorelab.data.summaries import numbers
from scorelab.names import BLANKS, fold, number, score_token, tidy

MOST_VALUES = 250  # of a column that may be an item
_BACKGROUND = re.compile(
    r"(cov|gender|sex|male|female|age|grade|group|language|lang|country|region|school|class|"
    r"ethnicity|race|education|repeater|total|sum|weight|wave|year)(?![a-z])"
)
# A name's question is its number, or what follows its first word, or what precedes its last.
_QUESTION = r"(\D*)(\d+)(\D*)", r"([^\W\d_]+[\W_]+)(.+)()", r"()(.+?)([ ._\[(-]+[^\W\d_]+\W*)"
_OUT_OF = r"/(\d+[.,]\d\d)$", r" / ([\d.,]+)$"  # in a header, and in a cell


class Likely:
    """A column that may be an item: how often it holds each number from 0, and each other text."""

    def __init__(self, column: Column) -> None:
        self.column, self.name = column, column.name
        self.scores, self.others = Counter[float](), Counter[str]()
        for text, count in zip(column.values, column.counts().tolist(), strict=True):
            if count and (value := score_token(text)) not in BLANKS:
                if isinstance(value, float) and value >= 0:
                    self.scores[value] += count
                else:
                    self.others[tidy(text)] += count
        self.size = self.scores.total() + self.others.total()
        letters = sum(n for text, n in self.others.items() if re.fullmatch("[a-htn]", fold(text)))
        self.lettered = letters > 0.7 * self.size
        self.numeric = self.scores.total() > 0.3 * self.size

    def within(self, most: float = limits.MAX_SCORE) -> bool:
        """Whether it holds options, or scores up to `most`."""
        scores = sum(n for value, n in self.scores.items() if value <= most)
        return self.lettered or scores > 0.4 * self.size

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


class _Family:
    """Columns that differ only in their question, as "Points*" has {"1": "Points1", ...}."""

    def __init__(self, pattern: str, names: dict[str, str], likely: dict[str, Likely]) -> None:
        self.pattern, self.names = pattern, names
        own = {question: likely[name] for question, name in names.items() if name in likely}
        self.codes = {question: each.column.codes[:500] for question, each in own.items()}
        varied = [each for each in own.values() if len(each.scores) + len(each.others) > 1]
        self.numeric, half = [each for each in varied if each.numeric], len(names) / 2
        said = re.search("score|point|pts|mark|correct|credit", fold(pattern))
        self.merit = (  # as scores: they are called so, have wrong answers, or are options
            len(self.numeric) > half and bool(said),
            sum(0 in each.scores for each in self.numeric) > half,
            sum(each.lettered for each in varied) > half,
            len(varied) > half,
        )

    def describes(self, lead: "_Family") -> bool:
        """Whether it says more about the same questions. Further items, as R1 beside L1, are as
        much like scores as `lead`, or rise with it."""
        ours, theirs = self.names.keys(), lead.names.keys()
        if len(ours & theirs) < max(3, 0.6 * len(theirs if self.pattern == "*" else ours | theirs)):
            return False
        short, long = sorted((self.pattern, lead.pattern), key=len)
        extends = re.search(rf"(?<![^\W_]){re.escape(short)}(?![^\W_])", long)
        if extends or lead.merit[0] > self.merit[0]:
            return True
        if self.merit[2] and lead.numeric:  # Options belong to the scores that they settle.
            pairs = ((self.codes[q], lead.codes[q]) for q in self.codes.keys() & lead.codes.keys())
            cells = [set(zip(options, scores, strict=True)) for options, scores in pairs]
            return all(len(dict(each)) in (1, len(each)) for each in cells)
        return self.merit < lead.merit and self._totals() @ lead._totals() < 0.2

    def _totals(self) -> np.ndarray:
        """Some people's totals, standardised so that a product is a correlation."""
        totals = np.zeros(1000)
        for each in self.numeric:
            rows = np.linspace(0, len(each.column.codes) - 1, len(totals)).astype(int)
            totals += numbers(each.column.take(rows), ())
        totals -= totals.mean()
        return totals / (np.linalg.norm(totals) or 1)


def item_columns(columns: dict[str, Column]) -> tuple[list[Likely], list[list[str]]]:
    """The likely items, and the families of columns that only describe them."""
    likely = {name: Likely(c) for name, c in columns.items() if len(c.values) <= MOST_VALUES}
    likely = {name: each for name, each in likely.items() if each.size}
    spare, chosen, aside = [], set[str](), set[str]()
    for lead, other in combinations(_families(list(columns), likely), 2):
        if any(lead.merit[:3]) and aside.isdisjoint(lead.names.values()) and other.describes(lead):
            chosen.update(lead.names.values())
            # A question that earns no points, such as a person's class, is a column like any.
            names = [name for q, name in other.names.items() if q in lead.codes]
            if not (aside | chosen).issuperset(names):
                spare.append(names)
            aside.update(names)
    rest = [e for name, e in likely.items() if not (name in aside or _BACKGROUND.match(fold(name)))]
    series: dict[str, list[Likely]] = defaultdict(list)
    for each in rest:
        if stem := re.match(r"(\D*)\d", fold(each.name)):
            series[stem[1]].append(each)
    # A numbered series is taken whole. Beside one, any other column must have a wrong answer.
    whole = [own for own in series.values() if np.mean([each.within() for each in own]) >= 0.5]
    if chosen or any(own[2:] for own in whole):
        chosen |= {each.name for own in whole for each in own if own[1:] or 0 in each.scores}
    elif len(chosen := {each.name for each in rest if each.within(10)}) < 3:
        chosen = {each.name for own in series.values() if own[2:] for each in own}
    return [each for name, each in likely.items() if name in chosen], spare


def _families(names: list[str], likely: dict[str, Likely]) -> list[_Family]:
    """Every family of three or more, the most like scores first. "*" is the bare questions."""
    found: dict[str, dict[str, str]] = defaultdict(dict)
    for name in names:
        for parts in filter(None, (re.fullmatch(pattern, name) for pattern in _QUESTION)):
            found[f"{parts[1]}*{parts[3]}"][parts[2]] = name
    questions = {question for own in found.values() if len(own) > 2 for question in own}
    found["*"] = {name: name for name in names if name in questions}
    families = [_Family(pattern, own, likely) for pattern, own in found.items() if len(own) > 2]
    return sorted(families, key=lambda each: (each.merit, -len(each.pattern)), reverse=True)
