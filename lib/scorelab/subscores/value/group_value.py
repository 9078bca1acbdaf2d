"""Groups' means on the true skills: do their gaps differ by skill, and is a subscore worth it?"""

from collections.abc import Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from scorelab.psychometrics.disclosure import MIN_GROUP
from scorelab.psychometrics.sampling import ALPHA, FEWEST_CLUSTERS, Sampling
from scorelab.psychometrics.skills.groups import GroupMeans, shown_groups, true_means
from scorelab.reporting import Block, Column, Finding, Result, Table, Urgency, figure, say, skipped
from scorelab.subscores.tables import DATA_SET, GROUP, PEOPLE, SOURCE, SPLITS, SUBSCORE, VARIABLE
from scorelab.subscores.value.models import SplitFit
from scorelab.subscores.value.prmse import SAME_SKILL, intervals
from scorelab.subscores.value.profiles import joined

DRAWS = 1000
SMALL_BEND = 0.1  # SDs
SHOWN_SIZE = 100
SIZES = np.arange(1, 5001)
# The covariances that are needed among the subscore, the total, and the subscore's two halves.
FIRST, SECOND = [0, 1, 0, 2], [0, 1, 1, 3]
SKILL_MEANS = Table(
    "skill_means",
    "Group means on the true skills, in SDs.",
    *(DATA_SET, SOURCE, VARIABLE, GROUP, SUBSCORE, PEOPLE),
    Column("mean", "In SDs of the true skill"),
    Column("se", "Its standard error"),
    Column("low", "The low end of its 95% interval"),
    Column("high", "The high end"),
    Column("equal_gap", "The mean if the group's gap were the same on every skill"),
)
GROUP_VALUE = Table(
    "group_value",
    "How reliable a real group's mean subscore is, and what it gains in PRMSE over the mean total.",
    *(DATA_SET, SOURCE, SUBSCORE),
    Column("basis", "The groups", "For the", key=True),
    Column("groups", "How many there are"),
    Column("typical_size", "Their typical size"),
    Column("reliability", "Of their mean subscores"),
    Column("gain", "Over their mean totals"),
    Column("gain_low", "The low end of its 95% interval", "At least"),
    Column("gain_high", "The high end"),
    Column("prmse_subscore", "For groups of 100"),
    Column("prmse_total", "The total's, for groups of 100"),
    Column("group_size", "The size from which it adds value"),
    Column("reliable_size", "The size from which it is reliable enough"),
)


