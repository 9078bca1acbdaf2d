"""The sampling covariance of every conversion, jointly over sections, links and populations.

Errors are held as coefficients on a few curves, the basis. Whatever the method, they come as
rows whose sums of squares and products are covariances: a row for each sampling unit (influence
functions, for the IRT methods) or for each replicate (the bootstrap, for the others).
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import combinations, product

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from scorelab import equity
from scorelab.equity.analysis.calibration import Cell
from scorelab.equity.analysis.conversions import Conversions, by_raw_score, table_method, tally
from scorelab.equity.design.structure import EVERYONE, KEYS, Design, Subgroup
from scorelab.memo import remembered
from scorelab.psychometrics.irt import Calibration
from scorelab.psychometrics.irt.curves import Array
from scorelab.psychometrics.irt.influence import influences, inverse_information
from scorelab.psychometrics.sampling import Sampling
from scorelab.reporting import Block, Plotted, skipped, table

REPLICATES = 200
FAY = 0.5  # the share of its bootstrap move that a cluster makes, so that no group is left empty
VARIANCE_LEFT_OUT = 1e-4  # the share that the basis may miss
MOST_KNOTS = 201
Pair = tuple[Subgroup, Subgroup]
# By the cell of a fit: the fit, and for each reference form that it bears on, what turns a
# person's score vector into their influence on that link's conversion.
Directions = dict[Cell, tuple[Calibration, dict[str, Array]]]


@dataclass(frozen=True)
class Basis:
    """By section and reference form: raw scores by `curves`. Coefficients run over all of them.

    `coordinates` turn a link's errors at the knots into its coefficients.
    """

    curves: dict[tuple[str, str], Array]
    coordinates: dict[tuple[str, str], Array]

    @classmethod
    def of(cls, design: Design, covariances: dict[Cell, Array]) -> "Basis":
        """The leading principal components, with each raw score and population counting alike.

        Conversions are smooth, so some twenty curves carry all of a link's variance.
        """
        pooled, basis = dict[tuple[str, str], Array](), cls({}, {})
        for cell, covariance in covariances.items():
            variances = np.diag(covariance)  # which are zero where a scale table is flat
            typical = np.median([*variances[variances > 1e-12], 1e-12])
            pooled[cell[:2]] = pooled.get(cell[:2], 0) + covariance / typical
        for link, covariance in pooled.items():
            spread = np.sqrt(np.abs(np.diag(covariance)) + 1e-6)
            values, vectors = np.linalg.eigh(covariance / np.outer(spread, spread))
            kept = vectors[:, np.cumsum(values.clip(0)) >= VARIANCE_LEFT_OUT * values.clip(0).sum()]
            raw = np.arange(design.sections[link[0]].samples[design.new_form].top + 1)
            shapes = [np.interp(raw, _knots(len(raw)), shape * spread) for shape in kept.T]
            basis.curves[link] = np.column_stack(shapes)
            basis.coordinates[link] = kept / spread[:, None]
        return basis

    @cached_property
    def size(self) -> int:
        return sum(curves.shape[1] for curves in self.curves.values())

    @cached_property
    def columns(self) -> dict[tuple[str, str], NDArray[np.intp]]:
        """Where each link's coefficients stand."""
        ends = np.cumsum([curves.shape[1] for curves in self.curves.values()])
        return dict(zip(self.curves, np.split(np.arange(self.size), ends[:-1]), strict=True))

    def mean(self, cells: list[Cell]) -> Array:
        """From coefficients to the mean of these links' curves."""
        loading = np.zeros((len(self.curves[cells[0][:2]]), self.size))
        for cell in cells:
            loading[:, self.columns[cell[:2]]] = self.curves[cell[:2]] / len(cells)
        return loading


class Errors(Plotted):
    """The sampling errors of all `conversions`. `to_frame` gives them, and `plot` draws them.

    `covariances`, of the populations' coefficients, has each with itself, each subgroup with the
    total group, and a variable's subgroups with each other if they share clusters.
    `draws` are those of each population's error, by this `bootstrap`. Two studies share them if
    they share a form or clusters.
    """

    conversions: Conversions
    basis: Basis
    covariances: dict[Pair, Array]
    draws: dict[Subgroup, Array]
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
        links = (self.conversions.cells(name, subgroup) for name in self.design.reported[score])
        return np.vstack([self.basis.mean(cells) for cells in links])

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
        errors = self.to_frame()
        return equity.figures.by_raw_score(self.design, errors, "scale_se", "Sampling error")

    def view(self) -> Block:
        if (errors := self.to_frame()).empty:
            return skipped("There is no conversion.")
        largest = errors.pivot_table("scale_se", KEYS[1:], "section", "max", sort=False)
        unit = self.design.score_unit
        return table(largest, f"The largest sampling error of each conversion, in {unit}.")


def scale_factor(errors: Errors, score: str, subgroup: Subgroup) -> Array:
    """L such that L Lᵀ is the covariance of a population's own conversion."""
    design, loading = errors.design, errors.loading(score, subgroup)
    sections, first = design.reported[score], design.reference_forms[0]
    if subgroup == EVERYONE and not design.sections[sections[0]].scales:  # other links follow it
        loading = np.vstack([errors.basis.mean([Cell(name, first, EVERYONE)]) for name in sections])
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


