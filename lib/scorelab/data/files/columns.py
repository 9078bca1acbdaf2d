"""A file's table in memory, whatever its format: small integer codes into each column's texts."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
import pyarrow as pa

from scorelab.names import match, quote, suggest, tidy, tidy_all

UNCALCULATED = "a formula with no stored result"
SHEET_ERRORS = frozenset(
    {"#REF!", "#VALUE!", "#DIV/0!", "#NAME?", "#NUM!", "#SPILL!", "#CALC!", UNCALCULATED}
)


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

    def find(self, name: str) -> Column | None:
        found = match(name, self.columns)
        return None if found is None else self.columns[found]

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
