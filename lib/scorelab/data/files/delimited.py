"""CSV and its relatives, plain or compressed, read in blocks."""

import bz2
import csv
import gzip
import io
import lzma
import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
from bs4.dammit import EncodingDetector
from pyarrow.csv import ConvertOptions, ParseOptions, ReadOptions, read_csv

from scorelab.data import limits
from scorelab.data.files.columns import HEADER_SEARCH, Chunk, Opened, Request, find_header
from scorelab.errors import InputError
from scorelab.names import quote, some, tidy

BLOCK = 4 * 2**20  # characters parsed at a time
_UNPACK: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}


def open_delimited(path: Path, request: Request, stack: ExitStack) -> Opened:
    """A text file whose layout is known.

    A file that begins with a Unicode mark has said its own encoding. Without an `encoding`, bytes
    that are not UTF-8 pass only in the cells of unwanted columns.
    """

    def legible(texts: list[str]) -> list[str]:
        if not request.encoding and "\ufffd" in "".join(texts):
            raise UnicodeError
        return texts

    csv.field_size_limit(max(csv.field_size_limit(), limits.LINE_LENGTH))
    file = stack.enter_context(path.open("rb"))
    stream, errors = _unpacked(path, file), "strict" if request.encoding else "replace"
    encoding = EncodingDetector.strip_byte_order_mark(stream.peek(4))[1] or request.encoding
    text = stack.enter_context(io.TextIOWrapper(stream, encoding or "utf-8", errors))
    lines = [_line(path, text).removeprefix("\ufeff") for _ in range(4 * HEADER_SEARCH)]
    lines, head = list(filter(None, lines)), "".join(lines)
    if "\0" in head[:20] or head.count("\0") > len(head) / 5:
        raise InputError(
            f"{path.name} is not plain text. Give it the extension of its real format (.xlsx, "
            ".sav, .dta, .parquet, .gz), or set `encoding`, for example to utf-16-le."
        )
    delimiter, header, row, skip = _find_layout(lines, request)
    legible(header)
    header = ["", *header] if _has_row_names(lines[skip - 1 :], delimiter) else header
    chunks = _chunks(path, file, text, "".join(lines[skip:]))
    opened = Opened(header, lambda at: _blocks(path, chunks, delimiter, opened, at), row + 2)
    opened.finish = lambda position, column: replace(column, values=legible(column.values))
    return opened


def _unpacked(path: Path, file: IO[bytes]) -> Any:
    limits.check(path.name, path.stat().st_size, limits.TEXT_BYTES, "bytes")
    if path.suffix.lower() != ".zip":
        unpack = _UNPACK.get(path.suffix.lower())
        return unpack(file) if unpack else file
    archive = zipfile.ZipFile(file)
    names = [name for name in archive.namelist() if name[-1] != "/" and "__MACOSX" not in name]
    if len(names) != 1:
        raise InputError(f"{path.name} holds {some(names) or 'nothing'}. Name one unpacked file.")
    return archive.open(names[0])


def _line(path: Path, text: IO[str]) -> str:
    line = text.readline(limits.LINE_LENGTH + 1)
    limits.check(path.name, len(line), limits.LINE_LENGTH, "characters in a line", "Is it a table?")
    return line


def _chunks(path: Path, file: IO[bytes], text: IO[str], start: str) -> Iterator[tuple[str, int]]:
    """Whole rows of text, and how many quotation marks they hold."""
    size = 0
    while chunk := start + text.read(BLOCK):
        start, size = "", size + len(chunk)
        limits.check_unpacked(path.name, size, file.tell(), limits.TEXT_BYTES)
        lines, quotes = [chunk], chunk.count('"') if '"' in chunk else 0
        # Finish the last line, and a quoted cell that spans several.
        while len(lines) == 1 or (quotes % 2 and len(lines) < 100):
            lines.append(_line(path, text))
            quotes += lines[-1].count('"')
        yield "".join(lines), quotes


def _find_layout(lines: list[str], request: Request) -> tuple[str, list[str], int, int]:
    """The delimiter, the header, its row, and the number of lines up to its end."""
    best, layout, text = (-1, 0), (",", list[str](), 0, 0), "".join(lines)
    for delimiter in (each for each in ",;\t| " if lines and (each == "," or each in text)):
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        with suppress(csv.Error):  # a cell of enormous length, so this is not the delimiter
            read = [(row, reader.line_num) for row in islice(reader, HEADER_SEARCH)]
            row, hits = find_header([cells for cells, _ in read], request)
            header, skip = read[row]
            # Spaces separate columns only where nothing else does.
            allowed = delimiter != " " or (best[1] < 2 and hits > best[0])
            if allowed and (hits, len(header)) > best:
                best, layout = (hits, len(header)), (delimiter, header, row, skip)
    return layout


