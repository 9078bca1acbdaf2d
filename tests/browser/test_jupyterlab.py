"""Run All in a real JupyterLab, served from this machine."""

import json
import os
import secrets
import subprocess
import sys
import time

import nbformat
import numpy as np
import pandas as pd
import pytest

from scorelab.cli import main

pytestmark = pytest.mark.browser

PATIENCE = 600_000  # milliseconds


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """The folder that JupyterLab shows, and the address of a file in it."""
    home, private = tmp_path_factory.mktemp("notebooks"), tmp_path_factory.mktemp("jupyter")
    main(["notebooks", str(home)])
    token = secrets.token_hex()
    folders = dict.fromkeys(["JUPYTER_CONFIG_DIR", "JUPYTER_RUNTIME_DIR"], str(private))
    options = ["--no-browser", "--ip=127.0.0.1", "--allow-root", "--expose-app-in-browser"]
    options += ["--LabApp.news_url=None", "--LabApp.extension_manager=readonly"]
    options += ["--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
    server = subprocess.Popen(
        [sys.executable, "-m", "jupyterlab", *options],
        cwd=home,
        env=os.environ | folders | {"JUPYTER_TOKEN": token},
    )
    try:
        while not list(private.glob("jpserver-*-open.html")):
            assert server.poll() is None
            time.sleep(0.2)
        url = json.loads(next(private.glob("jpserver-*.json")).read_text())["url"]
        yield home, lambda name: f"{url}lab/tree/{name}?reset&token={token}"
    finally:
        server.terminate()
        server.wait()


def notebook(tab, script, *arguments):
    panel = "const panel = jupyterapp.shell.currentWidget, cells = [...panel.model.cells];"
    return tab.evaluate(f"async (given) => {{ {panel} {script} }}", *arguments)


def open_notebook(tab, address):
    tab.set_default_timeout(PATIENCE)
    tab.goto(address)
    tab.wait_for_function(
        "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status == 'idle'"
    )


def set_parameters(tab, source):
    cell = "cells.find(cell => cell.getMetadata('tags')?.includes('parameters'))"
    notebook(tab, f"{cell}.sharedModel.setSource(given)", source)


def run(tab, command="run-all-cells"):
    """The outputs of each code cell, once the kernel has answered them all."""
    notebook(tab, f"await jupyterapp.commands.execute('notebook:{command}').catch(() => {{}})")
    notebook(tab, "await panel.sessionContext.session.kernel.requestKernelInfo()")  # waits its turn
    cells = notebook(tab, "return cells.filter(c => c.outputs).map(c => c.outputs.toJSON())")
    return [[nbformat.from_dict(output) for output in outputs] for outputs in cells]


def run_cells(tab, *texts):
    """Run only the cells that hold these texts."""
    for text in texts:
        at = "cells.findIndex(c => c.outputs && c.sharedModel.getSource().includes(given))"
        notebook(tab, f"panel.content.deselectAll(); panel.content.activeCellIndex = {at}", text)
        cells = run(tab, "run-cell")
    return cells


def assert_ends_on_findings(cells):
    assert not [o for outputs in cells for o in outputs if o.output_type in ("error", "stream")]
    assert 'class="headline"' in cells[-1][-1].data["text/html"]


@pytest.mark.parametrize("study", ["score_equity", "subscore_structure"])
def test_the_default_runs_to_its_findings(tab, lab, study):
    open_notebook(tab, lab[1](f"{study}.ipynb"))
    cells = run(tab)
    assert cells[2][0].data["text/plain"].startswith("These data are simulated")
    assert_ends_on_findings(cells)


def test_a_users_file_runs_and_partial_reruns_and_refusals_stop_clearly(tab, lab):
    home, address = lab
    rng = np.random.default_rng(0)
    right = rng.logistic(size=(1200, 16)) < 1.4 * rng.normal(size=(1200, 1)) + rng.normal(size=16)
    table = pd.DataFrame(right.astype(int)).add_prefix("Q")
    table = table.assign(form=["A", "B"] * 600, town=rng.choice(["Ayr", "Elgin"], 1200))
    table.to_csv(home / "mine.csv", index=False)
    keys = {"responses": "mine.csv", "items": "Q*", "form_column": "form", "groups": ["town"]}
    keys |= {"study": "score_equity", "new_form": "A", "reference_forms": ["B"]}
    (home / "mine.yml").write_text(json.dumps(keys))
    (home / "mine.ipynb").write_bytes((home / "score_equity.ipynb").read_bytes())

    open_notebook(tab, address("mine.ipynb"))
    set_parameters(tab, 'study_file = "mine.yml"\noutput_dir = "out"')
    cells = run(tab)
    assert_ends_on_findings(cells)
    assert "Simulated" not in cells[-1][-1].data["text/plain"]
    published = (home / "out/run.json").read_bytes()

    set_parameters(tab, 'study_file = "mine.yml"\noutput_dir = "out"\nmodel = "rasch"')
    for rerun in (["conclude("], ["calibrate_groups(", "link_groups(", "conclude("]):
        (stop,) = run_cells(tab, "study_file =", "start(", *rerun)[-1]
        assert "earlier settings (they differ in `model`)" in stop.traceback[0]
        assert (home / "out/run.json").read_bytes() == published
    assert_ends_on_findings(run(tab))
    assert json.loads((home / "out/run.json").read_bytes())["parameters"]["model"] == "rasch"

    for line, cause in [('modle = "3pl"', "Did you mean 'model'?"), ('groups = "twon"', "twon")]:
        set_parameters(tab, f'study_file = "mine.yml"\n{line}')
        cells = run(tab)
        errors = [o for outputs in cells for o in outputs if o.output_type == "error"]
        assert {error.ename for error in errors} == {"InputError"}
        assert cause in cells[-1][0].traceback[0]
        tab.wait_for_timeout(1000)  # for the scrolling to end
        assert 0 < tab.get_by_text(cause).last.bounding_box()["y"] < 800
