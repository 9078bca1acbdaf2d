"""Every page in reports/, or in the folder that SCORELAB_REPORTS names, as a reader meets it."""

import os
import re
from pathlib import Path
from urllib.parse import unquote, urlsplit
from urllib.request import url2pathname

import pytest

from scorelab.reporting.images import PIXELS_AN_INCH

pytestmark = pytest.mark.browser

REPORTS = Path(os.environ.get("SCORELAB_REPORTS", Path(__file__).parents[2] / "reports")).resolve()


def over(pattern):
    paths = sorted(REPORTS.rglob(pattern))
    return pytest.mark.parametrize("path", paths, ids=lambda path: str(path.relative_to(REPORTS)))


def unfold(tab, path):
    tab.goto(path.as_uri())
    tab.locator("details").evaluate_all("all => all.forEach(each => each.open = true)")


@over("*.html")
def test_every_link_leads_somewhere(tab, path):
    tab.goto(path.as_uri())
    anchors = tab.locator("[id]").evaluate_all("all => all.map(each => each.id)")
    assert len(anchors) == len(set(anchors))
    for link in map(urlsplit, tab.locator("a").evaluate_all("all => all.map(a => a.href)")):
        if link.scheme == "file":
            target = Path(url2pathname(link.path))
            assert target.is_file()
            assert target != path or unquote(link.fragment) in anchors
    assert tab.locator("img").evaluate_all("all => all.every(image => image.naturalWidth)")


@over("report.html")
def test_the_first_screen_has_the_answer_and_a_next_step(tab, path):
    tab.goto(path.as_uri())
    for part in (".headline", ".next + ul > li"):
        box = tab.locator(part).first.bounding_box()
        assert box["y"] + box["height"] <= 800


@over("*.html")
def test_nothing_is_wider_than_a_phone_and_figures_can_be_read_whole(tab, path):
    tab.set_viewport_size({"width": 390, "height": 800})
    unfold(tab, path)
    assert tab.evaluate("document.documentElement.scrollWidth") <= 390
    for image in tab.locator(".picture img").all():
        box, inches = image.bounding_box(), int(image.get_attribute("width")) / PIXELS_AN_INCH
        assert 0 <= box["x"] <= 390 - box["width"]
        assert box["width"] / inches >= 72, "an 8-point label is under 8 pixels"


@over("*.html")
def test_tables_and_figures_are_numbered_in_order_and_no_markup_shows(tab, path):
    unfold(tab, path)
    captions = " ".join(tab.locator("figcaption > b").all_inner_texts())
    for kind in ("Table", "Figure"):
        numbers = [int(number) for number in re.findall(rf"{kind} (\d+)", captions)]
        assert numbers == list(range(1, len(numbers) + 1))
    shown = tab.locator(".output, .findings, .finding, figure").all_inner_texts()
    assert not re.search(r"`|\bnan\b", " ".join(shown))


@over("[rm]e*.html")
def test_a_table_hides_no_row_and_keeps_its_rows_names_in_view(tab, path):
    tab.set_viewport_size({"width": 390, "height": 800})
    unfold(tab, path)
    hidden = """boxes => boxes.map(box => {
        box.scrollTo(1e5, 0);
        const [frame, label] = [box, box.querySelector("tbody .stub")]
            .map(each => each.getBoundingClientRect());
        return Math.max(box.scrollHeight - box.clientHeight, frame.left - label.left);
    })"""
    assert max(tab.locator("figure > .scroll").evaluate_all(hidden), default=0) < 2


@over("method.html")
def test_a_copied_table_keeps_its_columns_and_its_negative_numbers(tab, path):
    unfold(tab, path)
    copy = """tables => tables.map(table => {
        getSelection().selectAllChildren(table);
        return getSelection().toString();
    })"""
    tables = tab.locator(".output table").evaluate_all(copy)
    assert tables
    for text in tables:
        assert len({line.count("\t") for line in text.strip("\n").split("\n")}) == 1, text
        assert not re.search(r"(^|\t)−\d", text, re.MULTILINE), text


@over("report.html")
def test_a_report_prints_whole_on_six_pages(tab, path):
    tab.goto(path.as_uri())
    tab.emulate_media(media="print")
    tab.set_viewport_size({"width": 680, "height": 800})  # A4 within its margins
    assert tab.evaluate("document.documentElement.scrollWidth") <= 680
    assert all(exhibit.is_visible() for exhibit in tab.locator("table, img").all())
    shrunk = "all => all.map(i => i.height / i.width / (i.naturalHeight / i.naturalWidth))"
    assert min(tab.locator("img").evaluate_all(shrunk), default=1) > 0.7
    assert len(re.findall(rb"/Type /Page\b", tab.pdf(format="A4"))) <= 6
