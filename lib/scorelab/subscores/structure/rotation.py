"""Factor rotation. Geomin and oblimin have local minima, so many starts are run side by side."""

import numpy as np

ROTATIONS = ("geomin", "oblimin", "promax", "varimax")
GEOMIN_DELTA = 0.01


def rotate(a: np.ndarray, rotation: str, starts: int) -> tuple[np.ndarray, np.ndarray, bool]:
    """The rotated loadings, the factors' correlations, and whether the rotation converged."""
    k = a.shape[1]
    if k == 1:
        return a, np.eye(1), True
    from factor_analyzer import Rotator  # slow to import

    if rotation in ("varimax", "promax"):
        loadings = Rotator(rotation, tol=1e-10).fit_transform(a)
        inverse = np.linalg.lstsq(loadings, a)[0]
        return loadings, inverse @ inverse.T, True
    random = np.linalg.qr(np.random.default_rng(0).normal(size=(starts - 2, k, k)))[0]
    varimax = Rotator("varimax", normalize=False).fit(a).rotation_
    first = np.array([varimax, np.eye(k), *random])
    axes, values, _ = _descend(a, first, rotation, 1e-2, 150)
    (best,), _, (slope,) = _descend(a, axes[[values.argmin()]], rotation, 1e-6, 2000)
    return np.linalg.solve(best, a.T).T, best.T @ best, bool(slope < 1e-3)


def _descend(
    a: np.ndarray, axes: np.ndarray, rotation: str, tolerance: float, steps: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Gradient projection from each of `axes`, with Barzilai–Borwein steps.

    Returns the axes reached, the criterion there, and the length of its gradient.
    """

    def dot(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return np.einsum("sij,sij->s", first, second)

    def evaluate(axes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        inverse = np.linalg.inv(axes)
        loadings = inverse @ a.T
        value, slope = _criterion(loadings, rotation)
        gradient = -inverse.mT @ (slope @ loadings.mT)
        return value, gradient - axes * (axes * gradient).sum(axis=1, keepdims=True)

    value, gradient = evaluate(axes)
    step, ceiling = np.full(len(axes), 1 / len(a)), value.copy()
    for _ in range(steps):
        live = np.flatnonzero(dot(gradient, gradient) > tolerance**2)
        if not len(live):
            break
        moved = axes[live] - step[live, None, None] * gradient[live]
        moved /= np.linalg.norm(moved, axis=1, keepdims=True)
        new_value, new_gradient = evaluate(moved)
        shift, change = moved - axes[live], new_gradient - gradient[live]
        better = new_value <= ceiling[live]  # than the recent mean, so a step may climb a little
        secant = np.abs(dot(shift, change)) / (dot(change, change) + 1e-300)
        step[live] = np.where(better, secant, step[live] / 4)
        rows = live[better]
        axes[rows], value[rows], gradient[rows] = (
            moved[better],
            new_value[better],
            new_gradient[better],
        )
        ceiling[rows] += 0.2 * (value[rows] - ceiling[rows])
    return axes, value, np.sqrt(dot(gradient, gradient))


def _criterion(loadings: np.ndarray, rotation: str) -> tuple[np.ndarray, np.ndarray]:
    """The criterion and its gradient, for loadings laid out as starts by factors by items."""
    squares = loadings**2
    if rotation == "geomin":
        squares += GEOMIN_DELTA
        k = loadings.shape[1]
        means = squares.prod(axis=1, keepdims=True) ** (1 / k)
        return means.sum(axis=(1, 2)), loadings / squares * (2 / k * means)
    others = squares.sum(axis=1, keepdims=True) - squares
    return (squares * others).sum(axis=(1, 2)) / 4, loadings * others
