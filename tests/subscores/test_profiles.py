import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from scorelab import subscores
from scorelab.subscores.simulation import correlated_traits, simulate

VALIDATION = runpy.run_path(Path(__file__).parents[1] / "validation" / "subscores_shape.py")


def analyse(case):
    scores = subscores.score_people(case.data, case.trait, case.partition)
    return (
        subscores.group_profiles(case.data, scores),
        subscores.profile_tests(case.data, case.trait, case.partition, scores).iloc[0],
        subscores.tukey_tests(case.data, scores),
    )


def rejections(name, studies):
    runs = [VALIDATION["study"](seed, **VALIDATION["CONDITIONS"][name]) for seed in range(studies)]
    return pd.DataFrame(runs).mean()


def test_one_trait_fools_the_usual_test_but_not_the_test_of_shape():
    found = rejections("one trait, 1,000 a group, unequal difficulty", 12)
    assert found["usual test"] == 1
    assert found["shape_p < .05"] <= 0.25


def test_passages_and_guessing_do_not_bend_profiles(rng, prepare):
    group = np.arange(40_000) % 2
    abilities = np.tile(rng.normal(group - 0.5)[:, None], 2)
    test = simulate(abilities, [20, 20], rng, passages=[10, 10], guessing=0.2, passage_sd=1)
    tests = analyse(prepare(test.scores, test.items, group))[1]
    assert tests["shape_p"] > 0.01
    assert tests["largest_bend"] < 0.01


def test_a_bend_is_found():
    assert rejections("0.3 SD bend in 16 items of reliability .79, 1,000 a group", 3).iloc[0] == 1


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
    profiles, tests, _ = analyse(prepare(test.scores.where(forms[form]), test.items, group))
    assert profiles["mean"].abs().max() < 0.05
    assert tests["shape_p"] > 0.01 if mixed else np.isnan(tests["shape_p"])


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
