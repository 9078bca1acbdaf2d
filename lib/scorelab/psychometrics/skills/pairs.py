"""The polychoric correlation of every two items that anybody took together, with replicates.

An item's score is a step function of a normal variable. Written in Hermite polynomials with
coefficients c, two scores have the covariance Σ c₁ₘ·c₂ₘ·ρᵐ (Mehler's formula). So the ρ that gives
the observed covariance is the root of a polynomial, whatever the number of points.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array
from scipy.special import ndtri

from scorelab.psychometrics.irt.curves import Array
from scorelab.psychometrics.sampling import Sampling
from scorelab.psychometrics.skills.answers import Block

FOLDS = 40
DEGREE = 16
LARGEST = 0.95  # the series is not followed further than this correlation
PRIOR_SD = 0.2  # of correlations about their median, which decides only where a series is expanded
ORDINARY = 0.4  # a score that shows less of its normal variable than this has noisy correlations


@dataclass(frozen=True)
class ItemPairs:
    """The items `first` and `second` of each pair, its weighted `people`, and its `correlation`.

    `shares` is items by scores, and `takers` is the weighted number who took each item. `hermite`
    (items by degrees) and `variance` describe the items' scores. A leading axis holds replicates:
    the estimate, then as each fold of the sampling units moves it. See `standard_error`.
    """

    first: Array
    second: Array
    people: Array
    correlation: Array
    weight: Array
    takers: Array
    shares: Array
    hermite: Array
    variance: Array

    def matrix(self, values: Array) -> csr_array:
        """The pairs' `values` as a symmetric matrix of items."""
        upper = csr_array((values, (self.first, self.second)), (len(self.takers),) * 2)
        return upper + upper.T

    def covariance(self, correlation: Array, first: Array, second: Array) -> Array:
        """Replicates of the covariance of these items' scores, at these correlations."""
        terms = self.hermite[:, first] * self.hermite[:, second]
        return _series(np.moveaxis(terms, -1, 0), np.clip(correlation, -1, 1))[0]


def standard_error(replicates: Array) -> Array:
    """Of the estimate in the first row. The others' squared distances add up to its variance."""
    return np.linalg.norm(replicates[1:] - replicates[0], axis=0)


def deal(sampling: Sampling) -> tuple[Array, float]:
    """Each person's fold, and the factor on a fold's influence that makes it a replicate."""
    fold = sampling.folds(FOLDS, np.random.default_rng(0))
    return fold, float(np.sqrt(1 + 1 / max(min(fold.max(), sampling.df), 1)))


def item_pairs(blocks: Sequence[Block], items: int, sampling: Sampling) -> ItemPairs:
    """From blocks of people, which hold NaN where an item was not given."""
    fold, inflation = deal(sampling)
    counts = _score_counts(blocks, items, fold, sampling.w)
    takers = counts.sum(axis=(0, 2))
    shares = counts.sum(axis=0) / np.maximum(takers, 1e-9)[:, None]
    surplus = counts - counts.sum(axis=2, keepdims=True) * shares
    moved = shares + inflation * surplus / np.maximum(takers, 1e-9)[:, None]
    replicated, points = np.vstack([[shares], moved]), np.arange(shares.shape[1])
    hermite, variance = _hermite(replicated), replicated @ points**2 - (replicated @ points) ** 2
    shown = hermite[0, :, 0] ** 2 / np.maximum(variance[0], 1e-12)

    i, j, together, products = _pair_sums(blocks, shares @ points, shown > 1e-6, fold, sampling.w)
    people = together.sum(axis=1, dtype=float)
    covariance = products.sum(axis=1, dtype=float) / people
    terms = (hermite[0, i] * hermite[0, j]).T
    correlation, near, slope = _solve(terms, covariance, people * shown[i] * shown[j])

    # A fold moves a correlation through the covariance, and through both items' thresholds.
    products -= together * covariance[:, None].astype(np.float32)
    products *= (inflation / people)[:, None].astype(np.float32)
    powers = np.cumprod(np.broadcast_to(near[:, None], (len(i), DEGREE)), axis=1, dtype=np.float32)
    change = (hermite[1:] - hermite[0]).reshape(len(moved), -1).T.astype(np.float32, order="C")
    for own, other in (i, j), (j, i):
        columns = own[:, None] * DEGREE + np.arange(DEGREE, dtype=np.int32)
        values = hermite[0].astype(np.float32)[other] * powers
        entries = values.ravel(), columns.ravel(), np.arange(len(i) + 1, dtype=np.int32) * DEGREE
        products -= csr_array(entries, (len(i), len(change))) @ change
    replicates = np.vstack([np.zeros(len(i), np.float32), products.T]) / slope.astype(np.float32)
    replicates += correlation.astype(np.float32)
    clarity = np.minimum(shown / ORDINARY, 1)
    weight = people * clarity[i] * clarity[j]
    return ItemPairs(i, j, people, replicates, weight, takers, shares, hermite, variance)


