"""The score table as a step of the study."""

from dataclasses import dataclass

import pandas as pd

from scorelab.equity.analysis.standard_errors import Errors
from scorelab.equity.analysis.total_conversion import score_table
from scorelab.equity.columns import RAW, SCALE, SECTION
from scorelab.equity.wording import listed, on
from scorelab.reporting import Block, Column, Finding, Result, Table, Urgency

SCORE_TABLE = Table(
    "score_table",
    "The score table: unrounded and reported scores.",
    *(SECTION, RAW, SCALE),
    Column("reported", "The score to report, within the scale's limits"),
    Column("se", "Its standard error"),
    Column("passes", "The highest pass mark that it reaches", "Pass mark reached"),
    Column("se_*", "The parts of the standard error"),
)


@dataclass(frozen=True, repr=False, eq=False)
class ScoreTable(Result):
    """The `table` of `score_table`."""

    errors: Errors
    table: pd.DataFrame

    def tables(self) -> dict[Table, pd.DataFrame]:
        return {SCORE_TABLE: self.table}

    def view(self) -> Block:
        return SCORE_TABLE.show(self.table.dropna(axis=1, how="all"))

    def findings(self) -> list[Finding]:
        design = self.errors.design
        failed = [name for name in design.sections if design.checks.failed(section=name)]
        if (table := self.table[~self.table["section"].isin(failed)]).empty:
            return []
        worst = table.groupby("section", sort=False)["se"].max()
        errors = listed(f"{se:.2f}{on(design, section)}" for section, se in worst.items())
        text = f"Its standard error, in {design.score_unit}, is at most {errors}."
        for section, rows in table.groupby("section", sort=False):
            for cut in design.cut_scores.get(section, ()):
                raw = rows.loc[rows["passes"] >= cut, "raw"].min()
                needs = "is out of reach" if pd.isna(raw) else f"takes a raw score of {raw:g}"
                text += f" The pass mark of {cut:g}{on(design, section)} {needs}."
        if design.subgroups:
            return [Finding(Urgency.BACKGROUND, "The score table", text)]
        step = "Report the new form's scores by the score table."
        return [Finding(Urgency.CLEAR, "The score table", text, (self.view(),), step)]


def deliver(errors: Errors) -> ScoreTable:
    """The table by which the new form's scores are reported."""
    return ScoreTable(errors, score_table(errors))
