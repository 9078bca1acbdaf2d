"""A file's table in memory, whatever its format: small integer codes into each column's texts."""

import datetime
import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from scorelab.data import limits
from scorelab.errors import InputError
from scorelab.names import fold, match, number, quote, suggest, tidy, tidy_all

UNCALCULATED = "a formula with no stored result"
SHEET_ERRORS = frozenset(
    {"#REF!", "#VALUE!", "#DIV/0!", "#NAME?", "#NUM!", "#SPILL!", "#CALC!", UNCALCULATED}
)
Chunk = dict[int, pa.Array]  # some rows of the chosen columns, as text, by position
BLOCK_CELLS = 4_000_000
_SPARE = 12, 4  # of the unwanted columns, how many of the first and last are kept for their labels
HEADER_SEARCH = 50  # rows in which a header is looked for
SCORE = " [Score]"  # how a quiz export marks the points that belong to a question


@dataclass(frozen=True)
class Column:
    """Row i holds `values[codes[i]]`.

    `labels` are a statistics package's value labels. A value that it declares missing is blank
    in `values`, and `declared_missing` has what it was, by its code.
    """

    name: str
    codes: np.ndarray
    values: list[str]
    labels: dict[str, str] = field(default_factory=dict)
    declared_missing: dict[int, str] = field(default_factory=dict)

    def take(self, rows: np.ndarray | slice) -> "Column":
        return Column(self.name, self.codes[rows], self.values, self.labels, self.declared_missing)

    def compact(self) -> "Column":
        """The column with only the values that its rows hold."""
        codes, used = pd.factorize(self.codes)
        return Column(self.name, codes, [self.values[code] for code in used.tolist()], self.labels)

    def shown(self) -> list[str]:
        """Each value as its label, if it has one, tidied. Values that share a label stay apart."""
        uses = Counter(self.labels.values())
        labels = {v: f"{name} ({v})" if uses[name] > 1 else name for v, name in self.labels.items()}
        return [tidy(labels.get(value, value)) for value in self.values]

    def cells(self) -> list[str]:
        shown = self.shown()
        return [shown[code] for code in self.codes]

    def counts(self) -> np.ndarray:
        return np.bincount(self.codes, minlength=len(self.values))

    def filled(self) -> np.ndarray:
        return np.array(tidy_all(self.values), object).astype(bool)[self.codes]


@dataclass(frozen=True)
class Table:
    """The wanted columns of a file, without its empty rows. `place(i)` says where row i is.

    `spare` are columns that were not wanted, but in which a row that is no person may say so.
    """

    name: str
    header: list[str]
    columns: dict[str, Column]
    size: int
    place: Callable[[int], str]
    notes: list[tuple[str, str, int]] = field(default_factory=list)  # step, unit, count
    sheet: str | None = None  # where a workbook has several
    rows: np.ndarray | None = None  # each row's number among the file's, if some are left out
    spare: list[pa.ChunkedArray] = field(default_factory=list)

    def take(self, rows: np.ndarray) -> "Table":
        columns = {name: column.take(rows) for name, column in self.columns.items()}
        place = self.place  # not `self`, whose columns can then be freed
        return replace(
            self,
            columns=columns,
            size=len(rows),
            place=lambda i: place(rows[i]),
            rows=rows if self.rows is None else self.rows[rows],
            spare=[],
        )

    def find(self, name: str | None) -> Column | None:
        return self.columns.get(match(name or "", self.columns) or "")

    def lacks(self, name: str, key: str) -> str:
        return f"{self.name} has no column {quote(name)} ({key}). {suggest(name, self.header)}"

    def broken_cells(self, columns: Iterable[Column], allowed: Iterable[str] = ()) -> list[str]:
        """A problem for each of these columns that holds an error such as #REF!."""
        problems = []
        for column in columns:
            for error in sorted(SHEET_ERRORS.difference(allowed).intersection(column.values)):
                if (rows := np.flatnonzero(column.codes == column.values.index(error))).size:
                    problems.append(
                        f"{self.name}, {self.place(rows[0])}: {quote(column.name)} holds "
                        f"{quote(error)}. Mend or recalculate the formula, and save again."
                    )
        return problems[:3]


@dataclass(frozen=True)
class Request:
    """Which columns to read, and how. The header is the row that holds the wanted names."""

    wanted: Callable[[str], bool]
    max_rows: int
    sheet: str | None = None
    sheet_key: str | None = "sheet"  # the key that chooses a sheet; None takes the likeliest
    encoding: str | None = None  # of text that is not Unicode
    skim: Callable[[str], bool] | None = None  # columns to give up on, if they have many values
    row_names: str | None = None  # what an unnamed first column is, unless another is so named
    people: bool = False  # each row should be one person
    header_hint: str = "such as `id group marks`"  # for a file that has no header
    usual_sheet: str | None = None  # the one to take if several fit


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
    """One column's texts as codes, block by block. Code 0 is a blank."""

    def __init__(self) -> None:
        self.known = {"": 0}
        self.parts: list[np.ndarray] = []

    def add(self, texts: pa.Array) -> None:
        block, known = texts.dictionary_encode(), self.known
        codes = [known.setdefault(text, len(known)) for text in block.dictionary.to_pylist()]
        self.parts.append(np.array(codes, np.min_scalar_type(len(known))).take(block.indices))

    def column(self, name: str) -> Column:
        return Column(name, np.concatenate(self.parts), list(self.known))


