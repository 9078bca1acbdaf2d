"""Reliabilities, correlations, and Haberman's test of whether a subscore adds value.

Everything follows from two small matrices: the mean covariance of items that share no passage
(true variance), and what items that do share one have beyond that (error). So a subscore can be
judged at any length. On one complete form the results are the classical ones, with Cronbach's α.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from scorelab.errors import InputError
from scorelab.psychometrics.reliability import error_variance, reliability
from scorelab.psychometrics.scores import Scores, as_numbers, as_table
from scorelab.psychometrics.skills.model import require_items
from scorelab.reporting import Block, Result, table
from scorelab.subscores.sample.data_sets import DataSet
from scorelab.subscores.structure.clusters import Partition
from scorelab.subscores.structure.folds import Folds, membership

RESAMPLES = 400
MOST_ITEMS = 500  # the longest extension that is looked at


@dataclass(frozen=True, repr=False, eq=False)
class ScoreMoments(Result):
    """Per-item covariances of sets of items: the estimate first, then its bootstrap replicates.

    A set's items count toward the same subscores, and `holds` is subscores by sets. `lengths[k, l]`
    is the mean number of set l's items taken by the people who take any of subscore k. `overlooked`
    is the true variance an item has that α counts as error, because a set's items are not equally
    strong.
    """

    names: tuple[str, ...]
    holds: np.ndarray
    sizes: np.ndarray
    means: np.ndarray  # of the sum of all a set's items
    true: np.ndarray
    error: np.ndarray
    lengths: np.ndarray
    overlooked: np.ndarray

    def view(self) -> Block:
        return table(self.to_frame(), "The variances behind each subscore's reliability.")

    def of(self, k: int, extra: np.ndarray | float = 0.0) -> "Variances":
        """Subscore k with the total: in every replicate, or with `extra` (an array) more items."""
        true, error = (self.true, self.error) if np.ndim(extra) == 0 else self.estimate
        added = np.outer(extra, self.taken[k] / max(self.taken[k].sum(), 1e-9))
        items, own = self.lengths[k] + added, self.taken[k] + added
        with_total = (true @ items[:, :, None])[:, :, 0]
        variance = ((true @ own[:, :, None])[:, :, 0] * own).sum(axis=1)
        return Variances(
            subscore_true=np.where(variance > 0, variance, np.nan),
            subscore_error=np.maximum((own * (error @ self.holds[k])).sum(axis=1), 0),
            shared_true=(own * with_total).sum(axis=1),
            shared_error=(own * error.sum(axis=2)).sum(axis=1),
            total_true=(items * with_total).sum(axis=1),
            total_error=np.einsum("...kl,...k->...", error, items),
        )

    def to_frame(self) -> pd.DataFrame:
        """The variances of each true subscore, the subscore and the total; and cov(τ, T)."""
        rows = [
            [
                v.subscore_true[0],
                v.subscore_true[0] + v.subscore_error[0],
                v.shared_true[0],
                v.total_true[0] + v.total_error[0],
            ]
            for v in map(self.of, range(len(self.names)))
        ]
        columns = ["true_variance", "variance", "covariance_with_total", "total_variance"]
        return pd.DataFrame(rows, pd.Index(self.names, name="cluster"), columns)

    @property
    def correlations(self) -> pd.DataFrame:
        """The raw correlations between the subscores."""
        true, error = (part[0] for part in self.estimate)
        shared = self.taken @ error @ self.holds.T
        covariance = self.taken @ true @ self.taken.T + (shared + shared.T) / 2
        raw = covariance / np.sqrt(np.outer(np.diag(covariance), np.diag(covariance)))
        return pd.DataFrame(raw, pd.Index(self.names, name="cluster"), list(self.names))

    @property
    def congeneric(self) -> "ScoreMoments":
        """The same with the overlooked variance counted as true, which turns α into ω."""
        spread = self.overlooked / np.maximum(self.taken.max(axis=0), 1)
        true, error = self.true + np.diag(spread), self.error - np.diag(self.overlooked)
        return replace(self, true=true, error=error)

    @property
    def taken(self) -> np.ndarray:
        """Subscores by sets: how many of its own items a subscore's takers take."""
        return self.lengths * self.holds

    @property
    def estimate(self) -> tuple[np.ndarray, np.ndarray]:
        return self.true[:1], self.error[:1]


