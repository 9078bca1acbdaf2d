"""Exploratory factor analysis, the angles between the items' loadings, and the tree of items."""

from dataclasses import replace
from functools import partial
from typing import get_args

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.optimize import minimize
from scipy.spatial.distance import squareform

from scorelab.errors import InputError
from scorelab.prose import counted, listed
from scorelab.psychometrics.scores import Scores, as_numbers, as_table
from scorelab.reporting import Block, Column, Table, say, span, table
from scorelab.subscores.settings import Rotation
from scorelab.subscores.steps import Step, step
from scorelab.subscores.structure.correlations import Correlations
from scorelab.subscores.structure.parallel import ParallelAnalysis
from scorelab.subscores.structure.search import Confirmation
from scorelab.subscores.tables import DATA_SET, ITEM, PEOPLE, by_pair, corner, stack

MAX_DIMENSIONS = 20
MIN_RESIDUAL = 0.005
SALIENT = 0.3
GEOMIN_DELTA = 0.01
INDEFINITE = 0.2  # of the largest eigenvalue; pairwise estimates give far smaller negative ones
STARTS, STARTS_ON_THE_WAY = 20, 3
MIN_LOADING = 0.2  # of an item's vector, whatever its direction
PAIRED_ITEMS = 100  # 600 items would make 180,000 rows
FACTORS = Column("factors", "How many factors the solution has", key=True)
SOLUTIONS = Table(
    "factor_solutions",
    "The fit of each solution, and signs of too many factors.",
    *(DATA_SET, FACTORS),
    Column("variance_explained", "The share of the items' variance"),
    Column("rmsr", "The root mean square of the residual correlations", "RMS residual", 3),
    Column("thin_factors", f"Those with fewer than three loadings of {SALIENT}"),
    Column("heywood_cases", f"Items whose residual variance is held at {MIN_RESIDUAL}"),
    Column("largest_factor_correlation", "In absolute value"),
    Column("converged", "Whether extraction and rotation both did"),
)
LOADINGS = Table(
    "loadings",
    "Rotated loadings in every solution.",
    *(DATA_SET, FACTORS, ITEM),
    Column("loading_*", "On each factor, the largest first"),
    Column("residual_variance", "What the factors leave unexplained"),
)
FACTOR_CORRELATIONS = Table(
    "factor_correlations",
    "Factor correlations in every solution.",
    *(DATA_SET, FACTORS),
    Column("factor", "One factor", key=True),
    Column("other_factor", "Another", key=True),
    Column("correlation", "Their correlation"),
)
ITEM_PAIRS = Table(
    "item_pairs",
    f"Correlations and angles among the pool's {PAIRED_ITEMS} most used items.",
    *(ITEM, Column("other_item", "The item that it is paired with", key=True), PEOPLE),
    Column("observed", "Their correlation; blank if it was imputed"),
    Column("factored", "The same after imputing and smoothing"),
    Column("angle", "Degrees between their loadings, with the axes at right angles"),
    Column("oblique_angle", "The same, allowing for the factor correlations"),
)


