"""From responses and a study's settings to a checked design. All faults are found in one pass."""

import zlib
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from scorelab.equity.analysis.link_checks import check_links
from scorelab.equity.design.anchors import FEWEST_ANCHORS, choose_anchors, named_anchors
from scorelab.equity.design.bank import banked_forms, banked_method, with_bank_checked
from scorelab.equity.design.bank_file import bank_curves
from scorelab.equity.design.raw_scores import TOTAL_ITEM
from scorelab.equity.design.reported_scores import (
    composite_sections,
    cut_scores,
    section_scale,
    with_operational,
)
from scorelab.equity.design.samples import form_samples, in_own_steps
from scorelab.equity.design.scale_file import read_scale
from scorelab.equity.design.single_group import screen_single_group
from scorelab.equity.design.structure import Design, Section, Subgroup
from scorelab.equity.design.tasks import few_tasks
from scorelab.errors import InputError
from scorelab.names import some
from scorelab.psychometrics.checks import screen
from scorelab.responses import Form, Responses


def plan(responses: Responses, settings: Any, scale: pd.DataFrame | None = None) -> Design:
    """Check the data and the links, and work out sections, anchors, subgroups and the DTM.

    `settings` has the keys of a score equity study file; `scale` has the columns section, form,
    raw and scale.
    """
    design = lay_out(responses, settings, scale)
    return check_links(design, settings.anchor_screening) if design.reference_forms else design


def lay_out(responses: Responses, settings: Any, scale: pd.DataFrame | None = None) -> Design:
    """The design before its links are checked, or a refusal with every reason."""
    if settings.design == "single_group":
        screened = screen_single_group(responses, settings.used_forms())
    else:
        screened = screen(responses, keep_raw_scores=True)
    problems = _shared_items(responses.items)
    banked = banked_forms(settings, screened)
    method = banked_method(settings, banked, problems)
    problems += method.problems()
    forms = {name: screened.forms[name] for name in settings.used_forms() if name not in banked}
    on_form = {name: form.scores.columns for name, form in forms.items()}
    on_form |= {name: rows.index for name, rows in banked.items()}
    named = named_anchors(settings, method, on_form, problems)
    if settings.score_columns and method.uses_items:
        problems.append(
            f"'equating: {method.equating}' needs item scores, and score_columns gives only totals."
            f" Choose a method that does not, such as {method.without_model.equating}."
        )
    sections, linked = {}, bool(settings.reference_forms)
    operational = read_scale(settings, screened.source, "operational")
    screened = in_own_steps(screened)
    points = screened.items.groupby("section")["point"].first()
    for name in screened.items.loc[forms[settings.new_form].scores.columns, "section"].unique():
        rated = few_tasks(name, screened, settings)
        own = method.without_model if rated and method.uses_items else method
        samples = form_samples(name, screened, banked, own, settings, problems)
        fewest = 1 if rated or settings.score_columns else FEWEST_ANCHORS
        anchors, set_aside = choose_anchors(
            name, samples, named, screened.set_aside, fewest, settings, problems
        )
        reporting = section_scale(name, samples, scale, points[name], settings, problems)
        section = Section(samples, anchors, set_aside, *reporting, equated=linked, few_tasks=rated)
        sections[name] = with_operational(name, section, operational, points[name], problems)
    if method.uses_items and all(section.few_tasks for section in sections.values()):
        method = method.without_model
    subgroups = _subgroups([screened.source.forms[name] for name in forms], settings)
    composite = composite_sections(settings.composite, list(sections), problems)
    cuts = cut_scores(settings.cut_scores, sections, composite, problems)
    if problems:
        raise InputError(*problems)
    for name, form in product(sections, banked):
        sections[name] = with_bank_checked(
            sections[name], name, settings.new_form, form, banked[form], settings.bank_scaling
        )
    return Design(
        new_form=settings.new_form,
        reference_forms=tuple(settings.reference_forms),
        sections=sections,
        subgroups=subgroups,
        method=method,
        max_scores=screened.items["max_score"].astype(int),
        composite=composite,
        cut_scores=cuts,
        min_group_size=settings.min_group_size,
        has_items=not settings.score_columns,
        people={name: form.sampling for name, form in forms.items()},
        fingerprints={name: _fingerprint(form, settings) for name, form in forms.items()}
        | {
            name: zlib.crc32(np.sort(bank_curves(rows["curves"]).parameters).tobytes())
            for name, rows in banked.items()
        },
        seed=settings.seed,
        responses=screened,
        checks=screened.checks,
        settings=settings,
    )


def _subgroups(forms: list[Form], settings: Any) -> tuple[Subgroup, ...]:
    return tuple(
        Subgroup(variable, group)
        for variable in settings.variables
        for group in forms[0].background[variable].cat.categories
        if any((form.background[variable] == group).any() for form in forms)
    )


def _fingerprint(form: Form, settings: Any) -> int:
    """Equal for one form's data in two studies, so that their errors can be seen to be shared."""
    counts = form.scores[TOTAL_ITEM].value_counts() if settings.score_columns else form.scores.sum()
    return zlib.crc32(np.sort(counts.to_numpy(dtype=np.int64)).tobytes())


def _shared_items(items: pd.DataFrame) -> list[str]:
    """Sections are equated one by one and then added up, which would count such an item twice."""
    shared = [str(item) for item, also in items.get("also", pd.Series()).items() if also]
    if not shared:
        return []
    return [
        f"The items table has {some(shared)} in several sections, but each section is equated by "
        "itself. List each item under one section, or give such tasks a section of their own."
    ]
