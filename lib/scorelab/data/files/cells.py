"""Typed cells as the text that a CSV file would hold, so that every format is scored alike."""

import datetime
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from scorelab.errors import InputError
from scorelab.names import quote

BLOCK_CELLS = 4_000_000


def unreadable(path: Path, error: BaseException) -> InputError:
    reason = getattr(error, "strerror", None) or str(error).replace(str(path), path.name)
    return InputError(
        f"{path.name} cannot be read as a {path.suffix or 'text'} file ({quote(reason)}). Check "
        "that it is whole, has no password and has the right extension, or save it as CSV."
    )


def cell_text(value: Any) -> str:
    """A cell as a CSV file would hold it."""
    if isinstance(value, float | np.floating):
        if value.is_integer() and abs(float(value)) < 1e21:  # an identifier keeps all its digits
            return str(int(value))
        return "" if np.isnan(value) else f"{value:.15g}"
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    return "" if value is None else str(value)


def cell_texts(cells: pd.Series) -> pa.Array:
    try:
        codes, values = pd.factorize(cells)
    except TypeError:  # a workbook's errors, lists or other unhashable cells
        codes, values = pd.factorize(cells.map(cell_text, na_action="ignore"))
    return pa.array(["", *map(cell_text, values)], pa.string()).take(codes + 1)


def block_rows(positions: Sequence[int]) -> int:
    return max(1, BLOCK_CELLS // len(positions))
