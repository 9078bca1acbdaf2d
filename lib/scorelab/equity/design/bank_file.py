"""A table of banked item parameters, as people type it or as R mirt, TAM and scorelab write it."""

import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from scorelab.data import limits
from scorelab.data.files.columns import Request
from scorelab.data.files.formats import read_file
from scorelab.data.people.rows import TOTALS
from scorelab.errors import InputError
from scorelab.names import BLANKS, fold, number, quote, some
from scorelab.psychometrics.irt import Curves
from scorelab.psychometrics.irt.sample import MAX_POINTS
from scorelab.responses import TOTAL

LABELS = ("item", "form", "section", "variable")
SLOPES = ("a", "a1", "alpha", "b.cat1.dim1")  # a table with none of these is a Rasch bank
PARAMETER = re.compile(
    r"[abcdgu]|a\d|(ak|b|d)\d+|alpha|beta|guess|(axsi_|tau)\.cat\d+|b\.cat1\.dim\d"
)
SUMMARY = re.compile(f"{TOTALS}|sd")
AGREEMENT = 0.02  # logits by which b and the intercepts, each rounded, may disagree
STEEPEST = 20.0


def read_bank(
    source: Path | pd.DataFrame,
    scaling: float = 1.0,
    sheet: str | None = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    """A row for each item on each form: item, form, section, place, slope, guess, intercepts.

    `form` and `section` are "" where the table gives none, and `place` names the row for a message.
    Slopes and intercepts are multiplied by `scaling`, so that D is 1.
    """
    request = Request(
        lambda name: fold(name) in LABELS or bool(PARAMETER.fullmatch(fold(name))),
        *(limits.TABLE_ROWS, sheet, "bank_sheet", encoding),
        row_names="item",
    )
    table = read_file(source, request, "`bank`")
    cells = pd.DataFrame({fold(name): column.cells() for name, column in table.columns.items()})
    if "item" not in cells:
        raise InputError(table.lacks("item", "`bank`"))
    if "variable" in cells:  # scorelab's own table has every subgroup's fit too
        cells = cells[cells["variable"] == TOTAL]
    bank = cells.reindex(columns=LABELS[:3], fill_value="")
    bank["place"] = [f"{table.name}, {table.place(row)}" for row in cells.index]
    has_forms = bank["form"].any()
    twice = bank[["item", "form"]].map(fold).duplicated()
    parameters, problems = [], []
    for row, texts in cells.drop(columns=list(LABELS), errors="ignore").to_dict("index").items():
        try:
            if twice[row] or not bank["item"][row]:
                raise InputError("name each item once a form. A `form` column tells forms apart.")
            if SUMMARY.fullmatch(fold(bank["item"][row])):
                raise InputError("this row sums up the others. Remove it.")
            if not bank["form"][row] and has_forms:
                raise InputError("its form is blank, unlike the others'. Name it.")
            slope, guess, intercepts = _parameters(_numbers(texts))
            parameters.append((slope * scaling, guess, intercepts * scaling))
        except InputError as error:
            problems.append(f"{bank['place'][row]}, item {quote(bank['item'][row])}: {error}")
    if problems or not parameters:
        raise InputError(*problems[:5] or [f"{table.name} lists no items. Check `bank`."])
    return bank.join(pd.DataFrame(parameters, bank.index, ["slope", "guess", "intercepts"]))


def bank_curves(rows: pd.DataFrame) -> Curves:
    """The items in these rows of a bank."""
    intercept = np.full((len(rows), 1 + rows["intercepts"].map(len).max()), -np.inf)
    for row, values in zip(intercept, rows["intercepts"], strict=True):
        row[: 1 + len(values)] = 0, *values
    return Curves(rows["slope"].to_numpy(), intercept, rows["guess"].to_numpy())


def _numbers(texts: Mapping[str, str]) -> dict[str, float]:
    values = {}
    for name, text in texts.items():
        if fold(text) not in BLANKS or name in SLOPES:
            if (value := number(text)) is None:
                raise InputError(f"{name} is {quote(text)}. Give a number.")
            values[name] = value
    return values


def _parameters(row: dict[str, float]) -> tuple[float, float, np.ndarray]:
    """One item's slope, guessing floor, and intercepts from 1 point up."""

    def first(*names: str, otherwise: float = np.nan) -> float:
        return next((row[name] for name in names if name in row), otherwise)

    def series(prefix: str) -> np.ndarray:
        values = [row.get(f"{prefix}{k}", -np.inf) for k in range(1, MAX_POINTS + 1)]
        return np.array(values[: np.flatnonzero(np.isfinite(values)).max(initial=-1) + 1])

    a = first(*SLOPES, otherwise=1.0)
    b, guess, d = first("b", "beta"), first("c", "g", "guess", otherwise=0.0), series("d")
    if first("u", otherwise=1) != 1 or first("a2", "b.cat1.dim2", otherwise=0):
        raise InputError("it has an upper asymptote or a second dimension. Give one-trait items.")
    if "b1" in row or ("a1" in row and len(d) and "d0" not in row):
        raise InputError(
            "it may be a graded response item. Give partial credit intercepts d1, d2, ...; in R "
            "mirt, those of itemtype 'gpcm' without IRTpars."
        )
    if "axsi_.cat1" in row:
        d = -series("axsi_.cat")
    elif "tau.cat1" in row:
        d = -a * np.cumsum(b + series("tau.cat"))
    elif not len(d):
        d = np.array([first("d", otherwise=-a * b)])
    elif abs(d[-1] / len(d) + a * b) > AGREEMENT * max(1, abs(a), abs(b)):
        if abs(d.sum()) > AGREEMENT:
            raise InputError(
                "d1, d2, ... are neither intercepts that agree with b, nor steps that sum to 0."
            )
        d = -a * np.cumsum(b - d)  # Muraki's steps around a location
    if np.isnan(d).any():
        raise InputError(
            f"it has no difficulty, only {some(list(row)) or 'blanks'}. Give `a` and `b`."
        )
    if not 0 < abs(a) < STEEPEST or not 0 <= guess < 1 or (guess and np.isfinite(d).sum() > 1):
        raise InputError(
            f"a slope of {a:g} with guessing of {guess:g} cannot be. Give logistic slopes, and "
            "guessing as a share, for right/wrong items only."
        )
    return a, guess, d
