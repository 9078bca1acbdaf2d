"""What one trait explains: Rasch item fit, and the residuals that any further structure is in."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from scorelab.errors import InputError
from scorelab.prose import listed
from scorelab.psychometrics import irt
from scorelab.psychometrics.irt.sample import MAX_POINTS
from scorelab.psychometrics.scores import Scores
from scorelab.reporting import Block, Column, Table, say, span, table
from scorelab.subscores.sample.data_sets import Booklet, DataSet, data_set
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
    calibration = _calibrate(data, "rasch")
    theta, prior = _grid(data, calibration.curves)
    probabilities, points = calibration.curves.probabilities(theta), calibration.curves.points
    mean = probabilities @ points
    variance = np.maximum(probabilities @ points**2 - mean**2, 1e-9)
    sums = np.zeros((3, len(data.items)))
    for block in data.blocks:
        posterior, x = _posterior(calibration.curves, block, theta, prior), block.scores
        posterior = data.weighted(block, posterior)
        e, v = mean[:, block.columns], variance[:, block.columns]
        people, first, second = (posterior.T @ block.masked(p) for p in (block.given, x, x * x))
        squares = second - 2 * first * e + people * e**2
        sums[:, block.columns] += [squares.sum(0), (people * v).sum(0), (squares / v).sum(0)]
    table = pd.DataFrame(
        {
            "item": data.items.index,
            "n": np.diag(data.joint).astype(int),
            "mean": data.moments[0],
            "difficulty": calibration.items["b"].to_numpy(),
            "infit": sums[0] / sums[1],
            "outfit": sums[2] / np.diag(data.joint_weight),
        }
    )
    return ItemFit(table.assign(fits=table["infit"].between(LOW, HIGH)))


@dataclass(frozen=True)
class Residuals:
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

    `rise` is the points that an item gains, on average, per standard deviation of ability.
    """

    ability: np.ndarray
    slope: np.ndarray
    rise: np.ndarray
    residuals: tuple[Residuals, ...]
    data: DataSet

    def to_frame(self) -> pd.DataFrame:
        items = self.data.items.index.rename("item")
        return pd.DataFrame({"slope": self.slope, "points_per_sd": self.rise}, items)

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
    curves = _calibrate(data, "2pl").curves
    theta, prior = _grid(data, curves)
    expected = curves.expected(theta)
    ability, parts = np.zeros(data.n), []
    for block in data.blocks:
        posterior = _posterior(curves, block, theta, prior)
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
        parts.append([part.astype(np.float32) for part in (residual, spread, conditional)])
        ability[block.rows] = centre
    # Each item's regression on smooth functions of ability that level off at the extremes.
    basis, size = (
        np.polynomial.legendre.legvander(np.tanh(ability / 2), TREND_DEGREE),
        TREND_DEGREE + 1,
    )
    gram = np.tile(1e-8 * np.eye(size), (len(data.items), 1, 1))
    moments = np.zeros((len(data.items), size, 1))
    for block, (_, _, conditional) in zip(data.blocks, parts, strict=True):
        own = basis[block.rows]
        weighted = data.weighted(block, own)
        products = (weighted[:, :, None] * own[:, None, :]).reshape(len(own), -1)
        gram[block.columns] += (block.given.T @ products).reshape(-1, size, size)
        moments[block.columns, :, 0] += conditional.T @ weighted
    trends = np.linalg.solve(gram, moments)[:, :, 0]
    for block, (residual, _, conditional) in zip(data.blocks, parts, strict=True):
        trend = block.masked(basis[block.rows] @ trends[block.columns].T)
        residual -= trend
        conditional -= trend
    rise = (prior * theta) @ expected
    return Trait(ability, curves.slope, rise, tuple(Residuals(*part) for part in parts), data)


def _calibrate(data: DataSet, model: str) -> irt.Calibration:
    points = data.people.columns.to_numpy()
    if not np.isin(points, np.arange(MAX_POINTS + 1)).all():
        raise InputError(f"Item scores must be whole points from 0 to {MAX_POINTS}, or NaN.")
    if len(constant := data.items.index[(data.people > 0).sum(axis=1) < 2]):
        raise InputError(
            f"The scores of item {constant[0]} do not vary. `usable_items(scores)` leaves out such "
            "items."
        )
    categories = data.people.reindex(columns=np.arange(points.max() + 1)).to_numpy() > 0
    step = -(-data.n * int(data.top.sum()) // CALIBRATION_CELLS)
    weights = None if data.sampling.weights is None else data.sampling.w[::step]
    return irt.calibrate(data.scores(step), model, weights=weights, categories=categories)


def _grid(data: DataSet, curves: irt.Curves) -> tuple[np.ndarray, np.ndarray]:
    longest = np.zeros((len(data.blocks), len(data.items)))
    for row, block in zip(longest, data.blocks, strict=True):
        row[block.columns] = block.given.mean(axis=0)
    return irt.integration_grid(curves, longest)


def _posterior(
    curves: irt.Curves, block: Booklet, theta: np.ndarray, prior: np.ndarray
) -> np.ndarray:
    return irt.posterior(curves.take(block.columns), block.scores, theta, prior)
