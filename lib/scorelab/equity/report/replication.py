"""Does it recur? The same study on a second sample, set against this one."""

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from scorelab.equity.analysis.verdicts import MATTERS, NEGLIGIBLE
from scorelab.equity.design.structure import KEYS, Design
from scorelab.equity.report import marks
from scorelab.equity.report.base import BaseReport, Finding, Urgency
from scorelab.equity.report.noise import compared
from scorelab.equity.report.wording import naming
from scorelab.prose import counted
from scorelab.reporting.blocks import Block, coded, run_on
from scorelab.reporting.style import MUTED, legend

FEWEST_TO_CORRELATE = 8  # comparisons
EVIDENCE = ("replication",)


def show(report: BaseReport, plan: Design, verdicts: pd.DataFrame, second: pd.DataFrame) -> Block:
    report.found["replication"] = []
    if second.empty:
        return report.say(coded("This study names no second sample (`replication`)."))
    both = compared(verdicts).merge(second, on=KEYS, suffixes=("", "_second"))
    both = both.dropna(subset=["mean_diff", "mean_diff_second"])
    people = second.groupby(["section", "variable"])["n"].sum().max()
    single = report.settings.replication.get("design") == "single_group"
    sample = f"{people:,} other people{' who took both forms' * single}"
    report.found["replication"] = findings(plan, both, sample)
    columns = ["n", "mean_diff", "mean_diff_se", "verdict"]
    sides = {"This sample": verdicts, "Second sample": second}
    shown = pd.concat({name: t.set_index(KEYS)[columns] for name, t in sides.items()}, axis=1)
    figure = None
    if len(both):
        figure = report.figure(
            "replication",
            partial(draw, both, plan.score_unit),
            "Each subgroup's mean difference in the two samples, with 95% intervals.",
            alt="For each subgroup, a mark for this sample above one for the second sample.",
        )
    caption = f"The two samples' mean differences, in {plan.score_unit}, and their verdicts."
    table = report.table("replication", second, caption, show=shown, folded=True)
    return report.say(report.found["replication"][0].text, figure, table)


def findings(plan: Design, both: pd.DataFrame, sample: str) -> list[Finding]:
    if both.empty:
        text = f"In {sample}, no group of this study could be compared."
        return [Finding(Urgency.OPEN, "Second sample", text, EVIDENCE)]
    gap = both["mean_diff"] - both["mean_diff_second"]
    apart = gap.abs() > 1.96 * np.hypot(both["mean_diff_se"], both["mean_diff_se_second"])
    text = (
        f"In {sample}, the mean difference agrees within noise in {(~apart).sum()} of "
        f"{counted(len(both), 'comparison')}"
    )
    r = (
        both["mean_diff"].corr(both["mean_diff_second"])
        if len(both) >= FEWEST_TO_CORRELATE
        else None
    )
    parts: list[str | Block] = [
        text + ("." if r is None else f", and correlates {r:.2f} with this sample's.")
    ]
    here, there = both["verdict"] == MATTERS, both["verdict_second"] == MATTERS
    same_way = both["mean_diff"] * both["mean_diff_second"] > 0
    small = both["verdict_second"] == NEGLIGIBLE
    outcomes = {
        "Matters again": here & same_way & there,
        "Same direction, but unsettled there": here & same_way & ~there & ~small,
        "Same direction, but negligible there": here & same_way & small,
        "Opposite direction there": here & ~same_way,
        "Matters only there": there & ~here,
    }
    parts += [naming(plan, name, both[these]) for name, these in outcomes.items() if these.any()]
    lead = None
    if here.any():
        alike, again = (here & same_way).sum(), outcomes["Matters again"].sum()
        lead = (
            f"In {sample}, the difference went the same way in {alike or 'none'} of "
            f"{counted(here.sum(), 'case')}, and mattered again in {again or 'none'}."
        )
        if others := (there & ~here).sum():
            lead += f" There it also mattered in {counted(others, 'other case')}."
    elif there.any():
        lead = f"In {sample}, though, a difference does matter."
    urgency = Urgency.CAUTION if (here | there).any() else Urgency.CLEAR
    return [Finding(urgency, "Second sample", run_on(parts), EVIDENCE, None, lead)]


def draw(both: pd.DataFrame, unit: str) -> Figure:
    order = marks.in_order(both, both["mean_diff"])
    figure, axes, places = marks.by_score(order, spacing=1.15)
    styles: dict[str, marks.Style] = {
        "": {"color": marks.BLUE, "marker": "o"},
        "_second": {"color": "#d55e00", "marker": "s", "markerfacecolor": "white"},
    }
    for ax, (_, rows) in zip(axes, order.groupby("section", sort=False), strict=True):
        y = np.array([places[row.variable, row.group] for row in rows.itertuples()])
        for (end, style), shift in zip(styles.items(), (-0.17, 0.17), strict=True):
            x, margin = rows[f"mean_diff{end}"], 1.96 * rows[f"mean_diff_se{end}"]
            ax.hlines(y + shift, x - margin, x + margin, style["color"], linewidth=1)
            ax.plot(x, y + shift, linestyle="", markersize=3.5, **style)
        ax.axvline(0, color=MUTED, linewidth=0.6)
        for side in -1, 1:
            limit = ax.axvline(side * rows["dtm"].iloc[0], **marks.DTM_LINE)
    figure.supxlabel(marks.with_unit("Mean difference", unit))
    handles = [*(Line2D([], [], **style) for style in styles.values()), limit]
    names = ["this sample", "second sample", "DTM"]
    legend(figure, handles, names, loc="outside upper right", ncols=3)
    return figure
