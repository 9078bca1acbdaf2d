"""Weights, clusters and single groups."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from scorelab import InputError, equity
from scorelab.equity import power
from scorelab.equity.analysis.conversions import convert
from scorelab.equity.analysis.differences import score_summary
from scorelab.equity.analysis.indices import Noise
from scorelab.equity.analysis.verdicts import replicates
from scorelab.equity.settings import Method
from scorelab.psychometrics.sampling import identify
from scorelab.responses import Form

SMALL = power.Scenario(focal=400, total=1200, items=20, gap=-0.5, drift=0.6, drifting=2)
METHODS = ["true_score", "chained_linear"]
ESTIMATES = ["remsd", "resd", "mean_diff"]


def each_form(responses, change):
    return replace(responses, forms={name: change(name, f) for name, f in responses.forms.items()})


def repeated(form, times, **design):
    rows = np.repeat(np.arange(len(form.scores)), times)
    tables = (table.iloc[rows].reset_index(drop=True) for table in (form.scores, form.background))
    return Form(*tables, **design)


@pytest.mark.parametrize("equating", METHODS)
def test_whole_weights_give_the_estimates_of_repeated_rows(analyse, equating):
    sample = power.sample(SMALL, 0)
    times = {name: 1 + 2 * form.scores["I002"].to_numpy(int) for name, form in sample.forms.items()}
    weighted, scaled, copied = (
        analyse(each_form(sample, change), equating=equating, cut_scores=[10])
        for change in (
            lambda name, form: replace(form, weights=1.0 * times[name]),
            lambda name, form: replace(form, weights=1e3 * times[name]),
            lambda name, form: repeated(form, times[name]),
        )
    )
    pd.testing.assert_frame_equal(equity.verdicts(weighted), equity.verdicts(scaled), rtol=1e-3)
    for table, columns in [
        (equity.verdicts, ESTIMATES),
        (equity.cut_verdicts, ["difference", "pass_rate"]),
        (lambda e: score_summary(e.conversions), ["mean", "sd"]),
        (lambda e: equity.prerequisites(e.conversions.design), ["alpha_new", "effect_size"]),
    ]:
        ours, theirs = (table(errors)[columns].to_numpy() for errors in (weighted, copied))
        assert ours == pytest.approx(theirs, abs=0.01)
    row = equity.verdicts(weighted).iloc[0]
    assert row["n"] == 400 and 300 < row["n_effective"] < 380


@pytest.mark.parametrize("equating, within", [("true_score", 1e-3), ("chained_linear", 0.15)])
def test_copies_in_one_cluster_are_worth_one_person(analyse, equating, within):
    sample = power.sample(SMALL, 1)
    own = {name: identify([f"{name} {k}" for k in range(1200)]) for name in sample.forms}
    alone, singletons, triplets = (
        equity.verdicts(analyse(each_form(sample, change), equating=equating))["mean_diff_se"]
        for change in (
            lambda _, form: form,
            lambda name, form: replace(form, clusters=own[name]),
            lambda name, form: repeated(form, 3, clusters=np.repeat(own[name], 3)),
        )
    )
    assert singletons.tolist() == pytest.approx(alone.tolist(), rel=within)
    assert triplets.tolist() == pytest.approx(singletons.tolist(), rel=0.03)


@pytest.mark.parametrize("equating", METHODS)
def test_a_cluster_is_one_cluster_on_every_form(analyse, equating):
    """Both forms hold the same answers in the same schools, so nothing is left to chance."""
    sample = power.sample(replace(SMALL, schools=30), 2)
    twins = replace(sample, forms=dict.fromkeys(sample.forms, sample.forms["new"]))
    errors = analyse(twins, equating=equating, design="internal_anchor")
    assert equity.verdicts(errors)["mean_diff_se"].max() < 1e-3


def test_a_subgroup_in_few_schools_gets_no_verdict(analyse):
    errors = analyse(power.sample(replace(SMALL, schools=15), 3), dtm=9)
    table = equity.verdicts(errors).set_index("group")
    assert table["verdict"].tolist() == ["inconclusive", "negligible"]
    assert table.loc["focal", ["clusters", "obstacle"]].tolist() == [5, "too few clusters"]
    assert 10 < table.loc["other", "df"] < 25  # of 30 schools, since the focal ones weigh most
    assert equity.bands(errors).query("group == 'focal'")["band_low"].isna().all()


def test_few_clusters_give_students_t():
    assert Noise(np.array([1.0]), df=10).exceeds(2.228) == pytest.approx(0.05, rel=0.01)


def test_shared_schools_share_error_between_administrations(analyse):
    scenario = replace(SMALL, schools=60)
    first = power.sample(scenario, 4)
    again = each_form(first, lambda _, form: replace(form, scores=form.scores.iloc[:, :-1]))
    moved = each_form(again, lambda _, form: replace(form, clusters=form.clusters * np.uint64(3)))
    draws = [replicates(analyse(s)).iloc[0, 3:] for s in (first, again, moved)]
    same, other = np.corrcoef(np.array(draws, dtype=float))[0, 1:]
    assert same > 0.9 and abs(other) < 0.25


def test_a_single_group_is_matched_by_person_and_is_more_precise(analyse, plan):
    sample = power.sample(replace(SMALL, method=Method(design="single_group")), 5)
    old, rows = sample.forms["old 1"], np.random.default_rng(0).permutation(1200)[:1150]
    shuffled = Form(old.scores.iloc[rows], old.background.iloc[rows], persons=old.persons[rows])
    sample.forms["old 1"] = shuffled
    paired, apart = (analyse(sample, design=kind) for kind in ("single_group", "random_groups"))
    design = paired.conversions.design
    assert {form: people.n for form, people in design.people.items()} == {
        "new": 1150,
        "old 1": 1150,
    }
    assert "Another 50" in design.checks.to_frame().set_index("check")["detail"]["single group"]
    assert equity.prerequisites(design)["r_forms"].min() > 0.7
    ours, theirs = (equity.verdicts(errors)["mean_diff_se"][0] for errors in (paired, apart))
    assert ours < 0.6 * theirs
    sample.forms["old 1"] = replace(shuffled, persons=shuffled.persons + np.uint64(1))
    with pytest.raises(InputError, match="finds nobody on all"):
        plan(sample, design="single_group")


def test_a_single_groups_absentees_leave_every_form_and_table(plan):
    sample = power.sample(replace(SMALL, method=Method(design="single_group")), 7)
    sample.forms["new"].scores[:200] = np.nan
    design = plan(sample, design="single_group")
    new, old = design.sections["Test"].samples.values()
    assert len(new.rows) < 1005 and (new.rows == old.rows).all()
    assert set(design.responses.item_statistics["n"]) == {len(new.rows)}


def test_the_gap_between_siblings_allows_for_shared_schools(plan):
    """Groups that share every school share its luck, which then leaves their gap."""
    sample = power.sample(replace(SMALL, schools=40, school_sd=0.8, gap=0, drift=0), 6)
    mixed = pd.DataFrame({"group": pd.Categorical(np.tile(["focal", "other"], 600))})
    design = plan(each_form(sample, lambda _, form: replace(form, background=mixed)))
    errors = equity.sampling_errors(convert(design))
    gap = equity.diagnose(errors, [("Test", design.subgroups[0])]).siblings.iloc[0]
    assert gap["p"] == pytest.approx(equity.verdicts(errors)["p"][0], abs=0.08)


def test_errors_do_not_depend_on_the_order_in_which_a_form_lists_shared_schools(analyse):
    sample, school = power.sample(SMALL, 2), identify(np.arange(40)).repeat(30)

    def errors(order):
        def listed(name, form):
            rows = np.arange(1200) if name == "new" else order
            tables = (t.iloc[rows].reset_index(drop=True) for t in (form.scores, form.background))
            return Form(*tables, clusters=school[rows])

        return equity.verdicts(analyse(each_form(sample, listed)))["mean_diff_se"].tolist()

    assert errors(np.arange(1200)[::-1]) == pytest.approx(errors(np.arange(1200)), rel=0.01)
