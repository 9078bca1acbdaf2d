"""Each population's raw-to-scale conversion, and how it differs from the total group's."""

from collections.abc import Callable, Mapping
from functools import partial
from inspect import signature
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import csr_array

from scorelab import equity
from scorelab.equity.analysis import calibration
from scorelab.equity.analysis.calibration import Cell, FormLink, Links, lack_of_people, through
from scorelab.equity.columns import DIFFERENCE, RAW, REFERENCE_FORM, SCALE, SECTION, SUBGROUP
from scorelab.equity.design.scales import Scale
from scorelab.equity.design.structure import EVERYONE, KEYS, Design, Subgroup
from scorelab.errors import InputError
from scorelab.memo import remembered
from scorelab.prose import counted
from scorelab.psychometrics import irt, observed
from scorelab.psychometrics.irt.curves import Array
from scorelab.reporting import Block, Column, Plotted, Table, say, skipped
from scorelab.responses import TOTAL

BY_LINK = Table(
    "conversions_by_link",
    "Conversions through each link.",
    *(SECTION, REFERENCE_FORM, *SUBGROUP, RAW),
    Column("equivalent", "The equivalent raw score on the reference form"),
    *(SCALE, DIFFERENCE),
)


class Conversions(Plotted):
    """Reference-form equivalents of every raw score, by section, reference form and population.

    `scales` is by section and reference form. `derivatives` is kept by the IRT methods.
    `to_frame` gives the converted scores, and `plot` draws them.
    """

    design: Design
    links: Links
    equivalents: dict[Cell, Array]
    scales: dict[tuple[str, str], Scale]
    derivatives: dict[Cell, irt.Equivalents]

    def cells(self, section: str, subgroup: Subgroup) -> list[Cell]:
        """The links that this population has."""
        self.design.refuse_unknown(section, subgroup)
        cells = (Cell(section, form, subgroup) for form in self.design.reference_forms)
        return [cell for cell in cells if cell in self.equivalents]

    def covers(self, score: str, subgroup: Subgroup) -> bool:
        """Whether this population has its own conversion for a score, and enough who earned it."""
        design = self.design
        linked = all(self.cells(section, subgroup) for section in design.reported[score])
        return linked and design.raw_scores(score, subgroup)[1].n >= design.min_group_size

    @remembered
    def through(self, cell: Cell) -> Array:
        """Unrounded scale scores through one link."""
        return self.scales[cell.section, cell.form](self.equivalents[cell])

    def gap(self, cell: Cell) -> Array:
        """Subgroup minus total, through one link."""
        return self.through(cell) - self.through(cell._replace(subgroup=EVERYONE))

    def difference(self, section: str, subgroup: Subgroup) -> Array:
        """Subgroup minus total, averaged over the links that the subgroup has."""
        if not (cells := self.cells(section, subgroup)):
            raise InputError(f"{section} has no conversion for {Subgroup(*subgroup)}.")
        return np.mean([self.gap(cell) for cell in cells], axis=0)

    def scale(self, section: str, subgroup: Subgroup) -> Array:
        """Unrounded scale scores. A subgroup that lacks a link keeps the total group's scale."""
        difference, links = self.difference(section, subgroup), self.cells(section, EVERYONE)
        return np.mean([self.through(cell) for cell in links], axis=0) + difference

    def within_limits(self, section: str, subgroup: Subgroup) -> Array:
        """Those scores as they could be reported: on the scale, and never falling."""
        limits = self.design.sections[section].limits
        return np.maximum.accumulate(self.scale(section, subgroup).clip(*limits))

    def frequencies(self, section: str, subgroup: Subgroup) -> Array:
        """How many of a population earned each raw score on the new form, by their weights."""
        raw, people = self.design.raw_scores(section, subgroup)
        top = self.design.sections[section].samples[self.design.new_form].top
        return np.bincount(raw[0], people.weights, minlength=top + 1)

    def curves(self) -> list[tuple[str, Subgroup]]:
        """Each section and population that has a conversion."""
        pairs = product(self.design.sections, self.design.populations)
        return [pair for pair in pairs if self.covers(*pair)]

    def to_frame(self) -> pd.DataFrame:
        """One row for each section, population and raw score."""
        values = {(s, *g): (self.scale(s, g), self.difference(s, g)) for s, g in self.curves()}
        return by_raw_score(self.design, KEYS, ["scale", "difference"], values)

    def distributions(self) -> pd.DataFrame:
        """The `people` at each of those rows, weighted. They are too few to be shown to others."""
        values = {(s, *g): (self.frequencies(s, g),) for s, g in self.curves()}
        return by_raw_score(self.design, KEYS, ["people"], values)

    def by_link(self) -> pd.DataFrame:
        """Each link's own result."""
        points, keys = self.design.points, BY_LINK.names[:4]
        values = {
            cell.labels: (raw * points[cell.section], self.through(cell), self.gap(cell))
            for cell, raw in self.equivalents.items()
        }
        return by_raw_score(self.design, keys, ["equivalent", "scale", "difference"], values)

    def tables(self) -> dict[Table, pd.DataFrame]:
        return {BY_LINK: self.by_link()}

    def draw(self) -> "equity.figures.Figure":
        return equity.figures.by_raw_score(self.design, self.to_frame(), "scale", "Converted score")

    def view(self) -> Block:
        if (links := self.by_link()).empty:
            return skipped("There is no conversion.")
        shown = links[(links["variable"] == TOTAL) & (links["raw"] % 10 == 0)]
        caption = "The total group's conversion through each link, at every tenth raw score."
        functions = f"{counted(len(self.equivalents), 'equating function')}."
        return say(functions, BY_LINK.show(shown, caption, columns=["equivalent", "scale"]))


