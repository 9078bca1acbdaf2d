"""One way in for every table: delimited text, workbooks, statistics packages, DataFrames."""

import math
import re
import warnings
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from fnmatch import fnmatch
from functools import partial
from itertools import islice
from lzma import LZMAError
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from zipfile import BadZipFile, ZipFile, is_zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from scorelab.data import limits
from scorelab.data.files import columns
from scorelab.data.files.columns import Chunk, Column, Opened, Request, Table, cell_text, collect
from scorelab.data.files.delimited import open_delimited
from scorelab.errors import InputError
from scorelab.names import match, nearest, number, quote, some, suggest

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PACKAGES = {".sav": "sav", ".zsav": "sav", ".dta": "dta", ".sas7bdat": "sas7bdat", ".xpt": "xport"}
_WHERE = "Name a file, not a folder. In a study file, paths start from that file's folder."
_CODE_PAGES = "Western is cp1252, Cyrillic cp1251, Japanese cp932, Korean cp949, Chinese gbk."
_DAMAGED = OSError, EOFError, BadZipFile, zlib.error, LZMAError, pa.ArrowException, CalamineError


def read_file(source: Path | pd.DataFrame, request: Request, name: str = "") -> Table:
    """The wanted columns of a file or DataFrame. `name` stands for a DataFrame in messages."""
    if isinstance(source, pd.DataFrame):
        return collect(f"the {name} DataFrame", _open_frame(source), request)
    try:
        "".encode(request.encoding or "utf-8")
    except LookupError:
        problem = f"`encoding` is {quote(request.encoding)}: should be an encoding's name."
        raise InputError(f"{problem} {_CODE_PAGES}") from None
    file, suffix = source.absolute().name, source.suffix.lower()
    try:
        if not source.is_file():
            near = nearest(file, sorted(p.name for p in source.parent.glob("*.*")), 0.8)
            hint = f"Did you mean {quote(near)}?" if near else _WHERE
            raise InputError(f"{name}: there is no file {quote(file)}. {hint}")
        if suffix in WORKBOOKS:
            return _read_workbook(source, request)
        if suffix in PACKAGES:
            return _read_package(source, request)
        with ExitStack() as stack:
            parquet = suffix in (".parquet", ".pq")
            opened = (_open_parquet if parquet else open_delimited)(source, request, stack)
            return collect(file, opened, request)
    except UnicodeError:
        raise InputError(
            f"{file} is not in {request.encoding or 'UTF-8'}. Save it as CSV UTF-8, or name its "
            f"`encoding` (--encoding for init and score). {_CODE_PAGES}"
        ) from None
    except (*_DAMAGED, ElementTree.ParseError) as error:
        reason = getattr(error, "strerror", None) or str(error).replace(str(source), file)
        raise InputError(
            f"{file} cannot be read as a {suffix or 'text'} file ({quote(reason)}). Check that it "
            "is whole, has no password and has the right extension, or save it as CSV."
        ) from None


def _open_frame(frame: pd.DataFrame) -> Opened:
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)

    def blocks(positions: list[int]) -> Iterator[Chunk]:
        step = columns.BLOCK_CELLS // len(positions)
        for start in range(0, len(frame), step):
            yield {i: columns.cell_texts(frame.iloc[start : start + step, i]) for i in positions}

    kinds = [kind.kind for kind in frame.dtypes]
    return Opened(list(map(cell_text, frame.columns)), blocks, textual=lambda i: kinds[i] == "O")


def _open_parquet(path: Path, request: Request, stack: ExitStack) -> Opened:
    from pyarrow.parquet import ParquetFile

    file = stack.enter_context(ParquetFile(path))
    header, metadata = file.schema_arrow.names, file.metadata
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    size = sum(group.total_byte_size for group in groups)
    limits.check_unpacked(path.name, size, path.stat().st_size, limits.TEXT_BYTES)

    def blocks(positions: list[int]) -> Iterator[Chunk]:
        limits.check(path.name, metadata.num_rows, request.max_rows, "rows")
        names = [header[i] for i in positions]
        for batch in file.iter_batches(
            columns.BLOCK_CELLS // len(names), columns=names, use_threads=False
        ):
            # As floats, whole numbers with gaps among them would lose digits.
            cells = {i: batch[header[i]].to_pandas(integer_object_nulls=True) for i in positions}
            yield {i: columns.cell_texts(column) for i, column in cells.items()}

    kinds = file.schema_arrow.types
    return Opened(header, blocks, textual=lambda i: kinds[i] in (pa.string(), pa.large_string()))


