from dataclasses import replace

import pandas as pd
import pytest
from joblib import parallel_config

from scorelab import InputError
from scorelab.equity import power
from scorelab.equity.analysis.conversions import convert
from scorelab.equity.analysis.indices import score_frequencies
from scorelab.equity.power.scenarios import FOCAL, SECTION, outcome, repeat

SMALL = power.Scenario(focal=1000, total=3000, items=24)


def true_difference(scenario):
    """The focal group's difference curve and RESD in one study of 200,000 people a form."""
    large = power.design(scenario.scaled(200_000 * scenario.focal // scenario.total), [0, 0, 1])
    curve = convert(replace(large, subgroups=(FOCAL,))).difference(SECTION, FOCAL)
    return curve, score_frequencies(large, SECTION, FOCAL).rms(curve)


@pytest.mark.parametrize("dtms", [1, -2])
def test_a_planted_violation_has_the_resd_asked_for(dtms):
    curve, resd = true_difference(power.planted(SMALL, dtms))
    assert resd == pytest.approx(abs(dtms) / 2, rel=0.08)
    assert curve[12] * dtms > 0


def test_an_impossible_violation_is_refused():
    with pytest.raises(InputError, match="more than drifting anchors can cause"):
        power.planted(SMALL, 100)


def test_misreporting_dilutes_a_difference():
    """The labelled group is 750 true members and 500 others: 0.6 focal against 1/3 in all."""
    leak = power.planted(SMALL, 3)
    clean, blurred = (true_difference(s)[1] for s in (leak, replace(leak, misreported=0.25)))
    assert blurred / clean == pytest.approx((0.6 - 1 / 3) / (1 - 1 / 3), abs=0.05)


def test_verdicts_hold_their_level_where_the_papers_rule_does_not():
    with parallel_config("sequential"):
        table = power.by_size_and_violation(replace(SMALL, total=1500), [120], [0, 4], 30, seed=0)
    rate = table.set_index(["violation", "rule"])["rate"]
    assert rate[0, "matters"] <= 0.1 and rate[0, "curve_over_dtm"] >= 0.4
    assert rate[4, "matters"] >= 0.9 and rate[4, "negligible"] == 0


def test_workers_and_a_dask_cluster_give_the_same_numbers(distributed):
    trials = [(SMALL, [seed]) for seed in range(4)]
    alone = pd.DataFrame(repeat(outcome, trials, 1))
    pd.testing.assert_frame_equal(pd.DataFrame(repeat(outcome, trials, 2)), alone, check_exact=True)
    local = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with distributed.Client(**local), parallel_config("dask"):
        pd.testing.assert_frame_equal(
            pd.DataFrame(repeat(outcome, trials, -1)), alone, check_exact=True
        )
