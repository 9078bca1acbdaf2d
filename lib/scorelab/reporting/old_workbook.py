"""tables.xlsx: an output folder's tables, after a sheet that says what each one holds."""

from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xlsxwriter
from pandas.api.types import is_numeric_dtype

SHEET_ROWS, SHEET_COLUMNS, SHEET_NAME = 1_048_576, 16_384, 31
NUMBERS = float, int, np.number


class Workbook:
    """Each sheet goes to disk as it is added, so that little is left to do at the end."""

    def __init__(self, folder: Path, scratch: Path | None = None) -> None:
        options = {"constant_memory": True, "nan_inf_to_errors": True, "tmpdir": scratch}
        self._book = xlsxwriter.Workbook(folder / "tables.xlsx", options)
        self._book.set_properties({"created": datetime(2000, 1, 1)})  # Same tables, same bytes.
        self._bold = self._book.add_format({"bold": True})
        self._contents = self._book.add_worksheet("About this workbook")
        self._listed: list[tuple[str | None, str, str]] = []

    def add(self, stem: str, table: pd.DataFrame, caption: str) -> None:
        """Add the table that tables/<stem>.csv holds."""
        name = None
        if len(table) < SHEET_ROWS and table.shape[1] <= SHEET_COLUMNS:
            is_free = len(stem) <= SHEET_NAME and not self._book.get_worksheet_by_name(stem)
            name = stem if is_free else f"{stem[: SHEET_NAME - 4]}~{len(self._listed) + 1}"
            self._fill(self._book.add_worksheet(name), table)
        self._listed.append((name, f"{stem}.csv", caption))

    def close(self, about: str) -> None:
        contents = self._contents
        contents.set_column(0, 1, 32)
        contents.set_column(2, 2, 100)
        contents.write_string(0, 0, _text(about), self._bold)
        contents.write_row(2, 0, ["Sheet", "File", "What it holds"], self._bold)
        for row, (name, file, caption) in enumerate(self._listed, start=3):
            if name:
                contents.write_url(row, 0, f"internal:'{name}'!A1", string=name)
            else:
                contents.write_string(row, 0, "Too large for a sheet")
            contents.write_string(row, 1, file)
            contents.write_string(row, 2, _text(caption))
        self._book.close()

    def _fill(self, sheet: Any, table: pd.DataFrame) -> None:
        sheet.freeze_panes(1, 0)
        for position, (name, column) in enumerate(table.items()):
            texts = [name] if is_numeric_dtype(column) else [name, *column.unique()]
            longest = max(10, *(len(str(text)) for text in texts))
            sheet.set_column(position, position, min(50, longest + 2))
            sheet.write_string(0, position, _text(str(name)), self._bold)
        for row, values in enumerate(table.to_numpy(object, na_value=None).tolist(), start=1):
            for position, value in enumerate(values):
                if isinstance(value, bool | np.bool_):
                    sheet.write_boolean(row, position, value)
                elif isinstance(value, NUMBERS):
                    sheet.write_number(row, position, value)
                elif value is not None:  # write() would make a formula of "=1+1".
                    sheet.write_string(row, position, _text(str(value)))


def write_workbook(
    folder: Path, about: str, tables: Mapping[str, tuple[pd.DataFrame, str]]
) -> None:
    """`tables` has each one, with its caption, by its file's stem."""
    book = Workbook(folder)
    for stem, (table, caption) in tables.items():
        book.add(stem, table, caption)
    book.close(about)


def _text(text: str) -> str:
    """XlsxWriter takes text between <r> and </r> for markup, unless something follows it."""
    return f"{text} " if text.endswith("</r>") else text
