"""index.html: the page that links the reports and lessons of one command."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from html import escape
from pathlib import Path
from urllib.parse import quote

from scorelab.errors import InputError
from scorelab.reporting import captions, frame


@dataclass(frozen=True)
class Entry:
    """One line of the index: a link relative to it, or else the reason why there is none."""

    name: str
    title: str = ""
    link: str | None = None
    simulated: bool = False
    headline: str = ""
    problem: str = ""


def listing(heading: str, entries: Sequence[Entry]) -> str:
    """A section of the index, as markup; nothing if there are no entries."""
    items = "\n".join(f"<li>{_entry(entry)}</li>" for entry in entries)
    return f'<h2>{escape(heading)}</h2>\n<ul class="index">\n{items}\n</ul>' if entries else ""


def render(title: str, sections: Iterable[str]) -> str:
    """The index page, from sections of markup."""
    return frame.document(title, f"<h1>{escape(title)}</h1>", "\n".join(sections))


def refuse_foreign_page(path: Path) -> None:
    """Raise InputError if something is at `path` that is not a page of ours."""
    if path.exists() and not (path.is_file() and frame.GENERATOR.encode() in path.read_bytes()):
        raise InputError(
            f"{path} was not written by scorelab, and this run would replace it. Move it, or "
            "give another --out."
        )


def _entry(entry: Entry) -> str:
    if entry.link is None:
        return f"<b>{escape(entry.name)}</b> has no report. {escape(entry.problem)}"
    name = captions.tag("Simulated" if entry.simulated else None) + escape(entry.name)
    link = f'<a href="{quote(entry.link)}">{escape(entry.title)}</a>'
    return f"{link}<small>{name}</small>{escape(entry.headline)}"
