"""Find the few people whom some linear combination of groups would isolate.

Regress anything on the groups' indicators. A combination that involves only certain people gives
them leverages that add up to at least 1, so if every leverage is under 1/9, none isolates fewer
than 10. That settles most samples at once. In the others, the people of high leverage are searched.
"""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.linalg import lu, solve_triangular

from scorelab.errors import InputError
from scorelab.responses import MIN_GROUP

EXPOSED = 0.99 / (MIN_GROUP - 1)
# A person's leverage is at least their share of any combination's sum of squares. This much is had
# by each of 9 people whose coefficients are within a factor of 2.
SUSPECT = 0.03
REWEIGHTINGS, TRIALS = 6, 60
ZERO = 1e-6
MOST_WORK = 2e11  # multiplications in the searches for one table's groups: about 15 seconds

Labels = NDArray[np.intp]  # variables by people: 1, 2, ... for the groups, and 0 for none
Mask = NDArray[np.bool_]


class Effort:
    """Counts the searches' arithmetic, which grows as the cube of the number of groups."""

    def __init__(self) -> None:
        self.spent = 0

    def spend(self, matrix: NDArray, factorisations: int) -> None:
        self.spent += factorisations * matrix.size * min(matrix.shape)
        if self.spent > MOST_WORK:
            raise InputError(
                "`groups` makes too many small groups to check that no table gives a few people "
                "away. Merge the smallest with `collapse`, or list fewer variables. In a subscore "
                "study, fewer `forms` help too."
            )


class Cells:
    """The different combinations of labels. `of` is each person's cell.

    `sets` numbers the sets that each cell lies in: 1 is everyone, and 0 stands for no group.
    """

    def __init__(self, labels: Labels) -> None:
        self.of = np.zeros(labels.shape[1], dtype=np.intp)
        sizes = labels.max(axis=1, initial=0)
        for row, size in zip(labels, sizes, strict=True):
            if self.of.max(initial=0) > 2**40:
                self.of = pd.factorize(self.of)[0]
            self.of = self.of * (size + 1) + row
        self.of = pd.factorize(self.of)[0]
        member = np.zeros(self.of.max(initial=-1) + 1, dtype=np.intp)
        member[self.of] = np.arange(len(self.of))
        self.labels = labels[:, member]
        numbers = np.where(self.labels > 0, self.labels + (1 + sizes.cumsum() - sizes)[:, None], 0)
        sets = np.vstack([np.zeros_like(member), np.ones_like(member), numbers])
        used = np.bincount(sets.ravel(), minlength=1) > 0
        self.sets, self.size = (used.cumsum() - 1)[sets[1:]], int(used.sum())

    def count(self, rows: Mask | None = None) -> NDArray:
        return np.bincount(self.of if rows is None else self.of[rows], minlength=self.sets.shape[1])

    def gram(self, weights: NDArray) -> NDArray:
        """X'WX, for the indicators X of the sets."""
        gram, repeated = np.zeros((self.size, self.size)), np.tile(weights, len(self.sets))
        for row in self.sets:
            pairs = (row * self.size + self.sets).ravel()
            gram += np.bincount(pairs, repeated, gram.size).reshape(gram.shape)
        gram[0] = gram[:, 0] = 0
        return gram

    def inverse(self, weights: NDArray) -> NDArray:
        """The inverse of X'WX, which is very large in the directions that no cell takes."""
        inverse = np.linalg.inv(self.gram(weights) + ZERO / 10 * np.eye(self.size))
        inverse[0] = inverse[:, 0] = 0
        return inverse

    def isolated(self, counts: NDArray, effort: Effort | None = None) -> list[Mask]:
        """Some of the sets of cells, with 1 to 9 people, that a combination isolates."""
        if not counts.any():
            return []
        weights = np.minimum(counts, 10 * MIN_GROUP)
        leverage = quadratic(self.inverse(weights), self.sets) * (counts > 0)
        if leverage.max() < EXPOSED:
            return []
        suspects = (leverage >= SUSPECT) & (counts < MIN_GROUP)
        values, vectors = np.linalg.eigh(self.gram((counts > 0) & ~suspects))
        blind = vectors[:, values < ZERO]  # combinations that are 0 for all the others
        blind[0] = 0
        combinations = blind[self.sets[:, suspects]].sum(axis=0)
        found = _search(combinations, counts[suspects], effort or Effort())
        cells = np.zeros((len(found), len(counts)), dtype=bool)
        cells[:, suspects] = found
        return list(cells)

    def rank(self, present: Mask) -> int:
        return int((np.linalg.eigvalsh(self.gram(present)) > ZERO).sum())


def quadratic(matrix: NDArray, sets: NDArray) -> NDArray:
    """x'Mx for the indicators x of each cell."""
    return np.sum([matrix[row, sets].sum(axis=0) for row in sets], axis=0)


def _provably_safe(basis: NDArray, counts: NDArray) -> bool:
    """The bound on leverages holds however people are weighted, so try to even them out."""
    weight = np.ones(len(counts))
    for _ in range(REWEIGHTINGS):
        inverse = np.linalg.inv(basis.T * (counts * weight) @ basis)
        leverage = weight * np.einsum("cs,cs->c", basis @ inverse, basis)
        if not EXPOSED <= leverage.max(initial=0) < 1 - ZERO:
            break
        weight /= np.maximum(leverage, SUSPECT)
    return bool(leverage.max(initial=0) < EXPOSED)


def _search(combinations: NDArray, counts: NDArray, effort: Effort) -> Mask:
    """The cells of combinations (cells by combinations) that involve under 10 people.

    Each trial draws cells that determine a combination, and sets all of them but one to 0. That
    finds a small one whenever just one of its cells was drawn (information set decoding).
    """
    effort.spend(combinations, 4 * REWEIGHTINGS)
    root = np.sqrt(counts)[:, None]
    basis, values, _ = np.linalg.svd(combinations * root, full_matrices=False)
    basis, rng = basis[:, values > ZERO] / root, np.random.default_rng(0)
    for _ in range(0 if _provably_safe(basis, counts) else TRIALS):
        effort.spend(basis, 1)
        priority = counts**2 * np.exp(3 * rng.normal(size=len(counts)))
        place, lower, _ = lu(basis * priority[:, None], p_indices=True, check_finite=False)
        # Pivoting drew the first rows of `lower`. Write every cell as a combination of those.
        size, cell = basis.shape[1], np.argsort(place)
        rest = solve_triangular(lower[:size].T, lower[size:].T, unit_diagonal=True)
        involved = np.zeros((size, len(counts)), dtype=bool)
        involved[np.arange(size), cell[:size]] = True
        scale = priority[cell[:size], None] / priority[cell[size:]]
        involved[:, cell[size:]] = np.abs(rest) * scale > ZERO
        if (few := involved @ counts < MIN_GROUP).any():
            return involved[few]
    return np.zeros((0, len(counts)), dtype=bool)
