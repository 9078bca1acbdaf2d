"""Draft a study file and an items table for their owner to confirm. Only drafts use guesses."""

import csv
import os
import re
import textwrap
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import yaml

from scorelab.data import limits
from scorelab.data.files.columns import Column, Request, Table
from scorelab.data.files.formats import read_file
from scorelab.data.intake import merged
from scorelab.data.item_columns import MOST_VALUES, Likely, item_columns
from scorelab.data.summaries import find_sums, numbers, people_only, sample_rows
from scorelab.errors import InputError
from scorelab.names import BLANKS, fold, natural, quote, score_token, some
from scorelab.psychometrics.sampling import FEWEST_CLUSTERS

# The keys that every draft shows: an example for when none was guessed, and a remark.
_KEYS = {
    "study": ("", "score_equity or subscore_structure"),
    "responses": ("", ""),
    "items": ("", "remove any row that is not an item"),
    "form_column": ("form", "each person's form"),
    "new_form": ("A", "score equity only: the form to study"),
    "reference_forms": (["B"], "the forms to equate it to"),
    "scale": ("scale.csv", "score equity only: columns raw and scale"),
    "groups": ([], "to compare; an inner list crosses its variables"),
    "collapse": ({"age": {"21 or less": {"below": 22}, "22 or more": {"from": 22}}}, ""),
    "weight_column": ("weight", "without it, everybody counts alike"),
    "cluster_column": ("school", "without it, people count as drawn one by one"),
    "missing_codes": ([99], "values that mean no response"),
    "omitted": ("wrong", "or not_given; unset, doubtful blanks are queried"),
    "zeros": ("earned", "or absent; unset, a pile of zero scores is queried"),
    "passages": ("none", "if no items share a text, a recording or a stem"),
    "exclude_items": (["Q99"], "items that are not scored"),
}
MOST_GROUPS = 12  # a variable with more is not chosen
MOST_FORMS = 6  # more forms than this suggest an item pool, not an equating
PERSON = "id|(id|cnt)stud?|person|student|candidate|examinee|subject|participant|user|login|email"
_KINDS = "psu|cluster", "school|sch|centre|center|institution|site|campus", "class(room)?"
CLUSTERS = [f"(id|cnt|test|exam)?({kind})" for kind in _KINDS]
_FORM = "(test)?(form|book|booklet|version|administration)"
_WEIGHT = "(final|sampling|sample|student|survey|case|tot|p)*(weights?|wgt|wght|wt)|w|wfstuwt"


@dataclass
class Survey:
    """The study's `keys`, those that are only `offers`, and the `findings` behind them.

    `rest` are the columns that have no role yet. `forms` has the forms that each item is on.
    """

    rest: dict[str, Column]
    keys: dict[str, Any] = field(default_factory=dict)
    offers: dict[str, Any] = field(default_factory=dict)
    findings: list[str] = field(default_factory=list)
    items: list[Likely] = field(default_factory=list)
    forms: dict[str, set[str]] = field(default_factory=dict)

    def named(self, words: str) -> Column | None:
        return next((column for name, column in self.rest.items() if is_called(name, words)), None)

    def use(self, **columns: Column) -> None:
        for key, column in columns.items():
            self.keys[key] = column.name
            self.rest.pop(column.name, None)

    def readings(self) -> dict[str, tuple[float | None, list[str]]]:
        """Each item's highest score, and its values that may mean no response."""
        study = sum((item.scores for item in self.items), Counter[float]())
        return {item.name: item.top_and_codes(study) for item in self.items}


@dataclass(frozen=True)
class Draft:
    """The files written, and what was found, in sentences."""

    study_file: Path
    items_file: Path
    findings: list[str]

    def __str__(self) -> str:
        wrote = f"Wrote {self.study_file} and {self.items_file}. They hold guesses: check both."
        then = f"Then: scorelab run {self.study_file} --out report"
        return "\n".join([*self.findings, wrote, then])


