"""What one cell says: a score, an option, or one of the ways to give no response."""

import re
from collections.abc import Mapping
from functools import lru_cache

from scorelab.data.items import Item
from scorelab.names import fold, number, tidy

Token = str | float
BLANK, OMITTED, NOT_GIVEN = -1, -2, -3
WORDS = {"true": 1, "correct": 1, "right": 1, "false": 0, "incorrect": 0, "wrong": 0}
DECLARE = "If it means no response, list it in `missing_codes`"
COMMON = 0.05  # the share of answers from which a value is a score, unless it looks like a code
MANY = 500  # answers, among which a value that occurs once is a slip
ROUNDING = 0.0051  # of marks that were rounded to two decimals
_OUT_OF = re.compile(r"(\S*) ?/ [\d.,]+")  # 1.00 / 2, but not the fraction 1/2


@lru_cache(maxsize=2**12)
def token(text: str, match_case: bool | None = False) -> Token:
    """What two cells with the same response have in common."""
    if (value := number(text)) is not None:
        return value
    return tidy(text) if match_case else fold(text)


@lru_cache(maxsize=2**12)
def score_token(text: str) -> Token:
    """The same for an item that is already scored: a number, if the cell holds one."""
    text = fold(text)
    if marked := _OUT_OF.fullmatch(text):
        text = marked[1]
    if not text.strip("-\u2013\u2014"):  # a dash is how quiz exports write "not answered"
        return ""
    return float(WORDS[text]) if text in WORDS else token(text)


def keys_of(item: Item, match_case: bool | None = False) -> list[Token]:
    return [token(key, match_case) for key in item.key.split("|")] if item.key else []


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
