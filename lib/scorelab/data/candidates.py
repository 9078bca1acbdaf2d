"""Read new people's responses exactly as a finished study read its own."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from pydantic import ValidationError

from scorelab.data.checking import Checked
from scorelab.data.intake import ONLY_FORM, Intake, item_names, read_files
from scorelab.data.items import Declared, Item, declare, with_key
from scorelab.data.raw_forms import RawForm, score_forms
from scorelab.data.scores import blanks
from scorelab.data.scores.points import Scorer, count_from_zero, in_units
from scorelab.data.settings import Keys, ResponseSettings
from scorelab.errors import InputError
from scorelab.names import fold, match, quote, some, suggest, tidy
from scorelab.responses import Form

MODEL_FILE = "scoring_model.json"
MODEL_VERSION = 2  # version 1 held the answer keys, and is still read
DAMAGED = f"{MODEL_FILE} is damaged. Run the study again."
_KEYS = {
    *("layout", "id_column", "form_column", "item_column", "response_column", "answers"),
    *("missing_codes", "omitted_codes", "not_given_codes", "omitted", "match_case"),
}


class Layout(Keys):
    """How a study read its responses. It names no person, file or answer key.

    `ranges` has the items that it scored, with their ends as coded, in multiples of `unit`.
    `ignored` are its other columns, and the other items of its long data. `keyed` are the items
    that need a key, and `marks` is a checksum of how many people got each of those right.
    """

    keys: dict[str, Any]
    unit: Literal[1.0, 0.5]  # type: ignore[valid-type]
    items: list[Item]
    ranges: dict[str, tuple[int, int]]
    patterns: list[str]
    listing: list[tuple[str, str]]
    ignored: list[str]
    forms: dict[str, list[str]]
    keyed: list[str] = []
    marks: int | None = None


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


def layout_of(checked: Checked, forms: dict[str, Form]) -> dict[str, Any]:
    """A study's `Layout`, as plain data."""
    settings, declared = checked.intake.settings, checked.intake.declared
    keys = {key: getattr(settings, key) for key in sorted(_KEYS)}
    if isinstance(settings.responses, dict):
        keys["form_column"] = None
    keyed = [item.name for item in checked.items if item.key]
    right = [form.scores.filter(keyed).gt(0).sum().tolist() for form in forms.values()]
    return {
        "keys": keys,
        "unit": checked.unit,
        "items": [vars(item) | {"key": None} for item in checked.everything],
        "keyed": keyed,
        "marks": zlib.crc32(repr(right).encode()),
        "ranges": {name: list(ends) for name, ends in checked.ranges.items()},
        "patterns": declared.patterns,
        "listing": [[form, item.name] for form, item in declared.listing],
        "ignored": [*checked.intake.ignored, *checked.intake.descriptors()],
        "forms": {name: form.scores.columns.tolist() for name, form in forms.items()},
    }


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
    saved, intake = _restore(layout, source, study, {"encoding": encoding, "sheet": sheet})
    settings, scorer = intake.settings, Scorer(intake.settings)
    tables = read_files(intake)
    _refuse(intake.problems)
    names = item_names(intake, tables[None])
    form = None if settings.form_column else _only_form(saved, names, settings)
    forms = dict(score_forms(intake, tables.pop(None), form, saved.items, scorer))
    known = {fold(name) for name in (*saved.ignored, *(item.column for item in saved.items))}
    if unknown := [name for name in names if fold(name) not in known]:
        intake.problems.append(f"The study has no item {some(unknown)}. Correct or remove it.")
    for item in intake.items:
        low, high = (end * saved.unit for end in saved.ranges[item.name])
        for value in () if item.key else scorer.seen[item.name]:
            if not low <= value <= high or value % saved.unit:
                scorer.refuse(item, value, f"is not among the study's scores, {low:g} to {high:g}")
    _refuse(intake.problems + scorer.problems())
    scores = [_scores(saved, name, raw, settings) for name, raw in forms.items()]
    rows = np.concatenate([raw.rows for raw in forms.values()])
    order = np.argsort(rows)
    ids = pd.Series(rows[order] + 1, name="row").astype("str")
    if name := settings.person_column:
        columns = [raw.columns[name].compact() for raw in forms.values()]
        labels = [np.array(list(map(tidy, c.values)), object)[c.codes] for c in columns]
        ids = pd.Series(np.concatenate(labels)[order], name=name, dtype="str")
    places = np.split(np.argsort(order), np.cumsum([len(each) for each in scores])[:-1])
    names = [match(name, saved.forms) or name for name in forms]
    people = ids.to_frame()
    if len(saved.forms) > 1:
        people["form"] = np.repeat(names, [len(each) for each in scores])[order]
    log = pd.DataFrame(intake.notes, columns=["form", "step", "unit", "count"])
    tables = {name: each.set_axis(at) for name, each, at in zip(names, scores, places, strict=True)}
    return Candidates(people, tables, saved.unit, log)


