"""Calibrate every form in the total group and in every subgroup, and link within each."""

from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd

from scorelab import equity
from scorelab.equity.columns import FORM, ITEM, KEY, REFERENCE_FORM, SECTION, SUBGROUP, N
from scorelab.equity.design.structure import EVERYONE, FEWEST_ANCHORS, Design, Section, Subgroup
from scorelab.equity.thresholds import SMALLEST_FOR_VERDICT
from scorelab.equity.wording import listed
from scorelab.prose import counted
from scorelab.psychometrics import irt
from scorelab.reporting import Block, Column, Finding, Plotted, Table, Urgency, say, skipped, span
from scorelab.responses import MIN_GROUP, TOTAL

LEFT_OUT = "this link is left out on both sides of the subgroup's comparison"
CONVERGED = Column("converged", "Whether the estimates converged")
PARAMETERS = Table(
    "item_parameters",
    "Item parameters, each on its own form's and population's scale, with D = 1.",
    *(SECTION, FORM, *SUBGROUP, ITEM),
    Column("a", "The slope, per point", "Slope a"),
    Column("b", "The difficulty", "Difficulty b"),
    Column("c", "The guessing floor", "Guessing c"),
    Column("d*", "The intercept of each score above the lowest"),
)
CALIBRATIONS = Table(
    "calibrations",
    "The size and convergence of each calibration.",
    *(SECTION, FORM, *SUBGROUP, N),
    Column("sd", "The SD of ability, which only the Rasch model estimates"),
    Column("cycles", "EM cycles"),
    CONVERGED,
)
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


class Cell(NamedTuple):
    """One section of one form, in one population."""

    section: str
    form: str
    subgroup: Subgroup

    @property
    def labels(self) -> tuple[str, ...]:
        return self.section, self.form, *self.subgroup


class Note(NamedTuple):
    """Something unusual in the data, and what was done about it."""

    cell: Cell
    item: str | None
    event: str
    treatment: str


class Fits(Plotted):
    """The `calibrations` of each section, form and population. `plot` draws the total group's.

    A method without an item model has none.
    """

    design: Design
    calibrations: dict[Cell, irt.Calibration]
    notes: list[Note]

    def to_frame(self) -> pd.DataFrame:
        """Item parameters, each on its own form's and population's ability scale.

        They are blank for an item that so few took that it would tell their answers.
        """
        if not self.calibrations:
            return PARAMETERS.empty()
        tables = {
            cell.labels: fit.items[fit.counts.sum(axis=1) >= MIN_GROUP].reindex(fit.items.index)
            for cell, fit in self.calibrations.items()
        }
        table = pd.concat(tables, names=PARAMETERS.names[:4]).reset_index()
        return table.assign(a=table["a"] / table["section"].map(self.design.points))

    def tables(self) -> dict[Table, pd.DataFrame]:
        fits = self.calibrations.items()
        rows = [(*cell.labels, fit.n, fit.sd, fit.cycles, fit.converged) for cell, fit in fits]
        sizes = pd.DataFrame(rows, columns=CALIBRATIONS.names)
        return {PARAMETERS: self.to_frame(), CALIBRATIONS: sizes}

    def draw(self) -> "equity.figures.Figure":
        total, x = self.to_frame().query("variable == @TOTAL"), "Difficulty b (SD of ability)"
        return equity.figures.scatter(total, "b", "a", "form", x, "Slope a")

    def view(self) -> Block:
        items, fits = self.tables().values()
        if fits.empty:
            return skipped("This study fits no item model.")
        failed = (~fits["converged"]).sum()
        ended = f"{failed} did not converge." if failed else "All converged."
        shown = ["a", "b", "c"] if self.design.method.model == "3pl" else ["a", "b"]
        return say(
            f"{counted(len(fits), 'calibration')}, on {span(fits['n'], 0)} test takers. {ended}",
            PARAMETERS.show(items.head(), "The first few item parameters.", columns=shown),
        )


