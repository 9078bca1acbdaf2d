"""Who sat each section of each form, and whether they and its items suit the method."""

from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from scorelab.equity.design.structure import FEWEST_ANCHORS, MOST_ITEMS, MOST_POINTS, FormSample
from scorelab.equity.settings import Method
from scorelab.equity.thresholds import FEW_TASKS
from scorelab.errors import InputError
from scorelab.names import some
from scorelab.psychometrics.checks import Check, Screened, screen
from scorelab.psychometrics.irt.sample import MAX_POINTS
from scorelab.responses import Form, Responses

LEAST_RATING = 3  # points, in as many steps; an item worth fewer is taken as objective


def screen_single_group(responses: Responses, names: list[str]) -> Screened:
    """Checked responses in which row i of every form is one person, as the new form knows them.

    Whoever lacks a form is left out before the checks, so that no table holds them, and whoever
    lacks a section on one form is absent from it on all.
    """
    responses = responses.source if isinstance(responses, Screened) else responses
    persons = {name: pd.Index(responses.forms[name].persons) for name in names}
    common = reduce(lambda one, other: one[one.isin(other)], persons.values())
    if common.empty:
        raise InputError(
            f"'design: single_group' finds nobody on all of the forms {', '.join(names)}. "
            "Check that id_column gives a person the same identifier on each."
        )
    forms = {n: _take(responses.forms[n], who.get_indexer(common)) for n, who in persons.items()}
    for declared in responses.items.groupby("section").groups.values():
        parts = [form.scores.filter(declared) for form in forms.values()]
        absent = np.any([part.isna().all(axis=1) for part in parts if part.size], axis=0)
        for form, part in zip(forms.values(), parts, strict=True) if absent.any() else ():
            form.scores.loc[absent, part.columns] = np.nan
    shared = {key: getattr(forms[names[0]], key) for key in ("background", "weights", "clusters")}
    forms = {name: replace(form, **shared) for name, form in forms.items()}
    screened = screen(replace(responses, forms=forms, left_out={}), keep_raw_scores=True)
    detail = f"{len(common):,} people took every form."
    if unmatched := len(reduce(pd.Index.union, persons.values())) - len(common):
        detail += f" Another {unmatched:,} lack one, or an identifier, and are left out."
    check = Check("single group", "handled" if unmatched else "passed", detail, count=unmatched)
    return replace(screened, checks=screened.checks + [check])


def _take(form: Form, rows: np.ndarray) -> Form:
    by_person = {key: getattr(form, key) for key in ("omitted", "weights", "clusters", "persons")}
    return replace(
        form,
        scores=form.scores.iloc[rows].reset_index(drop=True),
        background=form.background.iloc[rows].reset_index(drop=True),
        **{key: values[rows] for key, values in by_person.items() if values is not None},
    )


