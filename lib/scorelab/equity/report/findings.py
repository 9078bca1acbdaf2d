"""Findings: the answer, a table of what each section found, and what to do next."""

from collections.abc import Iterable
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from scorelab.equity.analysis.verdicts import INCONCLUSIVE, MATTERS, NEGLIGIBLE
from scorelab.equity.design.structure import Design
from scorelab.equity.report import marks
from scorelab.equity.report.base import PAPER, BaseReport, Finding, Urgency
from scorelab.equity.report.noise import TRACE, compared
from scorelab.equity.report.pass_marks import moves_pass_rate
from scorelab.equity.report.wording import dtm, label, listed, naming, on
from scorelab.prose import counted
from scorelab.reporting.blocks import Block, coded, run_on, wrap
from scorelab.reporting.style import MUTED, legend

MOST_NAMED = 10  # in the headline; the table below it names every group
MOST_UNSORTED = 6  # a variable with more groups is drawn in order of size
LOOK_FURTHER = "Draw no conclusion on fairness from this run. Repeat it with more test takers."
CARRY_ON = "Nothing here calls for a change: keep one conversion, and study the next form too."


def summary(report: BaseReport, plan: Design, verdicts: pd.DataFrame, cuts: pd.DataFrame) -> Block:
    judged, failed = compared(verdicts), plan.checks.failed()
    found = sorted((f for its in report.found.values() for f in its), key=lambda f: f.urgency)
    first = [finding for finding in found if finding.urgency < Urgency.BACKGROUND]
    # Beside a failed check, a reassurance would mislead, and a caution may be only its symptom.
    apart = [finding for finding in first if failed and finding.urgency > Urgency.ACT]
    first = first[: len(first) - len(apart)]
    evidence = {f.step: f.evidence[:1] for f in reversed(first)} | {TRACE: ("diagnosis_items",)}
    steps = [report.cite(coded(s), *evidence.get(s, ())) for s in next_steps(first, judged)]
    assumed = [report.cite(f.text, *f.evidence) for f in first if f.urgency == Urgency.ASSUMED]
    first = first[: len(first) - len(assumed)]
    # What calls for action, then the groups over the whole scale and at the marks, then the rest.
    own = [] if failed else [f for k in ("verdicts", "pass marks") for f in report.found.get(k, [])]
    first.sort(key=lambda f: (f.urgency > Urgency.ACT, own.index(f) if f in own else len(own)))
    overview = None
    if judged["resd"].notna().any():
        overview = report.figure(
            "overview",
            partial(draw_overview, verdicts, plan.score_unit),
            "How far each subgroup's conversion is from everybody's (RESD), with its 95% bounds.",
            alt="Each subgroup's RESD and bounds against the DTM, marked by verdict.",
        )
    now, later = report.split_steps(steps)
    return report.conclude(
        headline(plan, verdicts, cuts, first),
        _table(report, first, key(plan, judged)),
        wrap("p", "aside", run_on(assumed)) if assumed else None,
        *report.leading,
        next_steps=now,
        more=[
            _table(report, apart, "Other findings, to be read again once every check passes."),
            later,
            overview,
            *research_questions(plan, judged),
            *(report.cite(f.text, *f.evidence) for f in found if f.urgency == Urgency.BACKGROUND),
        ],
        subject="" if plan.subgroups else f"Equating of form {plan.new_form}",
    )


def next_steps(found: list[Finding], judged: pd.DataFrame) -> list[str]:
    """The findings' steps, the most urgent first. If none is urgent, say that before the others."""
    asking = [finding for finding in found if finding.step]
    calm = all(finding.urgency == Urgency.OPEN for finding in asking)
    cleared = NEGLIGIBLE in set(judged["verdict"])
    steps = [CARRY_ON] * (calm and cleared) + [str(finding.step) for finding in asking]
    return list(dict.fromkeys(steps)) or [LOOK_FURTHER]


def _table(report: BaseReport, found: list[Finding], caption: str) -> Block | None:
    rows = [(f.topic, report.cite(f.text, *f.evidence)) for f in found]
    table = pd.DataFrame(rows, columns=["topic", "finding"]).set_index("topic")
    urgent = [finding.urgency <= Urgency.ACT for finding in found]
    shown = report.table(None, table, caption, mark=urgent, numbered=False)
    return wrap("div", "topics", shown) if rows else None


