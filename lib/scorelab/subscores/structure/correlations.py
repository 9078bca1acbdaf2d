"""The items' correlations, with the gaps of a sparse design filled."""

import numpy as np
import pandas as pd
from scipy.sparse.linalg import LinearOperator, cg
from scipy.special import ndtr, ndtri

from scorelab.errors import InputError
from scorelab.psychometrics.scores import Scores
from scorelab.reporting import Block, Column, Table, say
from scorelab.subscores.sample.data_sets import MIN_JOINT, DataSet, data_set
from scorelab.subscores.steps import Step, step
from scorelab.subscores.tables import DATA_SET, corner

MAX_CATEGORIES = 16  # of a polychoric correlation; longer scales are cut at quantiles
LIMIT = 0.999
SOLVED_AT_ONCE = 200_000  # cells of tables, to bound memory
NODES, WEIGHTS = np.polynomial.legendre.leggauss(20)
SUMMARY = Table(
    "correlation_summary",
    "How much of the items' correlation matrix was imputed and smoothed.",
    DATA_SET,
    Column("pairs", "Pairs of items"),
    Column("imputed", f"Those that fewer than {MIN_JOINT} people took"),
    Column("median_n", "The people behind a typical pair"),
    Column("mean_correlation", "Of the pairs that were observed"),
    Column("smallest_eigenvalue", "Before smoothing"),
    Column("largest_change", "The most that smoothing moved a correlation"),
)


class Correlations(Step):
    """`observed` has NaN for missing pairs; `matrix` is imputed and, if need be, smoothed."""

    data: DataSet
    method: str
    observed: pd.DataFrame
    matrix: pd.DataFrame
    smallest_eigenvalue: float
    smoothing: float

    @property
    def imputed(self) -> int:
        return int(self.observed.isna().to_numpy().sum()) // 2

    def tables(self) -> dict[Table, pd.DataFrame]:
        upper = np.triu_indices(len(self.matrix), 1)
        pairs = len(upper[0]), self.imputed, int(np.median(self.data.joint[upper]))
        mean = np.nanmean(self.observed.to_numpy()[upper])
        row = *pairs, mean, self.smallest_eigenvalue, self.smoothing
        return {SUMMARY: pd.DataFrame([row], columns=SUMMARY.names[1:])}

    def view(self) -> Block:
        summary = SUMMARY.show(self.tables()[SUMMARY], digits=3)
        return say(summary, corner(self.matrix, f"{self.method.title()} correlations", digits=2))


def correlate(scores: Scores | DataSet, method: str = "polychoric") -> pd.DataFrame:
    """Item-by-item correlations, each from the people who were given both items.

    `method` is "polychoric", by two-step maximum likelihood, or "pearson". A pair is NaN if an
    item is constant in it, or if fewer than 50 people took both (fewer than all, in a smaller
    sample). `correlation_matrix` fills such gaps.

    >>> from scorelab.subscores.simulation import example
    >>> correlate(example()).shape
    (16, 16)
    """
    if method not in ("polychoric", "pearson"):
        raise InputError(f"The correlation '{method}' is unknown; use polychoric or pearson.")
    data = data_set(scores)
    values = _pearson(data) if method == "pearson" else _polychoric(data)
    values[too_few(data)] = np.nan
    return pd.DataFrame(values, index=data.items.index, columns=data.items.index)


@step
def correlation_matrix(scores: Scores | DataSet, method: str = "polychoric") -> Correlations:
    """A complete matrix with no negative eigenvalue, and a record of what that took.

    Gaps are filled by ridge regression. Negative eigenvalues are then raised to just above 0, and
    the diagonal is rescaled to 1.

    >>> from scorelab.subscores.simulation import example
    >>> correlation_matrix(example(), "pearson").imputed
    0
    """
    data = data_set(scores)
    observed = correlate(data, method)
    filled = impute(observed.to_numpy(), data.joint)
    eigenvalues, vectors = np.linalg.eigh(filled)
    smooth = filled
    if eigenvalues[0] < 0:
        smooth = (vectors * np.maximum(eigenvalues, 1e-8)) @ vectors.T
        smooth /= np.sqrt(np.outer(np.diag(smooth), np.diag(smooth)))
    matrix = pd.DataFrame(smooth, index=observed.index, columns=observed.columns)
    moved = float(np.abs(smooth - filled).max())
    return Correlations(data, method, observed, matrix, float(eigenvalues[0]), moved)


