"""Tables and numbers as they are shown, and the one declaration of a saved table."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from html import escape
from itertools import pairwise
from typing import Any
from zlib import crc32

import numpy as np
import pandas as pd
from pandas.api.types import is_bool, is_float, is_integer, is_scalar

from scorelab.reporting.blocks import Block, Exhibit, Source, run_on, words

MOST_ROWS = 40
Digits = int | Mapping[Any, int]
Row = tuple[Block, ...]

HEADINGS = {"n": "N", "sd": "SD", "se": "SE", "p": "p", "p_adjusted": "Adjusted p"}
HEADINGS |= {"scorelab": "scorelab"}
CODE_NAME = re.compile(r"[a-z][a-z0-9_]+")  # a single letter is a symbol
P_VALUE = re.compile(r"p|p_\w+|\w+_p")
MISSING = "–"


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
        headings: Mapping[str, str] | None = None,
        **options: Any,
    ) -> Block:
        """Some rows of the table, or a pivot of it, as `table` shows them. Nothing is saved.

        The keys head the rows, followed by `columns`. A key that is the same in every row moves
        to the caption. The view links to the CSV file if that has all the columns shown.
        """
        headings = {c.name: c.heading for c in self.columns if c.heading} | dict(headings or {})
        title = run_on([caption or self.about])
        if frame.columns.names == [None]:
            for column in self.columns:
                if column.words and column.name in frame:
                    said = [column.words.get(value, value) for value in frame[column.name]]
                    frame = frame.assign(**{column.name: said})
            keys = [c.name for c in self.columns if c.key and c.name in frame]
            frame = frame[list(dict.fromkeys([*keys, *(frame if columns is None else columns)]))]
            if 0 < len(keys) < frame.shape[1]:
                frame = frame.set_index(keys, append=any(frame.index.names))
        for key in frame.index.names[:-1]:
            if key and len(values := frame.index.unique(key)) == 1:
                title = run_on([title, f"{heading(key, headings)}: {values[0]}."])
                frame = frame.droplevel(key)
        is_pivot = frame.columns.names[-1] is not None
        shown = {} if is_pivot else {n: self.column(n) for n in frame.columns.get_level_values(-1)}
        declared: dict[str, Any] = {
            "digits": {n: c.digits for n, c in shown.items() if c and c.digits is not None},
            "percent": [name for name, column in shown.items() if column and column.percent],
            "csv": self.name if all(shown.values()) else None,
        }
        return table(frame, title, headings=headings, **declared | options)


def table(
    frame: pd.DataFrame,
    caption: str | Block,
    *,
    digits: Digits = 2,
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
    marked = () if mark is None else [i for i, on in enumerate(mark) if pd.notna(on) and on]
    body = grid(frame.head(most), digits, headings=headings or {}, percent=percent, marked=marked)
    anchor = f"table-{crc32((title.text + body.text).encode(errors='replace')):08x}"
    files = (f"tables/{csv}.csv",) if csv else ()
    return Exhibit(anchor, title, files, paper, source, body.html).block(body.text)


def number(value: float, digits: int = 2) -> str:
    """A number that a spreadsheet reads back: its minus is a hyphen, and there is no -0.00."""
    return MISSING if pd.isna(value) else f"{value:z,.{digits}f}"


def span(values: Iterable[float], digits: int = 2) -> str:
    """0.61 to 0.87."""
    known = pd.Series(list(values), dtype="Float64").dropna()
    low, high = (number(v, digits) for v in (known.min(), known.max()))
    return low if low == high else f"{low} to {high}"


def p_value(p: float) -> str:
    return "< 0.001" if pd.notna(p) and p < 0.001 else number(p, 3)


def heading(name: Any, headings: Mapping[str, str]) -> str:
    """A column's name in words. One that is not written as code is left alone."""
    known = {**HEADINGS, **headings}
    if name in known or not CODE_NAME.fullmatch(str(name)):
        return known.get(name, str(name))
    first, *rest = name.split("_")
    return " ".join([HEADINGS.get(first, first.capitalize()), *(HEADINGS.get(w, w) for w in rest)])


