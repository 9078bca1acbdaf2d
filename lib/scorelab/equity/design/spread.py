"""How far conversions differ that should agree, and how much of that is sampling."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from scorelab.psychometrics.inference import ALPHA, critical_t
from scorelab.psychometrics.irt.curves import Array


@dataclass(frozen=True)
class Spread:
    """By raw score: the variance that they give the table, and what `sampling` alone would give.

    `df` are the degrees of freedom of the first, where it comes from a few anchors.
    """

    observed: Array
    sampling: Array
    df: float = np.inf

    def error(self) -> Array:
        """The standard error beyond sampling, widened so that 1.96 of it make a 95% interval.

        It is the observed spread, shrunk to the share of its variance that sampling leaves.
        """
        share = (1 - self.sampling / (self.observed + 1e-12)).clip(1e-6)
        wider = critical_t(ALPHA / 2, self.df / share**2) / critical_t(ALPHA / 2, np.inf)
        return (np.sqrt(self.observed) * share * wider).round(5)

    def clearly(self, share: Array) -> float:
        """The root mean square, over people, of what lies beyond twice the sampling error."""
        return float(np.sqrt(max(share @ (self.observed - 4 * self.sampling), 0)))


@dataclass(frozen=True)
class Screening:
    """What the anchors of one link do to the conversion, in raw points of the new form.

    `table` is by item. `pulls` is anchors by raw scores: the conversion with each, less that
    without it. `with_all` is the conversion through all of them, less that through the sound
    ones. `spread` is that of the sound ones.
    """

    table: pd.DataFrame
    pulls: pd.DataFrame
    with_all: Array
    spread: Spread
