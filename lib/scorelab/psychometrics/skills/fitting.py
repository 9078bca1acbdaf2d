"""Fit correlated skills to items that each count toward one of them, or toward several."""

import warnings
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from scorelab.errors import InputError
from scorelab.names import some
from scorelab.psychometrics.irt.curves import Array
from scorelab.psychometrics.irt.sample import MAX_POINTS, refuse_codes
from scorelab.psychometrics.sampling import Sampling
from scorelab.psychometrics.scores import Scores, as_numbers, as_sampling, as_table
from scorelab.psychometrics.skills.answers import Answers, Scale, gather, given, nodes_needed
from scorelab.psychometrics.skills.factors import Factors, fit_factors, tied_pairs
from scorelab.psychometrics.skills.model import (
    SkillModel,
    as_correlations,
    refuse_impossible,
    require_items,
    scoring_items,
)
from scorelab.psychometrics.skills.pairs import ItemPairs, item_pairs, standard_error

MOST_SKILLS = 60
FEWEST_PEOPLE = 20  # who took an item of each of two skills, for their correlation to be estimated
SMALLEST_EIGENVALUE = 1e-3
SELECTIVE = 0.05  # the SD, beyond chance, of the mean scores of different items' takers
ROUNDS = 15
MOST_CELLS, FEWEST_TAKERS = 2_000_000, 300  # past the first, every kth person is completed


@dataclass(frozen=True, repr=False, eq=False)
class SkillFit:
    """A model with the people that it was fitted to.

    `factors` is the solution behind it, and `correlations` are replicates. A skill is `measured` if
    two of its items are not tied.
    """

    model: SkillModel
    factors: Factors
    correlations: Array
    measured: Array
    answers: Answers
    sampling: Sampling

    @cached_property
    def skills(self) -> list[Scale]:
        """The answers to the items that count toward each skill alone."""
        scales = self.model.scales(self.answers)[: len(self.measured)]
        grids = (nodes_needed(s.curves, self.answers[:, s.columns]) for s in scales)
        return [replace(scale, nodes=nodes) for scale, nodes in zip(scales, grids, strict=True)]

    @cached_property
    def evidence(self) -> Array:
        """From those, as skills by people: the posterior means, and the share of the prior
        variance that is removed. Both are 0 for a person who took none."""
        values = np.zeros((2, len(self.skills), self.sampling.n), np.float32)
        for k, skill in enumerate(self.skills):
            values[:, k, skill.rows] = np.maximum(skill.evidence(), [[-np.inf], [1e-6]])
        return values

    @cached_property
    def points(self) -> Array:
        """Replicates of items by skills: the points gained for a standard deviation of each."""
        return self.factors.pairs.hermite[:, :, :1] * self.factors.loadings

    @property
    def total_points(self) -> Array:
        """The same for everybody's total scores together: each skill's weight in the total."""
        return np.maximum(self.factors.pairs.takers @ self.points[0], 1e-9)


def fit_skills(
    scores: Scores,
    skills: pd.Series | ArrayLike,
    *,
    passages: pd.Series | ArrayLike | None = None,
    max_score: pd.Series | ArrayLike | None = None,
    weights: ArrayLike | None = None,
    clusters: ArrayLike | None = None,
    find_dependent: bool = True,
) -> SkillModel:
    """Fit each item to its own skills, and the skills' correlations.

    `scores` is people by items in whole points from 0, with NaN where an item was not given.
    `skills` and `passages` label the items: a Series by item, or a list in the columns' order.
    An item that stands in `skills` several times counts toward each. `max_score` labels the items
    too, and is needed only to score points that nobody here earned. `weights` and `clusters` give
    each person's sampling weight and school. Items that depend on each other are found and allowed
    for, unless `find_dependent` is false.

    >>> from scorelab.subscores.simulation import correlated_traits, simulate
    >>> rng = np.random.default_rng(0)
    >>> test = simulate(correlated_traits(2000, 2, 0.6, rng), [10, 10], rng)
    >>> model = fit_skills(test.scores, ["Reading"] * 10 + ["Listening"] * 10)
    >>> print(model.correlations.loc["Reading", "Listening"].round(1))
    0.6
    >>> list(model.score(test.scores.head()))
    ['Reading', 'Reading_se', 'Listening', 'Listening_se']
    """
    table = as_table(scores)
    values, items = as_numbers(table), table.columns
    labels = _labels("skills", skills, items).dropna()
    require_items(items, labels.index.unique())
    pattern = pd.get_dummies(labels).groupby(level=0).any().loc[items]
    pattern = pattern[labels.loc[items].unique()]
    passage = _labels("passages", [None] * len(items) if passages is None else passages, items)
    top = pd.Series(MAX_POINTS, items)
    if max_score is not None:
        top = _labels("max_score", max_score, items).reindex(items)
        if not top.isin(range(1, MAX_POINTS + 1)).all():
            raise InputError(f"max_score: give each item a whole number from 1 to {MAX_POINTS}.")
    refuse_impossible(values, top)
    _refuse_unfit(pattern, len(table))
    blocks = [(np.arange(len(table)), np.arange(len(items)), values)]
    sampling, answers = as_sampling(len(table), weights, clusters), gather(blocks, values.shape)
    pairs = item_pairs(blocks, len(items), sampling)
    if max_score is None:
        refuse_codes(pairs.shares, items)
    model = fit(answers, pairs, sampling, pattern, passage.reindex(items), find_dependent).model
    if unused := [str(item) for item, slope in model.items["a"].items() if slope == 0]:
        message = f"Not counted: {some(unused)}. The scores never vary, or run against the skill."
        warnings.warn(f"{message} Check the key, or reverse the scores.", stacklevel=2)
    if max_score is not None:
        model.items["max_score"] = top.to_numpy(int)
    return model


