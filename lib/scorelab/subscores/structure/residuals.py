"""What one trait leaves unexplained: each item's misfit, and each pair's sums in folds of people.

A training sample or a bootstrap sample is then a weighted sum of a few small matrices, and no
resampling step touches the responses again.

A one-trait model gives each person a posterior for θ. With Pᵢ(θ) an item's expected score, the
conditional correlation is

    cᵢⱼ = mean over people of E[(xᵢ − Pᵢ(θ))(xⱼ − Pⱼ(θ)) | answers] / (σᵢ σⱼ)

Under one trait it is 0 on any form. Conditioning on a total score would bias it, by an amount that
differs between forms.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

from scorelab.errors import InputError
from scorelab.prose import listed
from scorelab.psychometrics import irt
from scorelab.psychometrics.irt.sample import MAX_POINTS
from scorelab.psychometrics.sampling import Sampling
from scorelab.psychometrics.scores import Scores
from scorelab.reporting import Block, Column, Table, say, span, table
from scorelab.subscores.sample.data_sets import DataSet, data_set
from scorelab.subscores.steps import Step, step
from scorelab.subscores.tables import DATA_SET, ITEM, PEOPLE, corner

FOLDS = 40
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


class ItemFit(Step):
    """`items` has a row for each item, with its difficulty, infit and outfit."""

    items: pd.DataFrame

    def tables(self) -> dict[Table, pd.DataFrame]:
        return {ITEM_FIT: self.items}

    def view(self) -> Block:
        items = self.items
        misfits = listed(items.loc[~items["fits"], "item"]) or "none"
        worst = items.loc[(items["infit"] - 1).abs().nlargest(6).index]
        return say(
            f"Infit is {span(items['infit'])}. Outside the range of {LOW} to {HIGH}: {misfits}.",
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


class Trait(Step):
    """A one-trait fit: each person's ability, and residuals by block.

    `points_per_sd` is what an item gains, on average, for a standard deviation of ability.
    """

    ability: np.ndarray
    points_per_sd: np.ndarray
    residuals: tuple[Residuals, ...]
    data: DataSet

    def view(self) -> Block:
        slopes = pd.DataFrame({"points_per_sd": self.points_per_sd}, self.data.items.index)
        return table(slopes.rename_axis("item"), "Each item's slope on one trait.", most=10)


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
    return Trait(ability, (prior * theta) @ expected, tuple(parts), data)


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


class Folds(Step):
    """Folds by items by items: weighted sums over the people in each fold who took both items.

    `products` holds products of centred scores. `conditional` holds products of standardised
    one-trait residuals, each item turned by `direction` (±1) to run with the others; it is 0 for
    pairs that are not `usable`, which share a passage. `loading` is each item's relative strength.
    """

    data: DataSet
    trait: Trait
    counts: np.ndarray
    products: np.ndarray
    conditional: np.ndarray
    usable: np.ndarray
    loading: np.ndarray
    direction: np.ndarray

    def __len__(self) -> int:
        return len(self.counts)

    @property
    def df(self) -> float:
        """The degrees of freedom of a standard error that comes from the spread over folds."""
        return min(len(self) - 1, self.data.sampling.df)

    @cached_property
    def whole(self) -> tuple[np.ndarray, np.ndarray]:
        """The conditional sums of all the people, and their counts."""
        return self.conditional.sum(axis=0), self.counts.sum(axis=0) * self.usable

    @cached_property
    def design_effect(self) -> float:
        """How many times weights and clusters multiply a conditional correlation's variance."""
        sums, counts = self.whole
        if self.data.sampling.effective_units > self.data.n - 0.5 or not counts.any():
            return 1.0
        mean = sums / np.maximum(counts, 1e-6)
        spread = sum(
            ((s - n * mean) ** 2).sum() for s, n in zip(self.conditional, self.counts, strict=True)
        )
        return max(float(spread / counts.sum() * (1 + 1 / self.df)), 1.0)

    def to_frame(self) -> pd.DataFrame:
        """The correlations conditional on ability; NaN for pairs unseen or from one passage."""
        sums, counts = self.whole
        names = self.data.items.index
        return pd.DataFrame(sums / np.where(counts > 0, counts, np.nan), names, names, float)

    def view(self) -> Block:
        return corner(self.to_frame(), "Among people of equal ability: correlations", digits=3)

    def noise_bar(self, errors: float) -> float:
        """So many standard errors, and more where few clusters leave the errors unsure."""
        return float(stdtrit(self.df, stdtr(FOLDS - 1, errors)))


