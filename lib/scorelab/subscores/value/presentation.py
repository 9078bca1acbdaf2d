"""The advice as a result: its tables, its view, and the findings that lead the report."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import pandas as pd

from scorelab.prose import listed
from scorelab.reporting import (
    Block,
    Column,
    Finding,
    Result,
    Table,
    Urgency,
    coded,
    figure,
    say,
)
from scorelab.subscores import scoring, tables
from scorelab.subscores.settings import Demands
from scorelab.subscores.steps import step
from scorelab.subscores.structure.confirmation import Structure
from scorelab.subscores.structure.folds import Folds
from scorelab.subscores.structure.splits import Contrasts
from scorelab.subscores.structure.stability import Stability
from scorelab.subscores.tables import CLUSTER, DATA_SET, SOURCE, SPLITS, SUBSCORE, stack
from scorelab.subscores.value.advice import Advice, advise
from scorelab.subscores.value.observed_profiles import PROFILE_TESTS
from scorelab.subscores.value.splits import SplitFit, fit_split, skill_correlations
from scorelab.subscores.value.true_profiles import TrueProfiles, true_profiles
from scorelab.subscores.value.verdicts import (
    AUGMENTED,
    FOR_PEOPLE,
    GROUPS,
    INDIVIDUALS,
    NEITHER,
    UNDECIDED,
)

COMMAND = "scorelab score RESULTS RESPONSES --out scores.csv"
MOST_NAMED = 240  # characters of names in one clause of the headline; the table has every name
SMALL_BEND = 0.1  # SDs
ORDERS = {
    INDIVIDUALS: "Report {} to individuals.",
    AUGMENTED: "Report {} to individuals in augmented form only, which draws on the whole test.",
    GROUPS: "Report {} for groups only, never for one person.",
    UNDECIDED: "These data cannot tell for {}.",
    NEITHER: "Do not report {}.",
}

KEYS = DATA_SET, SOURCE, SUBSCORE
INTERVALS = Column("*_low", "The low end of a 95% interval"), Column("*_high", "Its high end")
PRMSES = (
    Column("reliability", "The share of its true skill that its own items predict", "Own items"),
    Column("prmse_total", "The share that the total predicts", "The total"),
    Column("prmse_augmented", "The share that all the subscores predict together", "Augmented"),
)
RECOMMENDATIONS = Table(
    "recommendations",
    "The verdict on every candidate, the reason that decides it, and what would change it.",
    *(*KEYS, tables.ITEMS, tables.ITEMS_TAKEN, *PRMSES),
    Column("recommendation", "One of five verdicts"),
    Column("reason", "The first reason that decides it"),
    Column("borderline", "Whether another sample could well reverse it"),
    Column("needed", "What would change it", "What it would take"),
    Column("contrast", "Its own contrast with the rest of the test"),
    Column("contrast_se", "The standard error of that"),
    Column("stability", "Its bootstrap stability, if it was found in the data"),
    Column("for_groups", "Whether it serves groups too"),
    Column("group_size", "From what size of group"),
    Column("basis", "The groups that show it"),
    Column("artefact", "What explains its contrast, if not a skill"),
    Column("possibly_one_passage", "Whether it may be one passage"),
    Column("possibly_position", "Whether it may be an effect of position"),
    Column("same_as", "The declared part that has the same items"),
    Column("chosen", "Whether it belongs to the one recommended set"),
)
SUBSCORE_ITEMS = Table(
    "subscore_items",
    "The items of each subscore.",
    *(SOURCE, SUBSCORE, tables.ITEMS),
    Column("item_names", "Their names"),
)
SKILL_CORRELATIONS = Table(
    "skill_correlations",
    "Correlations of the true skills.",
    *(*KEYS, tables.OTHER_SUBSCORE),
    Column("correlation", "Free of measurement error"),
    Column("se", "Its standard error", digits=3),
)
SKILL_VALUE = Table(
    "skill_value",
    "The share of the variance in a person's true skill (PRMSE) that each score predicts: the "
    "subscore's own items, the total, and the augmented subscore, which draws on the whole test.",
    *(*KEYS, tables.ITEMS, tables.ITEMS_TAKEN, *PRMSES, *INTERVALS),
    Column("points", "The points that a person can earn on it"),
    Column("gain", "Of its own items over the total"),
    Column("gain_augmented", "Of the augmented subscore over the total"),
    Column("more_items", "How many more items it needs to stand alone"),
)
GROUP_VALUE = Table(
    "group_value",
    "What a real group's mean subscore gains over its mean total.",
    *(*KEYS, *INTERVALS),
    Column("basis", "The groups", key=True),
    Column("groups", "How many there are"),
    Column("typical_size", "Their typical size"),
    Column("reliability", "Of their mean subscores"),
    Column("gain", "Over their mean totals"),
    Column("prmse_subscore", "For groups of 100"),
    Column("prmse_total", "The total's, for groups of 100"),
    Column("group_size", "The size from which it adds value"),
    Column("reliable_size", "The size from which it is reliable enough"),
)
SKILL_MEANS = Table(
    "skill_means",
    "Group means on the true skills, in SDs.",
    *(DATA_SET, SOURCE, tables.VARIABLE, tables.GROUP, SUBSCORE, tables.PEOPLE),
    Column("mean", "In SDs of the true skill"),
    Column("se", "Its standard error"),
    Column("low", "The low end of its 95% interval"),
    Column("high", "The high end"),
    Column("equal_gap", "The mean if the group's gap were the same on every skill"),
)


@dataclass(frozen=True, repr=False, eq=False)
class Recommendations(Result):
    """The `advice` on every split, and the groups' `profiles` on each split's true skills."""

    contrasts: Contrasts
    stability: Stability
    advice: Advice
    profiles: dict[str, TrueProfiles]

    @property
    def featured(self) -> str:
        """The split that the report speaks of: the chosen one, else the nearest to being chosen."""

        def promise(source: str) -> tuple[bool, ...]:
            split = self.advice.splits[source]
            undecided = bool((split.verdicts["recommendation"] == UNDECIDED).any())
            skills = bool(split.distinctness["skill"].any())
            return skills and undecided, undecided, skills, source != CLUSTER

        return self.advice.source or max(self.advice.splits, key=promise)

    def tables(self) -> dict[Table, pd.DataFrame]:
        splits = self.advice.splits.items()
        return {
            RECOMMENDATIONS: self.advice.recommendations,
            SUBSCORE_ITEMS: stack({s: _items(split.fitted) for s, split in splits}),
            SKILL_CORRELATIONS: stack({s: skill_correlations(split.fitted) for s, split in splits}),
            SKILL_VALUE: stack({s: split.for_people for s, split in splits}),
            GROUP_VALUE: stack({s: split.for_groups for s, split in splits}),
            SKILL_MEANS: stack({s: own.means for s, own in self.profiles.items()}),
        } | tables.in_twins(PROFILE_TESTS, {s: own.tests for s, own in self.profiles.items()})

    def files(self) -> dict[str, str]:
        sample = self.contrasts.clusters.data.sample
        return (
            {scoring.MODEL_FILE: scoring.model_text(self.advice, sample.responses)}
            if sample
            else {}
        )

    def view(self) -> Block:
        split, columns = self.advice.splits[self.featured], ["items", "recommendation", "reason"]
        verdicts = self.advice.recommendations
        return say(
            SKILL_CORRELATIONS.show(skill_correlations(split.fitted)),
            self._value(),
            GROUP_VALUE.show(split.for_groups, columns=["groups", "reliability", "gain"]),
            RECOMMENDATIONS.show(verdicts, columns=[*columns, "needed"], mark=verdicts["chosen"]),
        )

    def findings(self) -> list[Finding]:
        own, parts = self.advice.splits[self.featured].verdicts, SPLITS[self.featured]
        lines = [f"{row.cluster}: {row.recommendation}. {row.reason}" for row in own.itertuples()]
        found = [Finding(Urgency.ACT, f"The {parts}", say(lines), (), None, self._headline())]
        if len(own) > 1:
            text = "Each score's worth is the share of a true skill's variance that it predicts."
            found += [Finding(Urgency.ACT, "Worth", text, (self._value(),), self._steps())]
        true = self.profiles[self.featured]
        return found + [
            _profile(self.featured, true, t) for t in true.tests.itertuples() if len(own) > 1
        ]

    def _value(self) -> Block:
        value = self.advice.splits[self.featured].for_people
        return SKILL_VALUE.show(value, columns=["items_taken", *(c.name for c in PRMSES)])

    def _headline(self) -> str:
        source, own = self.advice.source, self.advice.splits[self.featured].verdicts
        verdict = own["recommendation"]
        if source is None:
            return self._no_subscores()
        orders = [
            text.format(_named(own[verdict == k]))
            for k, text in ORDERS.items()
            if (verdict == k).any()
        ]
        count = self.advice.recommendations["chosen"].sum()
        share = f"{count} of the {len(own)}" if count < len(own) else f"All {count}"
        share = "Both" if count == len(own) == 2 else share
        earn = "earns a score of its own" if count == 1 else "earn a score of their own"
        lead = f"{share} {SPLITS[source]} {earn}."
        if not verdict.isin(FOR_PEOPLE).any():
            lead = "Give individuals the total score alone."
        if self.advice.recommendations.query("chosen")["borderline"].any():
            orders += ["Some of this is borderline."]
        return " ".join([lead, *orders])

    def _no_subscores(self) -> str:
        contrasts, every = self.contrasts.by_source, self.advice.recommendations
        searched_only = list(contrasts) == [CLUSTER] and contrasts[CLUSTER].undecided
        if searched_only or (every["recommendation"] == UNDECIDED).any():
            return (
                "These data cannot tell whether any subscore is worth reporting. For now, report "
                "the total score alone."
            )
        if any(split.distinctness["skill"].any() for split in self.advice.splits.values()):
            why = "Some parts do measure skills of their own, but too briefly or not well enough."
        elif all(c.outcome in (Structure.NONE, Structure.WEAK) for c in contrasts.values()):
            why = "For practical purposes, the items measure one skill."
        else:
            why = "No part of the test is shown to measure a skill of its own."
        return f"No subscore is worth reporting: report the total score alone. {why}"

    def _steps(self) -> Block:
        own, steps = self.advice.splits[self.featured].verdicts, []
        if self.advice.source == CLUSTER:
            steps += [
                "Read each cluster's items, in `subscore_items.csv`, and name it only if they "
                "share a skill."
            ]
        if own["recommendation"].isin(FOR_PEOPLE).any():
            steps += [
                f"To score candidates, run `{COMMAND}`, where RESULTS is this report's folder."
            ]
        wanting = own[own["recommendation"].isin([UNDECIDED, NEITHER]) & (own["needed"] != "")]
        for need, rows in wanting.groupby("needed", sort=False):
            steps += [f"For {_named(rows)}, this would be needed: {need}"]
        return coded(
            " ".join(steps) or "Keep one total score. Repeat the study if the test changes."
        )


@step
def recommend(
    folds: Folds, contrasts: Contrasts, stability: Stability, demands: Demands | None = None
) -> Recommendations:
    """Fit each split as correlated skills on whole forms, judge its parts, and choose one set."""
    data, found = folds.data, contrasts.clusters
    models = {source: fit_split(data, split) for source, split in found.splits.items()}
    advice = advise(folds, found, found.confirmation, stability, demands, data.checks, models)
    true = {s: true_profiles(split.fitted, data.checks) for s, split in advice.splits.items()}
    return Recommendations(contrasts, stability, advice, true)


def _items(fitted: SplitFit) -> pd.DataFrame:
    members = [fitted.skills.index[fitted.skills == name] for name in fitted.names]
    names = [", ".join(map(str, items)) for items in members]
    return pd.DataFrame({"cluster": fitted.names, "items": map(len, members), "item_names": names})


def _named(rows: pd.DataFrame) -> str:
    """By name if there is room, and otherwise counted."""
    names = rows["cluster"].str.replace(r"^.*(,| and ).*$", r"“\g<0>”", regex=True)
    return text if len(text := listed(names, None)) <= MOST_NAMED else f"{len(names)} of them"


def _profile(source: str, true: TrueProfiles, test: Any) -> Finding:
    """Whether one variable's groups differ by skill, with a figure if they do."""
    from scorelab.subscores.figures import profile_lines

    topic = f"Groups by {test.variable}"
    if pd.isna(test.shape_p):
        text = f"Whether their gaps differ by skill cannot be tested ({test.obstacle})."
        return Finding(Urgency.BACKGROUND, topic, text)
    if not test.bends:
        return Finding(Urgency.BACKGROUND, topic, "Their gaps do not clearly differ by skill.")
    means = true.means[true.means["variable"] == test.variable]
    bend = means["mean"] - means["equal_gap"]
    row = (bend.abs() / means["se"]).idxmax()
    little = ", which is little" if abs(bend[row]) < SMALL_BEND else ""
    text = (
        f"Their gaps differ from skill to skill. Most clearly, “{means['group'][row]}” stands "
        f"{abs(bend[row]):.2f} standard deviations {'higher' if bend[row] > 0 else 'lower'} on "
        f"{means['cluster'][row]} than its own overall level{little}."
    )
    drawn = figure(
        f"profiles_pool_{source}_{test.variable}",
        partial(profile_lines, means),
        f"Means on the true skills by {test.variable}, in standard deviations, with 95% intervals.",
        f"A line for each group of {test.variable}, across the {SPLITS[source]}.",
    )
    return Finding(Urgency.CLEAR, topic, text, (drawn,))
