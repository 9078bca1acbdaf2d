"""What answers say about ability and, where abilities are known, about the item parameters.

Derivatives take the grid `theta` and `Curves.without_guessing` on it, and follow the rows of
`Curves.table`. Without guessing, a score's log probability has a gradient of its own statistics
(points·θ for the slope, 1 for its intercept) less their means. A guessing floor takes a share of
the right answers, which then say nothing of the other parameters.
"""

import math

import numpy as np
from numpy.typing import NDArray

from scorelab.psychometrics.irt.curves import Array, Curves, normal_grid


def integration_grid(curves: Curves, given: NDArray | None = None) -> tuple[Array, Array]:
    """A grid on [-6, 6] fine enough for the narrowest posterior that these items can give.

    `given` marks, a row for each booklet, the items taken together.
    """
    most_information = (curves.slope * (curves.highest - curves.lowest)) ** 2 / 4
    peak = most_information.sum() if given is None else (given @ most_information).max()
    return normal_grid(1 + 10 * min(max(math.ceil(0.75 * math.sqrt(peak)), 4), 40), 6.0)


def normalise(log_density: Array) -> Array:
    """Turn each row of log densities into probabilities, in place and without underflow."""
    log_density -= log_density.max(axis=1, keepdims=True)
    # The floor keeps float32 products out of the denormal range, where arithmetic is slow.
    density = np.exp(np.maximum(log_density, -30, out=log_density), out=log_density)
    density /= (density @ np.ones(density.shape[1], dtype=density.dtype))[:, None]
    return density


def earnable_steps(curves: Curves) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The item and the point value of each free intercept."""
    row, item, steps = curves.owners
    return item[steps > 0], row[steps > 0]


def indicators(curves: Curves, scores: NDArray) -> NDArray[np.float32]:
    """A 0/1 column for each free intercept: did this person earn exactly that score?"""
    if len(curves.points) == 2:
        return (scores == 1).astype(np.float32)
    item, points = earnable_steps(curves)
    return (scores[:, item] == points.astype(scores.dtype)).astype(np.float32)


class Likelihood:
    """Posteriors on one grid under one set of curves. Ability is N(0, 1), or as `prior` has it."""

    def __init__(self, curves: Curves, theta: Array, prior: Array | None = None) -> None:
        logs = np.log(np.maximum(curves.by_score(theta), 1e-300))
        lowest = logs[np.arange(len(logs)), curves.lowest]
        item, points = earnable_steps(curves)
        self.lowest = lowest.astype(np.float32)
        self.steps = (logs[item, points] - lowest[item]).astype(np.float32)
        self.log_prior = (-(theta**2) / 2 if prior is None else np.log(prior)).astype(np.float32)

    def __call__(self, earned: NDArray, given: NDArray, booklet: NDArray | None = None) -> Array:
        """People by abilities, from `indicators` and the items `given` to each person or booklet.

        People stand side by side in memory, since rows of a few abilities are slow to reduce.
        """
        logs, offset = (self.steps.T @ earned.T).T, given @ self.lowest + self.log_prior
        logs += offset if booklet is None or len(offset) == 1 else offset.T.take(booklet, axis=1).T
        return normalise(logs)


def posterior(curves: Curves, scores: NDArray, theta: Array, prior: Array | None = None) -> Array:
    """Each person's posterior over `theta`. The prior is N(0, 1) unless its weights are given."""
    given = ~np.isnan(scores)
    likelihood = Likelihood(curves, theta, prior)
    return likelihood(indicators(curves, scores), given[:1] if given.all() else given)


def gradient(curves: Curves, theta: Array, probability: Array, counts: Array) -> Array:
    """The gradient for `counts` (J, K, Q) of each score at each ability, as (rows, items)."""
    floors = []
    if curves.guess.any():
        lucky = counts[curves.right] * _guessed(curves, probability)
        floors = [lucky.sum(axis=1) - curves.guess * counts.sum(axis=(1, 2))]
        counts = counts.copy()
        counts[curves.right] -= lucky
    surplus = counts - probability * counts.sum(axis=1, keepdims=True)
    return np.vstack([(surplus @ theta) @ curves.points, surplus.sum(axis=2).T[1:], *floors])


def information(curves: Curves, theta: Array, probability: Array, people: Array) -> Array:
    """Each item's Fisher information from `people` (J, Q), as (items, rows, rows)."""
    items, size, _ = probability.shape
    result = np.zeros((items, len(curves.free), len(curves.free)))
    if curves.guess.any():
        guessed, floor = _guessed(curves, probability), curves.guess[:, None]
        wrong = people * floor * probability[:, 0]
        result[:, size, size] = (wrong * guessed * (1 - floor)).sum(axis=1)
        shared, item, top = wrong * (1 - guessed), np.arange(items), curves.highest
        result[:, size, 0] = result[:, 0, size] = shared @ theta * top
        result[item, size, top] = result[item, top, size] = shared.sum(axis=1)
        people = people * (1 - guessed)
    expected = probability * people[:, None]
    by_slope = expected * (curves.points[:, None] - (curves.points @ probability)[:, None])
    result[:, 1:size, 1:size] = -expected[:, 1:] @ probability[:, 1:].transpose(0, 2, 1)
    result[:, range(1, size), range(1, size)] += expected[:, 1:].sum(axis=2)
    result[:, 0, 1:size] = result[:, 1:size, 0] = by_slope[:, 1:] @ theta
    result[:, 0, 0] = (by_slope @ theta**2) @ curves.points
    return result


def score_terms(curves: Curves, theta: Array, probability: Array) -> tuple[Array, Array]:
    """One person's gradient is `base + answer · gain`, each of them abilities by parameters.

    The answer is their points for a slope or a floor, and for an intercept whether they earned it.
    """
    guessed = _guessed(curves, probability)
    mean, kept = curves.points @ probability, 1 - guessed * probability[:, 0]
    steps = probability.transpose(1, 0, 2)[1:]
    base = [-mean * theta, *-steps, -curves.guess[:, None] * theta**0]
    gain = [kept * theta, *[kept] * len(steps), guessed / curves.highest[:, None]]
    rows = len(curves.free)
    return np.array(base[:rows])[curves.free].T, np.array(gain[:rows])[curves.free].T


def _guessed(curves: Curves, probability: Array) -> Array:
    """The floor's share of the chance of a right answer, as (items, abilities)."""
    floor = curves.guess[:, None]
    return floor / np.maximum(floor + (1 - floor) * probability[curves.right], 1e-300)
