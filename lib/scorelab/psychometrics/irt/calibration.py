"""Marginal maximum likelihood for the Rasch, 2PL and 3PL models, with partial credit.

Each model builds its E-step: a function of the current curves, the grid and
`Curves.without_guessing`. That gives the expected number of people at each node, booklet by
booklet, and the gradient of the marginal log likelihood in the shape of `Curves.table`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from scorelab.errors import InputError
from scorelab.psychometrics.irt import likelihood
from scorelab.psychometrics.irt.curves import Array, Curves
from scorelab.psychometrics.irt.likelihood import Likelihood, gradient, information, normalise
from scorelab.psychometrics.irt.sample import (
    Sample,
    arrange,
    earned_categories,
    first_guess,
    refuse_codes,
)
from scorelab.psychometrics.scores import Scores, as_table
from scorelab.reporting import Block, Plotted, say, table

if TYPE_CHECKING:
    from matplotlib.figure import Figure
MAX_CYCLES = 500
TOLERANCE = 2e-4  # how far any parameter may still be from its limit
SLOWEST_RATE = 0.9
EStep = Callable[[Curves, Array, Array], tuple[Array, Array]]
BIN_WIDTH = 0.35  # of the weighted score; binning moves the estimates by about 0.0002


def by_weighted_score(sample: Sample, start: Curves) -> EStep:
    """For the 2PL and partial credit, where the posterior depends only on Σ slope·points.

    People are shared between the two nearest of a few hundred values of that sum, so a cycle
    costs two matrix-vector products and one small table of posteriors.
    """
    points, booklets = sample.floats, len(sample.given)

    def step(curves: Curves, theta: Array, probability: Array) -> tuple[Array, Array]:
        score = points @ curves.slope.astype(np.float32)
        posteriors = partial(_posteriors, sample, curves, theta, probability)
        low, high = float(score.min()), float(score.max()) + 1e-3
        bins = max(128 // booklets, 16, int((high - low) / BIN_WIDTH))
        if booklets * bins < len(score):
            position = (score - low) * (bins / (high - low))
            cell = np.minimum(position.astype(np.intp), bins - 1)
            upper = position - cell
            if booklets > 1:
                cell += sample.booklet * (bins + 1)
            booklet, edge = np.divmod(np.arange(booklets * (bins + 1)), bins + 1)
            moved = np.bincount(cell, sample.weighted(upper), len(edge))
            people = np.bincount(cell, sample.weights, len(edge)) - moved
            people[1:] += moved[:-1]
            at_node, ascent, mean = posteriors(low + edge * ((high - low) / bins), booklet, people)
            ability = mean.take(cell) + upper * np.diff(mean).take(cell)
        else:
            everyone = sample.weighted(np.ones(len(score)))
            at_node, ascent, ability = posteriors(score, sample.booklet, everyone)
        ascent[0] += sample.weighted(ability.astype(np.float32)) @ points
        return at_node, ascent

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
        return _posteriors(sample, curves, theta, probability, score, booklet, tally[cells])[:2]

    return step


def by_person(sample: Sample, start: Curves) -> EStep:
    """For the 3PL, where guessing makes the whole pattern of answers count."""
    earned = likelihood.indicators(start, sample.points)
    item, points = likelihood.earnable_steps(start)
    firsts = np.searchsorted(sample.booklet, np.arange(len(sample.given)))

    def step(curves: Curves, theta: Array, probability: Array) -> tuple[Array, Array]:
        posterior = sample.weighted(Likelihood(curves, theta)(earned, sample.given, sample.booklet))
        at_node = np.add.reduceat(posterior, firsts, dtype=float)
        counts = np.zeros(probability.shape)
        counts[item, points] = earned.T @ posterior
        counts[np.arange(len(counts)), curves.lowest] = sample.given.T @ at_node - counts.sum(1)
        return at_node, gradient(curves, theta, probability, counts)

    return step


def _posteriors(
    sample: Sample,
    curves: Curves,
    theta: Array,
    probability: Array,
    score: Array,
    booklet: Array,
    people: Array,
) -> tuple[Array, Array, Array]:
    """The E-step for so many `people` with each weighted `score`, and their mean abilities.

    The gradient is observed less expected statistics, but the slopes' observed Σ points·θ is left
    for the caller to add.
    """
    lowest = np.maximum(probability[np.arange(len(probability)), curves.lowest], 1e-300)
    offset = sample.given @ ((curves.slope * curves.lowest)[:, None] * theta - np.log(lowest))
    posterior = normalise(score[:, None] * theta - (offset + theta**2 / 2)[booklet])
    firsts = np.searchsorted(booklet, np.arange(len(offset)))
    at_node = np.add.reduceat(posterior * people[:, None], firsts)
    expected = probability * (sample.given.T @ at_node)[:, None]
    slopes, intercepts = -(expected @ theta) @ curves.points, sample.totals - expected.sum(axis=2)
    return at_node, np.vstack([slopes, intercepts.T[1:]]), posterior @ theta


@dataclass(frozen=True)
class Model:
    """A model's E-step, and the mean and SD of its normal priors."""

    expectation: Callable[[Sample, Curves], EStep]
    slope_prior: tuple[float, float] | None  # None: one slope for all items, with no prior
    intercept_prior: tuple[float, float]  # the SD is for each point of the score
    guess_prior: tuple[float, float] | None = None  # on the logit of the floor

    @property
    def equal_slopes(self) -> bool:
        return self.slope_prior is None


