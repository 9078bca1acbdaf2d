"""What a notebook calls to show its results and save them. It alone numbers, anchors and links."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

import pandas as pd

from scorelab.reporting import blocks, formatting, live
from scorelab.reporting.blocks import Block, Content
from scorelab.reporting.files import Files
from scorelab.reporting.formatting import Digits

if TYPE_CHECKING:
    from scorelab.reporting.images import Drawing

Step = TypeVar("Step")


def workbook_title(settings: Any) -> str:
    title = getattr(settings, "title", None) or "The study's tables"
    return title + " (simulated data)" * getattr(settings, "simulated", False)


MOST_STEPS = 3


class Report:
    """Shows tables and figures, and saves them if the settings name an `output_dir`.

    All text given to it is plain text. A notebook without a study file, such as a lesson, leaves
    out the settings and says for itself whether its data are `simulated`.

    A study's subclass names its columns, and takes the function of each section as a method.
    """

    keys: ClassVar[Sequence[str]] = ()  # columns that head a table's rows
    headings: ClassVar[Mapping[str, str]] = {}  # columns' names in words
    labels: ClassVar[Mapping[str, Mapping[Any, str]]] = {}  # values in words, by column

    def __init__(
        self, settings: Any = None, *, simulated: bool = False, files: Files | None = None
    ) -> None:
        from scorelab.reporting.style import use_theme

        use_theme()
        self.settings = settings
        folder = Path(settings.output_dir) if settings and settings.output_dir else None
        self._files = files or Files(folder)
        # What captions say of the data. A lesson sets it to "Real" when it turns to real ones.
        self.source = "Simulated" if simulated or (settings and settings.simulated) else None
        self._stems: dict[str, dict[str, str]] = {"Table": {}, "Figure": {}}
        self._numbers: dict[str, dict[str, int]] = {"Table": {}, "Figure": {}}
        self._shown_in: dict[str, tuple[str, str]] = {}  # where each saved table is best seen

    def say(self, *contents: Content) -> Block:
        """Paragraphs (str), bullets (lists), tables and figures, one after another."""
        return blocks.join(contents)

    def note(self, *contents: Content) -> Block:
        """A warning in a box."""
        body = blocks.join(contents)
        return blocks.wrap("div", "note", body) if body.html else body

    def cite(self, sentence: str | Block, *names: str) -> Block:
        """The sentence, with links to whichever of these tables and figures have been made."""
        links = blocks.run_on((link for name in names for link in self._links(name)), ", ")
        said = blocks.words(sentence)
        if not said.text or not links.text:
            return blocks.run_on([said, links])
        stop = "." * said.html.endswith(".")
        said = Block(said.html.removesuffix(stop), said.text.removesuffix(stop))
        return blocks.run_on([said, " (", links, f"){stop}"], "")

    def progress(self, steps: Collection[Step], label: str) -> Iterator[Step]:
        """Go through the steps, and count them on screen if that takes long."""
        return iter(steps)

    def save(self, name: str, frame: pd.DataFrame, caption: str = "") -> None:
        """Write tables/<name>.csv, without the index. The caption is for the workbook."""
        label = f"{self._shown_in[name][0]}. " if name in self._shown_in else ""
        self._files.table(self._stem("Table", name), frame, label + caption)

    def save_file(self, name: str, text: str) -> None:
        """Write a file of plain data, such as JSON, at the top of the output folder."""
        self._files.text(Path(name).name, text)

    def table(
        self,
        name: str | None,
        frame: pd.DataFrame,
        caption: str,
        *,
        show: pd.DataFrame | None = None,
        columns: Sequence[Any] | None = None,
        digits: Digits = 2,
        percent: Collection[Any] = (),
        mark: Any = None,
        paper: str | None = None,
        csv: str | None = None,
        published: bool = False,
        folded: bool = False,
        numbered: bool = True,
    ) -> Block:
        """Save `frame` if it has a name, and display it, or `show` in its place.

        `columns` are shown after the keys. `digits` is one number of decimals, or one for each
        column named, and `percent` names the columns that hold shares. `mark` is true for each
        row that needs attention. `paper` names the paper's table that this one answers to, and
        `csv` the saved table behind a view that has no name of its own.
        """
        shown = self._arranged(frame if show is None else show, columns)
        label, anchor = self._number("Table", name or f"\n{caption}{list(shown)}", numbered)
        saved = name or csv
        if label and saved and (name or saved not in self._shown_in):
            self._shown_in[saved] = label, anchor
        if name is not None:
            self.save(name, frame, caption)
        title = blocks.caption(caption, "Published" if published else self.source, label, paper)
        if saved:
            stem = self._stem("Table", saved)
            title = blocks.run_on([title, self._download("CSV", f"tables/{stem}.csv")])
        body = formatting.grid(
            shown, digits, headings=self.headings, percent=percent, mark=mark, stacks=not numbered
        )
        return blocks.captioned(body, title, "table", anchor, folded)

    def figure(
        self,
        name: str,
        figure: "Drawing",
        caption: str,
        alt: str,
        *,
        paper: str | None = None,
    ) -> Block:
        """Save figures/<name>.png and .svg, and display the figure. `alt` says what it shows.

        `figure` may be a `functools.partial` that returns one, for another process to call.
        """
        source, stem = self.source, self._stem("Figure", name)
        image = self._files.figure(stem, figure, source and f"{source} data")
        label, anchor = self._number("Figure", name)
        links = [self._download(kind.upper(), f"figures/{stem}.{kind}") for kind in ("svg", "png")]
        title = blocks.run_on([blocks.caption(caption, source, label, paper), *links])
        html = f'<img {image} alt="{escape(alt)}">'
        return blocks.captioned(Block(html, f"[Figure: {alt}]"), title, "picture", anchor)

    def split_steps(self, steps: Sequence[str | Block]) -> tuple[list[str | Block], Block | None]:
        """The next steps that fit the first screen, and a block of any others, to follow it."""
        now, later = list(steps[:MOST_STEPS]), list(steps[MOST_STEPS:])
        return now, self.say("Also worth doing:", later) if later else None

    def conclude(
        self,
        headline: str | Block,
        *contents: Content,
        next_steps: Sequence[str | Block] = (),
        more: Sequence[Content] = (),
        subject: str = "",
    ) -> Block:
        """The findings, which end the notebook and lead the page. This completes the output."""
        self._files.finish(workbook_title(self.settings))
        steps = blocks.join([next_steps])
        advice = [blocks.wrap("h3", "next", "What to do next"), steps] if steps.html else []
        first = blocks.join([blocks.wrap("p", "headline", headline), *advice, *contents])
        whole = blocks.join([blocks.wrap("div", "findings", first), *more])
        return live.Conclusion(whole.html, whole.text, subject=subject)

    def _arranged(self, frame: pd.DataFrame, columns: Sequence[Any] | None) -> pd.DataFrame:
        """Keys as row headings, then the columns asked for, with values in words."""
        is_tidy = frame.columns.names == [None]
        keys = [key for key in self.keys if is_tidy and key in frame]
        if columns is not None:
            frame = frame[list(dict.fromkeys([*keys, *columns]))]
        for column, words in self.labels.items():
            if is_tidy and column in frame:
                frame = frame.assign(**{column: [words.get(v, v) for v in frame[column]]})
            elif column in frame.index.names:
                frame = frame.rename(index=words, level=column)
        if keys and len(keys) < frame.shape[1]:
            return frame.set_index(keys, append=any(frame.index.names))
        return frame

    def _number(self, kind: str, name: str, numbered: bool = True) -> tuple[str, str]:
        """A label and its anchor. Running a cell again does not change them."""
        if not numbered:
            return "", ""
        number = self._numbers[kind].setdefault(name, len(self._numbers[kind]) + 1)
        return f"{kind} {number}", f"{kind.lower()}-{number}"

    def _links(self, name: str) -> list[Block]:
        shown = [self._shown_in[name]] if name in self._shown_in else []
        shown += [self._number("Figure", name)] if name in self._numbers["Figure"] else []
        if not shown and (stem := self._stems["Table"].get(name)):
            return [blocks.link(f"{stem}.csv", f"tables/{stem}.csv")]
        return [blocks.link(label, f"#{anchor}") for label, anchor in shown]

    def _download(self, text: str, path: str) -> Block | None:
        """Only a study's page has these files beside it, so Jupyter hides the link."""
        html = f'<a class="download" href="{escape(path)}" hidden>{text}</a>'
        return Block(html, "") if self.settings else None

    def _stem(self, kind: str, name: str) -> str:
        """A file name that stays inside its folder, and that no other shares on any system."""
        stems = self._stems[kind]
        if name not in stems:
            taken = {stem.casefold() for stem in stems.values()}
            base = re.sub(r"[^\w-]+", "_", name)[:60].strip("_-") or kind.lower()
            copies = (base, *(f"{base}-{copy}" for copy in range(2, len(taken) + 2)))
            stems[name] = next(stem for stem in copies if stem.casefold() not in taken)
        return stems[name]
