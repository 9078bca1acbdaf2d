import json
import re

import pandas as pd
import pytest
import yaml
from papermill.translators import PythonTranslator

from scorelab import InputError, data
from scorelab.data.study_keys import STUDIES, settings_class

BASE = "study: score_equity\nresponses: r.csv\nitems: Q*\nform_column: form\n"
FORMS = "new_form: A\nreference_forms: [B]\n"


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8"):
        (tmp_path / "study.yml").write_text(text, encoding)
        return data.load_study(tmp_path / "study.yml")

    return load


def through_papermill(parameters):
    """The variables that a notebook sees once papermill has injected these parameters."""
    variables = {}
    for key, value in parameters.items():
        exec(f"{key} = {PythonTranslator.translate(value)}", variables)
    return {key: variables[key] for key in parameters}


def test_names_that_yaml_would_retype_match_by_every_route(load, tmp_path, monkeypatch):
    pd.DataFrame(
        {
            "form": ["007", "no", "2014", "2014-05-01", "1.10"] * 2,
            "repeater": ["no"] * 5 + ["on"] * 5,
            "Q1": [0, 1] * 5,
        }
    ).to_csv(tmp_path / "r.csv", index=False)
    text = BASE + (
        "new_form: 007\nreference_forms: [no, 2014, 2014-05-01, 1.10]\ngroups: repeater\n"
        "collapse: {repeater: {1: [no], 2: [on]}}\ncut_scores: {composite: 3}\nanchors: Q1\n"
    )
    typed = load(text)
    assert [typed.new_form, *typed.reference_forms] == ["007", "no", "2014", "2014-05-01", "1.10"]
    dumped = json.loads(json.dumps(typed.model_dump(mode="json")))
    injected = data.settings_from("score_equity", through_papermill(dumped))
    assert injected.model_dump() == typed.model_dump()
    plain = data.settings_from("score_equity", through_papermill(yaml.safe_load(text)))
    monkeypatch.chdir(tmp_path)
    for settings in (typed, injected, plain):
        forms = data.read_responses(settings).forms.values()
        assert [sorted(form.background["repeater"]) for form in forms] == [["1", "2"]] * 5


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (BASE + FORMS + "group: [a]", "unknown key 'group'. Did you mean 'groups'?"),
        (BASE + "new_form: A\nanchors: Q1", "`reference_forms` is missing"),
        (BASE + "new_form: A\nreference_forms: [a]", "'a' is listed twice"),
        ("responses: r.csv", "`study` is missing"),
        ("study: score_equality", "Did you mean 'score_equity'?"),
        ("study: subscore_structure", "`responses` is missing"),
        (BASE + FORMS + "dtm: -1", "`dtm` is '-1': should be greater than 0"),
        (BASE + FORMS + "dtm: .nan", "`dtm` is '.nan'"),
        (BASE + FORMS + "omitted: skip", "should be 'wrong' or 'not_given'"),
        (BASE + FORMS + "collapse: {age: {a: {under: 3}}}", "a band takes `from`, `below`"),
        (BASE + FORMS + "score_columns: {total: t}", "`score_columns: total_max` is missing"),
        (BASE + FORMS + "groups: [total]", "the whole group's name"),
        (BASE + FORMS + "items: R*", "line 7 repeats the key 'items'"),
        (BASE + "\tgroups: [a]", "line 5 is not valid YAML"),
        ("", "holds no `key: value` lines"),
        (BASE + "title: !!python/object/apply:os.getcwd []", "line 5 has the tag"),
        ("a: " + "[" * 100_000, "over 10 levels, the limit"),
        ("a: &a [*a]", "over 10 levels, the limit"),
        (
            "a0: &a0 x\n" + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i},' * 99}]\n" for i in range(9)),
            "over 50,000 values, the limit",
        ),
        ("#" * 300_000, "over 262,144 bytes, the limit"),
    ],
    ids=lambda value: value[-30:],
)
def test_refusals(load, text, expected):
    with pytest.raises(InputError) as caught:
        load(text)
    assert expected in str(caught.value)
    assert all(problem.startswith("study.yml: ") for problem in caught.value.problems)


def test_all_faulty_keys_are_named_together(load):
    with pytest.raises(InputError) as caught:
        load(BASE + "new_form: A\nanchors: Q1\nsead: 1\ndtm: half\nmissing_background: lose")
    assert len(caught.value.problems) == 4


def test_text_stays_text_in_the_kernel(load):
    title = '"); raise SystemExit(" {0} \\'
    settings = load(BASE + FORMS + yaml.safe_dump({"title": title}))
    assert through_papermill(settings.model_dump(mode="json"))["title"] == title


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_encodings_and_pasted_spaces(load, encoding):
    assert load(BASE + FORMS + "title:\u00a0Été", encoding).title == "Été"


def test_the_papers_values_apply_only_to_its_stand_in():
    stand_in = data.settings_from("score_equity", {"responses": None, "dtm": 2})
    assert stand_in.simulated
    assert (stand_in.dtm, stand_in.missing_background) == (2, "drop")
    assert stand_in.groups
    own = data.settings_from("score_equity", yaml.safe_load(BASE + FORMS))
    assert (own.collapse, own.scale, own.groups, own.missing_background) == ({}, None, [], "keep")
    assert not own.simulated


def test_every_key_is_documented(request):
    page = (request.config.rootpath / "docs" / "study-file.md").read_text("utf-8")
    keys = {key for model in map(settings_class, STUDIES) for key in model.model_fields}
    assert keys <= set(re.findall(r"`(\w+)`", page))
