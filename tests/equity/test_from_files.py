"""Score equity studies from a user's files, through the library, papermill and the command."""

import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
from joblib import parallel_config

from scorelab import InputError, data, equity
from scorelab.cli import main
from scorelab.equity import power
from scorelab.equity.analysis.conversions import convert
from scorelab.reporting import read_table
from scorelab.run import batch
from scorelab.shipped import shipped

KEYS = {"study": "score_equity", "form_column": "form", "new_form": "new"}
KEYS |= {"reference_forms": ["old 1"], "groups": ["group"]}
SMALL = power.Scenario(focal=1000, total=2500, items=24)


def as_file(scenario, seed=0):
    forms = power.sample(scenario, seed).forms
    tables = {name: form.scores.join(form.background) for name, form in forms.items()}
    return pd.concat(tables, names=["form"]).reset_index(level=0).reset_index(drop=True)


def write(folder, name, table, **keys):
    table.to_csv(folder / f"{name}.csv", index=False)
    keys = KEYS | {"responses": f"{name}.csv", "items": "I*"} | keys
    (folder / f"{name}.yml").write_text(json.dumps(keys))
    return folder / f"{name}.yml"


def verdicts(table, **keys):
    settings = data.settings_from("score_equity", KEYS | {"responses": table, "items": "I*"} | keys)
    design = equity.plan(data.read_responses(settings), settings)
    return equity.verdicts(equity.sampling_errors(convert(design)))


@pytest.mark.parametrize("equating", ["true_score", "frequency_estimation"])
def test_shuffling_rows_and_columns_changes_no_number(equating):
    table = as_file(SMALL)
    shuffled = table.sample(frac=1, random_state=1).sample(frac=1, axis=1, random_state=2)
    pd.testing.assert_frame_equal(
        verdicts(shuffled, equating=equating), verdicts(table, equating=equating), check_exact=True
    )


@pytest.mark.parametrize("equating", ["chained_equipercentile", "tucker"])
def test_total_and_anchor_scores_alone_give_the_same_indices(equating):
    table = as_file(SMALL)
    items = table.filter(like="I0")
    sums = table[["form", "group"]].assign(
        raw=items.sum(axis=1), common=items.iloc[:, :6].sum(axis=1)
    )
    columns = {"total": "raw", "anchor": "common", "total_max": 24, "anchor_max": 6}
    alone = verdicts(sums, items=None, score_columns=columns, equating=equating)
    expected = verdicts(table, equating=equating)
    assert alone["resd"].tolist() == pytest.approx(expected["resd"].tolist())
    assert alone["mean_diff_se"].tolist() == pytest.approx(
        expected["mean_diff_se"].tolist(), rel=0.25
    )


def test_a_fault_in_the_method_is_refused_before_any_data_are_read(tmp_path):
    keys = KEYS | {"responses": "none.csv", "items": "I*"}
    with pytest.raises(InputError, match="'4pl' is unknown"):
        data.settings_from("score_equity", keys | {"model": "4pl"})
    with pytest.raises(InputError, match="`replication`: unknown key 'desing'"):
        data.settings_from("score_equity", keys | {"replication": {"desing": "single_group"}})


def test_plain_papermill_gives_the_commands_numbers_without_groups(tmp_path):
    study = write(tmp_path, "a", as_file(SMALL), groups=[])
    assert main(["run", str(study), "--out", str(tmp_path / "command")]) == 0
    notebook = shipped("notebooks", "score_equity.ipynb")
    command = [sys.executable, "-m", "papermill", notebook, "out.ipynb", "-f", "a.yml"]
    subprocess.run(
        [*command, "-p", "output_dir", "plain"], cwd=tmp_path, check=True, capture_output=True
    )
    ours, theirs = (read_table(tmp_path / name, "conversions") for name in ("command", "plain"))
    pd.testing.assert_frame_equal(ours, theirs)
    assert set(ours["group"]) == {"Total"}
    page = (tmp_path / "command/report.html").read_text(encoding="utf-8")
    assert "No subgroups were named" in page and 'class="stderr"' not in page


def test_a_batch_on_a_dask_cluster_diagnoses_and_pools(tmp_path, distributed):
    leaks = [power.planted(replace(SMALL, test_seed=k), 2) for k in range(4)]
    tables = [as_file(leak, seed) for seed, leak in enumerate(leaks)]
    studies = [write(tmp_path, f"year{k}", table) for k, table in enumerate(tables)]
    local = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with distributed.Client(**local), parallel_config("dask"):
        assert batch.run(studies, tmp_path / "out") == 0

    found = read_table(tmp_path / "out/year0", "indices")
    assert found["resd"].tolist() == pytest.approx(verdicts(tables[0])["resd"].tolist(), abs=1e-5)
    assert read_table(tmp_path / "out/year0", "diagnosis_items")["anchor"][0]
    assert 'class="stderr"' not in Path(tmp_path / "out/year0/report.html").read_text("utf-8")
    pooled = read_table(tmp_path / "out/across-administrations", "pooled").set_index("group")
    assert pooled.loc["focal", "systematic"]
    assert pooled.loc["focal", "pooled"] == pytest.approx(2, abs=0.4)
    assert "“focal” (group) on Test" in (tmp_path / "out/index.html").read_text(encoding="utf-8")


def test_missing_an_external_anchor_is_an_absence():
    table, anchor = as_file(SMALL), [f"I00{k}" for k in range(1, 7)]
    expected = verdicts(table.drop(index=range(120)), design="external_anchor")
    table.loc[:59, anchor] = None
    table.loc[60:119, table.filter(like="I0").columns.drop(anchor)] = None
    pd.testing.assert_frame_equal(verdicts(table, design="external_anchor"), expected)


def test_files_of_scores_alone_may_hold_forms_of_different_lengths():
    table = as_file(SMALL).drop(columns=["I023", "I024"])
    items = table.filter(like="I0")
    sums = table[["form", "group"]].assign(raw=items.sum(axis=1), v=items.iloc[:, :6].sum(axis=1))
    columns = {
        "total": "raw",
        "anchor": "v",
        "total_max": {"new": 22, "Old 1": 24},
        "anchor_max": 6,
    }
    keys = {"equating": "chained_equipercentile"}
    alone = verdicts(sums, items=None, score_columns=columns, **keys)
    assert alone["resd"].tolist() == pytest.approx(verdicts(table, **keys)["resd"].tolist())
    with pytest.raises(InputError, match="above total_max, 20"):
        verdicts(
            sums,
            items=None,
            score_columns=columns | {"total_max": {"new": 20, "old 1": 24}},
            **keys,
        )


def test_a_pass_mark_that_rounded_marks_just_miss_is_asked_about():
    table = as_file(replace(SMALL, items=12))
    table[table.filter(like="I0").columns] *= 0.83  # a twelfth of 10, as Moodle exports it

    def planned(cut):
        keys = KEYS | {"responses": table, "items": "I*", "cut_scores": cut}
        settings = data.settings_from("score_equity", keys)
        return equity.plan(data.read_responses(settings), settings).cut_scores["Test"]

    with pytest.raises(InputError, match="5 is just above 4.98, the sum of 6 marks"):
        planned(5)
    assert planned([4.98, 5.5, 9.96]) == (4.98, 5.5, 9.96)
