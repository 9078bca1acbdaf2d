"""Put two calibrations on one ability scale, and turn one form's raw scores into the other's.

A method of linking takes the common items' two sets of curves, already on one scale, and a weighted
grid. It returns residuals, and the link is the rescaling that makes them least.

A method of equating takes both forms' curves on the new form's scale, and their highest raw scores.
It returns the equivalents with their derivatives, from which standard errors follow.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd

from scorelab.prose import counted
from scorelab.psychometrics.irt.curves import Array, Curves, normal_grid
from scorelab.psychometrics.irt.likelihood import integration_grid
from scorelab.reporting import Block, Result, say, table

Grid = tuple[Array, Array]
NUDGE = 1e-6
CELLS = 4_000_000  # items by abilities by frequencies at a time
Derived = tuple[Array, Array, Array]  # equivalents, and their derivatives by both forms' items


def stocking_lord(new: Curves, reference: Curves, grid: Grid) -> Array:
    """Match the common items' summed curve."""
    theta, weights = grid
    return (new.true_score(theta) - reference.true_score(theta)) * np.sqrt(weights)


def haebara(new: Curves, reference: Curves, grid: Grid) -> Array:
    """Match every score's curve on every common item."""
    theta, weights = grid
    size = min(len(new.points), len(reference.points))
    gaps = new.by_score(theta)[..., :size, :] - reference.by_score(theta)[..., :size, :]
    return (gaps * np.sqrt(weights)).reshape(*gaps.shape[:-3], -1)


def mean_mean(new: Curves, reference: Curves, grid: Grid) -> Array:
    """Match the mean slope and the mean difficulty."""
    gaps = new.slope - reference.slope, new.difficulty - reference.difficulty
    return np.stack(gaps, axis=-2).mean(axis=-1)


def mean_sigma(new: Curves, reference: Curves, grid: Grid) -> Array:
    """Match the standard deviation and the mean of the difficulties."""
    ours, theirs = new.difficulty, reference.difficulty
    return np.stack([ours.std(-1) - theirs.std(-1), (ours - theirs).mean(-1)], axis=-1)


LINKINGS = {method.__name__: method for method in (stocking_lord, haebara, mean_mean, mean_sigma)}


class Link(Result):
    """θ on the reference scale = slope · θ on the new scale + intercept."""

    slope: float
    intercept: float
    converged: bool
    new: Curves
    reference: Curves
    residuals: Callable[[float, float, Curves, Curves], Array]

    def view(self) -> Block:
        sign, items = "−" if self.intercept < 0 else "+", counted(len(self.new.slope), "item")
        line = f"θ_reference = {self.slope:.3f} θ_new {sign} {abs(self.intercept):.3f}"
        return say(f"{line}, through {items}{'' if self.converged else '; NOT converged'}.")

    def jacobians(self) -> tuple[Array, Array]:
        """Derivatives of (slope, intercept) by the new and by the reference items' parameters."""
        a, b, new, reference = self.slope, self.intercept, self.new, self.reference
        here = self.residuals(a, b, new, reference)
        by_link = [self.residuals(a + NUDGE, b, new, reference)]
        by_link.append(self.residuals(a, b + NUDGE, new, reference))
        solve = -np.linalg.pinv(np.array(by_link) - here).T
        by_new = [self.residuals(a, b, sets, reference) - here for sets in _nudged(new)]
        by_reference = [self.residuals(a, b, new, sets) - here for sets in _nudged(reference)]
        return solve @ np.vstack(by_new).T, solve @ np.vstack(by_reference).T


def link(
    new: Curves,
    reference: Curves,
    method: str = "stocking_lord",
    *,
    grid: Grid | None = None,
    new_grid: Grid | None = None,
    shift_only: bool = False,
) -> Link:
    """Link two calibrations of the same items, given in the same order.

    `grid` holds abilities and weights on the reference scale: by default 41 points on [-4, 4]
    with normal weights. A `new_grid` makes the criterion symmetric, adding the same comparison
    on the new scale. `shift_only` keeps the mean slope equal, as the Rasch model requires.

    >>> new = Curves.dichotomous(a=[1.0, 1.5, 0.8], b=[-1.0, 0.0, 1.0])
    >>> link(new, new.rescale(1.2, 0.5))
    θ_reference = 1.200 θ_new + 0.500, through 3 items.
    """
    from scipy.optimize import leastsq

    compare, nodes = LINKINGS[method], grid or normal_grid()

    def residuals(slope: float, intercept: float, ours: Curves, theirs: Curves) -> Array:
        moved = ours.rescale(slope, intercept)
        parts = [compare(moved, theirs, nodes)]
        if new_grid:
            parts.append(compare(ours, theirs.rescale(1 / slope, -intercept / slope), new_grid))
        if shift_only:  # weighted so heavily that it acts as a constraint
            parts.append(1e5 * (moved.slope - theirs.slope).mean(axis=-1, keepdims=True))
        return np.concatenate(parts, axis=-1)

    stretch = np.abs(new.slope).sum() / np.abs(reference.slope).sum()
    shift = np.median(reference.difficulty - stretch * new.difficulty)
    solution, *_, status = leastsq(
        lambda x: residuals(np.exp(x[0] - 10), x[1] - 10, new, reference),
        np.array([np.log(stretch), shift]) + 10,  # off zero, as the solver's steps are relative
        full_output=True,
        ftol=1e-12,
        xtol=1e-10,
    )
    log_slope, intercept = solution - 10
    return Link(float(np.exp(log_slope)), float(intercept), status <= 4, new, reference, residuals)