@step
def fold_sums(data: Scores | DataSet, trait: Trait | None = None, seed: int = 0) -> Folds:
    """Deal the people into 40 folds at random, and sum over every pair of items.

    Clusters are dealt whole, into as many folds as they fill, unless they are too few for any
    verdict.

    >>> from scorelab.subscores.simulation import example
    >>> len(fold_sums(example()))
    40
    """
    data = data_set(data)
    trait = trait or one_trait(data)
    units = Sampling(data.n) if data.sampling.too_few_clusters else data.sampling
    fold = units.folds(FOLDS, np.random.default_rng(seed))
    count, mean = fold.max() + 1, data.moments[0].astype(np.float32)

    def by_fold(rows: np.ndarray, *parts: np.ndarray) -> np.ndarray:
        """XᵀWX within each fold, summed over `parts`, as items by items by folds."""
        values = np.stack(parts, 1) * np.sqrt(data.sampling.w[rows, None, None], dtype=np.float32)
        ends = np.bincount(fold[rows], minlength=count).cumsum()[:-1] * len(parts)
        pieces = np.split(values[fold[rows].argsort()].reshape(-1, values.shape[2]), ends)
        return np.array([piece.T @ piece for piece in pieces]).transpose(1, 2, 0)

    blocks, residuals = data.blocks, zip(data.blocks, trait.residuals, strict=True)
    counts, products, conditional = (
        np.moveaxis(data.over_pairs(parts, count), 2, 0).copy()
        for parts in [
            (by_fold(b.rows, b.given) for b in blocks),
            (by_fold(b.rows, b.masked(b.scores - mean[b.columns])) for b in blocks),
            (by_fold(b.rows, own.posterior, own.spread) for b, own in residuals),
        ]
    )
    residual_sd = np.sqrt(np.einsum("fii->i", conditional) / np.diag(data.joint_weight))
    passage, slope = pd.factorize(data.items["passage"])[0], trait.points_per_sd
    usable = ((passage[:, None] != passage) | (passage < 0)) & ~np.eye(len(passage), dtype=bool)
    direction = _direction(data, products.sum(axis=0), slope)
    scale = direction / residual_sd
    conditional *= (usable * np.outer(scale, scale)).astype(np.float32)
    strength = np.abs(slope) / residual_sd
    loading = np.clip(strength / max(np.median(strength), 1e-6), 0.5, 2)
    conditional -= counts * _general(conditional.sum(axis=0), data.joint_weight * usable, loading)
    conditional *= usable
    return Folds(data, trait, counts, products, conditional, usable, loading, direction)


def _direction(data: DataSet, products: np.ndarray, slope: np.ndarray) -> np.ndarray:
    """Turn (−1) the scales that run against the others, such as a fault among virtues.

    The trait's own slopes are only a start, since they say nothing about a scale that it hardly
    measures. An item stays as it is keyed unless its strongest correlations are 3 to 1 against.
    """
    sd = data.moments[1]
    ties = (products / np.maximum(data.joint_weight, 1e-9) / np.outer(sd, sd)) ** 3 * data.joint
    np.fill_diagonal(ties, 0)
    direction = np.where(slope < 0, -1, 1)
    as_keyed = np.abs(ties).sum(axis=1) / 2
    while (agreement := direction * (ties @ direction + as_keyed)).min() < -1e-6:
        direction[agreement.argmin()] *= -1
    return direction


def _general(sums: np.ndarray, counts: np.ndarray, loading: np.ndarray) -> np.ndarray:
    """The part of the conditional correlations that slightly different slopes would explain.

    That is the least-squares fit of uᵢαⱼ + αᵢuⱼ, with u the loadings. Long passages leave such a
    pattern behind by pulling the fitted trait toward themselves.
    """
    system = np.diag(counts @ loading**2 + 1e-3) + counts * np.outer(loading, loading)
    effect = np.outer(np.linalg.solve(system, sums @ loading), loading)
    return (effect + effect.T).astype(np.float32)


def membership(codes: np.ndarray, count: int | None = None) -> np.ndarray:
    """Items by clusters, 1 where the item belongs. A code of −1 belongs nowhere."""
    return (codes[:, None] == np.arange(count or codes.max() + 1)).astype(np.float32)


def jaccard(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Items in both over items in either, for each two columns of two membership matrices."""
    both = first.T.astype(float) @ second
    return both / np.maximum(first.sum(axis=0)[:, None] + second.sum(axis=0) - both, 1)
