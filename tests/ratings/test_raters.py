"""Severity, agreement, connectedness and the shares of variance."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from scorelab.examples.simulation import allocate, rate
from scorelab.psychometrics.raters import compare_raters
from scorelab.subscores.value.halo import halo

SEVERITY = np.linspace(-0.5, 0.5, 8)


def test_severities_are_those_of_ordinary_least_squares(marking):
    rows = marking.ratings(SEVERITY, people=200)
    design = pd.get_dummies(rows[["rater", "task", "person"]].astype(str)).to_numpy(float)
    effects = np.linalg.lstsq(design, rows[marking.criteria].sum(axis=1))[0][:8]
    table = compare_raters(marking.read(rows)).table
    assert_allclose(table["severity"], effects.mean() - effects, atol=1e-6)
    assert table["n"].tolist() == rows["rater"].value_counts().sort_index().tolist()


def test_a_rater_of_weak_people_is_not_called_harsh(marking):
    rng = np.random.default_rng(0)
    plan = allocate(900, 2, 3, rng, by_person=True)
    first = plan.drop_duplicates("person")["rater"].to_numpy()
    quality = (rng.normal(0, 0.6, 900) + 1 - first)[:, None] + rng.normal(0, 0.4, (900, 2))
    rows = rate(plan, quality, np.zeros(3), rng)
    assert np.ptp(rows.groupby("rater")[marking.criteria].mean().sum(axis=1)) > 4
    found = compare_raters(marking.read(rows))
    assert found.table["severity"].abs().max() < 0.4
    assert "No rater is clearly" in found.findings()[0].text


def test_intervals_cover_equal_raters(marking):
    samples = (marking.ratings(np.zeros(40), seed=seed, halo=0.3) for seed in range(8))
    table = pd.concat(compare_raters(marking.read(rows)).table for rows in samples)
    assert 0.92 < (table["severity"].abs() < 1.96 * table["se"]).mean() < 0.98


def test_panels_that_share_nobody_are_not_compared(marking):
    mild, harsh = (marking.ratings(np.full(4, each), seed=each) for each in (0, 1))
    rows = pd.concat([mild, harsh.assign(rater=harsh["rater"] + 4, person=harsh["person"] + 600)])
    found = compare_raters(marking.read(rows))
    assert found.table["panel"].tolist() == [1] * 4 + [2] * 4
    assert found.table["severity"].abs().max() < 0.5
    assert "2 panels" in found.findings()[0].text
    assert len(found.plot().axes) == 2


def test_raters_who_each_keep_to_one_task_are_not_compared_across_tasks(marking):
    rows = marking.ratings(np.zeros(3))
    table = compare_raters(marking.read(rows.assign(rater=rows["rater"] + 3 * rows["task"]))).table
    assert table["panel"].tolist() == [1, 1, 1, 2, 2, 2]


def test_one_rater_a_person_shows_nothing_of_the_raters(marking):
    found = compare_raters(marking.read(marking.ratings(SEVERITY, twice=0, by_person=True)))
    assert found.table[["severity", "se", "agreement", "panel"]].isna().all(axis=None)
    assert found.variance["rater"].isna().all()
    assert "No raters can be compared" in found.findings()[0].text
    assert "[Figure" not in repr(found)


def test_agreement_counts_the_marks_that_a_second_rater_matched(marking):
    rows = marking.ratings(np.zeros(2), people=100, tasks=1, twice=1)
    first, second = (own[marking.criteria].to_numpy() for _, own in rows.groupby("rater"))
    assert_allclose(compare_raters(marking.read(rows)).table["agreement"], (first == second).mean())


def test_few_people_are_behind_no_figure(marking):
    rows = marking.ratings(SEVERITY, tasks=4, by_person=True).astype({"rater": str})
    once = rows.groupby("person")["rater"].transform("nunique") == 1
    singles, doubles = rows.loc[once, "person"].unique(), rows.loc[~once, "person"].unique()
    first = ~rows.duplicated(["person", "task"])
    rows.loc[rows["person"].isin(doubles[:9]) & first, "rater"] = "nine people"
    rows.loc[rows["person"].isin([*singles[:30], *doubles[9:12]]) & first, "rater"] = "three shared"
    table = compare_raters(marking.read(rows)).table.set_index("rater")
    assert "nine people" not in table.index
    assert table.loc["three shared", ["severity", "se", "agreement"]].isna().all()
    assert table["severity"].sum() == pytest.approx(0)  # so the hidden are no remainder


def test_the_table_holds_no_trace_of_how_well_anybody_did(marking):
    rows = marking.ratings(SEVERITY)
    items = pd.DataFrame({"item": marking.criteria, "max_score": 8})
    raised = rows.copy()
    raised[marking.criteria] += np.random.default_rng(0).integers(4, size=(600, 1))[rows["person"]]
    before, after = (compare_raters(marking.read(r, items=items)).table for r in (rows, raised))
    pd.testing.assert_frame_equal(before, after)


@pytest.mark.parametrize("by_person", [False, True])
def test_the_shares_of_variance_are_those_of_marking_again(marking, by_person):
    rng, people = np.random.default_rng(1), 4000
    ability = rng.normal(size=(people, 1))
    scripts, others = (ability + rng.normal(0, 0.6, (people, 3)) for _ in range(2))

    def marked(quality, twice=0.2):
        plan = allocate(people, 3, 30, rng, twice=twice, by_person=by_person)
        return rate(plan, quality, np.linspace(-0.5, 0.5, 30), rng, halo=0.45)

    def correlation(*markings):
        means = (m.groupby(["person", "task"])[marking.criteria].mean() for m in markings)
        return np.corrcoef([m.sum(axis=1).groupby("person").sum() for m in means])[0, 1]

    rows = marked(scripts)
    shares = compare_raters(marking.read(rows)).variance.iloc[0]
    assert shares["person"] == pytest.approx(correlation(rows, marked(others)), abs=0.03)
    assert shares["rater"] == pytest.approx(1 - correlation(rows, marked(scripts)), abs=0.03)
    twice = correlation(marked(scripts, 1), marked(others, 1))
    assert shares["person_twice"] == pytest.approx(twice, abs=0.03)
    assert shares[["person", "task", "rater"]].sum() == pytest.approx(1)


def test_a_halo_is_measured_only_where_a_second_rater_shows_it(marking):
    def measured(**how):
        rows = marking.ratings(np.zeros(20), people=3000, tasks=4, by_person=True, **how)
        responses = marking.read(rows)
        return halo(responses, pd.get_dummies(responses.items["section"]))

    lasting = 0.9 * 0.6**2  # a fifth of the people have two raters, who halve it
    assert measured(halo=0.6)[0, 0, 0] == pytest.approx(lasting / (1 + lasting), abs=0.05)
    assert measured()[0, 0, 0] == pytest.approx(0, abs=0.04)
    assert np.isnan(measured(halo=0.6, twice=0)).all()
