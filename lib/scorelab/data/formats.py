"""One way in for every table: delimited text, workbooks, statistics packages, DataFrames."""

import datetime
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from scorelab.data import limits
from scorelab.data.columns import (
    HEADER_SEARCH,
    Block,
    Opened,
    Request,
    Table,
    check_size,
    collect,
    find_header,
)
from scorelab.data.delimited import check_expansion, open_delimited
from scorelab.data.names import match, quote, some, suggest
from scorelab.errors import InputError

BLOCK_CELLS = 4_000_000
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PACKAGES = {".sav": "sav", ".zsav": "sav", ".dta": "dta", ".sas7bdat": "sas7bdat", ".xpt": "xport"}
PARQUET = (".parquet", ".pq")
_DAMAGED = (OSError, EOFError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, pa.ArrowException)


def read_table(source: Path | pd.DataFrame, request: Request, name: str = "") -> Table:
    """The wanted columns of a file or DataFrame. `name` stands for a DataFrame in messages."""
    if isinstance(source, pd.DataFrame):
        return collect(f"the {name} DataFrame", _open_frame(source), request)
    suffix = source.suffix.lower()
    try:
        if not source.is_file():
            nearby = [path.name for path in source.parent.glob("*") if path.is_file()]
            raise InputError(
                f"{name}: there is no file {quote(source.name)} in {source.parent}. "
                + (suggest(source.name, sorted(nearby)) if nearby else "Check the path.")
            )
        if not source.stat().st_size:
            raise InputError(f"{source.name} is empty. It needs a header row and data below it.")
        with ExitStack() as stack:
            if suffix in WORKBOOKS:
                return _read_workbook(source, request)
            if suffix in PACKAGES:
                return _read_package(source, request)
            if suffix in PARQUET:
                return collect(source.name, _open_parquet(source, request, stack), request)
            return collect(source.name, open_delimited(source, request, stack), request)
    except UnicodeError:
        raise InputError(
            f"{source.name} is not all in one encoding. Save it as UTF-8, or set `encoding`, "
            "for example to cp1252."
        ) from None
    except _DAMAGED as error:
        raise _unreadable(source, error) from None


def _unreadable(path: Path, error: BaseException) -> InputError:
    return InputError(
        f"{path.name} cannot be read as a {path.suffix or 'text'} file ({quote(error)}). Check "
        "that it is whole, has no password and has the right extension, or save it as CSV."
    )


def _text(value: Any) -> str:
    """A cell as a CSV file would hold it."""
    if isinstance(value, float | np.floating):
        return "" if np.isnan(value) else f"{value:.15g}"
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    return "" if value is None else str(value)


def _texts(cells: pd.Series) -> pa.Array:
    try:
        codes, values = pd.factorize(cells)
    except TypeError:  # lists or other unhashable cells
        codes, values = pd.factorize(cells.map(str))
    return pa.array(["", *map(_text, values)], pa.string()).take(codes + 1)


def _block_rows(positions: Sequence[int]) -> int:
    return max(1, BLOCK_CELLS // len(positions))


def _open_frame(frame: pd.DataFrame) -> Opened:
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)

    def blocks(positions: list[int]) -> Iterator[Block]:
        step = _block_rows(positions)
        for start in range(0, len(frame), step):
            yield {i: _texts(frame.iloc[start : start + step, i]) for i in positions}

    return Opened([_text(name) for name in frame.columns], blocks)


def _open_parquet(path: Path, request: Request, stack: ExitStack) -> Opened:
    from pyarrow.parquet import ParquetFile

    file = stack.enter_context(ParquetFile(path))
    header, metadata = file.schema_arrow.names, file.metadata
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    check_expansion(path, sum(group.total_byte_size for group in groups), limits.TEXT_BYTES)

    def blocks(positions: list[int]) -> Iterator[Block]:
        check_size(path.name, metadata.num_rows, len(positions), request)
        names = [header[i] for i in positions]
        for batch in file.iter_batches(_block_rows(positions), columns=names, use_threads=False):
            yield {i: _texts(batch[header[i]].to_pandas()) for i in positions}

    return Opened(header, blocks)


