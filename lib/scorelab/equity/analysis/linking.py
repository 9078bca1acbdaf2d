"""Link the new form to each reference form, within each population."""

from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd

from scorelab import equity
from scorelab.equity.analysis.calibration import CONVERGED, Cell, Fits, Note, constant_items
from scorelab.equity.columns import FORM, ITEM, KEY, REFERENCE_FORM, SECTION, SUBGROUP
from scorelab.equity.design.structure import EVERYONE, FEWEST_ANCHORS, Design
from scorelab.equity.wording import listed
from scorelab.prose import counted
from scorelab.psychometrics import irt
from scorelab.reporting import Block, Column, Finding, Plotted, Table, Urgency, say, skipped, span
from scorelab.responses import TOTAL

LINKS = Table(
    "links",
    "Linking constants: ability on the reference form is slope · ability on the new + intercept.",
    *(*KEY, REFERENCE_FORM),
    Column("slope", "A", "Slope A", digits=3),
    Column("intercept", "B", "Intercept B", digits=3),
    Column("anchors", "How many anchors were used"),
    CONVERGED,
)
SPECIAL_CASES = Table(
    "special_cases",
    "What was unusual in calibrating and linking.",
    *(SECTION, FORM, *SUBGROUP, ITEM),
    Column("event", "What was seen"),
    Column("treatment", "What was done about it"),
)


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


@dataclass(frozen=True, repr=False, eq=False)
class Links(Plotted):
    """The `form_links` of each section, reference form and population, which `plot` draws."""

    design: Design
    fits: Fits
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
        return pd.DataFrame(rows, columns=LINKS.names)

    def special_cases(self) -> pd.DataFrame:
        """What was unusual in calibrating and linking, and how it was treated."""
        rows = [(*note.cell.labels, *note[1:]) for note in dict.fromkeys(self.notes)]
        return pd.DataFrame(rows, columns=SPECIAL_CASES.names)

    def tables(self) -> dict[Table, pd.DataFrame]:
        return {LINKS: self.to_frame(), SPECIAL_CASES: self.special_cases()}

    def draw(self) -> "equity.figures.Figure":
        return equity.figures.links(self.to_frame())

    def view(self) -> Block:
        constants = self.to_frame()
        if constants.empty or not self.design.method.anchored:
            return skipped("This study links no ability scales.")
        return say(
            f"Over {counted(len(constants), 'link')}, the slope A is {span(constants['slope'])} "
            f"and the intercept B is {span(constants['intercept'])}.",
            LINKS.show(constants[constants["variable"] == TOTAL], "The total group's links."),
            SPECIAL_CASES.show(self.special_cases(), most=10),
        )

    def findings(self) -> list[Finding]:
        special, found = self.special_cases(), []
        told = special["item"].isin(self.design.responses.set_aside["item"])  # by a check
        if len(odd := special[(special["variable"] == TOTAL) & ~told].dropna(subset="item")):
            cases = listed(f"{r.item} on form {r.form} ({r.event})" for r in odd.itertuples())
            step = "Check the key and the scoring of each odd item."
            found.append(Finding(Urgency.CAUTION, "Odd items", f"{cases}.", step=step))
        if not all(link.converged for link in self.form_links.values()):
            text = "Some estimates did not converge. No verdict rests on them."
            found.append(Finding(Urgency.CAUTION, "Estimation", text))
        return found


def link_groups(design: Design, fits: Fits) -> Links:
    """Link each population's calibrations through its own responses to the anchors.

    An anchor does not link in a population that all earned one score on it.

    >>> from scorelab import equity
    >>> design = equity.example_errors().design
    >>> links = equity.link_groups(design, equity.calibrate_groups(design))
    >>> links.to_frame()["anchors"].tolist()
    [6, 6, 6]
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
    return Links(design, fits, form_links, notes)


def through(
    design: Design, new: irt.Calibration, reference: irt.Calibration, anchors: pd.Index
) -> FormLink:
    """The link between two calibrations through these anchors."""
    ours, theirs = (fit.curves.take(fit.names.get_indexer(anchors)) for fit in (new, reference))
    link = irt.link(ours, theirs, design.method.linking, shift_only=new.model.equal_slopes)
    return FormLink(new, reference, anchors, link)
