"""Which anchors work differently on two forms, in the total group?

An anchor's drift is how many logits easier it is on the new form than its curve on the reference
form predicts, for the new form's people. The link behind that prediction starts from the median
anchor, which a minority of leaked items cannot move, and is then refitted to those that agree.
"""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from scorelab.equity.analysis.calibration import calibration
from scorelab.equity.analysis.clusters import degrees_of_freedom, unit_totals
from scorelab.equity.design.anchors import FEWEST_ANCHORS
from scorelab.equity.design.structure import EVERYONE, Design
from scorelab.psychometrics import irt
from scorelab.psychometrics.inference import critical_t
from scorelab.psychometrics.irt.curves import Array
from scorelab.psychometrics.irt.derivatives import gradient
from scorelab.psychometrics.irt.influence import influences, inverse_information

MATERIAL = 0.3  # logits
COLUMNS = ["b_new", "b_reference", "drift", "se", "drifted"]
THETA, DENSITY = irt.normal_grid()
NUDGE = 1e-5


def anchor_drift(design: Design) -> pd.DataFrame:
    """Every anchor's difficulty on both forms, its drift, and whether it links."""
    keys = ["section", "reference_form", "item"]
    tables = {
        (name, form): table.assign(used=table.index.isin(section.anchors[form]) & section.equated)
        for name, section in design.sections.items()
        for form, table in section.drift.items()
    }
    if not tables:
        empty = pd.DataFrame(columns=[*keys, *COLUMNS, "used"])
        return empty.astype({"drifted": bool, "used": bool})
    return pd.concat(tables, names=keys).reset_index()


def screening_fits(design: Design, section: str, form: str) -> list[irt.Calibration]:
    """The new and a reference form under the 2PL, or the 3PL if a bank has it.

    The study's own method plays no part, so that all methods link through the same items.
    """
    part = design.sections[section]
    banked = part.samples[form].banked
    model = "3pl" if banked and banked.curves.guess.any() else "2pl"
    return [calibration(part, side, model) for side in (design.new_form, form)]


def screen_link(
    design: Design, section: str, form: str, anchors: pd.Index, alpha: float
) -> pd.DataFrame:
    """By anchor: COLUMNS. It has `drifted` if its drift is material, and significant at `alpha`."""
    forms = design.new_form, form
    fits = screening_fits(design, section, form)
    new, reference = (fit.curves.take(fit.names.get_indexer(anchors)) for fit in fits)
    constants = _median_link(new, reference)
    noise = _covariance(design, section, forms, fits, anchors, constants)
    critical = critical_t(alpha / 2, degrees_of_freedom(design, section, forms, EVERYONE))
    agree = np.ones(len(anchors), dtype=bool)
    for attempt in range(6):
        gap = _gap(new, reference, *constants)
        by_link = np.column_stack(
            [
                (_gap(new, reference, *(constants + step)) - gap) / NUDGE
                for step in NUDGE * np.eye(2)
            ]
        )
        # The link takes up the mean gap of the anchors that agree, and that part of its noise.
        rest = np.eye(len(gap)) - np.outer(by_link[:, 1], agree) / (by_link[:, 1] @ agree)
        z = gap / np.sqrt(np.einsum("ij,jk,ik->i", rest, noise, rest).clip(1e-18))
        drift = _logits(new, reference, *constants) / design.point
        before, agree = agree, (np.abs(drift) < MATERIAL) | (np.abs(z) < critical)
        if agree.sum() < FEWEST_ANCHORS or (attempt and (agree == before).all()) or attempt == 5:
            break
        link = irt.link(new.take(np.flatnonzero(agree)), reference.take(np.flatnonzero(agree)))
        constants = np.array([link.slope, link.intercept])
    se = np.abs(np.divide(drift, z, out=np.zeros_like(z), where=np.abs(z) > 1e-9))
    values = new.rescale(*constants).difficulty, reference.difficulty, drift, se, ~agree
    return pd.DataFrame(dict(zip(COLUMNS, values, strict=True)), anchors)


def _gap(new: irt.Curves, reference: irt.Curves, slope: float, intercept: float) -> Array:
    """The new group's mean on each anchor, less what the reference curve gives them."""
    return DENSITY @ (new.expected(THETA) - reference.expected(slope * THETA + intercept))


def _logits(new: irt.Curves, reference: irt.Curves, slope: float, intercept: float) -> Array:
    """What must be added to each reference item's logit to close that gap, by Newton's method."""
    target, shift = DENSITY @ new.expected(THETA), np.zeros(len(new.slope))
    for _ in range(8):
        intercepts = reference.intercept + np.outer(shift, reference.points)
        eased = irt.Curves(reference.slope, intercepts, reference.guess)
        probability = eased.probabilities(slope * THETA + intercept)
        mean = probability @ eased.points
        variance = DENSITY @ (probability @ eased.points**2 - mean**2)
        shift += np.clip((target - DENSITY @ mean) / (variance + 1e-9), -1.5, 1.5)
    return shift


def _median_link(new: irt.Curves, reference: irt.Curves) -> Array:
    """The median ratio of slopes, and the intercept that leaves the median anchor no drift."""
    steepness = [np.abs(curves.slope).clip(0.1) for curves in (new, reference)]
    slope, intercept = np.median(steepness[0] / steepness[1]), 0.0
    for _ in range(3):
        intercept += np.median(_logits(new, reference, slope, intercept) / steepness[1])
    return np.array([slope, intercept])


def _covariance(
    design: Design,
    section: str,
    forms: tuple[str, str],
    fits: list[irt.Calibration],
    anchors: pd.Index,
    constants: Array,
) -> Array:
    """The sampling covariance of the gaps, with the link's slope estimated from these anchors."""
    places = [fit.names.get_indexer(anchors) for fit in fits]
    new, reference = (fit.curves.take(at) for fit, at in zip(fits, places, strict=True))
    slope, intercept = constants
    by_slope = _gap(new, reference, slope + NUDGE, intercept) - _gap(new, reference, *constants)
    rows: dict[str, NDArray] = {}
    sides = zip(forms, fits, places, (new, reference), (1, -1), strict=True)
    for form, fit, at, curves, sign in sides:
        if form in design.banked:
            continue
        theta = THETA if sign > 0 else slope * THETA + intercept
        points = curves.by_score(theta) * np.outer(curves.points, DENSITY)
        by_item = gradient(curves, theta, curves.without_guessing(theta), points)
        row, item, _ = curves.owners
        own = (item == np.arange(len(anchors))[:, None]) * by_item[row, item]
        stretch = (row == 0) * slope / np.abs(curves.slope).sum()
        jacobian = np.zeros((len(anchors), fit.curves.free.sum()))
        jacobian[:, fit.curves.places(at)] = sign * (own + np.outer(by_slope / NUDGE, stretch))
        sample = design.sections[section].samples[form]
        weights = sample.sampling.weights
        inverse = inverse_information(fit, sample.scores, linked=True, weights=weights)
        rows[form] = influences(fit, sample.scores, inverse(jacobian.T), weights)
    totals = unit_totals(design, section, EVERYONE, rows)[1].astype(float)
    return totals.T @ totals
