"""An executed notebook as one HTML page, with no scripts and nothing fetched."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from html import escape, unescape
from pathlib import Path
from typing import Any

from latex2mathml.converter import convert
from markdown_it import MarkdownIt
from mdit_py_plugins.anchors import anchors_plugin
from mdit_py_plugins.dollarmath import dollarmath_plugin
from nbformat import NotebookNode
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer

from scorelab.reporting import live
from scorelab.reporting.blocks import SIMULATED
from scorelab.reporting.frame import document

OPENING = (
    '<p class="banner">The data in this lesson are simulated, except where it says otherwise.</p>'
    '<p class="aside">To run this lesson and do its exercises, type <code>scorelab notebooks '
    "my-notebooks</code>, then <code>jupyter lab my-notebooks/lessons/{}</code></p>"
)
HEADING = re.compile(r'<h([123]) id="([^"]*)">(.*?)</h\1>\n?')
DOWNLOAD = re.compile(r' <a class="download" href="([^"]*)" hidden>(\w+)</a>')
RELATIVE_LINK = re.compile(r'<a href="(?!#|\w+:)([^"]*)"[^>]*>(.*?)</a>', re.DOTALL)


@dataclass(frozen=True)
class Page:
    """A finished page, with what an index says of it."""

    title: str
    html: str
    simulated: bool
    headline: str


def render(
    notebook: NotebookNode,
    *,
    title: str | None = None,
    simulated: bool = False,
    record: Mapping[str, Any] | None = None,
    folder: Path | None = None,
    index: str | None = None,
    lesson: str | None = None,
) -> Page:
    """The notebook's page. Its first-level heading is the title, or stands above a given one.

    A study's page begins with the findings that its notebook ends on, and ends with its set-up.
    A `lesson`, named by its notebook's file, keeps its order and shows its code. `index` is the
    address of the page that lists this one.
    """
    markdown = _markdown()

    def html(cells: Iterable[NotebookNode]) -> str:
        return "\n".join(_cell(cell, markdown, fold_code=not lesson) for cell in cells)

    findings, steps, set_up = _parts(notebook.cells)
    body = html(steps)
    if findings:
        summary = "".join(_output(output, markdown) for output in findings)
        body = (
            f'<section class="summary"><h2 id="findings">Findings</h2>{summary}</section>\n'
            f'<h2 id="about-this-study">About this study</h2>\n{body}'
        )
    body += _provenance(record) if record else ""
    body = link_files(body + html(set_up), folder)
    headings = list(HEADING.finditer(body))
    first = next((heading for heading in headings if heading[1] == "1"), None)
    subject = _text(first[3]) if first else "Report"
    if findings:
        subject = findings[-1].metadata.get(live.SUBJECT, subject)
    if first:
        body = body.replace(first[0], "", 1)
    header = f'<p class="kicker">{escape(subject)}</p>' if title else ""
    header += f"<h1>{escape(title or subject)}</h1>{_byline(record, index)}"
    header += f'<p class="banner">{SIMULATED}</p>' if simulated else ""
    header += OPENING.format(escape(lesson)) if lesson else ""
    contents = "".join(
        f'<li><a href="#{h[2]}">{escape(_text(h[3]))}</a></li>' for h in headings if h[1] == "2"
    )
    headline = findings[-1].data.get("text/plain", "").partition("\n")[0] if findings else ""
    title = title or subject
    return Page(title, document(title, header, body, contents), simulated, headline)


def _parts(cells: list[NotebookNode]) -> tuple[list[NotebookNode], ...]:
    """The findings' outputs, the cells of the method, and the code that sets a study up."""

    def shows(cell: NotebookNode, role: str) -> bool:
        return any(o.get("metadata", {}).get(live.ROLE) == role for o in cell.get("outputs", []))

    if not shows(cells[-1], live.FINDINGS):
        return [], cells, []
    end = next((i + 1 for i, cell in enumerate(cells) if shows(cell, live.SETTINGS)), 0)
    words = [cell for cell in cells[:end] if cell.cell_type == "markdown"]
    # The parameters cell names the shipped study. The settings in force say what was run.
    code = [c for c in cells[:end] if c not in words and "parameters" not in _tags(c)]
    return cells[-1].outputs, [*words, *cells[end:-2]], code


def _tags(cell: NotebookNode) -> list[str]:
    return cell.metadata.get("tags", [])


