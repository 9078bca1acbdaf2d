"""The one way that numbers and tables are shown: headings, digits, p values and counts."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from html import escape
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_bool, is_float, is_integer, is_scalar

from scorelab.reporting.blocks import Block, words

Digits = int | Mapping[Any, int]

HEADINGS = {"n": "N", "sd": "SD", "se": "SE", "p": "p", "p_adjusted": "Adjusted p"}
HEADINGS |= {"scorelab": "scorelab"}
CODE_NAME = re.compile(r"[a-z][a-z0-9_]+")  # a single letter is a symbol
P_VALUE = re.compile(r"p|p_\w+|\w+_p")
MISSING = "–"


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
    mark: Any = None,
) -> Block:
    """A table. Named levels of the index head its rows, and `mark` picks out rows.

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
    marks = (
        [False] * len(rows) if mark is None else list(pd.Series(mark).fillna(False).astype(bool))
    )
    html = f"<thead>{_head(heads, aligns, depth)}</thead>"
    html += f"<tbody>{_body(rows, aligns, len(levels), marks)}</tbody>"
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
        pairs = zip([(), *heads], heads, strict=False)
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


def _body(rows: list[tuple[Block, ...]], aligns: list[str], stubs: int, marks: list[bool]) -> str:
    """The last row heading repeats the others, for a phone, where it alone stays in view."""
    lines = []
    for above, row, marked in zip([(), *rows[:-1]], rows, marks, strict=True):
        cells = []
        for i, (cell, align) in enumerate(zip(row, aligns, strict=True)):
            tag = "th" if i < stubs else "td"
            content = _quiet(cell.html, i < stubs - 1 and row[: i + 1] == above[: i + 1])
            if 0 < i == stubs - 1:
                within = ", ".join(outer.text for outer in row[:i])
                align += f' data-within="{escape(within)}"'
            cells.append(f"<{tag}{align}>{content}</{tag}>")
        opening = '<tr class="marked">' if marked else "<tr>"
        lines.append(f"{opening}{''.join(cells)}</tr>")
    return "".join(lines)
