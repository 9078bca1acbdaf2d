"""Who took the forms and how they did: the paper's Tables 2 and 3."""

from collections.abc import Iterator
from itertools import product

import numpy as np
import pandas as pd

from scorelab.equity import columns, wording
from scorelab.equity.design import structure
from scorelab.equity.design.structure import EVERYONE, KEYS, Design, FormSample, Subgroup
from scorelab.equity.thresholds import ALIKE_FORMS, ANCHOR_GAP, WEAK_ANCHOR
from scorelab.equity.wording import listed, on
from scorelab.memo import remembered
from scorelab.prose import counted
from scorelab.psychometrics.checks.result import READING_LOG, DataChecks
from scorelab.psychometrics.irt.curves import Array
from scorelab.psychometrics.reliability import alpha
from scorelab.psychometrics.sampling import Sampling
from scorelab.reporting import Block, Column, Finding, Result, Table, Urgency, say
from scorelab.responses import TOTAL

TIES = {
    "internal_anchor": "The forms are linked by items that they share, the anchors.",
    "external_anchor": "The forms are linked by shared items, the anchors, which earn no points.",
    "random_groups": "The forms are taken to have gone to equally able groups, at random.",
    "single_group": "The same people took both forms.",
}
MODELS = {
    "rasch": "a difficulty",
    "2pl": "a difficulty and a slope",
    "3pl": "a difficulty, a slope and a chance of being guessed",
}
FORMS = Table(
    "forms",
    "Each form's role and checksum, for pooling administrations.",
    *(columns.FORM, structure.ROLE, columns.N),
    Column("fingerprint", "A checksum of its scores, by which studies find the forms they share"),
    *columns.SIZES,
)
OPTIONS = Table(
    "options",
    "How answers were merged into groups.",
    *columns.SUBGROUP,
    Column("option", "An original answer, or band of numbers"),
)
COMPOSITION = Table(
    "subgroups",
    "Per cent of each form's test takers in each subgroup.",
    *(*columns.SUBGROUP, columns.FORM, columns.N),
    Column("percent", "Their weighted per cent of the form's test takers"),
    *columns.SIZES,
)
PREREQUISITES = Table(
    "prerequisites",
    "What equating presumes: forms of like reliability, an anchor that correlates with the total, "
    "and no large gap on it between the forms' groups (the effect size, in SD).",
    *(*columns.KEY, columns.REFERENCE_FORM),
    Column("alpha_new", "Coefficient alpha on the new form", "Alpha, new"),
    Column("alpha_reference", "The same on the reference form", "Alpha, reference"),
    Column("r_new", "The anchor–total correlation on the new form", "Anchor r, new"),
    Column("r_reference", "The same on the reference form", "Anchor r, reference"),
    Column("effect_size", "The new group's lead on the anchor, in pooled SD"),
    Column("r_forms", "In a single group, the forms' correlation", "Correlation of the forms"),
)


