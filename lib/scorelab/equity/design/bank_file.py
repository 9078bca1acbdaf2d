"""A table of banked item parameters. Each column of numbers is understood, declared or refused.

An item's curves are built from as few columns as will do. Every other column is then worked out
again from the curves, and must agree with what the row says.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from scorelab.data import limits
from scorelab.data.files.columns import Request, Table
from scorelab.data.files.formats import read_file
from scorelab.errors import InputError
from scorelab.names import BLANKS, fold, match, number, quote, some, suggest
from scorelab.psychometrics.irt import Curves
from scorelab.psychometrics.irt.sample import MAX_POINTS
from scorelab.responses import TOTAL

# What a column can hold, under its name in `bank_columns`. The steps have a column for each score.
LOCATIONS = {"b": "difficulty", "d": "intercept", "easiness": "-b"}
STEPS = {
    "intercepts": "each score's intercept",
    "step_difficulties": "where neighbouring scores are equally likely",
    "thresholds": "Andrich's, added to b",
    "muraki_steps": "taken from b",
}
OTHERS = {"a": "slope", "c": "guessing", "u": "upper asymptote", "points": "top score"}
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
SUMMARY = r"(sub)?totals?|sum|means?|average|sd|std\.? ?dev"
ROUNDING = 0.005  # of a number printed with two decimals


class Heading(NamedTuple):
    """A column: its name in the file, what it holds, and the score that it is about, if any."""

    name: str
    role: str
    score: int = 1


Row = Mapping[Heading, float]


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
    columns = columns or {}
    declared = [name for names in columns.values() for name in names]
    request = Request(
        lambda name: bool(match(name, declared) or _heading(name)),
        *(limits.TABLE_ROWS, sheet, "bank_sheet", encoding),
        row_names="item",
        header_hint=f"among them {NEEDS}",
    )
    table = read_file(source, request, "`bank`")
    headings = _headings(table, columns)
    cells = pd.DataFrame({name: column.cells() for name, column in table.columns.items()})
    labels = {column.role: cells[column.name] for column in headings[::-1]}
    problems = []
    if "item" not in labels:
        problems.append(
            f"{table.name} has no column 'item'. A bank needs {NEEDS}. Rename its columns, or "
            "say which is which, as in `bank_columns: {item: NAME, b: MEASURE}`."
        )
    if unread := [name for name in table.header if name and name not in table.columns]:
        whole = replace(request, wanted=lambda name: name in table.header, sheet=table.sheet)
        others = read_file(source, whole, "`bank`").columns
        if numeric := [name for name in unread if any(map(NUMERIC.match, others[name].shown()))]:
            problems += [
                f"{table.name} has numbers in {some(numeric, 40)}, and nothing says what they are. "
                "Name each of these columns in `bank_columns`, under what it holds or under "
                "`ignore`: for example {a: SLOPE, b: MEASURE, ignore: [SE, INFIT]}.",
                f"A column can hold {_explained(LOCATIONS | OTHERS)}. Partial credit takes a list "
                f"of columns, as {_explained(STEPS)}. Graded response items and second dimensions "
                "cannot be read.",
            ]
    if problems:
        raise InputError(*problems)
    bank = pd.DataFrame({name: labels.get(name, "") for name in LABELS[:3]})
    bank["place"] = [f"{table.name}, {table.place(row)}" for row in bank.index]
    if "variable" in labels:  # scorelab's own table has every subgroup's fit too
        bank = bank[labels["variable"] == TOTAL]
    if bank.empty:
        raise InputError(f"{table.name} lists no items. Check `bank`.")
    where = bank["place"] + ", item " + bank["item"].map(quote)
    _refuse_bad_labels(bank[["item", "form"]].map(fold), where)
    headings = [column for column in headings if column.role not in (*LABELS, "ignore")]
    rows = _settled([_numbers(cells.loc[i], headings, at) for i, at in where.items()], table.name)
    curves = []
    for row, at in zip(rows, where, strict=True):
        try:
            curves.append(item_curves(row, scaling))
        except InputError as error:
            problems.append(f"{at}: {error}")
    if problems:
        raise InputError(*problems[:3])
    return bank.assign(numbers=rows, curves=curves)


def bank_curves(items: Collection[Curves]) -> Curves:
    """Single items, such as a bank's `curves`, as one set."""
    intercept = np.full((len(items), max(len(item.points) for item in items)), -np.inf)
    for row, item in zip(intercept, items, strict=True):
        row[: len(item.points)] = item.intercept[0]
    slope, guess = np.array([(item.slope[0], item.guess[0]) for item in items]).T
    return Curves(slope, intercept, guess)


