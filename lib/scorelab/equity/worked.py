"""The links to which the notebook's formulas apply as written, so that it can work them by hand.

A study by another method has none. Nor is a link offered that has a falling item curve, since the
formulas presume expected totals that rise with ability.
"""

from collections.abc import Sized
from typing import NamedTuple

import numpy as np

from scorelab.equity import Conversions, Design, Links, Scale
from scorelab.equity.design.structure import EVERYONE, Screening
from scorelab.prose import counted
from scorelab.psychometrics.irt import Curves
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
    design, found = conversions.design, dict[str, list[Link]]()
    for cell, pair in conversions.links.form_links.items():
        if cell.subgroup == EVERYONE and design.method.equating == "true_score":
            samples, scale = design.sections[cell.section].samples, conversions.scales[cell[:2]]
            new = pair.new.curves.take(np.flatnonzero(samples[design.new_form].scored))
            reference = pair.reference.curves.take(np.flatnonzero(samples[cell.form].scored))
            found.setdefault(cell.section, []).append(Link(new, reference, pair.constants, scale))
    return {section: links for section, links in found.items() if all(map(_rises, links))}


def sound_screenings(design: Design) -> list[Screening]:
    """The screening of every link in which no anchor drifted."""
    found = (its for section in design.sections.values() for its in section.screenings.values())
    return [its for its in found if not its.table["drifted"].any()]


def confirmed(checked: Sized, what: str) -> Block:
    """What a cell shows once its assertions have held for everything `checked`."""
    if not len(checked):
        return skipped("This formula does not apply to this study.")
    return say(f"The formula agrees with the library on {counted(len(checked), what)}.")


def _rises(link: Link) -> bool:
    return bool((link.new.slope > 0).all() and (link.reference.slope > 0).all())
