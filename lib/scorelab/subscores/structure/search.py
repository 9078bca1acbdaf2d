"""The search for clusters in conditional correlations, and its test on held-out people.

The model is cᵢⱼ = uᵢ·uⱼ·B[cluster of i, cluster of j], with u the items' loadings and each pair
weighted by its number of people. Pairs that nobody took together, and pairs from one passage, have
no weight: no imputed number reaches these clusters. Many samples are searched side by side, so
arrays here have an axis for the sample. `pairs` stacks the sums of conditional products, their
counts, and both again as weighted by the items' loadings.

Starts come from the leading eigenvectors, and EM improves them. The number of clusters is that with
the best log evidence, in which K clusters of J items cost J·ln K − ln K!.
"""

from dataclasses import replace

import numpy as np
from scipy.linalg import eigh, qr
from scipy.special import gammaln

from scorelab.memo import remembered
from scorelab.psychometrics.scores import Scores
from scorelab.reporting import Block
from scorelab.subscores.sample.data_sets import DataSet
from scorelab.subscores.steps import Step, step
from scorelab.subscores.structure import contrasts
from scorelab.subscores.structure.contrasts import PRACTICAL, Contrast, artefacts, estimate, tally
from scorelab.subscores.structure.residuals import Folds, fold_sums, jaccard, membership

MIN_ITEMS = 3
MAX_CLUSTERS = 20
PATIENCE = 2  # larger numbers of clusters to try after the best so far
CYCLES, DAMPING = 12, 0.3
PAIRS_AT_ONCE = 500_000  # over all samples, to bound memory
HELD_OUT, ROUNDS = 10, 2  # each tenth of the folds is held out in turn, and all is done twice
YARDSTICK_ITEMS, YARDSTICK_CORRELATION, YARDSTICK_SIGNAL = 10, 0.8, 2.0


class Confirmation(Step):
    """The held-out contrast, with each training sample's partition and the folds that test it.

    `clusters` is the number of clusters in the whole sample, or 1 if they are not confirmed.
    """

    data: DataSet
    contrast: Contrast
    clusters: int
    partitions: np.ndarray
    held_out: np.ndarray

    def view(self) -> Block:
        return self.data.judged(f"Tested in held-out people. {self.contrast.shown.text}")


@step
def confirm(
    folds: Folds | Scores | DataSet, clusters: int | None = None, seed: int = 0
) -> Confirmation:
    """Cross-validate the search for clusters, and see that no artefact explains what it finds.

    `clusters` fixes their number.

    >>> from scorelab.subscores.simulation import example
    >>> found = confirm(example())
    >>> found.clusters, found.contrast.verdict
    (2, 'confirmed')
    """
    folds = folds if isinstance(folds, Folds) else fold_sums(folds, seed=seed)
    folds.data.refuse_over("clusters", clusters, min(len(folds.loading), MAX_CLUSTERS))
    rng, tenths = np.random.default_rng([seed, 1]), np.arange(min(HELD_OUT, len(folds)))[:, None]
    held_out = np.vstack([rng.permutation(len(folds)) % HELD_OUT == tenths for _ in range(ROUNDS)])
    count = None if clusters is None else max(clusters, 2)
    found = search(folds, np.vstack([~held_out, np.ones(len(folds))]), count)
    partitions, codes = np.array([_without_pairs(codes) for codes in found[:-1]]), found[-1]
    contrast = held_out_contrasts(folds, partitions, held_out)[-1]
    if contrast.real:
        codes = consolidate(folds, codes) if contrast.confirmed and not count else codes
        contrast = replace(contrast, artefact=artefacts(folds, codes)[-1])
    confirmed = int(codes.max()) + 1 if contrast.confirmed else 1
    return Confirmation(folds.data, contrast, confirmed, partitions, held_out)


def _without_pairs(codes: np.ndarray) -> np.ndarray:
    """Where the search finds nothing better it may return two items as a cluster. They are none."""
    counted = np.bincount(codes) >= MIN_ITEMS
    return np.where(counted, np.cumsum(counted) - 1, -1)[codes]


def held_out_contrasts(
    folds: Folds, partitions: np.ndarray, held_out: np.ndarray, like: np.ndarray | None = None
) -> list[Contrast]:
    """Test each fold on the partitions that were found without it; the last contrast is of all.

    Each cluster in `like` is judged by the most similar one of each partition. Two folds' results
    are tied, since each helped to find the other's partition. So the variance is doubled, which
    with the bar of 3 keeps pure noise out in simulation.
    """
    wanted = np.zeros((len(folds.loading), 0)) if like is None else membership(like)
    tallies = np.zeros((2, len(folds), wanted.shape[1] + 1, 2))
    for codes, rows in zip(partitions, held_out, strict=True):
        if codes.max() > 0:
            counterparts = jaccard(wanted, membership(codes)).argmax(axis=1)
            tallies[:, rows] += tally(folds, codes, rows)[:, :, [*counterparts, -1]]
    values, errors = estimate(tallies)
    return contrasts.as_contrasts(folds, values, 2**0.5 * errors, _enough_people(folds), PRACTICAL)


