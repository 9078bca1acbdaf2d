import numpy as np
import pytest
from statsmodels.discrete.discrete_model import Logit
from statsmodels.stats.contingency_tables import StratifiedTable

from scorelab import InputError
from scorelab.examples.simulation import partial_credit, respond, school_effects
from scorelab.psychometrics.dif import Matching
from scorelab.psychometrics.sampling import Sampling, identify


def form(seed, people=2000, bias=(), points=1, school_sd=0.0):
    """20 items; the first quarter of the people are focal, and half an SD less able."""
    rng = np.random.default_rng(seed)
    steps = np.linspace(-1, 1, 20)[:, None] + np.linspace(-0.5, 0.5, points)
    focal, school = np.arange(people) < people / 4, np.arange(people) // 25
    advantage = school_effects(school, 20, school_sd, rng)
    advantage[:, : len(bias)] += np.outer(focal, bias)
    abilities = rng.normal(size=people) - focal / 2
    scores = respond(partial_credit(np.ones(20), steps), abilities, rng, advantage=advantage)
    return scores, focal, identify(school)


def test_the_statistics_are_those_of_statsmodels():
    scores, focal, _ = form(0, bias=[-0.5])
    found, total = Matching(scores).dif(focal, purify=False).iloc[0], scores.sum(axis=1)
    tables = [
        [[(at & (focal == f) & (scores[:, 0] == x)).sum() for x in (1, 0)] for f in (False, True)]
        for at in (total == t for t in np.unique(total))
        if at.sum() > 1
    ]
    peer = StratifiedTable(np.transpose(tables, (1, 2, 0)))
    assert found.effect == pytest.approx(-2.35 * peer.logodds_pooled)
    assert found.se == pytest.approx(2.35 * peer.logodds_pooled_se)
    assert found.chi2 == pytest.approx(peer.test_null_odds(correction=True).statistic)


@pytest.mark.parametrize("points", [1, 3])
def test_biased_items_are_found_and_purifying_clears_the_rest(points):
    scores, focal, _ = form(1, 8000, bias=[-1] * 4, points=points)
    plain, purified = (Matching(scores).dif(focal, purify) for purify in (False, True))
    assert purified.category.tolist() == ["C"] * 4 + ["A"] * 16
    assert plain.effect[4:].mean() > 0.35
    assert purified.effect[4:].mean() == pytest.approx(0, abs=0.1)
    if points == 1:  # a Rasch item's log odds ratio is its bias
        assert purified.effect[:4].mean() == pytest.approx(-2.35, abs=0.2)


@pytest.mark.parametrize("points, school_sd", [(3, 0), (1, 0.5)])
def test_standard_errors_match_the_spread_under_the_sampling_design(points, school_sd):
    z, crossing = [], []
    for seed in range(100):
        scores, focal, schools = form(seed, points=points, school_sd=school_sd)
        weights = np.random.default_rng([seed, 1]).lognormal(0, 0.5, 2000)
        table = Matching(scores, Sampling(2000, weights, schools)).dif(focal, purify=False)
        z += list(table.effect / table.se)
        crossing += list(table.crossing / table.crossing_se)
    assert (np.std(z), np.std(crossing)) == pytest.approx((1, 1), abs=0.1)


def test_whole_weights_give_the_effects_of_repeated_rows():
    scores, focal, _ = form(2)
    weights = 1 + np.arange(2000) % 3
    weighted = Matching(scores, Sampling(2000, weights * 0.1)).dif(focal)
    repeated = Matching(scores.repeat(weights, axis=0)).dif(focal.repeat(weights), purify=False)
    assert weighted.effect.to_numpy() == pytest.approx(repeated.effect.to_numpy(), abs=1e-4)


def test_people_are_matched_among_those_given_the_same_items():
    scores, focal, _ = form(3, 6000)
    scores[focal & (np.arange(6000) % 3 > 0), 10:] = np.nan
    scores[~focal & (np.arange(6000) % 5 == 0), 10:] = np.nan
    assert set(Matching(scores).dif(focal).category) == {"A"}


def test_an_item_that_everybody_gets_right_has_no_effect_and_one_group_is_refused():
    scores, focal, _ = form(4)
    scores[:, 0] = 1
    first = Matching(scores).dif(focal).iloc[0]
    assert np.isnan(first.effect) and first.category == "A"
    with pytest.raises(InputError, match="some of each"):
        Matching(scores).dif(focal | True)


def crossed(seed, flatter, people=6000, school_sd=0.0):
    """As `form`, but the first item's slope is `flatter` for the focal group, about its mean."""
    rng = np.random.default_rng(seed)
    focal, school = np.arange(people) < people / 4, np.arange(people) // 100
    ability = rng.normal(size=people)
    advantage = school_effects(school, 20, school_sd, rng)
    advantage[:, 0] -= flatter * focal * ability
    items = partial_credit(np.full(20, 1.3), np.linspace(-0.5, 1, 20)[:, None])
    return respond(items, ability - focal / 2, rng, advantage=advantage), focal, identify(school)


def test_crossing_curves_are_found_though_they_cancel_on_average():
    scores, focal, _ = crossed(0, flatter=0.8)
    table = Matching(scores).dif(focal)
    assert abs(table.effect[0]) < 1 and table.crossing[0] < 0
    assert table.crosses.tolist() == [True] + [False] * 19
    assert table.category.tolist() == ["C"] + ["A"] * 19


def test_the_crossing_agrees_with_a_logistic_regression():
    scores, focal, _ = crossed(1, flatter=0.4)
    table, total = Matching(scores).dif(focal, purify=False), scores.sum(axis=1)
    terms = np.column_stack([total * focal, focal, np.vander(total / 10 - 1, 6)])
    peer = [Logit(item, terms).fit(disp=0).tvalues[0] for item in scores.T]
    assert (table.crossing / table.crossing_se).to_numpy() == pytest.approx(peer, abs=0.3)


def test_few_clusters_do_not_hide_a_crossing():
    scores, focal, schools = crossed(2, flatter=0.8, school_sd=0.3)
    table = Matching(scores, Sampling(len(focal), None, schools)).dif(focal)
    assert table.crosses[0] and table.crossing[0] / table.crossing_se[0] < -6


def test_partial_credit_is_classed_by_the_difference_in_item_sds():
    scores, focal, _ = form(5, 20_000, bias=[-0.2, -0.36, -0.6], points=5)
    table = Matching(scores).dif(focal)[:3]
    sds = -table.difference / scores[:, :3].std(axis=0)
    assert sds[0] < 0.17 < sds[1] < 0.25 < sds[2]
    assert table.category.tolist() == ["A", "B", "C"]
    assert table.effect[1] < -1.5  # which would be a C on the delta scale
