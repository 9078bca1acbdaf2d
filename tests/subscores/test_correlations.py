import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize_scalar
from scipy.stats import multivariate_normal, norm
from sklearn.linear_model import Ridge

import scorelab
from scorelab import subscores
from scorelab.errors import InputError
from scorelab.subscores.simulation import deal_forms
from scorelab.subscores.structure import correlations, parallel


def from_table(counts):
    counts = np.array(counts)
    cells = np.argwhere(np.ones_like(counts)).repeat(counts.ravel(), axis=0)
    return pd.DataFrame(cells, columns=["x", "y"])


def maximum_likelihood(counts):
    counts = np.array(counts)
    h, k = (
        np.r_[-9, norm.ppf(np.cumsum(m)[:-1] / m.sum()), 9] for m in (counts.sum(1), counts.sum(0))
    )
    corners = np.stack(np.meshgrid(h, k, indexing="ij"), axis=-1)

    def loss(r):
        cdf = multivariate_normal(cov=[[1, r], [r, 1]]).cdf(corners)
        return -(counts * np.log(np.diff(np.diff(cdf, axis=0), axis=1).clip(1e-300))).sum()

    return minimize_scalar(loss, bounds=(-0.9995, 0.9995), options={"xatol": 1e-7}).x


@pytest.mark.parametrize("forms", [None, 7])
def test_pearson_is_pairwise(make, rng, forms):
    scores = deal_forms(make(points=3).scores, 0.5, rng, forms)
    expected = scores.corr(min_periods=50)
    pd.testing.assert_frame_equal(scorelab.correlate(scores, "pearson"), expected, atol=1e-9)


@pytest.mark.parametrize(
    "counts",
    [
        [[40, 10], [20, 30]],
        [[5, 60], [70, 8]],
        [[500, 9], [12, 480]],
        [[30, 12, 0], [14, 40, 11], [1, 9, 22], [0, 2, 15]],
    ],
)
def test_polychoric_maximises_the_likelihood(counts):
    estimate = scorelab.correlate(from_table(counts)).loc["x", "y"]
    assert estimate == pytest.approx(maximum_likelihood(counts), abs=2e-4)


@pytest.mark.parametrize("unseen", [-1, 3])
def test_an_end_category_that_is_empty_in_a_pair_changes_nothing(unseen):
    counts = [[30, 12], [14, 40], [3, 29]]
    alone = pd.DataFrame({"x": [unseen] * 25, "y": np.nan})
    estimate = scorelab.correlate(pd.concat([from_table(counts), alone])).loc["x", "y"]
    assert estimate == pytest.approx(maximum_likelihood(counts), abs=2e-4)


def test_an_empty_cell_does_not_give_a_perfect_correlation():
    assert -0.5 < scorelab.correlate(from_table([[194, 3], [3, 0]])).loc["x", "y"] < 0
    assert 0.98 < scorelab.correlate(from_table([[100, 0], [0, 100]])).loc["x", "y"] < 1


def test_polychoric_recovers_the_latent_correlation_on_any_scale(rng):
    latent = rng.multivariate_normal(np.zeros(3), 0.55 + 0.45 * np.eye(3), 20_000)
    long_scale = np.round(latent[:, 2] * 6)
    scores = pd.DataFrame({"a": 2 * (latent[:, 0] > 1), "b": latent[:, 1] > -0.5, "c": long_scale})
    assert scorelab.correlate(scores).to_numpy() == pytest.approx(0.55 + 0.45 * np.eye(3), abs=0.03)


def test_a_constant_item_has_no_correlations(make):
    scores = make().scores.assign(Q1=1.0)
    for method in ("polychoric", "pearson"):
        assert scorelab.correlate(scores, method)["Q1"].isna().all()
    assert len(scorelab.parallel_analysis(scores, 5).observed) == 29


