"""A programme's own tables: its item bank, and the conversion that it reported."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from scorelab import InputError, data, equity
from scorelab.equity import power
from scorelab.equity.analysis.conversions import convert
from scorelab.equity.design.structure import EVERYONE
from scorelab.equity.power.scenarios import FOCAL

BASE = power.Scenario(focal=1500, total=4000, items=32, harder=0.3)
KEYS = {"items": "I*", "new_form": "new", "reference_forms": ["old 1"], "groups": ["group"]}


def true_bank(scenario):
    places = scenario.pool.forms["old 1"]
    items = scenario.pool.curves.take(places)
    names = [f"I{k + 1:03}" for k in places]
    return pd.DataFrame({"item": names, "a": items.slope, "b": items.difficulty, "c": items.guess})


def banked(scenario, bank, seed=0, **keys):
    new = power.sample(scenario, seed).forms["new"]
    keys = KEYS | {"responses": new.scores.join(new.background), "bank": bank} | keys
    settings = data.settings_from("score_equity", keys)
    responses = data.read_responses(settings)
    return equity.plan(responses, settings, data.read_scale(settings, responses))


@pytest.mark.parametrize("design", ["internal_anchor", "external_anchor"])
def test_a_bank_made_from_a_fit_gives_that_fits_conversion(plan, design):
    scenario = replace(BASE, partial_credit=0.3)
    keys = {"design": design, "linking": "mean_mean"}  # which weighs no group's abilities
    with_people = plan(power.sample(scenario, 0), **keys)
    bank = equity.calibrate_groups(with_people).to_frame().round(6)
    ours, theirs = convert(banked(scenario, bank, **keys)), convert(with_people)
    assert ours.scale("Test", EVERYONE) == pytest.approx(theirs.scale("Test", EVERYONE), abs=1e-3)
    banked_se, full_se = (
        equity.score_table(equity.sampling_errors(c))["se_people"] for c in (ours, theirs)
    )
    assert 0.6 < banked_se.mean() / full_se.mean() < 0.8


def test_a_violation_is_found_and_traced_against_a_bank():
    scenario = power.planted(replace(BASE, guessing=0.2, drifting=2), 2)
    scale = pd.DataFrame({"raw": range(33), "scale": range(100, 133)})
    design = banked(scenario, true_bank(scenario), scale=scale)
    assert design.method.model == "3pl" and design.banked == ["old 1"]
    errors = equity.sampling_errors(convert(design))
    assert equity.verdicts(errors)["verdict"][0] == "matters"
    items = equity.diagnose(errors, [("Test", FOCAL)]).items
    assert set(items["item"][:2]) == {"I001", "I002"}
    assert equity.prerequisites(design)["alpha_reference"].isna().all()


@pytest.mark.parametrize(
    "change, keys, words",
    [
        (lambda bank: bank.assign(form="other"), {}, "neither `responses` nor `bank`"),
        (lambda bank: bank.assign(c=0.2), {"model": "2pl"}, "has guessing parameters"),
        (
            lambda bank: bank.assign(d1=0.5, d2=-0.5),
            {},
            "wrong top score.* worth 1 but banked with 2",
        ),
        (lambda bank: bank, {"items": ["I001", "I002", "I003", "lost"]}, "lists 'lost'"),
        (lambda bank: bank[8:], {}, "no common items"),
        (lambda bank: bank, {"equating": "tucker"}, "needs anchors and an item model"),
    ],
)
def test_a_mismatched_bank_is_refused(change, keys, words):
    with pytest.raises(InputError, match=words):
        banked(replace(BASE, total=400, focal=200), change(true_bank(BASE)), **keys)


@pytest.mark.parametrize("shift, verdict", [(0, "negligible"), (1, "matters")])
def test_an_operational_table_is_cleared_or_found_wrong(analyse, shift, verdict):
    scenario = replace(BASE, focal=4000, total=10_000)
    curves = (scenario.pool.curves.take(places) for places in scenario.pool.forms.values())
    theta = np.linspace(-9, 9, 999)
    right = np.interp(range(33), *(items.true_score(theta) for items in curves))
    table = pd.DataFrame({"raw": range(33), "scale": np.floor(right + 0.5 + shift).clip(0, 32)})
    errors = analyse(power.sample(scenario, 1), operational=table, cut_scores=[16])
    audit = equity.operational_verdicts(errors)
    assert audit["group"][0] == "Total" and set(audit["verdict"]) == {verdict}
    assert audit["mean_diff"][0] == pytest.approx(-shift, abs=0.15)
    assert audit["changed"][0] == pytest.approx(shift, abs=0.25)
    assert set(equity.verdicts(errors)["verdict"]) == {"negligible"}
    assert equity.operational_curves(errors)["operational"][:33].tolist() == list(table["scale"])


@pytest.mark.parametrize(
    "raw, gain, words",
    [(range(24), 1, "form new is scored 0 to 24"), (range(25), 20, "that form's `scale`")],
)
def test_a_mismatched_operational_table_is_refused(sample, plan, raw, gain, words):
    with pytest.raises(InputError, match=words):
        plan(sample, operational=pd.DataFrame({"raw": raw, "scale": gain * np.array(raw)}))


def test_the_score_table_stays_on_the_scale_and_marks_passes(sample, analyse):
    table = equity.score_table(analyse(sample, equating="tucker", cut_scores=[10, 20]))
    assert table["reported"].between(0, 24).all() and table["scale"].between(0, 24).all()
    assert table["scale"].iloc[-2] == 24  # where the line has left the scale
    expected = np.select([table["reported"] >= 20, table["reported"] >= 10], [20, 10], 0)
    assert table["passes"].fillna(0).tolist() == expected.tolist()


@pytest.mark.parametrize("design", ["internal_anchor", "external_anchor"])
def test_levine_follows_true_scores_where_tucker_does_not(plan, design):
    """The new form's people are far abler than the reference form's, on forms that are twins."""
    everybody = replace(BASE, focal=6000, total=6000)
    abler, usual = (power.sample(replace(everybody, gap=gap), gap) for gap in (1, 0))
    usual.forms["old 1"].scores[:] = usual.forms["new"].scores.to_numpy()
    usual.forms["new"] = abler.forms["new"]
    off = {
        name: convert(plan(usual, design=design, equating=name)).scale("Test", EVERYONE)[16] - 16
        for name in ("levine", "tucker")
    }
    assert abs(off["levine"]) < 0.3 < 1 < abs(off["tucker"])
