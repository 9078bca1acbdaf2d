"""Group profiles as the paper has them: mean standardised subscores, MANOVA and Tukey's tests."""

from dataclasses import dataclass
from functools import partial

import pandas as pd

from scorelab.psychometrics.disclosure import MIN_GROUP
from scorelab.reporting import Block, Column, Table, figure, say, skipped, span
from scorelab.subscores import tables
from scorelab.subscores.steps import Step, step
from scorelab.subscores.structure.composites import Composites, project
from scorelab.subscores.structure.correlations import Correlations
from scorelab.subscores.structure.folds import Folds
from scorelab.subscores.tables import CLUSTER, GROUP, PEOPLE, SPLITS, SUBSCORE, VARIABLE, paper
from scorelab.subscores.value.group_tests import manova_tests, tukey_tests
from scorelab.subscores.value.profiles import group_profiles, score_people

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


@dataclass(frozen=True, repr=False, eq=False)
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
    means, manova, tukey = (
        {source: tabulate(data, own) for source, own in scores.items()}
        for tabulate in (group_profiles, manova_tests, tukey_tests)
    )
    projected = project(data, correlations, composites.solution, composites)
    agreement = projected.corrwith(scores[CLUSTER].values).rename("correlation")
    return Profiles(means, manova, tukey, agreement)