class Description(Result):
    """Who took the forms of a `design`, and the table of its `prerequisites`."""

    design: Design
    prerequisites: pd.DataFrame

    def tables(self) -> dict[Table, pd.DataFrame]:
        design = self.design
        groups = {OPTIONS: design.responses.options, COMPOSITION: composition(design)}
        tables = {FORMS: forms(design), READING_LOG: design.responses.log}
        tables |= {table: rows for table, rows in groups.items() if len(rows)}
        return tables | {PREREQUISITES: self.prerequisites} if design.reference_forms else tables

    def view(self) -> Block:
        percent = composition(self.design).set_index([*KEYS[1:], "form"])[["percent"]]
        shares = columns.beside(self, percent, 2).unstack(sort=False).droplevel(-2, axis=1)
        total = self._total().set_index(["section", "reference_form"]).drop(columns=KEYS[1:])
        ties = columns.beside(self, total.dropna(axis=1, how="all"), 3)
        return say(
            READING_LOG.show(self.design.responses.log),
            COMPOSITION.show(shares, digits=0, paper=f"Table 2 of {columns.PAPER}"),
            PREREQUISITES.show(ties, paper=f"Table 3 of {columns.PAPER}"),
        )

    def findings(self) -> list[Finding]:
        if not self.design.reference_forms:
            return [self._items()]
        return [*self._strains(), *self._assumptions()]

    def _items(self) -> Finding:
        """What a study of one form says of each section, with its weakest items."""
        design, points = self.design, []
        for name, section in design.sections.items():
            sample, point = section.samples[design.new_form], design.points[name]
            text = f"{name}: " if len(design.sections) > 1 else ""
            text += f"{counted(len(sample.items), 'item')}, taken by {len(sample.rows):,} people"
            if len(sample.rows) >= design.min_group_size:
                mean, top = np.average(sample.raw, weights=sample.sampling.w), sample.top
                text += f", with a mean of {mean * point:.1f} out of {top * point:g}"
                if not np.isnan(reliability := _alpha(design, name, design.new_form, EVERYONE)):
                    text += f" and a reliability of {reliability:.2f}"
            points.append(f"{text}.")
        terms = "Reliability (coefficient alpha) is the share of score variance that is not noise."
        weakest = check_data(design).weakest_items()
        return Finding(Urgency.BACKGROUND, "The items", say(terms, points), (weakest,))

    def _total(self) -> pd.DataFrame:
        return self.prerequisites[self.prerequisites["variable"] == TOTAL]

    def _strains(self) -> Iterator[Finding]:
        """Where the forms or the groups strain the method."""
        design, total = self.design, self._total()
        gap = self.prerequisites["effect_size"].abs().max()
        if design.method.assumes_similar_groups and gap > ANCHOR_GAP:
            text = (
                f"The forms' test takers differ by up to {gap:.2f} standard deviations on the "
                f"shared items. Above about {ANCHOR_GAP}, {design.method} depends on the group "
                "even on a fair test."
            )
            step = "Run the study again with `equating: chained_equipercentile` or `true_score`."
            yield Finding(Urgency.CAUTION, "Unlike groups", text, step=step)
        if len(weak := total[total[["r_new", "r_reference"]].min(axis=1) < WEAK_ANCHOR]):
            links = (f"form {r.reference_form}{on(design, r.section)}" for r in weak.itertuples())
            text = (
                f"The items shared with {listed(links)} correlate under {WEAK_ANCHOR} with the "
                "total score, so they stand in poorly for the test."
            )
            step = "Give later forms more shared items, or more typical ones."
            yield Finding(Urgency.CAUTION, "Weak link", text, step=step)
        if len(unlike := total[total["r_forms"] < ALIKE_FORMS]):
            pairs = (f"{row.r_forms:.2f}{on(design, row.section)}" for row in unlike.itertuples())
            text = (
                f"Scores on the two forms correlate {listed(pairs)}. The score table matches their "
                "distributions, but one person's score on one form does not stand for the other."
            )
            yield Finding(Urgency.CAUTION, "Unlike forms", text)

    def _assumptions(self) -> Iterator[Finding]:
        """The method, and the sampling design that the standard errors assume."""
        design, method = self.design, self.design.method
        people = design.people[design.new_form]
        by = "from the distributions of their scores"
        if method.uses_items:
            by = f"by an item response model, in which each item has {MODELS[method.model]}"
        text = (
            f"Form {design.new_form} was equated to {wording.forms(design.reference_forms)} {by} "
            f"({method}). {TIES[method.design]} "
        )
        if rated := [name for name in design.equated if design.method_of(name) != method]:
            own = design.method_of(rated[0])
            text += f" The few rated tasks of {listed(rated)} take {own} instead."
        yield Finding(Urgency.BACKGROUND, "Method", text)
        size = f"{people.n:,} people took form {design.new_form}."
        yield Finding(Urgency.ASSUMED, "The sample", f"{size} {design.responses.sampled(people)}")
        if design.banked:
            text = (
                f"Nobody in these data took {wording.forms(design.banked)}. What is known of the "
                "items there comes from the bank, and is taken as exact."
            )
            if design.subgroups:
                text += (
                    " It stands for every group, so a shared item that has always been biased "
                    "against a group shows as a gap between the forms."
                )
            yield Finding(Urgency.ASSUMED, "Item bank", text)


