"""The paper's indices (its Equations 1 to 4), and what sampling noise does to them."""

from dataclasses import dataclass
from functools import cache, cached_property
from itertools import product

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.sparse import csr_array
from scipy.special import chdtri, ndtr

from scorelab.equity.analysis.conversions import Conversions
from scorelab.equity.analysis.standard_errors import Errors, root
from scorelab.equity.design.structure import EVERYONE, KEYS, Design, Subgroup
from scorelab.equity.thresholds import POWER
from scorelab.memo import remembered
from scorelab.psychometrics.irt.curves import Array
from scorelab.psychometrics.sampling import ALPHA, critical_t, two_sided

DRAWS, COMPONENTS = 4096, 24


@dataclass(frozen=True)
class ScoreFrequencies:
    """A population's new-form scores, as shares by which to average a difference curve d.

    The mean difference is `share @ d` and its mean square is `d @ joint @ d`. For a sum of
    sections, d is their curves end to end, and `joint` holds how often scores occur together.
    """

    share: Array
    joint: csr_array

    def rms(self, curve: Array) -> float:
        return float(np.sqrt(abs(curve @ (self.joint @ curve))))


@remembered
def score_frequencies(design: Design, score: str, subgroup: Subgroup) -> ScoreFrequencies:
    """The weighted distribution of a reported score in one population."""
    raw, people = design.raw_scores(score, subgroup)
    tops = [design.sections[name].samples[design.new_form].top for name in design.reported[score]]
    starts = np.cumsum([0, *np.add(tops, 1)])
    places, size = raw + starts[:-1, None], starts[-1]
    pairs = (places[:, None] * size + places).ravel()
    weights = np.tile(people.w / max(people.n, 1), len(raw) ** 2)
    joint = csr_array((weights, np.divmod(pairs, size)), shape=(size, size))
    return ScoreFrequencies(joint.diagonal(), joint)


def curve(conversions: Conversions, score: str, subgroup: Subgroup) -> Array:
    """Subgroup minus total on a reported score: its sections' differences, end to end."""
    sections = conversions.design.reported[score]
    return np.concatenate([conversions.difference(section, subgroup) for section in sections])


def at_cut(
    conversions: Conversions, score: str, subgroup: Subgroup, cut: float
) -> tuple[Array, int]:
    """Weights that read a difference curve at a cut, and the people on the cut's emptier side.

    The curve is read where the total group's conversion begins to round to a pass. On a composite,
    each section is read at the score expected of the subgroup's people who just pass.
    """
    design = conversions.design
    sections = [design.sections[name] for name in design.reported[score]]
    scales = [conversions.scale(name, EVERYONE) for name in design.reported[score]]
    step, origin = min(s.step for s in sections), sum(s.origin for s in sections)
    boundary = origin + step * (np.ceil((cut - origin) / step - 1e-9) - 0.5)
    raw, people = design.raw_scores(score, subgroup)
    earned = np.array([scale[points] for scale, points in zip(scales, raw, strict=True)])
    mean = earned @ people.w / people.n
    with_sum = (earned - mean[:, None]) @ (people.w * (earned.sum(axis=0) - mean.sum())) + 1e-12
    targets = mean + with_sum / with_sum.sum() * (boundary - mean.sum())
    points = [np.arange(len(scale)) for scale in scales]
    read_at = map(np.interp, targets, scales, points)
    weights = [(1 - np.abs(x - there)).clip(0) for x, there in zip(points, read_at, strict=True)]
    above = int((earned.sum(axis=0) >= boundary).sum())
    return np.concatenate(weights), min(above, people.n - above)


def shares(conversions: Conversions, score: str, variable: str) -> dict[Subgroup, float]:
    """The new-form proportions w of a variable's subgroups, among those that have a conversion."""
    design = conversions.design
    family = (g for g in design.variables[variable] if conversions.covers(score, g))
    people = {subgroup: design.raw_scores(score, subgroup)[1] for subgroup in family}
    sizes = {g: own.n if own.weights is None else own.weights.sum() for g, own in people.items()}
    return {subgroup: n / sum(sizes.values()) for subgroup, n in sizes.items()}


def indices(conversions: Conversions) -> pd.DataFrame:
    """REMSD, RESD and mean difference of every subgroup, and whether RESD reaches the DTM.

    >>> from scorelab import equity
    >>> equity.indices(equity.example_errors().conversions)["over_dtm"].tolist()
    [True, True]
    """
    design, rows = conversions.design, []
    scores = design.reported if design.reference_forms else ()
    for score, (variable, subgroups) in product(scores, design.variables.items()):
        total, dtm = score_frequencies(design, score, EVERYONE), design.dtm(score)
        share = shares(conversions, score, variable)
        curves = {subgroup: curve(conversions, score, subgroup) for subgroup in share}
        squares = [share[subgroup] * total.rms(d) ** 2 for subgroup, d in curves.items()]
        remsd = np.sqrt(sum(squares)) if squares else np.nan
        for subgroup in subgroups:
            own, d = score_frequencies(design, score, subgroup), curves.get(subgroup)
            resd, mean = (np.nan, np.nan) if d is None else (own.rms(d), own.share @ d)
            n = design.size(score, subgroup)
            rows.append((score, *subgroup, n, remsd, resd, mean, dtm, resd >= dtm))
    kinds = {"n": int} | dict.fromkeys(["remsd", "resd", "mean_diff", "dtm"], float)
    kinds["over_dtm"] = bool
    return pd.DataFrame(rows, columns=[*KEYS, *kinds]).astype(kinds)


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
    """What noise does to a root mean square, from the variances λ, largest first.

    The square of an index such as RESD is Σ λ_i (z_i + δ_i)², with z standard normal, or
    multivariate t if the variances come from few clusters. With no true difference it is biased
    upward and far from normal, so tests and bounds use this distribution itself.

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

    def bound_if_fair(self) -> float:
        """The upper bound that, with no true difference, four studies in five stay under."""
        far = 6 * (self.typical + 1e-8) * _stretch(self.df).max()
        return self.upper(brentq(lambda x: self.exceeds(x) - 1 + POWER, 0, far, rtol=1e-5))

    def bounds(self, name: str, index: float) -> dict[str, float]:
        """An index's one-sided 95% bounds and its typical noise, as the columns of this `name`."""
        low, high = self._true_index(index, ALPHA), self.upper(index)
        return {f"{name}_low": low, f"{name}_high": high, f"{name}_noise": self.typical}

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


def remsd_noise(errors: Errors, score: str, variable: str) -> Noise:
    """The noise in all of a variable's curves together, through the ten shapes that carry it."""
    design = errors.design
    share = shares(errors.conversions, score, variable)
    total = score_frequencies(design, score, EVERYONE)
    summed = len(design.reported[score]) > 1
    metric = root(total.joint.toarray()).T if summed else total.joint.sqrt()
    scatter = np.hstack([np.sqrt(w) * (metric @ errors.factor(score, g)) for g, w in share.items()])
    shapes: Array = np.linalg.svd(scatter, full_matrices=False)[0][:, :10].T @ metric
    maps = {g: np.sqrt(w) * shapes @ errors.loading(score, g) for g, w in share.items()}
    blocks = [[maps[g] @ errors.between(g, h) @ maps[h].T for h in maps] for g in maps]
    return Noise.of(np.block(blocks), design.settings.seed, max(errors.df(score, g) for g in share))
