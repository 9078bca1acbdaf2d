"""Confirmatory factor analysis, by least squares on the items' polychoric correlations.

A pattern says which item loads on which factor. Items that share a passage, or otherwise depend on
each other, are *tied*: their correlation is left free, as a factor of their own would leave it.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.linalg import cho_factor, cho_solve
from scipy.sparse import csr_array
from scipy.special import stdtrit

from scorelab.psychometrics.irt.curves import Array
from scorelab.psychometrics.sampling import ALPHA
from scorelab.psychometrics.skills.pairs import ItemPairs, standard_error

DEPENDENT = 0.25  # the least residual correlation that ties two items
ROUNDS = 4  # of tying items and fitting again
MOST_STEPS, TOLERANCE = 60, 1e-5  # the least share of the misfit that a step must remove
DAMPING = 1e-5  # keeps a parameter that the data do not determine where it started


@dataclass(frozen=True)
class Factors:
    """A solution, as replicates: `loadings` of items by factors, and factors' `correlations`.

    `tied` marks the pairs that took no part in it. `residuals` are the pairs' correlations less
    the model's.
    """

    pairs: ItemPairs
    pattern: Array
    tied: Array
    loadings: Array
    correlations: Array
    residuals: Array

    @cached_property
    def error_covariance(self) -> Array:
        """Replicates of what the scores of each tied pair share beyond the factors."""
        pairs, tied = self.pairs, self.tied
        i, j = pairs.first[tied], pairs.second[tied]
        implied = ((self.loadings @ self.correlations)[:, i] * self.loadings[:, j]).sum(axis=2)
        return pairs.covariance(pairs.correlation[:, tied], i, j) - pairs.covariance(implied, i, j)


def tied_pairs(pairs: ItemPairs, member: Array, passages: pd.Series) -> tuple[Array, Array]:
    """The pairs that share a passage, and the skills that have a pair which does not.

    A skill that is one passage cannot be told from it, so its pairs are fitted after all.
    """
    passage, i, j = pd.factorize(passages)[0], pairs.first, pairs.second
    tied = (passage[i] == passage[j]) & (passage[i] >= 0)
    measured = (member[i[~tied]] & member[j[~tied]]).any(axis=0)
    blind = member @ ~measured
    return tied & ~(blind[i] & blind[j]), measured


def fit_factors(
    pairs: ItemPairs, pattern: Array, tied: Array, oblique: bool = True, dependent: bool = False
) -> Factors:
    """Fit `pattern` (items by factors). If asked, find the `dependent` items, and tie them too."""
    model = _Model(pairs, pattern, oblique)
    parameters = model.fit(model.start, tied)
    for _ in range(ROUNDS if dependent else 0):
        if not (found := _dependent(pairs, model.residuals(parameters), tied)).any():
            break
        tied = tied | found
        parameters = model.fit(parameters, tied)
    weighted, normal = model.linearise(parameters, tied)
    moves = weighted @ (pairs.correlation[1:] - pairs.correlation[0]).T
    replicates = np.vstack([parameters, parameters + _solve(normal, moves, DAMPING).T])
    loadings, correlations = model.unpack(replicates)
    sign = np.where(loadings[0].sum(axis=0) < 0, -1, 1)
    solution = loadings * sign, correlations * np.outer(sign, sign), model.residuals(parameters)
    return Factors(pairs, pattern, tied, *solution)


def _dependent(pairs: ItemPairs, residuals: Array, tied: Array) -> Array:
    """The pairs whose residual is large, and beyond noise for so many pairs."""
    large = np.flatnonzero((residuals >= DEPENDENT) & ~tied)
    bar = -stdtrit(max(len(pairs.correlation) - 2, 1), ALPHA / max(len(tied), 1))
    # A pair of few people lies in few folds, so its error is at least that of a median split.
    least = np.pi / 2 / np.sqrt(pairs.weight[large])
    noise = np.maximum(standard_error(pairs.correlation[:, large]), least)
    return np.isin(np.arange(len(tied)), large[residuals[large] > bar * noise])


def _solve(normal: Array, right: Array, damping: float) -> Array:
    ridge = damping * (np.diag(normal) + np.diag(normal).mean()) + 1e-9
    return cho_solve(cho_factor(normal + np.diag(ridge), check_finite=False), right)


class _Model:
    """The parameters are the pattern's loadings, and then any correlations between factors.

    Each item's few loadings are held side by side, so that the work grows with the pairs alone.
    """

    def __init__(self, pairs: ItemPairs, pattern: Array, oblique: bool) -> None:
        self.pairs, self.pattern, count = pairs, pattern, pattern.shape[1]
        self.upper = np.triu_indices(count, 1 if oblique else count)
        self.factor = np.argsort(~pattern, kind="stable")[:, : pattern.sum(axis=1).max()]
        self.free = np.take_along_axis(pattern, self.factor, axis=1)
        self.place = np.maximum(self.free.cumsum().reshape(self.free.shape) - 1, 0)
        self.between = np.full((count, count), -1)
        self.between[self.upper] = pattern.sum() + np.arange(len(self.upper[0]))
        self.between = np.maximum(self.between, self.between.T)
        start = np.where(pattern, 0.6 / np.maximum(pattern.cumsum(axis=1), 1), 0)[pattern]
        self.start = np.r_[start, np.full(len(self.upper[0]), 0.6)]

    def unpack(self, parameters: Array) -> tuple[Array, Array]:
        """The loadings and correlations, with any leading axis of `parameters`."""
        loadings = np.zeros((*parameters.shape[:-1], *self.pattern.shape))
        loadings[..., self.pattern] = parameters[..., : self.pattern.sum()]
        identity = np.eye(len(self.between))
        return loadings, np.where(self.between < 0, identity, parameters[..., self.between])

    def residuals(self, parameters: Array) -> Array:
        loadings, correlations = self.unpack(parameters)
        implied = loadings @ correlations @ loadings.T
        return self.pairs.correlation[0] - implied[self.pairs.first, self.pairs.second]

    def linearise(self, parameters: Array, tied: Array) -> tuple[csr_array, Array]:
        """J′W and J′WJ, with J the derivatives of the pairs' correlations and W their weights."""
        loadings, correlations = self.unpack(parameters)
        i, j = self.pairs.first, self.pairs.second
        structure, own = loadings @ correlations, parameters[self.place] * self.free
        columns = [self.place[i], self.place[j]]
        values = [structure[b[:, None], self.factor[a]] * self.free[a] for a, b in ((i, j), (j, i))]
        for k in range(own.shape[1] if len(self.upper[0]) else 0):
            between = self.between[self.factor[i, k, None], self.factor[j]]
            columns.append(np.maximum(between, 0))
            values.append(own[i, k, None] * own[j] * (between >= 0))
        entries = np.hstack(values)
        layout = np.hstack(columns).ravel(), np.arange(len(i) + 1) * entries.shape[1]
        jacobian, weighted = (
            csr_array((part.ravel(), *layout), (len(i), len(parameters)))
            for part in (entries, entries * (self.pairs.weight * ~tied)[:, None])
        )
        return weighted.T, (weighted.T.tocsr() @ jacobian).toarray()

    def fit(self, parameters: Array, tied: Array) -> Array:
        """Levenberg and Marquardt's method."""
        weight, damping = self.pairs.weight * ~tied, 100 * DAMPING
        residuals = self.residuals(parameters)
        for _ in range(MOST_STEPS):
            weighted, normal = self.linearise(parameters, tied)
            misfit = weight @ residuals**2
            while damping < 1 / DAMPING:
                trial = parameters + _solve(normal, weighted @ residuals, damping)
                if weight @ (left := self.residuals(trial)) ** 2 <= misfit:
                    parameters, residuals, damping = trial, left, max(damping / 10, DAMPING)
                    break
                damping *= 10
            if misfit - weight @ residuals**2 <= TOLERANCE * misfit:
                break
        return parameters
