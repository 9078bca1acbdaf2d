"""A file with a row for each rating, turned into one row a person.

Each criterion of each task becomes an item, whose passage is the task and whose type is the
criterion. Its score is the mean of the raters' marks. Objective items stand beside these, either
as columns of their own or as tasks that have no rater.
"""

from collections import Counter
from dataclasses import replace
from functools import partial
from zlib import crc32

import numpy as np
import pandas as pd

from scorelab.data import limits
from scorelab.data.files.columns import Column, Table
from scorelab.data.intake import Intake, by_person, item_names, split_forms
from scorelab.data.items import Declared, Item, without
from scorelab.data.people import identities
from scorelab.data.scoring import Scorer, check_scores, score_ranges, unit_of
from scorelab.errors import InputError
from scorelab.names import BLANKS, fold, match, natural, quote, some, usual_spellings
from scorelab.responses import MIN_GROUP

MOST_EXACT = 4  # raters of a script, whose mean sets the step of all marks
_SCRIPT = ["form", "person", "task"]


def widen_ratings(intake: Intake, tables: dict[str | None, Table]) -> dict[str | None, Table]:
    """Each form as a wide table. `intake` gains the items of each task, and the single marks.

    Those marks include the file's other forms, which help to tell how each rater marks.
    """
    settings = intake.settings
    forms: dict[str, Table] = {}
    used: list[str] = []
    for key, table in tables.items():
        while table.notes:
            intake.note(*table.notes.pop(0), key)
        parts = split_forms(intake, table, key)
        used += parts
        named = filter(None, map(table.find, [settings.task_column or "", *settings.rater_columns]))
        intake.problems += table.broken_cells(named)
        if not key and settings.used_forms() and table.find(settings.form_column or ""):
            labels = _labels({"": table}, settings.form_column or "")
            rest = labels.drop(np.concatenate([[], *parts.values()]))
            parts |= {form: np.array(at) for form, at in rest.groupby(rest).groups.items() if form}
        forms |= {form: table.take(rows) for form, rows in parts.items()}
    intake.refuse()
    rows = _who_marked(intake, forms)
    everything, items = intake.everything, intake.items
    if not intake.saved:
        everything = _task_items(intake, forms, rows)
        tasks = {None, *rows.loc[rows["form"].isin(used), "task"].unique()}
        intake.declared = Declared([item for item in everything if item.task in tasks])
        items = without(everything, settings.exclude_items, [])
    known = {fold(item.task) for item in everything if item.task}
    strays = rows["task"].map(lambda task: fold(task) not in known, na_action="ignore").ne(False)
    for item in {item.criterion: item for item in everything if item.task}.values():
        given = _given(intake, forms, rows, item)
        _refuse_rows(forms, given[strays[given.index]], "has marks, but no task of the study")
    cells = _cells(intake, forms, rows, items)
    marks = cells[cells["rated"] & cells["points"].notna()]
    _refuse_rows(forms, marks[marks["rater"].isna()], "has marks, but no rater")
    if len(marks):
        marks = marks.assign(points=marks["points"].mask(marks["reverse"], -marks["points"]))
        intake.ratings = marks.drop(columns=["row", "person", "rated", "j", "code", "reverse"])
    again = rows[rows["rescored"] & rows["form"].isin(used)].drop_duplicates(_SCRIPT)
    intake.note("Rescored, which changes no mark", "scripts", len(again))
    cells = cells[cells["form"].isin(used) & ~cells["rescored"]]
    return _widen(intake, {form: forms[form] for form in used}, cells, items)


def zeros_known(intake: Intake) -> bool:
    """Whether scores of 0 need no question: the study says, or named raters gave every mark."""
    rated = all(item.task and item.passage == item.task for item in intake.items)
    return intake.settings.zeros is not None or rated


def _labels(forms: dict[str, Table], name: str) -> pd.Series:
    """A column of all forms, with each name in its usual spelling."""
    columns = filter(None, (table.find(name) for table in forms.values()))
    cells = pd.concat(pd.Series(c.shown())[c.codes] for c in columns).reset_index(drop=True)
    usual = usual_spellings(cells.value_counts().to_dict())
    return cells.astype("category").map(lambda label: usual[fold(label)])


def _refuse_rows(forms: dict[str, Table], rows: pd.DataFrame, fault: str) -> None:
    if len(rows):
        table = forms[rows["form"].iloc[0]]
        place = f"{table.name}, {table.place(rows['row'].iloc[0])}"
        raise InputError(f"{place} {fault}. Correct or remove it ({len(rows):,} such in all).")


