"""Can the forms be equated at all? Checks of the total group, before subgroups are compared."""

from dataclasses import replace

import numpy as np
import pandas as pd

from scorelab.equity.analysis.anchor_screening import COLUMNS, MATERIAL, screen_link, screening_fits
from scorelab.equity.analysis.calibration import calibration, constant_items
from scorelab.equity.analysis.clusters import degrees_of_freedom, unit_totals
from scorelab.equity.design.anchors import FEWEST_ANCHORS
from scorelab.equity.design.structure import EVERYONE, Design, Section
from scorelab.prose import counted, listed
from scorelab.psychometrics.checks import Check
from scorelab.psychometrics.inference import critical_t

DRIFT, CURVE, EQUIVALENCE = "anchor drift", "test curve", "equivalent groups"
FALSE_DRIFT = 0.025  # the chance of dropping any sound anchor, if all drift were material
MOST_DRIFTING = 0.4  # of a link's anchors; with more, nothing tells which are the sound ones
LEAST_RISE = 0.5  # of what the items' curves would add up to if they all rose
EQUIVALENT_WITHIN = 0.1  # SD


def check_links(design: Design, screening: bool = True) -> Design:
    """The design with its own checks added, and with drifted anchors out of the links."""
    sections, checks = {}, []
    for name, section in design.sections.items():
        modelled = design.fits_items(name) and all(
            sample.scored.sum() >= FEWEST_ANCHORS for sample in section.samples.values()
        )
        found = [_test_curve(name, section, form) for form in design.forms if modelled]
        equated = all(check.outcome != "failed" for check in found)
        anchors, drift = dict(section.anchors), {}
        for form in design.reference_forms:
            if design.method.design == "random_groups" and design.has_items:
                found += _equivalence(design, name, form)
            elif design.method.anchored and not modelled:
                detail = (
                    f"{name}: no item model fits these data, so the anchors to form {form} are "
                    "taken on trust."
                )
                found.append(Check(DRIFT, "handled", detail, name, form))
            elif design.method.anchored:
                drift[form] = _drift(design, name, form)
                found.append(_drift_check(name, form, drift[form], screening))
                if screening:
                    anchors[form] = anchors[form].drop(drift[form].query("drifted").index)
                equated &= drift[form]["drift"].count() >= FEWEST_ANCHORS
                equated &= found[-1].outcome != "failed" or not screening
        sections[name] = replace(section, anchors=anchors, drift=drift, equated=bool(equated))
        checks += found
    return replace(design, sections=sections, checks=design.checks + checks)


def _test_curve(name: str, section: Section, form: str) -> Check:
    """A raw score says little of ability if the items that fall cancel those that rise."""
    curves = calibration(section, form, "2pl").curves
    rise = np.diff(curves.expected([-1.0, 1.0]), axis=0)[0, section.samples[form].scored]
    if (share := abs(rise.sum()) / max(np.abs(rise).sum(), 1e-9)) >= LEAST_RISE:
        return Check(CURVE, "passed", f"{name}: raw scores on form {form} rise with ability.", name)
    detail = (
        f"{name}: the test curve of form {form} is too flat to equate through. Some items fall as "
        f"the others rise, and cancel {1 - share:.0%} of it. Correct their keys, or mark them "
        "`reverse` in the items table. There is no conversion."
    )
    return Check(CURVE, "failed", detail, name)


def _drift(design: Design, name: str, form: str) -> pd.DataFrame:
    """A row for every common item. Those that cannot link at all have no drift."""
    section = design.sections[name]
    fits = screening_fits(design, name, form)
    constant = [item for fit in fits for item in constant_items(fit)]
    usable = section.anchors[form].drop(constant, errors="ignore")
    table = pd.DataFrame(columns=COLUMNS, dtype=float)
    if len(usable) >= FEWEST_ANCHORS:
        tests = sum(len(a) for each in design.sections.values() for a in each.anchors.values())
        table = screen_link(design, name, form, usable, FALSE_DRIFT / tests)
    common = [*section.anchors[form], *(item for _, item, _ in section.set_aside[form])]
    table = table.reindex(pd.Index(dict.fromkeys(common), name="item"))
    return table.assign(drifted=table["drifted"].eq(True))


def _drift_check(name: str, form: str, table: pd.DataFrame, screening: bool) -> Check:
    screened, drifted = table["drift"].count(), tuple(table.index[table["drifted"]])
    anchors = f"{counted(screened, 'anchor')} to form {form}"
    check = Check(DRIFT, "failed", "", name, form, None, drifted, len(drifted))
    if screened < FEWEST_ANCHORS:
        detail = (
            f"{name}: fewer than {FEWEST_ANCHORS} of the items in common with form {form} can "
            "link, as the others are wrongly keyed, copied or the same for everybody. Check "
            f"{listed(table.index, 6)}. There is no conversion."
        )
        return replace(check, detail=detail)
    if not drifted:
        detail = f"{name}: none of the {anchors} has clearly drifted by {MATERIAL} logits."
        return replace(check, outcome="passed", detail=detail)
    if len(drifted) > MOST_DRIFTING * screened or screened - len(drifted) < FEWEST_ANCHORS:
        detail = (
            f"{name}: the {anchors} disagree, and no large majority tells which are sound. "
            "Check that a name is the same item, in much the same place, on both forms, and list "
            "under `anchors` those that you can vouch for."
        )
        return replace(check, detail=detail + " There is no conversion." * screening)
    treatment = (
        "Such items are left out of the link, and stay in the score."
        if screening
        else "With `anchor_screening: false` they still link, and move the conversion."
    )
    detail = (
        f"{name}: {len(drifted)} of the {anchors} clearly drifted, by {MATERIAL} logits or more "
        f"({listed(drifted, 6)}). {treatment}"
    )
    return replace(check, outcome="handled", detail=detail)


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
