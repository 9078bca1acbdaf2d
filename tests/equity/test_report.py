"""What the report says: each sentence with a result that calls for it, and one that does not."""

import re
from dataclasses import replace
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import scorelab
from scorelab import InputError, equity
from scorelab.equity import conclusion, power
from scorelab.equity.accounts import accounts
from scorelab.equity.analysis.calibration import Cell, Note
from scorelab.equity.analysis.differences import Obstacle
from scorelab.equity.analysis.second_sample import read_together
from scorelab.equity.design.structure import EVERYONE
from scorelab.equity.power.scenarios import FOCAL
from scorelab.equity.settings import Method
from scorelab.reporting import Finding, Urgency
from scorelab.responses import Responses

SMALL = {"section": "Test", "variable": "group", "n": 500, "resd": 0.1, "real": False}
SMALL |= {"mean_diff": 0.1, "mean_diff_se": 0.1, "verdict": "negligible", "obstacle": None}
SMALL |= {"p": 0.01, "n_needed": np.nan, "cut_score": 12, "pass_rate": 0.2, "pass_rate_own": 0.29}
OPEN = {"resd": 0.4, "verdict": "inconclusive"}
REAL = OPEN | {"real": True, "mean_diff": 0.4}
LARGE = {"resd": 0.9, "mean_diff": 0.8, "real": True, "verdict": "matters"}
TOO_FEW = OPEN | {"obstacle": Obstacle.FEW_PEOPLE.value}


def verdicts(*changes, groups="abc"):
    """Negligible differences, but for these changes to the first groups."""
    changes += ({},) * (len(groups) - len(changes))
    rows = [SMALL | {"group": g} | change for g, change in zip(groups, changes, strict=True)]
    table = pd.DataFrame(rows, columns=[*SMALL, "group"])
    return table.assign(reading=table["verdict"])


def headline(*changes, cuts=None, lead=None, groups="abc"):
    at_cuts = verdicts(groups="") if cuts is None else verdicts(*cuts)
    table, found = verdicts(*changes, groups=groups), [Finding(Urgency.CAUTION, "", "", lead=lead)]
    return conclusion.headline(equity.example_errors().design, table, at_cuts, found).text


def said(findings):
    return " ".join(f"{f.topic}. {f.text} {f.step or ''} {f.lead or ''}" for f in findings)


def others(*changes):
    return said(conclusion.other_groups(equity.example_errors().design, verdicts(*changes)))


def at_mark(*changes):
    return said(equity.Verdicts(equity.example_errors(), None, verdicts(*changes)).findings())


def presumed(equating="true_score", **change):
    design = replace(equity.example_errors().design, method=Method(equating=equating))
    table = equity.prerequisites(design).assign(r_new=0.9, r_reference=0.9, effect_size=0.1)
    return said(equity.Description(design, table.assign(**change)).findings())


def audited(total, group=None):
    table = verdicts(total | {"variable": "Total"}, group or {}, groups="Ta").assign(changed=0.7)
    errors = equity.example_errors()
    return said(equity.Audit(errors, table, equity.operational_curves(errors)).findings())


def spans(**keys):
    run = {"section": "Test", "variable": "group", "group": "a", "raw_from": 3, "raw_to": 5}
    design = replace(equity.example_errors().design, **keys)
    return said(conclusion.at_some_scores(design, pd.DataFrame([run])))


def repeated(identifiers):
    with mock.patch.object(Responses, "recurring", identifiers):
        return said(equity.describe(equity.example_errors().design).findings())


def odd(subgroup):
    note = Note(Cell("Test", "new", subgroup), "Q7", "negative slope", "kept")
    return said(replace(equity.example_errors().conversions.links, notes=[note]).findings())


def through(p):
    links = pd.DataFrame({"reference_form": ["B", "C"], "resd": [0.1, 0.9], "p_links_agree": p})
    diagnosis = equity.diagnose(equity.example_errors(), [])
    links = links.assign(section="Test", **FOCAL._asdict())
    return equity.likely_cause(replace(diagnosis, links=links), "Test", FOCAL).text


