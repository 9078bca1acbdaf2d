"""From tables to scored people: the one path for a study's responses and for candidates'."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from scorelab.data import limits
from scorelab.data.files.columns import Column, Table
from scorelab.data.intake import Intake, split_forms
from scorelab.data.layouts import merged, split_answers, widen
from scorelab.data.people.rows import people_only
from scorelab.data.raw_form import RawForm
from scorelab.data.scores import blanks, codings, options, sums
from scorelab.data.scores.points import ANY_NUMBER, Scorer
from scorelab.data.scores.values import BLANK, OMITTED, keys_of
from scorelab.errors import InputError
from scorelab.names import fold, match, quote, some, suggest

FEW = 5  # candidates, of whom all may have skipped an item
_SHORTENED = re.compile(r"^\d[.,]\d+E\+\d\d$", re.IGNORECASE | re.MULTILINE)


def score_tables(intake: Intake, tables: dict[str | None, Table]) -> dict[str, RawForm]:
    """Each form's people, with scores in steps from 0 and every blank given its meaning.

    `tables` is emptied on the way, to free it. Faults are added to `intake.problems`.
    """
    settings, problems, scorer = intake.settings, intake.problems, Scorer(intake.settings)
    forms: dict[str, RawForm] = {}
    for form in list(tables):
        forms.update(_score_file(intake, tables.pop(form), form, scorer))
    _check_size(forms)
    order = {item.column: j for j, item in enumerate(intake.items)}
    given = {item.name: item for raw in forms.values() for item in raw.items}
    items = sorted(given.values(), key=lambda item: order[item.column])
    if any(item.min_score == ANY_NUMBER for item in items):
        problems += scorer.problems()
        intake.ranges = {item.name: (0, 0) for item in items}
        for raw in forms.values():
            raw.points, raw.values = scorer.in_ranks(raw.points)
        _settle_blanks(intake, forms)
        return forms
    if intake.saved:
        _check_saved_forms(intake, forms)
        codings.check_ranges(scorer, items, intake.ranges, intake.unit)
    else:
        _check_listing(intake, forms)
        derived = bool(settings.sum_columns() or settings.task_column)
        intake.ranges, intake.unit = codings.score_ranges(scorer, items, problems, derived)
    problems += options.check_keys(scorer, items, forms, bool(intake.saved)) or scorer.problems()
    most = max((high for _, high in intake.ranges.values()), default=1)
    for raw in forms.values():
        raw.points = scorer.in_steps(raw.points, intake.unit, most)
    if not problems and not intake.saved and settings.lowest_score is None:
        problems += codings.coded_from_one(forms, intake.unit)
    for raw in forms.values():
        raw.count_from_zero(intake.ranges)
    _settle_blanks(intake, forms)
    return forms


def note_blanks(intake: Intake, form: str, raw: RawForm, people: np.ndarray, fewest: int) -> None:
    """Log these people's absences and, unless they are under `fewest`, their blanks."""
    for section, present in raw.present.items():
        intake.note(f"Absent from {section}", "people", (people & ~present).sum(), form)
    if people.sum() >= fewest:
        intake.note("Omitted, scored 0", "responses", raw.omissions[people].sum(), form)
        intake.note("Not given", "responses", raw.not_given[people].sum(), form)


def _score_file(
    intake: Intake, table: Table, form: str | None, scorer: Scorer
) -> Iterator[tuple[str, RawForm]]:
    settings = intake.settings
    columns = {fold(name): name for name in table.columns}
    keys = {columns[at]: keys_of(i) for i in intake.items if (at := fold(i.column)) in columns}
    if settings.layout == "wide":
        table = people_only(table, keys, scorer.codes, intake.problems)
    for note in table.notes:
        intake.note(*note, form)
    named = intake.roles().keys() - {settings.response_column, settings.weight_column}
    described = filter(None, map(table.find, sorted(named)))
    intake.problems += table.broken_cells(described, settings.group_missing_codes or [])
    _check_digits(intake, table)
    forms = split_forms(intake, table, form)
    if settings.layout == "long":
        for name, wide in widen(intake, table, forms):
            yield from _score(intake, wide, {name: np.arange(wide.size)}, scorer)
        return
    if settings.id_column and (person := table.find(settings.id_column)):
        _check_identifiers(intake, table, merged(person, match_case=True), forms)
    reused = len({item.column for item in intake.items}) < len(intake.items)
    if not (settings.answers or settings.same_people() or reused):
        yield from _score(intake, table, forms, scorer)
        return
    for name, rows in forms.items():
        part = _spell_out(intake, table.take(rows), name)
        yield from _score(intake, part, {name: np.arange(part.size)}, scorer)


