import json

import numpy as np
import pandas as pd
import pytest

from scorelab import InputError, data, subscores
from scorelab.data.candidates import MODEL_FILE
from scorelab.psychometrics import checks
from scorelab.run import scores as run_scores
from scorelab.subscores import scoring
from scorelab.subscores.simulation import correlated_traits, simulate

# The first format of saved models, which every later release must open.
VERSION_1 = "scoring_model_v1.json"


def score_file(folder, responses):
    return run_scores.score_file(folder, responses, study=folder / "study.yml")[0]


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Two forms, with keyed items in Reading and ratings from 1, one reversed, in Writing."""
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("study")
    abilities = correlated_traits(1500, 2, 0.5, rng)
    reading = simulate(abilities[:, :1], [14], rng, passages=[4, 4]).scores
    writing = simulate(abilities[:, 1:], [8], rng, points=3).scores.add_prefix("W").astype(int) + 1
    writing["WQ1"] = 5 - writing["WQ1"]
    table = reading.map({0: "B", 1: "A"}.get).join(writing.astype(str))
    table.insert(0, "id", [f"{n:05}" for n in range(1500)])
    table.insert(1, "form", ["X", "Y"] * 750)
    table.loc[table["form"] == "Y", "Q14"] = ""
    items = pd.DataFrame({"item": table.columns[2:], "section": ["Reading"] * 14 + ["Writing"] * 8})
    items["key"] = ["A"] * 14 + [""] * 8
    items["passage"] = ["P"] * 4 + ["Q"] * 4 + [""] * 14
    items["reverse"] = items["item"] == "WQ1"
    table.to_csv(folder / "people.csv", index=False)
    items.to_csv(folder / "items.csv", index=False)
    (folder / "study.yml").write_text(
        "{study: subscore_structure, responses: people.csv, items: items.csv, form_column: form, "
        "id_column: id}"
    )
    responses = checks.screen(data.read_responses(data.load_study(folder / "study.yml")))
    advice = subscores.advise(subscores.fold_sums(subscores.choose_data_sets(responses)["pool"]))
    (folder / MODEL_FILE).write_text(scoring.model_text(advice, responses))
    return folder, table, abilities, advice, responses


def test_everybody_is_scored_in_order_on_the_true_scale(study):
    folder, table, abilities, *_ = study
    scores = score_file(folder, folder / "people.csv")
    assert list(scores) == [
        *("id", "form", "Reading", "Reading_se", "Writing", "Writing_se"),
        *("Reading_raw", "Writing_raw", "total"),
    ]
    assert list(scores["id"]) == list(table["id"])
    z = (scores[["Reading", "Writing"]].to_numpy() - abilities) / scores.filter(
        like="_se"
    ).to_numpy()
    assert z.mean(axis=0) == pytest.approx(0, abs=0.1) and z.std(axis=0) == pytest.approx(
        1, abs=0.07
    )


def test_one_row_alone_gets_the_same_score(study):
    folder, table, *_ = study
    everyone = score_file(folder, table)
    for row in (0, 1):
        alone = score_file(folder, table.iloc[[row], ::-1])
        assert alone.iloc[0, 2:].to_numpy() == pytest.approx(everyone.iloc[row, 2:].to_numpy())


def test_somebody_who_missed_a_section_has_no_score_on_it(study):
    folder, table, *_ = study
    absent = table[:2].copy()
    absent.iloc[0, 16:], absent.iloc[1, 2:] = "", ""
    scores = score_file(folder, absent)
    assert list(scores.columns[scores.iloc[0].isna()]) == ["Writing", "Writing_se", "Writing_raw"]
    assert scores.iloc[1, 2:].isna().all()


def test_raw_scores_are_the_points_and_equal_answers_get_equal_scores(study):
    folder, table, *_ = study
    alike = table[:200].copy()
    alike.iloc[:, 16:] = ["1", *"2222222"]  # The first is reversed, and all count from 1.
    scores = score_file(folder, alike)
    assert scores["Writing"].nunique() == 1 and set(scores["Writing_raw"]) == {3 + 7}
    assert list(scores["Reading_raw"]) == list((alike.iloc[:, 2:16] == "A").sum(axis=1))
    assert list(scores["total"]) == list(scores["Reading_raw"] + 10)
    assert scores["Reading"].std() > 0.5


def rescored(study, tmp_path, change, source=None):
    saved = json.loads((study[0] / MODEL_FILE).read_text())
    change(saved)
    (tmp_path / MODEL_FILE).write_text(json.dumps(saved))
    return run_scores.score_file(tmp_path, study[1][:50], source, study=study[0] / "study.yml")[0]


def test_only_an_augmented_subscore_borrows(study, tmp_path):
    own = score_file(study[0], study[1][:50])
    mixed = rescored(
        study, tmp_path, lambda s: s["splits"]["section"].update(augmented=["Reading"])
    )
    assert mixed["Writing"].equals(own["Writing"])
    assert mixed["Reading_se"].mean() < own["Reading_se"].mean()


def test_a_study_that_advises_no_subscore_writes_the_total(study, tmp_path):
    scores = rescored(study, tmp_path, lambda saved: saved.update(source=None, chosen=[]))
    assert scores.equals(score_file(study[0], study[1][:50])[["id", "form", "total"]])


def test_the_saved_model_names_no_person_and_no_path(study):
    text = (study[0] / MODEL_FILE).read_text()
    assert '"00001"' not in text and "people.csv" not in text and len(text) < 12_000


def test_keys_come_from_the_study_file_or_from_a_model_of_version_1(study, tmp_path):
    folder, table = study[0], study[1][:40]
    saved = json.loads((folder / MODEL_FILE).read_text())
    assert {item["key"] for item in saved["layout"]["items"]} == {None}
    with pytest.raises(InputError, match="--study"):
        run_scores.score_file(folder, table)
    for item in saved["layout"]["items"][:14]:
        item["key"] = "A"
    del saved["layout"]["keyed"], saved["layout"]["marks"]
    for item in saved["splits"]["section"]["items"]:
        (item["skill"],) = item.pop("loadings")
    saved["splits"]["section"]["subscores"] = ["Reading", "Writing"]
    (tmp_path / MODEL_FILE).write_text(json.dumps(saved | {"version": 1}))
    raw = ["Reading_raw", "Writing_raw", "total"]
    assert run_scores.score_file(tmp_path, table)[0][raw].equals(score_file(folder, table)[raw])


def test_a_model_of_version_1_still_opens_and_scores(request):
    person = pd.DataFrame({"a": [1, 0], "b": [2, 0], "c": [0, 1], "d": [1, 1]})
    scores, _ = run_scores.score_file(request.path.with_name("reference") / VERSION_1, person)
    assert list(scores["row"]) == ["1", "2"]
    integrated = np.array([[0.699, 0.768, 0.144, 0.753], [-0.534, 0.757, 0.302, 0.753]])
    assert scores.iloc[:, 1:5].to_numpy() == pytest.approx(integrated, abs=0.003)
    assert scores.iloc[:, 5:].to_numpy().tolist() == [[3, 1, 4], [0, 2, 2]]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x: x.drop(columns="Q3"), "Q3"),
        (lambda x: x.assign(form="Z"), "no form"),
        (lambda x: x.assign(WQ2="9"), "WQ2"),
    ],
)
def test_a_file_unlike_the_studys_is_refused(study, change, message):
    with pytest.raises(InputError, match=message):
        score_file(study[0], change(study[1][:5]))


@pytest.mark.parametrize(
    ("change", "source", "message"),
    [
        ({}, "type", "the study has no .type"),
        ({"withheld": "failed check: wrong keys"}, "section", "wrong keys"),
        ({"version": 99}, None, "later scorelab"),
        ({"splits": {"section": {}}}, None, "damaged"),
        (None, None, "has no scoring_model.json"),
    ],
)
def test_a_model_that_cannot_score_says_why(study, tmp_path, change, source, message):
    if change is not None:
        saved = json.loads((study[0] / MODEL_FILE).read_text()) | change
        (tmp_path / MODEL_FILE).write_text(json.dumps(saved))
    with pytest.raises(InputError, match=message):
        run_scores.score_file(tmp_path, study[1][:5], source, study=study[0] / "study.yml")


def saved_model(scores, **keys):
    items = pd.DataFrame(
        {"item": scores.filter(like="Q").columns, "section": [*"A" * 12, *"B" * 12]}
    )
    keys |= {"responses": scores, "items": items}
    responses = subscores.read(data.settings_from("subscore_structure", keys))
    advice = subscores.advise(subscores.fold_sums(subscores.choose_data_sets(responses).pool))
    return json.loads(scoring.model_text(advice, responses))


def test_items_that_a_group_was_never_given_count_for_nobody():
    rng = np.random.default_rng(0)
    abilities = correlated_traits(2000, 2, 0.5, rng)
    scores = simulate(abilities, [12, 12], rng).scores.assign(mode=["paper", "screen"] * 1000)
    scores.loc[::2, ["Q3", "Q4", "Q5"]] = 0
    model = saved_model(scores, groups=["mode"])
    scored = scoring.score(model, data.read_candidates(model["layout"], scores), "section")
    assert scored["A_raw"].max() == 9
    assert (scored["A"] - abilities[:, 0])[::2].mean() == pytest.approx(0, abs=0.06)


def test_after_a_time_limit_the_meaning_of_candidates_blanks_is_asked():
    rng = np.random.default_rng(0)
    scores = simulate(correlated_traits(1500, 2, 0.5, rng), [12, 12], rng).scores
    scores.iloc[:60, -4:] = np.nan
    with pytest.raises(InputError, match="found a time limit"):
        data.read_candidates(saved_model(scores)["layout"], scores)
    assert len(data.read_candidates(saved_model(scores)["layout"], scores[60:]).people) == 1440
    layout = saved_model(scores, omitted="wrong")["layout"]
    assert data.read_candidates(layout, scores).scores["all"].iloc[0, -1] == 0
