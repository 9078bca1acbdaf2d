"""The likely cause of a flagged difference, as the diagnosis shows it."""

from dataclasses import dataclass, replace
from enum import Enum, auto

import numpy as np
import pandas as pd

from scorelab.equity.analysis.conversions import Conversions, equate_groups
from scorelab.equity.analysis.linking import link_groups
from scorelab.equity.design.anchors import FEWEST_ANCHORS
from scorelab.equity.design.structure import EVERYONE, Design, Subgroup
from scorelab.equity.thresholds import ACCOUNTS_FOR, CLEAR_EFFECT, SUSPECT_ANCHOR
from scorelab.equity.wording import forms, naming
from scorelab.prose import listed
from scorelab.psychometrics.inference import ALPHA
from scorelab.psychometrics.irt.curves import Array

MOST_NAMED = 4  # items


class Kind(Enum):
    ECHO = auto()  # another group moves the total
    RATERS = auto()
    ANCHORS = auto()  # a few of them
    BLOCK = auto()  # the anchors as a whole or, just as well, the items of one form alone
    ITEMS = auto()
    SPREAD = auto()  # no few items account for it
    UNTRACED = auto()


@dataclass(frozen=True)
class Cause:
    """Its `kind`, the rows of the `items` that add most to it, and the group that it echoes.

    `suspects` are the anchors that a sound link leaves out,
    and `advantage` is the score points that they give the group on the new form.
    `worst_link` is the reference form with the largest difference, if the links disagree.
    """

    kind: Kind
    items: pd.DataFrame | None = None
    suspects: tuple[str, ...] = ()
    advantage: float = 0.0
    source: Subgroup | None = None
    worst_link: str | None = None

    def said(self, design: Design) -> str:
        """In a sentence or two."""
        if self.source:
            other = naming(design, [self.source])
            return f"The likely cause is another group, {other}, which pulls the table its way."
        text = {
            Kind.RATERS: "The likely cause is the raters to whom its scripts went",
            Kind.ITEMS: "The likely cause is that",
            Kind.ANCHORS: "The likely cause lies in the anchors, the items that link the forms",
            Kind.BLOCK: "The group does differently on the items that the forms share and on one "
            "form's own items, and the data cannot tell which set is at fault",
            Kind.SPREAD: "No few items account for it",
            Kind.UNTRACED: "The cause was not traced",
        }[self.kind]
        if self.items is not None and len(self.items):
            joint = {Kind.ITEMS: "", Kind.ANCHORS: ":", Kind.SPREAD: ", though"}[self.kind]
            text += f"{joint} {_how(design, self.items)} than for equally able others"
        through = f" It is largest against form {self.worst_link}." if self.worst_link else ""
        return f"{text}.{through}"


def likely_cause(
    subgroup: Subgroup, siblings: pd.DataFrame, links: pd.DataFrame, items: pd.DataFrame
) -> Cause:
    """From one flagged subgroup's rows of the diagnosis."""
    if others := set(siblings["likely_source"].dropna()) - {subgroup.group}:
        return Cause(Kind.ECHO, source=Subgroup(subgroup.variable, others.pop()))
    disagree = links["p_links_agree"].min() < ALPHA
    worst = links.loc[links["resd"].idxmax(), "reference_form"] if disagree else None
    if items.empty:
        return Cause(Kind.UNTRACED, worst_link=worst)
    # Standard errors in the direction of the mean difference.
    z = np.sign(items["share"]) * items["effect"].abs() / items["effect_se"]
    clear, anchor = z.abs() > CLEAR_EFFECT, items["anchor"]
    ranked = items[z > CLEAR_EFFECT].sort_values("share", ascending=False)
    if items.loc[anchor, "share"].sum() >= ACCOUNTS_FOR:
        suspects = items[anchor & (z > SUSPECT_ANCHOR)]
        told_apart = items.loc[anchor & clear, "share"].sum() >= ACCOUNTS_FOR
        if not told_apart or 2 * len(suspects) > anchor.sum():
            return Cause(Kind.BLOCK, worst_link=worst)
        at_fault = tuple(suspects["item"]), suspects["advantage"].sum()
        return Cause(Kind.ANCHORS, ranked[ranked["anchor"]], *at_fault, worst_link=worst)
    kind = Kind.ITEMS if items.loc[clear, "share"].sum() >= ACCOUNTS_FOR else Kind.SPREAD
    return Cause(kind, ranked, worst_link=worst)


def fair_table(conversions: Conversions, section: str, cause: Cause) -> Array | None:
    """The conversion that is fair to a group whose own link the anchors mislead, if one is known.

    It is everybody's through the other anchors, less the advantage that the suspects give the
    group. The group's own link through so few anchors would be too noisy to show even its sign.
    """
    design, part = conversions.design, conversions.design.sections[section]
    sound = {form: items.difference(cause.suspects) for form, items in part.anchors.items()}
    if min(map(len, sound.values())) < FEWEST_ANCHORS:
        return None
    design = replace(design, sections={section: replace(part, anchors=sound)}, subgroups=())
    relinked = equate_groups(design, link_groups(design, conversions.links.fits))
    return (relinked.scale(section, EVERYONE) - cause.advantage).clip(*part.limits)


def _how(design: Design, items: pd.DataFrame) -> str:
    """Which items are easier or harder for the group, on the form where each differs most."""
    items = items.head(MOST_NAMED)
    on_new = items["dif_new"].abs().fillna(0) >= items["dif_reference"].abs().fillna(0)
    easier = items["dif_new"].where(on_new, items["dif_reference"]) > 0
    clauses = [
        f"{listed(names)} on {forms([design.new_form] if new else design.reference_forms)} "
        f"{'is' if len(names) == 1 else 'are'} {'easier' if easy else 'harder'}"
        for (new, easy), names in items.groupby([on_new, easier], sort=False)["item"]
    ]
    return f"{', and '.join(clauses)} for this group"
