"""A draft reads the file that it was drafted from."""

import numpy as np
import pandas as pd
import pytest

from scorelab import InputError, data


def drafted(path):
    draft = data.draft(path, path.parent / "work")
    return draft, data.load_study(draft.study_file)


@pytest.mark.parametrize("layout", ["wide", "long", "odd form column", "workbook"])
def test_the_draft_finds_items_forms_and_groups(desk, layout):
    frame = desk.frame.assign(sex=[1, 1, 2] * 40, total=3)
    path = desk.csv(frame)
    if layout == "long":
        path = desk.csv(desk.long().merge(frame[["id", "sex"]]))
    elif layout == "odd form column":
        path = desk.csv(frame.rename(columns={"form": "Heft"}))
    elif layout == "workbook":
        with pd.ExcelWriter(path := desk.folder / "book.xlsx") as book:
            desk.items.to_excel(book, sheet_name="Items")
            frame.to_excel(book, sheet_name="Data", index=False)
    draft, settings = drafted(path)
    assert (settings.new_form, settings.reference_forms) == ("2014", ["Old"])
    assert settings.groups == ["language", "sex"]
    assert "6 items are on more than one" in str(draft)
    read = data.read_responses(settings)
    assert read.items["max_score"].equals(desk.clean.items["max_score"])
    assert read.forms["Old"].scores.equals(desk.clean.forms["Old"].scores)


def test_suspicious_codes_wait_for_confirmation(desk):
    frame = desk.changed(6, "R2", 99)
    frame.loc[0, "L4"] = -1
    draft, settings = drafted(desk.csv(frame))
    with pytest.raises(InputError, match="missing_codes"):
        data.read_responses(settings)
    text = draft.study_file.read_text("utf-8")
    draft.study_file.write_text(text.replace("# missing_codes", "missing_codes"), "utf-8")
    read = data.read_responses(data.load_study(draft.study_file))
    assert read.forms["2014"].scores.equals(desk.clean.forms["2014"].scores)


def test_answer_strings_need_only_their_key(desk):
    letters = np.random.default_rng(0).choice(list("ABCD"), (120, 10))
    path = desk.csv(desk.frame[["id"]].assign(marks=["".join(row) for row in letters]))
    draft, settings = drafted(path)
    assert "Fill in their keys" in str(draft)
    read = data.read_responses(settings.model_copy(update={"key": "A" * 10}))
    assert read.forms["all"].scores.sum().tolist() == (letters == "A").sum(axis=0).tolist()


def test_names_stay_text(desk):
    names = {"L1": "=1+1", "L2": "=2+2", "language": "a: [b] #c"}
    frame = desk.frame.replace({"None": "x\nseed: 5", "Old": "no"}).rename(columns=names)
    draft, settings = drafted(desk.csv(frame))
    assert (settings.groups, settings.reference_forms, settings.seed) == (["a: [b] #c"], ["no"], 0)
    assert "\n=" not in draft.items_file.read_text("utf-8")
    assert "=1+1" in data.read_responses(settings).items.index


def test_no_file_is_overwritten(desk):
    mine = desk.file("mine", "items.csv")
    first, second = (data.draft(desk.folder / "clean.csv", desk.folder) for _ in range(2))
    assert mine.read_text() == "mine"
    assert (first.study_file.name, second.study_file.name) == ("study-2.yml", "study-3.yml")
    assert data.load_study(second.study_file).responses == "clean.csv"


def test_a_file_with_no_items(desk):
    with pytest.raises(InputError, match="no columns that look like items"):
        drafted(desk.csv(desk.frame[["id", "language"]]))
