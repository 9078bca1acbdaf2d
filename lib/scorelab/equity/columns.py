"""The columns that several of the study's tables share, and those that the paper printed."""

import pandas as pd

from scorelab import data
from scorelab.reporting import Column, Result

PAPER = "Yoo et al. (2019)"
SECTION = Column("section", "The section, or Composite for a sum of sections", key=True)
VARIABLE = Column("variable", "The background variable; Total for the total group", key=True)
SUBGROUP = VARIABLE, Column("group", "The subgroup; Total for the total group", key=True)
KEY = SECTION, *SUBGROUP
FORM = Column("form", "The form", key=True)
REFERENCE_FORM = Column("reference_form", "The form that the new one is linked to", key=True)
ITEM = Column("item", "The item", key=True)
RAW = Column("raw", "A raw score on the new form", key=True)
CUT_SCORE = Column("cut_score", "The pass mark", "Pass mark", key=True)
N = Column("n", "Test takers, on the new form unless the row names another")
SIZES = (
    Column("n_effective", "What they count as under their weights", "Effective N", digits=0),
    Column("clusters", "The clusters that they lie in"),
)
SCALE = Column("scale", "The unrounded converted score")
DIFFERENCE = Column("difference", "The subgroup's conversion minus the total group's")
SE = Column("se", "The standard error of the difference")
INTERVAL = Column("low", "The start of its 95% interval", "From"), Column("high", "Its end", "To")
DTM = Column("dtm", "The difference that matters", "DTM")
RESD = Column("resd", "The root mean square of the difference, over the subgroup", "RESD")
BOUNDS = (
    Column("resd_low", "The one-sided 95% lower bound of RESD", "Lower bound"),
    Column("resd_high", "The one-sided 95% upper bound of RESD", "Upper bound"),
)
MEAN_DIFF = Column("mean_diff", "The mean of the difference, over the subgroup", "Mean difference")
MEAN_DIFF_SE = Column("mean_diff_se", "The standard error of the mean difference", "SE")
P = Column("p", "The test of no difference")
P_ADJUSTED = Column("p_adjusted", "That p after Holm's adjustment")
REAL = Column("real", "Whether the difference is beyond sampling noise")
VERDICT = Column("verdict", "matters, negligible or inconclusive")
OBSTACLE = Column("obstacle", "Any reason why no other verdict could be given")
EXPLAINED = Column("explained", "Whether the subgroup's ability alone would give the difference")
JUDGED = P_ADJUSTED, OBSTACLE, VERDICT, REAL, EXPLAINED


def beside(result: Result, ours: pd.DataFrame, number: int) -> pd.DataFrame:
    """Our columns and, if the study is of the stand-in, those of the paper's table `number`."""
    if result.settings.example != "equity_stand_in":
        return ours
    theirs = data.published(f"equity_table{number}").set_index(ours.index.names).convert_dtypes()
    return pd.concat({"Simulated": ours, "Published": theirs.reindex_like(ours)}, axis=1)
