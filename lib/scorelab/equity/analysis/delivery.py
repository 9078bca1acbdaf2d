"""The score table as a step of the study: how far it can be trusted, and what to do."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from scorelab import equity
from scorelab.equity.analysis.method_comparison import better_method
from scorelab.equity.analysis.score_table import (
    SCORE_TABLE,
    SIGN_OFF,
    score_table,
    sign_off,
    typical,
)
from scorelab.equity.analysis.standard_errors import Errors
from scorelab.equity.analysis.ways import PARTS, Ways
from scorelab.equity.columns import RAW, REFERENCE_FORM, SCALE, SECTION
from scorelab.equity.design.structure import EVERYONE, Design
from scorelab.equity.thresholds import LARGE_ERROR
from scorelab.equity.wording import forms, listed, on
from scorelab.reporting import (
    Block,
    Column,
    Finding,
    Plotted,
    Table,
    Urgency,
    figure,
    say,
    skipped,
    table,
)

WAYS = Table(
    "ways",
    "The conversion, derived in the ways that should agree.",
    *(SECTION, REFERENCE_FORM, Column("way", "How it was derived", key=True), RAW, SCALE),
)
SOURCES = {
    "se_people": "who happened to sit the forms",
    "se_anchors": "which items the forms share",
    "se_method": "the method",
    "se_scale": "the reference scale",
}
MOST_SPELLED_OUT = 3  # pass marks; the table has them all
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

    @cached_property
    def ways(self) -> pd.DataFrame:
        """Each link's conversion in the ways that should agree, also where it is withheld."""
        found = {
            name: section.ways.unstack().rename("scale")
            for name, section in self.design.sections.items()
            if section.ways is not None and section.ways.size
        }
        return pd.concat(found, names=["section"]).reset_index() if found else WAYS.empty()

    def tables(self) -> dict[Table, pd.DataFrame]:
        if not self.design.reference_forms:
            return {}
        marks = {SIGN_OFF: self.marks} if self.design.cut_scores else {}
        return {SCORE_TABLE: self.table, WAYS: self.ways} | marks

    def draw(self) -> "equity.figures.Figure":
        return equity.table_figures.table_error(self.design, self.table, self.marks)

    def view(self) -> Block:
        shown = [block for name in self._withheld for block in self._side_by_side(name)]
        if len(self.table):
            unit = self.design.score_unit
            caption = f"The typical standard error of the score table and its parts, in {unit}."
            parts = SCORE_TABLE.show(self._typical.reset_index(), caption, csv=None)
            alt = "The whole standard error at each raw score, above its four parts."
            drawn = figure("score_table", self.draw, "The score table's standard error.", alt)
            shown = [parts, drawn, self._marks_shown(), *shown]
        return say(*shown) if shown else skipped("There is no score table.")

    def findings(self) -> list[Finding]:
        failed = [name for name in self.design.reported if self._rests_on_failure(name)]
        found = [self._contradiction(name) for name in self._withheld]
        if len(marks := self.marks[~self.marks["section"].isin(failed)]):
            found.append(self._at_the_marks(marks))
        if sections := [name for name in self._typical.index if name not in failed]:
            found += [self._whole_table(sections), *self._cautions(sections)]
        return found

    @cached_property
    def _typical(self) -> pd.DataFrame:
        return typical(self.errors).loc[self.table["section"].unique()]

    @property
    def _withheld(self) -> list[str]:
        return [name for name, section in self.design.sections.items() if section.withheld]

    @property
    def _urgency(self) -> Urgency:
        """The table leads a study that compares no subgroups."""
        return Urgency.BACKGROUND if self.design.subgroups else Urgency.CLEAR

    def _rests_on_failure(self, score: str) -> bool:
        return bool(self.design.checks.failed(self.design.reported[score], None, EVERYONE))

    def _marks_shown(self) -> Block:
        caption = (
            f"Each pass mark, with its standard error in {self.design.score_unit}. If the table is "
            "right, pass rates differ only as the forms' takers do. “Cut − 1” and “Cut + 1” are "
            "the pass rates if the raw cut moved by a point. “Same result” is the share who would "
            "pass twice or fail twice on two such forms."
        )
        rows = self.marks.drop(columns="raw_cut_se").dropna(axis=1, how="all")
        rows = rows.assign(**rows.filter(["raw_cut"]).map("{:g}".format, na_action="ignore"))
        return SIGN_OFF.show(self._unnamed(rows), caption)

    def _unnamed(self, rows: pd.DataFrame) -> pd.DataFrame:
        """A test's only section needs no name."""
        return (
            rows if len(self.design.reported) > 1 else rows.drop(columns="section", errors="ignore")
        )

    def _at_the_marks(self, marks: pd.DataFrame) -> Finding:
        design, lead = self.design, None
        said = [self._one_mark(row, len(marks) == 1) for row in marks.itertuples()]
        if len(marks) > MOST_SPELLED_OUT:
            low, high = marks["pass_rate"].agg(["min", "max"])
            said = [f"From {low:.0%} to {high:.0%} reach the {len(marks)} pass marks."]
        if not design.subgroups and marks["se"].notna().any():
            worst = marks.loc[marks["se"].idxmax()]
            lead = (
                f"At the pass mark of {worst['cut_score']:g}{on(design, worst['section'])}, the "
                f"score table's standard error is {worst['se']:.2f} {design.score_unit}"
                f"{', and at the other marks no more' if len(marks) > 1 else ''}."
            )
        text = " ".join(said)
        return Finding(self._urgency, "Pass marks", text, (self._marks_shown(),), lead=lead)

    def _one_mark(self, row: Any, in_full: bool) -> str:
        design = self.design
        text = f"The pass mark of {row.cut_score:g}{on(design, row.section)}"
        if np.isnan(row.se):
            return f"{text} is out of reach."
        if np.isnan(row.raw_cut):
            text += f" has a standard error of {row.se:.2f} {design.score_unit}."
        else:
            text += f" takes a raw score of {row.raw_cut:g}"
            unsure = f", with a standard error of {row.raw_cut_se:.2f} raw points."
            text += "." if np.isnan(row.raw_cut_se) else unsure
        text += f" {row.pass_rate:.1%} pass"
        if not np.isnan(row.pass_rate_reference):
            text += f", against {row.pass_rate_reference:.1%} on {forms(design.forms[1:])}"
        if not in_full:
            return f"{text}."
        point = "a raw point on each section" if np.isnan(row.raw_cut) else "one raw point"
        text += (
            f". Were {point} less enough, {row.pass_rate_lower:.1%} would pass; were one more "
            f"needed, {row.pass_rate_higher:.1%}."
        )
        if not np.isnan(row.consistency):
            text += f" {row.consistency:.0%} would get the same result on another such form."
        return text

    def _error_in_words(self, name: str) -> str:
        design, row = self.design, self._typical.loc[name]
        parts = [f"{row[part]:.2f} from {SOURCES[part]}" for part in PARTS if row[part] >= 0.005]
        text = f"At a typical score{on(design, name)} it is {row['se']:.2f} {design.score_unit}"
        text += f" ({listed(parts)})." if parts else "."
        people = self.errors.conversions.frequencies(name, EVERYONE)
        common = self.table[self.table["section"] == name][people >= people.max() / 10]
        if (worst := common.loc[common["se"].idxmax()])["se"] > max(
            design.dtm(name), 2 * row["se"]
        ):
            text += f" At a raw score of {worst['raw']:g} it reaches {worst['se']:.2f}."
        return text

    def _whole_table(self, sections: list[str]) -> Finding:
        design = self.design
        text = (
            "The true conversion should lie within two standard errors of the table 19 times in "
            "20. That error is shared by all who earn a raw score, and leaves out a person's own "
            "luck on the day. Its parts add as squares. "
        ) + " ".join(map(self._error_in_words, sections))
        if design.subgroups:
            return Finding(self._urgency, "The score table", text)
        worst = self._typical.loc[sections, "se"].max()
        lead = f"The table's standard error is typically {worst:.2f} {design.score_unit}"
        lead += "." if len(sections) == 1 else " or less."
        step = "Report the new form's scores by the score table."
        printed = tuple(map(self._printed, sections))
        lead_if_first = None if self.marks["se"].notna().any() else lead
        return Finding(self._urgency, "The score table", text, printed, step, lead_if_first)

    def _printed(self, name: str) -> Block | None:
        """A section's table, folded into columns so that it fits on a page."""
        rows = self.table.loc[self.table["section"] == name, ["raw", "reported", "se"]]
        if len(rows) > MOST_PRINTED:
            return None
        down = -(-len(rows) // ACROSS)
        blocks = [rows[at : at + down].reset_index(drop=True) for at in range(0, len(rows), down)]
        wide = pd.concat([block.add_suffix(str(k)) for k, block in enumerate(blocks)], axis=1)
        names = {"raw": "Raw", "reported": "Report", "se": "Error"}
        exact = wide.filter(regex="^r").map("{:g}".format, na_action="ignore")
        return table(
            wide.assign(**exact),
            f"The score table for form {self.design.new_form}{on(self.design, name)}, with its "
            "standard error.",
            headings={column: names[column[:-1]] for column in wide},
            csv=SCORE_TABLE.name,
        )

    def _cautions(self, sections: list[str]) -> Iterator[Finding]:
        """Where the error is large, what can still be done about its largest part."""
        design = self.design
        for name in sections:
            row, ways = self._typical.loc[name], Ways(self.errors.conversions, name)
            if row["se"] <= max(design.dtm(name), LARGE_ERROR * ways.sd):
                continue
            part = row[PARTS].idxmax()
            text = (
                f"The score table{on(design, name)} may well be off by {row['se']:.1f} "
                f"{design.score_unit} or more, mostly through {SOURCES[part]}. Differences from "
                f"{design.dtm(name):g} up count as mattering."
            )
            step = self._remedy(name, part)
            lead = f"The score table{on(design, name)} is uncertain."
            yield Finding(Urgency.CAUTION, "An uncertain table", text, (), step, lead)

    def _remedy(self, name: str, part: str) -> str:
        design = self.design
        few = part == "se_people"
        if (few or part == "se_method") and (keys := better_method(self.errors, name, few)):
            why = "is usually more accurate with so few people" if few else "suits these data"
            return f"Run the study again with {keys}, which {why}."
        if part == "se_anchors" and design.sections[name].drift:
            pulls = pd.concat(design.sections[name].drift.values()).query("~drifted")
            most = pulls["effect"].abs().groupby(pulls["anchor"]).max().nlargest(3).index
            return (
                f"See whether {listed(most)} changed in wording, position or exposure. Where one "
                "did, list only the other shared items under `anchors`, and run again."
            )
        if part == "se_scale":
            return "Check the tables in `scale`. If you can, equate to a form nearer to the first."
        return (
            f"Use the table{on(design, name)}, as no other method does clearly better. Decide "
            "beforehand how to treat results that lie within two standard errors of a pass mark."
        )

    def _contradiction(self, name: str) -> Finding:
        design, step = self.design, None
        at_middle = self._at_percentiles(name).iloc[:, 1:-1]
        raw = (at_middle.max() - at_middle.min()).idxmax()
        text = (
            f"The ways to convert a raw score{on(design, name)} should agree. For a raw score of "
            f"{raw}, they give from {at_middle[raw].min():.1f} to {at_middle[raw].max():.1f}."
        )
        by_method = (
            name in design.equated and typical(self.errors).loc[name, PARTS].idxmax() == "se_method"
        )
        if by_method and (keys := better_method(self.errors, name, few=False)):
            step = f"Run the study again with {keys}, which suits these data."
        lead = f"There is no score table{on(design, name)}."
        return Finding(Urgency.FAILED, "No score table", text, self._side_by_side(name), step, lead)

    def _at_percentiles(self, name: str) -> pd.DataFrame:
        """The ways, at the raw scores of people from the bottom to the top."""
        section = self.design.sections[name]
        assert section.ways is not None
        raw = np.quantile(
            section.samples[self.design.new_form].raw, [0.02, 0.1, 0.5, 0.9, 0.98], method="nearest"
        )
        return section.ways.iloc[np.unique(raw)].rename(index="{:g}".format).T

    def _side_by_side(self, name: str) -> tuple[Block, Block]:
        design, ways = self.design, self.design.sections[name].ways
        caption = (
            f"What raw scores{on(design, name)} convert to, in {design.score_unit}, by each way."
        )
        alt = "A line for each way to derive the conversion."
        return (
            WAYS.show(self._at_percentiles(name), caption, digits=1),
            figure(f"ways_{name}", lambda: equity.table_figures.ways(design, ways), caption, alt),
        )


def deliver(errors: Errors) -> ScoreTable:
    """The table by which the new form's scores are reported, and what signing it takes.

    >>> from scorelab import equity
    >>> equity.deliver(equity.example_errors()).marks["raw_cut"].tolist()
    [13.0]
    """
    return ScoreTable(errors, score_table(errors), sign_off(errors))