def draft(responses: str | Path, folder: str | Path = ".", encoding: str | None = None) -> Draft:
    """Write study.yml and items.csv into `folder`, under numbered names if those are taken."""
    responses, folder = Path(responses), Path(folder)
    request = Request(
        lambda name: True,
        limits.LONG_ROWS,
        sheet_key=None,
        encoding=encoding,
        skim=lambda name: not is_called(name, PERSON, *CLUSTERS),
        people=True,
    )
    table = read_file(responses, request, "RESPONSES")
    found = survey(table)
    if not found.items:
        raise InputError(
            f"{table.name} has no columns that look like items, among "
            f"{some(list(table.columns))}. Items hold scores or option letters; "
            "long data has the columns id, item and resp."
        )
    limits.check(table.name, len(found.items), limits.ITEMS, "items")
    suffixes = (f"-{n}" if n > 1 else "" for n in count(1))
    pairs = ((folder / f"study{s}.yml", folder / f"items{s}.csv") for s in suffixes)
    study_file, items_file = next(pair for pair in pairs if not any(map(os.path.lexists, pair)))
    source, home = responses.absolute(), folder.absolute()
    source = source.relative_to(home) if source.is_relative_to(home) else source
    own = {"responses": source.as_posix(), "items": items_file.name, "sheet": table.sheet}
    found.keys |= {key: value for key, value in (own | {"encoding": encoding}).items() if value}
    found.findings += [f"{step} ({unit}: {count:,})." for step, unit, count in table.notes]
    rows = _item_rows(found)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with items_file.open("x", encoding="utf-8-sig", newline="") as file:
            csv.writer(file).writerows(rows)
        with study_file.open("x", encoding="utf-8") as file:
            file.write("\n".join(_study_lines(found)) + "\n")
    except OSError as error:
        raise InputError(
            f"Cannot write in {quote(home.name)} ({error.strerror}). Work in a folder of your own."
        ) from None
    return Draft(study_file, items_file, found.findings)


def _item_rows(found: Survey) -> list[list[Any]]:
    """The items table. What it leaves to the user is added to the findings."""
    header = ["item", "section", "type", "passage", "max_score", "key", "reverse", "n_forms"]
    rows, readings = list[Any]([header]), found.readings()
    for name, (top, _) in readings.items():
        shown = f"'{name}" if name[0] in "=+-@" else name  # never a formula
        rows.append([shown, "", "", "", top and f"{top:g}", "", "", len(found.forms[name]) or 1])
    found.findings.insert(1, f"{len(readings):,} likely items: {some(list(readings), 4)}.")
    if codes := sorted({code for _, own in readings.values() for code in own}, key=natural):
        found.offers["missing_codes"] = codes[:20]
        found.findings.append(
            f"Not plainly scores: {some(codes)}. Confirm them in `missing_codes`."
        )
    if keyless := sum(not item.numeric for item in found.items):
        found.findings.append(f"{keyless} items hold options. Fill in their keys in the table.")
    return rows


def _study_lines(found: Survey) -> Iterator[str]:
    yield "# Drafted by `scorelab init`. Every line is a guess, so check it."
    yield "# To use a key that starts with #, remove the # and the space after it.\n"
    values = {key: example for key, (example, _) in _KEYS.items()} | found.offers | found.keys
    for key, value in values.items():
        typed = yaml.safe_dump([value], default_flow_style=True, allow_unicode=True, width=2**30)
        line = f"{'' if key in found.keys else '# '}{key}: {typed.strip()[1:-1]}"
        yield f"{line:<34}  # {remark}" if (remark := _KEYS.get(key, ("", ""))[1]) else line
    yield "\n# What was found:"
    for finding in found.findings:
        yield from textwrap.wrap(finding, 98, initial_indent="# ", subsequent_indent="#   ")


def is_called(name: str, *words: str) -> bool:
    """Whether a name is one of these, but for its punctuation and an ending such as ID."""
    pattern = f"({'|'.join(words)})(id|code|no|nr|name|number|address)?"
    return bool(re.fullmatch(pattern, re.sub(r"[\W_]", "", fold(name))))


def survey(table: Table) -> Survey:
    """Roles go by the columns' names, and items and groups by their values."""
    if table.size <= limits.PEOPLE:
        items = item_columns(table.columns)[0]
        table = people_only(table, {item.name: [] for item in items}, BLANKS, [])
    found = Survey(dict(table.columns), findings=[f"{table.size:,} rows."])
    _sampling(found)
    form, person = found.named(_FORM), found.named(PERSON)
    for column in filter(None, (form, person)):
        found.rest.pop(column.name)
    item, response = found.named("item|question"), found.named("resp|response|score|answer|correct")
    rater = found.named("rater|marker|examiner|scorer|judge|assessor|grader")
    task = found.named("task|prompt|essay|topic") or item
    people: Any = slice(None)
    if person and task and rater:
        found.use(id_column=person, task_column=task, rater_column=rater)
        who = [column.codes for column in (person, form) if column]
        people = np.unique(who, axis=1, return_index=True)[1]
        _wide_items(found, _criteria(found.rest, who, task))
    elif person and item and response:
        found.keys["layout"] = "long"
        found.use(id_column=person, item_column=item, response_column=response)
    else:
        _wide_items(found, [])
        form = form or _form_by_blanks(found)
    form = merged(form) if form and 1 < len(_sizes(form)) <= limits.FORMS else None
    if item and response and "layout" in found.keys:
        _long_items(found, merged(item), response, form)
    else:
        found.forms = {each.name: _forms_of(each.column, form) for each in found.items}
    if form:
        found.use(form_column=form)
    _groups(found, people)
    if person:
        _identifiers(found, person, form)
    _equating(found, _sizes(form) if form else {})
    return found