def _read_package(path: Path, request: Request) -> Table:
    """SPSS, Stata or SAS. Values that the file declares missing arrive as blanks."""
    import pyreadstat

    read: Callable[..., Any] = getattr(pyreadstat, f"read_{PACKAGES[path.suffix.lower()]}")
    options = {"encoding": request.encoding} if request.encoding else {}

    def blocks(positions: list[int]) -> Iterator[Block]:
        check_size(path.name, meta.number_rows or 0, len(positions), request)
        names = [meta.column_names[i] for i in positions]
        step, start = 4 * _block_rows(positions), 0  # each call scans the file from its start
        while True:
            frame, _ = read(str(path), usecols=names, row_offset=start, row_limit=step, **options)
            if len(frame):
                yield {i: _texts(frame[meta.column_names[i]]) for i in positions}
            start += step
            if len(frame) < step or start == meta.number_rows:
                return

    try:
        _, meta = read(str(path), metadataonly=True, **options)
        labels = {
            name: {_text(value): str(label) for value, label in pairs.items()}
            for name, pairs in meta.variable_value_labels.items()
        }
        return collect(path.name, Opened(meta.column_names, blocks, labels=labels), request)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        raise _unreadable(path, error) from None


def _read_workbook(path: Path, request: Request) -> Table:
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    _check_workbook(path)
    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            names = [
                sheet.name
                for sheet in book.sheets_metadata
                if sheet.typ == SheetTypeEnum.WorkSheet
                and (request.sheet or sheet.visible == SheetVisibleEnum.Visible)
            ]
            if request.sheet:
                if (found := match(request.sheet, names)) is None:
                    raise InputError(
                        f"{path.name} has no sheet {quote(request.sheet)} "
                        f"(`{request.sheet_key}`). {suggest(request.sheet, names)}"
                    )
                names = [found]
            sheets = {name: _open_sheet(book.get_sheet_by_name(name), request) for name in names}
    except CalamineError as error:
        raise _unreadable(path, error) from None
    filled = [name for name, (opened, _) in sheets.items() if any(opened.header)]
    if not filled:
        raise InputError(f"{path.name} is empty. It needs a header row and data below it.")
    most = max(hits for _, hits in sheets.values())
    likely = [name for name in filled if sheets[name][1] >= most / 2]
    if len(likely) > 1 and request.sheet_key:
        raise InputError(
            f"{path.name} has the sheets {some(likely)}. Choose one with `{request.sheet_key}`."
        )
    best = max(likely, key=lambda name: sheets[name][1])
    opened = sheets[best][0]
    if len(filled) == 1 and not request.sheet:
        return collect(path.name, opened, request)
    opened.notes.append((f"Read from the sheet {quote(best)}", "files", 1))
    return replace(collect(f"{path.name} (sheet {quote(best)})", opened, request), sheet=best)


def _check_workbook(path: Path) -> None:
    """Refuse what would not fit in memory: a sheet is held as a full rectangle."""
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        parts = archive.infolist()
        check_expansion(path, sum(part.file_size for part in parts), limits.WORKBOOK_BYTES)
        for part in (part for part in parts if "worksheets/" in part.filename):
            with archive.open(part) as stream:
                corner = re.search(rb'dimension ref="\w+:([A-Z]+)(\d+)"', stream.read(4096))
            if corner:
                width = sum((c - 64) * 26**i for i, c in enumerate(reversed(corner[1])))
                if width * int(corner[2]) > limits.SHEET_CELLS:
                    raise InputError(
                        f"{path.name} has a sheet that reaches {(corner[1] + corner[2]).decode()}"
                        f", over the limit of {limits.SHEET_CELLS:,} cells. Delete its unused "
                        "rows and columns, or save it as CSV."
                    )


def _open_sheet(sheet: Any, request: Request) -> tuple[Opened, int]:
    """The sheet, and how many wanted names its header holds."""
    if sheet.start is None:
        return Opened([], lambda positions: []), 0
    top, left = sheet.start  # rows are counted from the sheet's first, columns from `left`
    head = [list(map(_text, row)) for row in islice(sheet.iter_rows(), top, top + HEADER_SEARCH)]
    row, hits = find_header(head, request)
    first = top + row + 1
    merged = {  # a cell merged down a column holds for every row that it spans
        (start[0], start[1] - left): end[0]
        for start, end in sheet.merged_cell_ranges or []
        if start[0] >= first and start[1] == end[1]
    }

    def blocks(positions: list[int]) -> Iterator[Block]:
        rows = list(islice(sheet.iter_rows(), first, None)) if merged else None
        for (start, column), end in merged.items():
            if rows and start - first < len(rows) and 0 <= column < len(rows[0]):
                for cells in rows[start - first : end - first + 1]:
                    cells[column] = rows[start - first][column]
        stream = iter(rows) if rows else islice(sheet.iter_rows(), first, None)
        while chunk := list(islice(stream, _block_rows(range(4 * len(head[row]))))):
            cells = np.array(chunk, dtype=object)
            yield {i: _texts(pd.Series(cells[:, i], dtype=object)) for i in positions}

    return Opened(head[row], blocks, first + 1), hits
