import json
import subprocess
import sys
from pathlib import Path

import pytest
from nbformat.v4 import new_code_cell, new_notebook

from scorelab.errors import InputError
from scorelab.run.kernel import NotebookError, execute, save, show_parameters


def write(path, *sources, tag="parameters"):
    cells = [new_code_cell(source) for source in sources]
    cells[0].metadata.tags = [tag]
    save(new_notebook(cells=cells), path)
    return path


def test_a_notebook_runs_here_with_its_parameters_and_keeps_no_path(tmp_path, monkeypatch, labels):
    decoy = tmp_path / "kernels/python3"
    decoy.mkdir(parents=True)
    spec = {"argv": ["false"], "display_name": "Another environment", "language": "python"}
    (decoy / "kernel.json").write_text(json.dumps(spec))
    monkeypatch.setenv("JUPYTER_PATH", str(tmp_path))
    home = tmp_path / "{study}"
    home.mkdir()
    (home / "yaml.py").write_text("raise SystemExit('imported from the study folder')")
    source = write(
        home / "tiny.ipynb",
        "labels = []\noutput_dir = None",
        "import json, pathlib, sys, warnings, yaml\nwarnings.warn('careful')",
        "seen = [labels, sys.prefix]\n"
        "pathlib.Path(output_dir, 'seen').write_text(json.dumps(seen));",
    )
    notebook = execute(source, {"labels": labels, "output_dir": str(tmp_path)})
    show_parameters(notebook, {"labels": labels})

    assert json.loads((tmp_path / "seen").read_text()) == [labels, sys.prefix]
    assert tmp_path.name not in json.dumps(notebook)
    assert "/" not in notebook.cells[2].outputs[0].text
    assert "UserWarning: careful" in notebook.cells[2].outputs[0].text


def test_a_home_that_cannot_be_written_is_not_named(tmp_path, monkeypatch):
    (tmp_path / "home").touch()
    monkeypatch.setenv("MPLCONFIGDIR", str(tmp_path / "home/.config"))
    code = "from scorelab.reporting import style\nstyle.use_theme()"
    assert execute(write(tmp_path / "tiny.ipynb", code)).cells[0].outputs == []


def test_input_refused_inside_the_kernel_is_refused_outside_it(tmp_path):
    code = "from scorelab.errors import InputError\nraise InputError('first', 'second')"
    with pytest.raises(InputError) as refusal:
        execute(write(tmp_path / "tiny.ipynb", code))
    assert refusal.value.problems == ("first", "second")


def test_any_other_failure_keeps_its_traceback(tmp_path):
    with pytest.raises(NotebookError, match=r"(?s)1 / 0.*ZeroDivisionError: division by zero"):
        execute(write(tmp_path / "tiny.ipynb", "1 / 0"))


def test_nbval_fails_when_the_findings_change(tmp_path):
    code = "from scorelab.reporting import say\nsay(f'The REMSD is {1 / 3:.2f}.')"
    source = write(tmp_path / "kept.ipynb", code, tag="nbval-check-output")
    save(execute(source), source)
    (tmp_path / "changed.ipynb").write_text(source.read_text().replace("1 / 3", "1 / 4"))

    sanitise = Path(__file__).parents[1] / "nbval.cfg"
    options = ["--nbval-lax", "--nbval-current-env", f"--nbval-sanitize-with={sanitise}", "-rA"]
    command = [sys.executable, "-m", "pytest", *options]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "PASSED kept.ipynb" in result.stdout
    assert "FAILED changed.ipynb" in result.stdout
