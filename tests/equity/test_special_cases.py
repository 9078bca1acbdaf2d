"""Awkward data get a visible treatment, and never move a score scale unnoticed."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from scorelab import equity
from scorelab.equity.analysis import differences
from scorelab.equity.analysis.calibration import Cell
from scorelab.equity.design.structure import EVERYONE
from scorelab.equity.power.scenarios import FOCAL
from scorelab.equity.settings import CHOICES
from scorelab.psychometrics import irt

NUMBERS = ["n", "remsd", "resd", "mean_diff", "resd_high", "remsd_high", "p_adjusted"]


def notes(errors):
    return errors.conversions.links.special_cases()


@pytest.mark.parametrize("equating", CHOICES["equating"])
def test_one_group_holding_everybody_does_not_differ(sample, analyse, regroup, equating):
    errors = analyse(regroup(sample, lambda _, old: ["all"] * len(old)), equating=equating)
    row = equity.verdicts(errors).iloc[0]
    assert (row["resd"], row["remsd"], row["p"], row["verdict"]) == (0, 0, 1, "negligible")
    assert equity.bands(errors)[["difference", "se"]].abs().max().max() < 1e-6


def test_renaming_groups_changes_no_number(sample, analyse, regroup):
    renamed = regroup(sample, lambda _, old: old.map({"focal": "z", "other": "a"}))
    before, after = (
        equity.verdicts(analyse(s)).sort_values("n")[NUMBERS] for s in (sample, renamed)
    )
    assert after.to_numpy() == pytest.approx(before.to_numpy(), abs=1e-6)


def test_a_subgroup_absent_from_a_reference_form_is_compared_through_the_other(
    sample, analyse, regroup
):
    errors = analyse(
        regroup(sample, lambda form, old: old.replace("focal", "other") if form == "old 2" else old)
    )
    conversions = errors.conversions
    both_links = analyse(sample).conversions
    expected = both_links.gap(Cell("Test", "old 1", FOCAL))
    assert conversions.difference("Test", FOCAL) == pytest.approx(expected)
    assert notes(errors)[["form", "group", "event"]].to_numpy().tolist() == [
        ["old 2", "focal", "no test takers"]
    ]


def test_small_subgroups_are_inconclusive(sample, analyse, regroup):
    labels = ["tiny"] * 10 + ["small"] * 60 + ["rest"] * 1530
    table = equity.verdicts(analyse(regroup(sample, lambda *_: labels), dtm=5)).set_index("group")
    assert table["verdict"].to_dict() == {
        "rest": "negligible",
        "small": "inconclusive",
        "tiny": "inconclusive",
    }
    assert np.isnan(table.loc["tiny", "resd"]) and table.loc["small", "resd_high"] < 5
    assert "fewer than 100" in table.loc["small", "obstacle"]


def test_an_anchor_that_a_subgroup_all_passes_does_not_link_in_it(sample, analyse):
    sample.forms["old 1"].scores.loc[:399, "I001"] = 1
    errors = analyse(sample, linking="mean_mean", anchor_screening=False)
    form_links = errors.conversions.links.form_links
    assert "I001" not in form_links[Cell("Test", "old 1", FOCAL)].anchors
    assert "I001" in form_links[Cell("Test", "old 1", EVERYONE)].anchors
    assert notes(errors)["event"].tolist() == ["everybody earned the same score"]


def test_a_category_that_one_group_never_uses_does_not_shift_the_others(sample, analyse):
    scores = sample.forms["new"].scores
    scores["I024"] += scores["I023"]
    scores.loc[:399, "I024"] = scores.loc[:399, "I024"].replace(1, 2)
    sample.items.loc["I024", "max_score"] = 2
    errors = analyse(sample)
    curves = errors.conversions.links.form_links[Cell("Test", "old 1", FOCAL)].new.curves
    theta, weights = irt.normal_grid()
    assert weights @ curves.expected(theta)[:, -1] == pytest.approx(
        scores.loc[:399, "I024"].mean(), abs=0.01
    )
    assert notes(errors)["event"].tolist() == ["a score that nobody earned"]


def test_an_anchor_keyed_wrongly_on_one_form_does_not_link(sample, analyse):
    clean = analyse(sample, anchors={"old 1": [f"I00{k}" for k in range(2, 7)]}).conversions.links
    sample.forms["old 1"].scores["I001"] = 1 - sample.forms["old 1"].scores["I001"]
    errors = analyse(sample)
    columns = ["slope", "intercept", "anchors"]
    pd.testing.assert_frame_equal(
        errors.conversions.links.to_frame()[columns], clean.to_frame()[columns], atol=0.01
    )
    assert set(notes(errors)["event"]) == {
        "negative slope",
        "scored against the rest of its section",
    }


def test_an_item_that_a_subgroup_never_took_gets_no_parameters(sample, plan):
    sample.forms["new"].scores.loc[:399, "I020"] = np.nan
    fits = equity.calibrate_groups(plan(sample))
    assert fits.to_frame().query("form == 'new' and group == 'focal' and item == 'I020'").empty
    assert [(note.item, note.event) for note in fits.notes] == [("I020", "nobody was given it")]


def test_absent_people_are_left_out_of_the_section(sample, analyse):
    sample.forms["new"].scores.loc[:49] = np.nan
    assert equity.verdicts(analyse(sample))["n"].tolist() == [350, 1200]


def test_without_a_table_scores_are_raw_points_of_the_first_reference(sample, analyse):
    conversions = analyse(sample).conversions
    first = conversions.equivalents[Cell("Test", "old 1", EVERYONE)]
    assert conversions.scale("Test", EVERYONE) == pytest.approx(first)


def test_a_scale_table_multiplies_differences_and_their_errors(sample, analyse):
    def with_slope(slope):
        rows = [("Test", f, raw, slope * raw) for f in ("old 1", "old 2") for raw in range(25)]
        scale = pd.DataFrame(rows, columns=["section", "form", "raw", "scale"])
        return equity.verdicts(analyse(sample, scale=scale))

    ones, fives = with_slope(1), with_slope(5)
    columns = ["resd", "mean_diff_se", "resd_high", "dtm"]
    assert fives[columns].to_numpy() == pytest.approx(5 * ones[columns].to_numpy(), rel=1e-3)


def test_a_small_sample_on_one_reference_form_gives_way_to_a_large_one(sample, analyse, regroup):
    def thin(form, old):
        return old.where(old.index < 30, "other") if form == "old 2" else old

    for equating in "true_score", "tucker":
        errors = analyse(regroup(sample, thin), equating=equating)
        assert [cell.form for cell in errors.conversions.cells("Test", FOCAL)] == ["old 1"]
        assert equity.verdicts(errors)["obstacle"].isna().all()
        assert notes(errors)["event"].tolist() == ["only 30 test takers"]


def test_a_wrongly_keyed_anchor_is_left_out_of_an_anchor_score_too(sample, analyse):
    sample.forms["old 1"].scores["I001"] = 1 - sample.forms["old 1"].scores["I001"]
    errors = analyse(sample, equating="chained_linear")
    assert "I001" not in errors.conversions.design.sections["Test"].anchors["old 1"]
    assert notes(errors)["item"].tolist() == ["I001"]


def test_one_persons_score_cannot_be_read_off_the_tables(sample, analyse):
    conversions = analyse(sample).conversions
    assert "n" not in conversions.to_frame()
    for dropped, samples in (1, {"analysis"}), (40, {"analysis", "all"}):
        left_out = {"new": pd.DataFrame({"Test": [7.0] * dropped})}
        conversions = analyse(replace(sample, left_out=left_out)).conversions
        assert set(differences.score_summary(conversions)["sample"]) == samples


def test_an_item_that_few_took_shows_no_parameters(sample, plan):
    sample.forms["new"].scores.loc[12:399, "I020"] = np.nan
    fits = equity.calibrate_groups(plan(sample))
    fit = fits.calibrations[Cell("Test", "new", FOCAL)]
    fit.counts[fit.names.get_loc("I021")] = 4
    table = fits.to_frame().query("form == 'new' and group == 'focal'")
    assert table.loc[table["a"].isna(), "item"].tolist() == ["I021"]
