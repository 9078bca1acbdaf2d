"""Sentences, lists, tables and figures as HTML. All escaping of users' text happens here."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from html import escape
from itertools import groupby
from typing import Any

import pandas as pd
from pandas.api.types import is_bool, is_float, is_integer, is_scalar

Digits = int | Mapping[Any, int]


@dataclass(frozen=True, repr=False)
class Block:
    """A piece of a report, as markup and as plain text. Jupyter displays it."""

    html: str
    text: str

    def __repr__(self) -> str:
        return self.text

    def _repr_html_(self) -> str:
        # The classes stop Jupyter from reading a label such as $5-$10 as mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore">{self.html}</div>'


Content = str | Sequence[str] | Block | None


def join(contents: Iterable[Content]) -> Block:
    """One block from paragraphs (str), bullets (lists of str) and other blocks."""
    blocks = [_block(content) for content in contents if content]
    return Block("\n".join(b.html for b in blocks), "\n\n".join(b.text for b in blocks))


def _block(content: str | Sequence[str] | Block) -> Block:
    if isinstance(content, Block):
        return content
    if isinstance(content, str):
        return Block(f"<p>{escape(content)}</p>", content)
    bullets = "".join(f"<li>{escape(line)}</li>" for line in content)
    return Block(f"<ul>{bullets}</ul>", "\n".join(f"- {line}" for line in content))


def caption(text: str, source: str | None) -> Block:
    """A caption, led by where its numbers come from ("Simulated" or "Published")."""
    if source is None:
        return Block(escape(text), text)
    label = f'<span class="source {source.lower()}">{source}</span>'
    return Block(f"{label} {escape(text)}", f"[{source}] {text}")


def figure(uri: str, inches: float, title: Block, alt: str) -> Block:
    """A figure under its caption, at about the size it was drawn."""
    image = f'<img src="{uri}" alt="{escape(alt)}" width="{round(inches * 104)}">'
    return Block(
        f"<figure><figcaption>{title.html}</figcaption>{image}</figure>",
        f"{title.text}\n[Figure: {alt}]",
    )


def table(frame: pd.DataFrame, title: Block, digits: Digits, folded: bool) -> Block:
    """A table under its caption. The index is shown, as row headings, if it is named."""
    levels = [i for i, name in enumerate(frame.index.names) if name is not None]
    stubs = [[_cell(v, None) for v in frame.index.get_level_values(i)] for i in levels]
    columns = [
        [_cell(v, digits if isinstance(digits, int) else digits.get(name, 2)) for v in values]
        for name, values in frame.items()
    ]
    depth = frame.columns.nlevels
    heads = [("",) * (depth - 1) + (str(frame.index.names[i]),) for i in levels]
    heads += [tuple(map(str, name if depth > 1 else [name])) for name in frame.columns]
    aligns = [_align(stub, True) for stub in stubs] + [_align(column, False) for column in columns]
    rows = list(zip(*stubs, *columns, strict=True))

    grid = f"<thead>{_head(heads, aligns, depth)}</thead>"
    grid += f"<tbody>{_body(rows, aligns, len(stubs))}</tbody>"
    grid = f'<div class="scroll" tabindex="0"><table>{grid}</table></div>'
    if not rows:
        grid = "<p>None.</p>"
    if folded:
        html = f'<details class="table"><summary>{title.html}</summary>{grid}</details>'
    else:
        html = f'<figure class="table"><figcaption>{title.html}</figcaption>{grid}</figure>'
    lines = [[" ".join(head).strip() for head in heads], *rows]
    return Block(html, "\n".join([title.text, *(" | ".join(line) for line in lines)]))


def _cell(value: Any, digits: int | None) -> str:
    if is_scalar(value) and pd.isna(value):
        return "–"
    if is_bool(value):
        return "yes" if value else "no"
    if digits is not None and is_float(value):
        return f"{value:z,.{digits}f}".replace("-", "−")
    if digits is not None and is_integer(value):
        return f"{value:,}".replace("-", "−")
    return str(value)


def _align(cells: list[str], stub: bool) -> str:
    """Numbers go right and words left. Long labels and sentences get room to wrap in."""
    worded = sum(bool(re.search(r"[^\W\d]", cell)) for cell in cells)
    if not stub and 2 * worded <= sum(cell not in ("", "–") for cell in cells):
        return ""
    longest = max(map(len, cells), default=0)
    room = " sentence" if longest > 60 else " long" if longest > 22 else ""
    return f' class="text{room}"'


def _head(heads: list[tuple[str, ...]], aligns: list[str], depth: int) -> str:
    rows = []
    for level in range(1, depth):
        spans = [(key[-1], len(list(run))) for key, run in groupby(h[:level] for h in heads)]
        rows.append([f'<th colspan="{n}">{escape(name)}</th>' for name, n in spans])
    rows.append([f"<th{a}>{escape(h[-1])}</th>" for h, a in zip(heads, aligns, strict=True)])
    return "".join(f"<tr>{''.join(row)}</tr>" for row in rows)


def _body(rows: list[tuple[str, ...]], aligns: list[str], stubs: int) -> str:
    lines = []
    for above, row in zip([(), *rows], rows, strict=False):
        cells = []
        for i, (text, align) in enumerate(zip(row, aligns, strict=True)):
            tag = "th" if i < stubs else "td"
            repeated = i < stubs - 1 and row[: i + 1] == above[: i + 1]
            cells.append(f"<{tag}{align}>{'' if repeated else escape(text)}</{tag}>")
        lines.append(f"<tr>{''.join(cells)}</tr>")
    return "".join(lines)
