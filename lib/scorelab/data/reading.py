"""Read a study's responses, or refuse them with every reason at once."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd

from scorelab.data.intake import Intake, read_files
from scorelab.data.item_choice import choose_items
from scorelab.data.items import Item, declare
from scorelab.data.people.background import NOT_REPORTED, check_rules, option_table, read_groups
from scorelab.data.people.matching import match_people
from scorelab.data.people.sample_design import read_clusters, read_persons, read_weights
from scorelab.data.pipeline import note_blanks, score_tables
from scorelab.data.ratings import widen_ratings, zeros_known
from scorelab.data.raw_form import RawForm
from scorelab.data.saved import layout_of
from scorelab.data.scores.values import OMITTED
from scorelab.data.settings import ResponseSettings
from scorelab.errors import InputError
from scorelab.names import quote, some
from scorelab.responses import MIN_GROUP, Form, Responses

_MIXER = 6364136223846793005


def read_responses(settings: ResponseSettings) -> Responses:
    """The forms that a study uses: scored, recoded, and in an order that ignores the file's.

    Raises `InputError` with every problem that it finds.

    >>> from scorelab.data import settings_from
    >>> answers = pd.DataFrame({"Q1": [1, 0, 1], "Q2": [2, 1, None]})
    >>> read_responses(settings_from("subscore_structure", {"responses": answers, "items": "Q*"}))
    Responses(3 people, 1 form, 2 items)
    """
    intake, raws = Intake(settings), {}
    try:
        raws = _score(intake)
        eligible = {name: raw.responded() for name, raw in raws.items()}
        if settings.same_people():
            eligible = match_people(intake, raws, eligible)
        faults: list[str] = []
        weights = {n: read_weights(raw, eligible[n], settings, faults) for n, raw in raws.items()}
        clusters = {n: read_clusters(raw, eligible[n], settings, faults) for n, raw in raws.items()}
        intake.problems += faults[:2]
        background = read_groups(intake, raws)
    except InputError as error:
        intake.problems += error.problems
    intake.refuse(*settings.other_problems())
    items = _name_items(intake, raws)
    layout, options = layout_of(intake, items, raws), option_table(settings, raws)
    forms, left_out = {}, {}
    for name in list(raws):
        raw = raws.pop(name)
        kept, dropped = _who_stays(
            intake, name, raw, eligible[name], background[name], weights[name]
        )
        if dropped.any():
            left_out[name] = _section_sums(raw, dropped)
        design = [weights[name], clusters[name], read_persons(raw, name, settings)]
        forms[name] = _form(intake, name, raw, np.flatnonzero(kept), background[name], design)
    lowest = settings.lowest_score or 0
    read = Responses(
        _same_groups(_mean_weight_one(forms)),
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
        options=options,
        no_passages=settings.passages == "none",
        blanks_declared=settings.omitted is not None,
        zeros_declared=zeros_known(intake),
        ratings=intake.ratings,
        settings=settings,
    )
    _note_design(intake, read)
    return replace(read, log=intake.log())


def _score(intake: Intake) -> dict[str, RawForm]:
    """The forms that somebody sat."""
    settings = intake.settings
    try:
        intake.declared = declare(settings, intake.problems)
    finally:
        tables = read_files(intake)  # for their problems, even if the items table has some
    if not tables:
        raise InputError
    if settings.task_column:
        tables = widen_ratings(intake, tables)
    choose_items(intake, tables)
    intake.problems += check_rules(settings, [name for t in tables.values() for name in t.header])
    raws = score_tables(intake, tables)
    for name in [name for name, raw in raws.items() if not raw.items]:
        size = len(raws.pop(name).rows)
        intake.note("Read", "people", size, name)
        intake.note("Left out: no responses", "people", size, name)
        if (settings.used_forms() or not raws) and not intake.problems:
            raise InputError(f"Form {quote(name)} has no responses. Check `items` and its rows.")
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
    intake: Intake,
    form: str,
    raw: RawForm,
    eligible: np.ndarray,
    background: pd.DataFrame,
    weights: np.ndarray | None,
) -> tuple[np.ndarray, np.ndarray]:
    """Those who are analysed, and those who are left out only for their missing background."""
    settings, kept = intake.settings, np.ones(len(raw.rows), bool)
    unreported = np.any([~kept, *(c.array == NOT_REPORTED for _, c in background.items())], axis=0)
    reasons = {"no responses": ~raw.responded(), "not on both forms": ~eligible}
    if settings.sum_columns():
        reasons["total or anchor score missing"] = raw.not_given > 0
    if weights is not None:
        reasons["weight of 0"] = weights == 0
    reasons["background missing"] = unreported & (settings.missing_background == "drop")
    intake.note("Read", "people", len(kept), form)
    for reason, people in reasons.items():
        leaving = kept & people
        kept &= ~leaving
        intake.note(f"Left out: {reason}", "people", leaving.sum(), form)
    if not kept.any():
        raise InputError(
            f"Form {quote(form)} has nobody left once people with missing values are "
            "dropped. Set `missing_background: keep`, or check `groups`."
        )
    intake.note("Analysed", "people", kept.sum(), form)
    step = f"Analysed with some background {NOT_REPORTED}"
    intake.note(step, "people", (kept & unreported).sum(), form)
    note_blanks(intake, form, raw, kept, MIN_GROUP)
    intake.note("On the form", "items", len(raw.items), form)
    return kept, leaving


def _mean_weight_one(forms: dict[str, Form]) -> dict[str, Form]:
    if weights := [form.weights for form in forms.values() if form.weights is not None]:
        joined = np.concatenate(weights)
        mean = (joined / len(joined)).sum()
        for each in weights:
            each /= mean
    return forms


def _note_design(intake: Intake, read: Responses) -> None:
    if clusters := [form.clusters for form in read.forms.values() if form.clusters is not None]:
        if (count := len(pd.unique(np.concatenate(clusters)))) == 1:
            raise InputError(
                f"`cluster_column`: everybody has the same {some(intake.settings.cluster_columns)}"
                ", which gives no standard error. Name the school or centre, or remove the key."
            )
        intake.note("Sampled in", "clusters", count)
    intake.note("On more than one form", "identifiers", read.recurring)


def _section_sums(raw: RawForm, people: np.ndarray) -> pd.DataFrame:
    points = raw.points.compress(people, axis=1).clip(0)
    sums = {
        section: np.where(raw.present[section][people], points[rows].sum(axis=0), np.nan)
        for section, rows in raw.sections.items()
    }
    return pd.DataFrame(sums).sort_values(list(sums), ignore_index=True)


def _form(
    intake: Intake,
    name: str,
    raw: RawForm,
    people: np.ndarray,
    background: pd.DataFrame,
    design: list[np.ndarray | None],
) -> Form:
    """`design` has everybody's weights, clusters and identifiers."""
    people = people[_canonical_order(raw.points, background, design, people)]
    scores, omitted = raw.scores(people)
    weights, clusters, persons = (each if each is None else each[people] for each in design)
    return Form(
        scores,
        background.iloc[people].reset_index(drop=True),
        omitted if omitted.any() else None,
        weights,
        clusters,
        persons,
        intake.declared.places(raw.items, name) if intake.declared.listing else None,
        raw.zeros,
    )


