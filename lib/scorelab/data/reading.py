"""From tables to scored people, by one path for a study's responses and for candidates'."""

import zlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from scorelab.data import limits, scoring
from scorelab.data.files.columns import Table
from scorelab.data.groups import NOT_REPORTED, read_groups
from scorelab.data.intake import Intake, choose_items, read_files, spell_out, split_forms, widen
from scorelab.data.items import Item, declare, keys_of
from scorelab.data.people import BLANK, NOT_GIVEN, OMITTED, RawForm, match_people
from scorelab.data.ratings import widen_ratings, zeros_known
from scorelab.data.scoring import Answers, Scorer
from scorelab.data.settings import ResponseSettings
from scorelab.data.summaries import find_sums, people_only, sample_rows
from scorelab.errors import InputError
from scorelab.names import fold, match, natural, quote, some, suggest
from scorelab.prose import listed
from scorelab.responses import MIN_GROUP, Form, Responses

_DROPPED = "background missing"
_MIXER = 6364136223846793005
FEW = 5  # candidates, of whom all may have skipped an item
SMALL = 150  # people on a form, who may be too few to show a sum
# What cells mean. The study file that is given with the candidates may add to these.
MEANINGS = ("missing_codes", "omitted_codes", "not_given_codes", "omitted", "zeros", "match_case")
SHAPE = (
    *("layout", "id_column", "form_column", "item_column", "response_column", "answers"),
    *("task_column", "rater_column"),
)


def read_responses(settings: ResponseSettings) -> Responses:
    """The forms that a study uses: scored, recoded, and in an order that ignores the file's.

    Raises `InputError` with every problem that it finds.

    >>> from scorelab.data import settings_from
    >>> answers = pd.DataFrame({"Q1": [1, 0, 1], "Q2": [2, 1, None]})
    >>> read_responses(settings_from("subscore_structure", {"responses": answers, "items": "Q*"}))
    Responses(3 people, 1 form, 2 items)
    """
    intake = Intake(settings)
    try:
        raws = _score(intake)
        everybody = read_groups(intake, raws.values())
    except InputError as error:
        intake.problems += error.problems
    intake.refuse(*settings.other_problems())
    backgrounds = _who_stays(intake, raws, everybody)
    raws = {name: raws[name] for name in backgrounds}
    items = _name_items(intake, raws)
    layout = layout_of(intake, items, raws)
    left_out = {name: _section_sums(raw) for name, raw in raws.items() if raw.left[_DROPPED].any()}
    forms = {name: _form(intake, raws.pop(name), own) for name, own in backgrounds.items()}
    if weights := [form.weights for form in forms.values() if form.weights is not None]:
        joined = np.concatenate(weights)
        mean = (joined / len(joined)).sum()
        for each in weights:
            each /= mean
    lowest = settings.lowest_score or 0
    read = Responses(
        forms,
        _item_table(intake, items),
        left_out=left_out,
        unit=intake.unit,
        sections={item.name: item.section for item in intake.items},
        declared_points={
            item.name: item.max_score - (lowest if item.min_score is None else item.min_score)
            for item in intake.items
            if item.max_score
        },
        layout=layout,
        options=pd.DataFrame(intake.options, columns=["variable", "option", "group"]),
        no_passages=settings.passages == "none",
        blanks_declared=settings.omitted is not None,
        zeros_declared=zeros_known(intake),
        ratings=intake.ratings,
        settings=settings,
    )
    if clusters := [form.clusters for form in forms.values() if form.clusters is not None]:
        if (count := len(pd.unique(np.concatenate(clusters)))) == 1:
            raise InputError(
                f"`cluster_column`: everybody has the same {some(settings.cluster_columns)}, which "
                "gives no standard error. Name the school or centre, or remove the key."
            )
        intake.note("Sampled in", "clusters", count)
    intake.note("On more than one form", "identifiers", read.recurring)
    return replace(read, log=intake.log())


def read_scale(settings: Any, responses: Responses | None = None) -> pd.DataFrame | None:
    """The study's raw-to-scale tables, if it has any. `plan` checks them against `responses`."""
    return settings.read_scale()


def _score(intake: Intake) -> dict[str, RawForm]:
    """Each form's scores and sampling design."""
    settings = intake.settings
    intake.declared = declare(settings, intake.problems)
    if not (tables := read_files(intake)):
        raise InputError
    if settings.task_column:
        tables = widen_ratings(intake, tables)
    choose_items(intake, tables)
    columns = settings.group_columns + [name for t in tables.values() for name in t.header]
    intake.problems += [
        f"`collapse: {variable}` names no column. {suggest(variable, settings.group_columns)}"
        for variable in settings.collapse
        if match(variable, columns) is None
    ]
    raws = score_tables(intake, tables)
    for raw in raws.values():
        raw.leave_out("no responses", ~np.any(list(raw.present.values()), axis=0))
    if settings.same_people():
        match_people(intake, list(raws.values()))
    for raw in raws.values():
        for section, at in raw.sections.items() if settings.sum_columns() else ():
            gaps = (raw.points[at] == NOT_GIVEN).any(axis=0) & raw.present[section]
            raw.leave_out("total or anchor score missing", gaps)
        raw.read_clusters()
        raw.read_weights()
    return raws


