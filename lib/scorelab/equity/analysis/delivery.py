"""The anchors and the score table as steps of the study: how far to trust them, and what to do."""

import numpy as np
import pandas as pd

from scorelab import equity
from scorelab.equity.analysis.anchor_screening import DRIFT
from scorelab.equity.analysis.calibration import Cell
from scorelab.equity.analysis.conversions import Conversions, by_raw_score, relinked
from scorelab.equity.analysis.methods import better_method
from scorelab.equity.analysis.score_table import SCORE_TABLE, SIGN_OFF, delivered, typical
from scorelab.equity.analysis.standard_errors import Errors
from scorelab.equity.analysis.ways import EQUIVALENCE, PARTS, Ways
from scorelab.equity.columns import ITEM, RAW, REFERENCE_FORM, SCALE, SECTION
from scorelab.equity.design.structure import EVERYONE, Design
from scorelab.equity.thresholds import LARGE_ERROR
from scorelab.equity.wording import listed, on
from scorelab.psychometrics.checks.result import details
from scorelab.reporting import Block, Column, Finding, Result, Table, Urgency, say, skipped, table

ANCHORS = Table(
    "anchors",
    "Each anchor's drift, what it does to the conversion, and whether it links.",
    *(SECTION, REFERENCE_FORM, ITEM),
    Column("b_new", "Its difficulty on the new form, on the reference form's scale"),
    Column("b_reference", "Its difficulty on the reference form"),
    Column("drift", "How many logits easier it is on the new form than the other anchors suggest"),
    Column("se", "The standard error of that"),
    Column("drifted", "Whether its pull on the conversion stands apart from the other anchors'"),
    Column("anchor", "Its passage or task, whose items share these figures; or the item itself"),
    Column("effect", "The mean converted score with it in the link, less that without it"),
    Column("used", "Whether it links"),
)
SCREENING = Table(
    "anchor_screening",
    "The conversion with and without drifted anchors.",
    *(SECTION, RAW, SCALE),
    Column("scale_all", "The score through all anchors"),
    Column("scale_sound", "The score through those that did not drift"),
)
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
UNSEEN = {
    "random_groups": "The table takes the forms' groups as equally able. If the forms did not go "
    "to people at random, it is off by the groups' difference, which is not in its error.",
    "single_group": "The table takes people to have done as well on one form as on the other. Any "
    "practice or tiredness that favours one form is not in its error.",
}
UNSEEN_BY_ANCHORS = (
    "The items that the forms share (anchors) can only be checked against each other. A change "
    "that they all share, as when repeat candidates know them or they all move to the end of the "
    "test, looks like a change in the people. So does a change in a skill that they lack. Neither "
    "is in the score table's error."
)


def anchor_drift(design: Design) -> pd.DataFrame:
    """Every common item's drift, its `effect` on the mean converted score, and whether it links.

    The items of a passage or task are one `anchor`, and share its figures. Those that cannot link
    at all have none.

    >>> from scorelab import equity
    >>> equity.anchor_drift(equity.example_errors().design)["used"].tolist()
    [True, True, True, True, True, True]
    """
    tables = {}
    for name, section in design.sections.items():
        decided = DRIFT not in [check.name for check in design.checks.failed(name)]
        for form, found in section.screenings.items():
            aside = (item for _, item, _ in section.set_aside[form])
            items = dict.fromkeys([*found.table.index, *section.anchors[form], *aside])
            rows = found.table.reindex(list(items), columns=ANCHORS.names[3:])
            used = rows.index.isin(section.anchors[form]) & section.equated
            tables[name, form] = rows.assign(drifted=rows["drifted"].eq(True) & decided, used=used)
    if not tables:
        return ANCHORS.empty().astype({"drifted": bool, "used": bool})
    return pd.concat(tables, names=ANCHORS.names[:3]).reset_index()