def _restore(
    layout: Mapping[str, Any], source: Any, study: ResponseSettings | None, own: dict[str, Any]
) -> tuple[Layout, Intake]:
    try:
        saved = Layout.model_validate(layout)
        keys = {key: value for key, value in saved.keys.items() if key in _KEYS} | own
        keys = {key: value for key, value in keys.items() if value is not None}
        settings = ResponseSettings(study="", responses=source, **keys)
        if saved.keyed:
            saved = saved.model_copy(update={"items": _with_keys(saved, study)})
        named = {item.name: item for item in saved.items}
        listing = [(form, named[name]) for form, name in saved.listing]
        items = [named[name] for name in saved.ranges]
    except (ValidationError, KeyError):
        raise InputError(DAMAGED) from None
    declared = Declared(saved.items, saved.patterns, listing)
    return saved, Intake(settings, declared, [], items=items, as_saved=True)


def _with_keys(saved: Layout, study: ResponseSettings | None) -> list[Item]:
    """The saved items, with the keys that the study file or its items table gives."""
    if study is None:
        raise InputError(
            "The study scored chosen options, and its output holds no answer key. Name its study "
            "file with --study."
        )
    declared = declare(study, []).items or saved.items
    keys = {fold(item.name): item.key for item in with_key(declared, study.key, [])}
    items = [replace(item, key=keys.get(fold(item.name))) for item in saved.items]
    if lacking := [item.name for item in items if item.name in saved.keyed and not item.key]:
        raise InputError(
            f"--study gives no key for {some(lacking)}. Name the study file that made these "
            "results."
        )
    return items


def _only_form(saved: Layout, names: list[str], settings: ResponseSettings) -> str:
    """The form of a file that names none, where the study had a file for each."""
    if len(saved.forms) == 1:
        return next(iter(saved.forms), ONLY_FORM)
    held = {fold(name) for name in names} & set(map(fold, saved.ranges))
    items = {form: set(map(fold, own)) for form, own in saved.forms.items()}
    fits = [form for form in items if held == items[form]]
    fits = fits or [form for form in items if held <= items[form]]
    if not fits or settings.answers or items[fits[0]] != items[fits[-1]]:
        raise InputError(
            f"The items do not tell which of the forms {some(list(items))} this file holds. Give "
            "each form's people in a file of their own, with all of that form's items."
        )
    return fits[0]


def _scores(saved: Layout, form: str, raw: RawForm, settings: ResponseSettings) -> pd.DataFrame:
    if (found := match(form, saved.forms)) is None:
        raise InputError(f"The study has no form {quote(form)}. {suggest(form, saved.forms)}")
    names, at = saved.forms[found], {item.name: j for j, item in enumerate(raw.items)}
    if lacking := [name for name in names if name not in at]:
        raise InputError(f"Form {quote(form)} has no column for the item {some(lacking)}. Add it.")
    if extra := [name for name in at.keys() - names if raw.points[at[name]].max() >= 0]:
        raise InputError(f"Form {quote(form)} did not hold {some(sorted(extra))} in the study.")
    items, points = [raw.items[at[n]] for n in names], raw.points[[at[n] for n in names]]
    in_units(points, saved.unit)
    for item, row in zip(items, points, strict=True):
        count_from_zero(row, item, *saved.ranges[item.name])
    blanks.settle(points, blanks.attendance(points, items), settings.omitted)
    return blanks.as_scores(points, items, np.arange(points.shape[1]))[0]


def _refuse(problems: list[str]) -> None:
    if problems:
        raise InputError(*dict.fromkeys(problems))
