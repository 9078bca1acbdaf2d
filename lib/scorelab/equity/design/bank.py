"""Reference forms that have no responses, and whose items come from a bank.

The bank is read again in every way that it could have been meant: a difficulty for an easiness,
slopes for difficulties, steps of the other sign, logits in another unit. If one of these fits the
anchors far better, the fault lies with the bank as a whole, and not with an anchor.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import permutations
from typing import Any

import numpy as np
import pandas as pd

from scorelab.data.settings import locate
from scorelab.equity.analysis.calibration import calibration
from scorelab.equity.design import bank_file
from scorelab.equity.design.bank_file import LOCATIONS, STEPS, bank_curves
from scorelab.equity.design.structure import FEWEST_ANCHORS, FormSample, Section
from scorelab.equity.settings import Method
from scorelab.errors import InputError
from scorelab.names import fold, nearest, quote, some, suggest
from scorelab.psychometrics import irt
from scorelab.psychometrics.sampling import Sampling
from scorelab.responses import Responses

EVIDENCE = 6.6  # twice the log likelihood ratio by which another reading must win: p < .01
NORMAL_OGIVE = 1.7  # the scaling constant D of programs that do not use 1
LARGEST_LOGIT = 30.0  # a point, within 1 SD of the average person; codes such as 99 are beyond it


class BankedItems(irt.Calibration):
    """A calibration on nobody. An ability θ of `curves` is `mean` + `sd` · θ in the bank."""

    mean: float = 0.0
    sd: float = 1.0


def banked_forms(settings: Any, responses: Responses) -> dict[str, pd.DataFrame]:
    """The bank's rows for each such form, by item as the responses spell it.

    They gain each item's `section` and `max_score`.
    """
    if settings.bank is None:
        return {}
    wanted = [form for form in settings.reference_forms if form not in responses.forms]
    if not wanted:
        raise InputError("Every reference form has responses. Remove them, or `bank`.")
    if responses.unit != 1:
        raise InputError("`bank` takes items scored in whole points. Double the scores.")
    options = settings.bank_scaling, settings.bank_sheet, settings.encoding, settings.bank_columns
    bank = bank_file.read_bank(locate(settings, settings.bank), *options)
    bank = bank[~bank["item"].map(fold).isin([fold(item) for item in settings.exclude_items])]
    listed = list(bank["form"].unique())
    if listed == [""] and len(wanted) > 1:
        raise InputError(f"`bank` needs a `form` column, to tell {some(wanted)} apart.")
    forms, used = {}, [fold(form) for form in settings.used_forms()]
    for form in wanted:
        if (rows := bank[bank["form"].map(fold).isin([fold(form), ""])]).empty:
            hint = suggest(form, listed)
            raise InputError(f"Form {quote(form)} is in neither `responses` nor `bank`. {hint}")
        forms[form] = _with_points(_in_sections(rows, responses), responses, settings.new_form)
    for form, size in bank["form"].value_counts().items():
        if size < FEWEST_ANCHORS and fold(form) not in used and nearest(form, wanted):
            hint = suggest(form, wanted)
            raise InputError(f"`bank`: form {quote(form)} has too few items to be a form. {hint}")
    found = {fold(item) for item in (*bank["item"], *responses.items.index)}
    if lost := [item for item in responses.sections if fold(item) not in found]:
        raise InputError(
            f"`items` lists {some(lost)}, which neither `responses` nor `bank` has. Correct the "
            "name, or remove it."
        )
    return forms


def _look_up(names: pd.Series, values: Mapping[str, Any]) -> pd.Series:
    """The value under each name, however it is spelt; NaN where there is none."""
    return names.map(fold).map({fold(name): value for name, value in values.items()}).astype(object)


def _in_sections(rows: pd.DataFrame, responses: Responses) -> pd.DataFrame:
    known = responses.items["section"]
    item = _look_up(rows["item"], {name: name for name in known.index}).fillna(rows["item"])
    own = _look_up(rows["section"], {name: name for name in known}).fillna(rows["section"])
    section = _look_up(item, responses.sections | known.to_dict())
    section = section.fillna(known.iloc[0] if known.nunique() == 1 else own)
    if len(lost := item[section == ""]):
        raise InputError(f"`bank`: add a `section` column, to say where {some(list(lost))} belong.")
    return rows.assign(section=section).set_axis(pd.Index(list(item), name="item"))


def _with_points(rows: pd.DataFrame, responses: Responses, new: str) -> pd.DataFrame:
    """The bank may stop short of what an item is worth only if nobody earned more."""
    banked = rows["curves"].map(lambda item: len(item.points) - 1)
    declared = responses.declared_points | responses.items["max_score"].to_dict()
    worth = _look_up(rows["item"], declared).astype(float).fillna(banked)
    earned = responses.forms[new].scores.max().reindex(rows.index)
    vouched = earned.notna() | rows["numbers"].map(lambda row: bank_file.value(row, "points") > 0)
    if (wrong := (earned > banked) | (banked > worth) | ((banked < worth) & ~vouched)).any():
        first = wrong.idxmax()
        raise InputError(
            f"`bank` gives {some(list(rows.index[wrong]), 12)} the wrong top score: {quote(first)} "
            f"is worth {worth[first]:g} but banked with {banked[first]} "
            f"({rows.at[first, 'place']}). Give an item one step for each point, and check its "
            "`max_score`. If a step earns more, add a column `points` with what the highest banked "
            "score earns, such as 2 for an item scored 0 or 2."
        )
    return rows.assign(max_score=worth.astype(int))


def banked_method(settings: Any, banked: dict[str, pd.DataFrame]) -> Method:
    """The study's method. Its model is the bank's own, unless the study file names one."""
    method = Method.of(settings)
    model = _model(bank_curves(pd.concat(banked)["curves"])) if banked else method.model
    if "model" not in settings.model_fields_set:
        return replace(method, model=model)
    if model == "3pl" != method.model:
        raise InputError(
            f"`bank` has guessing parameters, which 'model: {method.model}' cannot match. "
            "Remove `model`, or choose 3pl."
        )
    return method


def _model(curves: irt.Curves) -> str:
    """The model that these items were calibrated with."""
    if curves.guess.any():
        return "3pl"
    return "rasch" if np.allclose(curves.slope, curves.slope[0], atol=0) else "2pl"


def banked_sample(rows: pd.DataFrame, unscored: set[str]) -> FormSample:
    """A section of a banked form: its items' curves, and nobody who took them."""
    if rows.empty:
        raise InputError("`bank` lacks one of the new form's sections. Check its `section` column.")
    curves, scored = bank_curves(rows["curves"]), ~rows.index.isin(unscored)
    scores, top = np.zeros((0, len(rows)), np.uint8), int(rows["max_score"][scored].sum())
    counts = curves.earnable.astype(np.int64)
    fit = BankedItems(rows.index, curves, irt.MODELS["2pl"], counts, np.zeros(0), 0, True, 0)
    return FormSample(rows.index, scores, scored, top, np.arange(0), {}, Sampling(0), fit)


