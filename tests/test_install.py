"""The wheel, in an environment that holds only what it requires. `make wheel` builds that."""

import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import yaml

from scorelab.reporting import read_table

pytestmark = pytest.mark.install

ROOT = Path(__file__).parents[1]
PYTHON, SCORELAB = ROOT / "build/plain/bin/python", ROOT / "build/plain/bin/scorelab"
LESSONS = sorted(ROOT.glob("notebooks/lessons/*.ipynb"))
IMPORT = re.compile(r'^[ "]*(?:import (\w+)|from (\w+)[\w.]* import )', re.MULTILINE)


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
    call(sys.executable, "-m", "pip", "wheel", "--no-deps", ".", cwd=source)
    return next(source.glob("scorelab-*.whl"))


@pytest.fixture
def installed(wheel, tmp_path):
    """The folder of the package, freshly installed."""
    call(PYTHON, "-m", "pip", "install", "--force-reinstall", "--no-deps", wheel, cwd=tmp_path)
    (package,) = ROOT.glob("build/plain/lib/*/site-packages/scorelab")
    return package


def test_the_wheel_holds_no_private_data(wheel):
    names = zipfile.ZipFile(wheel).namelist()
    assert "scorelab/_shipped/data/published/equity_table4.csv" in names
    assert [name for name in names if "private" in name] == []


def test_a_plain_install_has_all_that_the_library_and_notebooks_import(installed, tmp_path):
    sources = [*installed.rglob("*.py"), *installed.rglob("*.ipynb")]
    found = (IMPORT.findall(path.read_text("utf-8")) for path in sources)
    names = {"".join(groups) for own in found for groups in own}
    assert names >= {"numpy", "seaborn", "pyreadstat"}
    call(PYTHON, "-c", f"import {', '.join(names)}", cwd=tmp_path)


def test_a_plain_install_reproduces_all_that_needs_no_extra(installed, tmp_path, monkeypatch):
    """What nbval runs in full runs here in short, or gives way to a study of the same notebook."""
    shipped = installed / "_shipped"
    for lesson in LESSONS[1:]:
        (shipped / "notebooks/lessons" / lesson.name).unlink()
    (shipped / "data/studies/equity_simulated.yml").unlink()
    for name, keys in {"equity_power": {"studies": 1}, "subscores_simulated": {"forms": 1}}.items():
        path = shipped / f"data/studies/{name}.yml"
        path.write_text(yaml.safe_dump(yaml.safe_load(path.read_bytes()) | keys, sort_keys=False))
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    result = call(SCORELAB, "reproduce", cwd=tmp_path)
    assert "pip install pyequate" in result.stdout
    assert result.stderr == ""

    studies = [p.stem for p in shipped.glob("data/studies/*.yml") if p.stem != "subscores_pisa"]
    pages = [f"{stem}/report.html" for stem in studies]
    methods = [f"{stem}/method.html" for stem in studies]
    pages += [f"lessons/{LESSONS[0].stem}.html"]
    index = (tmp_path / "reports/index.html").read_text(encoding="utf-8")
    for page in pages:
        assert f'href="{page}"' in index
    for page in pages + methods:
        assert 'class="stderr"' not in (tmp_path / "reports" / page).read_text(encoding="utf-8")
    for study in "equity_pisa_2006", "equity_four_skills":
        ours, kept = (read_table(home / "reports" / study, "indices") for home in (tmp_path, ROOT))
        assert ours["verdict"].tolist() == kept["verdict"].tolist()
        assert ours["resd"].tolist() == pytest.approx(kept["resd"].tolist(), abs=1e-3)


def test_the_notebooks_are_copied_out(installed, tmp_path):
    call(SCORELAB, "notebooks", "mine", cwd=tmp_path)
    for path in [*ROOT.glob("notebooks/*.ipynb"), *LESSONS]:
        copy = tmp_path / "mine" / path.relative_to(ROOT / "notebooks")
        assert copy.read_bytes() == path.read_bytes()
