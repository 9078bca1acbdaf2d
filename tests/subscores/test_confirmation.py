import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from scorelab import subscores
from scorelab.subscores.simulation import deal_forms

VALIDATION = runpy.run_path(Path(__file__).parents[1] / "validation" / "subscores_structure.py")
CONDITIONS = VALIDATION["CONDITIONS"]


def rates(name, studies):
    runs = [VALIDATION["study"](seed, **CONDITIONS[name]) for seed in range(studies)]
    return pd.DataFrame(runs).mean()


@pytest.mark.parametrize("name", [name for name in CONDITIONS if name.startswith("one trait")])
def test_one_trait_is_not_confirmed(name):
    found = rates(name, 2)
    assert found["confirmed"] == found["declared confirmed"] == 0


def test_clusters_correlated_at_point_8_are_confirmed():
    assert rates("3 clusters at .8: slope 1.3, 2,000 people", 5)["confirmed"] == 1


def test_no_structure_is_told_from_too_few_people():
    assert rates("one trait: logistic items", 3)["no structure"] == 1
    assert rates("6 clusters at .8: slope 0.9, 440 people", 3)["too few"] == 1


def test_the_standard_error_matches_the_spread_even_with_passages(make, prepare):
    tests = (make([12, 12], 1, 500, passages=[4] * 6, passage_sd=1) for _ in range(60))
    cases = (prepare(test.scores, test.items) for test in tests)
    contrasts = [subscores.declared_contrast(case.folds, case.partition.codes) for case in cases]
    z = np.array([contrast.value / contrast.se for contrast in contrasts])
    assert abs(z.mean()) < 0.4
    assert 0.75 < z.std() < 1.25


def test_undeclared_passages_are_suspected_even_when_joined(make, prepare):
    test = make([8] * 4, 1, 4000, passages=[8] * 4, passage_sd=0.9)
    case = prepare(
        test.scores, test.items.assign(passage=None, cluster=[0] * 8 + [1] * 8 + [0] * 8 + [2] * 8)
    )
    verdicts = subscores.distinctness(case.folds, case.partition, subscores.confirm(case.folds))
    assert verdicts["possibly_one_passage"].all()


def test_long_or_scattered_clusters_are_not_suspected(make, prepare, rng):
    test = make([12, 6, 6])
    order = [*range(12), *np.arange(12, 24).reshape(2, 6).T.ravel()]
    case = prepare(test.scores.iloc[:, order], test.items)
    verdicts = subscores.distinctness(case.folds, case.partition, subscores.confirm(case.folds))
    assert verdicts["distinct"].all()
    assert not verdicts["possibly_one_passage"].any()


@pytest.mark.parametrize("declared", [False, True])
def test_clusters_that_follow_blocks_are_suspected_unless_declared(make, prepare, declared):
    test = make([12] * 4, 0.6, 6000)
    pairs = np.array([(0, 1), (0, 2), (0, 3), (1, 2), (1, 3), (2, 3)])[np.arange(6000) % 6]
    given = (test.items["cluster"].to_numpy() == pairs[:, :, None]).any(axis=1)
    case = prepare(
        test.scores.where(given), test.items if declared else test.items.assign(cluster=0)
    )
    codes = test.items["cluster"].to_numpy()
    found = subscores.Partition("cluster", test.items.index, codes, tuple("abcd"))
    verdicts = subscores.distinctness(case.folds, found, subscores.confirm(case.folds))
    assert list(verdicts["possibly_position"]) == [not declared] * 4


@pytest.mark.parametrize(("correlation", "low", "high"), [(0.6, 0.9, 1), (1, 0, 0.7)])
def test_only_real_clusters_are_stable(make, prepare, rng, correlation, low, high):
    test = make(correlation=correlation, people=4000)
    case = prepare(deal_forms(test.scores, 0.7, rng, 8), test.items)
    stability = subscores.bootstrap_stability(case.folds, case.partition)
    assert stability.clusters.between(low, high).all()
    assert stability.items.sum(axis=1).to_numpy() == pytest.approx(1)


@pytest.mark.parametrize("forms", [2, 4, 30])
def test_skills_that_cut_across_blocks_are_not_suspected(make, prepare, rng, forms):
    test = make([36, 12], 0.6, 3000)
    scores = deal_forms(test.scores, 0.7, rng, forms).dropna(axis=1, how="all")
    case = prepare(scores, test.items.assign(cluster=0))
    codes = test.items["cluster"][scores.columns].to_numpy()
    found = subscores.Partition("cluster", scores.columns, codes, tuple("ab"))
    verdicts = subscores.distinctness(case.folds, found, subscores.confirm(case.folds))
    assert not verdicts["possibly_position"].any()
