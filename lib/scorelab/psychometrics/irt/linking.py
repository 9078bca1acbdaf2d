"""Put two calibrations on one ability scale, through the items that they share.

A method is a function of the common items' two sets of curves, already on one scale, and of a
weighted grid. It returns residuals, and the link is the rescaling that makes them least.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from scorelab.prose import counted
from scorelab.psychometrics.irt.curves import Array, Curves, normal_grid
from scorelab.reporting import Block, Result, say

Grid = tuple[Array, Array]
NUDGE = 1e-6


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


@dataclass(frozen=True, repr=False, eq=False)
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
