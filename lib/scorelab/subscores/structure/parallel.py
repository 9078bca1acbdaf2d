"""Parallel analysis: how many eigenvalues exceed those of independent items?"""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from scorelab.errors import InputError
from scorelab.prose import counted
from scorelab.psychometrics.scores import Scores
from scorelab.reporting import Block, Column, Plotted, Table, figure, say
from scorelab.subscores.sample.data_sets import MIN_JOINT, DataSet, data_set
from scorelab.subscores.steps import Step, step
from scorelab.subscores.structure.correlations import correlate, impute, too_few
from scorelab.subscores.tables import DATA_SET, paper

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PERCENTILE = 95
ENOUGH_PEOPLE, PEOPLE_AN_ITEM = 5000, 100  # past both, random samples are drawn smaller
STEPS = 2**16  # random draws are 16-bit, so proportions are matched to 1 in 65,536
DRAWN_AT_ONCE = 8_000_000  # scores; a correlation takes the room of 20
EIGENVALUES = Table(
    "eigenvalues",
    "Parallel analysis.",
    DATA_SET,
    Column("rank", "1 for the largest eigenvalue", key=True),
    Column("observed", "The eigenvalue of the Pearson correlations"),
    Column("random_mean", "Its mean in random data"),
    Column("random_95", "Its 95th percentile there", "95th percentile"),
    Column("margin", "The observed value less that percentile"),
    Column("kept", "Whether it counts as a dimension"),
)


class ParallelAnalysis(Step, Plotted):
    """Eigenvalues of the real data, and of random data (replications by rank)."""

    observed: np.ndarray
    random: np.ndarray

    @property
    def threshold(self) -> np.ndarray:
        return np.percentile(self.random, PERCENTILE, axis=0)

    @property
    def dimensions(self) -> int:
        """How many leading eigenvalues exceed the 95th percentile of the random ones; may be 0."""
        return int(np.cumprod(self.observed > self.threshold).sum())

    def to_frame(self) -> pd.DataFrame:
        rank, margin = np.arange(1, len(self.observed) + 1), self.observed - self.threshold
        random = self.random.mean(axis=0), self.threshold
        columns = rank, self.observed, *random, margin, rank <= self.dimensions
        return pd.DataFrame(dict(zip(EIGENVALUES.names[1:], columns, strict=True)))

    def tables(self) -> dict[Table, pd.DataFrame]:
        return {EIGENVALUES: self.to_frame()}

    def draw(self) -> "Figure":
        from scorelab.subscores.figures import scree

        return scree(self.observed, self.random, self.threshold, self.dimensions)

    def view(self) -> Block:
        k = self.dimensions
        text = f"Parallel analysis keeps {counted(k, 'dimension')}."
        if k == 0:
            text += " These items have nothing in common that this sample shows. Check the scoring."
        caption = "Eigenvalues of these data and of random data."
        alt = f"Eigenvalues by rank, in full and magnified. The first {k} exceed the random ones."
        shown = figure("parallel_analysis", self.draw, caption, alt, paper=paper("Figure 1"))
        return say(text, shown, EIGENVALUES.show(self.to_frame()[: k + 2], digits=3))


