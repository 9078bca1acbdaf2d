"""Raw-to-scale tables: reading them, and the scores that they let a section report."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from scorelab.data import limits
from scorelab.data.files.columns import Request, Table
from scorelab.data.files.formats import read_file
from scorelab.data.settings import locate
from scorelab.errors import InputError
from scorelab.names import fold, match, number, quote
from scorelab.psychometrics.irt.curves import Array

FIELDS = ("section", "form", "raw", "scale", "se", "reported")
SMOOTHING_REACH = 3.0  # raw scores; or the width of a stair, if that is more


@dataclass(frozen=True)
class Scale:
    """Scale scores at increasing raw scores; straight in between and level beyond the ends."""

    raw: Array
    scale: Array
    se: Array | None = None

    @classmethod
    def of(cls, rows: pd.DataFrame, point: float) -> "Scale":
        """From a table's rows, where one step of the raw score is worth `point` of theirs."""
        return cls(*(rows[["raw", "scale", "se"]].to_numpy(float) / [point, 1, 1]).T)

    def error(self, raw: Array) -> Array:
        """The standard error that the table brings with it."""
        return 0 * raw if self.se is None else np.interp(raw, self.raw, self.se)

    def __call__(self, raw: Array) -> Array:
        return np.interp(raw, self.raw, self.scale)

    def slope(self, raw: Array) -> Array:
        """Scale points gained a raw point: the root mean square over half a point either side.

        Errors add as squares, so a plain mean would understate them where the table bends.
        """
        gains = np.diff(self(raw[:, None] + np.linspace(-0.5, 0.5, 9))) * 8
        return np.sqrt((gains**2).mean(axis=1))


def visible_step(scale: Array) -> float | None:
    """The step of a table whose scores are already rounded, or None if they are not.

    Rounded scores are whole numbers, or go in halves or quarters as band scores do.
    """
    quarters = np.unique(scale) * 4
    if len(quarters) < 2 or not np.allclose(quarters, np.rint(quarters), rtol=0, atol=1e-6):
        return None
    step = float(np.gcd.reduce(np.diff(np.rint(quarters)).astype(int))) / 4
    return step if step.is_integer() or step <= 0.5 else None


def reportable(scale: Array, step: float, origin: float) -> Array:
    """Round to the nearest reportable score, halves upward."""
    return origin + step * np.floor((scale - origin) / step + 0.5 + 1e-9)


def _on_grid(scale: Array, step: float) -> bool:
    return np.allclose(reportable(scale, step, scale.min()), scale)


def unrounded(table: Scale, step: float) -> Scale:
    """A smooth table that rounds to this one, so that its stairs are not taken for differences.

    It is the least squares fit with a penalty on third differences, held within half a step of
    every entry. The lowest and highest scores may have been cut off, so they are not fitted.
    A table that has neither this `step` nor one of its own is unrounded already.
    """
    from scipy.optimize import lsq_linear

    given, size = table.scale, len(table.scale)
    room = 0.499 * (visible_step(given) or step * _on_grid(given, step))
    inner = (given > given[0]) & (given < given[-1])
    if not room or len(levels := np.unique(given[inner])) < 3:
        return table
    reach = max(SMOOTHING_REACH, inner.sum() / len(levels))
    rows = np.vstack([np.eye(size)[inner], reach**3 * np.diff(np.eye(size), 3, axis=0)])
    low = np.where(given > given[0], given - room, -np.inf)
    high = np.where(given < given[-1], given + room, np.inf)
    target = np.append(given[inner], np.zeros(size - 3))
    smooth = lsq_linear(rows, target, (low, high), "bvls").x
    smooth[[0, -1]] = given[[0, -1]]
    return replace(table, scale=np.maximum.accumulate(smooth.clip(given[0], given[-1])))