def equate_groups(design: Design, links: Links) -> Conversions:
    """Equate along every link, by the item curves or by total and anchor scores.

    >>> from scorelab import equity
    >>> links = equity.example_errors().conversions.links
    >>> conversions = equity.equate_groups(links.design, links)
    >>> conversions.scale("Test", equity.Subgroup("group", "focal"))[[0, 24]].tolist()
    [0.0, 24.0]
    """
    derivatives = {cell: along(design, cell, link) for cell, link in links.form_links.items()}
    equivalents = {cell: result.scores for cell, result in derivatives.items()}
    by_scores = [name for name in design.equated if not design.method_of(name).uses_items]
    for cell in map(Cell._make, product(by_scores, design.reference_forms, design.populations)):
        sides = cell._replace(form=design.new_form), cell
        if not any(lack_of_people(design, side) for side in sides):
            equivalents[cell] = from_tables(design, cell)
    scales = {}
    for name, form in product(design.equated, design.reference_forms):
        section, point = design.sections[name], design.points[name]
        # With no table, the first reference form's raw score is the scale. The others reach it
        # through the total group's links, which are then the same fixed table for every group.
        first = equivalents[Cell(name, design.reference_forms[0], EVERYONE)]
        this = equivalents[Cell(name, form, EVERYONE)]
        if this is first:
            this = first = np.array([-1.0, 2.0]) * section.samples[form].top
        scales[name, form] = section.scales.get(form, Scale(this, first * point))
    return Conversions(design, links, equivalents, scales, derivatives)


def convert(design: Design) -> Conversions:
    """Calibrate, link and equate in one call, for studies that are repeated many times."""
    fits = calibration.calibrate_groups(design)
    return equate_groups(design, calibration.link_groups(design, fits))


def along(design: Design, cell: Cell, form_link: FormLink) -> irt.Equivalents:
    """Equate through the curves of the items that count toward each raw score."""
    samples = design.sections[cell.section].samples
    new, reference = samples[design.new_form], samples[cell.form]
    return irt.equate(
        form_link.new.curves.take(np.flatnonzero(new.scored)),
        form_link.reference.curves.take(np.flatnonzero(reference.scored)),
        *form_link.constants,
        method=design.method.equating,
        tops=(new.top, reference.top),
    )


def relinked(conversions: Conversions, cell: Cell, anchors: pd.Index) -> Array:
    """The unrounded scale scores through one link, if these items were its anchors."""
    design, scale = conversions.design, conversions.scales[cell.section, cell.form]
    if link := conversions.links.form_links.get(cell):
        link = through(design, link.new, link.reference, anchors)
        return scale(along(design, cell, link).scores)
    return scale(from_tables(design, cell, anchors))


def from_tables(design: Design, cell: Cell, anchors: pd.Index | None = None) -> Array:
    """Equate from each form's table of raw score by anchor score."""
    tables = [tally(design, cell, form, anchors)[0] for form in (design.new_form, cell.form)]
    return table_method(design, cell.section)(*tables)


def table_method(design: Design, section: str) -> Callable[[Array, Array], Array]:
    """A section's function from two such tables to equivalents."""
    method = design.method_of(section)
    equate, internal = observed.EQUATINGS[method.equating], method.design == "internal_anchor"
    options = {"degree": design.sections[section].degree, "internal": internal}
    return partial(equate, **{k: options[k] for k in signature(equate).parameters if k in options})


def tally(
    design: Design, cell: Cell, form: str, anchors: pd.Index | None = None, width: int = 1
) -> tuple[Array, csr_array]:
    """One such table, and each sampling unit's weight in each of its cells.

    A cell spans `width` scores. Whoever was not given every item has no total, and so no weight.
    """
    section = design.sections[cell.section]
    anchors = section.anchors[cell.form] if anchors is None else anchors
    sample = section.samples[form]
    shape = sample.top // width + 1, int(design.max_scores[anchors].sum()) // width + 1
    members = sample.members(cell.subgroup)
    place = (sample.raw // width * shape[1] + sample.anchor_total(anchors) // width)[members]
    units = design.sampling_units(cell.section, form, cell.subgroup)
    entries = (sample.sampling.w * sample.complete)[members], (place, units)
    weights = csr_array(entries, shape=(shape[0] * shape[1], design.sampling.units))
    return weights.sum(axis=1).reshape(shape), weights


def by_raw_score(
    design: Design, keys: list[str], columns: list[str], values: Mapping[Any, tuple[NDArray, ...]]
) -> pd.DataFrame:
    """A tidy table of curves: for each tuple of `keys`, the `columns` at every raw score."""
    if not values:
        kinds = dict.fromkeys(keys, "str") | dict.fromkeys(["raw", *columns], "float")
        return pd.DataFrame(columns=list(kinds)).astype(kinds)
    lengths = [len(curves[0]) for curves in values.values()]
    table = pd.DataFrame(list(values), columns=keys)
    table = table.loc[table.index.repeat(lengths)].reset_index(drop=True)
    table["raw"] = np.concatenate([np.arange(length) for length in lengths])
    table["raw"] *= table["section"].map(design.points)
    stacked = map(np.concatenate, zip(*values.values(), strict=True))
    return table.assign(**dict(zip(columns, stacked, strict=True)))
