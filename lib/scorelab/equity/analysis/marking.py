"""What the raters did to a link, and to each subgroup.

Both are the severity that some people's scripts met, less that which other people's met.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.optimize import brentq
from scipy.special import expit, logit

from scorelab.equity import columns
from scorelab.equity.design.anchors import FEWEST_ANCHORS
from scorelab.equity.design.structure import KEYS, Design, FormSample, Subgroup
from scorelab.equity.design.tasks import LEAST_RATING
from scorelab.equity.thresholds import RATER_POINTS
from scorelab.equity.wording import naming, on, subgroups_of
from scorelab.memo import remembered
from scorelab.psychometrics.inference import ALPHA, holm
from scorelab.psychometrics.ratings.severity import (
    SCRIPT,
    Gap,
    criterion_marks,
    everybody,
    fit_severities,
    numbered,
    totals,
)
from scorelab.reporting import Block, Column, Finding, Result, Table, Urgency, say, skipped
from scorelab.responses import MIN_GROUP

SE = Column("se", "Its standard error")
BY_LINK = Table(
    "marking_links",
    "How much more harshly the new form's rated anchors were marked.",
    *(columns.SECTION, columns.REFERENCE_FORM),
    Column("objective", "Objective anchors that link beside them", "Objective anchors"),
    Column("rescored", "Scripts of the reference form that the new form's raters marked again"),
    Column("points", "Points fewer on the rated anchors; empty if the raters are unconnected"),
    SE,
    Column("allowed_for", "Whether that was kept out of the link"),
)
BY_SUBGROUP = Table(
    "marking_subgroups",
    "The points that each subgroup lost, against everybody, by which raters it met.",
    *(*columns.KEY, columns.FORM, columns.N),
    Column("points", "Raw points lost; empty if its raters cannot be compared with the others"),
    *(SE, columns.P_ADJUSTED),
    Column("named", "Whether that is beyond the luck of the allocation, and enough to matter"),
)


def allow_for_marking(design: Design) -> Design:
    """The design with any change of marking that the ratings show kept out of its links.

    Rescored scripts measure the change. Without them, raters who marked both forms are taken to be
    unchanged, and show only whether the others differ. A link through scores takes the old form's
    anchor as the new raters would have marked it, and an item model does without rated anchors.
    """
    if design.responses.ratings is None:
        return design
    sections, people = dict(design.sections), everybody(design.responses)
    forms = design.responses.forms
    form_of = np.repeat(list(forms), [len(form.scores) for form in forms.values()])
    for name, marks in criterion_marks(design.responses).groupby("section", observed=True):
        for form in [form for form in design.reference_forms if name in sections and form in forms]:
            section, own = sections[name], marks[marks["form"].isin([design.new_form, form])]
            anchors = section.anchors[form].intersection(own["item"].unique(), sort=False)
            if anchors.empty:
                continue
            tasks = own.loc[own["item"].isin(anchors), "task"].unique()
            rated = totals(own)
            rescored = len(rated[rated["rescored"]].drop_duplicates(SCRIPT))
            rated["new"] = (rated["rescored"] | (rated["form"] == design.new_form)) & (rescored > 0)
            fit = fit_severities(
                rated, numbered(rated, ["rater", "new"]), numbered(rated, ["form", "task"])
            )
            rated["share"] *= rated["task"].isin(tasks)
            gap = fit.gap(rated, people, form_of == design.new_form, form_of == form)
            gap = Gap() if 0 < rescored < MIN_GROUP else gap._replace(rescored=rescored)
            by_items = design.method_of(name).uses_items
            allowed = gap.p < ALPHA or bool(gap.rescored and not by_items and gap.p >= 0)
            section = replace(section, marking=section.marking | {form: gap._replace(used=allowed)})
            if allowed and not by_items:
                shifted = _remark(design, section.samples[form], anchors, gap.points)
                section = replace(section, samples=section.samples | {form: shifted})
            elif allowed:
                aside = [(design.new_form, item, "marked differently") for item in anchors]
                section = replace(
                    section,
                    anchors=section.anchors | {form: section.anchors[form].drop(anchors)},
                    set_aside=section.set_aside | {form: section.set_aside[form] + aside},
                )
            sections[name] = section
    return replace(design, sections=sections)


def _remark(design: Design, sample: FormSample, items: pd.Index, points: float) -> FormSample:
    """The sample with these items marked so many points lower in all, for its anchor score alone.

    Every mark moves equally in logits, so least near the ends. Totals are rounded at random, which
    keeps their mean.
    """
    at, tops = sample.items.get_indexer(items), design.max_scores[items].to_numpy()
    scores = sample.scores[:, at]
    odds = logit((scores + 0.5) / (tops + 1))

    def lowered(shift: float) -> NDArray:
        return (expit(odds - shift) * (tops + 1) - 0.5).clip(0, tops)

    def mean(marks: NDArray) -> float:
        return float(np.average(marks.sum(axis=1), weights=sample.sampling.w))

    wanted = np.clip(mean(scores) - points / design.point, 0.01, tops.sum() - 0.01)
    shift = brentq(lambda shift: mean(lowered(shift)) - wanted, -20, 20)
    chance = np.random.default_rng(design.seed).random((len(scores), 1))
    marks = sample.scores.copy()
    marks[:, at] = np.diff(np.floor(lowered(shift).cumsum(axis=1) + chance), prepend=0)
    return replace(sample, remarked=marks)


@remembered
def subgroup_marking(design: Design) -> pd.DataFrame:
    """By form, how many points of a section each subgroup lost by whom its scripts went to.

    Each subgroup has its own effect for each task, so an unfair task is not laid to its raters.
    The raters are `named` if the loss or gain is beyond chance, and large enough to matter.
    """
    rows = []
    if design.responses.ratings is not None and design.subgroups:
        people, marks = everybody(design.responses), criterion_marks(design.responses)
        background = pd.concat(form.background for form in design.responses.forms.values())
        marks = marks[~marks["rescored"]]
        for (section, form), own in marks.groupby(["section", "form"], observed=True):
            rated = totals(own)
            for variable, labels in background.items():
                rated["group"] = labels.array.codes[rated["person"]]
                fit = fit_severities(
                    rated, numbered(rated, ["rater"]), numbered(rated, ["group", "task"])
                )
                for code, n in rated.groupby("group")["person"].nunique().items():
                    if code >= 0 and n >= design.min_group_size:
                        members = labels.array.codes == code
                        gap = fit.gap(rated, people, members, np.ones_like(members))
                        group = labels.array.categories[code]
                        rows.append((section, variable, group, form, n, *gap[:3]))
    table = pd.DataFrame(rows, columns=[*KEYS, "form", "n", "points", "se", "p"])
    table["p_adjusted"] = holm(table.pop("p").astype(float))
    large = table["points"].abs() >= RATER_POINTS
    return table.assign(named=large & (table["p_adjusted"] < ALPHA))


@dataclass(frozen=True, repr=False, eq=False)
class Marking(Result):
    """The tables `links`, for each link through rated anchors, and `subgroups`."""

    design: Design
    links: pd.DataFrame
    subgroups: pd.DataFrame

    def tables(self) -> dict[Table, pd.DataFrame]:
        tables = {BY_LINK: self.links, BY_SUBGROUP: self.subgroups}
        return {table: rows for table, rows in tables.items() if len(rows)}

    def view(self) -> Block:
        if not self.tables():
            return skipped("No link or subgroup depends on raters.")
        rows = self.subgroups.sort_values("points", key=np.abs, ascending=False)
        return say(BY_LINK.show(self.links), BY_SUBGROUP.show(rows, mark=rows["named"], most=10))

    def findings(self) -> list[Finding]:
        return [*self._of_subgroups(), *filter(None, map(self._of_link, self.links.itertuples()))]

    def _of_link(self, row: Any) -> Finding | None:
        link = f"link to form {row.reference_form}{on(self.design, row.section)}"
        more = "fewer" if row.points > 0 else "more"
        change = f"give {abs(row.points):.1f} points {more} on the common tasks"
        if row.rescored and not np.isnan(row.points):
            done = "That was kept out of the link." if row.allowed_for else "That may be chance."
            text = (
                f"For the {link}, {row.rescored:,} old scripts were marked again. The raters of "
                f"form {self.design.new_form} {change}, plus or minus {2 * row.se:.1f}. {done}"
            )
            return Finding(Urgency.CLEAR, "Change in marking", text)
        if row.objective >= FEWEST_ANCHORS:  # they are screened against the objective anchors
            return None
        text = (
            f"The {link} rests on unchanged marking. The forms are tied by rated tasks, so if all "
            "raters have become harsher, that looks like a weaker cohort, and lowers its scores."
        )
        if row.allowed_for:
            text += f" It does allow for a change in who marked: they {change}."
        step = (
            f"Have the raters of form {self.design.new_form} mark again some 200 of form "
            f"{row.reference_form}'s scripts of the common tasks{on(self.design, row.section)}."
        )
        return Finding(Urgency.CAUTION, "Change in marking", text, step=step)

    def _of_subgroups(self) -> Iterator[Finding]:
        design, table = self.design, self.subgroups
        for (section, form), rows in table.groupby(["section", "form"], sort=False):
            where = f"{on(design, section)}, on form {form}"
            # A group that met harsh raters leaves the mild ones to the rest, who are not named too.
            named = rows[rows["named"]].assign(size=rows["points"].abs())
            named = named[named["size"] >= named.groupby("variable")["size"].transform("max") / 2]
            for row in named.itertuples():
                group = naming(design, [Subgroup(row.variable, row.group)])
                kind, did = ("harsher", "cost") if row.points > 0 else ("milder", "gave")
                text = (
                    f"This group's scripts went to {kind} raters than other people's{where}. That "
                    f"{did} its {row.n:,} takers {row.size:.1f} raw points on average, whether or "
                    "not the tasks are fair, and no score table puts it right."
                )
                step = (
                    f"Have the scripts of {group} marked again{where}, and from now on deal "
                    "scripts to raters at random."
                )
                lead = f"{group} met {kind} raters{where}."
                yield Finding(Urgency.ACT, group, text, step=step, lead=lead)
            if unknown := subgroups_of(rows[rows["points"].isna()]):
                text = (
                    f"Whether {naming(design, unknown)} met harsher raters than others{where} "
                    "cannot be told, because their raters shared too few people with the rest."
                )
                yield Finding(Urgency.OPEN, "Is it the raters?", text)
        if len(table) and table["points"].notna().all() and not table["named"].any():
            text = "No group's raters were clearly harsher than other people's."
            yield Finding(Urgency.CLEAR, "Is it the raters?", text)


def marking(design: Design) -> Marking:
    """Whether the marking changed between the forms, and whether a subgroup met harsher raters.

    >>> from scorelab import equity
    >>> marking(equity.example_errors().design).links.empty  # a test without rated tasks
    True
    """
    rows = []
    for name in design.equated:
        section = design.sections[name]
        for form, anchors in section.anchors.items():
            objective = int((design.max_scores[anchors] * design.point < LEAST_RATING).sum())
            if form in section.marking or (section.few_tasks and objective < len(anchors)):
                gap = section.marking.get(form, Gap())
                rows.append((name, form, objective, gap.rescored, gap.points, gap.se, gap.used))
    return Marking(design, pd.DataFrame(rows, columns=BY_LINK.names), subgroup_marking(design))
