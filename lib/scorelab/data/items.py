"""The declared items: from a table, a list of names or patterns, or a key."""

import fnmatch
import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from scorelab.data import limits
from scorelab.data.files.columns import Request
from scorelab.data.files.formats import read_file
from scorelab.data.settings import ResponseSettings, Settings, is_pattern, locate
from scorelab.errors import InputError
from scorelab.names import (
    BLANKS,
    Token,
    fold,
    match,
    natural,
    nearest,
    number,
    quote,
    some,
    suggest,
    token,
    usual_spellings,
)

SECTION = "Test"
_LABELS = "type", "passage", "key"
_NUMBERS = "position", "min_score", "max_score"
_FIELDS = "item", "section", "form", "reverse", *_LABELS, *_NUMBERS
_TRUTH = {
    **dict.fromkeys(("true", "t", "yes", "y", "1", "x", "reverse", "reversed"), True),
    **dict.fromkeys(("false", "f", "no", "n", "0", *BLANKS), False),
}


@dataclass(frozen=True)
class Item:
    """`column` is where its responses stand. The scores are as coded in the file.

    It counts toward `section`, and toward any others in `also`. In a file with a row for each
    rating, its responses are first gathered from the rows of its `task` and its `criterion`.
    """

    name: str
    column: str
    section: str = SECTION
    type: str | None = None
    passage: str | None = None
    max_score: float | None = None
    min_score: float | None = None
    key: str | None = None
    reverse: bool = False
    also: tuple[str, ...] = ()
    task: str | None = None
    criterion: str | None = None

    @property
    def part(self) -> str:
        """Its section, or all of them in an order that ignores the items table's."""
        return " + ".join(sorted([self.section, *self.also]))


@dataclass(frozen=True)
class Declared:
    """Items listed one by one, or else patterns. `listing` is each row's form and item.

    `positions` holds the declared position of each of those rows, if the table gives them.
    """

    items: list[Item] = field(default_factory=list)
    patterns: list[str] = field(default_factory=list)
    listing: list[tuple[str, Item]] = field(default_factory=list)
    positions: list[float] = field(default_factory=list)

    def places(self, items: list[Item], form: str | None = None) -> np.ndarray:
        """Each item's place, from 1, in the study or on one form.

        Declared positions decide, and after them the order of the items table. Positions that
        restart in each section hold within it.
        """
        own = self._rows.get(fold(form), {}) if form else {}
        rows = [own.get(item.column, self._rows[None].get(item.column, 0)) for item in items]
        declared = pd.Series([self.positions[row] if self.positions else 0 for row in rows])
        sections = pd.factorize(np.array([item.section for item in items]))[0]
        restart = any(self.positions) and declared.groupby(sections).min().duplicated().any()
        return np.lexsort((rows, declared, sections * restart)).argsort() + 1

    @cached_property
    def _rows(self) -> dict[str | None, dict[str, int]]:
        """Each item's row of the table on each form, and under None its first row."""
        rows: dict[str | None, dict[str, int]] = {None: {}}
        for row, (form, item) in enumerate(self.listing):
            for key in (None, fold(form)):
                rows.setdefault(key, {}).setdefault(item.column, row)
        return rows

    def test(self) -> Callable[[str], bool]:
        """Whether a column's name is an item's."""
        names = {fold(item.criterion or item.column) for item in self.items}
        wild = (fnmatch.translate(fold(each).replace("[", "[[]")) for each in self.patterns)
        regex = re.compile("|".join(wild) or "(?!)")
        return lambda name: fold(name) in names or bool(regex.fullmatch(fold(name)))

    def among(self, names: Iterable[str]) -> list[Item]:
        """The items, given the names that the response files hold."""
        if self.items:
            return self.items
        spelling = {fold(name): name for name in sorted(filter(self.test(), names), reverse=True)}
        return [Item(name, name) for name in sorted(spelling.values(), key=natural)]