def _name_items(intake: Intake, raws: dict[str, RawForm]) -> list[Item]:
    """The items that are on some form, in order. Only a column of two has its form's name too."""
    order = {item.column: j for j, item in enumerate(intake.items)}
    given = {item.name: item for raw in raws.values() for item in raw.items}
    if intake.settings.same_people() and not intake.settings.sum_columns():
        uses = Counter(item.column for item in given.values())
        given |= {n: replace(i, name=i.column) for n, i in given.items() if uses[i.column] == 1}
        intake.ranges = {given[name].name: ends for name, ends in intake.ranges.items()}
        for raw in raws.values():
            raw.items = [given[item.name] for item in raw.items]
    return sorted(given.values(), key=lambda item: order[item.column])


def _who_stays(
    intake: Intake, raws: dict[str, RawForm], everybody: pd.DataFrame
) -> dict[str, pd.DataFrame]:
    """Log who is analysed, and give each form's people only the groups that any of them is in."""
    ends = np.cumsum([0, *(raw.table.size for raw in raws.values())])
    spans = dict(zip(raws, map(slice, ends, ends[1:]), strict=True))
    unreported = (everybody == NOT_REPORTED).any(axis=1).to_numpy(bool)
    for form, raw in raws.items():
        lacking = unreported[spans[form]]
        raw.leave_out(_DROPPED, lacking & (intake.settings.missing_background == "drop"))
        raw.note("Read", "people", raw.table.size)
        for reason, people in raw.left.items():
            raw.note(f"Left out: {reason}", "people", people.sum())
        if not raw.kept.any():
            del spans[form]
            if spans and not intake.settings.used_forms():
                continue
            reasons = (f"{why} ({n.sum():,})" for why, n in raw.left.items() if n.any())
            raise InputError(
                f"Form {quote(form)} has nobody left, for {listed(reasons)}. Check `items` and its "
                "rows, or `groups` and `missing_background`."
            )
        raw.note("Analysed", "people", raw.kept.sum())
        step = f"Analysed with some background {NOT_REPORTED}"
        raw.note(step, "people", (raw.kept & lacking).sum())
        raw.note_blanks(MIN_GROUP)
        raw.note("On the form", "items", len(raw.items))
    kept = np.concatenate([raw.kept for raw in raws.values()])
    for variable, column in everybody.items():
        sizes = column[kept].value_counts(sort=False)
        everybody[variable] = column.cat.set_categories(list(sizes.index[sizes > 0]))
    return {form: everybody[span] for form, span in spans.items()}


def _section_sums(raw: RawForm) -> pd.DataFrame:
    points = raw.points.compress(raw.left[_DROPPED], axis=1)
    sums = pd.DataFrame({s: points[at].clip(0).sum(axis=0) for s, at in raw.sections.items()})
    sat = pd.DataFrame(raw.present)[raw.left[_DROPPED]].to_numpy()
    return sums.astype(float).where(sat).sort_values(list(sums), ignore_index=True)


def _form(intake: Intake, raw: RawForm, background: pd.DataFrame) -> Form:
    people = _canonical_order(raw, background)
    scores, omitted = raw.scores(people)
    return Form(
        scores,
        background.iloc[people].reset_index(drop=True),
        omitted if omitted.any() else None,
        positions=intake.declared.places(raw.items, raw.name) if intake.declared.listing else None,
        zeros=raw.zeros,
        **{name: each[people] for name, each in raw.design.items()},
    )


def _canonical_order(raw: RawForm, background: pd.DataFrame) -> np.ndarray:
    """Those kept, by a hash of their responses, so that seeded steps ignore the file's order.

    People with the same scores are ordered by their groups, each of which is known by its
    members' hashes and not by its name, and then by all else that can tell them apart.
    """
    people, (digest, blanks) = np.flatnonzero(raw.kept), np.zeros((2, raw.table.size), np.int64)
    for row, lowest in zip(raw.points, raw.points.min(axis=1), strict=True):
        digest *= _MIXER  # wraps around
        digest += row
        if lowest < 0 and (omitted := row == OMITTED).any():
            digest -= omitted * np.int8(OMITTED)
            blanks *= _MIXER
            blanks += omitted
    digest = pd.util.hash_array(digest[people])
    ties = np.zeros(len(people), np.uint64)
    for _, column in background.items():
        codes = column.array.codes[people]
        identity = np.zeros(len(column.array.categories), np.uint64)
        np.add.at(identity, codes, digest)
        ties += pd.util.hash_array(identity)[codes]
    rest = [each[people] for each in (*raw.design.values(), blanks)]
    return people[np.lexsort((*rest, ties, digest))]


