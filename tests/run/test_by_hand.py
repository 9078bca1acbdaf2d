"""A study notebook's cells in IPython, as JupyterLab and plain papermill run them."""

import json
import sys
import threading

import nbformat
import pandas as pd
import pytest
import yaml
from IPython.core.interactiveshell import InteractiveShell
from papermill.translators import PythonTranslator
from threadpoolctl import threadpool_info, threadpool_limits
from traitlets.config import Config

from scorelab import InputError, data
from scorelab.reporting import live, read_table
from scorelab.shipped import shipped

CELL = 'study_file = "equity_simulated"\noutput_dir = None\n'
START = 'settings, report = start("score_equity", globals(), Report)'
OWN = "responses: r.csv\nitems: Q*\nform_column: form\nnew_form: A\nreference_forms: [B]\n"


@pytest.fixture
def shell(tmp_path, monkeypatch):
    """`shell.run(*cells)` stops at an error, and returns it. `shell.screen` is what is shown."""

    def publish(data, metadata=None, *, transient=None, **_):
        shell.screen[(transient or {}).get("display_id", len(shell.screen))] = data["text/plain"]
        shell.shown.set()

    def run(*cells):
        results = (shell.run_cell(cell, store_history=True).error_in_exec for cell in cells)
        return next(filter(None, results), None)

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(live, "WATCH", live.Watch())
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])  # IPython replaces it.
    (tmp_path / "r.csv").write_text("form,Q1\nA,1\nB,0")
    (tmp_path / "own.yml").write_text(f"study: score_equity\n{OWN}")
    config = Config(HistoryManager={"enabled": False})
    shell = InteractiveShell.instance(config=config, ipython_dir=str(tmp_path))
    shell.screen, shell.shown, shell.run = {}, threading.Event(), run
    shell.display_pub.publish = publish
    run(
        "import pandas as pd\nfrom scorelab.reporting import Report\nfrom scorelab.run import start"
    )
    yield shell
    InteractiveShell.clear_instance()


def injected(**keys):
    return PythonTranslator.codify(keys)


@pytest.mark.parametrize("path", sorted(shipped("notebooks").glob("*.ipynb")), ids=lambda p: p.stem)
def test_a_study_notebook_says_what_will_run_and_ends_on_checked_findings(path):
    cells = nbformat.read(path, as_version=4).cells
    (at,) = [i for i, cell in enumerate(cells) if "parameters" in cell.metadata.get("tags", [])]
    parameters = {}
    exec(cells[at].source, {}, parameters)
    settings = data.settings_from(path.stem, parameters)
    if file := parameters.pop("study_file", None):
        (named,) = shipped("data", "studies").rglob(f"{file}.yml")
        assert dict(settings) == dict(data.load_study(named))
    assert {key: getattr(settings, key) for key in parameters} == parameters
    assert f'start("{path.stem}", globals()' in cells[at + 1].source
    assert cells[-1].outputs[-1].metadata == {live.ROLE: live.FINDINGS}
    assert "nbval-check-output" in cells[-1].metadata.tags


@pytest.mark.parametrize(
    "cells",
    [
        ['study_file = "equity_simulated"\nexample = "pisa_2009"\nmodel = "2pl"'],
        ['study_file = "equity_simulated"', injected(example="pisa_2009", model="2pl")],
    ],
    ids=["typed", "papermill"],
)
def test_a_parameter_wins_even_at_its_default(shell, cells):
    assert shell.run(*cells, START) is None
    settings = shell.user_ns["settings"]
    assert (settings.model, settings.groups) == ("2pl", ["home_language"])
    assert "groups | [home_language]\n" in "".join(shell.screen.values())
    assert "model | 2pl" in "".join(shell.screen.values())


@pytest.mark.parametrize("keys", [yaml.safe_load(OWN), {"study_file": "own.yml"}])
def test_a_users_study_inherits_nothing_from_the_example(shell, keys):
    assert shell.run('study_file = "equity_simulated"', injected(**keys), START) is None
    assert dict(shell.user_ns["settings"]) == dict(data.load_study("own.yml"))
    assert "are simulated" not in "".join(shell.screen.values())


def test_a_users_simulation_inherits_nothing_from_the_shipped_one():
    shipped_one = data.settings_from("equity_power", {"study_file": "equity_power"})
    own = data.settings_from(
        "equity_power", {"study_file": "equity_power", "study": "equity_power"}
    )
    assert (shipped_one.n_items, own.n_items) == (40, 60)


@pytest.mark.parametrize(
    "cells", [[CELL + 'modle = "3pl"'], [CELL, 'modle = "3pl"'], [CELL, injected(modle="3pl")]]
)
def test_a_misspelt_parameter_is_refused_in_a_line_and_withdraws_the_findings(shell, capsys, cells):
    shell.run(CELL, START, 'report.conclude("All is well.")')
    assert "".join(shell.screen.values()).count("All is well.") == 2, "at the top and at the end"
    capsys.readouterr()
    assert isinstance(shell.run(*cells, START), InputError)
    assert capsys.readouterr().out == "unknown key 'modle'. Did you mean 'model'?\n"
    assert "All is well." not in "".join(shell.screen.values())
    assert "report" not in shell.user_ns
    assert shell.run(CELL, START) is None, "the kernel still holds `modle`, but no cell sets it"


