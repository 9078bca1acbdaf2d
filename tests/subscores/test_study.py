"""The notebook from end to end, on the designs and the awkward data that users bring."""

import warnings

import numpy as np
import pandas as pd
import pytest

from scorelab.errors import InputError
from scorelab.subscores.simulation import correlated_traits, deal_forms

PROMISED = {
    "summary": ["data_set", "n", "items", "dimensions", "clusters", "structure"],
    "clusters": ["data_set", "item", "cluster"],
    "added_value": [
        "data_set",
        "cluster",
        "reliability",
        "prmse_subscore",
        "prmse_total",
        "adds_value",
    ],
    "profiles": ["data_set", "variable", "group", "cluster", "n", "mean", "sd"],
    "profile_tests": ["data_set", "variable", "manova_p", "shape_p"],
}


def listed(test, **columns):
    return test.items[["passage"]].assign(**columns).reset_index()


def pool_row(result):
    for name, columns in PROMISED.items():
        assert set(columns) <= set(result.table(name).columns), name
    return result.table("summary").iloc[0]


def test_distinct_skills_on_two_forms_with_awkward_labels(make, run, rng, tmp_path):
    test = make([24, 24], 0.4, 1600, slope=1.6)
    scores = deal_forms(test.scores, 0.8, rng, 2)
    scores = scores.assign(form=["pool", "../x"] * 800, l1=rng.choice(["_rest", "$5%-$10%"], 1600))
    items = listed(test, type=np.array(["<b>", "=1+1"])[test.items["cluster"]])
    items = items[items["item"].isin(scores.dropna(axis=1, how="all"))]
    result = run(scores, items, output_dir=tmp_path, form_column="form", groups=["l1"])
    assert list(pool_row(result)[["clusters", "structure"]]) == [2, "confirmed"]
    assert set(result.table("summary")["data_set"]) == {"pool", "form pool", "../x"}
    assert set(result.table("recommendations")["recommendation"]) == {"report to individuals"}
    assert result.table("cluster_matches")["match"].value_counts().to_dict() == {
        "same": 6,
        "none": 6,
    }
    pair = result.table("replication").iloc[-1]
    assert pair["congruence"] > 0.95 > pair["congruence_chance"]
    assert "better than chance in 1 of 1 pair" in result.findings
    drawn = {path.stem for path in (tmp_path / "figures").glob("*.svg")}
    assert {
        "parallel_analysis",
        "dendrogram_pool",
        "cluster_grid",
        "observed_profiles_l1",
    } <= drawn
    for table, frame in result.names["concluded"].tables().items():
        assert all(map(table.column, frame)), table


def test_one_trait_gets_no_subscores_and_the_report_says_so_first(make, run):
    test = make([30], people=3000)
    result = run(test.scores, "Q*")
    assert pool_row(result)["structure"] == "not confirmed"
    assert result.findings.startswith(
        "No subscore is worth reporting. Report the total score alone."
    )
    assert "passage column" not in result.findings and "scorelab score" not in result.findings
    assert set(result.table("recommendations")["recommendation"]) == {"do not report"}


def test_the_whole_test_includes_its_weak_items(make, run, rng):
    scores = make([12], people=500, difficulty_sd=0.3).scores.assign(Q1=rng.integers(2, size=500))
    result = run(scores, "Q*")
    value = result.table("added_value").iloc[0]
    assert list(value[["cluster", "items", "adds_value"]]) == ["whole test", 12, False]
    assert result.table("group_value")["group_size"].isna().all()


def test_a_few_ratings_make_a_section_though_one_is_reversed(run, rng):
    skill = np.repeat([0, 1, 2], 4)
    ratings = correlated_traits(600, 3, 0.6, rng)[:, skill] + rng.normal(3, 0.5, (600, 12))
    scores = pd.DataFrame(ratings.round().clip(1, 5)).add_prefix("Q")
    items = pd.DataFrame({"item": scores.columns, "section": skill, "passage": scores.columns})
    verdicts = run(scores.assign(Q1=6 - scores["Q1"]), items).table("recommendations")
    sections = verdicts[verdicts["source"] == "section"]
    assert list(sections["items"]) == [3, 4, 4]
    assert set(sections["recommendation"]) == {"report to individuals"}


def test_a_reliability_at_the_bar_is_borderline(make, run):
    test = make([11, 11], 0.3, 500, slope=1.05, difficulty_sd=0.5)
    verdicts = run(test.scores, "Q*").table("recommendations")
    near = verdicts[(verdicts["reliability"] - 0.7).abs() < 0.025]
    assert len(near) and near["borderline"].all()


