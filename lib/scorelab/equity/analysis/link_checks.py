"""Can the forms be equated at all? Checks of the total group, before subgroups are compared."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial

import numpy as np
import pandas as pd

from scorelab.equity.analysis.anchor_screening import screen_link
from scorelab.equity.analysis.calibration import Cell
from scorelab.equity.analysis.clusters import degrees_of_freedom, unit_totals
from scorelab.equity.analysis.conversions import convert
from scorelab.equity.analysis.marking import allow_for_marking
from scorelab.equity.analysis.standard_errors import sampling_errors
from scorelab.equity.analysis.ways import Ways
from scorelab.equity.design.spread import Spread
from scorelab.equity.design.structure import EVERYONE, FEWEST_ANCHORS, Design, Section
from scorelab.equity.design.tasks import Tasks
from scorelab.equity.thresholds import CONTRADICTION, EQUIVALENT_WITHIN
from scorelab.prose import counted, listed
from scorelab.psychometrics.checks import Check
from scorelab.psychometrics.inference import critical_t

DRIFT, EQUIVALENCE = "anchor drift", "equivalent groups"
METHODS, FORMS, RISING = "equating method", "reference forms", "falling conversion"
FAILURES = {
    DRIFT: "the items shared with form {form} disagree, and no large majority tells which are "
    "sound. That leaves scores in doubt by about {doubt}, so there is no score table. Check that "
    "a name is the same item, in much the same place, on both forms, and list under `anchors` "
    "those that you can vouch for.",
    METHODS: "the conversion to form {form} lies about {doubt} from what the total scores "
    "themselves give, so there is no score table. Check the answer keys, and then change the "
    "method: `compare_methods: true` shows which ones suit these data.",
    RISING: "no arc fits forms that differ as much as this one and form {form}. The conversion "
    "would fall as the raw score rises, so there is no score table. Set `equating: {equating}`.",
    FORMS: "the reference forms' scale tables contradict each other. That leaves scores in doubt "
    "by about {doubt}, so there is no score table. Check each form's table in `scale`, and keep "
    "under `reference_forms` those that you can vouch for.",
}


def check_links(design: Design) -> Design:
    """The design with its own checks added, and with drifted anchors out of the links.

    A section gets no score table if the ways to derive its conversion contradict each other.
    """
    screening = design.settings.anchor_screening
    design, sections, checks = allow_for_marking(design), {}, []
    for name, given in design.sections.items():
        section, found = _screen(design, name, screening)
        if design.method.design == "random_groups" and design.has_items:
            for form in design.reference_forms:
                found += _equivalence(design, name, form)
        if section.equated:
            alone = replace(design, sections={name: section}, subgroups=(), composite=())
            ways = Ways(convert(alone), name)
            found += _agreement(ways)
            failed = {check.name for check in found if check.outcome == "failed"}
            drift = {form: ways.drift(form) for form in section.screenings}
            if DRIFT in failed:  # so nothing tells which of the anchors have drifted
                drift = {form: table.assign(drifted=False) for form, table in drift.items()}
                found = [check for check in found if check.outcome == "failed"]
            section = replace(
                section,
                anchors=section.anchors if screening else given.anchors,
                drift=drift,
                ways=ways.side_by_side() if failed else None,
                equated=DRIFT not in failed or not screening,
            )
        sections[name] = section
        checks += found
    return replace(design, sections=sections, checks=design.checks + checks)


def _screen(design: Design, name: str, screening: bool) -> tuple[Section, list[Check]]:
    """The section without its drifted anchors."""
    section, checks, screenings = design.sections[name], [], {}
    anchors, equated = dict(section.anchors), True
    tests = sum(len(its) for each in design.sections.values() for its in each.anchors.values())
    tasks = Tasks.of(design, name)
    for form in design.reference_forms if design.method.anchored else ():
        new, reference = section.samples[design.new_form], section.samples[form]
        usable = anchors[form].intersection(new.varying).intersection(reference.varying)
        fewest = 1 if section.few_tasks or not design.has_items else FEWEST_ANCHORS
        check = Check(DRIFT, "handled", "", name, form)
        if len(usable) < fewest:
            common = [*anchors[form], *(item for _, item, _ in section.set_aside[form])]
            detail = (
                f"{name}: too few of the items in common with form {form} can link, as the others "
                f"are wrongly keyed, copied or the same for everybody. Check {listed(common, 6)}. "
                "There is no conversion."
            )
            check, equated = replace(check, outcome="failed", detail=detail), False
        elif tasks and (found := screen_link(design, tasks, form, tests)):
            screenings[form], check = found, _drift_check(check, found.table, screening)
            anchors[form] = anchors[form].drop(list(check.items))
        else:
            detail = (
                f"{name}: the anchor to form {form} has no parts to compare, and is taken on trust."
            )
            check = replace(check, detail=detail)
        checks.append(check)
    return replace(section, anchors=anchors, screenings=screenings, equated=equated), checks


def _drift_check(check: Check, table: pd.DataFrame, screening: bool) -> Check:
    drifted = table[table["drifted"]]
    anchors = f"of the {counted(table['anchor'].nunique(), 'anchor')} to form {check.form}"
    if drifted.empty:
        detail = f"{check.section}: none {anchors} stands apart from the rest."
        return replace(check, outcome="passed", detail=detail)
    treatment = (
        "Such items are left out of the link, and stay in the score."
        if screening
        else "With `anchor_screening: false` they still link, and move the conversion."
    )
    names = drifted["anchor"].unique()
    detail = f"{check.section}: {len(names)} {anchors} drifted ({listed(names, 6)}). {treatment}"
    return replace(check, detail=detail, items=tuple(drifted.index), count=len(drifted))


def _agreement(ways: Ways) -> list[Check]:
    """A failed check for each contradiction between the ways, or else one that passed."""
    design, name, failed = ways.design, ways.name, []
    with_errors = cache(lambda: replace(ways, errors=sampling_errors(ways.conversions)))

    def fail(check: str, form: str | None, size: float = 0) -> None:
        facts = {"form": form, "doubt": f"{size:.1f} {design.score_unit}"}
        facts["equating"] = design.method.without_model.equating
        # Subgroups can still be compared under any one method and scale, but not without anchors.
        subgroup = None if check == DRIFT else EVERYONE
        detail = f"{name}: {FAILURES[check].format(**facts)}"
        failed.append(Check(check, "failed", detail, name, form, subgroup))

    def compare(check: str, form: str | None, spread: Callable[[Ways], Spread]) -> None:
        # Sampling can only excuse a disagreement, so it is worked out only where there is one.
        limit, share = CONTRADICTION * ways.sd, ways.share
        if spread(ways).clearly(share) > limit and spread(with_errors()).clearly(share) > limit:
            fail(check, form, np.sqrt(share @ spread(ways).observed))

    for form in ways.through:
        compare(DRIFT, form, partial(Ways.anchors, form=form))
        if (np.diff(ways.conversions.equivalents[Cell(name, form, EVERYONE)]) < -1e-6).any():
            fail(RISING, form)
        elif not failed:
            compare(METHODS, form, partial(Ways.method, form=form))
    if not failed:
        compare(FORMS, None, Ways.forms)
    detail = f"{name}: the conversion rises, and no two ways to derive it contradict each other."
    return failed or [Check(METHODS, "passed", detail, name)]


def _equivalence(design: Design, name: str, form: str) -> list[Check]:
    """Do groups that are said to be equivalent do equally well on the items that they share?"""
    samples = {side: design.sections[name].samples[side] for side in (design.new_form, form)}
    complete = [s.items[~np.isnan(s.scores).any(axis=0)] for s in samples.values()]
    common = complete[0].intersection(complete[1])
    if len(common) < FEWEST_ANCHORS:
        return []
    gap, variance, rows = 0.0, 1e-12, {}
    for (side, sample), sign in zip(samples.items(), (1, -1), strict=True):
        points, share = sample.total(common), sample.sampling.w / sample.sampling.n
        deviation = points - share @ points
        gap += sign * float(share @ points)
        variance += float(share @ deviation**2) / 2
        rows[side] = (sign * share * deviation)[:, None]
    se = np.linalg.norm(unit_totals(design, name, EVERYONE, rows)[1])
    critical = critical_t(0.005, degrees_of_freedom(design, name, samples, EVERYONE))
    size = gap / np.sqrt(variance)
    detail = (
        f"{name}: on their {len(common)} common items, the group that took form {design.new_form} "
        f"is {abs(size):.2f} SD {'above' if gap > 0 else 'below'} the group that took form {form}"
    )
    if abs(gap) < critical * se or abs(size) < EQUIVALENT_WITHIN:
        return [Check(EQUIVALENCE, "passed", f"{detail}, which is small or within noise.", name)]
    detail += (
        ", although they are said to be equivalent. Either they are not, and the conversion is off "
        "by about as much, or those items work differently on the two forms, as in another "
        "position. They are taken as equivalent; if in doubt, use `design: internal_anchor`."
    )
    return [Check(EQUIVALENCE, "handled", detail, name, form)]
