"""The declared items: from a table, a list of names or patterns, or a key."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from scorelab.data import limits
from scorelab.data.files.columns import Request, Table
from scorelab.data.files.formats import read_file
from scorelab.data.locations import is_pattern, locate
from scorelab.data.settings import ResponseSettings, Settings
from scorelab.errors import InputError
from scorelab.names import (
    BLANKS,
    fold,
    match,
    natural,
    nearest,
    number,
    quote,
    some,
    suggest,
    usual_spellings,
)

SECTION = "Test"
_FIELDS = (
    *("item", "section", "type", "passage", "max_score", "min_score"),
    *("key", "form", "reverse", "position"),
)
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
        keys: list[Any] = [rows]
        if self.positions:
            declared = [self.positions[row] for row in rows]
            keys.append(declared)
            sections = pd.factorize(np.array([item.section for item in items]))[0]
            firsts = pd.Series(declared).groupby(sections).min()
            if firsts.duplicated().any():
                keys.append(sections)
        return np.lexsort(keys).argsort() + 1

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
        regex = re.compile("|".join(map(_regex, self.patterns)) or "(?!)")
        return lambda name: fold(name) in names or bool(regex.fullmatch(fold(name)))

    def among(self, names: Iterable[str]) -> list[Item]:
        """The items, given the names that the response files hold."""
        if self.items:
            return self.items
        spelling = {fold(name): name for name in sorted(filter(self.test(), names), reverse=True)}
        return [Item(name, name) for name in sorted(spelling.values(), key=natural)]


def _regex(pattern: str) -> str:
    # Atomic groups keep a pattern with many stars from backtracking for ever.
    first, *rest = (re.escape(part).replace(r"\?", ".") for part in fold(pattern).split("*"))
    middle = "".join(f"(?>.*?{part})" for part in rest[:-1])
    return f"{first}{middle}.*{rest[-1]}" if rest else first


def declare(settings: ResponseSettings, problems: list[str]) -> Declared:
    """What the study file says the items are."""
    given = settings.items
    if sums := settings.sum_columns():
        return Declared(sums)
    if given is None and settings.key and settings.answers:
        given = [f"Q{i + 1}" for i in range(len(settings.key.replace(" ", "")))]
    if isinstance(given, list) and not any(map(is_pattern, given)):
        items = [Item(name, name) for name in {fold(name): name for name in given}.values()]
        return Declared(items)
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
    request = Request(
        lambda name: _field(name) in _FIELDS,
        limits.TABLE_ROWS,
        settings.items_sheet,
        "items_sheet",
        settings.encoding,
    )
    table = read_file(source, request, "`items`")
    cells = {_field(name): column.cells() for name, column in table.columns.items()}
    if broken := table.broken_cells(table.columns.values()):
        raise InputError(*broken)
    if "item" not in cells:
        raise InputError(
            f"{table.name} has no column 'item', only {some([n for n in table.header if n])}. "
            "Give that name to the column of item names."
        )
    spare = [name for name in table.header if _field(name) not in _FIELDS]
    problems += [
        f"{table.name} has a column {quote(near)}. Did you mean {name!r}? Rename it either way."
        for name in ("section", "type", "passage", "max_score", "key", "reverse", "position")
        if name not in cells and (near := nearest(name, spare, 0.84))
    ]
    for name in ("section", "type", "passage"):
        usual = usual_spellings(Counter(cells.get(name, [])))
        cells[name] = [usual[fold(cell)] for cell in cells.get(name, [])]
    # A leading apostrophe keeps a name such as =1 from being a formula in a spreadsheet.
    cells["item"] = [re.sub("^'(?=[=+@-])", "", cell) for cell in cells["item"]]
    sectioned = any(cells["section"])
    items: dict[str, Item] = {}
    listing: list[tuple[str, Item]] = []
    positions: list[float] = []
    positioned = any(fold(cell) not in BLANKS for cell in cells.get("position", []))
    sections: dict[tuple[str, str], list[str]] = {}  # of each item on each form
    faults: list[str] = []
    for i in range(table.size):
        row = {name: column[i] for name, column in cells.items() if column and column[i]}
        if not row:
            continue
        place = f"{table.name}, {table.place(i)}"
        if "item" not in row:
            faults.append(f"{place} has no item name. Add it or remove the row.")
            continue
        if excluded := match(row["item"], settings.exclude_items):
            row.pop("max_score", None)  # often 0, for an unscored item
        elif sectioned and "section" not in row:
            faults.append(f"{place}: item {quote(row['item'])} has no section. Give it one.")
        if positioned:
            position = number(row.get("position", ""))
            if position is None and not excluded:
                faults.append(
                    f"{place}: position is {quote(row.get('position', ''))}. Give a number for "
                    "every item, or for none."
                )
            positions.append(position or 0)
        item = _item(row, table, i, faults)
        first = items.setdefault(fold(item.name), item)
        form = row.get("form", "")
        item = replace(item, name=first.name, column=first.column)
        own = sections.setdefault((fold(form), first.name), [])
        if item.section in own:
            faults.append(f"{place} lists item {quote(item.name)} a second time. Keep one.")
        elif replace(item, section=first.section) != first and (own or not settings.same_people()):
            faults.append(
                f"{place} describes item {quote(item.name)} differently from its first row. "
                "Make them agree, or give different items different names."
            )
        if own:  # a further section of an item that is listed already
            del positions[len(listing) :]
        else:
            listing.append((form, item))
        own.append(item.section)
    listing = [(on, replace(i, also=tuple(sections[fold(on), i.name][1:]))) for on, i in listing]
    items = {}
    for _, item in listing:
        first = items.setdefault(fold(item.name), item)
        if (item.section, item.also) != (first.section, first.also) and not settings.same_people():
            faults.append(
                f"{table.name} describes item {quote(item.name)} differently on two forms. Give "
                "it the same sections on each."
            )
    faults += _joined_sections(table.name, set(cells["section"]))
    problems += faults[:10]
    if not items:
        raise InputError(f"{table.name} lists no items. Add one row for each.")
    shared = Counter(item.passage for item in items.values() if item.passage)
    if settings.passages == "none" and max(shared.values(), default=0) > 1:
        problems.append(
            f"`passages` is none, but in {table.name} several items share the passage "
            f"{quote(shared.most_common(1)[0][0])}. Remove the key, or the column."
        )
    return Declared(list(items.values()), listing=listing, positions=positions)


def _joined_sections(file: str, sections: set[str]) -> list[str]:
    """Sections such as Reading|Speaking, which would pass for skills of their own."""
    return [
        f"{file} has the section {quote(name)}. List such an item on one row for each of its "
        "sections, or rename the section."
        for name in sorted(sections)
        if len(parts := re.split("[|;,+/&]", name)) > 1
        if "|" in name or set(map(fold, parts)) <= set(map(fold, sections))
    ]


def _item(row: dict[str, str], table: Table, i: int, faults: list[str]) -> Item:
    def points(name: str, least: float) -> float | None:
        if fold(row.get(name, "")) in BLANKS:
            return None
        value = number(row[name])
        if value is None or not least <= value <= limits.MAX_SCORE:
            faults.append(
                f"{table.name}, {table.place(i)}: {name} is {quote(row[name])}. Give a number "
                f"from {least:g} to {limits.MAX_SCORE}, or list the item in `exclude_items`."
            )
            return None
        return value

    def label(name: str) -> str | None:
        return None if row.get(name) == "NA" else row.get(name)  # as R writes an empty cell

    reverse = _TRUTH.get(fold(row.get("reverse", "")))
    if reverse is None or (reverse and label("key")):
        remedy = "Give true or false." if reverse is None else "An item with a key is not reversed."
        faults.append(
            f"{table.name}, {table.place(i)}: reverse is {quote(row['reverse'])}. {remedy}"
        )
    lowest = points("min_score", 0)
    return Item(
        row["item"],
        row["item"],
        row.get("section", SECTION),
        label("type"),
        label("passage"),
        points("max_score", (lowest or 0) + 0.01),
        lowest,
        label("key"),
        bool(reverse),
    )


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
