"""Background variables: one spelling a group, collapsed options, bands of numbers."""

import math
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from scorelab.data import limits
from scorelab.data.files.columns import Column
from scorelab.data.settings import ResponseSettings
from scorelab.names import (
    BLANKS,
    fold,
    match,
    natural,
    nearest,
    number,
    quote,
    some,
    suggest,
    tidy,
    usual_spellings,
)
from scorelab.responses import MIN_GROUP

NOT_REPORTED = "not reported"


@dataclass(frozen=True)
class Grouping:
    """A variable's groups in order, each column's people as positions in them, and the log."""

    groups: list[str]
    codes: list[np.ndarray]
    notes: list[tuple[str, str, int]]


def rules_for(variable: str, settings: ResponseSettings) -> dict[str, Any]:
    found = match(variable, settings.collapse)
    return {} if found is None else settings.collapse[found]


def check_rules(settings: ResponseSettings, header: list[str]) -> list[str]:
    """Faults in `collapse` itself. A rule for a column outside `groups` is merely unused."""
    problems = []
    for variable, rules in settings.collapse.items():
        where = f"`collapse: {variable}`"
        if match(variable, settings.group_columns + header) is None:
            offer = suggest(variable, settings.group_columns)
            problems.append(f"{where} names no column. {offer}")
        listed = Counter(fold(o) for rule in rules.values() if isinstance(rule, list) for o in rule)
        if twice := [option for option, count in listed.items() if count > 1]:
            problems.append(f"{where} lists {some(twice)} more than once. Keep one.")
        for (_, end, first), (start, _, second) in pairwise(_bands(rules)):
            if start < end:
                problems.append(
                    f"{where}: the bands {quote(first)} and {quote(second)} overlap. `from` is "
                    "included in a band and `below` is not."
                )
    return problems


def _bands(rules: dict[str, Any]) -> list[tuple[float, float, str]]:
    return sorted(
        (rule.get("from", -math.inf), rule.get("below", math.inf), label)
        for label, rule in rules.items()
        if isinstance(rule, dict)
    )


def group(
    variable: str, columns: list[Column], settings: ResponseSettings, problems: list[str]
) -> Grouping:
    """Assign everybody to a group, alike on every form."""
    people: Counter[tuple[str, str]] = Counter()  # by value and label
    used = []
    rules = rules_for(variable, settings)
    options = (option for rule in rules.values() if isinstance(rule, list) for option in rule)
    named = set(map(fold, [*options, *(settings.group_missing_codes or [])]))
    for column in columns:
        counts = column.counts()
        cells, shown = {}, column.shown()
        for code in np.flatnonzero(counts):
            value = column.values[code]
            label = tidy(column.labels.get(value, value))
            cells[code] = tidy(value), label if fold(label) in named else shown[code]
            people[cells[code]] += int(counts[code])
        used.append(cells)
    spellings: Counter[str] = Counter()
    for (_, label), count in people.items():
        spellings[label] += count
    usual = usual_spellings(spellings)
    if set(usual) == {""}:
        problems.append(f"The column {quote(variable)} is empty. Take it out of `groups`.")
    assigned = _assign(variable, list(people), usual, rules, settings, problems)
    found = set(assigned.values())
    groups = [label for label in rules if label in found]
    groups += sorted(found - set(groups), key=natural)
    groups.sort(key=lambda label: label == NOT_REPORTED)
    position = {label: i for i, label in enumerate(groups)}
    codes = []
    for column, cells in zip(columns, used, strict=True):
        lookup = np.zeros(len(column.values), np.int32)
        lookup[list(cells)] = [position[assigned[cell]] for cell in cells.values()]
        codes.append(lookup[column.codes])
    return Grouping(groups, codes, _merges(variable, spellings, usual))


def _merges(
    variable: str, spellings: Counter[str], usual: dict[str, str]
) -> list[tuple[str, str, int]]:
    """The log's lines. A label that only a few people have is not named, since it may name them."""
    merged: Counter[str] = Counter()
    for label, count in sorted(spellings.items()):
        if (name := usual[fold(label)]) != label:
            common = spellings[name] >= MIN_GROUP
            merged[
                f"{quote(label)} merged with {quote(name)}" if common else "spellings merged"
            ] += count
    return [(f"{variable}: {step}", "responses", count) for step, count in merged.items()]