def grid(
    frame: pd.DataFrame,
    digits: Digits = 2,
    *,
    headings: Mapping[str, str],
    percent: Collection[Any] = (),
    marked: Collection[int] = (),
) -> Block:
    """A table. Named levels of the index head its rows, and those `marked` stand out.

    Names are put in words, or given their `headings`, except on a named axis of users' labels.
    """

    def title(name: Any, is_label: bool = False) -> str:
        return str(name) if is_label else heading(name, headings)

    index, depth = frame.index, frame.columns.nlevels
    are_labels = [name is not None for name in frame.columns.names]
    levels = [i for i, name in enumerate(index.names) if name is not None]
    heads = [("",) * (depth - 1) + (title(index.names[i]),) for i in levels]
    columns = [[_label(value) for value in index.get_level_values(i)] for i in levels]
    for key, values in frame.items():
        path = key if depth > 1 else (key,)
        name, head = path[-1], list(map(title, path, are_labels))
        if name in percent:
            values, head[-1] = 100 * values, f"{head[-1]} (%)"
        heads.append(tuple(head))
        is_p = not are_labels[-1] and bool(P_VALUE.fullmatch(str(name)))
        places = _places(values, name, digits, name in percent)
        columns.append([_cell(value, places, is_p) for value in values])

    kinds = [_kinds(column, i < len(levels)) for i, column in enumerate(columns)]
    for i in range(max(1, len(levels))):  # The stub stays in view as the table scrolls.
        kinds[i].append("outer" if i < len(levels) - 1 else "stub")
    aligns = [f' class="{" ".join(kind)}"' if kind else "" for kind in kinds]
    rows = list(zip(*columns, strict=True))
    html = f"<thead>{_head(heads, aligns, depth)}</thead>"
    html += f"<tbody>{_body(rows, aligns, len(levels), marked)}</tbody>"
    lines = [[" ".join(head).strip() for head in heads], *([c.text for c in row] for row in rows)]
    return Block(
        f'<div class="scroll" tabindex="0"><table>{html}</table></div>',
        "\n".join(" | ".join(line) for line in lines),
    )


def _places(values: pd.Series, name: Any, digits: Digits, is_percent: bool) -> int:
    """The decimals asked for, unless the column holds counts that a gap has made floats."""
    if not isinstance(digits, int) and name in digits:
        return digits[name]
    floats = np.array([value for value in values if is_float(value) and np.isfinite(value)])
    if not is_percent and (floats % 1 == 0).all() and (floats > 1).any():
        return 0
    if is_percent:
        return min(digits, 1) if isinstance(digits, int) else 1
    return digits if isinstance(digits, int) else 2


def _label(value: Any) -> Block:
    if is_float(value) and not pd.isna(value):
        return words(f"{value:z.10g}")
    return words(str(value)) if is_integer(value) else _cell(value, 0, False)


def _cell(value: Any, places: int, is_p: bool) -> Block:
    if isinstance(value, Block):
        return value
    if is_scalar(value) and pd.isna(value):
        return words(MISSING)
    if is_bool(value):
        return words("yes" if value else "no")
    if is_float(value):
        return words(p_value(value) if is_p else number(value, places))
    return words(f"{value:,}" if is_integer(value) else str(value))


def _kinds(cells: Sequence[Block], stub: bool) -> list[str]:
    """Numbers go right and words left. Long labels and sentences get room to wrap in."""
    texts = [cell.text for cell in cells]
    worded = sum(bool(re.search(r"[^\W\d]", text)) for text in texts)
    if not stub and 2 * worded <= sum(text not in ("", MISSING) for text in texts):
        return []
    longest = max(map(len, texts))
    return ["text", *(["sentence"] if longest > 60 else ["long"] if longest > 22 else [])]


def _head(heads: list[tuple[str, ...]], aligns: list[str], depth: int) -> str:
    """No cell spans columns, since a paste as text would then shift the others."""
    rows = []
    for level in range(1, depth):
        pairs = pairwise([(), *heads])
        names = [_quiet(escape(h[level - 1]), h[:level] == left[:level]) for left, h in pairs]
        kinds = ["over outer" if "outer" in align else "over" for align in aligns]
        rows.append([f'<th class="{k}">{name}</th>' for k, name in zip(kinds, names, strict=True)])
    rows.append(
        [f"<th{a}>{_quiet(escape(h[-1]), False)}</th>" for h, a in zip(heads, aligns, strict=True)]
    )
    return "".join(f"<tr>{''.join(row)}</tr>" for row in rows)


def _quiet(html: str, is_repeated: bool) -> str:
    """No cell is left empty, or a paste may drop it. A repeated heading is only made quieter."""
    return f'<span class="repeated">{html}</span>' if is_repeated and html else html or "&nbsp;"


def _body(rows: list[Row], aligns: list[str], stubs: int, marked: Collection[int]) -> str:
    """The last row heading repeats the others, for a phone, where it alone stays in view."""
    lines = []
    for position, (above, row) in enumerate(pairwise([(), *rows])):
        cells = []
        for i, (cell, align) in enumerate(zip(row, aligns, strict=True)):
            tag = "th" if i < stubs else "td"
            content = _quiet(cell.html, i < stubs - 1 and row[: i + 1] == above[: i + 1])
            if 0 < i == stubs - 1:
                within = ", ".join(outer.text for outer in row[:i])
                align += f' data-within="{escape(within)}"'
            cells.append(f"<{tag}{align}>{content}</{tag}>")
        opening = '<tr class="marked">' if position in marked else "<tr>"
        lines.append(f"{opening}{''.join(cells)}</tr>")
    return "".join(lines)