def screening_effect(conversions: Conversions) -> pd.DataFrame:
    """Where an anchor drifted: the conversion as used, through all anchors, and through the sound.

    `share` is the share of the new form's people at each raw score.
    """
    design, values = conversions.design, {}
    for name in anchor_drift(design).query("drifted")["section"].unique():
        ways, tables = Ways(conversions, name), []
        for form in ways.links:
            cell, found = Cell(name, form, EVERYONE), ways.section.screenings.get(form)
            sets = [ways.section.anchors[form]] * 2
            if found:
                sets = [found.table.index, found.table.query("~drifted").index]
            tables.append([relinked(conversions, cell, anchors) for anchors in sets])
        values[name,] = conversions.scale(name, EVERYONE), *np.mean(tables, axis=0), ways.share
    return by_raw_score(design, ["section"], ["scale", "scale_all", "scale_sound", "share"], values)


class Drift(Result):
    """The `anchors` of `anchor_drift`, and the `effect` of those that drifted, by raw score."""

    conversions: Conversions
    anchors: pd.DataFrame
    effect: pd.DataFrame

    def tables(self) -> dict[Table, pd.DataFrame]:
        effect = {SCREENING: self.effect[SCREENING.names]} if len(self.effect) else {}
        return {ANCHORS: self.anchors} | effect

    def view(self) -> Block:
        if self.anchors.empty:
            return skipped("No anchors were screened.")
        return self._ranked(self.anchors)

    def _ranked(self, anchors: pd.DataFrame) -> Block:
        design = self.conversions.design
        rows = anchors.dropna(subset="effect").drop_duplicates([*ANCHORS.names[:2], "anchor"])
        rows = rows.sort_values(["drifted", "effect"], key=abs, ascending=False)
        rows = rows.drop(columns=["item"] if len(design.sections) > 1 else ["item", "section"])
        caption = (
            "The shared items or passages that pull hardest. The effect is what each one adds to "
            f"the mean score if it links, in {design.score_unit}."
        )
        columns = ["anchor", "effect", "drifted", "used"]
        return ANCHORS.show(rows, caption, columns=columns, mark=rows["drifted"], most=8)

    def findings(self) -> list[Finding]:
        design = self.conversions.design
        sections = [name for name in design.equated if name in delivered(design)]
        if not sections:
            return []
        found = [self._drifted(name) for name in sections if name in set(self.effect["section"])]
        if unlike := [c for c in design.checks if (c.name, c.outcome) == (EQUIVALENCE, "handled")]:
            step = "Make sure that the forms went to people at random, or link through the anchors."
            lead = "The forms' groups may not be equally able, as the study assumes."
            found += [Finding(Urgency.CAUTION, "Unlike groups", details(unlike, 2), (), step, lead)]
        unseen = UNSEEN.get(design.method.design, UNSEEN_BY_ANCHORS)
        links = len(design.reference_forms) if design.method.anchored else 0
        if blind := [name for name in sections if len(design.sections[name].screenings) < links]:
            unseen += (
                f" A link{on(design, listed(blind))} rests on one anchor with no parts to compare, "
                "so its error allows for no change in that anchor at all."
            )
        if gaps := [name for name in sections if not Ways(self.conversions, name).comparable]:
            unseen += (
                f" Some were not given every item{on(design, listed(gaps))}, so the item model "
                "could not be checked against total scores, and its misfit is not in the error."
            )
        return [*found, Finding(Urgency.ASSUMED, "What the data cannot show", unseen)]

    def _drifted(self, name: str) -> Finding:
        design = self.conversions.design
        anchors, rows = (t[t["section"] == name] for t in (self.anchors, self.effect))
        drifted = anchors[anchors["drifted"]]
        change = np.where(drifted["drift"] > 0, "became easier", "became harder")
        level = drifted["drift"].abs() > 2 * drifted["se"]
        change = np.where(level, change, "told abler from weaker people differently")
        kinds = drifted.groupby(["reference_form", change], sort=False)["anchor"]
        changes = (f"{listed(names)} {how} than on form {form}" for (form, how), names in kinds)
        moved = rows["share"] @ (rows["scale_all"] - rows["scale_sound"])
        by = f"scores by {abs(moved):.2f} {design.score_unit} on average."
        text = f"Against the other shared items{on(design, name)}, {'; '.join(changes)}. "
        evidence = (self._ranked(anchors),)
        if drifted["used"].any():
            text += f"They still link the forms, which {'raises' if moved > 0 else 'lowers'} {by}"
            step = "Take the drifted items out of the link: remove `anchor_screening: false`."
            lead = "The score table rests on shared items that have drifted."
            return Finding(Urgency.ACT, "Drifted items", text, evidence, step, lead)
        text += (
            "What drifted still counts in the score, but does not link the forms. Linking through "
            f"it would have {'raised' if moved > 0 else 'lowered'} {by}"
        )
        step = "Before reusing a drifted item, find out why it moved: a leak, or other marking."
        lead = "Shared items that had drifted were left out of the link."
        return Finding(Urgency.CAUTION, "Drifted items", text, evidence, step, lead)


