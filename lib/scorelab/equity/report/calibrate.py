"""Calibrate: the item parameters, and whether every fit converged."""

import pandas as pd

from scorelab.equity.design.structure import Design
from scorelab.equity.report.base import BaseReport
from scorelab.prose import counted
from scorelab.reporting import Block
from scorelab.reporting.formatting import span
from scorelab.responses import TOTAL

ITEMS_SHOWN = 5


def calibrations(
    report: BaseReport, plan: Design, parameters: pd.DataFrame, fits: pd.DataFrame
) -> Block:
    report.save("calibrations", fits, "The size and convergence of each calibration.")
    first = parameters[parameters["variable"] == TOTAL].head(ITEMS_SHOWN)
    shown = first.filter(
        ["section", "form", "item", "a", "b", *["c"] * (plan.method.model == "3pl")]
    )
    caption = "Item parameters, of which the page shows the total group's first few."
    table = report.table_if_any("item_parameters", parameters, caption, shown)
    return report.say(convergence(plan, fits), table)


def convergence(plan: Design, fits: pd.DataFrame) -> str:
    if not plan.method.uses_items:
        return f"This study uses {plan.method}, which needs no item model and no link."
    if fits.empty:
        return "No form could be calibrated."
    failed = (~fits["converged"]).sum()
    sizes = span(fits["n"], 0)
    return f"The study ran {counted(len(fits), 'calibration')}, on {sizes} test takers. " + (
        f"{failed} did not converge." if failed else "All converged."
    )
