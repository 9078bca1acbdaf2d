"""Who took the forms and how they did: the paper's Tables 1 to 3."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import pandas as pd

from scorelab.equity import wording
from scorelab.equity.analysis.conversions import Conversions
from scorelab.equity.columns import FORM, KEY, REFERENCE_FORM, SECTION, SIZES, SUBGROUP, N
from scorelab.equity.design.scales import reportable
from scorelab.equity.design.structure import (
    EVERYONE,
    KEYS,
    ROLE,
    SIZE_TYPES,
    Design,
    FormSample,
    Subgroup,
    sample_size,
)
from scorelab.equity.paper import PAPER, beside, published
from scorelab.equity.thresholds import ALIKE_FORMS, ANCHOR_GAP, WEAK_ANCHOR
from scorelab.equity.wording import capital, listed, on
from scorelab.prose import counted
from scorelab.psychometrics.checks import Check, Checks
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
    *(FORM, ROLE, N),
    Column("fingerprint", "A checksum of its scores, by which studies find the forms they share"),
    *SIZES,
)
OPTIONS = Table(
    "options",
    "How answers were merged into groups.",
    *SUBGROUP,
    Column("option", "An original answer, or band of numbers"),
)
COMPOSITION = Table(
    "subgroups",
    "Per cent of each form's test takers in each subgroup.",
    *(*SUBGROUP, FORM, N),
    Column("percent", "Their weighted per cent of the form's test takers"),
    *SIZES,
)
PREREQUISITES = Table(
    "prerequisites",
    "Reliability, the anchor's correlation with the total, and the groups' gap on the anchor.",
    *(*KEY, REFERENCE_FORM),
    Column("alpha_new", "Coefficient alpha on the new form", "Alpha, new"),
    Column("alpha_reference", "The same on the reference form", "Alpha, reference"),
    Column("r_new", "The anchor–total correlation on the new form", "Anchor r, new"),
    Column("r_reference", "The same on the reference form", "Anchor r, reference"),
    Column("effect_size", "The new group's lead on the anchor, in pooled SD"),
    Column("r_forms", "In a single group, the forms' correlation", "Correlation of the forms"),
)
SCORES = Table(
    "scores",
    "Reported scores under the total group's conversion.",
    Column("sample", "analysis, or all: with those dropped for missing background", key=True),
    *(FORM, SECTION, N),
    Column("mean", "Their mean", digits=1),
    Column("sd", "Their standard deviation", digits=1),
)


@dataclass(frozen=True, repr=False, eq=False)
class Description(Result):
    """Who took the forms of a `design`, and the table of its `prerequisites`."""

    design: Design
    prerequisites: pd.DataFrame

    def tables(self) -> dict[Table, pd.DataFrame]:
        design = self.design
        groups = {OPTIONS: design.responses.options, COMPOSITION: composition(design)}
        always = {FORMS: forms(design), READING_LOG: design.responses.log}
        some = {table: rows for table, rows in groups.items() if len(rows)}
        return always | some | {PREREQUISITES: self.prerequisites}

    def view(self) -> Block:
        design, shares = self.design, None
        if design.subgroups:
            ours, theirs = (
                None if long is None else long.pivot_table("percent", KEYS[1:], "form", sort=False)
                for long in (composition(design), published(design, 2))
            )
            wide = beside(ours, None if theirs is None else theirs.reset_index())
            shares = COMPOSITION.show(wide, digits=0, paper=f"Table 2 of {PAPER}")
        keys = ["section", "reference_form"]
        total = self._total().dropna(axis=1, how="all").drop(columns=KEYS[1:], errors="ignore")
        if (printed := published(design, 3)) is not None:
            both = pd.concat([total.assign(source="Simulated"), printed.assign(source="Published")])
            total = both.sort_values(keys, kind="stable").set_index([*keys, "source"])
        return say(
            READING_LOG.show(design.responses.log),
            shares,
            PREREQUISITES.show(total, paper=f"Table 3 of {PAPER}"),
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
                if not np.isnan(reliability := _alpha(design, sample, EVERYONE)):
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
        people, repeated = design.people[design.new_form], design.responses.recurring
        by = "from the distributions of their scores"
        if method.uses_items:
            by = f"by an item response model, in which each item has {MODELS[method.model]}"
        drawn = "one by one, not in schools or centres"
        if design.clustered:
            drawn = f"in {people.units:,} clusters ({listed(design.settings.cluster_columns)})"
        worth = f"by their weights as about {people.effective_n:,.0f}"
        text = (
            f"Form {design.new_form} was equated to {wording.forms(design.reference_forms)} {by} "
            f"({method}). {TIES[method.design]} The {people.n:,} takers of form {design.new_form} "
            f"are taken as drawn {drawn}, and count {worth if design.weighted else 'equally'}."
        )
        yield Finding(Urgency.BACKGROUND, "Method", text)
        if repeated and method.design != "single_group" and not design.clustered:
            text = (
                f"More than one form holds {counted(repeated, 'identifier')}, and the standard "
                "errors take each row as another person."
            )
            step = "If those identifiers are people who sat twice, name them as `cluster_column`."
            yield Finding(Urgency.CAUTION, "Repeaters", text, step=step)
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


@dataclass(frozen=True, repr=False, eq=False)
class ReportedScores(Result):
    """The mean and SD of the scores that some `conversions` give, as `score_summary` has them."""

    conversions: Conversions

    def tables(self) -> dict[Table, pd.DataFrame]:
        return {SCORES: rows} if len(rows := score_summary(self.conversions)) else {}

    def view(self) -> Block:
        ours = score_summary(self.conversions).set_index(["section", "form", "sample"])
        theirs, caption = published(self.conversions.design, 1), SCORES.about
        if theirs is not None:
            caption += " The published scale runs from 5 to 495, this one from 0 to 100."
        return SCORES.show(beside(ours, theirs), caption, paper=f"Table 1 of {PAPER}")


def describe(design: Design) -> Description:
    """The sample's subgroups, and whether its forms meet what equating presumes."""
    return Description(design, prerequisites(design))


