"""What a subscore tells about one person's true skill, beside what the total tells.

A sum of item scores is a linear function of the skills, plus error. That gives Haberman's PRMSE,
the share of a skill's variance that a score predicts, for the subscore, for the total that the
programme reports, and for the augmented subscore, which is the regression on all the subscores.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import linkage
from scipy.sparse import csr_array
from scipy.spatial.distance import squareform

from scorelab.psychometrics.sampling import ALPHA, Sampling, critical_t
from scorelab.psychometrics.skills.answers import uptake
from scorelab.psychometrics.skills.pairs import deal, standard_error
from scorelab.subscores.value.models import SplitFit

MOST_ITEMS = 500  # the longest extension that is looked at
RELATED = 0.6  # the least correlation at which parts may share a score
LEAST_GAIN = 0.01  # in PRMSE over the total
SAME_SKILL = 0.95  # parts that correlate so highly need one score between them


@dataclass(frozen=True)
class Sums:
    """The sum of each skill's items, and lastly the total, among the takers of each part.

    The first skills are the `parts`, a table of their `items`, `items_taken` and `points`; any
    other holds the items in no part. Each array starts with an axis of replicates. `slopes` is then
    parts by sums by skills, in points for a standard deviation, and `errors` is parts by sums by
    sums. A part that is not `measured` is one item or one passage. `lasting` is the estimate of
    the errors that more items would not lessen.
    """

    parts: pd.DataFrame
    measured: np.ndarray
    correlations: np.ndarray
    slopes: np.ndarray
    errors: np.ndarray
    df: float
    lasting: np.ndarray | float = 0.0

    @classmethod
    def of_split(cls, fit: SplitFit) -> "Sums":
        """Where forms differ, each item counts by the share of a part's takers who took it."""
        count, factors, pairs = len(fit.names), fit.factors, fit.factors.pairs
        member = np.column_stack([factors.pattern, np.ones(len(factors.pattern))])
        shares = uptake(fit.answers, member[:, :count], fit.sampling.w)
        items, i, j = np.arange(len(member)), pairs.first[factors.tied], pairs.second[factors.tied]
        communality = (factors.loadings @ factors.correlations * factors.loadings).sum(axis=2)
        common = pairs.covariance(np.clip(communality, 0, 1), items, items)
        # Each item's own error comes first, and then what tied pairs share, in both orders.
        first, second = np.r_[items, i, j], np.r_[items, j, i]
        errors = np.hstack([pairs.variance - common, *[factors.error_covariance] * 2])
        both = pairs.people[factors.tied]
        also = np.r_[np.ones(len(items)), both / pairs.takers[i], both / pairs.takers[j]]
        cells = csr_array((member[first, :, None] * member[second, None]).reshape(len(first), -1))
        shape = len(errors), member.shape[1], member.shape[1]
        taken = shares * factors.pattern.T[:count]
        lengths = {"items_taken": taken.sum(axis=1), "points": taken @ fit.model.curves.highest}
        return cls(
            fit.member.sum().to_frame("items").assign(**lengths),
            fit.measured[:count],
            fit.correlations,
            np.stack([member.T * share @ fit.points for share in shares], axis=1),
            np.stack([(errors * also * s[first] @ cells).reshape(shape) for s in shares], axis=1),
            fit.sampling.df,
        )

    @classmethod
    def of_totals(cls, scores: pd.DataFrame, reliability: pd.Series, sampling: Sampling) -> "Sums":
        """From people's section totals, with no gaps, and reliabilities that are taken as known."""
        (fold, inflation), w, count = deal(sampling), sampling.w, scores.shape[1]
        x = scores.to_numpy(float) - w @ scores.to_numpy(float) / len(w)
        sums = np.array([x[fold == f].T * w[fold == f] @ x[fold == f] for f in np.unique(fold)])
        whole = sums.sum(axis=0) / len(w)
        moves = (sums - np.bincount(fold, w)[:, None, None] * whole) * inflation / len(w)
        covariance = np.vstack([[whole], whole + moves])
        variance = np.einsum("rkk->rk", covariance)
        sd = np.sqrt(variance * reliability[scores.columns].to_numpy(float))
        member = np.vstack([np.eye(count), np.ones(count)])
        errors = member * (variance - sd**2)[:, None] @ member.T
        return cls(
            pd.DataFrame(np.nan, scores.columns, ["items", "items_taken", "points"]),
            np.ones(count, bool),
            np.where(np.eye(count), 1, covariance / sd[:, :, None] / sd[:, None]),
            (member * sd[:, None])[:, None].repeat(count, axis=1),
            errors[:, None].repeat(count, axis=1),
            sampling.df,
        )

    @cached_property
    def true(self) -> np.ndarray:
        """The covariances of the true sums, laid out as `errors`."""
        return self.slopes @ self.correlations[:, None] @ self.slopes.mT

    @cached_property
    def covariances(self) -> np.ndarray:
        """By part: the sums' true covariance, what grows with it, and the remaining error."""
        true = self.true[0]
        return np.stack([true, true + self.lasting, self.errors[0] - self.lasting], axis=1)

    def prmse(self) -> np.ndarray:
        """The subscore's, the total's and the augmented subscore's, each as replicates by parts."""
        k = np.arange(len(self.parts))
        covariance = self.true + self.errors + 1e-9 * np.eye(self.errors.shape[-1])
        with_own = np.einsum("rksl,rlk->rks", self.slopes, self.correlations[..., k])
        alone = np.clip(with_own**2 / np.einsum("rkss->rks", covariance), 0, 1)
        weights = np.linalg.solve(covariance[..., :-1, :-1], with_own[..., :-1, None])[..., 0]
        own, total = alone[:, k, k], alone[..., -1]
        best = (weights * with_own[..., :-1]).sum(axis=2)
        return np.array([own, total, np.clip(best, np.maximum(own, total), 1)])


