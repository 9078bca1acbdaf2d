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
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum
from xlsxwriter.utility import xl_cell_to_rowcol

from scorelab.data import limits
from scorelab.data.files.collecting import (
    BLOCK_CELLS,
    Chunk,
    Opened,
    cell_text,
    cell_texts,
    collect,
)
from scorelab.data.files.columns import UNCALCULATED, Request, Table
from scorelab.data.files.headers import HEADER_SEARCH, find_header
from scorelab.errors import InputError
from scorelab.names import match, quote, some, suggest


def read_workbook(path: Path, request: Request) -> Table:
    """The sheet that the request names, or else the one whose header fits."""
    try:
        unset = _inspect(path) if zipfile.is_zipfile(path) else ()
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            own = [each for each in book.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
            names = [each.name for each in own if each.visible == SheetVisibleEnum.Visible]
            if request.sheet:
                if (found := match(request.sheet, [each.name for each in own])) is None:
                    raise InputError(
                        f"{path.name} has no sheet {quote(request.sheet)} "
                        f"(`{request.sheet_key}`). {suggest(request.sheet, names)}"
                    )
                names = [found]
            sheets = {name: _open_sheet(path, book, name, request, unset) for name in names}
    except (CalamineError, ElementTree.ParseError) as error:
        raise OSError(str(error)) from None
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
    with zipfile.ZipFile(path) as archive:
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
    head = [list(map(cell_text, r)) for r in islice(sheet.iter_rows(), top, top + HEADER_SEARCH)]
    row, hits = find_header(head, request)
    first, width = top + row + 1, len(head[row])

    def blocks(positions: list[int]) -> Iterator[Chunk]:
        formulas = _formulas(path, name, first, left, width) if unset else ()
        # A cell merged down a column holds for every row that it spans.
        merged = sheet.merged_cell_ranges if has_merges else []
        spans = {a: b[0] for a, b in merged or [] if a[1] == b[1]}
        spanning: dict[tuple[int, int], Any] = {}
        rows = islice(sheet.iter_rows(preserve_errors=True, empty_as_none=True), first, None)
        start = first
        while chunk := list(islice(rows, BLOCK_CELLS // (4 * width))):
            cells = np.array(chunk, dtype=object)
            for stored, written in zip(cells, formulas, strict=False):
                stored[[j for j in written if stored[j] in unset]] = UNCALCULATED
            for (i, j), last in spans.items():
                if start <= i < start + len(cells) and 0 <= j - left < width:
                    spanning[i, j] = cells[i - start, j - left]
                if (i, j) in spanning and last >= start:
                    cells[max(i - start, 0) : last - start + 1, j - left] = spanning[i, j]
            start += len(cells)
            yield {j: cell_texts(pd.Series(cells[:, j], dtype=object)) for j in positions}

    return Opened(head[row], blocks, first + 1), hits
