"""A study's response files, turned into a table for each form: a row a person, a column an item."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import compress, filterfalse
from typing import Any

import numpy as np
import pandas as pd

from scorelab.data import limits
from scorelab.data.files.columns import Column, Request, Table
from scorelab.data.files.formats import read_file
from scorelab.data.items import Declared, Item, with_key, without
from scorelab.data.settings import ResponseSettings, locate
from scorelab.data.summaries import without_headers
from scorelab.errors import InputError
from scorelab.names import (
    BLANKS,
    fold,
    match,
    natural,
    nearest,
    quote,
    score_token,
    some,
    suggest,
    tidy,
    tidy_all,
)

ONLY_FORM, ALL_FORMS = "all", "All forms"
MOST_PROBLEMS = 30
_NO_ANSWER = " ._-"
_RESTART = "If identifiers restart on each form, give `form_column`"


@dataclass
class Intake:
    """What is known of the files so far, what was done to them, and what is wrong with them.

    `items` are those to be scored; `everything` has the excluded too, and `ignored` the others in
    long data. `ranges` are each item's ends as coded, in multiples of `unit`. Where candidates are
    read, a finished study has settled all these, and `saved` has the items of each of its forms.
    Scores that are measured, and not counted in points, are known by their numbers in `values`.
    """

    settings: ResponseSettings
    declared: Declared = field(default_factory=Declared)
    problems: list[str] = field(default_factory=list)
    notes: list[tuple[str, str, str, int]] = field(default_factory=list)
    items: list[Item] = field(default_factory=list)
    everything: list[Item] = field(default_factory=list)
    ignored: list[str] = field(default_factory=list)
    ranges: dict[str, tuple[int, int]] = field(default_factory=dict)
    unit: float = 1.0
    values: dict[Any, int] = field(default_factory=dict)
    saved: dict[str, list[Item]] = field(default_factory=dict)
    options: list[tuple[str, str, str]] = field(default_factory=list)  # as in `Responses`
    ratings: pd.DataFrame | None = None  # as in `Responses`
    rescorers: list[int] = field(default_factory=list)  # checksums of a form and a rater of it

    def note(self, step: str, unit: str, count: int | np.integer, form: str | None = None) -> None:
        """Add a line to the log, unless there is nothing to count."""
        if count:
            self.notes.append((form or ALL_FORMS, step, unit, int(count)))

    def fault(
        self, table: Table, column: Column, bad: np.ndarray, fault: str, noun: str = "column"
    ) -> None:
        """Refuse the cells of a column that are `bad`, if any, by quoting the first.

        `fault` completes the sentence and gives the remedy. Each is told once, on whichever form.
        """
        if bad.any() and not any(fault in line for line in self.problems):
            first, *rest = np.flatnonzero(bad)[:2]
            text = tidy(column.values[column.codes[first]])
            more = f" The next of {bad.sum():,} such is {table.place(rest[0])}." if rest else ""
            self.problems.append(
                f"{table.name}, {table.place(first)}, {noun} {quote(column.name)}: "
                f"{quote(text) if text else 'a blank'} {fault}.{more}"
            )

    def log(self) -> pd.DataFrame:
        return pd.DataFrame(self.notes, columns=["form", "step", "unit", "count"])

    def refuse(self, *more: str) -> None:
        """Raise every problem found so far, if there is any."""
        problems = list(dict.fromkeys([*self.problems, *more]))
        if len(problems) > MOST_PROBLEMS:
            problems[MOST_PROBLEMS:] = [f"... and {len(problems) - MOST_PROBLEMS} more."]
        if problems:
            raise InputError(*problems)

    def descriptors(self) -> dict[str, str]:
        """The columns that describe a person, each with the key that names it."""
        settings = self.settings
        named = dict.fromkeys(settings.group_columns, "`groups`")
        named |= dict.fromkeys(settings.cluster_columns, "`cluster_column`")
        single = {settings.weight_column: "`weight_column`", settings.person_column: "`id_column`"}
        return named | {name: key for name, key in single.items() if name}

    def roles(self) -> dict[str, str]:
        """The columns that are not items, each with the key that names it."""
        settings, roles = self.settings, self.descriptors()
        if settings.form_column and not isinstance(settings.responses, dict):
            roles[settings.form_column] = "`form_column`"
        if settings.layout == "long":
            roles[settings.item_column] = "`item_column`"
            roles[settings.response_column] = "`response_column`"
        if settings.task_column:
            roles[settings.task_column] = "`task_column`"
            roles |= dict.fromkeys(settings.rater_columns, "`rater_column`")
        return roles | dict.fromkeys(self.answer_columns().values(), "`answers`")

    def answer_columns(self) -> dict[str, str]:
        """The column of answer strings for each section, or for "", the whole test."""
        answers = self.settings.answers or {}
        return answers if isinstance(answers, dict) else {"": answers}

    def items_on(self, form: str) -> list[Item]:
        """The items that a form may hold.

        Nobody takes an item twice, so where the same people take every form, each has its own.
        """
        if own := self.saved.get(match(form, self.saved) or ""):
            taken = {item.column for item in own}
            return own + [item for item in self.items if item.column not in taken]
        if not self.settings.same_people() or self.settings.sum_columns():
            return self.items
        listing = self.declared.listing
        listed = {fold(item.name): item for on, item in listing if not on or match(form, [on])}
        pairs = ((item, listed.get(fold(item.name)) if listing else item) for item in self.items)
        return [
            replace(row, name=f"{item.name} ({form})", column=item.column, key=row.key or item.key)
            for item, row in pairs
            if row
        ]


def read_files(intake: Intake, usual_sheet: str | None = None) -> dict[str | None, Table]:
    """Each form's file, or under None the one file of all forms."""
    settings, roles = intake.settings, intake.roles()
    sources: dict[str | None, Any] = {None: settings.responses}
    if isinstance(settings.responses, dict):
        names = _used(intake, {name: name for name in settings.responses}, "`responses`")
        sources = {name: settings.responses[found] for name, found in names.items()}
    long = settings.layout == "long"
    is_item = Declared().test() if long or settings.answers else intake.declared.test()
    people = not (long or settings.task_column)
    request = Request(
        lambda name: is_item(name) or match(name, roles) is not None,
        limits.PEOPLE if people else limits.LONG_ROWS,
        encoding=settings.encoding,
        people=people,
        usual_sheet=usual_sheet,
    )
    tables: dict[str | None, Table] = {}
    for form, source in sources.items():
        sheet, file = settings.sheet, locate(settings, source)
        sheet = sheet.get(match(form or "", sheet)) if isinstance(sheet, dict) else sheet
        try:
            table = read_file(file, replace(request, sheet=sheet), "`responses`")
        except InputError as error:
            intake.problems += error.problems
            continue
        if not people:  # each has several rows, which must agree
            table = without_headers(table, intake.problems)
            for column in filter(None, map(table.find, intake.descriptors())):
                is_person = match(column.name, [settings.person_column or ""]) is not None
                table.columns[column.name] = merged(column, match_case=is_person)
        tables[form] = table
    # What describes the same people need stand in only one of their files.
    shared = set(intake.descriptors()) - {settings.person_column} if settings.same_people() else ()
    for name, key in roles.items():
        if intake.saved and name == settings.form_column:  # the items may tell the form
            continue
        lacking = [table for table in tables.values() if not table.find(name)]
        if name not in shared or len(lacking) == len(sources):
            intake.problems += [table.lacks(name, key) for table in lacking]
    return tables