def _labels(name: str, labels: pd.Series | ArrayLike, items: pd.Index) -> pd.Series:
    """By item. Only its skills may give an item several labels."""
    if not isinstance(labels, pd.Series | dict):
        if np.shape(labels) != (len(items),) or items.has_duplicates:
            raise InputError(f"{name}: give one for each of {len(items)} differently named items.")
        return pd.Series(np.asarray(labels, dtype=object), items)
    labels = pd.Series(labels, dtype=object)
    labels = labels[~pd.MultiIndex.from_arrays([labels.index, labels]).duplicated()]
    if labels.index.has_duplicates and name != "skills":
        raise InputError(f"{name}: an item is listed twice, with different values. Keep one.")
    if not labels.index.isin(items).any():
        raise InputError(f"{name}: index it by the items' names, as in the columns of the scores.")
    return labels


def fit(
    answers: Answers,
    pairs: ItemPairs,
    sampling: Sampling,
    pattern: pd.DataFrame,
    passages: pd.Series,
    find_dependent: bool = True,
) -> SkillFit:
    """The model for these answers and their `pairs`. `pattern` marks each item's skills."""
    _refuse_unfit(pattern, sampling.n)
    if unseen := [str(name) for name in pattern.columns[pairs.takers @ pattern.to_numpy() == 0]]:
        raise InputError(f"Nobody has a score on {some(unseen)}. Leave it out.")
    corrected, step = pairs, -(-answers.shape[0] * answers.shape[1] // MOST_CELLS)
    affordable = np.median(pairs.takers) >= FEWEST_TAKERS * (step - 1)
    for _ in range(ROUNDS if affordable and _selective(answers, pairs, sampling) else 0):
        model = _fit(answers, corrected, pattern, passages, False)[0]
        corrected = _for_everybody(pairs, model, answers, sampling, step)
    return SkillFit(*_fit(answers, corrected, pattern, passages, find_dependent), answers, sampling)


def _fit(
    answers: Answers, pairs: ItemPairs, pattern: pd.DataFrame, passages: pd.Series, dependent: bool
) -> tuple[SkillModel, Factors, Array, Array]:
    items, names, member = pattern.index, pattern.columns, pattern.to_numpy()
    declared, measured = tied_pairs(pairs, member, passages)
    factors = fit_factors(pairs, member, declared, dependent=dependent)
    together = member.T @ (pairs.matrix(pairs.people) @ member)
    seen = (together >= FEWEST_PEOPLE) & np.outer(measured, measured)
    errors = np.where(seen, standard_error(factors.correlations), np.nan)
    np.fill_diagonal(errors, 0)
    between = factors.correlations[0][(together > 0) & ~np.eye(len(names), dtype=bool)]
    matrix = np.where(together > 0, factors.correlations[0], between.mean() if len(between) else 0)
    matrix = _positive_definite(matrix, np.nanmin(errors + np.eye(len(names)), axis=1))

    table, shared = scoring_items(factors, passages)
    of_items = [names[row] for row in member]
    table.insert(0, "skill", [n[0] if len(n) == 1 else " + ".join(map(str, n)) for n in of_items])
    loadings = pd.DataFrame(np.maximum(factors.loadings[0], 0), table.index, names).where(member)
    found = factors.tied & ~declared
    named = {"item": items[pairs.first[found]], "other_item": items[pairs.second[found]]}
    correlations, se = (pd.DataFrame(values, names, names) for values in (matrix, errors))
    residuals = pd.DataFrame(named).assign(residual=factors.residuals[found])
    model = SkillModel(table, loadings, correlations, se, residuals, shared, 0)
    model = replace(model, nodes=nodes_needed(model.curves, answers))
    return model, factors, factors.correlations - factors.correlations[0] + matrix, measured


def _selective(answers: Answers, pairs: ItemPairs, sampling: Sampling) -> bool:
    """Did ability decide who took which items, as in an adaptive test?"""
    if answers.nnz == np.prod(answers.shape):
        return False
    took, takers = given(answers), np.maximum(pairs.takers, 1)
    mean = pairs.shares @ np.arange(1, pairs.shares.shape[1] + 1)
    score = (answers.sum(axis=1) - took @ mean) / (took @ np.sqrt(pairs.variance[0]) + 1e-9)
    level = took.T @ (sampling.w * score / score.std()) / takers
    return np.average(level**2 - 1 / takers, weights=pairs.takers) > SELECTIVE**2


def _for_everybody(
    pairs: ItemPairs, model: SkillModel, answers: Answers, sampling: Sampling, step: int
) -> ItemPairs:
    """`pairs` with the estimates of one completed sample, and their own sampling errors.

    Where ability decided, the takers of two items are alike in it, which lowers their correlation.
    The cure is stochastic EM: draw the missing answers from the model, correlate, and fit again.
    """
    rows, rng = np.arange(0, sampling.n, step), np.random.default_rng(0)
    answers, sampling = answers[rows], sampling.take(rows)
    mean, se = np.moveaxis(model.posteriors(answers, True), 2, 0)
    left = model.correlations.to_numpy() - np.cov(mean.T, aweights=sampling.w)
    noise = rng.multivariate_normal(0 * mean[0], left, len(mean), check_valid="ignore")
    mix = model.loadings.fillna(0).to_numpy() + 1e-9
    mix /= np.sqrt((mix @ model.correlations.to_numpy() * mix).sum(axis=1))[:, None]
    passage = pd.factorize(model.items["passage"])[0]
    effects = rng.normal(size=(len(mean), passage.max() + 2))[:, passage]
    theta = (mean + se * noise / noise.std(axis=0)) @ mix.T
    drawn = model.curves.draw(theta + effects * model.items["passage_sd"].to_numpy(), rng)
    scores = np.where((codes := answers.toarray()) > 0, codes - 1.0, drawn)
    whole = item_pairs([(np.arange(len(rows)), np.arange(len(mix)), scores)], len(mix), sampling)
    correlation = whole.matrix(whole.correlation[0]).toarray()[pairs.first, pairs.second]
    return replace(
        pairs,
        correlation=(pairs.correlation - pairs.correlation[0]) * step**0.5 + correlation,
        hermite=pairs.hermite - pairs.hermite[0] + whole.hermite[0],
        variance=pairs.variance - pairs.variance[0] + whole.variance[0],
        shares=whole.shares,
    )


def _refuse_unfit(pattern: pd.DataFrame, people: int) -> None:
    if not 0 < len(pattern.columns) <= MOST_SKILLS or people < FEWEST_PEOPLE:
        raise InputError(
            f"The model needs 1 to {MOST_SKILLS} skills and {FEWEST_PEOPLE} people or more, but "
            f"there are {len(pattern.columns):,} skills and {people:,} people."
        )
    if mixed := [str(name) for name in pattern.columns[~pattern[pattern.sum(axis=1) == 1].any()]]:
        raise InputError(
            f"Every item of {some(mixed)} counts toward another skill too, so no data can tell "
            "the two apart. Add an item of its own, or list at least one item under it alone."
        )


def _positive_definite(matrix: Array, error: Array) -> Array:
    """The nearest correlation matrix, moving the skills with the largest `error` the most."""
    np.fill_diagonal(matrix, 1)
    if np.linalg.eigvalsh(matrix)[0] >= SMALLEST_EIGENVALUE:
        return matrix
    trust = (error + 0.01) ** -0.5
    scale, spare = np.outer(trust, trust), SMALLEST_EIGENVALUE * np.eye(len(matrix))
    for _ in range(30):
        np.fill_diagonal(matrix := np.clip(matrix, -1, 1), 1)
        values, vectors = np.linalg.eigh((matrix - spare) * scale)
        matrix = vectors * np.maximum(values, 0) @ vectors.T / scale + spare
    return as_correlations(matrix + matrix.T)
