import runpy
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ttest_ind

from scorelab import subscores
from scorelab.examples.simulation import school_effects
from scorelab.subscores.simulation import correlated_traits, deal_forms, simulate

VALIDATION = runpy.run_path(Path(__file__).parents[1] / "validation" / "subscores_shape.py")


def analyse(case):
    true = subscores.true_profiles(subscores.fit_split(case.data, case.partition))
    scores = subscores.score_people(case.data, case.trait, case.partition)
    means, tests, tukey = subscores.compare_scores(case.data, scores)
    return means, tests.merge(true.tests).iloc[0], tukey


def sampled(test, group, **design):
    items, background = test.items.assign(section=test.items["cluster"]), pd.DataFrame({"g": group})
    data = subscores.data_set(test.scores, items, background, **design)
    (partition,) = subscores.declared_partitions(data.items)
    return SimpleNamespace(data=data, trait=subscores.one_trait(data), partition=partition)


@pytest.mark.parametrize(
    ("name", "bends"),
    [
        ("equal gap: the same, 1 SD, 20,000 people", False),
        ("one trait: ordinary, guessing and passages", False),
        ("schools: 40 with skill effects", False),
        ("bend of 0.3 SD: on the 10 items of 30, 20 and 10", True),
    ],
)
def test_only_unequal_gaps_bend_though_all_these_fool_the_usual_test(name, bends):
    found = VALIDATION["study"](0, **VALIDATION["CONDITIONS"][name])
    assert found["usual test"] and not found["untested"] and found["bends"] == bends


def test_true_means_are_not_shrunk_by_unreliability(rng):
    group = np.arange(8000) % 2
    abilities = correlated_traits(8000, 2, 0.7, rng) + group[:, None]
    case = sampled(simulate(abilities, [30, 5], rng), group)
    true = subscores.true_profiles(subscores.fit_split(case.data, case.partition)).means
    upper = true.query("group == '1'")
    assert (np.abs(upper["mean"] - 0.5 / np.sqrt(1.25)) < 3 * upper["se"]).all()
    assert upper["se"].max() < 0.025 and analyse(case)[0]["mean"].iloc[-1] < 0.37


def test_weights_are_repeated_rows(make, rng):
    test, group = make(people=900), rng.choice(["a", "b", "c"], 900)
    weights = 1 + 2 * (test.scores["Q1"] > 0).to_numpy()
    rows = np.arange(900).repeat(weights)
    repeated = replace(test, scores=test.scores.iloc[rows].reset_index(drop=True))
    cases = sampled(test, group, weights=weights / 7), sampled(repeated, group[rows])
    (profiles, tests, tukey), expected = map(analyse, cases)
    for column in ("mean", "sd", "one_trait"):
        assert profiles[column].to_numpy() == pytest.approx(expected[0][column], abs=0.003)
    assert tests["pillai"] == pytest.approx(expected[1]["pillai"], rel=1e-4)
    assert tests["largest_bend"] == pytest.approx(expected[1]["largest_bend"], abs=0.003)
    assert tukey["difference"].to_numpy() == pytest.approx(expected[2]["difference"], abs=0.001)
    assert profiles["n"].sum() == 3 * 900


def test_one_person_a_cluster_changes_nothing(make, rng):
    test, group = make(people=400), rng.choice(["a", "b"], 400)
    alone, plain = (
        analyse(sampled(test, group, clusters=np.arange(400))),
        analyse(sampled(test, group)),
    )
    pd.testing.assert_frame_equal(alone[0], plain[0])
    pd.testing.assert_series_equal(alone[1], plain[1])
    pd.testing.assert_frame_equal(alone[2], plain[2])


def test_with_equal_schools_the_tests_are_those_of_the_schools_means(rng):
    school = np.arange(1200) % 24
    abilities = correlated_traits(1200, 2, 0.7, rng) + school_effects(school, 2, 0.5, rng)
    case = sampled(simulate(abilities, [8, 8], rng), school % 2, clusters=school)
    _, tests, tukey = analyse(case)
    means = (
        subscores.score_people(case.data, case.trait, case.partition).values.groupby(school).mean()
    )
    welch = ttest_ind(means[::2], means[1::2], equal_var=False).pvalue
    assert tukey["p"].to_numpy() == pytest.approx(welch, abs=1e-4)
    hotelling = subscores.manova(means, pd.Series(np.arange(24) % 2))
    assert tests["manova_p"] == pytest.approx(hotelling["manova_p"], abs=0.01)


def test_groups_in_too_few_schools_get_no_test(make):
    school = np.arange(600) % 10
    _, tests, tukey = analyse(sampled(make(people=600), school % 2, clusters=school))
    assert tests["obstacle"] == "too few clusters" and not tests["bends"]
    assert tests[["shape_p", "manova_p"]].isna().all() and tukey.empty


