"""The size of a difference curve, and what sampling noise does to it.

The square of an index such as RESD is Σ λ_i (z_i + δ_i)² with z standard normal. With no true
difference it is biased upward and far from normal, so tests and bounds use this distribution
itself. Where the variances are estimated from few clusters, z is multivariate t.
"""

from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np
from scipy.optimize import brentq
from scipy.sparse import csr_array
from scipy.special import chdtri, ndtr

from scorelab.equity.analysis.fair_test import by_ability_alone
from scorelab.equity.analysis.indices import ScoreFrequencies, at_cut, curve, score_frequencies
from scorelab.equity.analysis.standard_errors import Errors
from scorelab.equity.design.structure import Subgroup
from scorelab.equity.thresholds import ABILITY_TAKES
from scorelab.psychometrics.inference import ALPHA, critical_t, two_sided
from scorelab.psychometrics.irt.curves import Array

DRAWS, COMPONENTS = 4096, 24


@cache
def normal_draws(seed: int) -> Array:
    """Standard normal draws, the same for every subgroup so that names and order do not matter."""
    draws = np.random.default_rng(seed).standard_normal((DRAWS, COMPONENTS))
    return draws / np.sqrt((draws**2).mean(axis=0))


def _stretch(df: float) -> Array:
    """For each draw, a true standard error over its estimate with these degrees of freedom."""
    return np.ones(1) if df > 1000 else _chi_quantiles(float(f"{df:.2g}"))


@cache
def _chi_quantiles(df: float) -> Array:
    return np.sqrt(df / chdtri(df, (np.arange(DRAWS) + 0.5) / DRAWS))


@dataclass(frozen=True)
class Noise:
    """The variances λ, largest first.

    The first term is integrated exactly and the rest by simulation, which keeps small p-values
    accurate. Bounds put the true difference along the noisiest direction, the hardest case.
    """

    variances: Array
    seed: int = 0
    df: float = np.inf

    @classmethod
    def of(cls, covariance: Array, seed: int = 0, df: float = np.inf) -> "Noise":
        """From the covariance of a vector whose length is the index."""
        return cls(np.linalg.eigvalsh(covariance)[::-1].clip(0), seed, df)

    @property
    def typical(self) -> float:
        """The root mean square of the index when there is no true difference."""
        return float(np.sqrt(self.variances.sum()))

    @property
    def spread(self) -> float:
        """The standard deviation along the noisiest direction."""
        return max(float(np.sqrt(self.variances[0])), 1e-9)

    @cached_property
    def _rest(self) -> Array:
        rest = self.variances[1 : COMPONENTS + 1]
        simulated = normal_draws(self.seed)[:, : len(rest)] ** 2 @ rest
        return simulated + self.variances[COMPONENTS + 1 :].sum()

    def exceeds(self, index: float, true: float = 0.0) -> float:
        """The chance of an index at least this large, when its true value is `true`."""
        stretch = _stretch(self.df)
        room = np.sqrt(np.maximum(index**2 - stretch**2 * self._rest, 0.0))
        spread = stretch * self.spread
        tails = ndtr((true - room) / spread) + ndtr((-true - room) / spread)
        return float(tails.mean()) if index > 1e-9 else 1.0

    def quantile(self, share: float) -> float:
        """The index that noise alone stays under with this chance."""
        if self.typical < 1e-8:
            return 0.0
        far = 6 * self.typical * _stretch(self.df).max()
        return brentq(lambda x: self.exceeds(x) - 1 + share, 0, far, rtol=1e-5)

    def bounds(self, name: str, index: float) -> dict[str, float]:
        """Both bounds of an index and its typical noise, as the columns that begin with `name`."""
        values = {"low": self.lower(index), "high": self.upper(index), "noise": self.typical}
        return {f"{name}_{end}": value for end, value in values.items()}

    def lower(self, index: float) -> float:
        """The one-sided 95% lower bound on the true index."""
        return self._true_index(index, ALPHA)

    def upper(self, index: float) -> float:
        """The one-sided 95% upper bound.

        It is never under what this much noise could hide, however small the estimate happens
        to be, nor under the estimate.
        """
        hidden = critical_t(ALPHA, self.df) * self.spread
        return max(self._true_index(index, 1 - ALPHA), index, hidden)

    def _true_index(self, index: float, chance: float) -> float:
        """The true value under which an index this large has the given chance."""
        far = index + 6 * self.spread * _stretch(self.df).max()
        if self.exceeds(index) >= chance:
            return 0.0
        return brentq(lambda true: self.exceeds(index, true) - chance, 0, far, rtol=1e-5)


