"""Raters in the score equity study."""

import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from scorelab import data, equity
from scorelab.equity import scoring
from scorelab.equity.analysis.conversions import convert
from scorelab.equity.analysis.marking import subgroup_marking
from scorelab.examples import four_skills

simulation = runpy.run_path(str(Path(__file__).parents[1] / "validation" / "raters.py"))
Case, severities, true_link = (simulation[name] for name in ("Test", "severities", "true_link"))


def design_of(case, seed=0, **keys):
    rng = np.random.default_rng(seed)
    return simulation["study"](case, severities(case, rng), rng, **keys)


def table_of(design):
    return equity.score_table(equity.sampling_errors(convert(design))).set_index("raw")


def said(design):
    return " ".join(str(finding.text) for finding in equity.Marking(design).findings())


def test_rescored_scripts_keep_harsher_marking_out_of_the_table():
    case, rng = Case(harsher=0.5, rescored=1000), np.random.default_rng(0)
    truth = true_link(case, severities(case, rng), rng, people=10_000)

    def bias(design):
        return np.average(
            table_of(design)["scale"][truth.index] - truth["mean"], None, truth["size"]
        )

    rescored, trusting = design_of(case), design_of(replace(case, rescored=0))
    assert abs(bias(rescored)) < 0.5 and bias(trusting) < -2.5
    assert "kept out of the link" in said(rescored) and "unchanged marking" not in said(rescored)
    assert "rests on unchanged marking" in said(trusting)


def test_a_rescoring_is_no_part_of_last_years_marks():
    plain, rescored = (design_of(Case(people=300, rescored=n)) for n in (0, 200))
    totals = [np.sort(d.sections["Test"].samples["old"].raw) for d in (plain, rescored)]
    assert (totals[0] == totals[1]).all()


def test_few_rescored_scripts_widen_the_tables_error():
    few, many = (table_of(design_of(Case(rescored=n)))["se"][20] for n in (40, 2000))
    assert few > 2 * many


@pytest.mark.parametrize("how", [{"rescored": 9}, {"rescored": 200, "rescore_weakest": True}])
def test_rescored_scripts_that_cannot_speak_for_the_rest_are_not_used(how):
    design = design_of(Case(**how))
    assert not design.sections["Test"].marking["old"].used
    assert "too unlike the rest" in said(design)


def test_every_script_may_be_rescored():
    design = design_of(Case(rescored=2000, harsher=0.5))
    assert design.sections["Test"].marking["old"].used


def test_criteria_of_few_points_are_rated_all_the_same(marking):
    rows = marking.ratings(np.zeros(4), people=800, twice=0)
    rows[marking.criteria] //= 2
    rows["form"] = np.where(rows["person"] % 2, "new", "old")
    rows["task"] *= 1 + rows["person"] % 2
    keys = simulation["FORMS"] | {"items": marking.criteria}
    settings = marking.settings(rows, "score_equity", **keys)
    design = equity.plan(data.read_responses(settings), settings)
    assert design.sections["Test"].few_tasks and "rests on unchanged marking" in said(design)


def test_raters_who_stay_are_no_rescoring():
    design = design_of(Case(stay=10, harsher=0.5))
    gap = design.sections["Test"].marking["old"]
    assert gap.rescored == 0 and gap.points > 0.4
    assert "rests on unchanged marking" in said(design)


def test_an_item_model_does_without_anchors_that_were_marked_differently():
    case = Case(people=600, objective=8, rescored=200, harsher=0.5)
    design = design_of(case, equating="true_score", anchor_screening=False)
    assert design.sections["Test"].anchors["old"].tolist() == [f"Q{j}" for j in range(8)]


@pytest.mark.parametrize(
    ("case", "named"),
    [(Case(harsh_for_group=0.4), True), (Case(unfair=0.8, own_raters=True), False)],
)
def test_harsh_raters_are_told_from_an_unfair_task(case, named):
    # Two tasks, 3.2 points a logit, nine tenths of the marks, against the other four fifths.
    design = design_of(case, groups=["group"])
    row = subgroup_marking(design).query("group == 'few' and form == 'new'").iloc[0]
    assert row["named"] == named == ("harsher raters" in said(design))
    assert row["points"] == pytest.approx(1.85 * named, abs=3 * row["se"])


def test_a_subgroup_with_raters_of_its_own_alone_cannot_be_judged():
    design = design_of(Case(people=500, harsh_for_group=0.4, twice=0), groups=["group"])
    assert subgroup_marking(design).query("form == 'new'")["points"].isna().all()
    assert "cannot be told" in said(design)


def test_halves_from_two_raters_leave_an_objective_section_in_whole_points(tmp_path):
    four_skills.write(tmp_path, 0)
    rows, items = pd.read_csv(tmp_path / "ratings.csv"), pd.read_csv(tmp_path / "items.csv")
    keys = {"form_column": "form", "new_form": 2026, "reference_forms": [2025]}
    rated = {"id_column": "candidate", "task_column": "task", "rater_column": "rater"}
    alone = {"responses": rows[rows["task"].isna()], "items": items.query("section == 'Reading'")}
    both = {"responses": rows, "items": items.query("section in ['Reading', 'Writing']")} | rated
    designs = []
    for own in alone, both:
        settings = data.settings_from("score_equity", keys | own)
        designs.append(equity.plan(data.read_responses(settings), settings))
    apart, together = (convert(design).to_frame() for design in designs)
    pd.testing.assert_frame_equal(together[: len(apart)], apart, check_dtype=False, atol=1e-3)
    assert (designs[1].dtm("Reading"), designs[1].dtm("Writing")) == (0.5, 0.25)
    table = table_of(designs[1]).reset_index()
    candidates = data.read_candidates(designs[1].responses.layout, rows.query("form == 2026"))
    scores = scoring.score(scoring.scoring_model(convert(designs[1]), table), candidates, None)
    for name, own in table.groupby("section"):
        assert (
            scores[name].tolist()
            == own.set_index("raw")["reported"][scores[f"{name}_raw"]].tolist()
        )


@pytest.mark.parametrize("columns", [[], ["form"]])
def test_a_rescoring_is_no_part_of_a_candidates_marks_either(columns):
    design = design_of(Case(people=300, rescored=200, harsher=1))
    rows = design.settings.responses.query("form == 'old'").drop(columns=columns)
    candidates = data.read_candidates(design.responses.layout, rows)
    totals = candidates.scores["old"].sum(axis=1)
    assert sorted(totals) == sorted(design.responses.forms["old"].scores.sum(axis=1))


def test_a_gap_is_tried_on_a_fair_test_though_the_anchors_were_marked_differently():
    case = Case(objective=40, rescored=200, harsher=0.5, unfair=1.5)
    design = design_of(case, equating="chained_equipercentile", groups=["group"])
    assert design.sections["Test"].samples["old"].remarked is not None and design.fits_items("Test")
    verdicts = equity.verdicts(equity.sampling_errors(convert(design))).set_index("group")
    assert verdicts.at["few", "verdict"] == "matters"
