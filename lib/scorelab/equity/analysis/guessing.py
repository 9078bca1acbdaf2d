"""What the method does to a subgroup because of its ability, and what a model that fits finds."""

from dataclasses import replace

import numpy as np
import pandas as pd

from scorelab.equity import columns
from scorelab.equity.analysis.conversions import convert
from scorelab.equity.analysis.explanation import rms_explained
from scorelab.equity.analysis.fair_test import by_ability_alone, mean_ability
from scorelab.equity.analysis.indices import at_cut, score_frequencies
from scorelab.equity.analysis.standard_errors import Errors, sampling_errors
from scorelab.equity.analysis.verdicts import cut_verdicts, verdicts
from scorelab.equity.design.structure import KEYS, Flag, Subgroup
from scorelab.equity.methods import Method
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
    conversions = errors.conversions
    design, rows = conversions.design, []
    for section, subgroup in flags:
        found = conversions.difference(section, subgroup)
        if not design.fits_items(section):
            continue
        expected = by_ability_alone(conversions, section, subgroup)
        own = score_frequencies(design, section, subgroup)
        sizes = own.rms(found), own.rms(expected), own.share @ expected, own.rms(found - expected)
        ability = mean_ability(conversions, section, subgroup)
        rows.append((section, *subgroup, ability, *sizes, rms_explained(errors, section, subgroup)))
    values = ["ability", "resd", "resd_ability", "mean_diff_ability", "resd_remaining", "explained"]
    table = pd.DataFrame(rows, columns=[*KEYS, *values]).astype({"explained": bool})
    refit = _under_3pl(errors)
    return table.merge(refit[refit["cut_score"].isna()].drop(columns="cut_score"), how="left")


def explained_differences(errors: Errors) -> pd.DataFrame:
    """Each verdict that ability alone withholds: what ability gives, and what the 3PL finds.

    At a `cut_score`, the mean difference is the difference there, and RESD its size.
    """
    conversions, rows, judged = errors.conversions, [], _comparisons(errors)
    for row in judged[judged["explained"]].itertuples():
        score, subgroup, cut = row.section, Subgroup(row.variable, row.group), row.cut_score
        expected = by_ability_alone(conversions, score, subgroup)
        if np.isnan(cut):
            own = score_frequencies(conversions.design, score, subgroup)
            size, mean = own.rms(expected), float(own.share @ expected)
        else:
            mean = float(at_cut(conversions, score, subgroup, cut)[0] @ expected)
            size = abs(mean)
        rows.append((score, *subgroup, cut, size, mean))
    values = dict.fromkeys(["cut_score", "resd_ability", "mean_diff_ability"], float)
    table = pd.DataFrame(rows, columns=[*KEYS, *values]).astype(values)
    return table.merge(_under_3pl(errors), how="left")


def _comparisons(errors: Errors) -> pd.DataFrame:
    cuts = cut_verdicts(errors)
    cuts = cuts.assign(resd=cuts["difference"].abs(), mean_diff=cuts["difference"])
    return pd.concat([verdicts(errors), cuts], ignore_index=True)


@remembered
def _under_3pl(errors: Errors) -> pd.DataFrame:
    """Every comparison again, for the subgroups that have a difference that ability explains."""
    design, judged = errors.design, _comparisons(errors)
    if len(judged := judged[judged["explained"]]):
        again = tuple(dict.fromkeys(map(Subgroup, judged["variable"], judged["group"])))
        own = design.method if design.method.uses_items else Method(design=design.method.design)
        refit = convert(replace(design, subgroups=again, method=replace(own, model="3pl")))
        judged = _comparisons(sampling_errors(refit))
    return judged[[*KEYS, "cut_score", *UNDER_3PL]].rename(columns=UNDER_3PL)
