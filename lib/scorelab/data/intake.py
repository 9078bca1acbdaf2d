"""A study's response files: their columns, and the rows of each form."""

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
from scorelab.names import BLANKS, fold, match, natural, quote, suggest, tidy

ONLY_FORM, ALL_FORMS = "all", "All forms"
MOST_PROBLEMS = 30


@dataclass
class Intake:
    """What is known of the files so far, what was done to them, and what is wrong with them.

    `items` are those to be scored; `everything` has the excluded too, and `ignored` the others in
    long data. `ranges` are each item's ends as coded, in multiples of `unit`. Where candidates are
    read, a finished study has settled all these, and `saved` has the items of each of its forms.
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
    saved: dict[str, list[Item]] = field(default_factory=dict)
    ratings: pd.DataFrame | None = None  # as in `Responses`

    def note(self, step: str, unit: str, count: int | np.integer, form: str | None = None) -> None:
        """Add a line to the log, unless there is nothing to count."""
        if count:
            self.notes.append((form or ALL_FORMS, step, unit, int(count)))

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


def read_files(intake: Intake, **usual: Any) -> dict[str | None, Table]:
    """Each form's file, or under None the one file of all forms. `usual` is for the `Request`."""
    settings, roles = intake.settings, intake.roles()
    sources: dict[str | None, Any] = {None: settings.responses}
    if isinstance(settings.responses, dict):
        sources = {}
        for name in intake.settings.used_forms() or sorted(settings.responses, key=natural):
            if found := match(name, settings.responses):
                sources[name] = settings.responses[found]
            elif name not in settings.optional_forms():
                intake.problems.append(
                    f"`responses` has no form {quote(name)}. {suggest(name, settings.responses)}"
                )
    long = settings.layout == "long"
    is_item = Declared().test() if long or settings.answers else intake.declared.test()
    people = not (long or settings.task_column)
    request = Request(
        lambda name: is_item(name) or match(name, roles) is not None,
        limits.PEOPLE if people else limits.LONG_ROWS,
        encoding=settings.encoding,
        people=people,
        **usual,
    )
    tables: dict[str | None, Table] = {}
    for form, source in sources.items():
        sheet = settings.sheet
        if isinstance(sheet, dict):
            sheet = sheet.get(match(form or "", sheet))
        try:
            table = read_file(
                locate(settings, source), replace(request, sheet=sheet), "`responses`"
            )
        except InputError as error:
            intake.problems += error.problems
            continue
        tables[form] = table if people else without_headers(table, intake.problems)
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


def split_forms(intake: Intake, table: Table, form: str | None) -> dict[str, np.ndarray]:
    """The rows of each form that the study uses."""
    if not form and not intake.settings.form_column and intake.settings.same_people():
        if not any(on for on, _ in intake.declared.listing):
            raise InputError(
                "`form_column` is missing. If one row holds both of a person's forms, say in the "
                "items table's `form` column which items are on which."
            )
        return dict.fromkeys(intake.settings.used_forms() or [], np.arange(table.size))
    if form or not intake.settings.form_column:
        optional = intake.settings.optional_forms()
        needed = [name for name in intake.settings.used_forms() or [] if name not in optional]
        return {form or (needed[0] if needed else ONLY_FORM): np.arange(table.size, dtype=np.int32)}
    column = table.find(intake.settings.form_column)
    if column is None:
        return {}
    shown, counts = column.shown(), column.counts()
    codes: dict[str, list[int]] = {}
    for code in sorted(np.flatnonzero(counts), key=lambda code: (-counts[code], shown[code])):
        codes.setdefault(fold(shown[code]), []).append(int(code))
    if blank := codes.pop("", None):
        rows = np.flatnonzero(np.isin(column.codes, blank))
        _check_formless(intake, table, column, rows)
    if len(codes) > limits.FORMS:
        raise InputError(
            f"{table.name}: {quote(column.name)} names {len(codes):,} forms, over the limit of "
            f"{limits.FORMS:,}. Check `form_column`."
        )
    names = sorted((shown[same[0]] for same in codes.values()), key=natural)
    chosen = {name: name for name in names}
    if used := intake.settings.used_forms():
        labels = {tidy(value): tidy(label) for value, label in column.labels.items()}
        chosen = {}
        for name in used:
            found = match(name, names) or labels.get(match(name, labels) or "")
            if found and fold(found) in codes and found not in chosen.values():
                chosen[name] = found
            elif name not in intake.settings.optional_forms():
                intake.problems.append(
                    f"{table.name} has no form {quote(name)} in {quote(column.name)}. "
                    + suggest(name, names)
                )
    number = np.full(len(shown), len(chosen), np.uint16)
    for i, found in enumerate(chosen.values()):
        number[codes[fold(found)]] = i
    forms = number[column.codes]
    order = np.argsort(forms, kind="stable").astype(np.int32)
    *parts, rest = np.split(
        order, np.cumsum(np.bincount(forms, minlength=len(chosen)))[: len(chosen)]
    )
    if len(rest):
        formless = counts[blank or []].sum()
        intake.note("In the file", "rows", table.size)
        intake.note("Left out: no form and no responses", "rows", formless)
        intake.note("Left out: on forms outside the study", "rows", len(rest) - formless)
    return dict(zip(chosen, parts, strict=True))


def _check_formless(intake: Intake, table: Table, column: Column, rows: np.ndarray) -> None:
    """A row with no form is a note or an absent person, unless it holds responses."""
    settings, roles = intake.settings, intake.roles()
    holds = np.zeros(len(rows), bool)
    for name, other in table.columns.items():
        if roles.get(match(name, roles) or "") in (None, "`answers`", "`response_column`"):
            own = other.take(rows).compact()
            holds |= np.array([score_token(v) not in BLANKS for v in own.values])[own.codes]
    if intake.saved and settings.id_column and (person := table.find(settings.id_column)):
        holds |= person.filled()[rows]  # every candidate gets a row
    if holds.any():
        intake.problems.append(
            f"{table.name}, {table.place(rows[holds][0])} has responses but no "
            f"{quote(column.name)} ({holds.sum():,} in all). Fill in the form or remove the row."
        )
