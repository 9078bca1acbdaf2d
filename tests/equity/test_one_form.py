"""The study file of a programme that has one form."""

import pandas as pd
import pytest

from scorelab import InputError, data, equity
from scorelab.equity import power


def settings(**keys):
    return data.settings_from("score_equity", {"responses": "r.csv", "items": "I*"} | keys)


def test_a_form_needs_a_name_only_if_the_responses_can_hold_several():
    assert settings().new_form == "A"
    assert settings(responses={"2026": "r.csv"}).new_form == "2026"
    for keys in {"form_column": "form"}, {"responses": {"A": "a.csv", "B": "b.csv"}}:
        with pytest.raises(InputError, match="`new_form` is missing"):
            settings(**keys)


@pytest.mark.parametrize("key", ["bank", "operational", "anchors"])
def test_a_key_of_equating_asks_for_reference_forms(key):
    with pytest.raises(InputError, match=f"`reference_forms` is missing.*remove `{key}`"):
        settings(**{key: "x.csv"})


def test_init_drafts_it_for_one_form_with_groups(tmp_path):
    form = power.sample(power.Scenario(focal=200, total=500, items=12), seed=0).forms["new"]
    form.scores.join(form.background).to_csv(tmp_path / "r.csv", index=False)
    study = data.load_study(data.draft(tmp_path / "r.csv", tmp_path).study_file)
    design = equity.plan(data.read_responses(study), study)
    assert not design.reference_forms and len(equity.dif(design)) == 12


def test_limits_of_equating_do_not_stop_it():
    scores = pd.DataFrame({"I1": [0, 20, 35, 40] * 5, "I2": [1, 15, 30, 38] * 5})
    items = pd.DataFrame({"item": ["I1", "I2"], "max_score": 40})
    study = settings(responses=scores, items=items)
    assert equity.plan(data.read_responses(study), study).forms == ("A",)