def item_names(intake: Intake, table: Table) -> list[str]:
    """The names in a file that may be items'."""
    if intake.settings.layout == "long":
        column = table.find(intake.settings.item_column)
        return list(filter(None, compress(column.shown(), column.counts()))) if column else []
    roles = intake.roles()
    return [name for name in table.columns if match(name, roles) is None]


def merged(column: Column, match_case: bool = False) -> Column:
    """The column with the usual spelling's code for each value, and code 0 for blank."""
    keys = tidy_all(column.values) if match_case else list(map(fold, column.values))
    if len(set(keys)) == len(keys):
        return column
    ranked = sorted(zip((-column.counts()).tolist(), column.values, range(len(keys)), strict=True))
    usual = {keys[code]: code for *_, code in reversed(ranked)} | {"": 0}
    lookup = np.array([usual[key] for key in keys], column.codes.dtype)
    return replace(column, codes=lookup[column.codes])


def split_forms(intake: Intake, table: Table, form: str | None) -> dict[str, np.ndarray]:
    """The rows of each form that the study uses. `form` is the file's, if it holds only one."""
    settings = intake.settings
    if form or not settings.form_column:
        needed = [n for n in settings.used_forms() or [] if n not in settings.optional_forms()]
        if form or not settings.same_people():
            needed = [form or (needed[0] if needed else ONLY_FORM)]
        elif not any(on for on, _ in intake.declared.listing):
            raise InputError(
                "`form_column` is missing. If one row holds both of a person's forms, say in the "
                "items table's `form` column which items are on which."
            )
        return dict.fromkeys(needed, np.arange(table.size, dtype=np.int32))
    if (column := table.find(settings.form_column)) is None:
        return {}
    column = merged(replace(column, values=column.shown()))
    counts = column.counts()
    limits.check(
        table.name, int(np.sum(counts[1:] > 0)), limits.FORMS, "forms", "Check `form_column`."
    )
    order = np.argsort(column.codes, kind="stable").astype(np.int32)
    parts = zip(column.values, np.split(order, counts.cumsum()), strict=False)
    rows = {name: part for name, part in parts if len(part)}
    formless = table.take(rows.pop("", order[:0]))
    fault = "gives these responses no form. Fill it in, or remove the row"
    intake.fault(formless, formless.columns[column.name], _hold_responses(intake, formless), fault)
    names = {name: name for name in rows}
    if settings.used_forms():  # which may name a form by its code
        names |= {v: name for v, name in column.labels.items() if name in rows and v not in rows}
    used = _used(intake, names, f"{table.name}: {quote(column.name)}")
    if rest := table.size - sum(len(rows[found]) for found in used.values()):
        intake.note("In the file", "rows", table.size)
        intake.note("Left out: no form and no responses", "rows", formless.size)
        intake.note("Left out: on forms outside the study", "rows", rest - formless.size)
    return {name: rows[found] for name, found in used.items()}


