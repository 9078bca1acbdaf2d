"""Observed-score equating from total and anchor scores alone (Kolen and Brennan, 2004, ch. 4-5).

Every method takes two tables of people by total score and anchor score: `new` of shape
(..., X + 1, V + 1) and `reference` of shape (..., Y + 1, V + 1). It returns the reference score
for each raw score on the new form, as (..., X + 1). Counts may be fractional, and leading axes
hold separate tables such as bootstrap replicates.

With no anchor (V = 0) the groups are taken as randomly equivalent: `frequency_estimation` is then
plain equipercentile equating, and `tucker` plain linear equating.

`weight` is the new form's share of the synthetic population. The default of 1 equates for the
people whose scores are being reported. `degree` is that of the log-linear presmoothing, or None
for no smoothing.
"""

from collections.abc import Callable

import numpy as np
from numpy.polynomial.legendre import legvander
from scipy.special import ndtr, ndtri

from scorelab.psychometrics.irt.curves import Array
from scorelab.psychometrics.irt.equating import equipercentile

NO_VARIANCE = 1e-9
NOBODY = 1e-5  # a smaller share of the people is an artefact of smoothing
BANDWIDTHS = (0.3, 3.0)
STEPS = 16  # grid points to a bandwidth; interpolating between them errs by under 0.0005
DEGREE = 6  # moments kept of the total score and of the anchor score
CROSS_DEGREE = 2  # products kept: x·v, x²·v, x·v² and x²·v²
EVEN_SHARE = 1e-6  # spread over all possible cells first, so that a fit exists for any sample
TOLERANCE = 1e-12  # on the Newton decrement: about the squared error of a standardised moment
MAX_STEPS = 200


class _Moments:
    """One group's moments, each of shape (..., 1), and the highest possible total."""

    def __init__(self, counts: Array) -> None:
        x, v = np.indices(counts.shape[-2:], dtype=float)
        sums = np.tensordot(_shares(counts), np.stack([x, x * x, v, v * v, x * v], axis=-1), 2)
        self.mean, square, self.anchor_mean, anchor_square, product = np.split(sums, 5, axis=-1)
        self.variance, self.top = square - self.mean**2, len(x) - 1
        self.anchor_variance = anchor_square - self.anchor_mean**2
        self.covariance = product - self.mean * self.anchor_mean


def chained_equipercentile(new: Array, reference: Array, *, degree: int | None = DEGREE) -> Array:
    """Match percentile ranks from total to anchor in one group, and on to total in the other."""
    _require_anchor(new)
    x, v_new, y, v_reference = (
        margin if degree is None else smooth(margin, degree)
        for table in (_shares(new), _shares(reference))
        for margin in (table.sum(axis=-1), table.sum(axis=-2))
    )
    anchor = np.maximum.accumulate(equipercentile(x, v_new), axis=-1)  # rising despite rounding
    part_below = np.clip(anchor[..., None] + 0.5 - np.arange(new.shape[-1]), 0, 1)
    rank = (part_below * v_reference[..., None, :]).sum(axis=-1).clip(0, 1)
    # The middle score of this three-point distribution has exactly that percentile rank.
    with_rank = np.stack([rank, np.zeros_like(rank), 1 - rank], axis=-1)
    return equipercentile(with_rank, y[..., None, :])[..., 1]


def frequency_estimation(
    new: Array, reference: Array, *, weight: float = 1.0, degree: int | None = DEGREE
) -> Array:
    """Match percentile ranks in a synthetic population, reweighting each group by anchor score."""
    return equipercentile(*synthetic_distributions(new, reference, weight, degree))


def synthetic_distributions(
    new: Array, reference: Array, weight: float, degree: int | None
) -> tuple[Array, Array]:
    """The share of the synthetic population that would earn each total on each form."""
    tables = [
        table if degree is None else smooth_joint(table, degree)
        for table in (_shares(new), _shares(reference))
    ]
    anchor = weight * tables[0].sum(axis=-2) + (1 - weight) * tables[1].sum(axis=-2)
    x, y = ((_total_given_anchor(table) @ anchor[..., None])[..., 0] for table in tables)
    return x, y


