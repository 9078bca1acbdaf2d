"""An executed notebook as one HTML page, with no scripts and nothing fetched."""

import re
from collections.abc import Iterable, Iterator, Mapping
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

from scorelab.reporting import blocks, frame

OPENING = (
    '<p class="banner">The data in this lesson are simulated, except where it says otherwise.</p>'
    '<p class="aside">To run this lesson and do its exercises, type <code>scorelab notebooks '
    "my-notebooks</code>, then <code>jupyter lab my-notebooks/lessons/{}</code></p>"
)
HEADING = re.compile(r'<h([123]) id="([^"]*)">(.*?)</h\1>\n?')
EMPTY_SECTION = re.compile(r"<h2 [^\n]*</h2>\s*(?=<h2 |\Z)")
RELATIVE_LINK = re.compile(r'<a href="(?!#|\w+:)([^"]*)"[^>]*>(.*?)</a>', re.DOTALL)


def method(notebook: NotebookNode, record: frame.Record, folder: Path) -> str:
    """A study's method page: the steps that ran, with their code folded. Its files are in `folder`.

    The parameters cell names the shipped study, so the settings in force stand for it. The last
    cell shows the report, which has its own page.
    """
    cells = [cell for cell in notebook.cells[:-1] if "parameters" not in _tags(cell)]
    title, body, contents = _rendered(_steps_that_ran(cells), fold_code=True)
    return frame.study_page(record, f"Method: {title}", blocks.link_files(body, folder), contents)


def lesson(notebook: NotebookNode, file: str, index: str) -> tuple[str, str]:
    """The title and the page of the lesson in this `file`, which the page at `index` lists."""
    title, body, contents = _rendered(notebook.cells, fold_code=False)
    header = f'<h1>{escape(title)}</h1><p class="links"><a href="{index}">All reports</a></p>'
    header += OPENING.format(escape(file))
    return title, frame.document(title, header, blocks.link_files(body, None), contents)


def _steps_that_ran(cells: Iterable[NotebookNode]) -> Iterator[NotebookNode]:
    """A step ends with a cell that shows something. Of a skipped one, only the headings stay."""
    step: list[NotebookNode] = []
    for cell in cells:
        step.append(cell)
        shown = [output.get("data", {}).get("text/html") for output in cell.get("outputs", [])]
        if shown and all(html and blocks.is_skipped(html) for html in shown):
            words = "\n".join(cell.source for cell in step if cell.cell_type == "markdown")
            headings = "\n".join(re.findall(r"^##? .*", words, re.MULTILINE))
            step = [NotebookNode(cell_type="markdown", source=headings)]
        if shown:
            yield from step
            step = []
    yield from step


def _rendered(cells: Iterable[NotebookNode], fold_code: bool) -> tuple[str, str, str]:
    """The first-level heading, the body without it, and the items of a table of contents."""
    markdown = _markdown()
    body = "\n".join(_cell(cell, markdown, fold_code) for cell in cells)
    body = EMPTY_SECTION.sub("", blocks.numbered(body.replace(blocks.STYLE, "")))
    headings = list(HEADING.finditer(body))
    first = next(heading for heading in headings if heading[1] == "1")
    contents = "".join(
        f'<li><a href="#{h[2]}">{escape(_text(h[3]))}</a></li>' for h in headings if h[1] == "2"
    )
    return _text(first[3]), body.replace(first[0], "", 1), contents


def _tags(cell: NotebookNode) -> list[str]:
    return cell.metadata.get("tags", [])


def _markdown() -> MarkdownIt:
    used: set[str] = set()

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
    return "\n".join([code, *(_output(output) for output in cell.outputs)])


def _link(link: re.Match[str]) -> str:
    """A neighbouring notebook's page is beside this one. The rest of the repository is not."""
    if neighbour := re.fullmatch(r"([\w-]+)\.ipynb", link[1]):
        return f'<a href="{neighbour[1]}.html">{link[2]}</a>'
    return link[2]


def _output(output: NotebookNode) -> str:
    if output.output_type == "stream":
        return f'<pre class="{output.name}">{escape(output.text)}</pre>'
    data = output.get("data", {})
    if "text/html" in data:
        return f'<div class="output">{data["text/html"]}</div>'
    return f'<pre class="stdout">{escape(data["text/plain"])}</pre>' if "text/plain" in data else ""


def _highlight(code: str) -> str:
    return highlight(code, PythonLexer(), HtmlFormatter(nowrap=True))


def _text(markup: str) -> str:
    return unescape(re.sub(r"<[^>]*>", "", markup))
