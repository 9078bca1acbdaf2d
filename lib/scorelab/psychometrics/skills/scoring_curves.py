"""From a factor solution to the model that scores people: item curves, and passages' effects."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.special import ndtr, ndtri

from scorelab.psychometrics.irt import likelihood
from scorelab.psychometrics.irt.curves import Array, Curves, normal_grid
from scorelab.psychometrics.irt.sample import earned_categories
from scorelab.psychometrics.skills.answers import points_per_sd, separate_passages
from scorelab.psychometrics.skills.factors import Factors
from scorelab.psychometrics.skills.model import scale_numbers

STRONGEST = 0.96  # correlation of an item's normal variable with its skill and passage
PRIOR_PEOPLE = 10  # the weight, in each item's loading, of the other items' mean


def scoring_items(factors: Factors, passages: pd.Series) -> tuple[pd.DataFrame, Array]:
    """The columns of `SkillModel.items` that scoring needs, and its `shared_error`.

    `passages` is indexed by item. Tied items of one scale get a normal effect between them.
    """
    pairs, scale = factors.pairs, scale_numbers(factors.pattern)
    i, j = pairs.first[factors.tied], pairs.second[factors.tied]
    inside = scale[i] == scale[j]
    links = coo_array((np.ones(inside.sum()), (i[inside], j[inside])), (len(scale),) * 2)
    unit = connected_components(links, directed=False)[1]
    for number in range(scale.max() + 1):
        unit[scale == number] = separate_passages(unit[scale == number])

    kept = np.maximum(factors.loadings[0], 0)
    loading = np.sqrt(np.maximum((kept @ factors.correlations[0] * kept).sum(axis=1), 0))
    counted = (loading > 0) & (pairs.hermite[0, :, 0] > 1e-6)
    usual = np.average(loading, weights=pairs.takers * counted + 1e-9)
    loading += (usual - loading) * PRIOR_PEOPLE / (pairs.takers + PRIOR_PEOPLE)
    loading = np.minimum(loading, STRONGEST) * counted

    # An effect's variance, in units of the skill's, is residual over fitted correlation.
    together = (unit[pairs.first] == unit[pairs.second]) & (unit[pairs.first] >= 0)
    fitted = loading[pairs.first] * loading[pairs.second]
    sums = [
        np.bincount(
            unit[pairs.first[together]], (pairs.weight * fitted * r)[together], len(unit) + 1
        )
        for r in (factors.residuals, fitted)
    ]
    variance = np.clip(sums[0] / (sums[1] + 1e-9), 0, 6)[unit]
    joint = _partial_credit(pairs.shares, np.minimum(loading * np.sqrt(1 + variance), STRONGEST))
    curves = replace(joint, slope=joint.slope / np.sqrt(1 + variance) * counted)

    strength = curves.slope * points_per_sd(joint) / np.sqrt(1 + variance)
    apart = (unit[i] != unit[j]) | (unit[i] < 0)
    shared = _shared_error(factors, scale, curves.slope, strength, apart)
    names = passages.astype(object).where(passages.notna(), passages.index.map("with {}".format))
    first = np.unique(unit, return_index=True, return_inverse=True)
    columns = {
        "passage": passages.astype(object).where(unit < 0, names.to_numpy()[first[1][first[2]]]),
        "passage_sd": np.sqrt(variance),
        "max_score": curves.highest,
        "a": curves.slope,
        "b": replace(curves, slope=np.where(counted, curves.slope, np.nan)).difficulty,
        **{f"d{k}": np.where(np.isfinite(d), d, np.nan) for k, d in enumerate(curves.intercept.T)},
    }
    return pd.DataFrame(columns, passages.index.rename("item")), shared


def _partial_credit(shares: Array, loading: Array) -> Curves:
    """The generalised partial credit curves that fit best what these loadings imply.

    They keep each score's share of the people, and each item's covariance with its skill.
    """
    theta, prior = normal_grid(41, 5)
    threshold = ndtri(np.clip(shares.cumsum(axis=1), 0, 1))[:, :, None]
    below = ndtr(
        (threshold - loading[:, None, None] * theta) / np.sqrt(1 - loading**2)[:, None, None]
    )
    expected = np.maximum(np.diff(below, axis=1, prepend=0), 0) * prior
    earned, points = earned_categories(shares), np.arange(shares.shape[1])

    # Start from the curves that are exact if the skill is normal among those with each score.
    centred = points - (shares @ points)[:, None]
    variance = (shares * centred**2).sum(axis=1) + 1e-9
    regression = expected @ theta @ points / variance
    slope = regression / (1 - regression**2 * variance)
    start = np.log(shares + 1e-9) - (slope * regression)[:, None] * centred**2 / 2
    start -= np.take_along_axis(start, earned.argmax(axis=1)[:, None], axis=1)
    curves = Curves(slope, np.where(earned, start, -np.inf), np.zeros(len(slope)))
    free = curves.free
    for _ in range(5):
        chance = curves.without_guessing(theta)
        gradient = free * likelihood.gradient(curves, theta, chance, expected)
        information = likelihood.information(curves, theta, chance, expected.sum(axis=1))
        information = information * (free.T[:, :, None] & free.T[:, None]) + 1e-7 * np.eye(
            len(free)
        )
        step = np.linalg.solve(information, gradient.T[..., None])[..., 0].T
        step /= np.maximum(np.abs(step[0]), 1)
        curves = curves.with_parameters(curves.parameters + step[free])
    return replace(curves, slope=np.maximum(curves.slope, 0))


def _shared_error(
    factors: Factors, scale: Array, slope: Array, strength: Array, apart: Array
) -> Array:
    """The covariance that the tied pairs marked `apart` add to the errors of the scales."""
    pairs, count = factors.pairs, scale.max() + 1
    i, j = pairs.first[factors.tied], pairs.second[factors.tied]
    products = (
        apart * pairs.people[factors.tied] * slope[i] * slope[j] * factors.error_covariance[0]
    )
    shared = coo_array((products, (scale[i], scale[j])), (count, count)).toarray()
    every = pairs.people * strength[pairs.first] * strength[pairs.second]
    total = coo_array((every, (scale[pairs.first], scale[pairs.second])), (count, count)).toarray()
    total += total.T + np.diag(np.bincount(scale, pairs.takers * strength**2))
    return np.maximum(shared + shared.T, 0) / (total + 1e-9)
