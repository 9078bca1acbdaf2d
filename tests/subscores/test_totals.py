"""Advice from section totals and their reliabilities, through the notebook."""

import numpy as np
import pandas as pd
import pytest

from scorelab import InputError, data, subscores
from scorelab.subscores.simulation import correlated_traits

GIVEN = {"R": 0.9, "L": 0.85, "W": 0.8}


def totals(rng, correlation=0.6, people=3000):
    """Classical scores with the reliabilities that are given, on three different scales."""
    reliability = np.array([*GIVEN.values()])
    true = correlated_traits(people, 3, correlation, rng) * np.sqrt(reliability)
    scores = true + rng.normal(size=true.shape) * np.sqrt(1 - reliability)
    return pd.DataFrame(scores * [4, 5, 3] + [20, 30, 0], columns=[*GIVEN]).round(2)


def advise(scores, **keys):
    keys = {"responses": scores, "section_scores": GIVEN} | keys
    sample = subscores.read(data.settings_from("subscore_structure", keys))
    return subscores.advise_from_totals(sample)


def test_distinct_sections_from_file_to_report(run, rng, tmp_path):
    scores = totals(rng).assign(l1=["a", "b"] * 1500)
    scores.loc[:9, "W"] = np.nan
    result = run(scores, None, section_scores=GIVEN, groups=["l1"], output_dir=tmp_path)
    assert result.findings.startswith("All 3 sections earn a score of their own. Report R, L and W")
    assert "for lack of a section: 10 more" in result.findings
    assert "scorelab score" not in result.findings
    assert "beside the total" in result.findings and "Keep one total" not in result.findings
    value = pd.read_csv(tmp_path / "tables/added_value_declared.csv")
    sd, r = np.array([4, 5, 3]), np.array([*GIVEN.values()])
    true = np.outer(sd * r**0.5, sd * r**0.5) * np.where(np.eye(3), 1, 0.6)
    expected = true.sum(axis=1) ** 2 / np.diag(true) / (true.sum() + sd**2 @ (1 - r))
    assert value["prmse_total"].tolist() == pytest.approx(expected, abs=0.025)
    assert value["prmse_subscore"].tolist() == pytest.approx(r)
    assert (value["gain_low"] > 0).all() and set(value["data_set"]) == {"pool"}
    for table, frame in result.names["concluded"].tables().items():
        assert all(map(table.column, frame)), table


def test_one_trait_gets_the_total_alone(run, rng):
    result = run(totals(rng, 1), None, section_scores=GIVEN)
    assert result.findings.startswith("No subscore is worth reporting")


def test_totals_and_their_alphas_give_what_the_items_give(make, run):
    test = make([10, 10, 10], 0.7, 1500)
    section = np.repeat([*GIVEN], 10)
    items = pd.DataFrame({"item": test.scores.columns, "section": section})
    expected = run(test.scores, items).table("added_value_declared")
    alphas = dict(zip(GIVEN, expected["reliability"], strict=True))
    value = advise(test.scores.T.groupby(section).sum().T, section_scores=alphas).value
    for column in [
        "prmse_total",
        "prmse_augmented",
        "weight_subscore",
        "weight_total",
        "intercept",
    ]:
        assert value[column].tolist() == pytest.approx(expected[column].tolist(), abs=1e-4), column


def test_whole_weights_give_the_estimates_of_repeated_rows(rng):
    scores, w = totals(rng, people=300), rng.integers(1, 4, 300)
    weighted = advise(scores.assign(wt=w), weight_column="wt").value
    repeated = advise(scores.loc[scores.index.repeat(w)]).value
    assert weighted["gain"].tolist() == pytest.approx(repeated["gain"].tolist())


def test_a_score_that_rests_on_exact_reliabilities_is_named(rng):
    inflated = {name: reliability + 0.05 for name, reliability in GIVEN.items()}
    advice = advise(totals(rng, 0.98), section_scores=inflated)
    assert advice.fragile and "only if no reliability is overstated" in advice.findings()[-1].lead
    assert not advise(totals(rng)).fragile


@pytest.mark.parametrize(
    ("rows", "score", "message"),
    [(1, 999, "999 stands far apart"), (40, -9, "-9 stands far apart"), (30, 0, "zeros: absent")],
)
def test_a_code_for_absence_is_never_read_as_a_score(rng, rows, score, message):
    scores = totals(rng, people=600) + [0, 0, 20]
    clean = advise(scores[rows:]).value
    scores.iloc[:rows, 0] = score
    with pytest.raises(InputError, match=message):
        advise(scores)
    meaning = {"missing_codes": [score]} if score else {"zeros": "absent"}
    assert advise(scores, **meaning).value["gain"].tolist() == pytest.approx(clean["gain"].tolist())


def test_a_floor_is_no_pile_of_absentees(rng):
    scores = totals(rng)
    assert len(advise(scores.assign(W=(scores["W"] + 4).clip(0).round())).value) == 3


def test_the_total_is_no_section_and_a_few_people_are_no_sample(rng):
    scores = totals(rng)
    with pytest.raises(InputError, match="not the total"):
        advise(scores.assign(T=scores.mean(axis=1).round(1)), section_scores=GIVEN | {"T": 0.95})
    with pytest.raises(InputError, match="49 people have every section"):
        advise(scores[:49])


def test_the_augmented_weights_predict_the_true_score_as_well_as_is_stated(rng):
    reliability = np.array([*GIVEN.values()])
    true = correlated_traits(20_000, 3, 0.85, rng) * np.sqrt(reliability) * [4, 5, 3] + 30
    error = rng.normal(size=true.shape) * np.sqrt(1 - reliability) * [4, 5, 3]
    advice = advise(pd.DataFrame(true + error, columns=[*GIVEN]).round(1))
    weights = advice.weights.set_index("cluster")
    scores = weights.pop("intercept").to_numpy() + (true + error) @ weights.to_numpy().T
    prmse = 1 - ((scores - true) ** 2).mean(axis=0) / true.var(axis=0)
    assert prmse == pytest.approx(advice.for_people["prmse_augmented"].to_numpy(), abs=0.005)


@pytest.mark.parametrize("mean", [900, 1100])
def test_a_thousands_separator_is_not_read_as_a_decimal_comma(rng, mean):
    scores = totals(rng)
    typed = (scores["W"] * 40 + mean).map("{:,.0f}".format)
    with pytest.raises(InputError, match="thousands separators|far apart"):
        advise(scores.assign(W=typed))