def headline(
    plan: Design, verdicts: pd.DataFrame, cuts: pd.DataFrame, found: list[Finding]
) -> Block:
    """The study's answer, for a reader who stops here, and then what qualifies it."""
    if failed := plan.checks.failed():
        names = list(dict.fromkeys(check.name for check in failed))
        why = f"{counted(len(names), 'check')} failed ({listed(names)})"
        answer = f"These data cannot carry the study as they stand: {why}."
        return _qualified([answer], ["Every verdict that rests on a failed check is withheld."])
    leads = dict.fromkeys(finding.lead for finding in found if finding.lead)
    if (judged := compared(verdicts)).empty:
        why = "Each variable has only one group" if plan.subgroups else "No subgroups were named"
        done = f"Form {plan.new_form} has been equated."
        return _qualified([done, *leads], [f"{why}, so fairness was not examined."])
    cuts = compared(cuts)
    unequal = MATTERS in {*judged["verdict"], *cuts["verdict"]}
    parts = [overall(judged, unequal, bool(leads) or len(cuts) > 0), *at_cuts(plan, cuts)]
    return _qualified(["Scores do not mean the same for every group."] * unequal + parts, leads)


def _qualified(answer: list[str], also: Iterable[str]) -> Block:
    rest = " ".join(also)
    return run_on([*answer, rest and wrap("span", "also", rest)])


def overall(judged: pd.DataFrame, unequal: bool, qualified: bool) -> str:
    """The answer over the whole scale. It says so, if other sentences will qualify it."""
    matters, undecided, everyone = _tally(judged)
    of = f"of the {counted(everyone, 'group')}"
    if matters:
        return f"Which form a person took matters for {len(matters)} {of}{_named(judged, matters)}."
    if unequal:
        return "Over the whole scale, no difference is shown to matter."
    if not undecided:
        scope = "Over the whole scale" if qualified else "For practical purposes"
        return f"{scope}, scores mean the same for every group studied."
    unsettled = judged[(judged["verdict"] == INCONCLUSIVE) & judged["obstacle"].isna()]
    if real := [
        key
        for key, rows in unsettled.groupby(["variable", "group"], sort=False)
        if rows["real"].any()
    ]:
        return (
            f"The difference is real for {len(real)} {of}{_named(judged, real)}. It may be large "
            "enough to matter, but is not shown to be."
            + f" The data leave {undecided - len(real)} more open."
            * (undecided > len(real))
        )
    if 2 * undecided < everyone:
        return (
            "No difference is shown to matter. Over the whole scale, scores mean the same for "
            f"{everyone - undecided} {of}; the data leave the other {undecided} open."
        )
    cannot = "These data cannot tell whether scores mean the same for every group."
    if judged["obstacle"].notna().all():
        return f"{cannot} No group could be given a verdict."
    stay = "every group" if undecided == everyone else f"{undecided} {of}"
    return f"{cannot} No difference is shown to matter, but the question stays open for {stay}."


def at_cuts(plan: Design, cuts: pd.DataFrame) -> list[str]:
    """The answer at each pass mark. Marks with the same answer share a sentence."""
    answers: dict[tuple[str, str], list[str]] = {}
    for (score, cut), rows in cuts.groupby(["section", "cut_score"], sort=False):
        matters, undecided, _ = _tally(rows)
        text = "every difference is negligible"
        if matters:
            text = f"the difference matters for {counted(len(matters), 'group')}"
            text += _named(rows, matters)
        elif moved := moves_pass_rate(rows).sum():
            text = f"a small difference moves the pass rate of {counted(moved, 'group')}"
        elif undecided:
            text = "no difference is shown to matter, but not every group is cleared"
        answers.setdefault((score, text), []).append(f"{cut:g}")
    return [
        f"At the pass mark{'s' * (len(where) > 1)} of {listed(where)}{on(plan, score)}, {text}."
        for (score, text), where in answers.items()
    ]


def _tally(rows: pd.DataFrame) -> tuple[list[tuple[str, str]], int, int]:
    """The groups for which a difference matters, how many are left open, and how many there are."""
    seen = rows.groupby(["variable", "group"], sort=False)["verdict"].agg(frozenset)
    matters = [subgroup for subgroup, kinds in seen.items() if MATTERS in kinds]
    return matters, sum(INCONCLUSIVE in kinds for kinds in seen), len(seen)


