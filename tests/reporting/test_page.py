import re

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output

from scorelab.reporting import live, page
from scorelab.reporting.blocks import coded
from scorelab.shipped import shipped

NOTEBOOKS = sorted(
    [*shipped("notebooks").glob("*.ipynb"), *shipped("notebooks", "lessons").glob("*.ipynb")]
)


def render(*cells, **options):
    cells = [new_markdown_cell(cell) if isinstance(cell, str) else cell for cell in cells]
    return page.render(new_notebook(cells=cells), **options)


def test_the_contents_link_every_section_once():
    html = render("# Study", "## Data & design", "## Limits", "## Limits").html
    links = set(re.findall(r'href="#([^"]*)"', html))
    assert len(links) == 3
    assert links == set(re.findall(r'<h2 id="([^"]*)"', html))
    assert html.count("<h1") == 1
    assert "&amp;amp;" not in html


def test_formulas_become_mathml_but_outputs_do_not():
    printed = new_code_cell("x", outputs=[new_output("stream", text="<b>$5%-$10%")])
    html = render("Let $x_1$ be\n\n$$\\frac{a}{b}$$", printed).html
    assert "<msub>" in html
    assert re.search(r'<math[^>]*display="block".*<mfrac>', html)
    assert "&lt;b&gt;$5%-$10%" in html


def test_the_title_and_file_names_stay_text():
    bad = "</title><script>"
    record = {"seed": 0, "versions": {}, "inputs": {bad: "0"}}
    made = render("# Study", title=bad, record=record)
    assert made.title == bad
    assert "<script" not in made.html


def test_only_a_simulated_study_has_the_banner():
    assert page.SIMULATED in render("# Study", simulated=True).html
    assert page.SIMULATED not in render("# Study").html


def test_code_is_folded_in_a_report_and_open_in_a_lesson():
    assert '<details class="code">' in render(new_code_cell("x = 1")).html
    assert '<details class="code">' not in render(new_code_cell("x = 1"), lesson="a.ipynb").html


def test_a_lesson_says_how_to_open_its_notebook():
    assert "jupyter lab my-notebooks/lessons/a.ipynb" in render("# A", lesson="a.ipynb").html


def test_a_report_leads_with_its_findings_and_does_not_show_the_shipped_parameters():
    def shown(text, role):
        return [new_output("display_data", {"text/html": text}, metadata={live.ROLE: role})]

    html = render(
        "# Study\n\nThe method.",
        new_code_cell("the_example = 1", metadata={"tags": ["parameters"]}),
        new_code_cell("start()", outputs=shown("In force.", live.SETTINGS)),
        "## Limits",
        "## Findings",
        new_code_cell("conclude()", outputs=shown("The answer.", live.FINDINGS)),
        record={"seed": 0, "versions": {}, "inputs": {}, "parameters": {"author": "A & B"}},
    ).html
    texts = ["A &amp; B", "The answer.", "The method.", "Limits</h2>", "In force."]
    assert sorted(texts, key=html.index) == texts
    assert "the_example" not in html


def test_findings_can_give_the_page_its_heading():
    about = {live.ROLE: live.FINDINGS, live.SUBJECT: "Form <A>"}
    found = new_output("display_data", {"text/html": "Done."}, metadata=about)
    html = render("# Is it fair?", "## Findings", new_code_cell("x", outputs=[found])).html
    assert "<h1>Form &lt;A&gt;</h1>" in html and "Is it fair?" not in html


def test_keys_are_set_as_code_and_all_else_stays_text():
    assert coded("Set `omitted: wrong` or `--out x` for `<b>`.").html == (
        "Set <code>omitted: wrong</code> or <code>--out x</code> for `&lt;b&gt;`."
    )


def test_no_link_leads_to_a_file_that_is_not_there():
    html = render("[a](next.ipynb) [b](../docs/x.md) [c](https://example.org)").html
    assert re.findall(r'href="([^"]*)"', html) == ["next.html", "https://example.org"]


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_committed_notebook_makes_a_clean_page(path):
    notebook = nbformat.read(path, as_version=4)
    html = page.render(notebook).html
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
