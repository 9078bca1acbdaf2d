import json
import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from scorelab import InputError, subscores
from scorelab.data import settings_from
from scorelab.data.candidates import MODEL_FILE
from scorelab.examples.simulation import partial_credit, respond, school_effects
from scorelab.run.scores import score_file
from scorelab.subscores import Demands
from scorelab.subscores.scoring import model_text
from scorelab.subscores.simulation import correlated_traits, deal_forms, simulate
from scorelab.subscores.structure.clusters import Clusters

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
    test = simulate(abilities, [20, 10, 6], rng, slope=[1.3, 1.3, 1.6], points=2)
    split = subscores.advise(folds_of(test)).splits["section"]
    own, augmented = (split.fitted.model.score(test.scores, borrow) for borrow in (False, True))
    for k, row in split.for_people.iterrows():
        true, total = test.true_subscores[:, k], test.scores.sum(axis=1)
        assert row["reliability"] == pytest.approx(r2(abilities[:, k], own[f"S{k}"]), abs=0.025)
        assert row["prmse_total"] == pytest.approx(r2(true, total), abs=0.02)
        best = r2(abilities[:, k], augmented[f"S{k}"])
        assert row["prmse_augmented"] == pytest.approx(best, abs=0.02)


def test_the_first_score_that_passes_is_the_advice(make):
    table = verdicts(subscores.advise(folds_of(make([20, 10, 6], 0.75, 6000))))
    assert list(table["recommendation"][::2]) == ["report to individuals", "report augmented"]
    assert (table[["is_skill", "is_reliable", "beats_total"]] == "yes").all(axis=None)


def test_dependent_items_earn_a_section_nothing_though_they_pass_haberman(make, run):
    test = make([8, 20], 1, 3000, passages=[4], passage_sd=2.5)
    items = pd.DataFrame({"item": test.items.index, "section": test.items["cluster"].to_numpy()})
    result = run(test.scores, items, passages="none")
    row = result.table("recommendations").query("source == 'section'").iloc[0]
    assert row["recommendation"] == "do not report" and row["adds_value"]
    assert "dependent items" in row["disagreement"] and row["disagreement"] in result.findings
    assert result.findings.startswith("No subscore is worth") and "Q1 with Q2" in result.findings
    found = result.table("dependent_items").query("source == 'section'")
    assert set(found["item"]) | set(found["other_item"]) == {"Q1", "Q2", "Q3", "Q4"}


def test_the_bifactor_indices_are_those_of_the_true_loadings(rng):
    general, own = rng.uniform(0.4, 0.7, 18), np.repeat([0.2, 0.4, 0.5], 6)
    factors, part = rng.normal(size=(20_000, 4)), np.arange(18) // 6
    noise = rng.normal(size=(20_000, 18)) * np.sqrt(1 - general**2 - own**2)
    normal = factors[:, [3]] * general + factors[:, part] * own + noise
    data = subscores.data_set(np.digitize(normal, [-0.5, 0.7]), pd.DataFrame({"section": part}))
    fit, parts = subscores.compare_models(data, *subscores.declared_partitions(data.items))
    assert list(fit["model"]) == ["one skill", "correlated skills", "bifactor"]
    assert fit["rmsr"].is_monotonic_decreasing and fit["rmsr"].iloc[2] < 0.01
    assert fit["ecv"].iloc[2] == pytest.approx(
        general @ general / (general @ general + own @ own), abs=0.02
    )
    omega = general.sum() ** 2 / normal.sum(axis=1).var()
    assert fit["omega_hierarchical"].iloc[2] == pytest.approx(omega, abs=0.02)
    specific = [
        own[part == k].sum() ** 2 / normal[:, part == k].sum(axis=1).var() for k in range(3)
    ]
    assert parts["omega_hierarchical"].to_numpy() == pytest.approx(specific, abs=0.02)


