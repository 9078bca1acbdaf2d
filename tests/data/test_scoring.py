"""Blanks, codes and groups get the right values, and the log adds up."""

import numpy as np
import pandas as pd
import pytest

from scorelab import InputError, data
from scorelab.equity.design.scales import rows_for


def random_scores(size=300, width=18, top=1):
    scores = np.random.default_rng(0).integers(top + 1, size=(size, width)).astype(float)
    return pd.DataFrame(scores, columns=[f"Q{j + 1}" for j in range(width)])


def test_absent_people_are_not_scored_as_all_wrong(desk):
    frame = desk.changed(0, desk.names, None)
    frame.loc[2, desk.names[:4]] = None
    read = desk.read(frame)
    scores = read.forms["2014"].scores
    assert len(scores) == 59
    assert scores.isna().sum().tolist() == [1, 1, 1, 0, 0, 0, 0]
    assert desk.count(read, "Left out: no responses") == 1
    assert desk.count(read, "Absent from Listening") == 1
    assert desk.count(read, "Omitted") == 1


def test_omitted_is_not_confused_with_not_given(read_one):
    frame = pd.DataFrame({"Q1": [1, 1, 1, 1, 0, 0], "Q2": [None, 7, 8, 9, 1, 0]})
    codes = {"not_given_codes": [7], "omitted_codes": [8], "missing_codes": [9]}
    for omitted, zeros, unknown in ((None, 4, 1), ("wrong", 4, 1), ("not given", 2, 3)):
        second = read_one(frame, omitted=omitted, **codes).forms["all"].scores["Q2"]
        assert ((second == 0).sum(), second.isna().sum()) == (zeros, unknown)


def test_an_item_blank_for_most_people_is_queried(read_one):
    frame = random_scores()
    frame.loc[:199, "Q5"] = None
    with pytest.raises(
        InputError, match="200 of 300 people leave 'Q5' blank.*`form_column`.*`omitted"
    ):
        read_one(frame)


