"""Read a study's responses, or refuse them with every reason at once."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from scorelab.data import blanks, limits
from scorelab.data.background import NOT_REPORTED, check_rules, group
from scorelab.data.columns import Table
from scorelab.data.items import Declared, Item, declare, with_key, without
from scorelab.data.names import fold, quote, some
from scorelab.data.scale import read_scale_file
from scorelab.data.scoring import NOT_GIVEN, Scorer
from scorelab.data.settings import EquitySettings, ResponseSettings
from scorelab.data.sittings import Intake, Sitting, item_names, read_files, sittings
from scorelab.errors import InputError
from scorelab.responses import Form, Responses

MOST_PROBLEMS = 30


@dataclass(frozen=True)
class _Checked:
    intake: Intake
    items: list[Item]
    ranges: dict[str, tuple[int, int]]
    forms: dict[str, Sitting]
    attendance: dict[str, blanks.Attendance]
    background: dict[str, pd.DataFrame]


def read_responses(settings: ResponseSettings) -> Responses:
    """The forms that a study uses: scored, recoded, and in an order that ignores the file's."""
    problems: list[str] = []
    try:
        checked = _check(settings, problems)
    except InputError as error:
        problems += error.problems
    if isinstance(settings, EquitySettings) and settings.scale is not None:
        try:
            read_scale_file(settings)
        except InputError as error:
            problems += error.problems
    if problems := list(dict.fromkeys(problems)):
        more = [f"... and {len(problems) - MOST_PROBLEMS} more."] * (len(problems) > MOST_PROBLEMS)
        raise InputError(*problems[:MOST_PROBLEMS], *more)
    return _assemble(checked)


def _check(settings: ResponseSettings, problems: list[str]) -> _Checked:
    try:
        intake = Intake(settings, declare(settings, problems), problems)
    except InputError:
        read_files(Intake(settings, Declared(), problems))  # for its problems
        raise
    tables = read_files(intake)
    if not tables:
        raise InputError
    everything = _find_items(intake, tables)
    items = without(everything, settings.exclude_items, problems)
    if excluded := len(everything) - len(items):
        intake.notes.append(("", "Excluded by the study file", "items", excluded))
    if not items:
        raise InputError("`exclude_items` leaves no items. Shorten it.")
    complete = not isinstance(settings.responses, dict) or len(tables) == len(settings.responses)
    if complete and not settings.answers:
        _check_presence(intake, tables, items)
    problems += check_rules(settings, [name for table in tables.values() for name in table.header])
    scorer = Scorer(settings)
    forms: dict[str, Sitting] = {}
    for form in list(tables):
        forms.update(sittings(intake, tables.pop(form), form, everything, items, scorer))
    ranges = scorer.finish(items, problems)
    _check_size(forms)
    attendance = {name: blanks.attendance(s.points, s.items) for name, s in forms.items()}
    for name, sitting in list(forms.items()):
        if sitting.items:
            continue
        del forms[name]
        intake.notes.append((name, "Read", "people", sitting.points.shape[1]))
        intake.notes.append((name, "Left out: no responses", "people", sitting.points.shape[1]))
        intake.notes.append((name, "Analysed", "people", 0))
        if (intake.used_forms() or not forms) and not problems:
            problems.append(f"Form {quote(name)} has no responses. Check `items` and its rows.")
    if settings.omitted is None and not scorer.faults and not _sums_only(settings):
        problems += [
            doubt
            for name, s in forms.items()
            for doubt in blanks.doubts(name, s.points, s.items, attendance[name], s.file_order)
        ][:3]
    return _Checked(intake, items, ranges, forms, attendance, _group(intake, forms))


def _sums_only(settings: ResponseSettings) -> bool:
    return isinstance(settings, EquitySettings) and settings.score_columns is not None