def test_imputation_recovers_hidden_correlations(make, rng):
    scores = make(people=12_000, correlation=0.4, difficulty_sd=0.5).scores
    result = subscores.correlation_matrix(deal_forms(scores, 0.4, rng, 9))
    hidden, truth = result.observed.isna().to_numpy(), scorelab.correlate(scores).to_numpy()
    error = (result.matrix.to_numpy() - truth)[hidden]
    assert result.imputed == hidden.sum() / 2 > 50
    assert np.sqrt(np.mean(error**2)) < 0.6 * truth[hidden].std()
    assert np.allclose(result.matrix, result.matrix.T)


def test_an_indefinite_matrix_is_smoothed_and_the_move_reported(make, rng):
    result = subscores.correlation_matrix(deal_forms(make(people=400).scores, 0.5, rng))
    assert result.smallest_eigenvalue < 0 < np.linalg.eigvalsh(result.matrix)[0]
    assert result.smoothing == pytest.approx((result.matrix - result.observed).abs().max().max())
    assert np.diag(result.matrix) == pytest.approx(1)


@pytest.mark.parametrize(
    ("people", "share", "forms"), [(150, 1, 1), (600, 0.6, None), (900, 0.8, 9)]
)
def test_random_eigenvalues_match_those_of_shuffled_answers(make, rng, people, share, forms):
    scores = deal_forms(make([16], people=people, points=2).scores, share, rng, forms)
    scores["Q2"] *= 2

    def shuffled(item):
        return item.dropna().sample(frac=1, random_state=rng).set_axis(item.dropna().index)

    tops = [np.linalg.eigvalsh(scores.apply(shuffled).corr())[-3:] for _ in range(150)]
    random = scorelab.parallel_analysis(scores, 300).random
    assert random[:, 2::-1].mean(axis=0) - 1 == pytest.approx(np.mean(tops, axis=0) - 1, rel=0.04)


def test_parallel_analysis_counts_clear_dimensions_in_any_row_order(make, rng):
    scores = deal_forms(make(correlation=0.3, people=4000).scores, 0.6, rng, 12)
    result = scorelab.parallel_analysis(scores, replications=20)
    shuffled = scorelab.parallel_analysis(scores.sample(frac=1, random_state=1), replications=20)
    assert result.dimensions == 3
    pd.testing.assert_frame_equal(result.to_frame(), shuffled.to_frame())


def test_no_factor_is_retained_from_noise(rng):
    noise = [pd.DataFrame(rng.random((300, 12)) < 0.4) for _ in range(40)]
    kept = [scorelab.parallel_analysis(scores, 40).dimensions for scores in noise]
    assert np.mean(np.array(kept) == 0) >= 0.85


def test_a_large_sample_is_drawn_smaller_without_moving_the_bar(rng, monkeypatch):
    scores = rng.random((20_000, 12)) < np.linspace(0.05, 0.9, 12)
    smaller = scorelab.parallel_analysis(scores, 150).random.mean(axis=0)
    monkeypatch.setattr(parallel, "ENOUGH_PEOPLE", 20_000)
    full = scorelab.parallel_analysis(scores, 150).random.mean(axis=0)
    # A quarter of the people, left unscaled, would double this range.
    assert np.ptp(smaller) == pytest.approx(np.ptp(full), rel=0.05)


def test_refusals(make, rng):
    scores = make().scores
    with pytest.raises(InputError, match="too sparse.*most used"):
        scorelab.parallel_analysis(deal_forms(scores, 0.1, rng, 20))
    with pytest.raises(InputError, match="polychoric or pearson"):
        scorelab.correlate(scores, "kendall")
    with pytest.raises(InputError, match="must be numbers"):
        scorelab.correlate(scores.assign(Q1="A"))


def test_each_column_gets_its_own_ridge_regression(make, rng):
    matrix = make().scores.corr().to_numpy()
    unknown = rng.random(matrix.shape) < 0.3
    predicted = correlations._regress(matrix, unknown, 0.05)
    for column, rows in enumerate(unknown):
        others = np.delete(matrix, column, axis=1)
        model = Ridge(0.05, fit_intercept=False).fit(others[~rows], matrix[~rows, column])
        assert predicted[column, rows] == pytest.approx(model.predict(others[rows]), abs=1e-3)
