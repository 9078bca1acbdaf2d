"""Judge every split of a test, and choose one set of subscores that do not overlap."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from scorelab.psychometrics.sampling import FEWEST_CLUSTERS
from scorelab.reporting import Block, Finding, Result, Table, say
from scorelab.subscores import scoring
from scorelab.subscores.sample.data_sets import DataSet
from scorelab.subscores.settings import Demands
from scorelab.subscores.steps import step
from scorelab.subscores.structure.clusters import Partition, declared_partitions
from scorelab.subscores.structure.distinctness import Answer, Stability, distinctness
from scorelab.subscores.structure.folds import Folds
from scorelab.subscores.tables import CLUSTER, stack
from scorelab.subscores.value import presentation as shown
from scorelab.subscores.value.added_value import AddedValue
from scorelab.subscores.value.group_value import value_for_groups
from scorelab.subscores.value.halo import allow_for_halo, halo_findings
from scorelab.subscores.value.models import Models
from scorelab.subscores.value.person_value import Sums, value_for_people
from scorelab.subscores.value.splits import SplitFit, fit_split
from scorelab.subscores.value.verdicts import FOR_PEOPLE, REPORTED, Report, judge

PREFERENCE = 1.25  # how much more a split must be worth than one that is nearer the blueprint


@dataclass(frozen=True, repr=False)
class Judged:
    """One split, with every step from its model to its verdicts."""

    fitted: SplitFit
    for_people: pd.DataFrame
    for_groups: pd.DataFrame
    verdicts: pd.DataFrame
    halo: pd.Series

    @property
    def worth(self) -> np.ndarray:
        """In order of importance: its items' gain for people, the items that serve groups, and
        those of declared parts that are undecided."""
        verdict = self.verdicts["recommendation"]
        gain = self.for_people["gain_augmented"].where(verdict.isin(FOR_PEOPLE), 0)
        declared = self.fitted.source != CLUSTER
        merits = [gain, verdict == Report.GROUPS, (verdict == Report.UNDECIDED) & declared]
        return np.array(merits, dtype=float) @ self.verdicts["items"].to_numpy(float)


@dataclass(frozen=True, repr=False, eq=False)
class Advice(Result):
    """The verdicts on all `splits`, by source, with the test's own before the clusters found."""

    data: DataSet
    splits: dict[str, Judged]
    demands: Demands
    models: Models | None
    stability: Stability | None
    haberman: AddedValue | None

    @cached_property
    def featured(self) -> str:
        """The split that is worth most, or comes nearest to it. The blueprint wins a near tie."""
        best, *others = self.splits
        for source in others:
            if tuple(self.splits[source].worth) > tuple(PREFERENCE * self.splits[best].worth):
                best = source
        return best

    @property
    def source(self) -> str | None:
        """The split that the recommended subscores come from; None if there are none."""
        verdicts = self.splits[self.featured].verdicts["recommendation"]
        return self.featured if verdicts.isin(REPORTED).any() else None

    @property
    def recommendations(self) -> pd.DataFrame:
        """Every candidate. `chosen` marks the one recommended set."""
        table = stack({source: split.verdicts for source, split in self.splits.items()})
        chosen = (table["source"] == self.source) & table["recommendation"].isin(REPORTED)
        return table.assign(chosen=chosen)

    def tables(self) -> dict[Table, pd.DataFrame]:
        splits = self.splits.items()
        return {
            shown.RECOMMENDATIONS: self.recommendations,
            shown.SUBSCORE_ITEMS: stack({s: shown.items_of(v.fitted.member) for s, v in splits}),
            shown.SKILL_VALUE: stack({s: split.for_people for s, split in splits}),
            shown.GROUP_VALUE: stack({s: split.for_groups for s, split in splits}),
        }

    def files(self) -> dict[str, str]:
        """The scoring model, if the data were read from a study's files."""
        responses = self.data.responses
        return {scoring.MODEL_FILE: scoring.model_text(self, responses)} if responses else {}

    def view(self) -> Block:
        if self.data.withheld:
            return self.data.judged("")
        split, every = self.splits[self.featured], self.recommendations
        columns = ["is_skill", "is_reliable", "beats_total", "recommendation", "reason"]
        return say(
            shown.headline(self.featured, split.verdicts),
            shown.thresholds_table(self.demands),
            shown.contest(self.featured, split.for_people, self.demands),
            shown.groups_table(split.for_groups),
            shown.RECOMMENDATIONS.show(every, columns=columns, mark=every["chosen"]),
        )

    def findings(self) -> list[Finding]:
        split = self.splits[self.featured]
        others = {s: other.verdicts for s, other in self.splits.items() if other is not split}
        return [
            *shown.findings(self.featured, split.verdicts, self.demands, split.for_groups),
            *halo_findings(split.halo),
            *shown.dependent_items(split.fitted.model.dependent_items),
            *shown.other_splits(others),
        ]


