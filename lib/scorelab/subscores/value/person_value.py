"""What a subscore tells about one person's true skill, beside what the total tells.

A sum of item scores is a linear function of the skills, plus error. That gives Haberman's PRMSE,
the share of a skill's variance that a score predicts, for the subscore, for the total that the
programme reports, and for the augmented subscore, which is the regression on all the subscores.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import linkage
from scipy.sparse import csr_array
from scipy.spatial.distance import squareform

from scorelab.psychometrics.inference import ALPHA, critical_t
from scorelab.psychometrics.sampling import Sampling
from scorelab.psychometrics.skills import given
from scorelab.psychometrics.skills.pairs import deal, standard_error
from scorelab.subscores.settings import Demands
from scorelab.subscores.value.prmse import MOST_ITEMS
from scorelab.subscores.value.splits import SplitFit

LENGTHS = ["items", "items_taken", "points"]
RELATED = 0.6  # the least correlation at which parts may share a score
LEAST_GAIN = 0.01  # in PRMSE over the total
SAME_SKILL = 0.95  # parts that correlate so highly need one score between them


@dataclass(frozen=True)
class Sums:
    """The sum of each skill's items, and lastly the total, among the takers of each part.

    The first skills are the `parts`, a table of their `items`, `items_taken` and `points`; any
    other holds the items in no part. Each array starts with an axis of replicates. `slopes` is then
    parts by sums by skills, in points for a standard deviation, and `errors` is parts by sums by
    sums. A part that is not `measured` is one item or one passage.
    """

    parts: pd.DataFrame
    measured: np.ndarray
    correlations: np.ndarray
    slopes: np.ndarray
    errors: np.ndarray
    df: float

    @classmethod
    def of_split(cls, fitted: SplitFit) -> "Sums":
        """Where forms differ, each item counts by the share of a part's takers who took it."""
        fit, count = fitted.fit, len(fitted.names)
        factors, pairs, took = fit.factors, fit.factors.pairs, given(fit.answers)
        member = np.column_stack([factors.pattern, np.ones(len(factors.pattern))])
        takers = (took @ member[:, :count].astype(np.float32) > 0) * fit.sampling.w[:, None]
        shares = (took.T @ takers / takers.sum(axis=0)).T
        items, i, j = np.arange(len(member)), pairs.first[factors.tied], pairs.second[factors.tied]
        common = pairs.covariance(np.clip(factors.communality, 0, 1), items, items)
        # Each item's own error comes first, and then what tied pairs share, in both orders.
        first, second = np.r_[items, i, j], np.r_[items, j, i]
        errors = np.hstack([pairs.variance - common, *[factors.error_covariance] * 2])
        both = pairs.people[factors.tied]
        also = np.r_[np.ones(len(items)), both / pairs.takers[i], both / pairs.takers[j]]
        cells = csr_array((member[first, :, None] * member[second, None]).reshape(len(first), -1))
        shape = len(errors), member.shape[1], member.shape[1]
        taken = shares * factors.pattern.T[:count]
        sizes = factors.pattern.sum(axis=0)[:count]
        lengths = sizes, taken.sum(axis=1), taken @ fit.model.curves.highest
        return cls(
            pd.DataFrame(dict(zip(LENGTHS, lengths, strict=True)), fitted.member.columns),
            fit.measured[:count],
            fit.correlations,
            np.stack([member.T * share @ fit.points for share in shares], axis=1),
            np.stack([(errors * also * s[first] @ cells).reshape(shape) for s in shares], axis=1),
            min(fit.sampling.df, len(errors) - 2),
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
            pd.DataFrame(np.nan, scores.columns, LENGTHS),
            np.ones(count, bool),
            np.where(np.eye(count), 1, covariance / sd[:, :, None] / sd[:, None]),
            (member * sd[:, None])[:, None].repeat(count, axis=1),
            errors[:, None].repeat(count, axis=1),
            min(sampling.df, len(sd) - 2),
        )

    def prmse(self) -> np.ndarray:
        """The subscore's, the total's and the augmented subscore's, each as replicates by parts."""
        k = np.arange(len(self.parts))
        with_skills = self.slopes @ self.correlations[:, None]
        covariance = with_skills @ self.slopes.mT + self.errors
        covariance += 1e-9 * np.eye(covariance.shape[-1])
        with_own = np.einsum("rksk->rks", with_skills[..., : len(k)])
        alone = np.clip(with_own**2 / np.einsum("rkss->rks", covariance), 0, 1)
        weights = np.linalg.solve(covariance[..., :-1, :-1], with_own[..., :-1, None])[..., 0]
        own, total = alone[:, k, k], alone[..., -1]
        best = (weights * with_own[..., :-1]).sum(axis=2)
        return np.array([own, total, np.clip(best, np.maximum(own, total), 1)])

    def stands_alone(self, k: int, mixes: np.ndarray, least: float) -> np.ndarray:
        """Would other subscores be reliable and beat the total, among the takers of part k?

        Each row of `mixes` gives a subscore as so many forms' worth of each part. What is past the
        first form's worth is new items, which lengthen the total too.
        """
        slopes, errors = self.slopes[0, k], self.errors[0, k]
        true, error = slopes @ self.correlations[0] @ slopes.T, np.diag(errors)
        own = np.pad(mixes, ((0, 0), (0, len(true) - mixes.shape[1])))
        new = np.maximum(own - 1, 0)
        total = new + np.eye(len(true))[-1]
        variance = (own @ true * own).sum(axis=1) + 1e-12
        reliability = variance / (variance + own @ error)
        by_total = (own @ true * total).sum(axis=1) ** 2 / variance
        by_total /= (total @ true * total).sum(axis=1) + total @ error
        return (reliability >= least) & (reliability > by_total + LEAST_GAIN)


