"""Rows that are not people: repeated headers, a key, the points possible, totals and means."""

from collections.abc import Container, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scorelab.data.files.columns import Table
from scorelab.data.scores.values import Token, score_token, token
from scorelab.names import fold, number

EDGE = 3  # rows at the top and bottom, where exports put what is not a person
MOST = 200  # a label on more rows than this is an ordinary one
TOTALS = r"(sub)?totals?|sum|means?|average|std\.? ?dev"
_SUMMARY = (
    r"(?i)^\W*((answer|scoring|overall|grand|group|item|class|column) ?)?"
    rf"({TOTALS}|keys?|median|facility|difficulty|p.value"
    r"|(correct|right) answers?|(percent|%) correct|points possible|possible points|out of"
    r"|max(imum|\.)? ?(scores?|points|marks?)|maximum|ImportId.*)\W*$"
)


def people_only(
    table: Table, items: Mapping[str, list[Token]], codes: Container[Token], problems: list[str]
) -> Table:
    """The table without its rows that are plainly not people. Doubtful ones are refused.

    `items` has the columns of responses, each with its keys if it has any. It takes two signs to
    leave a row out, so that neither a name such as Key nor a perfect score is enough.
    """
    out = _repeated_headers(table, problems)
    lead = next(filter(None, table.header))
    named, unlike = _named_elsewhere(table, {lead, *items}), set()
    if table.first is not None and lead not in items:
        named, unlike = named | _rows(table.first, _SUMMARY), _unlike(table.first)
    edge = {*range(min(EDGE, table.size)), *range(max(0, table.size - EDGE), table.size)}
    suspects = sorted((named | unlike | edge) - out)
    foreign, perfect = _contents(table, items, codes, suspects, sorted(out))
    out |= (named & unlike) | (foreign & (named | unlike)) | (named & perfect & edge)
    # What stands between such a row and the end of the table needs only one sign.
    odd = (unlike | foreign) & edge
    out |= {row for row in odd if any(row < other < EDGE for other in out)}
    out |= {row for row in odd if any(row > other >= max(EDGE, table.size - EDGE) for other in out)}
    doubtful = named | (unlike & perfect if len(unlike) <= EDGE else set())
    if not any(items.values()):  # with keys, answers that nobody else gave may be typed ones
        doubtful |= foreign
    for row in sorted((doubtful & edge) - out):
        problems.append(
            f"{table.name}, {table.place(row)} looks like a key, a heading or a summary, and not "
            f"like a person. Remove it. If it is a person, label it like the others, and list "
            "any codes of theirs in `missing_codes`."
        )
        out.add(row)  # so that its cells are not refused as well
    return _without(table, out)


def without_headers(table: Table, problems: list[str]) -> Table:
    """Long data without its repeated headers."""
    return _without(table, _repeated_headers(table, problems))


def _without(table: Table, out: set[int]) -> Table:
    if not out or len(out) == table.size:
        return table
    table.notes.append(("Not people: headings, keys or summaries, skipped", "rows", len(out)))
    return table.take(np.delete(np.arange(table.size), list(out)))


def _named_elsewhere(table: Table, skipped: Container[str]) -> set[int]:
    """The rows with a word for a summary in another column, unless that is a group's name."""
    named: set[int] = set()
    for column in (column for name, column in table.columns.items() if name not in skipped):
        words = np.asarray(pc.match_substring_regex(pa.array(column.values), _SUMMARY))
        if words.any() and len(rows := np.flatnonzero(words[column.codes])) <= EDGE:
            named.update(rows.tolist())
    return named


def _rows(texts: pa.Array | pa.ChunkedArray, pattern: str, matching: bool = True) -> set[int]:
    """The rows that match, or that do not, if they are few."""
    rows = np.flatnonzero(np.asarray(pc.match_substring_regex(texts, pattern)) == matching)
    return set(rows.tolist()) if len(rows) <= min(MOST, max(EDGE, len(texts) / 10)) else set()


def _unlike(labels: pa.ChunkedArray) -> set[int]:
    """The few rows whose label is no number among numbers, has no digit, or is blank."""
    if len(labels) < 10:
        return set()
    return (
        _rows(labels, r"^[\d\s.,]+$", False)
        or _rows(labels, r"\d", False)
        or _rows(labels, r"\S", False)
    )


def _repeated_headers(table: Table, problems: list[str]) -> set[int]:
    """Where files were pasted one under another. Their columns must be in the same order."""
    names = {fold(name) for name in table.header if len(name) > 1 and number(name) is None}
    columns = [column for column in table.columns.values() if fold(column.name) in names]
    anywhere, in_place = np.zeros((2, table.size), np.int16)
    columns = [column for column in columns if len(column.values) <= 10 * MOST]
    for column in columns:
        folded = list(map(fold, column.values))
        if not names.isdisjoint(folded):
            anywhere += np.array([text in names for text in folded])[column.codes]
            in_place += np.array([text == fold(column.name) for text in folded])[column.codes]
    rows = np.flatnonzero(anywhere > max(1, len(columns) / 2))
    for row in rows[in_place[rows] < len(columns)][:1]:
        problems.append(
            f"{table.name}, {table.place(row)} is a second header, with other columns than the "
            "first. Put the parts in files of their own, or line their columns up."
        )
    return set(rows.tolist())


def _contents(
    table: Table,
    items: Mapping[str, list[Token]],
    codes: Container[Token],
    suspects: list[int],
    headers: list[int],
) -> tuple[set[int], set[int]]:
    """The suspects whose cells are mostly unlike anybody's, and those with every top score."""
    others = np.setdiff1d(np.arange(0, table.size, 1 + table.size // 5000), suspects + headers)
    if len(others) < 10:
        return set(), set()
    filled, strange, best = np.zeros((3, len(suspects)), int)
    variety: list[set[Token]] = [set() for _ in suspects]
    for name, keys in items.items():
        column = table.columns[name]
        read = token if keys else score_token
        counts = np.bincount(column.codes[others])
        usual = {read(column.values[code]) for code in np.flatnonzero(counts)}
        top = max((v for v in usual if isinstance(v, float) and v not in codes), default=np.inf)
        for i, code in enumerate(column.codes[suspects]):
            if (value := read(column.values[code])) in codes and value not in keys:
                continue
            filled[i] += 1
            variety[i].add(value)
            if isinstance(value, str):
                strange[i] += value not in usual
                best[i] += value in keys
            else:
                strange[i] += value not in usual and bool(value % 0.5 or value > 2 * top + 5)
                best[i] += value in keys if keys else value >= top
    rows, enough = np.array(suspects), filled >= 3
    foreign = enough & (strange > filled / 2) & (np.array(list(map(len, variety))) > 1)
    return set(rows[foreign].tolist()), set(rows[enough & (best == filled)].tolist())
