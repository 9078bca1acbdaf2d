"""The expectation step of calibration: where the sample stands on the ability grid.

Each builder returns a function of the current curves, the grid and `Curves.without_guessing`. It
gives the expected number of people at each node, booklet by booklet, and the gradient of the
marginal log likelihood in the shape of `Curves.table`.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from scorelab.psychometrics.irt import derivatives
from scorelab.psychometrics.irt.curves import Array, Curves
from scorelab.psychometrics.irt.likelihood import Likelihood, earnable_steps, indicators, normalise
from scorelab.psychometrics.irt.sample import Sample

EStep = Callable[[Curves, Array, Array], tuple[Array, Array]]
BIN_WIDTH = 0.35  # of the weighted score; binning moves the estimates by about 0.0002
WIDEST_FACTOR = 300  # in logs; the product of two such factors does not underflow


def by_weighted_score(sample: Sample, start: Curves) -> EStep:
    """For the 2PL and partial credit, where the posterior depends only on Σ slope·points.

    People are shared between the two nearest of a few hundred values of that sum, so a cycle
    costs two matrix-vector products and one small table of posteriors.
    """
    points, booklets = sample.floats, len(sample.given)

    def step(curves: Curves, theta: Array, probability: Array) -> tuple[Array, Array]:
        score = points @ curves.slope.astype(np.float32)
        offset = _offsets(sample, curves, theta, probability)
        low, high = float(score.min()), float(score.max()) + 1e-3
        bins = max(128 // booklets, 16, int((high - low) / BIN_WIDTH))
        if booklets * bins < len(score):
            position = (score - low) * (bins / (high - low))
            cell = np.minimum(position.astype(np.intp), bins - 1)
            upper = position - cell
            if booklets > 1:
                cell += sample.booklet * (bins + 1)
            cells = booklets * (bins + 1)
            moved = np.bincount(cell, sample.weighted(upper), cells)
            people = np.bincount(cell, sample.weights, cells) - moved
            people[1:] += moved[:-1]
            values = low + np.arange(bins + 1) * ((high - low) / bins)
            at_node, mean = _binned_posteriors(offset, theta, values, people)
            ability = mean.take(cell) + upper * np.diff(mean).take(cell)
        else:
            everyone = sample.weighted(np.ones(len(score)))
            at_node, ability = _posteriors(offset, theta, score, sample.booklet, everyone)
        moment = sample.weighted(ability.astype(np.float32)) @ points
        return at_node, _gradient(sample, curves, theta, probability, at_node, moment)

    return step


def by_total_score(sample: Sample, start: Curves) -> EStep:
    """For the Rasch model, where people with one booklet and one total share a posterior."""
    span = int(start.highest.sum()) + 1
    totals = sample.points.sum(axis=1, dtype=np.min_scalar_type(span))
    tally = np.bincount(sample.booklet * span + totals, sample.weights)
    cells = np.flatnonzero(tally)
    booklet, total = np.divmod(cells, span)

    def step(curves: Curves, theta: Array, probability: Array) -> tuple[Array, Array]:
        score = total * curves.slope[0]
        offset = _offsets(sample, curves, theta, probability)
        at_node, _mean = _posteriors(offset, theta, score, booklet, tally[cells])
        return at_node, _gradient(sample, curves, theta, probability, at_node, 0.0)

    return step


def by_person(sample: Sample, start: Curves) -> EStep:
    """For the 3PL, where guessing makes the whole pattern of answers count."""
    earned = indicators(start, sample.points)
    item, points = earnable_steps(start)
    firsts = np.searchsorted(sample.booklet, np.arange(len(sample.given)))

    def step(curves: Curves, theta: Array, probability: Array) -> tuple[Array, Array]:
        likelihood = Likelihood(curves, theta)
        posterior = sample.weighted(likelihood.of_booklets(earned, sample.given, sample.booklet))
        at_node = np.add.reduceat(posterior, firsts, dtype=float)
        counts = np.zeros(probability.shape)
        counts[item, points] = earned.T @ posterior
        counts[np.arange(len(counts)), curves.lowest] = sample.given.T @ at_node - counts.sum(1)
        return at_node, derivatives.gradient(curves, theta, probability, counts)

    return step


def _offsets(sample: Sample, curves: Curves, theta: Array, probability: Array) -> Array:
    """Booklets by nodes: a log posterior is the weighted score times θ, less this."""
    lowest = np.maximum(probability[np.arange(len(probability)), curves.lowest], 1e-300)
    log_normaliser = (curves.slope * curves.lowest)[:, None] * theta - np.log(lowest)
    return sample.given @ log_normaliser + theta**2 / 2


def _posteriors(
    offset: Array, theta: Array, score: NDArray, booklet: NDArray, people: NDArray
) -> tuple[Array, Array]:
    """People at each node by booklet, and the posterior mean at each weighted score."""
    log_density = score[:, None] * theta
    log_density -= offset if len(offset) == 1 else offset[booklet]
    posterior = normalise(log_density)
    mean = posterior @ theta
    if len(offset) == 1:
        return (people @ posterior)[None], mean
    posterior *= people[:, None]
    return np.add.reduceat(posterior, np.searchsorted(booklet, np.arange(len(offset)))), mean


def _binned_posteriors(
    offset: Array, theta: Array, values: Array, people: Array
) -> tuple[Array, Array]:
    """The same for every booklet at each of `values`.

    Each posterior is one factor for its booklet times one for its value, so none need be formed.
    """
    if len(offset) == 1:
        return _posteriors(offset, theta, values, np.zeros(len(values), np.intp), people)
    typical = offset.mean(axis=0)
    logs = typical - offset, values[:, None] * theta - typical
    if np.ptp(logs[0], axis=1).max() > WIDEST_FACTOR:
        booklet, place = np.divmod(np.arange(len(people)), len(values))
        return _posteriors(offset, theta, values[place], booklet, people)
    by_booklet, by_value = (
        np.exp(np.maximum(part - part.max(axis=1, keepdims=True), -WIDEST_FACTOR - 30))
        for part in logs
    )
    total = by_booklet @ by_value.T
    at_node = by_booklet * (people.reshape(total.shape) / total @ by_value)
    return at_node, (by_booklet * theta @ by_value.T / total).ravel()


def _gradient(
    sample: Sample,
    curves: Curves,
    theta: Array,
    probability: Array,
    at_node: Array,
    moment: Array | float,
) -> Array:
    """Observed minus expected statistics: Σ points·θ for slopes, counts for intercepts."""
    expected = probability * (sample.given.T @ at_node)[:, None]
    slopes = moment - (expected @ theta) @ curves.points
    return np.vstack([slopes, (sample.totals - expected.sum(axis=2)).T[1:]])
