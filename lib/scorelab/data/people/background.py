"""Background variables: one spelling a group, collapsed options, bands of numbers."""

import math
from collections import Counter
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from scorelab.data import limits
from scorelab.data.files.columns import Column
from scorelab.data.intake import Intake
from scorelab.data.raw_form import RawForm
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


def read_groups(intake: Intake, forms: dict[str, RawForm]) -> dict[str, pd.DataFrame]:
    """Each form's people by grouping variables, with the same groups on every form."""
    settings, sizes = intake.settings, [len(raw.rows) for raw in forms.values()]
    single = {
        name: _group(name, [raw.columns[name] for raw in forms.values()], intake)
        for name in settings.group_columns
        if forms and all(name in raw.columns for raw in forms.values())
    }
    everybody = pd.DataFrame(index=range(sum(sizes)))
    for variable, names in settings.variables.items():
        if single.keys() >= set(names):
            everybody[variable] = groups = reduce(_cross, map(single.__getitem__, names))
            if len(groups.categories) > limits.LEVELS:
                intake.problems.append(
                    f"{quote(variable)} has {len(groups.categories):,} groups, over the limit of "
                    f"{limits.LEVELS}. Band or merge them with `collapse`, or take it out of "
                    "`groups`."
                )
    spans = pairwise(np.cumsum([0, *sizes]))
    return {name: everybody[a:b] for name, (a, b) in zip(forms, spans, strict=True)}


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


def _group(variable: str, columns: list[Column], intake: Intake) -> pd.Categorical:
    """The group of everybody in these columns, one form after another."""
    settings, problems = intake.settings, intake.problems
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
    merged = sum(count for label, count in spellings.items() if usual[fold(label)] != label)
    intake.note(f"{variable}: spellings merged", "responses", merged)
    return pd.Categorical.from_codes(np.concatenate(codes), pd.Index(groups))


def _cross(first: pd.Categorical, second: pd.Categorical) -> pd.Categorical:
    """The combinations that somebody is in. Whoever lacks one part is not reported."""
    width = len(second.categories)
    codes, used = pd.factorize(first.codes * np.int64(width) + second.codes, sort=True)
    names = zip(first.categories[used // width], second.categories[used % width], strict=True)
    labels = [NOT_REPORTED if NOT_REPORTED in name else ", ".join(name) for name in names]
    groups = pd.Index(sorted(dict.fromkeys(labels), key=lambda label: label == NOT_REPORTED))
    return pd.Categorical.from_codes(groups.get_indexer(pd.Index(labels))[codes], groups)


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


def option_table(settings: ResponseSettings, forms: dict[str, RawForm]) -> pd.DataFrame:
    """Each response option, or band of numbers, and the group that `collapse` puts it in.

    An option that only a few people gave is left out, since it may name them.
    """
    rows = []
    for variable in settings.group_columns:
        rules, people = rules_for(variable, settings), Counter[str]()
        for column in (raw.columns[variable] for raw in forms.values() if rules):
            for value, label, n in zip(column.values, column.shown(), column.counts(), strict=True):
                people.update(dict.fromkeys({fold(value), fold(label)}, n))
        for group, rule in rules.items():
            options = rule if isinstance(rule, list) else [_describe(rule)]
            rows += [(variable, o, group) for o in options if not 0 < people[fold(o)] < MIN_GROUP]
    return pd.DataFrame(rows, columns=["variable", "option", "group"])


def _describe(band: dict[str, float]) -> str:
    words = {"from": "at least", "below": "below"}
    return " and ".join(f"{words[key]} {band[key]:g}" for key in words if key in band)