def _who_marked(intake: Intake, forms: dict[str, Table]) -> pd.DataFrame:
    """For each row: its form, person, task and rater, and whether it is a rescoring."""
    settings, parts = intake.settings, []
    for form, table in forms.items():
        person = table.find(settings.id_column or "")
        assert person is not None
        texts = pd.Series(person.values).str.normalize("NFKC").str.strip()
        plain = identities(replace(person, values=texts.tolist()))
        blank = texts.str.lower().isin(BLANKS).to_numpy()[person.codes]
        own = {"form": form, "person": pd.factorize(person.codes)[0], "id": identities(person)}
        parts.append(pd.DataFrame(own | {"plain": plain, "blank": blank}))
    rows = pd.concat(parts).reset_index(names="row")
    _refuse_rows(forms, rows[rows.pop("blank")], f"has no {quote(settings.id_column or '')}")
    twins = rows["person"] != rows.groupby(["form", rows.pop("plain")])["person"].transform("first")
    _refuse_rows(forms, rows[twins], "has an identifier that another row writes in another way")
    task = _labels(forms, settings.task_column or "")
    rater, *sessions = (_labels(forms, name) for name in settings.rater_columns)
    task = task.mask(task.map(fold).isin(BLANKS))
    signed = task[~rater.map(fold).isin(BLANKS)].dropna().unique()
    rows["rated"] = task.isin(signed)  # in such tasks, a rater NA may be someone's initials
    rater = rater.where(rows["rated"] & (rater != ""))
    rater = rater.str.cat(sessions, " ").str.strip() if sessions else rater
    limits.check("The file", rater.nunique(), limits.RATERS, "raters", "Check `rater_column`.")
    limits.check("The file", task.nunique(), limits.ITEMS, "tasks", "Check `task_column`.")
    for name, labels in (("form", rows["form"]), ("task", task), ("rater", rater)):
        order = sorted(labels.dropna().unique(), key=natural)
        rows[name] = labels.astype("category").cat.set_categories(order)
    return rows.assign(rescored=_rescored(intake, rows))


def _rescored(intake: Intake, rows: pd.DataFrame) -> pd.Series:
    """The ratings of a form's scripts by raters of the new form who had no part in its marking.

    There, such a rater only ever followed one who did not mark the new form. A finished study has
    settled who they are.
    """
    script, by_rater = [rows[key] for key in _SCRIPT], rows.groupby(["form", "rater"])
    checksums = [crc32(repr((fold(f), fold(r))).encode()) for f, r in by_rater.size().index]
    who = by_rater.ngroup().map(dict(enumerate(checksums)))
    if not intake.saved:
        new = rows["form"] == (intake.settings.used_forms() or [""])[0]
        visiting = rows["rater"].isin(rows.loc[new, "rater"].dropna().unique()) & ~new
        led = visiting.groupby(script).transform("all").eq(True)
        intake.rescorers = sorted(map(int, set(who[visiting]) - set(who[led])))
    visiting = who.isin(intake.rescorers)
    return visiting & visiting.groupby(script).transform("all").eq(False)


def _task_items(intake: Intake, forms: dict[str, Table], rows: pd.DataFrame) -> list[Item]:
    """The study's items. A row of the items table names a criterion, an item or a task."""
    names = {name for table in forms.values() for name in item_names(intake, table)}
    listed, columns = intake.declared.among(names), set(map(fold, names))
    spare = {fold(item.name): item for item in listed if fold(item.name) not in columns}
    of_task = {task: spare.get(fold(task)) for task in rows["task"].cat.categories}
    criteria: dict[str, list[Item]] = {task: [] for task in of_task}
    items, rated = [], set(rows.loc[rows["rated"], "task"].unique())
    for item in listed:
        given = _given(intake, forms, rows, item)
        if len(given) and not _objective(given):
            for task in given["task"].dropna().unique():
                criteria[task].append(item)
        elif item not in of_task.values():
            items.append(item)
    for task, own in criteria.items():
        row = of_task[task]
        sections = [(each.section, *each.also) for each in ([row] if row else own)]
        for criterion in own:
            name = task if len(own) == 1 else f"{task}_{criterion.name}"
            item = replace(criterion, name=name, column=name, task=task, criterion=criterion.name)
            if shared := [s for s in sections[0] if all(s in each for each in sections)]:
                item = replace(item, section=shared[0], also=tuple(shared[1:]))
            if row and len(own) == 1:
                item = replace(item, type=row.type, passage=row.passage, key=row.key)
                item = replace(item, max_score=row.max_score or item.max_score)
            if task in rated:
                item = replace(item, passage=task, type=item.type or criterion.name)
            items.append(item)
    if not items:
        raise InputError(
            "`items` names no column that holds marks. Give each criterion a row too, even if it "
            "is the only one. It may have any section, since a task's own row decides."
        )
    if twice := [name for name, n in Counter(fold(i.name) for i in items).items() if n > 1]:
        raise InputError(f"Two items would be named {some(twice)}. Rename the task or the column.")
    return items


