"""Exploratory factor analysis: least-squares extraction and rotation from several starts."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.optimize import minimize

from scorelab.errors import InputError
from scorelab.prose import counted, listed
from scorelab.psychometrics.scores import Scores, as_numbers, as_table
from scorelab.reporting import Block, Column, Result, Table, say, span, table
from scorelab.subscores.steps import Step, step
from scorelab.subscores.structure.confirmation import Confirmation
from scorelab.subscores.structure.correlations import Correlations
from scorelab.subscores.structure.parallel import ParallelAnalysis
from scorelab.subscores.structure.rotation import ROTATIONS, rotate
from scorelab.subscores.tables import DATA_SET, ITEM, by_pair, stack

MAX_DIMENSIONS = 20
MIN_RESIDUAL = 0.005
SALIENT = 0.3
INDEFINITE = 0.2  # of the largest eigenvalue; pairwise estimates give far smaller negative ones
STARTS, STARTS_ON_THE_WAY = 20, 3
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


@dataclass(frozen=True, repr=False, eq=False)
class Solution(Result):
    """Rotated loadings (items by factors) and factor correlations, largest factor first."""

    loadings: pd.DataFrame
    phi: pd.DataFrame
    rmsr: float
    converged: bool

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

    def diagnostics(self) -> dict[str, float]:
        """Fit, and the signs of overfactoring."""
        salient = (self.loadings.abs() >= SALIENT).sum()
        between = self.phi.to_numpy()[np.triu_indices(self.dimensions, 1)]
        return {
            "factors": self.dimensions,
            "variance_explained": 1 - self.residual_variance.mean(),
            "rmsr": self.rmsr,
            "thin_factors": int((salient < 3).sum()),
            "heywood_cases": len(self.heywood),
            "largest_factor_correlation": np.abs(between).max() if len(between) else np.nan,
            "converged": self.converged,
        }

    def to_frame(self) -> pd.DataFrame:
        loadings = self.loadings.add_prefix("loading_").rename_axis(index="item", columns=None)
        return loadings.assign(residual_variance=self.residual_variance)

    def view(self) -> Block:
        return table(self.to_frame(), "Rotated loadings.", most=8, csv=LOADINGS.name)


@dataclass(frozen=True, repr=False, eq=False)
class Factors(Solution, Step):
    """The solution in use. `every` has them all, from one factor up to this one.

    `suggested` is the number of dimensions that parallel analysis kept.
    """

    correlations: Correlations
    every: list[Solution]
    suggested: int

    def tables(self) -> dict[Table, pd.DataFrame]:
        loadings = {s.dimensions: s.to_frame() for s in reversed(self.every)}
        keys = "factor", "other_factor"
        between = {s.dimensions: by_pair(keys, correlation=s.phi) for s in self.every}
        return {
            SOLUTIONS: pd.DataFrame([solution.diagnostics() for solution in self.every]),
            LOADINGS: pd.concat(loadings, names=["factors"]).reset_index(),
            FACTOR_CORRELATIONS: stack(between, "factors"),
        }

    def view(self) -> Block:
        k = self.dimensions
        said = [f"The solution in use has {counted(k, 'factor')}."]
        if k != self.suggested:
            said += [f"Parallel analysis kept {self.suggested}."]
        if k > 1:
            said += [f"The factors correlate {span(self.phi.to_numpy()[np.triu_indices(k, 1)])}."]
        if len(self.heywood):
            said += [f"Heywood cases, which often repeat another item: {listed(self.heywood)}."]
        if not self.converged:
            said += ["The fit did not converge; try fewer dimensions."]
        return say(" ".join(said), SOLUTIONS.show(self.tables()[SOLUTIONS]), super().view())


def choose_dimensions(
    parallel: ParallelAnalysis, confirmation: Confirmation, dimensions: int | None = None
) -> int:
    """The user's number; else parallel analysis's, but at least one for each confirmed cluster."""
    wanted = dimensions or max(parallel.dimensions, confirmation.clusters)
    return min(wanted, most_dimensions(len(parallel.observed)))


@step
def factor_analysis(
    correlations: Correlations,
    parallel: ParallelAnalysis,
    confirmation: Confirmation,
    dimensions: int | None = None,
    rotation: str = "geomin",
) -> Factors:
    """Fit every solution up to `dimensions`, or by default as many as `choose_dimensions` gives."""
    count = choose_dimensions(parallel, confirmation, dimensions)
    every = factor_solutions(correlations, count, rotation)
    fit = every[-1].loadings, every[-1].phi, every[-1].rmsr, every[-1].converged
    return Factors(*fit, correlations, every, parallel.dimensions)


def most_dimensions(items: int) -> int:
    """The most factors that `items` items identify (Ledermann's bound), up to 20."""
    return max(1, min(MAX_DIMENSIONS, int((2 * items + 1 - np.sqrt(8 * items + 1)) / 2)))


def factor_solutions(
    correlations: Correlations | Scores, dimensions: int, rotation: str = "geomin"
) -> list[Solution]:
    """Every solution from one factor to `dimensions`; the last is the one that later steps use."""
    _complete(correlations, dimensions)
    return [
        factor(correlations, k, rotation, STARTS if k == dimensions else STARTS_ON_THE_WAY)
        for k in range(1, dimensions + 1)
    ]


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
    if rotation not in ROTATIONS:
        raise InputError(f"The rotation '{rotation}' is unknown; use {', '.join(ROTATIONS)}.")
    matrix = _complete(matrix, dimensions)
    unrotated, extracted = _extract(matrix.to_numpy(), dimensions)
    loadings, phi, rotated = rotate(unrotated, rotation, starts)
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


def _complete(matrix: Correlations | Scores, dimensions: int) -> pd.DataFrame:
    """The matrix, if this many factors can be fitted to it."""
    given = as_table(matrix.matrix if isinstance(matrix, Correlations) else matrix)
    values = as_numbers(given).astype(float)
    if values.shape == values.T.shape and np.isnan(values).any():
        raise InputError(
            f"{np.isnan(np.triu(values, 1)).sum():,} correlations are missing, and factor analysis "
            "needs them all. `correlation_matrix(scores)` fills the gaps."
        )
    square = values.shape == values.T.shape and np.allclose(values, values.T, atol=1e-6)
    if not (square and np.allclose(np.diag(values), 1) and (np.abs(values) < 1 + 1e-6).all()):
        raise InputError("Factor analysis needs correlations: use `correlation_matrix(scores)`.")
    eigenvalues = np.linalg.eigvalsh(values)
    if eigenvalues[0] < -INDEFINITE * eigenvalues[-1]:
        raise InputError(
            "No data could give all these correlations at once: the matrix is far from positive "
            "definite. `correlation_matrix(scores)` smooths one that was estimated pair by pair."
        )
    if dimensions not in range(1, len(values)):
        raise InputError(f"dimensions: give a whole number from 1 to {len(values) - 1}.")
    return pd.DataFrame(values, given.index, given.columns)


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
