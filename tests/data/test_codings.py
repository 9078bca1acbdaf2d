"""Everybody's answers are coded alike, every column is an item, and half points are kept."""

import numpy as np
import pandas as pd
import pyreadstat
import pytest

ITEMS = [f"Q{j + 1}" for j in range(10)]


def total(read):
    return sum(form.scores.sum().sum() for form in read.forms.values()) * read.unit


@pytest.mark.parametrize(
    "recoding",
    ["1234", "FGHJ", "АБВГ", ["apple", "pear", "plum", "fig"], ["(a)", "(b)", "(c)", "(d)"]],
)
@pytest.mark.parametrize("people", [1, 100])
def test_people_who_write_options_another_way(chosen, refusal, recoding, people):
    frame, items = chosen
    rows = frame.index[20 : 20 + people]
    frame.loc[rows, ITEMS] = frame.loc[rows, ITEMS].replace(
        dict(zip("ABCD", recoding, strict=True))
    )
    assert "row 21, item 'Q1'" in (line := refusal(frame, items=items))
    assert "is not written like the keys" in line


def test_a_file_already_scored_beside_one_of_numbered_options(quiz, chosen, refusal):
    numbers = dict(zip("ABCD", "1234", strict=True))
    frame, items = (each.replace(numbers) for each in chosen)
    assert "On form 'B' nobody chose the key" in refusal({"A": frame, "B": quiz}, items=items)


def test_stray_marks_and_typed_answers_are_merely_wrong(quiz, chosen, read_one):
    frame, items = chosen
    right = quiz[ITEMS] == 1
    marked = frame[ITEMS].mask(~right & (frame[ITEMS] == "A"), "*")
    assert total(read_one(marked, items=items)) == right.sum().sum()
    guesses = pd.DataFrame(np.arange(2400).reshape(240, 10), columns=ITEMS).map("word {}".format)
    typed = guesses.mask(right, "Paris")
    typed.loc[right["Q1"].idxmax(), "Q1"] = "paris."
    assert total(read_one(typed, items=items.assign(key="Paris"))) == right.sum().sum()


def test_options_that_only_case_tells_apart(quiz, chosen, read_one, refusal):
    words = dict(zip("ABCD", ["Polish", "polish", "March", "march"], strict=True))
    frame, items = (each.replace(words) for each in chosen)
    assert "`match_case: true`" in refusal(frame, items=items)
    assert total(read_one(frame, items=items, match_case=True)) == quiz[ITEMS].sum().sum()
    assert total(read_one(frame, items=items, match_case=False)) > quiz[ITEMS].sum().sum()


@pytest.mark.parametrize("top", [1, 4])
def test_a_form_or_some_people_coded_from_one(quiz, read_one, refusal, top):
    quiz[ITEMS] = np.random.default_rng(0).integers(top + 1, size=(240, 10))
    assert total(read_one(quiz, form_column="track")) == quiz[ITEMS].sum().sum()
    quiz.loc[quiz["track"] == "day", ITEMS] += 1
    assert "122 people on form 'day' start at 1" in refusal(quiz, form_column="track")
    assert "on form 'all' start at 1, but the others' at 0" in refusal(quiz)
    assert total(read_one(quiz, lowest_score=0)) == quiz[ITEMS].sum().sum()


@pytest.mark.parametrize(
    "column",
    [
        lambda q: q.sum(axis=1),
        lambda q: q[["Q2", "Q5", "Q9"]].sum(axis=1),
        lambda q: q.mean(axis=1) * 100,
        lambda q: q[ITEMS[:7]].mean(axis=1).round(3),
        lambda q: 10 - q.sum(axis=1),
        lambda q: q.sum(axis=1) + (q.index % 40 == 0),
    ],
)
def test_a_sum_is_no_item(quiz, read_one, refusal, column):
    frame = quiz.assign(Q11=column(quiz[ITEMS]))
    assert "'Q11' is no item: it adds up 'Q" in refusal(frame)
    assert total(read_one(frame, exclude_items="Q11")) == quiz[ITEMS].sum().sum()


def test_a_sum_is_found_among_many_small_forms(quiz, refusal):
    frame = quiz.assign(Q11=quiz[ITEMS].sum(axis=1), form=np.arange(240) % 12)
    assert "'Q11' is no item" in refusal(frame, form_column="form")