@threadpool_limits.wrap(1)  # With the threads of NumPy and SciPy contending, it takes 4x as long.
def sampling_errors(conversions: Conversions) -> Errors:
    """Allow for each form's sample, for links that share it, and for a group's part in the total.

    >>> from scorelab import equity
    >>> errors = equity.sampling_errors(equity.example_errors().conversions)
    >>> errors.to_frame().groupby("group")["scale_se"].median().round(1).to_dict()
    {'Total': 0.2, 'focal': 0.3, 'other': 0.2}
    """
    design, bootstrap = conversions.design, Bootstrap.of(conversions.design)
    directions, by_model = _directions(conversions)
    replicated = _replicate(conversions, bootstrap)
    basis = Basis.of(design, by_model | {cell: rows.T @ rows for cell, rows in replicated.items()})
    linked = {EVERYONE, *(cell.subgroup for cell in conversions.equivalents)}
    draws = {g: np.zeros((REPLICATES, basis.size)) for g in design.populations if g in linked}
    covariances = _sandwich(design, basis, directions, bootstrap, draws)
    drawn = np.zeros(basis.size, dtype=bool)  # the coefficients that only the draws tell of
    for cell, errors in replicated.items():
        draws[cell.subgroup][:, basis.columns[cell[:2]]] = errors @ basis.coordinates[cell[:2]]
        drawn[basis.columns[cell[:2]]] = True
    for g, h in covariances:
        covariances[g, h] += (drawn | drawn[:, None]) * (draws[g].T @ draws[h]) / (REPLICATES - 1)
    return Errors(conversions, basis, covariances, draws, bootstrap)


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

    def tables(self, design: Design, cell: Cell, form: str, width: int = 1) -> Array:
        """The replicates of one form's table of total by anchor score."""
        table, weights = tally(design, cell, form, width=width)
        people = design.sections[cell.section].samples[form].sampling_of(cell.subgroup)
        units = design.sampling_units(cell.section, form, cell.subgroup)
        inflated = np.zeros(weights.shape[1])
        inflated[units] = self.damping * _inflation(people)
        own = np.flatnonzero(inflated)
        moving = (weights[:, own] * inflated[own]).astype(np.float32).tocsr()
        moved = moving @ self.multipliers[own] - moving.sum(axis=1)[:, None]
        return (table + moved.T.reshape(REPLICATES, *table.shape)).clip(0)


def _replicate(conversions: Conversions, bootstrap: Bootstrap) -> dict[Cell, Array]:
    """Bootstrap errors at the knots, for each link that is equated from tables of scores."""
    design, tables, errors = conversions.design, partial(bootstrap.tables, conversions.design), {}
    cells = [cell for cell in conversions.equivalents if cell not in conversions.derivatives]
    replicated = Parallel()(
        delayed(table_method(design, c.section))(tables(c, design.new_form), tables(c, c.form))
        for c in cells
    )
    for cell, equivalents in zip(cells, replicated, strict=True):
        scale = conversions.scales[cell[:2]](equivalents[:, _knots(equivalents.shape[1])])
        errors[cell] = (scale - scale.mean(axis=0)) / bootstrap.damping
    return errors


def _sandwich(
    design: Design, basis: Basis, directions: Directions, bootstrap: Bootstrap, draws: dict
) -> dict[Pair, Array]:
    """The sums of products of the units' influences, which are also added to the `draws`."""
    pairs = [(g, h) for g in draws for h in dict.fromkeys([g, EVERYONE])]
    if design.clustered:
        pairs += [(h, g) for g, h in combinations(draws, 2) if g.variable == h.variable]
    covariances = {pair: np.zeros((basis.size, basis.size)) for pair in pairs}
    for forms in _independent_forms(design):
        held: dict[Subgroup, pd.DataFrame] = {}
        for subgroup in draws:
            rows = _influences(design, basis, directions, forms, subgroup)
            counts = bootstrap.multipliers[rows.index].T.astype(np.float32)
            draws[subgroup][:, rows.columns] += counts @ rows.to_numpy(np.float32)
            held = {g: its for g, its in held.items() if g == EVERYONE or g[0] == subgroup.variable}
            held[subgroup], ours = rows, rows.to_numpy(float).T
            for other, its in held.items():
                if (subgroup, other) in covariances:
                    products = ours @ its.reindex(rows.index, fill_value=0).to_numpy()
                    covariances[subgroup, other][np.ix_(rows.columns, its.columns)] += products
    return covariances


