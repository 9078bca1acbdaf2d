"""Sentences, lists and captions as HTML. Users' text is escaped as it becomes a Block."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from html import escape
from typing import Literal

SIMULATED = (
    "These data are simulated. Every result here that is not marked as published describes the "
    "simulation, and says nothing about any real test or its test takers."
)


@dataclass(frozen=True, repr=False)
class Block:
    """A piece of a report, as markup and as plain text. Jupyter displays it.

    An `inline` one is a run of words, which can be a paragraph, a bullet or a table's cell.
    """

    html: str
    text: str
    inline: bool = False

    def __repr__(self) -> str:
        return self.text

    def _repr_html_(self) -> str:
        # The last two classes stop Jupyter from reading a label such as $5-$10 as mathematics.
        return f'<div class="scorelab tex2jax_ignore mathjax_ignore">{self.html}</div>'


Content = str | Sequence[str | Block] | Block | Literal[False, 0] | None


def words(text: str | Block) -> Block:
    return text if isinstance(text, Block) else Block(escape(text), text, inline=True)


def coded(text: str) -> Block:
    """A sentence of ours, with the `keys` and `commands` in it set as code."""
    return Block(re.sub(r"`([a-z-][\w .:-]*)`", r"<code>\1</code>", escape(text)), text, True)


def link(text: str, target: str) -> Block:
    return Block(f'<a href="{escape(target)}">{escape(text)}</a>', text, inline=True)


def run_on(parts: Iterable[str | Block | None], between: str = " ") -> Block:
    """Words and links, one after another."""
    kept = [words(part) for part in parts if part]
    return Block(
        between.join(b.html for b in kept), between.join(b.text for b in kept if b.text), True
    )


def join(contents: Iterable[Content]) -> Block:
    """One block from paragraphs (str), bullets (lists) and other blocks."""
    blocks = [block for content in contents if content and (block := _block(content)).html]
    return Block("\n".join(b.html for b in blocks), "\n\n".join(b.text for b in blocks))


def wrap(tag: str, kind: str, content: str | Block) -> Block:
    """The content inside an element of this class."""
    inner = words(content)
    return Block(f'<{tag} class="{kind}">{inner.html}</{tag}>', inner.text)


def _block(content: str | Sequence[str | Block] | Block) -> Block:
    if isinstance(content, str | Block):
        block = words(content)
        return Block(f"<p>{block.html}</p>", block.text) if block.inline else block
    lines = [words(line) for line in content if line]
    bullets = "".join(f"<li>{line.html}</li>" for line in lines)
    return Block(bullets and f"<ul>{bullets}</ul>", "\n".join(f"- {line.text}" for line in lines))


def caption(text: str, source: str | None, label: str = "", paper: str | None = None) -> Block:
    """A caption, led by its label and by where its numbers come from (Simulated or Published)."""
    parts: list[str | Block | None] = [label and Block(f"<b>{label}.</b>", f"{label}.")]
    if source:
        parts.append(Block(f'<span class="source {source.lower()}">{source}</span>', f"[{source}]"))
    return run_on([*parts, text, paper and wrap("span", "paper", f"Compare {paper}.")])


def captioned(body: Block, title: Block, kind: str, anchor: str, folded: bool = False) -> Block:
    """A table or figure under its caption. A link to a folded one unfolds it."""
    at = anchor and f' id="{escape(anchor)}"'
    if folded:
        inside = f"<summary>{title.html}</summary><div{at}>{body.html}</div>"
        html = f'<details class="{kind}">{inside}</details>'
    else:
        inside = f"<figcaption>{title.html}</figcaption>{body.html}"
        html = f'<figure class="{kind}"{at}>{inside}</figure>'
    return Block(html, f"{title.text}\n{body.text}")
