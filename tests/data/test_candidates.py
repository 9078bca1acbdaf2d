"""New people are read as the study read its own, whoever else is in the file."""

import json

import numpy as np
import pandas as pd
import pytest

from scorelab import InputError, data


def candidates(read, frame, study=None):
    found = data.read_candidates(json.loads(json.dumps(read.layout)), frame, study)
    return pd.concat(found.scores.values()).sort_index().set_axis(found.people.iloc[:, 0])


def test_people_keep_the_order_of_the_file_and_need_no_background(desk):
    read = desk.read(id_column="id")
    frame = desk.changed(4, desk.names, None).drop(columns=["language", "age"])[::-1]
    scores = candidates(read, frame)
    assert scores.index.tolist() == frame["id"].astype(str).tolist()
    expected = frame[desk.names].astype("Float64").astype(float)
    expected.loc[6, "R2"] = 0
    np.testing.assert_array_equal(scores[desk.names], expected)
    long = desk.long().query("id != 5")
    in_long = candidates(desk.read(long, layout="long"), long)
    assert in_long.index.tolist() == long["id"].astype(str).unique().tolist()
    np.testing.assert_array_equal(in_long[desk.names], scores.loc[in_long.index, desk.names])


def test_one_person_is_scored_as_among_many(quiz, chosen, read_one):
    ratings = quiz.filter(like="Q") * 3 + 1
    items = pd.DataFrame({"item": ratings.columns, "max_score": 4, "reverse": [True, False] * 5})
    for frame, table in ((ratings, items), chosen):
        read = read_one(frame, items=table)
        study = data.settings_from("subscore_structure", {"responses": frame, "items": table})
        everybody = candidates(read, frame, study)
        assert everybody.sum().tolist() == read.forms["all"].scores.sum().tolist()
        for row in (0, 17):
            assert candidates(read, frame[row : row + 1], study).iloc[0].equals(everybody.iloc[row])


def test_rows_are_numbered_as_in_the_file(quiz, read_one):
    frame = quiz.filter(like="Q")[:4].astype(float)
    frame.loc[1] = np.nan
    assert candidates(read_one(quiz), frame).index.tolist() == ["1", "3", "4"]


def test_a_file_for_each_form_is_known_by_its_items(desk):
    files = {form: part.dropna(axis=1, how="all") for form, part in desk.frame.groupby("form")}
    assert "L4" in candidates(desk.read(files), files["Old"].drop(columns="form"))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda frame: frame.drop(columns="R2"), "no responses to 'R2'.*every item's column"),
        (lambda frame: frame.assign(R11=1), "no item 'R11'"),
        (lambda frame: frame.assign(form="Newer"), "no form 'Newer'"),
        (lambda frame: frame.assign(R1=2), "'2' is not among the item's scores, 0 to 1"),
        (lambda frame: frame.assign(R1=0.5), "'0.5' is not among"),
        (lambda frame: frame.assign(L1=1), "Form 'Old' did not hold 'L1'"),
    ],
)
def test_files_unlike_the_studys_are_refused(desk, change, words):
    with pytest.raises(InputError, match=words):
        candidates(desk.read(items=["L*", "R*"]), change(desk.frame))


def test_a_damaged_layout_is_refused(desk):
    with pytest.raises(InputError, match="damaged"):
        data.read_candidates(desk.clean.layout | {"items": []}, desk.frame)


@pytest.fixture
def score(chosen, tmp_path):
    """Read candidates as a study of chosen options would, with keys added to its file."""
    frame, items = chosen
    own = {"responses": frame, "items": items, "id_column": "number"}
    layout = data.read_responses(data.settings_from("subscore_structure", own)).layout

    def score(source, **keys):
        if isinstance(source, str):
            (tmp_path / "new.csv").write_text(source, "utf-8")
            source = tmp_path / "new.csv"
        return data.read_candidates(
            layout, source, data.settings_from("subscore_structure", own | keys)
        )

    return score


@pytest.mark.parametrize("people", [1, 4, 60])
@pytest.mark.parametrize("coding", ["1234", "FGHJ", "0010", ["ABS"] * 4])
def test_options_in_another_coding_are_refused_in_a_file_of_any_size(chosen, score, people, coding):
    frame = chosen[0][:people].copy()
    with pytest.raises(InputError, match="as the keys are written"):
        score(frame.replace(dict(zip("ABCD", coding, strict=True))))
    frame[-1:] = frame[-1:].replace(dict(zip("ABCD", coding, strict=True)))
    with pytest.raises(InputError, match="as the keys are written"):
        score(frame)