def screen_anchors(conversions: Conversions) -> Drift:
    """Which anchors drifted, and what they would do to the conversion.

    >>> from scorelab import equity
    >>> equity.screen_anchors(equity.example_errors().conversions).effect.empty
    True
    """
    return Drift(conversions, anchor_drift(conversions.design), screening_effect(conversions))


class ScoreTable(Result):
    """The `table` of `score_table`, and the `marks` of `sign_off`."""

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

    def view(self) -> Block:
        shown = [self._side_by_side(name) for name in self.ways]
        shown += self._evidence() if len(self.table) else ()
        return say(*shown) if shown else skipped("There is no score table.")

    def findings(self) -> list[Finding]:
        sections = list(self.table["section"].unique())
        lacking = [name for name in self.design.reported if name not in delivered(self.design)]
        found = [self._withheld(name) for name in lacking if self.design.reference_forms]
        if sections:
            found.append(self._summary(sections))
        return [*found, *filter(None, map(self._caution, sections))]

    def _evidence(self) -> tuple[Block, Block]:
        """The pass marks, and the parts of the error."""
        unit, hidden = self.design.score_unit, ["section"] if len(self.design.reported) == 1 else []
        marks = self.marks.drop(columns=["raw_cut_se", *hidden])
        marks["raw_cut"] = marks["raw_cut"].map("{:g}".format, na_action="ignore")
        on_marks = (
            f"Each pass mark, with its standard error in {unit}. If the table is right, pass rates "
            "differ only as the forms' takers do. “Cut − 1” and “Cut + 1” are the pass rates if "
            "the raw cut moved by a point, on each section of a composite. “Same result” is the "
            "share who would pass twice or fail twice on two such forms."
        )
        parts = typical(self.errors).loc[self.table["section"].unique()].reset_index()
        on_parts = (
            f"The score table's standard error at a typical score, in {unit}. Its parts add as "
            f"squares. They come from {listed(SOURCES.values())}."
        )
        shown = SCORE_TABLE.show(parts.drop(columns=hidden), on_parts, csv=None)
        return SIGN_OFF.show(marks.dropna(axis=1, how="all"), on_marks), shown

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
        evidence = self._evidence()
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
        shown = table(wide, caption, headings=headings, csv=SCORE_TABLE.name)
        return shown if len(rows) <= MOST_PRINTED else say()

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
            "Before issuing results, decide how to treat those within two standard errors of any "
            "score that decides something."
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

    >>> from scorelab import equity
    >>> equity.deliver(equity.example_errors()).marks["raw_cut"].tolist()
    [13.0]
    """
    return ScoreTable(errors, equity.score_table(errors), equity.sign_off(errors))
