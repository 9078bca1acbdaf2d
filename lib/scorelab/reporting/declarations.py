"""Tables: one declaration gives a saved table's empty form, display and entry in the workbook."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any
from zlib import crc32

import pandas as pd

from scorelab.reporting import blocks, formatting
from scorelab.reporting.blocks import Block, Source, exhibited, run_on

MOST_ROWS = 40


@dataclass(frozen=True)
class Column:
    """A column's `name` in the file, which may end in *, and what it `means`.

    On a page it stands under its `heading`, with so many `digits`, as a `percent` if it holds
    shares, and with its values put into `words`. A `key` says which row this is.
    """

    name: str
    means: str
    heading: str | None = None
    digits: int | None = None
    percent: bool = False
    key: bool = False
    words: Mapping[Any, str] | None = None


class Table:
    """The declaration of tables/<name>.csv: what it is `about`, and its columns in order.

    >>> SIZES = Table("sizes", "People by form.", Column("form", "The form", key=True),
    ...               Column("n", "People who took it"))
    >>> SIZES.show(pd.DataFrame({"form": ["A", "B"], "n": [1200, 900]}))
    People by form.
    Form | N
    A | 1,200
    B | 900
    """

    def __init__(self, name: str, about: str, *columns: Column) -> None:
        self.name, self.about, self.columns = name, about, columns

    def __repr__(self) -> str:
        return f"{self.name}.csv: {self.about}"

    @property
    def names(self) -> list[str]:
        """The columns that are always there."""
        return [column.name for column in self.columns if "*" not in column.name]

    def empty(self) -> pd.DataFrame:
        return pd.DataFrame(columns=self.names)

    def column(self, name: Any) -> Column | None:
        """The declaration of the column of this name, if there is one."""
        exact = (column for column in self.columns if column.name == name)
        alike = (column for column in self.columns if fnmatchcase(str(name), column.name))
        return next(exact, None) or next(alike, None)

    def show(
        self,
        frame: pd.DataFrame,
        caption: str | Block | None = None,
        *,
        columns: Sequence[str] | None = None,
        **options: Any,
    ) -> Block:
        """Some rows of the table, or a pivot of it, as `table` shows them. Nothing is saved.

        The keys head the rows, followed by `columns`. A key that is the same in every row moves
        to the caption. The view links to the CSV file if that has all the columns shown.
        """
        headings = {c.name: c.heading for c in self.columns if c.heading} | options.pop(
            "headings", {}
        )
        title = run_on([caption or self.about])
        for column in self.columns:
            if column.words and column.name in frame.index.names:
                frame = frame.rename(index=column.words, level=column.name)
            elif column.words and frame.columns.names == [None] and column.name in frame:
                said = [column.words.get(value, value) for value in frame[column.name]]
                frame = frame.assign(**{column.name: said})
        if frame.columns.names == [None]:
            keys = [c.name for c in self.columns if c.key and c.name in frame]
            frame = frame[list(dict.fromkeys([*keys, *(frame if columns is None else columns)]))]
            if 0 < len(keys) < frame.shape[1]:
                frame = frame.set_index(keys, append=any(frame.index.names))
        for key in frame.index.names[:-1]:
            if key and len(values := frame.index.unique(key)) == 1:
                title = run_on([title, f"{formatting.heading(key, headings)}: {values[0]}."])
                frame = frame.droplevel(key)
        is_pivot = frame.columns.names[-1] is not None
        shown = {} if is_pivot else {n: self.column(n) for n in frame.columns.get_level_values(-1)}
        declared: dict[str, Any] = {
            "digits": {n: c.digits for n, c in shown.items() if c and c.digits is not None},
            "percent": [name for name, column in shown.items() if column and column.percent],
            "csv": self.name if all(shown.values()) else None,
        }
        return table(frame, title, headings=headings, **declared | options)


@dataclass(frozen=True)
class _Shown:
    caption: Block
    body: Block
    source: Source
    paper: str | None
    csv: str | None

    @property
    def anchor(self) -> str:
        return f"table-{crc32((self.caption.text + self.body.text).encode(errors='replace')):08x}"

    def markup(self, source: Source) -> str:
        files = [f"tables/{self.csv}.csv"] if self.csv else []
        source = self.source or source
        return blocks.captioned(
            self.anchor, self.caption, self.body.html, source, self.paper, files
        )


def table(
    frame: pd.DataFrame,
    caption: str | Block,
    *,
    digits: formatting.Digits = 2,
    percent: Collection[Any] = (),
    headings: Mapping[str, str] | None = None,
    mark: Any = None,
    most: int = MOST_ROWS,
    paper: str | None = None,
    source: Source = None,
    csv: str | None = None,
) -> Block:
    """The first `most` rows of a frame under a caption, or nothing if it has no rows.

    Named levels of the index head the rows. `digits` is one number of decimals, or one for each
    column named, and `percent` names the columns that hold shares. `mark` is true for each row
    that needs attention. `paper` names the paper's table that this one answers to, and `csv` the
    saved table that holds it. `source` is for numbers that are not a study's own, as "Published".
    """
    if frame.empty:
        return Block("", "")
    cut = f"The first {most} of {len(frame):,} rows." if len(frame) > most else None
    title = run_on([caption, cut])
    marks = None if mark is None else list(mark)[:most]
    body = formatting.grid(
        frame.head(most), digits, headings=headings or {}, percent=percent, mark=marks
    )
    return exhibited(_Shown(title, body, source, paper, csv), f"{title.text}\n{body.text}")
