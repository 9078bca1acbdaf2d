"""Groups' means on several scores or true skills, with a covariance that follows the sampling."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.linalg import block_diag, null_space
from scipy.sparse import csr_array
from scipy.special import fdtrc

from scorelab.psychometrics.disclosure import shown_people
from scorelab.psychometrics.irt.curves import Array
from scorelab.psychometrics.sampling import ALPHA, FEWEST_CLUSTERS, Sampling, critical_t
from scorelab.psychometrics.skills.answers import grid
from scorelab.psychometrics.skills.fitting import SkillFit
from scorelab.psychometrics.skills.pairs import standard_error

MAX_GROUPS = 30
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

    labels: pd.Index
    means: Array
    n: Array
    covariance: Array
    units: Array
    unknown: Array
    df: float
    unit_variance: Array
    unit_doubt: Array

    @property
    def tested(self) -> Array:
        """The 30 largest groups, among those that lie in enough clusters."""
        enough = (self.units >= FEWEST_CLUSTERS - 1e-9) | np.isinf(self.df)
        size = self.n.max(axis=0) * enough
        return enough & (np.argsort(np.argsort(-size, kind="stable")) < MAX_GROUPS)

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

    def to_frame(self, names: list[str], **more: Array) -> pd.DataFrame:
        """By group and skill: n, mean, se, 95% interval and `more`. One cluster gives no se."""
        variance = np.diag(self.covariance).reshape(self.n.shape)
        se = np.sqrt(variance + self.unit_variance[:, None] * self.means**2)
        se[:, self.units < 1.5] = np.nan
        margin = critical_t(ALPHA / 2, np.maximum(np.minimum(self.units, self.n) - 1, 1)) * se
        ends = {"low": self.means - margin, "high": self.means + margin}
        columns = {"n": self.n, "mean": self.means, "se": se, **ends, **more}
        keys = pd.MultiIndex.from_product([self.labels, names], names=["group", "cluster"])
        flat = {name: np.broadcast_to(v, se.shape).T.ravel() for name, v in columns.items()}
        return pd.DataFrame(flat, keys)[flat["n"] > 0]

    def test_level(self) -> dict[str, float]:
        """Do the `tested` groups have the same means?"""
        return self._wald(self.unknown, self.covariance)

    def test_shape(self) -> dict[str, float]:
        """Is each gap between them the same on every skill?"""
        levels = np.tile(np.eye(len(self.labels)), (len(self.means), 1))
        return self._wald(np.hstack([self.unknown, levels]), self.tolerant_covariance)

    def _wald(self, design: Array, covariance: Array) -> dict[str, float]:
        """Test that the means follow `design` and a level for each skill, as Hotelling's T².

        Its degrees of freedom match the variance of the covariance, to which each group adds its
        own share from its own units. There is no test if those are too few.
        """
        count, groups = self.means.shape
        ignored = np.eye(count * groups)[~(self.tested & (self.n > 0)).ravel()]
        levels = np.eye(count).repeat(groups, axis=1)
        contrasts = null_space(np.vstack([design.T, ignored, levels]), rcond=1e-8)
        values, vectors = np.linalg.eigh(contrasts.T @ covariance @ contrasts)
        kept = values > 1e-9 * values.max(initial=0)
        whitened, q = contrasts @ vectors[:, kept] / np.sqrt(values[kept]), int(kept.sum())
        if not q:
            return {}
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


def shown_groups(
    background: pd.DataFrame, has: Array, form: Array | None
) -> Iterator[tuple[str, pd.Index, Array]]:
    """Each variable, the groups that may be shown, and scores by people: their group, or −1."""
    for variable, shown in shown_people(background, has, form):
        groups = background[variable].cat
        codes = np.where(shown.T, groups.codes.to_numpy(np.int32), -1)
        used = np.bincount(codes.ravel() + 1, minlength=len(groups.categories) + 1)[1:] > 0
        place = np.r_[used.cumsum() - 1, -1].astype(np.int32)
        yield variable, groups.categories[used].astype(str), place[codes]


def averages(values: Array, codes: Array, groups: int, w: Array) -> Array:
    """Weighted means. `values` and `codes` are scores by people; a code of −1 is no group."""
    sums = [
        [np.bincount(code + 1, part, groups + 1)[1:] for part in (w * value, w)]
        for code, value in zip(codes, values, strict=True)
    ]
    return np.array([weighted / np.maximum(total, 1e-300) for weighted, total in sums])


def observed_means(values: Array, codes: Array, labels: pd.Index, sampling: Sampling) -> GroupMeans:
    """The `averages` of the groups with these labels, and their covariance."""
    means, parts = averages(values, codes, len(labels), sampling.w), []
    for value, code, mean in zip(values, codes, means, strict=True):
        rows = np.flatnonzero(code >= 0)
        group, w = code[rows], sampling.w[rows]
        influence = w * (value[rows] - mean[group]) / np.bincount(group, w)[group]
        parts.append((rows, group, influence, np.eye(len(labels))))
    return _assemble(labels, means, codes, parts, sampling)


def true_means(
    fit: SkillFit, codes: Array, labels: pd.Index, forms: Array | None = None
) -> GroupMeans:
    """Means on the first `len(codes)` true skills, by latent regression, with everybody's at 0.

    Given each person's form, groups are compared within forms, so that errors in how the forms'
    items were calibrated cancel.
    """
    forms = np.zeros(fit.sampling.n, dtype=int) if forms is None else forms
    count, means, parts, unknown = len(codes), [], [], []
    for skill, code in zip(fit.skills, codes, strict=False):
        group = code[skill.rows] % (len(labels) + 1)  # those in none make one more
        form, w = np.unique(forms[skill.rows], return_inverse=True)[1], fit.sampling.w[skill.rows]
        mean, cell, score, effect, flat = _regress(
            skill.posterior(), group, len(labels) + 1, form, w
        )
        means.append(mean[:-1])
        parts.append((skill.rows, cell, score, effect[:, :-1]))
        unknown.append(flat[:-1])
    unreliable = 1 - fit.evidence[1] @ fit.sampling.w / ((fit.evidence[1] > 0) @ fit.sampling.w)
    unit_error = standard_error(fit.factors.pairs.takers @ fit.points) / fit.total_points
    return replace(
        _assemble(labels, np.array(means), codes, parts, fit.sampling),
        unknown=block_diag(*unknown),
        unit_variance=unit_error[:count] ** 2,
        unit_doubt=UNIT_DOUBT + UNRELIABLE_DOUBT * unreliable[:count] ** 2,
    )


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


def _assemble(
    labels: pd.Index, means: Array, codes: Array, parts: Sequence[tuple], sampling: Sampling
) -> GroupMeans:
    """A skill's part is people's rows, cells and scores, and how a cell's score moves the means."""
    groups, label = len(labels), codes.max(axis=0)
    n = np.array([np.bincount(code + 1, minlength=groups + 1)[1:] for code in codes])
    units = np.array([sampling.take(label == g).effective_units for g in range(groups)])
    # Residuals from a group's own mean are too small, by much if it has few units.
    inflation = np.r_[np.sqrt(1 + 1 / np.maximum(units - 1, 1)), 1][label]
    totals = []
    for rows, cell, score, effect in parts:
        entries = score * inflation[rows], (sampling.unit[rows], cell)
        totals.append((csr_array(entries, (sampling.units, len(effect))), effect))
    covariance, step = np.zeros((means.size, means.size)), 4_000_000 // max(means.size, 1)
    for start in range(0, sampling.units, step):
        moves = np.hstack([total[start : start + step] @ effect for total, effect in totals])
        covariance += moves.T @ moves
    unknown, no_doubt = np.zeros((means.size, 0)), np.zeros((2, len(n)))
    return GroupMeans(labels, means, n, covariance, units, unknown, sampling.df, *no_doubt)
