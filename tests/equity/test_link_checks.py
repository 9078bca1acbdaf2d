"""Anchor screening, and the other checks that a link can fail."""

from dataclasses import replace

import numpy as np
import pytest

from scorelab import equity
from scorelab.equity import power
from scorelab.equity.analysis.conversions import convert
from scorelab.equity.design.structure import EVERYONE
from scorelab.equity.settings import Method

BASE = power.Scenario(focal=600, total=2400, items=36)


def outcomes(design, name):
    return [check.outcome for check in design.checks if check.name == name]


@pytest.mark.parametrize("equating", ["true_score", "chained_equipercentile"])
def test_leaked_anchors_leave_the_link_but_not_the_score(plan, equating):
    sample = power.sample(replace(BASE, leaked=3), 0)
    design = plan(sample, equating=equating)
    table = equity.anchor_drift(design)
    assert table["used"].tolist() == [True] * 6 + [False] * 3
    assert table["drift"].to_numpy() == pytest.approx([0] * 6 + [1] * 3, abs=0.25)
    assert outcomes(design, "anchor drift") == ["handled"]
    assert design.sections["Test"].samples["new"].top == 36
    named = convert(plan(sample, equating=equating, anchors=list(table["item"][:6])))
    effect = equity.screening_effect(convert(design))
    assert effect["scale"].to_numpy() == pytest.approx(named.scale("Test", EVERYONE))

    unscreened = plan(sample, equating=equating, anchor_screening=False)
    assert equity.anchor_drift(unscreened)[["drifted", "used"]].sum().tolist() == [3, 9]
    everything = convert(unscreened).scale("Test", EVERYONE)
    assert effect["scale_all"].to_numpy() == pytest.approx(everything)
    assert effect["share"] @ (effect["scale_all"] - effect["scale"]) > 1


def test_sound_anchors_stay_and_their_errors_are_right():
    small = power.Scenario(focal=200, total=800, items=32, schools=40, partial_credit=0.3)
    tables = [equity.anchor_drift(power.design(small, seed)) for seed in range(15)]
    assert sum(table["drifted"].sum() for table in tables) <= 1
    assert np.std([t["drift"] / t["se"] for t in tables]) == pytest.approx(1, abs=0.2)


def nothing_is_concluded(errors, reason):
    conversions = errors.conversions
    for table in equity.verdicts(errors), equity.cut_verdicts(errors):
        assert set(table["verdict"]) == {"inconclusive"} and reason in table["obstacle"][0]
    tables = equity.bands(errors), equity.score_table(errors), equity.ranges(conversions)
    assert all(table.empty for table in (*tables, conversions.by_link()))


def test_unrelated_items_under_the_same_names_give_no_conversion(analyse):
    sample = power.sample(BASE, 1)
    other = power.sample(replace(BASE, test_seed=5), 2).forms["old 1"]
    sample.forms["old 1"] = other
    errors = analyse(sample, cut_scores=[20])
    nothing_is_concluded(errors, "anchor drift")
    (failed,) = errors.conversions.design.checks.failed()
    assert "The items shared with form old 1 disagree, and no large majority" in failed.detail


def test_a_flat_test_curve_gives_no_score_table(analyse):
    sample = power.sample(BASE, 3)
    sample.forms["new"].scores.iloc[:, 20:] = 1 - sample.forms["new"].scores.iloc[:, 20:]
    errors = analyse(sample, cut_scores=[20])
    assert set(equity.verdicts(errors)["verdict"]) == {"inconclusive"}
    assert equity.score_table(errors).empty


@pytest.mark.parametrize("leaked, outcome", [(0, "passed"), (9, "handled")])
def test_common_items_can_contradict_equivalent_groups(leaked, outcome):
    scenario = replace(BASE, leaked=leaked, method=Method(design="random_groups"))
    assert outcomes(power.design(scenario, 4), "equivalent groups") == [outcome]
