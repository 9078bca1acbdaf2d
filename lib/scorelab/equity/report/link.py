"""Link: the constants, and the items that had to be treated specially."""

import pandas as pd

from scorelab.equity import Links
from scorelab.equity.design.structure import Design
from scorelab.equity.report.base import BaseReport, Finding, Urgency
from scorelab.equity.report.wording import listed
from scorelab.prose import counted
from scorelab.reporting import Block
from scorelab.reporting.formatting import span
from scorelab.responses import TOTAL


def links(report: BaseReport, plan: Design, linked: Links) -> Block:
    constants, special = linked.to_frame(), linked.special_cases()
    report.found["links"] = cautions(constants, special)
    shown = constants if plan.method.anchored else constants.head(0)
    return report.say(
        spread(plan, constants),
        report.table_if_any("links", constants, "Linking constants.", shown, digits=3, folded=True),
        report.table_if_any("special_cases", special, "Special cases.", folded=True),
    )


def spread(plan: Design, constants: pd.DataFrame) -> str:
    if not plan.method.uses_items:
        return "This study fits no item model, so it has no ability scales to link."
    if not plan.method.anchored:
        return "The forms' groups are equally able by design, so they share one ability scale."
    if constants.empty:
        return "No link could be made."
    slopes, intercepts = span(constants["slope"]), span(constants["intercept"])
    made = counted(len(constants), "link")
    return f"Over {made}, the slope A is {slopes} and the intercept B is {intercepts}."


def cautions(constants: pd.DataFrame, special: pd.DataFrame) -> list[Finding]:
    found, evidence = [], ("special_cases",)
    if len(odd := special.loc[special["variable"] == TOTAL, "item"].dropna()):
        text = f"In the total group, {listed(odd)} did not behave as a test item should."
        step = "Check the key and the scoring of each item that is named."
        found.append(Finding(Urgency.CAUTION, "Odd items", text, evidence, step))
    if not constants["converged"].all():
        text = "Some estimates did not converge. No verdict rests on them."
        found.append(Finding(Urgency.CAUTION, "Estimation", text, ("links", *evidence)))
    return found
