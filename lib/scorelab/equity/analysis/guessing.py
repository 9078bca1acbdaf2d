"""What the method does to a subgroup because of its ability, and what a model that fits finds."""

from dataclasses import replace

import numpy as np
import pandas as pd

from scorelab.equity import columns
from scorelab.equity.analysis.comparison import Comparison
from scorelab.equity.analysis.conversions import convert
from scorelab.equity.analysis.fair_test import mean_ability
from scorelab.equity.analysis.standard_errors import Errors, sampling_errors
from scorelab.equity.analysis.verdicts import judged
from scorelab.equity.design.structure import KEYS, Flag
from scorelab.equity.methods import Method
from scorelab.equity.wording import subgroups_of
from scorelab.memo import remembered
from scorelab.reporting import Column, Table

UNDER_3PL = {"resd": "resd_3pl", "mean_diff": "mean_diff_3pl", "verdict": "verdict_3pl"}
ON_A_FAIR_TEST = (
    Column("resd_ability", "The RESD that ability gives on a fair test", "RESD from ability"),
    Column("mean_diff_ability", "The mean difference that it gives", "Mean from ability"),
    Column("*_3pl", "The result under the 3PL, if ability withholds a verdict of the subgroup"),
)
ABILITY = Table(
    "diagnosis_ability",
    "What each flagged subgroup's ability alone would give, under a fitted 3PL.",
    *(*columns.KEY, Column("ability", "The subgroup's mean, in SD"), columns.RESD, *ON_A_FAIR_TEST),
    Column("resd_remaining", "The RESD that ability leaves", "RESD remaining"),
    columns.EXPLAINED,
)
WITHHELD = Table(
    "diagnosis_method",
    "Each verdict withheld for ability. At a pass mark, RESD is the size of the difference there.",
    *(*columns.KEY, columns.CUT_SCORE, *ON_A_FAIR_TEST),
)


def ability_alone(errors: Errors, flags: list[Flag]) -> pd.DataFrame:
    """The difference that each flagged subgroup would show on a perfectly fair 3PL test.

    Where that explains one of a subgroup's differences, overall or at a cut score, the subgroup is
    equated again under the 3PL.

    >>> from scorelab import equity
    >>> flags = [("Test", equity.Subgroup("group", "focal"))]
    >>> equity.ability_alone(equity.example_errors(), flags)["explained"].tolist()
    [False]
    """
    rows = []
    for section, subgroup in flags:
        found = Comparison.with_total(errors, section, subgroup, np.nan)
        if errors.design.fits_items(section):
            left = found.weights.rms(found.curve - found.by_ability)
            ability = mean_ability(errors.conversions, section, subgroup)
            sizes = found.size, *_on_a_fair_test(found), left
            rows.append((section, *subgroup, ability, *sizes, found.explained()))
    table = pd.DataFrame(rows, columns=ABILITY.names).astype({"explained": bool})
    refit = _under_3pl(errors)
    return table.merge(refit[refit["cut_score"].isna()].drop(columns="cut_score"), how="left")


def explained_differences(errors: Errors) -> pd.DataFrame:
    """Each verdict that ability alone withholds: what ability gives, and what the 3PL finds."""
    rows = judged(errors).query("explained")["comparison"]
    values = [(each.score, *each.subgroup, each.cut, *_on_a_fair_test(each)) for each in rows]
    table = pd.DataFrame(values, columns=WITHHELD.names).astype({"cut_score": float})
    return table.merge(_under_3pl(errors), how="left")


def _on_a_fair_test(found: Comparison) -> tuple[float, float]:
    fair = replace(found, curve=found.by_ability)
    return fair.size, fair.mean


@remembered
def _under_3pl(errors: Errors) -> pd.DataFrame:
    """Every comparison again, for the subgroups that have a difference that ability explains."""
    design, rows = errors.design, judged(errors).query("explained")
    if again := tuple(subgroups_of(rows)):
        own = design.method if design.method.uses_items else Method(design=design.method.design)
        refit = convert(replace(design, subgroups=again, method=replace(own, model="3pl")))
        rows = judged(sampling_errors(refit))
    return rows[[*KEYS, "cut_score", *UNDER_3PL]].rename(columns=UNDER_3PL)
