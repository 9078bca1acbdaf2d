"""Parallel analysis with the data's own score proportions and missing pattern."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from scorelab.errors import InputError
from scorelab.prose import counted
from scorelab.psychometrics.sampling import Sampling
from scorelab.psychometrics.scores import Scores
from scorelab.reporting import Block, Column, Plotted, Table, figure, say
from scorelab.subscores.sample.data_sets import MIN_JOINT, Booklet, DataSet, data_set
from scorelab.subscores.steps import Step, step
from scorelab.subscores.structure.correlations import correlate, impute, pearson, too_few
from scorelab.subscores.tables import DATA_SET, paper

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PERCENTILE = 95
ENOUGH_PEOPLE, PEOPLE_AN_ITEM = 5000, 100  # past both, random samples are drawn smaller
STEPS = 2**16  # random draws are 16-bit, so proportions are matched to 1 in 65,536
CELLS = 8_000_000  # drawn at a time; a correlation takes the room of 20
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


@dataclass(frozen=True, repr=False, eq=False)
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
        return pd.DataFrame(
            {
                "rank": np.arange(1, len(self.observed) + 1),
                "observed": self.observed,
                "random_mean": self.random.mean(axis=0),
                "random_95": self.threshold,
                "margin": self.observed - self.threshold,
                "kept": np.arange(len(self.observed)) < self.dimensions,
            }
        )

    def tables(self) -> dict[Table, pd.DataFrame]:
        return {EIGENVALUES: self.to_frame()}

    def draw(self) -> "Figure":
        from scorelab.subscores.figures import scree

        return scree(self.observed, self.random, self.threshold, self.dimensions)

    def view(self) -> Block:
        k, margin = self.dimensions, self.observed - self.threshold
        if k == 0:
            text = (
                "No eigenvalue exceeds those of random data, so no factor is retained: these items "
                "have nothing in common that this sample can show. Check the scoring."
            )
        else:
            following = f", and the next falls short by {-margin[k]:.3f}" if k < len(margin) else ""
            text = (
                f"Parallel analysis keeps {counted(k, 'dimension')}. The last eigenvalue kept "
                f"exceeds the random 95th percentile by {margin[k - 1]:.3f}{following}."
            )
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
    data = data.without(pd.Series("constant", data.items.index[data.moments[1] == 0]))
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
        return np.linalg.eigvalsh(impute(np.where(missing, np.nan, correlations), data.joint))[::-1]

    rng = np.random.default_rng(seed)
    stride = data.joint[~missing].min() // max(ENOUGH_PEOPLE, PEOPLE_AN_ITEM * len(missing))
    drawn = _simple_sample(data, max(int(stride), 1))
    steps, under_design = _score_steps(data), _design_noise(data, drawn.joint, rng)
    cells = sum(block.scores.size for block in drawn.blocks) + 20 * missing.size
    batches = np.array_split(
        range(replications), min(replications, 1 + replications * cells // CELLS)
    )
    random = [
        eigenvalues(under_design(correlations))
        for samples in map(len, batches)
        for correlations in pearson(drawn, _draw(drawn, steps, samples, rng), samples)
    ]
    return ParallelAnalysis(eigenvalues(correlate(data, "pearson").to_numpy()), np.array(random))


def _simple_sample(data: DataSet, stride: int) -> DataSet:
    """Every `stride`th person of each block, without weights or clusters."""
    blocks = [Booklet(b.columns, b.scores[::stride], b.rows[::stride]) for b in data.blocks]
    return replace(data, sampling=Sampling(data.n)).holding(blocks)


def _design_noise(
    data: DataSet, drawn: np.ndarray, rng: np.random.Generator
) -> Callable[[np.ndarray], np.ndarray]:
    """From the correlations of independent items in a simple random sample to those in this one.

    They are scaled from the `drawn` number of people to Kish's effective number. Clusters add the
    chance correlation of two items' cluster means, as far as scores are alike within a cluster.
    """
    sampling, size = data.sampling, len(data.items)
    stretch = np.sqrt(drawn * data.over_pairs(sampling.w**2)) / np.maximum(
        data.joint_weight, 1e-300
    )
    if sampling.units == data.n:
        return lambda correlations: correlations * stretch
    mean, sd = data.moments
    totals, own = np.zeros((2, sampling.units, size), dtype=np.float32), np.zeros((2, size))
    for block in data.blocks:
        in_block, units = sampling.take(block.rows), pd.unique(sampling.unit[block.rows])
        standard = block.masked((block.scores - mean[block.columns]) / sd[block.columns])
        for row, values in enumerate([standard, block.given]):
            values = data.weighted(block, values)
            sums = in_block.totals(values)
            totals[row][np.ix_(units, block.columns)] += sums
            own[row, block.columns] += (values**2).sum(axis=0)
    # Sums over every two people of one cluster: of products of scores, and of weights alone.
    products, pairs = np.maximum((totals**2).sum(axis=1, dtype=float) - own, 1e-9)
    intraclass = np.minimum(products / pairs, 1)
    spread = np.sqrt(intraclass * np.sqrt(pairs) / np.diag(data.joint_weight))
    clusters = min(round(sampling.effective_units), 4 * size)  # more would change nothing

    def under_design(correlations: np.ndarray) -> np.ndarray:
        means = rng.normal(size=(clusters, size)) * spread
        return correlations * stretch + means.T @ means / np.sqrt(clusters)

    return under_design


def _score_steps(data: DataSet) -> tuple[np.ndarray, list[np.ndarray]]:
    """The scores in use, and for each block the draws that reach each of them: steps by items."""
    counts = data.frequencies.to_numpy()
    above = 1 - np.cumsum(counts, axis=1)[:, :-1] / counts.sum(axis=1, keepdims=True)
    limits = np.clip(np.round(above * STEPS), 0, STEPS - 1).astype(np.uint16).T
    by_block = (limits[:, block.columns, None] for block in data.blocks)
    values = data.frequencies.columns.to_numpy(np.float32)
    return values - values[0], [own[own.any(axis=(1, 2))] for own in by_block]


def _draw(
    data: DataSet,
    steps: tuple[np.ndarray, list[np.ndarray]],
    samples: int,
    rng: np.random.Generator,
) -> Iterator[np.ndarray]:
    """Independent scores for each block (samples by people by items), counted from the lowest."""
    values, limits = steps
    consecutive = np.array_equal(values, np.arange(len(values)))
    ends = np.cumsum([block.scores.size // 4 + 1 for block in data.blocks])
    bits = np.split(
        rng.bit_generator.random_raw((samples, ends[-1])).view(np.uint16), 4 * ends[:-1], 1
    )
    for block, own, draws in zip(data.blocks, limits, bits, strict=True):
        # By items, along which limits are alike.
        draws = draws[:, : block.scores.size].reshape(samples, *block.scores.shape[::-1])
        if block.gaps is not None:
            draws |= block.gaps.T * np.uint16(STEPS - 1)
        level = np.zeros(draws.shape, np.min_scalar_type(len(values)))
        for limit in own:
            level += (draws < limit).view(np.uint8)
        yield (level.astype(np.float32) if consecutive else values[level]).mT
