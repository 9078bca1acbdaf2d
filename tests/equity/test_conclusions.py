"""Cut scores, guessing, item effects and rounded scales."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from scorelab import equity
from scorelab.equity import power
from scorelab.equity.design.scales import Scale, unrounded
from scorelab.equity.power.scenarios import FOCAL
from scorelab.responses import Form, Responses


def test_a_difference_at_a_cut_matters_though_the_average_does_not(analyse):
    """A weak group loses most of the new form's hardest items, which few of them would earn."""
    scenario = power.Scenario(focal=6000, total=24_000, items=40, gap=-1.2)
    scenario.pool.curves.slope[36:40], scenario.pool.curves.intercept[36:40, 1] = 2.5, -3.5
    sample = power.sample(scenario, 0)
    lost = np.random.default_rng(0).random((6000, 4)) < 0.8
    sample.forms["new"].scores.iloc[:6000, 36:] *= ~lost
    errors = analyse(sample, cut_scores=[10, 33, 40])
    assert equity.verdicts(errors)["verdict"][0] == "negligible"
    low, high, top = (row for _, row in equity.cut_verdicts(errors)[:3].iterrows())
    assert (low["verdict"], high["verdict"]) == ("negligible", "matters")
    assert high["pass_rate_own"] > high["pass_rate"] and "one side" in top["obstacle"]
    curves = equity.bands(errors).set_index("group")
    expected = np.interp(32.5, curves.loc["Total", "scale"], curves.loc["focal", "difference"])
    assert high["difference"] == pytest.approx(expected)
    past = equity.band_ranges(errors)
    assert past["group"].tolist() == ["focal"] and past["scale_from"][0] > 20
    design, verdicts = errors.conversions.design, equity.verdicts(errors)
    assert not equity.flagged(design, verdicts)
    assert equity.flagged(design, verdicts, equity.cut_verdicts(errors)) == [("Test", FOCAL)]


@pytest.mark.parametrize("dtms, verdict", [(0, "inconclusive"), (3, "matters")])
def test_guessing_alone_is_not_said_to_matter(analyse, dtms, verdict):
    weak = power.Scenario(focal=4000, total=16_000, items=48, gap=-1.3, guessing=0.25, harder=1)
    errors = analyse(power.sample(power.planted(weak, dtms), 1), dtm=0.3, cut_scores=[14])
    row = equity.verdicts(errors).iloc[0]
    assert row["real"] and row["over_dtm"] and row["verdict"] == verdict
    ability = equity.ability_alone(errors, [("Test", FOCAL)]).iloc[0]
    assert row["explained"] == ability["explained"] == (not dtms)
    if not dtms:
        assert ability["resd_3pl"] < 0.3 and equity.band_ranges(errors).empty
        overall, at_cut = (
            equity.explained_differences(errors).query("group == 'focal'").itertuples()
        )
        assert overall.resd_3pl == ability["resd_3pl"] and at_cut.cut_score == 14
        found = equity.cut_verdicts(errors)["difference"][0]
        assert at_cut.mean_diff_ability == pytest.approx(found, rel=0.4)
        assert abs(at_cut.mean_diff_3pl) < abs(found) / 2


def test_right_or_wrong_items_can_be_guessed_in_a_test_with_half_points(analyse):
    whole = power.sample(power.Scenario(focal=600, total=1500, items=20, guessing=0.25), 1)
    forms = {name: replace(form, scores=2 * form.scores) for name, form in whole.forms.items()}
    halves = replace(whole, forms=forms, items=whole.items.assign(max_score=2), unit=0.5)
    ours, theirs = (
        equity.bands(analyse(each, model="3pl", dtm=0.5)).query("raw in [8, 11, 14, 17]")
        for each in (whole, halves)
    )
    assert len(ours) == 12 and np.allclose(ours["scale"], theirs["scale"], atol=0.01)
    assert np.allclose(ours["se"], theirs["se"], rtol=0.02)


def test_a_band_keeps_clear_of_the_guessing_floor(analyse):
    weak = power.Scenario(focal=1000, total=2000, items=36, gap=-1.5, guessing=0.25)
    first = {
        model: equity.bands(analyse(power.sample(weak, 1), model=model))
        .query("group == 'focal' and band_low.notna()")["raw"]
        .min()
        for model in ("2pl", "3pl")
    }
    assert first["2pl"] < 9 < first["3pl"] <= 13  # blind guessing earns 9, with an SD of 2.6


