"""Figures as values. One is drawn when it is first shown or saved, and only once."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from html import escape
from typing import TYPE_CHECKING
from zlib import crc32

from scorelab.reporting.blocks import Block, Exhibit, Source, words

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from scorelab.reporting.images import Picture


@dataclass(frozen=True, kw_only=True)
class Plot(Exhibit):
    """A figure with its caption. `stem` names its files."""

    stem: str
    drawing: "Figure | Callable[[], Figure]"
    alt: str
    drawn: "list[Picture]" = field(default_factory=list)

    def picture(self, source: Source) -> "Picture":
        from scorelab.reporting.images import Picture

        if not self.drawn:
            source = self.source or source
            self.drawn.append(Picture(self.drawing, source and f"{source} data"))
        return self.drawn[0]

    def body(self, source: Source) -> str:
        return f'<img {self.picture(source).attributes()} alt="{escape(self.alt)}">'


def figure(
    name: str,
    drawing: "Figure | Callable[[], Figure]",
    caption: str | Block,
    alt: str,
    *,
    paper: str | None = None,
    source: Source = None,
) -> Block:
    """A figure under its caption, which a study saves as figures/<name>.svg and .png.

    `drawing` is the figure, or a function that returns it. `alt` says what it shows, and `paper`
    and `source` are as in `table`.
    """
    stem = _stem(name)
    anchor, files = f"figure-{stem}", (f"figures/{stem}.svg", f"figures/{stem}.png")
    plot = Plot(anchor, words(caption), files, paper, source, stem=stem, drawing=drawing, alt=alt)
    return plot.block(f"[Figure: {alt}]")


def _stem(name: str) -> str:
    """A file name that stays inside its folder, and that only the same name gives."""
    stem = re.sub(r"[^\w-]+", "_", name)[:60].strip("_-")
    return stem if stem == name else f"{stem}-{crc32(name.encode()):08x}".lstrip("-")
