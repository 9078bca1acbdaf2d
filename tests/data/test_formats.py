"""Every format, and every way of saving it, gives the tables of the clean file."""

import re
import unicodedata
import zipfile
from xml.sax.saxutils import escape

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest

from scorelab.data.files import delimited


def floats(frame):
    return frame.astype(dict.fromkeys(frame.select_dtypes("Int64"), float))


def csv_with(**options):
    return lambda frame, path: frame.to_csv(path, index=False, **options)


def write_ods(frame, path):
    def cell(value):
        if pd.isna(value):
            return "<table:table-cell/>"
        text = f"<text:p>{escape(str(value))}</text:p>"
        return f'<table:table-cell office:value-type="string">{text}</table:table-cell>'

    rows = [list(frame), *frame.to_numpy().tolist()]
    body = "".join(f"<table:table-row>{''.join(map(cell, r))}</table:table-row>" for r in rows)
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f"<office:document-content {spaces}><office:body><office:spreadsheet>"
            f'<table:table table:name="Data">{body}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )


WRITERS = {
    "a.csv": csv_with(),
    "a.tsv": csv_with(sep="\t"),
    "semicolons.csv": lambda frame, path: csv_with(sep=";", decimal=",")(floats(frame), path),
    "bars.txt": csv_with(sep="|"),
    "r.dat": csv_with(sep=" ", na_rep="", quoting=1),
    "bom.csv": csv_with(encoding="utf-8-sig"),
    "utf16.txt": csv_with(encoding="utf-16", sep="\t", lineterminator="\r\n"),
    "a.csv.gz": csv_with(),
    "a.tsv.bz2": csv_with(sep="\t"),
    "a.csv.xz": csv_with(),
    "a.csv.zip": csv_with(),
    "a.xlsx": lambda frame, path: frame.to_excel(
        path,
        index=False,
        engine="xlsxwriter",
        engine_kwargs={"options": {"strings_to_formulas": False}},
    ),
    "a.ods": write_ods,
    "a.parquet": lambda frame, path: frame.to_parquet(path),
    "a.sav": lambda frame, path: pyreadstat.write_sav(floats(frame), path),
    "a.zsav": lambda frame, path: pyreadstat.write_sav(floats(frame), path, compress=True),
    "a.dta": lambda frame, path: pyreadstat.write_dta(floats(frame), path),
    "a.xpt": lambda frame, path: pyreadstat.write_xport(floats(frame), path),
}


def test_the_clean_file_holds_what_was_written(desk):
    form, written = desk.clean.forms["2014"], desk.frame[desk.frame["form"] == "2014"]
    assert list(form.scores) == ["L1", "L2", "L3", "R1", "R2", "R3", "R10"]
    assert set(form.scores.dtypes) == {np.dtype("float32")}
    expected = written[form.scores.columns].fillna(0).astype(float)
    expected["language"] = written["language"]
    expected["age"] = np.where(written["age"] < 30.5, "young", "old")
    got = pd.concat([form.scores, form.background], axis=1)
    assert sorted(got.to_numpy().tolist()) == sorted(expected.to_numpy().tolist())
    assert list(form.background["language"].cat.categories) == ["Español", "Français", "NA", "None"]
    assert list(form.background["age"].cat.categories) == ["young", "old"]


@pytest.mark.parametrize("name", WRITERS)
def test_responses_and_items_in_every_format(desk, name):
    WRITERS[name](desk.frame, desk.folder / name)
    WRITERS[name](desk.items, desk.folder / f"items_{name}")
    desk.assert_clean(desk.folder / name, items=desk.folder / f"items_{name}")


@pytest.mark.parametrize("seed", range(4))
def test_random_tables_survive_every_format(seed, tmp_path, read_one):
    rng = np.random.default_rng(seed)
    size, width = rng.integers(20, 60), rng.integers(2, 12)
    labels = ["NA", "None", "日本語", "Ελληνικά", 'a, "b"; c', "=1+1", "<b>", "007", "-1", "no"]
    frame = pd.DataFrame({"label": rng.choice(labels, size)})
    for j in range(width):
        scores = rng.integers(rng.integers(2, 5), size=size).astype(float)
        frame[f"Q{j}"] = np.where(rng.random(size) < 0.2 * (j > 0), np.nan, scores)
    expected = sorted(frame.fillna(-1).to_numpy().tolist())
    for name, write in WRITERS.items():
        write(frame, tmp_path / name)
        form = read_one(tmp_path / name, groups=["label"], omitted="not_given").forms["all"]
        got = pd.concat([form.background, form.scores.fillna(-1)], axis=1)
        assert sorted(got.to_numpy().tolist()) == expected, name


def each_line(change):
    return lambda text: "".join(change(line) + "\n" for line in text.splitlines())


