"""Whether chosen options are written as their keys are. If not, they would all score 0."""

from collections.abc import Callable, Mapping

import numpy as np
import pandas as pd

from scorelab.data.files.columns import Column
from scorelab.data.items import Item
from scorelab.data.raw_form import RawForm
from scorelab.data.scores.points import Scorer
from scorelab.data.scores.values import DECLARE, WORDS, Token, keys_of, shown
from scorelab.names import quote, some, tidy

MOST_OPTIONS = 12  # an item with more different answers is typed, not chosen
ENOUGH = 50  # answers to an item, of which one at least is right
_ALPHABETS: tuple[set[Token], ...] = set("abcde"), {1.0, 2.0, 3.0, 4.0, 5.0}
_RECODE = "Write everybody's answers as the keys are written"
_UNLIKE = f"is not written like the keys. {_RECODE}. {DECLARE}"
_CASE = (
    "differs from the key only by letter case or a full stop. Set `match_case: true` if that "
    "makes it wrong, or `match_case: false` if not"
)


def check_keys(
    scorer: Scorer, items: list[Item], forms: Mapping[str, RawForm], trusted: bool
) -> list[str]:
    """Refuse keys that nobody chose, and options of another kind than their keys.

    `trusted` keys have been through a study, so a few people who miss them prove nothing.
    """
    keys = {item: keys_of(item, scorer.settings.match_case) for item in items if item.key}
    options = {option for item in keys for option in scorer.seen[item.name]}
    every_key = {key for own in keys.values() for key in own}
    choices = all(isinstance(key, str) or 0 <= key <= 6 for key in every_key)
    doubted = not trusted or (all(map(_is_mark, every_key)) and not options <= _offered(every_key))
    odd = []
    for item, own in keys.items():
        seen = scorer.seen[item.name]
        # In a small group, nobody may have chosen a key that other items show to exist.
        if doubted and seen and options.isdisjoint(own):
            return [
                f"Item {quote(item.name)} has the key {quote(item.key)}, which is not among its "
                f"responses ({some(sorted(map(shown, seen)))}). {_RECODE}; or correct the key, or "
                "remove it if the responses are already scored."
            ]
        kinds = set(map(_kind, own))
        for value in seen:
            if choices and isinstance(value, float) and not 0 <= value <= 6:
                scorer.refuse(item, value, f"is not like the other options. {DECLARE}")
            elif None not in kinds and _kind(value) not in (None, *kinds):
                odd.append((item, value))
    # One such value is a mark for an omission or for two answers. Several are another coding.
    for item, value in odd if len({value for _, value in odd}) > 1 else ():
        scorer.refuse(item, value, _UNLIKE)
    return [] if scorer.faults else _never_right(forms)


def _is_mark(option: Token) -> bool:
    """Whether it is a letter or digit to choose, and not something to type."""
    return len(shown(option)) == 1


def _offered(keys: set[Token]) -> set[Token]:
    """The keys, and the usual options that go with them but happen to be no item's key."""
    return keys.union(*(options for options in _ALPHABETS if keys & options))


def _kind(option: Token) -> str | None:
    if isinstance(option, float):
        return "number"
    return f"letter {option.isascii()}" if len(option) == 1 and option.isalpha() else None


def _never_right(forms: Mapping[str, RawForm]) -> list[str]:
    for name, raw in forms.items():
        keyed = [(item, row) for item, row in zip(raw.items, raw.points, strict=True) if item.key]
        if never := [i.name for i, row in keyed if row.max() == 0 and (row == 0).sum() >= ENOUGH]:
            return [
                f"On form {quote(name)} nobody chose the key of {some(never)}. {_RECODE}, or "
                "correct the key. An item whose options were reordered needs a name of its own."
            ]
    return []


def check_answers(
    scorer: Scorer, keyed: list[tuple[Item, Column, np.ndarray]], place: Callable[[int], str]
) -> None:
    """Refuse options that only case tells apart, and people with a vocabulary of their own.

    `keyed` has each item with its column and the points that it earned. The usual vocabulary is
    the keys, and whatever the abler people answer.
    """
    everything = len(keyed)
    keyed = [each for each in keyed if len(scorer.seen[each[0].name]) <= MOST_OPTIONS]
    said: list[dict[int, Token]] = []  # each item's options, by their codes in its column
    for item, column, _ in keyed:
        codes = np.flatnonzero(column.counts()).tolist()
        read = {code: scorer.response(item, column, code) for code in codes}
        said.append({code: value for code, value in read.items() if not isinstance(value, int)})
        if scorer.settings.match_case is None:
            _check_case(scorer, item, column, said[-1], place)
    if len(keyed) < 3:
        return
    right, answered, foreign = np.zeros((3, len(keyed[0][2])), np.int16)
    for *_, points in keyed:
        right += points > 0
        answered += points >= 0
    share = right / np.maximum(answered, 3)
    able = (share >= share.max() / 2) & (right > 0)
    usual = {key for item, *_ in keyed for key in keys_of(item, scorer.settings.match_case)}
    if not all(map(_is_mark, usual)) and (able.sum() < 30 or len(keyed) < everything / 2):
        return  # the answers may be typed
    usual = _offered(usual)
    for (_, column, _), options in zip(keyed, said, strict=True):
        usual.update(options[code] for code in pd.unique(column.codes[able]) if code in options)
    for (_, column, _), options in zip(keyed, said, strict=True):
        foreign += np.isin(column.codes, [c for c, value in options.items() if value not in usual])
    for person in np.flatnonzero(foreign > np.maximum(answered / 2, 2))[:1]:
        for (item, column, _), options in zip(keyed, said, strict=True):
            if (code := column.codes[person]) in options and options[code] not in usual:
                scorer.refuse(item, options[code], _UNLIKE, place(person))


def _check_case(
    scorer: Scorer,
    item: Item,
    column: Column,
    options: dict[int, Token],
    place: Callable[[int], str],
) -> None:
    """A few people's `paris` is careless typing. Many people's may be another option."""
    counts, texts = column.counts(), column.shown()
    least = max(3, 0.05 * counts[list(options)].sum())
    listed = set(map(tidy, (item.key or "").split("|")))
    for key in keys_of(item):
        if isinstance(key, float) or key in WORDS or (len(key) == 1 < len(set(options.values()))):
            continue
        common = {texts[c]: c for c, said in options.items() if said == key and counts[c] >= least}
        for text in sorted(common.keys() - listed)[: len(common) > 1]:
            scorer.refuse(item, text, _CASE, place(int(np.argmax(column.codes == common[text]))))