def _influences(
    design: Design, basis: Basis, directions: Directions, forms: list[str], subgroup: Subgroup
) -> pd.DataFrame:
    """The units that hold a population on these forms, by the coefficients that they move.

    A person's influence is J H⁻¹ s, where s is their weighted score vector, H the observed
    information, and J the derivative of link, equating and scale table by the item parameters.
    The units' sums of products are covariances whether or not the model is right.
    """
    parts = [pd.DataFrame(index=np.arange(0), columns=np.arange(0))]
    for cell, (fit, by_link) in directions.items():
        section, form, population = cell
        if population == subgroup and form in forms:
            sample = design.sections[section].samples[form]
            scores, people = sample.scores_of(subgroup), sample.sampling_of(subgroup)
            direction = [d @ basis.coordinates[section, link] for link, d in by_link.items()]
            rows = influences(fit, scores, np.hstack(direction), people.weights)
            own = np.concatenate([basis.columns[section, link] for link in by_link])
            parts.append(unit_totals(design, cell, rows).set_axis(own, axis=1))
    return added(parts)


def _directions(conversions: Conversions) -> tuple[Directions, dict[Cell, Array]]:
    """Every fit's J H⁻¹, and the covariance that the item model gives each link, at the knots."""
    design, covariances = conversions.design, dict[Cell, Array]()
    directions: Directions = {}
    for section, subgroup in product(design.equated, design.populations):
        inverses: dict[str, Callable[[Array], Array]] = {}
        for cell in filter(conversions.derivatives.get, conversions.cells(section, subgroup)):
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
                covariances[cell] = covariances.get(cell, 0) + jacobian @ direction
    return directions, covariances


def _jacobians(conversions: Conversions, cell: Cell) -> list[tuple[str, Calibration, Array]]:
    """Each of a link's fits, and the derivatives of the link's scale scores by its parameters."""
    design, jacobians = conversions.design, []
    form_link, equating = conversions.links.form_links[cell], conversions.derivatives[cell]
    linking = form_link.link.jacobians() if form_link.link else (None, None)
    raw = _knots(len(equating.scores))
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


def _knots(scores: int) -> NDArray[np.intp]:
    """The raw scores at which errors are worked out: all, unless they are very many."""
    return np.linspace(0, scores - 1, min(scores, MOST_KNOTS)).round().astype(np.intp)


def _inflation(people: Sampling) -> Array:
    """For each person, 1/√(1 − h), where h is their cluster's share of the weight.

    An estimate is drawn toward each cluster by that share, so its residual is too small by this
    much (Bell and McCaffrey's correction).
    """
    if np.isinf(people.df):
        return np.ones(people.n)
    share = np.bincount(people.unit, people.w) / people.n
    return (1 - share.clip(max=0.5))[people.unit] ** -0.5


def _independent_forms(design: Design) -> list[list[str]]:
    """The forms in sets that share no sampling unit."""
    alone = design.sampling.clusters is None
    return [[form] for form in design.forms] if alone else [list(design.forms)]


def unit_totals(design: Design, cell: Cell, influence: NDArray) -> pd.DataFrame:
    """The influences of a population's people on one form, summed in each sampling unit."""
    people = design.sections[cell.section].samples[cell.form].sampling_of(cell.subgroup)
    totals = people.totals(influence * _inflation(people)[:, None].astype(np.float32))
    return pd.DataFrame(totals, pd.unique(design.sampling_units(*cell)), copy=False)


def added(parts: list[pd.DataFrame]) -> pd.DataFrame:
    """The sum of such tables, each of which may have other units and other columns."""
    # pandas' concat and groupby take up to 25 times as long where many forms share clusters.
    units, columns = (np.unique(np.concatenate([p.axes[k] for p in parts])) for k in range(2))
    summed = np.zeros((len(units), len(columns)), np.float32)
    for part in parts:
        places = np.ix_(units.searchsorted(part.index), columns.searchsorted(part.columns))
        summed[places] += part.to_numpy(np.float32)
    return pd.DataFrame(summed, units, columns, copy=False)


def errors_of(design: Design, rows: dict[str, pd.DataFrame]) -> pd.Series:
    """The standard errors of some estimates, from each form's units' influences on them."""
    apart = ([rows[f] for f in forms if f in rows] for forms in _independent_forms(design))
    variances = [(added(parts) ** 2).sum() for parts in apart if parts]
    return pd.concat(variances, axis=1).sum(axis=1) ** 0.5


def degrees_of_freedom(
    design: Design, section: str, forms: Iterable[str], subgroup: Subgroup
) -> float:
    """Satterthwaite's, for a subgroup's difference from the total, or for the total itself.

    They assume the worst, that all of the variance lies between clusters. A small subgroup's own
    clusters then carry most of it, and a large subgroup's few outsiders do.
    """
    forms = [form for form in forms if form in design.people]
    if all(np.isinf(design.people[form].df) for form in forms):
        return np.inf
    variance = np.zeros(design.sampling.units)
    for form in forms:
        sample = design.sections[section].samples[form]
        total = sample.sampling.w / sample.sampling.n
        own = total * sample.members(subgroup)
        contrast = total if subgroup == EVERYONE else np.abs(own / max(own.sum(), 1e-12) - total)
        units = design.sampling_units(section, form, EVERYONE)
        variance += np.bincount(units, contrast, len(variance)) ** 2
    if variance.sum() < 1e-20:  # the subgroup is everybody
        return np.inf
    return max(float(variance.sum() ** 2 / (variance @ variance)) - 1, 1.0)
