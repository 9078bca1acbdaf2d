"""Raters in the subscore study."""

import json
import runpy
from pathlib import Path

import numpy as np
import pytest

from scorelab import data, subscores
from scorelab.examples.simulation import allocate, rate
from scorelab.subscores import scoring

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
