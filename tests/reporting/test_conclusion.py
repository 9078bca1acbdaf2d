"""A conclusion is a function of its results, and one call publishes it."""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import field

import pandas as pd
import pytest

from scorelab import InputError, data
from scorelab.reporting import (
    Column,
    Finding,
    Parts,
    Plotted,
    Result,
    Study,
    Table,
    Urgency,
    figure,
    read_table,
    say,
    style,
)

TOTALS = Table("totals", "The totals.", Column("total", "The sum"))


class Root(Result):
    settings: object

    def view(self):
        return say(*map(str, range(100)))


class Between(Result):
    root: Root


class Leaf(Plotted):
    between: Between
    other: Root | None = field(default=None, compare=False)

    def tables(self):
        return {TOTALS: pd.DataFrame({"total": [7]})}

    def draw(self):
        return style.panels(1)[0]

    def view(self):
        return figure("leaf", self.draw, "A leaf.", "alt")

    def findings(self):
        evidence = TOTALS.show(self.tables()[TOTALS]), self.view()
        return [
            Finding(Urgency.CLEAR, "Later", "All else is well.", step="Do `this`."),
            Finding(Urgency.ACT, "First", "It is <7>.", evidence, "Do `this`."),
        ]


def power_settings(**keys):
    return data.settings_from("equity_power", keys)


def conclude(settings, *results):
    parts = Parts(settings, results, [Root, Leaf])
    return Study(parts, "Is it?", "It is.", parts.findings())


@pytest.fixture
def study():
    root = Root(power_settings(source="The <OECD>", author="A & B"))
    return conclude(root.settings, root, Leaf(Between(root), Root(None)))


def test_a_result_knows_its_settings_and_shows_itself_briefly(study):
    root, leaf = study.parts
    assert leaf.settings is root.settings
    assert repr(root).startswith("[Simulated]\n0") and len(repr(root)) < 100
    assert ">Simulated<" in leaf._repr_html_()
    assert leaf.plot().get_suptitle() == "(Simulated data)"


def test_parts_that_are_missing_or_stale_are_refused(study):
    root, leaf = study.parts
    with pytest.raises(InputError, match="lacks Leaf"):
        conclude(root.settings, root)
    with pytest.raises(InputError, match="not a NoneType"):
        conclude(root.settings, root, leaf, None)
    with pytest.raises(InputError, match="earlier settings .they differ in `seed`"):
        conclude(power_settings(source="The <OECD>", author="A & B", seed=1), root, leaf)
    with pytest.raises(InputError, match="Leaf result was made from an earlier Root"):
        conclude(root.settings, Root(root.settings), leaf)


def test_the_report_holds_the_answer_the_steps_and_all_that_it_cites(study, tmp_path):
    study.publish(tmp_path)
    html = (tmp_path / "report.html").read_text("utf-8")
    texts = ["Is it?</h1>", "A &amp; B", "The &lt;OECD&gt;", "are simulated", "It is.</p>"]
    texts += ["Do <code>this", "It is &lt;7&gt; (", "All else", "Evidence", "Table 1.", "Figure 1."]
    assert sorted(texts, key=html.index) == texts
    assert html.count("<code>this") == 1
    assert '<a class="download" href="tables/totals.csv">' in html
    assert read_table(tmp_path, "totals")["total"].tolist() == [7]
    assert list(json.loads((tmp_path / "run.json").read_bytes())["files"]) == [
        *["figures/leaf.png", "figures/leaf.svg", "report.html", "tables.xlsx", "tables/totals.csv"]
    ]


def test_nothing_is_written_without_an_output_folder(study, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert study.publish(None) is study and "It is." in study._repr_html_()
    assert list(tmp_path.iterdir()) == []


def test_any_thread_can_publish(study, tmp_path):
    with ThreadPoolExecutor() as pool:
        pool.submit(study.publish, tmp_path).result()
    assert (tmp_path / "report.html").is_file()


def test_a_folder_of_format_1_opens_and_can_be_rerun_into(study, tmp_path):
    (tmp_path / "tables").mkdir()
    (tmp_path / "tables/indices.csv").write_bytes(b'"group","resd"\n"007",0.25\n')
    (tmp_path / "tables/mine.csv").write_text("mine")
    files = {
        "tables/indices.csv": "b5474afef879906412e61cdfd599d92e2b4ae58ccd91cdab408db8c6aeaffc83"
    }
    (tmp_path / "run.json").write_text(json.dumps({"format_version": 1, "files": files}))
    assert read_table(tmp_path, "indices").to_dict("list") == {"group": ["007"], "resd": [0.25]}
    study.publish(tmp_path)
    assert sorted(path.stem for path in tmp_path.glob("tables/*")) == ["mine", "totals"]
