"""Guess how a file's people were sampled: their weights, their clusters, and who sat twice."""

import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from scorelab.data.files.columns import Column
from scorelab.names import fold, number, quote, some
from scorelab.psychometrics.sampling import FEWEST_CLUSTERS

_NUMBERED = "(id|code|no|nr|name|number)?"
PERSON = re.compile(
    rf"id|idstud|cntstuid|(person|student|candidate|examinee|subject|participant|user){_NUMBERED}"
    "|login|email(address)?"
)
_WEIGHT = re.compile(
    r"(final|sampling|sample|student|survey|case|tot|p)*(weights?|wgt|wght|wt)|w|wfstuwt"
)
_CLUSTERS = [  # the widest first, since it holds the others
    re.compile(rf"(id|cnt|test|exam)?({kind}){_NUMBERED}")
    for kind in ("psu|cluster", "school|sch|centre|center|institution|site|campus", "class(room)?")
]
_COUNTRY = re.compile(rf"(id)?(country|cnt|cntry|state|region|district){_NUMBERED}")


@dataclass
class Design:
    """`keys` are drafted, and `offers` are drafted as comments. Each has a value and a remark."""

    keys: dict[str, tuple[Any, str]] = field(default_factory=dict)
    offers: dict[str, tuple[Any, str]] = field(default_factory=dict)
    findings: list[str] = field(default_factory=list)


def plain(name: str) -> str:
    return re.sub(r"[\W_]", "", fold(name))


def may_be_design(name: str) -> bool:
    return any(pattern.fullmatch(plain(name)) for pattern in (PERSON, *_CLUSTERS))


def sampling(columns: dict[str, Column]) -> Design:
    """The weight and the cluster among `columns`, which are removed from them."""

    def named(pattern: re.Pattern[str]) -> list[Column]:
        return [column for name, column in columns.items() if pattern.fullmatch(plain(name))]

    design = Design()
    for column in named(_WEIGHT):
        values = [number(text) for text in column.values[1:1000]]
        if sum(value is not None and value > 0 for value in values) > max(1, 0.5 * len(values)):
            design.keys["weight_column"] = column.name, "each person's sampling weight"
            design.findings.append(f"Sampling weights: {quote(column.name)}.")
            del columns[column.name]
            break
    for column in (each for pattern in _CLUSTERS for each in named(pattern)):
        names, count = [column.name], _distinct(column)
        for country in named(_COUNTRY)[:1]:
            # Numbers that start again in each country name different schools.
            if (within := _distinct(column, country)) > 1.2 * count:
                names, count = [country.name, column.name], within
        value = names if len(names) > 1 else column.name
        if count < FEWEST_CLUSTERS:
            design.offers.setdefault("cluster_column", (value, f"only {count}, too few to use"))
            continue
        design.keys["cluster_column"] = value, f"{count:,} schools or centres"
        design.findings.append(f"Sampled in {count:,} clusters: {some(names)}.")
        del columns[column.name]
        break
    return design


def note_identifiers(
    design: Design, person: Column, form: Column | None, groups: list[Column], long: bool
) -> None:
    """Say what it means that identifiers recur, if they do."""
    forms = np.zeros(len(person.codes), int) if form is None else form.codes
    rows = pd.DataFrame({"person": person.codes, "form": forms})[person.filled()]
    if not long and rows.duplicated().any():
        design.findings.append(f"{quote(person.name)} repeats within a form.")
        design.keys.setdefault("cluster_column", (person.name, "people who sat more than once"))
        return
    rows = rows.drop_duplicates()
    again = rows[rows["person"].duplicated(keep=False)]
    recurring = again["person"].nunique()
    agreement = [
        pd.Series(group.codes[again.index])
        .groupby(again["person"].to_numpy())
        .nunique()
        .eq(1)
        .mean()
        for group in groups
    ]
    if recurring and agreement and max(agreement) < 0.9:
        design.findings.append(f"{quote(person.name)} seems to start again on each form.")
        return
    if not long:
        design.keys["id_column"] = person.name, "so that people who sat twice are counted"
    if recurring:
        design.findings.append(f"{recurring:,} identifiers are on more than one form.")
        chosen = design.keys if agreement else design.offers
        if len(again) > 0.8 * len(rows):
            chosen["design"] = "single_group", "score equity only: the same people took both forms"
        else:
            chosen.setdefault("cluster_column", (person.name, "people who sat more than once"))


def _distinct(*columns: Column) -> int:
    return len(
        pd.DataFrame({j: column.codes for j, column in enumerate(columns)}).drop_duplicates()
    )
