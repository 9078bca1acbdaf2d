"""What tables and figures have in common: a caption, a number, and files to download."""

import re
from collections import Counter
from html import escape
from pathlib import Path

from scorelab.reporting.blocks import Block, Source, words

CAPTION = re.compile(r'(<figure class="\w+" id="((table|figure)-[^"]*)"><figcaption>)')
CITATION = re.compile(r'<a class="cite" href="#([^"]*)">(\w+)</a>')
DOWNLOAD = re.compile(r' <a class="download" href="([^"]*)" hidden>(\w+)</a>')


def tag(source: Source) -> str:
    """The mark that says where numbers come from."""
    return f'<span class="source {source.lower()}">{source}</span> ' if source else ""


def captioned(
    anchor: str,
    caption: str | Block,
    body: str,
    source: Source,
    paper: str | None,
    files: list[str],
) -> str:
    """A table or figure under its caption. Its `files` stay hidden until `link_files`."""
    kind = "table" if anchor.startswith("table") else "picture"
    title = tag(source) + words(caption).html
    if paper:
        title += f' <span class="paper">Compare {escape(paper)}.</span>'
    for file in files:
        label = file.rpartition(".")[2].upper()
        title += f' <a class="download" href="{escape(file)}" hidden>{label}</a>'
    return f'<figure class="{kind}" id="{anchor}"><figcaption>{title}</figcaption>{body}</figure>'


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
