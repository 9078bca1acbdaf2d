"""Guess what a response file's columns are. Only drafts use guesses; a study never does."""

import re
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from scorelab.data import limits
from scorelab.data.drafting import design
from scorelab.data.drafting.columns import MOST_VALUES, Likely, item_columns
from scorelab.data.files.columns import Column, Table
from scorelab.data.intake import merged
from scorelab.data.people.rows import people_only
from scorelab.data.scores import sums
from scorelab.data.scores.values import Token, score_token
from scorelab.names import BLANKS, fold, natural

_FORM = re.compile(r"(test)?(form|book|booklet|version|administration)(id|no|name|code|number)?")
_ITEM = re.compile(r"(item|question)(id|name)?")
_RESPONSE = re.compile(r"resp|response|score|answer|correct")
_RATER = re.compile(r"(rater|marker|examiner|scorer|judge|assessor|grader)(id|no|name|code)?")
_TASK = re.compile(r"(task|prompt|essay|topic)(id|no|name|code|number)?")
MOST_GROUPS = 12  # a variable with more is offered, not chosen


@dataclass
class Survey:
    """`keys` says how to read the file; `background` has each other column's group sizes.

    `families` are the columns, by pattern, that say something else about the same questions.
    """

    rows: int
    sampling: design.Design
    sums: list[str] = field(default_factory=list)
    keys: dict[str, str] = field(default_factory=dict)
    forms: dict[str, int] = field(default_factory=dict)
    items: list[Likely] = field(default_factory=list)
    families: dict[str, list[str]] = field(default_factory=dict)
    background: dict[str, Counter[str]] = field(default_factory=dict)

    @property
    def groups(self) -> list[str]:
        """The background variables with few enough groups, and large enough, to compare."""
        return [
            name
            for name, sizes in self.background.items()
            if 1 < len(sizes) <= MOST_GROUPS and sizes.total() >= 10 * len(sizes)
        ]

    @cached_property
    def readings(self) -> dict[str, tuple[float | None, list[str]]]:
        """Each item's highest score, and its values that may mean no response."""
        study: Counter[float] = Counter()
        for item in self.items:
            study.update(item.scores)
        return {item.name: item.top_and_codes(study) for item in self.items}


def survey(table: Table) -> Survey:
    rest = dict(table.columns)
    if table.size <= limits.PEOPLE:
        responses = {item.name: list[Token]() for item in item_columns(rest)[0]}
        rest = dict(people_only(table, responses, BLANKS, []).columns)

    def claim(pattern: re.Pattern[str]) -> Column | None:
        names = (name for name in rest if pattern.fullmatch(design.plain(name)))
        name = next(names, None)
        return rest.pop(name) if name else None

    found = Survey(len(next(iter(rest.values())).codes), design.sampling(rest))
    form, person, item = claim(_FORM), claim(design.PERSON), claim(_ITEM)
    response = claim(_RESPONSE) if person and item else None
    rater = claim(_RATER) if person else None
    task = (claim(_TASK) or item) if rater else None
    criteria = []
    if person and task and rater:
        found.keys = {
            "id_column": person.name,
            "task_column": task.name,
            "rater_column": rater.name,
        }
        rest |= {response.name: response} if response else {}
        criteria = _criteria(rest, person, task, form)
    if person and item and response and not criteria:
        found.keys = {
            "layout": "long",
            "id_column": person.name,
            "item_column": item.name,
            "response_column": response.name,
        }
        form = _note_forms(found, form)
        found.items = _long_items(merged(item), response, form, found)
    else:
        named = {each.name for each in criteria}
        found.items, found.families = item_columns(
            {n: c for n, c in rest.items() if n not in named}
        )
        found.items += criteria
        aside = {name for names in found.families.values() for name in names}
        rest = {n: c for n, c in rest.items() if n not in aside or n in found.readings}
        found.sums = _sum_columns(rest, found.readings)
        rest = {n: c for n, c in rest.items() if n not in (*found.readings, *found.sums)}
        found.items = [item for item in found.items if item.name not in found.sums]
        del found.readings
        form = _note_forms(found, form or _form_by_blanks(rest, [i.column for i in found.items]))
        for each in found.items:
            each.forms = _forms_of(each.column, form, found)
        if not found.items and (strings := next(filter(_holds_strings, rest.values()), None)):
            found.keys["answers"] = strings.name
            size = Counter(map(len, strings.values[1:])).most_common(1)[0][0]
            options = np.zeros(1, int), ["A"]
            found.items = [Likely(Column(f"Q{j + 1}", *options)) for j in range(size)]
    people = _first_rows(person, form) if person and task else slice(None)
    for name, column in rest.items():
        if name not in found.keys.values() and len(column.values) <= 10 * limits.LEVELS:
            found.background[name] = _sizes(column.take(people))
    if person:
        groups = [merged(rest[name]) for name in found.groups]
        design.note_identifiers(found.sampling, person, form, groups, long=bool(response or task))
    return found


