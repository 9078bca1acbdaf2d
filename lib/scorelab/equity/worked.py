"""The links to which the notebook's formulas apply as written, so that it can work them by hand.

A study by another method has none. Nor is a link offered that has a falling item curve, since the
formulas presume expected totals that rise with ability.
"""

from collections.abc import Sized
from typing import NamedTuple

import numpy as np

from scorelab.equity import Conversions, Design, Links
from scorelab.equity.design.scales import Scale
from scorelab.equity.design.structure import EVERYONE
from scorelab.prose import counted
from scorelab.psychometrics.irt import Curves
from scorelab.psychometrics.irt.curves import Array
from scorelab.reporting import Block, say, skipped


class Link(NamedTuple):
    """Some items' curves on each form, the A and B that the library found, and a form's scale."""

    new: Curves
    reference: Curves
    constants: tuple[float, float]
    scale: Scale | None = None


def stocking_lord_links(links: Links) -> list[Link]:
    """The total group's links by Stocking and Lord's method, with a slope that is free."""
    if links.design.method.linking != "stocking_lord" or links.design.method.model == "rasch":
        return []
    total = [
        Link(pair.link.new, pair.link.reference, pair.constants)
        for cell, pair in links.form_links.items()
        if cell.subgroup == EVERYONE and pair.link and pair.converged
    ]
    return [link for link in total if _rises(link)]


def true_score_links(conversions: Conversions) -> dict[str, list[Link]]:
    """By section, all of the total group's links in true-score equating."""
    design, found = conversions.design, {}
    for name, section in design.sections.items():
        if design.method_of(name).equating != "true_score":
            continue
        its = []
        for cell in conversions.cells(name, EVERYONE):
            pair = conversions.links.form_links[cell]
            new, reference = (
                fit.curves.take(np.flatnonzero(section.samples[form].scored))
                for fit, form in [(pair.new, design.new_form), (pair.reference, cell.form)]
            )
            its.append(Link(new, reference, pair.constants, conversions.scales[cell[:2]]))
        if its and all(map(_rises, its)):
            found[name] = its
    return found


class Pulls(NamedTuple):
    """One link's anchors, in raw points: each one's pull (anchors by raw scores), the variance
    that sampling alone would give those, and the error that the library found."""

    pulls: Array
    sampling: Array
    error: Array


def anchor_pulls(design: Design) -> list[Pulls]:
    """Every link in which no anchor drifted."""
    found = (its for section in design.sections.values() for its in section.screenings.values())
    sound = (its for its in found if not its.table["drifted"].any())
    return [Pulls(its.pulls.to_numpy(), its.spread.sampling, its.spread.error()) for its in sound]


def confirmed(checked: Sized, what: str) -> Block:
    """What a cell shows once its assertions have held for everything `checked`."""
    if not len(checked):
        return skipped("This formula does not apply to this study.")
    return say(f"The formula agrees with the library on {counted(len(checked), what)}.")


def _rises(link: Link) -> bool:
    return bool((link.new.slope > 0).all() and (link.reference.slope > 0).all())
