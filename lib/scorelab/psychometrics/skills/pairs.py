"""The polychoric correlation of every two items that anybody took together, with replicates.

An item's score is a step function of a normal variable. Written in Hermite polynomials with
coefficients c, two scores have the covariance Σ c₁ₘ·c₂ₘ·ρᵐ (Mehler's formula). So the ρ that gives
their observed Pearson correlation is the root of a polynomial, whatever the number of points.
"""

from collections.abc import Iterator, Sequence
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
    standard = hermite / np.sqrt(np.maximum(variance, 1e-12))[:, :, None]
    shown = standard[0, :, 0] ** 2

    i, j, people, pearson, moves = _pearson(blocks, shares @ points, fold, sampling.w)
    terms = (standard[0, i] * standard[0, j]).T
    correlation, near, slope = _solve(terms, pearson, people * shown[i] * shown[j])

    # A fold moves a correlation through Pearson's, and through both items' thresholds.
    moves *= np.float32(inflation)
    powers = np.cumprod(np.broadcast_to(near[:, None], (len(i), DEGREE)), axis=1, dtype=np.float32)
    change = (standard[1:] - standard[0]).reshape(len(moved), -1).T.astype(np.float32, order="C")
    for own, other in (i, j), (j, i):
        columns = own[:, None] * DEGREE + np.arange(DEGREE, dtype=np.int32)
        values = standard[0].astype(np.float32)[other] * powers
        entries = values.ravel(), columns.ravel(), np.arange(len(i) + 1, dtype=np.int32) * DEGREE
        moves -= csr_array(entries, (len(i), len(change))) @ change
    replicates = np.vstack([np.zeros(len(i), np.float32), moves.T]) / slope.astype(np.float32)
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
        for score in range(width):
            counts[:, columns, score] += by_fold @ (scores == score)
    return counts


def _pearson(blocks: Sequence[Block], mean: Array, fold: Array, w: Array) -> tuple[Array, ...]:
    """The pairs whose scores both vary among their own people; those people; their Pearson
    correlation; and pairs by folds, how each fold moves it."""
    occurs = np.zeros((len(mean), len(mean)), dtype=bool)
    for _, columns, _ in blocks:
        occurs[np.ix_(columns, columns)] = True
    first, second = np.nonzero(np.triu(occurs, 1))
    place = np.full(occurs.shape, -1, np.int32)
    place[first, second] = np.arange(len(first))

    def sums(fold: Array) -> Iterator[tuple[Array, list[Array]]]:
        """Each block's pairs, and by fold their sums of 1, x, y, x², y² and xy."""
        for rows, columns, scores in blocks:
            order, inside = np.argsort(fold[rows], kind="stable"), place[np.ix_(columns, columns)]
            ends = np.bincount(fold[rows], minlength=fold.max() + 1).cumsum()[:-1]
            x = np.subtract(scores[order], mean[columns], dtype=np.float32)
            gaps, weight = np.isnan(x), w[rows[order], None].astype(np.float32)
            x[gaps], (i, j) = 0, np.nonzero(inside >= 0)
            # Without gaps, one column says who took every item.
            given, a, b = (~gaps, i, j) if gaps.any() else (~gaps[:, :1], 0 * i, 0 * j)
            given, weighted = given.astype(np.float32), x * weight
            factors = (
                (given * weight, given),
                (weighted, given),
                (weighted * x, given),
                (weighted, x),
            )
            n, one, two, both = (_products(*pair, ends) for pair in factors)
            yield inside[i, j], [n[a, b], one[i, b], one[j, a], two[i, b], two[j, a], both[i, j]]

    totals = np.zeros((6, len(first)))
    for at, parts in sums(0 * fold):
        totals[:, at] += np.array(parts)[..., 0]
    people = np.maximum(totals[0], 1e-9)
    x, y, xx, yy, xy = totals[1:] / people
    kept = (xx - x**2 > 1e-4 * xx + 1e-9) & (yy - y**2 > 1e-4 * yy + 1e-9)
    of_x, of_y = (1 / np.where(kept, variance, 1) for variance in (xx - x**2, yy - y**2))
    both = np.sqrt(of_x * of_y)
    r = (xy - x * y) * both
    # A person's influence is uv − r·(u² + v²)/2, with u and v their standardised scores.
    constant = x * y * both - r / 2 * (x**2 * of_x + y**2 * of_y)
    linear = r * x * of_x - y * both, r * y * of_y - x * both
    gradient = np.array([constant, *linear, -r / 2 * of_x, -r / 2 * of_y, both]) / people
    gradient, moves = gradient.astype(np.float32), np.zeros((len(r), fold.max() + 1), np.float32)
    for at, parts in sums(fold):
        moves[at] += sum(
            part * by[:, None] for part, by in zip(parts, gradient[:, at], strict=True)
        )
    pairs = first.astype(np.int32), second.astype(np.int32), people, r, moves
    return tuple(values[kept] for values in pairs)


def _products(left: Array, right: Array, ends: Array) -> Array:
    """left′·right for each run of rows, along the last axis."""
    runs = zip([0, *ends.tolist()], [*ends.tolist(), len(left)], strict=True)
    return np.array([left[a:b].T @ right[a:b] for a, b in runs]).transpose(1, 2, 0).copy()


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


def _solve(terms: Array, pearson: Array, information: Array) -> tuple[Array, Array, Array]:
    """Each correlation; where its series was expanded; and the slope there.

    A pair of few people has a root far off, or none. Newton's last step therefore starts from a
    root that is shrunk toward the median, and so is nearly unbiased at any number of people.
    """
    terms, rough = np.ascontiguousarray(terms), pearson / terms[0]
    usual = np.clip(np.median(rough), -0.5, 0.5) if len(rough) else 0
    trust = information / (information + PRIOR_SD**-2)
    root = np.clip(rough, -0.7, 0.7)
    for _ in range(4):
        near = np.clip(usual + trust * (root - usual), -LARGEST, LARGEST)
        value, slope = _series(terms, near)
        slope = np.maximum(slope, terms[0] / 4)
        root = near + (pearson - value) / slope
    # Only noise may take a root past 1: to cut that off would bias the pairs of very few people.
    limit = np.maximum(1, 3 / np.sqrt(information + 1e-9))
    return np.clip(root, -limit, limit), near, slope