def chained_linear(new: Array, reference: Array) -> Array:
    """Match mean and SD from total to anchor in one group, and on to total in the other.

    If one of the four scores does not vary, there is no SD to match and only the means are.
    """
    _require_anchor(new)
    x, y = _Moments(new), _Moments(reference)
    varies = np.min([x.variance, x.anchor_variance, y.variance, y.anchor_variance], 0) > NO_VARIANCE
    points = new.shape[-1] - 1
    to_anchor = _slope(x.anchor_variance, x.variance, varies, points / x.top)
    to_total = _slope(y.variance, y.anchor_variance, varies, y.top / points)
    anchor = x.anchor_mean + to_anchor * (np.arange(new.shape[-2]) - x.mean)
    return y.mean + to_total * (anchor - y.anchor_mean)


def tucker(new: Array, reference: Array, *, weight: float = 1.0) -> Array:
    """Match mean and SD in a synthetic population, through each total's regression on the anchor.

    If a total does not vary, there is no SD to match and only the means are.
    """
    return _synthetic_linear(new, reference, weight, lambda m: (m.covariance, m.anchor_variance))


def levine(new: Array, reference: Array, *, weight: float = 1.0, internal: bool = True) -> Array:
    """As `tucker`, but through true scores, so that the groups may differ more in ability.

    This is Levine's observed-score method. An `internal` anchor counts toward the total.
    """
    _require_anchor(new)

    def relative_length(m: _Moments) -> tuple[Array, Array]:
        if internal:
            return m.variance, m.covariance
        return m.variance + m.covariance, m.anchor_variance + m.covariance

    return _synthetic_linear(new, reference, weight, relative_length)


def levine_equipercentile(
    new: Array, reference: Array, *, internal: bool = True, degree: int = DEGREE
) -> Array:
    """The conversion that assumes least: no item model, no straight line and no similar groups.

    Chaining through a short anchor understates how far two groups differ. So this is
    `chained_equipercentile`, plus what `levine` adds to `chained_linear`. With no anchor it is
    plain equipercentile equating.
    """
    if new.shape[-1] == 1:
        return frequency_estimation(new, reference, degree=degree)
    unreliability = levine(new, reference, internal=internal) - chained_linear(new, reference)
    return chained_equipercentile(new, reference, degree=degree) + unreliability


def circle_arc(new: Array, reference: Array) -> Array:
    """Estimate one point only, for small samples: the equivalent of the new group's mean.

    That comes from `chained_linear`, or from `tucker` if there is no anchor. The conversion is the
    line from zero to the top score, plus an arc through that point (Livingston and Kim's
    simplified method).
    """
    top, raw = new.shape[-2] - 1, np.arange(new.shape[-2])
    line = (tucker if new.shape[-1] == 1 else chained_linear)(new, reference)
    mean, slope = _Moments(new).mean, (reference.shape[-2] - 1) / top
    height = line[..., :1] + (line[..., 1:2] - line[..., :1] - slope) * mean
    # The circle is k(y² - x(top - x)) + y = 0, which stays defined as it flattens to a line.
    # Past a semicircle no arc fits. The semicircle then stands in, and is seen to fall.
    k = height / np.maximum(mean * (top - mean) - height**2, NO_VARIANCE)
    span = raw * (top - raw)
    return slope * raw + 2 * k * span / (1 + np.sqrt(1 + 4 * k**2 * span))


def _synthetic_linear(new: Array, reference: Array, weight: float, gamma: Callable) -> Array:
    """`gamma` gives, from moments, so many points of the total for so many of the anchor."""
    x, y = _Moments(new), _Moments(reference)
    gap = x.anchor_mean - y.anchor_mean
    mean = y.anchor_mean + weight * gap
    variance = weight * x.anchor_variance + (1 - weight) * (y.anchor_variance + weight * gap**2)
    pairs = [(m, _ratio(*gamma(m))) for m in (x, y)]
    mean_x, mean_y = (m.mean + g * (mean - m.anchor_mean) for m, g in pairs)
    variance_x, variance_y = (m.variance + g**2 * (variance - m.anchor_variance) for m, g in pairs)
    varies = np.minimum(variance_x, variance_y) > NO_VARIANCE
    slope = _slope(variance_y, variance_x, varies, y.top / x.top)
    return mean_y + slope * (np.arange(new.shape[-2]) - mean_x)


def _ratio(value: Array, divisor: Array) -> Array:
    """0 where the divisor is not clearly positive."""
    return value / np.where(divisor > NO_VARIANCE, divisor, np.inf)