def test_two_forms_with_a_small_overlap_are_judged_whole(make, run):
    scores, second = make([30, 30], 0.5, 1200).scores, np.arange(1200)[:, None] % 2 == 1
    place = np.arange(60) % 30
    scores = scores.where(np.where(second, place >= 14, place < 16)).assign(form=second[:, 0] + 1)
    result = run(scores, "Q*", form_column="form")
    assert pool_row(result)["items"] < 60 == result.table("subscore_items")["items"].sum()
    assert "the verdicts use whole forms" in result.findings
    assert "These sums hold only the pool's items" in result.text
    chosen = result.table("recommendations").query("chosen")
    assert list(chosen["data_set"]) == ["pool", "pool"]


def test_no_factor_retained(run, rng):
    noise = pd.DataFrame(rng.integers(2, size=(400, 12))).add_prefix("Q")
    result = run(noise.assign(g=["a", "b"] * 200), "Q*", groups=["g"])
    row = pool_row(result)
    assert list(row[["parallel_dimensions", "clusters", "structure"]]) == [0, 1, "not confirmed"]


@pytest.mark.parametrize("declared", [True, False])
def test_passages_are_not_skills(make, run, declared):
    test = make([8] * 5, 1, 3000, passages=[8] * 5, passage_sd=0.9)
    result = run(test.scores, listed(test) if declared else "Q*")
    verdicts = result.table("recommendations")
    assert set(verdicts["recommendation"]) == {"do not report"}
    assert (pool_row(result)["structure"] == "confirmed") != declared
    assert verdicts["possibly_one_passage"].all() != declared


def test_constant_duplicate_and_reversed_items_and_a_lone_group(make, run):
    scores = make().scores
    scores = scores.assign(Q1=1, Q2=scores["Q3"], Q4=1 - scores["Q4"], g="everyone")
    result = run(scores, "Q*", groups=["g"], clusters=6, dimensions=5, correlation="pearson")
    assert list(pool_row(result)[["items", "dimensions", "clusters"]]) == [27, 5, 6]
    assert set(result.table("items_left_out")["item"]) == {"Q1", "Q3", "Q4"}
    assert "Q4" in result.findings
    assert result.table("profile_tests")["manova_p"].isna().all()


def test_the_smallest_study_with_one_item_clusters(make, run):
    test = make([3, 3], 0.3, 60, slope=2, difficulty_sd=0.3)
    result = run(test.scores.assign(g=["a", "b"] * 30), "Q*", groups=["g"], clusters=5)
    value = result.table("added_value")
    assert pool_row(result)["clusters"] == 5
    assert value.loc[value["items"] == 1, "reliability"].isna().all()


def test_row_order_changes_nothing(make, run, rng):
    scores = deal_forms(make(people=1500).scores, 0.7, rng).assign(g=rng.choice(["a", "b"], 1500))
    first, second = (
        run(rows, "Q*", groups=["g"], omitted="not_given")
        for rows in (scores, scores.sample(frac=1, random_state=0))
    )
    for name, table in first.tables.items():
        assert table.to_csv() == second.table(name).to_csv(), name


def test_a_sparse_design_is_narrowed_and_says_so(make, run):
    test = make([30, 30], 0.5, 1800)
    start = np.arange(1800) % 6 * 9
    place = np.arange(60).reshape(2, 30).T.ravel().argsort()
    scores = test.scores.where((place >= start[:, None]) & (place < start[:, None] + 15))
    result = run(scores.assign(form=start), "Q*", form_column="form", forms=0)
    repairs = result.table("correlation_summary").iloc[0]
    assert repairs["imputed"] <= repairs["pairs"] / 3
    assert pool_row(result)["items"] < 40
    assert "too sparse to search all" in result.findings


@pytest.mark.parametrize(
    ("people", "keys", "message"),
    [
        (40, {}, "too small or too sparse.*50 people or more"),
        (400, {"rotation": "geomen"}, "rotation.*geomin"),
        (400, {"dimensions": 25}, "dimensions: at most 20"),
        (400, {"clusters": 21}, "clusters: at most 20"),
        (400, {"pool_size": 3}, "pool_size: give a number from 6"),
        (400, {"forms": ["Z9"]}, "no form 'Z9'"),
        (80, {"forms": ["A"]}, "drop A, which has 40 people"),
    ],
)
def test_refusals(make, run, people, keys, message):
    scores = make(people=people).scores.assign(form=["A", "B"] * (people // 2))
    with pytest.raises(InputError, match=message):
        run(scores, "Q*", form_column="form", **keys)


def test_the_report_lists_the_items_of_clusters_that_have_no_name(make, run):
    result = run(make([6, 6], 0.2, 800, slope=2).scores, "Q*")
    cited = [exhibit.markup(None) for exhibit in result.names["concluded"].shown.exhibits]
    assert any("Q1; Q2; Q3; Q4; Q5; Q6" in table for table in cited)


def test_clusters_that_are_forced_on_one_factor_can_be_drawn(make, run):
    found = run(make([10], people=400).scores, "Q*", dimensions=1, clusters=2).names["found"]
    with warnings.catch_warnings(action="error"):
        assert "<img" in found._repr_html_()
