"""A study's response files: their columns, and the rows of each form."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from scorelab.data import limits
from scorelab.data.files.columns import Column, Request, Table
from scorelab.data.files.formats import read_file
from scorelab.data.items import Declared, Item
from scorelab.data.locations import locate
from scorelab.data.people.rows import without_headers
from scorelab.data.scores.values import score_token
from scorelab.data.settings import ResponseSettings
from scorelab.errors import InputError
from scorelab.names import BLANKS, fold, match, natural, quote, suggest, tidy, tidy_all

ONLY_FORM, ALL_FORMS = "all", "All forms"
MOST_PROBLEMS = 30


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
    counts, usual = column.counts(), {"": 0}
    for code in sorted(range(len(keys)), key=lambda code: (-counts[code], column.values[code])):
        usual.setdefault(keys[code], code)
    lookup = [usual[key] for key in keys]
    return replace(column, codes=np.array(lookup, column.codes.dtype)[column.codes])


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
