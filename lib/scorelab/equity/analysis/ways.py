"""The total group's conversion, derived in every way that should agree; and whether they do.

The ways are: without each anchor, through each reference form, and without an item model. What
they differ by beyond sampling is error of the score table, as much as the sampling itself.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from itertools import product

import numpy as np
import pandas as pd

from scorelab.equity.analysis import standard_errors
from scorelab.equity.analysis.anchor_screening import DRIFT, screen_section
from scorelab.equity.analysis.calibration import Cell
from scorelab.equity.analysis.conversions import Conversions, convert, relinked, tally
from scorelab.equity.analysis.indices import score_frequencies
from scorelab.equity.analysis.marking import allow_for_marking
from scorelab.equity.analysis.standard_errors import Errors, sampling_errors, scale_factor
from scorelab.equity.design.structure import EVERYONE, FEWEST_ANCHORS, Design, Section, Spread
from scorelab.equity.thresholds import CONTRADICTION, EQUIVALENT_WITHIN
from scorelab.equity.wording import capital
from scorelab.prose import listed
from scorelab.psychometrics import irt
from scorelab.psychometrics.checks import Check
from scorelab.psychometrics.irt.curves import Array
from scorelab.psychometrics.observed import levine_equipercentile
from scorelab.psychometrics.sampling import critical_t

PARTS = ["se_people", "se_anchors", "se_method", "se_scale"]
MOST_SCORES = 160  # in a table of totals; longer scales are taken in bands
NEARBY = 0.3  # SD of raw scores
EQUIVALENCE = "equivalent groups"
METHODS, FORMS, RISING = "equating method", "reference forms", "falling conversion"
FAILURES = {
    DRIFT: "the items shared with form {form} disagree, and no large majority tells which are "
    "sound. That leaves scores in doubt by about {doubt}, so there is no score table. Check that "
    "a name is the same item, in much the same place, on both forms, and list under `anchors` "
    "those that you can vouch for.",
    METHODS: "the conversion to form {form} lies about {doubt} from what the total scores "
    "themselves give, so there is no score table. Check the answer keys, and then change the "
    "method: `compare_methods: true` shows which ones suit these data.",
    RISING: "no arc fits forms that differ as much as this one and form {form}. The conversion "
    "would fall as the raw score rises, so there is no score table. Set `equating: {equating}`.",
    FORMS: "the reference forms' scale tables contradict each other. That leaves scores in doubt "
    "by about {doubt}, so there is no score table. Check each form's table in `scale`, and keep "
    "under `reference_forms` those that you can vouch for.",
}
UNLIKE_GROUPS = (
    ", although they are said to be equivalent. Either they are not, and the conversion is off by "
    "about as much, or those items work differently on the two forms, as in another position. They "
    "are taken as equivalent; if in doubt, use `design: internal_anchor`."
)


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

    @cached_property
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

    @property
    def links(self) -> list[str]:
        """The forms that the table is averaged over. With no scale, all follow the first."""
        return list(self.through)[: None if self.section.scales else 1]

    @property
    def comparable(self) -> bool:
        """Whether all have a total score; or most do, and an anchor can allow for the rest."""
        least = 0.5 if self.design.method.anchored else 1
        return all(s.banked or s.complete.mean() >= least for s in self.section.samples.values())

    def without_model(self, form: str) -> Array:
        """The conversion from total and anchor scores alone, and below it any replicates."""
        design, cell, errors = self.design, Cell(self.name, form, EVERYONE), self.errors
        tables, width = list[Array](), len(self.share) // MOST_SCORES + 1
        for side in design.new_form, form:
            if side in design.banked:
                implied = _implied_table(self.conversions, cell, width)
                tables.append(np.array([implied] * len(tables[0])))
                continue
            replicates = errors.bootstrap.tables(design, cell, side, width) if errors else ()
            tables.append(np.array([tally(design, cell, side, width=width)[0], *replicates]))
        internal = design.method.design == "internal_anchor"
        scores = levine_equipercentile(*tables, internal=internal, degree=self.section.degree)
        raw, middles = np.arange(len(self.share)), (np.arange(scores.shape[1]) + 0.5) * width - 0.5
        scores = np.array([np.interp(raw, middles, row * width + middles[0]) for row in scores])
        return self.conversions.scales[self.name, form](scores).clip(*self.section.limits)

    def anchors(self, form: str) -> Spread:
        """How far one link's conversions without each anchor differ."""
        if (screening := self.section.screenings.get(form)) is None:
            return Spread(0 * self.share, 0 * self.share)
        worth, (observed, sampling, df) = np.gradient(self.through[form]) ** 2, screening.spread
        if screening.table["drifted"].filter(self.section.anchors[form]).any():  # and still link
            observed = observed + screening.with_all**2
        return Spread(worth * observed, worth * sampling, df)

    def method(self, form: str) -> Spread:
        """How far one link's conversion lies from that without an item model."""
        if not self.comparable:
            return Spread(0 * self.share, 0 * self.share)
        other, sampling = self.without_model(form), 0 * self.share
        if self.errors:
            sampling = (other[1:] / self.errors.bootstrap.damping - self._draws(form)).var(axis=0)
        return Spread(self._pooled((other[0] - self.through[form]) ** 2), self._pooled(sampling))

    def forms(self) -> Spread:
        """How far the conversions through each reference form's scale table differ."""
        if (count := len(self.through)) < 2 or not self.section.scales:
            return Spread(0 * self.share, 0 * self.share)
        sampling = np.mean([self._inherited(form) ** 2 for form in self.through], axis=0)
        if self.errors:
            draws = np.array([self._draws(form) for form in self.through])
            sampling += draws.var(axis=0, ddof=1).mean(axis=0)
        return Spread(np.var([*self.through.values()], axis=0, ddof=1) / count, sampling / count)

    def parts(self) -> tuple[Array, ...]:
        """The PARTS of the score table's standard error, whose squares add up."""
        assert self.errors is not None
        links = self.links
        people = np.linalg.norm(scale_factor(self.errors, self.name, EVERYONE), axis=1)
        own = {form: self.anchors(form).error() for form in links}
        pairs = product(links, repeat=2)
        anchors = np.mean([self._overlap(f, g) * own[f] * own[g] for f, g in pairs], axis=0)
        # The links share the new form and its model, and their scale tables share a history.
        method = np.mean([self.method(form).error() for form in links], axis=0)
        inherited = np.mean([self._inherited(form) for form in links], axis=0)
        unexplained = (self.forms().error() ** 2 - anchors - method**2).clip(0)
        marking = np.mean([self._marking(form) for form in links])
        return people, np.sqrt(anchors + marking**2), method, np.sqrt(inherited**2 + unexplained)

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
        return self.errors.draws[EVERYONE][:, basis.columns[link]] @ basis.curves[link].T

    def side_by_side(self, camps: bool) -> pd.DataFrame:
        """Each link's conversion in each way. Anchors that disagree are shown as two `camps`."""
        tables = {}
        for form, own in self.through.items():
            tables[form, "by the study's method"] = own
            if self.comparable:
                tables[form, "from total scores alone"] = self.without_model(form)[0]
            if camps and (found := self.section.screenings.get(form)):
                items, cell = found.table, Cell(self.name, form, EVERYONE)
                camp = items["drifted"] if items["drifted"].any() else items["drift"] > 0
                for _, its in items.groupby(camp):  # named alike, as either may be the sound one
                    way = f"through {listed(its['anchor'].unique(), 6)}"
                    tables[form, way] = relinked(self.conversions, cell, its.index)
        table = pd.DataFrame(tables, np.arange(len(self.share)) * self.design.points[self.name])
        return table.rename_axis(index="raw", columns=["reference_form", "way"])