def _first_rows(person: Column, form: Column | None) -> np.ndarray:
    who = [column.codes for column in (person, form) if column]
    return np.unique(who, axis=1, return_index=True)[1]


def _criteria(
    columns: dict[str, Column], person: Column, task: Column, form: Column | None
) -> list[Likely]:
    """In a file with a row for each rating, the marks that differ between a person's tasks."""
    rows = np.flatnonzero(_answered(task))
    who = [column.codes[rows] for column in (person, form) if column]
    likely = (Likely(c.take(rows)) for c in columns.values() if len(c.values) <= MOST_VALUES)
    return [
        Likely(columns[each.name])
        for each in likely
        if each.within(limits.MAX_SCORE) and len(each.scores) > 1
        if pd.Series(each.column.codes).groupby(who).nunique().max() > 1
    ]


def _sum_columns(columns: dict[str, Column], items: dict[str, tuple]) -> list[str]:
    """The columns that add up items, whether or not they look like items themselves."""
    if not items:
        return []
    rows, names = sums.sample_rows(len(columns[next(iter(items))].codes), len(columns)), [*columns]
    codes = {name: set(map(score_token, own)) for name, (_, own) in items.items()}
    sample = [sums.numbers(column.take(rows), codes.get(n, ())) for n, column in columns.items()]
    found = sums.find_sums(np.transpose(sample))
    return [names[j] for j, parts in sorted(found.items()) if any(names[k] in items for k in parts)]


def _sizes(column: Column) -> Counter[str]:
    column = merged(column)
    sizes: Counter[str] = Counter()
    for label, count in zip(column.shown(), column.counts().tolist(), strict=True):
        if label and count:
            sizes[label] += count
    return sizes


def _note_forms(found: Survey, form: Column | None) -> Column | None:
    if form is None or not 1 < len(sizes := _sizes(form)) <= limits.FORMS:
        return None
    found.keys["form_column"] = form.name
    found.forms = {name: sizes[name] for name in sorted(sizes, key=natural)}
    return merged(form)


def _answered(column: Column) -> np.ndarray:
    return np.array([fold(value) not in BLANKS for value in column.values])[column.codes]


def _form_by_blanks(others: dict[str, Column], items: list[Column]) -> Column | None:
    """The column whose values best say which items a person left blank."""
    sample = slice(None, None, 1 + len(items[0].codes) // 5000) if items else slice(0)
    answered = np.array([_answered(item.take(sample)) for item in items], float)
    if not items or not (spread := answered.var(axis=1).sum()):
        return None
    best, least = None, 0.3 * spread
    for column in others.values():
        codes = column.codes[sample]
        if len(column.values) <= min(limits.LEVELS, len(codes) // 10):
            parts = (answered[:, codes == code] for code in np.unique(codes))
            left = sum(part.var(axis=1).sum() * part.shape[1] for part in parts) / len(codes)
            if left < least:
                best, least = column, left
    return best


def _holds_strings(column: Column) -> bool:
    sample = column.values[1:200]
    lengths = Counter(map(len, sample)).most_common(1)
    same = bool(lengths) and lengths[0][0] >= 5 and lengths[0][1] > 0.7 * len(sample)
    return same and len(sample) > 10 and len(set("".join(sample).upper()) - set(" ._-*")) <= 7


def _forms_of(item: Column, form: Column | None, found: Survey) -> list[str]:
    if form is None:
        return []
    on = set(np.array(form.shown(), object)[np.bincount(form.codes[_answered(item)]).nonzero()])
    return [name for name in found.forms if name in on]


def _long_items(item: Column, response: Column, form: Column | None, found: Survey) -> list[Likely]:
    parts = np.split(np.argsort(item.codes, kind="stable"), np.cumsum(item.counts())[:-1])
    items = []
    for name, rows in zip(item.shown()[: limits.ITEMS + 2], parts, strict=False):
        if name and len(rows):
            own = Column(name, response.codes[rows], response.values)
            items.append(Likely(own, _forms_of(own, form and form.take(rows), found)))
    return sorted(items, key=lambda each: natural(each.name))
