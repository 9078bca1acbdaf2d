"""Kernel, Levine and circle-arc equating, against known truths."""

import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.stats import binom, norm

from scorelab.psychometrics.observed import bandwidth, circle_arc, kernel, levine, tucker

THETA = np.linspace(-6, 6, 121)


def population(ability, difficulty, items=40, anchors=10, internal=True):
    """The exact table of total by anchor score, for equal Rasch items."""
    weights = norm.pdf(THETA, ability)
    own, anchor = (
        binom.pmf(np.arange(n + 1), n, 1 / (1 + np.exp(b - THETA[:, None])))
        for n, b in [(items, difficulty), (anchors, 0)]
    )
    table = own.T * weights @ anchor
    if not internal:
        return table
    return np.column_stack([np.pad(table[:, v], (v, anchors - v)) for v in range(anchors + 1)])


@pytest.mark.parametrize("internal", [True, False])
def test_levine_sees_through_a_gap_in_ability_that_misleads_tucker(internal):
    new, reference = (population(ability, 0, internal=internal) for ability in (0.4, -0.4))
    raw = np.arange(len(new))  # the forms are the same, so the truth is the identity
    assert np.abs(levine(new, reference, internal=internal) - raw).max() < 0.01
    assert np.abs(levine(new, reference, internal=not internal) - raw).max() > 0.1
    assert np.abs(tucker(new, reference) - raw).max() > 1


def test_the_arc_passes_through_both_ends_and_the_means():
    new, reference = np.zeros((21, 1)), np.zeros((31, 1))
    new[[10, 14]], reference[[18, 24]] = 1, 1
    equated = circle_arc(new, reference)
    assert equated[[0, 12, 20]] == pytest.approx([0, 21, 30])
    # By hand: the circle through (0, 0), (12, 3) and (20, 0) has its centre at (10, -14.5).
    height = equated - 1.5 * np.arange(21)
    assert np.hypot(np.arange(21) - 10, height + 14.5) == pytest.approx(np.hypot(10, 14.5))
    assert circle_arc(new, new) == pytest.approx(np.arange(21))


def test_kernel_equating_solves_its_defining_equation():
    x, y = (population(0, b, anchors=0) for b in (0.5, -0.2))

    def rank(score, table):
        p, raw = table[:, 0] / table.sum(), np.arange(len(table))
        h, mean, variance = bandwidth(p), p @ raw, p @ raw**2 - (p @ raw) ** 2
        a = np.sqrt(variance / (variance + h**2))
        return p @ norm.cdf((score - a * raw - (1 - a) * mean) / (a * h))

    exact = [brentq(lambda t, s=s: rank(t, y) - rank(s, x), -3, 44) for s in range(0, 41, 5)]
    assert kernel(x, y, degree=None)[::5] == pytest.approx(exact, abs=5e-4)


@pytest.mark.parametrize("method", [kernel, levine, circle_arc])
@pytest.mark.parametrize("people", [15, 2000])
def test_replicates_are_equated_together_and_always_rise(method, people):
    rng = np.random.default_rng(people)
    tables = [population(0, b) for b in (0.3, 0)]
    new, reference = (rng.poisson(people * t / t.sum(), (6, *t.shape)) for t in tables)
    together = method(new, reference)
    assert (np.diff(together) >= 0).all()
    if people > 100:
        assert together[0] == pytest.approx(method(new[0], reference[0]), abs=0.05)
