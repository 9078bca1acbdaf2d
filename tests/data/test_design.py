import numpy as np
import pandas as pd
import pytest

DESIGN = {"weight_column": "w", "cluster_column": "school", "id_column": "id"}


@pytest.fixture
def sampled(desk):
    rng = np.random.default_rng(1)
    desk.frame["w"] = rng.integers(10, 90, len(desk.frame)) / 10
    desk.frame["school"] = rng.choice(["North", "East", "007", "12"], len(desk.frame))
    return desk


def assert_same_design(read, expected):
    for name, form in expected.forms.items():
        np.testing.assert_allclose(read.forms[name].weights, form.weights, rtol=1e-12)
        for field in ("clusters", "persons", "omitted"):
            np.testing.assert_array_equal(getattr(read.forms[name], field), getattr(form, field))


def test_weights_and_clusters_follow_their_people(sampled):
    from scorelab.psychometrics.sampling import identify

    read = sampled.assert_clean(**DESIGN)
    people = sampled.frame.set_index(identify(sampled.frame["id"]))
    for form in read.forms.values():
        own = people.loc[form.persons]
        np.testing.assert_allclose(form.weights, own["w"] / people["w"].mean())
        np.testing.assert_array_equal(form.scores["R10"], own["R10"])
        assert pd.crosstab(form.clusters, own["school"].to_numpy()).gt(0).sum().eq(1).all()
    assert set(read.forms["2014"].clusters) == set(read.forms["Old"].clusters)
    omitted = read.forms["2014"].omitted
    assert omitted.sum() == 1 and read.forms["Old"].omitted is None
    assert people.loc[read.forms["2014"].persons[omitted.any(axis=1)], "id"].item() == 7


def test_the_design_ignores_order_scale_spelling_and_layout(sampled):
    expected, frame = sampled.read(**DESIGN), sampled.frame
    shuffled = frame.sample(frac=1, random_state=0)
    shuffled = shuffled.assign(w=shuffled["w"] * 1e6, school=shuffled["school"].str.lstrip("0"))
    shuffled.loc[::2, "school"] = shuffled["school"].str.upper() + " "
    assert_same_design(sampled.read(shuffled, **DESIGN), expected)
    commas = sampled.csv(frame, sep=";", decimal=",")
    assert_same_design(sampled.read(commas, **DESIGN), expected)
    long = frame.melt(list(frame.columns.difference(sampled.names)), var_name="item")
    long = sampled.read(long, layout="long", response_column="value", **DESIGN)
    assert_same_design(long, expected)


@pytest.mark.parametrize(
    ("column", "value", "words"),
    [
        ("w", None, "row 4, column 'w': a blank is no weight"),
        ("w", -1, "'-1' is no weight"),
        ("w", "heavy", "'heavy' is no weight"),
        ("w", np.inf, "'inf' is no weight"),
        ("school", None, "row 4, column 'school': a blank is no cluster"),
        ("school", "NA", "'NA' is no cluster"),
    ],
)
def test_bad_weights_and_missing_clusters_are_refused(sampled, column, value, words):
    assert words in sampled.refusal(sampled.changed(3, column, value), **DESIGN)


def test_weights_that_say_nothing_or_two_things_are_refused(sampled):
    assert "'0' is no weight" in sampled.refusal(sampled.frame.assign(w=0), **DESIGN)
    assert "the same 'school'" in sampled.refusal(sampled.frame.assign(school="A"), **DESIGN)
    for others in ("987", "650"), ("987.5", "1,650.25"):
        grouped = sampled.frame.assign(w=["1,234", *others] * 40)
        assert "'1,234' could hold thousands or decimals" in sampled.refusal(grouped, **DESIGN)


def test_weightless_and_absent_people_are_counted_and_need_no_design(sampled):
    frame = sampled.changed(3, "w", 0)
    frame.loc[5, ["w", "school", *sampled.names]] = None
    read = sampled.read(frame, **DESIGN)
    assert sampled.count(read, "Left out: weight of 0") == 1
    assert len(read.forms["Old"].scores) == 58


def test_school_numbers_may_restart_within_another_column(sampled):
    read = sampled.read(cluster_column=["language", "school"], group_missing_codes=[])
    assert (
        sampled.count(read, "Sampled in") == sampled.frame.groupby(["language", "school"]).ngroups
    )


def test_identifiers_on_two_forms_are_counted(desk):
    frame = desk.frame.astype(object)
    frame.loc[[1, 3, 5], "id"] = [1, 3, "005"]
    frame.loc[[10, 11], "id"] = None
    read = desk.read(frame, id_column="id")
    assert read.recurring == desk.count(read, "On more than one form") == 3


def test_crossed_groups_are_the_combinations_after_collapsing(desk):
    read = desk.read(desk.changed(0, "age", None), groups=["age", ["age", "language"]])
    assert read.variables == ["age", "age by language"]
    crossed = read.forms["2014"].background["age by language"]
    assert list(crossed.cat.categories[[0, 1, -1]]) == [
        "young, Español",
        "young, Français",
        "not reported",
    ]
    own = desk.frame.iloc[2::2]
    assert (crossed == "old, NA").sum() == ((own["age"] >= 30.5) & (own["language"] == "NA")).sum()
    assert "listed twice" in desk.refusal(groups=[["age", "language"], ["language", "age"]])


def test_reversed_items_count_from_their_top_and_omissions_stay_zero(read_one):
    frame = pd.DataFrame({"Q1": [1, 2, 5, 4], "Q2": [1, 2, None, 3], "Q3": [3, 4, 5, 2]})
    items = pd.DataFrame({"item": frame.columns, "max_score": 5, "reverse": ["", "TRUE", "no"]})
    read = read_one(frame, items=items)
    scores = read.forms["all"].scores.sort_values("Q1")
    assert scores["Q2"].tolist() == [4, 3, 2, 0]
    assert read.items["reverse"].tolist() == [False, True, False]


def test_positions_are_declared_or_else_the_order_of_the_table(desk):
    assert desk.clean.items["position"].tolist() == list(range(1, 9))
    assert desk.clean.positions("Old").tolist() == list(range(1, 8))
    whole = desk.read(items=desk.items.assign(position=[80, 70, 60, 50, 10, 20, 30, 40]))
    assert whole.items["position"].tolist() == [8, 7, 6, 5, 1, 2, 3, 4]
    restarted = desk.read(items=desk.items.assign(position=[2, 1, 3, 4] * 2))
    assert restarted.items["position"].tolist() == [2, 1, 3, 4, 6, 5, 7, 8]
    new, old = desk.items.drop(3).assign(form=2014), desk.items[:0:-1].assign(form="Old")
    by_form = desk.read(items=pd.concat([new, old]))
    assert by_form.positions("2014")["R10"] == 7 and by_form.positions("Old")["R10"] == 1
    assert "for none" in desk.refusal(items=desk.items.assign(position=[1] + [None] * 7))


def test_no_passages_is_recorded_and_must_agree_with_the_table(desk):
    assert desk.read(passages="none").no_passages and not desk.clean.no_passages
    assert "share the passage" in desk.refusal(
        passages="none", items=desk.items.assign(passage="P")
    )
