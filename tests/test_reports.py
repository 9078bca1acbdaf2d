"""Both study notebooks, from a user's small files with awkward labels to the output folder."""

import json
import re
from html import escape
from xml.etree import ElementTree

import numpy as np
import openpyxl
import pandas as pd
import pytest

from scorelab.cli import main
from scorelab.reporting import read_table

LABELS = ["<script>", "=1+1", "$5%-$10%", "_rest", "../x", "日本語"]
VARIABLE = "../<i>$home$"
EQUITY = {"study": "score_equity", "new_form": 2014, "reference_forms": ["<b>old"]}


def write_study(home, keys):
    """Simulated answers of 2,400 people to two sections that measure different skills."""
    rng = np.random.default_rng(0)
    ability = rng.multivariate_normal([0, 0], [[1, 0.4], [0.4, 1]], 2400).repeat(12, axis=1)
    right = rng.logistic(size=ability.shape) < 1.6 * ability + rng.normal(0, 0.7, 24)
    table = pd.DataFrame(right.astype(int)).add_prefix("Q")
    items = pd.DataFrame({"item": table.columns, "section": np.repeat(["=A1", "<u>$B$"], 12)})
    table["id"] = [f"person-{number}" for number in range(len(table))]
    table["form"] = rng.choice(["2014", "<b>old"], len(table))
    table[VARIABLE] = rng.choice(LABELS, len(table))
    table.to_csv(home / "responses.csv", index=False)
    items.to_csv(home / "items.csv", index=False)
    files = {"responses": str(home / "responses.csv"), "items": "items.csv", "form_column": "form"}
    (home / "study.yml").write_text(json.dumps(keys | files | {"groups": [VARIABLE]}))


@pytest.mark.parametrize(
    ("keys", "table"),
    [(EQUITY, "indices"), ({"study": "subscore_structure", "replications": 20}, "profiles")],
    ids=["equity", "subscores"],
)
def test_labels_stay_text_throughout_the_output(tmp_path, capfd, keys, table):
    write_study(tmp_path, keys)
    out = tmp_path / "{out}"
    assert main(["run", str(tmp_path / "study.yml"), "--out", str(out)]) == 0
    assert capfd.readouterr().err == "", "drawing gave a warning"

    html = "".join((out / f"{page}.html").read_text("utf-8") for page in ("report", "method"))
    assert not re.search(r"<(script|i|u)>|<b>old", html)
    assert [label for label in LABELS if escape(label) not in html] == []
    assert 'class="stderr"' not in html, "a cell printed a warning"
    assert 'class="findings"' in html
    assert 'class="source' not in html, "a user's results are neither simulated nor published"

    assert set(read_table(out, table).group) >= set(LABELS)
    book = openpyxl.load_workbook(out / "tables.xlsx")
    assert "f" not in {cell.data_type for sheet in book for row in sheet for cell in row}
    drawn = " ".join("".join(ElementTree.parse(p).getroot().itertext()) for p in out.rglob("*.svg"))
    assert [label for label in LABELS if label not in drawn] == []

    record = json.loads((out / "run.json").read_bytes())
    assert list(record["inputs"]) == ["study.yml", "responses.csv", "items.csv"]
    everything = {path for path in tmp_path.rglob("*") if path.is_file()}
    written = {out / name for name in [*record["files"], "run.json"]}
    assert everything == written | {tmp_path / name for name in record["inputs"]}
    for path in written:
        assert b"person-" not in path.read_bytes()
        assert tmp_path.name.encode() not in path.read_bytes()

    if keys is not EQUITY:
        scores = tmp_path / "scores.csv"
        assert main(["score", str(out), str(tmp_path / "responses.csv"), "--out", str(scores)]) == 0
        first = pd.read_csv(tmp_path / "responses.csv").iloc[:, :12].sum(axis=1)
        assert pd.read_csv(scores)["'=A1"].corr(first) > 0.95