def _find_items(intake: Intake, tables: dict[str | None, Table]) -> list[Item]:
    names = [name for table in tables.values() for name in item_names(intake, table)]
    items = intake.declared.among(names)
    if not items:
        table = next(iter(tables.values()))
        if intake.settings.answers:
            raise InputError("`answers` needs the items in order. Give an items table or `key`.")
        raise InputError(
            f"`items`: nothing in {table.name} matches {some(intake.declared.patterns)}. It has "
            f"{some(names or [name for name in table.header if name], 10)}."
        )
    if len(items) > limits.ITEMS:
        raise InputError(f"There are {len(items):,} items, over the limit of {limits.ITEMS:,}.")
    roles = {fold(name): key for name, key in intake.roles().items()}
    for item in items:
        if fold(item.column) in roles:
            raise InputError(
                f"{quote(item.column)} is both an item and in {roles[fold(item.column)]}. "
                "Remove it from one."
            )
    return with_key(items, intake.settings.key, intake.problems)


def _check_presence(intake: Intake, tables: dict[str | None, Table], items: list[Item]) -> None:
    """Every declared item must be in some file, since a misspelt one would shorten the test."""
    long = intake.settings.layout == "long"
    names = {fold(n): n for table in tables.values() for n in item_names(intake, table)}
    table = next(iter(tables.values()))
    declared = {fold(item.column) for item in items}
    if absent := [item.column for item in items if fold(item.column) not in names]:
        others = names.values() if long else (n for t in tables.values() for n in t.header)
        spare = [name for name in dict.fromkeys(others) if name and fold(name) not in declared]
        looks_long = not long and {"item", "resp"} <= set(map(fold, spare))
        intake.problems.append(
            f"{table.name if len(tables) == 1 else 'The response files'}: no "
            f"{'row' if long else 'column'} for the item {some(absent)}. "
            + (
                "If each row is one response, set `layout: long`."
                if looks_long
                else "Correct the name, or list it in `exclude_items`."
                + (f" Other names there: {some(spare)}." if spare else "")
            )
        )
    if long and (undeclared := len(set(names) - declared)):
        intake.notes.append(("", "In the file but not in the study", "items", undeclared))


def _check_size(forms: dict[str, Sitting]) -> None:
    people = sum(sitting.points.shape[1] for sitting in forms.values())
    if people > limits.PEOPLE or sum(s.points.size for s in forms.values()) > limits.CELLS:
        raise InputError(
            f"The study is over the limit of {limits.PEOPLE:,} people or {limits.CELLS:,} "
            "responses. Use a sample."
        )


def _group(intake: Intake, forms: dict[str, Sitting]) -> dict[str, pd.DataFrame]:
    frames = {name: pd.DataFrame(index=range(s.points.shape[1])) for name, s in forms.items()}
    for variable in intake.settings.groups:
        columns = {n: s.background[variable] for n, s in forms.items() if variable in s.background}
        grouping = group(variable, list(columns.values()), intake.settings, intake.problems)
        intake.notes += [("", *note) for note in grouping.notes]
        kind = pd.CategoricalDtype(grouping.groups)
        for name, codes in zip(columns, grouping.codes, strict=True):
            frames[name][variable] = pd.Categorical.from_codes(codes, dtype=kind)
    return frames


def _assemble(checked: _Checked) -> Responses:
    settings, notes = checked.intake.settings, checked.intake.notes
    forms, left_out = {}, {}
    for name in list(checked.forms):
        sitting, who = checked.forms.pop(name), checked.attendance[name]
        points, background = sitting.points, checked.background[name]
        lowest = [checked.ranges[item.name][0] for item in sitting.items]
        # A total or anchor score that is blank is unknown, never 0.
        rule = "not_given" if _sums_only(settings) else settings.omitted
        omissions, not_given = blanks.settle(points, who, lowest, rule)
        present = who.anyone()
        unscored = present & (not_given > 0) & _sums_only(settings)
        unreported = (background == NOT_REPORTED).any(axis=1).to_numpy() & present & ~unscored
        dropped = unreported & (settings.missing_background == "drop")
        keep = present & ~unscored & ~dropped
        steps = [
            ("Left out: no responses", "people", ~present),
            ("Left out: total or anchor score missing", "people", unscored),
            ("Left out: background missing", "people", dropped),
            ("Analysed", "people", keep),
            (f"Analysed with some background {NOT_REPORTED}", "people", unreported & keep),
            *((f"Absent from {s}", "people", keep & ~there) for s, there in who.present.items()),
            ("Omitted, scored 0", "responses", omissions[keep]),
            ("Not given", "responses", not_given[keep]),
        ]
        notes.append((name, "Read", "people", len(keep)))
        notes += [(name, step, unit, int(n.sum())) for step, unit, n in steps if n.any()]
        notes.append((name, "On the form", "items", len(sitting.items)))
        if not keep.any():
            raise InputError(
                f"Form {quote(name)} has nobody left once people with missing values are "
                "dropped. Set `missing_background: keep`, or check `groups` and `score_columns`."
            )
        if dropped.any():
            left_out[name] = _section_sums(points[:, dropped], who)
        forms[name] = _form(sitting, background, np.flatnonzero(keep))
    return Responses(_same_groups(forms), _item_table(checked, forms), _log(notes), left_out)


