"""Groups' means on the true skills, and whether their gaps differ from skill to skill."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from scorelab.reporting import Block, Column, Finding, Result, Table, Urgency, figure, say, skipped
from scorelab.subscores import tables
from scorelab.subscores.steps import step
from scorelab.subscores.tables import DATA_SET, SOURCE, SPLITS, SUBSCORE, stack
from scorelab.subscores.value.advice import Advice
from scorelab.subscores.value.grouping import means_table
from scorelab.subscores.value.observed_profiles import PROFILE_TESTS
from scorelab.subscores.value.splits import Comparison, SplitFit

SMALL_BEND = 0.1  # SDs
SHAPE_COLUMNS = ["variable", "shape_chi2", "shape_df", "shape_p", "largest_bend", "obstacle"]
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
class TrueProfiles(Result):
    """`means` has a row for each group and skill, and `tests` one for each variable."""

    means: pd.DataFrame
    tests: pd.DataFrame

    def view(self) -> Block:
        tests = PROFILE_TESTS[0].show(
            self.tests,
            "Do the groups' gaps differ from skill to skill?",
            columns=["shape_p", "largest_bend", "bends"],
        )
        return say(tests, SKILL_MEANS.show(self.means, columns=["n", "mean", "se"]))


@dataclass(frozen=True, repr=False, eq=False)
class SkillMeans(Result):
    """The groups' profiles on each split's true skills, `by_source`."""

    advice: Advice
    by_source: dict[str, TrueProfiles]

    def tables(self) -> dict[Table, pd.DataFrame]:
        means = stack({source: own.means for source, own in self.by_source.items()})
        tests = {source: own.tests for source, own in self.by_source.items()}
        return {SKILL_MEANS: means} | tables.in_twins(PROFILE_TESTS, tests)

    def view(self) -> Block:
        if not (found := self.findings()):
            return skipped("There are no groups, or no skills, to compare.")
        said = (say(f"{each.topic}. {each.text}", *each.evidence) for each in found)
        means = self.by_source[self.advice.featured].means
        return say(*said, SKILL_MEANS.show(means, columns=["n", "mean", "se"]))

    def findings(self) -> list[Finding]:
        true = self.by_source[self.advice.featured]
        if true.means["cluster"].nunique() < 2:
            return []
        return [_profile(self.advice.featured, true, test) for test in true.tests.itertuples()]


@step
def skill_means(advice: Advice) -> SkillMeans:
    """Each group's mean on the true skills of every split, and whether its profile bends."""
    profiles = {source: true_profiles(split.fitted) for source, split in advice.splits.items()}
    return SkillMeans(advice, profiles)


def true_profiles(fitted: SplitFit) -> TrueProfiles:
    """Means in SDs of the true skills, which unreliability does not shrink.

    `equal_gap` is where a group would stand if its gap were the same on every skill. A variable
    `bends` if its groups depart from that, at the 5% level over all the variables.
    """
    failed, tests = fitted.data.withheld, []
    for variable in map(str, fitted.data.background):
        obstacle = failed or _obstacle(fitted, variable)
        numbers = [np.nan] * 4 if obstacle else _shape(fitted.comparisons[variable])
        tests.append([variable, *numbers, obstacle])
    table = pd.DataFrame(tests, columns=SHAPE_COLUMNS)
    table = table.astype(dict.fromkeys(SHAPE_COLUMNS[1:-1], float))
    tables = [
        _means(each, fitted.names).assign(variable=variable)
        for variable, each in fitted.comparisons.items()
    ]
    table["bends"] = table["variable"].isin([] if failed else fitted.bent)
    rows = pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()
    return TrueProfiles(rows.reindex(columns=SKILL_MEANS.names[2:]), table)


def _shape(compared: Comparison) -> list[float]:
    """The test, and the furthest that a tested group's mean stands from its `equal_gap`."""
    means = compared.means
    bends = np.abs(means.means - means.level)[compared.tested & (means.n > 0)]
    return [*(compared.shape[name] for name in ("chi2", "df1", "p")), bends.max()]


def _means(compared: Comparison, names: list[str]) -> pd.DataFrame:
    level = np.tile(compared.means.level, (len(names), 1))
    return means_table(compared.means, compared.labels, names, equal_gap=level)


def _obstacle(fitted: SplitFit, variable: str) -> str:
    """Why there is no test of shape; empty if there is one."""
    compared, count = fitted.comparisons.get(variable), len(fitted.names)
    if count < 2 or compared is None or len(compared.labels) < 2:
        return "fewer than two subscores" if count < 2 else "fewer than two groups"
    if compared.shape:
        return ""
    if compared.means.test_shape(compared.tested):
        return "the groups share no form"
    return "too few people" if fitted.data.sampling.clusters is None else "too few clusters"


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