def _slope(to: Array, source: Array, varies: Array, otherwise: float) -> Array:
    """The ratio of two SDs, from their variances."""
    return np.sqrt(np.divide(to, source, out=np.full_like(to, otherwise**2), where=varies))


def _require_anchor(counts: Array) -> None:
    if counts.shape[-1] == 1:
        raise ValueError("Chained equating needs anchor scores.")


def _total_given_anchor(p: Array) -> Array:
    """Each column as a distribution. An anchor score that nobody has borrows from the nearest."""
    v = np.arange(p.shape[-1])
    earned = p.sum(axis=-2, keepdims=True) > NOBODY
    nearest = np.where(earned, np.abs(v[:, None] - v), len(v)).argmin(axis=-1)
    columns = np.take_along_axis(p, nearest[..., None, :], axis=-1)
    return columns / columns.sum(axis=-2, keepdims=True)


def _shares(counts: Array) -> Array:
    people = counts.sum(axis=(-2, -1), keepdims=True, dtype=float)
    if not (people > 0).all():
        raise ValueError("Equating needs somebody on each form, but a table is empty.")
    return counts / people


def kernel(
    new: Array, reference: Array, *, weight: float = 1.0, degree: int | None = DEGREE
) -> Array:
    """Frequency estimation with each score spread by a normal kernel, so that it has no kinks.

    This is von Davier, Holland and Thayer's (2004) method. Tables along a leading axis share one
    bandwidth, as is usual for a standard error.
    """
    x, y = synthetic_distributions(new, reference, weight, degree)
    raw = np.arange(x.shape[-1])
    pairs = zip(*_continuised(x), *_continuised(y), strict=True)
    equated = [np.interp(np.interp(raw, at_x, z_x), z_y, at_y) for at_x, z_x, at_y, z_y in pairs]
    return np.reshape(equated, x.shape)


def bandwidth(shares: Array) -> float:
    """The bandwidth whose density is nearest to the score probabilities, in least squares."""
    from scipy.optimize import minimize_scalar

    raw = np.arange(len(shares))

    def penalty(h: float) -> float:
        centres, shrink = _shrunk(shares, raw, h)
        z = (raw[:, None] - centres) / (shrink * h)
        density = np.exp(-(z**2) / 2) @ shares / (shrink * h * np.sqrt(2 * np.pi))
        return ((density - shares) ** 2).sum()

    return minimize_scalar(penalty, bounds=BANDWIDTHS, options={"xatol": 1e-6}).x


def _continuised(shares: Array) -> tuple[Array, Array]:
    """For each distribution, a grid of scores and the normal deviates of their percentile ranks."""
    shares = shares.reshape(-1, shares.shape[-1])
    h, raw = bandwidth(shares.mean(axis=0)), np.arange(shares.shape[1])
    grid = np.arange(-6 * h, raw[-1] + 6 * h, h / STEPS)
    z = (grid - raw[:, None]) / h
    below, above = shares @ ndtr(z), shares @ ndtr(-z)  # each is accurate in its own tail
    deviates = np.sign(above - below) * ndtri(np.minimum(below, above).clip(1e-300))
    return _shrunk(shares, grid, h)[0], deviates


def _shrunk(shares: Array, scores: Array, h: float) -> tuple[Array, Array]:
    """Scores drawn toward the mean by the factor that makes up for the kernel's variance."""
    raw = np.arange(shares.shape[-1])
    mean = (shares @ raw)[..., None]
    variance = np.maximum((shares @ raw**2)[..., None] - mean**2, 1e-9)
    shrink = np.sqrt(variance / (variance + h**2))
    return mean + shrink * (scores - mean), shrink


def smooth(counts: Array, degree: int = DEGREE) -> Array:
    """Smoothed probabilities of one score, from counts of shape (..., X + 1)."""
    return smooth_joint(counts[..., None], degree)[..., 0]


