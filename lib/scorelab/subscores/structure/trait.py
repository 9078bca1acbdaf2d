"""What one trait explains: Rasch item fit, and the residuals that any further structure is in."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from scorelab.errors import InputError
from scorelab.prose import listed
from scorelab.psychometrics import irt
from scorelab.psychometrics.irt.sample import MAX_POINTS
from scorelab.psychometrics.scores import Scores
from scorelab.reporting import Block, Column, Table, say, span, table
from scorelab.subscores.sample.data_sets import DataSet, data_set
from scorelab.subscores.steps import Step, step
from scorelab.subscores.tables import DATA_SET, ITEM, PEOPLE

CALIBRATION_CELLS = 40_000_000  # people times points; beyond it, every kth person calibrates
TREND_DEGREE = 4
EXTREME = 2.0  # standard deviations of ability
LOW, HIGH = 0.7, 1.3
ITEM_FIT = Table(
    "item_fit",
    "Each item's fit to the Rasch model.",
    *(DATA_SET, ITEM, PEOPLE),
    Column("mean", "The mean score"),
    Column("difficulty", "In logits"),
    Column("infit", "Squared residuals over their expected variance; 1 is a perfect fit"),
    Column("outfit", "The same, with more weight on people far above or below the item"),
    Column("fits", f"Whether the infit is {LOW} to {HIGH}"),
)


@dataclass(frozen=True, repr=False, eq=False)
class ItemFit(Step):
    """`items` has a row for each item, with its difficulty, infit and outfit."""

    items: pd.DataFrame

    def tables(self) -> dict[Table, pd.DataFrame]:
        return {ITEM_FIT: self.items}

    def view(self) -> Block:
        items = self.items
        misfits = items.loc[~items["fits"], "item"]
        verdict = f"All {len(items)} lie between {LOW} and {HIGH}, and would pass."
        if len(misfits):
            verdict = f"Outside the range of {LOW} to {HIGH}: {listed(misfits)}."
        worst = items.loc[(items["infit"] - 1).abs().nlargest(6).index]
        return say(
            f"The items have an infit of {span(items['infit'])}. {verdict}",
            ITEM_FIT.show(worst, "The items that fit least well.", mark=~worst["fits"]),
        )


@step
def item_fit(scores: Scores | DataSet) -> ItemFit:
    """Rasch or partial credit difficulties, with infit and outfit mean squares.

    Squared residuals are averaged over each person's posterior, so both are 1 for a fitting item
    however few items a person took.

    >>> from scorelab.subscores.simulation import example
    >>> bool(item_fit(example()).items["fits"].all())
    True
    """
    data = data_set(scores)
    calibration, theta, _, posteriors = _calibrate(data, "rasch")
    probabilities, points = calibration.curves.probabilities(theta), calibration.curves.points
    mean = probabilities @ points
    variance = np.maximum(probabilities @ points**2 - mean**2, 1e-9)
    sums = np.zeros((3, len(data.items)))
    for block, posterior in zip(data.blocks, posteriors, strict=True):
        posterior, x = data.weighted(block, posterior), block.scores
        e, v = mean[:, block.columns], variance[:, block.columns]
        people, first, second = (posterior.T @ block.masked(p) for p in (block.given, x, x * x))
        squares = second - 2 * first * e + people * e**2
        sums[:, block.columns] += [squares.sum(0), (people * v).sum(0), (squares / v).sum(0)]
    table = pd.DataFrame({"item": data.items.index, "n": np.diag(data.joint).astype(int)})
    table["mean"], table["difficulty"] = data.moments[0], calibration.items["b"].to_numpy()
    table["infit"], table["outfit"] = sums[0] / sums[1], sums[2] / np.diag(data.joint_weight)
    return ItemFit(table.assign(fits=table["infit"].between(LOW, HIGH)))


class Residuals(NamedTuple):
    """One block's scores less what one trait predicts, 0 where an item was not given.

    With m the posterior mean of an item's curve, `posterior` is x − m and `spread` is the
    posterior's own variation in m. Under one trait, posterior·posterior + spread·spread has mean
    0 for any two items on any form. `conditional` is x less its mean among people with the same
    weighted total, so it has mean 0 in every group, however ability is distributed there.
    """

    posterior: np.ndarray
    spread: np.ndarray
    conditional: np.ndarray


@dataclass(frozen=True, repr=False, eq=False)
class Trait(Step):
    """A one-trait fit: each person's ability, each item's slope, and residuals by block.

    `points_per_sd` is what an item gains, on average, for a standard deviation of ability.
    """

    ability: np.ndarray
    slope: np.ndarray
    points_per_sd: np.ndarray
    residuals: tuple[Residuals, ...]
    data: DataSet

    def to_frame(self) -> pd.DataFrame:
        items = self.data.items.index.rename("item")
        return pd.DataFrame({"slope": self.slope, "points_per_sd": self.points_per_sd}, items)

    def view(self) -> Block:
        return table(self.to_frame(), "Each item's slope on one trait.", most=10)


@step
def one_trait(scores: Scores | DataSet) -> Trait:
    """Fit the 2PL or generalised partial credit model, and keep what it leaves unexplained.

    Each item's residuals are also freed of any smooth trend in ability. That absorbs guessing,
    skewed ability and other misfit of the curves, which would pass for a difficulty factor.

    >>> from scorelab.subscores.simulation import example
    >>> one_trait(example()).ability.shape
    (1000,)
    """
    data = data_set(scores)
    calibration, theta, prior, posteriors = _calibrate(data, "2pl")
    curves, size, count = calibration.curves, len(data.items), TREND_DEGREE + 1
    expected, ability, parts, bases = curves.expected(theta), np.zeros(data.n), [], []
    gram, moments = np.tile(1e-8 * np.eye(count), (size, 1, 1)), np.zeros((size, count, 1))
    for block, posterior in zip(data.blocks, posteriors, strict=True):
        e, slope = expected[:, block.columns], curves.slope[block.columns]
        centre, mean = posterior @ theta, posterior @ e
        variance = np.maximum(posterior @ theta**2 - centre**2, 1e-6)
        covariance = block.masked(posterior @ (e * theta[:, None]) - mean * centre[:, None])
        residual = block.masked(block.scores - mean)
        shrinkage = residual @ slope / np.maximum(covariance @ slope, 1e-9)
        spread = covariance / np.sqrt(variance)[:, None]
        conditional = residual - covariance * shrinkage[:, None]
        # A few people far outside the normal curve must not outweigh everybody on extreme items.
        kept = EXTREME / np.maximum(np.abs(centre), EXTREME)
        residual = conditional + (residual - conditional) * kept[:, None]
        parts.append(Residuals(*np.array([residual, spread, conditional], np.float32)))
        ability[block.rows] = centre
        # Each item's regression on smooth functions of ability that level off at the extremes.
        bases.append(basis := np.polynomial.legendre.legvander(np.tanh(centre / 2), TREND_DEGREE))
        weighted = data.weighted(block, basis)
        gram[block.columns] += np.tensordot(block.given.T, weighted[..., None] * basis[:, None], 1)
        moments[block.columns, :, 0] += conditional.T @ weighted
    trends = np.linalg.solve(gram, moments)[:, :, 0]
    for block, basis, (residual, _, conditional) in zip(data.blocks, bases, parts, strict=True):
        trend = block.masked(basis @ trends[block.columns].T)
        residual -= trend
        conditional -= trend
    return Trait(ability, curves.slope, (prior * theta) @ expected, tuple(parts), data)


def _calibrate(
    data: DataSet, model: str
) -> tuple[irt.Calibration, np.ndarray, np.ndarray, Iterator[np.ndarray]]:
    """The fit; a grid of abilities with its prior; and the posteriors of each block's people."""
    if not data.blocks:
        raise InputError("No item is usable: each needs 50 people, and scores that vary.")
    if not np.isin(data.points, np.arange(MAX_POINTS + 1)).all():
        raise InputError(f"Item scores must be whole points from 0 to {MAX_POINTS}, or NaN.")
    if len(constant := data.items.index[data.moments[1] == 0]):
        raise InputError(f"The scores of item {constant[0]} do not vary. Use `usable_items`.")
    categories = (data.shares > 0) @ (data.points[:, None] == np.arange(data.points[-1] + 1))
    step = -(-data.n * int(data.top.sum()) // CALIBRATION_CELLS)
    weights = None if data.sampling.weights is None else data.sampling.w[::step]
    fit = irt.calibrate(data.scores(step), model, weights=weights, categories=categories)
    given = [np.bincount(b.columns, b.given.mean(axis=0), len(data.items)) for b in data.blocks]
    grid = irt.integration_grid(fit.curves, np.array(given))
    posteriors = (irt.posterior(fit.curves.take(b.columns), b.scores, *grid) for b in data.blocks)
    return fit, *grid, posteriors
