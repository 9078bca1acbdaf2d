"""The one simulator of answers and ratings, for the stand-ins, the power study and the lessons."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from scorelab.psychometrics.irt import Curves

CRITERIA = ("content", "organisation", "grammar", "vocabulary")


def partial_credit(slope: NDArray, thresholds: NDArray, guessing: ArrayLike = 0.0) -> Curves:
    """Items from their step difficulties (items by steps); infinity is a step that is not there."""
    logits = -slope[:, None] * np.cumsum(thresholds, axis=1)
    intercept = np.column_stack([np.zeros(len(slope)), logits])
    return Curves(slope, intercept, np.full(len(slope), guessing, dtype=float))


def respond(
    curves: Curves,
    abilities: NDArray,
    rng: np.random.Generator,
    *,
    skill: ArrayLike = 0,
    passage: ArrayLike = -1,
    passage_sd: float = 0.7,
    advantage: NDArray | None = None,
) -> NDArray[np.float32]:
    """Scores, people by items. Each item measures the column `skill` of `abilities`.

    Items with the same `passage` (0, 1, ...; −1 for none) share a normal effect for each person.
    `advantage` (people by items) is added to ability: a leak, a bias, or `school_effects`.
    """
    people, items = len(abilities), len(curves.slope)
    abilities = abilities.reshape(people, -1)
    skill, passage = np.broadcast_to(skill, items), np.broadcast_to(passage, items)
    effects = rng.normal(0, passage_sd, (people, passage.max() + 1))
    scores = np.empty((people, items), dtype=np.float32)
    for s, p in np.unique(np.column_stack([skill, passage]), axis=0):
        columns = np.flatnonzero((skill == s) & (passage == p))
        theta = abilities[:, s] + (effects[:, p] if p >= 0 else 0)
        if advantage is not None:
            theta = theta[:, None] + advantage[:, columns]
        scores[:, columns] = curves.take(columns).draw(theta, rng)
    return scores


def school_effects(school: NDArray, count: int, sd: float, rng: np.random.Generator) -> NDArray:
    """People by `count` items or skills: normal effects that those of one school share."""
    return rng.normal(0, sd, (school.max() + 1, count))[school]


def run_out_of_time(
    scores: NDArray, share: float, rng: np.random.Generator, *, last: float = 0.25, luck: float = 0
) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
    """A `share` of the people stop somewhere in the `last` part of the test.

    Returns the scores, in which they then earn 1 with probability `luck` and otherwise 0, and
    which answers those are.
    """
    people, items = scores.shape
    stop = rng.integers(round(items * (1 - last)), items, people)
    unreached = (np.arange(items) >= stop[:, None]) & (rng.random((people, 1)) < share)
    guessed = rng.random(scores.shape) < luck
    return np.where(unreached, guessed, scores).astype(np.float32), unreached


def allocate(
    people: int,
    tasks: int,
    raters: int,
    rng: np.random.Generator,
    *,
    twice: float = 0.2,
    by_person: bool = False,
) -> pd.DataFrame:
    """A marking plan: a row for each rating, with its person, task and rater, numbered from 0.

    Scripts go to raters at random, and a share of them to a second one. With `by_person`, all of a
    person's scripts travel together.

    >>> len(allocate(100, 2, 5, np.random.default_rng(0), twice=1))
    400
    """
    shape = (people, 1 if by_person else tasks)
    first = rng.integers(raters, size=shape)
    second = (first + rng.integers(1, max(raters, 2), size=shape)) % raters
    both = np.stack([first, np.where(rng.random(shape) < twice, second, -1)], axis=2)
    both = np.broadcast_to(both, (people, tasks, 2))
    person, task, _ = np.nonzero(both >= 0)
    return pd.DataFrame({"person": person, "task": task, "rater": both[both >= 0]})


def rate(
    plan: pd.DataFrame,
    quality: NDArray,
    severity: NDArray,
    rng: np.random.Generator,
    *,
    criteria: Sequence[str] = CRITERIA,
    top: int = 5,
    halo: float = 0.0,
    whim: float = 0.3,
) -> pd.DataFrame:
    """The `plan` with a mark from 0 to `top` on each criterion, by a rating scale model.

    All is in logits. `quality` is that of each script, people by tasks, or by criteria as well.
    `severity` is each rater's. `halo` is the SD of a rater's impression of a person, which colours
    all that they mark of that person, and `whim` that of their impression of one script.
    """
    person, task, rater = (plan[name].to_numpy() for name in ("person", "task", "rater"))
    meeting = pd.factorize(person * len(severity) + rater)[0]
    impression = rng.normal(0, halo, len(plan))[meeting] + rng.normal(0, whim, len(plan))
    seen = quality[person, task].reshape(len(plan), -1) - severity[rater, None]
    steps = np.tile(np.linspace(-2, 2, top), (len(criteria), 1))
    rubric = partial_credit(np.ones(len(criteria)), steps)
    skills = np.arange(len(criteria)) % seen.shape[1]
    marks = respond(rubric, seen + impression[:, None], rng, skill=skills).astype(int)
    return plan.assign(**dict(zip(criteria, marks.T, strict=True)))
