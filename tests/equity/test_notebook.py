"""The notebook's own arithmetic holds, and its findings are right, on every kind of study."""

import ast
import re
from dataclasses import replace

import matplotlib as mpl
import nbformat
import numpy as np
import pandas as pd
import pytest

from scorelab import InputError
from scorelab.equity import power
from scorelab.equity.settings import Method
from scorelab.reporting import read_table
from scorelab.reporting.figures import Plot
from scorelab.run.scores import score_file
from scorelab.shipped import shipped

NOTEBOOK = nbformat.read(shipped("notebooks", "score_equity.ipynb"), as_version=4)
CELLS = [cell for cell in NOTEBOOK.cells if cell.cell_type == "code"]
FAIR = power.Scenario(focal=500, total=1500, items=20, drifting=2, slope_spread=0.1)
SKIP = '<p class="skipped">'
JARGON = r"RESD|RE?MSD|DTM|DIF|[Ss]ibling|(?<!\()\b3PL|[+-]\d\.\d\d\)"
KEYS = {"items": "I*", "form_column": "form", "new_form": "new", "reference_forms": ["old 1"]}


def people(scenario=FAIR, seed=0):
    forms = power.sample(scenario, seed).forms
    parts = [f.scores.join(f.background).assign(form=name) for name, f in forms.items()]
    return pd.concat(parts, ignore_index=True)


@pytest.fixture
def run(capsys):
    """Run the cells in this process. Figures are built only if asked for."""

    def run_cells(responses, slip=("", ""), draw=False, **keys):
        names, shown = KEYS | {"groups": ["group"], "responses": responses} | keys, []
        with mpl.rc_context():
            for cell in CELLS:
                if "parameters" not in cell.metadata.get("tags", []):
                    source = cell.source.replace(*slip).replace("display(*pictures)", "")
                    tree = ast.parse(source)
                    last = tree.body.pop().value if isinstance(tree.body[-1], ast.Expr) else None
                    exec(compile(tree, "cell", "exec"), names)
                    if last:
                        result = eval(ast.unparse(last), names)
                        shown.append(getattr(result, "shown", result))
            plots = {e.stem: e for block in shown for e in block.exhibits if isinstance(e, Plot)}
            for plot in plots.values() if draw else ():
                plot.drawing()
        for table, rows in names["concluded"].tables().items():
            assert all(map(table.column, rows)), table
        page = "\n".join(block.text for block in shown if not block.html.startswith(SKIP))
        assert not re.search(r"\bnan\b|<NA>|\bNone\b(?! of)|on Test|Test:", page)
        assert not re.search(JARGON, shown[-1].text)
        return shown[-1].text, page

    return run_cells


def test_an_unfair_test_leads_with_the_group_and_its_pass_mark(run):
    unfair = replace(FAIR, focal=1500, total=6000, drift=1.2)
    second = {"responses": people(unfair, seed=1)}
    found, page = run(people(unfair), draw=True, cut_scores=[12], replication=second)
    assert found.startswith("Scores do not mean the same for every group.")
    assert re.search(r"pass marks, it matters for \d of the 2 groups: focal", found)
    assert "I001 and I002 on form new are easier" in found.replace("I002 and I001", "I001 and I002")
    assert "repeated on 6,000 other people" in found and "Read on only" not in found


def test_verdicts_at_a_pass_mark_are_compared_across_methods(run, tmp_path, monkeypatch):
    one_other = {"model": [], "linking": ["haebara"], "equating": []}
    monkeypatch.setattr("scorelab.equity.analysis.methods.CHOICES", one_other)
    run(people(), cut_scores=[12], compare_methods=True, output_dir=str(tmp_path / "out"))
    overall, cuts = (read_table(tmp_path / "out", name) for name in ("methods", "methods_cuts"))
    assert "cut_score" not in overall and overall["resd"].notna().all()
    assert set(cuts["cut_score"]) == {12} and list(cuts["method"]) == list(overall["method"])


def test_a_plain_equating_says_nothing_of_steps_that_did_not_run(run):
    found, page = run(people(), groups=[])
    assert found.startswith("Form new has been equated.") and "by the score table" in found
    assert not re.search("RESD|second sample|[Ii]tem bias|subgroup's|a verdict", page)


def test_one_form_gets_its_checks_items_and_bias_and_scores_its_candidates(run, tmp_path):
    one = people(replace(FAIR, drift=1.2)).query("form == 'new'").dropna(axis=1)
    scale = pd.DataFrame({"raw": range(21), "scale": range(100, 142, 2)})
    keys = {"form_column": None, "new_form": "A", "reference_forms": [], "cut_scores": [120]}
    found, page = run(one, draw=True, scale=scale, output_dir=str(tmp_path / "out"), **keys)
    assert found.startswith("Something needs a look: item bias. 2 items may be biased")
    assert "I001: it is easier for focal" in found and "20 items, taken by 1,500 people" in found
    assert not re.search(r"[Aa]nchor|link|score table|\bgap|conversion|been equated", found)
    assert not re.search("[Cc]alibrat|[Vv]erdict|[Cc]onver", page)
    saved = {path.stem for path in (tmp_path / "out" / "tables").iterdir()}
    assert "dif" in saved and all(len(read_table(tmp_path / "out", name)) for name in saved)
    assert len(read_table(tmp_path / "out", "item_statistics")) == 20
    scores = score_file(tmp_path / "out", one)[0]
    assert scores["Test"].tolist() == (100 + 2 * one.filter(like="I0").sum(axis=1)).tolist()
    assert scores["Test_passes"].notna().tolist() == (scores["Test"] >= 120).tolist()