def consolidate(folds: Folds, codes: np.ndarray) -> np.ndarray:
    """Join any two clusters that, taken by themselves, measure one trait.

    A skill that stands far apart has a difficulty factor of its own, which conditioning on overall
    ability leaves in, and the search then splits it. So clusters that correlate positively are
    tested again, conditional on the ability that those two measure.
    """
    while codes.max() > 1:
        member = membership(codes)
        sums, counts = (member.T @ part @ member for part in folds.whole)
        means = sums / (counts + 1e-6)
        for first, second in sorted(np.argwhere(np.triu(means, 1) > 0), key=lambda p: -means[*p]):
            side = np.select([codes == first, codes == second], [0, 1], -1)
            if not _differ(folds.data, tuple(side)):
                joined = np.where(codes == second, first, codes)
                codes = joined - (joined > second)
                break
        else:
            break
    return codes


@remembered
def _differ(data: DataSet, sides: tuple[int, ...]) -> bool:
    """The split was chosen on these people, and in pure noise the best one reaches √items SEs."""
    side = np.array(sides)
    both = data.without(side < 0)
    contrast = contrasts.part_contrasts(fold_sums(both), side[side >= 0])[-1]
    return not contrast.value < max(PRACTICAL, np.sqrt(len(both.items)) * contrast.se)


