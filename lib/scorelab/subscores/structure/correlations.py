"""Pairwise correlations, with the gaps of a sparse design filled in and counted."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from scorelab.errors import InputError
from scorelab.psychometrics.scores import Scores
from scorelab.reporting import Block, Column, Table, number, say
from scorelab.subscores.sample.data_sets import MIN_JOINT, DataSet, data_set
from scorelab.subscores.steps import Step, step
from scorelab.subscores.structure.polychoric import polychoric
from scorelab.subscores.tables import DATA_SET, ITEM, PEOPLE, by_pair, corner

METHODS = ("polychoric", "pearson")
PAIRED_ITEMS = 100  # 600 items would make 180,000 rows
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
ITEM_PAIRS = Table(
    "item_pairs",
    f"Correlations and angles among the pool's {PAIRED_ITEMS} most used items.",
    ITEM,
    Column("other_item", "The item that it is paired with", key=True),
    PEOPLE,
    Column("observed", "Their correlation; blank if it was imputed"),
    Column("factored", "The same after imputing and smoothing"),
    Column("angle", "Degrees between their loadings, with the axes at right angles"),
    Column("oblique_angle", "The same, allowing for the factor correlations"),
)


@dataclass(frozen=True, repr=False, eq=False)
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

    def to_frame(self) -> pd.DataFrame:
        return self.matrix

    def of_pairs(self, **more: pd.DataFrame) -> pd.DataFrame:
        """A row for each two of the most used items, with their cell of any `more` matrices."""
        people = pd.DataFrame(self.data.joint.astype(int), *self.matrix.axes)
        used = np.sort(np.argsort(-np.diag(people), kind="stable")[:PAIRED_ITEMS])
        matrices = {"n": people, "observed": self.observed, "factored": self.matrix, **more}
        return by_pair(ITEM_PAIRS.names, **{k: m.iloc[used, used] for k, m in matrices.items()})

    def tables(self) -> dict[Table, pd.DataFrame]:
        upper = np.triu_indices(len(self.matrix), 1)
        row = {
            "pairs": len(upper[0]),
            "imputed": self.imputed,
            "median_n": int(np.median(self.data.joint[upper])),
            "mean_correlation": np.nanmean(self.observed.to_numpy()[upper]),
            "smallest_eigenvalue": self.smallest_eigenvalue,
            "largest_change": self.smoothing,
        }
        return {SUMMARY: pd.DataFrame([row])}

    def view(self) -> Block:
        pairs = len(self.matrix) * (len(self.matrix) - 1) // 2
        imputed = f"{self.imputed:,} ({self.imputed / pairs:.1%})" if self.imputed else "none"
        smoothed = "The matrix needed no smoothing."
        if self.smallest_eigenvalue < 0:
            smoothed = (
                f"The smallest eigenvalue was {number(self.smallest_eigenvalue, 3)}, and smoothing "
                f"moved no correlation by more than {self.smoothing:.3f}."
            )
        text = f"Of {pairs:,} {self.method} correlations, {imputed} had to be imputed. {smoothed}"
        return say(text, corner(self.matrix, "Correlations", digits=2))


def correlate(scores: Scores | DataSet, method: str = "polychoric") -> pd.DataFrame:
    """Item-by-item correlations, each from the people who were given both items.

    `method` is "polychoric" or "pearson". A pair is NaN if an item is constant in it, or if
    fewer than 50 people took both (fewer than all, in a smaller sample). `correlation_matrix`
    fills such gaps.

    >>> from scorelab.subscores.simulation import example
    >>> correlate(example()).shape
    (16, 16)
    """
    if method not in METHODS:
        raise InputError(f"The correlation '{method}' is unknown; use {' or '.join(METHODS)}.")
    data = data_set(scores)
    if method == "polychoric":
        values = polychoric(data)
    else:
        values = pearson(data, (block.masked(block.scores)[None] for block in data.blocks))[0]
    values[too_few(data)] = np.nan
    return pd.DataFrame(values, index=data.items.index, columns=data.items.index)


@step
def correlation_matrix(scores: Scores | DataSet, method: str = "polychoric") -> Correlations:
    """A complete matrix with no negative eigenvalue, and a record of what that took.

    Gaps are filled by `impute`. Negative eigenvalues are then raised to just above 0, and the
    diagonal is rescaled to 1.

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


def pearson(data: DataSet, scores: Iterable[np.ndarray], samples: int = 1) -> np.ndarray:
    """Pairwise correlations in each of several samples that have the design of `data`.

    `scores` has an array for each block: samples by people by items, 0 where not given.
    """
    size = len(data.items)
    totals = np.zeros((3, size, size, samples))  # of products, scores and squares
    margins = np.zeros((2, samples, size, len(data.blocks)))  # the last two, if there are no gaps
    complete = np.zeros((len(data.blocks), size))
    for index, (block, x) in enumerate(zip(data.blocks, scores, strict=True)):
        weighted = data.weighted(block, x).mT
        parts = [weighted @ x]
        if block.gaps is None:
            sums = weighted @ np.ones(len(block.rows), x.dtype)
            margins[:, :, block.columns, index] = sums, parts[0].diagonal(axis1=1, axis2=2)
            complete[index, block.columns] = 1
        else:
            given = block.given
            parts += [weighted @ given, (weighted * x.mT) @ given]
        for total, part in zip(totals, parts, strict=False):
            total[block.pairs] += part.transpose(1, 2, 0)
    products, sums, squares = np.ascontiguousarray(np.moveaxis(totals, 3, 1))
    sums += margins[0] @ complete
    squares += margins[1] @ complete
    n = np.maximum(data.joint_weight, 1e-300)
    spread = squares - sums**2 / n
    spread[spread <= 1e-9 * squares] = np.nan
    return np.clip((products - sums * sums.mT / n) / np.sqrt(spread * spread.mT), -1, 1)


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
    a rank-one update takes a column out of it; conjugate gradients then solve them side by side.
    """
    precision = np.linalg.inv(filled @ filled + penalty * np.eye(len(filled)))
    pulls = filled @ precision
    spare = 1 - (pulls * filled).sum(axis=1, keepdims=True)
    precision, pulls, spare = (part.astype(np.float32) for part in (precision, pulls, spare))

    def dot(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return np.einsum("ij,ij->i", first, second)[:, None]

    predicted, residual = filled.copy(), -pulls / spare * unknown
    direction, size = residual.copy(), dot(residual, residual)
    for _ in range(100):
        if size.max() * penalty**2 < 1e-7:
            break
        image = (direction @ precision + pulls * (dot(pulls, direction) / spare)) * unknown
        step = size / (dot(direction, image) + 1e-30)
        predicted += step * direction
        residual -= step * image
        size, previous = dot(residual, residual), size
        direction = residual + size / (previous + 1e-30) * direction
    return predicted
