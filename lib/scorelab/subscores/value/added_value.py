"""Reliabilities and correlations of plain sums, and Haberman's test of whether they add value.

Everything follows from two small matrices: the mean covariance of items that share no passage
(true variance), and what items that do share one have beyond that (error). So a subscore can be
judged at any length. On one complete form the results are the classical ones, with Cronbach's α.
"""

from functools import cached_property

import numpy as np
import pandas as pd

from scorelab.prose import listed
from scorelab.psychometrics.reliability import error_variance
from scorelab.psychometrics.scores import Scores, as_numbers, as_table
from scorelab.psychometrics.skills.answers import uptake
from scorelab.psychometrics.skills.model import as_correlations, require_items
from scorelab.reporting import Block, Column, Result, Table, say, span, table
from scorelab.subscores import tables
from scorelab.subscores.sample.data_sets import DataSet
from scorelab.subscores.steps import Step, step
from scorelab.subscores.structure.clusters import Clusters, Partition
from scorelab.subscores.structure.residuals import Folds, membership
from scorelab.subscores.tables import CLUSTER, SPLITS, SUBSCORE, TYPE, paper, published, stack
from scorelab.subscores.value.prmse import intervals, more_items

CORRELATIONS = Table(
    "subscore_correlations",
    "Correlations of the subscores.",
    *(tables.DATA_SET, tables.SOURCE, SUBSCORE, tables.OTHER_SUBSCORE),
    Column("raw", "Of the sums"),
    Column("corrected", "For attenuation: an estimate of the true subscores' correlation"),
)
ADDED_VALUE = tables.twins(
    "added_value",
    "Haberman's test on plain sums",
    *(SUBSCORE, tables.ITEMS, tables.ITEMS_TAKEN),
    Column("reliability", "Cronbach's α, or as given in `section_scores`"),
    Column("omega", "McDonald's ω", "ω"),
    Column("reliability_total", "The total's α, stratified by these subscores"),
    Column("prmse_subscore", "The share of its true variance that it predicts", "From itself"),
    Column("prmse_total", "The share that the total predicts", "From the total"),
    Column("gain", "The first less the second"),
    Column("*_low", "The low end of a 95% interval, under both α and ω"),
    Column("*_high", "Its high end"),
    Column("adds_value", "Whether the gain is positive. A passage can pass, so this is no advice"),
    Column("more_items", "How many more items would make it so; blank if 500 would not"),
    Column("prmse_augmented", "The share that subscore and total predict together", "From both"),
    Column("weight_subscore", "The subscore's weight in that augmented score"),
    Column("weight_total", "The total's weight in it"),
    Column("intercept", "Its constant"),
)


class ScoreMoments(Result):
    """The `means` of the subscores and lastly the total, and the subscores' `covariance`.

    `parts` has the subscores' `items` and `items_taken`. The sums' `true` and `error` covariances
    are under α and then ω, by replicates, by the part whose takers they are for, by sums by sums.
    """

    parts: pd.DataFrame
    means: np.ndarray
    covariance: np.ndarray
    true: np.ndarray
    error: np.ndarray
    df: float

    @property
    def correlations(self) -> pd.DataFrame:
        """The raw correlations between the subscores."""
        return pd.DataFrame(as_correlations(self.covariance), self.parts.index, [*self.parts.index])

    @cached_property
    def with_total(self) -> tuple[np.ndarray, np.ndarray]:
        """The true and the observed covariances of just each subscore and the total."""
        k = np.arange(len(self.parts))
        pair = np.column_stack([k, np.full_like(k, -1)])
        cells = ..., k[:, None, None], pair[:, :, None], pair[:, None]
        true = self.true[cells]
        return np.where(true[..., :1, :1] > 0, true, np.nan), true + self.error[cells]

    def to_frame(self) -> pd.DataFrame:
        """The variances of each true subscore, the subscore and the total; and cov(τ, T)."""
        true, observed = (covariance[0, 0] for covariance in self.with_total)
        own = {"true_variance": true[:, 0, 0], "variance": observed[:, 0, 0]}
        total = {"covariance_with_total": true[:, 0, 1], "total_variance": observed[:, 1, 1]}
        return pd.DataFrame(own | total, self.parts.index)

    def view(self) -> Block:
        return table(self.to_frame(), "The variances behind each subscore's reliability.")


