"""Groups' means on several scores or true skills, with a covariance that follows the sampling."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import block_diag, null_space
from scipy.sparse import csr_array
from scipy.special import fdtrc

from scorelab.psychometrics.irt.curves import Array
from scorelab.psychometrics.sampling import Sampling
from scorelab.psychometrics.skills.answers import grid
from scorelab.psychometrics.skills.fitting import SkillFit

VARIANCE_PRIOR = 0.3  # the SD of groups' variances about their mean
# No model fixes a skill's unit and shape exactly, least of all where it is poorly measured. So a
# gap is in doubt by 3% + 30%·(1 − reliability)² of itself, and a mean by this many SDs.
UNIT_DOUBT, UNRELIABLE_DOUBT, SHAPE_DOUBT = 0.03, 0.3, 0.015


@dataclass(frozen=True)
class GroupMeans:
    """`means` and the counts `n` are skills by groups, and `covariance` is of `means.ravel()`.

    `units` is each group's effective number of sampling units. The columns of `unknown` are
    the directions of `means.ravel()` about which the data say nothing. `unit_variance` is
    the relative sampling variance of each skill's unit, and `unit_doubt` its relative model error.
    """

    means: Array
    n: Array
    covariance: Array
    units: Array
    unknown: Array
    df: float
    unit_variance: Array
    unit_doubt: Array

    @property
    def se(self) -> Array:
        sampling = np.diag(self.covariance).reshape(self.means.shape)
        return np.sqrt(sampling + self.unit_variance[:, None] * self.means**2)

    @property
    def level(self) -> Array:
        """Each group's mean over the skills."""
        return (self.means * self.n).sum(axis=0) / np.maximum(self.n.sum(axis=0), 1)

    @property
    def tolerant_covariance(self) -> Array:
        """The covariance, plus what no sample size would remove."""
        gaps = np.outer(self.level, self.level)
        units = np.kron(np.diag(self.unit_variance + self.unit_doubt**2), gaps)
        return self.covariance + units + SHAPE_DOUBT**2 * np.eye(self.means.size)

    def test_level(self, tested: Array) -> dict[str, float]:
        """Do the groups marked `tested` have the same means?"""
        return self._wald(self._null_model(tested), self.covariance)

    def test_shape(self, tested: Array) -> dict[str, float]:
        """Is each gap between them the same on every skill?"""
        count, groups = self.means.shape
        design = np.hstack([self._null_model(tested), np.tile(np.eye(groups), (count, 1))])
        return self._wald(design, self.tolerant_covariance)

    def _null_model(self, tested: Array) -> Array:
        count, groups = self.means.shape
        ignored = np.eye(count * groups)[:, ~(tested & (self.n > 0)).ravel()]
        return np.hstack([self.unknown, ignored, np.kron(np.eye(count), np.ones((groups, 1)))])

    def _wald(self, design: Array, covariance: Array) -> dict[str, float]:
        """Test that the means follow `design`, as Hotelling's T².

        Its degrees of freedom match the variance of the covariance, to which each group adds its
        own share from its own units. There is no test if those are too few.
        """
        contrasts = null_space(design.T, rcond=1e-8)
        values, vectors = np.linalg.eigh(contrasts.T @ covariance @ contrasts)
        kept = values > 1e-9 * values.max(initial=0)
        whitened, q = contrasts @ vectors[:, kept] / np.sqrt(values[kept]), int(kept.sum())
        if not q:
            return {}
        count, groups = self.means.shape
        precision = whitened @ whitened.T
        own = [
            np.einsum("kglg->gkl", m.reshape(count, groups, count, groups))
            for m in (precision, self.covariance)
        ]
        shares = own[0] @ own[1]
        shares *= np.vdot(precision, self.covariance) / (np.einsum("gkk->", shares) + 1e-12)
        spread = np.einsum("gkk->g", shares) ** 2 + np.einsum("gkl,glk->g", shares, shares)
        df = min(q * (q + 1) / (spread @ (1 / np.maximum(self.units - 1, 1)) + 1e-12), self.df)
        if df - q + 1 < 2:
            return {}
        chi2 = float(((self.means.ravel() @ whitened) ** 2).sum())
        f = chi2 * (df - q + 1) / (df * q)
        return {"chi2": chi2, "f": f, "df1": q, "df2": df - q + 1, "p": fdtrc(q, df - q + 1, f)}


