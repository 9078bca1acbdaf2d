"""How stable is each cluster under resampling?"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from scorelab.prose import listed
from scorelab.reporting import Block, Column, Table, say, skipped
from scorelab.subscores.steps import Step, step
from scorelab.subscores.structure.clusters import MEMBERS, Partition
from scorelab.subscores.structure.folds import Folds, jaccard, membership
from scorelab.subscores.structure.search import search
from scorelab.subscores.tables import DATA_SET, SUBSCORE

RESAMPLES = 100
STABLE = 0.7
STABILITY = Table(
    "cluster_stability",
    "Each cluster's bootstrap stability.",
    *(DATA_SET, SUBSCORE),
    Column("stability", "Its mean overlap with its best match in a bootstrap sample", digits=3),
)


@dataclass(frozen=True, repr=False, eq=False)
class Stability(Step):
    """`clusters` is each cluster's mean Jaccard overlap with its best match in a resample.

    `items` is the share of resamples in which each item joined its own cluster.
    """

    clusters: pd.Series
    items: pd.Series

    def tables(self) -> dict[Table, pd.DataFrame]:
        return {STABILITY: self.clusters.reset_index(), MEMBERS: self.items.reset_index()}

    def view(self) -> Block:
        if len(self.clusters) == 1:
            return skipped("With one cluster there is nothing to resample.")
        unstable = self.clusters < STABLE
        return say(
            f"Under the bar of {STABLE}: {listed(self.clusters.index[unstable]) or 'no cluster'}.",
            STABILITY.show(self.clusters.reset_index(), mark=unstable),
        )


@step
def bootstrap_stability(
    folds: Folds, partition: Partition, clusters: int | None = None, seed: int = 0
) -> Stability:
    """Repeat the search in 100 bootstrap samples, for about as many clusters, or for `clusters`.

    A cluster that a resample only subdivides has not lost any item, so its parts count together.
    """
    member, k = partition.member, len(partition.names)
    overlaps, joined = np.ones(k), member.astype(float)
    if k > 1:
        overlaps, joined = np.zeros(k), np.zeros(member.shape)
        multipliers = folds.resamples(RESAMPLES, seed)
        for codes in search(folds, multipliers, clusters and k, partition.codes, near=True):
            found = membership(codes)
            matched = found @ membership((member.T @ found).argmax(axis=0), k)
            overlaps += np.maximum(np.diag(jaccard(member, matched)), jaccard(member, found).max(1))
            joined += matched
        overlaps, joined = overlaps / RESAMPLES, joined / RESAMPLES
    own = np.where(partition.codes < 0, np.nan, (joined * member).sum(axis=1))
    return Stability(
        pd.Series(overlaps, pd.Index(partition.names, name="cluster"), name="stability"),
        pd.Series(own, partition.items.rename("item"), name="stability"),
    )
