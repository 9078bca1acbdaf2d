"""The paper's tests of whether groups differ: MANOVA, and Tukey's test of each two."""

import numpy as np
import pandas as pd
from scipy.special import fdtrc, ndtr

from scorelab.psychometrics.inference import ALPHA
from scorelab.psychometrics.sampling import Sampling
from scorelab.psychometrics.skills.groups import GroupMeans, observed_means
from scorelab.subscores.sample.data_sets import DataSet
from scorelab.subscores.value.grouping import testable
from scorelab.subscores.value.profiles import Subscores, mean_scores

MANOVA_COLUMNS = [
    *("variable", "groups", "groups_left_out", "n"),
    *("pillai", "f", "df1", "df2", "manova_p", "wilks"),
]
TUKEY_COLUMNS = ["variable", "cluster", "group", "other_group", "difference", "p", "differ"]


def manova_tests(data: DataSet, scores: Subscores) -> pd.DataFrame:
    """MANOVA on the subscores, for each grouping variable.

    With model-based scores, a subscore that a person never took enters MANOVA at their overall
    ability. With sums, such a person is left out of it.
    """
    values, rows = scores.values, []
    if scores.method != "sums":
        values = values.apply(
            lambda column: column.fillna(_as_expected(column, scores, data.sampling.w))
        )
    for variable, _, codes, means in mean_scores(data, scores):
        tested = testable(means, data.sampling) if means else np.zeros(0, dtype=bool)
        group = codes.max(axis=0)
        groups = pd.Series(group).where(np.append(tested, False)[group])
        left_out = data.background[variable].nunique() - tested.sum()
        counts = {"variable": variable, "groups": tested.sum(), "groups_left_out": left_out}
        rows.append(counts | manova(values, groups, data.sampling))
    return pd.DataFrame(rows, columns=MANOVA_COLUMNS)


def _as_expected(column: pd.Series, scores: Subscores, weights: np.ndarray) -> pd.Series:
    """The one-trait expectation, as a straight line in ability, extended to everyone."""
    expected = scores.one_trait[column.name]
    known = expected.notna().to_numpy()
    slope, intercept = np.polyfit(
        scores.ability[known], expected[known], 1, w=weights[known] ** 0.5
    )
    return intercept + slope * scores.ability


def manova(
    values: pd.DataFrame, groups: pd.Series, sampling: Sampling | None = None
) -> dict[str, float]:
    """One-way MANOVA by Pillai's trace, on the people who have every score.

    A score that merely repeats the others adds no degree of freedom. The p value is missing if
    there is one group, or if there are too few people for the number of scores. With weights or
    clusters, F and p are those of a Wald test that follows the sampling.
    """
    complete = (values.notna().all(axis=1) & groups.notna().to_numpy()).to_numpy()
    y, codes = values.to_numpy(float)[complete], pd.factorize(groups[complete])[0]
    n, g = len(y), codes.max(initial=-1) + 1
    if g < 2:
        return {"n": n}
    sampling = (sampling or Sampling(len(values))).take(complete)
    w = sampling.w
    y -= w @ y / n
    _, singular, right = np.linalg.svd(np.linalg.qr(np.sqrt(w)[:, None] * y, "r"), False)
    kept = singular > 1e-7 * singular[0]
    whitened = y @ (right[kept].T / singular[kept])
    p = whitened.shape[1]
    if not 0 < p <= n - g:
        return {"n": n}
    sums = np.column_stack([np.bincount(codes, w * column) for column in whitened.T])
    roots = np.clip(np.linalg.eigvalsh(sums.T / np.bincount(codes, w) @ sums), 0, 1 - 1e-15)
    pillai, s = roots.sum(), min(p, g - 1)
    test = {"df1": p * (g - 1), "df2": s * (n - g - p + s)}
    test["f"] = pillai / (s - pillai) * test["df2"] / test["df1"]
    if not _simple(sampling):
        means = observed_means(whitened.T, np.broadcast_to(codes, (p, n)), g, sampling)
        test = means.test_level(np.ones(g, dtype=bool))
    f, df1, df2 = (test.get(name, np.nan) for name in ("f", "df1", "df2"))
    return {
        "n": n,
        "pillai": pillai,
        "f": f,
        "df1": df1,
        "df2": df2,
        "manova_p": fdtrc(df1, df2, f),
        "wilks": np.prod(1 - roots),
    }


def _simple(sampling: Sampling) -> bool:
    return sampling.units == sampling.n and bool(np.ptp(sampling.w) < 1e-9)


def tukey_tests(data: DataSet, scores: Subscores) -> pd.DataFrame:
    """Tukey–Kramer tests of every two groups, one subscore at a time.

    With weights or clusters each difference has its own standard error, as in Games and Howell.
    """
    tables = []
    for variable, labels, codes, means in mean_scores(data, scores):
        if means is None:
            continue
        for k, (cluster, values) in enumerate(scores.values.items()):
            tested = np.flatnonzero(testable(means, data.sampling) & (means.n[k] > 1))
            if len(tested) < 2:
                continue
            first, second = (tested[index] for index in np.triu_indices(len(tested), 1))
            if _simple(data.sampling):
                inside, df = np.isin(codes[k], tested), (means.n[k, tested] - 1).sum()
                within = values[inside] - means.means[k, codes[k, inside]]
                variance = within @ within / df * (1 / means.n[k, first] + 1 / means.n[k, second])
            else:
                variance, df = _difference(means, k, first, second)
            difference = means.means[k, first] - means.means[k, second]
            q = np.abs(difference) / np.sqrt(np.maximum(variance / 2, 1e-24))
            p, names = studentized_range_tail(q, len(tested), df), labels.astype(str)
            columns = [variable, cluster, names[first], names[second], difference, p, p < ALPHA]
            tables.append(pd.DataFrame(dict(zip(TUKEY_COLUMNS, columns, strict=True))))
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=TUKEY_COLUMNS)


def _difference(
    means: GroupMeans, k: int, first: np.ndarray, second: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The variance of each difference on subscore k, and its degrees of freedom after Welch."""
    count, groups = means.means.shape
    covariance = means.covariance.reshape(count, groups, count, groups)[k, :, k]
    own, freedom = np.diag(covariance) + 1e-24, np.maximum(means.units - 1, 1)
    df = (own[first] + own[second]) ** 2 / ((own**2 / freedom)[first] + (own**2 / freedom)[second])
    return own[first] + own[second] - 2 * covariance[first, second], np.minimum(df, means.df)


def studentized_range_tail(q: np.ndarray, groups: int, df: float | np.ndarray) -> np.ndarray:
    """P(Q > q), by the trapezoid rule over the largest mean and the log of the sample SD.

    SciPy's version takes milliseconds a value, and 26 groups need thousands of values.
    """
    z, df = np.linspace(-7, 8, 61), np.reshape(df, (-1, 1))
    log_sd = np.linspace(-10, 6, 25) / np.sqrt(2 * df)
    density = np.exp(df * (log_sd - np.expm1(2 * log_sd) / 2))
    largest = np.exp(-(z**2) / 2) * ndtr(z) ** (groups - 1)
    below = ndtr(z - (q[:, None] * np.exp(log_sd))[:, :, None]) / ndtr(z)
    exceeded = -np.expm1((groups - 1) * np.log1p(-np.minimum(below, 1 - 1e-16)))
    tail = (exceeded @ largest * density).sum(axis=1) / (largest.sum() * density.sum(axis=1))
    return np.minimum(tail, 1)