def observed_means(values: Array, codes: Array, groups: int, sampling: Sampling) -> GroupMeans:
    """Weighted means. `values` and `codes` are scores by people; a code of −1 is no group."""
    means, parts = [], []
    for value, code in zip(values, codes, strict=True):
        rows = np.flatnonzero(code >= 0)
        group, w = code[rows], sampling.w[rows]
        total = np.maximum(np.bincount(group, w, groups), 1e-300)
        means.append(np.bincount(group, w * value[rows], groups) / total)
        influence = w * (value[rows] - means[-1][group]) / total[group]
        parts.append(_Influence(rows, group, influence, np.eye(groups)))
    return _assemble(np.array(means), codes, parts, np.zeros((len(codes) * groups, 0)), sampling)


def true_means(fit: SkillFit, codes: Array, groups: int, forms: Array | None = None) -> GroupMeans:
    """Means on the first `len(codes)` true skills, by latent regression, with everybody's at 0.

    Given each person's form, groups are compared within forms, so that errors in how the forms'
    items were calibrated cancel.
    """
    forms = np.zeros(fit.sampling.n, dtype=int) if forms is None else forms
    means, parts, unknown = [], [], []
    for skill, code in zip(fit.skills, codes, strict=False):
        rows = skill.rows
        group = np.where(code[rows] < 0, groups, code[rows])  # those in none make one more
        form = np.unique(forms[rows], return_inverse=True)[1]
        posterior, w = skill.posterior(), fit.sampling.w[rows]
        mean, cell, score, effect, flat = _regress(posterior, group, groups + 1, form, w)
        means.append(mean[:-1])
        parts.append(_Influence(rows, cell, score, effect[:, :-1]))
        unknown.append(flat[:-1])
    codes = np.where(fit.took[: len(codes)], codes, -1)
    result = _assemble(np.array(means), codes, parts, block_diag(*unknown), fit.sampling)
    doubt = UNIT_DOUBT + UNRELIABLE_DOUBT * (1 - fit.reliability[: len(codes)]) ** 2
    variance = fit.unit_variance[: len(codes)]
    return replace(result, unit_variance=variance, unit_doubt=doubt)