def test_a_wrong_reported_table_is_found_against_a_bank(run):
    curves = FAIR.pool.curves.take(FAIR.pool.forms["old 1"])
    items = [f"I{k + 1:03}" for k in FAIR.pool.forms["old 1"]]
    bank = pd.DataFrame({"item": items, "form": "old 1", "a": curves.slope, "b": curves.difficulty})
    generous = pd.DataFrame({"raw": range(21), "scale": np.minimum(np.arange(21) + 3, 20)})
    new = people().query("form == 'new'").dropna(axis=1)
    found, _ = run(new, draw=True, bank=bank, operational=generous)
    assert "everybody, the scores that were reported are not" in found and "from the bank" in found
    assert "on average too high" in found


def test_leaked_anchors_are_named(run):
    table = people(replace(FAIR, items=32))
    leaked = (table["form"] == "new") & (np.arange(len(table)) % 3 > 0)
    table.loc[leaked, "I001"] = 1
    found, _ = run(table, draw=True)
    assert "I001 became easier than on form old 1" in found


def test_a_failed_check_leads_and_nothing_confident_stands_beside_it(run):
    table = people()
    reversed_items = [f"I{k:03}" for k in range(1, 21, 2)]
    table.loc[table["form"] == "new", reversed_items] = 1 - table[reversed_items]
    found, _ = run(table)
    assert found.startswith("These data cannot carry the study")
    assert not re.search("mean the same|egligible|been equated|calls for a change|None of", found)


def test_weights_and_schools_reach_the_worked_indices_and_the_findings(run):
    table = people(replace(FAIR, references=2))
    table["weight"] = 1 + 3 * table["I010"].fillna(0)
    table["school"] = np.arange(len(table)) % 90
    keys = {"weight_column": "weight", "cluster_column": "school"}
    found, page = run(table, reference_forms=["old 1", "old 2"], **keys)
    assert re.search(r"by school \(90 in all.*With their weights", found) and "Effective N" in page


@pytest.mark.parametrize(
    "keys",
    [
        {"equating": "tucker"},
        {"model": "rasch", "equating": "observed_score"},
        {"design": "external_anchor", "linking": "haebara"},
        {"design": "random_groups"},
    ],
    ids=lambda keys: " ".join(keys.values()),
)
def test_the_worked_steps_hold_under_other_methods(run, keys):
    found, _ = run(people(replace(FAIR, partial_credit=0.3, method=Method(**keys))), **keys)
    assert str(Method(**keys)) in found and "do not mean the same" not in found


@pytest.mark.parametrize(
    "slip",
    [
        ("(theta - B) / A", "(theta + B) / A"),
        ("A * ability + B", "ability"),
        ("(K - 1) / K *", "K *"),
        ("f_g * d**2", "f_g**2 * d**2"),
        ("w_g * d**2", "d**2"),
        ("f * rmsd**2", "f * rmsd"),
    ],
    ids=lambda slip: slip[0],
)
def test_the_notebook_stops_at_a_slip_in_a_formula(run, slip):
    assert sum(cell.source.count(slip[0]) for cell in CELLS) == 1
    with pytest.raises(AssertionError, match="Not equal to tolerance"):
        run(people(), slip=slip)


def test_with_no_scale_a_second_reference_form_is_scored_in_the_first_ones_points(run, tmp_path):
    table = people(replace(FAIR, references=2))
    table = table.drop(columns=table.columns[table.query("form != 'old 2'").isna().all()][:5])
    run(table, reference_forms=["old 1", "old 2"], groups=[], output_dir=str(tmp_path / "out"))
    means = score_file(tmp_path / "out", table)[0].groupby("form").mean(numeric_only=True)
    assert means["Test_raw"].diff()["old 2"] < -1.5  # a shorter form, for equally able people
    assert means["Test"].diff()["old 2"] == pytest.approx(0, abs=0.5)


def test_a_withheld_table_shows_its_ways_and_scores_nobody(run, tmp_path):
    table, rng = people(replace(FAIR, items=32)), np.random.default_rng(0)
    leaked = (table["form"] == "new") & (rng.random(len(table)) < 0.7)
    table.loc[leaked, ["I001", "I002", "I003", "I004"]] = 1
    found, _ = run(table, output_dir=str(tmp_path / "out"))
    assert "There is no score table." in found and "by the score table" not in found
    assert read_table(tmp_path / "out", "score_table").empty
    assert read_table(tmp_path / "out", "ways")["way"].str.startswith("through").any()
    with pytest.raises(InputError, match="withheld its score table"):
        score_file(tmp_path / "out", table[table["form"] == "new"])