def score_moments(data: DataSet, folds: Folds, partition: Partition) -> ScoreMoments:
    """Average the covariances within and between sets of items that count toward the same parts.

    The replicates leave out one fold each.
    """
    sets, codes = np.unique(partition.member, axis=0, return_inverse=True)
    member, holds = membership(codes), np.vstack([sets.T, np.ones(len(sets))])
    weights = np.vstack([np.ones(len(folds)), 1 - np.eye(len(folds))])

    def total(sums: np.ndarray, pairs: np.ndarray) -> np.ndarray:
        return np.tensordot(weights, member.T @ (sums * pairs) @ member, 1)

    apart, same = folds.usable, ~folds.usable
    products, counts = total(folds.products, apart), total(folds.counts, apart)
    unseen = (counts[0] == 0) & ~np.eye(len(sets), dtype=bool)
    true = products / np.maximum(counts, 1) + unseen * products[0].sum() / max(counts[0].sum(), 1)
    responses = np.maximum(weights @ np.einsum("fii->fi", folds.counts) @ member, 1)[:, :, None]
    alike = total(folds.products, same), total(folds.counts, same), responses
    lengths = (uptake(data.answers, partition.member, data.sampling.w) @ member)[:, None] * holds
    own = np.einsum("kks->ks", lengths[:, :-1])
    shared = own @ error_variance(true, *alike)[0] @ sets
    covariance = own @ true[0] @ own.T + (shared + shared.T) / 2

    # α takes one mean covariance for all of a part's items, whatever else they count toward.
    inside = sets.T[:, :, None] * sets.T[:, None]
    sums, pairs = (np.einsum("rab,kab->rk", each, inside) for each in (products, counts))
    true = np.where(inside, (sums / np.maximum(pairs, 1))[..., None, None], true[:, None])
    error = error_variance(true, *(each[:, None] for each in alike))
    overlooked = _overlooked(folds, partition.member)[:, None, None] * inside
    true = np.stack([true, true + overlooked / np.maximum(own.sum(axis=1), 1)[:, None, None]])
    error = np.stack([error, error - overlooked * np.eye(len(sets))])
    parts = {"items": partition.member.sum(axis=0).astype(int), "items_taken": own.sum(axis=1)}
    return ScoreMoments(
        pd.DataFrame(parts, pd.Index(partition.names, name="cluster")),
        data.moments[0] @ member @ holds.T,
        covariance,
        lengths @ true @ lengths.mT,
        lengths @ error @ holds.T,
        data.sampling.df,
    )


