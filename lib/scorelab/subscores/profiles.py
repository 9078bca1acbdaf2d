"""Standardised subscores, and their means in each group."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from scorelab.subscores.clusters import Partition
from scorelab.subscores.data_sets import DataSet
from scorelab.subscores.trait import Trait

MIN_GROUP = 10  # a smaller group's means would come close to showing individuals
MAX_GROUPS = 30
PROFILE_COLUMNS = ["variable", "group", "cluster", "n", "mean", "sd", "low", "high", "one_trait"]


@dataclass(frozen=True, repr=False)
class Subscores:
    """People by subscores, with mean 0 and SD 1; NaN for a person who took none of the items.

    `one_trait` is what each subscore would be if overall ability told the whole story, and
    `total` is the standardised total. `method` is "sums" or "model-based".
    """

    values: pd.DataFrame
    one_trait: pd.DataFrame
    total: pd.Series
    method: str

    def __repr__(self) -> str:
        return f"Subscores({len(self.values):,} people, {self.values.shape[1]} {self.method})"

    def to_frame(self) -> pd.DataFrame:
        return self.values


def score_people(data: DataSet, trait: Trait, partition: Partition) -> Subscores:
    """Sums where everyone takes the same items of a subscore, else model-based scores.

    A model-based score is overall ability plus the person's residual on the cluster's items,
    turned into ability units. It is not shrunk by the number of those items, so the forms that a
    group happened to take do not bend its profile.
    """
    member = partition.member
    taken, sums, surplus, weighted, scale = np.zeros((5, data.n, member.shape[1]))
    total = np.full(data.n, np.nan)
    for block, residuals in zip(data.blocks, trait.residuals, strict=True):
        inside, rows, given = member[block.columns], block.rows, block.given
        by_slope = inside * trait.slope[block.columns, None]
        taken[rows], sums[rows] = given @ inside, block.masked(block.scores) @ inside
        surplus[rows] = residuals.conditional @ inside
        weighted[rows] = residuals.conditional @ by_slope
        scale[rows] = given @ (by_slope * trait.rise[block.columns, None])
        if len(block.columns) == len(data.items):
            total[rows] = block.scores.sum(axis=1)
    method = "sums" if ((taken == 0) | (taken == member.sum(axis=0))).all() else "model-based"
    if method == "sums":
        values, expected = sums, sums - surplus
    else:
        expected = np.broadcast_to(trait.ability[:, None], sums.shape)
        # The floor stops one weak item from giving a person an enormous score.
        floor = np.nanmedian(np.where(taken > 0, scale, np.nan), axis=0) / 4
        values = expected + weighted / np.maximum(scale, floor + 1e-9)
    if method != "sums" or np.isnan(total).any():
        total = trait.ability

    def frame(array: np.ndarray) -> pd.DataFrame:
        present = np.where(taken > 0, array, np.nan)
        return pd.DataFrame(present, data.background.index, list(partition.names))

    scores = frame(values)
    mean, sd = scores.mean(), scores.std()
    overall = pd.Series((total - total.mean()) / total.std(ddof=1), data.background.index)
    return Subscores((scores - mean) / sd, (frame(expected) - mean) / sd, overall, method)


def compared_groups(data: DataSet, most: int = MAX_GROUPS) -> Iterator[tuple[str, pd.Series]]:
    """Each variable with its `most` largest groups of 10 or more; other people are missing."""
    for variable, groups in data.background.items():
        sizes = groups.value_counts(sort=False)
        large = sizes[sizes >= MIN_GROUP].nlargest(most).index
        yield str(variable), groups.cat.set_categories([g for g in sizes.index if g in large])


def group_profiles(data: DataSet, scores: Subscores) -> pd.DataFrame:
    """Each group's mean and SD on each subscore, a 95% interval, and the one-trait expectation.

    Where fewer than 10 people have the subscore, only their number is given.
    """
    tables = []
    for variable, groups in data.background.items():
        by_group = scores.values.groupby(groups.array, observed=True)
        expected = scores.one_trait.groupby(groups.array, observed=True).mean()
        parts = {"mean": by_group.mean(), "sd": by_group.std(), "one_trait": expected}
        n = by_group.count().stack()
        table = pd.DataFrame({name: part.stack() for name, part in parts.items()})
        table = table.where(n >= MIN_GROUP, axis=0)
        margin = stdtrit(n.clip(lower=2) - 1, 0.975) * table["sd"] / np.sqrt(n)
        table = table.assign(n=n, low=table["mean"] - margin, high=table["mean"] + margin)
        table = table.rename_axis(["group", "cluster"]).reset_index()
        tables.append(table.assign(variable=variable).astype({"group": str})[PROFILE_COLUMNS])
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=PROFILE_COLUMNS)