def _implied_table(conversions: Conversions, cell: Cell, width: int) -> Array:
    """The new form's people by total and anchor score, had they taken a form from the bank."""
    design, link = conversions.design, conversions.links.form_links[cell]
    section, curves = design.sections[cell.section], link.reference.curves
    sample, (theta, density) = section.samples[cell.form], irt.normal_grid()
    linking = sample.items.isin(section.anchors[cell.form])
    parts = (curves.take(np.flatnonzero(items)) for items in (sample.scored & ~linking, linking))
    rest, anchor = (irt.score_distribution(its, np.polyval(link.constants, theta)) for its in parts)
    joint = (rest.T * density) @ anchor
    others, points = np.indices(joint.shape)
    tops = np.array([sample.top, design.max_scores[section.anchors[cell.form]].sum()])
    table, total = np.zeros(tops // width + 1), others + points * sample.scored[linking].all()
    np.add.at(table, (total // width, points // width), joint)
    return table


def check_links(design: Design) -> Design:
    """The design with its own checks added, and with drifted anchors out of the links.

    A section gets no score table if the ways to derive its conversion contradict each other.
    """
    design, sections, checks = allow_for_marking(design), {}, []
    for name in design.sections:
        sections[name], found = _checked(design, name)
        for check in found:
            told = f"{name}: {check.detail}" if len(design.sections) > 1 else capital(check.detail)
            checks.append(replace(check, detail=told))
    return replace(design, sections=sections, checks=design.checks + checks)


def _checked(design: Design, name: str) -> tuple[Section, list[Check]]:
    given, screening = design.sections[name], design.settings.anchor_screening
    if design.method.anchored:
        section, found = screen_section(design, name)
    else:
        section, found = given, list(_equivalence(design, name))
    if not section.equated:
        return section, found
    alone = replace(design, sections={name: section}, subgroups=(), composite=())
    ways = Ways(convert(alone), name)
    for form, (table, pulls, *_) in section.screenings.items():  # on the mean converted score
        worth = ways.share * np.gradient(ways.through[form])
        table["effect"] = table["anchor"].map(pulls @ worth)
    failed = _contradictions(ways)
    undecided = any(check.name == DRIFT for check in failed)  # which of the anchors have drifted
    section = replace(
        section,
        anchors=section.anchors if screening else given.anchors,
        ways=ways.side_by_side(camps=undecided) if failed else None,
        equated=not (undecided and screening),
    )
    detail = "the conversion rises, and no two ways to derive it contradict each other."
    agreement = failed or [Check(METHODS, "passed", detail, name)]
    return section, failed if undecided else found + agreement


def _contradictions(ways: Ways) -> list[Check]:
    """A failed check for each kind of disagreement that passes the limit, beyond sampling."""
    design, name, failed = ways.design, ways.name, []
    with_errors = cache(lambda: replace(ways, errors=sampling_errors(ways.conversions)))

    def fail(check: str, form: str | None, size: float = 0) -> None:
        doubt, equating = f"{size:.1f} {design.score_unit}", design.method.without_model.equating
        detail = FAILURES[check].format(form=form, doubt=doubt, equating=equating)
        # Subgroups can still be compared under any one method and scale, but not without anchors.
        subgroup = None if check == DRIFT else EVERYONE
        failed.append(Check(check, "failed", detail, name, form, subgroup))

    def too_wide(spread: Spread) -> bool:
        beyond = ways.share @ (spread.observed - 4 * spread.sampling)  # twice its sampling error
        return beyond > (CONTRADICTION * ways.sd) ** 2

    def compare(check: str, form: str | None, spread: Callable[[Ways], Spread]) -> None:
        # Sampling can only excuse a disagreement, so it is worked out only where there is one.
        if too_wide(spread(ways)) and too_wide(spread(with_errors())):
            fail(check, form, np.sqrt(ways.share @ spread(ways).observed))

    for form in ways.through:
        compare(DRIFT, form, partial(Ways.anchors, form=form))
        if (np.diff(ways.conversions.equivalents[Cell(name, form, EVERYONE)]) < -1e-6).any():
            fail(RISING, form)
        elif not failed:
            compare(METHODS, form, partial(Ways.method, form=form))
    if not failed:
        compare(FORMS, None, Ways.forms)
    return failed


def _equivalence(design: Design, name: str) -> Iterator[Check]:
    """Do groups that are said to be random do equally well on the items that they share?"""
    random = design.method.design == "random_groups" and not design.settings.score_columns
    for form in design.reference_forms if random else ():
        samples = {side: design.sections[name].samples[side] for side in (design.new_form, form)}
        ours, theirs = (s.items[~np.isnan(s.scores).any(axis=0)] for s in samples.values())
        if len(common := ours.intersection(theirs)) < FEWEST_ANCHORS:
            continue
        gap, variance, rows = 0.0, 1e-12, []
        for (side, sample), sign in zip(samples.items(), (1, -1), strict=True):
            points, share = sample.total(common), sample.sampling.w / sample.sampling.n
            deviation = points - share @ points
            gap += sign * float(share @ points)
            variance += float(share @ deviation**2) / 2
            influence = (sign * share * deviation)[:, None]
            rows.append(standard_errors.unit_totals(design, Cell(name, side, EVERYONE), influence))
        se = np.linalg.norm(standard_errors.added(rows))
        df = standard_errors.degrees_of_freedom(design, name, samples, EVERYONE)
        size = abs(gap) / np.sqrt(variance)
        seen = (
            f"on their {len(common)} common items, the group that took form "
            f"{design.new_form} is {size:.2f} SD {'above' if gap > 0 else 'below'} the group that "
            f"took form {form}"
        )
        if abs(gap) < critical_t(0.005, df) * se or size < EQUIVALENT_WITHIN:
            yield Check(EQUIVALENCE, "passed", f"{seen}, which is small or within noise.", name)
        else:
            yield Check(EQUIVALENCE, "handled", seen + UNLIKE_GROUPS, name, form)
