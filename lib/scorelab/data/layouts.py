"""Long data and answer strings, each turned into one row a person and one column an item."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from scorelab.data import limits
from scorelab.data.files.columns import Column, Table
from scorelab.data.intake import Intake
from scorelab.names import BLANKS, fold, match, quote, some

_NO_ANSWER = " ._-"
_RESTART = "If identifiers restart on each form, give `form_column`"


def widen(
    intake: Intake, table: Table, forms: dict[str, np.ndarray]
) -> Iterator[tuple[str, Table]]:
    """Each form's rows of long data as a wide table. Identifiers hold within a form only.

    It has the items that somebody on the form has a row for, or for candidates every item.
    """
    settings = intake.settings
    keys = (settings.person_column or "", settings.item_column, settings.response_column)
    person, item, response = map(table.find, keys)
    if not (person and item and response):
        return
    for column in (person, item):
        intake.fault(table, column, ~column.filled(), "names nothing. Fill it in or remove the row")
    names = list(dict.fromkeys(each.column for each in intake.items))
    position = {fold(name): j for j, name in enumerate(names)}
    which = np.array([position.get(fold(name), len(names)) for name in item.shown()], np.int16)
    for form, rows in forms.items():
        part = table.take(rows)
        wide, who = by_person(intake, part)
        what = which[item.codes[rows]]
        used = np.flatnonzero(np.bincount(what, minlength=len(names)) + bool(intake.saved))
        remedy = "Give `form_column`, or use a sample."
        limits.check(table.name, wide.size * len(used), limits.CELLS, "cells on one form", remedy)
        slot = np.zeros(len(names) + 1, np.int32)  # the last is for all undeclared items
        slot[used] = np.arange(len(used))
        cell, declared = slot[what] * np.int32(wide.size) + who, what < len(names)
        codes = np.zeros((len(used), wide.size), response.codes.dtype)
        codes.ravel()[cell] = 1
        if np.count_nonzero(codes[used < len(names)]) < np.count_nonzero(declared):
            twice = cell == cell[np.argmax(pd.Series(cell).duplicated() & declared)]
            fault = f"has item {quote(names[what[twice][0]])} twice. Keep one row. {_RESTART}"
            intake.fault(part, part.columns[person.name], twice, fault)
        codes.ravel()[cell] = response.codes[rows]
        for j, own in zip(used[used < len(names)], codes, strict=False):
            wide.columns[names[j]] = replace(response, name=names[j], codes=own)
        yield form, wide


def by_person(intake: Intake, table: Table) -> tuple[Table, np.ndarray]:
    """What describes the people of a table, in the order of their first rows; and each row's."""
    person = table.find(intake.settings.person_column or "")
    assert person is not None
    who, ids = pd.factorize(person.codes)
    first = np.empty(len(ids), np.intp)
    first[who[::-1]] = np.arange(table.size)[::-1]
    people, names = replace(table, columns={}).take(first), person.values
    for column in filter(None, map(table.find, intake.descriptors())):
        stated, own = column.codes > 0, np.zeros(len(ids), column.codes.dtype)
        own[who[stated]] = column.codes[stated]
        fault = f"has more than one {quote(column.name)}. Correct it. {_RESTART}"
        intake.fault(table, person, stated & (column.codes != own[who]), fault)
        people.columns[column.name] = replace(column, codes=own)
    return replace(people, place=lambda i: f"person {quote(names[ids[i]])}"), who.astype(np.int32)


def spell_out(intake: Intake, table: Table, form: str) -> Table:
    """One form's rows, with its answer strings, if any, split into a column an item."""
    for section, name in intake.answer_columns().items():
        listed = [item for on, item in intake.declared.listing if not on or match(form, [on])]
        items = listed if intake.declared.listing else intake.everything
        if not (own := [i.column for i in items if fold(section) in ("", fold(i.section))]):
            sections = some(list(dict.fromkeys(item.section for item in items))) or "none"
            intake.problems.append(
                f"`answers`: the items table has no items for {quote(name)} on form "
                f"{quote(form)}. Check its `form` column, and its sections ({sections})."
            )
        elif column := table.find(name):
            table = replace(table, columns=table.columns | _split(intake, table, column, own))
    return table


def _split(intake: Intake, table: Table, column: Column, items: list[str]) -> dict[str, Column]:
    column, size = column.compact(), len(items)
    strings = [text if len(text) == size else text.strip() for text in column.values]
    wrong = np.array([len(text) != size and fold(text) not in BLANKS for text in strings])
    fault = (
        f"does not have one character for each of the {size} items. Write a full stop for no "
        "answer, and store the column as text"
    )
    intake.fault(table, column, wrong[column.codes], fault)
    whole = np.array([text if len(text) == size else " " * size for text in strings], f"U{size}")
    columns = {}
    for name, letters in zip(items, whole.view(np.uint32).reshape(-1, size).T, strict=True):
        codes, points = pd.factorize(letters)
        values = ["" if chr(point) in _NO_ANSWER else chr(point) for point in points]
        small = codes.astype(np.min_scalar_type(len(values)))
        columns[name] = Column(name, small[column.codes], values)
    return columns
