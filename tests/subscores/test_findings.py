"""Each computed sentence appears when it should, and not otherwise."""

import json
import re
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from scorelab import subscores
from scorelab.prose import listed
from scorelab.reporting import Report
from scorelab.subscores import scoring
from scorelab.subscores.report import WITH_TABLES, findings, profiles, replication, sample
from scorelab.subscores.simulation import correlated_traits, simulate
from scorelab.subscores.structure.confirmation import Contrast
from scorelab.subscores.value.true_profiles import TrueProfiles
from scorelab.subscores.value.verdicts import (
    AUGMENTED,
    GROUPS,
    INDIVIDUALS,
    NEITHER,
    REPORTED,
    UNDECIDED,
)

REAL, NONE, TOO_FEW = Contrast(0.1, 0.001), Contrast(0.0, 0.001), Contrast(0.02, 0.02)
SAYS = {
    INDIVIDUALS: "Report B to individuals.",
    AUGMENTED: "Report B to individuals in augmented form only",
    GROUPS: "Report B for groups only",
    UNDECIDED: "These data cannot tell for B.",
    NEITHER: "Do not report B.",
}


def judged(*verdicts, source="section", contrast=REAL, **columns):
    """A pool whose one split has these verdicts, on parts named A, B, ..."""
    table = pd.DataFrame({"cluster": list("ABC")[: len(verdicts)], "recommendation": verdicts})
    usual = {"needed": "", "artefact": "", "borderline": False, "possibly_one_passage": False}
    table = table.assign(source=source, chosen=table["recommendation"].isin(REPORTED))
    table = table.assign(**usual | columns)
    skill = contrast.confirmed & (table["artefact"] == "")
    split = SimpleNamespace(verdicts=table, distinctness=pd.DataFrame({"skill": skill}))
    chosen = source if table["chosen"].any() else None
    advice = SimpleNamespace(source=chosen, recommendations=table, splits={source: split})
    return SimpleNamespace(advice=advice, splits={source: 0}, contrasts={source: contrast})


def steps(pool):
    return Report().say(findings.next_steps(Report(), pool)).text


@pytest.mark.parametrize("verdict", SAYS)
def test_each_recommendation_has_its_own_sentence(verdict):
    pool = judged(AUGMENTED if verdict == INDIVIDUALS else INDIVIDUALS, verdict)
    headline = findings.headline(pool)
    assert [kind for kind, words in SAYS.items() if words in headline] == [verdict]
    assert headline.startswith("Both sections" if verdict in REPORTED else "1 of the 2 sections")
    assert ("only group means" in steps(pool)) == (verdict == GROUPS)
    assert "scorelab score" in steps(pool) and "borderline" not in headline


def test_subscores_for_groups_alone_leave_individuals_with_the_total():
    pool = judged(GROUPS, NEITHER)
    assert findings.headline(pool).startswith("Give individuals the total score alone. Report A")
    assert "score candidates" not in steps(pool) and "scores to average" in steps(pool)


def test_the_headline_names_long_sections_and_keeps_them_apart():
    names = ["Listening for gist and detail", "Reading academic texts " * 2, "Integrated writing"]
    headline = findings.headline(judged(*[INDIVIDUALS] * 3, cluster=names))
    assert f"“{names[0]}”, {names[1]} and {names[2]} to individuals" in headline


def test_only_a_chosen_subscore_makes_the_headline_borderline():
    assert "borderline" in findings.headline(judged(INDIVIDUALS, NEITHER, borderline=[True, False]))
    assert "borderline" not in findings.headline(
        judged(INDIVIDUALS, NEITHER, borderline=[False, True])
    )


@pytest.mark.parametrize(
    ("pool", "why", "step"),
    [
        (judged(NEITHER, NEITHER, contrast=NONE), "items measure one skill", "Keep one total"),
        (
            judged(NEITHER, NEITHER, needed=["9 more items.", ""]),
            "do measure skills of their own",
            "To gain a subscore: for A, 9 more items.",
        ),
        (
            judged(NEITHER, NEITHER, artefact="passages", possibly_one_passage=True),
            "need not be skills",
            "add a `passage` column",
        ),
        (
            judged(NEITHER, NEITHER, contrast=NONE, artefact="passages", possibly_one_passage=True),
            "items measure one skill",
            "Keep one total",
        ),
        (
            judged(NEITHER, UNDECIDED, needed=["", "About 5,000 people."]),
            "cannot tell for B",
            "To settle what is open: for B, about 5,000 people.",
        ),
        (
            judged(NEITHER, source="cluster", contrast=TOO_FEW),
            "cannot tell whether any subscore",
            "Test more people",
        ),
    ],
)
def test_without_subscores_the_findings_give_one_reason_and_one_step(pool, why, step):
    headline = findings.headline(pool)
    assert "report the total score alone" in headline and why in headline
    assert ("cannot tell" in why) != headline.startswith("No subscore is worth reporting")
    assert step in steps(pool) and len(steps(pool).splitlines()) == 1


def test_only_found_clusters_have_to_be_named():
    assert "name it only" in steps(judged(INDIVIDUALS, INDIVIDUALS, source="cluster"))
    assert "name it only" not in steps(judged(INDIVIDUALS, INDIVIDUALS))