def _check_digits(intake: Intake, table: Table) -> None:
    """A spreadsheet saves a long number as 1.23457E+15, which many people or schools then share."""
    for name in (intake.settings.person_column, *intake.settings.cluster_columns):
        if name and (column := table.find(name)):
            text = "\n".join(column.values)
            if "+" in text and (shortened := _SHORTENED.search(text)):
                intake.problems.append(
                    f"{table.name}: {quote(name)} holds {quote(shortened[0])}, a number that has "
                    "lost digits. Export the file again, with that column as text."
                )


def _check_identifiers(
    intake: Intake, table: Table, person: Column, forms: dict[str, np.ndarray]
) -> None:
    unnamed = [0, *(person.values.index(text) for text in ("NA", ".") if text in person.values)]
    for rows in forms.values():
        codes = np.sort(person.codes[rows])
        if (twice := np.setdiff1d(codes[1:][codes[1:] == codes[:-1]], unnamed)).size:
            first, second = rows[person.codes[rows] == twice[0]][:2]
            intake.problems.append(
                f"{table.name}: person {quote(person.values[twice[0]])} is on one form twice "
                f"({table.place(first)} and {table.place(second)}). Keep one row. If people sit "
                "more than once, name this column in `cluster_column`, not in `id_column`."
            )
            return


def _spell_out(intake: Intake, part: Table, form: str) -> Table:
    """One form's rows, with its answer strings, if any, split into items."""
    items = intake.everything
    if listing := intake.declared.listing:
        items = [item for on, item in listing if not on or match(form, [on])]
    columns = dict(part.columns)
    for section, name in intake.answer_columns().items():
        own = [item for item in items if not section or fold(item.section) == fold(section)]
        if not own:
            sections = some(list(dict.fromkeys(item.section for item in items))) or "none"
            intake.problems.append(
                f"`answers`: the items table has no items for {quote(name)} on form "
                f"{quote(form)}. Check its `form` column, and its sections ({sections})."
            )
        elif column := part.find(name):
            columns |= split_answers(column, own, placer(part), intake.problems)
    return replace(part, columns=columns)


def _score(
    intake: Intake, table: Table, forms: dict[str, np.ndarray], scorer: Scorer
) -> Iterator[tuple[str, RawForm]]:
    if not forms:
        return
    found = {fold(name): (i, column) for i, (name, column) in enumerate(table.columns.items())}
    here = [item for item in intake.items_on(next(iter(forms))) if fold(item.column) in found]
    columns = [(item, found[fold(item.column)][1]) for item in here]
    described = {name: column for name in intake.descriptors() if (column := table.find(name))}
    rows = np.concatenate(list(forms.values()))
    if len(rows) < table.size:  # what people on other forms hold does not matter
        rows = np.sort(rows)
        columns = [(item, column.take(rows)) for item, column in columns]
        within = {form: np.searchsorted(rows, own) for form, own in forms.items()}
        place = placer(table, rows)
    else:
        within, place = forms, placer(table)
    # An item of a large pool is blank on most forms, and is kept only for those that hold it.
    starts = np.cumsum([0, *map(len, within.values())])
    order = np.concatenate(list(within.values())) if len(forms) > 1 else slice(None)
    held: list[dict[int, np.ndarray]] = [{} for _ in forms]
    expected = [set(intake.saved.get(match(form, intake.saved) or "", ())) for form in forms]
    sample, sampled, keyed = sums.sample_rows(len(rows), len(here)), [], []
    for j, (item, column) in enumerate(columns):
        points = scorer.score(item, column, place)
        if item.key:
            keyed.append((item, column, points))
            sampled.append((points[sample] > 0) * (item.max_score or 1.0))
        else:
            sampled.append(sums.numbers(column.take(sample), scorer.codes))
        points = points[order]
        on_form = np.logical_or.reduceat((points >= 0) | (points == OMITTED), starts[:-1])
        if intake.saved:
            on_form |= [item in own for own in expected]
        for k in np.flatnonzero(on_form):
            held[k][j] = points[starts[k] : starts[k + 1]].copy()
    options.check_answers(scorer, keyed, place)
    if here and not intake.saved and not intake.settings.sum_columns():
        for j, addends in sums.find_sums(np.transpose(sampled)).items():
            scorer.forget(here[j])
            intake.problems.append(
                f"{table.name}: {quote(here[j].column)} is no item: it adds up "
                f"{some([here[k].column for k in addends], 3)}. List it in `exclude_items`."
            )
    for (form, own), parts in zip(forms.items(), held, strict=True):
        items = [here[j] for j in parts]
        file_order = np.array([found[fold(item.column)][0] for item in items])
        kind = np.result_type(np.int8, *{part.dtype for part in parts.values()})
        points = np.empty((len(parts), len(own)), kind)
        for row, j in zip(points, list(parts), strict=True):
            row[:] = parts.pop(j)
        others = {name: column.take(own) for name, column in described.items()}
        in_file = own if table.rows is None else table.rows[own]
        yield form, RawForm(items, points, others, file_order, in_file, placer(table, own))