def _has_row_names(lines: list[str], delimiter: str) -> bool:
    """Whether R's write.table wrote these lines: it starts rows with a name, but not the header."""
    lines = lines[: min(HEADER_SEARCH, len(lines) - 1)]  # the last may be cut short
    if len(lines) < 2 or not all(line.startswith('"') for line in lines):
        return False
    header, *rows = csv.reader(lines, delimiter=delimiter)
    return (
        {len(row) for row in rows} == {len(header) + 1}
        and len({row[0] for row in rows}) == len(rows)
        and any(row[-1] for row in rows)
    )


def _blocks(
    path: Path, chunks: Iterator, delimiter: str, opened: Opened, positions: list[int]
) -> Iterator[Chunk]:
    width, row = len(opened.header), opened.first_row
    named = max(i for i, name in enumerate(opened.header) if tidy(name)) + 1
    short: list[int] = []
    trimmed = True  # whether the file may be of the kind that leaves out a row's last blank cells
    for chunk, quotes in chunks:
        data = np.frombuffer(chunk.encode(), np.uint8)
        breaks = len(ends := np.flatnonzero(data == ord("\n")))
        trimmed = trimmed and ord(delimiter) not in data[ends - 1]
        if breaks * width > limits.SHEET_CELLS:
            raise InputError(f"{path.name} is mostly empty lines from row {row}. Remove them.")
        regular = delimiter != " " and not (quotes % 2 or (quotes and f'{delimiter} "' in chunk))
        block = _parse_regular(data, delimiter, width, positions) if regular else None
        if block is None or len(block[positions[0]]) < breaks + (chunk[-1] != "\n"):
            rows = _parse_ragged(path, chunk, delimiter, width, row)
            block = {
                i: pa.array([cells[i] if i < len(cells) else "" for cells in rows], pa.string())
                for i in positions
            }
            short += [row + i for i, c in enumerate(rows) if len(c) < named and any(c[1:])]
            if short[-1:] == [row + len(rows) - 1] and chunk[-1] != "\n":
                short, trimmed = short[-1:], False
        row += len(block[positions[0]])
        yield block
    if short and not trimmed:
        raise InputError(
            f"{path.name}, row {short[0]} has fewer cells than the header ({len(short):,} such). "
            "Check that the file is not cut off, and add the cells that it lacks, even if blank."
        )
    if short:
        step = f"Short rows (the first is row {short[0]}), their last cells read as blank"
        opened.notes.append((step, "rows", len(short)))


def _parse_regular(data: Any, delimiter: str, width: int, positions: list[int]) -> Chunk | None:
    """The fast path, or None if some row's length differs from the header's."""
    names, types = list(map(str, range(width))), {str(i): pa.string() for i in positions}
    reading = ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1)
    parsing = ParseOptions(delimiter=delimiter, newlines_in_values=True, ignore_empty_lines=False)
    converting = ConvertOptions(check_utf8=False, include_columns=[*types], column_types=types)
    try:
        table = read_csv(pa.py_buffer(data), reading, parsing, converting).combine_chunks()
    except pa.ArrowInvalid:
        return None
    return {i: cells.chunk(0) for i, cells in zip(positions, table.columns, strict=True)}


def _parse_ragged(
    path: Path, chunk: str, delimiter: str, width: int, first_row: int
) -> list[list[str]]:
    """Rows of any length."""
    end = "\0"  # a quote that never closes swallows this last line
    lines = [*io.StringIO(chunk), end]
    rows: list[list[str]] = []
    try:
        rows.extend(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))
    except csv.Error:
        rows.append([])
    unclosed = [len(rows) + 1] if rows.pop() != [end] else []
    if len(rows) < len(lines) - 1 and width > 3:
        # Two stray marks in one column would hide the whole rows between them.
        unclosed += [
            i + 1
            for i, cells in enumerate(rows)
            for cell in cells
            if "\n" in cell and cell.count(delimiter) == cell.count("\n") * (width - 1)
        ]
    if unclosed:
        raise InputError(
            f"{path.name}, row {first_row + min(unclosed) - 1}: a quotation mark is not closed. "
            "Close or remove it."
        )
    for i, cells in enumerate(rows):
        if len(cells) > width and any(map(tidy, cells[width:])):
            raise InputError(
                f"{path.name}, row {first_row + i} has {len(cells)} cells but the header has "
                f"{width}. Name every column, also one of row names, and put quotes around "
                f"cells that hold {quote(delimiter)}."
            )
    return rows
