"""What the raters did to a link, and to each subgroup.

Both are the severity that some people's scripts met, less that which other people's met.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import expit, logit

from scorelab.equity import columns
from scorelab.equity.design.samples import rated
from scorelab.equity.design.structure import FEWEST_ANCHORS, KEYS, Design, FormSample, Subgroup
from scorelab.equity.thresholds import RATER_POINTS
from scorelab.equity.wording import naming, on, subgroups_of
from scorelab.memo import remembered
from scorelab.psychometrics.raters import SCRIPT, Gap, Severities, criterion_marks, totals
from scorelab.psychometrics.sampling import ALPHA, Sampling, holm
from scorelab.reporting import Block, Column, Finding, Result, Table, Urgency, say, skipped
from scorelab.responses import MIN_GROUP

NOT_RANDOM = 4  # standard errors between the marks of the rescored scripts and those of all
BY_SUBGROUP = Table(
    "marking_subgroups",
    "The points that each subgroup lost, against everybody, by which raters it met.",
    *(*columns.KEY, columns.FORM, columns.N),
    Column("points", "Raw points lost; empty if its raters cannot be compared with the others"),
    *(Column("se", "Its standard error"), columns.P_ADJUSTED),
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
    sections, (marks, people) = dict(design.sections), criterion_marks(design.responses)
    for name, form in product(sections, design.reference_forms):
        section = sections[name]
        own = marks[(marks["section"] == name) & marks["form"].isin([design.new_form, form])]
        anchors = section.anchors[form].intersection(own["item"].unique(), sort=False)
        if anchors.empty or form not in design.responses.forms:
            continue
        ratings = totals(own)
        ratings["share"] *= ratings["task"].isin(own.loc[own["item"].isin(anchors), "task"])
        gap, by_items = _change(ratings, people, design.new_form), design.method_of(name).uses_items
        gap = gap._replace(used=gap.p <= (1 if gap.rescored and not by_items else ALPHA))
        changes: dict = {"marking": gap}
        if gap.used and by_items:
            aside = [(design.new_form, item, "marked differently") for item in anchors]
            changes["set_aside"] = section.set_aside[form] + aside
            changes["anchors"] = section.anchors[form].drop(anchors)
        elif gap.used:
            steps = gap.points / design.points[name]
            changes["samples"] = _remark(design, section.samples[form], anchors, steps)
        by_form = {key: getattr(section, key) | {form: value} for key, value in changes.items()}
        sections[name] = replace(section, **by_form)
    return replace(design, sections=sections)


def _change(ratings: pd.DataFrame, people: Sampling, new_form: str) -> Gap:
    """How much harsher the new form's marking is.

    Scripts that were picked for their low or high marks tell nothing, as any second mark of them
    lies nearer the mean.
    """
    new, again = ratings["form"] == new_form, ratings["rescored"]
    scripts = ratings[~new & ~again].groupby(SCRIPT)["total"].mean()
    scripts -= scripts.groupby("task").transform("mean")
    picked = scripts[scripts.index.isin(ratings[again].set_index(SCRIPT).index)]
    count, off_centre = len(picked), abs(picked.mean()) / scripts.std()
    if count and (count < MIN_GROUP or off_centre * np.sqrt(count) > NOT_RANDOM):
        return Gap(rescored=count)
    ratings["new"] = (new | again) & (count > 0)
    fit = Severities(ratings, ["rater", "new"], ["form", "task"])
    takers = np.isin(np.arange(people.n), ratings["person"][new])
    return fit.gap(people, takers, ~takers)._replace(rescored=count)


def _remark(design: Design, sample: FormSample, items: pd.Index, steps: float) -> FormSample:
    """The sample with these items marked so many steps lower in all, for its anchor score alone.

    Every mark moves equally in logits, so least near the ends. Totals are rounded at random, which
    keeps their mean.
    """
    at, tops = sample.items.get_indexer(items), design.max_scores[items].to_numpy()
    marks, given, w = sample.scores.copy(), sample.scores[:, at], sample.sampling.w
    odds = logit((given + 0.5) / (tops + 1))

    def lowered(shift: float) -> np.ndarray:
        return (expit(odds - shift) * (tops + 1) - 0.5).clip(0, tops)

    wanted = np.clip(np.average(given.sum(axis=1), weights=w) - steps, 0.01, tops.sum() - 0.01)
    shift = brentq(lambda by: np.average(lowered(by).sum(axis=1), weights=w) - wanted, -20, 20)
    chance = np.random.default_rng(design.settings.seed).random((len(given), 1))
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
        marks, people = criterion_marks(design.responses)
        background = pd.concat(form.background for form in design.responses.forms.values())
        for (section, form), own in marks[~marks["rescored"]].groupby(["section", "form"]):
            ratings = totals(own)
            for variable, labels in background.items():
                ratings["group"] = labels.array.codes[ratings["person"]]
                fit = Severities(ratings, ["rater"], ["group", "task"])
                sizes = labels.iloc[ratings["person"].unique()].value_counts(sort=False)
                for group, n in sizes[sizes >= design.min_group_size].items():
                    gap = fit.gap(people, labels.array == group, np.ones(people.n))
                    rows.append((section, variable, group, form, n, *gap[:3]))
    table = pd.DataFrame(rows, columns=[*KEYS, "form", "n", "points", "se", "p"])
    table["p_adjusted"] = holm(table.pop("p").astype(float))
    large = table["points"].abs() >= RATER_POINTS
    return table.assign(named=large & (table["p_adjusted"] < ALPHA))


class Marking(Result):
    """Whether the marking changed between the forms, and whether a subgroup met harsher raters.

    >>> from scorelab import equity
    >>> Marking(equity.example_errors().design).findings()  # a test without rated tasks
    []
    """

    design: Design

    def tables(self) -> dict[Table, pd.DataFrame]:
        return {BY_SUBGROUP: rows} if len(rows := subgroup_marking(self.design)) else {}

    def view(self) -> Block:
        rows = subgroup_marking(self.design).sort_values("points", key=np.abs, ascending=False)
        links = (finding.text for finding in self._of_links())
        shown = say(*links, BY_SUBGROUP.show(rows, mark=rows["named"], most=10))
        return shown if shown.text else skipped("No link or subgroup depends on raters.")

    def findings(self) -> list[Finding]:
        return [*self._of_subgroups(), *self._of_links()]

    def _of_links(self) -> Iterator[Finding]:
        design, by_raters = self.design, rated(self.design.responses)
        for name, form in product(design.equated, design.reference_forms):
            section, topic = design.sections[name], f"Change in marking{on(design, name)}"
            gap, linking = section.marking.get(form, Gap()), by_raters[section.anchors[form]]
            change = (
                f"form {design.new_form}'s raters give {abs(gap.points):.1f} points "
                f"{'fewer' if gap.points > 0 else 'more'} than form {form}'s on the common tasks"
            )
            done = "That was kept out of the link." if gap.used else "That may be chance."
            screened = (~linking).sum() >= FEWEST_ANCHORS or not linking.any()
            if gap.rescored and not np.isnan(gap.points):
                text = (
                    f"{gap.rescored:,} old scripts were marked again: {change}, plus or minus "
                    f"{2 * gap.se:.1f}. {done} A wider or narrower use of the scale would remain."
                )
                yield Finding(Urgency.CLEAR, topic, text)
            elif not screened and (form in section.marking or section.few_tasks):
                text = (
                    f"The link to form {form} rests on unchanged marking. If all raters have "
                    "become harsher, that looks like a weaker cohort, and lowers its scores."
                )
                if gap.rescored:
                    text += " The rescored scripts are too few to tell, or too unlike the rest."
                elif gap.used:
                    text += f" Given who marked whom, {change}. {done}"
                step = (
                    f"Have form {design.new_form}'s raters mark again 200 of form {form}'s scripts "
                    f"of the common tasks{on(design, name)}, picked at random. In the file, give "
                    "anyone who marked both forms a different name in each."
                )
                yield Finding(Urgency.CAUTION, topic, text, step=step)

    def _of_subgroups(self) -> Iterator[Finding]:
        design, table = self.design, subgroup_marking(self.design)
        for (section, form), rows in table.groupby(["section", "form"], sort=False):
            where = f"{on(design, section)} in form {form}"
            # A group that met harsh raters leaves the mild ones to the rest, who are not named too.
            size = rows["points"].abs().where(rows["named"])
            largest = size.groupby(rows["variable"]).transform("max")
            for row in rows[2 * size >= largest].itertuples():
                group = naming(design, [Subgroup(row.variable, row.group)])
                kind, did = ("harsher", "cost") if row.points > 0 else ("milder", "gave")
                lead = f"{group} met {kind} raters than other people{where}."
                text = (
                    f"{lead} That {did} its {row.n:,} takers {abs(row.points):.1f} raw points on "
                    "average, whether or not the tasks are fair, and no score table puts it right."
                )
                step = f"Mark the scripts of {group} again{where}, and deal them out at random."
                yield Finding(Urgency.ACT, "Who marked whom", text, step=step, lead=lead)
            if unknown := naming(design, subgroups_of(rows[rows["points"].isna()])):
                text = (
                    f"Whether {unknown} met harsher raters{where} cannot be told: their raters "
                    "shared too few people with the others."
                )
                yield Finding(Urgency.OPEN, "Who marked whom", text)
