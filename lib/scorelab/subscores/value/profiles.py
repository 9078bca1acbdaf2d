"""Standardised subscores, and their means in each group."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from scorelab.prose import counted
from scorelab.psychometrics import skills
from scorelab.psychometrics.disclosure import shown_people
from scorelab.psychometrics.skills.answers import points_per_sd
from scorelab.psychometrics.skills.groups import GroupMeans, observed_means
from scorelab.reporting import Block, Result, say
from scorelab.subscores.sample.data_sets import DataSet
from scorelab.subscores.structure.clusters import Partition
from scorelab.subscores.structure.trait import Trait
from scorelab.subscores.value.grouping import group_codes, means_table
from scorelab.subscores.value.splits import SplitFit, fit_split

PROFILE_COLUMNS = ["variable", "group", "cluster", "n", "mean", "sd", "low", "high", "one_trait"]


@dataclass(frozen=True, repr=False, eq=False)
class Subscores(Result):
    """People by subscores, with mean 0 and SD 1; NaN for a person who took none of the items.

    `one_trait` is what each subscore would be if overall ability told the whole story, and
    `ability` is that ability. `method` is "sums" or "model-based".
    """

    values: pd.DataFrame
    one_trait: pd.DataFrame
    ability: pd.Series
    method: str

    def view(self) -> Block:
        people, count = self.values.shape
        return say(f"{people:,} people's scores on {counted(count, 'subscore')} ({self.method}).")

    def to_frame(self) -> pd.DataFrame:
        return self.values


def score_people(
    data: DataSet, trait: Trait, partition: Partition, fitted: SplitFit | None = None
) -> Subscores:
    """Sums where everyone takes the same items of a subscore, else model-based scores.

    A model-based score comes from the subscore's own items. It is not shrunk by their number, so
    the forms that a group happened to take do not bend its profile. `fitted` saves fitting again.

    >>> from scorelab import subscores
    >>> scores = subscores.simulation.example()
    >>> items = pd.DataFrame({"section": np.repeat(["R", "L"], 8)}, scores.columns)
    >>> data = subscores.data_set(scores, items)
    >>> (sections,) = subscores.declared_partitions(data.items)
    >>> score_people(data, subscores.one_trait(data), sections)
    1,000 people's scores on 2 subscores (sums).
    """
    member, w = partition.member, data.sampling.w
    taken, values = (np.zeros((data.n, member.shape[1]), kind) for kind in (np.float32, float))
    for block in data.blocks:
        inside, rows = member[block.columns], block.rows
        taken[rows], values[rows] = block.given @ inside, block.masked(block.scores) @ inside
    method = "sums" if ((taken == 0) | (taken == member.sum(axis=0))).all() else "model-based"
    # A point moves the score by its worth times the rate.
    worth, rate = member, np.broadcast_to(1.0, values.shape)
    if method != "sums":
        fitted = fitted or fit_split(data, partition)
        values, rate, slope = _model_based(data, fitted, member.shape[1])
        worth = member * slope[:, None]
    expected = values.copy()
    for block, residuals in zip(data.blocks, trait.residuals, strict=True):
        expected[block.rows] -= rate[block.rows] * (residuals.conditional @ worth[block.columns])

    def frame(array: np.ndarray) -> pd.DataFrame:
        array -= mean
        array /= sd
        array[taken == 0] = np.nan
        return pd.DataFrame(array, data.background.index, list(partition.names), copy=False)

    mean, sd = _mean_and_sd(values, (taken > 0) * w[:, None])
    ability = pd.Series(trait.ability, data.background.index)
    return Subscores(frame(values), frame(expected), ability, method)


def _model_based(data: DataSet, fitted: SplitFit, count: int) -> tuple[np.ndarray, ...]:
    """Posterior means over the reliability of the items taken, their rates, and the slopes."""
    whole, fit = fitted.data, fitted.fit
    values, rate = np.zeros((2, whole.n, count))
    for k, skill in enumerate(fit.skills[:count]):
        rows, inside = skill.rows, whole.items.index[skill.columns].isin(data.items.index)
        mean, variance = skill.moments(inside)
        information = inside * skill.curves.slope * points_per_sd(skill.curves)
        strength = skills.sum_over(fit.answers[:, skill.columns], information)[rows]
        takers = fit.sampling.w[rows] * (strength > 0) + 1e-12
        typical = min(np.average(variance, weights=takers), 0.999)
        strength *= (1 / typical - 1) / (np.average(strength, weights=takers) + 1e-9)
        # The floor stops one weak item from giving a person an enormous score.
        reliability = np.maximum(strength / (1 + strength), (1 - typical) / 4)
        values[rows, k], rate[rows, k] = mean / reliability, variance / reliability
    if whole is not data:
        people = whole.background.index.get_indexer(data.background.index)
        values, rate = values[people], rate[people]
    slope = fit.model.items["a"].reindex(data.items.index, fill_value=0).to_numpy()
    return values, rate, slope


def _mean_and_sd(values: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of each column, over the people whose weight is above 0."""
    n, total = np.count_nonzero(weights, axis=0), weights.sum(axis=0)
    mean = (weights * values).sum(axis=0) / total
    variance = (weights * (values - mean) ** 2).sum(axis=0) / total * n / np.maximum(n - 1, 1)
    return mean, np.sqrt(variance + 1e-300)


def mean_scores(
    data: DataSet, scores: Subscores
) -> Iterator[tuple[str, pd.Index, np.ndarray, GroupMeans | None]]:
    """Each variable, its `group_codes`, and the groups' means; None if none may be shown."""
    values = scores.values.to_numpy()
    for variable, shown in shown_people(data.background, ~np.isnan(values), data.form):
        labels, codes = group_codes(data.background[variable], shown)
        means = observed_means(values.T, codes, len(labels), data.sampling) if len(labels) else None
        yield variable, labels, codes, means


def group_profiles(data: DataSet, scores: Subscores) -> pd.DataFrame:
    """Each group's mean and SD on each subscore, a 95% interval, and the one-trait expectation.

    `n` is the people behind the mean. A group that is withheld has only its number given.
    """
    tables = []
    for variable, labels, codes, means in mean_scores(data, scores):
        groups, names = data.background[variable], list(scores.values)
        counts = scores.values.groupby(groups.array, observed=True).count()
        keys = {
            "group": counts.index.astype(str).repeat(len(names)),
            "cluster": names * len(counts),
        }
        table = pd.DataFrame(keys | {"taken": counts.to_numpy().ravel(), "variable": variable})
        if means:
            values, n, w = scores.values.to_numpy().T, means.n, data.sampling.w
            variance = _averages(values**2, codes, w, len(labels)) - means.means**2
            columns = {
                "sd": np.sqrt(np.maximum(variance, 0) * n / np.maximum(n - 1, 1)),
                "one_trait": _averages(scores.one_trait.to_numpy().T, codes, w, len(labels)),
            }
            table = table.merge(means_table(means, labels, names, **columns), how="left")
        n = table["n"].fillna(table["taken"]).astype(int) if means else table["taken"]
        tables.append(table.assign(n=n).reindex(columns=PROFILE_COLUMNS))
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=PROFILE_COLUMNS)


def _averages(values: np.ndarray, codes: np.ndarray, w: np.ndarray, groups: int) -> np.ndarray:
    sums = [
        [np.bincount(code + 1, part, groups + 1)[1:] for part in (w * value, w)]
        for code, value in zip(codes, values, strict=True)
    ]
    return np.array([weighted / np.maximum(total, 1e-300) for weighted, total in sums])
