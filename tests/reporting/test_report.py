import re
import warnings
from html import escape
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread
from matplotlib.layout_engine import ConstrainedLayoutEngine
from PIL import Image

from scorelab import reporting
from scorelab.reporting import style


def lines(labels):
    figure, (ax,) = style.panels(1, width=7, height=3)
    colour = style.colours(labels)
    handles = [ax.plot([1, 10 + i], color=colour[name])[0] for i, name in enumerate(labels)]
    style.legend(figure, handles, labels)
    return figure


def svg_texts(path):
    return [element.text for element in ElementTree.parse(path).findall(".//{*}text")]


def test_text_is_escaped_wherever_it_appears(report):
    bad = '"><script>x</script>'
    frame = pd.DataFrame({(bad, bad): [bad]}, index=pd.Index([bad], name=bad))
    shown = report.say(
        bad, [bad], None, report.table(None, frame, bad), report.figure("f", lines("a"), bad, bad)
    )
    assert "<script" not in shown._repr_html_()
    assert shown._repr_html_().count(escape(bad)) == 10


def test_a_table_is_rounded_for_display_only(report, tmp_path):
    frame = pd.DataFrame({"n": [19162, 3], "d": [-0.001, -1.256], "p": [0.12345, np.nan]})
    shown = report.table("t", frame.assign(over=[True, False]), "Gaps", digits={"p": 3})
    assert repr(shown).splitlines() == [
        "Table 1. [Simulated] Gaps",
        "N | d | p | Over",
        "19,162 | 0.00 | 0.123 | yes",
        "3 | -1.26 | – | no",
    ]
    assert reporting.read_table(tmp_path / "out", "t").p[0] == 0.12345


def test_captions_and_figures_say_where_their_numbers_come_from(report, tmp_path):
    frame = pd.DataFrame({"x": [1]})
    assert repr(report.table(None, frame, "T", published=True)).startswith("Table 1. [Published] T")
    assert repr(report.figure("made", lines("a"), "F", "alt")).startswith("Figure 1. [Simulated] F")
    assert "Simulated data" in svg_texts(tmp_path / "out/figures/made.svg")

    real = reporting.Report(SimpleNamespace(output_dir=tmp_path / "out", simulated=False))
    assert repr(real.figure("real", lines("a"), "F", "alt")).startswith("Figure 1. F")
    assert "Simulated data" not in svg_texts(tmp_path / "out/figures/real.svg")

    stamped, plain = (imread(tmp_path / f"out/figures/{name}.png") for name in ("made", "real"))
    assert np.abs(stamped[: len(plain)] - plain).mean() < 1e-3, "the stamp moved something"
    assert stamped[len(plain) :].min() < 0.6


def test_both_formats_share_one_layout(report, monkeypatch):
    laid_out = []
    monkeypatch.setattr(ConstrainedLayoutEngine, "execute", lambda _, f: laid_out.append(f))
    figure = lines("abc")
    report.figure("f", figure, "caption", "alt")
    assert laid_out == [figure]


def test_labels_stay_text_in_figures(report, labels, tmp_path):
    labels = [label for label in labels if "\n" not in label]
    with warnings.catch_warnings(action="error"):
        shown = report.figure("f", lines(labels), "caption", "alt")
    assert set(labels) <= set(svg_texts(tmp_path / "out/figures/f.svg"))
    assert 'src="data:image/svg+xml' in shown.html


def test_a_png_is_fit_for_print_or_is_not_written(report, tmp_path):
    report.figure("latin", lines(["é"]), "caption", "alt")
    assert imread(tmp_path / "out/figures/latin.png").shape[1] == 7 * 300
    assert Image.open(tmp_path / "out/figures/latin.png").info["dpi"] == pytest.approx(
        [300] * 2, 1e-4
    )
    report.figure("boxes", lines(["\U00013000"]), "caption", "alt")  # a hieroglyph
    assert [path.name for path in tmp_path.glob("out/figures/boxes*")] == ["boxes.svg"]