def test_neither_an_earlier_runs_variables_nor_helpers_are_parameters(shell):
    shell.run(CELL + 'model = "3pl"', START, "anchors = pd.DataFrame()\nresult = 1")
    assert shell.run(START) is None
    assert shell.run(CELL + "step = 2\ndtm = step / 2\n_note = 1", START) is None
    settings = shell.user_ns["settings"]
    assert (settings.anchors, settings.dtm) == (None, 1)
    assert settings.model != "3pl"


def test_a_dataframe_can_be_a_parameter_and_no_folder_is_shown(shell, tmp_path):
    keys = yaml.safe_load(OWN) | {"responses": None, "scale": str(tmp_path / "r.csv")}
    keys["replication"] = {"responses": str(tmp_path / "own.yml")}
    own = "frame = pd.read_csv('r.csv')\nresponses = frame\noutput_dir = 'out'"
    assert shell.run(CELL + injected(**keys) + own, START, "report.conclude('Done.')") is None
    shown = "".join(shell.screen.values())
    assert "responses | (a DataFrame)\n" in shown
    assert "scale | r.csv" in shown
    assert tmp_path.name not in shown + (tmp_path / "out/run.json").read_text()


def test_an_answer_key_is_neither_shown_nor_recorded(shell, tmp_path):
    cell = 'study_file = "own.yml"\noutput_dir = "out"\nkey = "ABDCA"'
    assert shell.run(cell, START, "report.conclude('Done.')") is None
    shown = "".join(shell.screen.values())
    assert "key | (not shown)\n" in shown
    assert "ABDCA" not in shown + (tmp_path / "out/run.json").read_text()


def test_simulated_data_have_their_banner(shell):
    shell.run('study_file = "equity_simulated"', START)
    assert shell.screen[0].startswith("These data are simulated")


def test_a_rerun_leaves_nothing_stale_and_a_failed_one_changes_nothing(shell, tmp_path):
    def run(*names, last='report.conclude("Done.")'):
        saves = [f"report.save({name!r}, pd.DataFrame(dict(x=[1])))" for name in names]
        shell.run('study_file = "own.yml"\noutput_dir = "out"', START, *saves, last)
        return sorted(path.name for path in tmp_path.glob("out/tables/*"))

    assert run("old", "both") == ["both.csv", "old.csv"]
    (tmp_path / "out/tables/mine.csv").write_text("mine")
    assert run("half", last="1 / 0") == ["both.csv", "mine.csv", "old.csv"]
    assert run("both", "new") == ["both.csv", "mine.csv", "new.csv"]
    assert run("mine") == ["both.csv", "mine.csv", "new.csv"]
    assert (tmp_path / "out/tables/mine.csv").read_text() == "mine"


def test_a_folder_of_format_1_opens_and_can_be_rerun_into(shell, tmp_path):
    (tmp_path / "out/tables").mkdir(parents=True)
    (tmp_path / "out/tables/indices.csv").write_bytes(b'"group","resd"\n"007",0.25\n')
    files = {
        "tables/indices.csv": "b5474afef879906412e61cdfd599d92e2b4ae58ccd91cdab408db8c6aeaffc83"
    }
    (tmp_path / "out/run.json").write_text(json.dumps({"format_version": 1, "files": files}))
    assert read_table("out", "indices").equals(pd.DataFrame({"group": ["007"], "resd": [0.25]}))
    saving = 'report.save_file("model.json", "{}")\nreport.conclude("Done.")'
    assert shell.run('study_file = "own.yml"\noutput_dir = "out"', START, saving) is None
    assert not (tmp_path / "out/tables/indices.csv").exists()
    assert "model.json" in json.loads((tmp_path / "out/run.json").read_bytes())["files"]


def test_a_long_step_shows_its_progress_until_it_ends(shell, monkeypatch):
    shell.run(CELL, START)
    monkeypatch.setattr(live, "PATIENCE", 0.01)
    loop = """
shell = get_ipython()
for form in report.progress("AB", "Forms"):
    for tick in range(4):
        shell.shown.clear()
        assert shell.shown.wait(30)
    during = list(shell.screen.values())[-1]
"""
    assert shell.run(loop) is None
    assert shell.user_ns["during"].startswith("Forms: 2 of 2…")
    assert list(shell.screen.values())[-1] == ""


def test_a_refusal_further_down_is_told_under_the_parameters(shell):
    shell.run(CELL, START, "from scorelab import InputError\nraise InputError('No such column.')")
    assert list(shell.screen.values())[1].endswith("No such column.")


def test_a_bare_table_is_escaped_and_cut_short(shell):
    shell.run(CELL, START)
    table = pd.DataFrame({"<b>": [-1 / 3] * 50}, index=["<i>$1-$2"] * 50)
    for result in (table, table["<b>"]):
        html = shell.display_formatter.format(result)[0]["text/html"]
        assert html.count("&lt;i&gt;$1-$2</th><td>-0.333<") == 20
        assert "<b>" not in html
        assert "50 rows" in html


def test_a_notebook_keeps_to_one_thread_as_the_command_does(shell):
    with threadpool_limits(2):
        assert shell.run(CELL, START) is None
        assert {pool["num_threads"] for pool in threadpool_info()} == {1}
