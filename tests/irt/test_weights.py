"""Sampling weights in calibration and in its standard errors."""

import numpy as np
import pandas as pd
import pytest

from scorelab import InputError, irt
from scorelab.psychometrics.irt.influence import influences, inverse_information


def weighted_sample(seed, people=3000, blanks=False, points=1):
    """Abler people weigh more, so that ignoring the weights gives other estimates."""
    rng = np.random.default_rng(seed)
    steps = np.cumsum(rng.normal(0, 0.7, (16, points)), axis=1)
    curves = irt.Curves(rng.uniform(0.8, 1.6, 16), np.c_[np.zeros(16), steps], np.zeros(16))
    theta = rng.normal(size=people)
    scores = curves.draw(theta, rng)
    if blanks:
        scores[::3, :5] = np.nan
    return scores, 1 + rng.poisson(1 + (theta > 0))


@pytest.mark.parametrize("model", irt.MODELS)
@pytest.mark.parametrize("design", [{}, {"blanks": True, "points": 2}])
def test_whole_weights_are_repeated_rows(model, design):
    scores, weights = weighted_sample(1, **design)
    prior = model == "3pl"  # its floors need one, and it counts for more among fewer rows
    repeated = irt.calibrate(scores.repeat(weights, axis=0), model, prior=prior)
    scaled = weights * len(weights) / weights.sum()
    fit = irt.calibrate(scores, model, weights=1000 * scaled, prior=prior)
    gap = np.abs(fit.curves.true_score([-1, 0, 1]) - repeated.curves.true_score([-1, 0, 1])).max()
    assert gap < (0.1 if prior else 0.003)
    if not prior:
        assert fit.curves.parameters == pytest.approx(repeated.curves.parameters, abs=1e-3)
    plain = irt.calibrate(scores, model, prior=prior)
    assert abs(plain.curves.true_score([0]) - repeated.curves.true_score([0])) > 0.3
    assert fit.n == len(scores)


def test_only_ratios_matter():
    scores, weights = weighted_sample(2)
    fits = [irt.calibrate(scores, weights=weights * scale).items for scale in (1, 1e-3)]
    pd.testing.assert_frame_equal(*fits, atol=1e-6)


def test_influences_give_the_spread_of_weighted_estimates():
    rng, curves = np.random.default_rng(3), irt.Curves.dichotomous(1.2, np.linspace(-1, 1, 12))
    estimates, errors = [], []
    for _ in range(150):
        scores, weights = curves.draw(rng.normal(size=800), rng), rng.lognormal(0, 0.7, 800)
        fit = irt.calibrate(scores, weights=weights)
        inverse = inverse_information(fit, scores, weights=weights)(np.eye(24))
        estimates.append(fit.curves.parameters)
        errors.append(np.linalg.norm(influences(fit, scores, inverse, weights), axis=0))
    ratio = np.mean(errors, axis=0) / np.std(estimates, axis=0)
    assert ratio.mean() == pytest.approx(1, abs=0.06)


@pytest.mark.parametrize("weights", [[1, 2], [1, 0, 1], [1, np.nan, 1], [1, -1, 1], list("abc")])
def test_bad_weights_are_refused(weights):
    with pytest.raises(InputError, match="above 0 for each of the 3"):
        irt.calibrate(np.eye(3), weights=weights)


@pytest.mark.parametrize("scores", [[0, 1, 1], [[0, 1], [1]], [["a", "b"]], np.zeros((2, 2, 2))])
def test_what_is_not_a_table_of_numbers_is_refused(scores):
    with pytest.raises(InputError, match="Item scores must be"):
        irt.calibrate(scores)
