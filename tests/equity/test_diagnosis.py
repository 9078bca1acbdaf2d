from dataclasses import replace

import pytest

from scorelab import equity
from scorelab.equity import power
from scorelab.equity.design.structure import Subgroup
from scorelab.equity.power.scenarios import FOCAL
from scorelab.equity.settings import Method

ONE_ANCHOR = power.Scenario(focal=12_000, total=32_000, items=40, references=2, drifting=1)


@pytest.fixture
def drifted(regroup):
    """Anchor I001, which links to 'old 1', turned hard for one of three groups: RESD about 0.2."""
    sample, fair = (power.sample(replace(ONE_ANCHOR, drift=drift), seed=1) for drift in (-3, 0))
    sample.forms["new"].scores["I011"] = fair.forms["new"].scores["I011"]
    return regroup(sample, lambda _, old: old.where(old.index < 22_000, "third"))


@pytest.mark.parametrize("equating", ["true_score", "chained_linear"])
def test_a_drifted_anchor_is_traced(drifted, analyse, equating):
    errors = analyse(drifted, equating=equating, dtm=0.1, anchor_screening=False)
    verdicts = equity.verdicts(errors)
    assert verdicts.loc[0, "verdict"] == "matters" and verdicts.loc[0, "mean_diff"] < 0
    flags = equity.flagged(errors.conversions.design, verdicts)
    assert flags[0] == ("Test", FOCAL)
    found = equity.diagnose(errors, [flags[0], ("Test", Subgroup("group", "third"))])
    assert found.items.loc[0, "item"] == found.anchors.loc[0, "left_out"] == "I001"
    # Out of the link but still in the score, the hard item now raises the group's conversion.
    assert found.anchors.loc[0, "mean_diff"] == pytest.approx(0.34 * 5 / 8, abs=0.1)
    assert set(found.siblings["likely_source"]) == {"focal"}
    assert found.links.loc[0, "p_links_agree"] < 0.001
    ability = equity.ability_alone(errors, flags[:1])
    assert not ability.loc[0, "explained"]


def test_dif_on_both_forms_is_seen_but_does_not_rank_first(drifted, analyse):
    for name in "new", "old 1":
        drifted.forms[name].scores.loc[:5999, "I005"] = 0
    items = equity.diagnose(analyse(drifted), [("Test", FOCAL)]).items.set_index("item")
    assert items.index[0] == "I001"
    assert items.loc["I005", ["dif_new", "dif_reference"]].max() < -0.1


def test_guessing_explains_a_flag_on_a_fair_test(analyse):
    """A Rasch analysis of 3PL answers, with a much weaker subgroup and a much easier anchor."""
    fair = power.Scenario(focal=8000, total=24_000, items=40, gap=-1.5, guessing=0.3)
    fair.pool.curves.intercept[10:40, 1] -= 1.5
    errors = analyse(power.sample(fair, seed=2), model="rasch", dtm=0.2)
    flags = equity.flagged(errors.conversions.design, equity.verdicts(errors))
    assert ("Test", FOCAL) in flags
    row = equity.ability_alone(errors, [("Test", FOCAL)]).iloc[0]
    assert row["explained"] and row["ability"] < -0.5


def test_a_violation_survives_every_change_of_method(analyse):
    sample = power.sample(
        power.planted(power.Scenario(focal=3000, total=8000, items=40), 4), seed=4
    )
    errors = analyse(sample)
    table = equity.other_methods(errors.conversions.design, equity.verdicts(errors))
    focal = table[table["group"] == "focal"]
    assert len(focal) == 14 and set(focal["verdict"]) == {"matters"}
    assert (focal["mean_diff"] > 1).all()


def test_ability_does_not_explain_a_harder_form_for_equivalent_groups(analyse):
    method = Method(design="random_groups")
    scenario = power.Scenario(focal=2000, total=5000, items=24, drift=-1, drifting=6, method=method)
    errors = analyse(power.sample(scenario, seed=1), design="random_groups")
    row = equity.ability_alone(errors, [("Test", FOCAL)]).iloc[0]
    assert row["resd"] > 0.5 and row["resd_ability"] < 0.15 and not row["explained"]


def test_opposite_violations_name_no_single_source(analyse, regroup):
    base = power.Scenario(focal=3000, total=9000, items=24)
    easier, harder = (power.sample(replace(base, drift=d), seed) for seed, d in [(1, 1), (2, -1)])
    easier.forms["new"].scores[3000:6000] = harder.forms["new"].scores[:3000].to_numpy()
    easier.forms["new"].scores[6000:] = power.sample(base, 3).forms["new"].scores[6000:].to_numpy()
    errors = analyse(regroup(easier, lambda _, old: old.where(old.index < 6000, "third")))
    assert equity.diagnose(errors, [("Test", FOCAL)]).siblings["likely_source"].isna().all()


def test_other_methods_judge_each_cut_score(analyse):
    scenario = power.planted(power.Scenario(focal=1000, total=2500, items=20), 3)
    errors = analyse(power.sample(scenario, seed=4), design="random_groups", cut_scores=[8, 13])
    design, cuts = errors.conversions.design, equity.cut_verdicts(errors)
    table = equity.other_methods(design, equity.verdicts(errors), cuts)
    tucker = analyse(
        power.sample(scenario, seed=4),
        design="random_groups",
        cut_scores=[8, 13],
        equating="tucker",
    )
    found = table.query("method == 'equating: tucker' and cut_score.notna()")
    columns = ["group", "cut_score", "difference", "verdict"]
    assert found[columns].values.tolist() == equity.cut_verdicts(tucker)[columns].values.tolist()
    assert table["cut_score"].isna().sum() == table["method"].nunique() * len(design.subgroups)
