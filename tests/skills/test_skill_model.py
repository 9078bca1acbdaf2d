import numpy as np
import pandas as pd
import pytest
from scipy.stats import multivariate_normal

from scorelab import InputError, correlate, fit_skills
from scorelab.examples.simulation import partial_credit, respond, school_effects
from scorelab.psychometrics.irt import Curves, calibrate
from scorelab.psychometrics.sampling import Sampling
from scorelab.psychometrics.skills.pairs import item_pairs, standard_error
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


def test_correlation_and_scores_agree_with_plain_integration_over_both_skills(fitted):
    scores, skills, model = fitted
    theta = np.linspace(-6, 6, 81)
    chances = model.curves.by_score(theta)[np.arange(14), scores.to_numpy(int)]
    first, second = chances[:, :8].prod(axis=1), chances[:, 8:].prod(axis=1)

    def prior(rho):
        return multivariate_normal([0, 0], [[1, rho], [rho, 1]]).pdf(
            np.dstack(np.meshgrid(theta, theta))
        )

    rho = model.correlations.iloc[0, 1]
    tried = rho + np.linspace(-0.02, 0.02, 21)
    best = tried[np.argmax([np.log((first @ prior(r) * second).sum(axis=1)).sum() for r in tried])]
    assert abs(rho - best) < model.standard_errors.iloc[0, 1] / 2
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


def pairs_of(scores):
    block = np.arange(len(scores)), np.arange(scores.shape[1]), scores.to_numpy()
    return item_pairs([block], scores.shape[1], Sampling(len(scores)))


def test_the_series_gives_the_polychoric_correlations_of_maximum_likelihood():
    normal = correlated_traits(5000, 6, 0.6, np.random.default_rng(0))
    cuts = [[0], [-1], [1.2], [-1, 0, 1], [0.5, 1.5], np.linspace(-2, 2, 9)]
    scores = pd.DataFrame({k: 1.0 * np.digitize(normal[:, k], cuts[k]) for k in range(6)})
    pairs = pairs_of(scores)
    expected = correlate(scores).to_numpy()[pairs.first, pairs.second]
    assert pairs.correlation[0] == pytest.approx(expected, abs=0.012)


def test_pairs_of_few_people_are_nearly_unbiased_and_know_their_error():
    rng, found = np.random.default_rng(0), []
    for _ in range(150):
        normal = correlated_traits(120, 4, 0.5, rng)
        pairs = pairs_of(pd.DataFrame(1.0 * (normal > [-1, -0.3, 0.3, 1])))
        found.append([pairs.correlation[0], standard_error(pairs.correlation)])
    estimates, errors = np.moveaxis(found, 1, 0)
    assert estimates.mean() == pytest.approx(0.5, abs=0.02)
    assert np.sqrt((errors**2).mean()) == pytest.approx(estimates.std(), rel=0.15)


@pytest.mark.parametrize("weighted", [False, True])
def test_one_skill_has_the_curves_of_maximum_likelihood(weighted):
    rng = np.random.default_rng(0)
    scores = deal_forms(make(8000, (12,), points=2)[0], 0.7, rng, 12)
    weights = 5 + scores.sum(axis=1).to_numpy() if weighted else None
    model = fit_skills(scores, ["S"] * 12, weights=weights)
    theta = np.linspace(-2, 2, 9)
    expected = calibrate(scores, weights=weights).curves.expected(theta)
    assert model.curves.expected(theta) == pytest.approx(expected, abs=0.04)


@pytest.fixture(scope="module")
def integrated():
    """Three skills of six items, and three rated tasks that need both A and C."""
    scores, skills, _, abilities = make(3000, (6, 6, 6), 0.6)
    rng, mix = np.random.default_rng(1), abilities @ [0.6, 0, 0.5]
    tasks = respond(partial_credit(np.ones(3), np.tile(np.linspace(-2, 2, 6), (3, 1))), mix, rng)
    scores[["T1", "T2", "T3"]] = tasks
    both = pd.Series(["S0", "S2"] * 3, np.repeat(["T1", "T2", "T3"], 2))
    return scores, pd.concat([skills, both]), abilities


@pytest.mark.parametrize("borrow", [True, False])
def test_tasks_that_count_toward_two_skills_raise_no_correlation(integrated, borrow):
    scores, skills, abilities = integrated
    model = fit_skills(scores, skills)
    assert model.correlations.to_numpy() == pytest.approx(np.corrcoef(abilities.T), abs=0.05)
    values = model.score(scores, borrow).to_numpy()
    covered = np.abs(values[:, ::2] - abilities) < 1.96 * values[:, 1::2]
    assert covered.mean(axis=0) == pytest.approx(0.95, abs=0.02)
    forced = fit_skills(scores, skills[~skills.index.duplicated()], find_dependent=False)
    assert forced.correlations.loc["S0", "S2"] > 0.7


def test_a_score_that_does_not_borrow_rests_on_its_own_items(integrated):
    scores, skills, _ = integrated
    model, changed = fit_skills(scores, skills), scores[:50].assign(Q1=1, T1=6)
    before, after = (model.score(table, borrow=False) for table in (scores[:50], changed))
    assert before["S1"].equals(after["S1"]) and after["S2"].mean() > before["S2"].mean()
    assert model.score(changed)["S1"].mean() > model.score(scores[:50])["S1"].mean()


def test_a_skill_with_no_item_of_its_own_is_refused(integrated):
    scores, skills, _ = integrated
    with pytest.raises(InputError, match="Every item of 'New' counts toward another"):
        fit_skills(scores, pd.concat([skills, pd.Series("New", ["T1", "T2"])]))


def test_dependent_items_are_named_and_allowed_for():
    scores, skills, _, abilities = make(3000, (10, 10), passages=[3], passage_sd=2)
    model, blind = (fit_skills(scores, skills, find_dependent=find) for find in (True, False))
    named = model.dependent_items[["item", "other_item"]].to_numpy().tolist()
    assert named == [["Q1", "Q2"], ["Q1", "Q3"], ["Q2", "Q3"]]
    assert model.correlations.iloc[0, 1] == pytest.approx(0.7, abs=0.04)
    assert blind.correlations.iloc[0, 1] < model.correlations.iloc[0, 1] - 0.02
    assert blind.score(scores)["S0_se"].mean() < 0.97 * model.score(scores)["S0_se"].mean()
    assert 0.935 < coverage(model, scores, abilities) < 0.965
    assert fit_skills(*make(300, (20, 20))[:2]).dependent_items.empty


def test_the_model_shows_and_draws_itself(fitted):
    model = fitted[2]
    assert "14 items measure 2 skills" in repr(model) and "<table" in model._repr_html_()
    assert len(model.plot().axes[0].collections) == 2


def test_routing_by_ability_does_not_lower_the_correlation():
    scores, skills, _, abilities = make(3000, (18, 18))
    first = np.arange(36) % 3 == 0
    routing, means = scores.loc[:, first].sum(axis=1), scores.mean()
    able, hard = routing > routing.median(), means < means[~first].median()
    scores = scores.where(first | np.equal.outer(able.to_numpy(), hard.to_numpy()))
    model = fit_skills(scores, skills)
    assert model.correlations.iloc[0, 1] == pytest.approx(0.7, abs=0.06)
    assert 0.93 < coverage(model, scores, abilities) < 0.97
