import csv

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from python_calamine import CalamineWorkbook

from scorelab.reporting import Column, Table, read_table
from scorelab.reporting.tables import write_table
from scorelab.run.publishing import write_exhibits


@pytest.fixture
def save(tmp_path):
    def save(title="Title", **frames):
        (tmp_path / "out").mkdir()
        tables = {Table(name, "About.", Column("n", "People")): f for name, f in frames.items()}
        write_exhibits(tmp_path / "out", title, tables, [], None)

    return save


def hostile(labels):
    count = len(labels)
    return pd.DataFrame(
        {
            "group": labels,
            "form": "2014",
            "=difference": -np.arange(1, count + 1) / 7,
            "se": [np.nan, *np.ones(count - 1) / 3],
            "n": range(count),
            "over": np.arange(count) > 2,
        }
    )


def test_a_table_reads_back_as_it_was(save, labels, tmp_path):
    table = hostile(labels)
    save(t=table.astype({"group": "category"}))
    pd.testing.assert_frame_equal(read_table(tmp_path / "out", "t"), table, check_exact=True)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.text("ab1.-+=@'\",;\n\r\t é", min_size=1), min_size=1), st.floats())
def test_any_labels_and_numbers_read_back(tmp_path_factory, texts, number):
    folder = tmp_path_factory.mktemp("out")
    (folder / "tables").mkdir()
    table = pd.DataFrame({"label": texts, "x": number})
    write_table(folder / "tables" / "t.csv", table)
    pd.testing.assert_frame_equal(read_table(folder, "t"), table, check_exact=True)


def test_no_csv_field_is_a_formula_and_negative_numbers_stay_numbers(save, labels, tmp_path):
    save(t=hostile(labels))
    with (tmp_path / "out/tables/t.csv").open(newline="", encoding="utf-8") as file:
        header, *rows = csv.reader(file)
    assert header[2] == "'=difference"
    assert [row[0] for row in rows if row[0].lstrip()[0] in "=+-@"] == ["-1"]
    assert [float(row[2]) for row in rows] == list(hostile(labels)["=difference"])


def test_the_workbook_keeps_text_as_text_and_numbers_as_numbers(save, labels, tmp_path):
    save("=title", t=hostile(labels), a_name_far_too_long_for_any_one_sheet=hostile(labels)[:0])

    book = openpyxl.load_workbook(tmp_path / "out/tables.xlsx")
    assert len(book.sheetnames) == 4
    assert [cell.value for cell in book["Columns"][2]] == ["t", "n", "People"]
    assert {c.data_type for sheet in book for row in sheet for c in row} == {"s", "n", "b"}
    assert [cell.value for cell in book["t"]["A"][1:]] == labels
    _, form, difference, se, n, over = (cell.value for cell in book["t"][2])
    assert (form, se, n, over) == ("2014", None, 0, False)
    assert abs(difference + 1 / 7) < 1e-15


def test_the_workbook_holds_what_xml_cannot_and_two_readers_agree(save, tmp_path):
    texts = ["a\x1bb", "_x0041_", " lead", "<r>x</r>.", "a\r\nb", "&amp;"]
    mixed = [1.5, "text", None, True, pd.Timestamp("2014-05-01"), np.int64(3)]
    numbers = [1e-300, 0.3, np.inf, -2.0, np.nan, 1e22]
    save(t=pd.DataFrame({"text": texts, "mixed": mixed, "number": numbers}), bare=pd.DataFrame())

    path = tmp_path / "out/tables.xlsx"
    _, *rows = (
        CalamineWorkbook.from_path(path).get_sheet_by_name("t", load_merged_cells=False).to_python()
    )
    assert [row[0] for row in rows] == texts
    assert [row[1] for row in rows] == [1.5, "text", "", True, "2014-05-01 00:00:00", 3]
    sheet = openpyxl.load_workbook(path, data_only=True)["t"]
    assert [c.value for c in sheet["C"][1:]] == [1e-300, 0.3, "#DIV/0!", -2, None, 1e22]
    assert (sheet["A1"].font.b, sheet["A2"].font.b, sheet.freeze_panes) == (True, False, "A2")
