"""The manual's examples run, its links lead somewhere, and it names every key and column."""

import re
import shlex
import shutil
import subprocess
import sys
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

from scorelab import data
from scorelab.data.study_keys import STUDIES, settings_class
from scorelab.equity import power
from scorelab.subscores import simulation

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "data/README.md", *sorted(ROOT.glob("docs/*.md"))]
EQUITY = {
    **{"study": "score_equity", "responses": "responses.csv", "items": "Q*", "groups": ["gender"]},
    **{"form_column": "form", "new_form": "new", "reference_forms": ["old 1"]},
}
SUBSCORES = {
    **{"study": "subscore_structure", "responses": "new_candidates.csv", "items": "skills.csv"},
    **{"replications": 10},
}
GIVEN = """
import pandas as pd
frame = pd.read_csv("responses.csv").query("form == 'new'").dropna(axis=1)
scores = frame.filter(like="Q")
items = pd.DataFrame({"section": "Test"}, scores.columns)
"""


def examples(language):
    fence = re.compile(rf"^```{language}\n(.*?)^```", re.MULTILINE | re.DOTALL)
    found = {page: fence.findall(page.read_text("utf-8")) for page in PAGES}
    return [
        pytest.param(blocks, id=str(page.relative_to(ROOT)))
        for page, blocks in found.items()
        if blocks
    ]


@pytest.fixture
def desk(tmp_path):
    """A folder with the files that the examples speak of."""
    forms = power.sample(power.Scenario(focal=300, total=700, items=16), seed=0).forms
    table = pd.concat(
        form.scores.join(form.background).assign(form=name) for name, form in forms.items()
    )
    table = table.rename(columns=lambda name: name.replace("I0", "Q").replace("group", "gender"))
    table.to_csv(tmp_path / "responses.csv", index=False)
    (tmp_path / "equity.yml").write_text(yaml.safe_dump(EQUITY))
    shutil.copytree(
        ROOT / "reports/equity_simulated/tables", tmp_path / "reports/equity_simulated/tables"
    )
    shutil.copytree(ROOT / "notebooks", tmp_path / "notebooks")
    return tmp_path


def write_two_skills(path):
    rng = np.random.default_rng(0)
    test = simulation.simulate(simulation.correlated_traits(1500, 2, 0.4, rng), [15, 15], rng)
    test.scores.to_csv(path, index=False)
    test.items["cluster"].rename("section").to_csv(path.with_name("skills.csv"))


def run(arguments, folder):
    result = subprocess.run(
        [sys.executable, *arguments], cwd=folder, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("blocks", examples("python"))
def test_python_examples_run(blocks, desk, request):
    if "distributed" in "".join(blocks):
        request.getfixturevalue("distributed")
    shutil.copy(desk / "equity.yml", desk / "study.yml")
    (desk / "example.py").write_text("\n".join([GIVEN, *blocks]), "utf-8")
    run(["example.py"], desk)


@pytest.mark.parametrize("blocks", examples("sh"))
def test_commands_run(blocks, desk):
    """Make targets and long scripts are only checked to exist."""
    for line in "".join(blocks).splitlines():
        program, *arguments = shlex.split(line, comments=True)
        if program == "make":
            if not shutil.which("make"):
                pytest.skip("this machine has no make")
            subprocess.run(
                ["make", "--dry-run", *arguments], cwd=ROOT, check=True, capture_output=True
            )
        elif program == "python":
            run([arguments[0], "--help"], ROOT)
        else:
            if program == "papermill":
                shutil.copy(desk / "equity.yml", desk / "study.yml")
            if arguments[0] == "score":
                (desk / "study.yml").write_text(yaml.safe_dump(SUBSCORES))
                write_two_skills(desk / "new_candidates.csv")
                run(["-m", program, "run", "study.yml", "--out", arguments[1]], desk)
            run(["-m", program, *arguments], desk)


@pytest.mark.parametrize("blocks", examples("yaml"))
def test_study_file_examples_load(blocks, tmp_path):
    for block in blocks:
        keys = yaml.safe_load(block)
        (tmp_path / "study.yml").write_text(
            yaml.safe_dump(keys if "study" in keys else EQUITY | keys)
        )
        assert data.load_study(tmp_path / "study.yml").model_fields_set >= set(keys) - {"study"}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_every_key_is_documented():
    page = (ROOT / "docs/study-file.md").read_text("utf-8")
    assert [
        key
        for model in map(settings_class, STUDIES)
        for key in model.model_fields
        if f"`{key}`" not in page
    ] == []


@pytest.mark.parametrize(
    "book", sorted(ROOT.glob("reports/*/tables.xlsx")), ids=lambda p: p.parent.name
)
def test_the_workbook_says_what_every_column_means(book):
    declared = pd.read_excel(book, "Columns", engine="openpyxl").dropna().groupby("Table")["Column"]
    undeclared = [
        (path.stem, column)
        for path in book.parent.glob("tables/*.csv")
        for column in pd.read_csv(path, nrows=0)
        if not any(fnmatchcase(column, name) for name in declared.get_group(path.stem))
    ]
    assert undeclared == []
