"""Calibrate every form in the total group and in every subgroup."""

from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd

from scorelab.equity.design.structure import EVERYONE, Design, Section, Subgroup
from scorelab.psychometrics import irt
from scorelab.psychometrics.disclosure import MIN_GROUP


class Cell(NamedTuple):
    """One section of one form, in one population."""

    section: str
    form: str
    subgroup: Subgroup

    def labels(self, form: str = "form") -> dict[str, str]:
        return {"section": self.section, form: self.form, **self.subgroup._asdict()}


class Note(NamedTuple):
    """Something unusual in the data, and what was done about it."""

    cell: Cell
    item: str | None
    event: str
    treatment: str


@dataclass(frozen=True)
class Fits:
    """A calibration for each cell that has one; a method without an item model has none."""

    calibrations: dict[Cell, irt.Calibration]
    notes: list[Note]
    point: float = 1

    def to_frame(self) -> pd.DataFrame:
        """Item parameters, each on its own form's and population's ability scale.

        They are blank for an item that so few took that it would tell their answers.
        """
        keys = ["section", "form", "variable", "group"]
        if not self.calibrations:
            return pd.DataFrame(columns=[*keys, "item", "a", "b"])
        tables = {
            tuple(cell.labels().values()): fit.items[fit.counts.sum(axis=1) >= MIN_GROUP].reindex(
                fit.items.index
            )
            for cell, fit in self.calibrations.items()
        }
        table = pd.concat(tables, names=keys).reset_index()
        return table.assign(a=table["a"] / self.point)

    def convergence(self) -> pd.DataFrame:
        rows = [
            (*cell.labels().values(), fit.n, fit.sd, fit.cycles, fit.converged)
            for cell, fit in self.calibrations.items()
        ]
        columns = ["section", "form", "variable", "group", "n", "sd", "cycles", "converged"]
        return pd.DataFrame(rows, columns=columns)

    def __repr__(self) -> str:
        converged = sum(fit.converged for fit in self.calibrations.values())
        return f"{len(self.calibrations)} calibrations, of which {converged} converged"


def calibrate_groups(design: Design) -> Fits:
    """Fit the item model wherever a population has enough people on a form."""
    calibrations, notes = {}, []
    for name, section in design.sections.items():
        for form in design.forms:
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
    return Fits(calibrations, notes, design.point)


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