def _score_counts(blocks: Sequence[Block], items: int, fold: Array, w: Array) -> Array:
    """Folds by items by scores: the weight of the people who earned each."""
    width = max(int(np.nanmax(scores, initial=1)) for _, _, scores in blocks) + 1
    counts = np.zeros((fold.max() + 1, items, width))
    for rows, columns, scores in blocks:
        entries = w[rows].astype(np.float32), (fold[rows], np.arange(len(rows)))
        by_fold = csr_array(entries, (len(counts), len(rows)))
        tops = np.nanmax(scores, axis=0, initial=0)
        for score in range(int(tops.max(initial=0)) + 1):
            reached = scores if (tops >= score).all() else scores[:, tops >= score]
            counts[:, columns[tops >= score], score] += by_fold @ (reached == score)
    return counts


def _pair_sums(
    blocks: Sequence[Block], mean: Array, varies: Array, fold: Array, w: Array
) -> tuple[Array, ...]:
    """The pairs that occur; and pairs by folds, their people and products of centred scores."""
    occurs = np.zeros((len(mean), len(mean)), dtype=bool)
    for _, columns, _ in blocks:
        occurs[np.ix_(columns, columns)] = True
    first, second = np.nonzero(np.triu(occurs & np.outer(varies, varies), 1))
    place = np.full(occurs.shape, -1, np.int32)
    place[first, second] = np.arange(len(first))
    together, products = np.zeros((2, len(first), fold.max() + 1), np.float32)
    for rows, columns, scores in blocks:
        order, inside = np.argsort(fold[rows], kind="stable"), place[np.ix_(columns, columns)]
        ends = np.bincount(fold[rows], minlength=products.shape[1]).cumsum()[:-1]
        root, wanted = np.sqrt(w[rows[order], None], dtype=np.float32), np.flatnonzero(inside >= 0)
        centred = np.subtract(scores[order], mean[columns], dtype=np.float32) * root
        gaps, at = np.isnan(centred), inside.ravel()[wanted]
        centred[gaps] = 0
        products[at] += np.transpose([(x.T @ x).take(wanted) for x in np.split(centred, ends)])
        if gaps.any():
            given = np.split(~gaps * root, ends)
            together[at] += np.transpose([(x.T @ x).take(wanted) for x in given])
        else:
            together[at] += np.bincount(fold[rows], w[rows], products.shape[1]).astype(np.float32)
    seen = together.any(axis=1)
    return (
        first[seen].astype(np.int32),
        second[seen].astype(np.int32),
        together[seen],
        products[seen],
    )


def _hermite(shares: Array) -> Array:
    """The scores' coefficients on the orthonormal Hermite polynomials, from degree 1."""
    threshold = np.clip(ndtri(np.clip(shares.cumsum(axis=-1)[..., :-1], 0, 1)), -9, 9)
    before, term = 0.0, np.exp(-(threshold**2) / 2) / np.sqrt(2 * np.pi)
    coefficients = []
    for m in range(1, DEGREE + 1):
        coefficients.append(term.sum(axis=-1) / np.sqrt(m))
        before, term = term, (threshold * term - np.sqrt(m - 1) * before) / np.sqrt(m)
    return np.stack(coefficients, axis=-1)


def _series(terms: Array, rho: Array) -> tuple[Array, Array]:
    """Σ termsₘ·ρᵐ from degree 1, and its derivative."""
    value = slope = np.zeros_like(rho)
    for term in terms[::-1]:
        value, slope = value * rho + term, slope * rho + value
    return value * rho, slope * rho + value


def _solve(terms: Array, covariance: Array, information: Array) -> tuple[Array, Array, Array]:
    """Each correlation; where its series was expanded; and the slope there.

    A pair of few people has a root far off, or none. Newton's last step therefore starts from a
    root that is shrunk toward the median, and so is nearly unbiased at any number of people.
    """
    terms, rough = np.ascontiguousarray(terms), covariance / terms[0]
    usual = np.clip(np.median(rough), -0.5, 0.5) if len(rough) else 0
    trust = information / (information + PRIOR_SD**-2)
    root = np.clip(rough, -0.7, 0.7)
    for _ in range(4):
        near = np.clip(usual + trust * (root - usual), -LARGEST, LARGEST)
        value, slope = _series(terms, near)
        slope = np.maximum(slope, terms[0] / 4)
        root = near + (covariance - value) / slope
    return root, near, slope