def test_any_one_candidate_is_scored_alone(quiz, chosen, score):
    frame, items = chosen
    for row in quiz.filter(like="Q").sum(axis=1).argsort().iloc[[0, 1, 2, 120, -1]]:
        (scores,) = score(frame[row : row + 1]).scores.values()
        assert scores.iloc[0].tolist() == quiz.iloc[row, 2:].tolist()
    always = score(frame[:1].assign(**dict.fromkeys(items["item"], "A"))).scores["all"]
    assert always.sum(axis=1).item() == (items["key"] == "A").sum()


def test_a_code_added_to_the_study_file_settles_a_refusal(chosen, score):
    frame = chosen[0][:40].copy()
    frame.iloc[3, 2:] = "ABS"
    frame.iloc[5, 4] = ""
    read = score(frame, missing_codes="ABS")
    assert read.scores["all"].isna().all(axis=1).tolist() == [row == 3 for row in range(40)]
    counts = dict(zip(read.log["step"], read.log["count"], strict=True))
    assert counts == {"Read": 40, "Absent from Test": 1, "Omitted, scored 0": 1}


def test_other_keys_than_the_studys_are_refused(chosen, score, tmp_path):
    frame, items = chosen
    other = items.assign(key=["B" if items["key"][0] == "A" else "A", *items["key"][1:]])
    with pytest.raises(InputError, match="other keys"):
        score(frame, items=other)
    gone = score(frame, responses=tmp_path / "archived.csv")
    assert "Keys taken on trust" in gone.log["step"][0]


def test_a_damaged_export_is_refused(chosen, score):
    frame = chosen[0][:60]
    text = frame.to_csv(index=False, lineterminator="\n")
    with pytest.raises(InputError, match="row 61 has fewer cells.*cut off"):
        score(text[:-6])
    with pytest.raises(InputError, match="no responses to 'Q3', 'Q4'"):
        score(frame.assign(Q3="", Q4=""), omitted="wrong")
    lines = text.splitlines()
    lines[3], lines[9] = lines[3][:-1], lines[9][:-2]  # a blank last cell, and a lost one
    with pytest.raises(InputError, match="row 10 has fewer cells"):
        score("\n".join(lines) + "\n")


def test_identifiers_stay_as_typed_beside_their_forms(desk):
    typed = ["1.00", "1.10", "007", "9007199254740993", "a  b", "NA"]
    layout = desk.read(id_column="id").layout
    people = data.read_candidates(layout, desk.csv(desk.frame[:6].assign(id=typed))).people
    assert people.to_dict("list") == {"id": typed, "form": ["2014", "Old"] * 3}


def test_a_workbook_and_an_encoding_of_their_own(quiz, read_one, tmp_path):
    with pd.ExcelWriter(path := tmp_path / "book.xlsx") as book:
        quiz[:50].to_excel(book, sheet_name="Draft", index=False)
        quiz.to_excel(book, sheet_name="Final", index=False)
    layout = read_one(path, sheet="Final").layout
    assert len(data.read_candidates(layout, path).people) == 240
    assert len(data.read_candidates(layout, path, sheet="Draft").people) == 50
    named = quiz.assign(number=quiz["number"].map("山田{}".format))
    named.to_csv(path := tmp_path / "names.csv", index=False, encoding="cp932")
    layout = read_one(path, encoding="cp932", id_column="number").layout
    with pytest.raises(InputError, match="--encoding"):
        data.read_candidates(layout, path)
    for encoding in ("cp932", None, "utf-16"):
        named.to_csv(path, index=False, encoding=encoding)
        assert (
            data.read_candidates(layout, path, encoding=encoding).people["number"][0] == "山田501"
        )


def test_a_pile_of_zeros_among_candidates_is_asked_about(quiz, read_one):
    layout, frame = read_one(quiz).layout, quiz.copy()
    frame.iloc[:80, 2:] = 0
    with pytest.raises(InputError, match="`zeros: earned`"):
        data.read_candidates(layout, frame)
    nothing = (frame.iloc[:, 2:].sum(axis=1) == 0).sum()
    for zeros, blank in (("earned", 0), ("absent", nothing)):
        scores = data.read_candidates(read_one(quiz, zeros=zeros).layout, frame).scores["all"]
        assert (len(scores), scores["Q1"].isna().sum()) == (240, blank)


def test_candidates_of_a_single_group_take_one_form(quiz):
    other = quiz[["number", "Q1", "Q2"]].assign(Q1=np.arange(240) % 4, Q20=quiz["Q9"])
    keys = {"responses": {"A": quiz, "B": other}, "items": "Q*", "id_column": "number"}
    keys |= {"design": "single_group", "new_form": "A", "reference_forms": "B"}
    layout = data.read_responses(data.settings_from("score_equity", keys)).layout
    scores = data.read_candidates(layout, other).scores["B"]
    assert scores["Q1 (B)"].tolist() == other["Q1"].tolist()