def value_for_people(sums: Sums, demands: Demands) -> pd.DataFrame:
    """For each part, the share of its true skill that each kind of score predicts.

    `reliability` is that of its own items; `gain` and `gain_augmented` are over the total.
    Intervals are 95% intervals. For it to be reliable and beat the total by itself, a person would
    have to take `more_items` like its own, or it could `join` other parts.
    """
    least, (own, total, augmented) = demands.reliability, sums.prmse()
    table = sums.parts.reset_index(names="cluster")
    measures = {
        "reliability": own,
        "prmse_total": total,
        "prmse_augmented": augmented,
        "gain": own - total,
        "gain_augmented": augmented - total,
    }
    for name, values in measures.items():
        estimate = np.where(sums.measured, values[0], np.nan)
        margin = critical_t(ALPHA / 2, max(sums.df, 1)) * standard_error(values)
        table[name] = estimate
        table[f"{name}_low"] = np.maximum(estimate - margin, -1 if "gain" in name else 0)
        table[f"{name}_high"] = np.minimum(estimate + margin, 1)
    parts = range(len(table))
    more = pd.array([_more_items(sums, k, least) for k in parts], "Int64")
    return table.assign(more_items=more, join=_joins(sums, least))


def _more_items(sums: Sums, k: int, least: float) -> int | None:
    forms = 1 + np.arange(MOST_ITEMS + 1) / sums.parts["items_taken"].iloc[k]
    enough = np.flatnonzero(
        sums.stands_alone(k, np.outer(forms, np.eye(len(sums.parts))[k]), least)
    )
    return int(enough[0]) if len(enough) and sums.measured[k] else None


def _joins(sums: Sums, least: float) -> list[str]:
    """The largest set of related parts that each one could join, by average linkage.

    A set that stands alone already takes in only parts that measure the same skill.
    """
    count, names = len(sums.parts), sums.parts.index
    sets, joins = list(np.eye(count)), [""] * count
    if count < 3:
        return joins
    distances = squareform(np.maximum(1 - sums.correlations[0, :count, :count], 0), checks=False)
    stands = [sums.stands_alone(k, sets[k][None], least)[0] for k in range(count)]
    for first, second, distance, size in linkage(distances, "average"):
        halves = [int(first), int(second)]
        sets.append(mix := sets[halves[0]] + sets[halves[1]])
        alone = sums.stands_alone(int(mix.argmax()), mix[None], least)[0]
        settled = any(stands[half] for half in halves) and 1 - distance < SAME_SKILL
        stands.append(alone or settled)
        if alone and not settled and size < count and 1 - distance >= RELATED:
            joins = np.where(mix > 0, " + ".join(names[mix > 0]), joins).tolist()
    return joins
