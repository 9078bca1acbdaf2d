import numpy as np
import pandas as pd
import pytest
from scipy.stats import multivariate_normal

from scorelab import InputError
from scorelab.examples.simulation import respond, school_effects
from scorelab.psychometrics.irt import Curves, acceleration, calibrate, log_likelihood
from scorelab.psychometrics.skills import fit_skills
from scorelab.subscores.simulation import correlated_traits, deal_forms, simulate


def make(people=3000, sizes=(10, 10, 10), correlation=0.7, seed=0, **options):
    rng = np.random.default_rng(seed)
    abilities = correlated_traits(people, len(sizes), correlation, rng)
    test = simulate(abilities, sizes, rng, **options)
    return test.scores, test.items["cluster"].map("S{}".format), test.items["passage"], abilities


def coverage(model, scores, abilities):
    values = model.score(scores).to_numpy()
    z = np.abs(values[:, ::2] - abilities) / values[:, 1::2]
    return np.mean(z[~np.isnan(z)] < 1.96)


@pytest.fixture(scope="module")
def fitted():
    scores, skills, _, _ = make(1000, (8, 6), points=2)
    return scores, skills, fit_skills(scores, skills)


def test_correlation_and_scores_equal_plain_integration_over_both_skills(fitted):
    scores, skills, model = fitted
    theta = np.linspace(-6, 6, 81)
    first, second = (
        np.exp(log_likelihood(model.curves.take(at), scores.to_numpy()[:, at], theta).astype(float))
        for at in (np.arange(8), np.arange(8, 14))
    )

    def prior(rho):
        return multivariate_normal([0, 0], [[1, rho], [rho, 1]]).pdf(
            np.dstack(np.meshgrid(theta, theta))
        )

    rho = model.correlations.iloc[0, 1]
    tried = rho + np.linspace(-0.02, 0.02, 21)
    best = tried[np.argmax([np.log((first @ prior(r) * second).sum(axis=1)).sum() for r in tried])]
    assert rho == pytest.approx(best, abs=0.003)
    posterior = first * (second @ prior(rho))
    posterior /= posterior.sum(axis=1, keepdims=True)
    mean, scored = posterior @ theta, model.score(scores)
    assert list(scored) == ["S0", "S0_se", "S1", "S1_se"]
    assert scored["S0"].to_numpy() == pytest.approx(mean, abs=0.005)
    assert scored["S0_se"].to_numpy() == pytest.approx(
        np.sqrt(posterior @ theta**2 - mean**2), abs=0.005
    )


@pytest.mark.parametrize("correlation", [0, 0.7, 1])
@pytest.mark.parametrize("options", [{"points": 3}, {"passages": [5] * 6, "passage_sd": 1}])
def test_the_truth_is_recovered_and_intervals_cover(correlation, options):
    scores, skills, passages, abilities = make(4000, (15, 15), correlation, **options)
    model = fit_skills(scores, skills, passages=passages)
    assert (
        abs(model.correlations.iloc[0, 1] - correlation)
        < 3 * model.standard_errors.iloc[0, 1]
        < 0.09
    )
    assert model.items["passage_sd"].mean() == pytest.approx(options.get("passage_sd", 0), abs=0.1)
    assert 0.93 < coverage(model, scores, abilities) < 0.97


def test_ignoring_passages_would_overstate_precision():
    scores, skills, _, abilities = make(4000, (15, 15), passages=[5] * 6, passage_sd=1)
    assert coverage(fit_skills(scores, skills), scores, abilities) < 0.9