def value_for_people(sums: Sums, least: float) -> pd.DataFrame:
    """For each part, the share of its true skill that each kind of score predicts.

    `reliability` is that of its own items; `gain` and `gain_augmented` are over the total. For it
    to reach the `least` reliability and beat the total by itself, a person would have to take
    `more_items` like its own, or it could `join` other parts.
    """
    own, total, augmented = np.where(sums.measured, sums.prmse(), np.nan)
    taken = sums.parts["items_taken"].where(sums.measured).to_numpy()
    return sums.parts.reset_index(names="cluster").assign(
        **intervals(sums.df, reliability=own, prmse_total=total, prmse_augmented=augmented),
        **intervals(sums.df, gain=own - total, gain_augmented=augmented - total),
        more_items=more_items(sums.covariances, taken, least, LEAST_GAIN),
        join=_joins(sums, least),
    )


def intervals(df: float, **measures: np.ndarray) -> dict[str, np.ndarray]:
    """Each PRMSE or gain, from its replicates, with the `_low` and `_high` of a 95% interval."""
    columns = {}
    for name, values in measures.items():
        margin = critical_t(ALPHA / 2, np.clip(len(values) - 2, 1, df)) * standard_error(values)
        columns[name] = values[0]
        columns[f"{name}_low"] = np.maximum(values[0] - margin, -1 if "gain" in name else 0)
        columns[f"{name}_high"] = np.minimum(values[0] + margin, 1)
    return columns


def _stands_alone(
    covariances: np.ndarray, mixes: np.ndarray, least: float, gain: float = LEAST_GAIN
) -> np.ndarray:
    """Given one part's `covariances`, would other subscores be reliable and beat the total?

    Each row of `mixes` gives a subscore as so many forms' worth of each part. What is past the
    first form's worth is new items, which lengthen the total too.
    """
    true, growing, errors = covariances
    own = np.pad(mixes, ((0, 0), (0, len(true) - mixes.shape[1])))
    total = np.maximum(own - 1, 0) + np.eye(len(true))[-1]
    variance = (own @ true * own).sum(axis=1) + 1e-12
    reliability = variance / ((own @ growing * own).sum(axis=1) + own @ np.diag(errors) + 1e-12)
    by_total = (own @ true * total).sum(axis=1) ** 2 / variance
    by_total /= (total @ growing * total).sum(axis=1) + total @ errors[:, -1]
    return (reliability >= least) & (reliability > by_total + gain)


def more_items(covariances: np.ndarray, taken: np.ndarray, least: float, gain: float) -> pd.Series:
    """How many more items like its own each part needs, beyond those `taken`, to stand alone."""
    needed = pd.Series(pd.NA, range(len(taken)), "Int64")
    for k, length in enumerate(taken):
        mixes = np.outer(1 + np.arange(MOST_ITEMS + 1) / length, np.eye(len(taken))[k])
        if (enough := _stands_alone(covariances[k], mixes, least, gain)).any():
            needed[k] = enough.argmax()
    return needed


def _joins(sums: Sums, least: float) -> list[str]:
    """The largest set of related parts that each one could join, by average linkage.

    A set that stands alone already takes in only parts that measure the same skill.
    """

    def alone(mix: np.ndarray) -> bool:
        return _stands_alone(sums.covariances[mix.argmax()], mix[None], least)[0]

    count, names = len(sums.parts), sums.parts.index
    sets, joins = list(np.eye(count)), [""] * count
    stands = [alone(mix) for mix in sets]
    distances = squareform(np.maximum(1 - sums.correlations[0, :count, :count], 0), checks=False)
    for *halves, distance, _ in linkage(distances, "average")[:-1] if count > 2 else []:
        sets.append(mix := sets[int(halves[0])] + sets[int(halves[1])])
        settled = any(stands[int(half)] for half in halves) and 1 - distance < SAME_SKILL
        stands.append(settled or alone(mix))
        if stands[-1] and not settled and 1 - distance >= RELATED:
            joins = np.where(mix > 0, " + ".join(names[mix > 0]), joins).tolist()
    return joins
