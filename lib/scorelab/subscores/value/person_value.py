"""What a subscore tells about one person's true skill, beside what the total tells.

Each skill is measured with an error variance of (1 − reliability) / reliability. With the skills'
correlations, that gives Haberman's PRMSE for the subscore, the total and the augmented subscore.
"""

import numpy as np
import pandas as pd

from scorelab.psychometrics.inference import ALPHA, critical_t
from scorelab.psychometrics.skills import SkillFit
from scorelab.subscores.settings import Demands
from scorelab.subscores.value.prmse import MOST_ITEMS
from scorelab.subscores.value.splits import SplitFit


def value_for_people(fitted: SplitFit, demands: Demands | None = None) -> pd.DataFrame:
    """For each part, the share of its true skill that each kind of score predicts.

    `reliability` is that of its own items; `gain` and `gain_augmented` are over the total.
    Intervals are 95% intervals. `more_items` is how many more like its own a person would have to
    take for it to be reliable enough, and beat the total, by itself.
    """
    fit, count, demands = fitted.fit, len(fitted.names), demands or Demands()
    error = error_variances(fit)
    correlation = fit.model.correlations.to_numpy()
    stretch = (1 + fit.error_shifts / np.diag(error)) * np.exp(-2 * fit.scale_shifts)
    own, total, augmented = prmse(
        np.concatenate([[correlation], correlation + fit.correlation_shifts]),
        np.concatenate([[error], error * stretch[:, None]]),
        fit.model.shared_error,
    )
    given, takers = fitted.data.frequencies.to_numpy().sum(axis=1), fit.took @ fit.sampling.w
    taken = np.array([given[skill.columns].sum() for skill in fit.skills]) / takers
    table = {
        "items": np.array([len(skill.columns) for skill in fit.skills]),
        "items_taken": taken,
        "points": np.array([given[s.columns] @ s.curves.highest for s in fit.skills]) / takers,
    }
    quantile = critical_t(ALPHA / 2, min(fit.sampling.df, len(own) - 1))
    measures = {
        "reliability": own,
        "prmse_total": total,
        "prmse_augmented": augmented,
        "gain": own - total,
        "gain_augmented": augmented - total,
    }
    for name, values in measures.items():
        estimate = np.where(fit.units_taken > 1, values[0], np.nan)
        margin = quantile * np.linalg.norm(values[1:] - values[0], axis=0)
        table[name] = estimate
        table[f"{name}_low"] = np.maximum(estimate - margin, -1 if "gain" in name else 0)
        table[f"{name}_high"] = np.minimum(estimate + margin, 1)
    more = [_more_items(fit, error[k], k, taken[k], demands.reliability) for k in range(count)]
    parts = {name: values[:count] for name, values in table.items()}
    return pd.DataFrame({"cluster": fitted.names, **parts, "more_items": pd.array(more, "Int64")})


def error_variances(fit: SkillFit) -> np.ndarray:
    """Row k has the error variance with which those who took skill k have each skill measured."""
    takers = fit.took * fit.sampling.w.astype(np.float32)
    return (
        1 / np.clip(takers @ fit.known.T / takers.sum(axis=1)[:, None], 1e-4, 0.999).astype(float)
        - 1
    )


def prmse(correlation: np.ndarray, error: np.ndarray, shared: np.ndarray) -> np.ndarray:
    """The subscore's, the total's and the augmented subscore's, each as replicates by skills."""
    identity = np.eye(len(shared))
    observed = (correlation + shared)[:, None] + error[..., None] * identity
    own = 1 / (1 + np.einsum("bkk->bk", error))
    weights = np.linalg.solve(observed, correlation[..., None])[..., 0]
    augmented = np.clip((weights * correlation).sum(axis=2), own, 1)
    total = _total(correlation, (correlation + shared)[:, None], error)
    return np.array([own, np.minimum(total, augmented), augmented])


def _total(with_skill: np.ndarray, covariance: np.ndarray, error: np.ndarray) -> np.ndarray:
    """The total weighs each part by its precision, as a model of one trait does."""
    weights = 1 / error
    variance = (weights[..., None, :] @ covariance @ weights[..., None])[..., 0, 0]
    return (weights * with_skill).sum(axis=-1) ** 2 / (variance + weights.sum(axis=-1))


def _more_items(fit: SkillFit, error: np.ndarray, k: int, taken: float, least: float) -> int | None:
    errors, correlation = np.tile(error, (MOST_ITEMS + 1, 1)), fit.model.correlations.to_numpy()
    errors[:, k] *= taken / (taken + np.arange(MOST_ITEMS + 1))
    own = 1 / (1 + errors[:, k])
    total = _total(correlation[k], correlation + fit.model.shared_error, errors)
    enough = np.flatnonzero((own >= least) & (own > total + 1e-6))
    return int(enough[0]) if len(enough) and fit.units_taken[k] > 1 else None
