"""Differential item functioning: do equally able people of two groups fare alike on an item?

The statistic is Mantel and Haenszel's odds ratio among people with the same total. An item with
partial credit adds a table for each score that can be reached, which gives Liu and Agresti's
cumulative odds ratio, on the same scale.

Where two groups' curves cross, the tables at low and at high totals cancel in that ratio. So the
same tables also give the trend of the log odds ratio over the total.
"""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import csc_array
from scipy.special import stdtr

from scorelab.errors import InputError
from scorelab.psychometrics.sampling import ALPHA, Sampling, critical_t
from scorelab.psychometrics.scores import Scores, as_numbers, as_table, missing_patterns

DELTA = -2.35  # from the log odds ratio to ETS's delta scale
DELTA_LIMITS = 1.0, 1.5  # from which a difference is moderate (B) and large (C), on that scale
SD_LIMITS = 0.17, 0.25  # the same in SDs of the item's score, for partial credit and for crossing
COLUMNS = ["effect", "se", "chi2", "p", "difference", "crossing", "crossing_se", "crossing_p"]
CELLS = 20_000_000  # people by tables at a time


class Matching:
    """One form's scores in whole points, ready to compare any group with the others who took it."""

    def __init__(self, scores: Scores, sampling: Sampling | None = None) -> None:
        table = as_table(scores)
        values = as_numbers(table)
        blank = np.isnan(values)
        self.names, self.sampling = table.columns, sampling or Sampling(len(table))
        self.points = np.ascontiguousarray(np.where(blank, 0, values), dtype=np.float32)
        self.given, self.booklet = missing_patterns(~blank)
        self.tops = np.ceil(self.points.max(axis=0, initial=1)).astype(int)
        self.total = self.points.sum(axis=1)
        w = self.sampling.w.astype(np.float32)
        takers = (np.bincount(self.booklet, w) @ self.given).clip(1e-9)
        squares = np.einsum("p,pi,pi->i", w, self.points, self.points) / takers
        self.sd = np.sqrt((squares - (w @ self.points / takers) ** 2).clip(1e-9))
        self.partial_credit = self.tops > 1
        for item in np.flatnonzero(self.partial_credit):
            self.partial_credit[item] = len(pd.unique(values[~blank[:, item], item])) > 2

    def takers(self, people: NDArray) -> tuple[NDArray, NDArray]:
        """How many of these people (a mask) were given each item, and Kish's effective number."""
        booklet, w = self.booklet.compress(people), self.sampling.w.compress(people)
        n, total, squares = (
            np.bincount(booklet, w**power, len(self.given)) @ self.given for power in range(3)
        )
        return n.astype(int), total**2 / np.maximum(squares, 1e-300)

    def dif(self, focal: ArrayLike, purify: bool = True) -> pd.DataFrame:
        """For each item, the `focal` people (a mask) against the rest.

        `effect` is on the delta scale, and negative where the item is harder for them.
        `difference` is their mean points less those of the others at the same totals, and
        `crossing` what that gains with each SD of the total. The `category` is the worse of the
        two, and `crosses` says whether the crossing is a B or C. To `purify` is to match again
        without the B and C items, except that each stays in its own total.
        """
        focal = np.asarray(focal, dtype=bool)
        if focal.shape != self.total.shape or focal.all() or not focal.any():
            raise InputError("focal: give True or False for each person, with some of each.")
        items = np.arange(len(self.names))
        df = min(self.sampling.take(side).df for side in (focal, ~focal))
        found = self._statistics(items, self.total, focal, df)
        worst = np.argsort(-np.abs(found[:, 0]))
        impure = worst[self._severity(found, df).max(axis=0)[worst] > 0][: len(items) // 2]
        if purify and len(impure):
            pure, total = np.setdiff1d(items, impure), self.total - self.points[:, impure].sum(1)
            found[pure] = self._statistics(pure, total, focal, df)
            for item in impure:
                found[item] = self._statistics(
                    items[[item]], total + self.points[:, item], focal, df
                )[0]
        uniform, crossing = self._severity(found, df)
        category = np.array(["A", "B", "C"])[np.maximum(uniform, crossing)]
        table = pd.DataFrame(found, self.names.rename("item"), COLUMNS)
        return table.assign(category=category, crosses=crossing > 0)

    def _severity(self, statistics: NDArray, df: float) -> NDArray:
        """Each item's category from 0 (A) to 2 (C): a row for its average, and one for crossing."""
        effect, se, _, p, difference, crossing, crossing_se, crossing_p = statistics.T
        significant = _discoveries(p)
        uniform = np.where(
            self.partial_credit,
            _category(difference / self.sd, 0, SD_LIMITS, significant, df),
            _category(effect, se, DELTA_LIMITS, significant, df),
        )
        crossed = crossing / self.sd, crossing_se / self.sd, SD_LIMITS, _discoveries(crossing_p)
        return np.array([uniform, _category(*crossed, df)])

    def _statistics(self, items: NDArray, total: NDArray, focal: NDArray, df: float) -> NDArray:
        """Rows of COLUMNS. People are matched on `total` and on the items that they were given."""
        span = int(total.max()) + 1
        stratum, keys = pd.factorize(self.booklet * span + total.astype(np.intp))
        booklet, score = np.divmod(keys, span)
        mixed = np.bincount(stratum, focal) % np.bincount(stratum) > 0
        # Strata that hold one side only tell nothing. They go into one, which was given no items.
        given = np.pad(self.given[booklet[mixed]], [(1, 0), (0, 0)])
        cell = (mixed.cumsum() * mixed)[stratum] + len(given) * focal
        level = _standardised(score, booklet, np.bincount(stratum, self.sampling.w))
        level = np.append(0, level[mixed])[:, None]
        batches = -(-len(total) * int(self.tops[items].sum()) // CELLS)
        parts = []
        for part in np.array_split(items, min(batches, len(items))):
            owner = np.repeat(np.arange(len(part)), self.tops[part])
            reached = self.points if len(part) == len(self.names) else self.points[:, part]
            if len(owner) > len(part):
                step = np.arange(len(owner)) - np.searchsorted(owner, owner)
                reached = (reached[:, owner] > step).astype(np.float32)
            tables = reached, owner, cell, given[:, part[owner]], level
            parts.append(_mantel_haenszel(*tables, self.sampling))
        effect, se, chi2, difference, crossing, crossing_se = np.hstack(parts)
        p, crossing_p = 2 * stdtr(df, [-np.sqrt(chi2), -np.abs(crossing) / crossing_se])
        return np.column_stack([effect, se, chi2, p, difference, crossing, crossing_se, crossing_p])


def _standardised(total: NDArray, booklet: NDArray, people: NDArray) -> NDArray:
    """Each stratum's total, in SDs from the mean of those who were given the same items."""
    n, sums, squares = (np.bincount(booklet, people * total**power)[booklet] for power in range(3))
    return (total - sums / n) / np.sqrt((squares / n - (sums / n) ** 2).clip(1e-9))


def _discoveries(p: NDArray) -> NDArray[np.bool_]:
    """Which tests are significant, at a false discovery rate of 5% (Benjamini and Hochberg)."""
    ordered = np.sort(p)
    return p <= ordered[ordered <= ALPHA * np.arange(1, len(p) + 1) / len(p)].max(initial=-1)


def _category(
    effect: NDArray, se: ArrayLike, limits: tuple[float, float], significant: NDArray, df: float
) -> NDArray:
    """1 if significant, from the first limit; 2 from the second, if surely over the first."""
    size = np.abs(effect)
    moderate = significant & (size >= limits[0])
    large = (size >= limits[1]) & (size - critical_t(ALPHA, df) * np.asarray(se) > limits[0])
    return moderate.astype(int) + (moderate & large)


@np.errstate(divide="ignore", invalid="ignore")
def _mantel_haenszel(
    reached: NDArray,
    owner: NDArray,
    cell: NDArray,
    given: NDArray,
    level: NDArray,
    sampling: Sampling,
) -> NDArray:
    """Effect, its error, χ², difference, crossing and its error, from items' 0/1 columns.

    `cell` is each person's stratum, numbered on after the last one for the focal group, and
    `level` is each stratum's standardised total. The textbook variances are multiplied by a design
    effect: the linearised variance under the sampling design over that of independent, unweighted
    tables.
    """
    people, strata, w = len(cell), len(given), sampling.w.astype(np.float32)
    firsts = np.searchsorted(owner, np.arange(owner[-1] + 1))

    def by_item(values: NDArray) -> NDArray:
        return np.add.reduceat(values, firsts, axis=-1)

    def over_strata(values: NDArray) -> NDArray:
        return by_item(values.sum(axis=0))

    def tally(values: NDArray, rows: NDArray, count: int) -> csc_array:
        return csc_array((values, rows, np.arange(people + 1)), (count, people))

    right = (tally(w, cell, 2 * strata) @ reached).astype(float).reshape(2, strata, -1) * given
    sizes = np.bincount(cell, w, 2 * strata).reshape(2, strata, 1) * given
    (a, c), (b, d) = right, np.where(sizes - right > 1e-5 * sizes, sizes - right, 0)
    others, members = sizes
    n = np.maximum(others + members, 1e-9)
    r, s, agree = a * d / n, b * c / n, (a + d) / n
    informative = over_strata(r + s) > 0
    r_sum, s_sum = (np.where(t > 0, t, 0.25) for t in (over_strata(r), over_strata(s)))
    odds = np.where(informative, r_sum / s_sum, np.nan)
    variance = (  # Robins, Breslow and Greenland
        over_strata(agree * r) / r_sum**2
        + over_strata(agree * s + (1 - agree) * r) / (r_sum * s_sum)
        + over_strata((1 - agree) * s) / s_sum**2
    ) / 2
    surplus = over_strata(c - members * (a + c) / n)
    spread = by_item(others * members * (a + c) * (b + d) / (n**2 * np.maximum(n - 1, 1)))

    # The odds ratio makes the residuals sum to 0. Its trend is their regression on the level.
    psi, share = np.nan_to_num(odds)[owner], spread / spread.sum(axis=0)
    level = level - (share * level).sum(axis=0)
    leverage = np.nan_to_num(level / (share * level**2).sum(axis=0))
    trend = (leverage * by_item(r - psi * s)).sum(axis=0) / r_sum

    effect_of_design = np.ones((2, len(firsts)))  # on the ratio, and on its trend
    if sampling.weights is not None or sampling.clusters is not None or len(owner) > len(firsts):
        # Influences are taken about that trend, lest a real one pass for variance between clusters.
        tilt = np.exp(np.nan_to_num(trend * level).clip(-3, 3) / 2)[:, owner]
        residual = r / tilt - psi * tilt * s
        if_right = (np.stack([d / tilt, -psi * tilt * b]) - residual) / n * given
        if_wrong = (np.stack([-psi * tilt * c, a / tilt]) - residual) / n * given
        gain = (if_right - if_wrong).reshape(2 * strata, -1).astype(np.float32)
        influence = gain.take(cell, axis=0)
        influence *= reached
        influence = by_item(influence) if len(owner) > len(firsts) else influence
        influence += by_item(if_wrong).reshape(2 * strata, -1).astype(np.float32).take(cell, axis=0)
        in_units = tally(w, sampling.unit, sampling.units)
        totals = [in_units @ influence]
        influence *= leverage.astype(np.float32).take(cell % strata, axis=0)
        totals.append(in_units @ influence)
        found = np.array([np.einsum("ui,ui->i", t, t) for t in totals]) * (1 + 1 / sampling.df)
        alone = by_item((right * if_right**2 + np.stack([b, d]) * if_wrong**2).sum(axis=0))
        independent = np.array([alone.sum(axis=0), (leverage**2 * alone).sum(axis=0)])
        effect_of_design = np.where(independent > 0, found / independent, 1)
    of_ratio, of_trend = effect_of_design
    of_trend *= (share * leverage**2).sum(axis=0)

    matched = members * (others > 0)
    difference = over_strata(c * (others > 0) - matched * a / np.maximum(others, 1e-9))
    points_a_logit = over_strata(matched * (a + c) * (b + d) / n**2) / matched.sum(axis=0)[firsts]
    return np.array(
        [
            DELTA * np.log(odds),
            np.where(informative, -DELTA * np.sqrt(variance * of_ratio), np.nan),
            np.maximum(np.abs(surplus) - 0.5, 0) ** 2 / (spread.sum(axis=0) * of_ratio),
            difference / matched.sum(axis=0)[firsts],
            -points_a_logit * trend,
            np.where(of_trend > 1e-9, points_a_logit * np.sqrt(variance * of_trend), np.nan),
        ]
    )