def check_data(design: Design) -> DataChecks:
    """The checks that `plan` made of the data and of the links, with the item statistics."""
    checks = design.checks
    if len(design.sections) == 1:  # which needs no name
        checks = Checks(map(_without_section, checks))
    return DataChecks(design, checks, design.responses.item_statistics)


def _without_section(check: Check) -> Check:
    rest = check.detail.removeprefix(f"{check.section}: ")
    return check if rest == check.detail else replace(check, detail=capital(rest))


def forms(design: Design) -> pd.DataFrame:
    """Each form's role and checksum, by which a series of studies finds the forms they share."""
    rows = [
        (form, "new" if form == design.new_form else "reference", people.n)
        + (design.fingerprints[form], *sample_size(people))
        for form, people in (design.people | dict.fromkeys(design.banked, Sampling(0))).items()
    ]
    return pd.DataFrame(rows, columns=FORMS.names).astype(SIZE_TYPES)


def score_summary(conversions: Conversions) -> pd.DataFrame:
    """Reported scores of the analysis sample, and of everybody if some lack background answers."""
    design, rows = conversions.design, []
    left_out = design.responses.left_out
    for name, form in product(design.equated, design.forms):
        section = design.sections[name]
        sample = section.samples[form]
        raw = np.arange(sample.top + 1.0)
        is_new = form == design.new_form
        scale = conversions.scale(name, EVERYONE) if is_new else conversions.scales[name, form](raw)
        samples = {"analysis": (sample.raw, sample.sampling.w)}
        # Those totals are raw scores only if every item is scored, and they carry no weights. A
        # few people's could be worked out from the two means, so they are left out.
        dropped = left_out[form][name].dropna() if form in left_out else pd.Series()
        if len(dropped) >= design.min_group_size and sample.scored.all() and not design.weighted:
            everybody = np.append(sample.raw, dropped.astype(int))
            samples["all"] = everybody, np.ones(len(everybody))
        for who, (points, w) in samples.items():
            scores = reportable(scale, section.step, section.origin)[points]
            mean = np.average(scores, weights=w)
            rows.append((who, form, name, len(w), mean, np.sqrt(np.cov(scores, aweights=w))))
    return pd.DataFrame(rows, columns=SCORES.names)


def composition(design: Design) -> pd.DataFrame:
    """The size of every subgroup on every form. `percent` is weighted."""
    rows = []
    for subgroup, form in product(design.subgroups, design.forms):
        members, people = design.listed(form, subgroup), design.people[form]
        sizes = members.sum(), 100 * people.w @ members / people.n
        rows.append((*subgroup, form, *sizes, *sample_size(people.take(members))))
    return pd.DataFrame(rows, columns=COMPOSITION.names).astype(SIZE_TYPES)


def prerequisites(design: Design) -> pd.DataFrame:
    """Reliability, anchor-total correlation and the groups' gap on the anchor, for each link.

    The gap is new minus reference, in pooled standard deviations. `r_forms` is the correlation of
    the two forms in a single group.
    """
    rows = []
    for name, section in design.sections.items():
        alphas: dict[tuple[str, Subgroup], float] = {}
        for form in design.reference_forms:
            sides = {f: section.samples[f] for f in (design.new_form, form) if f in design.people}
            anchor = {side: sample.total(section.anchors[form]) for side, sample in sides.items()}
            for subgroup in design.populations:
                if min(design.count(name, f, subgroup) for f in sides) < design.min_group_size:
                    continue
                figures = np.full((2, 4), np.nan)
                for row, (side, sample) in zip(figures, sides.items(), strict=False):
                    if (side, subgroup) not in alphas:
                        alphas[side, subgroup] = _alpha(design, sample, subgroup)
                    row[:] = alphas[side, subgroup], *_moments(sample, subgroup, anchor[side])
                reliability, r, mean, variance = figures.T
                with np.errstate(invalid="ignore", divide="ignore"):
                    gap = (mean[0] - mean[1]) / np.sqrt(variance.mean())
                r_forms = np.nan
                if design.method.design == "single_group":
                    r_forms = _moments(sides[design.new_form], subgroup, sides[form].raw)[0]
                rows.append((name, *subgroup, form, *reliability, *r, gap, r_forms))
    return pd.DataFrame(rows, columns=PREREQUISITES.names)


def _moments(sample: FormSample, subgroup: Subgroup, y: Array) -> tuple[float, ...]:
    """In one population: a score's correlation with the raw score, its mean and its variance."""
    members = sample.members(subgroup)
    w = sample.sampling.w[members]
    covariance = np.cov(sample.raw[members], y[members], aweights=w, bias=True)
    with np.errstate(invalid="ignore", divide="ignore"):
        r = covariance[0, 1] / np.sqrt(covariance[0, 0] * covariance[1, 1])
    return r, np.average(y[members], weights=w), covariance[1, 1]


def _alpha(design: Design, sample: FormSample, subgroup: Subgroup) -> float:
    passages = design.responses.items.get("passage")
    scores = sample.scores_of(subgroup)
    return alpha(
        scores if sample.scored.all() else scores[:, sample.scored],
        None if passages is None else passages[sample.items[sample.scored]],
        sample.sampling_of(subgroup).weights,
    )
