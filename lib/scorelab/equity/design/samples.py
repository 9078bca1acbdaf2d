"""Who sat each section of each form, and whether they are enough to equate it."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from scorelab.equity.design.anchors import FEWEST_ANCHORS
from scorelab.equity.design.bank import banked_sample
from scorelab.equity.design.raw_scores import top_score, unscored_items
from scorelab.equity.design.structure import MOST_ITEMS, MOST_POINTS, FormSample
from scorelab.equity.methods import Method
from scorelab.errors import InputError
from scorelab.psychometrics.checks import Screened
from scorelab.psychometrics.irt.sample import MAX_POINTS
from scorelab.responses import Form, Responses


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


def form_samples(
    section: str,
    responses: Responses,
    banked: dict[str, pd.DataFrame],
    method: Method,
    settings: Any,
    problems: list[str],
) -> dict[str, FormSample]:
    """A section's sample on each form, the new form first."""
    items = responses.items
    declared = items.index[items["section"] == section]
    unit = items.loc[declared[0], "point"]
    forms = {name: responses.forms[name] for name in settings.used_forms() if name not in banked}
    on_form = {name: declared[declared.isin(form.scores.columns)] for name, form in forms.items()}
    banked = {form: rows[rows["section"] == section] for form, rows in banked.items()}
    unscored = unscored_items(
        on_form | {form: rows.index for form, rows in banked.items()}, settings
    )
    samples = {}
    for form, its_items in on_form.items():
        maxima = items.loc[its_items, "max_score"]
        top = top_score(maxima, form, unscored, settings, unit)
        samples[form] = _sample(forms[form], maxima, unscored, top)
        fault = _fault(samples[form], method, settings, unit)
        if fault and settings.reference_forms:
            problems.append(f"Section {section}, form {form}: {fault}")
    for form, rows in banked.items():
        if (scored := (~rows.index.isin(unscored)).sum()) < FEWEST_ANCHORS:
            raise InputError(
                f"Section {section}: `bank` has {scored} scored items of form {form}, too few to "
                "equate to. List all of that form's items, with their `section`."
            )
        samples[form] = banked_sample(rows, samples[settings.new_form], unscored)
    if method.uses_items and settings.reference_forms and not settings.score_columns:
        problems += [
            f"Item {item} is worth {points * unit:g} points, above the "
            f"{MAX_POINTS * unit:g} that an item model takes. Split or exclude it, or "
            "equate from total and anchor scores."
            for item, points in items.loc[declared, "max_score"].items()
            if points > MAX_POINTS
        ]
    return {form: samples[form] for form in settings.used_forms()}


def _sample(form: Form, maxima: pd.Series, unscored: set[str], top: int) -> FormSample:
    scores = form.scores[maxima.index].to_numpy(dtype=np.float32)
    blank = np.isnan(scores)
    rows = np.flatnonzero(~blank.all(axis=1))
    complete = not blank.any(axis=1)[rows].any()
    points = np.min_scalar_type(int(maxima.to_numpy().max(initial=1)))
    with np.errstate(invalid="ignore"):
        scores = scores.astype(points if complete else np.float32, order="C")[rows]
    scored, background = ~maxima.index.isin(unscored), form.background.iloc[rows]
    return FormSample(maxima.index, scores, scored, top, rows, background, form.sampling.take(rows))


def _fault(sample: FormSample, method: Method, settings: Any, unit: float) -> str | None:
    if sample.scored.sum() < (FEWEST_ANCHORS if method.uses_items else 1):
        return f"{sample.scored.sum()} scored items are too few to equate."
    if method.uses_items and (len(sample.items) > MOST_ITEMS or sample.top > MOST_POINTS):
        return (
            f"{len(sample.items):,} items worth {sample.top * unit:,g} points are over an item "
            f"model's limit of {MOST_ITEMS:,} items and {MOST_POINTS * unit:,g} points. Split the "
            "section, or equate from total and anchor scores."
        )
    if len(sample.rows) < settings.min_group_size:
        return (
            f"{len(sample.rows)} test takers are too few to equate; "
            f"min_group_size is {settings.min_group_size}."
        )
    if not method.uses_items and sample.scores.dtype.kind == "f":
        return (
            f"'equating: {method.equating}' needs whole totals, but some items count as not "
            "given. Set 'omitted: wrong', or choose an IRT method."
        )
    if sample.raw.max() > sample.top:
        return f"the total {sample.raw.max() * unit:g} is above total_max, {sample.top * unit:g}."
    return None