def calibrate_groups(design: Design) -> Fits:
    """Fit the item model wherever a population has enough people on a form.

    >>> from scorelab import equity
    >>> fits = equity.calibrate_groups(equity.example_errors().design)
    >>> fits.to_frame().groupby("group").size().to_dict()
    {'Total': 48, 'focal': 48, 'other': 48}
    """
    calibrations, notes = {}, []
    forms = design.forms if design.reference_forms else ()
    for cell in map(Cell._make, product(design.sections, forms, design.populations)):
        name, form, subgroup = cell
        left_out = "no conversion for this subgroup" if form == design.new_form else LEFT_OUT
        if shortage := lack_of_people(design, cell):
            notes.append(Note(cell, None, shortage, left_out))
        elif design.method_of(name).uses_items:
            fit = calibration(design.sections[name], form, design.method.model, subgroup)
            if len(untaken := fit.names[fit.counts.sum(axis=1) == 0]):
                notes += [Note(cell, item, "nobody was given it", left_out) for item in untaken]
            else:
                calibrations[cell] = fit
                notes += _oddities(cell, fit)
    return Fits(design, calibrations, notes)


def lack_of_people(design: Design, cell: Cell) -> str | None:
    """Why a population's people on a form are not used, if they are not.

    A reference form with too few for a verdict gives way to one that has enough, since it would
    add its noise to the average and cost the subgroup its verdict.
    """
    n, fewest = design.count(*cell), design.min_group_size
    others = (design.count(*cell._replace(form=form)) for form in design.reference_forms)
    if cell.form != design.new_form and cell.subgroup != EVERYONE:
        better = design.banked or max(others) >= SMALLEST_FOR_VERDICT
        fewest = max(fewest, SMALLEST_FOR_VERDICT if better else 0)
    if n >= fewest:
        return None
    as_read = n or design.listed(cell.form, cell.subgroup).sum()
    if not n and as_read >= design.min_group_size:
        return "absent, or withheld so that a few other people cannot be worked out"
    return f"only {as_read} test takers" if as_read else "no test takers"


def calibration(
    section: Section, form: str, model: str, subgroup: Subgroup = EVERYONE
) -> irt.Calibration:
    """One population's fit. Every population gets the scores that the total group's items have."""
    sample = section.samples[form]
    if sample.banked:
        return sample.banked
    if subgroup == EVERYONE and model in sample.fits:
        return sample.fits[model]
    fit = irt.calibrate(
        pd.DataFrame(sample.scores_of(subgroup), columns=sample.items, copy=False),
        model,
        weights=sample.sampling_of(subgroup).weights,
        categories=section.categories[form],
    )
    if subgroup == EVERYONE:
        sample.fits[model] = fit
    return fit


def _constant(fit: irt.Calibration) -> np.ndarray:
    """By item, whether everybody earned the same score."""
    return (fit.counts > 0).sum(axis=1) < 2


def _oddities(cell: Cell, fit: irt.Calibration) -> list[Note]:
    constant = _constant(fit)
    unused = (fit.curves.earnable & (fit.counts == 0)).any(axis=1)
    kinds = [
        (constant, "everybody earned the same score", "kept in the raw score, but does not link"),
        (unused & ~constant, "a score that nobody earned", "kept, so that points keep their value"),
        ((fit.curves.slope <= 0) & ~constant, "negative slope", "kept as estimated; check the key"),
    ]
    notes = [Note(cell, item, *words) for marked, *words in kinds for item in fit.names[marked]]
    if not fit.converged:
        event = f"no convergence in {fit.cycles} cycles"
        notes.append(Note(cell, None, event, "shown, but no verdict rests on it"))
    return notes


class FormLink(NamedTuple):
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
            origin = getattr(form_link.reference, "mean", 0)  # only a bank's scale has one
            constants = round(slope / form_link.new.sd, 9), intercept + origin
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
        axes = "intercept", "slope", "reference_form", "Intercept B (SD of ability)", "Slope A"
        return equity.figures.scatter(self.to_frame(), *axes)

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
            constant = [*new.names[_constant(new)], *reference.names[_constant(reference)]]
            anchors = section.anchors[form].drop(constant, errors="ignore")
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
