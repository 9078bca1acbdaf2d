"""Is the structure real? The DETECT contrast of the clusters, in people held out of the search."""

import pandas as pd

from scorelab.reporting import Block, number
from scorelab.subscores.report.shared import BaseReport
from scorelab.subscores.structure.confirmation import Confirmation, Structure

YARDSTICK = "clusters of 10 items whose traits correlate 0.8"
MEANING: dict[str, str] = {
    Structure.CONFIRMED: "So the items do form clusters: they come back in people who played no "
    "part in finding them. Whether they are skills is asked below.",
    Structure.WEAK: "That is beyond noise, but too small to matter for one person.",
    Structure.NONE: f"The search finds no clusters, in a sample large enough to show {YARDSTICK}.",
    Structure.FEW_PEOPLE: "There are too few people to tell: with these items, a sample "
    f"of this size could miss {YARDSTICK}.",
}


def show(report: BaseReport, confirmation: Confirmation) -> Block:
    result = confirmation.contrast
    if pd.isna(result.se):
        return report.say(f"The clusters cannot be tested: there are {result.verdict}.")
    meaning = MEANING.get(result.verdict, f"But it is {result.verdict}, so it shows no skills.")
    return report.conclusion(
        f"In held-out people, the DETECT contrast is {number(result.value, 4)} (standard error "
        f"{result.se:.4f}), where {result.needed:.4f} is needed. {meaning}"
        + " This is borderline, and another sample could reverse it."
        * result.borderline
    )
