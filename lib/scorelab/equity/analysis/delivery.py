"""The score table as a step of the study: how far it can be trusted, and what to do."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from scorelab import equity, reporting
from scorelab.equity.analysis.drift import anchor_drift
from scorelab.equity.analysis.robustness import better_method
from scorelab.equity.analysis.score_table import SCORE_TABLE, SIGN_OFF, delivered, typical
from scorelab.equity.analysis.standard_errors import Errors
from scorelab.equity.analysis.ways import PARTS, Ways
from scorelab.equity.columns import RAW, REFERENCE_FORM, SCALE, SECTION
from scorelab.equity.design.structure import Design
from scorelab.equity.thresholds import LARGE_ERROR
from scorelab.equity.wording import listed, on
from scorelab.reporting import Block, Column, Finding, Plotted, Table, Urgency, say, skipped

WAYS = Table(
    "ways",
    "Where the score table is withheld, the conversion in the ways that should agree.",
    *(SECTION, REFERENCE_FORM, Column("way", "How it was derived", key=True), RAW, SCALE),
)
SOURCES = {
    "se_people": "who happened to sit the forms",
    "se_anchors": "the items that the forms share",
    "se_method": "the method",
    "se_scale": "the reference scale",
}
ACROSS, MOST_PRINTED = 4, 160  # raw scores in a row of the printed table, and in all


@dataclass(frozen=True, repr=False, eq=False)
class ScoreTable(Plotted):
    """The `table` of `score_table`, and the `marks` of `sign_off`. `plot` draws its error."""

    errors: Errors
    table: pd.DataFrame
    marks: pd.DataFrame

    @property
    def design(self) -> Design:
        return self.errors.design

    @property
    def ways(self) -> dict[str, pd.DataFrame]:
        """For each section whose table is withheld, the conversions that contradict each other."""
        return {name: s.ways for name, s in self.design.sections.items() if s.ways is not None}

    def tables(self) -> dict[Table, pd.DataFrame]:
        found = {SCORE_TABLE: self.table} if self.design.reference_forms else {}
        if found and self.design.cut_scores:
            found[SIGN_OFF] = self.marks
        if self.ways:
            long = {name: ways.unstack().rename("scale") for name, ways in self.ways.items()}
            found[WAYS] = pd.concat(long, names=["section"]).reset_index()
        return found

    def draw(self) -> "equity.figures.Figure":
        return equity.figures.table_error(self.design, self.table)

    def view(self) -> Block:
        shown = [self._side_by_side(name) for name in self.ways]
        if len(self.table):
            alt = "The whole standard error at each raw score, above its four parts."
            drawn = reporting.figure(
                "score_table", self.draw, "The score table's standard error.", alt
            )
            shown += [self._parts_shown(), drawn, self._marks_shown()]
        return say(*shown) if shown else skipped("There is no score table.")

    def findings(self) -> list[Finding]:
        sections = list(self.table["section"].unique())
        lacking = [name for name in self.design.reported if name not in delivered(self.design)]
        found = [self._withheld(name) for name in lacking if self.design.reference_forms]
        if sections:
            found.append(self._summary(sections))
        return [*found, *filter(None, map(self._caution, sections))]

    def _show(self, declared: Table, rows: pd.DataFrame, caption: str, **options: Any) -> Block:
        """Some rows, without a test's only section or a column that is empty."""
        rows = rows if len(self.design.reported) > 1 else rows.drop(columns="section")
        return declared.show(rows.dropna(axis=1, how="all"), caption, **options)

    def _parts_shown(self) -> Block:
        rows = typical(self.errors).loc[self.table["section"].unique()].reset_index()
        caption = (
            f"The score table's standard error at a typical score, in {self.design.score_unit}. "
            f"Its parts add as squares. They come from {listed(SOURCES.values())}."
        )
        return self._show(SCORE_TABLE, rows, caption, csv=None)

    def _marks_shown(self) -> Block:
        caption = (
            f"Each pass mark, with its standard error in {self.design.score_unit}. If the table is "
            "right, pass rates differ only as the forms' takers do. “Cut − 1” and “Cut + 1” are "
            "the pass rates if the raw cut moved by a point, on each section of a composite. “Same "
            "result” is the share who would pass twice or fail twice on two such forms."
        )
        rows = self.marks.drop(columns="raw_cut_se")
        rows["raw_cut"] = rows["raw_cut"].map("{:g}".format, na_action="ignore")
        return self._show(SIGN_OFF, rows, caption) if len(rows) else say()

    def _summary(self, sections: list[str]) -> Finding:
        """The table at its least certain pass mark, or else overall. It leads a plain equating."""
        design, marks = self.design, self.marks
        se = typical(self.errors).loc[sections, "se"]
        where, error, text = f"a typical score{on(design, se.idxmax())}", se.max(), ""
        if marks["se"].notna().any():
            mark = marks.loc[marks["se"].idxmax()]
            where, error = f"the pass mark of {mark.cut_score:g}{on(design, mark.section)}", mark.se
            if mark.raw_cut_se >= 0:
                text = f"Its raw cut is {mark.raw_cut:g}, with an error of {mark.raw_cut_se:.1f}. "
        lead = f"At {where}, the score table's standard error is {error:.2f} {design.score_unit}"
        lead += ", and at no other mark is it more." if marks["se"].count() > 1 else "."
        worst = self.table.loc[self.table["se"].idxmax()]
        if worst.se > 2 * max(error, design.dtm(worst.section)):
            at = f"a raw score of {worst.raw:g}{on(design, worst.section)}"
            text += f"At {at}, the error reaches {worst.se:.2f}. "
        text = (
            f"{lead} {text}The true conversion should lie within two standard errors of the table "
            "19 times in 20. That error is shared by all who earn a raw score, and leaves out a "
            "person's own luck on the day."
        )
        if rated := [name for name in sections if design.method_of(name) != design.method]:
            text += f" The few rated tasks of {listed(rated)} take {design.method_of(rated[0])}."
        evidence = self._marks_shown(), self._parts_shown()
        step = "Report the new form's scores by the score table, `score_table.csv`."
        if design.subgroups:
            return Finding(Urgency.BACKGROUND, "The score table", text, evidence, step)
        printed = (*evidence, *map(self._printed, sections))
        return Finding(Urgency.CLEAR, "The score table", text, printed, step, lead)

    def _printed(self, name: str) -> Block:
        """A section's table, folded into columns so that it fits on a page."""
        rows = self.table.loc[self.table["section"] == name, ["raw", "reported", "se"]]
        down = -(-len(rows) // ACROSS)
        blocks = [rows[at : at + down].reset_index(drop=True) for at in range(0, len(rows), down)]
        wide = pd.concat([block.add_suffix(str(k)) for k, block in enumerate(blocks)], axis=1)
        wide = wide.assign(**wide.filter(regex="^r").map("{:g}".format, na_action="ignore"))
        names = {"raw": "Raw", "reported": "Report", "se": "Error"}
        headings = {column: names[column[:-1]] for column in wide}
        caption = f"The score table for form {self.design.new_form}{on(self.design, name)}."
        if len(rows) > MOST_PRINTED:
            return say()
        return reporting.table(wide, caption, headings=headings, csv=SCORE_TABLE.name)

    def _caution(self, name: str) -> Finding | None:
        """Where the error is large, what can still be done about its largest part."""
        design, row = self.design, typical(self.errors).loc[name]
        if row["se"] <= max(design.dtm(name), LARGE_ERROR * Ways(self.errors.conversions, name).sd):
            return None
        text = (
            f"The score table{on(design, name)} has a standard error of {row['se']:.1f} "
            f"{design.score_unit}, and may be off by twice that. Most of it comes from "
            f"{SOURCES[row[PARTS].idxmax()]}."
        )
        step = self._remedy(name) or (
            "Before issuing results, decide how to treat those within two standard errors of a "
            "pass mark."
        )
        lead = "The score table is uncertain."
        return Finding(Urgency.CAUTION, "An uncertain table", text, (), step, lead)

    def _remedy(self, name: str) -> str | None:
        part = typical(self.errors).loc[name, PARTS].idxmax()
        few = part == "se_people"
        if (few or part == "se_method") and (keys := better_method(self.errors, name, few)):
            why = "is usually more accurate with so few people" if few else "suits these data"
            return f"Run the study again with {keys}, which {why}."
        linking = anchor_drift(self.design).query("section == @name and used and ~drifted")
        if part == "se_anchors" and len(linking):
            most = linking["effect"].abs().groupby(linking["anchor"]).max().nlargest(3).index
            return (
                f"See whether {listed(most)} changed in wording, position or exposure. Where one "
                "did, list only the other shared items under `anchors`, and run again."
            )
        return None

    def _withheld(self, name: str) -> Finding:
        where, evidence, step = on(self.design, name), [], None
        text, lead = f"A check failed{where}.", f"There is no score table{where}."
        if name in self.ways:
            text = f"The ways to convert raw scores{where} should agree, and do not."
            evidence = [self._side_by_side(name)]
            step = self._remedy(name) if name in self.design.equated else None
        return Finding(Urgency.FAILED, "No score table", text, tuple(evidence), step, lead)

    def _side_by_side(self, name: str) -> Block:
        """The ways, at the raw scores of people from the bottom to the top."""
        design = self.design
        raw = design.sections[name].samples[design.new_form].raw
        raw = np.unique(np.quantile(raw, [0.02, 0.1, 0.5, 0.9, 0.98], method="nearest"))
        caption = f"What some raw scores{on(design, name)} convert to, in {design.score_unit}."
        rows = self.ways[name].iloc[raw].rename(index="Raw {:g}".format).T
        return WAYS.show(rows, caption, digits=1)


def deliver(errors: Errors) -> ScoreTable:
    """The table by which the new form's scores are reported, and what signing it takes.

    >>> from scorelab import equity, reporting
    >>> equity.deliver(equity.example_errors()).marks["raw_cut"].tolist()
    [13.0]
    """
    return ScoreTable(errors, equity.score_table(errors), equity.sign_off(errors))
