"""The columns that say who people are and how they were sampled: identifiers, weights, clusters."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from scorelab.data.files.columns import Column
from scorelab.data.intake import Intake
from scorelab.data.people.background import rules_for
from scorelab.data.raw_form import RawForm
from scorelab.names import BLANKS, fold, number, quote, tidy_all
from scorelab.psychometrics.sampling import identify

MOST_DIFFERING = 0.25  # of people whose group differs between forms; age may, for some
_GROUPED = re.compile(r"[1-9]\d{0,2}[,.]\d{3}")
_SHORTENED = re.compile(r"\d[.,]\d+E\+\d\d", re.IGNORECASE)
_UNNAMED = identify(["", "NA", "."])


def identities(column: Column) -> np.ndarray:
    """A number for each row's value, alike in every file. A spreadsheet writes 007 as 7."""
    labels = np.array(tidy_all(column.values), object)
    for i in np.flatnonzero(labels.astype("U1") == "0"):
        if labels[i].isdigit():
            labels[i] = labels[i].lstrip("0") or "0"
    return identify(labels)[column.codes]


def _identities(intake: Intake, raw: RawForm, column: Column) -> np.ndarray:
    """A spreadsheet saves a long number as 1.23457E+15, which many people or schools then share."""
    if "+" in "".join(column.values):
        short = np.array([bool(_SHORTENED.fullmatch(value)) for value in column.values])
        fault = "is a number that has lost digits. Export the file again, with that column as text"
        intake.fault(raw.table, column, short[column.codes], fault)
    return identities(column)


def read_persons(intake: Intake, raw: RawForm) -> None:
    """Everybody's identifier. Someone who has none matches nobody on another form."""
    if (column := raw.table.columns.get(intake.settings.person_column or "")) is None:
        return
    column = column.compact()
    raw.design["persons"] = persons = _identities(intake, raw, column)
    unnamed = np.isin(persons, _UNNAMED)
    persons[unnamed] = pd.util.hash_array(np.arange(unnamed.sum())) + identify([raw.name])
    if pd.Index(persons).has_duplicates:
        typed = pd.Index(tidy_all(column.values))[column.codes]  # where 007 need not be 7
        names = pd.Index(persons) if intake.settings.same_people() else typed
        fault = (
            "is on one form twice. Keep one row. If people sit more than once, name this column "
            "in `cluster_column`, not in `id_column`"
        )
        intake.fault(raw.table, column, names.isin(names[names.duplicated() & ~unnamed][:1]), fault)


def read_weights(intake: Intake, raw: RawForm) -> None:
    """Everybody's weight. Only those who are kept need one."""
    if (column := raw.table.columns.get(intake.settings.weight_column or "")) is None:
        return
    column = column.compact()
    values = np.array(pd.to_numeric(np.array(column.values, object), errors="coerce"), float)
    unread = np.flatnonzero(~np.isfinite(values))
    values[unread] = np.array([number(column.values[code]) for code in unread], float)
    raw.design["weights"] = weights = values[column.codes]
    fault = "is no weight. Give everybody a positive number, or 0 to leave a few people out"
    usable = weights >= 0 if weights[raw.kept].any() else weights > 0
    intake.fault(raw.table, column, raw.kept & ~usable, fault)
    # A value such as 1,234, where all those without a separator are hundreds such as 987.
    grouped = (_GROUPED.fullmatch(column.values[i].strip()) for i in np.flatnonzero(values % 1 > 0))
    if (values[values % 1 == 0] >= 100).any() and all(grouped):
        fault = "could hold thousands or decimals. Save the weights without thousands separators"
        intake.fault(raw.table, column, weights % 1 > 0, fault)
    raw.leave_out("weight of 0", weights == 0)


def read_clusters(intake: Intake, raw: RawForm) -> None:
    """Everybody's cluster: the values of all its columns together."""
    listed = intake.settings.group_missing_codes
    missing = BLANKS if listed is None else {"", *map(fold, listed)}
    for column in filter(None, map(raw.table.columns.get, intake.settings.cluster_columns)):
        column = column.compact()
        folded = replace(column, values=list(map(fold, column.values)))
        unknown = np.array([value in missing for value in folded.values])[column.codes]
        fault = "is no cluster. Fill it in; a person who is in none needs a value of their own"
        intake.fault(raw.table, column, raw.kept & unknown, fault)
        outer = pd.util.hash_array(raw.design["clusters"]) if "clusters" in raw.design else 0
        raw.design["clusters"] = _identities(intake, raw, folded) + outer


def match_people(intake: Intake, forms: list[RawForm]) -> None:
    """Keep those who answered both the first form and another, and make their columns one."""
    if len(forms) < 2 or intake.problems:
        return
    first, *others = forms
    persons = {raw: pd.Index(raw.design["persons"]) for raw in forms}
    for raw in others:
        raw.leave_out("not on both forms", ~persons[raw].isin(persons[first][first.kept]))
        if not raw.kept.any():
            intake.problems.append(
                f"No {quote(intake.settings.person_column)} has responses on both form "
                f"{quote(first.name)} and form {quote(raw.name)}, though the same people are said "
                "to have taken them. Check `id_column`, and that identifiers are written alike."
            )
    matched = np.concatenate([persons[raw][raw.kept] for raw in others])
    first.leave_out("not on both forms", ~persons[first].isin(matched))
    for name in intake.descriptors():
        source = next(raw for raw in forms if name in raw.table.columns)
        given = source.table.columns[name]
        for raw in forms if name != intake.settings.person_column else ():
            rows = persons[source].get_indexer(persons[raw])
            shared = replace(given, codes=np.where(rows < 0, 0, given.codes[rows]))
            if raw is not source and name in raw.table.columns:
                _compare_groups(intake, name, raw, shared, source.name)
            raw.table.columns[name] = shared


def _compare_groups(intake: Intake, name: str, raw: RawForm, shared: Column, source: str) -> None:
    """People whose groups differ between the forms may not be the same people."""
    banded = any(isinstance(rule, dict) for rule in rules_for(name, intake.settings).values())
    if name not in intake.settings.group_columns or banded:
        return
    ours, theirs = (
        np.array(list(map(fold, column.shown())), object)[column.codes[raw.kept]]
        for column in (shared, raw.table.columns[name])
    )
    both = (ours != "") & (theirs != "")
    differing = (both & (ours != theirs)).sum()
    intake.note(
        f"{name} differs, and is taken from form {quote(source)}", "people", differing, raw.name
    )
    if differing > MOST_DIFFERING * both.sum():
        intake.problems.append(
            f"{quote(name)} differs between forms {quote(source)} and {quote(raw.name)} for "
            f"{differing:,} of {both.sum():,} people. Check that one identifier is one person; if "
            "so, keep that column in one file only."
        )
