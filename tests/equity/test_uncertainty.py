"""Quick, seeded versions of tests/validation/equity_verdicts.py."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from scorelab import equity
from scorelab.equity import power
from scorelab.equity.analysis.conversions import convert
from scorelab.equity.analysis.indices import Noise, band_multiplier
from scorelab.equity.design.planning import lay_out
from scorelab.equity.power.scenarios import FOCAL, settings
from scorelab.equity.settings import Method
from scorelab.psychometrics.sampling import holm
from scorelab.responses import Form, Responses

SMALL = power.Scenario(focal=500, total=1000, items=20, gap=-0.5)


def unscreened(scenario, seed):
    return convert(lay_out(power.sample(scenario, seed), settings(scenario)))


@pytest.mark.parametrize(
    "scenario",
    [
        replace(SMALL, references=2, partial_credit=0.3, guessing=0.2),
        replace(SMALL, method=Method(model="rasch", equating="observed_score")),
        replace(SMALL, method=Method(design="random_groups")),
        replace(SMALL, method=Method(equating="tucker", design="external_anchor")),
    ],
    ids=lambda scenario: scenario.method.design + "-" + scenario.method.equating,
)
def test_standard_errors_match_the_spread_over_studies(scenario):
    studies = [unscreened(scenario, seed) for seed in range(100)]
    spread = np.std([study.difference("Test", FOCAL) for study in studies], axis=0)
    claimed = [equity.sampling_errors(study).factor("Test", FOCAL) for study in studies[:5]]
    se = np.sqrt(np.mean([(factor**2).sum(axis=1) for factor in claimed], axis=0))
    assert np.mean(se[4:-3] / spread[4:-3]) == pytest.approx(1, abs=0.15)


def test_a_composite_of_one_section_twice_doubles_its_error(sample, analyse):
    """Errors of two sections come from the same people, so here they add up in full."""
    twice = {
        n: Form(f.scores.join(f.scores.add_suffix("b")), f.background)
        for n, f in sample.forms.items()
    }
    items = pd.concat(
        [sample.items, sample.items.rename(index="{}b".format).assign(section="Twin")]
    )
    table = equity.verdicts(analyse(Responses(twice, items), composite=True)).set_index("section")
    columns = ["resd", "mean_diff_se", "resd_noise", "remsd_noise"]
    assert table.loc["Composite", columns].to_numpy() == pytest.approx(
        2 * table.loc["Test", columns].to_numpy(), rel=1e-3
    )


def test_remsd_noise_matches_the_mean_square_over_fair_studies():
    fair = replace(SMALL, focal=300, gap=0)
    squares = [equity.indices(unscreened(fair, s))["remsd"][0] ** 2 for s in range(100)]
    claimed = equity.verdicts(equity.sampling_errors(convert(power.design(fair, 0))))
    assert claimed["remsd_noise"][0] == pytest.approx(np.sqrt(np.mean(squares)), rel=0.15)


@pytest.mark.parametrize("index", [1.0, 2.5, 3.5])
def test_equal_variances_give_the_chi_square_distribution(index):
    noise = Noise(np.ones(3))
    assert noise.exceeds(index) == pytest.approx(stats.chi2.sf(index**2, 3), rel=0.15)
    assert noise.exceeds(index, true=2) == pytest.approx(stats.ncx2.sf(index**2, 3, 4), rel=0.03)


def test_bounds_in_one_dimension_are_the_normal_ones():
    noise = Noise(np.array([0.01]))
    assert [*noise.bounds("x", 0.8).values()][:2] == pytest.approx((0.6355, 0.9645), abs=1e-3)
    assert [*noise.bounds("x", 0.0).values()][:2] == pytest.approx((0, 0.1645), abs=1e-3)


def test_band_multiplier_runs_from_pointwise_to_independent():
    assert band_multiplier(np.ones((10, 1))) == pytest.approx(1.96, abs=0.07)
    assert band_multiplier(np.eye(10)) == pytest.approx(
        stats.norm.isf((1 - 0.95**0.1) / 2), abs=0.07
    )


def test_holm():
    adjusted = holm(pd.Series([0.04, np.nan, 0.01, 0.03, 0.9]))
    assert adjusted.tolist() == pytest.approx([0.09, np.nan, 0.04, 0.09, 0.9], nan_ok=True)


def test_the_people_needed_do_settle_a_fair_comparison():
    def verdicts(scenario, seed):
        return equity.verdicts(equity.sampling_errors(convert(power.design(scenario, seed)))).iloc[
            0
        ]

    small = power.Scenario(focal=150, total=600, items=24)
    first = verdicts(small, 0)
    assert first["verdict"] == "inconclusive"
    later = [verdicts(small.scaled(first["n_needed"]), seed)["verdict"] for seed in range(1, 21)]
    assert 11 <= later.count("negligible") <= 19
