"""Forms that the same people took: who is on both, and what one file says of them for all."""

from dataclasses import replace

import numpy as np
import pandas as pd

from scorelab.data.files.columns import Column
from scorelab.data.intake import Intake
from scorelab.data.people.background import rules_for
from scorelab.data.people.sample_design import read_persons
from scorelab.data.raw_form import RawForm
from scorelab.names import fold, quote

MOST_DIFFERING = 0.25  # of people whose group differs between forms; age may, for some


def match_people(
    intake: Intake, forms: dict[str, RawForm], present: dict[str, np.ndarray]
) -> dict[str, np.ndarray]:
    """Who on each form answered both the first form and another. Their columns are made one."""
    name = intake.settings.person_column or ""
    ids = {form: read_persons(raw, form, intake.settings) for form, raw in forms.items()}
    persons = {form: pd.Index(each) for form, each in ids.items() if each is not None}
    if len(persons) < max(2, len(forms)) or intake.problems:
        return present
    for form, index in persons.items():
        if index.has_duplicates:
            intake.problems.append(
                f"{forms[form].place(int(index.duplicated().argmax()))}: this {quote(name)} is on "
                f"form {quote(form)} twice, apart from leading zeros. Keep one row."
            )
            return present
    first, *others = forms
    own = persons[first][present[first]]
    matched = {form: present[form] & persons[form].isin(own) for form in others}
    matched[first] = np.any([persons[first].isin(persons[f][matched[f]]) for f in others], axis=0)
    for form in others:
        if not matched[form].any():
            intake.problems.append(
                f"No {quote(name)} has responses on both form {quote(first)} and form "
                f"{quote(form)}, though the same people are said to have taken them. Check "
                "`id_column`, and that identifiers are written alike."
            )
    for column in intake.descriptors():
        holders = [form for form in forms if column in forms[form].columns]
        if column != name and holders:
            _share(intake, column, forms, persons, holders[0], matched)
    return matched


def _share(
    intake: Intake,
    name: str,
    forms: dict[str, RawForm],
    persons: dict[str, pd.Index],
    source: str,
    matched: dict[str, np.ndarray],
) -> None:
    """Give every form the column that the form `source` has."""
    given = forms[source].columns[name]
    is_group = name in intake.settings.group_columns and not any(
        isinstance(rule, dict) for rule in rules_for(name, intake.settings).values()
    )
    for form, raw in forms.items():
        if form == source:
            continue
        rows = persons[source].get_indexer(persons[form])
        shared = replace(given, codes=np.where(rows < 0, 0, given.codes[rows]))
        if is_group and name in raw.columns:
            ours, theirs = (_labels(c)[matched[form]] for c in (shared, raw.columns[name]))
            both = (ours != "") & (theirs != "")
            if (differing := int((both & (ours != theirs)).sum())) > MOST_DIFFERING * both.sum():
                intake.problems.append(
                    f"{quote(name)} differs between forms {quote(source)} and {quote(form)} for "
                    f"{differing:,} of {both.sum():,} people. Check that one identifier is one "
                    "person; if so, keep that column in one file only."
                )
            elif differing:
                step = f"{name} differs, and is taken from form {quote(source)}"
                intake.note(step, "people", differing, form)
        raw.columns[name] = shared


def _labels(column: Column) -> np.ndarray:
    return np.array(list(map(fold, column.shown())), object)[column.codes]
