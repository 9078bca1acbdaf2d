"""Does a real group's mean subscore say more about its true mean than its mean total does?"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from scorelab.psychometrics.disclosure import MIN_GROUP
from scorelab.psychometrics.inference import ALPHA, critical_t
from scorelab.psychometrics.sampling import FEWEST_CLUSTERS, Sampling
from scorelab.subscores.sample.data_sets import DataSet
from scorelab.subscores.settings import Demands
from scorelab.subscores.value.person_value import SAME_SKILL
from scorelab.subscores.value.splits import SplitFit

CLUSTERS = "sampled clusters"
DRAWS = 1000
SHOWN_SIZE = 100
SIZES = np.arange(1, 5001)
COLUMNS = [
    *("cluster", "basis", "groups", "prmse_subscore", "prmse_total", "group_size", "reliable_size"),
    *("typical_size", "reliability", "gain", "gain_low", "gain_high"),
]
# The covariances that are needed among the subscore, the total, and the subscore's two halves.
FIRST, SECOND = [0, 1, 0, 2], [0, 1, 1, 3]


def value_for_groups(fitted: SplitFit, demands: Demands) -> pd.DataFrame:
    """A row for each part and each basis: the sampled clusters, or a variable's groups.

    `reliability` and the `gain` over the total are for the groups as they are, of `typical_size`,
    and the gain has a 95% interval. The two PRMSEs are for groups of 100. Eight groups or more are
    taken as a sample of such groups. Fewer are judged for themselves, if their profiles bend.
    """
    least = demands.reliability
    rows: list[dict[str, Any]] = []
    if len(fitted.names) > 1:
        bases = dict(_bases(fitted.data))
        rows += _many_groups(fitted, bases, least) if bases else []
        for variable in fitted.bent:
            # If the parts are one skill within a few groups, a bend may as well be item bias.
            several = fitted.within_groups().min() < SAME_SKILL
            if (basis := f"groups of {variable}") not in bases and several:
                rows += [row | {"basis": basis} for row in _few_groups(fitted, variable, least)]
    whole = dict.fromkeys(["groups", "group_size", "reliable_size", "typical_size"], "Int64")
    kinds = dict.fromkeys(COLUMNS[:2], "str") | dict.fromkeys(COLUMNS[2:], "float") | whole
    return pd.DataFrame(rows, columns=COLUMNS).astype(kinds)


def _few_groups(fitted: SplitFit, variable: str, least: float) -> Iterator[dict[str, Any]]:
    """How far the groups' mean totals miss their true means, and how far their subscores do.

    Each squared error is set against the variance of the groups on a typical skill.
    """
    compared, count = fitted.comparisons[variable], len(fitted.names)
    means, n = compared.within_forms, compared.within_forms.n
    share = n.max(axis=0) * compared.tested * (n > 0).all(axis=0)
    if np.count_nonzero(share) < 2:
        return
    share, weight = share / share.sum(), fitted.fit.total_points[:count]
    rng = np.random.default_rng(0)

    def draws(covariance: np.ndarray) -> np.ndarray:
        root = np.linalg.cholesky(covariance + 1e-12 * np.eye(len(covariance)))
        return (rng.normal(size=(DRAWS, len(root))) @ root.T).reshape(DRAWS, *n.shape)

    def variance(values: np.ndarray) -> np.ndarray:
        return values**2 @ share - (values @ share) ** 2

    def total(values: np.ndarray) -> np.ndarray:
        return (weight @ values / weight.sum())[:, None]

    noise, doubt = draws(means.covariance), draws(means.tolerant_covariance)
    own_error, total_error = variance(noise).mean(axis=0), variance(total(noise)).mean()
    possible = np.concatenate([[means.means], means.means + doubt])
    signal = np.maximum(variance(possible).mean(axis=1) - own_error.mean(), 1e-9)[:, None]
    missed = variance(possible - total(possible)) - variance(noise - total(noise)).mean(axis=0)
    missed = np.maximum(missed, 0)
    gain = signal / (signal + own_error) - signal / (signal + missed + total_error)
    low, high = np.percentile(gain[1:], [2.5, 97.5], axis=0)
    for k, name in enumerate(fitted.names):
        size = 1 / (share @ (1 / np.maximum(n[k], 1)))
        own = signal[0] / (signal[0] + own_error[k] * size / SIZES)
        by_total = signal[0] / (signal[0] + missed[0, k] + total_error * size / SIZES)
        yield {
            "cluster": name,
            "groups": np.count_nonzero(share),
            **_by_size(own, by_total, size, least),
            "reliability": signal[0, 0] / (signal[0, 0] + own_error[k]),
            "gain": gain[0, k],
            "gain_low": min(low[k], gain[0, k]),
            "gain_high": max(high[k], gain[0, k]),
        }


def _many_groups(
    fitted: SplitFit, bases: dict[str, np.ndarray], least: float
) -> Iterator[dict[str, Any]]:
    """Haberman's PRMSEs from the covariances between groups, with a jackknife over them."""
    fit = fitted.fit
    weight = fit.total_points / np.maximum(fit.evidence[1] @ fit.sampling.w, 1e-9)
    total = weight @ fit.evidence
    for k, name in enumerate(fitted.names):
        if not fit.measured[k]:
            continue
        takers = fit.skills[k].rows
        own = fit.evidence[:, k, takers]
        evidence = np.stack([own, total[:, takers], *_halves(fitted, k)], axis=2)
        share = weight[k] * own[1].sum() / total[1, takers].sum()
        for basis, codes in bases.items():
            group = codes[takers]
            kept = (group >= 0) & (np.bincount(group + 1)[group + 1] >= MIN_GROUP)
            group, labels = pd.factorize(group[kept], sort=True)
            if len(labels) >= FEWEST_CLUSTERS:
                means, noise = _means(evidence[:, kept], group, fit.sampling.take(takers[kept]))
                row = _value(means, noise, np.bincount(group), share, least)
                yield {"cluster": name, "basis": basis, "groups": len(labels), **row}


