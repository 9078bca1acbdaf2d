"""A table of item scores as any public function takes it, and its missing patterns."""

from typing import TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from scorelab.errors import InputError
from scorelab.psychometrics.sampling import Sampling, identify

Scores: TypeAlias = pd.DataFrame | ArrayLike


def as_table(scores: Scores) -> pd.DataFrame:
    """People by items. An array's items are numbered from 0."""
    if isinstance(scores, pd.DataFrame):
        return scores
    try:
        values = np.asarray(_unmasked(scores))
    except ValueError:
        values = np.empty(0)
    if values.ndim != 2:
        raise InputError("Item scores must be a table: a row a person and a column an item.")
    return pd.DataFrame(values, copy=False)


def _unmasked(values: ArrayLike) -> ArrayLike:
    """NaN in place of what a masked array hides, which NumPy would otherwise uncover."""
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        return np.ma.filled(values.astype(float if values.dtype.kind in "iubf" else object), np.nan)
    return values


def as_numbers(scores: pd.DataFrame) -> NDArray:
    """The table's values, not copied if they are numbers already."""
    values = scores.to_numpy()
    return values if values.dtype.kind in "iubf" else as_floats(scores)


def as_floats(scores: pd.DataFrame) -> NDArray[np.float32]:
    """The table's values in single precision, not copied if they are that already."""
    try:
        return scores.to_numpy(dtype=np.float32, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise InputError(f"Item scores must be numbers, or NaN if not given: {error}.") from None


def as_weights(weights: ArrayLike | None, people: int) -> NDArray[np.float64] | None:
    """Sampling weights, scaled to a mean of 1."""
    if weights is None:
        return None
    values = np.asarray(pd.to_numeric(np.ravel(_unmasked(weights)), errors="coerce"), dtype=float)
    if len(values) != people or not (np.isfinite(values) & (values > 0)).all():
        raise InputError(f"weights: give a number above 0 for each of the {people:,} people.")
    return values / values.mean()


def as_sampling(people: int, weights: ArrayLike | None, clusters: ArrayLike | None) -> Sampling:
    """The design given by each person's sampling weight and cluster."""
    labels = None if clusters is None else np.ravel(_unmasked(clusters))
    if labels is not None and (len(labels) != people or pd.isna(labels).any()):
        raise InputError(f"clusters: give a label for each of the {people:,} people.")
    return Sampling(
        people, as_weights(weights, people), None if labels is None else identify(labels)
    )


def missing_patterns(given: NDArray[np.bool_]) -> tuple[NDArray[np.bool_], NDArray[np.intp]]:
    """The different sets of items given (booklets by items), and each person's row of them.

    Their order does not depend on the people's.
    """
    packed = np.ascontiguousarray(np.packbits(given, axis=1))
    keys = packed.view(f"V{packed.shape[1]}")[:, 0]
    _, first, booklet = np.unique(keys, return_index=True, return_inverse=True)
    return given[first], booklet
