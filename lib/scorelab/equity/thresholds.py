"""The thresholds that decide this study's verdicts and findings. The method page prints them."""

from typing import Any, TypeVar

import pandas as pd

from scorelab.psychometrics.sampling import ALPHA
from scorelab.reporting import Block, skipped, table

Number = TypeVar("Number", int, float)
MEANINGS: dict[str, float] = {}


def _threshold(value: Number, meaning: str) -> Number:
    MEANINGS[meaning] = value
    return value


_threshold(ALPHA, "A difference is real under this p, after Holm's adjustment")
SMALLEST_FOR_VERDICT = _threshold(100, "Fewest of a subgroup on a form, for a verdict")
FEWEST_BEYOND_CUT = _threshold(10, "Fewest on each side of a pass mark, for a verdict there")
POWER = _threshold(0.8, "Chance of a verdict with the number of people that would settle it")
NOTABLE_RATE = _threshold(0.01, "Change in a pass rate that is reported even under the DTM")
ABILITY_TAKES = _threshold(0.25, "Least share of a difference that ability removes, to explain it")
CLEAR_EFFECT = _threshold(4, "Standard errors beyond which an item's effect is clear")
SUSPECT_ANCHOR = _threshold(2, "The same, to leave an anchor out when anchors are the cause")
ACCOUNTS_FOR = _threshold(0.5, "Share of a mean difference from which items are called its cause")
RATER_POINTS = _threshold(0.5, "Raw points that its raters must cost a subgroup, to be named")
FEWEST_FOR_PATTERN = _threshold(3, "Fewest administrations that can show a systematic pattern")
OF_SUBGROUPS = len(MEANINGS)  # those above; the others bear on any equating
ANCHOR_GAP = _threshold(0.25, "Gap on the anchor, in SD, that strains methods for similar groups")
WEAK_ANCHOR = _threshold(0.7, "Correlation with the total under which an anchor is weak")
ALIKE_FORMS = _threshold(0.866, "Correlation at which one form halves the doubt about the other")
FEW_TASKS = _threshold(9, "Most rated tasks in a section that is equated without an item model")
FALSE_DRIFT = _threshold(0.025, "Chance that sampling alone makes any anchor's pull look clear")
MATERIAL_DRIFT = _threshold(0.25, "Least pull of a drifted anchor, as a typical item's drift in SD")
STANDS_APART = _threshold(0.005, "Chance of a drifted anchor's pull, from the sound ones' scatter")
ODDS_SOUND = _threshold(9, "Odds that an anchor is sound, where two sets of them disagree")
CONTRADICTION = _threshold(0.15, "Doubt beyond sampling, in SD of scores, that withholds the table")
LARGE_ERROR = _threshold(0.05, "Error of the table, in SD of scores, that is large if past the DTM")
CLEARLY_BETTER = _threshold(0.85, "Share of that error under which another method is advised")
EQUIVALENT_WITHIN = _threshold(0.1, "Gap on common items, in SD, that puts random groups in doubt")


def in_force(settings: Any) -> Block:
    """Those that bear on a study, as a table."""
    if not settings.reference_forms:
        return skipped("The thresholds are those of equating.")
    values = pd.Series(MEANINGS, name="value").map("{:g}".format).rename_axis("threshold")
    shown = values if settings.groups else values.iloc[OF_SUBGROUPS:]
    return table(shown.to_frame(), "The thresholds behind the findings.")
