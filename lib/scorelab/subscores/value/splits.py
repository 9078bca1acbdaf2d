"""One split of the test, fitted as correlated skills on whole forms."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from scorelab.memo import remembered
from scorelab.psychometrics import skills
from scorelab.psychometrics.disclosure import shown_people
from scorelab.psychometrics.inference import ALPHA
from scorelab.psychometrics.skills.groups import GroupMeans, true_means
from scorelab.reporting import Block, Result, table
from scorelab.subscores.sample.data_sets import DataSet
from scorelab.subscores.structure.clusters import CLUSTER, Partition
from scorelab.subscores.value.grouping import group_codes, testable

MERGED = "merged"
REST = "(the other items)"
FEWEST_OTHERS = 3
AGREED = 0.8  # the share of a type's analysed items that one cluster must hold to be given it all


@dataclass(frozen=True)
class Comparison:
    """One variable's groups on the true skills: as they stand, and compared within forms.

    `shape` is the test of equal gaps among the groups marked `tested`, and is empty if none can
    be made.
    """

    labels: pd.Index
    means: GroupMeans
    within_forms: GroupMeans
    tested: np.ndarray
    shape: dict[str, float]


@dataclass(frozen=True, repr=False, eq=False)
class SplitFit(Result):
    """`data` and `partition` hold every sound item, also those that the pool leaves out.

    The model's first skills are the parts. Items in no declared part make one more.
    """

    data: DataSet
    partition: Partition
    fit: skills.SkillFit

    @property
    def model(self) -> skills.SkillModel:
        return self.fit.model

    @property
    def names(self) -> list[str]:
        return list(self.partition.names)

    @property
    def skills(self) -> pd.Series:
        """The subscore that each item counts toward."""
        return self.partition.labels[self.partition.codes >= 0]

    @cached_property
    def comparisons(self) -> dict[str, Comparison]:
        """For each variable that has a group large enough to be shown."""
        data, found = self.data, {}
        has = self.fit.took[: len(self.names)].T
        for variable, shown in shown_people(data.background, has, data.form):
            labels, codes = group_codes(data.background[variable], shown)
            if len(labels):
                means = within = true_means(self.fit, codes, len(labels))
                if data.form_taken is not None and min(means.means.shape) > 1:
                    within = true_means(self.fit, codes, len(labels), data.form_taken)
                tested = testable(means, data.sampling)
                found[variable] = Comparison(
                    labels, means, within, tested, within.test_shape(tested)
                )
        return found

    @property
    def bent(self) -> list[str]:
        """The variables whose groups differ unequally, at the 5% level over all that are tested."""
        p = {name: each.shape["p"] for name, each in self.comparisons.items() if each.shape}
        return [name for name in p if p[name] * len(p) < ALPHA]

    def to_frame(self) -> pd.DataFrame:
        return self.model.correlations.loc[self.names, self.names]

    def view(self) -> Block:
        return table(self.to_frame().rename_axis("skill"), "Correlations of the true skills.")


@remembered
def fit_split(data: DataSet, partition: Partition) -> SplitFit:
    """Fit each part as a skill, with all the items that it would be reported from."""
    whole, names = data.whole, list(partition.names)
    answers, items = whole.answers, whole.items[["passage"]]
    skill = partition.labels.where(partition.codes >= 0).reindex(items.index)
    unplaced = ~items.index.isin(partition.items)
    if partition.source in whole.items:
        skill = whole.items[partition.source].map(str, na_action="ignore")
        names = list(dict.fromkeys([*names, *skill.dropna()]))
    elif unplaced.any() and len(names) == 1:
        skill[unplaced] = names[0]
    elif unplaced.any():
        core = skills.fit(answers, items.assign(skill=skill), whole.sampling, names)
        skill[unplaced] = _nearest(core, whole.items, skill)[unplaced]
    codes = pd.Index(names).get_indexer(skill)
    modelled = names
    if partition.source != CLUSTER and (codes < 0).sum() >= FEWEST_OTHERS:
        skill, modelled = skill.astype(object).fillna(REST), [*names, REST]
    fit = skills.fit(answers, items.assign(skill=skill), whole.sampling, modelled)
    return SplitFit(whole, Partition(partition.source, items.index, codes, tuple(names)), fit)


def _nearest(core: skills.SkillFit, items: pd.DataFrame, placed: pd.Series) -> pd.Series:
    """The cluster for each item that the search did not see: the skill that it rises most with.

    Items of one section and type are placed together, unless the search split their like.
    Failing that, those of one passage are.
    """
    w, given = core.sampling.w, skills.given(core.answers).T
    weighted, item_mean = (core.mean * w).T, (core.answers.T @ w) / (given @ w)
    covariance = core.answers.T @ weighted - item_mean[:, None] * (given @ weighted)
    kind = items.groupby(["section", "type"], dropna=False).ngroup()
    agreed = placed.groupby(kind).agg(lambda own: own.value_counts(normalize=True).max())
    together = ~(kind.map(agreed) < AGREED) & (kind.nunique() > 1)
    passage = pd.factorize(items["passage"])[0]
    alone = np.where(passage >= 0, passage, len(items) + np.arange(len(items)))
    unit = np.where(together, -1 - kind, alone)
    searched = placed.notna().to_numpy()[:, None]

    def pooled(values: np.ndarray) -> np.ndarray:
        return pd.DataFrame(values * ~searched).groupby(unit).transform("sum").to_numpy()

    rise = pooled(covariance) / (pooled(given @ (core.known * w).T) + 1)
    nearest = pd.Series(core.model.correlations.index[rise.argmax(axis=1)], items.index)
    usual = placed.dropna().groupby(kind).agg(lambda own: own.mode()[0])
    return kind.map(usual).where(together).astype(object).fillna(nearest)


def skill_correlations(fitted: SplitFit) -> pd.DataFrame:
    """The correlation of every two true skills, and its standard error.

    It is blank if too few people took both, or if one of them is a single item or passage.
    """
    first, second = np.triu_indices(len(fitted.names), 1)
    names, se = np.array(fitted.names), fitted.model.standard_errors.to_numpy()[first, second]
    estimate = np.where(np.isnan(se), np.nan, fitted.model.correlations.to_numpy()[first, second])
    return pd.DataFrame(
        {"cluster": names[first], "other_cluster": names[second], "correlation": estimate, "se": se}
    )