def _read_package(path: Path, request: Request) -> Table:
    """SPSS, Stata or SAS."""
    import pyreadstat

    kind = PACKAGES[path.suffix.lower()]
    if kind == "xport" and path.stat().st_size % 80:  # It states no length, but fills its records.
        raise OSError("it is cut off")
    options: dict[str, Any] = {"encoding": request.encoding} if request.encoding else {}
    if kind != "xport":
        options["user_missing"] = True  # or 7 = not given could not be told from 9 = omitted
    read: Callable[..., Any] = partial(getattr(pyreadstat, f"read_{kind}"), **options)
    lettered: dict[str, set[Any]] = defaultdict(set)  # Stata's and SAS's .a to .z

    def blocks(positions: list[int]) -> Iterator[Chunk]:
        limits.check(path.name, meta.number_rows or 0, request.max_rows, "rows")
        names = [meta.column_names[i] for i in positions]
        step = 4 * columns.BLOCK_CELLS // len(names)  # each call scans the file from its start
        for frame, met in pyreadstat.read_file_in_chunks(read, str(path), step, usecols=names):
            for name, letters in met.missing_user_values.items():
                lettered[name].update(letters)
            yield {i: columns.cell_texts(frame[meta.column_names[i]]) for i in positions}
            if len(frame) < step:  # An .xpt states no length, and would be scanned once more.
                return

    def is_missing(name: str, text: str) -> bool:
        return text in lettered[name] or any(
            text == span["lo"]
            if isinstance(span["lo"], str)
            else (value := number(text)) is not None and span["lo"] <= value <= span["hi"]
            for span in meta.missing_ranges.get(name, ())
        )

    def finish(position: int, column: Column) -> Column:
        name = meta.column_names[position]
        pairs = meta.variable_value_labels.get(name, {}).items()
        # A dot is how a scale point is left without a label.
        labels = {cell_text(value): str(label) for value, label in pairs if str(label).strip(" .")}
        missing = {i: text for i, text in enumerate(column.values) if is_missing(name, text)}
        values = ["" if i in missing else text for i, text in enumerate(column.values)]
        return Column(column.name, column.codes, values, labels, missing)

    try:
        _, meta = read(str(path), metadataonly=True)
        opened = Opened(meta.column_names, blocks, finish=finish)
        opened.textual = lambda i: meta.readstat_variable_types[opened.header[i]] == "string"
        return collect(path.name, opened, request)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        raise OSError(str(error)) from None


