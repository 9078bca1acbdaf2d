"""Reference forms that have no responses, and whose items come from a bank."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from scorelab.data.locations import locate
from scorelab.equity.design.anchors import FEWEST_ANCHORS
from scorelab.equity.design.bank_file import bank_curves, read_bank
from scorelab.equity.design.bank_items import value
from scorelab.equity.design.structure import FormSample
from scorelab.equity.methods import Method
from scorelab.errors import InputError
from scorelab.names import fold, nearest, quote, some, suggest
from scorelab.psychometrics import irt
from scorelab.psychometrics.sampling import Sampling
from scorelab.responses import Responses


@dataclass(frozen=True, repr=False)
class BankedItems(irt.Calibration):
    """A calibration on nobody. An ability θ of `curves` is `origin` + `unit` · θ in the bank."""

    unit: float = 1.0
    origin: float = 0.0

    @classmethod
    def of(cls, names: pd.Index, curves: irt.Curves, *scale: float) -> "BankedItems":
        counts = curves.earnable.astype(np.int64)
        return cls(names, curves, irt.MODELS["2pl"], counts, np.zeros(0), 0, True, 0, *scale)

    @property
    def mean(self) -> float:
        return self.origin

    @property
    def sd(self) -> float:
        return self.unit


def banked_forms(settings: Any, responses: Responses) -> dict[str, pd.DataFrame]:
    """The bank's rows for each such form, by item as the responses spell it.

    They gain each item's `section` and `max_score`.
    """
    if settings.bank is None:
        return {}
    wanted = [form for form in settings.reference_forms if form not in responses.forms]
    if not wanted:
        raise InputError(
            "`bank` is not used, as every reference form has responses. Remove it, or them."
        )
    if responses.unit != 1:
        raise InputError("`bank` takes items scored in whole points. Double the scores.")
    options = settings.bank_scaling, settings.bank_sheet, settings.encoding, settings.bank_columns
    bank = read_bank(locate(settings, settings.bank), *options)
    bank = bank[~bank["item"].map(fold).isin([fold(item) for item in settings.exclude_items])]
    listed = list(bank["form"].unique())
    if listed == [""] and len(wanted) > 1:
        raise InputError(f"`bank` needs a `form` column, to tell {some(wanted)} apart.")
    forms, problems = {}, []
    for form in wanted:
        rows = bank[bank["form"].map(fold).isin([fold(form), ""])]
        if rows.empty:
            problems.append(
                f"Form {quote(form)} is in neither `responses` nor `bank`. {suggest(form, listed)}"
            )
        else:
            forms[form] = _items(rows, responses, settings.new_form, problems)
    sizes, used = bank["form"].value_counts(), set(map(fold, settings.used_forms()))
    problems += [
        f"`bank`: form {quote(form)} has too few items to be a form. {suggest(form, wanted)}"
        for form in sizes.index[sizes < FEWEST_ANCHORS]
        if fold(form) not in used and nearest(form, wanted)
    ]
    found = {fold(item) for item in (*bank["item"], *responses.items.index)}
    if lost := [item for item in responses.sections if fold(item) not in found]:
        problems.append(
            f"`items` lists {some(lost)}, which neither `responses` nor `bank` has. Correct the "
            "name, or remove it."
        )
    if problems:
        raise InputError(*problems[:5])
    return forms


def _items(rows: pd.DataFrame, responses: Responses, new: str, problems: list[str]) -> pd.DataFrame:
    known = responses.items
    spelling = {fold(item): item for item in known.index}
    rows = rows.set_axis(pd.Index([spelling.get(fold(i), i) for i in rows["item"]], name="item"))
    sections = {fold(name): name for name in known["section"]}
    declared = {fold(item): name for item, name in responses.sections.items()}
    declared |= {fold(item): name for item, name in known["section"].items()}
    only = next(iter(sections.values())) if len(sections) == 1 else ""
    section = [
        declared.get(fold(item)) or sections.get(fold(own)) or only or own
        for item, own in rows["section"].items()
    ]
    problems += [
        f"{row['place']}, item {quote(item)}: say which section it is in, in a `section` column."
        for (item, row), name in zip(rows.iterrows(), section, strict=True)
        if not name
    ]
    return rows.assign(section=section, max_score=_max_scores(rows, responses, new, problems))


def _max_scores(
    rows: pd.DataFrame, responses: Responses, new: str, problems: list[str]
) -> pd.Series:
    """What each item is worth. The bank may stop short of that only if nobody earned more."""
    banked = rows["curves"].map(lambda item: len(item.points) - 1)
    declared = {fold(item): points for item, points in responses.declared_points.items()}
    worth = responses.items["max_score"].reindex(rows.index).astype(float)
    worth = worth.fillna(rows["item"].map(fold).map(declared).astype(float)).fillna(banked)
    earned = responses.forms[new].scores.max().reindex(rows.index)
    vouched = earned.notna() | rows["numbers"].map(lambda row: value(row, "points") > 0)

    def named(wrong: pd.Series, way: str) -> str:
        first = wrong.idxmax()
        return (
            f"{some(list(rows.index[wrong]), 12)} too {way} a top score: {quote(first)} is worth "
            f"{worth[first]:g} but banked with {banked[first]} ({rows.at[first, 'place']})."
        )

    if (short := (earned > banked) | ((banked < worth) & ~vouched)).any():
        problems.append(
            f"`bank` gives {named(short, 'low')} "
            "If steps are missing, add them. If not, add a column `points` with what each item's "
            "highest banked score earns, such as 2 for an item scored 0 or 2."
        )
    if (beyond := banked > worth).any():
        problems.append(
            f"`bank` gives {named(beyond, 'high')} "
            "Leave blank the steps that an item does not have, or give its `max_score` in the "
            "items table."
        )
    return worth.astype(int)


def banked_method(settings: Any, banked: dict[str, pd.DataFrame], problems: list[str]) -> Method:
    """The study's method. Its model is the bank's own, unless the study file names one."""
    method = Method.of(settings)
    if not banked:
        return method
    model = bank_model(bank_curves(pd.concat(banked.values())))
    if "model" not in settings.model_fields_set:
        return replace(method, model=model)
    if model == "3pl" != method.model:
        problems.append(
            f"`bank` has guessing parameters, which 'model: {method.model}' cannot match. "
            "Remove `model`, or choose 3pl."
        )
    return method


def bank_model(curves: irt.Curves) -> str:
    """The model that these items were calibrated with."""
    if curves.guess.any():
        return "3pl"
    return "rasch" if np.allclose(curves.slope, curves.slope[0], atol=0) else "2pl"


def banked_sample(rows: pd.DataFrame, like: FormSample, unscored: set[str]) -> FormSample:
    """A section of a banked form: its items' curves, and nobody who took them."""
    curves, scored = bank_curves(rows), ~rows.index.isin(unscored)
    scores, top = np.zeros((0, len(rows)), np.uint8), int(rows["max_score"][scored].sum())
    nobody = like.rows[:0], like.background[:0], Sampling(0)
    return FormSample(rows.index, scores, scored, top, *nobody, BankedItems.of(rows.index, curves))