def _sampling(found: Survey) -> None:
    if weight := found.named(_WEIGHT):
        found.use(weight_column=weight)
        found.findings.append(f"Sampling weights: {quote(weight.name)}.")
    country = found.named("(id)?(country|cnt|cntry|state|region|district)")
    for cluster in filter(None, map(found.named, CLUSTERS)):  # the widest holds the others
        parts = [cluster]
        if country and _distinct(country, cluster) > 1.2 * _distinct(cluster):
            parts = [country, cluster]  # Numbers that restart name different schools.
        names, count = [part.name for part in parts], _distinct(*parts)
        if count >= FEWEST_CLUSTERS:
            found.keys["cluster_column"] = names if names[1:] else cluster.name
            found.findings.append(f"Sampled in {count:,} clusters: {some(names)}.")
            del found.rest[cluster.name]
            return


def _distinct(*columns: Column) -> int:
    return len(pd.DataFrame({column.name: column.codes for column in columns}).drop_duplicates())


def _criteria(columns: dict[str, Column], who: list[np.ndarray], task: Column) -> list[Likely]:
    """In a file with a row for each rating, the marks that differ between a person's tasks."""
    rows = _answered(task)
    who = [codes[rows] for codes in who]
    return [
        each
        for each in (Likely(c) for c in columns.values() if len(c.values) <= MOST_VALUES)
        if each.within() and len(each.scores) > 1
        if pd.Series(each.column.codes[rows]).groupby(who).nunique().max() > 1
    ]


def _wide_items(found: Survey, criteria: list[Likely]) -> None:
    """The columns that are items, less those that describe them or add them up."""
    rated = {each.name for each in criteria}
    items, families = item_columns({n: c for n, c in found.rest.items() if n not in rated})
    found.items = items + criteria
    readings = found.readings()
    aside = {name for names in families for name in names} - readings.keys()
    names = [name for name in found.rest if name not in aside]
    totals = []
    if readings:
        rows = sample_rows(len(found.items[0].column.codes), len(names))
        codes = {name: set(map(score_token, own)) for name, (_, own) in readings.items()}
        sample = [numbers(found.rest[name].take(rows), codes.get(name, ())) for name in names]
        parts = sorted(find_sums(np.transpose(sample)).items())
        totals = [names[j] for j, own in parts if any(names[k] in readings for k in own)]
    found.items = [item for item in found.items if item.name not in totals]
    found.rest = {name: found.rest[name] for name in names if name not in (*readings, *totals)}
    if families:
        firsts = some([names[0] for names in families])
        found.findings.append(f"Left out, as more about the same questions: {firsts} and so on.")
    if totals:
        found.findings.append(f"Left out, as sums of other columns: {some(totals)}.")
    for column in () if found.items else list(found.rest.values()):
        texts = column.values[1:200]
        size, alike = (Counter(map(len, texts)).most_common(1) or [(0, 0)])[0]
        options = set("".join(texts).upper()) - set(" ._-*")
        if size >= 5 and alike > max(10, 0.7 * len(texts)) and len(options) <= 7:
            found.use(answers=column)
            letters = Column("", np.zeros(len(column.codes), np.uint8), ["A"])
            found.items = [Likely(replace(letters, name=f"Q{j + 1}")) for j in range(size)]
            break


def _long_items(found: Survey, item: Column, response: Column, form: Column | None) -> None:
    parts = np.split(np.argsort(item.codes, kind="stable"), np.cumsum(item.counts())[:-1])
    rows = {name: own for name, own in zip(item.shown(), parts, strict=True) if name and len(own)}
    for name in sorted(rows, key=natural)[: limits.ITEMS + 1]:
        column = replace(response.take(rows[name]), name=name)
        found.items.append(Likely(column))
        found.forms[name] = _forms_of(column, form and form.take(rows[name]))


