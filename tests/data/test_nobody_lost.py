"""No person, digit or blank is lost to a guess."""

import numpy as np
import pandas as pd
import pyreadstat
import pytest

import scorelab
from scorelab import InputError, data
from scorelab.psychometrics.checks import screen


def test_zeros_mean_what_the_study_says(read_one):
    rng = np.random.default_rng(0)
    essays = pd.DataFrame(rng.binomial(4, rng.beta(9, 5, (600, 1)), (600, 4))).add_prefix("Q")
    essays[:60] = 0
    with pytest.raises(InputError, match="60 of 600 people score 0"):
        screen(read_one(essays))
    earned, absent = (screen(read_one(essays, zeros=zeros)) for zeros in ("earned", "absent"))
    assert (earned.forms["all"].scores.sum(axis=1, skipna=False) == 0).sum() == 60
    assert len(absent.forms["all"].scores) == 540
    assert [(c.outcome, c.count) for c in absent.checks if c.count] == [("handled", 60)]


@pytest.mark.parametrize("name", ["a.sav", "a.dta", "a.parquet", "a.xlsx", "frame"])
def test_long_identifiers_keep_their_digits(quiz, read_one, tmp_path, name):
    frame, path = quiz.assign(number=quiz["number"] + 4 * 10**15), tmp_path / name
    frame["school"] = 10**15 + np.arange(240) // 6
    if name == "a.parquet":  # whole numbers past those that a float holds, and a gap
        frame["number"] = pd.array([None, *range(2**60, 2**60 + 239)], "Int64")
        frame.to_parquet(path)
    elif name == "a.xlsx":
        frame.to_excel(path, index=False)
    elif name == "frame":
        path = frame.astype({"number": float, "school": float})
    else:
        getattr(pyreadstat, f"write_{name[2:]}")(
            frame.astype({"number": float, "school": float}), path
        )
    form = read_one(path, id_column="number", cluster_column="school").forms["all"]
    assert (len(set(form.persons)), len(set(form.clusters))) == (240, 40)


def test_identifiers_that_a_spreadsheet_shortened_are_refused(quiz, refusal):
    schools = [f"{10**15 + i * 10**9:.5E}" for i in range(240)]
    assert "lost digits" in refusal(quiz.assign(school=schools), cluster_column="school")


def test_formulas_stored_as_zero_are_refused(quiz, read_one, refusal, tmp_path):
    path = tmp_path / "book.xlsx"
    quiz.to_excel(path, index=False, engine="xlsxwriter")
    assert read_one(path).forms["all"].scores["Q3"].sum() == quiz["Q3"].sum()
    quiz.assign(Q3=quiz["Q3"].map("={}+0".format)).to_excel(path, index=False, engine="xlsxwriter")
    assert "row 2, item 'Q3': 'a formula with no stored result'" in refusal(path)


def test_a_masked_array_keeps_its_mask(quiz):
    scores = quiz.filter(like="Q").to_numpy()
    hidden = np.random.default_rng(0).random(scores.shape) < 0.2
    masked = scorelab.calibrate(np.ma.masked_array(scores * ~hidden, hidden))
    assert masked.items.equals(scorelab.calibrate(np.where(hidden, np.nan, scores)).items)


def sample(people, items, seed):
    rng = np.random.default_rng(seed)
    chance = 1 / (1 + np.exp(np.linspace(-1, 1, items) - rng.normal(size=(people, 1))))
    return pd.DataFrame((rng.random(chance.shape) < chance) * 1).add_prefix("Q")


@pytest.mark.parametrize("items", [4, 12, 40])
def test_a_replication_of_the_same_people_is_refused(read_one, items):
    own, other = sample(1500, items, 0), sample(1500, items, 1)
    study = read_one(own)
    data.refuse_same_people(study, read_one(other))
    mixed = [pd.concat([own[:500], other[500:]]), own[::2]] if items > 4 else []
    for frame in (own[::-1], *mixed):
        with pytest.raises(InputError, match="`replication` holds about"):
            data.refuse_same_people(study, read_one(frame))


def test_responses_show_counts_and_no_row_or_label(quiz, read_one):
    quiz.loc[0, "track"] = "Flat 3, Elm Street"
    read = read_one(quiz, groups="track", id_column="number")
    for shown in (read, screen(read)):
        text = repr(shown) + shown._repr_html_()
        assert len(repr(shown)) < 80 and len(text) < 5000
        assert "Elm" not in text and "501" not in text
    assert repr(read.forms["all"]) == "Form(240 people, 10 items)"


def test_an_item_counts_toward_each_section_that_lists_it(quiz, read_one, refusal):
    items = pd.DataFrame({"item": [*quiz.columns[2:], "Q1"], "section": ["R"] * 5 + ["S"] * 6})
    read = read_one(quiz, items=items).items
    assert read.loc["Q1", ["section", "also", "position"]].tolist() == ["R", ("S",), 1]
    joined = items[:10].assign(section=["R + S", *items["section"][1:10]])
    assert "one row for each of its sections" in refusal(quiz, items=joined)


@pytest.mark.parametrize("order", ["AB", "BA"])
@pytest.mark.parametrize("zeros", ["earned", "absent"])
def test_a_shared_task_makes_nobody_present_in_a_section(read_one, order, zeros):
    names = ["Q1", "Q2", "Q3", "Q4", "Q5"]
    rows = [[None, None, 1, 1, 3], [1, 1, None, None, 3], [1, 0, 1, 0, None], [1, 1, 0, 1, 0]]
    items = pd.DataFrame({"item": [*names, "Q5"], "section": [*"AABB", *order]})
    read = read_one(pd.DataFrame(rows, columns=names), items=items, zeros=zeros)
    scores = sorted(read.forms["all"].scores.fillna(-1).to_numpy().tolist())
    assert scores == [[-1, -1, 1, 1, 3], [1, 0, 1, 0, 0], [1, 1, -1, -1, 3], [1, 1, 0, 1, 0]]


def test_reversed_items_are_not_counted_from_another_end_than_the_rest():
    rng = np.random.default_rng(0)
    answers = pd.DataFrame(rng.integers(1, 5, (200, 4))).add_prefix("Q")
    items = pd.DataFrame({"item": answers.columns, "reverse": [True, False, False, False]})
    keys = {"responses": answers, "items": items, "cut_scores": [10], "lowest_score": 0}
    with pytest.raises(InputError, match="would reverse 'Q0' to start at 0"):
        data.read_responses(data.settings_from("score_equity", keys))


def test_forms_whose_columns_are_other_items_must_be_named_for_candidates(quiz):
    keys = {"responses": {"new": quiz, "old": quiz}, "items": "Q*", "id_column": "number"}
    keys |= {"design": "single_group", "new_form": "new", "reference_forms": ["old"]}
    layout = data.read_responses(data.settings_from("score_equity", keys)).layout
    with pytest.raises(InputError, match="do not tell which of the forms"):
        data.read_candidates(layout, quiz)
    assert list(data.read_candidates(layout, quiz.assign(form="old")).scores) == ["old"]


def test_a_lone_two_among_many_ones_and_zeros_is_a_slip(read_one):
    answers = pd.DataFrame(np.random.default_rng(0).integers(0, 2, (600, 4))).add_prefix("Q")
    answers.loc[7, "Q2"] = 2
    with pytest.raises(InputError, match="'2' is not among the item's scores, 0 to 1"):
        read_one(answers)
