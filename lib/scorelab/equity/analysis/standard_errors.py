"""The sampling covariance of every conversion, jointly over sections, links and populations.

Errors are held as coefficients on a few curves, the basis. Whatever the method, they come as
rows whose sums of squares and products are covariances: a row for each sampling unit (influence
functions, for the IRT methods) or for each replicate (the bootstrap, for the others).
"""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from numpy.typing import NDArray

from scorelab import equity
from scorelab.equity.analysis.basis import Basis, Pair, knots, leading_curves
from scorelab.equity.analysis.calibration import Cell
from scorelab.equity.analysis.clusters import degrees_of_freedom, inflation
from scorelab.equity.analysis.conversions import Conversions, by_raw_score, tally
from scorelab.equity.analysis.sandwich import sandwich
from scorelab.equity.design.structure import EVERYONE, KEYS, Design, Subgroup
from scorelab.memo import remembered
from scorelab.psychometrics.irt.curves import Array
from scorelab.reporting import Block, Plotted, skipped, table

REPLICATES = 200
FAY = 0.5  # the share of its bootstrap move that a cluster makes, so that no group is left empty
Estimate = tuple[Basis, dict[Pair, Array], dict[Subgroup, Array]]  # and covariances, and draws


@dataclass(frozen=True, repr=False, eq=False)
class Errors(Plotted):
    """The sampling errors of all `conversions`. `to_frame` gives them, and `plot` draws them.

    `covariances`, of the populations' coefficients, has each with itself, each subgroup with the
    total group, and a variable's subgroups with each other if they share clusters.
    `replicates` are draws of each subgroup's error less the total's, which two studies share if
    they share a form or clusters. `draws` are those of the total's own, by this `bootstrap`.
    """

    conversions: Conversions
    basis: Basis
    covariances: dict[Pair, Array]
    replicates: dict[Subgroup, Array]
    draws: Array
    bootstrap: "Bootstrap"

    @property
    def design(self) -> Design:
        return self.conversions.design

    def covariance(self, one: Subgroup, other: Subgroup) -> Array:
        """Of two populations' own coefficients."""
        if (one, other) in self.covariances:
            return self.covariances[one, other]
        if (other, one) in self.covariances:
            return self.covariances[other, one].T
        return np.zeros_like(self.covariances[one, one])

    def between(self, one: Subgroup, other: Subgroup) -> Array:
        """The covariance of two differences from the total: one subgroup's, or two siblings'."""
        with_total = self.covariance(one, EVERYONE) + self.covariance(EVERYONE, other)
        return self.covariance(one, other) + self.covariance(EVERYONE, EVERYONE) - with_total

    @remembered
    def df(self, score: str, subgroup: Subgroup) -> float:
        """The degrees of freedom of a difference's standard errors."""
        design, df = self.design, np.inf
        for section in design.reported[score]:
            forms = [design.new_form, *(c.form for c in self.conversions.cells(section, subgroup))]
            df = min(df, degrees_of_freedom(design, section, forms, subgroup))
        exact = all(design.method_of(section).uses_items for section in design.reported[score])
        return df if exact else 1 / (1 / df + 1 / (REPLICATES - 1))

    def loading(self, score: str, subgroup: Subgroup) -> Array:
        """From coefficients to a reported score's curve, averaged over this population's links."""
        self.design.refuse_unknown(score, subgroup)
        links = {
            section: [cell.form for cell in self.conversions.cells(section, subgroup)]
            for section in self.design.reported[score]
        }
        return np.vstack([self.basis.mean(section, forms) for section, forms in links.items()])

    @remembered
    def factor(self, score: str, subgroup: Subgroup) -> Array:
        """L such that L Lᵀ is the covariance of the subgroup's difference curve."""
        return factor_of(self.loading(score, subgroup), self.between(subgroup, subgroup))

    def to_frame(self) -> pd.DataFrame:
        """The standard error of each population's own conversion, at each raw score."""
        values = {
            (section, *group): (np.linalg.norm(scale_factor(self, section, group), axis=1),)
            for section, group in self.conversions.curves()
        }
        return by_raw_score(self.design, KEYS, ["scale_se"], values)

    def draw(self) -> "equity.figures.Figure":
        return equity.figures.by_raw_score(
            self.design, self.to_frame(), "scale_se", "Sampling error"
        )

    def view(self) -> Block:
        if (errors := self.to_frame()).empty:
            return skipped("There is no conversion.")
        largest = errors.pivot_table("scale_se", KEYS[1:], "section", "max", sort=False)
        unit = self.design.score_unit
        return table(largest, f"The largest sampling error of each conversion, in {unit}.")


def scale_factor(errors: Errors, score: str, subgroup: Subgroup) -> Array:
    """L such that L Lᵀ is the covariance of a population's own conversion."""
    design, loading = errors.conversions.design, errors.loading(score, subgroup)
    sections = design.reported[score]
    if subgroup == EVERYONE and not design.sections[sections[0]].scales:  # other links follow it
        loading = np.vstack(
            [errors.basis.mean(name, design.reference_forms[:1]) for name in sections]
        )
    return factor_of(loading, errors.covariance(subgroup, subgroup))


def root(covariance: Array) -> Array:
    """A square root of a covariance matrix, without the directions that rounding made."""
    values, vectors = np.linalg.eigh(covariance)
    return (vectors * np.sqrt(np.where(values > 1e-12, values, 0.0)))[:, ::-1]