class TrueProfiles(Result):
    """Each variable's groups on the true skills: as they `stand`, and compared `within_forms`."""

    fitted: SplitFit
    stand: dict[str, GroupMeans]
    within_forms: dict[str, GroupMeans]

    @cached_property
    def means(self) -> pd.DataFrame:
        """`equal_gap` is where a group would stand if its gap were the same on every skill."""
        frames = [
            means.to_frame(self.fitted.names, equal_gap=means.level).assign(variable=variable)
            for variable, means in self.stand.items()
        ]
        return joined([frame.reset_index() for frame in frames], SKILL_MEANS)

    @cached_property
    def tests(self) -> pd.DataFrame:
        """Whether each variable `bends`: departs from equal gaps, at 5% over all variables."""
        data, rows = self.fitted.data, []
        for variable in map(str, data.background):
            means, within = self.stand.get(variable), self.within_forms.get(variable)
            numbers, obstacle = [np.nan] * 4, ""
            if data.withheld or len(self.fitted.names) < 2:
                obstacle = data.withheld or "fewer than two subscores"
            elif means is None or within is None or len(means.labels) < 2:
                obstacle = "fewer than two groups"
            elif shape := within.test_shape():
                bends = np.abs(means.means - means.level)[means.tested & (means.n > 0)]
                numbers = [shape["chi2"], shape["df1"], shape["p"], bends.max()]
            elif means.test_shape():
                obstacle = "the groups share no form"
            else:
                obstacle = "too few " + ("people" if data.sampling.clusters is None else "clusters")
            rows.append([variable, *map(float, numbers), obstacle])
        columns = ["variable", "shape_chi2", "shape_df", "shape_p", "largest_bend", "obstacle"]
        tests = pd.DataFrame(rows, columns=columns)
        return tests.assign(bends=tests["shape_p"] * tests["shape_p"].count() < ALPHA)

    @cached_property
    def highest_correlations(self) -> np.ndarray:
        """Between the parts: in the whole sample, or within the groups of a variable that bends."""
        count = len(self.fitted.names)
        highest = whole = self.fitted.correlations[0, :count, :count]
        for means in map(self.stand.__getitem__, self.tests["variable"][self.tests["bends"]]):
            within = whole - np.cov(means.means, aweights=means.n.max(axis=0), ddof=0)
            sd = np.sqrt(np.maximum(np.diag(within), 0.01))
            highest = np.maximum(highest, np.minimum(within / np.outer(sd, sd), 1))
        return highest

    def view(self) -> Block:
        if not (found := self.findings()):
            return skipped("There are no groups, or no skills, to compare.")
        said = (say(f"{each.topic}. {each.text}", *each.evidence) for each in found)
        return say(*said, SKILL_MEANS.show(self.means, columns=["n", "mean", "se"]))

    def findings(self) -> list[Finding]:
        """Whether each variable's groups differ by skill, with a figure if they do."""
        several = self.means["cluster"].nunique() > 1
        return [self._finding(test) for test in self.tests.itertuples() if several]

    def _finding(self, test: Any) -> Finding:
        from scorelab.subscores.figures import profile_lines

        topic, source = f"Groups by {test.variable}", self.fitted.source
        if test.obstacle:
            text = f"Whether their gaps differ by skill cannot be tested ({test.obstacle})."
            return Finding(Urgency.BACKGROUND, topic, text)
        if not test.bends:
            return Finding(Urgency.BACKGROUND, topic, "Their gaps do not clearly differ by skill.")
        means = self.means[self.means["variable"] == test.variable].eval("bend = mean - equal_gap")
        most = means.loc[(means["bend"].abs() / means["se"]).idxmax()]
        size, side = abs(most["bend"]), "higher" if most["bend"] > 0 else "lower"
        text = (
            f"Their gaps differ from skill to skill. Most clearly, “{most['group']}” stands "
            f"{size:.2f} standard deviations {side} on {most['cluster']} than its own overall "
            f"level{', which is little' if size < SMALL_BEND else ''}."
        )
        drawn = figure(
            f"profiles_pool_{source}_{test.variable}",
            partial(profile_lines, means),
            f"Means on the true skills by {test.variable}, in SDs, with 95% intervals.",
            f"A line for each group of {test.variable}, across the {SPLITS[source]}.",
        )
        return Finding(Urgency.CLEAR, topic, text, (drawn,))


def true_profiles(fitted: SplitFit) -> TrueProfiles:
    """Groups' means in SDs of the true skills, which unreliability does not shrink."""
    data, has, stand, within = fitted.data, fitted.evidence[1, : len(fitted.names)].T > 0, {}, {}
    for variable, labels, codes in shown_groups(data.background, has, data.form):
        if len(labels):
            stand[variable] = within[variable] = true_means(fitted, codes, labels)
        if data.form_taken is not None and min(len(labels), len(codes)) > 1:
            within[variable] = true_means(fitted, codes, labels, data.form_taken)
    return TrueProfiles(fitted, stand, within)


