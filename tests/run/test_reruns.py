"""Each study notebook, rerun in parts as people do. The results are right, or it stops clearly."""

import ast
import json
import re

import nbformat
import numpy as np
import pandas as pd
import pytest

from scorelab import InputError, data
from scorelab.data.study_keys import STUDIES, settings_class
from scorelab.shipped import shipped

FILES = {"responses": "r.csv", "items": "items.csv", "form_column": "form", "groups": ["town"]}
# Each study's small study file, and a change that alters its tables.
CASES = {
    "score_equity": (FILES | {"new_form": "A", "reference_forms": ["B"]}, 'model = "rasch"'),
    "subscore_structure": (FILES | {"replications": 10}, 'rotation = "varimax"'),
    "equity_power": (
        {"studies": 1, "subgroup_sizes": 200, "violations": 0, "total_size": 600, "n_items": 12},
        "seed = 1",
    ),
}


def code_cells(study):
    """The cells before the parameters, that cell, and the cells from `start` on."""
    cells = nbformat.read(shipped("notebooks", f"{study}.ipynb"), as_version=4).cells
    code = [cell for cell in cells if cell.cell_type == "code"]
    (at,) = [i for i, cell in enumerate(code) if "parameters" in cell.metadata.get("tags", [])]
    sources = [cell.source for cell in code]
    return sources[:at], sources[at], sources[at + 1 :]


@pytest.fixture
def desk(tmp_path, monkeypatch):
    monkeypatch.setattr("scorelab.equity.power.study.LARGEST_TRIED", 0)
    rng = np.random.default_rng(0)
    ability = rng.multivariate_normal([0, 0], [[1, 0.4], [0.4, 1]], 900).repeat(8, axis=1)
    right = rng.logistic(size=ability.shape) < rng.uniform(1, 2, 16) * ability + rng.normal(size=16)
    table = pd.DataFrame(right.astype(int)).add_prefix("Q")
    items = pd.DataFrame({"item": table.columns, "section": np.repeat(["Reading", "Listening"], 8)})
    items.to_csv(tmp_path / "items.csv", index=False)
    table = table.assign(form=["A", "B"] * 450, town=rng.choice(["Ayr", "Elgin"], 900))
    table.to_csv(tmp_path / "r.csv", index=False)
    return tmp_path


@pytest.mark.parametrize("study", STUDIES)
def test_a_partial_rerun_is_right_or_stops_and_loses_no_table(study, shell, desk, monkeypatch):
    monkeypatch.setattr("scorelab.reporting.figures.Plot.markup", lambda *_: "")  # for speed
    monkeypatch.setattr("scorelab.run.publishing.Plot", type(None))
    monkeypatch.setattr("joblib.parallel.DEFAULT_BACKEND", "sequential")
    keys, change = CASES[study]
    (desk / "study.yml").write_text(json.dumps({"study": study, **keys}))
    imports, _, (start, *steps, last) = code_cells(study)
    first = 'study_file = "study.yml"\noutput_dir = "out"'
    changed = f"{first}\n{change}"

    def published():
        record = json.loads((desk / "out/run.json").read_bytes())
        return record["parameters"], record["files"]

    assert shell.run(*imports, changed, start, *steps, last) is None
    after = published()
    assert shell.run(first, start, *steps, last) is None
    before = published()
    assert before[1] != after[1]

    half = len(steps) // 2
    for cells, outcome in [
        ([last], before),
        ([*steps[half:], last], before),
        ([changed, last], before),  # Nothing has read the parameters yet.
        ([steps[0], last], InputError),
        ([changed, start, last], InputError),
        ([*steps[half:], last], InputError),
        ([*reversed(steps[:3]), last], InputError),
        ([*steps, last], after),
    ]:
        stop = shell.run(*cells)
        if outcome is InputError:
            assert isinstance(stop, InputError) and "Run all the cells again" in str(stop)
            assert published() == before
        else:
            assert stop is None and published() == outcome


@pytest.mark.parametrize("study", STUDIES)
def test_no_cell_overwrites_a_parameter(study):
    imports, _, steps = code_cells(study)
    tree = ast.parse("\n".join([*imports, *steps]))
    tree.body = [node for node in tree.body if not isinstance(node, ast.FunctionDef)]
    nodes = list(ast.walk(tree))
    names = {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
    names |= {n.asname or n.name for n in nodes if isinstance(n, ast.alias)}
    assert "settings" in names
    assert names & {"study_file", *settings_class(study).model_fields} == set()


@pytest.mark.parametrize("study", STUDIES)
def test_every_commented_suggestion_is_accepted(study):
    _, cell, _ = code_cells(study)
    suggestions = re.findall(r"^# (\w+ = .*)", cell, re.MULTILINE)
    assert suggestions
    for line in suggestions:
        parameters = {}
        exec(f"{cell}\n{line}", {}, parameters)
        key = line.partition(" ")[0]
        assert getattr(data.settings_from(study, parameters), key) == parameters[key]
