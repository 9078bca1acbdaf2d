"""The total group's conversion, derived in every way that should agree.

The ways are: without each anchor, through each reference form, and without an item model. What
they differ by beyond sampling is error of the score table, as much as the sampling itself.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np
import pandas as pd

from scorelab.equity.analysis.calibration import Cell
from scorelab.equity.analysis.conversions import Conversions, along, from_tables, tally
from scorelab.equity.analysis.indices import score_frequencies
from scorelab.equity.analysis.linking import through
from scorelab.equity.analysis.standard_errors import Errors, scale_factor
from scorelab.equity.design.spread import Spread
from scorelab.equity.design.structure import EVERYONE, Design, Section
from scorelab.prose import listed
from scorelab.psychometrics import irt
from scorelab.psychometrics.irt.curves import Array
from scorelab.psychometrics.observed import levine_equipercentile

PARTS = ["se_people", "se_anchors", "se_method", "se_scale"]
NEARBY = 0.3  # SD of raw scores


@dataclass(frozen=True)
class Ways:
    """One section's conversions, in scale points. Without `errors`, sampling is taken as nil."""

    conversions: Conversions
    name: str
    errors: Errors | None = None

    @property
    def design(self) -> Design:
        return self.conversions.design

    @property
    def section(self) -> Section:
        return self.design.sections[self.name]

    @property
    def share(self) -> Array:
        """The share of the new form's people at each raw score."""
        return score_frequencies(self.design, self.name, EVERYONE).share

    @property
    def sd(self) -> float:
        """The SD of the new form's converted scores."""
        scores = np.mean([*self.through.values()], axis=0)
        return float(np.sqrt(self.share @ (scores - self.share @ scores) ** 2))

    @cached_property
    def through(self) -> dict[str, Array]:
        """The study's own conversion through each reference form, within the scale's limits."""
        cells = self.conversions.cells(self.name, EVERYONE)
        return {c.form: self.conversions.through(c).clip(*self.section.limits) for c in cells}

    def linked_by(self, form: str, anchors: pd.Index) -> Array:
        """That through one form, if these items were its anchors."""
        design, cell = self.design, Cell(self.name, form, EVERYONE)
        if link := self.conversions.links.form_links.get(cell):
            scores = along(design, cell, through(design, link.new, link.reference, anchors)).scores
        else:
            scores = from_tables(design, cell, anchors)
        return self.conversions.scales[self.name, form](scores)

    def without_model(self, form: str) -> Array:
        """The conversion from total and anchor scores alone, and below it any replicates."""
        design, cell = self.complete_cases, Cell(self.name, form, EVERYONE)
        tables: list[Array] = []
        assert design is not None
        for side in design.new_form, form:
            if side in design.banked:
                tables.append(np.array([_implied_table(self.conversions, cell)] * len(tables[0])))
                continue
            people, shape = tally(design, cell, side)
            replicates = self.errors.bootstrap.tables(design, cell, side) if self.errors else ()
            tables.append(np.array([people.sum(axis=1).reshape(shape), *replicates]))
        internal = design.method.design == "internal_anchor"
        scores = levine_equipercentile(*tables, internal=internal, degree=self.section.degree)
        return self.conversions.scales[self.name, form](scores).clip(*self.section.limits)

    def anchors(self, form: str) -> Spread:
        """How far one link's conversions without each anchor differ."""
        if (screening := self.section.screenings.get(form)) is None:
            return self._none()
        worth, spread = np.gradient(self.through[form]) ** 2, screening.spread
        observed = spread.observed
        if screening.table["drifted"].filter(self.section.anchors[form]).any():  # and still link
            observed = observed + screening.with_all**2
        return Spread(worth * observed, worth * spread.sampling, spread.df)

    def drift(self, form: str) -> pd.DataFrame:
        """One link's screening, with each anchor's `effect` on the mean converted score."""
        screening = self.section.screenings[form]
        effect = screening.pulls @ (self.share * np.gradient(self.through[form]))
        return screening.table.assign(effect=screening.table["anchor"].map(effect))

    def method(self, form: str) -> Spread:
        """How far one link's conversion lies from that without an item model."""
        if self.complete_cases is None:
            return self._none()
        other, sampling = self.without_model(form), 0 * self.share
        if self.errors:
            sampling = (other[1:] / self.errors.bootstrap.damping - self._draws(form)).var(axis=0)
        return Spread(self._pooled((other[0] - self.through[form]) ** 2), self._pooled(sampling))

    def forms(self) -> Spread:
        """How far the conversions through each reference form's scale table differ."""
        if (count := len(self.through)) < 2 or not self.section.scales:
            return self._none()
        sampling = np.mean([self._inherited(form) ** 2 for form in self.through], axis=0)
        if self.errors:
            draws = np.array([self._draws(form) for form in self.through])
            sampling += draws.var(axis=0, ddof=1).mean(axis=0)
        return Spread(np.var([*self.through.values()], axis=0, ddof=1) / count, sampling / count)

    def parts(self) -> dict[str, Array]:
        """The PARTS of the score table's standard error, whose squares add up."""
        assert self.errors is not None
        links = list(self.through)
        if not self.section.scales:  # the other links follow the first
            links = links[:1]
        people = np.linalg.norm(scale_factor(self.errors, self.name, EVERYONE), axis=1)
        own = {form: self.anchors(form).error() for form in links}
        pairs = product(links, repeat=2)
        anchors = np.mean([self._overlap(f, g) * own[f] * own[g] for f, g in pairs], axis=0)
        # The links share the new form and its model, and their scale tables share a history.
        method = np.mean([self.method(form).error() for form in links], axis=0)
        inherited = np.mean([self._inherited(form) for form in links], axis=0)
        unexplained = (self.forms().error() ** 2 - anchors - method**2).clip(0)
        marking = np.mean([self._marking(form) for form in links])
        values = people, np.sqrt(anchors + marking**2), method, np.sqrt(inherited**2 + unexplained)
        return dict(zip(PARTS, values, strict=True))

    def _marking(self, form: str) -> float:
        """The error of any change in marking that one link allows for."""
        section = self.section
        sample, anchors = section.samples[form], section.anchors[form]
        if sample.remarked is None:
            return 0.0
        points = sample.anchor_total(anchors)
        moved = (points != sample.total(anchors)).any()  # unless screening dropped those anchors
        sd = np.sqrt(np.cov(points, aweights=sample.sampling.w)) * self.design.points[self.name]
        return float(section.marking[form].se * self.sd / sd) if moved else 0.0

    def _pooled(self, squares: Array) -> Array:
        """Averaged over the people who score nearby, as one score's gap is mostly chance."""
        raw = np.arange(len(squares))
        reach = NEARBY * np.sqrt(np.cov(raw, aweights=self.share, bias=True)) + 1e-6
        near = np.exp(-(((raw[:, None] - raw) / reach) ** 2) / 2) * (self.share + 1e-9)
        return near @ squares / near.sum(axis=1)

    def _none(self) -> Spread:
        return Spread(0 * self.share, 0 * self.share)

    def _overlap(self, one: str, other: str) -> float:
        """The correlation of two links' errors, from the anchors that they share."""
        ours, theirs = (self.section.anchors[form] for form in (one, other))
        return ours.isin(theirs).sum() / max(np.sqrt(len(ours) * len(theirs)), 1)

    def _inherited(self, form: str) -> Array:
        scale = self.conversions.scales[self.name, form]
        return scale.error(self.conversions.equivalents[Cell(self.name, form, EVERYONE)])

    def _draws(self, form: str) -> Array:
        """Draws of one link's sampling error, replicates by raw scores."""
        assert self.errors is not None
        basis, link = self.errors.basis, (self.name, form)
        return self.errors.draws[:, basis.columns[link]] @ basis.curves[link].T

    @cached_property
    def complete_cases(self) -> Design | None:
        """The design without those who were not given every item, if an anchor can allow for it."""
        design, section = self.design, self.section
        samples = dict(section.samples)
        for form, sample in section.samples.items():
            if sample.scores.dtype.kind == "f":
                whole = ~np.isnan(sample.scores).any(axis=1)
                if not design.method.anchored or whole.mean() < 0.5:
                    return None
                people = replace(sample.sampling, weights=sample.sampling.w * whole)
                samples[form] = replace(sample, sampling=people)
        if all(samples[form] is sample for form, sample in section.samples.items()):
            return design
        return replace(design, sections={self.name: replace(section, samples=samples)})

    def side_by_side(self) -> pd.DataFrame:
        """Each link's conversion in each way. Of the anchors, those that pull most are shown."""
        tables = {}
        for form, own in self.through.items():
            tables[form, "by the study's method"] = own
            if self.complete_cases is not None:
                tables[form, "from total scores alone"] = self.without_model(form)[0]
            if form not in self.section.screenings:
                continue
            items = self.drift(form)
            extremes = items["anchor"][[items["effect"].idxmax(), items["effect"].idxmin()]]
            sets = {f"without {name}": items[items["anchor"] != name] for name in extremes}
            if items["drifted"].any():  # named alike, since either may be the sound set
                halves = (half for _, half in items.groupby("drifted"))
                sets = {f"through {listed(half['anchor'].unique(), 6)}": half for half in halves}
            tables |= {(form, way): self.linked_by(form, its.index) for way, its in sets.items()}
        table = pd.DataFrame(tables, np.arange(len(self.share)) * self.design.points[self.name])
        return table.rename_axis(index="raw", columns=["reference_form", "way"])


def _implied_table(conversions: Conversions, cell: Cell) -> Array:
    """The new form's people by total and anchor score, had they taken a form from the bank."""
    design, link = conversions.design, conversions.links.form_links[cell]
    section, curves = design.sections[cell.section], link.reference.curves
    sample, (theta, density) = section.samples[cell.form], irt.normal_grid()
    linking = sample.items.isin(section.anchors[cell.form])
    rest, anchor = (
        irt.score_distribution(
            curves.take(np.flatnonzero(items)), np.polyval(link.constants, theta)
        )
        for items in (sample.scored & ~linking, linking)
    )
    joint = (rest.T * density) @ anchor
    others, points = np.indices(joint.shape)
    table = np.zeros((sample.top + 1, design.max_scores[section.anchors[cell.form]].sum() + 1))
    table[others + points * sample.scored[linking].all(), points] = joint
    return table