MANY = [f"group {k}" for k in range(26)]
CASES = """
For practical purposes, scores mean the same for every group | headline() | headline(lead="But.")
makes no practical difference for 3 of the 3 groups. But. | headline(lead="But.") | headline(OPEN, lead="But.")
Each variable has only one group | headline(groups="") | headline()
Scores do not mean the same for every group | headline(LARGE) | headline(REAL)
Scores do not mean the same for every group | headline(cuts=[LARGE]) | headline(cuts=[REAL])
matters for 2 of the 3 groups: a and b. It makes no practical difference for 1. | headline(LARGE, LARGE) | headline(LARGE)
: a. It may matter for 1 and is an open question for 1. | headline(LARGE, REAL, OPEN) | headline(LARGE, OPEN, OPEN)
of the 26 groups: | headline(*[LARGE] * 10, groups=MANY) | headline(*[LARGE] * 11, groups=MANY)
groups: “x, y”. | headline(LARGE, groups=["x, y", "z"]) | headline({}, LARGE, groups=["x, y", "z"])
may matter for 1 of the 3 groups: a. | headline(REAL) | headline(dict(REAL, obstacle="ability"))
not every group is cleared | headline(cuts=[OPEN]) | headline(cuts=[OPEN, LARGE])
These data cannot tell | headline(OPEN, OPEN, TOO_FEW) | headline(OPEN, TOO_FEW)
At the pass marks, it matters for 1 of the 3 groups: a. | headline(cuts=[LARGE]) | headline(LARGE, cuts=[])
negligible for b and c. | others(OPEN) | others()
large enough to matter for a. | others(OPEN) | others(TOO_FEW)
about 3 times as many people | others(dict(OPEN, n_needed=1500)) | others(OPEN)
a: fewer than 100 test takers on a form. Merge | others(TOO_FEW) | others(OPEN)
Merge | others(TOO_FEW) | others(dict(OPEN, obstacle="failed check: wrong keys"))
negligible for | at_mark(OPEN, OPEN) | at_mark(OPEN, OPEN, OPEN)
The gap there matters for a. | at_mark(LARGE) | at_mark(REAL)
moves the pass rate, for a. | at_mark(dict(real=True)) | at_mark(dict(real=True, pass_rate_own=0.205))
cannot tell whether the gap there matters for a and b. | at_mark(OPEN, TOO_FEW) | at_mark(OPEN)
differ by up to 0.40 standard deviations | presumed("tucker", effect_size=-0.4) | presumed(effect_size=-0.4)
shared with form old 1 correlate under 0.7 | presumed(r_new=0.6) | presumed()
Scores on the two forms correlate 0.70 | presumed(r_forms=0.7) | presumed(r_forms=0.9)
each item has a difficulty and a slope | presumed() | presumed("tucker")
0.90 raw points of form old 1 off, and on average too low; 70% | audited(LARGE) | audited(dict(LARGE, mean_diff=-0.8))
neither confirmed nor faulted | audited(OPEN) | audited(TOO_FEW)
the reported scores hold | audited({}) | audited(OPEN)
For some groups, the scores that were reported are not | audited({}, LARGE) | audited(LARGE, LARGE)
Whether they suit a stays open | audited({}, OPEN) | audited({})
matter for a at raw scores of 3 to 5 | spans() | others()
Give any pass marks as `cut_scores` | spans(cut_scores={}) | spans()
More than one form holds 12 identifiers | repeated(12) | repeated(0)
Q7 on form new (negative slope) | odd(EVERYONE) | odd(FOCAL)
largest against form C | through(0.001) | through(0.4)
"""  # noqa: E501


@pytest.mark.parametrize("case", CASES.strip().splitlines(), ids=lambda case: case[:50])
def test_a_sentence_appears_only_when_it_is_true(case):
    words, calls_for_it, does_not = case.split(" | ")
    assert words in eval(calls_for_it)
    assert words not in eval(does_not)


@pytest.mark.parametrize(
    "first, second, reading",
    [
        (LARGE, LARGE, "matters"),
        (LARGE, OPEN, "matters"),
        (OPEN, LARGE, "matters"),
        (OPEN | {"p": 0.3}, LARGE, "samples disagree"),
        (LARGE, {}, "samples disagree"),
        ({}, LARGE, "samples disagree"),
        (LARGE, LARGE | {"mean_diff": -0.8}, "samples disagree"),
        ({}, OPEN, "negligible"),
        ({}, REAL, "inconclusive"),
        (OPEN, {}, "inconclusive"),
        (LARGE, TOO_FEW, "matters"),
        (TOO_FEW, LARGE, "inconclusive"),
    ],
)
def test_two_samples_get_one_reading(first, second, reading):
    shuffled = verdicts(second).iloc[::-1]
    assert read_together(verdicts(first), shuffled)["reading"].tolist()[0] == reading


def told(errors):
    """Each flagged group's account."""
    table, cuts = equity.verdicts(errors), equity.cut_verdicts(errors)
    diagnosis = equity.diagnose(errors, equity.flagged(errors.design, table, cuts))
    return {account.subgroup.group: account for account in accounts(diagnosis, table, cuts)}


RANDOM = power.Scenario(3000, 10_000, 20, drifting=3, method=Method(design="random_groups"))


@pytest.mark.parametrize("drift, favoured, other", [(1, "new", "old 1"), (-1, "old 1", "new")])
def test_the_paragraph_names_the_form_that_is_truly_easier(analyse, drift, favoured, other):
    sample = power.sample(replace(RANDOM, drift=1.5 * drift), seed=1)
    errors = analyse(sample, design="random_groups", cut_scores=[10], dtm=0.3)
    text, row = told(errors)["focal"].finding().text, equity.verdicts(errors).iloc[0]
    assert f"favoured by form {favoured}: " in text and f"{row['resd']:.2f} points of 20" in text
    assert f"who took form {other} and" in text and "I001" in text and "anchor" not in text
    assert f"on form new are {'easier' if drift > 0 else 'harder'}" in text
    changed = equity.score_changes(errors.conversions).iloc[0]["changed"]
    assert f"{changed:.0%} would score {'lower' if drift > 0 else 'higher'}" in text


