"""Long data and answer strings, each turned into one row a person and one column an item."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from scorelab.data import limits
from scorelab.data.files.columns import Column, Table
from scorelab.data.intake import Intake
from scorelab.data.items import Item
from scorelab.errors import InputError
from scorelab.names import BLANKS, fold, quote, tidy_all

_NO_ANSWER = " ._-"


def merged(column: Column, match_case: bool = False) -> Column:
    """The column with the usual spelling's code for each value, and code 0 for blank."""
    keys = tidy_all(column.values) if match_case else list(map(fold, column.values))
    if len(set(keys)) == len(keys):
        return column
    counts, usual = column.counts(), {"": 0}
    for code in sorted(range(len(keys)), key=lambda code: (-counts[code], column.values[code])):
        usual.setdefault(keys[code], code)
    lookup = [usual[key] for key in keys]
    return replace(column, codes=np.array(lookup, column.codes.dtype)[column.codes])


def widen(
    intake: Intake, table: Table, forms: dict[str, np.ndarray]
) -> Iterator[tuple[str, Table]]:
    """Each form's rows of long data as a wide table. Identifiers hold within a form only.

    It has the items that somebody on the form has a row for, or for candidates every item.
    """
    settings, problems, every_item = intake.settings, intake.problems, bool(intake.saved)
    names = (settings.person_column or "", settings.item_column, settings.response_column)
    typed, item, response = map(table.find, names)
    if not (typed and item and response):
        return
    items = list({each.column: each for each in intake.items}.values())
    person = merged(typed, match_case=True)
    position = {fold(each.column): j for j, each in enumerate(items)}
    which = np.array([position.get(fold(name), -1) for name in item.shown()], np.int16)
    for column in (person, item):
        if not (filled := column.filled()).all():
            problems.append(
                f"{table.name}, {table.place(int(filled.argmin()))} has no {quote(column.name)}. "
                "Fill it in or remove the row."
            )
    faults: list[str] = []
    for form, rows in forms.items():
        who, ids = pd.factorize(person.codes[rows])
        who = who.astype(np.int32)
        what = which[item.codes[rows]]
        used = np.flatnonzero(np.bincount(what + 1, minlength=len(items) + 1)[1:] + every_item)
        if len(ids) > limits.PEOPLE or len(ids) * len(used) > limits.CELLS:
            raise InputError(
                f"{table.name} has {len(ids):,} people by {len(used):,} items on one form, over "
                f"the limit of {limits.PEOPLE:,} people or {limits.CELLS:,} cells. Give "
                "`form_column`, or use a sample."
            )
        slot = np.full(len(items) + 1, len(used), np.int32)  # undeclared items share a spare row
        slot[used] = np.arange(len(used))
        cell = slot[what] * np.int32(len(ids)) + who
        codes = np.zeros((len(used) + 1, len(ids)), response.codes.dtype)
        codes.ravel()[cell] = 1
        if np.count_nonzero(codes[:-1]) < np.count_nonzero(what >= 0):
            again = int(np.argmax(pd.Series(cell).duplicated().to_numpy() & (what >= 0)))
            first = int(np.argmax(cell == cell[again]))
            faults.append(
                f"{table.name}: person {quote(person.values[ids[who[again]]])} has item "
                f"{quote(items[what[again]].name)} twice ({table.place(rows[first])} and "
                f"{table.place(rows[again])}). Keep one; if identifiers restart on each form, "
                "give `form_column`."
            )
        codes.ravel()[cell] = response.codes[rows]
        columns = {
            items[j].column: replace(response, name=items[j].column, codes=codes[i])
            for i, j in enumerate(used)
        }
        wide = by_person(intake, table, rows)
        yield form, replace(wide, columns=columns | wide.columns)
    problems += faults[:3]


def by_person(intake: Intake, table: Table, rows: np.ndarray | None = None) -> Table:
    """What describes the people of these rows, a row each in the order of their first."""
    rows = np.arange(table.size) if rows is None else rows
    typed = table.find(intake.settings.person_column or "")
    assert typed is not None
    person, columns = merged(typed, match_case=True), {}
    who, ids = pd.factorize(person.codes[rows])
    for each in filter(None, map(table.find, intake.descriptors())):
        column = person if each is typed else merged(each)
        given = column.codes[rows]
        own = np.zeros(len(ids), given.dtype)
        own[who[given > 0]] = given[given > 0]
        if (differs := (given > 0) & (given != own[who])).any():
            i = int(differs.argmax())
            intake.problems.append(
                f"{table.name}, {table.place(rows[i])}: person "
                f"{quote(person.values[ids[who[i]]])} has more than one {quote(column.name)}. "
                "Correct it; if identifiers restart on each form, give `form_column`."
            )
        columns[column.name] = replace(column, codes=own)
    first_rows = np.empty(len(ids), rows.dtype)
    first_rows[who[::-1]] = rows[::-1] if table.rows is None else table.rows[rows[::-1]]
    place = _by_person(person.values, ids)
    return replace(table, columns=columns, size=len(ids), place=place, rows=first_rows, spare=[])


def _by_person(names: list[str], ids: np.ndarray) -> Callable[[int], str]:
    return lambda i: f"person {quote(names[ids[i]])}"


def split_answers(
    column: Column, items: list[Item], place: Callable[[int], str], problems: list[str]
) -> dict[str, Column]:
    """One column an item, from strings with one character an item."""
    size = len(items)
    used, people = np.unique(column.codes, return_inverse=True)
    strings, wrong = [], []
    for i, code in enumerate(used):
        text = column.values[code]
        if len(text) != size:
            text = text.strip()
        if len(text) != size and fold(text) not in BLANKS:
            wrong.append(i)
        strings.append(text if len(text) == size else " " * size)
    if wrong:
        rows = np.flatnonzero(np.isin(people, wrong))
        length = len(column.values[column.codes[rows[0]]].strip())
        more = f" ({len(rows):,} strings in all)" if len(rows) > 1 else ""
        problems.append(
            f"{place(rows[0])}: the answer string in {quote(column.name)} has {length} "
            f"characters, but the key has {size} items{more}. Give each item one character, with "
            "a full stop for no answer, and store the column as text."
        )
    letters = np.array(strings, f"U{size}").view(np.uint32).reshape(len(strings), size)
    columns = {}
    for j, item in enumerate(items):
        codes, points = pd.factorize(letters[:, j])
        values = ["" if chr(point) in _NO_ANSWER else chr(point) for point in points]
        small = codes.astype(np.min_scalar_type(len(values)))
        columns[item.column] = Column(item.column, small[people], values)
    return columns
