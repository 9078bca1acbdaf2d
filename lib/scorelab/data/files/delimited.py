"""CSV and its relatives, plain or compressed, read in blocks."""

import bz2
import csv
import gzip
import io
import lzma
import re
import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.csv

from scorelab.data import limits
from scorelab.data.files.collecting import Chunk, Opened
from scorelab.data.files.columns import Request
from scorelab.data.files.headers import HEADER_SEARCH, find_header
from scorelab.data.files.text import decode
from scorelab.errors import InputError
from scorelab.names import quote, some, tidy

BLOCK = 4 * 2**20  # characters parsed at a time
SAMPLE = 32 * 2**20  # bytes that settle the encoding
_LINE = re.compile(r"(?!\Z)([^\r\n]*)(?:\r\n?|\n)?")
_UNPACK: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}


def check_expansion(path: Path, unpacked: int, limit: int, packed: int | None = None) -> None:
    """Refuse a file, or its first `packed` bytes, that unpacks to too much."""
    if unpacked > limit:
        raise InputError(
            f"{path.name} holds over {limit // 2**30} GB, the limit for its format. Use a sample."
        )
    if unpacked > max(limits.FREE_BYTES, limits.EXPANSION * (packed or path.stat().st_size)):
        raise InputError(
            f"{path.name} unpacks to over {limits.EXPANSION} times its size, the limit. "
            "If it really holds responses, unpack it and save it as CSV."
        )


class _Metered(io.RawIOBase):
    """A file's unpacked bytes, refused as soon as they grow past the limits."""

    def __init__(self, path: Path, stack: ExitStack) -> None:
        self.path, self.total = path, 0
        self.file = stack.enter_context(path.open("rb"))
        self.stream = stack.enter_context(_unpacked(path, self.file))

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        size = self.stream.readinto(buffer)
        self.total += size
        check_expansion(self.path, self.total, limits.TEXT_BYTES, self.file.tell())
        return size


def _unpacked(path: Path, file: IO[bytes]) -> Any:
    check_expansion(path, path.stat().st_size, limits.TEXT_BYTES)
    if path.suffix.lower() != ".zip":
        unpack = _UNPACK.get(path.suffix.lower())
        return unpack(file) if unpack else file
    archive = zipfile.ZipFile(file)
    files = [f for f in archive.infolist() if not f.is_dir() and "__MACOSX" not in f.filename]
    if len(files) != 1:
        names = some([each.filename for each in files]) or "nothing"
        raise InputError(f"{path.name} holds {names}. Unpack it and name one file.")
    check_expansion(path, files[0].file_size, limits.TEXT_BYTES)
    return archive.open(files[0])


