"""From a column's cells to points, refusing whatever is not plainly a score."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from scorelab.data import limits
from scorelab.data.files.columns import SHEET_ERRORS, Column
from scorelab.data.items import Item
from scorelab.data.scores.values import (
    BLANK,
    DECLARE,
    ROUNDING,
    WORDS,
    Token,
    code_meanings,
    keys_of,
    score_token,
    shown,
    token,
)
from scorelab.data.settings import ResponseSettings
from scorelab.names import fold, quote, some, tidy

FAULT = -4
ANY_NUMBER = -np.inf  # as a `min_score`, it marks a score that is measured, not counted in points
PLAIN = 31  # whole scores below this are their own codes
_BROKEN = "is a spreadsheet's error. Mend or recalculate the formula, and save again"


@dataclass
class Scorer:
    """Scores columns one by one, and remembers what it saw for the checks that need it all.

    `seen` counts each item's responses, and `faults` has, for each reason, every item's first
    value that was refused for it and its place. `levels` gives each score a small code, since the
    unit of scoring is known only once every column has been seen.
    """

    settings: ResponseSettings
    seen: dict[str, Counter] = field(default_factory=lambda: defaultdict(Counter))
    places: dict[tuple[str, Token], str] = field(default_factory=dict)
    faults: dict[str, dict[str, tuple[list[str], str]]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.codes = code_meanings(self.settings)
        self.levels: dict[Token, int] = {float(score): score for score in range(PLAIN)}

    def score(self, item: Item, column: Column, place: Callable[[int], str]) -> np.ndarray:
        """Each person's score as its code in `levels`, or else the code of a blank."""
        counts = column.counts()
        points = np.zeros(len(counts), np.int32)
        faults = 0
        for code in np.flatnonzero(counts).tolist():
            value = self.response(item, column, code)
            if isinstance(value, int):
                points[code] = value
                continue
            text = column.values[code]
            fault = _BROKEN if text in SHEET_ERRORS else None if item.key else _fault(item, value)
            if fault:
                points[code] = FAULT
                if (faults := faults + 1) <= 3:
                    self.refuse(item, tidy(text), fault, place(_first(column, code)))
                elif faults > 100:  # not an item at all
                    break
                continue
            score = value
            if item.key:
                right = value in keys_of(item, self.settings.match_case)
                score = (item.max_score or 1) if right else 0
            points[code] = self.levels.setdefault(score, len(self.levels))
            if (item.name, value) not in self.places and len(self.seen[item.name]) < 500:
                self.places[item.name, value] = place(_first(column, code))
            self.seen[item.name][value] += int(counts[code])
        return points.astype(np.min_scalar_type(-len(self.levels))).take(column.codes)

    def in_steps(self, codes: np.ndarray, unit: float, most: int) -> np.ndarray:
        """Items by people of codes as multiples of `unit`, in a type that holds `most`."""
        if unit == 1 and len(self.levels) == PLAIN:
            return codes
        steps = np.rint(np.array(list(self.levels)) / unit).clip(max=most)
        lookup = np.r_[steps, FAULT:0].astype(np.min_scalar_type(-most - 1))  # blanks stay
        return np.array([lookup.take(row) for row in codes]).reshape(codes.shape)

    def in_ranks(self, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Items by people of codes as places in a list of the scores, 0 first; and that list."""
        scores = np.array(list(self.levels), float)
        order = np.lexsort((scores, scores != 0))
        return np.r_[np.argsort(order), FAULT:0].take(codes), scores[order]

    def response(self, item: Item, column: Column, code: int) -> Token | int:
        """One of a column's values as an option or a float, or else as the int of a blank."""
        text = column.declared_missing.get(code, column.values[code])
        label = column.labels.get(text, text)
        value = token(text) if item.key else score_token(text)
        meaning = self.codes.get(token(text), self.codes.get(value, self.codes.get(fold(label))))
        if code in column.declared_missing:
            return meaning or self.codes.get(f".{value}", BLANK)
        if item.key:
            keys = keys_of(item, self.settings.match_case)
            value, named = (token(each, self.settings.match_case) for each in (text, label))
            return value if value in keys else meaning or (named if named in keys else value)
        # 9 can mean "no response" on most items and still be a score on one marked out of 10.
        if meaning and not (isinstance(value, float) and 1 <= value <= (item.max_score or 0)):
            return meaning
        # 1 = "right", 2 = "wrong" is common in SPSS; there the labels are the scores.
        if column.labels and "0" not in column.labels and fold(label) in WORDS:
            worded = {WORDS.get(fold(column.labels.get(each, ""))) for each in "12"} == {0, 1}
            return score_token(label) if worded else value
        return value

    def refuse(self, item: Item, value: Token, fault: str, place: str | None = None) -> None:
        first: tuple[list[str], str] = [], place or self.places.get((item.name, value), "A row")
        self.faults.setdefault(fault, {}).setdefault(item.name, first)[0].append(shown(value))

    def forget(self, item: Item) -> None:
        """Drop all that is known of a column that has turned out to be no item."""
        self.seen.pop(item.name, None)
        for by_item in self.faults.values():
            by_item.pop(item.name, None)

    def problems(self) -> list[str]:
        """One line for each kind of fault, however many cells have it."""
        lines = []
        for fault, by_item in list(self.faults.items())[:12]:
            if by_item:
                (name, (texts, place)), *others = by_item.items()
                also = f" (also {some([other for other, _ in others], 3)})" if others else ""
                more = list(dict.fromkeys(t for each, _ in by_item.values() for t in each))[1:]
                alike = f" The same holds for {some(more, 4)}." if more else ""
                lines.append(
                    f"{place}, item {quote(name)}{also}: {quote(texts[0])} {fault}.{alike}"
                )
        return lines


def _first(column: Column, code: int) -> int:
    early = column.codes[:1000] == code
    return int(np.argmax(early if early.any() else column.codes == code))


def _fault(item: Item, value: Token) -> str | None:
    if item.min_score == ANY_NUMBER:
        return f"is not a number. {DECLARE}" if isinstance(value, str) else None
    if isinstance(value, str):
        return (
            f"is not a score. {DECLARE}; if it is a chosen option, give the item a `key`, or make "
            "`items` name only the columns of scores"
        )
    if value < (item.min_score or 0):
        return f"is below the lowest score, {item.min_score or 0:g}. {DECLARE}"
    if item.max_score is not None and value > item.max_score + ROUNDING:
        return (
            f"is above the item's maximum, {item.max_score:g}. {DECLARE}; otherwise correct it "
            "or `max_score`, which is the highest score as coded in the file"
        )
    if item.max_score is None and value > limits.MAX_SCORE:
        return f"is above the limit of {limits.MAX_SCORE} points an item. {DECLARE}"
    return None
