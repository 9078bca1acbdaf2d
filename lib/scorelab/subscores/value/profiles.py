"""Group profiles as the paper has them: mean standardised subscores, MANOVA and Tukey's tests."""

from functools import partial

import numpy as np
import pandas as pd
from scipy.special import fdtrc, ndtr

from scorelab.prose import counted
from scorelab.psychometrics.disclosure import MIN_GROUP
from scorelab.psychometrics.sampling import ALPHA, Sampling
from scorelab.psychometrics.skills.answers import given
from scorelab.psychometrics.skills.groups import GroupMeans, averages, observed_means, shown_groups
from scorelab.reporting import Block, Column, Result, Table, figure, say, skipped, span
from scorelab.subscores import tables
from scorelab.subscores.sample.data_sets import DataSet
from scorelab.subscores.steps import Step, step
from scorelab.subscores.structure.clusters import Partition
from scorelab.subscores.structure.composites import Composites, project
from scorelab.subscores.structure.correlations import Correlations
from scorelab.subscores.structure.residuals import Folds, Trait
from scorelab.subscores.tables import CLUSTER, GROUP, PEOPLE, SPLITS, SUBSCORE, VARIABLE, paper
from scorelab.subscores.value.models import fit_split

PROJECTIONS = Table(
    "projections",
    "Scores projected on the composites, against scores from a cluster's own items.",
    *(tables.DATA_SET, SUBSCORE),
    Column("correlation", "Their correlation"),
)
PROFILES = tables.twins(
    "profiles",
    "Standardised subscores by group",
    *(VARIABLE, GROUP, SUBSCORE, PEOPLE),
    Column("mean", f"In SDs; blank for a group of under {MIN_GROUP}"),
    Column("sd", "The SD within the group"),
    Column("low", "The low end of the mean's 95% interval"),
    Column("high", "Its high end"),
    Column("one_trait", "The mean to expect if overall ability told the whole story"),
)
PROFILE_TESTS = tables.twins(
    "profile_tests",
    "Whether groups differ at all (MANOVA), and whether their gaps differ by skill (shape)",
    VARIABLE,
    Column("groups", "How many groups are tested"),
    Column("groups_left_out", "Those too small, in too few clusters, or past the 30 largest"),
    PEOPLE,
    Column("pillai", "Pillai's trace", "Pillai's trace"),
    Column("f", "Its F, or a Wald test's under weights or clusters", "F"),
    Column("df1", "The numerator's degrees of freedom"),
    Column("df2", "The denominator's"),
    Column("manova_p", "The p value", "MANOVA p"),
    Column("wilks", "Wilks' lambda"),
    Column("shape_chi2", "In the pool: the test of equal gaps on the true skills"),
    Column("shape_df", "Its degrees of freedom"),
    Column("shape_p", "Its p value"),
    Column("largest_bend", "The furthest that a group lies from an equal gap", "Largest bend (SD)"),
    Column("obstacle", "Why there is no test of shape"),
    Column("bends", "Whether gaps differ by skill, at the 5% level over all the variables"),
)
TUKEY = tables.twins(
    "tukey",
    "Tukey's tests",
    *(VARIABLE, SUBSCORE, GROUP),
    Column("other_group", "The group that it is compared with", key=True),
    Column("difference", "Of their means, in SDs"),
    Column("p", "Tukey–Kramer, or Games–Howell under weights or clusters"),
    Column("differ", "Whether p is under 0.05"),
)


class Subscores(Result):
    """People by subscores, with mean 0 and SD 1; NaN for a person who took none of the items.

    `one_trait` is what each subscore would be if overall ability told the whole story.
    `method` is "sums" or "model-based".
    """

    values: pd.DataFrame
    one_trait: pd.DataFrame
    method: str

    def view(self) -> Block:
        people, count = self.values.shape
        return say(f"{people:,} people's scores on {counted(count, 'subscore')} ({self.method}).")


