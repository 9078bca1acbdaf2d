"""Which row of a file is its header, and what its columns are called."""

import itertools
import re
from collections import Counter
from collections.abc import Sequence

from scorelab.data import limits
from scorelab.data.files.columns import Request
from scorelab.errors import InputError
from scorelab.names import fold, number, quote, tidy

HEADER_SEARCH = 50  # rows in which a header is looked for
SCORE = " [Score]"  # how a quiz export marks the points that belong to a question


def find_header(rows: Sequence[Sequence[str]], request: Request) -> tuple[int, int]:
    """The first row that holds most of the wanted names, and how many it holds."""
    held = (set(names(row[: limits.COLUMNS])) - {""} for row in rows)
    hits = [len({fold(name) for name in own if request.wanted(name)}) for own in held]
    sizes = hits if any(hits) else [len(set(row) - {""}) for row in rows]
    most = max(sizes, default=0)
    return next(((i, hits[i]) for i, size in enumerate(sizes) if size > 0.6 * most), (0, 0))


def names(row: Sequence[str]) -> list[str]:
    """A header's names. A column headed by the worth of the question before it is its score."""
    header = [tidy(cell) for cell in row]
    questions = [i for i, cell in enumerate(header[:-1]) if ":" in cell]
    worths = [i + 1 for i in questions if number(header[i + 1]) is not None]
    for i in worths if len(worths) >= 3 else []:
        header[i] = header[i - 1] + SCORE
    return _numbered(header)


def _numbered(header: list[str]) -> list[str]:
    """Questions that share a title, numbered by position, as in "Choose one (2) [Score]".

    A name that merely stands twice is more likely a slip, so it is left to be refused.
    """
    counts = Counter(header)
    twins = [n for n, count in counts.items() if count > 1 and len(n) > 3 and number(n) is None]
    for name in twins[: limits.ITEMS]:
        kin = [twin for twin in twins if f" {twin} " in f" {name} " or f" {name} " in f" {twin} "]
        if counts[name] > 2 or len(kin) > 1:
            title, place = min(kin, key=len), itertools.count(1)
            header = [
                name.replace(title, f"{title} ({next(place)})", 1) if cell == name else cell
                for cell in header
            ]
    return header


def check_is_header(file: str, header: list[str], below: list[str], hint: str) -> None:
    """Refuse a first row that is like the data. `below` is the start of the first column."""
    cells = list(filter(None, map(tidy, header)))
    shape, *shapes = (re.sub(r"\d+", "0", re.sub(r"[^\W\d]+", "a", t)) for t in (cells[0], *below))
    repetitive = (
        len(cells) >= 6 and len(set(cells)) <= len(cells) / 2 and max(map(len, cells[3:])) < 3
    )
    if repetitive or ("0" in shape and shapes.count(shape) > 0.8 * len(shapes) > 0):
        raise InputError(
            f"{file} has no header: its first row is like the rest. Add a first line with a name "
            f"for each column, {hint}. Fixed-width fields need a space or comma between them."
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
