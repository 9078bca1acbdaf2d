"""Item curves: the probability of each score at each ability, for every model in one form.

An item's probability of k points is proportional to exp(k·slope·θ + intercept[k]). That is the
generalised partial credit model, and the 2PL when k is 0 or 1. A guessing floor, on an item
that earns nothing or all of its points, makes it the 3PL. Equal slopes make it the Rasch model.
"""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from scorelab.prose import counted
from scorelab.reporting import Block, Result, table

Array = NDArray[Any]


def normal_grid(n: int = 41, limit: float = 4.0) -> tuple[Array, Array]:
    """Equally spaced abilities on [-limit, limit], with normal weights that sum to 1."""
    theta = np.linspace(-limit, limit, n)
    density = np.exp(-(theta**2) / 2)
    return theta, density / density.sum()


class Curves(Result):
    """The parameters of J items whose scores run from 0 to at most K - 1.

    `slope` and `guess` have length J. `intercept` is J by K: minus infinity for a score that
    cannot be earned, and 0 for the lowest that can. `with_parameters` may add a leading axis.

    >>> items = Curves.dichotomous(a=[1.0, 2.0], b=[0.0, 0.0])
    >>> items
    Curves of 2 items, worth 2 points
    >>> items.true_score([0.0]).tolist()
    [1.0]
    """

    slope: Array
    intercept: Array
    guess: Array

    @classmethod
    def dichotomous(cls, a: ArrayLike, b: ArrayLike, c: ArrayLike = 0.0) -> "Curves":
        """Right/wrong items from slopes, difficulties and guessing floors (D = 1)."""
        a, b, c = (np.array(v, dtype=float) for v in np.broadcast_arrays(a, b, c))
        return cls(a, np.stack([np.zeros_like(a), -a * b], axis=-1), c)

    def to_frame(self) -> pd.DataFrame:
        """By item: slope a, difficulty b, guessing c, and intercepts d1, d2, ... (D = 1)."""
        steps = np.where(self.earnable, self.intercept, np.nan)[:, 1:]
        values = np.column_stack([self.slope, self.difficulty, self.guess, steps])
        return pd.DataFrame(values, columns=["a", "b", "c", *map("d{:g}".format, self.points[1:])])

    def view(self) -> Block:
        return table(self.to_frame().rename_axis("item"), f"{self!r}.", digits=3, most=10)

    def __repr__(self) -> str:
        return f"Curves of {counted(len(self.highest), 'item')}, worth {self.highest.sum()} points"

    def take(self, positions: ArrayLike) -> "Curves":
        """The items at these positions."""
        at = np.asarray(positions)
        return Curves(self.slope[at], self.intercept[at], self.guess[at])

    @cached_property
    def points(self) -> Array:
        return np.arange(self.intercept.shape[-1], dtype=float)

    @property
    def earnable(self) -> NDArray[np.bool_]:
        return np.isfinite(self.intercept if self.intercept.ndim == 2 else self.intercept[0])

    @cached_property
    def lowest(self) -> NDArray[np.intp]:
        return self.earnable.argmax(axis=1)

    @cached_property
    def highest(self) -> NDArray[np.intp]:
        return len(self.points) - 1 - self.earnable[:, ::-1].argmax(axis=1)

    @property
    def right(self) -> tuple:
        """Picks each item's highest score from an array of (J, K, Q)."""
        return ..., np.arange(len(self.highest)), self.highest, slice(None)

    @cached_property
    def difficulty(self) -> Array:
        """The ability at which an item's lowest and highest scores are equally likely."""
        top = self.intercept[self.right[:-1]]
        return -top / (self.slope * (self.highest - self.lowest))

    def rescale(self, slope: float, intercept: float) -> "Curves":
        """The same items on the scale θ* = slope·θ + intercept."""
        a = self.slope / slope
        steps = self.points - self.lowest[..., None]
        return Curves(a, self.intercept - steps * a[..., None] * intercept, self.guess)

    def without_guessing(self, theta: Array) -> Array:
        """The probability of each score if nobody guessed, as (J, K, Q)."""
        if len(self.points) == 2:  # the same, in a third of the time
            logit = self.slope[..., None, None] * theta + self.intercept[..., 1:, None]
            odds = np.exp(np.minimum(logit, 700, out=logit), out=logit)
            wrong = 1 / (1 + odds)
            return np.concatenate([wrong, odds * wrong], axis=-2)
        logit = (self.slope[..., None] * self.points)[..., None] * theta
        logit += self.intercept[..., None]
        logit -= logit.max(axis=-2, keepdims=True)
        odds = np.exp(logit, out=logit)
        odds /= odds.sum(axis=-2, keepdims=True)
        return odds

    def by_score(self, theta: Array) -> Array:
        """The probability of each score at each ability, as (J, K, Q)."""
        probability = self.without_guessing(theta)
        if self.guess.any():
            probability *= 1 - self.guess[..., None, None]
            probability[self.right] += self.guess[..., None]
        return probability

    def probabilities(self, theta: ArrayLike) -> Array:
        """The probability of each score, as (abilities, items, points)."""
        return np.moveaxis(self.by_score(np.asarray(theta, dtype=float)), -1, -3)

    def expected(self, theta: ArrayLike) -> Array:
        """Each item's expected score, as (abilities, items)."""
        return np.swapaxes(self.points @ self.by_score(np.asarray(theta, dtype=float)), -1, -2)

    def true_score(self, theta: ArrayLike) -> Array:
        """The test characteristic curve: the expected total at each ability."""
        return self.expected(theta).sum(axis=-1)

    def draw(self, theta: ArrayLike, rng: np.random.Generator) -> NDArray[np.float32]:
        """Simulated scores, a row a person. `theta` is by person, or by person and item."""
        theta = np.asarray(theta, dtype=float)
        scores = np.zeros((len(theta), len(self.slope)), dtype=np.float32)
        for start in range(0, len(theta), 512):
            rows = slice(start, start + 512)
            probability = self.by_score(theta[rows] if theta.ndim == 1 else theta[rows].T[:, None])
            luck = rng.random(scores[rows].shape).T
            for k in range(len(self.points) - 1):
                luck -= probability[:, k]
                scores[rows] += (luck > 0).T
        return np.minimum(scores, self.highest, out=scores, casting="unsafe")

    @cached_property
    def free(self) -> NDArray[np.bool_]:
        """Which cells of `table` are parameters."""
        steps = self.earnable & (self.points > self.lowest[:, None])
        floors = [self.guess > 0] if self.guess.any() else []
        return np.vstack([np.ones(len(self.slope), dtype=bool), steps.T[1:], *floors])

    @cached_property
    def table(self) -> Array:
        """One column an item: slope, intercepts from 1 point up, logit of any guessing floor."""
        with np.errstate(divide="ignore"):
            floors = [np.log(self.guess / (1 - self.guess))] if self.guess.any() else []
        return np.vstack([self.slope, self.intercept.T[1:], *floors])

    @property
    def parameters(self) -> Array:
        """The free parameters, in the order that every gradient and Jacobian uses."""
        return self.table[self.free]

    def places(self, positions: ArrayLike) -> NDArray[np.intp]:
        """Where the parameters of `take(positions)` stand among these items' parameters."""
        numbered = self.free.cumsum().reshape(self.free.shape) - 1
        return numbered[:, np.asarray(positions)][self.free[:, np.asarray(positions)]]

    def with_parameters(self, parameters: Array) -> "Curves":
        """These items with other parameters; leading axes give several sets at once."""
        batch, items = parameters.shape[:-1], len(self.slope)
        row, item, steps = self.owners
        floors = items + np.count_nonzero(steps)
        intercept = self.intercept + np.zeros((*batch, 1, 1))
        intercept[..., item[items:floors], row[items:floors]] = parameters[..., items:floors]
        guess = np.zeros((*batch, items))
        guess[..., item[floors:]] = 1 / (1 + np.exp(-parameters[..., floors:]))
        curves = Curves(parameters[..., :items], intercept, guess)
        # Which scores can be earned has not changed, and calibration asks for it in every cycle.
        vars(curves).update(points=self.points, lowest=self.lowest, highest=self.highest)
        vars(curves).update(free=self.free, owners=self.owners)
        return curves

    @cached_property
    def owners(self) -> tuple[NDArray[np.intp], NDArray[np.intp], Array]:
        """Each parameter's row of `table` and its item; for an intercept, its points above the
        item's lowest score too."""
        row, item = np.nonzero(self.free)
        return row, item, ((row > 0) & (row < len(self.points))) * (row - self.lowest[item] + 0.0)

    def scale_directions(self, parameters: Array) -> Array:
        """How parameters change as ability is stretched (row 0) or shifted (row 1) under them."""
        row, item, steps = self.owners
        return np.array([parameters * (row == 0), parameters[item] * steps])


def score_distribution(curves: Curves, theta: ArrayLike) -> Array:
    """The probability of each total score at each ability, as (abilities, totals)."""
    size = int(curves.highest.sum()) + 1
    spectrum = np.fft.rfft(curves.probabilities(theta), n=size).prod(axis=1)
    return np.maximum(np.fft.irfft(spectrum, n=size), 0)
