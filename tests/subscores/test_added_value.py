import numpy as np
import pandas as pd
import pytest

from scorelab import InputError, subscores
from scorelab.subscores.simulation import correlated_traits, deal_forms, simulate


def moments(case):
    return subscores.score_moments(case.data, case.folds, case.partition)


def alpha(parts):
    k = parts.shape[1]
    return k / (k - 1) * (1 - parts.var().sum() / parts.sum(axis=1).var())


def r2(first, second):
    return np.corrcoef(first, second)[0, 1] ** 2


def test_one_form_gives_alpha_and_the_correlations_of_sums(make, prepare):
    test = make(points=2)
    matrix = subscores.subscore_correlations(moments(prepare(test.scores, test.items)))
    first, second = test.scores.iloc[:, :10], test.scores.iloc[:, 10:20]
    raw = first.sum(axis=1).corr(second.sum(axis=1))
    assert matrix.iloc[0, 1] == pytest.approx(raw, abs=1e-6)
    assert matrix.iloc[1, 0] == pytest.approx(raw / np.sqrt(alpha(first) * alpha(second)), abs=1e-6)


def test_a_passage_counts_as_one_item(make, prepare):
    test = make([12, 4, 1], passages=[4] * 4)
    value = subscores.added_value(moments(prepare(test.scores, test.items)))
    passages = test.scores.T.groupby(test.items["passage"]).sum().T
    assert value["reliability"][0] == pytest.approx(alpha(passages.iloc[:, :3]), abs=1e-6)
    assert value["reliability"][1:].isna().all()
    assert not value["adds_value"][1:].any()


def test_prmse_matches_the_true_values(make, prepare):
    test = make([20, 10, 15], 0.7, 20_000)
    case = prepare(test.scores, test.items)
    value = subscores.added_value(moments(case))
    augmented = subscores.augment(test.scores, case.partition, value)
    for k, row in value.iterrows():
        true, own = test.true_subscores[:, k], test.scores.loc[:, case.partition.codes == k]
        assert row["prmse_subscore"] == pytest.approx(r2(true, own.sum(axis=1)), abs=0.02)
        assert row["prmse_total"] == pytest.approx(r2(true, test.scores.sum(axis=1)), abs=0.02)
        assert row["prmse_augmented"] == pytest.approx(r2(true, augmented.iloc[:, k]), abs=0.02)
        assert np.polyfit(augmented.iloc[:, k], true, 1)[0] == pytest.approx(1, abs=0.03)


def test_the_interval_reaches_the_truth_where_alpha_falls_short(make, prepare, monkeypatch):
    monkeypatch.setattr("scorelab.subscores.simulation.SLOPE_SPREAD", 0.8)
    test = make([8, 8], 0.7, 30_000, difficulty_sd=0.3)
    row = subscores.added_value(moments(prepare(test.scores, test.items))).iloc[0]
    true = test.true_subscores[:, 0]
    own, total = (r2(true, test.scores.iloc[:, :end].sum(axis=1)) for end in (8, 16))
    assert row["gain"] < own - total - 0.01
    assert row["gain_high"] == pytest.approx(own - total, abs=0.004)


def test_a_pool_is_judged_at_the_length_that_a_person_takes(make, prepare, rng):
    test = make([24, 24], 0.6, 12_000)
    value = subscores.added_value(
        moments(prepare(deal_forms(test.scores, 1 / 3, rng, 60), test.items))
    )
    whole = alpha(test.scores.iloc[:, :24])
    assert value["items_taken"][0] == pytest.approx(8, abs=0.5)
    assert value["reliability"][0] == pytest.approx(whole / (3 - 2 * whole), abs=0.025)


def test_the_extra_items_named_are_about_enough(rng, prepare, monkeypatch):
    monkeypatch.setattr("scorelab.subscores.simulation.SLOPE_SPREAD", 0)
    test = simulate(correlated_traits(30_000, 2, 0.8, rng), [30, 40], rng, difficulty_sd=0)

    def value(length):
        case = prepare(test.scores.iloc[:, : 30 + length], test.items)
        return subscores.added_value(moments(case)).iloc[1]

    needed = 5 + value(5)["more_items"]
    assert not value(needed - 2)["adds_value"]
    assert value(needed + 2)["adds_value"]


def test_omega_and_the_totals_reliability_stand_beside_alpha(make, prepare, monkeypatch):
    monkeypatch.setattr("scorelab.subscores.simulation.SLOPE_SPREAD", 0.8)
    test = make([8, 8], 0.7, 20_000, difficulty_sd=0.3)
    row = subscores.added_value(moments(prepare(test.scores, test.items))).iloc[0]
    true = r2(test.true_subscores[:, 0], test.scores.iloc[:, :8].sum(axis=1))
    assert row["reliability"] < row["omega"] - 0.01
    assert row["omega"] == pytest.approx(true, abs=0.012)
    total = r2(test.true_subscores.sum(axis=1), test.scores.sum(axis=1))
    assert row["reliability_total"] == pytest.approx(total, abs=0.025)


def test_an_augmented_score_does_not_depend_on_who_else_is_there(make, prepare):
    test = make(people=500)
    case = prepare(test.scores, test.items)
    value = subscores.added_value(moments(case))
    everyone = subscores.augment(test.scores, case.partition, value)
    alone = subscores.augment(test.scores[:1], case.partition, value)
    assert alone.to_numpy() == pytest.approx(everyone[:1].to_numpy())
    assert everyone.iloc[:, 0].mean() == pytest.approx(test.scores.iloc[:, :10].sum(axis=1).mean())
    with pytest.raises(InputError, match="no column for"):
        subscores.augment(test.scores.iloc[:, 1:], case.partition, value)


def test_a_section_that_shares_tasks_has_the_textbook_alpha_and_prmse(make):
    scores = make(points=4).scores.iloc[:, :22]
    parts = {"A": scores.columns[:10], "B": scores.columns[10:20], "C": ["Q1", "Q11", "Q21", "Q22"]}
    items = pd.concat(pd.DataFrame({"section": name}, own) for name, own in parts.items())
    data = subscores.data_set(scores, items)
    (sections,) = subscores.declared_partitions(data.items)
    found = subscores.score_moments(data, subscores.fold_sums(data), sections)
    total = scores.sum(axis=1)
    for row in subscores.added_value(found).itertuples():
        own = scores[parts[row.cluster]]
        reliability, variance = alpha(own), own.sum(axis=1).var()
        with_total = own.sum(axis=1).cov(total) - (1 - reliability) * variance
        assert row.reliability == pytest.approx(reliability, abs=1e-5)
        expected = with_total**2 / (reliability * variance * total.var())
        assert row.prmse_total == pytest.approx(expected, abs=1e-5)
