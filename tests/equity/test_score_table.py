"""The score table's whole error, and when the table is withheld."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from scorelab import data, equity
from scorelab.equity import power
from scorelab.equity.analysis import ways
from scorelab.equity.analysis.conversions import convert
from scorelab.equity.analysis.ways import PARTS
from scorelab.equity.design.structure import EVERYONE
from scorelab.equity.power import scenarios
from scorelab.examples.simulation import partial_credit
from scorelab.responses import Form, Responses

NAMES = [f"I{k:02}" for k in range(48)]


def forms(seed, drift=(), slopes=1.0, rated=0, people=4000, passages=None):
    """Two forms of 30 items. The first 12 are anchors, of which the first `rated` go up to 4."""
    rng, samples = np.random.default_rng(seed), {}
    steps = np.full((48, 4), np.inf)
    steps[:, 0] = np.tile(np.linspace(-1, 1, 6), 8)
    steps[:rated] = [-1.5, -0.5, 0.5, 1.5]
    eased = steps - np.pad(drift, (0, 48 - len(drift)))[:, None]
    for name, at, curves in [
        ("new", np.r_[:30], partial_credit(np.ones(48) * slopes, eased)),
        ("old", np.r_[:12, 30:48], partial_credit(np.ones(48), steps)),
    ]:
        scores = curves.take(at).draw(rng.normal(size=people), rng)
        groups = pd.DataFrame({"group": pd.Categorical(np.arange(people) % 2).map(str)})
        samples[name] = Form(pd.DataFrame(scores, columns=np.array(NAMES)[at]), groups)
    items = {"section": "Test", "max_score": curves.highest, "passage": passages}
    return Responses(samples, pd.DataFrame(items, NAMES))


def middle(errors):
    return equity.score_table(errors).set_index("raw").loc[10:20].mean(numeric_only=True)


def failed(errors):
    return [check.name for check in errors.conversions.design.checks.failed()]


def test_on_sound_data_the_error_is_mostly_the_peoples(analyse):
    table = equity.score_table(analyse(forms(0)))
    assert table["se"].to_numpy() == pytest.approx(np.linalg.norm(table[PARTS], axis=1))
    assert table["se"][8:23].mean() < 1.4 * table["se_people"][8:23].mean()


def test_scattered_anchors_add_the_jackknife_of_the_real_conversions(plan, analyse):
    sample = forms(1, np.linspace(-0.25, 0.25, 12), people=20_000)
    errors = analyse(sample, groups=[])
    design = errors.conversions.design
    section, without = design.sections["Test"], []
    for item in NAMES[:12]:
        rest = replace(section, anchors={"old": section.anchors["old"].drop(item)})
        without.append(convert(replace(design, sections={"Test": rest})).scale("Test", EVERYONE))
    jackknife = np.sqrt(11 * np.var(without, axis=0))[10:21].mean()
    assert middle(errors)["se_anchors"] == pytest.approx(jackknife * 2.201 / 1.96, rel=0.06)
    effects = (
        (errors.conversions.scale("Test", EVERYONE) - without)
        @ errors.conversions.frequencies("Test", EVERYONE)
        / 20_000
    )
    assert equity.anchor_drift(design)["effect"].to_numpy() == pytest.approx(effects, abs=0.01)


def test_a_passage_is_one_anchor(analyse):
    drift, passages = np.repeat([-0.1, 0, 0.1], 4), [f"P{k // 4}" for k in range(48)]
    apart, whole = (analyse(forms(2, drift, passages=p), groups=[]) for p in (None, passages))
    assert middle(whole)["se_anchors"] > 2 * middle(apart)["se_anchors"]
    assert equity.anchor_drift(whole.conversions.design)["drift"].nunique() == 3


@pytest.mark.parametrize("passages", [None, ["A", "B", *"CCCCCDDDDD", *[None] * 36]])
def test_harsher_marking_of_rated_anchors_is_kept_out_of_the_link(plan, passages):
    table = equity.anchor_drift(plan(forms(3, [-0.25, -0.25], rated=2, passages=passages)))
    assert table["used"].tolist() == [False] * 2 + [True] * 10
    assert table["drift"][:2].to_numpy() == pytest.approx([-0.25, -0.25], abs=0.1)


def test_anchors_that_lost_their_slope_leave_the_link(plan):
    table = equity.anchor_drift(plan(forms(4, slopes=np.r_[[0.4] * 4, [1] * 44])))
    assert table["drifted"].tolist() == [True] * 4 + [False] * 8


def test_two_equal_camps_of_anchors_are_shown_side_by_side(analyse):
    errors = analyse(forms(5, [0.8] * 6))
    assert failed(errors) == ["anchor drift"] and equity.score_table(errors).empty
    ways = errors.conversions.design.sections["Test"].ways.loc[15, "old"]
    assert abs(np.ptp(ways.filter(like="through I"))) > 3
    assert not equity.anchor_drift(errors.design)["drifted"].any()


def test_a_misfitting_model_shows_in_the_error(analyse):
    sample = forms(6, slopes=np.r_[[1] * 12, [1.4] * 36])
    rasch, free = (
        equity.score_table(analyse(sample, model=m, groups=[])) for m in ("rasch", "2pl")
    )
    off = (rasch["scale"] - free["scale"]).abs()[[6, 24]]
    assert (off > 0.5).all() and rasch["se_method"][[6, 24]].to_numpy() == pytest.approx(
        off, rel=0.4
    )


def test_people_who_were_not_given_an_item_do_not_stop_the_comparison(analyse):
    sample = forms(6, slopes=np.r_[[1] * 12, [1.4] * 36])
    sample.forms["new"].scores.iloc[::5, 20] = np.nan
    assert equity.score_table(analyse(sample, model="rasch", groups=[]))["se_method"][6] > 0.3


def scales(shift, se=None):
    tables = [
        pd.DataFrame(
            {
                "section": "Test",
                "form": form,
                "raw": range(25),
                "scale": np.arange(25.0) + k * shift,
                "se": se,
            }
        )
        for k, form in enumerate(["old 1", "old 2"])
    ]
    return pd.concat(tables)


def test_reference_forms_that_disagree_widen_the_error_and_then_withhold_the_table(sample, plan):
    def errors(shift):
        return equity.sampling_errors(convert(plan(sample, scales(shift), score_step=1)))

    by_link = errors(0).conversions.by_link().query("group == 'Total' and raw == 12")["scale"]
    honest = by_link.iloc[0] - by_link.iloc[1]
    assert middle(errors(honest))["se_scale"] < 0.15 < middle(errors(honest + 1))["se_scale"]
    apart = errors(8)
    assert failed(apart) == ["reference forms"] and equity.score_table(apart).empty
    assert equity.verdicts(apart)["obstacle"].isna().all()


def test_last_years_table_brings_its_error(tmp_path):
    def table(seed, **keys):
        sample = forms(seed, people=600)
        keys |= {
            "items": "I*",
            "responses": {name: form.scores for name, form in sample.forms.items()},
        }
        settings = data.settings_from(
            "score_equity", keys | {"new_form": "new", "reference_forms": ["old"]}
        )
        responses = data.read_responses(settings)
        design = equity.plan(responses, settings, data.read_scale(settings, responses))
        return equity.score_table(equity.sampling_errors(convert(design)))

    (first := table(7)).to_csv(tmp_path / "scale.csv", index=False)
    second = table(8, scale=str(tmp_path / "scale.csv"))
    assert first["se_scale"].max() == 0
    assert second["se_scale"][10:20].mean() == pytest.approx(first["se"][10:20].mean(), rel=0.15)


@pytest.mark.parametrize("means", [(20, 28.5), (27.8, 18)])
def test_an_arc_that_falls_or_does_not_fit_is_withheld(means):
    rng = np.random.default_rng(9)
    totals = {
        f: pd.DataFrame({"raw": rng.binomial(30, m / 30, 60)})
        for f, m in zip("AB", means, strict=True)
    }
    keys = {
        "responses": totals,
        "new_form": "A",
        "reference_forms": ["B"],
        "design": "random_groups",
    }
    keys |= {"equating": "circle_arc", "score_columns": {"total": "raw", "total_max": 30}}
    settings = data.settings_from("score_equity", keys)
    errors = equity.sampling_errors(convert(equity.plan(data.read_responses(settings), settings)))
    assert "falling conversion" in failed(errors) and equity.score_table(errors).empty


def test_unlike_groups_do_not_count_against_a_model_that_fits(analyse):
    abler = power.sample(power.Scenario(focal=6000, total=6000, items=40, gap=1), 0)
    abler.forms["old 1"] = power.sample(power.Scenario(total=6000, items=40), 1).forms["old 1"]
    assert equity.score_table(analyse(abler, groups=[]))["se_method"][15:35].mean() < 0.3
    assert failed(analyse(abler, groups=[], equating="tucker")) == ["equating method"]


def test_the_sign_off_agrees_with_counting_and_with_a_retest(analyse):
    sample, again = forms(10, people=20_000), np.random.default_rng(11)
    errors = analyse(sample, groups=[], cut_scores=[10, 18])
    table, raw = equity.score_table(errors), sample.forms["new"].scores.sum(axis=1)
    curves = partial_credit(np.ones(30), np.tile(np.linspace(-1, 1, 6), 5)[:, None])
    theta = again.normal(size=50_000)
    first, second = (curves.draw(theta, again).sum(axis=1) for _ in range(2))
    for mark in equity.sign_off(errors).itertuples():
        passing = table[table["reported"] >= mark.cut_score].iloc[0]
        assert (mark.raw_cut, mark.se) == (passing["raw"], passing["se"])
        rates = [(raw >= mark.raw_cut + k).mean() for k in (-1, 0, 1)]
        assert [mark.pass_rate_lower, mark.pass_rate, mark.pass_rate_higher] == pytest.approx(rates)
        before = (sample.forms["old"].scores.sum(axis=1) >= mark.cut_score).mean()
        assert mark.pass_rate_reference == pytest.approx(before)
        same = ((first >= mark.raw_cut) == (second >= mark.raw_cut)).mean()
        assert mark.consistency == pytest.approx(same, abs=0.01)


def test_a_composite_of_two_halves_is_as_consistent_as_the_whole(analyse):
    whole = forms(12)
    halves = replace(whole, items=whole.items.assign(section=["Odd", "Even"] * 24))
    keys = {"groups": [], "cut_scores": [15]}
    one = equity.sign_off(analyse(whole, **keys)).iloc[0]
    two = equity.sign_off(analyse(halves, composite=True, **keys)).iloc[0]
    assert np.isnan(two["raw_cut"]) and two["se"] == pytest.approx(one["se"], rel=0.3)
    assert two["consistency"] == pytest.approx(one["consistency"], abs=0.01)


def test_few_people_are_advised_a_leaner_method_and_only_once(analyse):
    def steps(**keys):
        delivered = equity.deliver(analyse(forms(13, people=120), groups=[], **keys))
        return " ".join(finding.step or "" for finding in delivered.findings())

    assert "`model: rasch`" in steps()
    assert "Run the study again" not in steps(model="rasch")


def test_methods_are_compared_without_groups(analyse, monkeypatch):
    choices = {"model": [], "linking": [], "equating": ["tucker"]}
    monkeypatch.setattr("scorelab.equity.analysis.methods.CHOICES", choices)
    keys = {"groups": [], "cut_scores": [15]}
    compared = equity.try_methods(analyse(forms(14), compare_methods=True, **keys)).scores
    alone = equity.sign_off(analyse(forms(14), equating="tucker", **keys)).iloc[0]
    row = compared.query("method == 'equating: tucker' and cut_score == 15").iloc[0]
    assert (row["raw_cut"], row["pass_rate"]) == pytest.approx(
        (alone["raw_cut"], alone["pass_rate"])
    )


def test_a_withheld_table_is_shown_in_each_way_with_a_remedy(analyse):
    sample = forms(15, slopes=np.r_[[1] * 12, [2.5] * 36])
    delivered = equity.deliver(analyse(sample, groups=[], model="rasch"))
    (finding,) = delivered.findings()
    assert delivered.table.empty and "`model: 2pl`" in finding.step
    assert "from total scores alone" in finding.evidence[0].text


def test_a_failed_check_of_the_data_withholds_the_table(analyse):
    sample = forms(16)
    sample.forms["new"].scores["I20"] = sample.forms["new"].scores["I21"]
    errors = analyse(sample, cut_scores=[15])
    delivered = equity.deliver(errors)
    assert failed(errors) == ["copied items"] and delivered.table.empty and delivered.marks.empty
    assert [finding.lead for finding in delivered.findings()] == ["There is no score table."]


def test_a_long_scale_is_checked_in_bands_with_the_same_result(monkeypatch):
    conversions = convert(scenarios.design(power.Scenario(total=3000, items=200), seed=0))
    banded = ways.Ways(conversions, "Test").without_model("old 1")[0]
    monkeypatch.setattr(ways, "MOST_SCORES", 1000)
    whole = ways.Ways(conversions, "Test")
    gap = banded - whole.without_model("old 1")[0]
    assert 0 < np.sqrt(whole.share @ gap**2) < 0.01 * whole.sd
