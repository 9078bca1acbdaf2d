"""Differential item functioning: do equally able people of two groups fare alike on an item?

The statistic is Mantel and Haenszel's odds ratio among people with the same total. An item with
partial credit adds a table for each score that can be reached, which gives Liu and Agresti's
cumulative odds ratio, on the same scale.
"""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import csc_array
from scipy.special import stdtr

from scorelab.errors import InputError
from scorelab.psychometrics.inference import ALPHA
from scorelab.psychometrics.sampling import Sampling
from scorelab.psychometrics.scores import Scores, as_numbers, as_table, missing_patterns

DELTA = -2.35  # from the log odds ratio to ETS's delta scale
MODERATE, LARGE = 1.0, 1.5  # on that scale
COLUMNS = ["effect", "se", "chi2", "p", "difference"]
CELLS = 20_000_000  # people by tables at a time


class Matching:
    """One form's scores, ready to compare any group with the others who took it."""

    def __init__(self, scores: Scores, sampling: Sampling | None = None) -> None:
        table = as_table(scores)
        values = as_numbers(table)
        blank = np.isnan(values)
        self.names, self.sampling = table.columns, sampling or Sampling(len(table))
        self.points = np.ascontiguousarray(np.where(blank, 0, values), dtype=np.float32)
        self.given, self.booklet = missing_patterns(~blank)
        self.tops = np.ceil(self.points.max(axis=0, initial=1)).astype(int)
        self.total = self.points.sum(axis=1)

    def takers(self, people: NDArray) -> tuple[NDArray, NDArray]:
        """How many of these people (a mask) were given each item, and Kish's effective number."""
        booklet, w = self.booklet[people], self.sampling.w[people]
        n, total, squares = (
            np.bincount(booklet, w**power, len(self.given)) @ self.given for power in range(3)
        )
        return n.astype(int), total**2 / np.maximum(squares, 1e-300)

    def dif(self, focal: ArrayLike, purify: bool = True) -> pd.DataFrame:
        """For each item, the `focal` people (a mask) against the rest.

        `effect` is on the delta scale, and negative where the item is harder for them.
        `difference` is their mean points less those of the others at the same totals. To `purify`
        is to match again without the B and C items, except that each stays in its own total.
        """
        focal = np.asarray(focal, dtype=bool)
        if focal.shape != self.total.shape or focal.all() or not focal.any():
            raise InputError("focal: give True or False for each person, with some of each.")
        items = np.arange(len(self.names))
        df = min(self.sampling.take(side).df for side in (focal, ~focal))
        found = self._statistics(items, self.total, focal, df)
        category = classify(found, df)
        worst = np.argsort(-np.abs(found[:, 0]))
        impure = worst[category[worst] != "A"][: len(items) // 2 * purify]
        if len(impure):
            pure, total = np.setdiff1d(items, impure), self.total - self.points[:, impure].sum(1)
            found[pure] = self._statistics(pure, total, focal, df)
            for item in impure:
                found[item] = self._statistics(
                    items[[item]], total + self.points[:, item], focal, df
                )[0]
            category = classify(found, df)
        table = pd.DataFrame(found, self.names.rename("item"), COLUMNS)
        return table.assign(category=category)

    def _statistics(self, items: NDArray, total: NDArray, focal: NDArray, df: float) -> NDArray:
        """Rows of COLUMNS. People are matched on `total` and on the items that they were given."""
        stratum, keys = pd.factorize(self.booklet + 1j * total)
        mixed = np.bincount(stratum, focal) % np.bincount(stratum) > 0
        # Strata that hold one side only tell nothing. They go into one, which was given no items.
        given = np.pad(self.given[keys.real.astype(int)[mixed]], [(1, 0), (0, 0)])
        cell = (mixed.cumsum() * mixed)[stratum] + len(given) * focal
        batches = -(-len(total) * int(self.tops[items].sum()) // CELLS)
        parts = []
        for part in np.array_split(items, min(batches, len(items))):
            owner = np.repeat(np.arange(len(part)), self.tops[part])
            reached = self.points if len(part) == len(self.names) else self.points[:, part]
            if len(owner) > len(part):
                step = np.arange(len(owner)) - np.searchsorted(owner, owner)
                reached = (reached[:, owner] > step).astype(np.float32)
            parts.append(
                _mantel_haenszel(reached, owner, cell, given[:, part[owner]], self.sampling)
            )
        effect, se, chi2, difference = np.hstack(parts)
        return np.column_stack([effect, se, chi2, 2 * stdtr(df, -np.sqrt(chi2)), difference])


def classify(statistics: NDArray, df: float = np.inf) -> NDArray[np.str_]:
    """ETS's categories: B is at least 1 and significant; C at least 1.5 and significantly over 1.

    Significance holds the false discovery rate over these items at 5% (Benjamini and Hochberg).
    """
    effect, se, _, p, _ = statistics.T
    ordered = np.sort(p)
    passing = ordered[ordered <= ALPHA * np.arange(1, len(p) + 1) / len(p)]
    size = np.abs(effect)
    moderate = (p <= passing.max(initial=-1)) & (size >= MODERATE)
    large = moderate & (size >= LARGE) & (stdtr(df, (MODERATE - size) / se) < ALPHA)
    return np.select([large, moderate], ["C", "B"], "A")


@np.errstate(divide="ignore", invalid="ignore")
def _mantel_haenszel(
    reached: NDArray, owner: NDArray, cell: NDArray, given: NDArray, sampling: Sampling
) -> NDArray:
    """Effect, standard error, χ² and difference, from 0/1 columns that each belong to an item.

    `cell` is each person's stratum, numbered on after the last one for the focal group. The
    textbook variances are multiplied by a design effect: the linearised variance under the
    sampling design over that of independent, unweighted tables.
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
    spread = over_strata(others * members * (a + c) * (b + d) / (n**2 * np.maximum(n - 1, 1)))

    effect_of_design = np.ones(len(firsts))
    if sampling.weights is not None or sampling.clusters is not None or len(owner) > len(firsts):
        psi = np.nan_to_num(odds)[owner]
        if_right = (np.stack([d, -psi * b]) - (r - psi * s)) / n * given
        if_wrong = (np.stack([-psi * c, a]) - (r - psi * s)) / n * given
        independent = over_strata((right * if_right**2 + np.stack([b, d]) * if_wrong**2).sum(0))
        gain = (if_right - if_wrong).reshape(2 * strata, -1).astype(np.float32)
        influence = gain.take(cell, axis=0)
        influence *= reached
        influence = by_item(influence) if len(owner) > len(firsts) else influence
        influence += by_item(if_wrong).reshape(2 * strata, -1).astype(np.float32).take(cell, axis=0)
        totals = tally(w, sampling.unit, sampling.units) @ influence
        found = np.einsum("ui,ui->i", totals, totals) * (1 + 1 / sampling.df) / independent
        effect_of_design = np.where(independent > 0, found, 1)

    matched = members * (others > 0)
    difference = over_strata(c * (others > 0) - matched * a / np.maximum(others, 1e-9))
    return np.array(
        [
            DELTA * np.log(odds),
            np.where(informative, -DELTA * np.sqrt(variance * effect_of_design), np.nan),
            np.maximum(np.abs(surplus) - 0.5, 0) ** 2 / (spread * effect_of_design),
            difference / matched.sum(axis=0)[firsts],
        ]
    )
