"""From a column's cells to points. Every column is read before any is scored."""

from collections import Counter, defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from scorelab.data.files.columns import Column, Table
from scorelab.data.intake import Intake
from scorelab.data.items import Item
from scorelab.data.scores import values
from scorelab.data.scores.values import BLANK, WORDS, Token, keys_of, score_token, token
from scorelab.names import BLANKS, fold, some

ANY_NUMBER = -np.inf  # as a `min_score`, it marks a score that is measured, not counted in points
MOST_VALUES = 5000  # a column of scores with more is refused, so the rest need not be read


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
            **dict.fromkeys(map(token, settings.omitted_codes), values.OMITTED),
            **dict.fromkeys(map(token, settings.not_given_codes), values.NOT_GIVEN),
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
            if more := list(dict.fromkeys(values.shown(v) for _, v in others if v != value)):
                fault += f". Other such values are {some(more, 4)}"
            bad = np.isin(first.column.codes, [c for c, v in first.said.items() if v == value])
            self.intake.fault(first.table, first.column, bad, fault, "item")
        self.faults.clear()
