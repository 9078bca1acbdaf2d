"""The paper's published tables, which stand beside the stand-in's and beside no other data."""

import pandas as pd

from scorelab import data
from scorelab.equity.design.structure import Design

PAPER = "Yoo et al. (2019)"


def published(design: Design, number: int) -> pd.DataFrame | None:
    """The paper's table of this number, if the study is of the stand-in."""
    stand_in = design.settings.example == "equity_stand_in"
    return data.published(f"equity_table{number}") if stand_in else None


def beside(ours: pd.DataFrame, theirs: pd.DataFrame | None) -> pd.DataFrame:
    """Our columns, then the same columns as the paper printed them."""
    if theirs is None:
        return ours
    theirs = theirs.set_index(ours.index.names).convert_dtypes().reindex_like(ours)
    return pd.concat({"Simulated": ours, "Published": theirs}, axis=1)