def _section_sums(points: np.ndarray, who: blanks.Attendance) -> pd.DataFrame:
    sums = {
        section: np.where(points[rows].max(axis=0) < 0, np.nan, points[rows].clip(0).sum(axis=0))
        for section, rows in who.rows.items()
    }
    return pd.DataFrame(sums).sort_values(list(sums), ignore_index=True)


def _form(sitting: Sitting, background: pd.DataFrame, people: np.ndarray) -> Form:
    people = people[_canonical_order(sitting.points, background, people)]
    scores = np.empty((len(sitting.items), len(people)), np.float32)
    for row, points in zip(scores, sitting.points, strict=True):
        row[:] = ordered = points.take(people)
        if ordered.min() < 0:
            np.putmask(row, ordered == NOT_GIVEN, np.nan)
    names = pd.Index([item.name for item in sitting.items], name="item")
    return Form(
        pd.DataFrame(scores.T, columns=names, copy=False),
        background.iloc[people].reset_index(drop=True),
    )


def _canonical_order(
    points: np.ndarray, background: pd.DataFrame, people: np.ndarray
) -> np.ndarray:
    """Sort by a hash of the responses, so that seeded steps ignore the order of the file.

    People with the same responses are ordered by their groups, each of which is known by its
    members' hashes and not by its name.
    """
    digest = np.zeros(points.shape[1], np.int64)
    for row in points:
        digest *= 6364136223846793005  # wraps around
        digest += row
    digest = pd.util.hash_array(digest[people])
    ties = np.zeros(len(people), np.uint64)
    for _, column in background.items():
        codes = column.cat.codes.to_numpy()[people]
        identity = np.zeros(len(column.cat.categories), np.uint64)
        np.add.at(identity, codes, digest)
        ties += pd.util.hash_array(identity)[codes]
    return np.lexsort((ties, digest))


def _same_groups(forms: dict[str, Form]) -> dict[str, Form]:
    """Drop the groups that nobody analysed is in, on any form."""
    for variable, column in next(iter(forms.values())).background.items():
        sizes = sum(
            np.bincount(form.background[variable].cat.codes, minlength=len(column.cat.categories))
            for form in forms.values()
        )
        if len(unused := column.cat.categories[sizes == 0]):
            for form in forms.values():
                form.background[variable] = form.background[variable].cat.remove_categories(unused)
    return forms


def _item_table(checked: _Checked, forms: dict[str, Form]) -> pd.DataFrame:
    given = {name for form in forms.values() for name in form.scores.columns.tolist()}
    items = [item for item in checked.items if item.name in given]
    lows = [checked.ranges[item.name][0] for item in items]
    for step, count in (
        ("Declared but on no form of the study", len(checked.items) - len(items)),
        ("Scored with a key", sum(bool(item.key) for item in items)),
        ("Coded from 1 or more, recounted from 0", sum(map(bool, lows))),
    ):
        if count:
            checked.intake.notes.append(("", step, "items", count))
    return pd.DataFrame(
        {
            "section": [item.section for item in items],
            "type": pd.array([item.type for item in items], dtype="str"),
            "passage": pd.array([item.passage for item in items], dtype="str"),
            "max_score": [high - low for low, high in (checked.ranges[i.name] for i in items)],
        },
        index=pd.Index([item.name for item in items], name="item"),
    )


def _log(notes: list[tuple[str, str, str, int]]) -> pd.DataFrame:
    log = pd.DataFrame(notes, columns=["form", "step", "unit", "count"])
    log["form"] = log["form"].replace("", "All forms")
    return log