def factor_of(loading: Array, covariance: Array) -> Array:
    """L such that L Lᵀ is the covariance of `loading @ coefficients`, with few columns."""
    used = np.flatnonzero(loading.any(axis=0))
    if len(loading) < len(used) or not len(used):
        return root(loading @ covariance @ loading.T)
    return loading[:, used] @ root(covariance[np.ix_(used, used)])


def sampling_errors(conversions: Conversions) -> Errors:
    """Allow for each form's sample, for links that share it, and for a group's part in the total.

    >>> from scorelab import equity
    >>> errors = equity.sampling_errors(equity.example_errors().conversions)
    >>> errors.to_frame().groupby("group")["scale_se"].median().round(1).to_dict()
    {'Total': 0.2, 'focal': 0.3, 'other': 0.2}
    """
    if not conversions.equivalents:
        return Errors(conversions, Basis({}), {}, {}, np.zeros(0), Bootstrap.of(conversions.design))
    design, linked = conversions.design, {cell.subgroup for cell in conversions.equivalents}
    pairs = _pairs(design, [g for g in design.populations if g in linked])
    bootstrap, parts = Bootstrap.of(design), []
    if modelled := {cell: conversions.equivalents[cell] for cell in conversions.derivatives}:
        parts.append(
            sandwich(replace(conversions, equivalents=modelled), pairs, bootstrap.multipliers)
        )
    if rest := {c: scores for c, scores in conversions.equivalents.items() if c not in modelled}:
        parts.append(_replicate(replace(conversions, equivalents=rest), pairs, bootstrap))
    basis, covariances, draws = parts[0] if len(parts) == 1 else _side_by_side(*parts)
    differences = {g: rows - draws[EVERYONE] for g, rows in draws.items()}
    return Errors(conversions, basis, covariances, differences, draws[EVERYONE], bootstrap)


def _side_by_side(one: Estimate, other: Estimate) -> Estimate:
    """Join sections with and without an item model, through the draws that they share."""
    draws = {g: np.hstack([rows, other[2][g]]) for g, rows in one[2].items()}
    covariances, first = {}, one[0].size
    for g, h in one[1]:
        covariances[g, h] = draws[g].T @ draws[h] / (REPLICATES - 1)
        covariances[g, h][:first, :first] = one[1][g, h]
    return Basis(one[0].curves | other[0].curves), covariances, draws


@dataclass(frozen=True)
class Bootstrap:
    """Bootstrap counts, sampling units by replicates, and the share of its move that each makes."""

    multipliers: NDArray[np.uint8]
    damping: float

    @classmethod
    def of(cls, design: Design) -> "Bootstrap":
        """They follow from a cluster's label, or else from a form's data, so studies share them."""
        damping = 1.0 if all(np.isinf(people.df) for people in design.people.values()) else FAY
        if design.sampling.clusters is not None:
            return cls(design.sampling.multipliers(REPLICATES), damping)
        seeds, forms = design.fingerprints, design.people.items()
        return cls(np.vstack([p.multipliers(REPLICATES, seeds[f]) for f, p in forms]), damping)

    def tables(self, design: Design, cell: Cell, form: str) -> Array:
        """The replicates of one form's table of total by anchor score."""
        weights, shape = tally(design, cell, form)
        sample, inflated = design.sections[cell.section].samples[form], np.zeros(weights.shape[1])
        units = design.sampling_units[form][sample.rows[sample.members(cell.subgroup)]]
        inflated[units] = self.damping * inflation(sample.sampling_of(cell.subgroup))
        own = np.flatnonzero(inflated)
        moving = (weights[:, own] * inflated[own]).astype(np.float32).tocsr()
        moved = moving @ self.multipliers[own] - moving.sum(axis=1)[:, None]
        return (weights.sum(axis=1) + moved.T).clip(0).reshape(REPLICATES, *shape)


def _pairs(design: Design, populations: list[Subgroup]) -> list[Pair]:
    """The populations whose errors covary."""
    pairs = [(g, h) for g in populations for h in dict.fromkeys([g, EVERYONE])]
    if design.clustered:
        pairs += [(h, g) for g, h in combinations(populations, 2) if g.variable == h.variable]
    return pairs


def _replicate(conversions: Conversions, pairs: list[Pair], bootstrap: Bootstrap) -> Estimate:
    """The same as `sandwich`, for the methods that equate from tables of scores."""
    design, tables = conversions.design, partial(bootstrap.tables, conversions.design)
    cells = list(conversions.equivalents)
    replicated = Parallel()(
        delayed(design.from_tables(cell.section))(
            tables(cell, design.new_form), tables(cell, cell.form)
        )
        for cell in cells
    )
    errors, spreads = {}, defaultdict[tuple[str, str], dict[Subgroup, Array]](dict)
    for cell, equivalents in zip(cells, replicated, strict=True):
        scale = conversions.scales[cell[:2]](equivalents[:, knots(equivalents.shape[1])])
        errors[cell] = (scale - scale.mean(axis=0)) / bootstrap.damping
        spreads[cell[:2]][cell.subgroup] = errors[cell].T @ errors[cell]
    basis, coordinates = leading_curves(design, spreads)
    draws = {g: np.zeros((REPLICATES, basis.size)) for g, _ in pairs}
    for cell, rows in errors.items():
        draws[cell.subgroup][:, basis.columns[cell[:2]]] = rows @ coordinates[cell[:2]]
    return basis, {(g, h): draws[g].T @ draws[h] / (REPLICATES - 1) for g, h in pairs}, draws
