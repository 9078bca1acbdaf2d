import numpy as np
import pytest
from numpy.testing import assert_allclose

from scorelab.psychometrics.observed import smooth, smooth_joint

X, V = np.indices((37, 13))
POSSIBLE = (X >= V) & (X - V <= 24)


def sample(n, internal, seed=0):
    rng = np.random.default_rng(seed)
    chance = rng.beta(3, 3, n)
    anchor = rng.binomial(12, chance)
    total = anchor + rng.binomial(24, chance) if internal else rng.binomial(36, chance)
    counts = np.zeros(X.shape)
    np.add.at(counts, (total, anchor), 1)
    return counts


def poisson_regression(counts, columns):
    """The same model, fitted by statsmodels."""
    api = pytest.importorskip("statsmodels.api")
    fit = api.GLM(counts, np.column_stack(columns), family=api.families.Poisson()).fit()
    return fit.mu / counts.sum()


@pytest.mark.parametrize("degree", [2, 4, 6])
def test_one_score_matches_a_poisson_regression(degree):
    counts, x = sample(2000, internal=True).sum(axis=1), np.linspace(-1, 1, 37)
    expected = poisson_regression(counts, [x**k for k in range(degree + 1)])
    assert_allclose(smooth(counts, degree), expected, atol=1e-6)


@pytest.mark.parametrize("internal", [True, False])
def test_a_joint_table_matches_a_poisson_regression_on_its_possible_cells(internal):
    counts = sample(3000, internal)
    cells = POSSIBLE | (not internal)
    x, v = X[cells] / 18 - 1, V[cells] / 6 - 1
    columns = [x**k for k in range(7)] + [v**k for k in range(1, 7)]
    columns += [x * v, x**2 * v, x * v**2, x**2 * v**2]
    smoothed = smooth_joint(counts)
    assert_allclose(smoothed[cells], poisson_regression(counts[cells], columns), atol=1e-5)
    assert not smoothed[~cells].any()


def test_samples_of_thirty_keep_their_moments():
    counts = np.array([sample(30, seed % 2, seed) for seed in range(100)])
    smoothed = smooth_joint(counts)
    for i, j in [(0, 0), (1, 0), (6, 0), (0, 1), (0, 6), (1, 1), (2, 2)]:
        term = (X / 36) ** i * (V / 12) ** j
        assert_allclose(np.tensordot(smoothed, term), np.tensordot(counts / 30, term), atol=1e-5)


def test_a_short_test_is_still_smoothed():
    counts = np.array([10, 30, 5, 30, 10])
    expected = poisson_regression(counts, [np.arange(5.0) ** k for k in range(3)])
    assert_allclose(smooth(counts), expected, atol=1e-6)