def _given(intake: Intake, forms: dict[str, Table], rows: pd.DataFrame, item: Item) -> pd.DataFrame:
    """The rows that have a `response` in an item's column."""
    scorer, responses = Scorer(intake), []
    for table in forms.values():
        column = table.find(item.criterion or item.column) or _blank("", table.size)
        read = (scorer.response(item, column, code) for code in range(len(column.values)))
        responses.append(np.array([None if isinstance(v, int) else v for v in read])[column.codes])
    return rows.assign(response=np.concatenate(responses)).dropna(subset="response")


def _blank(name: str, size: int) -> Column:
    return Column(name, np.zeros(size, int), [""])


def _objective(given: pd.DataFrame) -> bool:
    """Whether a column belongs to no task: it has rows of its own, or is copied onto them all."""
    if given["task"].isna().mean() > 0.5:
        return True
    people = given.groupby(["form", "person"])[["task", "response"]].nunique()
    return bool((people["task"] > 1).sum() >= MIN_GROUP and people["response"].max() == 1)


def _cells(
    intake: Intake, forms: dict[str, Table], rows: pd.DataFrame, items: list[Item]
) -> pd.DataFrame:
    """A row for each cell that holds something, with its item, its `code` and any `points`.

    Marks are checked one by one here, since their mean could hide a fault.
    """
    scorer, parts = Scorer(intake), [rows[:0].assign(j=0, code=0, points=0.0)]
    for form, own in rows.groupby("form"):
        table, groups = forms[form], own.groupby("task").indices
        by_task = {fold(task): at for task, at in groups.items()}
        for j, item in enumerate(items):
            at = by_task.get(fold(item.task)) if item.task else np.arange(table.size)
            if at is not None and (column := table.find(item.criterion or item.column)):
                at = at[column.codes[at] > 0]
                answers = scorer.read(item, replace(table, columns={}).take(at), column.take(at))
                points = answers.each(partial(scorer.score, item), float)
                points[points < 0] = np.nan
                given = own.iloc[at].assign(j=j, code=column.codes[at], points=points)
                parts.append(given if item.task else given.assign(rated=False, rescored=False))
    ranges, unit = (intake.ranges, intake.unit) if intake.saved else score_ranges(scorer, items)
    check_scores(scorer, ranges, unit)
    intake.refuse()
    about = pd.DataFrame(items).rename(columns={"name": "item"})[["item", "section", "reverse"]]
    about = about.astype({"item": "category", "section": "category"})
    about["top"] = [np.ptp(ranges[item.name]) * unit or 1 for item in items]
    return pd.concat(parts, ignore_index=True).join(about, on="j")


def _widen(
    intake: Intake, forms: dict[str, Table], cells: pd.DataFrame, items: list[Item]
) -> dict[str | None, Table]:
    """Each rated item's column holds the raters' mean, and any other the one response."""
    keys, scored = ["form", "item", "person"], cells[cells["points"].notna()]
    answers = scored[~scored["rated"]].drop_duplicates([*keys, "points"])
    _refuse_rows(forms, answers[answers.duplicated(keys)], "gives a second answer, with no rater")
    marks = scored[scored["rated"]].groupby([*keys, "rater"])["points"].mean()
    scripts = marks.groupby(keys).agg(["mean", "size"])
    step = intake.unit
    if not intake.saved:
        usual = scripts["size"].where(scripts["size"].between(2, MOST_EXACT)).mode()
        step = unit_of(scored["points"][scored["rated"]].unique()) / min(usual, default=1)
    steps = (scripts["mean"] / step).round(6)
    rounded = np.count_nonzero(steps % 1)
    intake.note(f"Means of ratings rounded to steps of {step:.3g}", "responses", rounded)
    cells = cells.sort_values("points").drop_duplicates(keys).join(steps.round(), on=keys)
    wide: dict[str | None, Table] = {form: by_person(intake, t)[0] for form, t in forms.items()}
    for form, table in forms.items():  # Every candidate may have missed an item of the study's.
        for item in intake.saved.get(match(form, intake.saved) or "", ()):
            if table.find(item.criterion or item.column):
                wide[form].columns[item.column] = _blank(item.column, wide[form].size)
    for (form, j), own in cells.groupby(["form", "j"]):
        name, column = items[j].column, forms[form].find(items[j].criterion or items[j].column)
        assert column is not None
        which, means = pd.factorize(own["mean"])
        codes = np.zeros(wide[form].size, np.int32)
        codes[own["person"]] = np.where(which < 0, own["code"], len(column.values) + which)
        values = [*column.values, *(f"{mean * step:.6f}" for mean in means)]
        wide[form].columns[name] = replace(column, name=name, codes=codes, values=values)
    return wide
