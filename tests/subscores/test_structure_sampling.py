"""Weights and clusters in the steps that look for a structure."""

import numpy as np
import pandas as pd
import pytest

from scorelab import subscores
from scorelab.examples.simulation import school_effects
from scorelab.psychometrics.sampling import identify
from scorelab.responses import Form, Responses
from scorelab.subscores.simulation import deal_forms, simulate


def estimates(data):
    folds = subscores.fold_sums(data)
    return {
        "polychoric": subscores.correlate(data),
        "pearson": subscores.correlate(data, "pearson"),
        "fit": subscores.item_fit(data).items[["mean", "difficulty", "infit", "outfit"]],
        "trait": subscores.one_trait(data).points_per_sd,
        "conditional": folds.to_frame(),
        "contrast": subscores.declared_contrast(folds, np.arange(12) // 6).value,
    }


def noise(data):
    folds = subscores.fold_sums(data)
    declared = subscores.declared_contrast(folds, np.arange(12) // 6)
    random = subscores.parallel_analysis(data, 3).threshold
    return [declared.se, declared.needed, subscores.confirm(folds).contrast.se, *random]


@pytest.mark.parametrize("forms", [6, None])
def test_whole_weights_give_the_estimates_of_repeated_rows(make, rng, forms):
    scores = deal_forms(make([6, 6], people=6000, points=2).scores, 0.8, rng, forms)
    weights = np.where(scores.sum(axis=1) > 7, 4, rng.integers(1, 3, len(scores)))
    weighted = estimates(subscores.data_set(scores, weights=weights))
    repeated = estimates(subscores.data_set(scores.loc[scores.index.repeat(weights)]))
    plain = estimates(subscores.data_set(scores))
    for name, value in weighted.items():
        bound = 1e-6 if name.startswith("p") else 0.01 if name in ("fit", "trait") else 0.001
        assert np.nanmax(np.abs(value - repeated[name])) < bound, name  # priors weigh a little
        assert name == "contrast" or np.nanmax(np.abs(value - plain[name])) > 3 * bound, name


def test_the_scale_of_weights_and_clusters_of_one_change_nothing(make, rng):
    scores, weights = make([6, 6]).scores, rng.lognormal(0, 0.5, 2000)
    first = subscores.data_set(scores, weights=weights)
    second = subscores.data_set(scores, weights=weights * 1e6, clusters=rng.permutation(2000))
    assert noise(first) == pytest.approx(noise(second), rel=1e-4)


def test_an_empty_cell_stays_empty_under_weights(rng):
    scores = np.repeat([[0, 0], [1, 0], [1, 1]], 40, axis=0)
    data = subscores.data_set(scores, weights=rng.lognormal(0, 1, 120))
    assert 0.7 < subscores.correlate(data).iloc[0, 1] < 0.98


def in_schools(rng, schools, people=2000, items=20):
    school = rng.integers(schools, size=people)
    advantage = school_effects(school, items, 1.0, rng)
    return simulate(rng.normal(size=(people, 1)), [items], rng, advantage=advantage).scores, school


def test_errors_follow_the_schools(rng):
    z = []
    for scores, school in (in_schools(rng, 15, 2000, 12) for _ in range(20)):
        both = (subscores.data_set(scores, clusters=clusters) for clusters in (school, None))
        contrasts = [
            subscores.declared_contrast(subscores.fold_sums(d), np.arange(12) // 6) for d in both
        ]
        z.append([contrast.value / contrast.se for contrast in contrasts])
    declared, ignored = np.std(z, axis=0)
    assert 0.7 < declared < 1.4 < ignored


@pytest.mark.parametrize(("schools", "weight_sd"), [(12, 0), (100, 0.5), (None, 0.8)])
def test_random_eigenvalues_match_those_of_independent_items_in_the_design(rng, schools, weight_sd):
    school, weights = rng.permutation(2000) % (schools or 2000), rng.lognormal(0, weight_sd, 2000)
    real, random = [], []
    for _ in range(20):
        scores = rng.logistic(size=(2000, 15)) < school_effects(school, 15, 1.0, rng)
        data = subscores.data_set(scores, weights=weights, clusters=school)
        result = subscores.parallel_analysis(data, 3)
        real.append(result.observed[0] - 1)
        random.append(result.random[:, 0].mean() - 1)
    assert np.mean(random) == pytest.approx(np.mean(real), rel=0.12)
    assert np.mean(real) > 1.2 * (subscores.parallel_analysis(scores, 20).random[:, 0].mean() - 1)


@pytest.mark.parametrize("schools", [1, 5])
def test_too_few_clusters_get_no_verdict(make, schools):
    test = make()
    items = test.items.assign(section=test.items["cluster"])
    data = subscores.data_set(test.scores, items, clusters=np.arange(2000) % schools)
    folds = subscores.fold_sums(data)
    assert subscores.confirm(folds).contrast.verdict == "too few clusters to tell"
    table = subscores.distinctness(folds, subscores.declared_partitions(data.items)[0])
    assert (table["distinct"] == "cannot tell").all()


def test_the_design_follows_its_people_into_the_pool_and_the_forms(make):
    scores = make([6, 6], people=900).scores
    scores.iloc[::7, :10] = np.nan
    scores.iloc[1::3, 10:] = np.nan
    weights, people = np.arange(1.0, 901), pd.DataFrame(index=range(900))
    forms = {
        name: Form(scores[rows], people[rows], None, weights[rows], identify(weights[rows]))
        for name, rows in [("a", slice(400)), ("b", slice(400, None))]
    }
    items = pd.DataFrame(
        {"section": "s", "type": None, "passage": None, "max_score": 1}, scores.columns
    )
    sets = subscores.choose_data_sets(Responses(forms, items), pool_size=10)
    pool = sets["pool"]
    assert (len(pool.items), len(pool.whole.items)) == (10, 12)
    assert pool.n < pool.whole.n < 900
    for data in (pool.whole, *sets.every.values()):
        own = data.background.index.to_numpy() + (401.0 if data.name == "b" else 1.0)
        assert (data.sampling.weights == own).all()
        assert (data.sampling.clusters == identify(own)).all()
    assert (pool.form_taken == (pool.sampling.weights > 400)).all()