def _enough_people(folds: Folds) -> bool:
    """Would these people reveal clusters of 10 items whose traits correlate .8?

    With r the mean correlation between items, such clusters have a contrast of about
    0.2·r / (1 − r) and an eigenvalue of 10 times that. The search finds them reliably once this
    is twice √(items / people a pair), the scale of the eigenvalues of noise.
    """
    scale, counts = folds.direction / folds.data.moments[1], folds.whole[1]
    people = max(counts.sum(), 1)
    r = min(scale @ (folds.products.sum(axis=0) * folds.usable) @ scale / people, 0.9)
    size = max(MIN_ITEMS, min(YARDSTICK_ITEMS, len(scale) // 2))
    signal = size * (1 - YARDSTICK_CORRELATION) * r / (1 - r)
    noise = np.sqrt(len(scale) * folds.design_effect / (people / counts.size))
    return bool(signal >= YARDSTICK_SIGNAL * noise)


def search(
    folds: Folds,
    multipliers: np.ndarray | None = None,
    clusters: int | None = None,
    start: np.ndarray | None = None,
    *,
    near: bool = False,
) -> np.ndarray:
    """Each item's cluster (0, 1, ...), for each row of `multipliers` of the folds or else for all.

    Unless `clusters` fixes their number, the partition is the likeliest among those whose clusters,
    two or more, all have three items and differ by a contrast of practical size. `start` is a
    further partition to improve on, whose −1s are left out; with `near`, only about its number of
    clusters is tried.
    """
    rows = np.ones((1, len(folds))) if multipliers is None else multipliers
    kept = np.ones(len(folds.loading), dtype=bool) if start is None else start >= 0
    least, most = 2, max(2, min(MAX_CLUSTERS, int(kept.sum()) // MIN_ITEMS))
    if clusters:
        least = most = clusters
    elif near and start is not None:
        least, most = np.clip([start.max(), start.max() + 2], least, most)
    loading = np.outer(folds.loading[kept], folds.loading[kept]).astype(np.float32)
    usable = folds.conditional, folds.counts * folds.usable
    by_fold = [each.compress(kept, axis=1).compress(kept, axis=2) for each in usable]
    codes, found = np.full((len(rows), len(kept)), -1), []
    for part in np.array_split(rows, min(len(rows), 1 + len(rows) * loading.size // PAIRS_AT_ONCE)):
        drawn = (part / folds.design_effect).astype(np.float32)
        sums, counts = (np.tensordot(drawn, each, 1) for each in by_fold)
        pairs = sums, counts, sums * loading, counts * loading**2
        leading = _leading(sums * np.sqrt(loading / np.maximum(counts, 1)), most - 1)
        first = None if start is None else np.tile(start[kept], (len(part), 1))
        found.append(_best(pairs, leading, least, bool(clusters), first))
    codes[:, kept] = [np.unique(row, return_inverse=True)[1] for row in np.vstack(found)]
    return codes[0] if multipliers is None else codes


def _best(
    pairs: tuple, coordinates: np.ndarray, least: int, fixed: bool, start: np.ndarray | None
) -> np.ndarray:
    """Try more and more clusters, and merge those that turn out too small or too alike."""
    size, items, dimensions = coordinates.shape
    best, best_score = np.zeros((size, items), dtype=int), np.full(size, -np.inf)
    live = np.arange(size)

    def attempt(rows: np.ndarray, codes: np.ndarray) -> None:
        for k in range(codes.max() + 1, 1, -1):
            sums, counts, *weighted = pairs if len(rows) == size else (p[rows] for p in pairs)
            member, score = _improve(_member(codes, k), *weighted)
            smallest = member.sum(axis=2).min(axis=1, keepdims=True)
            codes = np.where(smallest > 0, member.argmax(axis=1), codes)
            separation = _separation(_member(codes, k), sums, counts).reshape(len(rows), -1)
            distinct = (separation.min(axis=1) >= PRACTICAL) | fixed
            score -= 1e9 * ~distinct
            better = score > best_score[rows]
            best[rows[better]], best_score[rows[better]] = codes[better], score[better]
            if distinct.all():
                return
            first, second = np.divmod(separation.argmin(axis=1)[:, None], k)
            codes = np.where(codes == first, second, codes)
            rows, codes = rows[~distinct], (codes - (codes > first))[~distinct]

    if start is not None:
        attempt(live, start)
    for k in range(least, dimensions + 2):
        attempt(live, _spectral(coordinates[live, :, : k - 1]))
        live = live[k < best[live].max(axis=1) + 1 + PATIENCE]
        if not len(live):
            break
    return best


def _member(codes: np.ndarray, k: int) -> np.ndarray:
    """Samples by clusters by items, since NumPy reduces along a short last axis slowly."""
    return (codes[:, None, :] == np.arange(k)[:, None]).astype(np.float32)


def _leading(matrices: np.ndarray, count: int) -> np.ndarray:
    """Each item's coordinates on the leading eigenvectors."""
    largest = matrices.shape[1] - count, matrices.shape[1] - 1
    pairs = [eigh(matrix, subset_by_index=largest, check_finite=False) for matrix in matrices]
    return np.array([v * np.sqrt(np.maximum(values, 1e-6)) for values, v in pairs])[:, :, ::-1]


def _spectral(coordinates: np.ndarray) -> np.ndarray:
    """A first partition, around the items that point furthest apart (a pivoted QR)."""
    k, rows = coordinates.shape[2] + 1, np.arange(len(coordinates))[:, None]
    length = np.linalg.norm(coordinates, axis=2, keepdims=True)
    directions = coordinates / (length + 0.2 * length.mean(axis=1, keepdims=True) + 1e-12)
    points = np.concatenate([directions, np.full_like(length, 0.8 / np.sqrt(k - 1))], axis=2)
    pivots = np.array([qr(own.T, mode="r", pivoting=True)[1][:k] for own in points])
    left, _, right = np.linalg.svd(points[rows, pivots].mT)
    codes = (points @ left @ right).argmax(axis=2)
    codes[rows, pivots] = np.arange(k)
    return codes


def _improve(
    member: np.ndarray, evidence: np.ndarray, weight: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """EM, with each item shared among the clusters by their likelihood; then the likeliest.

    Returns the partition and its log evidence, in which every item's label has to be paid for.
    """
    k, items = member.shape[1:]
    for _ in range(CYCLES):
        pull, mass = member @ evidence, member @ weight
        means = _block_model(pull @ member.mT, mass @ member.mT)[0]
        fit = means @ pull - means**2 @ mass / 2
        shares = np.exp(np.maximum(fit - fit.max(axis=1, keepdims=True), -30))
        change = shares / shares.sum(axis=1, keepdims=True) - member
        member = member + (1 - DAMPING) * change
        if np.abs(change).max() < 0.1:
            break
    member = _member(fit.argmax(axis=1), k)
    total, mass = (member @ part @ member.mT for part in (evidence, weight))
    return member, _block_model(total, mass)[1] - items * np.log(k) + gammaln(k + 1)


def _block_model(total: np.ndarray, mass: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """B, shrunk toward one value within clusters and one between them, and its log evidence.

    The blocks may depart from those two as far as the data show (empirical Bayes). So a small
    sample does not pay for K² parameters, which would hide all but the coarsest clusters.
    """

    def over_blocks(values: np.ndarray) -> np.ndarray:
        return values.sum(axis=(1, 2), keepdims=True)

    k, mass = total.shape[1], mass + 1e-6
    within = np.eye(k, dtype=np.float32)
    common = sum(s * over_blocks(total * s) / over_blocks(mass * s) for s in (within, 1 - within))
    departure = total / mass - common
    excess = np.maximum(over_blocks(mass * departure**2) - k * (k - 1), 0)
    ratio = excess / over_blocks(mass) * mass / (1 + within)  # of a block's variance to its noise
    kept = ratio / (1 + ratio)
    gain = mass * (common**2 + kept * departure**2) - (1 + within) * np.log1p(ratio)
    return common + kept * departure, gain.sum(axis=(1, 2), dtype=float) / 4


def _separation(member: np.ndarray, sums: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """For each two clusters, the mean conditional correlation within them less that between.

    A cluster of under three items, or mostly from one passage, is not separate from any.
    """
    k, sizes = member.shape[1], member.sum(axis=2)
    means = member @ sums @ member.mT / (member @ counts @ member.mT + 1e-6)
    within = np.einsum("skk->sk", means)
    pairs = (member @ np.sign(counts) * member).sum(axis=2)
    small = (sizes < MIN_ITEMS) | (pairs < sizes * (sizes - 1) / 3)
    separation = (within[:, :, None] + within[:, None]) / 2 - means - 10 * small[:, :, None]
    return np.where(np.eye(k, dtype=bool), np.inf, separation)