def _byline(record: Mapping[str, Any] | None, index: str | None) -> str:
    keys = record.get("parameters", {}) if record else {}
    signed = [f"<span>{escape(keys[key])}</span>" for key in ("author", "date") if keys.get(key)]
    links = ['<a href="tables.xlsx">All tables (Excel)</a>'] if record else []
    links += [f'<a href="{index}">All reports</a>'] if index else []
    lines = {"byline": signed, "links": links}
    return "".join(f'<p class="{kind}">{" ".join(its)}</p>' for kind, its in lines.items() if its)


def link_files(html: str, folder: Path | None, prefix: str = "") -> str:
    """Show the links to files that `folder` holds, which is at `prefix` from the page."""

    def shown(link: re.Match[str]) -> str:
        is_there = folder and (folder / link[1]).is_file()
        return f' <a class="download" href="{prefix}{link[1]}">{link[2]}</a>' if is_there else ""

    return DOWNLOAD.sub(shown, html)


def _markdown() -> MarkdownIt:
    used = {"findings", "about-this-study", "about-this-run"}

    def slug(heading: str) -> str:  # Cells are rendered one by one, and may repeat a heading.
        name = re.sub(r"\W+", "-", heading.lower()).strip("-")
        while name in used:
            name += "-"
        used.add(name)
        return name

    def mathml(latex: str, options: Mapping[str, Any]) -> str:
        return convert(latex, display="block" if options["display_mode"] else "inline")

    parser = MarkdownIt("commonmark", {"highlight": lambda code, *_: _highlight(code)})
    parser.enable("table").use(anchors_plugin, max_level=3, slug_func=slug)
    return parser.use(dollarmath_plugin, renderer=mathml, double_inline=True)


def _cell(cell: NotebookNode, markdown: MarkdownIt, fold_code: bool) -> str:
    if cell.cell_type == "markdown":
        html = RELATIVE_LINK.sub(_link, markdown.render(cell.source))
        return html.replace("<table>", '<div class="scroll"><table class="prose">').replace(
            "</table>", "</table></div>"
        )
    if cell.cell_type != "code" or not cell.source.strip():
        return ""
    code = f"<pre><code>{_highlight(cell.source)}</code></pre>"
    if fold_code:
        label = "Parameters of this run" if "injected-parameters" in _tags(cell) else "Code"
        code = f'<details class="code"><summary>{label}</summary>{code}</details>'
    return "\n".join([code, *(_output(output, markdown) for output in cell.outputs)])


def _link(link: re.Match[str]) -> str:
    """A neighbouring notebook's page is beside this one. The rest of the repository is not."""
    if neighbour := re.fullmatch(r"([\w-]+)\.ipynb", link[1]):
        return f'<a href="{neighbour[1]}.html">{link[2]}</a>'
    return link[2]


def _output(output: NotebookNode, markdown: MarkdownIt) -> str:
    if output.output_type == "stream":
        return f'<pre class="{output.name}">{escape(output.text)}</pre>'
    if output.get("metadata", {}).get(live.ROLE) == live.NOTEBOOK_ONLY:
        return ""
    data = output.get("data", {})
    if "text/html" in data:
        return f'<div class="output">{data["text/html"]}</div>'
    if "text/markdown" in data:
        return markdown.render(data["text/markdown"])
    if "image/png" in data:
        alt = output.metadata.get("image/png", {}).get("alt", "")
        return f'<img src="data:image/png;base64,{data["image/png"].strip()}" alt="{escape(alt)}">'
    return f'<pre class="stdout">{escape(data["text/plain"])}</pre>' if "text/plain" in data else ""


def _highlight(code: str) -> str:
    return highlight(code, PythonLexer(), HtmlFormatter(nowrap=True))


def _text(markup: str) -> str:
    return unescape(re.sub(r"<[^>]*>", "", markup))


def _provenance(record: Mapping[str, Any]) -> str:
    def bullets(lines: Iterable[str]) -> str:
        return f'<ul class="inputs">{"".join(f"<li>{line}</li>" for line in lines)}</ul>'

    versions = ", ".join(f"{name} {number}" for name, number in record["versions"].items())
    return (
        '\n<h2 id="about-this-run">About this run</h2>'
        f"<p>Made with seed {record['seed']} by {escape(versions)}. "
        'The record of the run is <a href="run.json">run.json</a>. '
        "These files were read (SHA-256):</p>"
    ) + bullets(f"{escape(name)} <code>{sha}</code>" for name, sha in record["inputs"].items())
