"""Advice from section totals and their reliabilities alone."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from scorelab.prose import listed
from scorelab.psychometrics.checks import Screened
from scorelab.reporting import Block, Column, Finding, Result, Table, Urgency, say, table
from scorelab.subscores.sample.reading import SectionTotals
from scorelab.subscores.settings import Demands
from scorelab.subscores.steps import Skipped
from scorelab.subscores.tables import DATA_SET, SECTION, SOURCE, SUBSCORE, square, stack
from scorelab.subscores.value import presentation, prmse
from scorelab.subscores.value.added_value import ADDED_VALUE, CORRELATIONS, haberman_table, pairs
from scorelab.subscores.value.verdicts import REPORTED, Report, judge_totals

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
    moments: prmse.ScoreMoments
    value: pd.DataFrame
    for_people: pd.DataFrame
    verdicts: pd.DataFrame
    fragile: list[str]

    @property
    def weights(self) -> pd.DataFrame:
        """The regression of each section's true score on the scores of all the sections."""
        (true, error), means = (m[0] for m in self.moments.estimate), self.moments.means
        names = pd.Index(self.moments.names, name="cluster")
        weights = pd.DataFrame(np.linalg.solve(true + error, true).T, names, list(names))
        intercept = (means - weights @ means).rename("intercept")
        return pd.concat([intercept, weights.add_prefix("weight_")], axis=1).reset_index()

    def tables(self) -> dict[Table, pd.DataFrame]:
        chosen = self.verdicts["recommendation"].isin(REPORTED)
        made = {
            ADDED_VALUE[1]: self.value,
            WEIGHTS: self.weights,
            CORRELATIONS: pairs(self.moments),
            presentation.SKILL_VALUE: self.for_people,
            presentation.RECOMMENDATIONS: self.verdicts.assign(chosen=chosen),
        }
        return {t: stack({SECTION: rows}) for t, rows in made.items()}

    def view(self) -> Block:
        columns = ["is_skill", "is_reliable", "beats_total", "recommendation", "reason"]
        return say(
            self._correlations(),
            haberman_table(SECTION, self.value),
            presentation.RECOMMENDATIONS.show(self.verdicts, columns=columns),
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
        if (corrected := pairs(self.moments)["corrected"].max()) > 1:
            text += (
                f" Two sections' true scores would correlate {corrected:.2f}, so either they are "
                "one skill or a reliability is too low for these people."
            )
        return [
            *presentation.findings(SECTION, self.verdicts, self.demands),
            *self._augmenting(),
            Finding(urgency, "From totals alone", text, (self._correlations(),), step, lead),
        ]

    def _augmenting(self) -> list[Finding]:
        rows = self.weights[self.verdicts["recommendation"] == Report.AUGMENTED]
        if rows.empty:
            return []
        headings = {f"weight_{name}": name for name in self.moments.names}
        text = "Each is a weighted sum of a person's section scores."
        step = "Compute the augmented scores with the weights in `augmented_weights.csv`."
        shown = WEIGHTS.show(rows, headings=headings)
        return [Finding(Urgency.CLEAR, "Augmented scores", text, (shown,), step)]

    def _correlations(self) -> Block:
        matrix = square(prmse.subscore_correlations(self.moments))
        caption = (
            "Correlations of the sections above the diagonal. Below it they are corrected for "
            "unreliability, so that 1 would mean one and the same skill."
        )
        return table(matrix.assign(reliability=self.totals.reliabilities.to_numpy()), caption)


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
    scores, given, people = sample.scores, sample.reliabilities, sample.sampling
    demands = demands or Demands()
    for_people, verdicts = judge_totals(scores, given, people, demands)
    lower = judge_totals(scores, np.maximum(given - OVERSTATED, given / 2), people, demands)[1]
    lost = verdicts["recommendation"].isin(REPORTED) & ~lower["recommendation"].isin(REPORTED)

    moments = _moments(scores, given, people.w)
    value = prmse.added_value(moments)
    for name, same in [("prmse_subscore", "reliability"), ("prmse_total",) * 2, ("gain",) * 2]:
        value[[f"{name}_low", f"{name}_high"]] = for_people[[f"{same}_low", f"{same}_high"]]
    value[["items", "items_taken", "omega", "more_items"]] = np.nan
    never = np.zeros(len(value), bool)
    verdicts = presentation.beside_haberman(verdicts, value["adds_value"].to_numpy(), never, never)
    fragile = list(verdicts.loc[lost, "cluster"])
    return TotalsAdvice(sample, demands, moments, value, for_people, verdicts, fragile)


def _moments(scores: pd.DataFrame, reliabilities: pd.Series, w: np.ndarray) -> prmse.ScoreMoments:
    """The moments of a test in which each section is one item."""
    covariance, ones = np.cov(scores, rowvar=False, aweights=w), np.ones(scores.shape[1])
    error = np.diag(np.diag(covariance) * (1 - reliabilities.to_numpy()))
    return prmse.ScoreMoments(
        names=tuple(scores),
        holds=np.diag(ones),
        sizes=ones,
        means=w @ scores.to_numpy() / len(w),
        true=(covariance - error)[None],
        error=error[None],
        lengths=np.outer(ones, ones),
        overlooked=0 * ones,
    )