class Solution(Step):
    """Rotated loadings (items by factors) and factor correlations, largest factor first.

    From `factor_analysis`, it also has its `correlations`, the solutions with `fewer` factors, and
    the number that parallel analysis `suggested`.
    """

    loadings: pd.DataFrame
    phi: pd.DataFrame
    rmsr: float
    converged: bool
    correlations: Correlations | None = None
    fewer: tuple["Solution", ...] = ()
    suggested: int | None = None

    @property
    def dimensions(self) -> int:
        return len(self.phi)

    @property
    def residual_variance(self) -> pd.Series:
        return 1 - (self.loadings @ self.phi * self.loadings).sum(axis=1)

    @property
    def heywood(self) -> pd.Index:
        """Items whose residual variance had to be held at its lower bound."""
        return self.loadings.index[self.residual_variance < MIN_RESIDUAL + 1e-4]

    def diagnostics(self) -> pd.DataFrame:
        """Fit, and the signs of overfactoring, as one row."""
        thin = ((self.loadings.abs() >= SALIENT).sum() < 3).sum()
        between = self.phi.abs().where(~np.eye(self.dimensions, dtype=bool)).max().max()
        fit = self.dimensions, 1 - self.residual_variance.mean(), self.rmsr
        row = *fit, thin, len(self.heywood), between, self.converged
        return pd.DataFrame([row], columns=SOLUTIONS.names[1:])

    def to_frame(self) -> pd.DataFrame:
        loadings = self.loadings.add_prefix("loading_").rename_axis(index="item", columns=None)
        return loadings.assign(residual_variance=self.residual_variance)

    def tables(self) -> dict[Table, pd.DataFrame]:
        every, keys = {s.dimensions: s for s in (*self.fewer, self)}, ("factor", "other_factor")
        loadings = {k: every[k].to_frame() for k in reversed(every)}
        between = {k: by_pair(keys, correlation=s.phi) for k, s in every.items()}
        made = {
            SOLUTIONS: pd.concat([s.diagnostics() for s in every.values()], ignore_index=True),
            LOADINGS: pd.concat(loadings, names=["factors"]).reset_index(),
            FACTOR_CORRELATIONS: stack(between, "factors"),
        }
        if of := self.correlations:
            people = pd.DataFrame(of.data.joint.astype(int), *of.matrix.axes)
            used = np.sort(np.argsort(-np.diag(people), kind="stable")[:PAIRED_ITEMS])
            degrees = angles(self.loadings), angles(self.loadings, self.phi)
            cells = (m.iloc[used, used] for m in (people, of.observed, of.matrix, *degrees))
            columns = dict(zip(ITEM_PAIRS.names[2:], cells, strict=True))
            made[ITEM_PAIRS] = by_pair(ITEM_PAIRS.names, **columns)
        return made

    def view(self) -> Block:
        k = self.dimensions
        said = [f"The solution in use has {counted(k, 'factor')}."]
        if self.suggested not in (k, None):
            said += [f"Parallel analysis kept {self.suggested}."]
        if k > 1:
            said += [f"The factors correlate {span(self.phi.to_numpy()[np.triu_indices(k, 1)])}."]
        if len(self.heywood):
            said += [f"Heywood cases, which often repeat another item: {listed(self.heywood)}."]
        if not self.converged:
            said += ["The fit did not converge; try fewer dimensions."]
        loadings = table(self.to_frame(), "Rotated loadings.", most=8, csv=LOADINGS.name)
        return say(" ".join(said), SOLUTIONS.show(self.tables()[SOLUTIONS]), loadings)


@step
def factor_analysis(
    correlations: Correlations,
    parallel: ParallelAnalysis,
    confirmation: Confirmation,
    dimensions: int | None = None,
    rotation: str = "geomin",
) -> Solution:
    """Fit every solution from one factor up to `dimensions`; later steps use the last.

    By default that is parallel analysis's number, but at least one for each confirmed cluster. It
    is at most 20, and what the items can identify (Ledermann's bound).
    """
    items = len(parallel.observed)
    most = max(1, min(MAX_DIMENSIONS, int((2 * items + 1 - np.sqrt(8 * items + 1)) / 2)))
    correlations.data.refuse_over("dimensions", dimensions, most)
    count = dimensions or min(max(parallel.dimensions, confirmation.clusters), most)
    fewer = tuple(factor(correlations, k, rotation, STARTS_ON_THE_WAY) for k in range(1, count))
    last = factor(correlations, count, rotation)
    return replace(last, correlations=correlations, fewer=fewer, suggested=parallel.dimensions)


def factor(
    matrix: Correlations | Scores, dimensions: int, rotation: str = "geomin", starts: int = STARTS
) -> Solution:
    """One rotated solution for a complete correlation matrix.

    Extraction is by unweighted least squares, which bears an indefinite matrix. The `rotation`
    geomin (δ = 0.01) or oblimin is the best of so many `starts`; varimax and promax (Kaiser-
    normalised, with power 4) are factor_analyzer's. Factors are signed to sum positive.

    >>> alike = np.full((4, 4), 0.49) + 0.51 * np.eye(4)
    >>> factor(alike, 1).loadings[1].round(2).tolist()
    [0.7, 0.7, 0.7, 0.7]
    """
    if rotation not in (known := get_args(Rotation)):
        raise InputError(f"The rotation '{rotation}' is unknown; use {', '.join(known)}.")
    matrix = _complete(matrix)
    if dimensions not in range(1, len(matrix)):
        raise InputError(f"dimensions: give a whole number from 1 to {len(matrix) - 1}.")
    unrotated, extracted = _extract(matrix.to_numpy(), dimensions)
    loadings, phi, rotated = _rotate(unrotated, rotation, starts)
    order = np.argsort(-(loadings @ phi * loadings).sum(axis=0), kind="stable")
    signs = np.where(loadings.sum(axis=0) < 0, -1, 1)
    loadings, phi = (loadings * signs)[:, order], (phi * np.outer(signs, signs))[order][:, order]
    residuals = (matrix.to_numpy() - unrotated @ unrotated.T)[np.triu_indices(len(matrix), 1)]
    names = pd.RangeIndex(1, dimensions + 1, name="factor")
    return Solution(
        pd.DataFrame(loadings, index=matrix.index, columns=names),
        pd.DataFrame(phi, index=names, columns=names),
        float(np.sqrt(np.mean(residuals**2))),
        extracted and rotated,
    )


