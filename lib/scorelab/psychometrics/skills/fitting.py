"""Fit correlated skills: each skill's items alone, and then each two skills' correlation."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import combinations

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.sparse import diags_array

from scorelab.errors import InputError
from scorelab.names import some
from scorelab.psychometrics.irt.curves import Array, Curves
from scorelab.psychometrics.irt.sample import MAX_POINTS, refuse_codes
from scorelab.psychometrics.sampling import Sampling
from scorelab.psychometrics.scores import Scores, as_numbers, as_sampling, as_table
from scorelab.psychometrics.skills import correlation
from scorelab.psychometrics.skills.answers import (
    Answers,
    gather,
    given,
    grid,
    most_information,
    nodes_needed,
    sum_over,
    tally,
)
from scorelab.psychometrics.skills.calibration import Skill, calibrate_skill
from scorelab.psychometrics.skills.model import SkillModel, refuse_impossible, require_items

MOST_SKILLS = 60
FEWEST_PEOPLE = 20  # who took both of two skills, for their correlation to be estimated
REPLICATES = 100
MOST_HELD = 60_000_000  # people times nodes times skills; past it, skills are paired in batches


@dataclass(frozen=True, repr=False)
class SkillFit:
    """A model with the people that it was fitted to. Arrays of people are skills by people.

    `mean` is a person's posterior mean from the skill's own items, and `known` is the share of
    the prior variance that those remove; both are 0 for a person who took none.
    `correlation_shifts` and `scale_shifts` say how far independent sources of sampling error move
    the correlations and the logs of the skills' SDs, and `error_shifts` their error variances.
    The squares of a statistic's shifts add up to its sampling variance.
    """

    model: SkillModel
    answers: Answers
    sampling: Sampling
    skills: tuple[Skill, ...]
    nodes: int
    mean: Array
    known: Array
    took: Array
    reliability: Array
    units_taken: Array
    correlation_shifts: Array
    scale_shifts: Array
    error_shifts: Array

    def __repr__(self) -> str:
        return f"{self.sampling.n:,} people, {self.model!r}"


def fit_skills(
    scores: Scores,
    skills: pd.Series | ArrayLike,
    *,
    passages: pd.Series | ArrayLike | None = None,
    max_score: pd.Series | ArrayLike | None = None,
    weights: ArrayLike | None = None,
    clusters: ArrayLike | None = None,
) -> SkillModel:
    """Fit each item to its own skill, and the skills' correlations.

    `scores` is people by items in whole points from 0, with NaN where an item was not given.
    `skills` and `passages` label the items: a Series by item, or a list in the columns' order.
    `max_score` does so too, and is needed only to score points that nobody here earned.
    `weights` and `clusters` give each person's sampling weight and school.
    """
    table = as_table(scores)
    values = as_numbers(table)
    items = pd.DataFrame({"skill": _labels("skills", skills, table.columns)})
    require_items(table.columns, items.dropna().index)
    items = items.reindex(table.columns)
    items["passage"] = None if passages is None else _labels("passages", passages, table.columns)
    top = pd.Series(MAX_POINTS, table.columns)
    if max_score is not None:
        top = _labels("max_score", max_score, table.columns).reindex(table.columns)
        if not top.isin(range(1, MAX_POINTS + 1)).all():
            raise InputError(f"max_score: give each item a whole number from 1 to {MAX_POINTS}.")
    refuse_impossible(values, top)
    answers = gather([(np.arange(len(table)), np.arange(len(items)), values)], values.shape)
    sampling = as_sampling(len(table), weights, clusters)
    if max_score is None and answers.data.max(initial=0) > 2:
        refuse_codes(tally(answers, MAX_POINTS + 1), table.columns)
    fitted = fit(answers, items, sampling)
    if unused := [str(item) for item, slope in fitted.model.items["a"].items() if slope == 0]:
        message = f"Not counted: {some(unused)}. The scores never vary, or run against the skill."
        warnings.warn(f"{message} Check the key, or reverse the scores.", stacklevel=2)
    if max_score is not None:
        fitted.model.items["max_score"] = top.to_numpy(int)
    return fitted.model


def _labels(name: str, labels: pd.Series | ArrayLike, items: pd.Index) -> pd.Series:
    if isinstance(labels, pd.Series | dict):
        labels = pd.Series(labels, dtype=object)
        if labels.index.has_duplicates:
            raise InputError(f"{name}: an item is listed twice. Keep one.")
        if labels.index.isin(items).any():
            return labels
        raise InputError(f"{name}: index it by the items' names, as in the columns of the scores.")
    if np.shape(labels) != (len(items),) or items.has_duplicates:
        raise InputError(f"{name}: give one for each of {len(items)} differently named items.")
    return pd.Series(np.asarray(labels, dtype=object), items)


def fit(
    answers: Answers, items: pd.DataFrame, sampling: Sampling, names: Sequence | None = None
) -> SkillFit:
    """`items` has each column's skill and passage."""
    labels = pd.Index(list(items["skill"].dropna().unique() if names is None else names))
    codes, passage = labels.get_indexer(items["skill"]), pd.factorize(items["passage"])[0]
    _refuse_unfit(
        labels, np.bincount(codes + 1, np.diff(answers.indptr), len(labels) + 1)[1:], sampling.n
    )
    count, people, w = len(labels), sampling.n, sampling.w.astype(np.float32)
    skills = [
        calibrate_skill(answers, np.flatnonzero(codes == k), passage, sampling.w)
        for k in range(count)
    ]
    nodes = max(skill.nodes for skill in skills)
    mean, second, took = (np.zeros((count, people), np.float32) for _ in range(3))
    powers = np.array([grid(nodes), grid(nodes) ** 2 - 1], np.float32)
    held = max(MOST_HELD // (people * nodes), 2)

    @lru_cache(held + 2)
    def summary(k: int) -> tuple[Array, Array]:
        """Each taker's first two moments of a skill, and everybody's `coefficients`."""
        rows, posterior = skills[k].patterns.rows, skills[k].posterior(nodes)
        return powers @ posterior.T, correlation.coefficients(posterior, rows, people)

    for k, rows in enumerate(skill.patterns.rows for skill in skills):
        (mean[k, rows], second[k, rows]), took[k, rows] = summary(k)[0], 1
    known, takers = mean**2 - second, took @ w
    reliability = np.clip(known @ w / takers, 1e-3, 0.999)
    units = np.array([_units_taken(skill, passage, w) for skill in skills])

    # Each skill's SD and error variance were estimated too, which adds to every other error.
    # The error variance rests on the differences between one person's units, as α does.
    scale = w * (second - (second @ w / takers)[:, None] * took) / (second**2 @ w + 1e-6)[:, None]
    freedom = np.maximum(units - 1, 1e-3) * takers * sampling.effective_n / people
    error_sd = np.minimum((1 / reliability - 1) * np.sqrt(2 / freedom), 1)
    replicate, inflation = sampling.unit % REPLICATES, np.sqrt(1 + 1 / sampling.df)

    def shifts(influence: Array) -> Array:
        return np.bincount(replicate, influence, REPLICATES) * inflation

    shared = _shared_error(answers, skills, passage, took, w)
    matrix, errors = np.where(np.eye(count), 1, np.nan), np.where(np.eye(count), 0, np.nan)
    moves = np.zeros((REPLICATES + count, count, count))
    for k, other in sorted(combinations(range(count), 2), key=lambda p: (p[0] // held, p[1])):
        if took[k] @ took[other] < FEWEST_PEOPLE:
            continue
        pair = [k, other]
        rho, influence = correlation.correlate(summary(k)[1], summary(other)[1], w, nodes)
        observed = rho**2 * reliability[pair].prod()
        influence += rho * (2 * reliability[pair] / (1 + observed) - 1) @ scale[pair]
        extra = np.bincount(pair, rho * error_sd[pair] / 2, count)
        moves[:, k, other] = moves[:, other, k] = np.append(shifts(influence), extra)
        matrix[k, other] = matrix[other, k] = max(rho - shared[k, other], -1)
        variance = sampling.covariance(influence[:, None])[0, 0] + extra @ extra
        errors[k, other] = errors[other, k] = np.sqrt(variance) if units[pair].min() > 1 else np.nan
    found = matrix[~np.isnan(matrix) & ~np.eye(count, dtype=bool)]
    matrix = np.nan_to_num(matrix, nan=found.mean() if len(found) else 0.0)
    matrix = correlation.positive_definite(matrix, np.sqrt(reliability * takers / people))

    columns = np.concatenate([skill.columns for skill in skills])
    slope = np.concatenate([skill.curves.slope for skill in skills])
    curves = Curves(slope, np.vstack([skill.curves.intercept for skill in skills]), 0 * slope)
    variance = np.concatenate([skill.passage_variance for skill in skills])
    model = SkillModel(
        _item_table(items.iloc[columns], curves, variance).iloc[np.argsort(columns)],
        pd.DataFrame(matrix, labels, labels),
        pd.DataFrame(errors, labels, labels),
        shared,
        nodes_needed(np.bincount(columns, most_information(curves), len(items)), answers),
    )
    scale_shifts = np.vstack([np.transpose([shifts(row) for row in scale]), -np.diag(error_sd) / 2])
    error_shifts = np.vstack([np.zeros((REPLICATES, count)), np.diag(error_sd)])
    by_person = mean, known, took > 0
    shifted = moves, scale_shifts, error_shifts
    return SkillFit(
        model, answers, sampling, tuple(skills), nodes, *by_person, reliability, units, *shifted
    )


def _refuse_unfit(skills: pd.Index, answers: Array, people: int) -> None:
    if not 0 < len(skills) <= MOST_SKILLS or people < FEWEST_PEOPLE:
        raise InputError(
            f"The model needs 1 to {MOST_SKILLS} skills and {FEWEST_PEOPLE} people or more, but "
            f"there are {len(skills):,} skills and {people:,} people."
        )
    if unseen := [str(name) for name in skills[answers == 0]]:
        raise InputError(f"Nobody has a score on {some(unseen)}. Leave it out.")


def _units_taken(skill: Skill, passage: Array, weights: Array) -> float:
    """How many of a skill's passages and lone items its takers took, on average."""
    own = passage[skill.columns]
    if own[0] >= 0 and (own == own[0]).all():
        return 1.0
    taken = np.diff(skill.patterns.starts)
    return float(np.average(taken, weights=weights[skill.patterns.rows].astype(float)))


def _shared_error(
    answers: Answers, skills: list[Skill], passage: Array, took: Array, weights: Array
) -> Array:
    """The covariance of two skills' errors, if a passage has the same effect on both."""
    count = len(skills)
    shared, effects = np.zeros((count, count)), {}
    for k, skill in enumerate(skills):
        if skill.patterns.passages:
            own, strength = answers[:, skill.columns], skill.curves.slope * skill.rise
            member = passage[skill.columns, None] == np.arange(passage.max() + 1)
            loading = member * (strength * np.sqrt(skill.passage_variance))[:, None]
            effects[k] = own, loading, 1 / (sum_over(own, strength) + 1e-9)
    for k, other in combinations(effects, 2):
        (first, loading, share), (second, other_loading, other_share) = effects[k], effects[other]
        if (products := loading @ other_loading.T).any():
            together = given(first).T @ diags_array(weights * share * other_share) @ given(second)
            both = max(took[k] * took[other] @ weights, 1e-9)
            shared[k, other] = shared[other, k] = together.multiply(products).sum() / both
    return shared


def _item_table(items: pd.DataFrame, curves: Curves, passage_variance: Array) -> pd.DataFrame:
    counted = replace(curves, slope=np.where(curves.slope > 0, curves.slope, np.nan))
    columns = {
        "skill": items["skill"],
        "passage": items["passage"],
        "passage_sd": np.sqrt(passage_variance),
        "max_score": curves.highest,
        "a": curves.slope,
        "b": counted.difficulty,
        **{f"d{k}": np.where(np.isfinite(d), d, np.nan) for k, d in enumerate(curves.intercept.T)},
    }
    return pd.DataFrame(columns, items.index.rename("item"))
