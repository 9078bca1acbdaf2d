"""Excel and OpenDocument workbooks."""

import math
import re
import warnings
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from fnmatch import fnmatch
from itertools import islice
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import pandas as pd
from xlsxwriter.utility import xl_cell_to_rowcol

from scorelab.data import limits
from scorelab.data.files.cells import block_rows, cell_text, cell_texts, unreadable
from scorelab.data.files.collecting import Chunk, Opened, collect
from scorelab.data.files.columns import UNCALCULATED, Request, Table
from scorelab.data.files.delimited import check_expansion
from scorelab.data.files.headers import HEADER_SEARCH, find_header
from scorelab.errors import InputError
from scorelab.names import match, quote, some, suggest

_SHEETS = "*worksheets/*.xml"
_AS_STORED = {"preserve_errors": True, "empty_as_none": True}


def read_workbook(path: Path, request: Request) -> Table:
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    merges = _has_merges(path)
    try:
        _check_workbook(path)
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
            sheets = {
                name: _open_sheet(
                    path, book.get_sheet_by_name(name, load_merged_cells=merges), request
                )
                for name in names
            }
    except (CalamineError, ElementTree.ParseError) as error:
        raise unreadable(path, error) from None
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


def _has_merges(path: Path) -> bool:
    return path.suffix.lower() != ".ods"  # calamine cannot read them there


def _check_workbook(path: Path) -> None:
    """Refuse what would not fit in memory: a sheet is held as a full rectangle."""
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        parts = archive.infolist()
        check_expansion(path, sum(part.file_size for part in parts), limits.WORKBOOK_BYTES)
        for part in (part for part in parts if fnmatch(part.filename, _SHEETS)):
            with archive.open(part) as stream:
                elements = (each for _, each in ElementTree.iterparse(stream, ["start"]))
                sizes = [e.get("ref", "") for e in islice(elements, 10) if "dimension" in e.tag]
            corner = "".join(sizes).split(":")[-1]
            if corner and math.prod(n + 1 for n in xl_cell_to_rowcol(corner)) > limits.SHEET_CELLS:
                raise InputError(
                    f"{path.name} has a sheet that reaches {corner}, over the limit of "
                    f"{limits.SHEET_CELLS:,} cells. Delete its unused rows and columns, or save it "
                    "as CSV."
                )


def _formulas(path: Path, sheet: str, top: int, left: int, width: int) -> Iterator[tuple]:
    """Where each row has a formula, and what such a cell holds if it was never calculated.

    A program that only writes formulas leaves no result or 0, and asks to have them calculated on
    opening. openpyxl is ten times slower, so it is asked only if there is no sign of Excel.
    """
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        names = archive.namelist()
        parts = [name for name in names if fnmatch(name, _SHEETS)]
        if "xl/calcChain.xml" in names or not any(b"f>" in archive.read(name) for name in parts):
            return
        pending = re.search(rb"fullCalcOnLoad=.(1|true)", archive.read("xl/workbook.xml"))
    from openpyxl import load_workbook

    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        cells = load_workbook(file, read_only=True)[sheet]
        rows = cells.iter_rows(top + 1, None, left + 1, left + width)
        found = [[j for j, cell in enumerate(row) if cell.data_type == "f"] for row in rows]
    yield from ((row, (None, 0) if pending else (None,)) for row in found)


def _open_sheet(path: Path, sheet: Any, request: Request) -> tuple[Opened, int]:
    """The sheet, and how many wanted names its header holds."""
    if sheet.start is None:
        return Opened([], lambda positions: []), 0
    top, left = sheet.start  # calamine's rows start at the sheet's first, its columns at `left`
    head = [list(map(cell_text, r)) for r in islice(sheet.iter_rows(), top, top + HEADER_SEARCH)]
    row, hits = find_header(head, request)
    first, width = top + row + 1, len(head[row])

    def blocks(positions: list[int]) -> Iterator[Chunk]:
        formulas = _formulas(path, sheet.name, first, left, width)
        # A cell merged down a column holds for every row that it spans.
        merged = sheet.merged_cell_ranges if _has_merges(path) else []
        spans = {a: b[0] for a, b in merged or [] if a[1] == b[1]}
        spanning: dict[tuple[int, int], Any] = {}
        rows, start = islice(sheet.iter_rows(**_AS_STORED), first, None), first
        while chunk := list(islice(rows, block_rows(range(4 * width)))):
            cells = np.array(chunk, dtype=object)
            for stored, (written, unset) in zip(cells, formulas, strict=False):
                stored[[j for j in written if stored[j] in unset]] = UNCALCULATED
            for (i, j), last in spans.items():
                if start <= i < start + len(cells) and 0 <= j - left < width:
                    spanning[i, j] = cells[i - start, j - left]
                if (i, j) in spanning and last >= start:
                    cells[max(i - start, 0) : last - start + 1, j - left] = spanning[i, j]
            start += len(cells)
            yield {j: cell_texts(pd.Series(cells[:, j], dtype=object)) for j in positions}

    return Opened(head[row], blocks, first + 1), hits