def _used(intake: Intake, forms: Mapping[str, str], source: str) -> dict[str, str]:
    """The study's name of each form that it uses, and the data's. `forms` has every alias."""
    used: dict[str, str] = {}
    for name in intake.settings.used_forms() or sorted(forms, key=natural):
        if (found := match(name, forms)) and forms[found] not in used.values():
            used[name] = forms[found]
        elif name not in intake.settings.optional_forms():
            intake.problems.append(f"{source} has no form {quote(name)}. {suggest(name, forms)}")
    return used


def _hold_responses(intake: Intake, table: Table) -> np.ndarray:
    """The rows that are more than a note or an absent person. Every candidate counts."""
    roles, holds = intake.roles(), np.zeros(table.size, bool)
    telling = [None, "`answers`", "`response_column`", "`id_column`" if intake.saved else None]
    for name, column in table.columns.items():
        if table.size and roles.get(match(name, roles) or "") in telling:
            own = column.compact()
            holds |= np.array([score_token(value) not in BLANKS for value in own.values])[own.codes]
    return holds


def choose_items(intake: Intake, tables: dict[str | None, Table]) -> None:
    """Settle `intake.items` and `intake.everything`."""
    settings, declared, first = intake.settings, intake.declared, next(iter(tables.values()))
    names = [name for table in tables.values() for name in item_names(intake, table)]
    if not (found := declared.among(names)):
        if settings.answers:
            raise InputError("`answers` needs the items in order. Give an items table or `key`.")
        raise InputError(
            f"`items`: nothing in {first.name} matches {some(declared.patterns)}. It has "
            f"{some([*filter(None, names or first.header)], 10)}."
        )
    limits.check("`items`", len(found), limits.ITEMS, "items", "Name fewer.")
    roles = {fold(name): key for name, key in intake.roles().items()}
    for name in (item.column for item in found if fold(item.column) in roles):
        raise InputError(f"{quote(name)} is both an item and in {roles[fold(name)]}. Remove one.")
    intake.everything = with_key(found, settings.key, intake.problems)
    intake.items = without(intake.everything, settings.exclude_items, intake.problems)
    intake.note("Excluded by the study file", "items", len(found) - len(intake.items))
    if not intake.items:
        raise InputError("`exclude_items` leaves no items. Shorten it.")
    complete = not isinstance(settings.responses, dict) or len(tables) == len(settings.responses)
    if complete and not settings.answers:
        _check_presence(intake, list(tables.values()), {fold(name): name for name in names})
    # Q* also matches a column named qualification, which must not slip into the test.
    named, own = set(map(fold, declared.patterns)), [item.name for item in intake.items]
    odd = [name for name in own if not any(map(str.isdigit, name)) and fold(name) not in named]
    if named and settings.layout == "wide" and 0 < len(odd) <= len(own) / 4:
        intake.problems.append(
            f"`items`: the pattern also matches {some(odd)}, unlike the numbered items. List it "
            "in `exclude_items`, or by name beside the pattern if it is an item."
        )


def _check_presence(intake: Intake, tables: list[Table], names: dict[str, str]) -> None:
    """Every declared item must be in some file, since a misspelt one would shorten the test."""
    long, declared = intake.settings.layout == "long", {fold(i.column) for i in intake.items}
    absent = [item.column for item in intake.items if fold(item.column) not in names]
    others = names.values() if long else (name for table in tables for name in table.header)
    spare = [name for name in dict.fromkeys(others) if name and fold(name) not in declared]
    if intake.settings.optional_forms():  # whose items may be in no file, but not misspelt
        unknown = list(filterfalse(intake.declared.test(), spare))[:200]
        absent = [name for name in absent if nearest(name, unknown, 0.85)]
    if absent:
        intake.problems.append(
            f"The responses have no {'row' if long else 'column'} for the item {some(absent)}. "
            "Correct the name, list it in `exclude_items`, or set `layout: long` if each row is "
            f"one response. Other names there: {some(spare) or 'none'}."
        )
    if long:
        intake.note("In the file but not in the study", "items", len(spare))
        intake.ignored = sorted(map(fold, spare))[: limits.ITEMS]


def widen(
    intake: Intake, table: Table, forms: dict[str, np.ndarray]
) -> Iterator[tuple[str, Table]]:
    """Each form's rows of long data as a wide table. Identifiers hold within a form only.

    It has the items that somebody on the form has a row for, or for candidates every item.
    """
    settings = intake.settings
    keys = (settings.person_column, settings.item_column, settings.response_column)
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
    person = table.find(intake.settings.person_column)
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
