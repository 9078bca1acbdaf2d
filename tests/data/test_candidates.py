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
        (lambda frame: frame.drop(columns="R2"), "no column for the item 'R2'"),
        (lambda frame: frame.assign(R11=1), "no item 'R11'"),
        (lambda frame: frame.assign(form="Newer"), "no form 'Newer'"),
        (lambda frame: frame.assign(R1=2), "'2' is not among the study's scores, 0 to 1"),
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
