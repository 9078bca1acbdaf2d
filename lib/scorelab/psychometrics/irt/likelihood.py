"""What each test taker's answers say about their ability, under any of the models."""

import math
from functools import cache

import numpy as np
from numpy.typing import NDArray

from scorelab.psychometrics.irt.curves import Array, Curves, normal_grid


def integration_grid(curves: Curves, given: NDArray | None = None) -> tuple[Array, Array]:
    """A grid on [-6, 6] fine enough for the narrowest posterior that these items can give.

    `given` marks, a row for each booklet, the items taken together.
    """
    most_information = (curves.slope * (curves.highest - curves.lowest)) ** 2 / 4
    peak = most_information.sum() if given is None else (given @ most_information).max()
    return _grid(min(max(math.ceil(0.75 * math.sqrt(peak)), 4), 40))


@cache
def _grid(tens: int) -> tuple[Array, Array]:
    return normal_grid(1 + 10 * tens, 6.0)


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
        self.curves, self.lowest = curves, lowest.astype(np.float32)
        self.steps = (logs[item, points] - lowest[item]).astype(np.float32)
        self.log_prior = (-(theta**2) / 2 if prior is None else np.log(prior)).astype(np.float32)

    def _gains(self, earned: NDArray) -> Array:
        """Laid out with people side by side, since rows of a few abilities are slow to reduce."""
        return (self.steps.T @ earned.T).T

    def posterior(self, scores: NDArray) -> Array:
        """People by abilities, each row summing to 1. NaN scores were not given."""
        blank = np.isnan(scores)
        given = (~blank if blank.any() else ~blank[:1]).astype(np.float32)
        logs = self._gains(indicators(self.curves, scores))
        logs += given @ self.lowest + self.log_prior
        return normalise(logs)

    def of_booklets(self, earned: NDArray, given: NDArray, booklet: NDArray | int) -> Array:
        """The same from `indicators`, the items of each booklet, and each person's booklet."""
        logs, offset = self._gains(earned), given @ self.lowest + self.log_prior
        logs += offset if len(offset) == 1 else offset.T.take(booklet, axis=1).T
        return normalise(logs)


def posterior(curves: Curves, scores: NDArray, theta: Array, prior: Array | None = None) -> Array:
    """Each person's posterior over `theta`. The prior is N(0, 1) unless its weights are given."""
    return Likelihood(curves, theta, prior).posterior(scores)
