"""The screening of the anchors as a step of the study."""

from collections.abc import Iterator
from dataclasses import dataclass

import pandas as pd

from scorelab.equity.analysis.conversions import Conversions
from scorelab.equity.analysis.link_checks import EQUIVALENCE
from scorelab.equity.analysis.total_conversion import anchor_drift, screening_effect
from scorelab.equity.columns import ITEM, RAW, REFERENCE_FORM, SCALE, SECTION
from scorelab.equity.wording import listed, on
from scorelab.prose import counted
from scorelab.psychometrics.checks.result import details
from scorelab.reporting import Block, Column, Finding, Result, Table, Urgency, skipped

ANCHORS = Table(
    "anchors",
    "Each anchor's drift, and whether it links.",
    *(SECTION, REFERENCE_FORM, ITEM),
    Column("b_*", "Its difficulty on each form, on one scale"),
    Column("drift", "How many logits easier it is on the new form"),
    Column("se", "The standard error of that"),
    Column("drifted", "Whether the drift is clear and material"),
    Column("anchor", "Its passage or task, which is judged as a whole"),
    Column("effect", "What it adds to the mean converted score, if it links"),
    Column("used", "Whether it links"),
)
SCREENING = Table(
    "anchor_screening",
    "The conversion with and without drifted anchors.",
    *(SECTION, RAW, SCALE),
    Column("scale_all", "The score through all anchors"),
    Column("scale_sound", "The score through those that did not drift"),
)


@dataclass(frozen=True, repr=False, eq=False)
class Drift(Result):
    """The tables of `anchor_drift` and `screening_effect`."""

    conversions: Conversions
    anchors: pd.DataFrame
    effect: pd.DataFrame

    def tables(self) -> dict[Table, pd.DataFrame]:
        effect = {SCREENING: self.effect[SCREENING.names]} if len(self.effect) else {}
        return {ANCHORS: self.anchors} | effect

    def view(self) -> Block:
        if self.anchors.empty:
            return skipped("No anchors were screened.")
        ranked = self.anchors.sort_values("drift", key=abs, ascending=False)
        return ANCHORS.show(ranked, "Anchors, by their drift.", mark=ranked["drifted"], most=10)

    def findings(self) -> list[Finding]:
        checks, found = self.conversions.design.checks, list(self._screened())
        if unlike := [c for c in checks if (c.name, c.outcome) == (EQUIVALENCE, "handled")]:
            step = "Make sure that the forms went to people at random, or link through the anchors."
            lead = "The forms' groups may not be equally able, as the study assumes."
            found += [Finding(Urgency.CAUTION, "Unlike groups", details(unlike, 2), (), step, lead)]
        return found

    def _screened(self) -> Iterator[Finding]:
        design, anchors, effect = self.conversions.design, self.anchors, self.effect
        if design.method.anchored and anchors.empty:
            text = "The items that the forms share could not be screened, and are taken on trust."
            yield Finding(Urgency.ASSUMED, "Anchors", text)
        failed = [name for name in design.sections if design.checks.failed(section=name)]
        anchors = anchors[~anchors["section"].isin(failed)].dropna(subset="drift")
        if len(anchors) and not anchors["drifted"].any():
            shared = counted(anchors["item"].nunique(), "item")
            text = f"None of the {shared} that the forms share clearly changed in difficulty."
            yield Finding(Urgency.BACKGROUND, "Anchors", text)
        for section, rows in effect[~effect["section"].isin(failed)].groupby("section", sort=False):
            drifted = anchors[(anchors["section"] == section) & anchors["drifted"]]
            ways = drifted.groupby(["reference_form", drifted["drift"] > 0], sort=False)["item"]
            changes = "; ".join(
                f"{listed(items)} became {'easier' if easier else 'harder'} than on form {form}"
                for (form, easier), items in ways
            )
            moved = rows["share"] @ (rows["scale_all"] - rows["scale_sound"])
            text = (
                f"Against the other items that the forms share{on(design, section)}, {changes}. In "
                f"the link, that moves scores by {moved:+.2f} {design.score_unit} on average."
            )
            if drifted["used"].any():
                step = "Take the drifted anchors out of the link: remove `anchor_screening: false`."
                lead = "The conversion rests on anchor items that have drifted."
                yield Finding(Urgency.ACT, "Drifted anchors", text, (), step, lead)
            else:
                step = "Before reusing a drifted anchor, find out why it moved, such as a leak."
                lead = "Drifted anchor items were left out of the link."
                yield Finding(Urgency.CAUTION, "Drifted anchors", text, (), step, lead)


def screen_anchors(conversions: Conversions) -> Drift:
    """Which anchors drifted, and what they would do to the conversion."""
    return Drift(conversions, anchor_drift(conversions.design), screening_effect(conversions))
