"""tables.xlsx: an output folder's tables, after a sheet that says what each one holds.

XlsxWriter makes the workbook, with an empty sheet for each table. Those sheets are written here,
since a study has some 400,000 cells and XlsxWriter takes five times as long over each.
"""

import io
import math
import re
import zipfile
from collections.abc import Iterator, Mapping
from datetime import datetime
from functools import lru_cache
from html import escape
from pathlib import Path
from typing import IO, Any

import pandas as pd
import xlsxwriter
from pandas.api.types import is_bool, is_number, is_numeric_dtype
from xlsxwriter.utility import xl_col_to_name

SHEET_ROWS, SHEET_COLUMNS, SHEET_NAME, CELL_LENGTH = 1_048_576, 16_384, 31, 32_767
CONTENTS = "About this workbook"
OPENING = (
    '<?xml version="1.0" encoding="UTF-8" standalone="yes"?>\n'
    '<worksheet xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main">'
    '<dimension ref="A1:{corner}"/><sheetViews><sheetView workbookViewId="0">'
    '<pane ySplit="1" topLeftCell="A2" activePane="bottomLeft" state="frozen"/>'
    "</sheetView></sheetViews>"
)
BOLD = ' s="1"'  # the first format that the sheet of contents uses
# What XML cannot hold is written as _x001B_, and so is the _ of text that already looks like that.
UNWRITABLE = re.compile(r"[\0-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[\da-fA-F]{4}_)")


class Workbook:
    """Each sheet goes to disk as it is added, so that little is left to do at the end."""

    def __init__(self, folder: Path) -> None:
        self._file = zipfile.ZipFile(
            folder / "tables.xlsx", "w", zipfile.ZIP_DEFLATED, compresslevel=2
        )
        self._outline = io.BytesIO()
        self._book = xlsxwriter.Workbook(self._outline, {"in_memory": True})
        self._book.set_properties({"created": datetime(2000, 1, 1)})  # Same tables, same bytes.
        self._contents = self._book.add_worksheet(CONTENTS)
        self._listed: list[tuple[str | None, str, str]] = []

    def add(self, stem: str, table: pd.DataFrame, caption: str) -> None:
        """Add the table that tables/<stem>.csv holds."""
        name = None
        if len(table) < SHEET_ROWS and table.shape[1] <= SHEET_COLUMNS:
            is_free = len(stem) <= SHEET_NAME and not self._book.get_worksheet_by_name(stem)
            name = stem if is_free else f"{stem[: SHEET_NAME - 4]}~{len(self._listed) + 1}"
            self._book.add_worksheet(name)
            with self._part(f"xl/worksheets/sheet{len(self._book.worksheets())}.xml") as sheet:
                sheet.writelines(_sheet(table))
        self._listed.append((name, f"{stem}.csv", caption))

    def close(self, about: str) -> None:
        contents, bold = self._contents, self._book.add_format({"bold": True})
        contents.set_column(0, 1, 32)
        contents.set_column(2, 2, 100)
        contents.write_string(0, 0, _not_markup(about), bold)
        contents.write_row(2, 0, ["Sheet", "File", "What it holds"], bold)
        for row, (name, file, caption) in enumerate(self._listed, start=3):
            if name:
                contents.write_url(row, 0, f"internal:'{name}'!A1", string=name)
            else:
                contents.write_string(row, 0, "Too large for a sheet")
            contents.write_string(row, 1, file)
            contents.write_string(row, 2, _not_markup(caption))
        self._book.close()
        with self._file, zipfile.ZipFile(self._outline) as outline:
            for name in sorted(set(outline.namelist()) - set(self._file.namelist())):
                with self._part(name) as part:
                    part.write(outline.read(name).decode())

    def _part(self, name: str) -> IO[str]:
        return io.TextIOWrapper(self._file.open(name, "w"), "utf-8", newline="")


def write_workbook(
    folder: Path, about: str, tables: Mapping[str, tuple[pd.DataFrame, str]]
) -> None:
    """`tables` has each one, with its caption, by its file's stem."""
    book = Workbook(folder)
    for stem, (table, caption) in tables.items():
        book.add(stem, table, caption)
    book.close(about)


def _sheet(table: pd.DataFrame) -> Iterator[str]:
    letters = list(map(xl_col_to_name, range(table.shape[1])))
    yield OPENING.format(corner=f"{letters[-1] if letters else 'A'}{len(table) + 1}")
    if letters:
        yield "<cols>"
        for number, (name, column) in enumerate(table.items(), start=1):
            texts = [name] if is_numeric_dtype(column) else [name, *column.unique()]
            width = min(50, max(10, *(len(str(text)) for text in texts)) + 2)
            yield f'<col min="{number}" max="{number}" width="{width}" customWidth="1"/>'
        yield "</cols>"
    header = zip(letters, map(str, table.columns), strict=True)
    yield '<sheetData><row r="1">'
    yield from (f'<c r="{letter}1"{BOLD}{_text(name)}' for letter, name in header)
    yield "</row>"
    columns = [map(_cell, column.tolist()) for _, column in table.items()]
    for number, cells in enumerate(zip(*columns, strict=True), start=2):
        row = str(number)
        filled = [
            f'<c r="{at}{row}"{cell}' for at, cell in zip(letters, cells, strict=True) if cell
        ]
        yield f'<row r="{row}">{"".join(filled)}</row>'
    yield "</sheetData></worksheet>"


def _cell(value: Any) -> str:
    """The rest of a cell's element after its address; nothing for a missing value."""
    if isinstance(value, str):
        return _text(value)
    if is_bool(value):
        return f' t="b"><v>{int(value)}</v></c>'
    if not (isinstance(value, float) or is_number(value)):
        return "" if pd.isna(value) is True else _text(str(value))
    if math.isfinite(value):
        return f"><v>{value}</v></c>"
    return "" if math.isnan(value) else ' t="e"><v>#DIV/0!</v></c>'


@lru_cache(maxsize=2**12)
def _text(text: str) -> str:
    safe = UNWRITABLE.sub(lambda found: f"_x{ord(found[0]):04X}_", escape(text[:CELL_LENGTH]))
    return safe and f' t="inlineStr"><is><t xml:space="preserve">{safe}</t></is></c>'


def _not_markup(text: str) -> str:
    """XlsxWriter takes text between <r> and </r> for markup, unless something follows it."""
    return f"{text} " if text.endswith("</r>") else text
