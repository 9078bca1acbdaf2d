"""How much each test taker moves the item parameters: the basis of sandwich standard errors.

A person's influence is their score vector times the inverse of the observed information. Sums
of squared influences estimate sampling variance whether or not the model is exactly right.
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lu_factor, lu_solve

from scorelab.psychometrics.irt import likelihood
from scorelab.psychometrics.irt.calibration import Calibration
from scorelab.psychometrics.irt.curves import Array, Curves
from scorelab.psychometrics.irt.likelihood import Likelihood, indicators, information
from scorelab.psychometrics.scores import as_weights

ENOUGH = 1536  # people, evenly spaced by total score, to estimate the information from
BLOCK = 768  # people at a time, so that the working arrays stay in the processor's cache
TIE = 1e7  # a penalty on unequal slopes, for each person, that acts as the Rasch constraint


def inverse_information(
    fit: Calibration, scores: NDArray, *, linked: bool = False, weights: Array | None = None
) -> Callable[[Array], Array]:
    """A function that multiplies columns by the inverse of the fit's observed information.

    By Louis's identity that information is what known abilities would give, less the posterior
    variance of each person's score vector. That variance is expanded in the posterior's first two
    orthogonal polynomials.

    If the fit is to be `linked`, a sample spread evenly over the totals can stand for everybody.
    That blurs the information about the scale's origin and unit, which a link cancels, and moves
    standard errors by about 1%. Guessing and missing responses need the whole sample.
    """
    curves, n, items = fit.curves, len(scores), len(fit.names)
    vectors, weights = _ScoreVectors(curves, scores), as_weights(weights, n)
    if linked and n > ENOUGH and vectors.plain:
        places: Array = (np.arange(ENOUGH) + 0.5) * n / ENOUGH
        order = np.argsort(scores.sum(axis=1, dtype=np.uint16), kind="stable")
        if weights is not None:  # each place stands for an equal share of the weight
            places = np.searchsorted(weights[order].cumsum(), places)
        scores, weights = scores[order[places.astype(int)]], None
    w = np.float32(n / len(scores)) * (np.ones(len(scores)) if weights is None else weights)
    w, nodes = w[:, None].astype(np.float32), vectors.theta.astype(np.float32)
    lost, at_node = np.zeros(1), np.zeros((items, len(nodes)))
    for rows, points, earned, given, posterior in vectors.blocks(scores):
        at_node += (w[rows] * given).T @ posterior
        rooted = posterior * np.sqrt(w[rows])
        for polynomial in _orthonormal(posterior, nodes):
            contrast = rooted * polynomial  # It sums to 0, so a gain that is constant drops out.
            if vectors.plain:
                term = np.hstack([points * (contrast @ vectors.gain[:, :1]), contrast])
            else:
                term = vectors.summed(points, earned, given, contrast)
            lost = (term.T @ term).astype(float) + lost
    row, item, _ = curves.owners
    if vectors.plain:  # from the slopes' gains and the nodes' weights to the parameters
        spread = np.vstack([np.eye(items, len(row), dtype=np.float32), vectors.base])
        lost = spread.T @ (lost @ spread)
    if fit.model.equal_slopes:
        lost[:items, :items] -= TIE * n * (np.eye(items) - 1 / items)
    # The Hessian with abilities known is taken at its expectation, which is exact but for guessing.
    known = information(curves, vectors.theta, vectors.probability, at_node)
    known[item, row, row] += fit.precision + 1e-6
    first, second = np.nonzero(item[:, None] == item)
    lost[first, second] -= known[item[first], row[first], row[second]]
    return partial(lu_solve, lu_factor(-lost))


def influences(
    fit: Calibration, scores: NDArray, directions: Array, weights: Array | None = None
) -> Array:
    """Each person's centred, weighted score vector times `directions` (parameters by quantities).

    With the inverse information times a transposed Jacobian as `directions`, a row is that
    person's influence on those quantities.
    """
    vectors, columns = _ScoreVectors(fit.curves, scores), directions.astype(np.float32)
    rows = np.empty((len(scores), columns.shape[1]), np.float32)
    by_slope, by_intercept, by_node = *np.split(columns, [len(fit.names)]), vectors.base @ columns
    for block, points, earned, given, posterior in vectors.blocks(scores):
        if vectors.plain:
            part = np.matmul(points, by_slope, out=rows[block])
            part *= posterior @ vectors.gain[:, :1]
            part += earned @ by_intercept
            part += posterior @ by_node
        else:
            rows[block] = vectors.summed(points, earned, given, posterior) @ columns
    w = as_weights(weights, len(rows))
    share = np.ones(len(rows), np.float32) if w is None else w.astype(np.float32)
    rows -= share @ rows / len(rows)
    return rows if w is None else rows * share[:, None]


class _ScoreVectors:
    """People's score vectors at each ability: base(θ) + answer · gain(θ).

    They are `plain` without guessing or missing responses. The gain is then θ for every slope and
    1 for every intercept, and the base is everybody's, so no vector need be written out.
    """

    def __init__(self, curves: Curves, scores: NDArray) -> None:
        self.curves, self.theta = curves, likelihood.integration_grid(curves)[0]
        self.probability = curves.without_guessing(self.theta)
        terms = likelihood.score_terms(curves, self.theta, self.probability)
        self.base, self.gain = (term.astype(np.float32) for term in terms)
        self.complete = scores.dtype.kind != "f" or not np.isnan(scores).any()
        self.plain = self.complete and not curves.guess.any()

    def blocks(self, scores: NDArray) -> Iterator[tuple[slice, Array, Array, Array, Array]]:
        """Some people's rows, points, `indicators`, items given, and posteriors."""
        likelihood = Likelihood(self.curves, self.theta)
        for start in range(0, len(scores), BLOCK):
            rows = slice(start, start + BLOCK)
            points, earned = scores[rows].astype(np.float32), indicators(self.curves, scores[rows])
            given = ~np.isnan(points[:1] if self.complete else points)
            points = points if self.complete else np.nan_to_num(points)
            yield rows, points, earned, given, likelihood(earned, given)

    def summed(self, points: Array, earned: Array, given: Array, weights: Array) -> Array:
        """Each person's score vector, summed over the grid with these weights."""
        answers = np.hstack([points, earned, points[:, self.curves.guess > 0]])
        vectors = answers * (weights @ self.gain) + weights @ self.base
        return vectors if self.complete else vectors * given[:, self.curves.owners[1]]


def _orthonormal(posterior: Array, theta: Array) -> tuple[Array, Array]:
    """Each posterior's orthonormal polynomials of degree 1 and 2, at the nodes."""

    def mean(values: Array) -> Array:
        return np.einsum("iq,iq->i", posterior, values)[:, None]

    z = theta - (posterior @ theta)[:, None]
    z /= np.sqrt(mean(z * z))
    bent = z * z - 1 - mean(z * z * z) * z
    return z, bent / np.sqrt(mean(bent * bent) + 1e-12)