def open_delimited(path: Path, request: Request, stack: ExitStack) -> Opened:
    csv.field_size_limit(max(csv.field_size_limit(), limits.LINE_LENGTH))
    stream = io.BufferedReader(_Metered(path, stack), SAMPLE)
    sample = stream.peek()
    if len(sample) == SAMPLE:  # end it before a digit or separator, not inside a character
        ends = (i for i in range(SAMPLE - 4, SAMPLE // 2, -4) if sample[i] < 64)
        sample = sample[: next(ends, SAMPLE)]
    head, encoding = decode(sample, request.encoding, request.usual_encoding)
    head = head[:BLOCK]
    if "\0" in head[:20] or ("\0" in head and head.count("\0") > len(head) / 5):
        raise InputError(
            f"{path.name} is not plain text. Give it the extension of its real format (.xlsx, "
            ".sav, .dta, .parquet, .gz), or set `encoding`, for example to utf-16-le."
        )
    lines = [f"{line[1]}\n" for line in islice(_LINE.finditer(head), 4 * HEADER_SEARCH)]
    _check_line(path, max(lines, key=len, default=""))
    delimiter, header, row, skip = _find_layout(lines, request)
    if _has_row_names(lines[skip - 1 :], delimiter):
        header = ["", *header]
    text = io.TextIOWrapper(stream, request.encoding or encoding)
    for _ in range(skip):
        text.readline()
    opened = Opened(header, lambda at: _blocks(path, text, delimiter, opened, at), row + 2)
    if not request.encoding and not encoding.startswith("utf"):
        opened.notes.append(
            (f"Text read as {encoding}; set `encoding` if names look wrong", "files", 1)
        )
    return opened


def _check_line(path: Path, line: str) -> None:
    if len(line) > limits.LINE_LENGTH:
        raise InputError(
            f"{path.name} has a line of over {limits.LINE_LENGTH:,} characters, the limit. "
            "Check that it is a table."
        )


def _find_layout(lines: list[str], request: Request) -> tuple[str, list[str], int, int]:
    """The delimiter, the header, its row, and the number of lines up to its end."""
    best: tuple[tuple[int, int], tuple[str, list[str], int, int]] = ((-1, 0), (",", [], 0, 0))
    text = "".join(lines)
    for delimiter in (each for each in ",;\t| " if each == "," or each in text):
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        try:
            read = [(row, reader.line_num) for row in islice(reader, HEADER_SEARCH)]
        except csv.Error:  # a cell of enormous length, so this is not the delimiter
            continue
        if not read:
            continue
        row, hits = find_header([cells for cells, _ in read], request)
        header, skip = read[row]
        # Spaces separate columns only where nothing else does.
        if delimiter == " " and (best[0][1] > 1 or hits <= best[0][0]):
            continue
        if (hits, len(header)) > best[0]:
            best = (hits, len(header)), (delimiter, header, row, skip)
    return best[1]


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
    path: Path, text: IO[str], delimiter: str, opened: Opened, positions: list[int]
) -> Iterator[Chunk]:
    width, row = len(opened.header), opened.first_row
    named = max(i for i, name in enumerate(opened.header) if tidy(name)) + 1
    short: list[int] = []
    trimmed = True  # whether the file may be of the kind that leaves out a row's last blank cells
    while chunk := text.read(BLOCK):
        lines, quotes = [chunk], chunk.count('"') if '"' in chunk else 0
        # Finish the last line, and a quoted cell that spans several.
        while len(lines) == 1 or (quotes % 2 and len(lines) < 100):
            lines.append(text.readline(limits.LINE_LENGTH + 1))
            _check_line(path, lines[-1])
            quotes += lines[-1].count('"')
        chunk = "".join(lines)
        trimmed = trimmed and f"{delimiter}\n" not in chunk
        breaks = chunk.count("\n")
        if breaks * width > limits.SHEET_CELLS:
            raise InputError(f"{path.name} is mostly empty lines from row {row}. Remove them.")
        regular = delimiter != " " and not (quotes % 2 or (quotes and f'{delimiter} "' in chunk))
        block = _parse_regular(chunk, delimiter, width, positions) if regular else None
        if block is None or len(block[positions[0]]) < breaks + (chunk[-1] != "\n"):
            rows = _parse_ragged(path, chunk, delimiter, width, row)
            block = {
                i: pa.array([cells[i] if i < len(cells) else "" for cells in rows], pa.string())
                for i in positions
            }
            short += [row + i for i, c in enumerate(rows) if len(c) < named and any(c[1:])]
            if short[-1:] == [row + len(rows) - 1] and chunk[-1] != "\n":
                raise InputError(
                    f"{path.name} ends in the middle of row {short[-1]}. Check that it was saved "
                    "whole, or complete the row."
                )
        row += len(block[positions[0]])
        yield block
    if short and not trimmed:
        raise InputError(
            f"{path.name}, row {short[0]} has fewer cells than the header ({len(short):,} such), "
            "so its answers may have shifted. Add the cells that it lacks, even if blank."
        )
    if short:
        step = f"Short rows (the first is row {short[0]}), their last cells read as blank"
        opened.notes.append((step, "rows", len(short)))


def _parse_regular(chunk: str, delimiter: str, width: int, positions: list[int]) -> Chunk | None:
    """The fast path, or None if some row's length differs from the header's."""
    data = chunk.encode()
    try:
        table = pyarrow.csv.read_csv(
            pa.py_buffer(data),
            pyarrow.csv.ReadOptions(
                column_names=list(map(str, range(width))),
                use_threads=False,
                block_size=len(data) + 1,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter, newlines_in_values=True, ignore_empty_lines=False
            ),
            pyarrow.csv.ConvertOptions(
                check_utf8=False,
                include_columns=list(map(str, positions)),
                column_types={str(i): pa.string() for i in positions},
            ),
        )
    except pa.ArrowInvalid:
        return None
    return {
        i: cells.chunk(0)
        for i, cells in zip(positions, table.combine_chunks().columns, strict=True)
    }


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
