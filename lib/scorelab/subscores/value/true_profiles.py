"""Groups' means on the true skills, and whether their gaps differ from skill to skill."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from scorelab.psychometrics.checks import Checks
from scorelab.subscores.value.grouping import means_table
from scorelab.subscores.value.splits import Comparison, SplitFit

MEAN_COLUMNS = ["variable", "group", "cluster", "n", "mean", "se", "low", "high", "equal_gap"]
SHAPE_COLUMNS = ["variable", "shape_chi2", "shape_df", "shape_p", "largest_bend", "obstacle"]


@dataclass(frozen=True, repr=False)
class TrueProfiles:
    """`means` has a row for each group and skill, and `tests` one for each variable."""

    means: pd.DataFrame
    tests: pd.DataFrame


def true_profiles(fitted: SplitFit, checks: Checks | None = None) -> TrueProfiles:
    """Means in SDs of the true skills, which unreliability does not shrink.

    `equal_gap` is where a group would stand if its gap were the same on every skill. A variable
    `bends` if its groups depart from that, at the 5% level over all the variables.
    """
    failed, tests = (checks or Checks()).failed(), []
    for variable in map(str, fitted.data.background):
        obstacle = failed.reason or _obstacle(fitted, variable)
        numbers = [np.nan] * 4 if obstacle else _shape(fitted.comparisons[variable])
        tests.append([variable, *numbers, obstacle])
    table = pd.DataFrame(tests, columns=SHAPE_COLUMNS)
    table = table.astype(dict.fromkeys(SHAPE_COLUMNS[1:-1], float))
    tables = [
        _means(each, fitted.names).assign(variable=variable)
        for variable, each in fitted.comparisons.items()
    ]
    table["bends"] = table["variable"].isin([] if failed else fitted.bent)
    rows = pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()
    return TrueProfiles(rows.reindex(columns=MEAN_COLUMNS), table)


def _shape(compared: Comparison) -> list[float]:
    """The test, and the furthest that a tested group's mean stands from its `equal_gap`."""
    means = compared.means
    bends = np.abs(means.means - means.level)[compared.tested & (means.n > 0)]
    return [*(compared.shape[name] for name in ("chi2", "df1", "p")), bends.max()]


def _means(compared: Comparison, names: list[str]) -> pd.DataFrame:
    level = np.tile(compared.means.level, (len(names), 1))
    return means_table(compared.means, compared.labels, names, equal_gap=level)


def _obstacle(fitted: SplitFit, variable: str) -> str:
    """Why there is no test of shape; empty if there is one."""
    compared, count = fitted.comparisons.get(variable), len(fitted.names)
    if count < 2 or compared is None or len(compared.labels) < 2:
        return "fewer than two subscores" if count < 2 else "fewer than two groups"
    if compared.shape:
        return ""
    if compared.means.test_shape(compared.tested):
        return "the groups share no form"
    return "too few people" if fitted.data.sampling.clusters is None else "too few clusters"