def score_people(data: DataSet, trait: Trait, partition: Partition) -> Subscores:
    """Sums where everyone takes the same items of a subscore, else model-based scores.

    A model-based score comes from the subscore's own items. It is not shrunk by their number, so
    the forms that a group happened to take do not bend its profile.

    >>> from scorelab import subscores
    >>> scores = subscores.simulation.example()
    >>> items = pd.DataFrame({"section": np.repeat(["R", "L"], 8)}, scores.columns)
    >>> data = subscores.data_set(scores, items)
    >>> (sections,) = subscores.declared_partitions(data.items)
    >>> score_people(data, subscores.one_trait(data), sections)
    1,000 people's scores on 2 subscores (sums).
    """
    member = partition.member
    taken = given(data.answers) @ member
    values = (data.answers @ member - taken).astype(float)
    method = "sums" if ((taken == 0) | (taken == member.sum(axis=0))).all() else "model-based"
    # A point moves the score by its worth times the rate.
    worth, rate = member, np.broadcast_to(1.0, values.shape)
    if method != "sums":
        values, rate, worth = _model_based(data, partition)
    expected = values.copy()
    for block, residuals in zip(data.blocks, trait.residuals, strict=True):
        expected[block.rows] -= rate[block.rows] * (residuals.conditional @ worth[block.columns])
    w = (taken > 0) * data.sampling.w[:, None]
    n, mean = np.count_nonzero(w, axis=0), np.average(values, axis=0, weights=w)
    variance = np.average((values - mean) ** 2, axis=0, weights=w) * n / np.maximum(n - 1, 1)
    scale = np.where(taken > 0, np.sqrt(variance + 1e-300), np.nan)
    labels = data.background.index, list(partition.names)
    own, one_trait = (pd.DataFrame((each - mean) / scale, *labels) for each in (values, expected))
    return Subscores(own, one_trait, method)


def _model_based(data: DataSet, partition: Partition) -> tuple[np.ndarray, ...]:
    """Posterior means over the reliability of so many items, their rates, and items' worths."""
    whole, fit, count = data.whole, fit_split(data, partition), len(partition.names)
    values, rate = np.zeros((2, whole.n, count))
    for k, skill in enumerate(fit.skills[:count]):
        rows, inside = skill.rows, whole.items.index[skill.columns].isin(data.items.index)
        mean, known = skill.evidence(inside)
        taken = (given(fit.answers[:, skill.columns]) @ np.float32(inside))[rows]
        reliability = pd.Series(known).groupby(taken).transform("mean").to_numpy()
        # The floor stops one weak item from giving a person an enormous score.
        reliability = np.maximum(reliability, known[taken > 0].mean() / 4 + 1e-3)
        values[rows, k], rate[rows, k] = mean / reliability, (1 - known) / reliability
    if whole is not data:
        people = whole.background.index.get_indexer(data.background.index)
        values, rate = values[people], rate[people]
    return values, rate, partition.member * fit.model.items.loc[data.items.index, ["a"]].to_numpy()


def compare_scores(data: DataSet, scores: Subscores) -> tuple[pd.DataFrame, ...]:
    """For each grouping variable: the groups' means, MANOVA, and Tukey's tests.

    A group that is withheld has only its number given. A subscore that a person never took enters
    MANOVA as the mean of their others.
    """
    values, profiles, tests, pairs = scores.values.to_numpy(), [], [], []
    has, names = ~np.isnan(values), list(scores.values)
    filled = pd.DataFrame(np.where(has, values, scores.values.mean(axis=1).to_numpy()[:, None]))
    for variable, labels, codes in shown_groups(data.background, has, data.form):
        means = observed_means(values.T, codes, labels, data.sampling)
        squares, one_trait = (
            averages(each.T, codes, len(labels), data.sampling.w)
            for each in (values**2, scores.one_trait.to_numpy())
        )
        sd = np.sqrt(np.maximum(squares - means.means**2, 0) * means.n / np.maximum(means.n - 1, 1))
        taken = scores.values.groupby(data.background[variable].array, observed=True).count()
        keys = pd.MultiIndex.from_product(
            [taken.index.astype(str), names], names=["group", "cluster"]
        )
        rows = means.to_frame(names, sd=sd, one_trait=one_trait).reindex(keys)
        rows["n"] = np.where(rows["n"].isna(), taken.to_numpy().ravel(), rows["n"]).astype(int)
        profiles.append(rows.reset_index().assign(variable=variable))
        group, count = pd.Series(codes.max(axis=0)), means.tested.sum()
        test = manova(filled, group.where(group.isin(np.flatnonzero(means.tested))), data.sampling)
        counts = {"variable": variable, "groups": count, "groups_left_out": len(taken) - count}
        tests.append(pd.DataFrame([counts | test]))
        for k, name in enumerate(names):
            tukey = _tukey(means, k, sd[k], _simple(data.sampling))
            pairs.append(tukey.assign(variable=variable, cluster=name))
    manovas = joined(tests, PROFILE_TESTS[0]).loc[:, :"wilks"]
    return joined(profiles, PROFILES[0]), manovas, joined(pairs, TUKEY[0])