def test_a_model_based_subscore_follows_its_own_items(make, rng):
    test = make([10, 10, 5])
    test.scores.iloc[:, 20:] = 1 - test.scores.iloc[:, 20:]
    case = sampled(replace(test, scores=deal_forms(test.scores, 0.9, rng)), np.zeros(2000))
    scores = subscores.score_people(case.data, case.trait, case.partition)
    assert scores.method == "model-based"
    assert scores.values.iloc[:, 2].corr(test.scores.iloc[:, 20:].sum(axis=1)) > 0.9


def test_profiles_are_means_of_standardised_sums(make, prepare, rng):
    test, group = make(), rng.choice(["a", "b"], 2000)
    row = analyse(prepare(test.scores, test.items, group))[0].iloc[0]
    total = test.scores.iloc[:, :10].sum(axis=1).astype(float)
    own = ((total - total.mean()) / total.std())[group == "a"]
    assert [row["n"], row["mean"], row["sd"]] == pytest.approx([len(own), own.mean(), own.std()])
    assert row["high"] - row["mean"] == pytest.approx(1.96 * own.sem(), rel=0.01)


def test_the_one_trait_line_follows_a_bend_that_one_trait_made(rng, prepare):
    group = np.arange(20_000) % 2
    test = simulate(np.tile(rng.normal(group)[:, None], 2), [20, 4], rng, slope=[1.8, 0.7])
    upper = analyse(prepare(test.scores, test.items, group))[0].query("group == '1'")
    assert np.ptp(upper["mean"]) > 0.1
    assert upper["one_trait"].to_numpy() == pytest.approx(upper["mean"], abs=0.02)


@pytest.mark.parametrize("mixed", [0.2, 0])
def test_the_forms_that_a_group_took_do_not_bend_its_profile(rng, prepare, mixed):
    group = np.arange(10_000) % 2
    test = simulate(correlated_traits(10_000, 2, 0.7, rng), [20, 20], rng)
    easiest = test.scores.mean().groupby(test.items["cluster"]).rank(ascending=False).to_numpy()
    first = test.items["cluster"].to_numpy() == 0
    forms = np.array(
        [np.where(first, easiest <= 16, easiest > 8), np.where(first, easiest > 8, easiest <= 16)]
    )
    form = np.where(rng.random(10_000) < mixed, 1 - group, group)
    case = prepare(test.scores.where(forms[form]), test.items, group)
    case.data = replace(case.data, form_taken=form)
    profiles, tests, _ = analyse(case)
    assert profiles["mean"].abs().max() < 0.05
    assert tests["shape_p"] > 0.01 if mixed else tests["obstacle"] == "the groups share no form"


def test_identical_groups_do_not_differ(make, prepare):
    test = make(people=300)
    twice = pd.concat([test.scores] * 2, ignore_index=True)
    _, tests, tukey = analyse(prepare(twice, test.items, ["a"] * 300 + ["b"] * 300))
    assert [tests["pillai"], tests["manova_p"], tests["shape_p"]] == pytest.approx(
        [0, 1, 1], abs=1e-6
    )
    assert tukey["p"].to_numpy() == pytest.approx(1)


def test_a_tiny_group_is_counted_but_neither_shown_nor_tested(make, prepare):
    test = make(people=500)
    profiles, tests, tukey = analyse(prepare(test.scores, test.items, ["a", "b"] * 249 + ["c"] * 2))
    tiny = profiles[profiles["group"] == "c"]
    assert (tiny["n"] == 2).all()
    assert tiny[["mean", "sd", "low", "high", "one_trait"]].isna().all().all()
    assert [tests["groups"], tests["groups_left_out"], tests["n"]] == [2, 1, 488]
    assert len(tukey) == 3


def test_manova_ignores_a_repeated_score_and_needs_enough_people(rng):
    values, groups = pd.DataFrame(rng.normal(size=(40, 3))), pd.Series(np.arange(40) % 2)
    expected = subscores.manova(values, groups)
    assert subscores.manova(values.assign(again=values[0]), groups) == pytest.approx(expected)
    assert "manova_p" not in subscores.manova(values[:4], groups[:4])


def test_many_groups_on_many_clusters(make, prepare):
    test = make([5] * 8, 1, 3200)
    _, tests, tukey = analyse(prepare(test.scores, test.items, np.arange(3200) % 32))
    assert [tests["groups"], tests["groups_left_out"], tests["shape_df"]] == [30, 2, 29 * 7]
    assert tests["shape_p"] > 0.01
    assert len(tukey) == 8 * 30 * 29 / 2