def declare(settings: ResponseSettings, problems: list[str]) -> Declared:
    """What the study file says the items are."""
    given = settings.items
    if sums := settings.sum_columns():
        return Declared(sums)
    if given is None and settings.key and settings.answers:
        given = [f"Q{i + 1}" for i in range(len(settings.key.replace(" ", "")))]
    if isinstance(given, list) and not any(map(is_pattern, given)):
        return Declared([Item(name, name) for name in {fold(n): n for n in given}.values()])
    if given is None or isinstance(given, list) or is_pattern(given):
        return Declared(patterns=given if isinstance(given, list) else [given or "*"])
    return _read_items(locate(settings, given), settings, problems)


def key_files(settings: Settings) -> list[Path]:
    """The files that hold a study's answer keys."""
    if not isinstance(settings, ResponseSettings):
        return []
    if settings.key and settings.study_file:
        return [settings.study_file]
    if isinstance(settings.items, str) and any(item.key for item in declare(settings, []).items):
        return [Path(locate(settings, settings.items))]
    return []


def _field(name: str) -> str:
    return re.sub(r"[ .-]", "_", fold(name))


def _read_items(
    source: Path | pd.DataFrame, settings: ResponseSettings, problems: list[str]
) -> Declared:
    faults: list[str] = []
    file, rows = _rows(source, settings, faults)
    needed = [name for name in ("section", "position") if any(name in r for r in rows.values())]
    listed: dict[tuple[str, str], Item] = {}  # by form and name
    positions, differing = [], []
    for place, row in rows.items():
        if "item" not in row:
            faults.append(f"{place} has no item name. Add it or remove the row.")
            continue
        if match(row["item"], settings.exclude_items):  # It needs no points, section or position.
            row = {"section": SECTION, "position": "0"} | row | {"max_score": ""}
        faults += [
            f"{place}: item {quote(row['item'])} has no {name}. Give it for all items or for none."
            for name in needed
            if name not in row
        ]
        item, position = _item(row, place, faults)
        first = listed.setdefault(key := (row.get("form", ""), item.name), item)
        if first is item:
            positions.append(position)
        elif item.section in (first.section, *first.also):
            faults.append(f"{place} lists item {quote(item.name)} a second time. Keep one.")
        else:
            listed[key] = replace(first, also=(*first.also, item.section))
            if replace(item, section=first.section, also=first.also) != first:
                differing.append(item.name)
    items: dict[str, Item] = {}
    for item in listed.values():
        if items.setdefault(item.name, item) != item and not settings.same_people():
            differing.append(item.name)
    if differing:
        faults.append(
            f"{file} describes {some(differing)} differently on different rows. Make them agree, "
            "or give different items different names."
        )
    if not items:
        raise InputError(f"{file} lists no items. Add one row for each.")
    passages = Counter(item.passage for item in items.values() if item.passage)
    if settings.passages == "none" and (shared := [name for name, n in passages.items() if n > 1]):
        faults.append(f"`passages` is none, but items share the passage {some(shared)}. Remove it.")
    problems += faults[:10]
    listing = [(form, item) for (form, _), item in listed.items()]
    return Declared([*items.values()], [], listing, positions)