def _complete(matrix: Correlations | Scores) -> pd.DataFrame:
    """The matrix, if it holds correlations that can be factored."""
    given = as_table(matrix.matrix if isinstance(matrix, Correlations) else matrix)
    r = as_numbers(given).astype(float)
    square = r.shape == r.T.shape and np.allclose(r, r.T, atol=1e-6, equal_nan=True)
    if square and np.isnan(r).any():
        fault = f"{np.isnan(np.triu(r, 1)).sum():,} are missing"
    elif not (square and np.allclose(np.diag(r), 1) and (np.abs(r) < 1 + 1e-6).all()):
        fault = "this is another table"
    elif (eigenvalues := np.linalg.eigvalsh(r))[0] < -INDEFINITE * eigenvalues[-1]:
        fault = "no data could give all these at once: they are far from positive definite"
    else:
        return pd.DataFrame(r, given.index, given.columns)
    raise InputError(
        f"Factor analysis needs correlations, and {fault}. `correlation_matrix(scores)` gives "
        "a complete and smoothed matrix."
    )


def _extract(matrix: np.ndarray, dimensions: int) -> tuple[np.ndarray, bool]:
    """Minimise ‖R − Ψ − AAᵀ‖² over the residual variances Ψ; A follows from the eigenvectors."""

    def loadings(psi: np.ndarray) -> np.ndarray:
        values, vectors = np.linalg.eigh(matrix - np.diag(psi))
        return (vectors * np.sqrt(np.maximum(values, 1e-6)))[:, : -dimensions - 1 : -1]

    def loss(psi: np.ndarray) -> tuple[float, np.ndarray]:
        a = loadings(psi)
        residuals = matrix - np.diag(psi) - a @ a.T
        return (residuals**2).sum() / 2, -np.diag(residuals)

    start = np.clip(1 - np.abs(matrix - np.eye(len(matrix))).max(axis=1), 0.1, 1)
    bounds = [(MIN_RESIDUAL, 1)] * len(matrix)
    options = {"ftol": 1e-13, "gtol": 1e-6, "maxiter": 500}
    fit = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
    a = loadings(fit.x)
    excess = np.maximum((a**2).sum(axis=1) / (1 - MIN_RESIDUAL), 1)
    settled = np.abs(fit.x - np.clip(fit.x - fit.jac, MIN_RESIDUAL, 1)).max() < 1e-4
    return a * np.where(a.sum(axis=0) < 0, -1, 1) / np.sqrt(excess)[:, None], bool(settled)


def _rotate(a: np.ndarray, rotation: str, starts: int) -> tuple[np.ndarray, np.ndarray, bool]:
    """The rotated loadings, the factors' correlations, and whether the rotation converged.

    Geomin and oblimin have local minima, so many starts descend together, and the best goes on.
    """
    k = a.shape[1]
    if k == 1:
        return a, np.eye(1), True
    from factor_analyzer import Rotator  # slow to import

    if rotation in ("varimax", "promax"):
        loadings = Rotator(rotation, tol=1e-10).fit_transform(a)
        inverse = np.linalg.lstsq(loadings, a)[0]
        return loadings, inverse @ inverse.T, True

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        """The criterion over all starts, and its gradient in their axes, of any length."""
        length = np.linalg.norm(flat.reshape(-1, k, k), axis=1, keepdims=True)
        axes = flat.reshape(-1, k, k) / length
        inverse = np.linalg.inv(axes)
        value, slope = _criterion(loadings := inverse @ a.T, rotation)
        gradient = -inverse.mT @ (slope @ loadings.mT)
        gradient -= axes * (axes * gradient).sum(axis=1, keepdims=True)
        return value, (gradient / length).ravel()

    descend = partial(minimize, loss, jac=True, method="L-BFGS-B")
    random = np.linalg.qr(np.random.default_rng(0).normal(size=(starts - 2, k, k)))[0]
    first = [Rotator("varimax", normalize=False).fit(a).rotation_, np.eye(k), *random]
    reached = descend(np.ravel(first), options={"gtol": 1e-2, "maxiter": 200}).x.reshape(starts, -1)
    best = descend(min(reached, key=lambda axes: loss(axes)[0]), options={"ftol": 0, "gtol": 1e-6})
    axes = best.x.reshape(k, k) / np.linalg.norm(best.x.reshape(k, k), axis=0)
    return np.linalg.solve(axes, a.T).T, axes.T @ axes, bool(np.linalg.norm(best.jac) < 1e-3)


