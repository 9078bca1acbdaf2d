"""Each candidate's raw score, reported score and result, by a finished study's score table."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from pydantic import BaseModel, PositiveFloat, ValidationError

from scorelab.data.candidates import DAMAGED, MODEL_VERSION, Candidates
from scorelab.equity.analysis.conversions import Conversions
from scorelab.equity.analysis.score_table import reported_scores
from scorelab.equity.design.scales import reportable
from scorelab.equity.design.structure import COMPOSITE
from scorelab.errors import InputError
from scorelab.names import quote


class FormScoring(BaseModel):
    """The `items` that count on one form, and what is `reported` for each raw score from 0 up.

    Nothing is reported where the score table was withheld. Raw scores go in steps of `point`.
    """

    items: list[str]
    reported: list[float] | None
    point: PositiveFloat


class Scoring(BaseModel):
    """What scoring needs of a study. `sections` is by section, then by form."""

    sections: dict[str, dict[str, FormScoring]]
    composite: list[str]
    cut_scores: dict[str, list[float]]


def scoring_model(conversions: Conversions, score_table: pd.DataFrame) -> dict[str, Any]:
    """The content of scoring_model.json. It holds no answer key.

    The new form reports by `score_table`, and any other by its own scale. With no scale, the first
    reference form's raw score is the scale, and a further form reaches it by way of the new one.
    """
    design = conversions.design
    sections: dict[str, dict[str, FormScoring]] = {name: {} for name in design.sections}
    for name, section in design.sections.items():
        point = design.points[name]
        for form in design.forms:
            sample, raw = section.samples[form], np.arange(section.samples[form].top + 1)
            reported = score_table.loc[score_table["section"] == name, "reported"].to_numpy()
            if form in section.scales or form == (design.reference_forms or design.forms)[0]:
                scale = section.scales[form](raw) if section.scales else raw * point
                reported = reportable(scale, section.step, section.origin).round(9)
            elif form != design.new_form and len(reported):
                reported = reported_scores(conversions, name, form)
            items, table = list(sample.items[sample.scored]), reported.tolist() or None
            sections[name][form] = FormScoring(items=items, reported=table, point=point)
    cuts = {name: list(marks) for name, marks in design.cut_scores.items() if marks}
    scoring = Scoring(sections=sections, composite=list(design.composite), cut_scores=cuts)
    about = {"version": MODEL_VERSION, "study": "score_equity", "layout": design.responses.layout}
    return about | scoring.model_dump()


def score(model: Mapping[str, Any], candidates: Candidates, subscores: str | None) -> pd.DataFrame:
    """For each section and any composite: the reported score, `_raw` and `_passes`.

    `_passes` is the highest cut score reached. A score is blank if its table was withheld, or if
    the candidate was not given every item that counts. `attrs["log"]` counts these people.
    """
    if subscores:
        raise InputError("--subscores is for a subscore study. Remove it.")
    try:
        scoring = Scoring.model_validate(model)
    except ValidationError:
        raise InputError(DAMAGED) from None
    tables = (forms[form] for forms in scoring.sections.values() for form in candidates.scores)
    if not any(table.reported for table in tables):
        raise InputError(
            "The study withheld its score table, so no score can be reported. Its report says why, "
            "and what to do."
        )
    log: list[tuple[str, str, str, int]] = []
    scores = {name: _section(name, its, candidates, log) for name, its in scoring.sections.items()}
    if scoring.composite:
        scores[COMPOSITE] = np.sum([scores[name] for name in scoring.composite], axis=0).round(9)
    columns: dict[str, np.ndarray] = {}
    for name, (reported, raw) in scores.items():
        columns |= {name: reported, f"{name}_raw": raw}
        if cuts := scoring.cut_scores.get(name):
            reached = np.searchsorted(cuts, reported + 1e-9) * ~np.isnan(reported)
            columns[f"{name}_passes"] = np.array([np.nan, *cuts])[reached]
    table = pd.DataFrame(columns)
    table.attrs["log"] = [line for line in log if line[-1]]
    return table


def _section(
    name: str, forms: Mapping[str, FormScoring], candidates: Candidates, log: list
) -> np.ndarray:
    """Everybody's reported score in one row, and their raw score in the next."""
    reported, raw = scores = np.full((2, len(candidates.people)), np.nan)
    for form, points in candidates.scores.items():
        own, table = points[forms[form].items], forms[form].reported
        sat, whole = own.notna().any(axis=1), own.notna().all(axis=1)
        rows, point = own.index[whole], forms[form].point
        steps = np.rint(own[whole].sum(axis=1).to_numpy() * (candidates.unit / point)).astype(int)
        raw[rows] = steps * point
        if table and steps.max(initial=0) >= len(table):
            raise InputError(
                f"Form {quote(form)}, section {quote(name)}: a raw score of {raw[rows].max():g} is "
                f"above the form's highest, {(len(table) - 1) * point:g}. Check the form."
            )
        if table:
            reported[rows] = np.array(table)[steps]
        reasons = {
            "its score table was withheld": sat & (table is None),
            "absent from it": ~sat,
            "not given all of its items (if blanks count as wrong, set `omitted: wrong` in the "
            "file that --study names)": sat & ~whole,
        }
        log += [
            (form, f"No score on {quote(name)}: {why}", "people", int(who.sum()))
            for why, who in reasons.items()
        ]
    return scores
