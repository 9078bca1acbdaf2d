"""Columns that only add up others, such as a total, a section's score or a percentage."""

from collections.abc import Container

import numpy as np

from scorelab.data.files.columns import Column
from scorelab.data.scores.values import Token, score_token

MOST_COLUMNS = 600  # among more, only the total of all is looked for
FEWEST_ROWS = 30  # that differ from a column's usual value, so that no sum is a coincidence


def sample_rows(size: int, columns: int) -> np.ndarray:
    """Enough rows, from all over the file, to tell a sum from a correlated item."""
    return np.unique(np.linspace(0, size - 1, 4 * min(columns, MOST_COLUMNS) + 400).astype(int))


def numbers(column: Column, codes: Container[Token]) -> np.ndarray:
    """A column as a spreadsheet would add it: whatever is no score counts 0."""
    column = column.compact() if len(column.values) > 50 else column
    values = map(score_token, column.values)
    return np.array([0 if isinstance(v, str) or v in codes else v for v in values])[column.codes]


def find_sums(scores: np.ndarray) -> dict[int, np.ndarray]:
    """Each column of people by columns that is a sum or mean of others, and which they are."""
    ordered = np.sort(scores, axis=0)
    levels = 1 + np.count_nonzero(np.diff(ordered, axis=0), axis=0)
    varied = np.count_nonzero(scores != ordered[len(scores) // 2], axis=0) >= FEWEST_ROWS
    if not (likely := varied & (levels >= 3)).any():
        return {}
    sums: dict[int, np.ndarray] = {}
    order = np.argsort(levels, kind="stable")  # a sum has more values than any of its parts
    order = order[levels[order] > 1]
    if len(order) <= min(MOST_COLUMNS, len(scores) - FEWEST_ROWS):
        centred = scores[:, order] - scores[:, order].mean(axis=0)
        left = np.abs(np.diag(np.linalg.qr(centred, "r"))) / np.linalg.norm(centred, axis=0)
        explained = left < 0.01  # not 0, since a mean is rounded
        for j in np.flatnonzero(explained & likely[order]):
            before = np.flatnonzero(~explained[:j])
            slopes = np.linalg.lstsq(centred[:, before], centred[:, j])[0]
            shares = slopes / slopes[np.abs(slopes).argmax()]
            if np.allclose(shares, shares.round(), atol=0.05) and (shares > 0.5).sum() > 1:
                sums[int(order[j])] = np.sort(order[before[shares > 0.5]])
    # A total that was corrected here and there by hand, or stands among too many columns.
    rest = np.setdiff1d(np.arange(scores.shape[1]), list(sums))
    total = scores[:, rest].sum(axis=1)
    if len(rest) > 3 and (scored := total > 0).any():
        is_total = (2 * scores[scored] == total[scored, None]).mean(axis=0) >= 0.9
        sums |= {int(column): rest[rest != column] for column in rest[(likely & is_total)[rest]]}
    return sums
