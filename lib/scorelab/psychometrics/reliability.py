"""Coefficient α, for any design: from the covariances of the people who took both items.

Items that share no passage covary through true variance alone. What an item has with itself, and
with the others of its passage, beyond that is error. On one complete form with no passages, this
is Cronbach's formula.
"""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from scorelab.psychometrics.scores import Scores, as_numbers, as_table, as_weights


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