@step
def advise(
    folds: Folds,
    models: Models | None = None,
    stability: Stability | None = None,
    haberman: AddedValue | None = None,
    demands: Demands | None = None,
) -> Advice:
    """Ask of each part: is it a skill, is it reliable, and does it beat the total?

    Without `models`, only the sections and item types are judged. `haberman` decides nothing: its
    result is set beside each verdict.

    >>> from scorelab.subscores import data_set, fold_sums
    >>> from scorelab.subscores.simulation import example
    >>> scores = example()
    >>> items = pd.DataFrame({"section": ["A"] * 8 + ["B"] * 8}, scores.columns)
    >>> advise(fold_sums(data_set(scores, items))).recommendations["recommendation"].tolist()
    ['report to individuals', 'report to individuals']
    """
    data, demands = folds.data, demands or Demands()
    declared = {split.source: split for split in declared_partitions(data.items)}
    judged: dict[str, Judged] = {}
    for source, split in (declared | ({CLUSTER: models.clusters} if models else {})).items():
        fitted = models.by_source[source] if models else fit_split(data, split)
        distinct = distinctness(
            folds, split, models.clusters.confirmation if models else None, stability
        )
        sums, distinct, halo = allow_for_halo(fitted, Sums.of_split(fitted), distinct)
        people, groups = value_for_people(sums, demands), value_for_groups(fitted, demands)
        within = fitted.within_groups() if source == CLUSTER else None
        verdicts = judge(sums, people, fitted.data.n, demands, distinct, groups, within)
        verdicts = _as_declared(verdicts, split, declared, judged)
        test = haberman.by_source[source] if haberman else None
        verdicts = _withheld(verdicts, data).pipe(_beside_haberman, test, fitted)
        judged[source] = Judged(fitted, people, groups, verdicts, halo)
    return Advice(data, judged, demands, models, stability, haberman)


def _withheld(verdicts: pd.DataFrame, data: DataSet) -> pd.DataFrame:
    """A failed check, or too few sampled clusters, leaves every question open."""
    if data.withheld:
        reason, needed = f"Withheld ({data.withheld}).", "Data that pass the check."
    elif data.sampling.too_few_clusters:
        reason = "Too few schools or centres were sampled."
        needed = f"A sample from {FEWEST_CLUSTERS} or more, of similar weight."
    else:
        return verdicts
    answers = dict.fromkeys(["is_skill", "is_reliable", "beats_total"], Answer.OPEN)
    verdicts = verdicts.assign(**answers, borderline=False, for_groups=False, join="")
    return verdicts.assign(recommendation=Report.UNDECIDED, reason=reason, needed=needed)


def _as_declared(
    verdicts: pd.DataFrame,
    clusters: Partition,
    declared: dict[str, Partition],
    judged: Mapping[str, Judged],
) -> pd.DataFrame:
    """A cluster with the items of a declared part is that part, and has its verdict."""
    verdicts, placed = verdicts.assign(same_as=""), clusters.codes >= 0
    shared = ["recommendation", "reason", "needed", "borderline", "for_groups"]
    shared += ["is_skill", "is_reliable", "beats_total"]
    for source, parts in reversed(declared.items()) if clusters.source == CLUSTER else []:
        same = (clusters.member[placed, :, None] == parts.member[placed, None]).all(axis=0)
        for k, part in np.argwhere(same):
            verdicts.loc[k, shared] = judged[source].verdicts.loc[part, shared]
            verdicts.loc[k, "same_as"] = f"{source} {parts.names[part]}"
    return verdicts


def _beside_haberman(
    verdicts: pd.DataFrame, test: pd.DataFrame | None, fitted: SplitFit
) -> pd.DataFrame:
    if test is None:
        return verdicts.assign(adds_value=pd.NA, disagreement="")
    test = test.set_index("cluster").reindex(verdicts["cluster"])
    dependent = fitted.member.loc[fitted.model.dependent_items["item"]].any().to_numpy()
    shorter = test["items"].to_numpy() < verdicts["items"]
    return shown.beside_haberman(verdicts, test["adds_value"].to_numpy(), dependent, shorter)
