"""From a file's blocks of text to a `Table`, at one or two bytes a cell."""

import datetime
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from scorelab.data import limits
from scorelab.data.files import headers
from scorelab.data.files.columns import Column, Request, Table
from scorelab.errors import InputError
from scorelab.names import match

Chunk = dict[int, pa.Array]  # some rows of the chosen columns, as text, by position
BLOCK_CELLS = 4_000_000
_UNKNOWN = 255
_SPARE = 12, 4  # of the unwanted columns, how many of the first and last are kept for their labels


@dataclass
class Opened:
    """A file whose header is known. `blocks(positions)` reads those columns.

    `finish(position, column)` adds what the format knows about a column that has been read.
    """

    header: list[str]
    blocks: Callable[[list[int]], Iterable[Chunk]]
    first_row: int = 1
    notes: list[tuple[str, str, int]] = field(default_factory=list)
    finish: Callable[[int, Column], Column] = lambda position, column: column
    textual: Callable[[int], bool] = lambda position: True  # whether a column may hold words


def cell_text(value: Any) -> str:
    """A typed cell as a CSV file would hold it, so that every format is scored alike."""
    if isinstance(value, float | np.floating):
        if value.is_integer() and abs(float(value)) < 1e21:  # an identifier keeps all its digits
            return str(int(value))
        return "" if np.isnan(value) else f"{value:.15g}"
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    return "" if value is None else str(value)


def cell_texts(cells: pd.Series) -> pa.Array:
    try:
        codes, values = pd.factorize(cells)
    except TypeError:  # a workbook's errors, lists or other unhashable cells
        codes, values = pd.factorize(cells.map(cell_text, na_action="ignore"))
    return pa.array(["", *map(cell_text, values)], pa.string()).take(codes + 1)


class _Encoder:
    """One column's texts as codes. Blocks wait until they outnumber the values known so far, so
    that a column of identifiers costs no more than its length."""

    def __init__(self) -> None:
        self.known = pa.array([""])
        self.parts: list[np.ndarray] = []
        self.waiting: list[pa.Array] = []
        self.by_byte = np.full(256, _UNKNOWN, np.uint8)

    def add(self, texts: pa.Array) -> None:
        # Most columns are single characters, whose codes need no hashing once each is known.
        raw = _single_bytes(texts) if len(self.known) < _UNKNOWN and not self.waiting else None
        if raw is not None and (codes := self.by_byte.take(raw)).max() < _UNKNOWN:
            self.parts.append(codes)
            return
        self.waiting.append(texts)
        if sum(map(len, self.waiting)) >= len(self.known):
            self.flush()
            if raw is not None and len(self.known) < _UNKNOWN:
                self.by_byte[raw] = self.parts[-1]

    def flush(self) -> None:
        if self.waiting:
            encoded = pa.concat_arrays([self.known, *self.waiting]).dictionary_encode()
            codes = encoded.indices.to_numpy()[len(self.known) :]
            self.parts.append(codes.astype(np.min_scalar_type(len(encoded.dictionary))))
            self.known, self.waiting = encoded.dictionary, []

    def column(self, name: str) -> Column:
        self.flush()
        return Column(name, np.concatenate(self.parts), self.known.to_pylist())


def collect(name: str, opened: Opened, request: Request) -> Table:
    """Read the wanted columns block by block, and leave out the empty rows."""
    limits.check(name, len(opened.header), limits.COLUMNS, "columns", "Remove some.")
    header = headers.names(opened.header)
    if request.row_names:  # Such a table accounts for all of its columns, named or not.
        if header[:1] == [""] and match(request.row_names, header) is None:
            header[0] = request.row_names
        header[1:] = [name or f"column {i}" for i, name in enumerate(header[1:], start=2)]
    named = [i for i, cell in enumerate(header) if cell]
    if not named:
        raise InputError(f"{name} is empty. It needs a header row and data below it.")
    encoders = {i: _Encoder() for i in named if request.wanted(header[i])}
    # The first column, usually an identifier, tells an absent person from an empty row.
    lead, occupied, size = named[0], [np.zeros(0, bool)], 0
    unwanted = [i for i in named if i not in encoders and opened.textual(i)]
    labelled = {*unwanted[: _SPARE[0]], *unwanted[-_SPARE[1] :]}
    if request.skim or lead not in encoders:
        labelled.add(lead)
    spare: dict[int, list[pa.Array]] = {i: [] for i in labelled if request.people}
    for block in opened.blocks(sorted({lead, *encoders, *spare})):
        if not size:
            if request.skim or not encoders:
                below = block[lead][:20].to_pylist()
                headers.check_is_header(name, opened.header, below, request.header_hint)
            headers.refuse_twins(name, header, list(encoders))
        occupied.append(np.diff(_offsets(block[lead])) > 0)
        size += len(block[lead])
        limits.check(name, size, request.max_rows, "rows")
        limits.check(name, size * len(encoders), limits.CELLS, "cells")
        if size > limits.PEOPLE:
            spare.clear()
        for i, parts in spare.items():
            parts.append(block[i])
        for i, encoder in encoders.items():
            if request.skim and len(encoder.known) > 2 * limits.ITEMS and request.skim(header[i]):
                block[i] = pa.repeat("", len(block[i]))
            encoder.add(block[i])
        values = sum(len(encoder.known) for encoder in encoders.values())
        limits.check(name, values, limits.VALUES, "different values", "Check `items`.")
    keep, columns = np.concatenate(occupied) & (lead not in encoders), {}
    for i in list(encoders) if size else ():
        columns[header[i]] = column = opened.finish(i, encoders.pop(i).column(header[i]))
        if (doubtful := np.flatnonzero(~keep)).size:
            keep[doubtful] = column.take(doubtful).filled()
    pa.default_memory_pool().release_unused()
    if not keep.any():
        raise InputError(f"{name} has a header but no rows. Check that it was saved whole.")
    top = opened.first_row
    table = Table(name, header, columns, size, lambda i: f"row {i + top}", opened.notes)
    labels = list(map(pa.chunked_array, spare.values()))
    if not keep.all():
        table.notes.append(("Empty rows skipped", "rows", int((~keep).sum())))
        table = table.take(np.flatnonzero(keep))
        labels = [column.filter(keep) for column in labels]
    return replace(table, spare=labels)


def _offsets(texts: pa.Array) -> np.ndarray:
    return np.frombuffer(texts.buffers()[1], np.int32, len(texts) + 1, 4 * texts.offset)


def _single_bytes(texts: pa.Array) -> np.ndarray | None:
    """Each text's one byte, or 0 for none. None if some text is longer."""
    ends = _offsets(texts)
    filled, size = ends[1:] != ends[:-1], int(ends[-1] - ends[0])
    if not len(texts) or np.count_nonzero(filled) < size:
        return None
    raw = np.zeros(len(texts), np.uint8)
    held = np.frombuffer(texts.buffers()[2] or b"", np.uint8, size, ends[0])
    raw[filled if size < len(raw) else slice(None)] = held
    return raw