def _bases(data: DataSet) -> Iterator[tuple[str, np.ndarray]]:
    bases = {f"groups of {name}": c.cat.codes.to_numpy(int) for name, c in data.background.items()}
    if data.sampling.clusters is not None:
        bases[CLUSTERS] = data.sampling.unit
    for name, codes in bases.items():
        if (np.bincount(codes + 1)[1:] >= MIN_GROUP).sum() >= FEWEST_CLUSTERS:
            yield name, codes


def _halves(fitted: SplitFit, k: int) -> Iterator[np.ndarray]:
    """The takers' `evidence` from every other item or passage, and then from the rest."""
    skill = fitted.fit.skills[k]
    passage = pd.factorize(fitted.model.items["passage"].iloc[skill.columns])[0]
    odd = pd.factorize(np.where(passage < 0, -1 - np.arange(len(passage)), passage))[0] % 2 == 1
    for half in odd, ~odd:
        mean, variance = skill.moments(half)
        yield np.array([mean, 1 - variance])


def _means(evidence: np.ndarray, group: np.ndarray, sampling: Sampling) -> tuple[np.ndarray, ...]:
    """Each group's four means, freed of shrinkage, and their sampling covariances.

    A group that spans several clusters was sampled by cluster, and any other by person.
    """

    def sums(values: np.ndarray, by: np.ndarray) -> np.ndarray:
        return np.column_stack([np.bincount(by, column) for column in values.T])

    shrunk, known = evidence * sampling.w[:, None]
    known_in_group = np.maximum(sums(known, group), 1e-3)
    means = sums(shrunk, group) / known_in_group
    influence = (shrunk - known * means[group]) / known_in_group[group]
    groups = len(means)
    spans = np.bincount(pd.unique(sampling.unit * groups + group) % groups) > 1
    unit = np.where(spans[group], sampling.unit, sampling.units + np.arange(sampling.n))
    cell, cells = pd.factorize(unit * groups + group)
    totals, units = sums(influence, cell), np.bincount(cells % groups)[:, None]
    return means, sums(totals[:, FIRST] * totals[:, SECOND], cells % groups) * units / (units - 1)


def _value(
    means: np.ndarray, noise: np.ndarray, n: np.ndarray, share: float, least: float
) -> dict[str, float]:
    """What the halves share between groups is true. A group's way with single items is error."""
    count, centred = len(means), means - means.mean(axis=0)
    products = centred[:, FIRST] * centred[:, SECOND]
    # All the groups, and then all but each one.
    observed = (products.sum(axis=0) - products * count / (count - 1)) / (count - 2)
    observed = np.vstack([products.sum(axis=0) / (count - 1), observed])
    errors = np.vstack([noise.mean(axis=0), (noise.sum(axis=0) - noise) / (count - 1)])

    def prmse(between: np.ndarray, error: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        subscore, total, both, true = between.T
        true = np.minimum(true, subscore)
        true = np.where(true > 0, true, np.nan)
        shared = (both - share * (subscore - true)) ** 2 / true
        total = np.maximum(total, 0)
        return true / (subscore + error[:, 0]), np.minimum(shared, total) / (total + error[:, 1])

    own, total = prmse(observed - errors, errors)
    gain, size = own - total, 1 / np.mean(1 / n)
    margin = critical_t(ALPHA / 2, count - 1) * np.sqrt(count - 1) * gain[1:].std()
    by_size = prmse((observed - errors)[:1], errors[:1] * size / SIZES[:, None])
    return {
        **_by_size(*by_size, size, least),
        "reliability": own[0],
        "gain": gain[0],
        "gain_low": np.maximum(gain[0] - margin, -1),
        "gain_high": np.minimum(gain[0] + margin, 1),
    }


def _by_size(own: np.ndarray, total: np.ndarray, size: float, least: float) -> dict[str, float]:
    """`own` and `total` are the PRMSEs at each of SIZES."""
    return {
        "prmse_subscore": own[SHOWN_SIZE - 1],
        "prmse_total": total[SHOWN_SIZE - 1],
        "group_size": _from_size(own > total + 1e-6),
        "reliable_size": _from_size(own >= least),
        "typical_size": round(size),
    }


def _from_size(holds: np.ndarray) -> float:
    """The size from which a condition always holds."""
    settled = np.logical_and.accumulate(holds[::-1])[::-1]
    return SIZES[settled][0] if settled.any() else np.nan
