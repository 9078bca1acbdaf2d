"""The simulated stand-in, read as a user's files would be, against the published tables."""

import numpy as np
import pandas as pd
import pytest

import scorelab
from scorelab import data
from scorelab.data.examples import example_folder
from scorelab.examples import equity_stand_in
from scorelab.shipped import shipped


def published(number):
    return data.published(f"equity_table{number}")


@pytest.fixture(scope="module")
def settings():
    return data.load_study(shipped("data", "studies", "equity_simulated.yml"))


@pytest.fixture(scope="module")
def study(settings):
    return data.read_responses(settings)


def section_scores(study, form, section):
    scores = study.forms[form].scores
    return scores.loc[:, study.items.loc[scores.columns, "section"] == section]


def alpha(scores):
    k = scores.shape[1]
    return k / (k - 1) * (1 - scores.var().sum() / scores.sum(axis=1).var())


def test_sample_sizes_are_those_of_table_1(study):
    folder = example_folder("equity_stand_in")
    for row in published(1).query("section == 'Reading'").itertuples():
        if row.sample == "all":
            assert (folder / f"form_{row.form}.csv").read_bytes().count(b"\n") == 1 + row.n
        else:
            assert study.forms[row.form].scores.shape == (row.n, 200)


def test_reference_scale_scores_are_near_table_1(settings, study):
    scale = data.read_scale(settings, study).set_index(["form", "section", "raw"])["scale"]
    for row in published(1).query("sample == 'analysis' and form != '2014'").itertuples():
        table = scale.sort_index()[row.form.lower(), row.section.lower()]
        assert (table[0], table[100]) == (0, 100) and (np.diff(table) > 0).all()
        reported = section_scores(study, row.form, row.section).sum(axis=1).map(table)
        assert reported.mean() == pytest.approx((row.mean - 5) / 4.9, abs=1.5)
        assert reported.std() == pytest.approx(row.sd / 4.9, abs=1.5)


def test_subgroups_match_table_2(study):
    for row in published(2).itertuples():
        members = study.forms[row.form].background[row.variable] == row.group
        assert 100 * members.mean() == pytest.approx(row.percent, abs=1)
        assert members.sum() > 900


def test_forms_match_table_3(study):
    for row in published(3).itertuples():
        new, old = (section_scores(study, f, row.section) for f in ("2014", row.reference_form))
        common = new.columns.intersection(old.columns)
        v_new, v_old = new[common].sum(axis=1), old[common].sum(axis=1)
        assert len(common) == 20
        assert [
            alpha(new),
            alpha(old),
            v_new.corr(new.sum(axis=1)),
            v_old.corr(old.sum(axis=1)),
        ] == pytest.approx(
            [row.alpha_new, row.alpha_reference, row.r_new, row.r_reference], abs=0.02
        )
        effect = (v_new.mean() - v_old.mean()) / np.sqrt((v_new.var() + v_old.var()) / 2)
        assert effect == pytest.approx(row.effect_size, abs=0.04)


def test_table_4_has_the_same_subgroups_as_table_2():
    keys = ["variable", "group"]
    assert len(published(4).merge(published(2)[keys].drop_duplicates(), on=keys)) == 2 * 17


def test_simulate_gives_the_people_in_the_files_and_a_new_seed_gives_others(study):
    def people(responses, form):
        taken = responses.forms[form]
        rows = taken.background.astype(str).join(taken.scores)
        return set(pd.util.hash_pandas_object(rows, index=False))

    same, other = equity_stand_in.simulate(0), equity_stand_in.simulate(1)
    for form in study.forms:
        assert people(same, form) == people(study, form)
    assert not people(other, "2014") & people(same, "2014")


def test_subgroups_differ_in_ability_but_answer_the_same_items(study):
    scores = section_scores(study, "2014", "Reading")
    truth = equity_stand_in.item_bank().loc[scores.columns]
    years = study.forms["2014"].background["years_of_study"]
    means = []
    for group in ("Fewer than 6", "10 or more"):
        fitted = scorelab.calibrate(scores[years == group]).items
        slope, mean = np.polyfit(fitted["b"], truth["b"], 1)
        assert np.std(slope * fitted["b"] + mean - truth["b"]) < 0.1
        means.append(mean)
    assert 0.5 < means[1] - means[0] < 1
