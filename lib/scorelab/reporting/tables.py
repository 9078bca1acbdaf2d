"""Tables as files that are safe to open in a spreadsheet: a CSV each, and one workbook."""

import csv
import io
import re
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xlsxwriter
from pandas.api.types import is_numeric_dtype

from scorelab.reporting.declarations import Table

# A spreadsheet runs text that starts like this, unless it is only a signed number. A leading
# apostrophe is guarded too, so that reading back can always take one away.
FORMULA = re.compile(r"(?![+-]\d+(\.\d+)?\Z)(\s*[=+\-@]|['\t\r])")
QUOTED = re.compile(r'"[^"]*(?:""[^"]*)*"')
SHEET_ROWS, SHEET_COLUMNS, SHEET_NAME = 1_048_576, 16_384, 31
NUMBERS = float, int, np.number


def write_table(path: Path, frame: pd.DataFrame) -> None:
    """Write CSV at full precision, with text in quotes and an apostrophe before any formula."""
    safe = frame.rename(columns=lambda name: _guard(str(name)))
    for position, (_, column) in enumerate(frame.items()):
        if not is_numeric_dtype(column):
            safe.isetitem(position, column.astype(object).map(_guard))
    safe.to_csv(path, index=False, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")


def read_table(folder: str | Path, name: str) -> pd.DataFrame:
    """The table `name` of an output folder, with labels such as 007, NA or =1 as they were."""
    content = (Path(folder) / "tables" / f"{name}.csv").read_bytes().decode()
    if not content.strip():
        return pd.DataFrame()
    options: dict[str, Any] = {"keep_default_na": False, "na_values": [""]}
    labels = pd.read_csv(io.StringIO(content), dtype=str, **options)
    # Only quotes tell a label from a number, and pandas drops them before choosing a type.
    masked = QUOTED.sub(lambda field: "text" if len(field[0]) > 2 else '""', content)
    table = pd.read_csv(io.StringIO(masked), **options)
    table.columns = labels.columns
    for column in table.select_dtypes(include="str"):
        table[column] = labels[column].str.removeprefix("'")
    return table.rename(columns=lambda column: column.removeprefix("'"))


def _guard(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and FORMULA.match(value) else value


def write_tables(path: Path, title: str, tables: Mapping[Table, pd.DataFrame]) -> None:
    """Write the workbook: the tables, after two sheets that say what each and its columns are."""
    with xlsxwriter.Workbook(path, {"constant_memory": True, "nan_inf_to_errors": True}) as book:
        book.set_properties({"created": datetime(2000, 1, 1)})  # Same tables, same bytes.
        bold = book.add_format({"bold": True})
        contents, columns = map(book.add_worksheet, ["About this workbook", "Columns"])
        for sheet in (contents, columns):
            sheet.set_column(0, 1, 32)
            sheet.set_column(2, 2, 100)
        contents.write_string(0, 0, _text(title), bold)
        contents.write_row(2, 0, ["Sheet", "File", "What it holds"], bold)
        for row, (table, frame) in enumerate(tables.items(), start=3):
            if len(frame) < SHEET_ROWS and frame.shape[1] <= SHEET_COLUMNS:
                name = table.name[:SHEET_NAME]
                _fill(book.add_worksheet(name), frame, bold)
                contents.write_url(row, 0, f"internal:'{name}'!A1", string=name)
            else:
                contents.write_string(row, 0, "Too large for a sheet")
            contents.write_row(row, 1, [f"{table.name}.csv", table.about])
        columns.write_row(0, 0, ["Table", "Column", "What it means"], bold)
        declared = [(t.name, column.name, column.means) for t in tables for column in t.columns]
        for row, entry in enumerate(declared, start=1):
            columns.write_row(row, 0, entry)


def _fill(sheet: Any, table: pd.DataFrame, bold: Any) -> None:
    sheet.freeze_panes(1, 0)
    for position, (name, column) in enumerate(table.items()):
        texts = [name] if is_numeric_dtype(column) else [name, *column.unique()]
        longest = max(10, *(len(str(text)) for text in texts))
        sheet.set_column(position, position, min(50, longest + 2))
        sheet.write_string(0, position, _text(str(name)), bold)
    for row, values in enumerate(table.to_numpy(object, na_value=None).tolist(), start=1):
        for position, value in enumerate(values):
            if isinstance(value, bool | np.bool_):
                sheet.write_boolean(row, position, value)
            elif isinstance(value, NUMBERS):
                sheet.write_number(row, position, value)
            elif value is not None:  # write() would make a formula of "=1+1".
                sheet.write_string(row, position, _text(str(value)))


def _text(text: str) -> str:
    """XlsxWriter takes text between <r> and </r> for markup, unless something follows it."""
    return f"{text} " if text.endswith("</r>") else text
