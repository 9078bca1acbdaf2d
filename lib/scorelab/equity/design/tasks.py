"""Rated tasks, and the sections that have too few of them for an item model."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from scorelab.equity.design.structure import MOST_ITEMS, Design, FormSample, Section
from scorelab.equity.methods import Method
from scorelab.equity.thresholds import FEW_TASKS
from scorelab.psychometrics.irt.sample import MAX_POINTS
from scorelab.responses import Responses

LEAST_RATING = 3  # points, in as many steps; an item worth fewer is taken as objective
TASK_SCORES = 15  # steps into which a long task is divided, for screening


def units(items: pd.DataFrame) -> pd.Series:
    """By item, what stands or falls as one: its passage or task, or else the item itself."""
    passage = items.get("passage", pd.Series(np.nan, items.index))
    return passage.astype(object).fillna(items.index.to_series()).astype(str)


def rated(responses: Responses) -> pd.Series:
    """By item, whether it is taken to be marked by raters."""
    return responses.items["max_score"] * min(responses.unit, 1) >= LEAST_RATING - 1e-6


def few_tasks(section: str, responses: Responses, settings: Any) -> bool:
    """Whether a section is equated from its total and anchor scores, whatever the others are.

    That is so when a few rated tasks carry most of its points. An item model would take what one
    task's criteria share for the ability, and another task's on another form. It is fitted all the
    same if the study file asks for it, and can mean no other section.
    """
    items = responses.items.assign(rated=rated(responses))
    items = items.loc[responses.forms[settings.new_form].scores.columns]
    few = {name: _mostly_rated(rows) for name, rows in items.groupby("section")}
    keys = {"equating", "model", "linking"} if all(few.values()) else {"equating"}
    asked = Method.of(settings).uses_items and bool(keys & settings.model_fields_set)
    if not few[section] or asked or settings.score_columns or settings.bank is not None:
        return False
    own = responses.items.index[responses.items["section"] == section]
    blanks = (responses.forms[f].scores.filter(own).isna() for f in settings.used_forms())
    return all(blank.any(axis=1).equals(blank.all(axis=1)) for blank in blanks)  # whole totals


def _mostly_rated(items: pd.DataFrame) -> bool:
    tasks = items[items["rated"]]
    most = 2 * tasks["max_score"].sum() > items["max_score"].sum()
    return bool(most) and units(tasks).nunique() <= FEW_TASKS


@dataclass(frozen=True)
class Tasks:
    """A section as an item model can take it, with each rated task's criteria summed to one item.

    `items` has each such item's `passage`, whether it is `rated`, and the `width` of one of its
    scores in the section's own steps. `owner` maps the section's own items to these.
    """

    name: str
    section: Section
    items: pd.DataFrame
    owner: pd.Series

    @classmethod
    def of(cls, design: Design, name: str) -> "Tasks | None":
        """None for a file of totals, or a section that is too long for an item model."""
        section = design.sections[name]
        longest = max(len(sample.items) for sample in section.samples.values())
        if not design.has_items or longest > MOST_ITEMS:
            return None
        known = design.responses.items.assign(rated=rated(design.responses))
        items = known[known["section"] == name]
        is_task = items["rated"].groupby(units(items)).transform("all")
        owner = units(items).where(is_task, items.index.to_series())
        # A task that is an anchor only in part is taken as its items.
        for anchors in section.anchors.values():
            whole = pd.Series(items.index.isin(anchors), items.index).groupby(owner)
            owner = owner.where(whole.transform("nunique") == 1, items.index.to_series())
        top = items["max_score"].groupby(owner, sort=False).sum()
        if design.banked or (len(top) == len(items) and top.max() <= MAX_POINTS):
            return cls(name, section, items.assign(width=1), items.index.to_series())
        width = np.ceil(top / TASK_SCORES)
        table = items.assign(passage=units(items)).groupby(owner)[["passage", "rated"]].first()
        samples = {form: _summed(sample, owner, width) for form, sample in section.samples.items()}
        anchors = {form: pd.Index(owner[its].unique()) for form, its in section.anchors.items()}
        table = table.assign(width=width)
        return cls(name, replace(section, samples=samples, anchors=anchors), table, owner)

    def by_item(self, table: pd.DataFrame) -> pd.DataFrame:
        """A table of these items, with a row for each of the section's own."""
        owner = self.owner[self.owner.isin(table.index)]
        return table.loc[owner].set_axis(owner.index.rename("item"))


def _summed(sample: FormSample, owner: pd.Series, width: pd.Series) -> FormSample:
    task, names = pd.factorize(owner[sample.items])
    sums = [sample.scores[:, task == k].sum(axis=1, dtype=np.float32) for k in range(len(names))]
    scores = (np.column_stack(sums) // width[names].to_numpy()).astype(np.float32)
    scored = np.bincount(task, sample.scored) > 0
    return replace(sample, items=names, scores=scores, scored=scored)