def read_scale(settings: Any, key: str = "scale") -> pd.DataFrame | None:
    """The tables that `scale` or `operational` names, in order. "" is any section or form."""
    if (source := getattr(settings, key)) is None:
        return None
    sheet = getattr(settings, f"{key}_sheet"), f"{key}_sheet"
    request = Request(lambda n: fold(n) in FIELDS, limits.TABLE_ROWS, *sheet, settings.encoding)
    table = read_file(locate(settings, source), request, f"`{key}`")
    if problems := [table.lacks(name, f"`{key}`") for name in FIELDS[2:4] if not table.find(name)]:
        raise InputError(*problems)
    cells = {fold(name): column.cells() for name, column in table.columns.items()}
    texts = pd.DataFrame({name: cells.get(name, "") for name in FIELDS})
    texts = texts[texts["raw"] + texts["scale"] != ""]
    texts["se"] = texts["se"].replace("", "0") if key == "scale" else "0"
    frame = texts.iloc[:, :2].map(fold).join(texts.iloc[:, 2:].map(number).astype(float))
    for name, least, most in ("raw", 0, limits.TABLE_ROWS), ("scale", -1e99, 1e99), ("se", 0, 1e99):
        problems += [
            f"{table.name}, {table.place(row)}: {name} is {quote(texts.at[row, name])}. Give a "
            f"number{'' if least else ' from 0'}."
            for row in frame.index[~frame[name].between(least, most)][:3]
        ]
    if texts["scale"].str.fullmatch(r"[1-9],\d{3}").all() and len(texts):
        problems.append(
            f"{table.name}: the comma in {quote(texts['scale'].iloc[0])} could mark thousands or "
            "decimals. Remove it, or write a point."
        )
    frame = frame.sort_values("raw", kind="stable")
    for labels, part in frame.groupby(["section", "form"]) if not problems else ():
        if fault := _disorder(part, table):
            problems.append(f"{' '.join([table.name, *map(quote, filter(None, labels))])} {fault}")
    if problems:
        raise InputError(*problems)
    return frame


def _disorder(rows: pd.DataFrame, table: Table) -> str | None:
    """What is wrong with one of a file's tables."""
    raw, gains = rows["raw"].to_numpy(), np.diff(rows["scale"])
    if len(twice := raw[1:][np.diff(raw) == 0]):
        return (
            f"has raw score {twice[0]:g} twice. Keep one, or tell the tables apart with `section` "
            "and `form` columns."
        )
    if not gains.any():
        return "gives one scale score only. Add every raw score's."
    step = min(1, np.median(np.diff(raw)))
    if len(gaps := raw[:-1][np.diff(raw) > 1.5 * step] + step):
        return f"has no row for raw score '{gaps[0]:g}'. Add every score."
    if len(falls := rows.index[1:][gains < 0]):
        where = f"raw score {rows.at[falls[0], 'raw']:g} ({table.place(falls[0])})"
        return f"is out of order: the scale score falls at {where}. Correct it."
    return None


def rows_for(table: pd.DataFrame, key: str, section: str, form: str, top: float) -> pd.DataFrame:
    """A form's rows of such a table, which must run from 0 to its `top` raw score."""
    for column, wanted in ("section", section), ("form", form):
        table = table[table[column] == (match(wanted, table[column].unique()) or "")]
    low, high = table["raw"].min(), table["raw"].max()
    if low != 0 or abs(high - top) > top / len(table) / 2:  # such as thirds, written rounded
        has = f"covers raw scores {low:g} to {high:g}" if len(table) else "has no rows for it"
        raise InputError(
            f"Section {section} of form {form} is scored 0 to {top:g}, but `{key}` {has}. Give a "
            "row for every raw score, or check `max_score`, `exclude_items` and any `total_max`."
        )
    return table.reindex(columns=FIELDS).fillna({"se": 0}).sort_values("raw")


def reporting(
    name: str, tables: dict[str, pd.DataFrame], top: int, point: float, settings: Any
) -> dict[str, Any]:
    """A `Section`'s scales, step, origin, DTM and limits, from each form's rows of `scale`.

    With no such tables, it reports raw scores: up to `top` steps that are each worth a `point`.
    """
    rows = pd.concat(tables) if tables else pd.DataFrame({"scale": [0, top * point]})
    values = rows["scale"].to_numpy(float)
    step = settings.score_step or (visible_step(values) if tables else point)
    step = step or 2 * (settings.dtm or 0)
    if not step:  # last year's score table has its rounded scores too
        reported = rows["reported"].dropna().to_numpy(float)
        if not (step := visible_step(reported)) or (reported % step).any():
            raise InputError(
                f"scale: the table for section {name} is unrounded, so it does not show the step "
                "between reportable scores. Add score_step (such as 1 or 5) or dtm."
            )
    return {
        "scales": {form: unrounded(Scale.of(its, point), step) for form, its in tables.items()},
        "step": step,
        "origin": float(values.min() % step) if _on_grid(values, step) else 0.0,
        "dtm": settings.dtm or step / 2,
        "limits": (float(values.min()), float(values.max())),
    }
