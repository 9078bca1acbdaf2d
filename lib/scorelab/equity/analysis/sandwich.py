"""The covariance of IRT conversions, from each sampling unit's influence on the item parameters.

A person's influence is J H⁻¹ s, where s is their weighted score vector, H the observed information,
and J the derivative of link, equating and scale table by the item parameters. Influences are summed
within each unit. Their sums of products are covariances whether or not the model is right.
"""

from collections import defaultdict
from collections.abc import Callable
from itertools import product

import numpy as np
from numpy.typing import NDArray

from scorelab.equity.analysis.basis import Basis, Pair, knots, leading_curves
from scorelab.equity.analysis.calibration import Cell
from scorelab.equity.analysis.clusters import independent_forms, unit_totals
from scorelab.equity.analysis.conversions import Conversions
from scorelab.equity.design.structure import EVERYONE, Subgroup
from scorelab.psychometrics.irt import Calibration
from scorelab.psychometrics.irt.curves import Array
from scorelab.psychometrics.irt.influence import influences, inverse_information

# By the cell of a fit: the fit, and for each reference form that it bears on, what turns a
# person's score vector into their influence on that link's conversion.
Directions = dict[Cell, tuple[Calibration, dict[str, Array]]]


def sandwich(
    conversions: Conversions, pairs: list[Pair], multipliers: NDArray
) -> tuple[Basis, dict[Pair, Array], dict[Subgroup, Array]]:
    """The basis, the covariances of these pairs of populations, and draws of each one's error."""
    basis, directions = _reduce(conversions)
    covariances = {pair: np.zeros((basis.size, basis.size)) for pair in pairs}
    draws = {g: np.zeros((multipliers.shape[1], basis.size)) for g, _ in pairs}
    for forms in independent_forms(design := conversions.design):
        links = [link for link in basis.curves if design.new_form in forms or link[1] in forms]
        columns = np.concatenate([basis.columns[link] for link in links])  # that these people move
        block = np.ix_(columns, columns)
        held: dict[Subgroup, tuple[NDArray[np.intp], Array]] = {}
        for subgroup in draws:
            units, rows = _by_unit(conversions, basis, directions, forms, subgroup, columns)
            if not len(units):
                continue
            held = {g: v for g, v in held.items() if g == EVERYONE or g[0] == subgroup.variable}
            draws[subgroup][:, columns] += multipliers[units].T.astype(np.float32) @ rows
            ours = rows.astype(float)
            covariances[subgroup, subgroup][block] += ours.T @ ours
            for other, (its_units, its_rows) in held.items():
                if (subgroup, other) in covariances:
                    places = np.searchsorted(its_units, units).clip(max=len(its_units) - 1)
                    theirs = its_rows[places] * (its_units[places] == units)[:, None]
                    covariances[subgroup, other][block] += ours.T @ theirs
            held[subgroup] = units, rows
    return basis, covariances, draws


def _by_unit(
    conversions: Conversions,
    basis: Basis,
    directions: Directions,
    forms: list[str],
    subgroup: Subgroup,
    columns: NDArray[np.intp],
) -> tuple[NDArray[np.intp], Array]:
    """The units that hold a population on these forms, and their influence on these columns."""
    design, parts = conversions.design, []
    for section in design.equated:
        for form in forms:
            if found := directions.get(Cell(section, form, subgroup)):
                fit, by_link = found
                sample = design.sections[section].samples[form]
                scores, people = sample.scores_of(subgroup), sample.sampling_of(subgroup)
                rows = influences(fit, scores, np.hstack([*by_link.values()]), people.weights)
                own = np.concatenate([basis.columns[section, link] for link in by_link])
                totals = unit_totals(design, section, subgroup, {form: rows})
                parts.append((*totals, np.searchsorted(columns, own)))
    units = np.unique(np.concatenate([np.zeros(0, np.intp), *(part[0] for part in parts)]))
    rows = np.zeros((len(units), len(columns)), dtype=np.float32)
    for its_units, its_rows, places in parts:
        rows[np.ix_(np.searchsorted(units, its_units), places)] += its_rows
    return units, rows


def _reduce(conversions: Conversions) -> tuple[Basis, Directions]:
    """Each link's basis, and every fit's directions in terms of it."""
    design = conversions.design
    directions: Directions = {}
    covariances: dict[tuple[str, str], dict[Subgroup, Array]] = defaultdict(dict)  # by the model
    for section, subgroup in product(design.equated, design.populations):
        inverses: dict[str, Callable[[Array], Array]] = {}
        for cell in conversions.cells(section, subgroup):
            inverses = {form: v for form, v in inverses.items() if form == design.new_form}
            parts = []
            for form, fit, jacobian in _jacobians(conversions, cell):
                if form not in inverses:
                    sample = design.sections[section].samples[form]
                    scores, people = sample.scores_of(subgroup), sample.sampling_of(subgroup)
                    inverses[form] = inverse_information(
                        fit, scores, linked=design.method.anchored, weights=people.weights
                    )
                direction = inverses[form](jacobian.T)
                by_link = directions.setdefault(cell._replace(form=form), (fit, {}))[1]
                by_link[cell.form] = direction.astype(np.float32)
                parts.append(jacobian @ direction)
            covariances[cell[:2]][subgroup] = np.sum(parts, axis=0)
    basis, coordinates = leading_curves(design, covariances)
    for cell, (_, by_link) in directions.items():
        for form, direction in by_link.items():
            by_link[form] = direction @ coordinates[cell.section, form]
    return basis, directions


def _jacobians(conversions: Conversions, cell: Cell) -> list[tuple[str, Calibration, Array]]:
    """Each of a link's fits, and the derivatives of the link's scale scores by its parameters."""
    design, jacobians = conversions.design, []
    form_link, equating = conversions.links.form_links[cell], conversions.derivatives[cell]
    linking = form_link.link.jacobians() if form_link.link else (None, None)
    raw = knots(len(equating.scores))
    slope = conversions.scales[cell[:2]].slope(equating.scores[raw])[:, None]
    for form, fit, direct, of_link in [
        (design.new_form, form_link.new, equating.by_new, linking[0]),
        (cell.form, form_link.reference, equating.by_reference, linking[1]),
    ]:
        if form not in design.banked:  # the bank's error is not known
            scored = design.sections[cell.section].samples[form].scored
            jacobian = np.zeros((len(raw), fit.curves.free.sum()))
            jacobian[:, fit.curves.places(np.flatnonzero(scored))] = direct[raw]
            if of_link is not None:
                anchors = fit.curves.places(fit.names.get_indexer(form_link.anchors))
                jacobian[:, anchors] += equating.by_link[raw] @ of_link
            jacobians.append((form, fit, jacobian * slope))
    return jacobians
