"""The screening of the anchors as a step of the study."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from scorelab.equity.analysis.anchor_screening import DRIFT
from scorelab.equity.analysis.calibration import Cell
from scorelab.equity.analysis.conversions import Conversions, by_raw_score, relinked
from scorelab.equity.analysis.score_table import delivered
from scorelab.equity.analysis.ways import EQUIVALENCE, Ways
from scorelab.equity.columns import ITEM, RAW, REFERENCE_FORM, SCALE, SECTION
from scorelab.equity.design.structure import EVERYONE, Design
from scorelab.equity.wording import listed, on
from scorelab.psychometrics.checks.result import details
from scorelab.reporting import Block, Column, Finding, Result, Table, Urgency, skipped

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
        for form, (table, *_) in section.screenings.items():
            common = [*section.anchors[form], *(item for _, item, _ in section.set_aside[form])]
            items = table.index.union(common, sort=False).unique()
            rows = table.reindex(items, columns=ANCHORS.names[3:])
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


@dataclass(frozen=True, repr=False, eq=False)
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
