"""From a file's blocks of text to a `Table`, at one or two bytes a cell."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from scorelab.data import limits
from scorelab.data.files import headers
from scorelab.data.files.columns import Column, Request, Table
from scorelab.errors import InputError
from scorelab.names import match, quote

Chunk = dict[int, pa.Array]  # some rows of the chosen columns, as text, by position
_UNKNOWN = 255
_SPARE = 12, 4  # of the unwanted columns, how many of the first and last are kept for their labels


@dataclass
class Opened:
    """A file whose header is known. `blocks(positions)` reads those columns.

    `is_missing(column, text)` says whether the file itself declares that value missing.
    """

    header: list[str]
    blocks: Callable[[list[int]], Iterable[Chunk]]
    first_row: int = 1
    labels: dict[str, dict[str, str]] = field(default_factory=dict)
    notes: list[tuple[str, str, int]] = field(default_factory=list)
    is_missing: Callable[[str, str], bool] | None = None
    textual: Callable[[int], bool] = lambda position: True  # whether a column may hold words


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


def collect(name: str, opened: Opened, request: Request) -> Table:
    """Read the wanted columns block by block, and leave out the empty rows."""
    if len(opened.header) > limits.COLUMNS:
        raise InputError(f"{name} has over {limits.COLUMNS:,} columns, the limit. Remove some.")
    header = headers.names(opened.header)
    if request.row_names and header[:1] == [""] and match(request.row_names, header) is None:
        header[0] = request.row_names
    if request.row_names:  # Such a table accounts for all of its columns, named or not.
        header[1:] = [name or f"column {i}" for i, name in enumerate(header[1:], start=2)]
    named = [i for i, cell in enumerate(header) if cell]
    if not named:
        raise InputError(f"{name} is empty. It needs a header row and data below it.")
    lead, chosen = named[0], [i for i in named if request.wanted(header[i])]
    encoders = {i: _Encoder() for i in chosen}
    unwanted = [i for i in named if i not in encoders and opened.textual(i)]
    labelled = {*unwanted[: _SPARE[0]], *unwanted[-_SPARE[1] :]}
    if request.skim or lead not in encoders:
        labelled.add(lead)
    spare: dict[int, list[pa.Array]] = {i: [] for i in labelled if request.people}
    occupied, size = [], 0
    # The first column, usually an identifier, tells an absent person from an empty row.
    for block in opened.blocks(sorted({lead, *chosen, *spare})):
        if not size:
            if request.skim or not chosen:
                headers.check_is_header(name, opened.header, block[lead][:20].to_pylist(), request)
            headers.refuse_twins(name, header, chosen)
        occupied.append(np.diff(_offsets(block[lead])) > 0)
        size += len(occupied[-1])
        check_size(name, size, len(chosen), request)
        if size > limits.PEOPLE:
            spare.clear()
        for i, parts in spare.items():
            parts.append(block[i])
        for i, encoder in encoders.items():
            if len(encoder.known) > 2 * limits.ITEMS and request.skim and request.skim(header[i]):
                encoder.flush()
                encoder.parts.append(np.zeros(len(block[i]), np.uint8))
            else:
                encoder.add(block[i])
        if not request.skim and sum(len(each.known) for each in encoders.values()) > limits.VALUES:
            most = max(chosen, key=lambda i: len(encoders[i].known))
            raise InputError(
                f"{name} has over {limits.VALUES:,} different values, the limit, most of them in "
                f"{quote(header[most])}. Check `items`."
            )
    if not size:
        raise InputError(f"{name} has a header but no rows. Check that it was saved whole.")
    columns = {header[i]: _column(header[i], encoders.pop(i), opened, i) for i in chosen}
    pa.default_memory_pool().release_unused()
    keep = np.concatenate(occupied)
    if header[lead] in columns and not request.skim:
        keep = columns[header[lead]].filled()
    for column in columns.values():
        if (doubtful := np.flatnonzero(~keep)).size:
            keep[doubtful] = column.take(doubtful).filled()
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


def _column(name: str, encoder: _Encoder, opened: Opened, position: int) -> Column:
    encoder.flush()
    values, own = encoder.known.to_pylist(), opened.header[position]
    is_missing = opened.is_missing
    missing = {i: v for i, v in enumerate(values) if is_missing(own, v)} if is_missing else {}
    for code in missing:
        values[code] = ""
    return Column(name, np.concatenate(encoder.parts), values, opened.labels.get(own, {}), missing)


def check_size(name: str, rows: int, columns: int, request: Request) -> None:
    if rows > request.max_rows:
        raise InputError(f"{name} has over {request.max_rows:,} rows, the limit. Use a sample.")
    if rows * columns > limits.CELLS:
        raise InputError(f"{name} has over {limits.CELLS:,} cells, the limit. Use a sample.")


def _offsets(texts: pa.Array) -> np.ndarray:
    return np.frombuffer(texts.buffers()[1], np.int32, len(texts) + 1, 4 * texts.offset)


def _single_bytes(texts: pa.Array) -> np.ndarray | None:
    """Each text's one byte, or 0 for none. None if some text is longer."""
    ends = _offsets(texts)
    size = int(ends[-1] - ends[0])
    if not len(texts) or size > len(texts):
        return None
    raw = np.zeros(len(texts), np.uint8)
    if size:
        filled = ends[1:] != ends[:-1]
        if np.count_nonzero(filled) < size:
            return None
        raw[filled if size < len(raw) else slice(None)] = np.frombuffer(
            texts.buffers()[2], np.uint8, size, ends[0]
        )
    return raw
