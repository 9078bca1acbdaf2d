"""One split of the test, fitted as correlated skills on whole forms."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from scorelab.memo import remembered
from scorelab.psychometrics.disclosure import shown_people
from scorelab.psychometrics.inference import ALPHA
from scorelab.psychometrics.skills import SkillFit, SkillModel, fit
from scorelab.psychometrics.skills.groups import GroupMeans, true_means
from scorelab.reporting import Block, Result
from scorelab.subscores.sample.data_sets import DataSet
from scorelab.subscores.structure.clusters import Partition, declared_parts, on_whole_forms
from scorelab.subscores.structure.folds import membership
from scorelab.subscores.tables import CLUSTER
from scorelab.subscores.value.grouping import group_codes, testable

REST = "(the other items)"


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
    """`data` holds every sound item, also those that the pool leaves out.

    `member` marks the parts that each item counts toward. They are the model's first skills, and
    any items in no part make one more.
    """

    data: DataSet
    source: str
    member: pd.DataFrame
    fit: SkillFit

    @property
    def model(self) -> SkillModel:
        return self.fit.model

    @property
    def names(self) -> list[str]:
        return list(self.member.columns)

    @cached_property
    def comparisons(self) -> dict[str, Comparison]:
        """For each variable that has a group large enough to be shown."""
        data, found = self.data, {}
        if data.background.columns.empty:
            return {}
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

    def within_groups(self) -> np.ndarray:
        """The parts' highest correlations: in the whole sample, or within a variable's groups."""
        highest = whole = self.fit.correlations[0, : len(self.names), : len(self.names)]
        for variable in self.bent:
            means = self.comparisons[variable].means
            within = whole - np.cov(means.means, aweights=means.n.max(axis=0), ddof=0)
            sd = np.sqrt(np.maximum(np.diag(within), 0.01))
            highest = np.maximum(highest, np.minimum(within / np.outer(sd, sd), 1))
        return highest

    def view(self) -> Block:
        return self.model.view()


@remembered
def fit_split(data: DataSet, partition: Partition) -> SplitFit:
    """Fit each part as a skill, with all the items that it would be reported from."""
    whole = data.whole
    if partition.source == CLUSTER:
        inside = membership(on_whole_forms(data, partition.codes), len(partition.names)) > 0
        member = pd.DataFrame(inside, whole.items.index, list(partition.names))
    else:
        member = declared_parts(whole.items, partition.source)
        member = member[list(dict.fromkeys([*partition.names, *member]))]
    skills = fit(
        whole.answers, whole.pairs, whole.sampling, with_rest(member), whole.items["passage"]
    )
    return SplitFit(whole, partition.source, member, skills)


def with_rest(member: pd.DataFrame) -> pd.DataFrame:
    """With one more column for any items that are in no part."""
    rest = ~member.any(axis=1)
    return member.assign(**{REST: rest}) if rest.any() else member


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
