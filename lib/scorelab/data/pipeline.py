"""From tables to scored people: the one path for a study's responses and for candidates'."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from scorelab.data import limits
from scorelab.data.files.columns import Table
from scorelab.data.intake import Intake, split_forms
from scorelab.data.layouts import spell_out, widen
from scorelab.data.people.rows import people_only
from scorelab.data.people.sample_design import read_persons
from scorelab.data.raw_form import RawForm
from scorelab.data.scores import codings, sums
from scorelab.data.scores.options import check_options
from scorelab.data.scores.points import ANY_NUMBER, Answers, Scorer
from scorelab.data.scores.values import BLANK, OMITTED, keys_of
from scorelab.errors import InputError
from scorelab.names import fold, match, natural, quote, some, suggest

FEW = 5  # candidates, of whom all may have skipped an item
SMALL = 150  # people on a form, who may be too few to show a sum


def score_tables(intake: Intake, tables: dict[str | None, Table]) -> dict[str, RawForm]:
    """Each form's people, with scores in steps from 0 and every blank given its meaning.

    `tables` is emptied on the way, to free it. Faults are added to `intake.problems`.
    """
    settings, scorer, forms, answers = intake.settings, Scorer(intake), {}, {}
    for key in list(tables):
        for name, table in _wide_forms(scorer, tables.pop(key), key):
            forms[name], answers[name] = _read_form(scorer, name, table)
    cells = sum(table.size * len(answers[name]) for name, table in forms.items())
    limits.check("The study", sum(table.size for table in forms.values()), limits.PEOPLE, "people")
    limits.check("The study", cells, limits.CELLS, "responses")
    items = list({each.item.name: each.item for own in answers.values() for each in own}.values())
    if any(item.min_score == ANY_NUMBER for item in items):
        numbers = {v for seen in scorer.seen.values() for v in seen if isinstance(v, float)}
        intake.values = {value: i for i, value in enumerate([0.0, *sorted(numbers - {0})])}
        intake.ranges = {item.name: (0, 0) for item in items}
    elif not intake.saved:
        if not settings.sum_columns():
            _check_sums(scorer, answers)
        derived = bool(settings.sum_columns() or settings.task_column)
        intake.ranges, intake.unit = codings.score_ranges(scorer, items, derived)
    check_options(scorer, answers)
    codings.check_scores(scorer, intake.ranges, intake.unit)
    raws = {}
    for name, table in forms.items():
        own, place = answers[name], {column: j for j, column in enumerate(table.header)}
        points = np.array([scorer.points(each) for each in own]).reshape(-1, table.size)
        order = np.array([place.get(each.column.name, j) for j, each in enumerate(own)])
        raws[name] = RawForm(name, table, [each.item for each in own], points, order)
        read_persons(intake, raws[name])
        _check_items(intake, raws[name])
    if not (intake.problems or intake.saved or settings.lowest_score is not None):
        codings.check_coded_alike(intake, raws.values())
    on_form = {name: [item.name for item in raw.items] for name, raw in raws.items()}
    external = set() if settings.sum_columns() else settings.unscored_items(on_form)
    for raw in raws.values():
        raw.settle_blanks(intake, external)
    return raws


def _wide_forms(scorer: Scorer, table: Table, form: str | None) -> Iterator[tuple[str, Table]]:
    """Each form of a file, with a row a person and a column an item."""
    intake, settings = scorer.intake, scorer.intake.settings
    columns = {fold(name): name for name in table.columns}
    keys = {columns[at]: keys_of(i) for i in intake.items if (at := fold(i.column)) in columns}
    if settings.layout == "wide":
        table = people_only(table, keys, scorer.codes, intake.problems)
    for note in table.notes:
        intake.note(*note, form)
    named = intake.roles().keys() - {settings.response_column, settings.weight_column}
    described = filter(None, map(table.find, sorted(named)))
    intake.problems += table.broken_cells(described, settings.group_missing_codes or [])
    forms = split_forms(intake, table, form)
    if settings.layout == "long":
        yield from widen(intake, table, forms)
        return
    # An item of a large pool is blank on most forms, and is kept only for those that hold it.
    held, starts = {}, np.cumsum([0, *map(len, forms.values())])[:-1]
    order = np.concatenate([starts[:0], *forms.values()])
    for name in keys if len(forms) > 2 and not intake.saved else ():
        column = table.columns[name]
        filled = np.array([scorer.codes.get(fold(value)) != BLANK for value in column.values])
        filled[list(column.declared_missing)] = True
        held[name] = np.logical_or.reduceat(filled.take(column.codes.take(order)), starts).tolist()
    for i, (name, rows) in enumerate(forms.items()):
        own = {n: column for n, column in table.columns.items() if n not in held or held[n][i]}
        part = replace(table, columns=own)
        yield name, spell_out(intake, part if len(rows) == table.size else part.take(rows), name)


def _read_form(scorer: Scorer, form: str, table: Table) -> tuple[Table, list[Answers]]:
    """The columns that describe a form's people, and their answers to the items that it holds."""
    intake, columns = scorer.intake, {fold(name): c for name, c in table.columns.items()}
    described = {name: column for name in intake.descriptors() if (column := table.find(name))}
    people = replace(table, columns=described, spare=[])
    expected, answers = intake.saved.get(match(form, intake.saved) or "", ()), []
    for item in intake.items_on(form):
        if column := columns.get(fold(item.column)):
            each = scorer.read(item, people, column)
            if each.said or OMITTED in each.blanks.values() or item in expected:
                answers.append(each)
    return people, answers


