"""A table of banked item parameters. Each column of numbers is understood, declared or refused."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from scorelab.data import limits
from scorelab.data.files.columns import Request, Table
from scorelab.data.files.formats import read_file
from scorelab.equity.design.bank_items import (
    LOCATIONS,
    OTHERS,
    STEPS,
    Heading,
    Row,
    item_curves,
    recast,
    series,
    stacked,
    value,
)
from scorelab.errors import InputError
from scorelab.names import BLANKS, fold, match, number, quote, some, suggest
from scorelab.psychometrics.irt import Curves
from scorelab.responses import TOTAL

LABELS = ("item", "form", "section", "variable", "group")
UNSETTLED = "d1, d2, ..."  # intercepts to some programs, and steps of either sign to others
# The names that need no declaration: scorelab's own, and those of R's mirt and TAM.
ROLES = {
    **{name: name for name in (*LABELS, *LOCATIONS, *OTHERS)},
    **{"a1|alpha": "a", "beta": "b", "g|guess": "c", r"n|m|est\.guess": "ignore"},
    r"d(\d\d?)": UNSETTLED,
    r"ak(\d\d?)": "score_weights",
    r"xsi\.item": "negated_intercept",
    r"axsi_\.cat(\d\d?)": "negated_intercepts",
    r"tau\.cat(\d\d?)": "thresholds",
    r"b\.cat(\d\d?)\.dim1": "score_slopes",
}
NEEDS = "`item`, the difficulty `b` (or the intercept `d`) and, but for Rasch items, the slope `a`"
NUMERIC = re.compile(r"[-+\u2212(]?[.,]?\d")  # how a cell starts that may hold a parameter
SUMMARY = re.compile(r"(sub)?totals?|sum|means?|average|sd|std\.? ?dev")


def read_bank(
    source: Path | pd.DataFrame,
    scaling: float = 1.0,
    sheet: str | None = None,
    encoding: str | None = None,
    columns: Mapping[str, Sequence[str]] | None = None,
) -> pd.DataFrame:
    """A row for each item on each form: item, form, section, place, numbers and curves.

    `form` and `section` are "" where the table gives none, and `place` names the row for a message.
    `scaling` and `columns` are the study's `bank_scaling` and `bank_columns`.
    """
    declared = _declared(columns or {})
    request = Request(
        lambda name: bool(match(name, declared) or _heading(name)),
        *(limits.TABLE_ROWS, sheet, "bank_sheet", encoding),
        row_names="item",
        header_hint=f"among them {NEEDS}",
    )
    table = read_file(source, request, "`bank`")
    headings = _headings(table, declared)
    cells = pd.DataFrame({name: column.cells() for name, column in table.columns.items()})
    labels = {column.role: cells[column.name] for column in headings[::-1]}
    problems = []
    if "item" not in labels:
        problems.append(
            f"{table.name} has no column 'item'. A bank needs {NEEDS}. Rename its columns, or "
            "say which is which, as in `bank_columns: {item: NAME, b: MEASURE}`."
        )
    if unread := [name for name in table.header if name and name not in table.columns]:
        others = replace(request, wanted=lambda name: name in table.header, sheet=table.sheet)
        problems += _unexplained(read_file(source, others, "`bank`"), unread)
    if problems:
        raise InputError(*problems)
    bank = pd.DataFrame({name: labels.get(name, "") for name in LABELS[:3]})
    bank["place"] = [f"{table.name}, {table.place(row)}" for row in bank.index]
    if "variable" in labels:  # scorelab's own table has every subgroup's fit too
        bank = bank[labels["variable"] == TOTAL]
    if bank.empty:
        raise InputError(f"{table.name} lists no items. Check `bank`.")
    headings = [column for column in headings if column.role not in (*LABELS, "ignore")]
    _refuse_bad_labels(bank)
    texts = cells.loc[bank.index].to_dict("records")
    where = [_where(row) for _, row in bank.iterrows()]
    rows = [_numbers(row, headings, at) for row, at in zip(texts, where, strict=True)]
    rows = _settled(rows, table.name)
    curves = []
    for row, at in zip(rows, where, strict=True):
        try:
            curves.append(item_curves(row, scaling))
        except InputError as error:
            problems.append(f"{at}: {error}")
    if problems:
        raise InputError(*problems[:3])
    return bank.assign(numbers=rows, curves=curves)


def bank_curves(rows: pd.DataFrame) -> Curves:
    """The items in these rows of a bank."""
    return stacked(list(rows["curves"]))


def _heading(name: str) -> Heading | None:
    """What a column holds, going by its name."""
    for pattern, role in ROLES.items():
        if found := re.fullmatch(pattern, fold(name)):
            return Heading(name, role, *map(int, found.groups()))
    return None


def _declared(columns: Mapping[str, Sequence[str]]) -> dict[str, Heading]:
    """The columns that `bank_columns` names."""
    declared: dict[str, Heading] = {}
    for key, names in columns.items():
        if fold(key) in STEPS:
            found = [Heading(name, fold(key), k) for k, name in enumerate(names, start=1)]
        elif fold(key) == "ignore":
            found = [Heading(name, "ignore") for name in names]
        elif (known := _heading(key)) is None:
            choices = [*LABELS[:3], *OTHERS, *LOCATIONS, *STEPS, "ignore"]
            raise InputError(f"`bank_columns`: {quote(key)} is unknown. {suggest(key, choices)}")
        elif len(names) != 1:
            raise InputError(f"`bank_columns`: give {quote(key)} one column.")
        else:
            found = [known._replace(name=names[0])]
        for column in found:
            if declared.setdefault(fold(column.name), column) is not column:
                raise InputError(f"`bank_columns` names {quote(column.name)} twice. Keep one.")
    return declared


def _headings(table: Table, declared: Mapping[str, Heading]) -> list[Heading]:
    """What each column that was read holds, the declared ones first."""
    found = {}
    for column in declared.values():
        if (name := match(column.name, table.columns)) is not None:
            found[name] = column._replace(name=name)
        elif column.role != "ignore":
            raise InputError(table.lacks(column.name, "`bank_columns`"))
    known = (_heading(name) for name in table.columns if name not in found)
    return [*found.values(), *filter(None, known)]


def _unexplained(table: Table, unread: list[str]) -> list[str]:
    numeric = [name for name in unread if any(map(NUMERIC.match, table.columns[name].shown()))]
    if not numeric:
        return []
    return [
        f"{table.name} has numbers in {some(numeric, 40)}, and nothing says what they are. Name "
        "each of these columns in `bank_columns`, under what it holds or, if it is no parameter, "
        "under `ignore`: for example {a: SLOPE, b: MEASURE, ignore: [SE, INFIT]}.",
        f"A column can hold {_explained(LOCATIONS | OTHERS)}. Partial credit takes a list of "
        f"columns, as {_explained(STEPS)}. Graded response items and second dimensions cannot be "
        "read.",
    ]


def _explained(roles: Mapping[str, str]) -> str:
    return ", ".join(f"`{role}` ({meaning})" for role, meaning in roles.items())


def _where(row: pd.Series) -> str:
    return f"{row['place']}, item {quote(row['item'])}"


def _refuse_bad_labels(bank: pd.DataFrame) -> None:
    names = bank[["item", "form"]].map(fold)
    twice, unnamed = names.duplicated(), names == ""
    faults = {
        "name each item once a form. A `form` column tells forms apart.": twice | unnamed["item"],
        "this row sums up the others. Remove it.": names["item"].str.fullmatch(SUMMARY.pattern),
        "its form is blank, unlike the others'. Name it.": unnamed["form"] & bank["form"].any(),
    }
    problems = [
        f"{_where(row)}: {fault}" for fault, at in faults.items() for _, row in bank[at].iterrows()
    ]
    if problems:
        raise InputError(*problems[:5])


def _numbers(texts: Mapping[str, str], headings: list[Heading], where: str) -> Row:
    row = {}
    for column in headings:
        text = texts[column.name]
        if (found := number(text)) is not None:
            row[column] = found
        elif fold(text) not in BLANKS or column.role == "a":
            raise InputError(f"{where}: {column.name} is {quote(text)}. Give a number.")
    return row


def _settled(rows: list[Row], file: str) -> list[Row]:
    """The rows with d1, d2, ... in the one role that the whole table bears out."""
    stepped = [row for row in rows if len(series(row, UNSETTLED))]
    roles = [r for r in ("intercepts", "muraki_steps") if all(_bears_out(x, r) for x in stepped)]
    order = sum(np.sign(steps[0] - steps[-1]) for steps in (series(r, UNSETTLED) for r in stepped))
    if not stepped or roles == ["intercepts"] or (roles == ["muraki_steps"] and order >= 0):
        return [recast(row, {UNSETTLED: roles[0]}) for row in rows]
    used = {column for row in stepped for column in row if column.role == UNSETTLED}
    names = ", ".join(c.name for c in sorted(used, key=lambda c: c.score) if c.score)
    doubt = "the other columns do not settle what they are"
    if roles == ["muraki_steps"]:
        doubt = "read as Muraki's steps (b - d), most items' steps come in reverse order"
    raise InputError(
        f"{file} has {names}, but {doubt}. Say what they are, as in `bank_columns: "
        f"{{thresholds: [{names}]}}`. Choose from {_explained(STEPS)}. Graded response items "
        "cannot be read."
    )


def _bears_out(row: Row, role: str) -> bool:
    """Whether b agrees with d1, d2, ... in this role. With no b, a d0 marks them as intercepts."""
    if np.isnan(value(row, "b")):
        return role == "intercepts" and value(row, UNSETTLED, score=0) == 0
    bearing = {c: x for c, x in row.items() if c.role in ("a", "b", UNSETTLED)}
    try:
        item_curves(recast(bearing, {UNSETTLED: role}))
    except InputError:
        return False
    return True
