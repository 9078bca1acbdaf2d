"""Advice from section totals and their reliabilities alone."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from scorelab.prose import listed
from scorelab.psychometrics.checks import Screened
from scorelab.reporting import Block, Column, Finding, Result, Table, Urgency, say
from scorelab.subscores.sample.reading import SectionTotals
from scorelab.subscores.settings import Demands
from scorelab.subscores.steps import Skipped
from scorelab.subscores.tables import DATA_SET, SECTION, SOURCE, SUBSCORE, stack
from scorelab.subscores.value import added_value as plain
from scorelab.subscores.value import verdicts as rules
from scorelab.subscores.value.prmse import Sums, value_for_people
from scorelab.subscores.value.verdicts import RECOMMENDATIONS, REPORTED, SKILL_VALUE, Report

OVERSTATED = 0.05  # how much too high a reliability can easily be, if it ignores passages or raters
WEIGHTS = Table(
    "augmented_weights",
    "An augmented score, on its section's own scale, is the intercept plus each section's score "
    "times its weight.",
    *(DATA_SET, SOURCE, SUBSCORE),
    Column("intercept", "The constant", digits=3),
    Column("weight_*", "The weight of that section's score", digits=3),
)


@dataclass(frozen=True, repr=False, eq=False)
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
            SKILL_VALUE: self.for_people,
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
    moments = plain.ScoreMoments(parts, np.append(means, means.sum()), *covariances, sums.df)
    value = plain.added_value(moments)
    verdicts, fragile = rules.beside_haberman(verdicts, value), list(verdicts.loc[lost, "cluster"])
    return TotalsAdvice(sample, demands, moments, value, for_people, verdicts, fragile)