def _nudged(curves: Curves) -> list[Curves]:
    """One set of curves for each parameter moved a little, in batches that stay small."""
    moved = curves.parameters + NUDGE * np.eye(len(curves.parameters))
    return [curves.with_parameters(moved[at : at + 64]) for at in range(0, len(moved), 64)]


class Equivalents(Result):
    """The reference score for each raw score 0, 1, ..., and its derivatives, a row a score.

    Those are by each form's item parameters, and by the link's slope and intercept.
    """

    scores: Array
    by_new: Array
    by_reference: Array
    by_link: Array

    def view(self) -> Block:
        scores = pd.DataFrame({"equivalent": self.scores}).rename_axis("raw")
        spaced = np.unique(np.linspace(0, len(scores) - 1, 11).round().astype(int))
        caption = f"Reference scores for {len(spaced)} of the new form's {len(scores)} raw scores."
        return table(scores.iloc[spaced], caption)


def true_score(new: Curves, reference: Curves, tops: tuple[int, int]) -> Derived:
    """Find the ability whose expected total is x, and take its expected total on the reference.

    Beyond the stretch where the new form's curve rises (below the guessing floor, say), scores
    are interpolated linearly to zero or to the top score.
    """
    raw = np.arange(tops[0] + 1.0)
    nodes = np.sinh(np.linspace(-4.5, 4.5, 121))
    curve = new.true_score(nodes)
    flat = np.flatnonzero(np.diff(curve) < 1e-9)
    first, last = flat[flat < 60].max(initial=-1) + 1, flat[flat >= 60].min(initial=120)
    nodes, curve = nodes[first : last + 1], curve[first : last + 1]
    theta = np.interp(raw, curve, nodes)
    inside = (raw > curve[0]) & (raw < curve[-1])
    cell = np.searchsorted(curve, raw[inside])
    for _ in range(3):  # Newton's method, kept within the bracketing nodes
        value, rise = _true_score_and_rise(new, new.without_guessing(theta[inside]))
        step = (raw[inside] - value) / np.maximum(rise, 1e-12)
        theta[inside] = np.clip(theta[inside] + step, nodes[cell - 1], nodes[cell])

    ours, our_rise, by_new = _true_score_terms(new, theta)
    theirs, their_rise, by_reference = _true_score_terms(reference, theta)
    upper = raw >= curve[-1]
    our_end, their_end = upper * tops[0], upper * tops[1]
    reach = np.where(np.abs(ours - our_end) > 1e-9, ours - our_end, 1.0)
    share = np.where(inside, 1.0, (raw - our_end) / reach)
    ratio = np.where(inside, their_rise / np.maximum(our_rise, 1e-9), (theirs - their_end) / reach)
    scores = np.maximum.accumulate(their_end + share * (theirs - their_end))
    return scores, -(share * ratio)[:, None] * by_new, share[:, None] * by_reference


def observed_score(new: Curves, reference: Curves, tops: tuple[int, int]) -> Derived:
    """Match percentile ranks of the totals that the new form's group would earn on each form."""
    ours, by_new = _total_distribution(new, tops[0])
    theirs, by_reference = _total_distribution(reference, tops[1])
    scores = equipercentile(ours, theirs)
    cell = np.clip(np.rint(scores), 0, tops[1]).astype(int)
    within = (scores - cell + 0.5)[:, None]
    rank = by_new.cumsum(axis=0) - by_new / 2
    reached = by_reference.cumsum(axis=0)[cell] - (1 - within) * by_reference[cell]
    density = theirs[cell, None] + 1e-10
    return scores, rank / density, -reached / density


EQUATINGS = {method.__name__: method for method in (true_score, observed_score)}