def test_a_composite_blames_only_the_section_that_differs(analyse):
    base = power.Scenario(focal=1500, total=4000, items=24)
    biased, fair = power.sample(power.planted(base, 3), 2), power.sample(base, 3)
    forms = {
        name: Form(form.scores.join(fair.forms[name].scores.add_suffix("b")), form.background)
        for name, form in biased.forms.items()
    }
    items = pd.concat([biased.items, fair.items.rename(index="{}b".format).assign(section="Fair")])
    errors = analyse(Responses(forms, items), composite=True, cut_scores=[24])
    verdicts, cuts = equity.verdicts(errors), equity.cut_verdicts(errors)
    assert verdicts.set_index("section")["verdict"]["Composite"].iloc[0] == "matters"
    assert cuts["difference"][0] == pytest.approx(verdicts["mean_diff"][0], rel=0.35)
    flags = equity.flagged(errors.conversions.design, verdicts, cuts)
    assert {section for section, _ in flags} == {"Test"}


@pytest.mark.parametrize("focal, design", [(7200, "internal_anchor"), (2000, "random_groups")])
def test_item_effects_add_up_to_the_mean_difference(analyse, focal, design):
    scenario = power.Scenario(focal=focal, total=8000, items=32, drifting=1, drift=2.5)
    raw = np.arange(33)
    scale = pd.DataFrame({"section": "Test", "form": "old 1", "raw": raw, "scale": 3 * raw})
    errors = analyse(power.sample(scenario, 4), scale=scale, design=design)
    items = equity.diagnose(errors, [("Test", FOCAL)]).items
    assert items["effect"].sum() == pytest.approx(equity.verdicts(errors)["mean_diff"][0], rel=0.2)
    assert (
        items["item"][0] == "I001" and items["share"][0] > 0.7 > 2 * items["share"][1:].abs().max()
    )


@pytest.mark.parametrize("equating", ["true_score", "chained_equipercentile"])
@pytest.mark.parametrize("gain, step", [(0.8, 1), (1.7, 1), (2.0, 10)])
def test_a_rounded_table_gives_the_unrounded_tables_result(analyse, equating, gain, step):
    sample = power.sample(power.Scenario(focal=500, total=1500, items=40, drift=0.8), 5)
    raw = np.arange(41)
    exact = gain * (raw + 2 * np.sin(raw * np.pi / 20))
    table = pd.DataFrame({"section": "Test", "form": "old 1", "raw": raw})
    ours, theirs = (
        equity.bands(
            analyse(sample, scale=table.assign(scale=s), score_step=step, equating=equating)
        ).query("group == 'focal' and 8 <= raw <= 32")
        for s in (step * np.floor(exact / step + 0.5), exact)
    )
    for column in "difference", "se":
        assert ours[column].to_numpy() == pytest.approx(theirs[column].to_numpy(), rel=0.2)


@pytest.mark.parametrize("seed", range(5))
def test_a_smoothed_table_rises_and_rounds_to_the_given_one(seed):
    rng = np.random.default_rng(seed)
    given = 5 * np.floor(rng.exponential(rng.uniform(0.2, 3), 50).cumsum()).clip(3, 60)
    smooth = unrounded(Scale(np.arange(50.0), given), 5).scale
    assert (np.diff(smooth) >= 0).all() and np.abs(smooth - given).max() < 2.5


def test_half_points_are_reported_as_half_points(analyse):
    whole = power.sample(power.Scenario(focal=400, total=1200, items=20, drift=1), 6)
    ours, theirs = (
        analyse(replace(whole, unit=0.5), cut_scores=[5]),
        analyse(whole, cut_scores=[10]),
    )
    for table, columns in [
        (equity.bands, ["raw", "scale", "se"]),
        (equity.verdicts, ["resd", "dtm"]),
        (equity.cut_verdicts, ["difference"]),
        (equity.score_table, ["raw", "reported"]),
    ]:
        halves, wholes = (table(errors)[columns].to_numpy() for errors in (ours, theirs))
        assert 2 * halves == pytest.approx(wholes, rel=1e-3, abs=1e-3)


def test_dif_needs_enough_people_on_each_item_and_in_effect(sample, plan):
    new, old = sample.forms["new"], sample.forms["old 1"]
    scores = new.scores.astype(float)
    scores.iloc[40:400, -1] = np.nan
    scores.iloc[300:400, -2] = np.nan
    sample.forms["new"] = replace(new, scores=scores)
    sample.forms["old 1"] = replace(old, weights=np.where(np.arange(1600) < 30, 20.0, 1.0))
    table = equity.dif(plan(sample)).set_index(["form", "group", "item"]).sort_index()
    assert table.loc["new", "focal"]["n"].tolist() == [400] * 22 + [300]
    assert len(table.loc["new"]) == 23 and "old 1" not in table.index