def cross(variable: str, parts: list[Grouping], problems: list[str]) -> Grouping:
    """The combinations that somebody is in. Whoever lacks one part is not reported."""
    crossed = parts[0]
    for part in parts[1:]:
        width = len(part.groups)
        pairs = [a * np.int64(width) + b for a, b in zip(crossed.codes, part.codes, strict=True)]
        used = np.unique(np.concatenate([pd.unique(each) for each in pairs]))
        names = [(crossed.groups[code // width], part.groups[code % width]) for code in used]
        labels = [NOT_REPORTED if NOT_REPORTED in name else ", ".join(name) for name in names]
        groups = sorted(dict.fromkeys(labels), key=lambda label: label == NOT_REPORTED)
        lookup = pd.Index(groups).get_indexer(pd.Index(labels))
        crossed = Grouping(groups, [lookup[np.searchsorted(used, each)] for each in pairs], [])
    if len(crossed.groups) > limits.LEVELS:
        problems.append(
            f"{quote(variable)} has {len(crossed.groups):,} groups, over the limit of "
            f"{limits.LEVELS}. Band or merge them with `collapse`, or take it out of `groups`."
        )
    return crossed


def _assign(
    variable: str,
    cells: list[tuple[str, str]],
    usual: dict[str, str],
    rules: dict[str, Any],
    settings: ResponseSettings,
    problems: list[str],
) -> dict[tuple[str, str], str]:
    """The group of each value. An option that no rule names stays a group of its own."""
    where, bands = f"`collapse: {variable}`", _bands(rules)
    labels = [label for _, label in cells]
    known = labels + [value for value, label in cells if value != label]
    target = {fold(label): label for label in rules} if not bands else {}
    listed, unmatched = {}, []
    for label, rule in rules.items():
        for option in rule if isinstance(rule, list) else []:
            if (found := match(option, known)) is None:
                unmatched.append((option, label))
            else:
                listed[fold(found)] = label
    missing = {fold(code) for code in settings.group_missing_codes or []} | {"", NOT_REPORTED}
    suspect = {fold(code) for code in settings.missing_codes}
    assigned, outside, doubtful, unnamed = {}, [], [], []
    for value, label in cells:
        name = listed.get(fold(label), listed.get(fold(value)))
        if name is None and missing & {fold(value), fold(label)}:
            name = NOT_REPORTED
        elif name is None and bands:
            x = number(value)
            name = next((n for low, high, n in bands if x is not None and low <= x < high), None)
            if name is None and fold(value) not in BLANKS:
                outside.append(value)
            elif name and fold(value) in suspect and settings.group_missing_codes is None:
                doubtful.append(value)
        elif name is None:
            name = target.get(fold(label), usual[fold(label)])
            if fold(label) not in target:
                unnamed.append(label)
        assigned[value, label] = NOT_REPORTED if not name or fold(name) == NOT_REPORTED else name
    if outside:
        problems.append(
            f"{where}: no band holds {some(sorted(outside, key=natural))}. Widen a band, or list "
            "such values in `group_missing_codes`."
        )
    if doubtful:
        problems.append(
            f"{quote(variable)} holds {some(doubtful)}, which `missing_codes` lists for items. "
            "List it in `group_missing_codes` too, or set `group_missing_codes: []` if it is a "
            "real value here."
        )
    # An option that nobody chose is harmless, unless it may be a misspelling of one left over.
    unnamed = unnamed[: limits.LEVELS]
    problems += [
        f"{where}: nobody has the option {quote(option)}. {suggest(option, unnamed)} If "
        "nobody chose it, remove it, or name every other option in `collapse`."
        for option, label in unmatched
        if unnamed and (label not in listed.values() or nearest(option, unnamed))
    ][:5]
    return assigned


def option_table(settings: ResponseSettings) -> pd.DataFrame:
    """Each original response option, or band of numbers, and the group that it joins."""
    rows = [
        (variable, option, label)
        for variable in settings.group_columns
        for label, rule in rules_for(variable, settings).items()
        for option in (rule if isinstance(rule, list) else [_describe(rule)])
    ]
    return pd.DataFrame(rows, columns=["variable", "option", "group"])


def _describe(band: dict[str, float]) -> str:
    words = {"from": "at least", "below": "below"}
    return " and ".join(f"{words[key]} {band[key]:g}" for key in words if key in band)