def joined(frames: list[pd.DataFrame], declared: Table) -> pd.DataFrame:
    """The frames as one, with the declared columns of one split of one data set."""
    filled = [frame for frame in frames if len(frame)] or [declared.empty()]
    columns = [name for name in declared.names if name not in ("data_set", "source")]
    return pd.concat(filled, ignore_index=True).reindex(columns=columns)


def manova(
    values: pd.DataFrame, groups: pd.Series, sampling: Sampling | None = None
) -> dict[str, float]:
    """One-way MANOVA by Pillai's trace, on the people who have every score.

    A score that merely repeats the others adds no degree of freedom. The p value is missing if
    there is one group, or if there are too few people for the number of scores. With weights or
    clusters, F and p are those of a Wald test that follows the sampling.
    """
    complete = (values.notna().all(axis=1) & groups.notna().to_numpy()).to_numpy()
    y, (codes, labels) = values.to_numpy(float)[complete], pd.factorize(groups[complete])
    sampling, n, g = (sampling or Sampling(len(values))).take(complete), len(y), len(labels)
    w = sampling.w
    y -= w @ y / max(n, 1)
    variances, axes = np.linalg.eigh(y.T * w @ y)
    kept = variances > 1e-12 * variances[-1]
    whitened, p = (y @ axes[:, kept] / np.sqrt(variances[kept])).T, kept.sum()
    if g < 2 or not 0 < p <= n - g:
        return {"n": n}
    sums = np.array([np.bincount(codes, w * score) for score in whitened])
    roots = np.clip(np.linalg.eigvalsh(sums / np.bincount(codes, w) @ sums.T), 0, 1 - 1e-15)
    pillai, s = roots.sum(), min(p, g - 1)
    df1, df2 = p * (g - 1), s * (n - g - p + s)
    test = {"f": pillai / (s - pillai) * df2 / df1, "df1": df1, "df2": df2}
    if not _simple(sampling):
        wald = observed_means(whitened, np.tile(codes, (p, 1)), labels, sampling).test_level()
        test = {name: wald.get(name, np.nan) for name in test}
    test["manova_p"] = fdtrc(test["df1"], test["df2"], test["f"])
    return {"n": n, "pillai": pillai, **test, "wilks": np.prod(1 - roots)}


def _simple(sampling: Sampling) -> bool:
    return sampling.units == sampling.n and bool(np.ptp(sampling.w) < 1e-9)


def _tukey(means: GroupMeans, k: int, sd: np.ndarray, simple: bool) -> pd.DataFrame:
    """Tukey–Kramer tests of every two groups on subscore k, on which they have these SDs.

    With weights or clusters each difference has its own standard error, as in Games and Howell.
    """
    n, tested = means.n[k], np.flatnonzero(means.tested & (means.n[k] > 1))
    i, j = (tested[index] for index in np.triu_indices(len(tested), 1))
    if simple:
        df = max((n[tested] - 1).sum(), 1)
        variance = ((n - 1) * sd**2)[tested].sum() / df * (1 / n[i] + 1 / n[j])
    else:
        covariance = means.covariance.reshape(means.n.shape * 2)[k, :, k]
        own = np.diag(covariance) + 1e-24
        doubt = own**2 / np.maximum(means.units - 1, 1)
        df = np.minimum((own[i] + own[j]) ** 2 / (doubt[i] + doubt[j]), means.df)
        variance = own[i] + own[j] - 2 * covariance[i, j]
    difference = means.means[k, i] - means.means[k, j]
    q = np.abs(difference) / np.sqrt(np.maximum(variance / 2, 1e-24))
    p = studentized_range_tail(q, len(tested), df) if len(q) else q
    columns = {"group": means.labels[i], "other_group": means.labels[j], "difference": difference}
    return pd.DataFrame(columns | {"p": p, "differ": p < ALPHA})


