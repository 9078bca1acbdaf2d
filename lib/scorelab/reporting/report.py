"""What a notebook calls to show its results and to save them."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from scorelab.reporting import blocks
from scorelab.reporting.blocks import Block, Content, Digits
from scorelab.reporting.tables import write_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Findings:
    """A place near the top of a notebook that its last step fills in."""

    def __init__(self) -> None:
        from IPython.display import DisplayHandle

        self._place = DisplayHandle()
        self._place.display(blocks.join(["The findings appear here once every cell has run."]))

    def show(self, *contents: Content) -> None:
        """Fill the place with paragraphs (str), bullets (lists of str), tables and figures."""
        body = blocks.join(contents)
        self._place.update(Block(f'<div class="findings">{body.html}</div>', body.text))


class Report:
    """Shows tables and figures, and saves them if the settings name an `output_dir`.

    All text given to it is plain text. A notebook without a study file, such as a lesson, leaves
    out the settings and says for itself whether its data are `simulated`.
    """

    def __init__(self, settings: Any = None, *, simulated: bool = False) -> None:
        from scorelab.reporting.style import use_theme

        use_theme()
        self._folder = Path(settings.output_dir) if settings and settings.output_dir else None
        self._source = "Simulated" if simulated or (settings and settings.simulated) else None
        self._owners: dict[tuple[str, str], str] = {}

    def say(self, *contents: Content) -> Block:
        """Paragraphs (str), bullets (lists of str), tables and figures, one after another."""
        return blocks.join(contents)

    def save(self, name: str, frame: pd.DataFrame) -> None:
        """Write tables/<name>.csv, without the index."""
        if path := self._path("tables", name, "csv"):
            write_table(path, frame)

    def table(
        self,
        name: str | None,
        frame: pd.DataFrame,
        caption: str,
        *,
        show: pd.DataFrame | None = None,
        digits: Digits = 2,
        published: bool = False,
        folded: bool = False,
    ) -> Block:
        """Save `frame` if it has a name, and display it, or `show` in its place.

        `digits` is the number of decimals shown: one number, or one for each column named.
        """
        if name is not None:
            self.save(name, frame)
        title = blocks.caption(caption, "Published" if published else self._source)
        return blocks.table(frame if show is None else show, title, digits, folded)

    def figure(
        self, name: str, figure: "Figure", caption: str, alt: str, *, published: bool = False
    ) -> Block:
        """Save figures/<name>.png and .svg, and display the figure. `alt` says what it shows."""
        from scorelab.reporting.images import draw

        source = "Published" if published else self._source
        picture = draw(figure, source and f"{source} data")
        for suffix, content in [("png", picture.png), ("svg", picture.svg)]:
            if path := self._path("figures", name, suffix):
                path.write_bytes(content)
        title = blocks.caption(caption, source)
        return blocks.figure(picture.data_uri(), picture.inches, title, alt)

    def _path(self, kind: str, name: str, suffix: str) -> Path | None:
        """A file that stays inside its folder, and that no other name shares on any system."""
        if self._folder is None:
            return None
        stem = base = re.sub(r"[^\w-]+", "_", name)[:60].strip("_-") or kind
        copy = 1
        while self._owners.setdefault((kind, stem.casefold()), name) != name:
            copy += 1
            stem = f"{base}-{copy}"
        (self._folder / kind).mkdir(parents=True, exist_ok=True)
        return self._folder / kind / f"{stem}.{suffix}"
