"""The command, run as a user runs it, on a copy of the package whose notebooks are tiny."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import psutil
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from scorelab import data
from scorelab.cli import main
from scorelab.data.intake import ALL_FORMS
from scorelab.errors import FULL_DISK
from scorelab.reporting import read_table
from scorelab.run import folder
from scorelab.run.kernel import save
from scorelab.shipped import PACKAGE, shipped

IMPORTS = """
import errno, os, pathlib, subprocess, sys, time
import pandas as pd
from scorelab import InputError
from scorelab.reporting import Column, Parts, Result, Study, Table
from scorelab.run import start

SEED = Table("seed", "Seed", Column("seed", "The seed"), Column("title", "The title"))

class Seed(Result):
    settings: object
    def tables(self):
        return {SEED: pd.DataFrame({"seed": [self.settings.seed], "title": [self.settings.title]})}
    def view(self):
        return SEED.show(self.tables()[SEED])
"""
PARAMETERS = "study_file = None\noutput_dir = None"
START = """
settings = start("equity_power", globals())
seed, title = settings.seed, settings.title
(result := Seed(settings))
"""
FINISH = """
if title == "threads":
    import numpy, threadpoolctl
    seed = {pool["num_threads"] for pool in threadpoolctl.threadpool_info()}
if title == "refuse":
    raise InputError("Found late. Fix it.")
if title == "crash":
    1 / 0
if title == "die":
    os._exit(1)
if title == "full":
    raise OSError(errno.ENOSPC, "No space left on device", "tables/seed.csv")
if title == "hang":
    worker = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(120)"])
    (settings.folder / "hanging").touch()
    time.sleep(120)
