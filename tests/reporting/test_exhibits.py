"""Tables and figures as values."""

import io
import re
import warnings
from html import escape
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread
from matplotlib.layout_engine import ConstrainedLayoutEngine
from PIL import Image

from scorelab.reporting import Column, Table, blocks, cite, coded, figure, say, style, table
from scorelab.run.publishing import write_exhibits

GAPS = Table(
    "gaps",
    "Gaps.",
    Column("section", "", key=True),
    Column("group", "", key=True, words={"a": "All"}),
    Column("resd", "", "RESD"),
    Column("shape_p", ""),
    Column("n_needed", ""),
    Column("pass_rate", "", percent=True),
    Column("d*", "", digits=3),
)


def lines(labels):
    drawing, (ax,) = style.panels(1, width=7, height=3)
    colour = style.colours(labels)
    handles = [ax.plot([1, 10 + i], color=colour[name])[0] for i, name in enumerate(labels)]
    style.legend(drawing, handles, labels)
    return drawing


def picture(drawing, source=None):
    return figure("f", drawing, "caption", "alt").exhibits[0].picture(source)


def texts(svg):
    return [element.text for element in ElementTree.fromstring(svg).findall(".//{*}text")]


def test_text_is_escaped_wherever_it_appears():
    bad = '"><script>x</script>'
    frame = pd.DataFrame({(bad, bad): [bad]}, index=pd.Index([bad], name=bad))
    html = say(bad, [bad], None, table(frame, bad), figure("f", lines("a"), bad, bad))._repr_html_()
    assert "<script" not in html
    assert html.count(escape(bad)) == 10


def test_keys_are_set_as_code_and_all_else_stays_text():
    assert coded("Set `omitted: wrong` or `--out x` for `<b>`.").html == (
        "Set <code>omitted: wrong</code> or <code>--out x</code> for `&lt;b&gt;`."
    )


def test_a_table_is_rounded_and_says_when_it_is_cut_short():
    frame = pd.DataFrame({"n": [19162, 3], "d": [-0.001, -1.256], "p": [0.12345, np.nan]})
    assert repr(table(frame.assign(over=[True, False]), "Gaps.")).splitlines() == [
        "Gaps.",
        "N | d | p | Over",
        "19,162 | 0.00 | 0.123 | yes",
        "3 | -1.26 | – | no",
    ]
    assert repr(table(frame, "Gaps.", most=1)).startswith("Gaps. The first 1 of 2 rows.\n")
    assert not table(frame[:0], "Gaps.").html


def test_a_declaration_gives_headings_digits_words_and_the_empty_form():
    frame = pd.DataFrame({"section": "Reading", "group": ["a", "b_c"], "resd": [-0.5, 1]})
    frame = frame.assign(shape_p=[2e-5, 0.05], n_needed=[2100, np.nan], pass_rate=[0.5, 0.123])
    shown = GAPS.show(frame.assign(d1=0.25), mark=frame.resd > 0)
    assert repr(shown).splitlines() == [
        "Gaps. Section: Reading.",
        "Group | RESD | Shape p | N needed | Pass rate (%) | D1",
        "All | -0.50 | < 0.001 | 2,100 | 50.0 | 0.250",
        "b_c | 1.00 | 0.050 | – | 12.3 | 0.250",
    ]
    assert re.findall(r'<tr class="marked"><th[^>]*>(\w+)', shown.rendered()) == ["b_c"]
    assert list(GAPS.empty()) == list(frame)
    wide = frame.pivot_table("resd", "section", "group")
    assert repr(GAPS.show(wide)).splitlines()[1] == "Section | a | b_c"


def test_a_download_is_offered_only_if_it_has_every_column_shown():
    frame = pd.DataFrame({"group": ["b"], "resd": 1.0, "extra": 2.0})
    assert "tables/gaps.csv" in GAPS.show(frame, columns=["resd"]).rendered()
    assert "tables/gaps.csv" not in GAPS.show(frame).rendered()


