"""Derivatives of the log likelihood by the item parameters, when abilities are known.

Each function takes the grid `theta` and `Curves.without_guessing` on it. Results follow the rows
of `Curves.table`. Without guessing, a score's log probability has a gradient of its own statistics
(points·θ for the slope, 1 for its intercept) less their means. A guessing floor takes a share of
the right answers, which then say nothing of the other parameters.
"""

import numpy as np

from scorelab.psychometrics.irt.curves import Array, Curves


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