@pytest.mark.parametrize("seed", range(12))
def test_sound_ratings_are_never_refused(read_one, seed):
    rng = np.random.default_rng(seed)
    size, tops = rng.choice([40, 100, 600]), rng.integers(1, 6, rng.integers(4, 30))
    level = rng.normal(size=(size, 1)) * rng.uniform(0.5, 3) + rng.normal(size=(size, len(tops)))
    scores = pd.DataFrame(rng.binomial(tops, 1 / (1 + np.exp(-level)))).add_prefix("Q")
    items = pd.DataFrame({"item": scores.columns, "max_score": tops})
    assert total(read_one(scores, items=items)) == scores.sum().sum()


def test_half_points_are_counted_in_halves(quiz, read_one, tmp_path):
    quiz["Q3"] = np.arange(240) % 6 / 2
    quiz.to_csv(tmp_path / "halves.csv", sep=";", decimal=",", index=False)
    read = read_one(tmp_path / "halves.csv")
    assert read.unit == 0.5
    assert (read.forms["all"].scores.sum() * read.unit).tolist() == quiz[ITEMS].sum().tolist()
    assert read.items["max_score"].tolist() == [2, 2, 5, *[2] * 7]
    items = pd.DataFrame({"item": ITEMS, "max_score": [1, 1, 90.5, *[1] * 7]})
    turned = read_one(quiz, items=items.assign(reverse=items["item"] == "Q3"))
    assert turned.forms["all"].scores["Q3"].sum() / 2 == (90.5 - quiz["Q3"]).sum()


def test_marks_as_quiz_programs_write_them(quiz, read_one, refusal):
    marks = quiz[ITEMS].map("{:.2f} / 1".format)
    marks.loc[quiz["Q9"] == 0, "Q1"] = marks["Q1"].replace("0.00 / 1", "-- / 1")
    assert total(read_one(marks)) == quiz[ITEMS].sum().sum()
    assert total(read_one(marks.replace({"-- / 1": "-"}))) == quiz[ITEMS].sum().sum()
    assert "'1/2' is not a score" in refusal(marks.replace({"-- / 1": "1/2"}))


@pytest.mark.parametrize("package", ["sav", "dta"])
def test_declared_missing_codes_keep_their_meanings(quiz, read_one, tmp_path, package):
    unseen, skipped = (96, 98) if package == "sav" else ("u", "s")
    frame, path = quiz.astype(object), tmp_path / f"codes.{package}"
    frame.loc[:29, "Q4"], frame.loc[30:41, "Q4"] = unseen, skipped
    if package == "sav":
        ranges = {"Q4": [{"lo": 90, "hi": 99}]}
        pyreadstat.write_sav(frame.infer_objects(), path, missing_ranges=ranges)
    else:
        pyreadstat.write_dta(frame, path, missing_user_values={"Q4": ["u", "s"]})
    form = read_one(path, not_given_codes=[96, ".u"]).forms["all"]
    assert (form.scores["Q4"].isna().sum(), form.omitted.sum()) == (30, 12)
    assert read_one(path).forms["all"].omitted.sum() == 42


def test_value_labels_neither_erase_scores_nor_merge_groups(quiz, read_one, tmp_path):
    quiz["track"], quiz["Q1"] = np.arange(240) % 4, np.arange(240) % 3
    labels = {"track": {0: "low", 1: "mid", 2: "mid", 3: "."}, "Q1": {0: "no", 1: ".", 2: "yes"}}
    pyreadstat.write_sav(quiz, path := tmp_path / "labels.sav", variable_value_labels=labels)
    form = read_one(path, groups="track").forms["all"]
    assert form.scores["Q1"].mean() == 1
    assert list(form.background["track"].cat.categories) == ["3", "low", "mid (1)", "mid (2)"]
    merged = read_one(path, groups="track", collapse={"track": {"middle": ["mid"]}}).forms["all"]
    assert (merged.background["track"] == "middle").sum() == 120


def test_the_log_says_nothing_of_a_few_people(quiz, read_one):
    frame = quiz.assign(form=["solo"] + ["main"] * 239).astype(object)
    frame.loc[0, ["Q2", "Q3"]] = None
    frame.loc[0, "Q1"] = 1
    frame.loc[5:7, "track"] = ["Ms Okafor", "Ms Okafor", "MS OKAFOR"]
    log = read_one(frame, form_column="form", groups="track").log
    assert "responses" not in set(log.loc[log["form"] == "solo", "unit"])
    assert "track: spellings merged" in set(log["step"])
    assert "okafor" not in log.to_csv().lower()
