"""The columns that say how people were sampled: weights, clusters and identifiers."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from scorelab.data.files.columns import Column
from scorelab.data.raw_form import RawForm
from scorelab.data.settings import ResponseSettings
from scorelab.names import BLANKS, fold, number, quote, tidy, tidy_all
from scorelab.psychometrics.sampling import identify

_GROUPED = re.compile(r"[1-9]\d{0,2}[,.]\d{3}")
_UNNAMED = identify(["", "NA", "."])


def read_weights(
    raw: RawForm, present: np.ndarray, settings: ResponseSettings, problems: list[str]
) -> np.ndarray | None:
    """Everybody's weight. Only those `present` need one."""
    if (column := raw.columns.get(settings.weight_column or "")) is None:
        return None
    column = column.compact()
    values = np.array(pd.to_numeric(np.array(column.values, object), errors="coerce"), float)
    for code in np.flatnonzero(~np.isfinite(values)):
        value = number(column.values[code])
        values[code] = np.nan if value is None else value
    weights = values[column.codes]
    if (bad := np.flatnonzero(present & ~(weights >= 0))).size:
        text = tidy(column.values[column.codes[bad[0]]])
        problems.append(
            f"{raw.place(bad[0])}: the weight {quote(column.name)} is "
            f"{quote(text) if text else 'blank'} ({len(bad):,} such on this form). Give everybody "
            "a positive number, or 0 to leave them out."
        )
    elif present.any() and not weights[present].any():
        problems.append(
            f"{raw.place(0)}: every weight {quote(column.name)} on this form is 0. Check "
            "`weight_column`."
        )
    elif (doubt := _doubtful_thousands(column.values, values)) is not None:
        problems.append(
            f"{raw.place(int(np.argmax(column.codes == doubt)))}: the weight "
            f"{quote(column.values[doubt])} could hold thousands or decimals. Save "
            f"{quote(column.name)} without thousands separators."
        )
    return weights


def _doubtful_thousands(texts: list[str], values: np.ndarray) -> int | None:
    """A value such as 1,234, where all those without a separator are hundreds such as 987."""
    fractions = np.flatnonzero(values % 1 > 0)
    if fractions.size and np.nanmax(values) >= 100:
        wholes = values[values % 1 == 0]
        if (wholes >= 100).any() and all(_GROUPED.fullmatch(texts[i].strip()) for i in fractions):
            return int(fractions[0])
    return None


def read_clusters(
    raw: RawForm, present: np.ndarray, settings: ResponseSettings, problems: list[str]
) -> np.ndarray | None:
    """Everybody's cluster: the values of all its columns together."""
    listed = settings.group_missing_codes
    missing = BLANKS if listed is None else {"", *map(fold, listed)}
    clusters = None
    for name in settings.cluster_columns:
        if (column := raw.columns.get(name)) is None:
            return None
        column = column.compact()
        column = replace(column, values=list(map(fold, column.values)))
        unknown = np.array([value in missing for value in column.values])[column.codes]
        if (bad := np.flatnonzero(present & unknown)).size:
            problems.append(
                f"{raw.place(bad[0])} has no cluster in {quote(column.name)} ({len(bad):,} such "
                "on this form). Fill it in; a person who belongs to none needs a value of their "
                "own."
            )
        own = identities(column)
        clusters = own if clusters is None else pd.util.hash_array(clusters) + own
    return clusters


def identities(column: Column) -> np.ndarray:
    """A number for each row's value, alike in every file. A spreadsheet writes 007 as 7."""
    labels = np.array(tidy_all(column.values), object)
    for i in np.flatnonzero(labels.astype("U1") == "0"):
        if labels[i].isdigit():
            labels[i] = labels[i].lstrip("0") or "0"
    return identify(labels)[column.codes]


def read_persons(raw: RawForm, form: str, settings: ResponseSettings) -> np.ndarray | None:
    """Everybody's identifier. Someone who has none matches nobody on another form."""
    if (column := raw.columns.get(settings.person_column or "")) is None:
        return None
    persons = identities(column.compact())
    unnamed = np.isin(persons, _UNNAMED)
    if unnamed.any():
        persons[unnamed] = pd.util.hash_array(np.arange(unnamed.sum())) + identify([form])
    return persons
