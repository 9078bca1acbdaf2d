import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from scorelab import subscores
from scorelab.examples.simulation import school_effects
from scorelab.psychometrics.checks import Check, Checks
from scorelab.subscores import Demands
from scorelab.subscores.simulation import correlated_traits, deal_forms, simulate

VALIDATION = runpy.run_path(Path(__file__).parents[1] / "validation" / "subscores_advice.py")


def folds_of(test, background=None, **design):
    items = test.items.assign(section=test.items["cluster"].map("S{}".format))
    return subscores.fold_sums(subscores.data_set(test.scores, items, background, **design))


def verdicts(advice, source="section"):
    return advice.recommendations.query("source == @source").set_index("cluster")


def r2(first, second):
    return np.corrcoef(first, second)[0, 1] ** 2


@pytest.mark.parametrize(
    "name",
    [
        "one trait: time limit, zeros already scored",
        "one trait: undeclared passages of 5",
        "equal gap: 80 schools with item effects",
        "real: sections of 8 at .7",
        "real: 80 schools differ by skill, SD 0.3",
    ],
)
def test_artefacts_are_refused_and_real_skills_found(name):
    found = VALIDATION["study"](0, **VALIDATION["CONDITIONS"][name])
    assert not found["wrong"] and found["all found"] != name.startswith("one trait")


def test_the_value_for_people_is_what_scores_really_predict(rng):
    abilities = correlated_traits(10_000, 3, 0.75, rng)
    test = simulate(abilities, [20, 10, 6], rng)
    split = subscores.advise(folds_of(test)).splits["section"]
    augmented = split.fitted.model.score(test.scores)
    total = subscores.one_trait(split.fitted.data).ability
    for k, row in split.for_people.iterrows():
        true = abilities[:, k]
        assert row["reliability"] == pytest.approx(r2(true, split.fitted.fit.mean[k]), abs=0.02)
        assert row["prmse_total"] == pytest.approx(r2(true, total), abs=0.025)
        assert row["prmse_augmented"] == pytest.approx(r2(true, augmented[f"S{k}"]), abs=0.015)
    assert list(split.verdicts["recommendation"][::2]) == [
        "report to individuals",
        "report augmented",
    ]


def test_the_value_for_groups_is_what_their_means_really_predict(rng):
    school = np.arange(300).repeat(40)
    between = correlated_traits(300, 2, 0.6, rng) * 0.4
    abilities = between[school] + correlated_traits(12_000, 2, 0.9, rng) * 0.9
    test = simulate(abilities, [8, 24], rng, advantage=school_effects(school, 32, 0.3, rng))
    row = subscores.advise(folds_of(test, clusters=school)).splits["section"].for_groups.iloc[0]
    means = test.scores.groupby(school).mean()
    own, total = (r2(between[:, 0], means.iloc[:, :end].sum(axis=1)) for end in (8, 32))
    assert [row["basis"], row["groups"], row["typical_size"]] == ["sampled clusters", 300, 40]
    assert row["reliability"] == pytest.approx(own, abs=0.05)
    assert 0 < row["gain_low"] < own - total < row["gain_high"]


@pytest.mark.parametrize(
    ("bend", "expected"), [(0, "do not report"), (0.5, "report for groups only")]
)
def test_a_weak_subscore_goes_to_groups_only_if_they_differ_on_it(rng, bend, expected):
    group = np.arange(4000) % 2
    abilities = correlated_traits(4000, 3, 0.4, rng) + np.outer(group, [0.5, 0.5, 0.5 - bend])
    test = simulate(abilities, [15, 15, 5], rng, slope=[1.3, 1.3, 0.9])
    row = verdicts(subscores.advise(folds_of(test, pd.DataFrame({"g": group})))).loc["S2"]
    assert row["recommendation"] == expected and row["chosen"] == bool(bend)
    assert "more items on each form" in row["needed"]


def test_the_programme_sets_the_reliability_and_the_length(make):
    folds = folds_of(make([14, 14, 6], 0.5))
    chosen = [
        list(verdicts(subscores.advise(folds, demands=demands))["chosen"])
        for demands in (Demands(0.5), Demands(0.5, items=8), Demands(0.95))
    ]
    assert chosen == [[True] * 3, [True, True, False], [False] * 3]


@pytest.mark.parametrize("size", [3, 12])
def test_parts_that_are_too_short_or_alike_are_joined(rng, size):
    abilities = correlated_traits(3000, 2, 0.5, rng)[:, [0, 1, 0, 1, 0, 1]]
    advice = subscores.advise(folds_of(simulate(abilities, [size] * 6, rng, slope=1.8)))
    assert advice.source == "merged" and not verdicts(advice)["chosen"].any()
    assert set(advice.subscores) == {"S0 + S2 + S4", "S1 + S3 + S5"}
    assert advice.subscores.index.is_unique and len(advice.subscores) == 6 * size


def test_a_cluster_that_equals_a_section_is_that_section(make):
    folds = folds_of(make([12, 12]))
    clusters = subscores.Partition(
        "cluster", folds.data.items.index, np.repeat([1, 0], 12), ("C1", "C2")
    )
    table = subscores.advise(folds, clusters).recommendations
    assert list(table["same_as"]) == ["section S1", "section S0", "", ""]
    assert list(table["chosen"]) == [False, False, True, True]


def test_unnamed_clusters_that_could_be_formats_are_left_open(make):
    test = make([14, 14], 0.88, 8000)
    data = subscores.data_set(test.scores.iloc[:, np.arange(28).reshape(2, 14).T.ravel()])
    clusters = subscores.Partition("cluster", data.items.index, np.arange(28) % 2, ("C1", "C2"))
    table = subscores.advise(subscores.fold_sums(data), clusters).recommendations
    assert (table["recommendation"] == "cannot tell").all()
    assert table["needed"].str.contains("items table").all()
    assert subscores.advise(folds_of(test)).source == "section"


def test_a_small_sample_cannot_tell_and_says_how_many_would(make):
    table = verdicts(subscores.advise(folds_of(make([12] * 3, 0.85, 150))))
    undecided = table[table["recommendation"] == "cannot tell"]
    assert len(undecided) and undecided["needed"].str.contains("people").all()


def test_a_failed_check_or_few_schools_withhold_the_verdicts(make):
    test = make(people=1000)
    failed = Checks([Check("wrong keys", "failed", "")])
    for advice, cause in [
        (subscores.advise(folds_of(test), checks=failed), "wrong keys"),
        (subscores.advise(folds_of(test, clusters=np.arange(1000) % 5)), "Too few clusters"),
    ]:
        table = advice.recommendations
        assert advice.source is None and (table["recommendation"] == "cannot tell").all()
        assert table["reason"].str.contains(cause).all()


def test_subscores_are_judged_with_the_items_that_the_pool_leaves_out(make, rng):
    test = make([30, 30], 0.6, 6000)
    whole = folds_of(replace(test, scores=deal_forms(test.scores, 0.5, rng, 30))).data
    whole = replace(whole, items=whole.items.assign(section=None))
    left_out = pd.Series("cut", whole.items.index[np.arange(60) % 3 > 0])
    pool = replace(whole.without(left_out), uncut=whole)
    clusters = subscores.Partition("cluster", pool.items.index, np.repeat([0, 1], 10), ("A", "B"))
    advice = subscores.advise(subscores.fold_sums(pool), clusters)
    assert advice.recommendations["items_taken"].to_numpy() == pytest.approx(15, abs=1.5)
    assert list(advice.subscores) == ["A"] * 30 + ["B"] * 30
