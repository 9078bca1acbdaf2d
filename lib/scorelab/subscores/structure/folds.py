"""Item-pair sums for random folds of the people, and the contrasts that they give.

A training sample or a bootstrap sample is then a weighted sum of a few small matrices, and no
resampling step touches the responses again.

A one-trait model gives each person a posterior for θ. With Pᵢ(θ) an item's expected score, the
conditional correlation is

    cᵢⱼ = mean over people of E[(xᵢ − Pᵢ(θ))(xⱼ − Pⱼ(θ)) | answers] / (σᵢ σⱼ)

Under one trait it is 0 on any form. Conditioning on a total score would bias it, by an amount that
differs between forms.

A contrast is the mean c within parts, less that between them. With items that correlate r and
traits that correlate ρ, it is about (1 − ρ)·r / (1 − r). So the practical size of 0.015 stands for
ρ = .9 at slopes near 1, and for a higher ρ with better items.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

from scorelab.psychometrics.sampling import Sampling
from scorelab.psychometrics.scores import Scores
from scorelab.reporting import Block
from scorelab.subscores.sample.data_sets import DataSet, data_set
from scorelab.subscores.steps import Step, step
from scorelab.subscores.structure.trait import Trait, one_trait
from scorelab.subscores.tables import corner

FOLDS = 40
PRACTICAL = 0.015  # the least contrast that counts


@dataclass(frozen=True, repr=False, eq=False)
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

    def resamples(self, count: int, seed: int = 0) -> np.ndarray:
        """Bootstrap samples of the folds: how many times each is drawn, one row a sample."""
        return Sampling(len(self)).multipliers(count, seed).T.astype(float)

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
    usable, direction = ~data.same_passage, _direction(data, products.sum(axis=0), trait.slope)
    scale = direction / residual_sd
    conditional *= (usable * np.outer(scale, scale)).astype(np.float32)
    strength = np.abs(trait.points_per_sd) / residual_sd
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


def tally(folds: Folds, codes: np.ndarray, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
    """Conditional sums and their counts in the folds `rows`: 2 by folds by `within_and_between`."""
    member = with_unplaced(codes)
    parts = folds.conditional[rows], folds.counts[rows] * folds.usable
    return within_and_between(np.array([member.T @ part @ member for part in parts], dtype=float))


def with_unplaced(codes: np.ndarray) -> np.ndarray:
    """The membership matrix, with a last column for the items that are in no part."""
    return np.column_stack([membership(codes), codes < 0])


def within_and_between(blocks: np.ndarray) -> np.ndarray:
    """From sums for each two columns of `with_unplaced` to a row for each part, and one for all.

    A row holds the sum within the part, and that between it and the rest of the test.
    """
    within = np.einsum("...kk->...k", blocks)[..., :-1]
    parts = np.stack([within, blocks[..., :-1, :].sum(axis=-1) - within], axis=-1)
    inside, placed = within.sum(axis=-1), blocks[..., :-1, :-1].sum(axis=(-2, -1))
    return np.concatenate([parts, np.stack([inside, placed - inside], -1)[..., None, :]], axis=-2)


def estimate(tallies: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's contrast, and its standard error from the spread over folds.

    Folds are independent, so the error allows for whatever ties one person's items, or one
    cluster's people, together. Both are NaN where there are no pairs to compare.
    """
    sums, counts = tallies
    totals = counts.sum(axis=0)
    totals = np.where(totals > 1e-6, totals, np.nan)
    means = sums.sum(axis=0) / totals
    return means @ [1, -1], standard_error((sums - counts * means) / totals @ [1, -1])


def standard_error(influence: np.ndarray) -> np.ndarray:
    """From each fold's influence on the estimates."""
    return np.sqrt(len(influence)) * influence.std(axis=0, ddof=1)