def _regress(
    posterior: Array, group: Array, groups: int, form: Array, w: Array
) -> tuple[Array, ...]:
    """Fit skill ~ N(group's mean + form's mean, group's variance) by Fisher scoring.

    Returns the groups' means in SDs of everybody; each person's cell and score; how a cell's score
    moves the means; and the directions in which the means cannot be told from the forms'.
    """
    theta, forms = grid(posterior.shape[1]), form.max() + 1
    powers = np.array([theta**0, theta, theta**2], np.float32)
    cell = group * forms + form
    cell_group, cell_form = np.divmod(np.arange(groups * forms), forms)
    mean, form_mean, variance = np.zeros(groups), np.zeros(forms), np.ones(groups)
    share = np.bincount(group, w, groups) / w.sum()
    for count in range(12):
        centre, spread = mean[cell_group] + form_mean[cell_form], variance[cell_group]
        ratio = np.exp(theta**2 / 2 - (theta - centre[:, None]) ** 2 / (2 * spread[:, None]) - 5)
        tilted = posterior
        if count:
            tilted = (ratio + 1e-15).astype(np.float32).take(cell, axis=0)
            tilted *= posterior
        total, first, second = powers @ tilted.T
        first, s = first / total, spread[cell]
        score = (first - centre[cell]) / s
        information = (s - second / total + first**2) / s**2
        widening = (score**2 - information) / 2
        pull = np.bincount(group, w * widening, groups)
        pull += (share @ variance - variance) / VARIANCE_PRIOR**2
        stiffness = np.bincount(group, w * widening**2, groups) + VARIANCE_PRIOR**-2

        # Near a floor or a ceiling, a group's variance can stand in for its mean. Take that out.
        information = np.maximum(information, 1e-3)
        both = np.bincount(group, w * score * widening, groups) if count else np.zeros(groups)
        own = np.bincount(group, w * information, groups) + 1e-9
        both = np.clip(both / np.sqrt(own * stiffness), -0.8, 0.8) * np.sqrt(own * stiffness)
        prior = (share @ variance - variance) / VARIANCE_PRIOR**2 / (share * w.sum() + 1e-9)
        score = score - (both / stiffness)[group] * (widening + prior[group])
        information = information * (1 - both**2 / (own * stiffness))[group]

        table = np.bincount(cell, w * information, groups * forms).reshape(groups, forms)
        mix, scores = table / table.sum(axis=0), np.bincount(cell, w * score, groups * forms)
        within = np.diag(table.sum(axis=1)) - mix @ table.T
        values, vectors = np.linalg.eigh(within)
        seen = values > 1e-9 * table.sum()
        inverse = vectors[:, seen] / values[seen] @ vectors[:, seen].T
        effect = (np.eye(groups)[cell_group] - mix.T[cell_form]) @ inverse
        step = scores @ effect
        form_step = np.bincount(cell_form, scores) / table.sum(axis=0) - step @ mix
        mean = np.clip(mean + np.clip(step, -1, 1), -4, 4)
        form_mean = np.clip(form_mean + np.clip(form_step, -1, 1), -4, 4)
        change = (pull - both * step) / stiffness if count else np.zeros(groups)
        variance = np.clip(variance + np.clip(change, -0.5, 0.5), 0.2, 3)
        if count and max(np.abs(step).max(), share @ np.abs(change) / 3) < 0.005:
            break
    centres = (mean[cell_group] + form_mean[cell_form])[cell]
    sd = np.sqrt(share @ variance + np.cov(centres, aweights=w, ddof=0))
    effect = (effect - (effect @ share)[:, None]) / sd
    return (mean - share @ mean) / sd, cell, w * score, effect, vectors[:, ~seen]


@dataclass(frozen=True)
class _Influence:
    """The person at `rows[i]` moves the means by `score[i]` times row `cell[i]` of `effect`."""

    rows: Array
    cell: Array
    score: Array
    effect: Array


def _assemble(
    means: Array, codes: Array, parts: Sequence[_Influence], unknown: Array, sampling: Sampling
) -> GroupMeans:
    groups, label = means.shape[1], codes.max(axis=0)
    n = np.array([np.bincount(code + 1, minlength=groups + 1)[1:] for code in codes])
    units = np.array([sampling.take(label == g).effective_units for g in range(groups)])
    # Residuals from a group's own mean are too small, by much if it has few units.
    inflation = np.append(np.sqrt(1 + 1 / np.maximum(units - 1, 1)), 1)[label]
    totals = [
        csr_array(
            (part.score * inflation[part.rows], (sampling.unit[part.rows], part.cell)),
            (sampling.units, len(part.effect)),
        )
        for part in parts
    ]
    covariance, step = np.zeros((means.size, means.size)), 4_000_000 // means.size
    for start in range(0, sampling.units, step):
        pairs = zip(totals, parts, strict=True)
        rows = np.hstack([total[start : start + step] @ part.effect for total, part in pairs])
        covariance += rows.T @ rows
    return GroupMeans(means, n, covariance, units, unknown, sampling.df, *np.zeros((2, len(n))))
