"""Calibrate every form in the total group and in every subgroup."""

from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd

from scorelab import equity
from scorelab.equity.columns import FORM, ITEM, SECTION, SUBGROUP, N
from scorelab.equity.design.structure import EVERYONE, Design, Section, Subgroup
from scorelab.prose import counted
from scorelab.psychometrics import irt
from scorelab.psychometrics.disclosure import MIN_GROUP
from scorelab.reporting import Block, Column, Plotted, Table, say, skipped, span

ITEMS_SHOWN = 5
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


@dataclass(frozen=True, repr=False, eq=False)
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
        keys = ["section", "form", "variable", "group"]
        if not self.calibrations:
            return pd.DataFrame(columns=[*keys, "item", "a", "b"])
        tables = {
            cell.labels: fit.items[fit.counts.sum(axis=1) >= MIN_GROUP].reindex(fit.items.index)
            for cell, fit in self.calibrations.items()
        }
        table = pd.concat(tables, names=keys).reset_index()
        return table.assign(a=table["a"] / table["section"].map(self.design.points))

    def convergence(self) -> pd.DataFrame:
        rows = [
            (*cell.labels, fit.n, fit.sd, fit.cycles, fit.converged)
            for cell, fit in self.calibrations.items()
        ]
        return pd.DataFrame(rows, columns=CALIBRATIONS.names)

    def tables(self) -> dict[Table, pd.DataFrame]:
        return {PARAMETERS: self.to_frame(), CALIBRATIONS: self.convergence()}

    def draw(self) -> "equity.figures.Figure":
        return equity.figures.items(self.to_frame())

    def view(self) -> Block:
        if (fits := self.convergence()).empty:
            return skipped("This study fits no item model.")
        failed = (~fits["converged"]).sum()
        ended = f"{failed} did not converge." if failed else "All converged."
        shown = ["a", "b", "c"] if self.design.method.model == "3pl" else ["a", "b"]
        first = self.to_frame().head(ITEMS_SHOWN)
        return say(
            f"{counted(len(fits), 'calibration')}, on {span(fits['n'], 0)} test takers. {ended}",
            PARAMETERS.show(first, "The first few item parameters.", columns=shown),
        )


def calibrate_groups(design: Design) -> Fits:
    """Fit the item model wherever a population has enough people on a form.

    >>> from scorelab import equity
    >>> fits = equity.calibrate_groups(equity.example_errors().design)
    >>> fits.to_frame().groupby("group").size().to_dict()
    {'Total': 48, 'focal': 48, 'other': 48}
    """
    calibrations, notes = {}, []
    for name, section in design.sections.items():
        for form in design.forms if design.reference_forms else ():
            for subgroup in design.populations:
                cell = Cell(name, form, subgroup)
                left_out = (
                    "no conversion for this subgroup"
                    if form == design.new_form
                    else "this link is left out on both sides of the subgroup's comparison"
                )
                if not design.has_enough(name, form, subgroup):
                    notes.append(Note(cell, None, _shortage(design, cell), left_out))
                elif design.method_of(name).uses_items:
                    fit = calibration(section, form, design.method.model, subgroup)
                    if len(untaken := fit.names[fit.counts.sum(axis=1) == 0]):
                        notes += [
                            Note(cell, item, "nobody was given it", left_out) for item in untaken
                        ]
                    else:
                        calibrations[cell] = fit
                        notes += _oddities(cell, fit)
    return Fits(design, calibrations, notes)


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


def constant_items(fit: irt.Calibration) -> pd.Index:
    """Items on which everybody earned the same score."""
    return fit.names[(fit.counts > 0).sum(axis=1) < 2]


def _shortage(design: Design, cell: Cell) -> str:
    n = design.count(*cell) or design.listed(cell.form, cell.subgroup).sum()
    if n >= design.min_group_size and not design.count(*cell):
        return "absent, or withheld so that a few other people cannot be worked out"
    return f"only {n} test takers" if n else "no test takers"


def _oddities(cell: Cell, fit: irt.Calibration) -> list[Note]:
    constant = fit.names.isin(constant_items(fit))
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
