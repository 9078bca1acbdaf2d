"""Pieces of a page, as values. Users' text is escaped as it becomes a Block."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from html import escape
from pathlib import Path
from typing import Literal

SIMULATED = (
    "These data are simulated. Every result here that is not marked as published describes the "
    "simulation, and says nothing about any real test or its test takers."
)
SKIPPED = "skipped"  # the class of what a step shows when it did not run
# Whether numbers are "Simulated", "Published" or "Real". A user's own data get no such mark.
Source = str | None

# A page has its own style sheet. This is the little that Jupyter needs beside its own.
STYLE = """<style>
.scorelab .scroll { overflow-x: auto; }
.scorelab figure { margin: 1em 0; }
.scorelab img { max-width: 100%; }
.scorelab table { margin-left: 0; table-layout: auto; }
.scorelab .text { text-align: left !important; }
.scorelab :is(.repeated, .aside, .paper, .skipped) { opacity: 0.65; }
.scorelab .source { font-size: 0.8em; font-weight: 700; text-transform: uppercase; }
.scorelab tr.marked > * { background: #e69f0030; }
.scorelab .headline { font-size: 1.2em; font-weight: 600; }
.scorelab .also { font-weight: 400; }
.scorelab :is(.note, .findings) { padding: 0.5em 1em; border-left: 4px solid #0072b2; }
.scorelab .note { border-color: #e69f00; background: #e69f0020; }
</style>"""
CAPTION = re.compile(r'(<figure class="\w+" id="((table|figure)-[^"]*)"><figcaption>)')
CITATION = re.compile(r'<a class="cite" href="#([^"]*)">(\w+)</a>')
DOWNLOAD = re.compile(r' <a class="download" href="([^"]*)" hidden>(\w+)</a>')


@dataclass(frozen=True)
class Exhibit:
    """A table or figure. It becomes markup only when it is shown, since drawing is slow.

    `anchor` is its id on a page, and begins with "table-" or "figure-". Its `files` stay hidden
    until `link_files`. `html` is what stands under the caption, unless `body` makes that.
    """

    anchor: str
    caption: "Block"
    files: tuple[str, ...]
    paper: str | None
    source: Source
    html: str = ""

    @property
    def place(self) -> str:
        """What stands for it in a block until that is rendered."""
        return f"<!--{self.anchor}-->"

    def block(self, text: str) -> "Block":
        """The block that shows it, and reads as its caption and `text` where there is no markup."""
        return Block(self.place, f"{self.caption.text}\n{text}", False, (self,))

    def body(self, source: Source) -> str:
        return self.html

    def markup(self, source: Source) -> str:
        kind = "table" if self.anchor.startswith("table") else "picture"
        title = tag(self.source or source) + self.caption.html
        if self.paper:
            title += f' <span class="paper">Compare {escape(self.paper)}.</span>'
        for file in self.files:
            label = file.rpartition(".")[2].upper()
            title += f' <a class="download" href="{escape(file)}" hidden>{label}</a>'
        content = f"<figcaption>{title}</figcaption>{self.body(source)}"
        return f'<figure class="{kind}" id="{self.anchor}">{content}</figure>'


@dataclass(frozen=True, repr=False)
class Block:
    """A piece of a report, as markup and as plain text. Jupyter displays it.

    An `inline` one is a run of words, which can be a paragraph, a bullet or a table's cell.
    `exhibits` are the tables and figures that it shows or cites.
    """

    html: str
    text: str
    inline: bool = False
    exhibits: tuple[Exhibit, ...] = ()

    def __repr__(self) -> str:
        return self.text

    def _repr_html_(self) -> str:
        return for_jupyter(self.rendered())

    def rendered(self, source: Source = None) -> str:
        """The finished markup, which ends with any exhibit that is only cited."""
        html = self.html
        for exhibit in {exhibit.anchor: exhibit for exhibit in self.exhibits}.values():
            before, _, after = html.partition(exhibit.place)
            html = before + exhibit.markup(source) + after.replace(exhibit.place, "")
        return html


Content = str | Sequence[str | Block | None] | Block | Literal[False, 0] | None


def for_jupyter(html: str) -> str:
    """The last two classes stop Jupyter from reading a label such as $5-$10 as mathematics."""
    return f'{STYLE}<div class="scorelab tex2jax_ignore mathjax_ignore">{html}</div>'


def words(text: str | Block) -> Block:
    return text if isinstance(text, Block) else Block(escape(text), text, inline=True)


def coded(text: str) -> Block:
    """A sentence of ours, with the `keys` and `commands` in it set as code."""
    return Block(re.sub(r"`([a-z-][\w .:-]*)`", r"<code>\1</code>", escape(text)), text, True)


def run_on(parts: Iterable[str | Block | None], between: str = " ") -> Block:
    """Words and links, one after another."""
    kept = [words(part) for part in parts if part]
    html, text = between.join(b.html for b in kept), between.join(b.text for b in kept if b.text)
    return Block(html, text, True, _exhibits(kept))


def say(*contents: Content) -> Block:
    """One block from paragraphs (str), bullets (lists), tables, figures and other blocks."""
    blocks = [block for content in contents if content and (block := _block(content)).html]
    html, text = "\n".join(b.html for b in blocks), "\n\n".join(b.text for b in blocks)
    return Block(html, text, False, _exhibits(blocks))


def note(*contents: Content) -> Block:
    """A warning in a box."""
    body = say(*contents)
    return wrap("div", "note", body) if body.html else body


def skipped(why: str) -> Block:
    """What a step that did not run shows in a notebook. The pages leave the whole step out."""
    return wrap("p", SKIPPED, coded(why))


def is_skipped(html: str) -> bool:
    """Whether a cell's output is that of a step with nothing to show."""
    return html == for_jupyter("") or html.startswith(
        for_jupyter(f'<p class="{SKIPPED}">').removesuffix("</div>")
    )


def wrap(tag: str, kind: str, content: str | Block) -> Block:
    """The content inside an element of this class."""
    inner = words(content)
    return replace(inner, html=f'<{tag} class="{kind}">{inner.html}</{tag}>', inline=False)


def cite(sentence: str | Block, *evidence: Block | None) -> Block:
    """The sentence, with links to these tables and figures. Whatever shows it shows them too."""
    said, cited = words(sentence), _exhibits(filter(None, evidence))
    if not cited:
        return said
    links = ", ".join(
        f'<a class="cite" href="#{each.anchor}">{each.anchor.partition("-")[0]}</a>'
        for each in cited
    )
    stop = "." if said.html.endswith(".") else ""
    html = f"{said.html.removesuffix(stop)} ({links}){stop}"
    return Block(html, said.text, True, said.exhibits + cited)


def _exhibits(blocks: Iterable[Block]) -> tuple[Exhibit, ...]:
    return tuple(exhibit for block in blocks for exhibit in block.exhibits)


def _block(content: str | Sequence[str | Block | None] | Block) -> Block:
    if isinstance(content, str | Block):
        block = words(content)
        return replace(block, html=f"<p>{block.html}</p>", inline=False) if block.inline else block
    lines = [words(line) for line in content if line]
    bullets = "".join(f"<li>{line.html}</li>" for line in lines)
    text = "\n".join(f"- {line.text}" for line in lines)
    return Block(bullets and f"<ul>{bullets}</ul>", text, False, _exhibits(lines))


def tag(source: Source) -> str:
    """The mark that says where numbers come from."""
    return f'<span class="source {source.lower()}">{source}</span> ' if source else ""


def numbered(html: str) -> str:
    """The markup, with its tables and figures numbered in reading order, and cited by number."""
    counts: Counter[str] = Counter()
    labels: dict[str, str] = {}

    def label(found: re.Match[str]) -> str:
        opening, anchor, kind = found.groups()
        counts[kind] += 1
        text = f"{kind.capitalize()} {counts[kind]}"
        if labels.setdefault(anchor, text) != text:  # shown twice, and an id may stand once
            opening = opening.replace(anchor, f"{anchor}-{counts[kind]}")
        return f"{opening}<b>{text}.</b> "

    html = CAPTION.sub(label, html)
    return CITATION.sub(lambda to: f'<a href="#{to[1]}">{labels.get(to[1], to[2])}</a>', html)


def link_files(html: str, folder: Path | None, prefix: str = "") -> str:
    """Show the links to files that `folder` holds, which is at `prefix` from the page."""

    def shown(link: re.Match[str]) -> str:
        is_there = folder and (folder / link[1]).is_file()
        return f' <a class="download" href="{prefix}{link[1]}">{link[2]}</a>' if is_there else ""

    return DOWNLOAD.sub(shown, html)