def too_few(data: DataSet) -> np.ndarray:
    """Pairs with too few joint responses to estimate a correlation."""
    return data.joint < min(MIN_JOINT, data.joint.max())


def impute(observed: np.ndarray, joint: np.ndarray) -> np.ndarray:
    """Predict each column's missing correlations from the other columns by regression.

    There are as many predictors as rows, so the regression is a ridge, with the penalty set to
    the size that sampling noise alone gives the matrix: 4·Σⱼ 1/nᵢⱼ, averaged over the items. In
    each of two passes, a pair's two predictions are averaged and kept within the observed range.
    """
    diagonal = np.eye(len(observed), dtype=bool)
    unknown = np.isnan(observed) | diagonal
    if np.array_equal(unknown, diagonal) or unknown.all():
        return np.where(diagonal, 1, np.nan_to_num(observed))
    known = observed[~unknown]
    means = np.where(unknown, 0, observed).sum(axis=1) / np.maximum((~unknown).sum(axis=1), 1)
    filled = np.where(unknown, means[:, None] + means - known.mean(), observed)
    penalty = max(4 * (1 / joint[~unknown]).sum() / len(observed), 0.01)
    for _ in range(2):
        predicted = _regress(filled, unknown, penalty)
        predicted = np.clip((predicted + predicted.T) / 2, known.min(), known.max())
        filled = np.where(unknown, predicted, observed)
    return np.where(diagonal, 1, filled)


def _regress(filled: np.ndarray, unknown: np.ndarray, penalty: float) -> np.ndarray:
    """Every column's ridge regression at once, each fitted on that column's known rows.

    With P the inverse of (other columns)·(other columns)ᵀ + penalty·I, the predictions are the
    values that make P·column vanish on the unknown rows. One inverse serves all the columns, since
    a rank-one update takes a column out of it; conjugate gradients then solve them together.
    """
    precision = np.linalg.inv(filled @ filled + penalty * np.eye(len(filled)))
    pulls = filled @ precision
    spare = 1 - (pulls * filled).sum(axis=1, keepdims=True)

    def product(changes: np.ndarray) -> np.ndarray:
        changes = changes.reshape(filled.shape)
        along = (pulls * changes).sum(axis=1, keepdims=True) / spare
        return (changes @ precision + pulls * along) * unknown

    system = LinearOperator((filled.size, filled.size), product, dtype=float)
    changes = cg(system, (-pulls / spare * unknown).ravel(), atol=3e-4 / penalty, maxiter=200)[0]
    return filled + changes.reshape(filled.shape)


def _pearson(data: DataSet) -> np.ndarray:
    def summed(first: int, second: int) -> np.ndarray:
        """Over each pair's people: these powers of the two items' scores, multiplied."""
        return data.over_pairs(
            data.weighted(b, b.masked(b.scores**first)).T @ b.masked(b.scores**second)
            for b in data.blocks
        )

    n, sums, squares = np.maximum(data.joint_weight, 1e-300), summed(1, 0), summed(2, 0)
    spread = squares - sums**2 / n
    spread[spread <= 1e-9 * squares] = np.nan
    return np.clip((summed(1, 1) - sums * sums.T / n) / np.sqrt(spread * spread.T), -1, 1)


def _polychoric(data: DataSet) -> np.ndarray:
    """Count the people at or above each two scores, and solve tables of one shape together."""
    categories = [_categories(data.points, shares) for shares in data.shares]
    sizes, lowest = np.array([len(own) for own in categories]), np.hstack(categories)
    owner, starts = np.repeat(np.arange(len(sizes)), sizes), np.cumsum(sizes) - sizes
    at_least = np.zeros((len(owner), len(owner)))
    for block in data.blocks:
        wanted, column = np.nonzero(owner[:, None] == block.columns)
        reached = (block.scores[:, column] >= lowest[wanted]).astype(np.float32)
        at_least[np.ix_(wanted, wanted)] += data.weighted(block, reached).T @ reached
    result = np.where(np.diag(sizes > 1), 1.0, np.nan)
    pairs = pd.DataFrame(np.argwhere(np.triu(np.outer(sizes > 1, sizes > 1), 1)))
    for (height, width), alike in pairs.groupby([sizes[pairs[0]], sizes[pairs[1]]]):
        batches = 1 + len(alike) * height * width // SOLVED_AT_ONCE
        for i, j in np.array_split(alike.to_numpy().T, batches, axis=1):
            rows = starts[i, None, None] + np.arange(height)[:, None]
            columns = starts[j, None, None] + np.arange(width)
            result[i, j] = result[j, i] = _solve(at_least[rows, columns])
    return result