def studentized_range_tail(q: np.ndarray, groups: int, df: float | np.ndarray) -> np.ndarray:
    """P(Q > q), by the trapezoid rule over the largest mean and the log of the sample SD.

    SciPy's version takes milliseconds a value, and 26 groups need thousands of values.
    """
    z, df = np.linspace(-7, 8, 61), np.reshape(df, (-1, 1))
    log_sd = np.linspace(-10, 6, 25) / np.sqrt(2 * df)
    density = np.exp(df * (log_sd - np.expm1(2 * log_sd) / 2))
    largest = np.exp(-(z**2) / 2) * ndtr(z) ** (groups - 1)
    below = ndtr(z - (q[:, None] * np.exp(log_sd))[:, :, None]) / ndtr(z)
    exceeded = -np.expm1((groups - 1) * np.log1p(-np.minimum(below, 1 - 1e-16)))
    tail = (exceeded @ largest * density).sum(axis=1) / (largest.sum() * density.sum(axis=1))
    return np.minimum(tail, 1)


class Profiles(Step):
    """By source: the groups' `means`, `manova` for each variable, and `tukey` for each pair.

    `agreement` is the correlation of each cluster's score with the projection on its composite.
    """

    means: dict[str, pd.DataFrame]
    manova: dict[str, pd.DataFrame]
    tukey: dict[str, pd.DataFrame]
    agreement: pd.Series

    def tables(self) -> dict[Table, pd.DataFrame]:
        return (
            {PROJECTIONS: self.agreement.rename_axis("cluster").reset_index()}
            | tables.in_twins(PROFILES, self.means)
            | tables.in_twins(PROFILE_TESTS, self.manova)
            | tables.in_twins(TUKEY, self.tukey)
        )

    def view(self) -> Block:
        from scorelab.subscores.figures import profile_lines

        several = [s for s, means in self.means.items() if means["cluster"].nunique() > 1]
        source = next(iter(several), CLUSTER)
        means, tukey, twin = self.means[source], self.tukey[source], source != CLUSTER
        if means.empty:
            return skipped("The study names no `groups`, so there are no profiles to compare.")
        figures = [
            figure(
                f"observed_profiles_{variable}",
                partial(profile_lines, rows),
                f"Mean standardised subscores by {variable}, with 95% intervals.",
                f"A line for each group of {variable}, across the {SPLITS[source]}.",
                paper=paper("Figure 4"),
            )
            for variable, rows in means.dropna(subset="mean").groupby("variable", sort=False)
            if several and rows["group"].nunique() > 1
        ]
        hidden = bool(means["mean"].isna().any()) and (
            f"A group of under {MIN_GROUP} is withheld. Where subtraction could reveal it, so are "
            "some other people, drawn at random."
        )
        differ = len(tukey) > 0 and (
            f"Tukey's test finds a difference in {tukey['differ'].sum()} of {len(tukey)} "
            "comparisons of two groups on one subscore."
        )
        tests = PROFILE_TESTS[twin].show(
            self.manova[source], "Do the groups differ?", columns=["groups", "pillai", "manova_p"]
        )
        shown = PROFILES[twin].show(means, columns=["n", "mean", "sd"], paper=paper("Table 10"))
        agree = f"The projections correlate {span(self.agreement)} with the clusters' own scores."
        return say(agree, *figures, hidden, shown, tables.published(self, 10), tests, differ)


@step
def compare_groups(folds: Folds, correlations: Correlations, composites: Composites) -> Profiles:
    """Score everybody on each split, and compare the groups' means by MANOVA and Tukey's tests."""
    data, splits = folds.data, composites.clusters.splits
    scores = {source: score_people(data, folds.trait, split) for source, split in splits.items()}
    compared = zip(*(compare_scores(data, own) for own in scores.values()), strict=True)
    means, manova, tukey = (dict(zip(scores, each, strict=True)) for each in compared)
    projected = project(data, correlations, composites.solution, composites)
    agreement = projected.corrwith(scores[CLUSTER].values).rename("correlation")
    return Profiles(means, manova, tukey, agreement)
