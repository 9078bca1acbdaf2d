"""A study notebook's cells in IPython, as JupyterLab and plain papermill run them."""

import json

import nbformat
import pandas as pd
import pytest
import yaml
from papermill.translators import PythonTranslator
from threadpoolctl import threadpool_info, threadpool_limits

from scorelab import InputError, data
from scorelab.shipped import shipped

CELL = 'study_file = "equity_simulated"\noutput_dir = None\n'
START = 'settings = start("score_equity", globals())'
PUBLISH = 'Study(Parts(settings, [], []), "Is it?", "Done.", []).publish(settings.output_dir)'
OWN = "responses: r.csv\nitems: Q*\nform_column: form\nnew_form: A\nreference_forms: [B]\n"


@pytest.fixture(autouse=True)
def own_study(shell, tmp_path):
    (tmp_path / "r.csv").write_text("form,Q1\nA,1\nB,0")
    (tmp_path / "own.yml").write_text(f"study: score_equity\n{OWN}")
    shell.run("import pandas as pd", "from scorelab.reporting import Parts, Study")
    shell.run("from scorelab.run import start")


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
    assert cells[-1].source.endswith("concluded.publish(settings.output_dir)")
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
    assert "groups | [home_language]\n" in "".join(shell.screen)
    assert "model | 2pl" in "".join(shell.screen)


@pytest.mark.parametrize("keys", [yaml.safe_load(OWN), {"study_file": "own.yml"}])
def test_a_users_study_inherits_nothing_from_the_example(shell, keys):
    assert shell.run('study_file = "equity_simulated"', injected(**keys), START) is None
    assert dict(shell.user_ns["settings"]) == dict(data.load_study("own.yml"))
    assert "are simulated" not in "".join(shell.screen)


def test_a_users_simulation_inherits_nothing_from_the_shipped_one():
    shipped_one = data.settings_from("equity_power", {"study_file": "equity_power"})
    own = data.settings_from(
        "equity_power", {"study_file": "equity_power", "study": "equity_power"}
    )
    assert (shipped_one.n_items, own.n_items) == (40, 60)


@pytest.mark.parametrize(
    "cells", [[CELL + 'modle = "3pl"'], [CELL, 'modle = "3pl"'], [CELL, injected(modle="3pl")]]
)
def test_a_misspelt_parameter_is_refused_in_a_line_wherever_the_user_looks(shell, capsys, cells):
    shell.run(CELL, START)
    capsys.readouterr()
    assert isinstance(shell.run(*cells, START), InputError)
    assert capsys.readouterr().out == "unknown key 'modle'. Did you mean 'model'?\n"
    assert shell.run(PUBLISH), "the earlier settings were used"
    assert capsys.readouterr().out == "unknown key 'modle'. Did you mean 'model'?\n"
    assert shell.run(CELL, START) is None, "the kernel still holds `modle`, but no cell sets it"
    shell.run("a_slip_of_the_users")
    assert "a_slip_of_the_users" in capsys.readouterr().out


def test_a_refusal_further_down_stands_in_for_the_stale_results_that_follow(shell, capsys):
    made = "from scorelab import InputError, reporting\nold = reporting.Result()"
    shell.run(CELL, START, made, "old.settings = settings", CELL, START)
    shell.run("Parts(settings, [old], [])")
    assert "earlier settings" in capsys.readouterr().out
    shell.run("raise InputError('No such column.')")
    shell.run("Parts(settings, [old], [])")
    assert capsys.readouterr().out == "No such column.\n" * 2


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
    assert shell.run(CELL + injected(**keys) + own, START, PUBLISH) is None
    shown = "".join(shell.screen)
    assert "responses | (a DataFrame)\n" in shown
    assert "scale | r.csv" in shown
    assert tmp_path.name not in shown + (tmp_path / "out/run.json").read_text()


def test_an_answer_key_is_neither_shown_nor_recorded(shell, tmp_path):
    cell = 'study_file = "own.yml"\noutput_dir = "out"\nkey = "ABDCA"'
    assert shell.run(cell, START, PUBLISH) is None
    shown = "".join(shell.screen)
    assert "key | (not shown)\n" in shown
    assert "ABDCA" not in shown + (tmp_path / "out/run.json").read_text()


def test_simulated_data_have_their_banner(shell):
    shell.run('study_file = "equity_simulated"', START)
    assert shell.screen[0].startswith("These data are simulated")


def test_a_file_that_changes_during_a_run_is_not_recorded_as_its_input(shell, tmp_path):
    shell.run('study_file = "own.yml"\noutput_dir = "out"', START, PUBLISH)
    before = json.loads((tmp_path / "out/run.json").read_bytes())
    (tmp_path / "r.csv").write_text("form,Q1\nA,0\nB,0")
    assert "r.csv changed after this run began" in str(shell.run(PUBLISH))
    assert json.loads((tmp_path / "out/run.json").read_bytes()) == before


def test_pandas_shows_its_tables_as_it_always_does(shell):
    table = pd.DataFrame({"year": [2013]}).assign(**dict.fromkeys("abcdefghijklmnopqrstu", 1))
    shell.run(CELL, START)
    assert shell.display_formatter.format(table)[0]["text/html"] == table._repr_html_()


def test_a_notebook_keeps_to_one_thread_as_the_command_does(shell):
    with threadpool_limits(2):
        assert shell.run(CELL, START) is None
        # Under Wine, Microsoft's OpenMP reports every core, whatever limit threadpoolctl sets.
        pools = [pool for pool in threadpool_info() if pool["prefix"] != "vcomp"]
        assert {pool["num_threads"] for pool in pools} == {1}
