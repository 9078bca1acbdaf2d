"""The one simulator of rated tests: who marks which script, and the marks that they give."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from scorelab import data
from scorelab.examples.simulation import partial_credit, respond
from scorelab.responses import Responses

CRITERIA = ("content", "organisation", "grammar", "vocabulary")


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


def small_study(severity: Sequence[float], people: int = 500, seed: int = 0) -> Responses:
    """Two tasks of four criteria, marked by raters of these severities, and read as a file is."""
    rng = np.random.default_rng(seed)
    quality = rng.normal(size=(people, 1)) + rng.normal(0, 0.4, (people, 2))
    ratings = rate(allocate(people, 2, len(severity), rng), quality, np.array(severity), rng)
    keys: dict[str, Any] = {"id_column": "person", "task_column": "task", "rater_column": "rater"}
    settings = data.ResponseSettings(study="", responses=ratings, items=CRITERIA, **keys)
    return data.read_responses(settings)
