"""The HTML file around every page: its style sheet, its policy, its heading and its last lines."""

from collections.abc import Mapping
from html import escape
from importlib.resources import files
from typing import Any

from scorelab.reporting.blocks import SIMULATED

REPORT, METHOD = "report.html", "method.html"
GENERATOR = '<meta name="generator" content="scorelab">'
POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
WORKBOOK = '<a href="tables.xlsx">All tables (Excel)</a>'
SIGNATURE = '<p class="signature"><span>Approved by</span><span>Date</span></p>'

Record = Mapping[str, Any]  # as in run.json


def report(record: Record, body: str) -> str:
    """The page that a programme files and signs."""
    return study_page(record, record["question"], body + SIGNATURE)


def study_page(record: Record, subject: str, body: str, contents: str = "") -> str:
    """A page of a study. Its `subject` is the heading, or stands above the study's title."""
    keys = record["parameters"]
    title = keys.get("title") or subject
    header = f'<p class="kicker">{escape(subject)}</p>' if keys.get("title") else ""
    header += f"<h1>{escape(title)}</h1>"
    signed = [keys[key] for key in ("author", "date") if keys.get(key)]
    signed += [f"Data: {keys['source']}"] if keys.get("source") else []
    header += f'<p class="byline">{"".join(f"<span>{escape(s)}</span>" for s in signed)}</p>'
    header += f'<p class="links">{WORKBOOK}</p>'
    header += f'<p class="banner">{SIMULATED}</p>' if record["simulated"] else ""
    return document(title, header, body + _provenance(record), contents)


def with_links(page: str, links: Mapping[str, str]) -> str:
    """A study's page, which also links to these neighbours, given by their addresses."""
    others = "".join(f'<a href="{address}">{text}</a> ' for address, text in links.items())
    return page.replace(WORKBOOK, others + WORKBOOK, 1)


def document(title: str, header: str, body: str, contents: str = "") -> str:
    """The whole HTML file around a header, a body and the items of its table of contents."""
    links = f"<ol>{contents}</ol>"
    nav = (
        f'<nav aria-label="Contents"><div class="beside"><p>Contents</p>{links}</div>'
        f"<details><summary>Contents</summary>{links}</details></nav>"
    )
    style = files(__package__).joinpath("page.css").read_text(encoding="utf-8")
    return f"""<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
{GENERATOR}
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{POLICY}">
<title>{escape(title)}</title>
<style>
{style}</style>
</head>
<body>
<header>{header}</header>
{nav if contents else ""}
<main>
{body}
</main>
</body>
</html>
"""


def _provenance(record: Record) -> str:
    read = f" from {', '.join(record['inputs'])}" if record["inputs"] else ""
    made = f"Made by scorelab {record['versions']['scorelab']}{read}, with seed {record['seed']}."
    return (
        f'\n<footer><p>{escape(made)} <a href="run.json">run.json</a> records every setting, and '
        "the files' checksums.</p></footer>"
    )
