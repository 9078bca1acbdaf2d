"""Link the new form to each reference form, within each population."""

from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd

from scorelab.equity.analysis.calibration import Cell, Fits, Note, constant_items
from scorelab.equity.design.anchors import FEWEST_ANCHORS
from scorelab.equity.design.structure import EVERYONE, Design
from scorelab.psychometrics import irt


@dataclass(frozen=True)
class FormLink:
    """From the new form to one reference form. Equivalent groups have no anchors and no link."""

    new: irt.Calibration
    reference: irt.Calibration
    anchors: pd.Index
    link: irt.Link | None

    @property
    def constants(self) -> tuple[float, float]:
        """The link's slope and intercept, between two scales on which ability is N(0, 1)."""
        return (self.link.slope, self.link.intercept) if self.link else (1.0, 0.0)

    @property
    def converged(self) -> bool:
        linked = self.link is None or self.link.converged
        return linked and self.new.converged and self.reference.converged


@dataclass(frozen=True)
class Links:
    """A link for each section, reference form and population that has one."""

    form_links: dict[Cell, FormLink]
    notes: list[Note]

    def to_frame(self) -> pd.DataFrame:
        """Linking constants, between the scales on which the item parameters are reported."""
        rows = []
        for cell, form_link in self.form_links.items():
            slope, intercept = np.multiply(form_link.constants, form_link.reference.sd)
            constants = round(slope / form_link.new.sd, 9), intercept + form_link.reference.mean
            facts = len(form_link.anchors), form_link.converged
            rows.append((cell.section, *cell.subgroup, cell.form, *constants, *facts))
        keys = ["section", "variable", "group", "reference_form"]
        return pd.DataFrame(rows, columns=[*keys, "slope", "intercept", "anchors", "converged"])

    def special_cases(self) -> pd.DataFrame:
        """What was unusual in calibrating and linking, and how it was treated."""
        rows = [
            (*note.cell[:2], *note.cell.subgroup, *note[1:]) for note in dict.fromkeys(self.notes)
        ]
        columns = ["section", "form", "variable", "group", "item", "event", "treatment"]
        return pd.DataFrame(rows, columns=columns)

    def __repr__(self) -> str:
        return f"{len(self.form_links)} links"


def link_groups(design: Design, fits: Fits) -> Links:
    """Link each population's calibrations through its own responses to the anchors.

    An anchor does not link in a population that all earned one score on it.
    """
    form_links: dict[Cell, FormLink] = {}
    notes = list(fits.notes)
    for (name, section), form in product(design.sections.items(), design.reference_forms):
        sound = section.anchors[form]
        notes += [
            Note(Cell(name, side, EVERYONE), item, fault, f"does not link to form {form}")
            for side, item, fault in section.set_aside[form]
        ]
        for subgroup in design.populations if section.equated else ():
            cell = Cell(name, form, subgroup)
            new = fits.calibrations.get(cell._replace(form=design.new_form))
            reference = section.samples[form].banked or fits.calibrations.get(cell)
            if new is None or reference is None:
                continue
            anchors = sound.drop(
                [*constant_items(new), *constant_items(reference)], errors="ignore"
            )
            if not design.method.anchored:
                form_links[cell] = FormLink(new, reference, anchors, None)
            elif len(anchors) >= FEWEST_ANCHORS:
                form_links[cell] = through(design, new, reference, anchors)
            else:
                notes.append(Note(cell, None, "too few anchors vary", "this link is left out"))
    return Links(form_links, notes)


def through(
    design: Design, new: irt.Calibration, reference: irt.Calibration, anchors: pd.Index
) -> FormLink:
    """The link between two calibrations through these anchors."""
    ours, theirs = (fit.curves.take(fit.names.get_indexer(anchors)) for fit in (new, reference))
    link = irt.link(ours, theirs, design.method.linking, shift_only=new.model.equal_slopes)
    return FormLink(new, reference, anchors, link)