AS_SAVED = {
    "Windows line ends": lambda text: text.replace("\n", "\r\n"),
    "utf-16 big-endian": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "old Mac line ends": lambda text: text.replace("\n", "\r"),
    "no last line end": str.rstrip,
    "title": lambda text: 'Results, spring\n"Form: all; language: any"\n\n' + text,
    "separator hint": lambda text: "sep=;\n" + text.replace(",", ";"),
    "footnote": lambda text: text + "\nExported on Monday\n",
    "empty rows": lambda text: text.replace("\n7,", "\n\n,,,,,,,,,,,\n7,") + "\n\n",
    "empty columns": each_line(lambda line: f",,{line},,"),
    "trailing separator below the header": lambda t: t.replace("\n", ",\n").replace(",\n", "\n", 1),
    "spaces": each_line(lambda line: line.replace(",", " ,\u00a0 ")),
    "spaces before quotes": each_line(lambda line: '"' + line.replace(",", '", "') + '"'),
    "capital headers": lambda text: text[:50].upper() + text[50:],
    "capital form names": lambda text: text.replace("Old", "OLD", 9),
    "one label in capitals": lambda text: text.replace("Español", "ESPAÑOL ", 2),
    "one label with a full stop": lambda text: text.replace("Español", "Español.", 1),
    "decomposed accents": lambda text: unicodedata.normalize("NFD", text),
    "scores and forms written 1.0": lambda t: t.replace(",1,", ",1.0,").replace("2014", "2014.0"),
    "R's NA": lambda text: text.replace(",,", ",NA,"),
    "truth values": lambda text: text.replace(",1,", ",TRUE,").replace(",0,", ",FALSE,"),
}


@pytest.mark.parametrize("way", AS_SAVED)
def test_text_as_people_save_it(desk, way):
    text = desk.frame.to_csv(index=False, lineterminator="\n")
    assert AS_SAVED[way](text) != text
    desk.assert_clean(desk.file(AS_SAVED[way](text)))


def test_blocks_may_end_anywhere(desk, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK", 301)
    frame = desk.frame.assign(note=['two\nlines, "quoted"', ""] * 60)
    for encoding in ("utf-8", "utf-16", "cp1252"):
        desk.assert_clean(desk.csv(frame, encoding=encoding), encoding=encoding)
    assert "row 101, item 'R1'" in desk.refusal(desk.csv(desk.changed(99, "R1", "x")))


@pytest.mark.parametrize("declared", ["cp1250", "cp1251", "cp1252", "cp932", "cp949", "gbk"])
@pytest.mark.parametrize("marked", ["utf-8-sig", "utf-16"])
def test_a_file_marked_as_unicode_need_not_share_the_studys_encoding(desk, declared, marked):
    desk.assert_clean(desk.csv(desk.frame, encoding=marked), encoding=declared)


LEGACY = {
    "cp932": "日本語",
    "cp949": "한국어",
    "cp1250": "Čeština",
    "cp1251": "Русский",
    "cp1252": "Français",
}


@pytest.mark.parametrize(("encoding", "label"), LEGACY.items())
def test_a_label_that_is_not_unicode_needs_its_encoding(desk, encoding, label):
    path = desk.csv(desk.frame.assign(language="x", **{label: 1}), encoding=encoding)
    assert "not in UTF-8" in desk.refusal(path)
    path = desk.csv(desk.frame.assign(language=label), encoding=encoding)
    assert "not in UTF-8" in desk.refusal(path)
    assert desk.read(path, groups=["age"]).forms["Old"].scores.shape == (60, 7)  # if it is used
    items = desk.csv(desk.items.assign(type=label), "items.csv", encoding=encoding)
    assert set(desk.read(path, items=items, encoding=encoding).items["type"]) == {label}
    assert set(desk.read(path, encoding=encoding).forms["Old"].background["language"]) == {label}
    assert "`encoding` is 'klingon': should be an encoding's name" in desk.refusal(
        path, encoding="klingon"
    )


def test_rows_without_their_last_blank_cells_are_counted(desk):
    frame = desk.changed(3, "R10", None)
    read = desk.read(desk.file(frame.to_csv(index=False, lineterminator="\n").replace(",\n", "\n")))
    desk.assert_same(read, desk.read(frame))
    assert desk.count(read, "Short rows") == 1


def test_dataframes(desk):
    desk.assert_clean(desk.frame)
    desk.assert_clean(
        floats(desk.frame).set_index(["form", "id"]), items=desk.items.set_index("item")
    )
    desk.assert_clean(desk.frame.astype({"language": "category", "L2": bool}))


def test_one_workbook_holds_everything(desk):
    path = desk.folder / "book.xlsx"
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"Read me": ["Spring results"]}).to_excel(book, sheet_name="Notes")
        desk.frame.to_excel(book, sheet_name="Data", index=False, startrow=3, startcol=2)
        desk.items.set_index(["section", "item"]).to_excel(book, sheet_name="Items")  # merges cells
    desk.assert_clean(path, items=path)


def test_a_choice_of_sheet(desk):
    path = desk.folder / "book.xlsx"
    with pd.ExcelWriter(path) as book:
        desk.frame.to_excel(book, sheet_name="Both", index=False)
        for form, part in desk.frame.groupby("form"):
            part.to_excel(book, sheet_name=form, index=False)
    assert "sheets 'Both', '2014', 'Old'. Choose one with `sheet`" in desk.refusal(path)
    assert "no sheet 'Bath' (`sheet`). Did you mean 'Both'?" in desk.refusal(path, sheet="Bath")
    desk.assert_clean(path, sheet="both")
    desk.assert_clean({2014: path, "Old": path}, sheet={2014: 2014, "Old": "Old"})


