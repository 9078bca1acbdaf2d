"""Each fault is found on simulated data, and its innocent look-alike is not."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from scorelab import InputError
from scorelab.examples.simulation import run_out_of_time
from scorelab.psychometrics.checks import Check, Checks, screen
from scorelab.psychometrics.checks.result import DataChecks
from scorelab.psychometrics.sampling import identify
from scorelab.reporting import Urgency


def found(responses, raw=False):
    checks = screen(responses, keep_raw_scores=raw).checks
    return [(check.name, check.outcome) for check in checks if check.outcome != "passed"]


def first(responses, raw=False):
    """The first check, and the first form's scores afterwards."""
    screened = screen(responses, keep_raw_scores=raw)
    return screened.checks[0], screened.forms["F1"].scores.to_numpy()


@pytest.mark.parametrize("raw", [False, True])
@pytest.mark.parametrize("people", [40, 3000])
def test_sound_data_pass_untouched(draw, study, rng, people, raw):
    scores = draw(people, 12, 3, correlation=0.4, passage=np.arange(36) // 4)
    responses = study(scores, sections=3, groups=np.resize(["a", "b"], people))
    screened = screen(responses, keep_raw_scores=raw)
    assert set(screened.checks.to_frame()["outcome"]) == {"passed"}
    assert [f.urgency for f in DataChecks(None, screened.checks, None).findings()] == [
        Urgency.CLEAR
    ]
    assert screened.forms["F1"] is responses.forms["F1"]
    assert screen(screened, keep_raw_scores=raw) is screened


def test_item_statistics_are_those_of_the_weighted_people(draw, study, rng):
    scores, copies = draw(300, 6, 2), rng.integers(1, 5, 300)
    scores[:40, 2] = np.nan
    omitted = np.zeros(scores.shape, dtype=bool)
    omitted[100:130, 4] = omitted[200:203, -2:] = True
    scores[omitted] = 0
    responses = study(scores, sections=2, weights=copies / 3.0, omitted=omitted)
    table = screen(responses).item_statistics
    repeated = pd.DataFrame(scores.repeat(copies, axis=0))
    centred = (repeated - repeated.mean()).fillna(0)
    rest = [centred.iloc[:, i // 6 * 6 :].iloc[:, :6].sum(axis=1) - centred[i] for i in range(12)]
    assert list(table["n"]) == [300, 300, 260, *[300] * 9]
    np.testing.assert_allclose(table["mean"], repeated.mean(), atol=1e-5)
    expected = [repeated[i].corr(rest[i]) for i in range(12)]
    np.testing.assert_allclose(table["item_rest"], expected, atol=1e-4)
    shares = np.average(omitted, axis=0, weights=copies)
    np.testing.assert_allclose(table["omitted"], shares * (np.arange(12) < 10), atol=1e-5)
    np.testing.assert_allclose(table["not_reached"], shares * (np.arange(12) >= 10), atol=1e-5)


@pytest.mark.parametrize("blank", [True, False])
def test_an_item_that_a_subgroup_was_never_given(draw, study, blank):
    scores, groups = draw(), np.repeat(["a", "b"], [850, 150])
    item = np.abs(scores.mean(axis=0) - 0.5).argmin()
    omitted = np.outer(groups == "b", np.arange(20) == item)
    scores[omitted] = 0
    given = {"groups": groups, "omitted": omitted if blank else None}
    check, _ = first(study(scores, **given), raw=True)
    assert (check.name, check.outcome) == ("items never given", "failed")
    assert check.items == (f"Q{item + 1}",) and "“b”" in check.detail
    check, after = first(study(scores, **given))
    assert check.outcome == "handled" and (np.isnan(after) == omitted).all()
    if blank:
        with pytest.raises(InputError, match=f"Q{item + 1} is blank for the 150 .*exclude_items"):
            screen(study(scores, declared=False, **given))


def test_a_weak_group_may_all_miss_a_hard_item(draw, study):
    scores = draw()
    weakest = scores.sum(axis=1).argsort()[:60]
    assert not scores[weakest].any(axis=0).all()
    groups = np.where(np.isin(np.arange(1000), weakest), "weak", "other")
    assert "items never given" not in dict(found(study(scores, groups=groups), raw=True))


@pytest.mark.parametrize("columns", [slice(None), slice(20)])
def test_a_pile_of_zeros_is_asked_about_unless_the_study_explains_it(draw, study, columns):
    scores = draw(sections=2, difficulty=-0.5)
    assert "absentees" not in dict(found(replace(study(scores, sections=2), zeros_declared=False)))
    scores[:120, columns] = 0
    responses = study(scores, sections=2)
    assert screen(responses, keep_raw_scores=True).forms["F1"].scores.notna().all(axis=None)
    with pytest.raises(InputError, match=r"12\d of 1,000 people score 0.*`zeros: earned`"):
        screen(replace(responses, zeros_declared=False))


def test_zeros_of_one_small_subgroup(draw, study):
    scores = draw(6000, difficulty=0.5)
    scores[:70] = 0
    responses = study(scores, groups=np.repeat(["b", "a"], [300, 5700]))
    with pytest.raises(InputError, match="people in “b”"):
        screen(replace(responses, zeros_declared=False))


def test_the_zeros_of_a_hard_test_are_no_pile(draw, study):
    responses = replace(study(draw(4000, 12, difficulty=1.2)), zeros_declared=False)
    assert "absentees" not in dict(found(responses))


@pytest.mark.parametrize("mirrored", [False, True])
def test_a_copy_is_named_even_after_a_few_edits(draw, study, mirrored):
    scores = draw()
    scores[8:, 14] = np.abs(mirrored - scores[8:, 3])
    screened = screen(study(scores))
    assert "Q15" in screened.checks[0].detail and "Q4" in screened.checks[0].detail
    assert set(screened.set_aside["item"]) <= {"Q15"} and len(screened.set_aside)
    assert ("copied items", "failed") in found(screened, raw=True)


def test_keys_are_judged_within_their_own_section(draw, study):
    scores = draw(length=8, sections=3)
    scores[:, 16:] = 1 - scores[:, 16:]  # a scale that runs against the others, as anxiety does
    assert not found(study(scores, sections=3))
    scores[:, 18] = 1 - scores[:, 18]
    screened = screen(study(scores, sections=3))
    assert list(screened.set_aside["item"]) == ["Q19"] and not screened.checks.failed()
    scores[:, :3] = 1 - scores[:, :3]
    (failure,) = screen(study(scores, sections=3)).checks.failed()
    assert (failure.section, failure.items) == ("S1", ("Q1", "Q2", "Q3"))


def test_half_of_the_items_reversed_do_not_cancel(draw, study):
    scores = draw(length=10)
    scores[:, ::2] = 1 - scores[:, ::2]
    assert found(study(scores)) == [("wrong keys", "failed")]


def test_every_item_to_be_mended_is_named(draw, study):
    scores = draw(length=30)
    scores[:, :12] = 1 - scores[:, :12]
    (failure,) = screen(study(scores)).checks.failed()
    assert "Q11 and Q12 fall as the other 18 items rise" in failure.detail


def test_the_weakest_items_are_shown_and_all_are_saved(draw, study):
    screened = screen(study(draw(length=45)))
    checked = DataChecks(screened, screened.checks, screened.item_statistics)
    weakest = screened.item_statistics.nsmallest(1, "item_rest")["item"].item()
    assert checked.weakest_items().text.splitlines()[2].startswith(weakest)
    assert [len(rows) for table, rows in checked.tables().items() if "item" in table.name] == [45]


def test_small_forms_pool_their_evidence_against_a_key(draw, study):
    scores = draw(600)
    scores[:, 5] = 1 - scores[:, 5]
    aside = screen(study(*np.split(scores, 30))).set_aside
    assert set(aside["item"]) == {"Q6"} and len(aside) > 20


def test_a_few_schools_are_less_evidence_than_their_pupils(draw, study):
    scores = draw(10)
    scores[:, 0] = scores[:, 1:].sum(axis=1) <= np.sort(scores[:, 1:].sum(axis=1))[1]
    scores = scores.repeat(30, axis=0)
    schools = identify(np.arange(300) // 30)
    assert "wrong keys" in dict(found(study(scores)))
    assert "wrong keys" not in dict(found(study(scores, clusters=schools)))


@pytest.mark.parametrize("blank", [True, False])
def test_answers_past_a_time_limit_are_not_given(draw, study, rng, blank):
    scores, unreached = run_out_of_time(draw(3000, 40, difficulty=-0.5), 0.2, rng)
    responses = study(scores, omitted=unreached if blank else None)
    check, after = first(responses)
    assert (check.name, check.outcome) == ("time limit", "handled")
    assert np.isnan(after)[unreached].mean() > (0.99 if blank else 0.5)
    assert np.isnan(after)[~unreached].mean() < 0.01
    check, after = first(responses, raw=True)
    assert check.name == "time limit" and (after == scores).all()


def test_a_section_may_have_its_own_time_limit(draw, study, rng):
    scores, omitted = draw(sections=2), np.zeros((1000, 40), dtype=bool)
    scores[:, :20], omitted[:, :20] = run_out_of_time(scores[:, :20], 0.2, rng)
    check, after = first(study(scores, sections=2, omitted=omitted))
    assert check.section == "S1" and (np.isnan(after) == omitted).all()


def test_scattered_omissions_and_a_last_skill_are_no_time_limit(draw, study, rng):
    scores = draw(8000, 8, 4, correlation=0.4)
    omitted = (scores == 0) & (rng.random(scores.shape) < 0.4)
    assert not found(study(scores, omitted=omitted))


@pytest.mark.parametrize(("difficulty", "outcome"), [(-2.7, "handled"), (4.5, "failed")])
def test_floors_and_ceilings(draw, study, difficulty, outcome):
    assert found(study(draw(2000, difficulty=difficulty))) == [("floors and ceilings", outcome)]


def test_a_subgroup_at_the_ceiling_costs_only_its_own_verdict(draw, study):
    scores = draw()
    scores[:80] = 1
    groups = np.repeat(["native", "learner"], [100, 900])
    checks = screen(study(scores, groups=groups), keep_raw_scores=True).checks
    assert checks.failed("S1", "F1", ("g", "native")).reason == "failed check: floors and ceilings"
    assert not checks.failed("S1", "F1", ("g", "learner"))


def test_a_failure_bears_on_its_own_scope():
    checks = Checks() + [Check("keys", "failed", "Look.", "R", "A"), Check("keys", "passed", "")]
    assert checks.failed() and checks.failed(["L", "R"], "A", ("g", "x"))
    assert not checks.failed("L") and not checks.failed("R", "AB")
    assert list(checks.to_frame()["outcome"]) == ["failed"]
    assert DataChecks(None, checks, None).findings()[0].text.text == "Look."