def describe(design: Design) -> Description:
    """The sample's subgroups, and whether its forms meet what equating presumes."""
    return Description(design, prerequisites(design))


def check_data(design: Design) -> DataChecks:
    """The checks that `plan` made of the data and of the links, with the item statistics."""
    return DataChecks(design, design.checks, design.responses.item_statistics)


def forms(design: Design) -> pd.DataFrame:
    """Each form's role and checksum, by which a series of studies finds the forms they share."""
    rows = [
        (form, "new" if form == design.new_form else "reference", people.n)
        + (design.fingerprints[form], *people.worth)
        for form, people in (design.people | dict.fromkeys(design.banked, Sampling(0))).items()
    ]
    return pd.DataFrame(rows, columns=FORMS.names).astype(structure.SIZE_TYPES)


def composition(design: Design) -> pd.DataFrame:
    """The size of every subgroup on every form. `percent` is weighted."""
    rows = []
    for subgroup, form in product(design.subgroups, design.forms):
        members, people = design.listed(form, subgroup), design.people[form]
        sizes = members.sum(), 100 * people.w @ members / people.n
        rows.append((*subgroup, form, *sizes, *people.take(members).worth))
    return pd.DataFrame(rows, columns=COMPOSITION.names).astype(structure.SIZE_TYPES)


@np.errstate(invalid="ignore", divide="ignore")
def prerequisites(design: Design) -> pd.DataFrame:
    """Reliability, anchor-total correlation and the groups' gap on the anchor, for each link.

    The gap is new minus reference, in pooled standard deviations. `r_forms` is the correlation of
    the two forms in a single group.
    """
    rows = []
    for name, form in product(design.sections, design.reference_forms):
        section = design.sections[name]
        sides = {f: section.samples[f] for f in (design.new_form, form) if f in design.people}
        anchor = {side: sample.total(section.anchors[form]) for side, sample in sides.items()}
        for subgroup in design.populations:
            if min(design.count(name, side, subgroup) for side in sides) < design.min_group_size:
                continue
            figures, r_forms = np.full((2, 4), np.nan), np.nan
            for row, (side, sample) in zip(figures, sides.items(), strict=False):
                row[0] = _alpha(design, name, side, subgroup)
                row[1:] = _moments(sample, subgroup, anchor[side])
            reliability, r, mean, variance = figures.T
            gap = (mean[0] - mean[1]) / np.sqrt(variance.mean())
            if design.method.design == "single_group":
                r_forms = _moments(sides[design.new_form], subgroup, sides[form].raw)[0]
            rows.append((name, *subgroup, form, *reliability, *r, gap, r_forms))
    return pd.DataFrame(rows, columns=PREREQUISITES.names)


def _moments(sample: FormSample, subgroup: Subgroup, y: Array) -> tuple[float, ...]:
    """In one population: a score's correlation with the raw score, its mean and its variance."""
    members = sample.members(subgroup)
    w = sample.sampling.w[members]
    covariance = np.cov(sample.raw[members], y[members], aweights=w, bias=True)
    r = covariance[0, 1] / np.sqrt(covariance[0, 0] * covariance[1, 1])
    return r, np.average(y[members], weights=w), covariance[1, 1]


@remembered
def _alpha(design: Design, section: str, form: str, subgroup: Subgroup) -> float:
    sample, passages = design.sections[section].samples[form], design.responses.items.get("passage")
    scores = sample.scores_of(subgroup)
    return alpha(
        scores if sample.scored.all() else scores[:, sample.scored],
        None if passages is None else passages[sample.items[sample.scored]],
        sample.sampling_of(subgroup).weights,
    )