@dataclass(frozen=True)
class Variances:
    """The true and error variances of a subscore S and the total T, and their covariances."""

    subscore_true: np.ndarray
    subscore_error: np.ndarray
    shared_true: np.ndarray
    shared_error: np.ndarray
    total_true: np.ndarray
    total_error: np.ndarray

    @property
    def prmse_subscore(self) -> np.ndarray:
        """The share of the true subscore's variance that S predicts: its reliability."""
        return reliability(1, self.subscore_true, self.subscore_error)

    @property
    def prmse_total(self) -> np.ndarray:
        """The share that T predicts."""
        total = self.total_true + self.total_error
        return np.minimum(self.shared_true**2 / (self.subscore_true * total), 1)

    @property
    def augmented(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The share that S and T predict together, and their weights."""
        s, t = self.subscore_true + self.subscore_error, self.total_true + self.total_error
        both = self.shared_true + self.shared_error
        determinant = np.where(s * t - both**2 > 1e-6 * s * t, s * t - both**2, np.nan)
        on_subscore = (self.subscore_true * t - self.shared_true * both) / determinant
        on_total = (self.shared_true * s - self.subscore_true * both) / determinant
        prmse = on_subscore + on_total * self.shared_true / self.subscore_true
        return np.minimum(prmse, 1), on_subscore, on_total


def score_moments(data: DataSet, folds: Folds, partition: Partition, seed: int = 0) -> ScoreMoments:
    """Average the item covariances within and between the candidate subscores."""
    sets, codes = np.unique(partition.member, axis=0, return_inverse=True)
    member, holds = membership(codes), sets.T.astype(float)
    weights = np.vstack([np.ones(len(folds)), folds.resamples(RESAMPLES, seed)])

    def total(sums: np.ndarray, pairs: np.ndarray) -> np.ndarray:
        return np.tensordot(weights, member.T @ (sums * pairs) @ member, 1)

    apart, same = folds.usable, ~folds.usable
    counts = total(folds.counts, apart)
    true = total(folds.products, apart) / np.maximum(counts, 1)
    unseen = (counts == 0) & ~np.eye(len(sets), dtype=bool)
    typical = (true * counts).sum(axis=(1, 2)) / np.maximum(counts.sum(axis=(1, 2)), 1)
    true = np.where(unseen, typical[:, None, None], true)
    responses = np.maximum(weights @ np.einsum("fii->fi", folds.counts) @ member, 1)
    sharing = total(folds.products, same), total(folds.counts, same)
    error = error_variance(true, *sharing, responses[:, :, None])
    lengths, people = np.zeros(holds.shape), np.zeros(len(holds))
    for block in data.blocks:
        taken = block.given @ member[block.columns]
        takers = data.weighted(block, taken @ holds.T > 0)
        lengths += takers.T @ taken
        people += takers.sum(axis=0)
    lengths /= np.maximum(people, 1e-9)[:, None]
    sizes = partition.member.sum(axis=0).astype(int)
    means, overlooked = data.moments[0] @ member, _overlooked(folds, member)
    return ScoreMoments(partition.names, holds, sizes, means, true, error, lengths, overlooked)


def _overlooked(folds: Folds, member: np.ndarray) -> np.ndarray:
    """Fit each set's covariances as λᵢλⱼ, and see what α's one mean covariance misses."""
    all_products, all_counts = folds.products.sum(axis=0, dtype=float), folds.data.joint_weight
    missed = np.zeros(member.shape[1])
    for k, inside in enumerate(member.T > 0):
        pairs = np.ix_(inside, inside)
        apart, counts = folds.usable[pairs], all_counts[pairs]
        products, weights = all_products[pairs] * apart, counts * apart
        # Loadings are identified by three separate items or passages.
        if products.sum() <= 0 or not (weights @ weights * weights).any():
            continue
        mean = products.sum() / weights.sum()
        loading = np.full(len(counts), np.sqrt(mean))
        for _ in range(20):
            loading = (loading + products @ loading / (weights @ loading**2 + 1e-9)) / 2
        missed[k] = ((np.outer(loading, loading) - mean) * counts)[~apart].sum() / counts.trace()
    return np.maximum(missed, 0)


def added_value(moments: ScoreMoments) -> pd.DataFrame:
    """For each subscore, how well it and the total predict a person's true subscore (PRMSE).

    `reliability` is α, and `reliability_total` is the total's α, stratified by these subscores.
    Intervals are 95% bootstrap intervals. α is a lower bound, so each spans both the interval
    under α and that under ω. `more_items` is how many more items like its own a person would have
    to take for it to add value. A subscore of one item or one passage has no reliability, and adds
    no value.
    """
    rows, congeneric = [], moments.congeneric
    for k, name in enumerate(moments.names):
        variances, longer = moments.of(k), moments.of(k, np.arange(MOST_ITEMS + 1))
        both = variances, congeneric.of(k)
        own = np.stack([model.prmse_subscore for model in both])
        total = np.stack([model.prmse_total for model in both])
        enough = np.flatnonzero(longer.prmse_subscore > longer.prmse_total + 1e-6)
        augmented, on_subscore, on_total = (part[0] for part in variances.augmented)
        rows.append(
            {
                "cluster": name,
                "items": moments.sizes[k],
                "items_taken": moments.taken[k].sum(),
                "reliability": own[0, 0],
                "omega": own[1, 0],
                "reliability_total": reliability(1, variances.total_true, variances.total_error)[0],
                **_with_interval("prmse_subscore", own),
                **_with_interval("prmse_total", total),
                **_with_interval("gain", own - total),
                "adds_value": 0 in enough,
                "more_items": enough[0] if len(enough) else np.nan,
                "prmse_augmented": augmented,
                "weight_subscore": on_subscore,
                "weight_total": on_total,
                "intercept": (1 - on_subscore) * moments.holds[k] @ moments.means
                - on_total * moments.means.sum(),
            }
        )
    return pd.DataFrame(rows).astype({"more_items": "Int64"})


def _with_interval(name: str, values: np.ndarray) -> dict[str, float]:
    """`values` has a row for α and one for ω: the estimate, then its replicates."""
    defined = values[:, 1:][:, ~np.isnan(values[:, 1:]).any(axis=0)]
    usable = defined.shape[1] >= 0.95 * RESAMPLES
    ends = np.percentile(defined, [2.5, 97.5], axis=1) if usable else np.array(np.nan)
    return {name: values[0, 0], f"{name}_low": ends.min(), f"{name}_high": ends.max()}


def augment(scores: Scores, clusters: Partition, value: pd.DataFrame) -> pd.DataFrame:
    """Each person's augmented subscores in points, from the study's regression in `value`.

    It is for one complete form: a person who lacks an item gets none.

    >>> from scorelab import subscores
    >>> scores = subscores.simulation.example()
    >>> items = pd.DataFrame({"section": np.repeat(["R", "L"], 8)}, scores.columns)
    >>> data = subscores.data_set(scores, items)
    >>> (sections,) = subscores.declared_partitions(data.items)
    >>> value = added_value(score_moments(data, subscores.fold_sums(data), sections))
    >>> augment(scores, sections, value).columns.tolist()
    ['R', 'L']
    """
    if "intercept" not in value:
        raise InputError("value: this table has no `intercept`. Make it again with `added_value`.")
    given = as_table(scores)
    require_items(given.columns[given.columns.isin(clusters.items)], clusters.items)
    points, weights = as_numbers(given[clusters.items]), value.set_index("cluster")
    weights = weights.loc[list(clusters.names)]
    per_point = clusters.member * weights["weight_subscore"].to_numpy()
    per_point += weights["weight_total"].to_numpy()
    augmented = points @ per_point + weights["intercept"].to_numpy()
    return pd.DataFrame(augmented, given.index, list(clusters.names))


def subscore_correlations(moments: ScoreMoments) -> pd.DataFrame:
    """Raw correlations above the diagonal, and those corrected for attenuation below it."""
    k, raw = len(moments.names), moments.correlations.to_numpy()
    alpha = np.array([moments.of(c).prmse_subscore[0] for c in range(k)])
    both = np.triu(raw) + np.tril(disattenuate(raw, alpha), -1)
    return pd.DataFrame(both, pd.Index(moments.names, name="cluster"), list(moments.names))


def disattenuate(raw: np.ndarray, reliability: np.ndarray) -> np.ndarray:
    """r / √(αᵢ·αⱼ). Sampling error can take it past 1, and it is left there."""
    return raw / np.sqrt(np.outer(reliability, reliability))