def test_whatever_is_cited_is_shown_once_and_numbered_in_reading_order():
    first, second = (table(pd.DataFrame({"x": [x]}), f"Of {x}.") for x in (1, 2))
    body = say(cite("So.", second, None), first, cite("Again", first, second), first)
    page = re.sub(r"<table>.*?</table>|<[^>]*>", "", blocks.numbered(body.rendered()))
    assert page.split() == ["So", "(Table", "2).", "Table", "1.", "Of", "1."] + (
        ["Again", "(Table", "1,", "Table", "2)", "Table", "2.", "Of", "2."]
    )


def test_captions_and_figures_say_where_their_numbers_come_from():
    frame = pd.DataFrame({"x": [1]})
    assert ">Simulated<" in table(frame, "T").rendered("Simulated")
    assert ">Simulated<" not in table(frame, "T", source="Published").rendered("Simulated")
    stamped, plain = picture(lines("a"), "Simulated"), picture(lines("a"))
    assert "Simulated data" in texts(stamped.svg) and "Simulated data" not in texts(plain.svg)

    stamped, plain = (imread(io.BytesIO(each.png)) for each in (stamped, plain))
    assert np.abs(stamped[: len(plain)] - plain).mean() < 1e-3, "the stamp moved something"
    assert stamped[len(plain) :].min() < 0.6


def test_a_figure_is_drawn_when_it_is_needed_and_laid_out_once(monkeypatch):
    laid_out = []
    monkeypatch.setattr(ConstrainedLayoutEngine, "execute", lambda _, f: laid_out.append(f))
    block = figure("f", lambda: lines("abc"), "caption", "alt")
    assert not laid_out
    assert block.rendered() == block.rendered() and block.exhibits[0].picture(None).png
    assert len(laid_out) == 1


def test_labels_stay_text_in_figures(labels):
    labels = [label for label in labels if "\n" not in label]
    with warnings.catch_warnings(action="error"):
        drawn = picture(lines(labels))
    assert set(labels) <= set(texts(drawn.svg))
    assert 'src="data:image/svg+xml' in drawn.attributes()


def test_a_png_is_fit_for_print_or_is_not_written():
    image = Image.open(io.BytesIO(picture(lines(["é"])).png))
    assert (image.width, *image.info["dpi"]) == pytest.approx([7 * 300, 300, 300], 1e-4)
    assert picture(lines(["\U00013000"])).png is None  # a hieroglyph


def test_other_warnings_from_drawing_are_passed_on():
    drawing, (ax,) = style.panels(1, width=1, height=1)
    ax.set_yticks([0], ["a label much wider than the whole figure"])
    with pytest.warns(UserWarning, match="constrained_layout not applied"):
        picture(drawing)


def test_a_logarithmic_axis_is_labelled_in_plain_numbers():
    drawing, (ax,) = style.panels(1)
    ax.semilogy([1, 1000])
    assert "1,000" in texts(picture(drawing).svg)


def test_every_name_gets_its_own_file_inside_the_folder(labels):
    names = [*labels, "x", "/x", "..", "長" * 300]
    stems = [figure(name, lines, "", "").exhibits[0].stem for name in names]
    assert len({stem.casefold() for stem in stems}) == len(names)
    assert all(re.fullmatch(r"\w[\w-]{0,69}", stem) for stem in stems)


def test_a_figure_has_the_same_bytes_every_time(tmp_path):
    for name in "ab":
        (tmp_path / name).mkdir()
        write_exhibits(tmp_path / name, "", {}, [figure("f", lines("abc"), "", "")], None)
    for file in ("figures/f.svg", "figures/f.png", "tables.xlsx"):
        assert (tmp_path / "a" / file).read_bytes() == (tmp_path / "b" / file).read_bytes()


def test_colours_are_distinct_and_do_not_depend_on_the_total_group():
    groups = [f"group {i}" for i in range(30)]
    with_total = style.colours(["Total", *groups])
    assert len(set(with_total.values())) == 31
    assert with_total == {"Total": style.INK} | style.colours(groups)


def test_shortening_keeps_both_ends():
    assert style.shorten("short", 10) == "short"
    assert style.shorten("Years of study: more than 10", 16) == "Years of s…an 10"
