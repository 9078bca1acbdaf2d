"""Rows that are not people (headers, a key, totals, means), and columns that add up others.

A label alone proves nothing, since Means and Key are surnames. A row is left out only if its
cells are a summary's and the rest of it agrees. One that could be either is refused.
"""

import re
from collections.abc import Container, Iterator, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scorelab.data.files.columns import Column, Table
from scorelab.names import Token, fold, number, score_token, token

EDGE = 3  # rows at the top and bottom, where exports put what is not a person
FEWEST = 10  # other rows, from which it says something that they are all alike
MOST = 200  # a label on more rows than this is an ordinary one
TOTALS = r"(sub)?totals?|sum|means?|average|std\.? ?dev"
_LABEL = r"(?i)^\W*((answer|scoring|overall|grand|group|item|class|column) ?)?({})\W*$"
_TOP = (
    r"keys?|(correct|right) answers?|points possible|possible points|out of|full marks"
    r"|max(imum|\.)? ?(scores?|points|marks?)|maximum|max"
)
_BOTTOM = r"min(imum)?"
_OTHER = rf"{TOTALS}|median|mode|facility|difficulty|p.value|(percent|%) correct|ImportId.*"
_NAMES = {"key", "keys", "max", "min"}  # too common among people to doubt them for it
_CODE = re.compile(r"[\d@]")  # as identifiers and addresses have, and names do not
MOST_COLUMNS = 600  # among more, only the total of all is looked for
FEWEST_ROWS = 30  # that differ from a column's usual value, so that no sum is a coincidence


def people_only(
    table: Table, items: Mapping[str, list[Token]], codes: Container[Token], problems: list[str]
) -> Table:
    """The table without its rows that are plainly not people. Doubtful ones are refused.

    `items` has the columns of responses, each with its keys if it has any.
    """
    out = _repeated_headers(table, problems)
    labels = [(column, np.arange(table.size)) for column in table.spare]
    labels += [(pa.array(c.values), c.codes) for n, c in table.columns.items() if n not in items]
    words = dict(_summary_words(labels))
    edge = {*range(min(EDGE, table.size)), *range(max(0, table.size - EDGE), table.size)}
    rows = sorted((words.keys() | edge) - out)
    others = np.setdiff1d(np.arange(0, table.size, 1 + table.size // 5000), [*rows, *out])
    if len(others) < FEWEST:  # too few to be choosy
        others = np.setdiff1d(np.arange(table.size), [*words, *out])
    signs = *_nameless(labels, rows, others), *_contents(table, items, codes, rows, others)
    for row, nameless, unnumbered, foreign, void, top, bottom in zip(rows, *signs, strict=True):
        word = words.get(row, "")
        fits = (top and _says(word, _TOP)) or (bottom and _says(word, _BOTTOM))
        if (foreign and (word or nameless)) or (fits and nameless) or (void and unnumbered):
            out.add(row)
        elif (
            (fits and fold(word) not in _NAMES)
            or (nameless and (word or top))
            or (foreign and not any(items.values()))  # with keys, they may be typed answers
            or (fits and row in edge and fold(word) == "key")
        ):
            problems.append(
                f"{table.name}, {table.place(row)} looks like a key, a heading or a summary, and "
                "not like a person. Remove it. If it is a person, label it like the others (a "
                "name such as Key needs an initial), and list any codes in `missing_codes`."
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


def _says(word: str, pattern: str) -> bool:
    return bool(re.match(_LABEL.format(pattern), word))


def _summary_words(labels: list[tuple[pa.Array, np.ndarray]]) -> Iterator[tuple[int, str]]:
    """Each row with a word for a summary, unless so many have one that it names a group."""
    pattern = _LABEL.format(f"{_TOP}|{_BOTTOM}|{_OTHER}")
    for values, codes in labels:
        matches = np.asarray(pc.match_substring_regex(values, pattern))
        rows = np.flatnonzero(matches[codes]) if matches.any() else codes[:0]
        if len(rows) <= min(MOST, max(EDGE, len(codes) / 10)):
            yield from zip(rows.tolist(), values.take(codes[rows]).to_pylist(), strict=True)


def _nameless(
    labels: list[tuple[pa.Array, np.ndarray]], rows: list[int], others: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The rows with no identifier that lack what all others have; and where that is one."""
    unlike, unnumbered, identified = np.zeros((3, len(rows)), bool)
    for values, codes in labels:
        usual = values.take(codes[others[:: 1 + len(others) // MOST]]).to_pylist()
        if len(shapes := set(map(_shape, usual))) == 1 and any(*shapes):
            own = values.take(codes[rows]).to_pylist()
            alike = np.array([_shape(text) in shapes for text in own], bool)
            unlike |= ~alike & (len(usual) >= FEWEST)
            measured = any((number(text) or 0) % 1 for text in usual)  # such as weights
            if all(*shapes) and len(set(usual)) > 0.9 * len(usual) and not measured:
                identified |= alike
                unnumbered |= ~alike
    return (unlike | unnumbered) & ~identified, unnumbered & ~identified


def _shape(text: str) -> tuple[bool, bool]:
    return bool(text.strip()), bool(_CODE.search(text))


def _contents(
    table: Table,
    items: Mapping[str, list[Token]],
    codes: Container[Token],
    rows: list[int],
    others: np.ndarray,
) -> tuple[np.ndarray, ...]:
    """Whether each row's cells are mostly unlike anybody's, hold no answer, are best, or are 0."""
    filled, strange, best, zeros = np.zeros((4, len(rows)), int)
    variety: list[set[Token]] = [set() for _ in rows]
    for name, keys in items.items():
        column = table.columns[name]
        read = token if keys else score_token
        held, counts = np.unique(column.codes[others], return_counts=True)
        usual = {read(column.values[code]) for code in held.tolist()}
        # Where many people have a fraction or a word of their own, one more is nothing strange.
        individual = np.sum(counts == 1) > max(2, len(others) / 50)
        continuous = individual and any(map(_odd, usual))
        top = max((v for v in usual if isinstance(v, float) and v not in codes), default=np.inf)
        for i, code in enumerate(column.codes[rows]):
            if (value := read(column.values[code])) in codes and value not in keys:
                continue
            filled[i] += 1
            variety[i].add(value)
            zeros[i] += value == 0
            if isinstance(value, str):
                strange[i] += value not in usual and len(value) > 1 and not individual
                best[i] += value in keys
            else:
                odd = _odd(value) and not continuous
                strange[i] += value not in usual and (odd or value > 2 * top + 5)
                best[i] += value in keys if keys else value >= top
    enough, varied = filled >= min(3, max(2, len(items))), np.array(list(map(len, variety))) > 1
    foreign = enough & varied & (strange > filled / 2) & (len(others) >= FEWEST)
    void = (strange == filled) & (filled < 3)
    return foreign, void, enough & (best == filled), enough & (zeros == filled)


def _odd(value: Token) -> bool:
    return isinstance(value, float) and value % 0.5 > 0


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