def test_passages_that_hold_items_of_both_skills_do_not_raise_their_correlation():
    rng, item = np.random.default_rng(0), np.arange(32)
    abilities, curves = (
        correlated_traits(6000, 2, 0.6, rng),
        Curves.dichotomous(1.3, rng.normal(size=32)),
    )
    scores = respond(curves, abilities, rng, skill=item % 2, passage=item // 8, passage_sd=0.9)
    model = fit_skills(scores, item % 2, passages=item // 8)
    assert model.correlations.iloc[0, 1] == pytest.approx(0.6, abs=0.04)
    assert 0.93 < coverage(model, scores, abilities) < 0.97


@pytest.mark.parametrize("seed", [1, 4])
def test_a_passage_with_a_very_hard_item_converges(seed, monkeypatch):
    rng, passage = np.random.default_rng(seed), np.array([0, 0, 1, 1, 1, -1, -1, -1, -1, -1])
    curves = Curves.dichotomous([1.5, 2.5, *[1.2] * 8], [-1.2, 2.2, *np.linspace(-1, 1, 8)])
    skill, abilities = np.zeros(10, int), rng.normal(size=(400, 1))
    scores = respond(curves, abilities, rng, skill=skill, passage=passage, passage_sd=0.5)
    fits = []
    for cycles in (40, 41):  # A variance that swings between two values would differ.
        monkeypatch.setattr(acceleration, "MAX_CYCLES", cycles)
        fits.append(fit_skills(scores, skill, passages=np.where(passage < 0, None, passage)).items)
    pd.testing.assert_frame_equal(*fits)


@pytest.mark.parametrize("weighted", [False, True])
def test_one_skill_is_calibrated_as_the_dense_table_would_be(weighted):
    rng = np.random.default_rng(0)
    scores = deal_forms(make(1500, (12,), points=2)[0], 0.6, rng, 5).dropna(axis=1, how="all")
    weights = 1 + scores.sum(axis=1).to_numpy() if weighted else None
    model = fit_skills(scores, ["S"] * scores.shape[1], weights=weights)
    expected = calibrate(scores, weights=weights).curves
    assert model.curves.parameters == pytest.approx(expected.parameters, abs=0.01)


def test_pairing_the_skills_in_batches_changes_nothing(monkeypatch):
    scores, skills, _, _ = make(500, (4,) * 7)
    together = fit_skills(scores, skills)
    monkeypatch.setattr(fitting, "MOST_HELD", 0)
    monkeypatch.setattr(calibration, "IN_CACHE", 77)
    batched = fit_skills(scores, skills)
    pd.testing.assert_frame_equal(batched.correlations, together.correlations)
    pd.testing.assert_frame_equal(batched.standard_errors, together.standard_errors)


def test_sparse_forms():
    scores, skills, _, abilities = make(6000, (16, 16, 4))
    scores = deal_forms(scores, 0.3, np.random.default_rng(1), 40)
    model = fit_skills(scores, skills)
    assert model.correlations.iloc[0, 1] == pytest.approx(0.7, abs=0.05)
    assert 0.93 < coverage(model, scores, abilities) < 0.97
    untaken = scores.iloc[:, 32:].isna().all(axis=1)
    assert untaken.any() and (model.score(scores)["S2"].isna() == untaken).all()


def test_standard_errors_match_the_spread_when_schools_differ():
    found = []
    for seed in range(30):
        rng, school = np.random.default_rng(seed), np.arange(1200) % 30
        abilities = correlated_traits(1200, 2, 0.8, rng) + school_effects(school, 2, 0.7, rng)
        test = simulate(abilities, [10, 10], rng)
        model = fit_skills(test.scores, test.items["cluster"], clusters=school)
        found.append([model.correlations.iloc[0, 1], model.standard_errors.iloc[0, 1]])
    alone = fit_skills(test.scores, test.items["cluster"]).standard_errors.iloc[0, 1]
    spread, se = np.std(found, axis=0)[0], np.mean(found, axis=0)[1]
    assert 0.7 < se / spread < 1.3 and alone < 0.7 * spread


def test_weights_are_repeated_rows_and_one_person_is_a_cluster(fitted):
    scores, skills, model = fitted
    weights = 1 + 2 * (scores.sum(axis=1) > 10).to_numpy()
    repeated = fit_skills(scores.loc[scores.index.repeat(weights)], skills)
    weighted = fit_skills(scores, skills, weights=weights * 0.37)
    assert weighted.correlations.to_numpy() == pytest.approx(
        repeated.correlations.to_numpy(), abs=0.003
    )
    assert weighted.items["a"].to_numpy() == pytest.approx(repeated.items["a"], abs=0.01)
    assert abs(weighted.items["b"] - model.items["b"]).mean() > 0.2
    alone = fit_skills(scores, skills, clusters=np.arange(len(scores)))
    assert alone.standard_errors.to_numpy() == pytest.approx(model.standard_errors.to_numpy())


def test_a_score_depends_on_nobody_else_and_on_no_order():
    scores, skills, passages, _ = make(600, passages=[5] * 4)
    scores = deal_forms(scores, 0.8, np.random.default_rng(0))
    model = fit_skills(scores, skills, passages=passages)
    everyone = model.score(scores)
    for some in (scores.iloc[[7]], scores.iloc[::-3, ::-1]):
        pd.testing.assert_frame_equal(
            model.score(some), everyone.loc[some.index], atol=1e-10, rtol=0
        )
    assert model.score(scores.iloc[:0]).shape == (0, 6)


def test_a_better_answer_never_lowers_its_subscore():
    scores, skills, _, abilities = make(1500, (6, 6, 6))
    scores.iloc[:, 12:] = 1 - scores.iloc[:, 12:]  # a skill that runs against the others
    scores["Q1"] = 1 - scores["Q1"]
    with pytest.warns(UserWarning, match="Not counted: .Q1."):
        model = fit_skills(scores, skills)
    assert model.correlations.loc["S1", "S2"] < -0.6
    assert np.corrcoef(model.score(scores)["S2"], abilities[:, 2])[0, 1] < -0.7
    for item, skill in skills.iloc[::3].items():
        right, wrong = (model.score(scores[:200].assign(**{item: x}))[skill] for x in (1, 0))
        assert (right >= wrong - 1e-9).all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x: x.drop(columns="Q2"), "no column for .Q2"),
        (lambda x: x.assign(Q99=1), "No skill is known for .Q99"),
        (lambda x: x.assign(Q2=7), "Q2.: the score 7 is not a whole number from 0 to 1"),
        (lambda x: x.assign(Q2=0.5), "the score 0.5"),
        (lambda x: x.assign(Q2="yes"), "must be numbers"),
        (lambda x: x.to_numpy()[:, :5], "5 columns, for 14 items"),
    ],
)
def test_what_cannot_be_scored_is_refused(fitted, change, message):
    with pytest.raises(InputError, match=message):
        fitted[2].score(change(fitted[0]))


def test_what_cannot_be_fitted_is_refused(fitted):
    scores, skills, _ = fitted
    for arguments, keys, message in [
        ((scores, skills[1:]), {}, "No skill is known for .Q1"),
        ((scores, list(skills[1:])), {}, "give one for each of 14"),
        ((scores[:5], skills), {}, "20 people or more"),
        ((scores.assign(**dict.fromkeys(skills.index[8:], np.nan)), skills), {}, "Nobody has"),
        ((scores, skills), {"clusters": [1, 2]}, "clusters: give a label"),
        ((scores, skills), {"weights": -np.ones(1000)}, "weights"),
    ]:
        with pytest.raises(InputError, match=message):
            fit_skills(*arguments, **keys)


def test_points_that_nobody_earned_can_be_scored_if_they_are_declared(fitted):
    scores, skills, _ = fitted
    model = fit_skills(scores.clip(upper=1), skills, max_score=[2] * 14)
    one, two = (model.score(scores[:1].assign(Q1=points))["S0"].item() for points in (1, 2))
    assert two > one