MODELS = {
    "2pl": Model(by_weighted_score, (1.0, 2.0), (0.0, 10.0)),
    "rasch": Model(by_total_score, None, (0.0, 10.0)),
    "3pl": Model(by_person, (1.5, 1.0), (0.0, 3.0), (-1.4, 0.5)),
}


class Calibration(Plotted):
    """Fitted items. `curves` is on the scale where this sample's ability is N(0, 1).

    `counts` is items by point values, and `precision` is the prior's, parameter by parameter.
    `items` is the table of parameters, and `plot` draws each item's curve.
    """

    names: pd.Index
    curves: Curves
    model: Model
    counts: NDArray[np.int64]
    precision: Array
    n: int
    converged: bool
    cycles: int

    @property
    def sd(self) -> float:
        """The SD of ability on the reported scale: estimated in the Rasch model, else 1."""
        return float(self.curves.slope[0]) if self.model.equal_slopes else 1.0

    @cached_property
    def items(self) -> pd.DataFrame:
        """Slope a, difficulty b, guessing c, and intercepts d1, d2, ... (D = 1)."""
        items = self.curves.rescale(self.sd, 0.0).to_frame().set_axis(self.names.rename("item"))
        if len(untaken := np.flatnonzero(~self.counts.any(axis=1))):
            items.iloc[untaken] = np.nan
        return items

    def view(self) -> Block:
        state = "converged" if self.converged else "NOT converged"
        items = self.items if self.curves.guess.any() else self.items.drop(columns="c")
        return say(
            f"{len(self.names)} items, {self.n:,} people; {state} after {self.cycles} cycles.",
            table(items, "Item parameters.", digits=3, most=10),
        )

    def draw(self) -> "Figure":
        from scorelab.reporting.style import panels

        figure, (ax,) = panels(1, width=5.0, height=3.2)
        theta = np.linspace(-4, 4, 81)
        ax.plot(theta, self.curves.expected(theta) / self.curves.highest.clip(1), linewidth=1)
        ax.set(xlabel="Ability (SD)", ylabel="Expected share of an item's points", ylim=(0, 1))
        return figure


def calibrate(
    scores: Scores,
    model: str = "2pl",
    *,
    weights: ArrayLike | None = None,
    prior: bool = True,
    categories: NDArray[np.bool_] | None = None,
) -> Calibration:
    """Fit item curves to scores in whole points, with NaN where an item was not given.

    Items with more than two scores get the matching partial credit model. `categories` (items by
    point values) fixes which scores can be earned, so that subgroups share one scoring; by
    default they are the scores that occur. `prior=False` gives plain maximum likelihood.
    Only the ratios of the people's sampling `weights` matter.

    >>> rng = np.random.default_rng(0)
    >>> scores = rng.normal(size=(2000, 1)) + rng.logistic(size=(2000, 3)) > [-1, 0, 1]
    >>> calibrate(scores.astype(int), "rasch").items["b"].round().abs().tolist()
    [1.0, 0.0, 1.0]
    """
    if model not in MODELS:
        raise InputError(f"model: {model!r} is unknown. Choose from {', '.join(MODELS)}.")
    scores, spec = as_table(scores), MODELS[model]
    sample = arrange(scores, weights, 1 if categories is None else categories.shape[1] - 1)
    if categories is None:
        refuse_codes(sample.counts, scores.columns)
        categories = earned_categories(sample.counts)
    floor = 1 / (1 + np.exp(-spec.guess_prior[0])) if spec.guess_prior else 0.0
    start = first_guess(sample, categories, spec.equal_slopes, floor)
    mean, precision = _prior(start, spec)
    precision *= prior
    cycle = _em_cycle(sample, start, spec, mean, precision)
    # EM is as slow as one item's answer is influential, so short tests and guessing slow it.
    n, answers = len(sample.booklet), sample.counts.sum()
    rate = SLOWEST_RATE if spec.guess_prior else min(8 * n / answers, SLOWEST_RATE)
    parameters, cycles, converged = accelerate(cycle, start.parameters, rate)
    curves, precision = start.with_parameters(parameters), precision[start.free]
    return Calibration(scores.columns, curves, spec, sample.counts, precision, n, converged, cycles)