def rated_tasks(abilities, rng, count, steps):
    thresholds = np.tile(np.linspace(-2, 2, steps), (count, 1))
    return respond(partial_credit(np.full(count, 4 / steps**0.5), thresholds), abilities, rng)


def test_a_task_on_two_rows_counts_toward_both_sections(rng, run, tmp_path):
    abilities = correlated_traits(2000, 2, 0.6, rng)
    test = simulate(abilities, [14, 14], rng)
    table = test.scores.copy()
    table[["T1", "T2"]] = rated_tasks(abilities.mean(axis=1), rng, 2, 4)
    names = [*test.scores, "T1", "T1", "T2", "T2"]
    items = pd.DataFrame({"item": names, "section": [*"A" * 14, *"B" * 14, *"ABAB"]})
    result = run(table, items)
    assert result.findings.startswith("Both sections earn")
    declared = result.table("skill_correlations").query("source == 'section'")
    assert declared["correlation"].item() == pytest.approx(0.6, abs=0.05)
    assert list(result.table("added_value_declared")["items"]) == [16, 16]
    (tmp_path / MODEL_FILE).write_text(result.names["advice"].files()[MODEL_FILE])
    scores = score_file(tmp_path, table)[0]
    assert list(scores["B_raw"]) == list(table.iloc[:, 14:].sum(axis=1))
    assert list(scores["total"]) == list(table.sum(axis=1))


@pytest.mark.parametrize("receptive", [[0, 1], [0, 0]])
@pytest.mark.parametrize("order", [slice(None), slice(None, None, -1)])
def test_rated_tasks_that_come_last_are_no_time_limit(rng, order, receptive):
    abilities = correlated_traits(3000, 4, 0.72, rng)
    scores = simulate(abilities[:, receptive], [25, 25], rng).scores
    scores[["W1", "W2"]] = rated_tasks(abilities[:, 2], rng, 2, 15)
    scores[["S1", "S2", "S3", "S4"]] = rated_tasks(abilities[:, 3], rng, 4, 4)
    items = pd.DataFrame({"section": [*"R" * 25, *"L" * 25, *"P" * 6]}, scores.columns)
    folds = subscores.fold_sums(subscores.data_set(scores, items[order]))
    assert verdicts(subscores.advise(folds)).loc["P", "chosen"]
    assert subscores.declared_contrast(folds, items["section"]).confirmed


def test_section_totals_give_habermans_formula(rng):
    true = correlated_traits(20_000, 3, 0.7, rng) * [4, 3, 1]
    error_sd = np.array([1.2, 1.5, 1.3])
    totals = pd.DataFrame(true + rng.normal(size=true.shape) * error_sd, columns=list("ABC"))
    reliability = pd.Series(true.var(axis=0) / totals.var().to_numpy(), totals.columns)
    keys = {"responses": totals, "section_scores": reliability.to_dict()}
    sample = subscores.read(settings_from("subscore_structure", keys))
    advice = subscores.advise_from_totals(sample)
    value, table = advice.for_people, advice.verdicts
    expected = [r2(true[:, k], totals.sum(axis=1)) for k in range(3)]
    assert value["prmse_total"].to_numpy() == pytest.approx(expected, abs=0.02)
    assert list(table["recommendation"][::2]) == ["report to individuals", "do not report"]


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
    advice = subscores.advise(folds_of(test, pd.DataFrame({"g": group})))
    row = verdicts(advice).loc["S2"]
    keys = {"responses": test.scores, "items": advice.data.items["section"].reset_index()}
    responses = subscores.read(settings_from("subscore_structure", keys))
    assert json.loads(model_text(advice, responses))["chosen"] == ["S0", "S1"]  # never S2
    assert ("skill_means.csv" in advice.findings()[0].step.text) == bool(bend)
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
def test_the_advice_says_which_short_or_alike_parts_to_join(rng, size):
    abilities = correlated_traits(3000, 2, 0.5, rng)[:, [0, 1, 0, 1, 0, 1]]
    advice = subscores.advise(folds_of(simulate(abilities, [size] * 6, rng, slope=1.8)))
    assert advice.source is None
    assert list(verdicts(advice)["join"]) == ["S0 + S2 + S4", "S1 + S3 + S5"] * 3
    assert "one section for S0 + S2 + S4 in the items table" in advice.findings()[0].step.text


