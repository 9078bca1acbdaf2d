import numpy as np
import pandas as pd
import pytest
from scipy.special import logsumexp

import scorelab
from scorelab.psychometrics import irt
from scorelab.psychometrics.irt.influence import influences, inverse_information


def marginal_log_likelihood(curves, scores):
    """By brute force: every person's every answer, on a fine grid."""
    theta, weights = irt.normal_grid(161, 7)
    chances = curves.probabilities(theta)
    logs = np.zeros((len(scores), len(theta)))
    for j, column in enumerate(scores.to_numpy().T):
        given = ~np.isnan(column)
        logs[given] += np.log(chances[:, j, column[given].astype(int)]).T
    return logsumexp(logs, b=weights, axis=1)


def nudged(curves, k, by):
    return curves.with_parameters(curves.parameters + by * (np.arange(curves.free.sum()) == k))


@pytest.mark.parametrize("model, guess", [("2pl", 0), ("3pl", 0.2)])
def test_true_parameters_are_recovered(make_items, answer, model, guess):
    truth = make_items(30, graded=True, guess=guess)
    fit = scorelab.calibrate(answer(truth, 60_000), model)
    assert fit.converged
    assert np.abs(fit.items["a"] - truth.slope).mean() < 0.03
    assert np.abs(fit.items["b"] - truth.difficulty).mean() < 0.05


def test_rasch_estimates_the_spread_of_ability(rng):
    b = np.linspace(-2, 2, 25)
    scores = irt.Curves.dichotomous(1.0, b).draw(rng.normal(0, 1.6, 30_000), rng)
    fit = scorelab.calibrate(pd.DataFrame(scores), "rasch")
    assert fit.sd == pytest.approx(1.6, abs=0.03)
    assert np.allclose(fit.items["a"], 1)
    assert np.abs(fit.items["b"] - b).max() < 0.07


@pytest.mark.parametrize("missing", ["none", "booklets", "scattered"])
def test_estimates_maximise_the_likelihood(make_items, answer, rng, missing):
    scores = answer(make_items(9, graded=True), 1500)
    if missing == "booklets":
        scores.iloc[:700, :3] = scores.iloc[700:, 6:] = np.nan
    elif missing == "scattered":
        scores = scores.mask(rng.random(scores.shape) < 0.3)
    curves = scorelab.calibrate(scores, prior=False).curves
    best = marginal_log_likelihood(curves, scores).sum()
    for k in range(curves.free.sum()):
        for by in -0.004, 0.004:
            assert marginal_log_likelihood(nudged(curves, k, by), scores).sum() < best


@pytest.mark.parametrize("missing", [0, 0.1])
@pytest.mark.parametrize("model, guess", [("2pl", 0), ("3pl", 0.2)])
def test_score_vectors_and_information_match_numerical_derivatives(
    make_items, answer, rng, model, guess, missing
):
    scores = answer(make_items(12, graded=True, guess=guess), 1500)
    scores = scores.mask(rng.random(scores.shape) < missing)
    fit = scorelab.calibrate(scores, model)
    size, values = fit.curves.free.sum(), scores.to_numpy()
    numerical = (
        np.column_stack(
            [
                marginal_log_likelihood(nudged(fit.curves, k, 1e-5), scores)
                - marginal_log_likelihood(nudged(fit.curves, k, -1e-5), scores)
                for k in range(size)
            ]
        )
        / 2e-5
    )
    assert np.allclose(
        influences(fit, values, np.eye(size)), numerical - numerical.mean(0), atol=2e-3
    )
    cross_product = np.linalg.inv(numerical.T @ numerical + np.diag(fit.precision))
    ratio = np.sqrt(
        np.diag(inverse_information(fit, values)(np.eye(size))) / np.diag(cross_product)
    )
    assert np.median(ratio) == pytest.approx(1, abs=0.04)


def test_order_and_type_of_the_table_do_not_matter(make_items, answer):
    scores = answer(make_items(20, graded=True), 3000)
    expected = scorelab.calibrate(scores).items
    shuffled = scores.sample(frac=1, random_state=1).sample(frac=1, axis=1, random_state=2)
    for table in shuffled, scores.astype(int), scores.astype("Int64"):
        found = scorelab.calibrate(table).items.loc[expected.index]
        pd.testing.assert_frame_equal(found, expected, atol=1e-4)


def test_an_unearned_score_is_left_out_and_the_others_keep_their_points(make_items, answer):
    scores = answer(make_items(10), 3000)
    plain = scorelab.calibrate(scores, prior=False).items
    doubled = scorelab.calibrate(scores.assign(Q0=2 * scores["Q0"]), prior=False).items
    assert np.isnan(doubled.loc["Q0", "d1"])
    assert 2 * doubled.loc["Q0", "a"] == pytest.approx(plain.loc["Q0", "a"], abs=1e-3)
    assert np.allclose(doubled["b"], plain["b"], atol=1e-3)


def test_odd_items_leave_the_others_alone(make_items, answer):
    scores = answer(make_items(15), 2000)
    plain = scorelab.calibrate(scores).items
    fit = scorelab.calibrate(scores.assign(Q0=1 - scores["Q0"], easy=1, hard=0, untaken=np.nan))
    assert fit.converged
    assert fit.items.loc["Q0", "a"] == pytest.approx(-plain.loc["Q0", "a"], abs=0.02)
    assert np.allclose(fit.items.loc[plain.index[1:], ["a", "b"]], plain[["a", "b"]][1:], atol=0.01)
    assert fit.items.loc["easy", "d1"] > 5 and fit.items.loc["hard", "d1"] < -5
    assert fit.items.loc["untaken", ["a", "b"]].isna().all()


def test_fifteen_hundred_items_do_not_underflow(make_items, answer):
    truth = make_items(1500)
    fit = scorelab.calibrate(answer(truth, 1500))
    assert fit.converged
    assert np.median(fit.items["a"] / truth.slope) == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("model", list(irt.MODELS))
def test_small_real_groups_converge(model):
    datasets = pytest.importorskip("pyequate.datasets")
    students, items = datasets.load_dataset("PISAstudents"), datasets.load_dataset("PISAitems")
    groups = students.groupby(["bookid", "langn"])[list(items["itemid"])]
    fits = [scorelab.calibrate(g.dropna(axis=1, how="all"), model) for _, g in groups if len(g) > 9]
    assert len(fits) > 25
    assert all(fit.converged for fit in fits)


@pytest.mark.parametrize(
    "value, words",
    [(-1, "whole number"), (0.5, "whole number"), (99, "limit"), (9, "jump"), ("A", "numbers")],
)
def test_codes_and_text_are_refused(make_items, answer, value, words):
    scores = answer(make_items(5), 100).astype(object)
    scores.loc[7, "Q3"] = value
    with pytest.raises(scorelab.InputError, match=words):
        scorelab.calibrate(scores)
