"""Marginal maximum likelihood for the Rasch, 2PL and 3PL models, with partial credit."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from scorelab.errors import InputError
from scorelab.psychometrics.irt import derivatives, estep
from scorelab.psychometrics.irt.acceleration import SLOWEST_RATE, TOLERANCE, accelerate
from scorelab.psychometrics.irt.curves import Array, Curves
from scorelab.psychometrics.irt.likelihood import integration_grid
from scorelab.psychometrics.irt.sample import Sample, arrange, earned_categories, refuse_codes
from scorelab.psychometrics.irt.start import first_guess
from scorelab.psychometrics.scores import Scores, as_table
from scorelab.reporting import Block, Plotted, say, table

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Model:
    """A model's E-step, and the mean and SD of its normal priors."""

    expectation: Callable[[Sample, Curves], estep.EStep]
    slope_prior: tuple[float, float] | None  # None: one slope for all items, with no prior
    intercept_prior: tuple[float, float]  # the SD is for each point of the score
    guess_prior: tuple[float, float] | None = None  # on the logit of the floor

    @property
    def equal_slopes(self) -> bool:
        return self.slope_prior is None


MODELS = {
    "2pl": Model(estep.by_weighted_score, (1.0, 2.0), (0.0, 10.0)),
    "rasch": Model(estep.by_total_score, None, (0.0, 10.0)),
    "3pl": Model(estep.by_person, (1.5, 1.0), (0.0, 3.0), (-1.4, 0.5)),
}


@dataclass(frozen=True, repr=False, eq=False)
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
    def mean(self) -> float:
        """The mean of ability on the reported scale."""
        return 0.0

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
    tolerance: float = TOLERANCE,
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
    scores = as_table(scores)
    sample = arrange(scores, weights)
    if categories is None:
        refuse_codes(sample.counts, scores.columns)
        categories = earned_categories(sample.counts)
    if unused := categories.shape[1] - sample.counts.shape[1]:
        counts, totals = (np.pad(c, [(0, 0), (0, unused)]) for c in (sample.counts, sample.totals))
        sample = replace(sample, counts=counts, totals=totals)
    return calibrate_sample(sample, scores.columns, MODELS[model], categories, tolerance, prior)


def calibrate_sample(
    sample: Sample,
    names: pd.Index,
    spec: Model,
    categories: NDArray[np.bool_],
    tolerance: float = TOLERANCE,
    prior: bool = True,
) -> Calibration:
    """The same for scores that are arranged already."""
    floor = 1 / (1 + np.exp(-spec.guess_prior[0])) if spec.guess_prior else 0.0
    start = first_guess(sample, categories, spec.equal_slopes, floor)
    mean, precision = _prior(start, spec)
    precision *= prior
    cycle = _em_cycle(sample, start, spec, mean, precision)
    # EM is as slow as one item's answer is influential, so short tests and guessing slow it.
    n, answers = len(sample.booklet), sample.counts.sum()
    rate = SLOWEST_RATE if spec.guess_prior else min(8 * n / answers, SLOWEST_RATE)
    parameters, cycles, converged = accelerate(cycle, start.parameters, rate, tolerance)
    curves = start.with_parameters(parameters)
    return Calibration(
        names, curves, spec, sample.counts, precision[start.free], n, converged, cycles
    )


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
    n, theta = len(sample.booklet), integration_grid(start, sample.given)[0]
    last, damping = np.zeros(moving.shape), np.ones(moving.shape[1])
    mean, precision = mean[free], precision[free]

    def cycle(parameters: Array) -> Array:
        nonlocal theta
        curves = start.with_parameters(parameters)
        theta = max(theta, integration_grid(curves, sample.given)[0], key=len)
        probability = curves.without_guessing(theta)
        at_node, gradient = expectation(curves, theta, probability)

        # M-step: one Fisher scoring step for each item, shortened where it is long.
        pull = precision * (mean - parameters)
        gradient[free] += pull
        people = sample.given.T @ at_node
        information = paired * derivatives.information(curves, theta, probability, people) + ridge
        step = np.linalg.solve(information, (moving * gradient).T[..., None])[..., 0].T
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