def _named(rows: pd.DataFrame, subgroups: list[tuple[str, str]]) -> str:
    several = rows["variable"].nunique() > 1
    names = listed(label(group) + f" ({variable})" * several for variable, group in subgroups)
    return f": {names}" if len(subgroups) <= MOST_NAMED else ", named below"


def key(plan: Design, judged: pd.DataFrame) -> str:
    """The terms that the table of findings uses."""
    if judged["obstacle"].notna().all():
        return "What was found."
    return (
        "What was found, comparing each group's own score conversion with everybody's. Real means "
        f"beyond sampling noise. The difference that matters (DTM) is {dtm(plan)}."
        + " Sizes are in that unit: + if the group would gain, - if lose, ± if both."
        * bool(judged["real"].any() or plan.cut_scores)
    )


def research_questions(plan: Design, judged: pd.DataFrame) -> list[str | Block]:
    """The paper's two questions: which characteristics, and whether sections differ."""
    if judged["obstacle"].notna().all():
        return []
    seen = judged.groupby("variable", sort=False)["verdict"].agg(frozenset)
    matters = [name for name, kinds in seen.items() if MATTERS in kinds]
    cleared = [name for name, kinds in seen.items() if kinds == {NEGLIGIBLE}]
    undecided = [name for name in seen.index if name not in matters + cleared]
    parts = [f"{PAPER} ask which background characteristics affect the conversion."]
    parts += [f"A difference matters for {listed(matters)}."] * bool(matters)
    parts += [f"Every difference is negligible for {listed(cleared)}."] * bool(cleared)
    parts += [f"The question stays open for {listed(undecided)}."] * bool(undecided)
    sections = judged[judged["section"].isin(list(plan.sections)) & judged["obstacle"].isna()]
    if sections["section"].nunique() < 2:
        return [" ".join(parts)]
    least = sections.groupby(["variable", "group"])["resd_high"].transform("min")
    grave = sections["verdict"] == MATTERS
    second: str | Block
    if len(uneven := sections[grave & (sections["resd_low"] > least)]):
        second = naming(plan, "They do, and these differences are clearly the larger", uneven)
    elif grave.any():
        second = "Not beyond noise: wherever a difference matters, the sections' bounds overlap."
    else:
        second = "There is no evidence of it: no difference matters in any section."
    return [" ".join(parts), run_on(["They also ask whether the sections differ in this.", second])]


def draw_overview(verdicts: pd.DataFrame, unit: str) -> Figure:
    """Every subgroup's RESD with its bounds, against the DTM and against noise."""
    many = verdicts.groupby("variable")["group"].transform("nunique") > MOST_UNSORTED
    order = marks.in_order(verdicts, -verdicts["resd"].where(many, 0))
    figure, axes, places = marks.by_score(order)
    widest = np.nanmax([*1.5 * verdicts["dtm"], *verdicts["resd_high"]])
    for ax, (_, table) in zip(axes, order.groupby("section", sort=False), strict=True):
        y = np.array([places[row.variable, row.group] for row in table.itertuples()])
        ax.barh(y, table["resd_noise"].fillna(0), height=0.75, color=marks.WASH, linewidth=0)
        for verdict, mark in marks.VERDICTS.items():
            these = (table["verdict"] == verdict).to_numpy()
            ax.hlines(y[these], table["resd_low"][these], table["resd_high"][these], mark["color"])
            ax.plot(table["resd"][these], y[these], linestyle="", **mark)
        for place in y[table["resd"].isna()]:
            ax.text(0, place, " not equated", va="center", fontsize=7.5, color=MUTED)
        ax.axvline(table["dtm"].iloc[0], **marks.DTM_LINE)
        ax.set_xlim(0, 1.05 * widest)
        ax.grid(axis="y", visible=False)
    figure.supxlabel(marks.with_unit("RESD", unit))
    handles = [Line2D([], [], **mark) for mark in marks.VERDICTS.values()]
    guides = [Patch(color=marks.WASH), Line2D([], [], **marks.DTM_LINE)]
    names = [*marks.VERDICTS, "noise alone", "DTM"]
    legend(figure, handles + guides, names, loc="outside upper right", ncols=3, columnspacing=1)
    return figure