def value_for_groups(profiles: TrueProfiles, least: float) -> pd.DataFrame:
    """A row for each part and each basis: the sampled clusters, or a variable's groups.

    `reliability` and the `gain` over the total are for the groups as they are, of `typical_size`,
    and the gain has a 95% interval. The two PRMSEs are for groups of 100. Eight groups or more are
    taken as a sample of such groups. Fewer are judged for themselves, if their profiles bend.
    """
    fitted, data = profiles.fitted, profiles.fitted.data
    bases = {f"groups of {name}": c.cat.codes.to_numpy(int) for name, c in data.background.items()}
    if data.sampling.clusters is not None:
        bases["sampled clusters"] = data.sampling.unit
    sizes = {basis: np.bincount(codes + 1)[1:] for basis, codes in bases.items()}
    many = {b: bases[b] for b in bases if (sizes[b] >= MIN_GROUP).sum() >= FEWEST_CLUSTERS}
    rows = list(_many_groups(fitted, many, least)) if many and len(fitted.names) > 1 else []
    # If the parts are one skill within a few groups, a bend may as well be item bias.
    several = profiles.highest_correlations.min() < SAME_SKILL
    for variable in profiles.tests["variable"][profiles.tests["bends"]]:
        if (basis := f"groups of {variable}") not in many and several:
            rows += _few_groups(fitted, profiles.within_forms[variable], basis, least)
    kinds = dict.fromkeys(GROUP_VALUE.names[2:], "float") | {"cluster": "str", "basis": "str"}
    kinds |= dict.fromkeys(["groups", "group_size", "reliable_size", "typical_size"], "Int64")
    return pd.DataFrame(rows, columns=list(kinds)).astype(kinds)


def _few_groups(fitted: SplitFit, means: GroupMeans, basis: str, least: float) -> Iterator[dict]:
    """How far the groups' mean totals miss their true means, and how far their subscores do.

    Each squared error is set against the variance of the groups on a typical skill.
    """
    share = means.n.max(axis=0) * means.tested * (means.n > 0).all(axis=0)
    if np.count_nonzero(share) < 2:
        return
    share, weight = share / share.sum(), fitted.total_points[: len(fitted.names)]
    rng = np.random.default_rng(0)

    def draws(covariance: np.ndarray) -> np.ndarray:
        root = np.linalg.cholesky(covariance + 1e-12 * np.eye(len(covariance)))
        return (rng.normal(size=(DRAWS, len(root))) @ root.T).reshape(DRAWS, *means.n.shape)

    def variance(values: np.ndarray) -> np.ndarray:
        return values**2 @ share - (values @ share) ** 2

    def total(values: np.ndarray) -> np.ndarray:
        return (weight @ values / weight.sum())[:, None]

    noise, doubt = draws(means.covariance), draws(means.tolerant_covariance)
    own_error, total_error = variance(noise).mean(axis=0), variance(total(noise)).mean()
    possible = np.concatenate([[means.means], means.means + doubt])
    signal = np.maximum(variance(possible).mean(axis=1) - own_error.mean(), 1e-9)
    missed = variance(possible - total(possible)) - variance(noise - total(noise)).mean(axis=0)
    for k, name in enumerate(fitted.names):
        spread = np.array([signal, signal + np.maximum(missed[:, k], 0)])
        errors = np.array([[own_error[k]], [total_error]])
        size = 1 / (share @ (1 / means.n[k].clip(1)))
        gain, row = _value(np.array([signal, signal]), spread, errors, size, least)
        low, high = np.percentile(gain[1:], [2.5, 97.5])
        row |= {"gain_low": min(low, gain[0]), "gain_high": max(high, gain[0])}
        yield row | {"cluster": name, "basis": basis, "groups": np.count_nonzero(share)}