def band_multiplier(factor: Array, seed: int = 0, df: float = np.inf) -> float:
    """How many standard errors make a 95% band for a whole curve with covariance L Lᵀ."""
    se = np.linalg.norm(factor, axis=1)
    if not (moving := se > 1e-6).any():
        return 0.0
    left, sizes, _ = np.linalg.svd(factor[moving] / se[moving, None], full_matrices=False)
    shapes = (left * sizes)[:, :COMPONENTS]
    shapes *= np.sign(np.arange(1, len(shapes) + 1) ** 0.5 @ shapes)  # or they would be arbitrary
    largest = np.abs(shapes @ normal_draws(seed)[:, : shapes.shape[1]].T).max(axis=0)
    return float(np.quantile(largest * _stretch(df), 1 - ALPHA))


@dataclass(frozen=True)
class Comparison:
    """A difference `curve`, whose covariance is `factor @ factor.T`, averaged by some `weights`.

    If those read it `at_cut`, the mean is the difference there, and the size its absolute value.
    """

    curve: Array
    factor: Array
    weights: ScoreFrequencies
    df: float
    seed: int
    at_cut: bool = False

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

    @cached_property
    def noise(self) -> Noise:
        """In the size."""
        return Noise.of(self.factor.T @ (self.weights.joint @ self.factor), self.seed, self.df)

    def p(self, size: float) -> float:
        """The chance that noise alone reaches this size."""
        return two_sided(size, self.se, self.df) if self.at_cut else self.noise.exceeds(size)

    def figures(self) -> dict[str, float]:
        """By the names of the columns that hold them."""
        size, mean, margin = self.size, self.mean, critical_t(ALPHA / 2, self.df) * self.se
        bounds = {"resd_high": size + critical_t(ALPHA, self.df) * self.se}
        return (bounds if self.at_cut else self.noise.bounds("resd", size)) | {
            "resd": size,
            "mean_diff": mean,
            "mean_diff_se": self.se,
            "mean_diff_low": mean - margin,
            "mean_diff_high": mean + margin,
            "df": self.df if np.isfinite(self.df) else np.nan,
            "p": self.p(size),
        }


def compare(errors: Errors, score: str, subgroup: Subgroup, cut: float = np.nan) -> Comparison:
    """A subgroup's conversion less the total group's: over its people's scores, or at a `cut`."""
    design, conversions, whole = errors.design, errors.conversions, np.isnan(cut)
    weights = score_frequencies(design, score, subgroup)
    found = curve(conversions, score, subgroup), errors.factor(score, subgroup)
    if not whole:
        there = at_cut(conversions, score, subgroup, cut)[0]
        weights = ScoreFrequencies(there, csr_array(there[:, None]) @ csr_array(there[None]))
    return Comparison(*found, weights, errors.df(score, subgroup), design.settings.seed, not whole)


def is_explained(errors: Errors, score: str, subgroup: Subgroup, found: Comparison) -> bool:
    """Whether ability takes a fair part of a difference, and the rest is small or may be noise.

    To count as more than noise, that must pass a bar as high as the whole difference had to.
    """
    design, fair = errors.design, by_ability_alone(errors.conversions, score, subgroup)
    rest = replace(found, curve=found.curve - fair)
    left = rest.mean * np.sign(found.mean) if found.at_cut else rest.size
    places = len(design.reported) + sum(map(len, design.cut_scores.values()))
    small = left < min(design.dtm(score), found.size / 2)
    noise = found.p(left) > ALPHA / (len(design.subgroups) * places)
    return left < (1 - ABILITY_TAKES) * found.size and (small or noise)
