"""The level of every test, Student's t, and the adjustment for many tests."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import ndtri, stdtr, stdtrit

ALPHA = 0.05


def critical_t(tail: float, df: ArrayLike) -> Any:
    """The value that Student's t exceeds with this chance, for one `df` or an array of them."""
    value = -np.where(np.isinf(df), ndtri(tail), stdtrit(df, tail))
    return value if value.ndim else float(value)


def two_sided(difference: float, se: float, df: float) -> float:
    """The p-value of a difference."""
    return float(2 * stdtr(min(df, 1e9), -abs(difference) / max(se, 1e-9)))


def holm(p: pd.Series) -> pd.Series:
    """Holm's adjusted p-values, which hold the chance of any false alarm at the stated level."""
    ordered = p.dropna().sort_values()
    return (ordered * np.arange(len(ordered), 0, -1)).cummax().clip(upper=1).reindex(p.index)
