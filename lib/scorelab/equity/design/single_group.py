"""Match the rows of people who took every form."""

from dataclasses import replace
from functools import reduce

import numpy as np
import pandas as pd

from scorelab.errors import InputError
from scorelab.psychometrics.checks import Check, Screened, screen
from scorelab.responses import Form, Responses

NAME = "single group"


def screen_single_group(responses: Responses, names: list[str]) -> Screened:
    """Checked responses in which row i of every form is one person, as the new form knows them.

    Whoever lacks a form is left out before the checks, so that no table holds them, and whoever
    lacks a section on one form is absent from it on all.
    """
    if isinstance(responses, Screened):
        if any(check.name == NAME for check in responses.checks):
            return responses
        responses = responses.source
    forms = {name: responses.forms[name] for name in names}
    persons = {name: _persons(name, form) for name, form in forms.items()}
    common = reduce(lambda one, other: one[one.isin(other)], persons.values())
    if common.empty:
        raise InputError(
            f"'design: single_group' finds nobody on all of the forms {', '.join(names)}. "
            "Check that id_column gives a person the same identifier on each."
        )
    matched = {name: _take(form, persons[name].get_indexer(common)) for name, form in forms.items()}
    new = matched[names[0]]
    matched = {
        name: replace(form, background=new.background, weights=new.weights, clusters=new.clusters)
        for name, form in matched.items()
    }
    paired = replace(responses, forms=_on_all_or_none(matched, responses.items), left_out={})
    screened = screen(paired, keep_raw_scores=True)
    unmatched = len(reduce(pd.Index.union, persons.values())) - len(common)
    detail = f"{len(common):,} people took every form."
    if unmatched:
        detail += f" Another {unmatched:,} lack one, or an identifier, and are left out."
    check = Check(NAME, "handled" if unmatched else "passed", detail, count=unmatched)
    return replace(screened, checks=screened.checks + [check])


def _persons(name: str, form: Form) -> pd.Index:
    if form.persons is None:
        raise InputError("'design: single_group' needs id_column, to match people across forms.")
    persons = pd.Index(form.persons)
    if persons.has_duplicates:
        raise InputError(
            f"'design: single_group' needs one row a person on each form, but form {name} "
            f"repeats {persons.duplicated().sum():,} identifiers. Keep one row of each."
        )
    return persons


def _take(form: Form, rows: np.ndarray) -> Form:
    by_person = {key: getattr(form, key) for key in ("omitted", "weights", "clusters", "persons")}
    return replace(
        form,
        scores=form.scores.iloc[rows].reset_index(drop=True),
        background=form.background.iloc[rows].reset_index(drop=True),
        **{key: values[rows] for key, values in by_person.items() if values is not None},
    )


def _on_all_or_none(forms: dict[str, Form], items: pd.DataFrame) -> dict[str, Form]:
    scores = {name: form.scores.copy(deep=False) for name, form in forms.items()}
    for declared in items.groupby("section").groups.values():
        parts = [(table, table.columns.intersection(declared)) for table in scores.values()]
        blank = [table[names].isna().all(axis=1) for table, names in parts if len(names)]
        if (absent := np.any(blank, axis=0)).any():
            for table, names in parts:
                table.loc[absent, names] = np.nan
    return {name: replace(form, scores=scores[name]) for name, form in forms.items()}