def _many_groups(fit: SplitFit, bases: dict[str, np.ndarray], least: float) -> Iterator[dict]:
    """Haberman's PRMSEs from the covariances between groups, with a jackknife over them.

    What a subscore's halves share between groups is true. They are every other item or passage,
    and the rest, so a group's way with single items is error.
    """
    weight = fit.total_points / np.maximum(fit.evidence[1] @ fit.sampling.w, 1e-9)
    whole = weight @ fit.evidence
    for k in np.flatnonzero(fit.measured[: len(fit.names)]):
        skill = fit.skills[k]
        takers, passages = skill.rows, fit.model.items["passage"].iloc[skill.columns]
        unit = np.where(passages.isna(), -1 - skill.columns, pd.factorize(passages)[0])
        odd, own = pd.factorize(unit)[0] % 2 == 1, fit.evidence[:, k, takers]
        evidence = np.dstack([own, whole[:, takers], skill.evidence(odd), skill.evidence(~odd)])
        share = weight[k] * own[1].sum() / whole[1, takers].sum()
        for basis, codes in bases.items():
            group = codes[takers]
            kept = (group >= 0) & (np.bincount(group + 1)[group + 1] >= MIN_GROUP)
            group, labels = pd.factorize(group[kept], sort=True)
            if len(labels) < FEWEST_CLUSTERS:
                continue
            between, errors = _between(evidence[:, kept], group, fit.sampling.take(takers[kept]))
            subscore, total, both, true = between
            true, total = np.minimum(true, subscore), np.maximum(total, 0)
            true[true <= 0] = np.nan
            shared = np.minimum((both - share * (subscore - true)) ** 2 / true, total)
            size, spread = 1 / np.mean(1 / np.bincount(group)), np.array([subscore, total])
            gain, row = _value(np.array([true, shared]), spread, errors[:2], size, least)
            row |= intervals(len(labels) - 1, gain=gain)
            yield row | {"cluster": fit.names[k], "basis": basis, "groups": len(labels)}


def _between(evidence: np.ndarray, group: np.ndarray, sampling: Sampling) -> tuple[np.ndarray, ...]:
    """The true and the sampling covariances of the groups' four means, freed of shrinkage.

    They are for all the groups, and then all but each one. A group that spans several clusters was
    sampled by cluster, and any other by person.
    """

    def sums(values: np.ndarray, by: np.ndarray) -> np.ndarray:
        return np.column_stack([np.bincount(by, column) for column in values.T])

    shrunk, known = evidence * sampling.w[:, None]
    known_in_group, count = np.maximum(sums(known, group), 1e-3), group.max() + 1
    means = sums(shrunk, group) / known_in_group
    influence = (shrunk - known * means[group]) / known_in_group[group]
    spans = np.bincount(pd.unique(sampling.unit * count + group) % count) > 1
    unit = np.where(spans[group], sampling.unit, sampling.units + np.arange(sampling.n))
    cell, cells = pd.factorize(unit * count + group)
    totals, units = sums(influence, cell), np.bincount(cells % count)[:, None]
    noise = sums(totals[:, FIRST] * totals[:, SECOND], cells % count) * units / (units - 1)
    errors = np.vstack([noise.mean(axis=0), (noise.sum(axis=0) - noise) / (count - 1)])
    means -= means.mean(axis=0)
    products = means[:, FIRST] * means[:, SECOND]
    left_out = (products.sum(axis=0) - products * count / (count - 1)) / (count - 2)
    return (np.vstack([products.sum(axis=0) / (count - 1), left_out]) - errors).T, errors.T


def _value(
    explained: np.ndarray, spread: np.ndarray, errors: np.ndarray, size: float, least: float
) -> tuple[np.ndarray, dict]:
    """Replicates of the gain, and a row of `group_value`, for groups of this typical `size`.

    A PRMSE is the variance `explained`, over the groups' `spread` plus their sampling `errors`.
    Each has a row of replicates for the subscore, and one for the total.
    """
    own, total = explained / (spread + errors)
    by_size = explained[:, :1] / (spread[:, :1] + errors[:, :1] * size / SIZES)
    holds = np.array([by_size[0] > by_size[1] + 1e-6, by_size[0] >= least])
    settled = np.logical_and.accumulate(holds[:, ::-1], axis=1).sum(axis=1)  # for all larger sizes
    row = {"typical_size": round(size), "reliability": own[0], "gain": own[0] - total[0]}
    row["prmse_subscore"], row["prmse_total"] = by_size[:, SHOWN_SIZE - 1]
    row["group_size"], row["reliable_size"] = np.where(settled, SIZES[-settled], np.nan)
    return own - total, row