def _criterion(loadings: np.ndarray, rotation: str) -> tuple[float, np.ndarray]:
    """The criterion and its gradient, for loadings laid out as starts by factors by items."""
    if rotation == "geomin":
        squares, k = loadings**2 + GEOMIN_DELTA, loadings.shape[1]
        means = squares.prod(axis=1, keepdims=True) ** (1 / k)
        return means.sum(), loadings / squares * (2 / k * means)
    others = (loadings**2).sum(axis=1, keepdims=True) - loadings**2
    return (loadings**2 * others).sum() / 4, loadings * others


class Tree(Step):
    """The `angles` between items, and the `merges` of those marked `kept`, as SciPy lists them.

    `codes` is the tree's cut, with −1 for an item that is set aside.
    """

    solution: Solution
    angles: pd.DataFrame
    kept: np.ndarray
    merges: np.ndarray
    codes: np.ndarray

    def view(self) -> Block:
        text = f"The best cut of the tree gives {counted(self.codes.max() + 1, 'cluster')}."
        if len(aside := self.angles.index[~self.kept]):
            text += f" Set aside, as loading on nothing or against the rest: {listed(aside)}."
        return say(corner(self.angles, "Degrees", digits=1), text)


def angles(vectors: Scores, phi: Scores | None = None) -> pd.DataFrame:
    """Degrees between the rows of `vectors`; the axes are at right angles unless `phi` is given.

    >>> float(angles([[1, 0], [1, 1]]).loc[0, 1].round())
    45.0
    """
    vectors = as_table(vectors)
    values = as_numbers(vectors).astype(float)
    axes = np.eye(values.shape[1]) if phi is None else as_numbers(as_table(phi))
    if axes.shape != (values.shape[1],) * 2 or not np.isfinite(values.sum() + axes.sum()):
        raise InputError("Angles need complete loadings, and a row of `phi` for each factor.")
    products = values @ axes @ values.T
    length = np.sqrt(np.maximum(np.diag(products), 1e-300))
    degrees = np.degrees(np.arccos(np.clip(products / length[:, None] / length, -1, 1)))
    np.fill_diagonal(degrees, 0)
    return pd.DataFrame((degrees + degrees.T) / 2, index=vectors.index, columns=vectors.index)


@step
def grow_tree(solution: Solution, clusters: int | None = None) -> Tree:
    """Cluster items by the angles between their loadings.

    Items that load on nothing, or run against the items closest to them, are set aside. Unless
    `clusters` is given, the cut has the best mean silhouette among 2 to dimensions + 2 clusters.
    """
    from sklearn.metrics import silhouette_score  # slow to import

    loadings, k = solution.loadings.to_numpy(), solution.dimensions
    common = loadings @ solution.phi.to_numpy() @ loadings.T
    against = (common**3).sum(axis=1) < np.diag(common) ** 3
    kept = (np.diag(common) >= MIN_LOADING**2) & ~against
    if kept.sum() < max(2, clusters or 0):
        kept[:] = True
    between = angles(solution.loadings)
    distances = between.to_numpy()[np.ix_(kept, kept)]
    merges = linkage(squareform(distances), "average")
    counts = [clusters] if clusters else range(2, min(k + 2, kept.sum()) + 1) if k > 1 else [1]
    ranked = merges.copy()
    ranked[:, 2] = np.arange(1, kept.sum())  # so that tied heights still give the count asked for
    cuts = [pd.factorize(fcluster(ranked, max(kept.sum() - n, 0), "distance"))[0] for n in counts]
    scored = [cut for cut in cuts if 0 < cut.max() < len(cut) - 1]
    silhouette = partial(silhouette_score, distances, metric="precomputed")
    codes = np.full(len(kept), -1)
    codes[kept] = max(scored, key=silhouette, default=cuts[0])
    return Tree(solution, between, kept, merges, codes)