@pytest.mark.parametrize(("cell", "shown"), [("#REF!", "'#REF!'"), ("=1+0", "no stored result")])
def test_a_broken_formula_is_not_an_omission(desk, cell, shown):
    path = desk.folder / "book.xlsx"
    desk.frame.to_excel(path, index=False, startrow=2, startcol=1)
    book = openpyxl.load_workbook(path)
    book.active["G9"] = cell
    book.save(path)
    message = desk.refusal(path)
    assert "row 9, item 'L2'" in message
    assert shown in message


@pytest.mark.parametrize("package", ["sav", "dta"])
def test_value_labels_and_declared_missing_values(desk, package):
    frame = floats(desk.frame)
    languages = dict(enumerate(["None", "NA", "Español", "Français"], start=1))
    frame["language"] = frame["language"].map({v: k for k, v in languages.items()})
    frame["form"] = frame["form"].map({"2014": 1, "Old": 2})
    frame["L2"] = 2 - frame["L2"]
    labels = {
        "language": languages,
        "form": {1: "2014", 2: "Old"},
        "L2": {1: "Correct", 2: "Incorrect"},
        "R1": {0: "wrong", 1: "right"},
        "R10": {0: "No credit", 1: "Partial credit", 2: "Full credit"},
    }
    path = desk.folder / f"labelled.{package}"
    if package == "sav":
        frame["R2"] = frame["R2"].fillna(9)
        pyreadstat.write_sav(frame, path, variable_value_labels=labels, missing_ranges={"R2": [9]})
    else:
        frame["R2"] = frame["R2"].astype(object).fillna("a")
        pyreadstat.write_dta(
            frame, path, variable_value_labels=labels, missing_user_values={"R2": ["a"]}
        )
    desk.assert_clean(path)
    by_code = desk.read(path, groups=["language"], collapse={"language": {"Romance": [3, 4]}})
    groups = by_code.forms["Old"].background["language"].cat.categories
    assert list(groups) == ["Romance", "NA", "None"]


def test_an_error_is_found_however_the_workbook_spells_it(desk):
    plain, odd = desk.folder / "plain.xlsx", desk.folder / "odd.xlsx"
    desk.changed(3, "language", "#REF!").to_excel(plain, index=False, engine="openpyxl")
    with zipfile.ZipFile(plain) as source, zipfile.ZipFile(odd, "w") as target:
        for name in source.namelist():
            part = source.read(name)
            if "worksheets/" in name:
                part = part.replace(b'r="C5" t="e"', b"t='e' r='C5'").replace(
                    b"xmlns=", b"xmlns:x="
                )
                part = re.sub(rb"<(/?)(?=\w)", rb"<\1x:", part)
                assert b"<x:c t='e'" in part
            target.writestr(name, part)
    assert "row 5: 'language' holds '#REF!'" in desk.refusal(odd)


def test_an_error_among_options_is_not_a_wrong_answer(chosen, refusal):
    frame, items = chosen
    frame.loc[9, "Q2"] = "#VALUE!"
    assert "row 10, item 'Q2': '#VALUE!' is a spreadsheet's error" in refusal(frame, items=items)


def test_row_names_as_r_writes_them(quiz, read_one, refusal, tmp_path):
    path = tmp_path / "table.txt"
    quiz.rename(index="r{}".format).to_csv(path, sep=" ", index_label=False, quoting=2)
    assert read_one(path).forms["all"].scores.equals(read_one(quiz).forms["all"].scores)
    quiz.to_csv(path, index_label=False)  # unquoted, it could as well be the last name that lacks
    assert "row names" in refusal(path)


def test_a_file_without_a_header_is_told_so_and_not_quoted(chosen, refusal, tmp_path):
    frame, path = chosen[0], tmp_path / "marks.dat"
    lines = frame["number"].astype(str) + " " + frame.filter(like="Q").sum(axis=1)
    path.write_text("\n".join(lines))
    line = refusal(path, items=None, answers="marks", key="A" * 10)
    assert "has no header" in line and "501" not in line
    frame.filter(like="Q").to_csv(path, index=False, header=False)
    assert "has no header" in refusal(path)


def test_no_refusal_holds_a_local_path(refusal, tmp_path):
    (tmp_path / "salaries.csv").write_text("x")
    (tmp_path / "bad.parquet").write_text("x")
    (tmp_path / "bad.sav").write_text("x")
    (tmp_path / "inner").mkdir()
    for name in ("answers.csv", "inner", "bad.parquet", "bad.sav"):
        line = refusal(tmp_path / name)
        assert name in line and tmp_path.parent.name not in line and "salaries" not in line


@pytest.mark.parametrize("name", ["a.sav", "a.zsav", "a.dta", "a.xpt", "a.parquet"])
def test_a_file_that_is_cut_off_loses_nobody(desk, name):
    WRITERS[name](desk.frame, path := desk.folder / name)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4 | 1])
    assert "Check that it is whole" in desk.refusal(path)
