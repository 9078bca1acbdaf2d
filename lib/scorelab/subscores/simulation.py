"""Tests with a known structure, for checking the methods and for trying out a design."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from scorelab.examples.simulation import partial_credit, respond

SLOPE_SPREAD = 0.25  # of log slopes


@dataclass(frozen=True, repr=False)
class Simulation:
    """Scores, each item's true cluster and passage, and each person's true subscores."""

    scores: pd.DataFrame
    items: pd.DataFrame
    true_subscores: np.ndarray


def correlated_traits(
    people: int, traits: int, correlation: float, rng: np.random.Generator
) -> np.ndarray:
    """Standard normal abilities, people by traits, every two correlated alike."""
    shared, own = rng.normal(size=(people, 1)), rng.normal(size=(people, traits))
    return np.sqrt(correlation) * shared + np.sqrt(1 - correlation) * own


def simulate(
    abilities: np.ndarray,
    sizes: Sequence[int],
    rng: np.random.Generator,
    *,
    slope: ArrayLike = 1.3,
    difficulty: ArrayLike = 0.0,
    difficulty_sd: ArrayLike = 1.0,
    guessing: float = 0.0,
    points: int = 1,
    passages: Sequence[int] = (),
    passage_sd: float = 0.7,
    advantage: np.ndarray | None = None,
) -> Simulation:
    """Logistic items in clusters of `sizes`, each measuring one column of `abilities`.

    `slope` (a median), `difficulty` (a mean) and its SD are one number, or one for each cluster.
    With `points` above 1, every other item gives partial credit. The first items form passages of
    the lengths in `passages`, and each passage adds its own normal effect to a person's ability.
    So does `advantage`, people by items.
    """
    cluster = np.repeat(np.arange(len(sizes)), sizes)
    count, people = len(cluster), len(abilities)
    median, mean, sd = (
        np.broadcast_to(value, len(sizes))[cluster] for value in (slope, difficulty, difficulty_sd)
    )
    a = median * rng.lognormal(0, SLOPE_SPREAD, count)
    b = mean + sd * rng.normal(size=count)
    steps = b[:, None] + np.zeros(points)
    if points > 1:
        steps[::2] += np.linspace(-0.8, 0.8, points)
        steps[1::2, 1:] = np.inf
    curves = partial_credit(a, steps, guessing)
    passage = np.full(count, -1)
    passage[: sum(passages)] = np.repeat(np.arange(len(passages)), passages)
    scores = respond(
        curves,
        abilities,
        rng,
        skill=cluster,
        passage=passage,
        passage_sd=passage_sd,
        advantage=advantage,
    )
    true, grid = np.empty((people, len(sizes))), np.linspace(-6, 6, 241)
    for c in range(len(sizes)):
        curve = curves.take(np.flatnonzero(cluster == c)).true_score(grid)
        true[:, c] = np.interp(abilities[:, c], grid, curve)
    names = pd.Index([f"Q{number + 1}" for number in range(count)], name="item")
    labels = [f"P{p + 1}" if p >= 0 else None for p in passage]
    items = pd.DataFrame({"cluster": cluster, "passage": labels}, index=names)
    return Simulation(pd.DataFrame(scores, columns=names), items, true)


def deal_forms(
    scores: pd.DataFrame, share: float, rng: np.random.Generator, forms: int | None = None
) -> pd.DataFrame:
    """Leave each person a random `share` of the items: one of `forms` sets, or their own."""
    ranks = rng.random((forms or len(scores), scores.shape[1])).argsort(axis=1)
    given = ranks < round(share * scores.shape[1])
    return scores.where(given[np.arange(len(scores)) % len(given)])


def example() -> pd.DataFrame:
    """Simulated scores to try things on: 1,000 people, and two skills of eight items each."""
    rng = np.random.default_rng(0)
    return simulate(correlated_traits(1000, 2, 0.4, rng), [8, 8], rng, slope=1.6).scores
