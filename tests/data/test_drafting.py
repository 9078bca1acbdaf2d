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


def test_sums_and_summaries_are_left_out(quiz, tmp_path):
    items = quiz.filter(like="Q")
    frame = quiz.assign(Q11=items.sum(axis=1), part=items.iloc[:, :4].sum(axis=1))
    frame = frame.astype(object)
    frame.loc[240] = ["Mean", None, *frame.iloc[:, 2:].mean()]
    frame.to_csv(path := tmp_path / "sums.csv", index=False)
    draft, settings = drafted(path)
    assert "sums of other columns: 'Q11', 'part'" in str(draft)
    assert settings.groups == ["track"]
    assert data.read_responses(settings).forms["A"].scores.sum().tolist() == items.sum().tolist()


@pytest.mark.parametrize("export", ["marked", "headed by points"])
def test_quiz_exports_give_their_score_columns(quiz, chosen, tmp_path, export):
    columns = [quiz["number"]]
    for name in quiz.columns[2:]:
        question, points = f"{name[1:]}: Pick one", quiz[name] * 2
        if export == "marked":
            score = points.map("{:.2f} / 2".format).rename(f"{question} [Score]")
        else:
            score = points.rename("2.0")
        columns += [chosen[0][name].rename(question), score]
    pd.concat(columns, axis=1).to_csv(path := tmp_path / "export.csv", index=False)
    settings = drafted(path)[1]
    scores = data.read_responses(settings).forms["all"].scores
    assert scores.sum().tolist() == (2 * quiz.filter(like="Q").sum()).tolist()
    assert settings.groups == []


def test_weights_and_schools_are_drafted(desk):
    frame = desk.frame.assign(W_FSTUWT=desk.frame["age"] * 3.1, SchoolID=np.arange(120) // 4 % 10)
    settings = drafted(desk.csv(frame))[1]
    assert (settings.weight_column, settings.cluster_column) == ("W_FSTUWT", "SchoolID")
    assert settings.groups == ["language"] and settings.id_column == "id"
    settings = drafted(desk.csv(frame.assign(country=np.arange(120) // 40)))[1]
    assert desk.count(data.read_responses(settings), "Sampled in") == 30
    settings = drafted(desk.csv(desk.frame.assign(centre=["North", "South", "East"] * 40)))[1]
    assert (settings.weight_column, settings.cluster_column) == (None, None)


def test_identifiers_that_recur_are_told_from_those_that_restart(desk):
    def lines(frame):
        draft = data.draft(desk.csv(frame), desk.folder / "work")
        return str(draft), draft.study_file.read_text("utf-8")

    twice = desk.frame.assign(id=np.arange(120) // 2)
    findings, text = lines(twice)
    assert "start again on each form" in findings and "\nid_column" not in text
    twice["language"] = twice.groupby("id")["language"].transform("first")
    findings, text = lines(twice)
    assert "60 identifiers are on more than one form" in findings
    assert "\ndesign: single_group" in text
    twice.loc[20:, "id"] = np.arange(100, 200)
    assert "\ncluster_column: id" in lines(twice)[1]


def test_a_draft_in_another_encoding(desk):
    path = desk.csv(desk.frame.assign(language=["한국어", "영어"] * 60), encoding="cp949")
    settings = data.load_study(data.draft(path, desk.folder, "cp949").study_file)
    assert "한국어" in set(data.read_responses(settings).forms["2014"].background["language"])


def test_a_draft_asks_for_an_encoding_that_it_cannot_know(desk):
    path = desk.csv(desk.frame.assign(language=["Русский", "Иной"] * 60), encoding="cp1251")
    with pytest.raises(InputError, match=r"not in UTF-8.*--encoding"):
        data.draft(path, desk.folder)
    with pytest.raises(InputError, match="should be an encoding's name"):
        data.draft(path, desk.folder, "russian")


@pytest.mark.parametrize("kind", ["options", "ratings from 1"])
def test_a_section_of_another_kind_is_not_taken_for_a_family(quiz, tmp_path, kind):
    rng, right = np.random.default_rng(0), quiz.filter(like="Q")
    cells = rng.choice(list("ABCD"), right.shape)
    if kind != "options":
        cells = 1 + rng.binomial(4, right.mean(axis=1).to_numpy()[:, None], right.shape)
    other = pd.DataFrame(cells, columns=[f"S{j + 1}" for j in range(10)])
    quiz.join(other).to_csv(path := tmp_path / "mixed.csv", index=False)
    assert pd.read_csv(drafted(path)[0].items_file)["item"].tolist() == [*right, *other]


def test_a_draft_gives_up_on_columns_of_too_many_values(quiz, tmp_path, monkeypatch):
    for limit, value in {"ITEMS": 15, "VALUES": 200}.items():
        monkeypatch.setattr(f"scorelab.data.limits.{limit}", value)
    monkeypatch.setattr("scorelab.data.files.delimited.BLOCK", 300)
    monkeypatch.setattr("scorelab.data.files.delimited.HEADER_SEARCH", 5)
    quiz.to_csv(path := tmp_path / "many.csv", index=False)
    draft, settings = drafted(path)
    assert settings.groups == ["track"] and "240 rows" in str(draft)
