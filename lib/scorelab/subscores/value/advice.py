"""The advice on a whole test: on every split of its items, or on its section totals alone."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pandas as pd

from scorelab.data.candidates import MODEL_FILE
from scorelab.errors import InputError
from scorelab.prose import listed
from scorelab.psychometrics.checks import Screened
from scorelab.psychometrics.sampling import FEWEST_CLUSTERS
from scorelab.reporting import Block, Column, Finding, Result, Table, Urgency, figure, say, table
from scorelab.subscores import scoring, tables
from scorelab.subscores.sample.data_sets import DataSet
from scorelab.subscores.sample.reading import SectionTotals
from scorelab.subscores.settings import Demands
from scorelab.subscores.steps import Skipped, step
from scorelab.subscores.structure.clusters import Partition, declared_partitions
from scorelab.subscores.structure.distinctness import Answer, Stability, distinctness
from scorelab.subscores.structure.residuals import Folds
from scorelab.subscores.tables import CLUSTER, SECTION, SOURCE, SPLITS, SUBSCORE, stack
from scorelab.subscores.value import added_value as plain
from scorelab.subscores.value import group_value
from scorelab.subscores.value import verdicts as rules
from scorelab.subscores.value.halo import allow_for_halo, halo_findings
from scorelab.subscores.value.models import Models, SplitFit, fit_split
from scorelab.subscores.value.prmse import Sums, value_for_people
from scorelab.subscores.value.profiles import PROFILE_TESTS
from scorelab.subscores.value.verdicts import RECOMMENDATIONS, REPORTED, Report

PREFERENCE = 1.25  # how much more a split must be worth than one that is nearer the blueprint
SUBSCORE_ITEMS = Table(
    "subscore_items",
    "The items of each subscore.",
    *(SOURCE, SUBSCORE, tables.ITEMS),
    Column("item_names", "Their names"),
)
OVERSTATED = 0.05  # how much too high a reliability can easily be, if it ignores passages or raters
WEIGHTS = Table(
    "augmented_weights",
    "An augmented score, on its section's own scale, is the intercept plus each section's score "
    "times its weight.",
    *(tables.DATA_SET, SOURCE, SUBSCORE),
    Column("intercept", "The constant"),
    Column("weight_*", "The weight of that section's score"),
)


@dataclass(frozen=True, repr=False)
class Judged:
    """One split, with every step from its model to its verdicts."""

    fitted: SplitFit
    profiles: group_value.TrueProfiles
    for_people: pd.DataFrame
    for_groups: pd.DataFrame
    verdicts: pd.DataFrame
    halo: pd.DataFrame

    @property
    def worth(self) -> np.ndarray:
        """In order of importance: its items' gain for people, the items that serve groups, and
        those of declared parts that are undecided."""
        verdict = self.verdicts["recommendation"]
        gain = self.for_people["gain_augmented"].where(verdict.isin(rules.FOR_PEOPLE), 0)
        declared = self.fitted.source != CLUSTER
        merits = [gain, verdict == Report.GROUPS, (verdict == Report.UNDECIDED) & declared]
        return np.array(merits, dtype=float) @ self.verdicts["items"].to_numpy(float)


class Advice(Result):
    """The verdicts on all `splits`, by source, with the test's own before the clusters found."""

    data: DataSet
    splits: dict[str, Judged]
    demands: Demands
    models: Models | None
    stability: Stability | None
    haberman: plain.AddedValue | None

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
    def profiles(self) -> group_value.TrueProfiles:
        """The groups' means on the true skills of the `featured` split."""
        return self.splits[self.featured].profiles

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
            group_value.SKILL_MEANS: stack({s: split.profiles.means for s, split in splits}),
            **tables.in_twins(PROFILE_TESTS, {s: split.profiles.tests for s, split in splits}),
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
        if names := [f"{pair.item} with {pair.other_item}" for pair in pairs.itertuples()]:
            text = (
                f"Some items go together more than their skills explain: {listed(names, 12)}. "
                "What they share counts as error, so it raises no reliability."
            )
            read = "Read the dependent items. If they share a text or stem, give them a `passage`."
            found.append(Finding(Urgency.CAUTION, "Dependent items", text, step=read))
        counts = [
            f"{rows['recommendation'].isin(REPORTED).sum()} of the {len(rows)} {SPLITS[source]}"
            for source, rows in ((s, other.verdicts) for s, other in self.splits.items())
            if source != self.featured and len(rows) > 1 and (rows["same_as"] == "").any()
        ]
        if counts:
            text = (
                f"Judged alike, {listed(counts)} would pass. Splits share their items, so only one "
                "is advised; `recommendations.csv` has them all."
            )
            found.append(Finding(Urgency.BACKGROUND, "Other ways to split the test", text))
        return found + split.profiles.findings()


