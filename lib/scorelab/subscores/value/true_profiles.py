"""What the study says of groups' means on the true skills."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import pandas as pd

from scorelab.reporting import Block, Finding, Result, Table, Urgency, figure, say, skipped
from scorelab.subscores.steps import step
from scorelab.subscores.tables import SPLITS, in_twins, stack
from scorelab.subscores.value.advice import Advice
from scorelab.subscores.value.group_value import SKILL_MEANS, TrueProfiles
from scorelab.subscores.value.profiles import PROFILE_TESTS

SMALL_BEND = 0.1  # SDs


@dataclass(frozen=True, repr=False, eq=False)
class SkillMeans(Result):
    """The groups' profiles on each split's true skills, `by_source`."""

    advice: Advice
    by_source: dict[str, TrueProfiles]

    def tables(self) -> dict[Table, pd.DataFrame]:
        means = stack({source: own.means for source, own in self.by_source.items()})
        tests = {source: own.tests for source, own in self.by_source.items()}
        return {SKILL_MEANS: means} | in_twins(PROFILE_TESTS, tests)

    def view(self) -> Block:
        if not (found := self.findings()):
            return skipped("There are no groups, or no skills, to compare.")
        said = (say(f"{each.topic}. {each.text}", *each.evidence) for each in found)
        return say(*said, self.by_source[self.advice.featured].view())

    def findings(self) -> list[Finding]:
        true = self.by_source[self.advice.featured]
        if true.means["cluster"].nunique() < 2:
            return []
        return [_profile(self.advice.featured, true, test) for test in true.tests.itertuples()]


@step
def skill_means(advice: Advice) -> SkillMeans:
    """Each group's mean on the true skills of every split, and whether its profile bends."""
    return SkillMeans(advice, {source: split.profiles for source, split in advice.splits.items()})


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
