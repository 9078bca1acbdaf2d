"""Judge every split of a test, choose one set of subscores that do not overlap, and say so."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pandas as pd

from scorelab.data.candidates import MODEL_FILE
from scorelab.prose import listed
from scorelab.psychometrics.sampling import FEWEST_CLUSTERS
from scorelab.reporting import Block, Column, Finding, Result, Table, Urgency, figure, say, table
from scorelab.subscores import scoring
from scorelab.subscores.sample.data_sets import DataSet
from scorelab.subscores.settings import Demands
from scorelab.subscores.steps import step
from scorelab.subscores.structure.clusters import Partition, declared_partitions
from scorelab.subscores.structure.distinctness import Answer, Stability, distinctness
from scorelab.subscores.structure.residuals import Folds
from scorelab.subscores.tables import CLUSTER, ITEMS, SOURCE, SPLITS, SUBSCORE, in_twins, stack
from scorelab.subscores.value import group_value
from scorelab.subscores.value import verdicts as rules
from scorelab.subscores.value.added_value import AddedValue
from scorelab.subscores.value.halo import allow_for_halo, halo_findings
from scorelab.subscores.value.models import Models, SplitFit, fit_split
from scorelab.subscores.value.prmse import Sums, value_for_people
from scorelab.subscores.value.profiles import PROFILE_TESTS
from scorelab.subscores.value.verdicts import FOR_PEOPLE, RECOMMENDATIONS, REPORTED, Report

PREFERENCE = 1.25  # how much more a split must be worth than one that is nearer the blueprint
SUBSCORE_ITEMS = Table(
    "subscore_items",
    "The items of each subscore.",
    *(SOURCE, SUBSCORE, ITEMS),
    Column("item_names", "Their names"),
)


@dataclass(frozen=True, repr=False)
class Judged:
    """One split, with every step from its model to its verdicts."""

    fitted: SplitFit
    profiles: group_value.TrueProfiles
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
        items = [
            [source, name, inside.sum(), ", ".join(map(str, inside.index[inside]))]
            for source, split in splits
            for name, inside in split.fitted.member.items()
        ]
        return {
            RECOMMENDATIONS: self.recommendations,
            SUBSCORE_ITEMS: pd.DataFrame(items, columns=SUBSCORE_ITEMS.names),
            rules.SKILL_VALUE: stack({source: split.for_people for source, split in splits}),
            group_value.GROUP_VALUE: stack({source: split.for_groups for source, split in splits}),
        }

    def files(self) -> dict[str, str]:
        """The scoring model, if the data were read from a study's files."""
        responses = self.data.responses
        return {MODEL_FILE: scoring.model_text(self, responses)} if responses else {}

    def view(self) -> Block:
        from scorelab.subscores.figures import prmse_intervals

        if self.data.withheld:
            return self.data.judged("")
        split, every = self.splits[self.featured], self.recommendations
        bars = rules.thresholds(self.demands).set_index(["question", "threshold"])
        contest = len(split.for_people) > 1 and figure(
            "prmse",
            partial(prmse_intervals, split.for_people, self.demands.reliability),
            f"The {SPLITS[self.featured]}: how well each score predicts a person's true skill, "
            "with 95% intervals. The dotted line is the reliability demanded.",
            "For each candidate, the PRMSE of its own items, the total and the augmented score.",
        )
        return say(
            rules.headline(self.featured, split.verdicts),
            table(bars.map("{:g}".format), "The bars behind the advice. They are scorelab's own."),
            contest,
            group_value.GROUP_VALUE.show(split.for_groups, columns=rules.FOR_GROUPS),
            RECOMMENDATIONS.show(every, columns=rules.REASONED, mark=every["chosen"]),
        )

    def findings(self) -> list[Finding]:
        split = self.splits[self.featured]
        found = rules.findings(self.featured, split.verdicts, self.demands, split.for_groups)
        found += halo_findings(split.halo)
        pairs = split.fitted.model.dependent_items.sort_values("residual", ascending=False)
        if names := listed(
            (f"{p.item} with {p.other_item}" for p in pairs.itertuples()), rules.MOST_SHOWN
        ):
            text = (
                f"Some items go together more than their skills explain: {names}. What they share "
                "counts as error, so it raises no reliability."
            )
            step = (
                "Read the dependent items. If they share a text or a stem, give them a `passage`."
            )
            found.append(Finding(Urgency.CAUTION, "Dependent items", text, step=step))
        counts = [
            f"{rows['recommendation'].isin(REPORTED).sum()} of the {len(rows)} {SPLITS[s]}"
            for s, other in self.splits.items()
            if other is not split
            and len(rows := other.verdicts) > 1
            and (rows["same_as"] == "").any()
        ]
        if counts:
            text = (
                f"Judged alike, {listed(counts)} would pass. Splits share their items, so only one "
                "is advised; `recommendations.csv` has them all."
            )
            found.append(Finding(Urgency.BACKGROUND, "Other ways to split the test", text))
        return found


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
    confirmation, judged = models.clusters.confirmation if models else None, dict[str, Judged]()
    for source, split in (declared | ({CLUSTER: models.clusters} if models else {})).items():
        fitted = models.by_source[source] if models else fit_split(data, split)
        distinct, profiles = (
            distinctness(folds, split, confirmation, stability),
            group_value.true_profiles(fitted),
        )
        sums, distinct, halo = allow_for_halo(fitted, Sums.of_split(fitted), distinct)
        people = value_for_people(sums, demands.reliability)
        groups = group_value.value_for_groups(profiles, demands.reliability)
        within = profiles.highest_correlations if source == CLUSTER else None
        verdicts = rules.judge(sums, people, fitted.data.n, demands, distinct, groups, within)
        verdicts = _withheld(_as_declared(verdicts, split, declared, judged), data)
        if haberman:
            dependent = fitted.member.loc[fitted.model.dependent_items["item"]].any().to_numpy()
            verdicts = rules.beside_haberman(verdicts, haberman.by_source[source], dependent)
        judged[source] = Judged(fitted, profiles, people, groups, verdicts, halo)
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
    answers = dict.fromkeys(rules.ANSWERS, Answer.OPEN)
    verdicts = verdicts.assign(**answers, borderline=False, for_groups=False, join="")
    return verdicts.assign(recommendation=Report.UNDECIDED, reason=reason, needed=needed)


