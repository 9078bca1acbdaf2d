"""Does the bank describe the anchors as the new form's people answered them?

The bank is read again in every way that it could have been meant: a difficulty for an easiness,
slopes for difficulties, steps of the other sign, logits in another unit. If one of these fits the
anchors far better, the fault lies with the bank as a whole, and not with an anchor.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from scorelab.equity.analysis.calibration import calibration, constant_items
from scorelab.equity.design.anchors import FEWEST_ANCHORS
from scorelab.equity.design.bank import BankedItems, bank_model
from scorelab.equity.design.bank_items import LOCATIONS, STEPS, item_curves, recast, stacked
from scorelab.equity.design.structure import Section
from scorelab.errors import InputError
from scorelab.names import some
from scorelab.psychometrics import irt

EVIDENCE = 6.6  # twice the log likelihood ratio by which another reading must win: p < .01
NORMAL_OGIVE = 1.7  # the scaling constant D of programs that do not use 1
LARGEST_LOGIT = 30.0  # a point, within 1 SD of the average person; codes such as 99 are beyond it


def with_bank_checked(
    section: Section, name: str, new_form: str, form: str, rows: pd.DataFrame, scaling: float
) -> Section:
    """The section with a banked form's items on the new form's scale, or a refusal.

    Nothing that follows then depends on the origin and unit that the bank happens to have.
    """
    sample = section.samples[form]
    assert sample.banked
    rows, banked = rows.loc[sample.items], sample.banked.curves
    fit = calibration(section, new_form, bank_model(banked))
    anchors = section.anchors[form].drop(constant_items(fit), errors="ignore")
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
    placed = BankedItems.of(rows.index, curves, 1 / link.slope, -link.intercept / link.slope)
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
    changes = [
        {role: other}
        for family in (LOCATIONS, STEPS)
        for role in family
        for other in reversed(family)
        if role in roles and other != role
    ]
    changes += [{"a": role, role: "a"} for role in LOCATIONS if {"a", role} <= roles]
    for change in changes:
        named: dict[str, list[str]] = {}
        for column in columns:
            if column.role in change and column.score:
                named.setdefault(change[column.role], []).append(column.name)
        entries = ", ".join(
            f"{role}: {names if role in STEPS else repr(names[0])}" for role, names in named.items()
        )
        with suppress(InputError):
            curves = stacked([item_curves(recast(row, change), scaling) for row in rows[anchors]])
            yield f"{_cause(change)} It fits with {{{entries}}} in `bank_columns`.", curves


def _cause(change: Mapping[str, str]) -> str:
    if "a" in change:
        return "Its slopes and difficulties seem to have changed places."
    if change.keys() & STEPS.keys():
        return "Its steps seem to be of another kind, or to have the other sign."
    return "Its difficulties run opposite to the data's."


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