def placer(table: Table, rows: np.ndarray | None = None) -> Callable[[int], str]:
    file, place = table.name, table.place  # not the table, whose columns can then be freed
    return lambda i: f"{file}, {place(i if rows is None else rows[i])}"


def _check_size(forms: dict[str, RawForm]) -> None:
    people = sum(len(raw.rows) for raw in forms.values())
    if people > limits.PEOPLE or sum(raw.points.size for raw in forms.values()) > limits.CELLS:
        raise InputError(
            f"The study is over the limit of {limits.PEOPLE:,} people or {limits.CELLS:,} "
            "responses. Use a sample."
        )


def _check_listing(intake: Intake, forms: dict[str, RawForm]) -> None:
    """An item that the items table puts on a form must have responses there."""
    listed: dict[str, set[str]] = {}
    for form, item in intake.declared.listing:
        listed.setdefault(fold(form), set()).add(item.name)
    for form, raw in forms.items():
        lacking = listed.get(fold(form), set()) - {item.column for item in raw.items}
        if raw.items and (names := [item.name for item in intake.items if item.name in lacking]):
            intake.problems.append(
                f"Form {quote(form)} has no responses to {some(names)}, though the items table "
                "puts that on it. Correct the name, or the table."
            )


def _check_saved_forms(intake: Intake, forms: dict[str, RawForm]) -> None:
    """Candidates must have been given the items of one of the study's forms, and no others."""
    for form, raw in forms.items():
        if (found := match(form, intake.saved)) is None:
            intake.problems.append(
                f"The study has no form {quote(form)}. {suggest(form, intake.saved)}"
            )
            return
        if lacking := set(intake.saved[found]) - set(raw.items):
            fault = f"has no column for the item {some(sorted(i.column for i in lacking))}. Add it."
        elif extra := set(raw.items) - set(intake.saved[found]):
            fault = f"did not hold {some(sorted(i.column for i in extra))} in the study."
        elif empty := [
            item.column
            for item, row in zip(raw.items, raw.points, strict=True)
            if raw.present[item.section].sum() > FEW and (row == BLANK).all()
            if intake.settings.omitted != "not_given"
        ]:
            fault = (
                f"has no responses at all to {some(empty)}. Export the file again; or fill in 0, "
                "or one of the `omitted_codes`, if everybody skipped them."
            )
        else:
            continue
        intake.problems.append(f"Form {quote(form)} {fault}")


def _settle_blanks(intake: Intake, forms: dict[str, RawForm]) -> None:
    settings, doubts = intake.settings, []
    on_form = {name: [item.name for item in raw.items] for name, raw in forms.items()}
    anchors, omitted = settings.unscored_items(on_form), settings.omitted
    if settings.sum_columns():  # A total or anchor score that is blank is unknown, never 0.
        anchors, omitted = set(), "not_given"
    for name, raw in forms.items():
        step = "Sat only a section or only its external anchor, so absent from it"
        intake.note(step, "people", blanks.void_halves(raw, anchors), name)
        if settings.zeros == "absent":
            blanks.void_zeros(raw)
        for section, count in raw.zeros.items():
            intake.note(f"Scored 0 throughout {section}, so absent from it", "people", count, name)
        few = intake.saved and (intake.problems or len(raw.rows) < blanks.BLOCK_PEOPLE)
        if omitted is None and raw.items and not few:
            doubts += blanks.doubts(name, raw, intake.declared.places(raw.items, name))
        raw.settle_blanks(omitted)
    intake.problems += doubts[:3]