def _item_table(intake: Intake, items: list[Item]) -> pd.DataFrame:
    lows, highs = np.array([intake.ranges[item.name] for item in items]).T
    unused = len(intake.items) - len({item.column for item in items})
    intake.note("Declared but on no form of the study", "items", unused)
    if intake.unit != 1:
        intake.note(f"Counted in steps of {intake.unit:.3g} points", "items", len(items))
    intake.note("Reversed", "items", sum(item.reverse for item in items))
    intake.note("Scored with a key", "items", sum(bool(item.key) for item in items))
    intake.note("Coded from 1 or more, recounted from 0", "items", np.count_nonzero(lows))
    table = pd.DataFrame(map(vars, items), pd.Index([item.name for item in items], name="item"))
    table = table.assign(max_score=highs - lows, position=intake.declared.places(items))
    columns = ["section", "type", "passage", "max_score", "position", "reverse", "also"]
    return table[columns].astype({"type": "str", "passage": "str"})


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
    if any(item.min_score == scoring.ANY_NUMBER for item in items):
        numbers = {v for seen in scorer.seen.values() for v in seen if isinstance(v, float)}
        intake.values = {value: i for i, value in enumerate([0.0, *sorted(numbers - {0})])}
        intake.ranges = {item.name: (0, 0) for item in items}
    elif not intake.saved:
        if not settings.sum_columns():
            _check_sums(scorer, answers)
        derived = bool(settings.sum_columns() or settings.task_column)
        intake.ranges, intake.unit = scoring.score_ranges(scorer, items, derived)
    scoring.check_options(scorer, answers)
    scoring.check_scores(scorer, intake.ranges, intake.unit)
    raws = {}
    for name, table in forms.items():
        own, place = answers[name], {column: j for j, column in enumerate(table.header)}
        points = np.array([scorer.points(each) for each in own]).reshape(-1, table.size)
        order = np.array([place.get(each.column.name, j) for j, each in enumerate(own)])
        raws[name] = RawForm(intake, name, table, [each.item for each in own], points, order)
        raws[name].read_persons()
        _check_items(intake, raws[name])
    if not (intake.problems or intake.saved or settings.lowest_score is not None):
        scoring.check_coded_alike(intake, raws.values())
    on_form = {name: [item.name for item in raw.items] for name, raw in raws.items()}
    external = set() if settings.sum_columns() else settings.unscored_items(on_form)
    for raw in raws.values():
        raw.settle_blanks(external)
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
            rows = sample_rows(own[0].table.size, len(own))
            scores = [each.each(partial(scorer.score, each.item), float, rows) for each in own]
            samples.append(pd.DataFrame(np.transpose(scores), columns=[each.item for each in own]))
    if len(small := [sample for sample in samples if len(sample) < SMALL][:40]) > 1:
        samples.append(pd.concat(small).fillna(0))
    for sample in samples:
        for j, addends in find_sums(sample.to_numpy().clip(0)).items():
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
            problem = f"Form {quote(form)} did not hold {some(extra)} in the study."
            intake.problems.append(f"{problem} Give a person's other form a row of its own.")
        for item, row in zip(raw.items, raw.points, strict=True):
            many = intake.settings.omitted != "not_given" and raw.present[item.part].sum() > FEW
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


def layout_of(intake: Intake, items: list[Item], forms: dict[str, RawForm]) -> dict[str, Any]:
    """A study's `Layout`, as plain data. `items` are those on its forms."""
    settings = intake.settings
    keys = {key: getattr(settings, key) for key in (*SHAPE, *MEANINGS, "sheet")}
    if isinstance(settings.responses, dict):
        keys["form_column"] = None
    on_form = {name: [item.name for item in raw.items] for name, raw in forms.items()}
    right = [
        int((row > 0).sum())
        for raw in forms.values()
        for item, row in zip(raw.items, raw.points, strict=True)
        if item.key
    ]
    everything = {item.name: item for item in (*intake.everything, *items)}
    return {
        "keys": keys,
        "unit": intake.unit,
        "items": [vars(item) | {"key": None} for item in everything.values()],
        "ranges": {item.name: list(intake.ranges[item.name]) for item in items},
        "patterns": intake.declared.patterns,
        "listing": [[form, item.name] for form, item in intake.declared.listing],
        "ignored": [*intake.ignored, *intake.descriptors()],
        "forms": on_form,
        "unscored": sorted(settings.unscored_items(on_form)),
        "keyed": [item.name for item in items if item.key],
        "rescorers": intake.rescorers,
        "marks": zlib.crc32(repr(right).encode()),
    }
