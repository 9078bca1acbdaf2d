"""A first guess at the item curves, good enough to save a third of the EM cycles."""

import numpy as np
from numpy.typing import NDArray

from scorelab.psychometrics.irt.curves import Array, Curves
from scorelab.psychometrics.irt.sample import Sample


def first_guess(
    sample: Sample, categories: NDArray[np.bool_], equal_slopes: bool, floor: float
) -> Curves:
    """Discriminant analysis: if ability were normal within each score of an item, with means in
    a line, these would be its exact slope and intercepts."""
    counts = (sample.totals + 0.5) * categories
    shares, points = counts / counts.sum(axis=1, keepdims=True), np.arange(counts.shape[1])
    centred = points - (shares @ points)[:, None]
    variance = (shares * centred**2).sum(axis=1)
    if equal_slopes:  # the correlation at which the slope is 1
        r = (np.sqrt(1 + 4 * variance) - 1) / (2 * np.sqrt(variance))
    else:
        r = _correlation_with_ability(sample, shares @ points, variance)
    gain = r / np.sqrt(variance)  # in mean ability, for each point
    logs = np.log(shares, out=np.full(shares.shape, -np.inf), where=categories)
    logs -= (gain[:, None] * centred) ** 2 / (2 - 2 * r**2)[:, None]
    intercept = logs - logs[np.arange(len(logs)), categories.argmax(axis=1), None]
    slope = np.ones(len(r)) if equal_slopes else gain / (1 - r**2)
    right_or_wrong = categories[:, 0] & (categories.sum(axis=1) == 2)
    return Curves(slope, intercept, floor * right_or_wrong)


def _correlation_with_ability(sample: Sample, mean: Array, variance: Array) -> Array:
    """Each item's correlation with the total, less its own error's part in that total."""
    total = sample.points.sum(axis=1, dtype=np.uint16).astype(np.float32)
    total -= (sample.given @ mean.astype(np.float32)).take(sample.booklet)
    weighted = sample.weighted(total)
    sums = np.add.reduceat(weighted, np.searchsorted(sample.booklet, np.arange(len(sample.given))))
    covariance = weighted @ sample.floats - mean * (sums @ sample.given)
    covariance /= np.maximum(sample.totals.sum(axis=1), 1)
    spread, sd = float(weighted @ total) / len(total), np.sqrt(variance)
    error = 0.8 * variance
    true_spread = max(spread - error @ sample.totals.sum(axis=1) / len(total), 0.2 * spread, 1e-6)
    limit = np.minimum(0.8, 2.5 * sd)  # a rare score's correlation is mostly luck
    return np.clip(
        (covariance - error) / (sd * np.sqrt(true_spread)), 0.3 * sd.clip(max=0.5), limit
    )