Study(Parts(settings, [result], []), "Tiny", f"The seed is {seed}.", []).publish(output_dir)
"""


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    site = tmp_path_factory.mktemp("site")
    bundle = shutil.copytree(PACKAGE, site / "scorelab") / "_shipped"
    (bundle / "notebooks/lessons").mkdir(parents=True)
    (bundle / "data/studies").mkdir(parents=True)
    (bundle / "data/studies/power.yml").write_text("study: equity_power")
    parameters = new_code_cell(PARAMETERS, metadata={"tags": ["parameters"]})
    cells = [new_markdown_cell("# Tiny"), new_code_cell(IMPORTS), parameters, new_code_cell(START)]
    cells += [new_markdown_cell("## Findings"), new_code_cell(FINISH)]
    save(new_notebook(cells=cells), bundle / "notebooks/equity_power.ipynb")
    cells = [new_markdown_cell("# A lesson"), new_code_cell("print(6 * 7)")]
    save(new_notebook(cells=cells), bundle / "notebooks/lessons/first.ipynb")
    return os.environ | {"PYTHONPATH": str(site)}


@pytest.fixture
def start(environment, tmp_path):
    def start(*arguments, **variables):
        command = [sys.executable, "-m", "scorelab", *arguments]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return psutil.Popen(command, cwd=tmp_path, env=environment | variables, **pipes)

    return start


@pytest.fixture
def scorelab(start):
    def scorelab(*arguments, **variables):
        process = start(*arguments, **variables)
        _, errors = process.communicate(timeout=300)
        return process.returncode, errors

    return scorelab


@pytest.fixture
def study(tmp_path):
    def study(name, **keys):
        (tmp_path / name).write_text(json.dumps({"study": "equity_power", **keys}))
        return name

    return study


@pytest.fixture
def earlier(tmp_path):
    """An output folder from an earlier run, and a check that it is still exactly that."""
    out = tmp_path / "out"
    out.mkdir()
    (out / "report.html").write_text("earlier")
    folder.write_record(out, {})

    def listing():
        return {path: path.is_file() and path.read_bytes() for path in out.rglob("*")}

    before = listing()
    return lambda: listing() == before


def test_help_loads_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "scorelab", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "reproduce" in result.stdout
    ours = result.stderr.partition("| site\n")[2]  # what Python had not loaded anyway
    assert "argparse" in ours
    assert not [name for name in ("numpy", "pandas", "jupyter", "yaml") if name in ours]


def test_a_run_replaces_earlier_output_with_a_whole_folder(scorelab, study, earlier, tmp_path):
    title = "=<script>日本語"
    temporary = tmp_path / ("long" * 30)
    temporary.mkdir()
    ran = scorelab(
        "run", study("a.yml", seed=7, title=title), "--out", "out", TMPDIR=str(temporary)
    )
    assert ran == (0, "")
    assert not list(temporary.iterdir())

    out = tmp_path / "out"
    record = json.loads((out / "run.json").read_bytes())
    names = ["equity_power.ipynb", "method.html", "report.html", "tables.xlsx", "tables/seed.csv"]
    assert record["files"] == {name: folder.checksum(out / name) for name in names}
    assert record["inputs"] == {"a.yml": folder.checksum(tmp_path / "a.yml")}
    assert (record["format_version"], record["seed"], record["parameters"]["studies"]) == (1, 7, 20)
    assert not list(out.glob(".*"))
    assert read_table(out, "seed").to_numpy().tolist() == [[7, title]]

    html, method = ((out / f"{name}.html").read_text("utf-8") for name in ("report", "method"))
    assert "The seed is 7.</p>" in html and 'href="method.html"' in html
    assert "Table 1." in method and 'href="tables/seed.csv"' in method
    assert "<script" not in html + method
    for name in ["run.json", "report.html", "method.html", "equity_power.ipynb"]:
        assert tmp_path.name.encode() not in (out / name).read_bytes()


@pytest.mark.parametrize(
    ("keys", "message"),
    [({"sead": 1}, "unknown key 'sead'"), ({"title": "refuse"}, "Found late. Fix it.\n")],
)
def test_refused_input_exits_2_in_plain_words(scorelab, study, earlier, keys, message):
    status, errors = scorelab("run", study("a.yml", **keys), "--out", "out")
    assert status == 2
    assert message in errors
    assert len(errors.splitlines()) == 1
    assert earlier()


def test_a_refused_study_file_leaves_no_folder(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "s.yml").write_text("study: subscore_structure\nresponses: no.csv")
    assert main(["run", "s.yml", "--out", "new/out"]) == 2
    assert "`items` is missing" in capsys.readouterr().err
    assert not (tmp_path / "new").exists()


def test_a_full_disk_gets_a_plain_message(scorelab, study, earlier):
    assert scorelab("run", study("a.yml", title="full"), "--out", "out") == (1, f"{FULL_DISK}\n")
    assert earlier()


def test_a_legacy_code_page_can_be_told_of_any_path(scorelab, tmp_path):
    assert scorelab("notebooks", "日本語", PYTHONIOENCODING="cp1252") == (0, "")
    assert list((tmp_path / "日本語").iterdir())


def test_a_killed_kernel_exits_1(scorelab, study, earlier):
    status, errors = scorelab("run", study("a.yml", title="die"), "--out", "out")
    assert status == 1
    assert "memory" in errors
    assert earlier()


@pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")
@pytest.mark.parametrize(
    ("stop", "names"),
    [("SIGINT", ["a.yml"]), ("SIGHUP", ["a.yml", "b.yml"]), ("SIGKILL", ["a.yml", "b.yml"])],
)
def test_an_interrupted_run_leaves_no_kernel(start, study, earlier, tmp_path, stop, names):
    # Under nohup, or in the background, the command would inherit an order to ignore these.
    before = {s: signal.signal(s, signal.SIG_DFL) for s in (signal.SIGINT, signal.SIGHUP)}
    process = start("run", *(study(name, title="hang") for name in names), "--out", "out")
    for number, handler in before.items():
        signal.signal(number, handler)
    while not (tmp_path / "hanging").exists():
        assert process.poll() is None
        time.sleep(0.05)
    children = process.children(recursive=True)
    assert any("ipykernel_launcher" in child.cmdline() for child in children)
    process.send_signal(getattr(signal, stop))
    _, errors = process.communicate(timeout=60)

    if stop == "SIGKILL":
        assert list(tmp_path.glob("out/a/.scorelab-*"))
        with folder.staging(tmp_path / "out/a") as staged:  # as the next run begins
            assert list(tmp_path.glob("out/a/.scorelab-*")) == [staged.parent]
    else:
        assert process.returncode == 130
        assert errors.startswith("Interrupted")
        assert len(errors.splitlines()) == 1
        assert earlier()
    _, left = psutil.wait_procs(children, timeout=5)
    assert [child for child in left if child.status() != psutil.STATUS_ZOMBIE] == []


def test_one_failure_in_a_batch_does_not_lose_the_others(scorelab, study, tmp_path):
    names = [
        study("crash.yml", title="crash"),
        study("bad.yml", sead=1),
        study("&a #1.yml", title="threads"),
    ]
    status, errors = scorelab("run", *names, "--out", "out")

    assert status == 1
    assert "No report for crash.yml" in errors
    assert "No report for bad.yml" in errors
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["&a #1", "index.html"]
    index = (tmp_path / "out/index.html").read_text(encoding="utf-8")
    assert 'href="%26a%20%231/report.html"' in index
    assert "<b>crash</b> has no report. The run failed." in index
    assert "<b>bad</b> has no report. Its input was refused." in index
    assert "sead" in errors and "sead" not in index, "a refusal can quote anything in the input"
    assert "&a #1" not in index

    # Alone, it has one thread as in the batch, and so the same bytes.
    assert scorelab("run", names[-1], "--out", "alone", OPENBLAS_NUM_THREADS="2") == (0, "")
    assert "The seed is {1}." in (tmp_path / "alone/report.html").read_text(encoding="utf-8")
    for name in json.loads((tmp_path / "alone/run.json").read_bytes())["files"]:
        listed = (tmp_path / "out/&a #1" / name).read_bytes()
        link = b'<a href="../index.html">All reports</a> '
        assert (link in listed) == name.endswith(".html")
        assert listed.replace(link, b"") == (tmp_path / "alone" / name).read_bytes()


def test_a_batch_refuses_to_lose_a_file(study, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["run", "2013/a.yml", "2014/A.yml", "--out", "out"]) == 2
    assert "would both write" in capsys.readouterr().err

    (tmp_path / "index.html").write_text("my home page")
    assert main(["run", study("a.yml"), study("b.yml"), "--out", "."]) == 2
    assert (tmp_path / "index.html").read_text() == "my home page"


def test_the_users_profile_changes_nothing(scorelab, study, tmp_path):
    profile = tmp_path / "ipython/profile_default"
    (profile / "startup").mkdir(parents=True)
    (profile / "ipython_config.py").write_text("c.InteractiveShell.ast_node_interactivity = 'none'")
    (profile / "startup/mine.py").write_text("import os; os._exit(1)")
    ran = scorelab("run", study("a.yml"), "--out", "out", IPYTHONDIR=str(profile.parent))
    assert ran == (0, "")
    assert "Table 1." in (tmp_path / "out/method.html").read_text(encoding="utf-8")


def test_reproduce_links_every_report_and_lesson(scorelab, tmp_path):
    assert scorelab("reproduce") == (0, "")
    index = (tmp_path / "reports/index.html").read_text(encoding="utf-8")
    assert '<a href="power/report.html">Tiny</a>' in index
    assert "The seed is 0." in index
    assert '<a href="lessons/first.html">A lesson</a>' in index
    assert (tmp_path / "reports/power/report.html").is_file()
    assert ">42\n<" in (tmp_path / "reports/lessons/first.html").read_text(encoding="utf-8")


def test_notebooks_are_copied_out_but_never_over_an_edited_one(tmp_path, capsys):
    assert main(["notebooks", str(tmp_path)]) == main(["notebooks", str(tmp_path)]) == 0
    copy = tmp_path / "score_equity.ipynb"
    assert copy.read_bytes() == shipped("notebooks", copy.name).read_bytes()

    copy.write_text("my work")
    assert main(["notebooks", str(tmp_path)]) == 2
    assert "score_equity.ipynb differs" in capsys.readouterr().err
    assert copy.read_text() == "my work"


def test_scores_are_safe_in_a_spreadsheet_and_replace_only_scores(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    scores = pd.DataFrame({"id": ["=1+1", "007"], "a,b": [-1e-5, -1 / 3], "a,b_se": [0.5, np.nan]})
    monkeypatch.setattr("scorelab.run.scores.score_file", lambda *_, **__: (scores, scores[:0]))
    for _ in range(2):
        assert main(["score", "results", "new.csv", "--out", "made/scores.csv"]) == 0
    lines = (tmp_path / "made/scores.csv").read_text().splitlines()
    assert lines == ['"id","a,b","a,b_se"', '"\'=1+1",0.0,0.5', '"007",-0.333,""']

    (tmp_path / "new.csv").write_text("id,Q1,Q2\n1,0,1")
    assert main(["score", "results", "new.csv", "--out", "new.csv"]) == 2
    assert "would be lost" in capsys.readouterr().err
    assert (tmp_path / "new.csv").read_text() == "id,Q1,Q2\n1,0,1"


def test_scoring_names_a_form_only_where_one_is_meant(tmp_path, monkeypatch, capsys):
    log = pd.DataFrame([(ALL_FORMS, "Rounded", "responses", 4), ("A", "Read", "people", 2)])
    scores = pd.DataFrame({"id": ["1", "2"]})
    monkeypatch.setattr("scorelab.run.scores.score_file", lambda *_, **__: (scores, log))
    assert main(["score", "results", "new.csv", "--out", str(tmp_path / "scores.csv")]) == 0
    assert capsys.readouterr().out.startswith("Rounded (responses: 4)\nForm A: Read (people: 2)")


def test_init_drafts_a_study_file_that_loads(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    scores = np.random.default_rng(0).integers(0, 2, (200, 12))
    pd.DataFrame(scores).add_prefix("Q").to_csv("responses.csv", index=False)
    assert main(["init", "responses.csv"]) == 0
    assert "scorelab run study.yml" in capsys.readouterr().out
    assert len(data.read_responses(data.load_study("study.yml")).items) == 12
