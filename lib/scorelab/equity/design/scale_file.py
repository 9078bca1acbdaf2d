"""Raw-to-scale tables."""

import re
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from scorelab.data import limits
from scorelab.data.files.columns import Request
from scorelab.data.files.formats import read_file
from scorelab.data.settings import locate
from scorelab.equity.design.bank import banked_forms
from scorelab.equity.design.raw_scores import top_score, unscored_items
from scorelab.errors import InputError
from scorelab.names import fold, match, number, quote, some
from scorelab.responses import Responses

_FIELDS = ("section", "form", "raw", "scale", "se", "reported")


def read_scale_file(settings: Any, key: str = "scale") -> tuple[str, pd.DataFrame]:
    """The file's name and its tables, each without gaps and in order. "" stands for any."""
    request = Request(
        lambda name: fold(name) in _FIELDS,
        limits.TABLE_ROWS,
        getattr(settings, f"{key}_sheet"),
        f"{key}_sheet",
        settings.encoding,
    )
    table = read_file(locate(settings, getattr(settings, key)), request, f"`{key}`")
    if problems := [table.lacks(name, f"`{key}`") for name in _FIELDS[2:4] if not table.find(name)]:
        raise InputError(*problems)
    cells = {fold(name): column.cells() for name, column in table.columns.items()}
    frame = pd.DataFrame({name: cells.get(name, "") for name in _FIELDS})
    frame = frame[(frame["raw"] != "") | (frame["scale"] != "")]
    frame["se"] = frame["se"].replace("", "0") if key == "scale" else "0"
    kinds = {"raw": "a number from 0", "scale": "a number", "se": "a number from 0"}
    frame["reported"] = frame["reported"].map(number).astype(float)
    for name, kind in kinds.items():
        values = frame[name].map(number).astype(float)
        bad = values.isna() | ((values < 0) & (name != "scale"))
        if name == "raw":
            bad |= values > limits.TABLE_ROWS
        problems += [
            f"{table.name}, {table.place(row)}: {name} is {quote(cells[name][row])}. Give {kind}."
            for row in frame.index[bad][:3]
        ]
        frame[name] = values
    if all(re.fullmatch(r"[1-9],\d{3}", cell) for cell in cells["scale"]):
        problems.append(
            f"{table.name}: the comma in {quote(cells['scale'][0])} could mark thousands or "
            "decimals. Remove it, or write a point."
        )
    if problems:
        raise InputError(*problems)
    if not (frame["raw"] % 1).any():
        frame = frame.astype({"raw": int})
    frame = frame.sort_values("raw", kind="stable")
    frame[["section", "form"]] = frame[["section", "form"]].map(fold)
    for (section, form), part in frame.groupby(["section", "form"]):
        where = table.name + _which(section, form)
        raw, steps = part["raw"].to_numpy(), np.diff(part["scale"])
        step = min(1, np.median(np.diff(raw))) if len(raw) > 1 else 1
        if twice := part["raw"][part["raw"].duplicated()].tolist():
            problems.append(
                f"{where} has raw score {twice[0]:g} twice. Keep one, or tell the tables apart "
                "with `section` and `form` columns."
            )
        elif gaps := [
            f"{x:g}" for a, b in pairwise(raw) for x in np.arange(a + step, b - step / 2, step)
        ]:
            problems.append(f"{where} has no row for raw score {some(gaps)}. Add every score.")
        elif (steps < 0).any():
            i = int(np.argmax(steps < 0)) + 1
            problems.append(
                f"{where} is out of order: the scale score falls at raw score {raw[i]:g} "
                f"({table.place(part.index[i])}). Correct it."
            )
        elif not steps.any():
            problems.append(f"{where} gives one scale score only. Add every raw score's.")
    if problems:
        raise InputError(*problems)
    return table.name, frame


def _which(section: str, form: str) -> str:
    parts = [f"{k} {quote(v)}" for k, v in (("section", section), ("form", form)) if v]
    return f" ({', '.join(parts)})" if parts else ""


def read_scale(settings: Any, responses: Responses, key: str = "scale") -> pd.DataFrame | None:
    """Each reference form's table in each section; or, from `operational`, the new form's."""
    if getattr(settings, key) is None:
        return None
    name, frame = read_scale_file(settings, key)
    role, forms = (
        ("reference", settings.scaled_forms()) if key == "scale" else ("new", [settings.new_form])
    )
    items = {
        name: responses.items.loc[form.scores.columns] for name, form in responses.forms.items()
    }
    items |= banked_forms(settings, responses)
    tables, problems = [], []
    maxima = "`total_max`" if settings.score_columns else "`max_score` and `exclude_items`"
    for form in forms:
        for section, top in _top_scores(settings, items, form, responses.unit).items():
            part = frame
            for column, wanted in (("section", section), ("form", form)):
                part = part[part[column] == (match(wanted, part[column].unique()) or "")]
            where = _which(section, form)
            if part.empty:
                problems.append(f"{name} has no rows for this {role} form{where}. Add them.")
                continue
            low, high = part["raw"].iloc[[0, -1]]
            steps = part["raw"] / responses.unit  # such as thirds, which are written rounded
            if len(odd := part["raw"][(steps - steps.round()).abs() > 0.1]):
                problems.append(
                    f"{name} has raw score {odd.iloc[0]:g}, but scores go in steps of "
                    f"{responses.unit:g}. Correct it."
                )
            elif low != 0 or abs(high - top) > responses.unit / 2:
                problems.append(
                    f"{name} covers raw scores {low:g} to {high:g}, but the {role} "
                    f"form{where} is scored 0 to {top:g}. Give a row for each, or check {maxima}."
                )
            tables.append(part.assign(section=section, form=form))
    if problems:
        raise InputError(*problems)
    return pd.concat(tables or [frame[:0]], ignore_index=True)


def _top_scores(
    settings: Any, items: dict[str, pd.DataFrame], form: str, unit: float
) -> dict[str, float]:
    """The highest raw score in each section that a form shares with the new form."""
    shared = items[form][items[form]["section"].isin(items[settings.new_form]["section"])]
    unscored = unscored_items({name: table.index for name, table in items.items()}, settings)
    return {
        str(name): unit * top_score(rows["max_score"], form, unscored, settings, unit)
        for name, rows in shared.groupby("section", sort=False)
    }