def _prior(curves: Curves, model: Model) -> tuple[Array, Array]:
    """The prior's mean and precision, in the shape of `Curves.table`."""
    centre, spread = model.intercept_prior
    rows = [model.slope_prior or (0.0, np.inf), *((centre, spread * k) for k in curves.points[1:])]
    if model.guess_prior and curves.guess.any():
        rows.append(model.guess_prior)
    mean, sd = np.array(rows).T[..., None].repeat(len(curves.slope), axis=2)
    worth = np.where(curves.guess > 0, curves.highest, 1)  # right or wrong, whatever it earns
    mean[: len(curves.points)] /= worth
    sd[: len(curves.points)] /= worth
    return mean * curves.free, curves.free / sd**2


def _em_cycle(
    sample: Sample, start: Curves, model: Model, mean: Array, precision: Array
) -> Callable[[Array], Array]:
    """One EM cycle, as a map from parameters to better ones."""
    expectation, free = model.expectation(sample, start), start.free
    moving = free.copy()
    moving[0] = not model.equal_slopes
    paired = moving.T[:, :, None] & moving.T[:, None, :]
    ridge = np.eye(len(moving)) * np.where(moving, precision + 1e-9, 1.0).T[:, None]
    n, theta = len(sample.booklet), likelihood.integration_grid(start, sample.given)[0]
    last, damping = np.zeros(moving.shape), np.ones(moving.shape[1])
    mean, precision = mean[free], precision[free]

    def cycle(parameters: Array) -> Array:
        nonlocal theta
        curves = start.with_parameters(parameters)
        theta = max(theta, likelihood.integration_grid(curves, sample.given)[0], key=len)
        probability = curves.without_guessing(theta)
        at_node, ascent = expectation(curves, theta, probability)

        # M-step: one Fisher scoring step for each item, shortened where it is long.
        pull = precision * (mean - parameters)
        ascent[free] += pull
        people = sample.given.T @ at_node
        curvature = paired * information(curves, theta, probability, people) + ridge
        step = np.linalg.solve(curvature, (moving * ascent).T[..., None])[..., 0].T
        step /= np.maximum(1.0, np.abs(step).max(axis=0))
        size = (last**2).sum(axis=0)  # an item that keeps reversing its step takes half as much
        damping[((step * last).sum(axis=0) < -0.8 * size) & (size > 0.01)] /= 2
        last[:] = step
        parameters = parameters + (step * damping)[free]

        # Parameter expansion: rescale so that ability has mean 0 and variance 1 again. The
        # prior's pull on the scale is added, so that the fixed point is the posterior mode, and
        # its curvature shortens the move, which would otherwise overshoot in a small group.
        share = at_node.sum(axis=0) / n
        directions = start.scale_directions(parameters)
        stretch, shift = directions @ pull / n
        stiff = 1 + directions**2 @ precision / n * (0.5, 1.0)
        centre = share @ theta + shift
        excess = share @ theta**2 - centre**2 + stretch - 1
        sd = max(1 + excess / stiff[0], 0.25) ** 0.5
        return parameters + (sd - 1) * directions[0] + centre / stiff[1] * directions[1]

    return cycle


def accelerate(
    cycle: Callable[[Array], Array], parameters: Array, least_rate: float
) -> tuple[Array, int, bool]:
    """Iterate to the fixed point, extrapolating from the last few cycles (Anderson's method).

    If each cycle shrinks the error by a rate r, a move m leaves m·r / (1 - r) still to go, and the
    fit has converged when that is within TOLERANCE. The rate is the slowest seen since the moves
    became small, and at least `least_rate`.
    """
    results: list[Array] = []
    moves: list[Array] = []
    rate, reach = least_rate, 0.5
    for count in range(1, MAX_CYCLES + 1):
        result = cycle(parameters)
        move = result - parameters
        size = np.abs(move).max()
        if moves and size < 0.02:
            rate = min(max(rate, size / np.abs(moves[-1]).max()), SLOWEST_RATE)
        if size * rate / (1 - rate) < TOLERANCE and count > 1:
            return result, count, True
        if len(moves) > 1 and not move @ move < 2 * moves[-1] @ moves[-1]:
            parameters, results, moves = results[-1], [], []  # overshot: take the plain step
            reach = max(reach / 2, 0.01)
            continue
        results, moves = ([*results[-5:], result], [*moves[-5:], move]) if size < 0.3 else ([], [])
        parameters = result
        if len(moves) > 1:
            mix = np.linalg.lstsq(np.diff(moves, axis=0).T, move, rcond=None)[0]
            leap = mix @ np.diff(results, axis=0)
            if (move - leap) @ move > 0:  # a leap against EM's own direction heads for a saddle
                parameters = result - leap / max(1.0, np.abs(leap).max() / reach)
    return result, MAX_CYCLES, False
