"""Correlations for everybody, where ability decided who took which items, as in an adaptive test.

The takers of two items are then alike in ability, which lowers their correlation. The cure is
stochastic EM: draw the missing answers from the model, correlate, and fit again.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from scorelab.psychometrics.sampling import Sampling
from scorelab.psychometrics.skills.answers import Answers, given
from scorelab.psychometrics.skills.model import SkillModel
from scorelab.psychometrics.skills.pairs import ItemPairs, item_pairs

SELECTIVE = 0.05  # the SD, beyond chance, of the mean scores of different items' takers
ROUNDS = 15
MOST_CELLS, FEWEST_TAKERS = 2_000_000, 300  # past the first, every kth person is completed


def rounds_needed(answers: Answers, pairs: ItemPairs, sampling: Sampling) -> int:
    """None if items' takers are alike, or if a pool is too large and thin to be completed."""
    step, took = _step(answers), given(answers)
    if answers.nnz == np.prod(answers.shape) or np.median(pairs.takers) < FEWEST_TAKERS * (
        step - 1
    ):
        return 0
    mean = pairs.shares @ np.arange(1, pairs.shares.shape[1] + 1)
    score = (answers.sum(axis=1) - took @ mean) / np.maximum(
        took @ np.sqrt(pairs.variance[0]), 1e-9
    )
    level = took.T @ (sampling.w * score / score.std()) / np.maximum(pairs.takers, 1)
    beyond = np.average(level**2 - 1 / np.maximum(pairs.takers, 1), weights=pairs.takers)
    return ROUNDS if beyond > SELECTIVE**2 else 0


def _step(answers: Answers) -> int:
    return -(-answers.shape[0] * answers.shape[1] // MOST_CELLS)


def for_everybody(
    pairs: ItemPairs, model: SkillModel, answers: Answers, sampling: Sampling
) -> ItemPairs:
    """`pairs` with the estimates of one completed sample, and their own sampling errors."""
    rows = np.arange(0, sampling.n, step := _step(answers))
    answers, sampling = answers[rows], sampling.take(rows)
    rng, scored = np.random.default_rng(0), model.score_answers(answers, True, blank=False)
    mean, se = scored[:, ::2], scored[:, 1::2]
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