def test_headings_p_values_counts_and_labels_are_formatted_once():
    class Study(reporting.Report):
        keys, headings, labels = ["group"], {"resd": "RESD"}, {"group": {"a": "All"}}

    frame = pd.DataFrame({"group": ["a", "b_c"], "resd": [-0.5, 1], "shape_p": [2e-5, 0.05]})
    frame = frame.assign(n_needed=[2100, np.nan], pass_rate=[0.5, 0.123], unseen=1)
    shown = Study().table(
        None, frame, "T", columns=frame.columns[:-1], percent=["pass_rate"], mark=frame.resd > 0
    )
    assert repr(shown).splitlines()[1:] == [
        "Group | RESD | Shape p | N needed | Pass rate (%)",
        "All | -0.50 | < 0.001 | 2,100 | 50.0",
        "b_c | 1.00 | 0.050 | – | 12.3",
    ]
    assert re.findall(r'<tr class="marked"><th[^>]*>(\w+)', shown.html) == ["b_c"]
    wide = frame.pivot_table("resd", "unseen", "group")
    assert repr(Study().table(None, wide, "T")).splitlines()[1] == "Unseen | a | b_c"


def test_findings_cite_their_evidence_and_the_workbook_gives_captions(report, tmp_path):
    frame = pd.DataFrame({"x": [1]})
    for _ in range(2):  # as when a cell is run again
        report.table("first", frame, "One.")
        view = report.table(None, frame, "Two.", csv="later", paper="Table 4 of the paper")
    report.save("later", frame, "Whole.")
    report.save("unseen", frame)
    assert repr(view).startswith("Table 2. [Simulated] Two. Compare Table 4 of the paper.")
    assert 'id="table-2"' in view.html
    assert 'href="tables/later.csv"' in view.html
    cited = report.cite("So.", "later", "never made", "unseen")
    assert repr(cited) == "So (Table 2, unseen.csv)."
    assert re.findall('href="([^"]*)"', cited.html) == ["#table-2", "tables/unseen.csv"]
    report.conclude("Done.")
    contents = pd.read_excel(tmp_path / "out/tables.xlsx", header=2, engine="openpyxl")
    assert list(contents["What it holds"].dropna()) == ["Table 1. One.", "Table 2. Whole."]


def test_other_warnings_from_drawing_are_passed_on(report):
    figure, (ax,) = style.panels(1, width=1, height=1)
    ax.set_yticks([0], ["a label much wider than the whole figure"])
    with pytest.warns(UserWarning, match="constrained_layout not applied"):
        report.figure("f", figure, "caption", "alt")


def test_a_logarithmic_axis_is_labelled_in_plain_numbers(report, tmp_path):
    figure, (ax,) = style.panels(1)
    ax.semilogy([1, 1000])
    report.figure("f", figure, "caption", "alt")
    assert "1,000" in svg_texts(tmp_path / "out/figures/f.svg")


def test_every_name_gets_its_own_file_inside_the_folder(report, labels, tmp_path):
    names = [*labels, "x", "X", "/x", "..", "長" * 300]
    for name in names * 2:
        report.save(name, pd.DataFrame({"name": [name]}))
    written = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert {path.parent for path in written} == {tmp_path / "out/tables"}
    assert len({path.name.casefold() for path in written}) == len(written) == len(names)
    assert all(re.fullmatch(r"\w[\w-]*\.csv", path.name) for path in written)


def test_nothing_is_written_without_an_output_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    report = reporting.Report()
    report.table("t", pd.DataFrame({"x": [1]}), "caption")
    report.figure("f", lines("a"), "caption", "alt")
    assert list(tmp_path.iterdir()) == []


def test_a_figure_has_the_same_bytes_every_time(report):
    first, second = (report.figure("f", lines("abc"), "caption", "alt") for _ in range(2))
    assert first == second


def test_colours_are_distinct_and_do_not_depend_on_the_total_group():
    groups = [f"group {i}" for i in range(30)]
    with_total = style.colours(["Total", *groups])
    assert len(set(with_total.values())) == 31
    assert with_total == {"Total": style.INK} | style.colours(groups)


def test_shortening_keeps_both_ends():
    assert style.shorten("short", 10) == "short"
    assert style.shorten("Years of study: more than 10", 16) == "Years of s…an 10"
