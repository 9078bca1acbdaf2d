"""Candidates scored by an equity study's table."""

import json

import numpy as np
import pandas as pd
import pytest

from scorelab import InputError, data, equity, irt
from scorelab.cli import main
from scorelab.equity.analysis.conversions import convert
from scorelab.equity.scoring import scoring_model
from scorelab.run.scores import score_file

FORMS = {"new": range(4, 16), "old": range(10)}  # of each section's 16 items
KEYS = {"responses": "all.csv", "items": "items.csv", "form_column": "form", "id_column": "id"}
KEYS |= {"study": "score_equity", "new_form": "new", "reference_forms": ["old"]}
SCALE = pd.DataFrame({"raw": range(11), "scale": [10, 12, 15, 17, 20, 22, 24, 27, 30, 34, 40]})


def people():
    rng, forms = np.random.default_rng(0), []
    items = irt.Curves.dichotomous(1.4, np.tile([-1, 0.5, 0, 1], 4))
    for form, places in FORMS.items():
        ability = rng.normal(size=400)
        sections = [
            pd.DataFrame(items.take(places).draw(ability, rng), columns=places).add_prefix(letter)
            for letter in "LR"
        ]
        forms.append(pd.concat(sections, axis=1).assign(form=form))
    table = pd.concat(forms).sample(frac=1, random_state=0).reset_index(drop=True)
    return table.assign(id=[f"{k:04}" for k in table.index])


@pytest.fixture
def study(tmp_path):
    """Save a study's model in `tmp_path`, and return its score table."""

    def make(table=None, withheld=(), key=None, **keys):
        (people() if table is None else table).to_csv(tmp_path / "all.csv", index=False)
        names = pd.Series([f"{letter}{k}" for letter in "LR" for k in range(16)])
        items = pd.DataFrame({"item": names, "section": names.str[0], "key": key})
        items.to_csv(tmp_path / "items.csv", index=False)
        SCALE.to_csv(tmp_path / "scale.csv", index=False)
        (tmp_path / "study.yml").write_text(json.dumps(KEYS | keys))
        settings = data.load_study(tmp_path / "study.yml")
        responses = data.read_responses(settings)
        design = equity.plan(responses, settings, data.read_scale(settings, responses))
        delivered = equity.score_table(equity.sampling_errors(conversions := convert(design)))
        model = scoring_model(conversions, delivered[~delivered["section"].isin(withheld)])
        (tmp_path / "scoring_model.json").write_text(json.dumps(model))
        return delivered

    return make


def test_each_form_reports_by_its_own_table_and_sections_add_up(study, tmp_path):
    cuts = {"L": 20, "Composite": [40, 60]}
    table = study(scale="scale.csv", composite=True, cut_scores=cuts).set_index(["section", "raw"])
    command = ["score", str(tmp_path), str(tmp_path / "all.csv"), "--out", str(tmp_path / "s.csv")]
    assert main(command) == main(command) == 0  # and it may replace its own file
    scores, given = pd.read_csv(tmp_path / "s.csv", dtype={"id": str}), people()
    assert list(scores) == [
        *("id", "form", "L", "L_raw", "L_passes", "R", "R_raw"),
        *("Composite", "Composite_raw", "Composite_passes"),
    ]
    assert scores[["id", "form"]].to_numpy().tolist() == given[["id", "form"]].to_numpy().tolist()
    for name in "LR":
        raw = given.filter(like=name).sum(axis=1)
        equated, own = raw.map(table.loc[name, "reported"]), raw.map(SCALE["scale"])
        assert scores[f"{name}_raw"].tolist() == raw.tolist()
        assert scores[name].tolist() == equated.where(given["form"] == "new", own).tolist()
    total = scores["L"] + scores["R"]
    assert scores["Composite"].tolist() == total.tolist()
    expected = np.select([total >= 60, total >= 40], [60, 40], 0)
    assert scores["Composite_passes"].fillna(0).tolist() == expected.tolist()


def test_nobody_gets_a_score_on_what_they_were_not_given(study, tmp_path):
    study(composite=True, cut_scores=1, not_given_codes=[8])
    file = people().query("form == 'new'").head(3).reset_index(drop=True)
    file.loc[0, file.filter(like="L").columns] = np.nan
    file.loc[1, "R9"] = 8
    scores, log = score_file(tmp_path, file)
    blank = scores[["L", "R", "Composite", "Composite_passes"]].isna().to_numpy().tolist()
    assert blank == [[True, False, True, True], [False, True, True, True], [False] * 4]
    said = " ".join(log["step"])
    assert "No score on 'L': absent" in said and "No score on 'R': not given all" in said


def test_a_withheld_table_gives_raw_scores_alone_or_a_refusal(study, tmp_path):
    new, old = (rows for _, rows in people().groupby("form"))
    study(withheld=["L"])
    scores, log = score_file(tmp_path, new)
    assert scores["L"].isna().all() and scores[["L_raw", "R"]].notna().all(axis=None)
    assert log.set_index("step").at["No score on 'L': its score table was withheld", "count"] == 400
    study(withheld=["L", "R"])
    with pytest.raises(InputError, match="withheld its score table"):
        score_file(tmp_path, new)
    scores = score_file(tmp_path, old)[0]
    assert scores["L"].tolist() == scores["L_raw"].tolist()


def test_keys_come_from_the_study_file_alone(study, tmp_path):
    given = people()
    items = given.columns.drop(["id", "form"])
    chosen = given.assign(**given[items].replace({1: "Zq", 0: "B"}))
    study(chosen, key="Zq")
    assert "Zq" not in (tmp_path / "scoring_model.json").read_text()
    with pytest.raises(InputError, match="--study"):
        score_file(tmp_path, chosen)
    scores = score_file(tmp_path, chosen, study=tmp_path / "study.yml")[0]
    assert scores["R_raw"].tolist() == given.filter(like="R").sum(axis=1).tolist()


def test_external_anchors_earn_nothing_and_half_points_stay_halves(study, tmp_path):
    given = people()
    halved = given.assign(L15=given["L15"] / 2)
    table = study(halved, design="external_anchor").query("section == 'L'").set_index("raw")
    new = halved.query("form == 'new'")
    scores, raw = score_file(tmp_path, new)[0], new[[f"L{k}" for k in range(10, 16)]].sum(axis=1)
    assert scores["L_raw"].tolist() == raw.tolist()
    assert scores["L"].tolist() == raw.map(table["reported"]).tolist()


def test_a_folder_with_no_model_is_to_be_run_again(study, tmp_path):
    study()
    (tmp_path / "scoring_model.json").unlink()
    with pytest.raises(InputError, match="run that study again"):
        score_file(tmp_path, people().query("form == 'new'"))
