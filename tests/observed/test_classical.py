from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from scorelab.psychometrics.irt import Curves, normal_grid, score_distribution
from scorelab.psychometrics.observed import (
    chained_equipercentile,
    chained_linear,
    frequency_estimation,
    tucker,
)

METHODS = [chained_equipercentile, frequency_estimation, chained_linear, tucker]
UNSMOOTHED = [partial(method, degree=None) for method in METHODS[:2]]


def table(total, anchor, top, anchor_top):
    counts = np.zeros((top + 1, anchor_top + 1))
    np.add.at(counts, (np.asarray(total, dtype=int), np.asarray(anchor, dtype=int)), 1)
    return counts


def simulated(n, rng, items=100, anchors=20, ability=0.0):
    curves = Curves.dichotomous(1.0, rng.normal(-0.5, 0.8, items))
    scores = curves.draw(rng.normal(ability, 1, n), rng)
    return table(scores.sum(axis=1), scores[:, :anchors].sum(axis=1), items, anchors)


@pytest.fixture(scope="module")
def peer():
    return pytest.importorskip("pyequate")


@pytest.fixture(scope="module", params=["ADM, external anchor", "Kolen-Brennan, internal anchor"])
def real(request, peer):
    """Both forms' (total, anchor) scores, and the highest possible of each."""
    if request.param.startswith("ADM"):
        forms = [peer.load_dataset(name) for name in ("ADMneatX", "ADMneatY")]
        return *[(f.iloc[:, 40:].sum(axis=1), f.iloc[:, :40].sum(axis=1)) for f in forms], (80, 40)
    forms = [peer.load_dataset(name) for name in ("KBneatx", "KBneaty")]
    return *[(form["total"], form["anchor"]) for form in forms], (36, 12)


def test_linear_methods_match_pyequate(peer, real):
    (x, vx), (y, vy), tops = real
    new, reference = table(x, vx, *tops), table(y, vy, *tops)
    expected = peer.chained(x, y, vx, vy, 0, tops[0], 0, tops[1], "linear")["ey"]
    assert_allclose(chained_linear(new, reference), expected, atol=1e-8)
    for weight in (1.0, 0.4):
        expected = peer.Tucker(x, y, vx, vy, np.arange(tops[0] + 1), weight)["ey"]
        assert_allclose(tucker(new, reference, weight=weight), expected, atol=0.001)


def test_chained_equipercentile_matches_pyequate(peer, real):
    (x, vx), (y, vy), tops = real
    expected = peer.chained(x, y, vx, vy, 0, tops[0], 0, tops[1], "eq")["e_yx"].to_numpy()
    ours = chained_equipercentile(table(x, vx, *tops), table(y, vy, *tops), degree=None)
    # A percentile rank of 0 or 100 on the reference form belongs to a whole range of scores.
    defined = x[(expected[x] > y.min() - 0.5) & (expected[x] < y.max() + 0.5)]
    assert len(defined) >= len(x) - 2
    assert_allclose(ours[defined], expected[defined], atol=0.01)


@pytest.mark.parametrize("weight", [1.0, 0.4])
def test_frequency_estimation_matches_pyequate(peer, real, weight):
    (x, vx), (y, vy), tops = real
    # The method is undefined at an anchor score that only one group has, so leave those out.
    both = set(vx) & set(vy)
    frames = [pd.DataFrame({"t": t, "v": v})[v.isin(both)] for t, v in [(x, vx), (y, vy)]]
    joint = [peer.joint_distribution(f, "t", "v", range(tops[0] + 1), sorted(both)) for f in frames]
    expected = peer.fe(*joint, 0, tops[0], weight)["e_yx"].to_numpy()
    tables = [table(f["t"], f["v"], *tops) for f in frames]
    ours, earned = frequency_estimation(*tables, weight=weight, degree=None), frames[0]["t"]
    assert_allclose(ours[earned], expected[earned], atol=0.01)


def test_without_an_anchor_they_are_the_random_groups_methods(peer, real):
    (x, _), (y, _), (top, _) = real
    y = y[1:]  # with equal sizes, ranks can tie where a gap makes the equivalent ambiguous
    new, reference = table(x, 0 * x, top, 0), table(y, 0 * y, top, 0)
    assert_allclose(tucker(new, reference), peer.linear(x, y, 0, top)["ex"], atol=1e-8)
    expected = peer.equipercen(x, y, 0, top)["equated"].to_numpy()
    assert_allclose(frequency_estimation(new, reference, degree=None)[x], expected[x], atol=0.01)
    for method in (chained_linear, chained_equipercentile):
        with pytest.raises(ValueError, match="anchor"):
            method(new, reference)


@pytest.mark.parametrize("method", METHODS + UNSMOOTHED)
def test_a_form_equates_to_itself(method):
    counts = simulated(2000, np.random.default_rng(1))
    earned = np.flatnonzero(counts.sum(axis=1))
    assert_allclose(method(counts, 0.37 * counts)[earned], earned, atol=0.01)


@pytest.mark.parametrize("method", METHODS + UNSMOOTHED)
def test_each_replicate_gets_the_result_it_would_get_alone(method):
    rng = np.random.default_rng(2)
    new = np.array([simulated(400, rng, 30, 10) for _ in range(6)])
    reference = np.array([simulated(400, rng, 36, 10) for _ in range(6)])
    together = method(new.reshape(2, 3, 31, 11), reference.reshape(2, 3, 37, 11))
    alone = [method(*pair) for pair in zip(new, reference, strict=True)]
    assert together.shape == (2, 3, 31)
    assert_allclose(together.reshape(6, 31), alone, atol=0.01)


@pytest.mark.parametrize("method", METHODS + UNSMOOTHED)
@pytest.mark.parametrize(
    "n, items, anchors",
    [(30, 100, 20), (30, 12, 12), (30, 5, 4), (30, 2, 1), (2, 20, 5), (1, 9, 3)],
)
def test_few_people_and_short_tests_give_finite_rising_conversions(method, n, items, anchors):
    rng = np.random.default_rng(3)
    new, reference = (
        np.array([simulated(n, rng, items, anchors, ability) for _ in range(10)])
        for ability in (1.0, -1.0)
    )
    result = method(new, reference)
    assert np.isfinite(result).all()
    assert (np.diff(result) > -1e-4).all()


@pytest.mark.parametrize("method", METHODS[:2])
def test_smoothing_brings_small_samples_closer_to_the_population(method):
    theta, weights = normal_grid(61, 5)
    difficulty = np.linspace(-2, 1.5, 10)
    anchor = score_distribution(Curves.dichotomous(1.0, difficulty), theta)

    def population(shift):
        rest = score_distribution(Curves.dichotomous(1.0, np.tile(difficulty, 4) + shift), theta)
        joint, (u, v) = np.zeros((51, 11)), np.indices((41, 11))
        joint[u + v, v] = (rest.T * weights) @ anchor
        return joint / joint.sum()

    truth = [population(0.0), population(0.4)]
    rng = np.random.default_rng(4)
    samples = [rng.multinomial(100, p.ravel(), 100).reshape(100, 51, 11) for p in truth]
    target, share = method(*truth, degree=None), truth[0].sum(axis=1)
    raw, smoothed = (((method(*samples, degree=d) - target) ** 2 @ share).mean() for d in (None, 6))
    assert smoothed < 0.9 * raw
    assert (method(*truth) - target) ** 2 @ share < 0.05**2


@pytest.mark.parametrize("method", METHODS)
def test_an_empty_table_is_refused(method):
    with pytest.raises(ValueError, match="empty"):
        method(np.ones((5, 3)), np.zeros((5, 3)))
