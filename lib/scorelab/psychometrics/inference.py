"""The level of every test, Student's t, and the adjustment for many tests."""

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtr, stdtrit

ALPHA = 0.05


def critical_t(tail: float, df: float) -> float:
    """The value that Student's t exceeds with this chance."""
    return float(-ndtri(tail) if np.isinf(df) else -stdtrit(df, tail))


def two_sided(difference: float, se: float, df: float) -> float:
    """The p-value of a difference."""
    return float(2 * stdtr(min(df, 1e9), -abs(difference) / max(se, 1e-9)))


def holm(p: pd.Series) -> pd.Series:
    """Holm's adjusted p-values, which hold the chance of any false alarm at the stated level."""
    ordered = p.dropna().sort_values()
    return (ordered * np.arange(len(ordered), 0, -1)).cummax().clip(upper=1).reindex(p.index)