def equate(
    new: Curves,
    reference: Curves,
    slope: float = 1.0,
    intercept: float = 0.0,
    method: str = "true_score",
    tops: tuple[int, int] | None = None,
) -> Equivalents:
    """Equate two forms whose scales are linked by θ_reference = slope · θ_new + intercept.

    `tops` are the two forms' highest raw scores, by default those that the curves allow. The
    result's `scores` has the reference score for each raw score from 0 up.

    >>> hard, easy = (Curves.dichotomous(a=1.0, b=[b] * 4) for b in (0.0, -1.0))
    >>> equate(hard, easy).scores.round(2).tolist()
    [0.0, 1.9, 2.92, 3.56, 4.0]
    """
    tops = tops or (int(new.highest.sum()), int(reference.highest.sum()))
    rescaled = reference.rescale(1 / slope, -intercept / slope)
    scores, by_new, by_rescaled = EQUATINGS[method](new, rescaled, tops)
    # The chain rule through that rescaling: a → a·slope and d_k → d_k + k·a·intercept.
    row, item, steps = reference.owners
    by_reference = by_rescaled * np.where(row == 0, slope, 1.0)
    items = len(reference.slope)  # their slopes are the first parameters
    by_reference[:, :items] += by_rescaled @ (
        (item[:, None] == np.arange(items)) * (steps * intercept)[:, None]
    )
    by_link = by_rescaled @ reference.scale_directions(reference.parameters).T
    return Equivalents(scores, by_new, by_reference, by_link)


def equipercentile(new: Array, reference: Array) -> Array:
    """The reference score with each new score's percentile rank; leading axes are batches.

    Both arguments are frequencies over 0, 1, ...; each score is spread evenly over ± 0.5.
    """
    new, reference = (f / f.sum(axis=-1, keepdims=True) + 1e-10 for f in (new, reference))
    new, reference = (f / f.sum(axis=-1, keepdims=True) for f in (new, reference))
    rank, reached = new.cumsum(axis=-1) - new / 2, reference.cumsum(axis=-1)
    cell = (reached[..., None, :-1] <= rank[..., None]).sum(axis=-1)
    excess = np.take_along_axis(reached, cell, axis=-1) - rank
    return cell + 0.5 - excess / np.take_along_axis(reference, cell, axis=-1)


def _true_score_and_rise(curves: Curves, probability: Array) -> tuple[Array, Array]:
    """The expected total and its derivative by ability, from `Curves.without_guessing`."""
    mean, earned = curves.points @ probability, 1 - curves.guess
    variance = curves.points**2 @ probability - mean**2
    return curves.guess @ curves.highest + earned @ mean, (earned * curves.slope) @ variance


def _true_score_terms(curves: Curves, theta: Array) -> tuple[Array, Array, Array]:
    """The expected total at each ability, and its derivatives by ability and by parameter."""
    probability, floor = curves.without_guessing(theta), curves.guess[:, None]
    mean, values = curves.points @ probability, _true_score_and_rise(curves, probability)
    probability *= (curves.points[:, None] - mean[:, None]) * (1 - floor[:, None])  # by intercept
    by_slope = (curves.points @ probability) * theta
    by_floor = floor * (1 - floor) * (curves.highest[:, None] - mean)
    rows = [by_slope[None], probability.transpose(1, 0, 2)[1:], by_floor[None]]
    return *values, np.concatenate(rows)[: len(curves.free)][curves.free].T


def _total_distribution(curves: Curves, top: int) -> tuple[Array, Array]:
    """The distribution of the total when ability is N(0, 1), and its derivatives by parameter.

    Adding up items multiplies their Fourier transforms, so a derivative is one item's changed
    transform times the product of all the others.
    """
    waves = np.fft.rfft(np.eye(len(curves.points)), n=top + 1)
    floor, grid = curves.guess[:, None, None], np.array(integration_grid(curves))
    total, right = np.zeros_like(waves[0]), waves[curves.highest, None]
    changes = np.zeros((len(floor), len(waves) + 1, len(total)), complex)
    for theta, weights in np.array_split(grid, -(-grid.shape[1] * changes[:, 0].size // CELLS), 1):
        probability = curves.without_guessing(theta)
        known = probability.transpose(0, 2, 1) @ waves
        spectra = floor * right + (1 - floor) * known
        others = np.ones_like(spectra)
        others[1:] = spectra[:-1].cumprod(axis=0)
        total += weights @ (others[-1] * spectra[-1])
        others[:-1] *= spectra[:0:-1].cumprod(axis=0)[::-1]
        others *= (1 - floor) * weights[:, None]
        tilted = probability * (curves.points[:, None] - (curves.points @ probability)[:, None])
        changes[:, 0] += ((tilted * theta) @ others * waves).sum(axis=1)
        changes[:, 1:-1] += probability[:, 1:] @ others * waves[1:]
        changes[:, 1:-1] -= probability[:, 1:] @ (others * known)
        changes[:, -1] += (floor * others * (right - known)).sum(axis=1)
    by_parameter = changes.transpose(1, 0, 2)[: len(curves.free)][curves.free]
    return np.maximum(np.fft.irfft(total, n=top + 1), 0), np.fft.irfft(by_parameter, n=top + 1).T
