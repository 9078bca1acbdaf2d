"""A simulated test of four skills, in two years. Every item and task is fair, but not the marking.

This year's Writing raters are harsher, and 200 of last year's scripts were rescored. In Speaking
one examiner hears all of a person's tasks, and this year's remote candidates met harsher ones.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from scorelab.examples.simulation import CRITERIA, allocate, partial_credit, rate, respond

OLD, NEW = "2025", "2026"
PEOPLE, RATERS, RESCORED = 1500, 12, 200
ITEMS, ANCHORS = 24, 10  # of Listening and of Reading, on a form
SPOKEN, TOP = ("fluency", "pronunciation", "interaction"), 5
HARSHER = 0.4  # logits


def write(folder: Path, seed: int) -> None:
    """Write ratings.csv and items.csv. A person's objective items have a row of their own."""
    rng = np.random.default_rng(seed)
    skills = rng.multivariate_normal(np.zeros(4), 0.75 + 0.25 * np.eye(4), (2, PEOPLE))
    remote = rng.random((2, PEOPLE)) < 0.25
    listening, reading = (_answers(name, skills[..., k], rng) for k, name in enumerate("LR"))
    rated = (
        *_ratings("S", skills[..., 2], remote, rng),
        *_ratings("W", skills[..., 3], remote, rng),
    )
    answers = listening.join(reading)
    rows = pd.concat([*rated, answers.reset_index()]).sort_values(["year", "person"])
    year, person = rows.pop("year"), rows.pop("person")
    who = {"candidate": 10001 + year * PEOPLE + person, "form": np.where(year, NEW, OLD)}
    who["delivery"] = np.where(remote[year, person], "Remote", "Test centre")
    rows = rows.assign(**who)[[*who, *rows]].convert_dtypes()
    rows.to_csv(folder / "ratings.csv", index=False, lineterminator="\n")
    sections = {"Listening": listening, "Reading": reading, "Speaking": SPOKEN, "Writing": CRITERIA}
    items = pd.DataFrame(
        [(i, name, 1 if i in answers else TOP) for name, own in sections.items() for i in own],
        columns=["item", "section", "max_score"],
    )
    items.to_csv(folder / "items.csv", index=False, lineterminator="\n")


def _answers(letter: str, ability: NDArray, rng: np.random.Generator) -> pd.DataFrame:
    count = 2 * ITEMS - ANCHORS
    curves = partial_credit(rng.lognormal(0.1, 0.2, count), rng.normal(0, 0.8, (count, 1)))
    scores = respond(curves, ability.ravel(), rng)
    scores[:PEOPLE, ITEMS:] = scores[PEOPLE:, : ITEMS - ANCHORS] = np.nan
    people = pd.MultiIndex.from_product([range(2), range(PEOPLE)], names=["year", "person"])
    return pd.DataFrame(scores, people, [f"{letter}{j + 1:02}" for j in range(count)])


def _ratings(letter: str, ability: NDArray, remote: NDArray, rng: np.random.Generator) -> Iterator:
    """Speaking's or Writing's, year by year. The first task is on both forms."""
    spoken = letter == "S"
    tasks, criteria = (3, SPOKEN) if spoken else (2, CRITERIA)
    panel = np.linspace(-0.4, 0.4, RATERS)
    severity = np.r_[panel, panel + HARSHER]  # the second panel marks this year's Writing
    for year in 0, 1:
        quality = ability[year, :, None] + rng.normal(0, 0.4, (PEOPLE, tasks))
        plan = allocate(PEOPLE, tasks, RATERS, rng, by_person=spoken)
        if spoken and year:
            first = remote[year, plan["person"]] & ~plan.duplicated(["person", "task"])
            plan["rater"] = plan["rater"].mask(first, RATERS - 1 - plan["rater"] % 3)
        elif not spoken:
            later = plan if year else allocate(RESCORED, 1, RATERS, rng, twice=0)
            plan = pd.concat([None if year else plan, later.assign(rater=later["rater"] + RATERS)])
        rows = rate(plan.drop_duplicates(), quality, severity, rng, criteria=criteria, halo=0.3)
        task = 1 + rows["task"] + (rows["task"] > 0) * year * (tasks - 1)
        rater = (rows["rater"] + 1).map(f"Rater {letter}{{:02}}".format)
        yield rows.assign(year=year, task=letter + task.astype(str), rater=rater)
