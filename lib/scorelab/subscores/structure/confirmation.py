"""Is the structure real? Clusters are found on most of the people and tested on the others."""

from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from scorelab.errors import InputError
from scorelab.psychometrics.scores import Scores
from scorelab.reporting import Block, Result, number, say
from scorelab.subscores.sample.data_sets import DataSet
from scorelab.subscores.steps import Step, step
from scorelab.subscores.structure.artefacts import EXPLANATIONS, artefacts
from scorelab.subscores.structure.folds import (
    PRACTICAL,
    Folds,
    estimate,
    fold_sums,
    jaccard,
    membership,
    tally,
    with_unplaced,
    within_and_between,
)
from scorelab.subscores.structure.search import MAX_CLUSTERS, MIN_ITEMS, search

HELD_OUT, ROUNDS = 10, 2  # each tenth of the folds is held out in turn, and all is done twice
BEYOND_NOISE = 3.0  # standard errors
YARDSTICK_ITEMS, YARDSTICK_CORRELATION, YARDSTICK_SIGNAL = 10, 0.8, 2.0


class Structure(StrEnum):
    """What a contrast says of a split."""

    CONFIRMED = "confirmed"
    WEAK = "real but weak"
    NONE = "no structure"
    EXPLAINED = "explained"
    FEW_PEOPLE = "too few people to tell"
    FEW_CLUSTERS = "too few clusters to tell"
    FEW_ITEMS = "too few separate items to tell"


@dataclass(frozen=True, repr=False, eq=False)
class Contrast(Result):
    """The mean conditional correlation within clusters, less that between.

    `se` is NaN if the people lie in too few clusters, and `bar` is how many standard errors count
    as beyond noise. `enough_people` says whether the sample is large enough for a small value to
    count as evidence against a structure. `artefact` names what explains the value, if not skills,
    and `practical` is the least value that counts.
    """

    value: float
    se: float
    bar: float = BEYOND_NOISE
    enough_people: bool = True
    practical: float = PRACTICAL
    artefact: str = ""

    @property
    def needed(self) -> float:
        return float(np.maximum(self.practical, self.bar * self.se))

    @property
    def real(self) -> bool:
        """Beyond noise and no artefact, whatever its size."""
        return self.value >= self.bar * self.se and not self.artefact

    @property
    def confirmed(self) -> bool:
        return self.outcome is Structure.CONFIRMED

    @property
    def undecided(self) -> bool:
        return self.outcome in (Structure.FEW_PEOPLE, Structure.FEW_CLUSTERS)

    @property
    def borderline(self) -> bool:
        """Another sample, or another seed, could well fall on the other side."""
        return bool(abs(self.value - self.needed) < 0.75 * self.se) and not self.artefact

    @property
    def outcome(self) -> Structure:
        if np.isnan(self.value):
            return Structure.FEW_ITEMS
        if np.isnan(self.se):
            return Structure.FEW_CLUSTERS
        if self.artefact:
            return Structure.EXPLAINED
        if self.value >= self.needed:
            return Structure.CONFIRMED
        if not self.enough_people or self.value >= self.practical:
            return Structure.FEW_PEOPLE
        return Structure.WEAK if self.real else Structure.NONE

    @property
    def verdict(self) -> str:
        """The outcome in words."""
        if self.outcome is Structure.EXPLAINED:
            return f"explained by {EXPLANATIONS[self.artefact]}"
        return self.outcome.value

    def view(self) -> Block:
        if np.isnan(self.se):
            return say(f"The contrast cannot be tested: there are {self.verdict}.")
        close = ", but borderline" if self.borderline else ""
        return say(
            f"The contrast is {number(self.value, 4)} (standard error {self.se:.4f}), where "
            f"{self.needed:.4f} is needed. Verdict: {self.verdict}{close}."
        )


@dataclass(frozen=True, repr=False, eq=False)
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
    contrast = _held_out(folds, partitions, held_out)[-1]
    if contrast.real:
        codes = consolidate(folds, codes) if contrast.confirmed and not count else codes
        contrast = replace(contrast, artefact=artefacts(folds, codes)[-1])
    confirmed = int(codes.max()) + 1 if contrast.confirmed else 1
    return Confirmation(folds.data, contrast, confirmed, partitions, held_out)


def declared_contrast(folds: Folds, codes: ArrayLike) -> Contrast:
    """The contrast of a partition fixed in advance, which can use all of the people.

    `codes` gives each item's part: any labels, with −1 or NaN for none.
    """
    labels = pd.Series(np.ravel(codes))
    if len(labels) != len(folds.loading):
        raise InputError(f"Give a part for each of the {len(folds.loading)} items.")
    parts = pd.factorize(labels.mask(labels == -1))[0]
    contrast = part_contrasts(folds, parts)[-1]
    cause = artefacts(folds, parts, contrast.practical, declared=True)[-1] if contrast.real else ""
    return replace(contrast, artefact=cause)


def part_contrasts(
    folds: Folds, codes: np.ndarray, found: Confirmation | None = None
) -> list[Contrast]:
    """Each part against the rest of the test, and lastly all of them, whatever the cause.

    Clusters that were `found` in the data are judged on held-out people. Overall ability is mostly
    the longest part's, so conditioning on it takes more out of the contrast of unequal parts than
    of equal ones. For declared parts the practical size falls by as much, down to a half.
    """
    if found is not None:
        return _held_out(folds, found.partitions, found.held_out, codes)
    member = with_unplaced(codes)
    counts, same = member.T @ folds.whole[1] @ member, np.eye(member.shape[1])
    effect = np.linalg.lstsq(np.diag(counts.sum(axis=1)) + counts, np.diag(counts))[0]
    left, totals = map(within_and_between, [(same - effect - effect[:, None]) * counts, counts])
    practical = PRACTICAL * np.clip(left / np.maximum(totals, 1e-6) @ [1, -1], 0.5, 1)
    values, errors = estimate(tally(folds, codes))
    telling = (values + 2 * errors < practical) | (values >= folds.noise_bar(BEYOND_NOISE) * errors)
    return _contrasts(folds, values, errors, telling, practical)


def _without_pairs(codes: np.ndarray) -> np.ndarray:
    """Where the search finds nothing better it may return two items as a cluster. They are none."""
    counted = np.bincount(codes) >= MIN_ITEMS
    return np.where(counted, np.cumsum(counted) - 1, -1)[codes]


def _held_out(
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
    return _contrasts(folds, values, np.sqrt(2) * errors, _enough_people(folds), PRACTICAL)


def _contrasts(
    folds: Folds, values: np.ndarray, se: np.ndarray, telling: ArrayLike, practical: ArrayLike
) -> list[Contrast]:
    se = np.where(folds.data.sampling.too_few_clusters, np.nan, se)
    columns = np.broadcast_arrays(values, se, folds.noise_bar(BEYOND_NOISE), telling, practical)
    return [Contrast(*row) for row in zip(*(column.tolist() for column in columns), strict=True)]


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
            if not _differ(folds.data, side):
                joined = np.where(codes == second, first, codes)
                codes = joined - (joined > second)
                break
        else:
            break
    return codes


def _differ(data: DataSet, side: np.ndarray) -> bool:
    """The split was chosen on these people, and in pure noise the best one reaches √items SEs."""
    both = data.without(side < 0)
    contrast = part_contrasts(fold_sums(both), side[side >= 0])[-1]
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
