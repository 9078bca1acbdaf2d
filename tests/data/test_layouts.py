"""Every layout gives the tables of the clean wide file, in whatever order it comes."""

import numpy as np
import pandas as pd
import pytest

from scorelab import InputError, data


def test_one_file_a_form_with_identifiers_that_restart(desk):
    files = {
        form: desk.csv(part.dropna(axis=1, how="all").assign(id=range(60)), f"{form}.csv")
        for form, part in desk.frame.groupby("form")
    }
    desk.assert_clean(files, id_column="id")


def test_long(desk):
    long = desk.long().sample(frac=1, random_state=0)
    desk.assert_clean(desk.csv(long), layout="long")
    renamed = long.rename(columns={"id": "Person", "item": "Task", "resp": "Points"})
    names = {"id_column": "person", "item_column": "task", "response_column": "points"}
    desk.assert_clean(renamed, layout="long", **names)


def test_long_identifiers_that_restart_are_different_people(desk):
    long = desk.long(desk.frame.assign(id=np.arange(120) // 2))
    desk.assert_clean(long, layout="long")
    desk.assert_clean(dict(list(long.groupby("form"))), layout="long")


def test_long_background_needs_stating_only_once(desk):
    long = desk.long().reset_index(drop=True)
    long.loc[long["item"] != "R1", ["language", "age"]] = None
    desk.assert_clean(long, layout="long")


def test_long_labels_take_their_usual_spelling(desk):
    long = desk.long().reset_index(drop=True)
    long.loc[0, "language"] = long.loc[0, "language"].swapcase()
    desk.assert_clean(long, layout="long")


def test_long_refusals(desk):
    long = desk.long().reset_index(drop=True)
    twice = desk.csv(pd.concat([long, long[:1]]))
    message = desk.refusal(twice, layout="long")
    assert "row 2, column 'id': '1' has item 'L1' twice" in message
    assert f"The next of 2 such is row {len(long) + 2}" in message
    assert "set `layout: long`" in desk.refusal(long)
    long.loc[0, "language"] = "Basque"
    assert "'1' has more than one 'language'" in desk.refusal(long, layout="long")
    long.loc[1, "resp"] = 7
    assert "person '3', item 'L1': '7' is not among" in desk.refusal(long, layout="long")


def test_order_of_rows_and_columns_changes_nothing(desk):
    frame = pd.concat([desk.frame, desk.frame.assign(language="Basque")])  # tied responses
    shuffled = frame.sample(frac=1, random_state=1).sample(frac=1, axis=1, random_state=2)
    for items in (desk.items, ["L*", "R*"]):
        desk.assert_same(desk.read(shuffled, items=items), desk.read(frame, items=items))
    assert list(desk.read(shuffled, items=["R*", "L*"]).items.index) == desk.names


def test_renaming_groups_moves_nobody(desk):
    frame = pd.concat([desk.frame, desk.frame.assign(language="Basque")])
    before = desk.read(frame).forms["Old"]
    after = desk.read(frame.replace({"language": {"Basque": "Zulu"}})).forms["Old"]
    assert before.scores.equals(after.scores)
    assert (before.background["language"] == "Basque").equals(
        after.background["language"] == "Zulu"
    )


@pytest.fixture
def options(desk):
    """The study as chosen options, without its partial-credit item."""
    desk.names, desk.items = desk.names[:-1], desk.items[:-1].assign(key=list("ABCDABC"))
    expected = desk.read(items=desk.items.drop(columns="key"))
    frame = desk.frame.drop(columns="R10")
    for item, key in zip(desk.names, desk.items["key"], strict=True):
        frame[item] = frame[item].map({1: key.lower(), 0: "E"})
    return frame, expected


def test_options_with_a_key(desk, options):
    frame, expected = options
    desk.assert_same(desk.read(desk.csv(frame)), expected)
    desk.assert_same(desk.read(desk.long(frame), layout="long"), expected)
    desk.assert_same(
        desk.read(frame, items=desk.items.drop(columns="key"), key="ABCDABC"), expected
    )
    either = desk.read(frame, items=desk.items.replace({"key": {"C": "C|E"}}))
    assert (either.forms["Old"].scores["L3"] == 1).all()


def test_key_refusals(desk, options):
    frame, _ = options
    message = desk.refusal(frame, items=desk.items.replace({"key": {"D": "F"}}))
    assert "nobody chose the key 'F' of 'L4', only 'd', 'e'" in message
    assert "already scored" in desk.refusal(desk.frame)
    keyless = desk.items.drop(columns="key")
    assert "give the item a `key`" in desk.refusal(frame, items=keyless)
    assert "`key` has 3 characters, but there are 7" in desk.refusal(
        frame, items=keyless, key="ABC"
    )
    frame.loc[2, desk.names] = "9"
    assert "'9' is not written like the keys" in desk.refusal(frame)


def test_answer_strings(desk, options):
    frame, expected = options
    people = frame[["id", "form", "language", "age"]]
    strings = people.assign(answers=frame[desk.names].fillna(" ").sum(axis=1))
    desk.assert_same(desk.read(desk.csv(strings), answers="answers"), expected)
    dropped = desk.read(strings, answers="answers", exclude_items=["L2"])
    desk.assert_same(dropped, desk.read(frame, exclude_items=["L2"]))
    strings.loc[4, "answers"] = "abc"
    message = desk.refusal(desk.csv(strings), answers="answers")
    assert "row 6, column 'answers': 'abc' does not have one character for each of the 7" in message


def test_answer_strings_by_form_and_section(desk, options):
    frame, expected = options
    strings = frame.assign(
        heard=frame[desk.names[:4]].fillna("").sum(axis=1),
        read=frame[desk.names[4:]].fillna(".").sum(axis=1),
    ).drop(columns=desk.names)
    items = desk.items.assign(form=["2014", "", "", "Old", "", "", ""])
    read = desk.read(strings, items=items, answers={"Listening": "heard", "Reading": "read"})
    desk.assert_same(read, expected)


def test_a_key_alone_declares_the_items(read_one):
    frame = pd.DataFrame({"marks": ["ABC", "AAC", "B.C", ""], "id": range(4)})
    scores = read_one(frame, items=None, answers="marks", key="ABC").forms["all"].scores
    assert scores.sum().to_dict() == {"Q1": 2, "Q2": 1, "Q3": 3}
    assert len(scores) == 3


def test_total_and_anchor_scores_alone(desk):
    frame = pd.DataFrame(
        {
            "form": ["2014"] * 3 + ["Old"] * 2 + ["Older"],
            "sum": [200, 150, None, 140, 130, 3],
            "a": [20, 15, 4, 14, None, None],
            "b": [9, 8, 7, None, None, 1],
        }
    )
    columns = {"total": "sum", "anchor": {"Old": "a", "Older": "b"}}
    read = desk.read(
        frame,
        items=None,
        groups=[],
        collapse={},
        reference_forms=["Old", "Older"],
        score_columns=columns | {"total_max": 200, "anchor_max": 20},
    )
    assert read.items["max_score"].to_dict() == {"total": 200, "anchor Old": 20, "anchor Older": 20}
    assert sorted(read.forms["2014"].scores.to_numpy().tolist()) == [[150, 15, 8], [200, 20, 9]]
    assert read.forms["Old"].scores.to_dict("list") == {"total": [140], "anchor Old": [14]}
    assert desk.count(read, "Left out: total or anchor") == 2


class OldFormOptional(data.ResponseSettings):
    def used_forms(self):
        return ["2014", "Old"]

    def optional_forms(self):
        return ["Old"]


def test_a_form_that_needs_no_responses(desk):
    def read(responses, **keys):
        settings = OldFormOptional(study="", responses=responses, items=desk.items, **keys)
        return data.read_responses(settings)

    new = desk.frame[desk.frame["form"] == "2014"].drop(columns="L4")
    for each in (read(new), read(new, form_column="form"), read({"2014": new})):
        assert list(each.forms) == ["2014"] and "L4" not in each.items.index
        assert each.sections["L4"] == "Listening"
    with pytest.raises(InputError, match="no column for the item 'R10'"):
        read(new.rename(columns={"R10": "R_10"}))