def with_bank_checked(
    section: Section, name: str, form: str, rows: pd.DataFrame, settings: Any
) -> Section:
    """The section with a banked form's items on the new form's scale, or a refusal.

    Nothing that follows then depends on the origin and unit that the bank happens to have.
    """
    sample, new_form, scaling = section.samples[form], settings.new_form, settings.bank_scaling
    assert isinstance(sample.banked, BankedItems)
    banked = sample.banked.curves
    fit = calibration(section, new_form, _model(banked))
    anchors = section.usable(new_form, form)
    if len(anchors) < FEWEST_ANCHORS:
        return section
    where = f"`bank`, form {form}, section {name}"
    ours = fit.curves.take(fit.names.get_indexer(anchors))
    theirs = banked.take(rows.index.get_indexer(anchors))
    misfit, link = _misfit(theirs, ours)
    readings = _other_columns(rows["numbers"], anchors, scaling)
    rivals = dict([*readings, *_other_units(theirs, ours, scaling)])
    misfits = {advice: _misfit(curves, ours)[0] for advice, curves in rivals.items()}
    # The anchors' scatter is unknown, so the evidence is in the ratio of the sums of squares.
    needed = max(1.5, np.exp(EVIDENCE / (len(anchors) - 1)))
    if misfit > needed * min(misfits.values()):
        best = min(misfits, key=misfits.__getitem__)
        raise InputError(f"{where}: the bank contradicts the data, on all anchors together. {best}")
    if (falling := int((banked.slope < 0).sum())) > len(rows) / 4:
        raise InputError(
            f"{where}: {falling} of the {len(rows)} slopes are negative. Check that slopes and "
            "difficulties have not changed places, and say which is which in `bank_columns`."
        )
    curves = banked.rescale(link.slope, link.intercept)
    logits = np.abs(curves.slope) * (1 + np.abs(curves.difficulty))
    if len(wild := rows.index[logits > LARGEST_LOGIT]):
        raise InputError(
            f"{where}: the parameters of {some(wild)} lie far outside the others' scale, as a code "
            f"for a missing value or a lost decimal point would ({rows.at[wild[0], 'place']}). "
            "Correct them."
        )
    unit = 1 / link.slope
    placed = replace(sample.banked, curves=curves, mean=-link.intercept * unit, sd=unit)
    return replace(section, samples=section.samples | {form: replace(sample, banked=placed)})