@pytest.mark.parametrize(
    ("p", "bends", "bend", "words"),
    [
        (1e-9, True, -0.3, "differ from skill to skill (p < 0.001). Most clearly, “y” stands 0.30"),
        (0.01, True, 0.05, "higher on A than its own overall level, which is little."),
        (0.4, False, 0.3, "do not clearly differ from skill to skill (p = 0.400)."),
        (np.nan, False, 0.3, "cannot be tested (too few clusters for so many groups and"),
    ],
)
def test_the_sentence_on_profiles_follows_the_test(p, bends, bend, words):
    means = pd.DataFrame({"group": ["x", "y"], "mean": [0.4, bend], "se": [1, 0.01]})
    means = means.assign(variable="L1", cluster="A", equal_gap=0)
    tests = pd.DataFrame([{"shape_p": p, "bends": bends, "obstacle": "too few clusters"}])
    text = profiles.reading("section", TrueProfiles(means, tests.assign(variable="L1")))
    assert words in text and ("Most clearly" in text) == bends


@pytest.mark.parametrize(
    ("p", "answer"),
    [([0.01, 0.01], "Yes:"), ([0.01, 0.5], "Partly:"), ([0.5], "No:"), ([], "Replication cannot")],
)
def test_replication_is_read_from_the_forms_alone(p, answer):
    pairs = pd.DataFrame({"data_set": ["pool", *"AB"[: len(p)]], "overlap_p": [0.01, *p]})
    assert replication.matching(pairs.assign(overlap=0.8, overlap_chance=0.4)).startswith(answer)


def test_an_undeclared_design_is_stated_with_any_repeaters(make):
    pool = subscores.data_set(make(people=200).scores)
    plain, repeated = (sample.sampling(pool, SimpleNamespace(recurring=n), None) for n in (0, 7))
    assert plain.endswith("drawn one by one, not in schools or centres, and count equally.")
    assert "7 identifiers" in repeated.removeprefix(plain)


def test_one_name_is_never_hidden():
    assert [listed("ABCD"[:n], 2) for n in (3, 4)] == ["A, B and C", "A, B and 2 more"]


def test_a_weighted_sample_of_schools_from_findings_to_scores(run, rng):
    school = np.repeat(np.arange(40), 30)
    abilities = correlated_traits(1200, 2, 0.4, rng) + np.outer(school % 2, [0.8, 0])
    test = simulate(abilities, [12, 12], rng, slope=1.8, difficulty_sd=0.5)
    test.scores.iloc[:, -1] = 1 - test.scores.iloc[:, -1]
    table = test.scores.assign(school=school, w=np.tile([1, 3], 600), track=school % 2)
    items = pd.DataFrame({"item": test.scores.columns, "section": np.repeat(["R", "L"], 12)})
    result = run(table, items, weight_column="w", cluster_column="school", groups=["track"])

    assert result.findings.startswith("Both sections earn a score of their own. Report R and L to")
    assert (
        "drawn by school (40 in all). With their weights, they count as about 960"
        in result.findings
    )
    assert "What to do next\n\n- Look into Q24, which the checks left out" in result.findings
    assert 'href="tables/profile_tests_declared.csv"' in result.html
    (said,) = re.findall(r"By track, the gaps differ[^\n]*overall level", result.findings)
    assert result.text.count(said) == 2  # in its section too, word for word
    bases = result.table("group_value")["basis"].unique()
    assert f"judged for {listed('the ' + basis for basis in bases)}." in result.text
    assert "No subscore is judged for groups" not in result.text
    in_view = re.sub(r"(?s)<details.*?</details>", "", result.html)
    assert ", ".join(items["item"][:12]) in in_view
    assert not re.search(r"\bnan\b|No conclusion|These sums hold only", result.text)
    assert set(re.findall(r'href="#([\w-]+)', result.html)) <= set(
        re.findall(r'id="([\w-]+)', result.html)
    )
    for name in set(re.findall(r'href="(tables/[\w.]+)"', result.html)):
        assert (result.folder / name).is_file()
    assert json.loads((result.folder / scoring.MODEL_FILE).read_bytes())["chosen"] == ["R", "L"]

    names = result.names  # the call that serves the forms does just what the notebook does
    again = subscores.analyse(names["pool"], names["settings"], names["responses"].checks)
    for section in WITH_TABLES:
        for (name, ours, _), (_, its, _) in zip(
            section.saved(names["analyses"]["pool"]), section.saved(again), strict=True
        ):
            pd.testing.assert_frame_equal(ours, its, obj=name)


def test_a_failed_check_leads_and_nothing_confident_stands_beside_it(make, run):
    scores = make([10, 10], 0.4, 800, slope=1.8).scores
    scores.iloc[:, :18:2] = 1 - scores.iloc[:, :18:2]
    result = run(scores, "Q*")
    assert "failed" in set(result.table("checks")["outcome"])
    assert result.findings.startswith("These data cannot carry the study")
    confident = r"earn a score|worth reporting|do form clusters|: confirmed|better than the total"
    assert not re.search(confident, result.text)
    assert set(result.table("recommendations")["recommendation"]) == {UNDECIDED}
    assert not result.table("structure")["confirmed"].any()
    assert list(result.table("summary")["structure"]) == ["withheld"]
