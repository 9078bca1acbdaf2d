"""Rated tasks, and the sections that have too few of them for an item model."""

from typing import Any

import numpy as np
import pandas as pd

from scorelab.equity.methods import Method
from scorelab.equity.thresholds import FEW_TASKS
from scorelab.responses import Responses

LEAST_RATING = 3  # steps; an item that is worth fewer is taken to be marked objectively


def units(items: pd.DataFrame) -> pd.Series:
    """By item, what stands or falls as one: its passage or task, or else the item itself."""
    passage = items.get("passage", pd.Series(np.nan, items.index))
    return passage.astype(object).fillna(items.index.to_series()).astype(str)


def few_tasks(section: str, responses: Responses, settings: Any) -> bool:
    """Whether a section is equated from its total and anchor scores, whatever the others are.

    That is so when a few rated tasks carry most of its points. An item model would take what one
    task's criteria share for the ability, and another task's on another form. It is fitted all the
    same if the study file asks for it, and can mean no other section.
    """
    items = responses.items.loc[responses.forms[settings.new_form].scores.columns]
    rated = {name: _mostly_rated(rows) for name, rows in items.groupby("section")}
    keys = {"equating", "model", "linking"} if all(rated.values()) else {"equating"}
    asked = Method.of(settings).uses_items and bool(keys & settings.model_fields_set)
    if not rated[section] or asked or settings.score_columns or settings.bank is not None:
        return False
    own = responses.items.index[responses.items["section"] == section]
    blanks = (responses.forms[f].scores.filter(own).isna() for f in settings.used_forms())
    return all(blank.any(axis=1).equals(blank.all(axis=1)) for blank in blanks)  # whole totals


def _mostly_rated(items: pd.DataFrame) -> bool:
    rated = items[items["max_score"] >= LEAST_RATING]
    most = 2 * rated["max_score"].sum() > items["max_score"].sum()
    return bool(most) and units(rated).nunique() <= FEW_TASKS