def _overlooked(folds: Folds, member: np.ndarray) -> np.ndarray:
    """Fit each part's covariances as λᵢλⱼ, and see what α's one mean covariance misses."""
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
    α is a lower bound, so each 95% interval spans both that under α and that under ω. `more_items`
    is how many more items like its own a person would have to take for it to add value. A subscore
    of one item or one passage has no reliability, and adds no value.
    """
    true, observed = moments.with_total
    own = np.minimum(true[..., 0, 0] / observed[..., 0, 0], 1)
    total = true[..., 0, 1] ** 2 / true[..., 0, 0] / observed[..., 1, 1]
    total -= np.maximum(total[:, :1] - 1, 0)  # capped at 1, with all its noise
    gains = np.stack([own, total, own - total], axis=1)
    both = [intervals(moments.df, prmse_subscore=s, prmse_total=t, gain=g) for s, t, g in gains]
    for name in both[0]:
        if further := {"low": np.fmin, "high": np.fmax}.get(name.split("_")[-1]):
            both[0][name] = further(both[0][name], both[-1][name])
    true, observed, means = true[0, 0], observed[0, 0], moments.means
    weights = (np.linalg.pinv(observed, rtol=1e-6) @ true[:, :, :1])[..., 0]
    weights[np.linalg.matrix_rank(observed, rtol=1e-6) < 2] = np.nan  # it is the whole test
    taken = moments.parts["items_taken"].where(true[:, 0, 0] > 0).to_numpy()
    sums, errors = moments.true[0, 0], moments.error[0, 0]
    return moments.parts.reset_index().assign(
        reliability=own[0, 0],
        omega=own[1, 0] if len(own) > 1 else np.nan,
        reliability_total=sums[:, -1, -1] / observed[:, 1, 1],
        **both[0],
        adds_value=own[0, 0] > total[0, 0] + 1e-6,
        more_items=more_items(np.stack([sums, sums, errors], axis=1), taken, 0, 1e-6),
        prmse_augmented=np.minimum((weights * true[:, 0]).sum(axis=1) / true[:, 0, 0], 1),
        weight_subscore=weights[:, 0],
        weight_total=weights[:, 1],
        intercept=(1 - weights[:, 0]) * means[:-1] - weights[:, 1] * means[-1],
    )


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
    raw, variances = moments.correlations, moments.to_frame()
    alpha = (variances["true_variance"] / variances["variance"]).to_numpy()
    return raw.mask(np.tri(len(raw), k=-1, dtype=bool), disattenuate(raw.to_numpy(), alpha))


def disattenuate(raw: np.ndarray, reliability: np.ndarray) -> np.ndarray:
    """r / √(αᵢ·αⱼ). Sampling error can take it past 1, and it is left there."""
    return raw / np.sqrt(np.outer(reliability, reliability))


def by_pair(moments: ScoreMoments) -> pd.DataFrame:
    """The raw and the corrected correlation of every two subscores."""
    matrix = subscore_correlations(moments)
    return tables.by_pair(["cluster", "other_cluster"], raw=matrix, corrected=matrix.T)


def correlation_table(source: str, moments: ScoreMoments, value: pd.DataFrame) -> Block:
    caption = (
        f"The {SPLITS[source]}: raw correlations above the diagonal. Below it they are corrected "
        "for unreliability, so that 1 would mean one and the same skill."
    )
    matrix = tables.square(subscore_correlations(moments))
    matrix = matrix.assign(reliability=value["reliability"].array, ω=value["omega"].array)
    return table(matrix.dropna(axis=1, how="all"), caption, paper=paper("Tables 7 and 9"))


def haberman_table(source: str, value: pd.DataFrame) -> Block:
    caption = (
        f"The {SPLITS[source]}: the share of a person's true subscore that is predicted from the "
        "subscore itself, from the total and from both. The gain is the first less the second."
    )
    interval = {"gain_low": "95% from", "gain_high": "to"}
    columns = ["prmse_subscore", "prmse_total", "prmse_augmented", "gain", *interval]
    return ADDED_VALUE[source != CLUSTER].show(value, caption, columns=columns, headings=interval)


class Reliabilities(Step):
    """The `moments` of each split's subscores, and their α and ω in `value`, by source."""

    data: DataSet
    moments: dict[str, ScoreMoments]
    value: dict[str, pd.DataFrame]

    def tables(self) -> dict[Table, pd.DataFrame]:
        return {CORRELATIONS: stack({s: by_pair(m) for s, m in self.moments.items()})}

    def view(self) -> Block:
        shown = [self._split(source) for source in self.moments if source != TYPE]
        return say(*shown, published(self, 7), published(self, 9))

    def _split(self, source: str) -> Block:
        value, moments, parts = self.value[source], self.moments[source], SPLITS[source]
        alpha, omega = value["reliability"], value["omega"]
        if alpha.isna().all():
            why = "each is one item, one passage, or items that disagree"
            return say(f"None of the {parts} has a reliability: {why}.")
        both = f"an α of {span(alpha)} and an ω of {span(omega)}"
        if len(value) == 1:
            return say(f"The test as a whole has {both}.")
        between = by_pair(moments)
        text = f"The {parts} have {both}. They correlate {span(between['raw'])}"
        if between["corrected"].notna().any():
            text += f"; corrected for attenuation, {span(between['corrected'])}"
        return say(f"{text}.", correlation_table(source, moments, value))


class AddedValue(Step):
    """Haberman's test of each split, `by_source`, as `added_value` tabulates it."""

    data: DataSet
    by_source: dict[str, pd.DataFrame]

    def tables(self) -> dict[Table, pd.DataFrame]:
        return tables.in_twins(ADDED_VALUE, self.by_source)

    def view(self) -> Block:
        shown = [self._split(s, value) for s, value in self.by_source.items() if len(value) > 1]
        if not shown:
            return say("There is no subscore to compare with the total.")
        shorter = len(self.data.whole.items) > len(self.data.items) and (
            "These sums hold only the pool's items, so they are shorter than the subscores of a "
            "whole form. The verdicts rest on whole forms, and can be more favourable."
        )
        return say(shorter, *shown)

    def _split(self, source: str, value: pd.DataFrame) -> Block:
        adding = value.loc[value["adds_value"], "cluster"]
        which = "all" if len(adding) == len(value) else listed(adding, None) or "none"
        text = f"Of the {len(value)} {SPLITS[source]}, these beat the total as plain sums: {which}."
        return say(self.data.judged(text), haberman_table(source, value))


@step
def reliabilities(folds: Folds, clusters: Clusters) -> Reliabilities:
    """α, ω and the correlations of the clusters' sums, and of the sections' and item types'."""
    moments = {s: score_moments(folds.data, folds, split) for s, split in clusters.splits.items()}
    return Reliabilities(folds.data, moments, {s: added_value(m) for s, m in moments.items()})


@step
def haberman(reliable: Reliabilities) -> AddedValue:
    """Does each subscore predict its own true score better than the total does?"""
    return AddedValue(reliable.data, reliable.value)
