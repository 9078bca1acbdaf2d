"""The arithmetic of the contrast: a mean within parts, less a mean between them.

With items that correlate r and traits that correlate ρ, it is about (1 − ρ)·r / (1 − r). So the
practical size of 0.015 stands for ρ = .9 at slopes near 1, and for a higher ρ with better items.
"""

import numpy as np
from scipy.special import stdtr, stdtrit

from scorelab.subscores.structure.folds import FOLDS, Folds, membership
from scorelab.subscores.structure.search import PRACTICAL


def tally(folds: Folds, codes: np.ndarray, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
    """Conditional sums and their counts in the folds `rows`: 2 by folds by `within_and_between`."""
    member = with_unplaced(codes)
    parts = folds.conditional[rows], folds.counts[rows] * folds.usable
    return within_and_between(np.array([member.T @ part @ member for part in parts], dtype=float))


def with_unplaced(codes: np.ndarray) -> np.ndarray:
    """The membership matrix, with a last column for the items that are in no part."""
    return np.column_stack([membership(codes), codes < 0])


def within_and_between(blocks: np.ndarray) -> np.ndarray:
    """From sums for each two columns of `with_unplaced` to a row for each part, and one for all.

    A row holds the sum within the part, and that between it and the rest of the test.
    """
    within = np.einsum("...kk->...k", blocks)[..., :-1]
    parts = np.stack([within, blocks[..., :-1, :].sum(axis=-1) - within], axis=-1)
    inside, placed = within.sum(axis=-1), blocks[..., :-1, :-1].sum(axis=(-2, -1))
    return np.concatenate([parts, np.stack([inside, placed - inside], -1)[..., None, :]], axis=-2)


def estimate(tallies: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's contrast, and its standard error from the spread over folds.

    Folds are independent, so the error allows for whatever ties one person's items, or one
    cluster's people, together. Both are NaN where there are no pairs to compare.
    """
    sums, counts = tallies
    totals = counts.sum(axis=0)
    totals = np.where(totals > 1e-6, totals, np.nan)
    means = sums.sum(axis=0) / totals
    return means @ [1, -1], standard_error((sums - counts * means) / totals @ [1, -1])


def practical_size(folds: Folds, codes: np.ndarray) -> np.ndarray:
    """The least contrast that counts, for each row, where the parts were declared.

    Overall ability is mostly the longest part's, so conditioning on it takes more out of the
    contrast of unequal parts than of equal ones. The bar falls by as much, down to a half.
    """
    member = with_unplaced(codes)
    counts, same = member.T @ folds.whole[1] @ member, np.eye(member.shape[1])
    effect = np.linalg.lstsq(np.diag(counts.sum(axis=1)) + counts, np.diag(counts))[0]
    left, totals = within_and_between(
        np.array([(same - effect - effect[:, None]) * counts, counts])
    )
    return PRACTICAL * np.clip(left / np.maximum(totals, 1e-6) @ [1, -1], 0.5, 1)


def standard_error(influence: np.ndarray) -> np.ndarray:
    """From each fold's influence on the estimates."""
    return np.sqrt(len(influence)) * influence.std(axis=0, ddof=1)


def noise_bar(folds: Folds, errors: float) -> float:
    """So many standard errors, and more where few clusters leave the errors themselves unsure."""
    return float(stdtrit(folds.df, stdtr(FOLDS - 1, errors)))