@np.errstate(all="ignore")
def _misfit(banked: irt.Curves, fitted: irt.Curves) -> tuple[float, irt.Link]:
    """The squared gaps between the two sets of curves, after the link that makes them least."""
    link = irt.link(banked, fitted, "haebara")
    gaps = link.residuals(link.slope, link.intercept, banked, fitted)
    return float(np.nan_to_num(gaps @ gaps, nan=np.inf)), link


def _other_columns(
    rows: pd.Series, anchors: pd.Index, scaling: float
) -> Iterator[tuple[str, irt.Curves]]:
    """The anchors as other `bank_columns` would give them, each with the advice to say so."""
    columns = sorted({column for row in rows for column in row}, key=lambda c: (c.score, c.name))
    roles = {column.role for column in columns}
    families = {
        "Its difficulties run opposite to the data's.": LOCATIONS,
        "Its steps seem to be of another kind, or to have the other sign.": STEPS,
    }
    changes = [
        (cause, {role: other})
        for cause, family in families.items()
        for role, other in permutations(reversed(family), 2)
    ]
    swapped = "Its slopes and difficulties seem to have changed places."
    for cause, change in changes + [(swapped, {"a": role, role: "a"}) for role in LOCATIONS]:
        if not change.keys() <= roles:
            continue
        named: dict[str, list[str]] = {}
        for column in columns:
            if column.role in change and column.score:
                named.setdefault(change[column.role], []).append(column.name)
        entries = ", ".join(f"{role}: {names}" for role, names in named.items())
        with suppress(InputError):
            recast = (bank_file.recast(row, change) for row in rows[anchors])
            items = [bank_file.item_curves(row, scaling) for row in recast]
            yield f"{cause} It fits with {{{entries}}} in `bank_columns`.", bank_curves(items)


def _other_units(
    banked: irt.Curves, fitted: irt.Curves, scaling: float
) -> Iterator[tuple[str, irt.Curves]]:
    """The anchors under the other constant D, and in the data's unit if that is far from both.

    A link takes up any factor in the slopes. But it moves an intercept only by a multiple of the
    item's slope, so what else the intercepts differ by is the unit.
    """
    ours, theirs = (items.slope * items.difficulty for items in (fitted, banked))
    estimate = np.linalg.lstsq(np.column_stack([theirs, banked.slope]), ours)[0][0]
    factors = [NORMAL_OGIVE, 1 / NORMAL_OGIVE]
    if estimate > 0 and abs(np.log(estimate)) > 1.5 * np.log(NORMAL_OGIVE):
        factors.append(estimate)
    for factor in factors:
        advice = (
            f"Its scaling constant looks wrong, and it fits with about `bank_scaling: "
            f"{factor * scaling:.2g}`. Give the D that the bank was made with or, for Rasch "
            "measures that are not in logits, the logits in one of their units."
        )
        yield advice, irt.Curves(banked.slope * factor, banked.intercept * factor, banked.guess)