def _canonical_order(
    points: np.ndarray,
    background: pd.DataFrame,
    design: list[np.ndarray | None],
    people: np.ndarray,
) -> np.ndarray:
    """Sort by a hash of the responses, so that seeded steps ignore the order of the file.

    People with the same scores are ordered by their groups, each of which is known by its
    members' hashes and not by its name, and then by all else that can tell them apart.
    """
    digest, blanks = np.zeros((2, points.shape[1]), np.int64)
    for row, lowest in zip(points, points.min(axis=1), strict=True):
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
    rest = [each[people[tied]] for each in (*design[::-1], blanks) if each is not None]
    order[at] = tied[np.lexsort((*rest, ties[tied], digest[tied]))]
    return order


def _same_groups(forms: dict[str, Form]) -> dict[str, Form]:
    """Drop the groups that nobody analysed is in, on any form."""
    for variable, column in next(iter(forms.values())).background.items():
        sizes = sum(
            np.bincount(form.background[variable].array.codes, minlength=len(column.cat.categories))
            for form in forms.values()
        )
        used = column.cat.categories[np.flatnonzero(sizes)]
        for form in forms.values() if not np.all(sizes) else ():
            form.background[variable] = form.background[variable].cat.set_categories(used)
    return forms


def _item_table(intake: Intake, items: list[Item]) -> pd.DataFrame:
    lows, highs = np.array([intake.ranges[item.name] for item in items]).T
    unused = len(intake.items) - len({item.column for item in items})
    intake.note("Declared but on no form of the study", "items", unused)
    if intake.unit != 1:
        intake.note(f"Counted in steps of {intake.unit:.3g} points", "items", len(items))
    intake.note("Reversed", "items", sum(item.reverse for item in items))
    intake.note("Scored with a key", "items", sum(bool(item.key) for item in items))
    intake.note("Coded from 1 or more, recounted from 0", "items", np.count_nonzero(lows))
    return pd.DataFrame(
        {
            "section": [item.section for item in items],
            "type": pd.array([item.type for item in items], dtype="str"),
            "passage": pd.array([item.passage for item in items], dtype="str"),
            "max_score": highs - lows,
            "position": intake.declared.places(items),
            "reverse": [item.reverse for item in items],
            "also": [item.also for item in items],
        },
        index=pd.Index([item.name for item in items], name="item"),
    )
