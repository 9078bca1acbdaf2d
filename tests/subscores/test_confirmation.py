import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

from scorelab import subscores
from scorelab.examples.simulation import run_out_of_time
from scorelab.subscores.simulation import correlated_traits, deal_forms, simulate

VALIDATION = runpy.run_path(Path(__file__).parents[1] / "validation" / "subscores_structure.py")
CONDITIONS = VALIDATION["CONDITIONS"]


def rates(name, studies):
    runs = [VALIDATION["study"](seed, **CONDITIONS[name]) for seed in range(studies)]
    return pd.DataFrame(runs).mean()


def sections(data):
    return subscores.declared_partitions(data.items)[0]


@pytest.mark.parametrize("name", VALIDATION["ONE_TRAIT"])
def test_one_trait_is_not_confirmed(name):
    found = rates(f"one trait: {name}", 1)
    assert found["confirmed"] == found["sections confirmed"] == 0


def test_six_clusters_of_weak_items_are_found():
    found = rates("6 clusters at .8: slope 0.9, 2,000 people", 3)
    assert found["confirmed"] == 1
    assert found["agreement"] > 0.75


@pytest.mark.parametrize(
    ("name", "artefact"),
    [
        ("time limit, zeros", "time limit"),
        ("time limit, rapid guessing", "time limit"),
        ("undeclared passages of 5", "passages"),
        ("a copied item among 20", "item pair"),
        ("a band of easy items, and 0.6% scoring zero", "difficulty"),
    ],
)
def test_a_look_alike_is_named_and_gives_no_skill(name, artefact):
    data = VALIDATION["simulated"](0, **VALIDATION["LOOKALIKES"][name])
    folds = subscores.fold_sums(data)
    contrast = subscores.declared_contrast(folds, sections(data).codes)
    assert (contrast.artefact, contrast.confirmed) == (artefact, False)
    table = subscores.distinctness(folds, sections(data))
    assert (table["distinct"] == "no").all() and artefact in set(table["artefact"])
    assert rates(f"one trait: {name}", 1)["a cluster is a skill"] == 0


@pytest.mark.parametrize("name", [name for name in CONDITIONS if name.startswith("sections")])
def test_real_sections_are_skills_though_adjacent(name):
    data = VALIDATION["simulated"](0, **CONDITIONS[name])
    table = subscores.distinctness(subscores.fold_sums(data), sections(data))
    assert (table["distinct"] == "yes").all()
    assert (table["reason"] == "").all()


