"""Raw-to-scale tables, and the step between the scores that they report."""

from dataclasses import dataclass, replace

import numpy as np

from scorelab.psychometrics.irt.curves import Array

SMOOTHING_REACH = 3.0  # raw scores; or the width of a stair, if that is more


@dataclass(frozen=True)
class Scale:
    """Scale scores at increasing raw scores; straight in between and level beyond the ends."""

    raw: Array
    scale: Array
    se: Array | None = None

    def error(self, raw: Array) -> Array:
        """The standard error that the table brings with it."""
        return 0 * raw if self.se is None else np.interp(raw, self.raw, self.se)

    def __call__(self, raw: Array) -> Array:
        return np.interp(raw, self.raw, self.scale)

    def slope(self, raw: Array) -> Array:
        """Scale points gained a raw point: the root mean square over half a point either side.

        Errors add as squares, so a plain mean would understate them where the table bends.
        """
        gains = np.diff(self(raw[:, None] + np.linspace(-0.5, 0.5, 9))) * 8
        return np.sqrt((gains**2).mean(axis=1))


def visible_step(scale: Array) -> float | None:
    """The step of a table whose scores are already rounded, or None if they are not.

    Rounded scores are whole numbers, or go in halves or quarters as band scores do.
    """
    quarters = np.unique(scale) * 4
    if len(quarters) < 2 or not np.allclose(quarters, np.rint(quarters), rtol=0, atol=1e-6):
        return None
    step = float(np.gcd.reduce(np.diff(np.rint(quarters)).astype(int))) / 4
    return step if step.is_integer() or step <= 0.5 else None


def reportable(scale: Array, step: float, origin: float) -> Array:
    """Round to the nearest reportable score, halves upward."""
    return origin + step * np.floor((scale - origin) / step + 0.5 + 1e-9)


def unrounded(table: Scale, step: float) -> Scale:
    """A smooth table that rounds to this one, so that its stairs are not taken for differences.

    It is the least squares fit with a penalty on third differences, held within half a step of
    every entry. The lowest and highest scores may have been cut off, so they are not fitted.
    """
    from scipy.optimize import lsq_linear

    given, size = table.scale, len(table.scale)
    inner = (given > given.min(initial=np.inf)) & (given < given.max(initial=-np.inf))
    if len(levels := np.unique(given[inner])) < 3:
        return table
    reach = max(SMOOTHING_REACH, inner.sum() / len(levels))
    rows = np.vstack([np.eye(size)[inner], reach**3 * np.diff(np.eye(size), 3, axis=0)])
    room = step * 0.499
    low = np.where(given > given[0], given - room, -np.inf)
    high = np.where(given < given[-1], given + room, np.inf)
    target = np.append(given[inner], np.zeros(size - 3))
    smooth = lsq_linear(rows, target, (low, high), "bvls").x
    smooth[[0, -1]] = given[[0, -1]]
    return replace(table, scale=np.maximum.accumulate(smooth.clip(given[0], given[-1])))
