from itertools import product

import numpy as np
import pandas as pd
import pytest

from scorelab.psychometrics import irt


@pytest.fixture(scope="module")
def kolen_brennan():
    """Item parameters of the two Kolen and Brennan forms, as pyequate ships them."""
    datasets = pytest.importorskip("pyequate.datasets")
    folder = datasets.__path__[0]
    tables = [pd.read_csv(f"{folder}/itempar{form}.csv")[["a", "b"]] for form in "xy"]
    return tables, [irt.Curves.dichotomous(table["a"], table["b"]) for table in tables]


def test_true_scores_match_pyequate(kolen_brennan):
    from pyequate.irt.irtTS import irtTS

    tables, curves = kolen_brennan
    theirs = irtTS(*tables, D=1, A=1.1, B=-0.4)["tyx"]
    assert np.abs(irt.equate(*curves, 1.1, -0.4).scores - theirs)[1:-1].max() < 1e-6


def test_observed_scores_match_pyequate(kolen_brennan):
    from pyequate.irt.irtOS import irtOS

    tables, curves = kolen_brennan
    theirs = irtOS(*tables, theta_points=80, D=1, A=1.1, B=-0.4)["eyx"]
    assert np.abs(irt.equate(*curves, 1.1, -0.4, "observed_score").scores - theirs).max() < 0.001


def test_scores_below_the_guessing_floor_are_interpolated_from_zero(make_items):
    scores = irt.equate(make_items(20, guess=0.25), make_items(20, guess=0.2)).scores
    assert scores[:5] == pytest.approx(np.arange(5) * 0.2 / 0.25, abs=1e-4)
    assert scores[-1] == pytest.approx(20)


@pytest.mark.parametrize("method", list(irt.EQUATINGS))
def test_a_form_equates_to_itself(make_items, method):
    new = make_items(15, graded=True, guess=0.2)
    scores = irt.equate(new, new.rescale(1.3, 0.5), 1.3, 0.5, method).scores
    assert scores == pytest.approx(np.arange(len(scores)), abs=1e-5)


def test_a_reverse_keyed_item_does_not_bend_the_conversion(make_items):
    old = make_items(20)
    flip = np.where(np.arange(20) == 0, -1, 1)
    new = irt.Curves.dichotomous(old.slope * flip, old.difficulty)
    scores, theta = irt.equate(new, old).scores, np.linspace(-2, 2, 9)
    assert (np.diff(scores) > 0).all() and (scores[0], scores[-1]) == pytest.approx((0, 20))
    assert np.interp(new.true_score(theta), range(21), scores) == pytest.approx(
        old.true_score(theta), abs=0.05
    )


@pytest.mark.parametrize("method", list(irt.EQUATINGS))
def test_derivatives_predict_a_new_conversion(make_items, rng, method):
    new, old = (make_items(15, graded=True, guess=0.21) for _ in "xy")
    result = irt.equate(new, old, 1.2, -0.3, method)
    ours, theirs, link = (rng.normal(0, 1e-6, n) for n in (new.free.sum(), old.free.sum(), 2))
    moved = new.with_parameters(new.parameters + ours), old.with_parameters(old.parameters + theirs)
    change = irt.equate(*moved, 1.2 + link[0], -0.3 + link[1], method).scores - result.scores
    predicted = result.by_new @ ours + result.by_reference @ theirs + result.by_link @ link
    assert predicted == pytest.approx(change, abs=1e-8)


def test_score_distribution_matches_enumeration(make_items):
    curves = make_items(4, graded=True, guess=0.2)
    chances, expected = curves.probabilities([0.3])[0], np.zeros(9)
    for pattern in product(range(3), repeat=4):
        expected[sum(pattern)] += chances[range(4), pattern].prod()
    assert irt.score_distribution(curves, [0.3])[0] == pytest.approx(expected[:7])


@pytest.mark.parametrize("method", irt.EQUATINGS)
def test_derivatives_hold_for_guessed_items_worth_several_points(make_items, answer, method):
    scores = answer(make_items(6, guess=0.2), 1000) * [1, 2, 3, 1, 2, 3]
    new = irt.calibrate(scores, "3pl").curves
    assert new.guess.all()

    def equated(parameters):
        return irt.equate(new.with_parameters(parameters), new.take(range(5)), 1.1, 0.1, method)

    here = equated(new.parameters)
    moved = [equated(new.parameters + step).scores for step in 1e-6 * np.eye(18)]
    assert np.allclose((moved - here.scores).T / 1e-6, here.by_new, atol=1e-3)