def test_a_time_limit_takes_only_the_part_that_it_makes(rng):
    abilities = correlated_traits(4000, 2, 0.6, rng)[:, [0, 1, 0, 1]]
    abilities[:, 2:] = abilities[:, :2].mean(axis=1, keepdims=True)
    test = simulate(abilities, [12] * 4, rng)
    scores = run_out_of_time(test.scores.to_numpy(), 0.2, rng)[0]
    data = subscores.data_set(scores, pd.DataFrame({"section": np.arange(48) // 12}))
    table = subscores.distinctness(subscores.fold_sums(data), sections(data))
    assert list((table["distinct"] == "yes")[[0, 1, 3]]) == [True, True, False]
    assert table["artefact"][3] == "time limit"


def test_sections_that_are_timed_one_by_one_give_no_cluster_of_last_items(make, rng):
    scores, slow = make([20] * 3, 1, 4000).scores.to_numpy(), rng.random((4000, 1, 1)) < 0.2
    unreached = slow & (np.arange(20) >= rng.integers(13, 20, (4000, 3, 1)))
    items = pd.DataFrame({"section": np.arange(60) // 20})
    data = subscores.data_set(scores * ~unreached.reshape(4000, 60), items)
    assert subscores.confirm(data).contrast.verdict == "explained by a time limit"


def test_a_part_too_small_to_judge_is_undecided(make):
    test = make([15, 15, 3], 0.5, 300, slope=[1.5, 1.5, 0.5])
    data = subscores.data_set(test.scores, pd.DataFrame({"section": test.items["cluster"]}))
    table = subscores.distinctness(subscores.fold_sums(data), sections(data))
    assert list(table["distinct"]) == ["yes", "yes", "cannot tell"]


def test_the_parts_of_one_plain_trait_are_blamed_on_nothing(make):
    folds = subscores.fold_sums(make(correlation=1, people=3000).scores)
    found = subscores.Partition(
        "cluster", folds.data.items.index, np.arange(30) // 6, tuple("abcde")
    )
    table = subscores.distinctness(folds, found)
    assert set(table["artefact"]) == {""}
    assert set(table["reason"]) == {"Its items do not stand apart from the rest of the test."}


def test_only_the_items_table_says_what_is_adjacent(make, rng):
    test = make([20, 20], 1, 4000, passages=[5] * 8)
    items, shuffled = test.items[["cluster"]].set_axis(["section"], axis=1), rng.permutation(40)

    def verdict(scores, items, **options):
        data = subscores.data_set(scores, items, **options)
        return subscores.declared_contrast(subscores.fold_sums(data), sections(data).codes).verdict

    placed = items.assign(position=np.arange(40)).iloc[shuffled]
    assert verdict(test.scores.iloc[:, shuffled], items) == "explained by adjacent items"
    assert verdict(test.scores, placed) == "explained by adjacent items"
    assert verdict(test.scores, items.iloc[shuffled]) == "confirmed"
    assert verdict(test.scores, items, no_passages=True) == "confirmed"


@pytest.mark.parametrize("said", ["nothing", "sections", "no passages"])
def test_a_short_run_that_was_found_may_be_a_passage_unless_the_study_says(make, said):
    test = make([8] * 3)
    items = pd.DataFrame({"section": test.items["cluster"] * (said == "sections")})
    data = subscores.data_set(test.scores, items, no_passages=said == "no passages")
    found = subscores.Partition("cluster", items.index, np.arange(24) // 8, tuple("abc"))
    table = subscores.distinctness(subscores.fold_sums(data), found)
    assert (
        list(table["possibly_one_passage"])
        == list(table["distinct"] != "yes")
        == [said == "nothing"] * 3
    )


@pytest.mark.parametrize("sizes", [(10, 10), (8, 8, 8)])
def test_turning_a_whole_scale_round_changes_nothing(make, sizes):
    test = make(sizes, 0.5)
    turned = test.scores.copy()
    turned.iloc[:, : sizes[0]] = 1 - turned.iloc[:, : sizes[0]]
    plain, other = (subscores.fold_sums(scores) for scores in (test.scores, turned))
    assert np.allclose(plain.to_frame(), other.to_frame(), atol=0.01, equal_nan=True)
    tree = subscores.grow_tree(subscores.factor(subscores.correlate(turned), len(sizes)))
    clusters = subscores.find_clusters(tree, other, subscores.confirm(other))
    assert clusters.codes.min() == 0
    assert adjusted_rand_score(clusters.codes, test.items["cluster"]) == 1


def test_the_bar_falls_as_far_as_unequal_parts_lower_the_contrast(make):
    equal, unequal = (make(sizes, 0.8, 8000, difficulty_sd=0.3) for sizes in ([20, 20], [30, 10]))
    first, second = (
        subscores.declared_contrast(subscores.fold_sums(test.scores), test.items["cluster"])
        for test in (equal, unequal)
    )
    assert second.value < 0.8 * first.value
    assert second.value / second.needed == pytest.approx(first.value / first.needed, rel=0.25)


def test_no_structure_is_told_from_too_few_people():
    assert rates("one trait: logistic items", 3)["no structure"] == 1
    assert rates("one trait: 440 people, 60 items", 2)["too few"] == 1


def test_the_standard_error_matches_the_spread_even_with_passages(make, prepare):
    tests = (make([12, 12], 1, 500, passages=[4] * 6, passage_sd=1) for _ in range(40))
    cases = (prepare(test.scores, test.items) for test in tests)
    contrasts = [subscores.declared_contrast(case.folds, case.partition.codes) for case in cases]
    z = np.array([contrast.value / contrast.se for contrast in contrasts])
    assert abs(z.mean()) < 0.4
    assert 0.75 < z.std() < 1.25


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
    assert stability.items.between(0, 1).all() and (stability.items.mean() > 0.9) == (low > 0)


@pytest.mark.parametrize("forms", [2, 4, 30])
def test_skills_that_cut_across_blocks_are_not_suspected(make, prepare, rng, forms):
    test = make([36, 12], 0.6, 3000)
    scores = deal_forms(test.scores, 0.7, rng, forms).dropna(axis=1, how="all")
    case = prepare(scores, test.items.assign(cluster=0))
    codes = test.items["cluster"][scores.columns].to_numpy()
    found = subscores.Partition("cluster", scores.columns, codes, tuple("ab"))
    verdicts = subscores.distinctness(case.folds, found, subscores.confirm(case.folds))
    assert not verdicts["possibly_position"].any()
