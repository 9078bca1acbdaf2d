"""How the people were sampled, and what follows for standard errors, bootstraps and tests."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.special import ndtri, stdtr, stdtrit

Array = NDArray[np.float64]

FEWEST_CLUSTERS = 8  # a group that lies in fewer, effectively, gets no verdict
POISSON = np.repeat(np.arange(6, dtype=np.uint8), [94, 94, 47, 16, 4, 1])  # its 256 quantiles
ALPHA = 0.05


def identify(labels: ArrayLike) -> NDArray[np.uint64]:
    """A number for each label, the same on every form and in every study."""
    return pd.util.hash_array(np.asarray(labels).astype(str).astype(object), categorize=False)


@dataclass(frozen=True)
class Sampling:
    """The sampling design of `n` people.

    Only the ratios of `weights` matter; None means equal ones. `clusters` come from `identify`;
    None means that each person was drawn alone. The sampling *units* are the clusters, or else
    the people.
    """

    n: int
    weights: Array | None = None
    clusters: NDArray[np.uint64] | None = None

    @classmethod
    def concat(cls, parts: Sequence["Sampling"]) -> "Sampling":
        """The people of several forms, one after another."""

        def joined(values: list) -> NDArray | None:
            return None if any(v is None for v in values) else np.concatenate(values)

        weights, clusters = joined([p.weights for p in parts]), joined([p.clusters for p in parts])
        return cls(sum(part.n for part in parts), weights, clusters)

    @property
    def worth(self) -> tuple[float, int | None]:
        """The number of equally weighted people who would tell as much, and of any clusters."""
        return self.effective_n, None if self.clusters is None else self.units

    def take(self, rows: NDArray) -> "Sampling":
        """Some of the people, by position or by a mask."""
        weights, clusters = (v if v is None else v[rows] for v in (self.weights, self.clusters))
        return Sampling(int(rows.sum()) if rows.dtype == bool else len(rows), weights, clusters)

    @cached_property
    def w(self) -> Array:
        """Each person's weight, scaled to a mean of 1."""
        if self.weights is None or not self.n:
            return np.ones(self.n)
        return self.weights / self.weights.mean()

    @cached_property
    def unit(self) -> NDArray[np.intp]:
        """Each person's sampling unit, numbered from 0 in the order of first appearance."""
        return np.arange(self.n) if self.clusters is None else pd.factorize(self.clusters)[0]

    @property
    def units(self) -> int:
        return int(self.unit.max(initial=-1)) + 1

    @property
    def effective_n(self) -> float:
        """Kish's effective number of people, which allows for unequal weights only."""
        return _kish(self.w)

    @property
    def effective_units(self) -> float:
        """The number of equally heavy units that would be as informative."""
        return _kish(np.bincount(self.unit, self.w))

    @property
    def too_few_clusters(self) -> bool:
        return self.clusters is not None and self.effective_units < FEWEST_CLUSTERS

    @property
    def df(self) -> float:
        """The degrees of freedom of a variance: infinite if people were drawn alone."""
        alone = self.units == self.n
        return np.inf if alone else max(self.effective_units - 1, 1.0)

    def totals(self, rows: NDArray) -> NDArray:
        """People's rows, summed within each unit."""
        if self.clusters is None:
            return rows
        from scipy.sparse import csc_array

        ones = np.ones(self.n, np.result_type(rows, np.float32))
        return csc_array((ones, self.unit, np.arange(self.n + 1)), (self.units, self.n)) @ rows

    def covariance(self, influence: NDArray) -> Array:
        """The sampling covariance of estimates, from people's weighted, centred influences."""
        totals = self.totals(influence).astype(float)
        return totals.T @ totals * (1 + 1 / self.df)

    def multipliers(self, count: int, seed: int = 0) -> NDArray[np.uint8]:
        """Poisson bootstrap counts, units by replicates. Index them by `unit` for people.

        A cluster's counts follow from its label alone, so they are the same on every form and in
        every study. `seed` decides those of people who were drawn alone.
        """
        if self.clusters is None:
            rng = np.random.default_rng(seed)
            return POISSON[rng.integers(256, size=(self.n, count), dtype=np.uint8)]
        keys = pd.unique(self.clusters)[:, None] + np.arange(-(-count // 8), dtype=np.uint64)
        draws = pd.util.hash_array(keys.ravel()).astype("<u8").view(np.uint8)
        return POISSON[draws.reshape(len(keys), -1)[:, :count]]

    def folds(self, count: int, rng: np.random.Generator) -> NDArray[np.intp]:
        """Each person's fold, with whole units dealt at random into at most `count` folds."""
        return (rng.permutation(self.units) % count)[self.unit]


def _kish(weights: NDArray) -> float:
    return float(weights.sum() ** 2 / (weights @ weights)) if len(weights) else 0.0


def critical_t(tail: float, df: ArrayLike) -> Any:
    """The value that Student's t exceeds with this chance, for one `df` or an array of them."""
    value = -np.where(np.isinf(df), ndtri(tail), stdtrit(df, tail))
    return value if value.ndim else float(value)


def two_sided(difference: float, se: float, df: float) -> float:
    """The p-value of a difference."""
    return float(2 * stdtr(min(df, 1e9), -abs(difference) / max(se, 1e-9)))


def holm(p: pd.Series) -> pd.Series:
    """Holm's adjusted p-values, which hold the chance of any false alarm at the stated level."""
    ordered = p.dropna().sort_values()
    return (ordered * np.arange(len(ordered), 0, -1)).cummax().clip(upper=1).reindex(p.index)
