"""Rows that are not people are left out and counted, or named; people never are."""

import pandas as pd
import pytest


def with_rows(frame, rows, at):
    extra = pd.DataFrame(rows, columns=frame.columns)
    return pd.concat([frame[:at], extra, frame[at:]]).astype(object)


def assert_skipped(read, quiz, count):
    assert read.forms["all"].scores.sum().tolist() == quiz.filter(like="Q").sum().tolist()
    assert len(read.forms["all"].scores) == len(quiz)
    assert read.log.loc[read.log["step"].str.startswith("Not people"), "count"].sum() == count


@pytest.mark.parametrize(
    ("labels", "summary", "at"),
    [
        (["Max points"], ["max"], 0),
        (["Summe"], ["sum"], 240),
        (["平均"], ["mean"], 240),
        ([None], ["mean"], 240),
        (["Average", "SD", "Min"], ["mean", "std", "min"], 240),
        (["Subtotal"], ["sum"], 100),
    ],
)
def test_summaries(quiz, read_one, labels, summary, at):
    values = quiz.filter(like="Q").agg(summary).to_numpy()
    rows = [[label, None, *row] for label, row in zip(labels, values, strict=True)]
    assert_skipped(read_one(with_rows(quiz, rows, at), groups="track"), quiz, len(rows))


def test_keys_and_headings_among_options(quiz, chosen, read_one):
    frame, items = chosen
    wording = ["Start", "Which track?", *(f"What does word {j} mean?" for j in range(10))]
    for rows, at in (
        ([["Answer key", None, *items["key"]]], 0),
        ([list(frame)], 120),
        ([wording, [f'{{"ImportId":"QID{j}"}}' for j in range(12)]], 0),
    ):
        read = read_one(with_rows(frame, rows, at), items=items, groups="track")
        assert_skipped(read, quiz, len(rows))
        assert list(read.forms["all"].background["track"].cat.categories) == ["day", "evening"]


def test_a_doubtful_row_is_named_once(quiz, chosen, refusal):
    frame, items = chosen
    keyed = with_rows(frame, [["Lösung", None, *items["key"]]], 0)
    assert "row 1 looks like a key" in refusal(keyed, items=items)
    bare = quiz.filter(like="Q")
    assert "row 241 looks like" in refusal(with_rows(bare, [bare.mean().tolist()], 240))
    other_order = ["number", "track", *quiz.columns[:1:-1]]
    assert "row 121 is a second header" in refusal(with_rows(quiz, [other_order], 120))


def test_people_with_odd_names_or_perfect_scores_stay(quiz, read_one):
    quiz["number"] = [chr(0x4E00 + i) for i in range(240)]
    quiz.loc[[0, 50, 60], "number"] = ["Max", "Key", "Mean"]
    quiz.loc[[0, 50, 239], quiz.columns[2:]] = 1
    assert_skipped(read_one(quiz), quiz, 0)


def test_a_header_repeated_in_long_data(quiz, read_one):
    long = quiz.rename(columns={"number": "id"}).melt(["id", "track"], None, "item", "resp")
    read = read_one(with_rows(long, [list(long)], 700), layout="long", items=None)
    assert_skipped(read, quiz, 1)


@pytest.fixture
def gradebook(quiz):
    """Names, addresses and a remark, none of which the study uses."""
    book = quiz.drop(columns=["number", "track"]).astype(object)
    book.insert(0, "remark", "")
    book.insert(0, "email", [f"u{i}@example.org" for i in range(240)])
    book.insert(0, "surname", ["Abe", "Bo", "Cole"] * 80)
    return book


@pytest.mark.parametrize("surname", ["Means", "Total", "Sum", "Max", "Min"])
@pytest.mark.parametrize("row", [1, 100, 239])
def test_a_surname_makes_no_summary(gradebook, read_one, surname, row):
    gradebook.loc[row, ["surname", *gradebook.columns[3:]]] = [surname, *[1] * 10]
    assert_skipped(read_one(gradebook), gradebook, 0)


@pytest.mark.parametrize("row", [0, 120, 240])
def test_full_marks_labelled_in_an_unused_column(gradebook, read_one, refusal, tmp_path, row):
    path = tmp_path / "book.csv"
    with_rows(gradebook, [["", "", "Maximum", *[1] * 10]], row).to_csv(path, index=False)
    assert_skipped(read_one(path), gradebook, 1)
    either = [["Dee", "d1@example.org", "Maximum", *[1] * 10]]
    with_rows(gradebook, either, row).to_csv(path, index=False)
    assert f"row {row + 2} looks like a key" in refusal(path)


def test_a_person_below_the_totals_stays(quiz, read_one):
    quiz = quiz.astype(object)
    quiz.loc[239, "number"] = "late"
    totals = [["Total", None, *quiz.filter(like="Q").sum()]]
    assert_skipped(read_one(with_rows(quiz, totals, 239)), quiz, 1)


def test_a_footnote_is_no_absentee(quiz, read_one):
    note = [["Exported on Monday", *[None] * 11]]
    assert_skipped(read_one(with_rows(quiz, note, 240)), quiz, 1)


def test_typed_answers_of_ones_own_make_no_summary(quiz, gradebook, read_one):
    names = quiz.columns[2:]
    quiz.loc[1, names], gradebook.loc[1, "surname"] = 0, "Means"
    guesses = pd.DataFrame({name: [f"{name} guess {i}" for i in range(240)] for name in names})
    gradebook[names] = guesses.mask(quiz[names] == 1, "Paris")
    assert_skipped(
        read_one(gradebook, items=pd.DataFrame({"item": names, "key": "Paris"})), quiz, 0
    )
