"""The reliability of a sum, and of a pass or fail, from one sitting.

Coefficient α comes from the covariances of the people who took both items, so suits any design.
Items that share no passage covary through true variance alone. What an item has with itself, and
with the others of its passage, beyond that is error. On one complete form with no passages, this
is Cronbach's formula.
"""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.special import ndtr

from scorelab.psychometrics.scores import Scores, as_numbers, as_table, as_weights

TRUE_SCORES = (np.arange(100) + 0.5) / 100  # as shares of the top score
CYCLES = 40  # of EM; more would only fit the sample's bumps


def error_variance(
    true: NDArray, products: NDArray, counts: NDArray, responses: NDArray
) -> NDArray:
    """The error variance that each response adds to a sum.

    `true` is the mean covariance of items that share no passage. `products` and `counts` are
    summed over the pairs that do share one, an item with itself included.
    """
    return (products - true * counts) / responses


def alpha(
    scores: Scores, passages: ArrayLike | None = None, weights: ArrayLike | None = None
) -> float:
    """The reliability of the sum that a person earns; NaN with under two items or passages.

    `passages` labels each item's passage, and is missing for an item that stands alone.
    """
    values = as_numbers(as_table(scores))
    w = np.ones(len(values)) if weights is None else as_weights(weights, len(values))
    w, given = np.asarray(w, np.float32), np.ones((1, values.shape[1]), np.float32)
    if values.dtype.kind == "f":
        given, values = (~np.isnan(values)).astype(np.float32), np.nan_to_num(values)
    values, people = values.astype(np.float32), w if len(given) > 1 else w.sum(keepdims=True)
    takers = people @ given
    values -= given * (w @ values / np.maximum(takers, 1e-9))
    codes = np.full(len(takers), -1) if passages is None else pd.factorize(np.asarray(passages))[0]
    shared = np.flatnonzero(codes >= 0)
    member = (codes[shared, None] == np.unique(codes[shared])).astype(np.float32)

    def pair_sums(x: NDArray, w: NDArray) -> tuple[float, float]:
        """Σ xᵢxⱼ over the pairs within passages, and over those between them."""
        squares = np.einsum("pi,pi->p", x, x).astype(float)
        squares += ((x[:, shared] @ member) ** 2).sum(axis=1) - (x[:, shared] ** 2).sum(axis=1)
        return w @ squares, w @ (np.einsum("pi->p", x).astype(float) ** 2 - squares)

    (products, apart), (counts, pairs) = pair_sums(values, w), pair_sums(given, people)
    if pairs <= 0 or products + apart <= 0:
        return np.nan
    true, responses = np.array(apart / pairs), takers.sum(dtype=float)
    error = error_variance(true, np.array(products), np.array(counts), responses)
    length = responses / (people @ given.any(axis=1))
    return float(length * true / (length * true + error))


def sum_error_variance(parts: NDArray, weights: NDArray) -> float:
    """Of the sum of independent `parts` (people by parts), which may differ in length and quality.

    This is Feldt and Raju's coefficient. It is NaN for one part.
    """
    share = (weights / weights.sum()).astype(np.float32)
    parts = parts - share @ parts
    with_total = (share * parts.sum(axis=1)) @ parts
    total, own = float(with_total.sum()), float((share @ parts**2).sum())
    if total <= 0 or (unshared := 1 - float(with_total @ with_total) / total**2) < 1e-3:
        return np.nan
    return float(np.clip(total - (total - own) / unshared, 1e-6, total))


def consistency(counts: NDArray, error: float, cut: float) -> float:
    """The share who would fall on the same side of `cut` twice.

    `counts` are the people at 0, 1, ..., and `error` is the mean error variance. As Livingston and
    Lewis do, this takes errors to be largest in the middle of the scale, like a binomial's. The
    true scores are those that, with such errors, give the counts; they need no particular shape.

    >>> from scipy.stats import binom
    >>> round(consistency(binom.pmf(range(41), 40, 0.5), error=10, cut=20), 1)  # all is chance
    0.5
    """
    if np.isnan(error):
        return np.nan
    top, observed = len(counts) - 1, counts / counts.sum()
    x = np.arange(top + 1) / top
    binomial = TRUE_SCORES * (1 - TRUE_SCORES) / (observed @ (x * (1 - x)) + error / top**2)
    sd = np.sqrt(error * binomial)[:, None]
    below = ndtr((np.arange(top) + 0.5 - top * TRUE_SCORES[:, None]) / sd)
    chance = np.diff(below, axis=1, prepend=0, append=1)
    true = np.full(len(TRUE_SCORES), 1 / len(TRUE_SCORES))
    for _ in range(CYCLES):
        true *= chance @ (observed / (true @ chance + 1e-300))
    passes = chance[:, np.arange(top + 1) >= cut - 1e-9].sum(axis=1)
    return float(true @ (passes**2 + (1 - passes) ** 2))
