"""What is reported: each section's scale and DTM, the composite, and the cut scores."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from scorelab.equity.design.scales import Scale, reportable, unrounded, visible_step
from scorelab.equity.design.structure import COMPOSITE, FormSample, Section
from scorelab.names import match


def section_scale(
    name: str,
    samples: dict[str, FormSample],
    table: pd.DataFrame | None,
    point: float,
    settings: Any,
    problems: list[str],
) -> tuple[dict[str, Scale], float, float, float, tuple[float, float]]:
    """Each reference form's unrounded scale, and a `Section`'s step, origin, DTM and limits."""
    scales = {}
    for form in settings.scaled_forms() if table is not None else []:
        assert table is not None
        rows = table[(table["section"] == name) & (table["form"] == form)].sort_values("raw")
        raw = rows["raw"].to_numpy(float) / point
        se = rows["se"].fillna(0).to_numpy(float) if "se" in rows else None
        scales[form] = Scale(raw, rows["scale"].to_numpy(float), se)
        if not len(raw) or raw.min() > 0 or raw.max() < samples[form].top - 0.5:
            problems.append(
                f"scale: section {name} of form {form} needs a row for every raw score from 0 "
                f"to {samples[form].top * point:g}."
            )
    values = np.concatenate([[], *(scale.scale for scale in scales.values())])
    possible = (
        values if len(values) else np.array([0, samples[settings.scaled_forms()[0]].top * point])
    )
    limits = float(possible.min()), float(possible.max())
    shown = visible_step(values) if scales else point
    step = settings.score_step or shown or 2 * (settings.dtm or 0)
    if not step and table is not None and "reported" in table:  # last year's score table
        reported = table.loc[table["section"] == name, "reported"].dropna().to_numpy()
        step = visible_step(reported) or 0
        step = step if step and not (reported % step).any() else 0
    if not step:
        problems.append(
            f"scale: the table for section {name} is unrounded, so it does not show the step "
            "between reportable scores. Add score_step (such as 1 or 5) or dtm."
        )
        return scales, 1.0, 0.0, 0.5, limits
    on_grid = len(values) and np.allclose(reportable(values, step, values.min()), values)
    if rounded_to := shown or (on_grid and step):
        scales = {form: unrounded(scale, rounded_to) for form, scale in scales.items()}
    return (
        scales,
        step,
        float(values.min() % step) if on_grid else 0.0,
        settings.dtm or step / 2,
        limits,
    )


def with_operational(
    name: str, section: Section, table: pd.DataFrame | None, point: float, problems: list[str]
) -> Section:
    """The section with the conversion that the programme reported, if there is one."""
    if table is None:
        return section
    rows, (low, high) = table[table["section"] == name], section.limits
    given = Scale(rows["raw"].to_numpy(float) / point, rows["scale"].to_numpy(float))
    ends = given.scale[[0, -1]]
    if (np.abs(ends - section.limits) > (high - low) / 4).any():
        remedy = (
            "Check that both are on one scale" if section.scales else "Give that form's `scale`"
        )
        problems.append(
            f"operational: section {name} runs from {ends[0]:g} to {ends[1]:g}, but the reference "
            f"form's scores from {low:g} to {high:g}. {remedy}."
        )
    on_grid = np.allclose(reportable(given.scale, section.step, section.origin), given.scale)
    step = visible_step(given.scale) or (on_grid and section.step)
    raw = np.arange(next(iter(section.samples.values())).top + 1)
    return replace(
        section, operational=(given(raw), (unrounded(given, step) if step else given)(raw))
    )


def composite_sections(chosen: Any, sections: list[str], problems: list[str]) -> tuple[str, ...]:
    """The sections whose scores are added up."""
    if not chosen:
        return ()
    wanted = sections if chosen is True else chosen
    parts = tuple(dict.fromkeys(match(name, sections) or name for name in wanted))
    if len(parts) < 2 or not set(parts) <= set(sections):
        problems.append(f"composite: name two or more of the sections ({', '.join(sections)}).")
    if COMPOSITE in sections:
        problems.append(f"composite: a section is already called {COMPOSITE}. Rename it.")
    return tuple(part for part in parts if part in sections)


def cut_scores(
    chosen: Any,
    sections: dict[str, Section],
    composite: tuple[str, ...],
    problems: list[str],
) -> dict[str, tuple[float, ...]]:
    """The cut scores of each reported score that has any."""
    if chosen is None:
        return {}
    if not isinstance(chosen, Mapping):
        chosen = dict.fromkeys([COMPOSITE] if composite else sections, chosen)
    ranges = {name: np.array(section.limits) for name, section in sections.items()}
    if composite:
        ranges[COMPOSITE] = np.sum([ranges[name] for name in composite], axis=0)
    cuts = {}
    for key, marks in chosen.items():
        if not (name := match(key, ranges) or ""):
            problems.append(f"cut_scores: {key} is not a reported score ({', '.join(ranges)}).")
            continue
        cuts[name] = tuple(np.unique(marks).astype(float).tolist())
        low, high = ranges[name]
        problems += [
            f"cut_scores: {mark:g} is outside the scores of {name}, {low:g} to {high:g}."
            for mark in cuts[name]
            if not low <= mark <= high
        ]
    return cuts
