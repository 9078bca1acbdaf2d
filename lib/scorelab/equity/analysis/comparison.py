"""One difference curve, read over a subgroup's scores or at a pass mark: its size and its noise."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from scorelab.equity.analysis.fair_test import by_ability_alone
from scorelab.equity.analysis.indices import ScoreFrequencies, at_cut, curve, score_frequencies
from scorelab.equity.analysis.noise import Noise
from scorelab.equity.analysis.standard_errors import Errors
from scorelab.equity.design.structure import Subgroup
from scorelab.equity.thresholds import ABILITY_TAKES
from scorelab.psychometrics.inference import ALPHA, critical_t, two_sided
from scorelab.psychometrics.irt.curves import Array


@dataclass(frozen=True)
class Comparison:
    """A difference `curve`, whose covariance is `factor @ factor.T`. Without a `cut`, that is NaN.

    At a cut, the mean is the difference there, and the size is its absolute value.
    """

    errors: Errors
    score: str
    subgroup: Subgroup
    cut: float
    curve: Array
    factor: Array

    @classmethod
    def with_total(
        cls, errors: Errors, score: str, subgroup: Subgroup, cut: float = np.nan
    ) -> "Comparison":
        """Of the subgroup's conversion with the total group's."""
        errors.design.refuse_unknown(score, subgroup)
        found = curve(errors.conversions, score, subgroup)
        return cls(errors, score, subgroup, cut, found, errors.factor(score, subgroup))

    @cached_property
    def weights(self) -> ScoreFrequencies:
        if np.isnan(self.cut):
            return score_frequencies(self.errors.design, self.score, self.subgroup)
        there = at_cut(self.errors.conversions, self.score, self.subgroup, self.cut)[0]
        return ScoreFrequencies(there, csr_array(there[:, None]) @ csr_array(there[None]))

    @property
    def size(self) -> float:
        return self.weights.rms(self.curve)

    @property
    def mean(self) -> float:
        return float(self.weights.share @ self.curve)

    @property
    def se(self) -> float:
        """Of the mean."""
        return float(np.linalg.norm(self.weights.share @ self.factor))

    @property
    def df(self) -> float:
        return self.errors.df(self.score, self.subgroup)

    @cached_property
    def noise(self) -> Noise:
        """In the size."""
        return self.weights.noise(self.factor, self.errors.design.seed, self.df)

    @property
    def by_ability(self) -> Array:
        """The curve that the subgroup's ability alone would give."""
        return by_ability_alone(self.errors.conversions, self.score, self.subgroup)

    def p(self, size: float) -> float:
        """The chance that noise alone reaches this size."""
        return self.noise.exceeds(size) if np.isnan(self.cut) else two_sided(size, self.se, self.df)

    def figures(self) -> dict[str, float]:
        """By the names of the columns that hold them."""
        size, mean, margin = self.size, self.mean, critical_t(ALPHA / 2, self.df) * self.se
        bounds = {"resd_high": size + critical_t(ALPHA, self.df) * self.se}
        return (self.noise.bounds("resd", size) if np.isnan(self.cut) else bounds) | {
            "resd": size,
            "mean_diff": mean,
            "mean_diff_se": self.se,
            "mean_diff_low": mean - margin,
            "mean_diff_high": mean + margin,
            "df": self.df if np.isfinite(self.df) else np.nan,
            "p": self.p(size),
        }

    def explained(self) -> bool:
        """Whether ability takes a fair part of it, and what is left is small or may be noise.

        To count as more than noise, that must pass a bar as high as the whole difference had to.
        """
        design, rest = self.errors.design, self.curve - self.by_ability
        if np.isnan(self.cut):
            left = self.weights.rms(rest)
        else:
            left = float(self.weights.share @ rest * np.sign(self.mean))
        places = len(design.reported) + sum(map(len, design.cut_scores.values()))
        small = left < min(design.dtm(self.score), self.size / 2)
        noise = self.p(left) > ALPHA / (len(design.subgroups) * places)
        return left < (1 - ABILITY_TAKES) * self.size and (small or noise)