def _answered(column: Column) -> np.ndarray:
    return np.array([fold(value) not in BLANKS for value in column.values])[column.codes]


def _sizes(column: Column) -> dict[str, int]:
    """How many rows have each label, in natural order."""
    sizes = zip(column.shown(), merged(column).counts().tolist(), strict=True)
    return {label: n for label, n in sorted(sizes, key=lambda s: natural(s[0])) if label and n}


def _forms_of(item: Column, form: Column | None) -> set[str]:
    if form is None:
        return set()
    return set(np.array(form.shown(), object)[np.bincount(form.codes[_answered(item)]).nonzero()])


def _form_by_blanks(found: Survey) -> Column | None:
    """The column whose values best say which items a person left blank."""
    size = len(found.items[0].column.codes) if found.items else 0
    rows = slice(None, None, 1 + size // 5000)
    answered = pd.DataFrame({i.name: _answered(i.column.take(rows)) * 1.0 for i in found.items})
    best, least = None, 0.3 * answered.var().sum()
    for column in found.rest.values():
        if least and len(column.values) <= min(limits.LEVELS, len(answered) // 10):
            means = answered.groupby(column.codes[rows]).transform("mean")
            if (left := (answered - means).var().sum()) < least:
                best, least = column, left
    return best


def _groups(found: Survey, people: Any) -> None:
    """The background variables with few enough groups, and large enough, to compare."""
    found.keys["groups"], others = [], []
    for name, column in found.rest.items():
        sizes = _sizes(column.take(people)) if len(column.values) <= limits.LEVELS else {}
        if 1 < len(sizes) <= min(MOST_GROUPS, sum(sizes.values()) / 10):
            found.keys["groups"].append(name)
            found.findings.append(f"Groups by {quote(name)}: {_counted(sizes)}.")
        else:
            others.append(name)
    if others:
        found.findings.append(f"Not used: {some(others, 2 * MOST_GROUPS)}.")


def _counted(sizes: dict[str, int]) -> str:
    return ", ".join(f"{quote(label)} ({size:,})" for label, size in [*sizes.items()][:MOST_GROUPS])


def _identifiers(found: Survey, person: Column, form: Column | None) -> None:
    """Say what it means that identifiers recur, if they do."""
    rows = pd.DataFrame({"who": person.codes, "form": form.codes if form else 0})[person.filled()]
    if "id_column" not in found.keys and rows.duplicated().any():
        found.findings.append(f"{quote(person.name)} repeats within a form.")
        found.keys.setdefault("cluster_column", person.name)
        return
    rows = rows.drop_duplicates()
    again = rows.loc[rows["who"].duplicated(keep=False), "who"]
    labels = [merged(found.rest[name]).codes[again.index] for name in found.keys["groups"]]
    agree = [pd.Series(own).groupby(again.to_numpy()).nunique().eq(1).mean() for own in labels]
    if len(again) and max(agree, default=1) < 0.9:
        found.findings.append(f"{quote(person.name)} seems to start again on each form.")
        return
    found.use(id_column=person)
    if len(again):
        found.findings.append(f"{again.nunique():,} identifiers are on more than one form.")
        chosen = found.keys if agree else found.offers
        if len(again) > 0.8 * len(rows):
            chosen["design"] = "single_group"
        else:
            chosen.setdefault("cluster_column", person.name)


def _equating(found: Survey, sizes: dict[str, int]) -> None:
    """Which study it is: one that equates linked forms, or has one form and groups, is equity."""
    names, linked = list(sizes), []
    if names:
        new = names[-1] if names[-1][:2] in ("19", "20") else names[0]  # the latest year, if dated
        shared = {form for own in found.forms.values() if new in own for form in own}
        if len(names) <= MOST_FORMS:  # The same people need no common items.
            linked = [n for n in names if n != new and (n in shared or "design" in found.keys)]
        common = sum(len(own) > 1 for own in found.forms.values())
        found.findings.append(f"Forms: {_counted(sizes)}; {common} items are on more than one.")
        chosen = found.keys if linked else found.offers
        chosen |= {"new_form": new, "reference_forms": linked or [n for n in names[:2] if n != new]}
    equity = linked or (not names and found.keys["groups"])
    found.keys["study"] = "score_equity" if equity else "subscore_structure"
