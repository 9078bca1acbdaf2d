"""How many people would get the same result on a parallel form, estimated from one sitting."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

TRUE_SCORES = (np.arange(100) + 0.5) / 100  # as shares of the top score
CYCLES = 40  # of EM; more would only fit the sample's bumps


def error_variance(parts: NDArray, weights: NDArray) -> float:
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
