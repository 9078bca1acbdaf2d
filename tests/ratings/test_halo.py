"""Raters in the subscore study."""

import json
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from scorelab import data, subscores
from scorelab.examples.simulation import allocate, rate
from scorelab.subscores import scoring
from scorelab.subscores.simulation import correlated_traits, simulate

simulation = runpy.run_path(str(Path(__file__).parents[1] / "validation" / "raters.py"))


def advice_on(settings):
    pool = subscores.choose_data_sets(subscores.read(settings)).pool
    return subscores.advise(subscores.fold_sums(pool))


@pytest.mark.parametrize(
    ("how", "source", "topic"),
    [
        ({}, None, "Raters' impressions"),
        ({"correlation": 0.6}, "section", "Raters' impressions"),
        ({"twice": 0}, "section", "One rater"),
    ],
)
def test_a_halo_earns_no_subscore_where_it_can_be_seen(how, source, topic):
    advice = advice_on(simulation["three_sections"](np.random.default_rng(0), **how))
    assert advice.source == source
    assert topic in [finding.topic for finding in advice.findings()]


@pytest.mark.parametrize(("own", "reported"), [(0.0, False), (1.5, True)])
def test_a_rubric_gets_advice(marking, own, reported):
    rng = np.random.default_rng(0)
    quality = rng.normal(size=(1500, 1, 1)) + rng.normal(0, 0.4, (1500, 3, 1))
    quality = quality + rng.normal(0, own, (1500, 1, 4))
    advice = advice_on(marking.settings(rate(allocate(1500, 3, 8, rng), quality, np.zeros(8), rng)))
    verdicts = advice.recommendations.query("source == 'type'")
    assert set(verdicts["cluster"]) == set(marking.criteria)
    assert (verdicts["chosen"] == reported).all()
    assert "cannot tell" not in set(verdicts["recommendation"])


@pytest.mark.parametrize("augmented", [[], ["A", "B", "C"]])
def test_the_errors_of_peoples_scores_hold_the_halo(augmented):
    draws = np.random.default_rng(1)
    truth = 0.6**0.5 * draws.normal(size=(2000, 1)) + 0.4**0.5 * draws.normal(size=(2000, 3))
    settings = simulation["three_sections"](np.random.default_rng(1), correlation=0.6)
    advice = advice_on(settings)
    model = json.loads(*advice.files().values())
    model["splits"]["section"]["augmented"] = augmented
    candidates = data.read_candidates(model["layout"], settings.responses)
    scores = scoring.score(model, candidates, "section")
    errors = scores[["A", "B", "C"]] - truth[candidates.people["person"].astype(int)]
    z = errors.to_numpy() / scores.filter(like="_se").to_numpy()
    assert z.std(axis=0) == pytest.approx(1, abs=0.1)


def test_objective_items_carry_none_of_the_halo(marking):
    rng = np.random.default_rng(0)
    skills = correlated_traits(2000, 2, 0.5, rng)
    plan = allocate(2000, 4, 10, rng, by_person=True, twice=0.3)
    rows = rate(plan, skills[:, [0, 0, 1, 1]], np.zeros(10), rng, criteria=["mark"], halo=0.7)
    objective = simulate(skills[:, :1], [40], rng).scores
    items = pd.DataFrame({"item": [*objective, "mark", *sorted(rows["task"].unique())]})
    items["section"] = ["A"] * 43 + ["B"] * 2
    advice = advice_on(marking.settings(rows.join(objective, on="person"), items=items))
    least = np.corrcoef(objective.sum(axis=1), skills[:, 0])[0, 1] ** 2 - 0.05
    assert least < advice.splits["section"].for_people.at[0, "reliability"] < 0.97


def test_no_number_of_tasks_by_the_same_rater_outweighs_a_large_halo():
    settings = simulation["three_sections"](np.random.default_rng(0), correlation=0.3, halo=0.9)
    value = advice_on(settings).splits["section"].for_people
    assert (value["reliability"] < 0.65).all() and value["more_items"].isna().all()