def in_own_steps(responses: Screened) -> Screened:
    """The responses with each item's `point`: what one step of its scores is worth.

    Half points in one section, as from two raters, do not halve the steps of the others.
    """
    items, steps = responses.items, round(1 / responses.unit)
    if "point" in items or steps < 2 or not np.isclose(steps * responses.unit, 1):
        return replace(responses, items=items.assign(point=items.get("point", responses.unit)))
    parts = [(form.scores % steps > 0).any() for form in responses.forms.values()]
    split = pd.concat([items["max_score"] % steps > 0, *parts], axis=1).eq(True).any(axis=1)
    width = steps - (steps - 1) * split.groupby(items["section"]).transform("any")
    forms = {
        name: replace(form, scores=form.scores / width[form.scores.columns].astype("float32"))
        for name, form in responses.forms.items()
    }
    point = np.where(width > 1, 1, responses.unit)
    items = items.assign(max_score=items["max_score"] // width, point=point)
    return replace(responses, forms=forms, items=items)


def form_sample(form: Form, maxima: pd.Series, unscored: set[str], top: int | None) -> FormSample:
    """Those who were given any of these items. The `top` raw score is their sum, unless given."""
    scores = form.scores[maxima.index].to_numpy(dtype=np.float32)
    blank = np.isnan(scores)
    rows = np.flatnonzero(~blank.all(axis=1))
    complete = not blank.any(axis=1)[rows].any()
    points = np.min_scalar_type(int(maxima.to_numpy().max(initial=1)))
    with np.errstate(invalid="ignore"):
        scores = scores.astype(points if complete else np.float32, order="C")[rows]
    scored = ~maxima.index.isin(unscored)
    labels = {str(variable): column.array[rows] for variable, column in form.background.items()}
    top = top or int(maxima[scored].sum())
    return FormSample(maxima.index, scores, scored, top, rows, labels, form.sampling.take(rows))


def faults(sample: FormSample, items: pd.DataFrame, method: Method, fewest: int) -> Iterator[str]:
    """Why a form's section, of these `items`, cannot be equated. It needs the `fewest` people."""
    point, maxima = items["point"].iloc[0], items["max_score"].reindex(sample.items)
    if (scored := sample.scored.sum()) < (FEWEST_ANCHORS if method.uses_items else 1):
        hint = " List all of its items in `bank`, with their `section`." if sample.banked else ""
        yield f"{scored} scored items are too few to equate.{hint}"
    elif len(sample.rows) < fewest and not sample.banked:
        yield f"{len(sample.rows)} test takers are too few to equate; min_group_size is {fewest}."
    elif (highest := sample.raw.max(initial=0)) > sample.top:
        yield f"the total {highest * point:g} is above total_max, {sample.top * point:g}."
    if method.uses_items and (len(sample.items) > MOST_ITEMS or sample.top > MOST_POINTS):
        yield (
            f"{len(sample.items):,} items worth {sample.top * point:,g} points are over an item "
            f"model's limit of {MOST_ITEMS:,} items and {MOST_POINTS * point:,g} points. Split the "
            "section, or equate from total and anchor scores."
        )
    if method.uses_items and len(long := maxima.index[maxima > MAX_POINTS]):
        yield (
            f"an item model takes items of up to {MAX_POINTS * point:g} points. Split or exclude "
            f"{some(long)}, or equate from total and anchor scores."
        )
    if not method.uses_items and not sample.complete.all():
        yield (
            f"'equating: {method.equating}' needs whole totals, but some items count as not "
            "given. Set 'omitted: wrong', or choose an IRT method."
        )


def units(items: pd.DataFrame) -> pd.Series:
    """By item, what stands or falls as one: its passage or task, or else the item itself."""
    passage = items.get("passage", pd.Series(np.nan, items.index))
    return passage.astype(object).fillna(items.index.to_series()).astype(str)


def rated(responses: Responses) -> pd.Series:
    """By item, whether it is taken to be marked by raters."""
    named = [] if responses.ratings is None else responses.ratings["item"].unique()
    long = responses.items["max_score"] * min(responses.unit, 1) >= LEAST_RATING - 1e-6
    return long | responses.items.index.isin(named)


def few_tasks(section: str, responses: Responses, settings: Any) -> bool:
    """Whether a section is equated from its total and anchor scores, whatever the others are.

    That is so when a few rated tasks carry most of its points. An item model would take what one
    task's criteria share for the ability, and another task's on another form. It is fitted all the
    same if the study file asks for it, and can mean no other section.
    """
    items = responses.items.assign(rated=rated(responses))
    items = items.loc[responses.forms[settings.new_form].scores.columns]
    few = {}
    for name, rows in items.groupby("section"):
        tasks = rows[rows["rated"]]
        most = 2 * tasks["max_score"].sum() > rows["max_score"].sum()
        few[name] = most and units(tasks).nunique() <= FEW_TASKS
    keys = {"equating", "model", "linking"} if all(few.values()) else {"equating"}
    asked = Method.of(settings).uses_items and bool(keys & settings.model_fields_set)
    if not few[section] or asked or settings.score_columns or settings.bank is not None:
        return False
    own = responses.items.index[responses.items["section"] == section]
    blanks = (responses.forms[f].scores.filter(own).isna() for f in settings.used_forms())
    return all(blank.any(axis=1).equals(blank.all(axis=1)) for blank in blanks)  # whole totals