def _rows(
    source: Path | pd.DataFrame, settings: ResponseSettings, faults: list[str]
) -> tuple[str, dict[str, dict[str, str]]]:
    """The table's name, and by its place each row's filled cells, in their usual spelling."""
    sheet = settings.items_sheet, "items_sheet"
    request = Request(lambda n: _field(n) in _FIELDS, limits.TABLE_ROWS, *sheet, settings.encoding)
    table = read_file(source, request, "`items`")
    cells = {_field(name): column.cells() for name, column in table.columns.items()}
    if broken := table.broken_cells(table.columns.values()):
        raise InputError(*broken)
    if "item" not in cells:
        raise InputError(table.lacks("item", "`items`"))
    spare = [name for name in table.header if _field(name) not in _FIELDS]
    faults += [
        f"{table.name} has a column {quote(near)}. Did you mean {name!r}? Rename it either way."
        for name in ("section", "type", "passage", "max_score", "key", "reverse", "position")
        if name not in cells and (near := nearest(name, spare, 0.84))
    ]
    # A leading apostrophe keeps a name such as =1 from being a formula in a spreadsheet.
    cells["item"] = [re.sub("^'(?=[=+@-])", "", cell) for cell in cells["item"]]
    for name, own in cells.items():
        if name in _NUMBERS:
            cells[name] = ["" if fold(cell) in BLANKS else cell for cell in own]
        elif name != "key":
            usual = usual_spellings(Counter(own))
            cells[name] = [usual[fold(cell)] for cell in own]
    sections = sorted(set(cells.get("section", [])))
    faults += [  # Reading|Speaking would pass for a skill of its own.
        f"{table.name} has the section {quote(name)}. List such an item on one row for each of its "
        "sections, or rename the section."
        for name in sections
        if len(parts := re.split("[|;,+/&]", name)) > 1
        if "|" in name or set(map(fold, parts)) <= set(map(fold, sections))
    ]
    rows = ({name: own[i] for name, own in cells.items() if own[i]} for i in range(table.size))
    return table.name, {f"{table.name}, {table.place(i)}": r for i, r in enumerate(rows) if r}


def _item(row: dict[str, str], place: str, faults: list[str]) -> tuple[Item, float]:
    """One row's item, and its position."""
    position, low, top = (number(row.get(name, "")) for name in _NUMBERS)
    reverse = _TRUTH.get(fold(row.get("reverse", "")))
    # R writes an empty cell as NA.
    kind, passage, key = (None if row.get(n) == "NA" else row.get(n) for n in _LABELS)
    most = limits.MAX_SCORE
    for name, sound, remedy in (
        ("position", position is not None, "a number"),
        ("min_score", low is not None and 0 <= low <= most, f"a number from 0 to {most}"),
        ("max_score", (low or 0) < (top or 0) <= most, f"a number above the lowest, up to {most}"),
        ("reverse", reverse is False or (reverse and not key), "false, or true if it has no key"),
    ):
        if row.get(name) and not sound:
            unscored = " An unscored item goes in `exclude_items`." if top == 0 else ""
            faults.append(f"{place}: {name} is {quote(row[name])}. Give {remedy}.{unscored}")
            low = top = None  # so that the responses are not judged by them
    name, section = row["item"], row.get("section", SECTION)
    return Item(name, name, section, kind, passage, top, low, key, bool(reverse)), position or 0


def with_key(items: list[Item], key: str | None, problems: list[str]) -> list[Item]:
    """The items with a study file's key, one character each in their order."""
    if key is None:
        return items
    letters = key.replace(" ", "")
    if len(letters) != len(items):
        raise InputError(
            f"`key` has {len(letters)} characters, but there are {len(items)} items. "
            "Give one for each item."
        )
    if any(item.key for item in items):
        problems.append("Both `key` and the items table give a key. Remove one.")
    return [replace(item, key=letter) for item, letter in zip(items, letters, strict=True)]


def without(items: list[Item], excluded: list[str], problems: list[str]) -> list[Item]:
    """The items less those named, or matched by a pattern, in `exclude_items`."""
    names = [item.name for item in items]
    gone: set[str | None] = set()
    for name in excluded:
        found = match(name, names)
        hits = [found] if found else list(filter(Declared(patterns=[name]).test(), names))
        if not hits:
            problems.append(
                f"`exclude_items`: there is no item {quote(name)}. {suggest(name, names)}"
            )
        gone.update(hits)
    return [item for item in items if item.name not in gone]


def keys_of(item: Item, match_case: bool | None = False) -> list[Token]:
    return [token(key, match_case) for key in item.key.split("|")] if item.key else []
