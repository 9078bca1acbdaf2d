import re

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output

from scorelab.reporting import frame, page, say, skipped
from scorelab.shipped import shipped

NOTEBOOKS = sorted(
    [*shipped("notebooks").glob("*.ipynb"), *shipped("notebooks", "lessons").glob("*.ipynb")]
)


RECORD = {"seed": 0, "versions": {"scorelab": "1"}, "inputs": {}, "simulated": False}


def notebook_of(cells):
    return new_notebook(cells=[new_markdown_cell(c) if isinstance(c, str) else c for c in cells])


def render(*cells, **record):
    """The method page of a notebook with these cells between its title and its findings."""
    notebook = notebook_of(["# Study", *cells, "## Findings", showing(say("The answer."))])
    return page.method(notebook, RECORD | {"parameters": {}} | record, None)


def showing(block):
    output = new_output("display_data", {"text/html": block._repr_html_()})
    return new_code_cell("result", outputs=[output])


def test_the_contents_link_every_section_once():
    html = render("## Data & design\nA", "## Limits\nB", "## Limits\nC")
    links = set(re.findall(r'href="#([^"]*)"', html))
    assert len(links) == 3
    assert links == set(re.findall(r'<h2 id="([^"]*)"', html))
    assert html.count("<h1") == 1
    assert "&amp;amp;" not in html


def test_formulas_become_mathml_but_outputs_do_not():
    printed = new_code_cell("x", outputs=[new_output("stream", text="<b>$5%-$10%")])
    html = render("Let $x_1$ be\n\n$$\\frac{a}{b}$$", printed)
    assert "<msub>" in html
    assert re.search(r'<math[^>]*display="block".*<mfrac>', html)
    assert "&lt;b&gt;$5%-$10%" in html


def test_the_title_the_credit_and_file_names_stay_text():
    bad = "</title><script>"
    html = render(parameters={"title": bad, "source": bad}, inputs={bad: "0"})
    assert html.count("&lt;/title&gt;&lt;script&gt;") == 4 and "<script" not in html


def test_only_a_simulated_study_has_the_banner():
    assert frame.SIMULATED in render(simulated=True)
    assert frame.SIMULATED not in render()


def test_a_lesson_shows_its_code_and_says_how_to_open_its_notebook():
    title, html = page.lesson(notebook_of(["# A & B", new_code_cell("x = 1")]), "a.ipynb", "..")
    assert title == "A & B" and "jupyter lab my-notebooks/lessons/a.ipynb" in html
    assert '<details class="code">' not in html
    assert '<details class="code">' in render(new_code_cell("x = 1"))


def test_the_method_page_has_only_the_steps_that_ran():
    html = render(
        new_code_cell("the_example = 1", metadata={"tags": ["parameters"]}),
        showing(say("In force.")),
        *["## Groups\nA formula.", new_code_cell("worked = 1"), showing(skipped("None named."))],
        *["## Links\nUnused words.", showing(say()), "Used words.", showing(say("Linked."))],
        "## Limits\nFew.",
    )
    kept = ["In force.", "Links</h2>", "Used words.", "Linked.", "Few."]
    assert sorted(kept, key=html.index) == kept
    gone = ["the_example", "Groups", "formula", "worked", "named", "Unused", "Findings", "answer."]
    assert [text for text in gone if text in html.partition("<body>")[2]] == []


def test_no_link_leads_to_a_file_that_is_not_there():
    html = render("[a](next.ipynb) [b](../docs/x.md) [c](https://example.org)")
    assert re.findall(r'href="([^"]*)"', html)[1:-1] == ["next.html", "https://example.org"]


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_committed_notebook_makes_a_clean_page(path):
    notebook = nbformat.read(path, as_version=4)
    html = page.lesson(notebook, path.name, "..")[1]
    assert "<script" not in html
    assert not re.search(r'src="(?!data:)|<link|url\(', html)
    assert not re.search(r'<img(?![^>]* alt="[^"])', html), "a figure has no alt text"
    assert 'class="stderr"' not in html, "a cell printed a warning"
    assert not re.findall(r"<m[iot][^>]*>(\\\w+)", html), "a LaTeX command was not understood"
    text = re.sub(r'data:image/[^"]*', "", html)
    assert not re.search(r"(?<![\w.])/(home|Users|root|tmp|work|var)/|[A-Z]:\\\w", text)

    checked = [c for c in notebook.cells if "nbval-check-output" in c.metadata.get("tags", [])]
    assert checked, "nbval would compare nothing"
    assert all(cell.outputs for cell in checked), "run `make notebooks`"