def _heading(name: str) -> Heading | None:
    """What a column holds, going by its name."""
    for pattern, role in ROLES.items():
        if found := re.fullmatch(pattern, fold(name)):
            return Heading(name, role, *map(int, found.groups()))
    return None


def _headings(table: Table, columns: Mapping[str, Sequence[str]]) -> list[Heading]:
    """What each column that was read holds, those that `bank_columns` names first."""
    found: dict[str, Heading] = {}
    for key, names in columns.items():
        listing, known = fold(key) in (*STEPS, "ignore"), _heading(key)
        if not listing and not known:
            choices = [*LABELS[:3], *OTHERS, *LOCATIONS, *STEPS, "ignore"]
            raise InputError(f"`bank_columns`: {quote(key)} is unknown. {suggest(key, choices)}")
        if not listing and len(names) != 1:
            raise InputError(f"`bank_columns`: give {quote(key)} one column.")
        for score, typed in enumerate(names, start=1):
            if (name := match(typed, table.columns)) in found:
                raise InputError(f"`bank_columns` names {quote(name)} twice. Keep one.")
            if name:
                found[name] = (known or Heading(name, fold(key), score))._replace(name=name)
            elif fold(key) != "ignore":
                raise InputError(table.lacks(typed, "`bank_columns`"))
    others = (_heading(name) for name in table.columns if name not in found)
    return [*found.values(), *filter(None, others)]


def _explained(roles: Mapping[str, str]) -> str:
    return ", ".join(f"`{role}` ({meaning})" for role, meaning in roles.items())


def _refuse_bad_labels(names: pd.DataFrame, where: pd.Series) -> None:
    twice, unnamed = names.duplicated(), names == ""
    faults = {
        "name each item once a form. A `form` column tells forms apart.": twice | unnamed["item"],
        "this row sums up the others. Remove it.": names["item"].str.fullmatch(SUMMARY),
        "its form is blank, unlike the others'. Name it.": unnamed["form"] & names["form"].any(),
    }
    if problems := [f"{row}: {fault}" for fault, at in faults.items() for row in where[at]]:
        raise InputError(*problems[:5])


def _numbers(texts: pd.Series, headings: list[Heading], where: str) -> Row:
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
    stepped = [row for row in rows if len(_series(row, UNSETTLED))]
    roles = [r for r in ("intercepts", "muraki_steps") if all(_bears_out(x, r) for x in stepped)]
    order = sum(np.sign(steps[0] - steps[-1]) for steps in (_series(r, UNSETTLED) for r in stepped))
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


def item_curves(row: Row, scaling: float = 1.0) -> Curves:
    """The item that a row describes, with its logits multiplied by `scaling` so that D is 1."""
    slope, guess = value(row, "a", value(row, "score_slopes", 1.0)), value(row, "c", 0.0)
    intercept = _intercepts(row, slope)
    if not slope or not 0 <= guess < 1 or (guess and np.isfinite(intercept).sum() > 2):
        raise InputError(
            f"a slope of {slope:g} with guessing of {guess:g} cannot be. Give logistic slopes, and "
            "guessing as a share, for right/wrong items only."
        )
    _refuse_disagreement(row, slope, intercept, guess)
    top = len(intercept) - 1
    points = value(row, "points", top)
    if points % top or not top <= points <= MAX_POINTS:
        raise InputError(
            f"its `points` of {points:g} are no multiple of the {top} that it is banked with, up "
            f"to {MAX_POINTS}. Correct them."
        )
    step, spread = int(points) // top, np.full(int(points) + 1, -np.inf)
    spread[::step] = intercept * scaling
    return Curves(np.array([slope * scaling / step]), spread[None], np.array([guess]))


