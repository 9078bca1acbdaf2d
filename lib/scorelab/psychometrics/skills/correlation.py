"""The correlation of two skills, by maximum likelihood from each person's two posteriors.

By Mehler's formula, the bivariate normal density over the product of its margins is
Σ ρᵐ·Hₘ(x)·Hₘ(y), with Hₘ the orthonormal Hermite polynomials. A person's likelihood is therefore
a polynomial in ρ, whose coefficients are products of their posterior means of Hₘ.
"""

from functools import cache

import numpy as np

from scorelab.psychometrics.irt.curves import Array
from scorelab.psychometrics.skills.answers import grid

FLOOR = 1e-3  # under a person's likelihood, so that no one freak pattern decides a correlation
NEGLIGIBLE = 1e-5  # the mean square of a coefficient
SMALLEST_EIGENVALUE = 1e-3


@cache
def _hermite(nodes: int) -> tuple[Array, Array]:
    """Hermite polynomials (degrees by nodes), and their degrees.

    Times the root of the normal density they are the eigenvectors of −d²/dθ² + θ²/4 − ½. Taking
    them from that operator on the grid makes them complete there, so the series holds at ρ = ±1.
    """
    theta, order = grid(nodes), np.arange(nodes)
    lag = np.abs(order[:, None] - order)
    second = np.where(lag, 2 * (-1.0) ** lag / np.maximum(lag, 1) ** 2, np.pi**2 / 3)
    operator = second / (theta[1] - theta[0]) ** 2 + np.diag(theta**2 / 4 - 0.5)
    values, vectors = np.linalg.eigh(operator)
    odd = (vectors * vectors[::-1]).sum(axis=0) < 0
    degrees = 2 * np.round((values - odd) / 2) + odd
    root = np.exp(-(theta**2) / 4)
    return (vectors.T * np.linalg.norm(root) / root).astype(np.float32), degrees


def coefficients(posterior: Array, rows: Array, people: int) -> Array:
    """Degrees by people: posterior means of the polynomials. Those not at `rows` have the prior."""
    means = _hermite(posterior.shape[1])[0] @ posterior.T
    size = np.einsum("mi,mi->m", means, means) / len(rows)
    means = means[: max(np.flatnonzero(size > NEGLIGIBLE)[-1] + 1, 2)]
    if len(rows) == people:
        return means.copy()  # so that the degrees left out are freed
    everyone = np.zeros((len(means), people), np.float32)
    everyone[0] = np.sign(means[0, 0])
    everyone[:, rows] = means
    return everyone


def correlate(first: Array, second: Array, weights: Array, nodes: int) -> tuple[float, Array]:
    """The correlation behind two sets of `coefficients`, and each person's influence on it."""
    terms = min(len(first), len(second))
    products, m = first[:terms] * second[:terms], _hermite(nodes)[1][:terms]
    scale = (weights @ first[1] ** 2) * (weights @ second[1] ** 2)
    rho = float(np.clip(weights @ products[1] * weights.sum() / (scale + 1e-12), -0.9, 0.9))
    factors = np.array([np.ones(terms), m, m * (m - 1)])
    low, high = -1.0, 1.0
    for _ in range(30):
        powers = factors * rho ** np.maximum(m - np.arange(3)[:, None], 0)
        likelihood, slope, bend = (powers * (np.abs(powers) > 1e-12)).astype(np.float32) @ products
        share = (likelihood > 0) / (np.abs(likelihood) + np.float32(FLOOR))
        score = slope * share
        gradient, squares = float(weights @ score), float(weights @ score**2)
        information = max(squares - float(weights @ (bend * share)), squares / 2, 1e-9)
        step = gradient / information
        low, high = (rho, high) if gradient > 0 else (low, rho)
        if abs(step) < 2e-3 or high - low < 1e-3:
            break
        rho = rho + step if low < rho + step < high else (low + high) / 2
    influence = weights * (score - gradient / weights.sum()) / information
    return float(np.clip(rho + step, low, high)), influence


def positive_definite(matrix: Array, trust: Array) -> Array:
    """The nearest correlation matrix, moving the skills with the least `trust` the most."""
    if np.linalg.eigvalsh(matrix)[0] >= SMALLEST_EIGENVALUE:
        return matrix
    scale, spare = np.outer(trust, trust), SMALLEST_EIGENVALUE * np.eye(len(matrix))
    for _ in range(30):
        np.fill_diagonal(matrix := matrix.copy(), 1)
        values, vectors = np.linalg.eigh((matrix - spare) * scale)
        matrix = vectors * np.maximum(values, 0) @ vectors.T / scale + spare
    sd = np.sqrt(np.diag(matrix))
    matrix = (matrix + matrix.T) / 2 / np.outer(sd, sd)
    np.fill_diagonal(matrix, 1)
    return matrix