@pytest.mark.parametrize("interleaved", [False, True])
def test_undeclared_booklets_are_queried_even_among_omissions(read_one, interleaved):
    frame = random_scores()
    booklet, j = np.arange(300) % 3, np.arange(18)
    frame = frame.mask(booklet[:, None] == (j % 3 if interleaved else j // 6))
    frame = frame.mask(np.random.default_rng(1).random(frame.shape) < 0.08)
    with pytest.raises(InputError, match="of 300 people leave .* blank"):
        read_one(frame)
    declared = read_one(frame.assign(book=booklet), form_column="book")
    assert [form.scores.shape for form in declared.forms.values()] == [(100, 12)] * 3


def test_a_tail_not_reached_and_scattered_omissions_score_zero(read_one):
    rng, frame = np.random.default_rng(1), random_scores(2000)
    reached = np.where(rng.random(2000) < 0.4, rng.integers(10, 18, 2000), 18)
    frame = frame.mask((np.arange(18) >= reached[:, None]) | (rng.random(frame.shape) < 0.1))
    scores = read_one(frame).forms["all"].scores
    assert scores.notna().all(axis=None)
    assert scores.sum().tolist() == frame.sum().tolist()


def test_items_coded_one_to_five(desk, read_one):
    frame = random_scores(top=4)
    expected = read_one(frame)
    declared = pd.DataFrame({"item": frame.columns, "max_score": 5})
    for items in ("Q*", declared, declared.assign(min_score=1)):
        read = read_one(frame + 1, items=items)
        desk.assert_same(read, expected)
        assert desk.count(read, "Coded from 1") == 18
    assert read_one(frame + 1, lowest_score=0).forms["all"].scores.min(axis=None) == 1


def test_codings_that_could_mean_two_things_are_queried(desk, read_one):
    frame = random_scores()
    with pytest.raises(InputError, match="coded 1 or 2.*`lowest_score: 1`"):
        read_one(frame + 1)
    desk.assert_same(read_one(frame + 1, lowest_score=1), read_one(frame))
    with pytest.raises(InputError, match="1 or blank"):
        read_one(frame.mask(frame == 0))
    desk.frame[desk.names] += 1
    assert "counted in two ways" in desk.refusal(items=desk.names, cut_scores=5)


def test_a_category_unused_on_one_form_shifts_no_other(desk):
    frame = desk.frame.copy()
    old = frame["form"] == "Old"
    frame.loc[old, "R10"] = frame.loc[old, "R10"].clip(lower=1)
    frame.loc[~old, "R10"] = frame.loc[~old, "R10"].replace(1, 2)
    read = desk.read(frame, items=desk.names)
    assert set(read.forms["Old"].scores["R10"]) == {1, 2}
    assert set(read.forms["2014"].scores["R10"]) == {0, 2}
    assert read.items.loc["R10", "max_score"] == 2


def test_a_missing_code_does_not_erase_a_declared_score(read_one):
    frame = pd.DataFrame({"Q1": [9, 1, 0], "essay": [9, 10, 99]})
    items = pd.DataFrame({"item": ["Q1", "essay"], "max_score": [1, 10]})
    scores = read_one(frame, items=items, missing_codes=[9, 99]).forms["all"].scores
    assert sorted(scores.to_numpy().tolist()) == [[0, 0], [0, 9], [1, 10]]


def test_excluded_items_are_not_read(desk):
    items = desk.items.assign(max_score=[1, 0, 1, 1, 1, 1, 1, 2])
    read = desk.read(desk.frame.assign(L2="pretest"), items=items, exclude_items=["l2", "R1*"])
    assert list(read.items.index) == ["L1", "L3", "L4", "R2", "R3"]
    assert desk.count(read, "Excluded") == 3


def test_collapse_and_bands(read_one):
    frame = random_scores(6).assign(
        age=["21,9", "22", "41.99", "42", "NA", "-1"],
        school=["primary", "College", "Secondary", "Level 10", "Level 9", ""],
    )
    collapse = {
        "Age": {"Young": {"below": 22}, "Middle": {"from": 22, "below": 42}, "Old": {"from": 42}},
        "school": {"Early": ["Primary", "secondary", "Nursery"]},
    }
    keys = {"groups": ["age", "school"], "collapse": collapse, "group_missing_codes": [-1]}
    background = read_one(frame, **keys).forms["all"].background
    assert list(background["age"].value_counts(sort=False).items()) == [
        ("Young", 1), ("Middle", 2), ("Old", 1), ("not reported", 2)
    ]  # fmt: skip
    assert list(background["school"].value_counts(sort=False).items()) == [
        ("Early", 2), ("College", 1), ("Level 9", 1), ("Level 10", 1), ("not reported", 1)
    ]  # fmt: skip
    assert read_one(pd.concat([frame] * 10), **keys).options.to_numpy().tolist()[1:4] == [
        ["age", "at least 22 and below 42", "Middle"],
        ["age", "at least 42", "Old"],
        ["school", "Primary", "Early"],
    ]


def test_dropping_missing_background_and_a_log_that_adds_up(desk):
    frame = desk.changed([0, 2, 3], "language", None)
    frame.loc[[2, 4], desk.names] = None
    frame.loc[[7, 9], "form"] = "Pilot"
    frame.loc[9, "R1"] = "anything"
    kept, dropped = desk.read(frame), desk.read(frame, missing_background="drop")
    assert (kept.forms["2014"].background["language"] == "not reported").sum() == 1
    assert "not reported" not in dropped.forms["2014"].background["language"].cat.categories
    sums = [frame.loc[0, desk.names[:3]].sum(), frame.loc[0, desk.names[4:]].sum()]
    assert dropped.left_out["2014"].to_numpy().tolist() == [sums]
    assert [len(form.scores) for form in dropped.forms.values()] == [57, 57]
    for read in (kept, dropped):
        analysed = read.log[read.log["step"] == "Analysed"].set_index("form")["count"]
        for name, form in read.forms.items():
            left = desk.count(read, "Read", name) - desk.count(read, "Left out", name)
            assert left == analysed[name] == len(form.scores)
        assert (
            desk.count(read, "In the file") == desk.count(read, "Left out") + analysed.sum() == 120
        )


def test_scale_tables(desk):
    scale = pd.concat(
        pd.DataFrame({"Section": name, "RAW": range(top + 1), "scale": np.arange(top + 1) * 400.5})
        for name, top in (("listening", 3), ("Reading", 5))
    )
    settings = desk.settings(scale=desk.csv(scale[::-1], "scale.csv", sep=";", decimal=","))
    table = data.read_scale(settings, desk.clean)
    assert list(table)[:4] == ["section", "form", "raw", "scale"]
    for name, rows in ("Listening", scale[:4]), ("Reading", scale[4:]):
        found = rows_for(table, "scale", name, "Old", len(rows) - 1)
        assert found["scale"].tolist() == rows["scale"].tolist()
    grouped = scale.assign(scale=scale["scale"].map("{:,.1f}".format))
    again = data.read_scale(desk.settings(scale=grouped[::-1]), desk.clean)
    assert again.equals(table)
    assert data.read_scale(desk.settings(), desk.clean) is None


def test_groups_keep_their_order_when_people_are_dropped(desk):
    read = desk.read(desk.changed([0], "age", None), missing_background="drop")
    assert list(read.forms["2014"].background["age"].cat.categories) == ["young", "old"]