def value(row: Row, role: str, otherwise: float = np.nan, score: int = 1) -> float:
    """What the first column in this role holds."""
    return next((x for column, x in row.items() if column[1:] == (role, score)), otherwise)


def _series(row: Row, role: str) -> NDArray:
    """A role's values for 1 point, 2 points and so on, with NaN where one is blank."""
    top = max((column.score for column in row if column.role == role), default=0)
    return np.array([value(row, role, score=score) for score in range(1, top + 1)])


def recast(row: Row, roles: Mapping[str, str]) -> Row:
    """The row with some of its columns in other roles."""
    return {c._replace(role=roles.get(c.role, c.role)): x for c, x in row.items()}


def _intercepts(row: Row, slope: float) -> NDArray:
    """The intercepts from 0 points up; minus infinity for a score that cannot be earned."""
    b = value(row, "b", -value(row, "easiness"))
    for given in _series(row, "intercepts"), -_series(row, "negated_intercepts"):
        if len(given):
            intercept = np.append(0, np.nan_to_num(given, nan=-np.inf))
            # scorelab counts from the lowest score that anybody earned, whose intercept is 0.
            lowest = 1 + int(np.isfinite(given).argmax())
            logit = slope * b * (len(given) - lowest)
            if not intercept[lowest] and logit and np.isclose(given[-1], -logit, rtol=ROUNDING):
                intercept[0] = -np.inf
            return intercept
    steps = (
        _series(row, "step_difficulties"),
        b + _series(row, "thresholds"),
        b - _series(row, "muraki_steps"),
    )
    logits = next((-slope * np.cumsum(each) for each in steps if len(each)), None)
    if logits is None:
        logits = np.array([value(row, "d") if np.isnan(b) else -slope * b])
    if np.isnan(logits).any():
        raise InputError("it has no difficulty, or lacks one of its steps. Fill that in.")
    return np.append(0, logits)


@np.errstate(invalid="ignore")
def _refuse_disagreement(row: Row, slope: float, intercept: NDArray, guess: float) -> None:
    scores = np.arange(len(intercept))
    logit = intercept[-1] / (scores[-1] - np.isfinite(intercept).argmax())
    b, logits = -logit / slope, 4 * ROUNDING * max(1, abs(slope), abs(logit))
    steps, abilities = np.append(b, -np.diff(intercept) / slope), logits / abs(slope)
    implied = {  # by role: what it should be for each score, and within what
        "a": (slope, 2 * ROUNDING),
        "b": (b, abilities),
        "c": (guess, 2 * ROUNDING),
        "d": (logit, logits),
        "u": (1, ROUNDING),
        "easiness": (-b, abilities),
        "negated_intercept": (-logit, logits),
        "intercepts": (intercept, logits),
        "negated_intercepts": (-intercept, logits),
        "step_difficulties": (steps, abilities),
        "thresholds": (steps - b, abilities),
        "muraki_steps": (b - steps, abilities),
        "score_weights": (scores, ROUNDING),
        "score_slopes": (scores * slope, (len(scores) + 1) * ROUNDING),
    }
    for column, found in row.items():
        if column.role not in implied or column.score >= len(scores):
            continue
        values, within = implied[column.role]
        expected = np.broadcast_to(values, len(scores))[column.score]
        if abs(found - expected) <= within:
            continue
        said = f"{quote(column.name)} is {found:g}"
        if column.role in ("u", "score_weights", "score_slopes"):
            models = "the 3PL and the GPCM (one slope an item)"
            raise InputError(f"{said}, not {expected:.4g}. Only {models} can be read.")
        remedy = "Correct it, or say in `bank_columns` what it holds, or list it under `ignore`."
        raise InputError(f"{said}, but the other columns make it {expected:.4g}. {remedy}")