@step
def parallel_analysis(
    scores: Scores | DataSet, replications: int = 100, seed: int = 0
) -> ParallelAnalysis:
    """Compare the eigenvalues of pairwise Pearson correlations with those of independent items.

    Missing correlations are imputed alike in the real and the random data. Constant items are
    left out. The random correlations vary as much as the weights and the clusters make them. Once
    every pair has twice 5,000 people and twice 100 an item, they are drawn smaller and rescaled.

    >>> from scorelab.subscores.simulation import example
    >>> parallel_analysis(example(), replications=20).dimensions
    2
    """
    if replications < 1:
        raise InputError("Parallel analysis needs at least 1 replication; 100 is usual.")
    data = data_set(scores)
    data = data.without(data.moments[1] == 0)
    if len(data.items) < 2:
        raise InputError("Parallel analysis needs at least two items whose scores vary.")
    missing = too_few(data)
    share = missing.sum() / (missing.size - len(missing))
    if share > 0.5:
        raise InputError(
            f"The design is too sparse: {share:.0%} of item pairs were taken together by fewer "
            f"than {MIN_JOINT} people. Analyse the most used items, or one form at a time."
        )

    def eigenvalues(correlations: np.ndarray) -> np.ndarray:
        filled = impute(np.where(missing, np.nan, correlations), data.joint)
        return np.linalg.eigvalsh(filled)[::-1]

    rng, size = np.random.default_rng(seed), len(missing)
    stride = max(int(data.joint[~missing].min()) // max(ENOUGH_PEOPLE, PEOPLE_AN_ITEM * size), 1)
    # The standard error of a correlation of 0, at Kish's effective number of people.
    error = np.sqrt(data.together(data.sampling.w**2)) / np.maximum(data.joint_weight, 1e-300)
    spread, random = _cluster_spread(data), []
    for chance in _independent(data, stride, replications, rng):
        means = rng.normal(size=spread.shape) * spread
        random.append(eigenvalues(chance * error + means.T @ means))
    return ParallelAnalysis(eigenvalues(correlate(data, "pearson").to_numpy()), np.array(random))


def _independent(
    data: DataSet, stride: int, count: int, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """The correlations of independent items, in standard errors, among every `stride`th person."""
    limits = np.clip(STEPS * data.shares.cumsum(axis=1)[:, :-1], 1, STEPS).round() - 1
    limits, steps = limits.astype(np.uint16), np.diff(data.points).astype(np.float32)
    lowest = ((limits / (STEPS - 1) - 1) @ steps).astype(np.float32)  # counted from the mean
    takers = [block.given[::stride].T for block in data.blocks]
    people = np.maximum(data.over_pairs(given @ given.T for given in takers), 1)

    def products(columns: np.ndarray, given: np.ndarray, samples: int) -> np.ndarray:
        bits = rng.bit_generator.random_raw(samples * given.size // 4 + 1).view(np.uint16)
        draws = bits[: samples * given.size].reshape(samples, *given.shape)
        scores = np.tile(lowest[columns, None], (samples, 1, given.shape[1]))
        for points, limit in zip(steps, limits[columns].T, strict=True):
            scores += points * (draws > limit[:, None])
        scores *= given
        return (scores @ scores.mT).transpose(1, 2, 0)

    cells = count * (people.trace() + 20 * people.size)
    for batch in np.array_split(range(count), min(count, 1 + int(cells) // DRAWN_AT_ONCE)):
        drawn = zip(data.blocks, takers, strict=True)
        parts = (products(block.columns, given, len(batch)) for block, given in drawn)
        for sums in np.moveaxis(data.over_pairs(parts, len(batch)), 2, 0):
            variance = np.diag(sums) / np.diag(people) + 1e-12
            yield sums / np.sqrt(people * np.outer(variance, variance))


def _cluster_spread(data: DataSet) -> np.ndarray:
    """Clusters by items: the SDs of cluster means whose products add to chance correlations.

    They are as large as scores are alike within a cluster. There are no rows without clusters.
    """
    sampling, (mean, sd) = data.sampling, data.moments
    if sampling.units == data.n:
        return np.zeros((0, len(mean)))

    def within_clusters(parts: Iterator[np.ndarray]) -> np.ndarray:
        """For each item, the sum of products over every two people of one cluster."""
        totals, own = np.zeros((sampling.units, len(mean)), np.float32), np.zeros(len(mean))
        for block, part in zip(data.blocks, parts, strict=True):
            values, units = data.weighted(block, part), pd.unique(sampling.unit[block.rows])
            totals[np.ix_(units, block.columns)] += sampling.take(block.rows).totals(values)
            own[block.columns] += (values**2).sum(axis=0)
        return np.maximum((totals**2).sum(axis=0, dtype=float) - own, 1e-9)

    pairs = within_clusters(block.given for block in data.blocks)
    products = within_clusters(b.masked(b.scores - mean[b.columns]) for b in data.blocks)
    intraclass = np.minimum(products / sd**2 / pairs, 1)
    count = min(round(sampling.effective_units), 4 * len(mean))  # more would change nothing
    variance = intraclass * np.sqrt(pairs / count) / np.diag(data.joint_weight)
    return np.tile(np.sqrt(variance), (count, 1))
