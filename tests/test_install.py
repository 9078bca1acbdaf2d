"""The wheel, installed in a new environment outside the checkout, as a new user would."""

import os
import shutil
import subprocess
import sys
import venv
import zipfile
from pathlib import Path

import pytest

from scorelab.reporting import read_table

pytestmark = pytest.mark.install

ROOT = Path(__file__).parents[1]


def call(*command, cwd):
    result = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built from a copy of the checkout in which someone has saved private responses."""
    source = tmp_path_factory.mktemp("source")
    for name in ["lib", "notebooks", "data"]:
        shutil.copytree(ROOT / name, source / name)
    for name in ["pyproject.toml", ".gitignore"]:
        shutil.copy(ROOT / name, source)
    for name in ["data", "data/studies", "data/pisa_2006", "notebooks"]:
        (source / name / "private.csv").write_text("id,Q1")
    power = source / "data/studies/equity_power.yml"  # every condition, but not twenty times over
    power.write_text(power.read_text().replace("studies: 20", "studies: 1"))
    call(sys.executable, "-m", "pip", "wheel", "--no-deps", ".", cwd=source)
    return next(source.glob("scorelab-*.whl"))


@pytest.fixture(scope="module")
def scorelab(wheel, tmp_path_factory):
    home = tmp_path_factory.mktemp("environment")
    venv.create(home)
    scripts = home / ("Scripts" if os.name == "nt" else "bin")
    pip = [sys.executable, "-m", "pip", "--python", home]
    call(*pip, "install", "--no-compile", "-c", ROOT / "constraints.txt", wheel, cwd=home)
    return scripts / "scorelab"


def test_the_wheel_holds_no_private_data(wheel):
    names = zipfile.ZipFile(wheel).namelist()
    assert "scorelab/_shipped/data/published/equity_table4.csv" in names
    assert [name for name in names if "private" in name] == []


def test_a_plain_install_reproduces_all_that_needs_no_extra(scorelab, tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    result = call(scorelab, "reproduce", cwd=tmp_path)
    assert "pip install pyequate" in result.stdout
    assert result.stderr == ""

    studies = [p.stem for p in ROOT.glob("data/studies/*.yml") if p.stem != "subscores_pisa"]
    pages = [f"{stem}/report.html" for stem in studies]
    methods = [f"{stem}/method.html" for stem in studies]
    pages += [f"lessons/{path.stem}.html" for path in ROOT.glob("notebooks/lessons/*.ipynb")]
    index = (tmp_path / "reports/index.html").read_text(encoding="utf-8")
    for page in pages:
        assert f'href="{page}"' in index
    for page in pages + methods:
        assert 'class="stderr"' not in (tmp_path / "reports" / page).read_text(encoding="utf-8")
    links = read_table(tmp_path / "reports/equity_simulated", "links")
    assert len(links) == 72


def test_the_notebooks_are_copied_out(scorelab, tmp_path):
    call(scorelab, "notebooks", "mine", cwd=tmp_path)
    for name in ["score_equity.ipynb", "subscore_structure.ipynb"]:
        assert (tmp_path / "mine" / name).read_bytes() == (ROOT / "notebooks" / name).read_bytes()