@step
def advise(
    folds: Folds,
    models: Models | None = None,
    stability: Stability | None = None,
    haberman: plain.AddedValue | None = None,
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
    if not (declared or models):
        raise InputError("There are no parts to judge. Give the items sections, or give `models`.")
    confirmation, judged = models.clusters.confirmation if models else None, dict[str, Judged]()
    for source, split in (declared | ({CLUSTER: models.clusters} if models else {})).items():
        fitted = models.by_source[source] if models else fit_split(data, split)
        distinct = distinctness(folds, split, confirmation, stability)
        profiles = group_value.true_profiles(fitted)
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


class TotalsAdvice(Result):
    """The `verdicts` on each section, with Haberman's test in `value` and its `moments`.

    `fragile` are the sections that would lose their score if the reliabilities were overstated.
    """

    totals: SectionTotals
    demands: Demands
    moments: plain.ScoreMoments
    value: pd.DataFrame
    for_people: pd.DataFrame
    verdicts: pd.DataFrame
    fragile: list[str]

    @property
    def weights(self) -> pd.DataFrame:
        """The regression of each section's true score on the scores of all the sections."""
        true, error = (m[0, 0, 0, :-1, :-1] for m in (self.moments.true, self.moments.error))
        names, means = self.moments.parts.index, self.moments.means[:-1]
        weights = pd.DataFrame(np.linalg.solve(true + error, true).T, names, list(names))
        intercept = (means - weights @ means).rename("intercept")
        return pd.concat([intercept, weights.add_prefix("weight_")], axis=1).reset_index()

    def tables(self) -> dict[Table, pd.DataFrame]:
        chosen = self.verdicts["recommendation"].isin(REPORTED)
        made = {
            plain.ADDED_VALUE[1]: self.value,
            WEIGHTS: self.weights,
            plain.CORRELATIONS: plain.by_pair(self.moments),
            rules.SKILL_VALUE: self.for_people,
            RECOMMENDATIONS: self.verdicts.assign(chosen=chosen),
        }
        return {t: stack({SECTION: rows}) for t, rows in made.items()}

    def view(self) -> Block:
        return say(
            plain.correlation_table(SECTION, self.moments, self.value),
            plain.haberman_table(SECTION, self.value),
            RECOMMENDATIONS.show(self.verdicts, columns=rules.REASONED),
        )

    def findings(self) -> list[Finding]:
        text = (
            "The reliabilities are taken as given. Totals cannot show whether a passage, a rater "
            "or a time limit sets a section apart. Those make a reliability too high, and a "
            f"section look more distinct. With reliabilities {OVERSTATED} lower, "
        )
        step, lead, urgency = None, None, Urgency.ASSUMED
        if self.fragile:
            text += f"no score of its own would be advised for {listed(self.fragile)}."
            step = "Check that the reliabilities hold for these people, passages and raters."
            lead = f"For {listed(self.fragile)}, that holds only if no reliability is overstated."
            urgency = Urgency.CAUTION
        else:
            text += "no section would lose its score."
        if (corrected := plain.by_pair(self.moments)["corrected"].max()) > 1:
            text += (
                f" Two sections' true scores would correlate {corrected:.2f}, so either they are "
                "one skill or a reliability is too low for these people."
            )
        found = rules.findings(SECTION, self.verdicts, self.demands)
        if len(rows := self.weights[self.verdicts["recommendation"] == Report.AUGMENTED]):
            # Scales can differ a hundredfold.
            rows = rows.set_index("cluster").map("{:.4g}".format)
            shown = WEIGHTS.show(rows, headings={f"weight_{n}": n for n in self.value["cluster"]})
            each = "Each is a weighted sum of a person's section scores."
            compute = "Compute the augmented scores with the weights in `augmented_weights.csv`."
            found.append(Finding(Urgency.CLEAR, "Augmented scores", each, (shown,), compute))
        evidence = plain.correlation_table(SECTION, self.moments, self.value)
        return [*found, Finding(urgency, "From totals alone", text, (evidence,), step, lead)]


def advise_from_totals(
    sample: Screened | SectionTotals, demands: Demands | None = None
) -> TotalsAdvice | Skipped:
    """Haberman's test and the advice, if the study has `section_scores`.

    >>> from scorelab import data, subscores
    >>> from scorelab.subscores.simulation import example
    >>> sums = example().T.groupby(np.repeat(["A", "B"], 8)).sum().T
    >>> keys = {"responses": sums, "section_scores": {"A": 0.75, "B": 0.75}}
    >>> sample = subscores.read(data.settings_from("subscore_structure", keys))
    >>> advise_from_totals(sample).value["adds_value"].tolist()
    [True, True]
    """
    if not isinstance(sample, SectionTotals):
        return Skipped(sample, "The study has item scores, which say more than totals.")
    scores, given, demands = sample.scores, sample.reliabilities, demands or Demands()

    def judged(reliabilities: pd.Series) -> tuple[Sums, pd.DataFrame, pd.DataFrame]:
        sums = Sums.of_totals(scores, reliabilities, sample.sampling)
        for_people = value_for_people(sums, demands.reliability)
        return sums, for_people, rules.judge(sums, for_people, len(scores), demands)

    sums, for_people, verdicts = judged(given)
    lower = judged((given - OVERSTATED).clip(lower=given / 2))[2]
    lost = verdicts["recommendation"].isin(REPORTED) & ~lower["recommendation"].isin(REPORTED)
    parts = sums.parts.drop(columns="points").rename_axis("cluster")
    means = sample.sampling.w @ scores / len(scores)
    covariances = (sums.true + sums.errors)[0, 0, :-1, :-1], sums.true[None], sums.errors[None]
    moments = plain.ScoreMoments(parts, np.r_[means, means.sum()], *covariances, sums.df)
    value = plain.added_value(moments)
    verdicts, fragile = rules.beside_haberman(verdicts, value), list(verdicts.loc[lost, "cluster"])
    return TotalsAdvice(sample, demands, moments, value, for_people, verdicts, fragile)
