"""How names and numbers typed by people are cleaned, compared, ordered and quoted."""

import difflib
import math
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache

import yaml

# What programs write for a missing number. In a background variable these are ordinary labels.
BLANKS = frozenset({"", "na", "n/a", "#n/a", "nan", "<na>", "null", "#null!", "."})
_INVISIBLE = re.compile(r"\x1b\[[\d;]*m|[\0-\x08\x0e-\x1b\x7f\xad\u200b\u200e\u200f\u2060\ufeff]")
_PLAIN = re.compile(r"[\w-]*", re.ASCII)
_WHOLE = re.compile(r"(-?\d+)[.,]0{1,2}")
_THOUSANDS = re.compile(r"-?\d{1,3}(?:([,.])\d{3}(?!\1)[.,]\d+|([ '])\d{3}(?:[.,]\d+)?)")
_TYPED = re.compile(r"[\d.+-][\w.:+-]{0,19}|yes|no|true|false|on|off|null")
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?")
Token = str | float
WORDS = {"true": 1, "correct": 1, "right": 1, "false": 0, "incorrect": 0, "wrong": 0}
_OUT_OF = re.compile(r"(\S*) ?/ [\d.,]+")  # 1.00 / 2, but not the fraction 1/2


def tidy(text: str) -> str:
    """The text without stray spaces or invisible marks, and 2014.0 as 2014."""
    if text.isascii() and text.isalnum():
        return text
    text = " ".join(_INVISIBLE.sub("", unicodedata.normalize("NFC", text)).split())
    whole = _WHOLE.fullmatch(text)
    return whole[1] if whole else text


def tidy_all(texts: list[str]) -> list[str]:
    """Each text tidied, at once where they are plain identifiers."""
    return texts if _PLAIN.fullmatch("".join(texts)) else list(map(tidy, texts))


@lru_cache(maxsize=2**16)
def fold(text: str) -> str:
    """What two spellings of one name have in common."""
    text = tidy(unicodedata.normalize("NFKC", text)).casefold().replace("\u2019", "'")
    return text.removesuffix(".") if text[-2:-1].isalpha() else text


def usual_spellings(counts: Mapping[str, int]) -> dict[str, str]:
    """The most frequent spelling of each name, by its folded form."""
    usual: dict[str, str] = {}
    for name in sorted(counts, key=lambda name: (-counts[name], name)):
        usual.setdefault(fold(name), name)
    return usual


def number(text: str) -> float | None:
    """The finite number written, with a decimal point or comma, or None."""
    text = fold(text).replace("\u2212", "-")
    if grouped := _THOUSANDS.fullmatch(text):
        text = text.replace(grouped[1] or grouped[2], "")
    if not _NUMBER.fullmatch(text):
        return None
    value = float(text.replace(",", "."))
    return value if math.isfinite(value) else None


def match(wanted: str, names: Iterable[str]) -> str | None:
    """The one of `names` that a study file means by `wanted`.

    Plain papermill reads the file as typed YAML, where 007 becomes 7 and `no` becomes false,
    so a name with no direct match may match the only one that YAML reads the same way.
    """
    names = list(names)
    for name in names:
        if fold(name) == fold(wanted):
            return name
    alike = {fold(name): name for name in names if _as_yaml(name) == _as_yaml(wanted)}
    return next(iter(alike.values())) if len(alike) == 1 else None


@lru_cache(maxsize=2**16)
def _as_yaml(name: str) -> str:
    text = fold(name)
    try:
        return repr(yaml.safe_load(text)) if _TYPED.fullmatch(text) else text
    except (ValueError, yaml.YAMLError):  # shaped like a date or number, but not one
        return text


def natural(text: str) -> tuple[float, list[str | int], str]:
    """A sort key that puts Q2 before Q10, and numbers in numerical order."""
    value = number(text)
    parts = re.split(r"(\d{1,18})", fold(text))
    return (
        math.inf if value is None else value,
        [int(part) if i % 2 else part for i, part in enumerate(parts)],
        text,
    )


def quote(text: object) -> str:
    """A user's text, short and free of control characters, for a message."""
    shown = str(text)
    return repr(shown if len(shown) <= 60 else shown[:57] + "...")


def some(names: Sequence[object], most: int = 6) -> str:
    """The first few names, and how many more there are."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(quote, names[:most])) + more


def nearest(wanted: str, names: Iterable[str], likeness: float = 0.6) -> str | None:
    spelling = {fold(name)[:100]: name for name in names}
    near = difflib.get_close_matches(fold(wanted)[:100], spelling, 1, likeness)
    return spelling[near[0]] if near else None


def suggest(wanted: str, names: Iterable[str]) -> str:
    """A sentence that offers the nearest name, or else the names there are."""
    names = list(dict.fromkeys(filter(None, names)))
    if near := nearest(wanted, names):
        return f"Did you mean {quote(near)}?"
    return f"Choose from {some(names, 12)}." if names else "There are none."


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
