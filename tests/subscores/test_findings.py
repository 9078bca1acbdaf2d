"""The report's findings, from end to end."""

import json
import re

import numpy as np
import pandas as pd

from scorelab.data.candidates import MODEL_FILE
from scorelab.prose import listed
from scorelab.subscores.simulation import correlated_traits, simulate
from scorelab.subscores.value.verdicts import Report


def test_one_name_is_never_hidden():
    assert [listed("ABCD"[:n], 2) for n in (3, 4)] == ["A, B and C", "A, B and 2 more"]


def test_a_weighted_sample_of_schools_from_findings_to_scores(run, rng, tmp_path):
    school = np.repeat(np.arange(40), 30)
    abilities = correlated_traits(1200, 2, 0.4, rng) + np.outer(school % 2, [0.8, 0])
    test = simulate(abilities, [12, 12], rng, slope=1.8, difficulty_sd=0.5)
    test.scores.iloc[:, -1] = 1 - test.scores.iloc[:, -1]
    table = test.scores.assign(school=school, w=np.tile([1, 3], 600), track=school % 2)
    items = pd.DataFrame({"item": test.scores.columns, "section": np.repeat(["R", "L"], 12)})
    keys = {"weight_column": "w", "cluster_column": "school", "groups": ["track"]}
    result = run(table, items, output_dir=tmp_path, **keys)

    assert result.findings.startswith("Both sections earn a score of their own. Report R and L to")
    assert "by school (40 in all). With their weights, they count as about 960" in result.findings
    assert "Q24" in result.findings and "differ from skill to skill" in result.findings
    assert not re.search(r"\bnan\b|No conclusion|These sums hold only", result.text)
    page = (tmp_path / "report.html").read_text("utf-8")
    assert set(re.findall(r'href="#([\w-]+)', page)) <= set(re.findall(r'id="([\w-]+)', page))
    assert json.loads((tmp_path / MODEL_FILE).read_bytes())["chosen"] == ["R", "L"]


def test_a_failed_check_leads_and_nothing_confident_stands_beside_it(make, run):
    scores = make([10, 10], 0.4, 800, slope=1.8).scores
    scores.iloc[:, :18:2] = 1 - scores.iloc[:, :18:2]
    result = run(scores, "Q*")
    assert "failed" in set(result.table("checks")["outcome"])
    assert result.findings.startswith("These data cannot carry the study")
    confident = r"earn a score|worth reporting|: confirmed|beat the total"
    assert not re.search(confident, result.text)
    assert set(result.table("recommendations")["recommendation"]) == {Report.UNDECIDED}
    assert not result.table("structure")["confirmed"].any()
    assert list(result.table("summary")["structure"]) == ["withheld"]
