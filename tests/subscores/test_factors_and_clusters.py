import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

from scorelab import subscores
from scorelab.subscores.simulation import correlated_traits, deal_forms, simulate
from scorelab.subscores.structure.factors import Solution

LOADINGS = np.kron(np.eye(3), np.array([[0.8], [0.7], [0.6], [0.5]])) * [1, 0.9, 0.8]
PHI = np.array([[1, 0.5, 0.3], [0.5, 1, 0.4], [0.3, 0.4, 1]])
COMMON = LOADINGS @ PHI @ LOADINGS.T
MATRIX = pd.DataFrame(np.where(np.eye(12), 1, COMMON))


@pytest.mark.parametrize("rotation", ["geomin", "oblimin", "promax", "varimax"])
def test_rotation_keeps_the_common_part(rotation):
    solution = subscores.factor(MATRIX, 3, rotation)
    fitted = solution.loadings @ solution.phi @ solution.loadings.T
    assert fitted.to_numpy() == pytest.approx(COMMON, abs=1e-4)
    assert np.diag(solution.phi) == pytest.approx(1)
    assert solution.residual_variance.to_numpy() == pytest.approx(1 - np.diag(COMMON), abs=1e-4)
    assert solution.converged


def test_simple_structure_is_recovered_in_a_fixed_order():
    solution = subscores.factor(MATRIX.iloc[::-1, ::-1], 3, "oblimin")
    assert solution.loadings.sort_index().to_numpy() == pytest.approx(LOADINGS, abs=1e-3)
    assert solution.phi.to_numpy() == pytest.approx(PHI, abs=1e-3)


def test_a_heywood_case_is_held_and_named():
    matrix = pd.DataFrame([[1, 0.8, 0.8], [0.8, 1, 0.5], [0.8, 0.5, 1]], list("abc"), list("abc"))
    solution = subscores.factor(matrix, 1)
    assert list(solution.heywood) == ["a"]
    assert solution.residual_variance.min() > 0


def test_angles_with_and_without_the_factor_correlations():
    tree = subscores.grow_tree(Solution(pd.DataFrame(LOADINGS), pd.DataFrame(PHI), 0, True))
    assert tree.angles.iloc[0, [1, 4]].to_numpy() == pytest.approx([0, 90], abs=1e-4)
    assert subscores.angles(tree.solution.loadings, tree.solution.phi).iloc[0, 4] == pytest.approx(
        60
    )
    assert list(tree.codes) == [0] * 4 + [1] * 4 + [2] * 4


def test_empty_and_reversed_items_are_set_aside():
    loadings = pd.DataFrame([*LOADINGS, [0.05, -0.03, 0.02], [0, -0.6, 0]])
    tree = subscores.grow_tree(Solution(loadings, pd.DataFrame(PHI), 0, True), clusters=2)
    assert list(np.flatnonzero(tree.codes < 0)) == [12, 13]
    assert tree.codes.max() == 1


def test_a_composite_is_the_first_singular_vector_of_its_loadings(rng):
    loadings = pd.DataFrame(LOADINGS + rng.normal(0, 0.1, LOADINGS.shape))
    clusters = subscores.Partition("cluster", loadings.index, np.arange(12) // 4, ("a", "b", "c"))
    result = subscores.reference_composites(
        Solution(loadings, pd.DataFrame(PHI), 0, True), clusters
    )
    expected = np.linalg.svd(loadings[4:8])[2][0]
    assert result.cosines.loc["b"].to_numpy() == pytest.approx(expected * np.sign(expected[1]))


def test_a_sparse_pool_is_recovered_and_projected(rng, prepare):
    abilities = correlated_traits(12_000, 4, 0.7, rng)
    test = simulate(abilities, [10] * 4, rng)
    case = prepare(deal_forms(test.scores, 0.4, rng, 25), test.items)
    confirmation, correlations = (
        subscores.confirm(case.folds),
        subscores.correlation_matrix(case.data),
    )
    solution = subscores.factor(correlations.matrix, confirmation.clusters)
    clusters = subscores.find_clusters(subscores.grow_tree(solution), case.folds, confirmation)
    assert adjusted_rand_score(clusters.codes, test.items["cluster"]) == 1
    composites = subscores.reference_composites(solution, case.partition)
    projected = subscores.project(case.data, correlations, solution, composites)
    agreement = np.corrcoef(projected.T, abilities.T)[:4, 4:]
    assert list(agreement.argmax(axis=1)) == [0, 1, 2, 3]
    assert np.diag(agreement).min() > 0.7


def test_rasch_items_fit_and_a_noise_item_does_not(rng):
    ability, difficulty = rng.normal(size=(4000, 1)), np.linspace(-1.5, 1.5, 20)
    scores = pd.DataFrame(rng.logistic(size=(4000, 20)) < 1.5 * ability - difficulty).astype(float)
    fit = subscores.item_fit(subscores.data_set(deal_forms(scores, 0.5, rng, 10))).items
    assert fit["infit"].to_numpy() == pytest.approx(1, abs=0.07)
    assert fit["difficulty"].to_numpy() == pytest.approx(difficulty, abs=0.25)
    scores[0] = rng.integers(2, size=4000)
    assert list(np.flatnonzero(~subscores.item_fit(subscores.data_set(scores)).items["fits"])) == [
        0
    ]


@pytest.mark.parametrize(("correlation", "slope"), [(0, 1.3), (0.5, 2)])
def test_a_skill_that_stands_far_apart_is_not_split_by_difficulty(
    make, prepare, correlation, slope
):
    test = make([20, 20], correlation, 10_000, slope=slope)
    case = prepare(test.scores, test.items)
    confirmation = subscores.confirm(case.folds)
    tree = subscores.grow_tree(subscores.factor(subscores.correlate(case.data), 4))
    clusters = subscores.find_clusters(tree, case.folds, confirmation)
    assert confirmation.clusters == 2
    assert adjusted_rand_score(clusters.codes, test.items["cluster"]) == 1
    assert subscores.bootstrap_stability(case.folds, clusters).clusters.min() > 0.95
