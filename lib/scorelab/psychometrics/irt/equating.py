"""Turn raw scores on a new form into raw scores on a reference form, through the item curves.

A method takes both forms' curves on the new form's ability scale, and both forms' highest raw
scores. It returns the equivalents with their derivatives, from which standard errors follow.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from scorelab.psychometrics.irt.curves import Array, Curves
from scorelab.psychometrics.irt.likelihood import integration_grid
from scorelab.reporting import Block, Result, table

CELLS = 4_000_000  # items by abilities by frequencies at a time
Derived = tuple[Array, Array, Array]  # equivalents, and their derivatives by both forms' items


@dataclass(frozen=True, repr=False, eq=False)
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
