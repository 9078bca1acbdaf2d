"""Which row of a file is its header, and what its columns are called."""

import re
from collections.abc import Sequence

from scorelab.data import limits
from scorelab.data.files.columns import Request
from scorelab.errors import InputError
from scorelab.names import fold, number, quote, tidy

HEADER_SEARCH = 50  # rows in which a header is looked for
SCORE = " [Score]"  # how a quiz export marks the points that belong to a question


def find_header(rows: Sequence[Sequence[str]], request: Request) -> tuple[int, int]:
    """The first row that holds most of the wanted names, and how many it holds."""
    hits = [len(_wanted(row[: limits.COLUMNS], request)) for row in rows]
    sizes = hits if any(hits) else [len(set(row) - {""}) for row in rows]
    most = max(sizes, default=0)
    return next(((i, hits[i]) for i, size in enumerate(sizes) if size > 0.6 * most), (0, 0))


def _wanted(row: Sequence[str], request: Request) -> set[str]:
    cells = names(row) if ":" in "".join(row) else map(tidy, set(row))
    return {fold(name) for name in set(cells) if name and request.wanted(name)}


def names(row: Sequence[str]) -> list[str]:
    """A header's names. A column headed by the worth of the question before it is its score."""
    header = [tidy(cell) for cell in row]
    questions = [i for i, cell in enumerate(header[:-1]) if ":" in cell]
    worths = [i + 1 for i in questions if number(header[i + 1]) is not None]
    for i in worths if len(worths) >= 3 else []:
        header[i] = header[i - 1] + SCORE
    return header


def check_is_header(file: str, header: list[str], below: list[str], request: Request) -> None:
    """Refuse a first row that is like the data. `below` is the start of the first column."""
    cells = [cell for cell in header if cell]
    shape, *shapes = (re.sub(r"\d+", "0", re.sub(r"[^\W\d]+", "a", t)) for t in (cells[0], *below))
    repetitive = (
        len(cells) >= 6 and len(set(cells)) <= len(cells) / 2 and max(map(len, cells[3:])) < 3
    )
    if repetitive or ("0" in shape and shapes.count(shape) > 0.8 * len(shapes) > 0):
        raise InputError(
            f"{file} has no header: its first row is like the rest. Add a first line with a name "
            f"for each column, separated as the values are, {request.header_hint}. Fixed-width "
            "fields need a space or comma between them."
        )


def refuse_twins(file: str, header: list[str], chosen: list[int]) -> None:
    first: dict[str, int] = {}
    problems = [
        f"{file} has two columns named {quote(header[i])} (columns {first[fold(header[i])] + 1} "
        f"and {i + 1}). Rename or remove one."
        for i in chosen
        if first.setdefault(fold(header[i]), i) != i
    ]
    if problems:
        raise InputError(*problems[:10])