def _categories(points: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """The lowest score of each category in use."""
    points, shares = points[shares > 0], shares[shares > 0]
    quantile = ((np.cumsum(shares) - shares) * MAX_CATEGORIES).astype(int)
    return points if len(points) <= MAX_CATEGORIES else points[np.diff(quantile, prepend=-1) > 0]


def _cells(cumulative: np.ndarray) -> np.ndarray:
    """From "at least (i, j)" to "exactly (i, j)"."""
    return np.diff(np.diff(cumulative, axis=1, append=0), axis=2, append=0)


def _solve(at_least: np.ndarray) -> np.ndarray:
    """Maximum likelihood by Fisher scoring, kept inside a bracket that shrinks each step.

    Thresholds come from each pair's own margins, so a category that is empty there has no
    probability and drops out. Where empty cells would push the estimate to ±1, and only there, it
    gets the weak prior 1 − r².
    """
    counts, n = _cells(at_least), np.maximum(at_least[:, :1, :1], 1e-300)
    counts[counts < 1e-11 * n] = 0  # what rounding leaves of the weights in an empty cell
    concordant, discordant = _has_concordant(counts), _has_concordant(counts[:, ::-1])
    varies, prior = concordant | discordant, concordant != discordant
    h = np.clip(ndtri(np.minimum(at_least[:, :, :1] / n, 1)), -9, 9)
    k = np.clip(ndtri(np.minimum(at_least[:, :1, :] / n, 1)), -9, 9)
    r, low, high = np.zeros(len(n)), np.full(len(n), -LIMIT), np.full(len(n), LIMIT)
    live = np.flatnonzero(varies)
    for iteration in range(60):
        if not len(live):
            break
        now = r[live]
        probability, slope = (_cells(part) for part in _bivariate_normal(h[live], k[live], now))
        ratio = slope / np.maximum(probability, 1e-14)
        score = (counts[live] * ratio).sum(axis=(1, 2)) - prior[live] * 2 * now / (1 - now**2)
        information = (n[live] * slope * ratio).sum(axis=(1, 2))
        information += prior[live] * 2 * (1 + now**2) / (1 - now**2) ** 2
        low[live] = np.where(score > 0, now, low[live])
        high[live] = np.where(score < 0, now, high[live])
        step = now + np.clip(score / np.maximum(information, 1e-12), -0.6, 0.6)
        trusted = (step >= low[live]) & (step <= high[live]) & (iteration < 15)
        r[live] = np.where(trusted, step, (low[live] + high[live]) / 2)
        live = live[np.abs(r[live] - now) > 1e-7]
    return np.where(varies, r, np.nan)


def _has_concordant(counts: np.ndarray) -> np.ndarray:
    """Is anyone higher than someone else on both items?"""
    below = counts.cumsum(axis=1).cumsum(axis=2)[:, :-1, :-1]
    return (counts[:, 1:, 1:] * below).any(axis=(1, 2))


def _bivariate_normal(h: np.ndarray, k: np.ndarray, r: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Φ₂(h, k; r) and its derivative in r, which is the density.

    Φ₂ is Φ(h)Φ(k) plus the integral of the density from 0 to r, taken over arcsin r. The first
    row and column stand for +∞, where the density is 0.
    """
    cumulative = ndtr(h) * ndtr(k)
    density = np.zeros_like(cumulative)
    squares, product = (h[:, 1:] ** 2 + k[:, :, 1:] ** 2) / 2, h[:, 1:] * k[:, :, 1:]
    r = r[:, None, None]
    angle = np.arcsin(r)
    sine = np.sin(angle[..., None] * (NODES + 1) / 2)
    kernel = np.exp((product[..., None] * sine - squares[..., None]) / (1 - sine**2))
    cumulative[:, 1:, 1:] += kernel @ WEIGHTS * angle / (4 * np.pi)
    density[:, 1:, 1:] = np.exp((product * r - squares) / (1 - r**2)) / np.sqrt(1 - r**2)
    return cumulative, density / (2 * np.pi)