def _check_sums(scorer: Scorer, forms: dict[str, list[Answers]]) -> None:
    """Refuse the items that add up others, and forget their scores. Small forms are pooled too."""
    samples = []
    for own in forms.values():
        if any(len(each.said) > 2 and not each.item.key for each in own):
            rows = sums.sample_rows(own[0].table.size, len(own))
            scores = [each.each(partial(scorer.score, each.item), float, rows) for each in own]
            samples.append(pd.DataFrame(np.transpose(scores), columns=[each.item for each in own]))
    if len(small := [sample for sample in samples if len(sample) < SMALL][:40]) > 1:
        samples.append(pd.concat(small).fillna(0))
    for sample in samples:
        for j, addends in sums.find_sums(sample.to_numpy().clip(0)).items():
            if scorer.seen.pop(total := sample.columns[j], None):
                scorer.intake.problems.append(
                    f"{quote(total.column)} is no item: it adds up "
                    f"{some([item.column for item in sample.columns[addends]], 3)}. List it in "
                    "`exclude_items`."
                )


def _check_items(intake: Intake, raw: RawForm) -> None:
    """A form must hold the items that the items table, or a finished study, puts on it."""
    form, held = raw.name, {item.column for item in raw.items}
    if not intake.saved:
        wanted = {item.column for on, item in intake.declared.listing if fold(on) == fold(form)}
        wanted &= {item.column for item in intake.items if held}
        remedy = "The items table puts that on it: correct the name, or the table."
    elif found := match(form, intake.saved):
        wanted = {item.column for item in intake.saved[found]}
        if extra := sorted(held - wanted):
            intake.problems.append(f"Form {quote(form)} did not hold {some(extra)} in the study.")
        for item, row in zip(raw.items, raw.points, strict=True):
            many = intake.settings.omitted != "not_given" and raw.present[item.section].sum() > FEW
            if many and (row == BLANK).all():
                held.discard(item.column)
        remedy = (
            "Export the file again, with every item's column. If everybody skipped an item, fill "
            "in 0 or one of the `omitted_codes`."
        )
    else:
        raise InputError(f"The study has no form {quote(form)}. {suggest(form, intake.saved)}")
    if lacking := sorted(wanted - held, key=natural):
        intake.problems.append(f"Form {quote(form)} has no responses to {some(lacking)}. {remedy}")
