"""Read new people's responses exactly as a finished study read its own."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pydantic import PositiveFloat, ValidationError

from scorelab.data.files.columns import Table
from scorelab.data.intake import ONLY_FORM, Intake, item_names, read_files
from scorelab.data.items import Declared, Item, declare, with_key
from scorelab.data.people import OMITTED, RawForm
from scorelab.data.ratings import widen_ratings, zeros_known
from scorelab.data.reading import MEANINGS, SHAPE, read_responses, score_tables
from scorelab.data.settings import Keys, ResponseSettings
from scorelab.errors import InputError
from scorelab.names import fold, match, quote, some
from scorelab.psychometrics.checks.sheets import FALSE_ALARMS, doubtful_zeros, steps_from_zero

MODEL_FILE = "scoring_model.json"
MODEL_VERSION = 2  # version 1 held the answer keys, and is still read
DAMAGED = f"{MODEL_FILE} is damaged. Run the study again."


class Layout(Keys):
    """How a study read its responses. It names no person, file or answer key.

    `ranges` has the items that it scored, with their ends as coded, in multiples of `unit`. Of
    those, the `unscored` only link forms, and the `keyed` need a key; `marks` is a checksum of how
    many people got these right. `ignored` are its other columns, and other items of its long data.
    `rescorers` are as in `Intake`. If it was `timed`, its model took final blanks as not given.
    """

    keys: dict[str, Any]
    unit: PositiveFloat
    items: list[Item]
    ranges: dict[str, tuple[int, int]]
    patterns: list[str]
    listing: list[tuple[str, str]]
    ignored: list[str]
    forms: dict[str, list[str]]
    unscored: list[str] = []
    keyed: list[str] = []
    marks: int | None = None
    rescorers: list[int] = []
    timed: bool = False


@dataclass(frozen=True, repr=False)
class Candidates:
    """The people of a file, scored item by item as a study scored its own.

    `people` has a row for each, in the order of the file: the identifier as typed (else `row`),
    and `form` if the study has several. `scores` has, for each form in the file, its people by
    that form's items, indexed by their rows in `people`. A score counts from 0 in steps that are
    worth `unit` points, and is NaN where the item was not given or the person was absent from its
    section. `log` counts what was skipped or altered.
    """

    people: pd.DataFrame
    scores: dict[str, pd.DataFrame]
    unit: float
    log: pd.DataFrame

    def __repr__(self) -> str:
        return f"Candidates({len(self.people):,} people on {some(list(self.scores))})"


def read_candidates(
    layout: Mapping[str, Any],
    source: str | Path | pd.DataFrame,
    study: ResponseSettings | None = None,
    *,
    encoding: str | None = None,
    sheet: str | None = None,
) -> Candidates:
    """Read a file of candidates, given a study's `Responses.layout`.

    `study` is that study's settings, from which any answer keys are read. No score depends on
    who else is in the file.
    """
    try:
        saved = Layout.model_validate(layout)
        intake = _restore(saved, study, responses=source, encoding=encoding, sheet=sheet)
    except (ValidationError, KeyError):
        raise InputError(DAMAGED) from None
    forms = _score(intake, saved)
    if intake.problems and study is None:
        intake.problems.append("If you change the study file for this, name it with --study.")
    intake.refuse()
    if not forms:
        raise InputError("The file holds no candidates.")
    people = pd.concat(_identifiers(intake, raw) for raw in forms.values()).sort_index()
    scores = {}
    for typed, raw in forms.items():
        form = raw.name = match(typed, saved.forms) or typed
        raw.note("Read", "people", raw.table.size)
        raw.note_blanks(fewest=1)
        table = raw.scores(np.arange(raw.table.size))[0].reindex(columns=saved.forms[form])
        scores[form] = table.set_axis(people.index.get_indexer(raw.rows))
    people = people.reset_index(drop=True).iloc[:, : 1 + (len(saved.forms) > 1)]
    return Candidates(people, scores, saved.unit, intake.log())


def _restore(saved: Layout, study: ResponseSettings | None, **own: Any) -> Intake:
    """What the study had settled by the time that it scored its own people."""
    keys = {key: saved.keys.get(key) for key in (*SHAPE, *MEANINGS)}
    if study:
        keys |= {key: getattr(study, key) for key in study.model_fields_set & set(MEANINGS)}
    keys["form_column"] = keys["form_column"] or ("form" if len(saved.forms) > 1 else None)
    given = {key: value for key, value in (keys | own).items() if value is not None}
    intake = Intake(ResponseSettings(study="", **given), ranges=saved.ranges, unit=saved.unit)
    intake.rescorers = saved.rescorers
    named = {item.name: item for item in _with_keys(saved, study, intake)}
    scored = {name: named[name] for name in saved.ranges if name not in saved.unscored}
    intake.everything, intake.items = list(named.values()), list(scored.values())
    listing = [(form, named[name]) for form, name in saved.listing]
    intake.declared = Declared(intake.everything, saved.patterns, listing)
    for form, names in saved.forms.items():
        intake.saved[form] = [scored[name] for name in names if name in scored]
    return intake


def _with_keys(saved: Layout, study: ResponseSettings | None, intake: Intake) -> list[Item]:
    """The saved items, with the keys that the study file or its items table gives."""
    if not saved.keyed:
        return saved.items
    if study is None:
        raise InputError(
            "The study scored chosen options, and its output holds no answer key. Name its study "
            "file with --study."
        )
    declared = declare(study, [])
    originals = [item for item in saved.items if item.name == item.column]
    keys = {fold(i.name): i.key for i in with_key(declared.items or originals, study.key, [])}
    keys |= {fold(f"{item.name} ({form})"): item.key for form, item in declared.listing}
    items = [
        replace(i, key=keys.get(fold(i.name)) or keys.get(fold(i.column))) for i in saved.items
    ]
    try:
        same = read_responses(study).layout["marks"] == saved.marks
    except InputError:
        same = True
        intake.note("Keys taken on trust: the study's own responses cannot be read", "files", 1)
    if not same or any(item.name in saved.keyed and not item.key for item in items):
        raise InputError(
            "--study has other keys or responses than the study that made these results. Name "
            "that study's file, or run this one again."
        )
    return items


def _score(intake: Intake, saved: Layout) -> dict[str, RawForm]:
    sheet = saved.keys.get("sheet")
    tables = read_files(intake, sheet if isinstance(sheet, str) else None)
    intake.refuse()
    if not tables[None].find(intake.settings.form_column):
        tables = {_only_form(intake, tables[None]): tables[None]}
    if intake.settings.task_column:
        tables = widen_ratings(intake, tables)
    names = [name for table in tables.values() for name in item_names(intake, table)]
    known = {fold(name) for name in (*saved.ignored, *(item.column for item in saved.items))}
    if unknown := [name for name in names if fold(name) not in known]:
        intake.problems.append(f"The study has no item {some(unknown)}. Correct or remove it.")
    forms = score_tables(intake, tables)
    blank = any((raw.points == OMITTED).any() for raw in forms.values())
    if saved.timed and blank and intake.settings.omitted is None:
        intake.problems.append(
            "The study found a time limit, and did not count unreached items as wrong. Set "
            "`omitted: wrong` to score blanks 0, or `omitted: not_given` to leave them out."
        )
    for form, raw in () if zeros_known(intake) else forms.items():
        for section, rows in raw.sections.items():
            if raw.items[rows[0]].also:  # A shared task is no section to be absent from.
                continue
            tops = [high - low for low, high in (saved.ranges[raw.items[j].name] for j in rows)]
            points = raw.points[rows][:, raw.present[section]].clip(0)
            scores = steps_from_zero(points, np.array(tops), saved.unit)
            level = FALSE_ALARMS / len(forms) / len(raw.sections)
            if question := doubtful_zeros(scores, level):
                intake.problems.append(f"Form {quote(form)}, section {quote(section)}: {question}")
    return forms


def _only_form(intake: Intake, table: Table) -> str:
    """The form of a file that names none. Of forms with the same items, it is the first."""
    items = {form: {fold(item.column) for item in own} for form, own in intake.saved.items()}
    if len(items) == 1:
        return next(iter(items))
    if intake.settings.task_column:  # Its items show once it has a row a person.
        trial = replace(intake, notes=[])
        table = widen_ratings(trial, {ONLY_FORM: replace(table, notes=[])})[ONLY_FORM]
    held = set(map(fold, item_names(intake, table))) & set().union(*items.values())
    fits = [form for form in items if held == items[form]]
    fits = fits or [form for form in items if held <= items[form]]
    if len({frozenset(intake.saved[form]) for form in fits}) != 1 or intake.settings.answers:
        raise InputError(
            f"The items do not tell which of the forms {some(list(items))} this file holds. Add a "
            f"column {quote(intake.settings.form_column)} with each person's form."
        )
    if len(fits) > 1:
        intake.note("Taken for this form, as no column names one", "files", 1, fits[0])
    return fits[0]


def _identifiers(intake: Intake, raw: RawForm) -> pd.DataFrame:
    """Each person's identifier and form, by their row in the file."""
    name = intake.settings.person_column
    if column := raw.table.columns.get(name or ""):
        typed = pd.array(column.values, "str").take(column.codes)
    else:
        typed = pd.array(raw.rows + 1, "str")
    return pd.DataFrame({name or "row": typed, "form": match(raw.name, intake.saved)}, raw.rows)
