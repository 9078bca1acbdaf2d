"""Were the reported scores right? Every conversion against the one that the programme used."""

from functools import partial

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from scorelab.equity.analysis.verdicts import INCONCLUSIVE, MATTERS, NEGLIGIBLE
from scorelab.equity.design.structure import Design
from scorelab.equity.report import marks
from scorelab.equity.report.base import BaseReport, Finding, Urgency
from scorelab.equity.report.noise import sized
from scorelab.equity.report.wording import listed, naming, on
from scorelab.prose import counted
from scorelab.reporting.blocks import Block, coded
from scorelab.reporting.style import INK, legend, wrap
from scorelab.responses import TOTAL

TOPIC, EVIDENCE = "Reported scores", ("operational",)
FAINT = "#9db8cc"


def show(report: BaseReport, plan: Design, table: pd.DataFrame, curves: pd.DataFrame) -> Block:
    report.found["operational"] = for_everybody(plan, table) + for_subgroups(plan, table)
    if table.empty:
        return report.say(
            coded("This study gives no reported conversion to audit (`operational`).")
        )
    report.save("operational_curves", curves, "Each conversion minus the reported one, by score.")
    figure = None
    if len(curves):
        dtms = {section: plan.dtm(section) for section in curves["section"].unique()}
        figure = report.figure(
            "operational",
            partial(draw, curves, dtms, plan.new_form, plan.score_unit),
            "The conversions found here, minus the one that was reported.",
            alt="Difference curves along the raw score scale, against the DTM.",
        )
    shares = [name for name in ("changed", "decisions_changed") if table[name].notna().any()]
    verdicts = report.table(
        "operational",
        table,
        f"Each conversion against the reported one, in {plan.score_unit}, and what it would change.",  # noqa: E501
        columns=["resd", "resd_low", "resd_high", "mean_diff", "verdict", *shares],
        percent=shares,
        mark=table["verdict"] == MATTERS,
    )
    return report.say(*(finding.text for finding in report.found["operational"]), figure, verdicts)


def for_everybody(plan: Design, table: pd.DataFrame) -> list[Finding]:
    total = table[(table["variable"] == TOTAL) & table["obstacle"].isna()]
    found = []
    if len(wrong := total[total["verdict"] == MATTERS]):
        sizes = (
            f"{row.resd:.2f}{on(plan, row.section)} ({row.mean_diff:+.2f} on average, with "
            f"{row.changed:.0%} of scores changed)"
            for row in wrong.itertuples()
        )
        text = f"In {plan.score_unit}, everybody's conversion is off the reported one by {listed(sizes)}."  # noqa: E501
        step = "Find out how the reported conversion was made, and whether to correct the scores."
        lead = "The scores that were reported are not those that these data give."
        found.append(Finding(Urgency.ACT, TOPIC, text, EVIDENCE, step, lead))
    if len(unsure := total[total["verdict"] == INCONCLUSIVE]):
        text = (
            f"These data can neither confirm nor fault the reported conversion{_on(plan, unsure)}."
        )
        step = "To judge the reported conversion, audit it on more test takers."
        found.append(Finding(Urgency.OPEN, TOPIC, text, EVIDENCE, step, text))
    if len(right := total[total["verdict"] == NEGLIGIBLE]):
        text = f"The reported conversion is within the DTM of everybody's{_on(plan, right)}."
        lead = "For the total group, the scores that were reported hold."
        found.append(Finding(Urgency.CLEAR, TOPIC, text, EVIDENCE, None, None if found else lead))
    return found


def for_subgroups(plan: Design, table: pd.DataFrame) -> list[Finding]:
    rows = table[table["variable"] != TOTAL]
    if (wrong := rows[rows["verdict"] == MATTERS]).empty:
        if (unsure := rows[rows["verdict"] == INCONCLUSIVE]).empty or plan.checks.failed():
            return []
        text = naming(plan, "Whether the reported conversion suits the group stays open", unsure)
        return [Finding(Urgency.BACKGROUND, TOPIC, text, EVIDENCE)]
    text = sized(plan, "The group's own conversion is past the DTM from the reported one", wrong)
    groups = counted(len(wrong.drop_duplicates(["variable", "group"])), "group")
    step = "Review the reported scores of the groups that they do not suit."
    if MATTERS in set(table.loc[table["variable"] == TOTAL, "verdict"]):
        return [Finding(Urgency.ACT, TOPIC, text, EVIDENCE)]
    lead = f"The reported conversion does not suit {groups}."
    return [Finding(Urgency.ACT, TOPIC, text, EVIDENCE, step, lead)]


def _on(plan: Design, rows: pd.DataFrame) -> str:
    return on(plan, listed(rows["section"]))


def draw(curves: pd.DataFrame, dtms: dict[str, float], form: str, unit: str) -> Figure:
    y = marks.with_unit("Found minus reported", unit, "\n")
    figure, axes = marks.grid(len(dtms), 2.6, f"Raw score on form {form}", y)
    for ax, (section, dtm) in zip(axes, dtms.items(), strict=True):
        rows = curves[curves["section"] == section]
        wide = rows.pivot_table("difference", "raw", ["variable", "group"])
        total = rows[rows["variable"] == TOTAL]
        ax.plot(wide, color=FAINT, linewidth=0.7)
        ends = total["difference"] - 1.96 * total["se"], total["difference"] + 1.96 * total["se"]
        ax.fill_between(total["raw"], *ends, color=marks.RED, alpha=0.15, linewidth=0)
        ax.plot(total["raw"], total["difference"], color=marks.RED)
        ax.hlines([-dtm, dtm], 0, rows["raw"].max(), **marks.DTM_LINE)
        ax.set_title(wrap(section) if len(dtms) > 1 else "")
    names = {"everybody, with 95% intervals": marks.RED, "each subgroup": FAINT, "DTM": INK}
    handles = [Line2D([], [], color=colour) for colour in names.values()]
    legend(figure, handles, names, loc="outside upper right", ncols=2)
    return figure