def collect(name: str, opened: Opened, request: Request) -> Table:
    """Read the wanted columns block by block, and leave out the empty rows."""
    limits.check(name, len(opened.header), limits.COLUMNS, "columns", "Remove some.")
    header = column_names(opened.header)
    if request.row_names:  # Such a table accounts for all of its columns, named or not.
        if header[:1] == [""] and match(request.row_names, header) is None:
            header[0] = request.row_names
        header[1:] = [name or f"column {i}" for i, name in enumerate(header[1:], start=2)]
    named = [i for i, cell in enumerate(header) if cell]
    if not named:
        raise InputError(f"{name} is empty. It needs a header row and data below it.")
    encoders = {i: _Encoder() for i in named if request.wanted(header[i])}
    # The first column, usually an identifier, tells an absent person from an empty row.
    lead, occupied, size, first = named[0], [np.zeros(0, bool)], 0, dict[str, int]()
    unwanted = [i for i in named if i not in encoders and opened.textual(i)]
    labelled = {*unwanted[: _SPARE[0]], *unwanted[-_SPARE[1] :]}
    if request.skim or lead not in encoders:
        labelled.add(lead)
    spare: dict[int, list[pa.Array]] = {i: [] for i in labelled if request.people}
    for block in opened.blocks(sorted({lead, *encoders, *spare})):
        if not size:
            if request.skim or not encoders:
                below = block[lead][:20].to_pylist()
                check_is_header(name, opened.header, below, request.header_hint)
            for i in encoders:
                if (j := first.setdefault(fold(header[i]), i)) != i:
                    twins = f"two columns named {quote(header[i])} (columns {j + 1} and {i + 1})"
                    raise InputError(f"{name} has {twins}. Rename or remove one.")
        occupied.append(np.asarray(pc.not_equal(block[lead], "")))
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


def find_header(rows: Sequence[Sequence[str]], request: Request) -> tuple[int, int]:
    """The first row that holds most of the wanted names, and how many it holds."""
    held = (set(column_names(row[: limits.COLUMNS])) - {""} for row in rows)
    hits = [len({fold(name) for name in own if request.wanted(name)}) for own in held]
    sizes = hits if any(hits) else [len(set(row) - {""}) for row in rows]
    most = max(sizes, default=0)
    return next(((i, hits[i]) for i, size in enumerate(sizes) if size > 0.6 * most), (0, 0))


def column_names(row: Sequence[str]) -> list[str]:
    """A header's names. A column headed by the worth of the question before it is its score."""
    header = [tidy(cell) for cell in row]
    questions = [i for i, cell in enumerate(header[:-1]) if ":" in cell]
    worths = [i + 1 for i in questions if number(header[i + 1]) is not None]
    for i in worths if len(worths) >= 3 else []:
        header[i] = header[i - 1] + SCORE
    return _numbered(header)


def _numbered(header: list[str]) -> list[str]:
    """Questions that share a title, numbered by position, as in "Choose one (2) [Score]".

    A name that merely stands twice is more likely a slip, so it is left to be refused.
    """
    counts = Counter(header)
    twins = [n for n, count in counts.items() if count > 1 and len(n) > 3 and number(n) is None]
    for name in twins[: limits.ITEMS]:
        kin = [twin for twin in twins if f" {twin} " in f" {name} " or f" {name} " in f" {twin} "]
        if counts[name] > 2 or len(kin) > 1:
            title, place = min(kin, key=len), itertools.count(1)
            header = [
                name.replace(title, f"{title} ({next(place)})", 1) if cell == name else cell
                for cell in header
            ]
    return header


def check_is_header(file: str, header: list[str], below: list[str], hint: str) -> None:
    """Refuse a first row that is like the data. `below` is the start of the first column."""
    cells = list(filter(None, map(tidy, header)))
    shape, *shapes = (re.sub(r"\d+", "0", re.sub(r"[^\W\d]+", "a", t)) for t in (cells[0], *below))
    repetitive = (
        len(cells) >= 6 and len(set(cells)) <= len(cells) / 2 and max(map(len, cells[3:])) < 3
    )
    if repetitive or ("0" in shape and shapes.count(shape) > 0.8 * len(shapes) > 0):
        raise InputError(
            f"{file} has no header: its first row is like the rest. Add a first line with a name "
            f"for each column, {hint}. Fixed-width fields need a space or comma between them."
        )