def _as_declared(
    verdicts: pd.DataFrame, clusters: Partition, declared: dict[str, Partition], judged: dict
) -> pd.DataFrame:
    """A cluster with the items of a declared part is that part, and has its verdict."""
    verdicts, placed = verdicts.assign(same_as=""), clusters.codes >= 0
    shared = [*rules.REASONED, "needed", "borderline", "for_groups"]
    for source, parts in reversed(declared.items()) if clusters.source == CLUSTER else []:
        same = (clusters.member[placed, :, None] == parts.member[placed, None]).all(axis=0)
        for k, part in np.argwhere(same):
            verdicts.loc[k, shared] = judged[source].verdicts.loc[part, shared]
            verdicts.loc[k, "same_as"] = f"{source} {parts.names[part]}"
    return verdicts


@dataclass(frozen=True, repr=False, eq=False)
class SkillMeans(Result):
    """The groups' profiles on each split's true skills, `by_source`."""

    advice: Advice
    by_source: dict[str, group_value.TrueProfiles]

    def tables(self) -> dict[Table, pd.DataFrame]:
        means = stack({source: own.means for source, own in self.by_source.items()})
        tests = {source: own.tests for source, own in self.by_source.items()}
        return {group_value.SKILL_MEANS: means} | in_twins(PROFILE_TESTS, tests)

    def view(self) -> Block:
        if not (found := self.findings()):
            return say("There are no groups, or no skills, to compare.")
        said = (say(f"{each.topic}. {each.text}", *each.evidence) for each in found)
        return say(*said, self.by_source[self.advice.featured].view())

    def findings(self) -> list[Finding]:
        return self.by_source[self.advice.featured].findings()


@step
def skill_means(advice: Advice) -> SkillMeans:
    """Each group's mean on the true skills of every split, and whether its profile bends."""
    return SkillMeans(advice, {source: split.profiles for source, split in advice.splits.items()})