def with_clusters(data, codes):
    """The advice, as if the search had found these clusters."""
    folds, names = subscores.fold_sums(data), ("C1", "C2")
    found = Clusters(
        "cluster", data.items.index, codes, names, data, None, subscores.confirm(folds)
    )
    return subscores.advise(folds, subscores.fit_splits(found))


def test_a_cluster_that_equals_a_section_is_that_section(make):
    table = with_clusters(folds_of(make([12, 12])).data, np.repeat([1, 0], 12)).recommendations
    assert list(table["same_as"]) == ["", "", "section S1", "section S0"]
    assert list(table["chosen"]) == [True, True, False, False]


@pytest.mark.parametrize("correlation", [0.6, 0.88])
def test_clusters_are_a_hypothesis_and_left_open_if_they_could_be_formats(make, correlation):
    test = make([14, 14], correlation, 8000)
    data = subscores.data_set(test.scores.iloc[:, np.arange(28).reshape(2, 14).T.ravel()])
    advice = with_clusters(data, np.arange(28) % 2)
    table, headline = advice.recommendations, advice.findings()[0].lead
    if correlation < 0.85:
        assert table["chosen"].all() and "only if a reading" in headline
    else:
        assert (table["recommendation"] == "cannot tell").all()
        assert table["needed"].str.contains("items table").all()
    assert subscores.advise(folds_of(test)).source == "section"


def test_a_cluster_made_by_item_bias_is_no_skill(rng):
    group, biased = rng.random(4000) < 0.4, np.arange(40) % 2
    test = simulate(rng.normal(size=(4000, 1)), [40], rng, advantage=2.0 * np.outer(group, biased))
    background = pd.DataFrame({"group": group})
    table = with_clusters(subscores.data_set(test.scores, None, background), biased).recommendations
    assert set(table["recommendation"]) == {"do not report"}
    assert with_clusters(subscores.data_set(test.scores), biased).source == "cluster"


def test_a_small_sample_cannot_tell_and_says_how_many_would(make):
    table = verdicts(subscores.advise(folds_of(make([12] * 3, 0.85, 150))))
    undecided = table[table["recommendation"] == "cannot tell"]
    assert len(undecided) and undecided["needed"].str.contains("people").all()


def test_few_schools_withhold_the_verdicts(make):
    advice = subscores.advise(folds_of(make(people=1000), clusters=np.arange(1000) % 5))
    table = advice.recommendations
    assert advice.source is None and (table["recommendation"] == "cannot tell").all()
    assert table["reason"].str.contains("Too few schools").all()


def test_subscores_are_judged_with_the_items_that_the_pool_leaves_out(make, rng):
    test = make([30, 30], 0.6, 6000)
    whole = folds_of(replace(test, scores=deal_forms(test.scores, 0.5, rng, 30))).data
    whole = replace(whole, items=whole.items.assign(section=None))
    pool = replace(whole.without(np.arange(60) % 3 > 0), uncut=whole)
    advice = with_clusters(pool, np.repeat([0, 1], 10))
    assert advice.recommendations["items_taken"].to_numpy() == pytest.approx(15, abs=1.5)
    assert list(advice.splits["cluster"].fitted.member["C1"]) == [True] * 30 + [False] * 30


def test_advice_on_a_test_with_no_parts_says_what_it_needs():
    with pytest.raises(InputError, match="no parts to judge.*`models`"):
        subscores.advise(subscores.fold_sums(subscores.simulation.example()))
