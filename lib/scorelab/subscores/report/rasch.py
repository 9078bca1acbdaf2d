"""Does one dimension fit?"""

import pandas as pd

from scorelab.prose import listed
from scorelab.reporting import Block, Report
from scorelab.reporting.formatting import span
from scorelab.subscores.analysis import Analysis
from scorelab.subscores.report.shared import Saved
from scorelab.subscores.structure.trait import FIT_RANGE

CAPTION = "Rasch difficulty in logits, and fit."


def show(report: Report, fit: pd.DataFrame) -> Block:
    misfits, (low, high) = fit.loc[~fit["fits"], "item"], FIT_RANGE
    text = f"The items have an infit of {span(fit['infit'])}. "
    if misfits.empty:
        text += f"All {len(fit)} items lie between {low} and {high}, and would pass."
    else:
        text += (
            f"Of {len(fit)} items, {len(fit) - len(misfits)} lie between {low} and {high}; "
            f"outside that range: {listed(misfits)}."
        )
    shown = fit.set_index("item")[["difficulty", "infit", "outfit", "fits"]]
    return report.say(
        text, report.table(None, shown, CAPTION, csv="item_fit", mark=~shown["fits"], folded=True)
    )


def saved(analysis: Analysis) -> Saved:
    yield "item_fit", analysis.fit, CAPTION
