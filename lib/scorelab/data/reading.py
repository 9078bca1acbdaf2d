"""Read a study's responses, or refuse them with every reason at once."""

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from scorelab.data.intake import Intake, read_files
from scorelab.data.item_choice import choose_items
from scorelab.data.items import Item, declare
from scorelab.data.people.background import NOT_REPORTED, read_groups
from scorelab.data.people.sample_design import match_people, read_clusters, read_weights
from scorelab.data.pipeline import score_tables
from scorelab.data.ratings import widen_ratings, zeros_known
from scorelab.data.raw_form import RawForm
from scorelab.data.saved import layout_of
from scorelab.data.scores.values import NOT_GIVEN, OMITTED
from scorelab.data.settings import ResponseSettings
from scorelab.errors import InputError
from scorelab.names import match, quote, some, suggest
from scorelab.prose import listed
from scorelab.responses import MIN_GROUP, Form, Responses

_DROPPED = "background missing"
_MIXER = 6364136223846793005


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


def read_scale(settings: Any, responses: Responses) -> pd.DataFrame | None:
    """Each reference form's raw-to-scale table in each section, if the study has a scale."""
    return settings.read_scale(responses)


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
        read_clusters(intake, raw)
        read_weights(intake, raw)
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
        intake.note("Read", "people", raw.table.size, form)
        for reason, people in raw.left.items():
            intake.note(f"Left out: {reason}", "people", people.sum(), form)
        if not raw.kept.any():
            del spans[form]
            if spans and not intake.settings.used_forms():
                continue
            reasons = (f"{why} ({n.sum():,})" for why, n in raw.left.items() if n.any())
            raise InputError(
                f"Form {quote(form)} has nobody left, for {listed(reasons)}. Check `items` and its "
                "rows, or `groups` and `missing_background`."
            )
        intake.note("Analysed", "people", raw.kept.sum(), form)
        step = f"Analysed with some background {NOT_REPORTED}"
        intake.note(step, "people", (raw.kept & lacking).sum(), form)
        raw.note_blanks(intake, MIN_GROUP)
        intake.note("On the form", "items", len(raw.items), form)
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
    scores, omitted = raw.scores(intake, people)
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
    order = np.argsort(digest)
    # Only people with the same scores need the other keys, and on a long test they are few.
    same = digest[order[1:]] == digest[order[:-1]]
    at = np.flatnonzero(np.r_[same, False] | np.r_[False, same])
    tied = order[at]
    rest = [each[people[tied]] for each in (*raw.design.values(), blanks)]
    order[at] = tied[np.lexsort((*rest, ties[tied], digest[tied]))]
    return people[order]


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
