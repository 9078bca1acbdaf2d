"""Background variables: one spelling a group, collapsed options, bands of numbers."""

from collections import Counter, defaultdict
from collections.abc import Collection
from functools import reduce

import numpy as np
import pandas as pd

from scorelab import names
from scorelab.data import limits
from scorelab.data.files.columns import Column
from scorelab.data.intake import Intake
from scorelab.data.people import RawForm
from scorelab.names import fold, match, quote, some, suggest, tidy
from scorelab.responses import MIN_GROUP

NOT_REPORTED = "not reported"
Cell = tuple[str, str]  # a value and its label


def read_groups(intake: Intake, forms: Collection[RawForm]) -> pd.DataFrame:
    """Everybody, one form after another, by grouping variables."""
    settings = intake.settings
    single = {
        name: _group(intake, name, [raw.table.columns[name].compact() for raw in forms])
        for name in settings.group_columns
        if forms and all(name in raw.table.columns for raw in forms)
    }
    everybody = pd.DataFrame(index=range(sum(raw.table.size for raw in forms)))
    for variable, crossed in settings.variables.items():
        if single.keys() >= set(crossed):
            everybody[variable] = groups = reduce(_cross, map(single.__getitem__, crossed))
            remedy = "Band or merge them with `collapse`, or take it out of `groups`."
            limits.check(quote(variable), len(groups.categories), limits.LEVELS, "groups", remedy)
    return everybody


def _group(intake: Intake, variable: str, columns: list[Column]) -> pd.Categorical:
    """The group of everybody in these columns."""
    rules = intake.settings.rules_for(variable)
    options = (option for rule in rules.values() if isinstance(rule, list) for option in rule)
    named = set(map(fold, [*options, *(intake.settings.group_missing_codes or [])]))
    cells, codes = list[Cell](), []
    spellings, people = Counter[str](), Counter[str]()
    for column in columns:
        codes.append(column.codes + len(cells))
        for value, shown, n in zip(column.values, column.shown(), column.counts(), strict=True):
            label = tidy(column.labels.get(value, value))
            cells.append((tidy(value), label if fold(label) in named else shown))
            spellings[cells[-1][1]] += n
            people.update(dict.fromkeys(named & {fold(value), fold(label)}, n))
    usual = names.usual_spellings(spellings)
    merged = sum(count for label, count in spellings.items() if usual[fold(label)] != label)
    intake.note(f"{variable}: spellings merged", "responses", merged)
    if set(usual) == {""}:
        intake.problems.append(f"The column {quote(variable)} is empty. Take it out of `groups`.")
    for group, rule in rules.items():  # An option that only a few people gave may name them.
        own = rule if isinstance(rule, list) else [_describe(rule)]
        intake.options += [(variable, o, group) for o in own if not 0 < people[fold(o)] < MIN_GROUP]
    assigned = _assign(intake, variable, dict.fromkeys(cells), usual)
    found = set(assigned.values())
    groups = [g for g in rules if g in found] + sorted(found - set(rules), key=names.natural)
    return _categorical([assigned[cell] for cell in cells], groups, np.concatenate(codes))


def _categorical(labels: list[str], groups: list[str], codes: np.ndarray) -> pd.Categorical:
    order = sorted(dict.fromkeys(groups), key=lambda label: label == NOT_REPORTED)
    return pd.Categorical(labels, order).take(codes)


def _cross(first: pd.Categorical, second: pd.Categorical) -> pd.Categorical:
    """The combinations that somebody is in. Whoever lacks one part is not reported."""
    width = len(second.categories)
    codes, used = pd.factorize(first.codes * np.int64(width) + second.codes, sort=True)
    pairs = zip(first.categories[used // width], second.categories[used % width], strict=True)
    labels = [NOT_REPORTED if NOT_REPORTED in pair else ", ".join(pair) for pair in pairs]
    return _categorical(labels, labels, codes)


def _assign(
    intake: Intake, variable: str, cells: Collection[Cell], usual: dict[str, str]
) -> dict[Cell, str]:
    """The one group of each value. An option that no rule names stays a group of its own."""
    settings, where = intake.settings, f"`collapse: {variable}`"
    rules = settings.rules_for(variable)
    bands = {group: rule for group, rule in rules.items() if isinstance(rule, dict)}
    known = [label for _, label in cells] + [value for value, label in cells if value != label]
    options = [(o, g, match(o, known)) for g in rules if g not in bands for o in rules[g]]
    listed = defaultdict(list)
    for _, group, found in options:
        listed[found and fold(found)].append(group)
    missing = {"", NOT_REPORTED, *map(fold, settings.group_missing_codes or [])}
    missing |= names.BLANKS if bands else set()
    suspect = set(map(fold, settings.missing_codes if settings.group_missing_codes is None else []))
    own = {fold(group): group for group in rules}
    assigned, unnamed, unclear = {}, [], defaultdict(list)
    for value, label in cells:
        groups = listed.get(fold(label)) or listed.get(fold(value)) or []
        if not groups and missing & {fold(value), fold(label)}:
            groups = [NOT_REPORTED]
        elif not groups and bands:
            groups = [group for group, band in bands.items() if _holds(band, names.number(value))]
            groups += ["missing_codes"] if groups and fold(value) in suspect else []
        elif not groups:
            groups = [own.get(fold(label), usual[fold(label)])]
            unnamed += [] if fold(label) in own else [label]
        if len(set(groups)) != 1:
            unclear[" and ".join(map(quote, groups)) or "no band"].append(value)
        group = groups[0] if groups else NOT_REPORTED
        assigned[value, label] = NOT_REPORTED if fold(group) == NOT_REPORTED else group
    intake.problems += [
        f"{where} puts {some(sorted(values, key=names.natural))} in {groups}. Give each value one "
        "group; a band includes `from` but not `below`. List what means no answer here in "
        "`group_missing_codes`, or set that to `[]`."
        for groups, values in unclear.items()
    ]
    # An option that nobody chose is harmless, unless it may be a misspelling of one left over.
    unnamed, used = unnamed[: limits.LEVELS], {group for _, group, found in options if found}
    intake.problems += [
        f"{where}: nobody has the option {quote(option)}. {suggest(option, unnamed)} If "
        "nobody chose it, remove it, or name every other option in `collapse`."
        for option, group, found in options
        if unnamed and not found and (group not in used or names.nearest(option, unnamed))
    ][:5]
    return assigned


def _holds(band: dict[str, float], x: float | None) -> bool:
    return x is not None and band.get("from", -np.inf) <= x < band.get("below", np.inf)


def _describe(band: dict[str, float]) -> str:
    words = {"from": "at least", "below": "below"}
    return " and ".join(f"{words[key]} {band[key]:g}" for key in words if key in band)
