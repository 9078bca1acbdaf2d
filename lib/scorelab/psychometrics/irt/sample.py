"""A table of item scores, checked and arranged for calibration, and a first guess at its curves."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from scorelab.errors import InputError
from scorelab.psychometrics.irt.curves import Array, Curves
from scorelab.psychometrics.scores import as_floats, as_weights, missing_patterns

MAX_POINTS = 30
WIDEST_GAP = 5


@dataclass(frozen=True)
class Sample:
    """People sorted by booklet, a booklet being one set of items given.

    `points` holds 0 where an item was not given. `given` is booklets by items, and `booklet` is
    each person's row of it. `counts` is items by point values; `totals` is the same with each
    person counted by their weight. `weights` have a mean of 1, or are None. `floats` is `points`
    again, for matrix products.
    """

    points: NDArray[np.uint8]
    floats: NDArray[np.float32]
    booklet: NDArray[np.intp]
    given: NDArray[np.float32]
    counts: NDArray[np.int64]
    totals: NDArray
    weights: NDArray[np.float32] | None

    def weighted(self, values: NDArray) -> NDArray:
        """Each person's value, or row of values, times their weight."""
        return values if self.weights is None else (values.T * self.weights).T


def arrange(scores: pd.DataFrame, weights: ArrayLike | None = None, top: int = 1) -> Sample:
    """Check that scores are whole points, and drop people who were given nothing.

    Point values are counted up to `top` at least.
    """
    with np.errstate(invalid="ignore", over="ignore"):
        values, w = as_floats(scores), as_weights(weights, len(scores))
        points = values.astype(np.uint8)
    booklet = np.zeros(len(values), dtype=np.intp)
    given = np.ones((1, values.shape[1]), dtype=np.float32)
    unlike = points != values
    if incomplete := unlike.any():
        blank = np.isnan(values)
        _refuse(scores, unlike & ~blank, "is not a whole number of points from 0 up")
        points[blank] = 0
        present = np.flatnonzero(~blank.all(axis=1))
        patterns, booklet = missing_patterns(~blank[present])
        order = np.argsort(booklet, kind="stable")
        given, booklet, rows = patterns.astype(np.float32), booklet[order], present[order]
        points, w = points[rows], None if w is None else w[rows]
    if points.size == 0:
        raise InputError("There are no scores to calibrate.")
    top = max(int(points.max()), top)
    if top > MAX_POINTS:
        _refuse(scores, values > MAX_POINTS, f"is above the limit of {MAX_POINTS} points an item")
    counts = np.zeros((values.shape[1], top + 1), dtype=np.int64)
    for k in range(1, top + 1):
        earned = points if top == 1 else (points == k).view(np.uint8)
        counts[:, k] = earned.sum(axis=0, dtype=np.min_scalar_type(len(points)))  # narrow is quick
    counts[:, 0] = np.bincount(booklet) @ given.astype(float) - counts.sum(axis=1)
    floats = values if values.flags.forc and not incomplete else points.astype(np.float32)
    if w is None:
        return Sample(points, floats, booklet, given, counts, counts, None)
    scaled, totals = (w / w.mean()).astype(np.float32), np.zeros(counts.shape)
    for k in range(1, top + 1):
        totals[:, k] = _weighted_sums(scaled, floats if top == 1 else points == k)
    totals[:, 0] = np.bincount(booklet, scaled) @ given.astype(float) - totals.sum(axis=1)
    totals *= counts > 0  # exactly, whatever the rounding
    return Sample(points, floats, booklet, given, counts, totals, scaled)


def earned_categories(counts: NDArray) -> NDArray[np.bool_]:
    """The scores that each item is fitted with: those somebody earned, and at least two."""
    earned = counts > 0
    constant = earned.sum(axis=1) < 2
    earned[constant, 0] = True
    earned[constant & (earned.sum(axis=1) < 2), 1] = True
    return earned


def refuse_codes(counts: NDArray, names: pd.Index) -> None:
    """Refuse a top score that stands far from the rest: 0/1/9 is not a nine-point item."""
    for position in np.flatnonzero(counts[:, WIDEST_GAP + 1 :].any(axis=1)):
        used = np.flatnonzero(counts[position])
        if len(used) > 2 and used[-1] - used[-2] > WIDEST_GAP:
            raise InputError(
                f"Item {names[position]}: scores jump from {used[-2]} to {used[-1]}. "
                f"If {used[-1]} is a code for a missing answer, replace it with NaN."
            )


def _weighted_sums(weights: NDArray[np.float32], flags: NDArray) -> NDArray:
    """Summed a block at a time, which keeps single precision accurate."""
    blocks = (slice(at, at + 8192) for at in range(0, len(flags), 8192))
    sums = [weights[rows] @ flags[rows].astype(np.float32, copy=False) for rows in blocks]
    return np.sum(sums, axis=0, dtype=float)


def _refuse(scores: pd.DataFrame, wrong: NDArray[np.bool_], fault: str) -> None:
    if wrong.any():
        row, column = np.argwhere(wrong)[0]
        raise InputError(
            f"Item {scores.columns[column]}: the score {scores.iat[row, column]} {fault}. "
            "Use NaN where an item was not given."
        )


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