def smooth_joint(counts: Array, degree: int = DEGREE) -> Array:
    """Smoothed probabilities of total by anchor score, from counts of shape (..., X + 1, V + 1).

    A cell's log probability is a polynomial in the scores (Holland and Thayer, 2000), whose maximum
    likelihood fit keeps as many moments of the table as it has terms.

    A short test or anchor gets a lower degree: half its maximum score, rounded up. With an
    internal anchor, nobody's total is below their anchor score, or further above it than the
    other items allow. A table that has nobody in those cells keeps them empty.
    """
    n_total, n_anchor = counts.shape[-2:]
    tables = counts.reshape(-1, n_total * n_anchor).astype(float)
    rest = np.subtract.outer(np.arange(n_total), np.arange(n_anchor)).ravel()
    possible = (rest >= 0) & (rest <= n_total - n_anchor)
    internal = ~tables[:, ~possible].any(axis=1)
    terms = _terms(n_total, n_anchor, degree)

    smoothed = np.zeros_like(tables)
    for rows, cells in [(internal, possible), (~internal, np.ones_like(possible))]:
        if rows.any():
            block = np.ix_(rows, cells)
            smoothed[block] = _fit(tables[block], terms[cells])
    return smoothed.reshape(counts.shape)


def _terms(n_total: int, n_anchor: int, degree: int) -> Array:
    """Cells by polynomial terms, without the constant."""
    x, v = (legvander(np.linspace(-1, 1, n), min(degree, n // 2)) for n in (n_total, n_anchor))
    i, j = np.indices((x.shape[1], v.shape[1]))
    kept = (i + j > 0) & ((i * j == 0) | (np.maximum(i, j) <= CROSS_DEGREE))
    return np.kron(x, v)[:, kept.ravel()]


def _fit(counts: Array, terms: Array) -> Array:
    """Fit each row of counts, starting from the fit to their average."""
    shares = counts / counts.sum(axis=1, keepdims=True)
    shares = (1 - EVEN_SHARE) * shares + EVEN_SHARE / shares.shape[1]
    average = shares.mean(axis=0)

    # Terms that are orthonormal in the sample keep Newton's equations well conditioned. This
    # also drops those that coincide, as when the anchor is nearly the whole test.
    terms = terms - average @ terms
    _, size, axes = np.linalg.svd(np.sqrt(average)[:, None] * terms, full_matrices=False)
    distinct = size > 1e-9
    terms = terms @ (axes[distinct].T / size[distinct])

    start = _newton(average[None] @ terms, terms, np.zeros((1, terms.shape[1])))
    weights = _newton(shares @ terms, terms, start.repeat(len(shares), axis=0))
    return _probabilities(weights, terms)[0]


def _probabilities(weights: Array, terms: Array) -> tuple[Array, Array]:
    """Each model's cell probabilities, and the log of its normalising constant."""
    p = weights @ terms.T
    top = p.max(axis=1, keepdims=True)
    p -= top
    np.exp(np.maximum(p, -100, out=p), out=p)  # arithmetic on underflowing numbers is slow
    total = p.sum(axis=1, keepdims=True)
    p /= total
    return p, (top + np.log(total))[:, 0]


def _newton(moments: Array, terms: Array, weights: Array) -> Array:
    """The weights whose model has these moments, by Newton steps that are cut until they help."""
    n_terms = terms.shape[1]
    first, second = np.triu_indices(n_terms)
    products = terms[:, first] * terms[:, second]
    rows = np.arange(len(moments))
    p, constant = _probabilities(weights, terms)
    for _ in range(MAX_STEPS):
        fitted = p @ terms
        information = np.empty((len(rows), n_terms, n_terms))
        information[:, first, second] = information[:, second, first] = p @ products
        information += 1e-10 * np.eye(n_terms) - fitted[:, :, None] * fitted[:, None, :]
        gradient = moments[rows] - fitted
        step = np.linalg.solve(information, gradient[..., None])[..., 0]

        moving = (step * gradient).sum(axis=1) > TOLERANCE
        if not moving.any():
            break
        rows, step, before = rows[moving], step[moving], constant[moving]
        p, constant = _probabilities(weights[rows] + step, terms)
        while (worse := constant - before > (step * moments[rows]).sum(axis=1) + 1e-10).any():
            step[worse] /= 4
            p[worse], constant[worse] = _probabilities(weights[rows[worse]] + step[worse], terms)
        weights[rows] += step
    return weights


EQUATINGS: dict[str, Callable[..., Array]] = {
    method.__name__: method
    for method in (
        *(chained_equipercentile, frequency_estimation, chained_linear, tucker),
        *(kernel, levine, circle_arc),
    )
}
