"""A simulated test of four skills, in two years. Every item and task is fair, but not the marking.

This year's Writing raters are harsher, and 200 of last year's scripts were rescored. In Speaking
one examiner hears all of a person's tasks, and this year's remote candidates met harsher ones.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from scorelab.examples.marking import CRITERIA, allocate, rate
from scorelab.examples.simulation import partial_credit, respond

OLD, NEW = "2025", "2026"
PEOPLE, RATERS, RESCORED = 1500, 12, 200
ITEMS, ANCHORS = 24, 10  # of Listening and of Reading, on a form
SPOKEN, SPOKEN_TASKS, WRITTEN_TASKS, TOP = ("fluency", "pronunciation", "interaction"), 3, 2, 5
HARSHER = 0.4  # logits


def write(folder: Path, seed: int) -> None:
    """Write ratings.csv and items.csv. A person's objective items have a row of their own."""
    rng = np.random.default_rng(seed)
    skills = rng.multivariate_normal(np.zeros(4), 0.75 + 0.25 * np.eye(4), (2, PEOPLE))
    remote = rng.random((2, PEOPLE)) < 0.25
    listening, reading = (_answers(name, skills[..., k], rng) for k, name in enumerate("LR"))
    speaking, writing = _speaking(skills[..., 2], remote, rng), _writing(skills[..., 3], rng)
    answers = listening.join(reading)
    rows = pd.concat([speaking, writing, answers.reset_index()]).sort_values(["year", "person"])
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


def _speaking(ability: NDArray, remote: NDArray, rng: np.random.Generator) -> pd.DataFrame:
    severity, years = np.sort(rng.normal(0, 0.25, RATERS)), []
    for year in 0, 1:
        quality = ability[year, :, None] + rng.normal(0, 0.4, (PEOPLE, SPOKEN_TASKS))
        plan = allocate(PEOPLE, SPOKEN_TASKS, RATERS, rng, by_person=True)
        harsh = remote[year, plan["person"]] & (year == 1) & ~plan.duplicated(["person", "task"])
        plan["rater"] = plan["rater"].mask(harsh, RATERS - 1 - plan["rater"] % 3)
        rows = rate(plan.drop_duplicates(), quality, severity, rng, criteria=SPOKEN, halo=0.3)
        years.append(_named(rows, year, "S", SPOKEN_TASKS))
    return pd.concat(years)


def _writing(ability: NDArray, rng: np.random.Generator) -> pd.DataFrame:
    severity, years = rng.normal(0, 0.25, (2, RATERS)), []
    severity += np.array([[0], [HARSHER]]) - severity.mean(axis=1, keepdims=True)
    for year in 0, 1:
        quality = ability[year, :, None] + rng.normal(0, 0.4, (PEOPLE, WRITTEN_TASKS))
        plan = allocate(PEOPLE, WRITTEN_TASKS, RATERS, rng)
        plan["rater"] += year * RATERS
        if year == 0:
            again = allocate(RESCORED, 1, RATERS, rng, twice=0)
            plan = pd.concat([plan, again.assign(rater=again["rater"] + RATERS)])
        years.append(_named(rate(plan, quality, severity.ravel(), rng), year, "W", WRITTEN_TASKS))
    return pd.concat(years)


def _named(rows: pd.DataFrame, year: int, letter: str, tasks: int) -> pd.DataFrame:
    """The first task is on both forms."""
    task = 1 + rows["task"] + (rows["task"] > 0) * year * (tasks - 1)
    rater = (rows["rater"] + 1).map(f"Rater {letter}{{:02}}".format)
    return rows.assign(year=year, task=letter + task.astype(str), rater=rater)