def _read_workbook(path: Path, request: Request) -> Table:
    """The sheet that the request names, or else the one whose header fits."""
    unset = _inspect(path) if is_zipfile(path) else ()
    with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
        own = [each for each in book.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
        names = [each.name for each in own if each.visible == SheetVisibleEnum.Visible]
        if request.sheet:
            if (found := match(request.sheet, [each.name for each in own])) is None:
                lacks = f"{path.name} has no sheet {quote(request.sheet)} (`{request.sheet_key}`)."
                raise InputError(f"{lacks} {suggest(request.sheet, names)}")
            names = [found]
        sheets = {name: _open_sheet(path, book, name, request, unset) for name in names}
    filled = [name for name, (opened, _) in sheets.items() if any(opened.header)]
    if not filled:
        raise InputError(f"{path.name} is empty. It needs a header row and data below it.")
    most = max(hits for _, hits in sheets.values())
    likely = [name for name in filled if sheets[name][1] >= most / 2]
    if usual := match(request.usual_sheet or "", likely):
        likely = [usual]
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


def _inspect(path: Path) -> tuple:
    """Refuse what would not fit in memory, and return what an uncalculated formula would hold.

    A program that only writes formulas leaves no result or 0, and asks to have them calculated on
    opening. There is none to look for in a workbook without formulas, or one that Excel saved.
    """
    from xlsxwriter.utility import xl_cell_to_rowcol

    with ZipFile(path) as archive:
        size, names = sum(part.file_size for part in archive.infolist()), archive.namelist()
        limits.check_unpacked(path.name, size, path.stat().st_size, limits.WORKBOOK_BYTES)
        sheets = [name for name in names if fnmatch(name, "*worksheets/*.xml")]
        for name in sheets:  # each is held as a full rectangle
            with archive.open(name) as stream:
                elements = (each for _, each in ElementTree.iterparse(stream, ["start"]))
                sizes = [e.get("ref", "") for e in islice(elements, 10) if "dimension" in e.tag]
            corner = "".join(sizes).split(":")[-1] or "A1"
            cells = math.prod(n + 1 for n in xl_cell_to_rowcol(corner))
            remedy = f"It reaches {corner}: delete its unused rows and columns, or save it as CSV."
            limits.check(path.name, cells, limits.SHEET_CELLS, "cells in a sheet", remedy)
        if "xl/calcChain.xml" in names or not any(b"f>" in archive.read(name) for name in sheets):
            return ()
        pending = re.search(rb"fullCalcOnLoad=.(1|true)", archive.read("xl/workbook.xml"))
    return (None, 0) if pending else (None,)


def _formulas(path: Path, sheet: str, top: int, left: int, width: int) -> Iterator[list[int]]:
    """Where each row has a formula. Only openpyxl can tell, and it is ten times slower."""
    from openpyxl import load_workbook

    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        cells = load_workbook(file, read_only=True)[sheet]
        rows = cells.iter_rows(top + 1, None, left + 1, left + width)
        return iter([[j for j, cell in enumerate(row) if cell.data_type == "f"] for row in rows])


def _open_sheet(
    path: Path, book: CalamineWorkbook, name: str, request: Request, unset: tuple
) -> tuple[Opened, int]:
    """The sheet, and how many wanted names its header holds."""
    has_merges = path.suffix.lower() != ".ods"  # calamine cannot read them there
    sheet: Any = book.get_sheet_by_name(name, load_merged_cells=has_merges)
    if sheet.start is None:
        return Opened([], lambda positions: []), 0
    top, left = sheet.start  # calamine's rows start at the sheet's first, its columns at `left`
    head = [
        list(map(cell_text, r)) for r in islice(sheet.iter_rows(), top, top + columns.HEADER_SEARCH)
    ]
    row, hits = columns.find_header(head, request)
    first, width = top + row + 1, len(head[row])

    def blocks(positions: list[int]) -> Iterator[Chunk]:
        formulas = _formulas(path, name, first, left, width) if unset else ()
        # A cell merged down a column holds for every row that it spans.
        merged = sheet.merged_cell_ranges if has_merges else []
        spans = {a: b[0] for a, b in merged or [] if a[1] == b[1]}
        spanning: dict[tuple[int, int], Any] = {}
        rows = islice(sheet.iter_rows(preserve_errors=True, empty_as_none=True), first, None)
        start = first
        while chunk := list(islice(rows, columns.BLOCK_CELLS // (4 * width))):
            cells = np.array(chunk, dtype=object)
            for stored, written in zip(cells, formulas, strict=False):
                stored[[j for j in written if stored[j] in unset]] = columns.UNCALCULATED
            for (i, j), last in spans.items():
                if start <= i < start + len(cells) and 0 <= j - left < width:
                    spanning[i, j] = cells[i - start, j - left]
                if (i, j) in spanning and last >= start:
                    cells[max(i - start, 0) : last - start + 1, j - left] = spanning[i, j]
            start += len(cells)
            yield {j: columns.cell_texts(pd.Series(cells[:, j], dtype=object)) for j in positions}

    return Opened(head[row], blocks, first + 1), hits