def test_a_gap_that_changes_direction_favours_neither_form(analyse):
    """The new form spreads the focal group out: its weak do worse there, and its strong better."""
    sample = power.sample(RANDOM, seed=3)
    scores = sample.forms["new"].scores
    focal = scores.iloc[: RANDOM.focal]
    scores.iloc[: RANDOM.focal, :8] = np.tile(focal.sum(axis=1) > 10, (8, 1)).T.astype("float32")
    text = told(analyse(sample, design="random_groups", dtm=0.3))["focal"].finding().text
    more, less = map(
        int, re.search(r"more around a raw score of (\d+), less at (\d+)", text).groups()
    )
    assert "Neither form is favoured" in text and "either form and" in text and less < 10 < more


def test_a_gap_that_only_the_second_sample_shows_to_matter_says_so(analyse):
    errors = analyse(power.sample(replace(RANDOM, drift=1), seed=1), design="random_groups")
    table = equity.verdicts(errors).assign(verdict="inconclusive", real=False, reading="matters")
    diagnosis = equity.diagnose(errors, equity.flagged(errors.design, table))
    assert "second sample shows it" in accounts(diagnosis, table, None)[0].finding().text


def test_leaked_anchors_favour_the_new_form_though_the_groups_own_table_says_otherwise(analyse):
    leak = power.Scenario(750, 3000, 48, drifting=4, drift=1.0, slope_spread=0.1)
    errors = analyse(power.sample(leak, seed=0))
    assert equity.verdicts(errors).at[0, "mean_diff"] > 0.5  # as if the new form were harder
    account = told(errors)["focal"]
    assert all(f"I00{k}" in account.causes["Test"].remedy for k in range(1, 5))
    text = account.finding().text
    assert "own table is not the fair one" in text and "favoured by form new" in text
    assert "would score lower" in text and "from the data of form new alone" in text


def test_both_readings_are_given_when_the_anchors_differ_as_a_block(analyse):
    leak = power.Scenario(1500, 6000, 48, drifting=12, drift=0.3)
    text = told(analyse(power.sample(leak, seed=1)))["focal"].finding().text
    assert "which set is at fault" in text and "favoured by" not in text
    assert "form new gave it too little" in text and "each form's own reviewed" in text


def test_nor_is_one_named_when_the_anchors_cannot_be_looked_into(analyse):
    errors = analyse(power.sample(power.Scenario(750, 3000, 48, drifting=4, drift=1.0), seed=0))
    untraced = equity.diagnose(errors, [])
    text = accounts(untraced, equity.verdicts(errors), None)[0].finding().text
    assert "can point the wrong way" in text and "favoured by" not in text


def test_a_group_that_only_echoes_another_is_told_so(analyse, regroup):
    sample = power.sample(replace(RANDOM, focal=4000, total=10_000, drift=2.5), seed=2)
    three = regroup(sample, lambda _, old: old.where(old.index < 7000, "third"))
    found = told(analyse(three, design="random_groups", dtm=0.3))
    assert found["focal"].causes["Test"].text.startswith("The likely cause is that I00")
    assert "another group, focal," in found["third"].finding().text


def test_a_gap_that_guessing_gives_is_put_down_to_the_method(analyse):
    fair = power.Scenario(focal=8000, total=24_000, items=40, gap=-1.5, guessing=0.3)
    fair.pool.curves.intercept[10:40, 1] -= 1.5
    finding = told(analyse(power.sample(fair, seed=2), model="rasch", dtm=0.2))["focal"].finding()
    assert "says nothing about the forms" in finding.text and "favoured" not in finding.text
    assert "`model: 3pl`" in finding.step


def test_results_show_themselves_briefly_and_plot(sample):
    errors = equity.example_errors()
    links = errors.conversions.links
    fit = scorelab.calibrate(sample.forms["new"].scores)
    for result in fit, links.fits, links, errors.conversions, errors:
        assert isinstance(result.plot(), Figure)
        assert "<table" in result._repr_html_() and len(repr(result)) < 1200
    assert repr(errors.design).startswith("[Simulated]\nForm new is equated to old 1")


@pytest.mark.parametrize(
    "key, hint", [(("Test", ("group", "focl")), "focal"), (("Tset", FOCAL), "Test")]
)
def test_an_unknown_group_or_score_raises(key, hint):
    errors, flag = equity.example_errors(), (key[0], equity.Subgroup(*key[1]))
    for ask in errors.conversions.scale, errors.conversions.difference, errors.factor:
        with pytest.raises(InputError, match=hint):
            ask(*flag)
    for ask in equity.diagnose, equity.ability_alone:
        with pytest.raises(InputError, match=hint):
            ask(errors, [flag])


def test_a_group_that_is_too_small_has_no_conversion_and_says_so(sample, analyse):
    conversions = analyse(sample, min_group_size=500).conversions
    assert np.isfinite(conversions.scale("Test", EVERYONE)).all()
    with pytest.raises(InputError, match="no conversion for “focal”"):
        conversions.scale("Test", FOCAL)
