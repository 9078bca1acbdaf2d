"""Split a subgroup's mean difference among the items."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import csr_array

from scorelab.equity.analysis.clusters import independent_forms, unit_totals
from scorelab.equity.analysis.conversions import Conversions
from scorelab.equity.analysis.indices import score_frequencies
from scorelab.equity.columns import ITEM, KEY
from scorelab.equity.design.structure import EVERYONE, FormSample, Subgroup
from scorelab.psychometrics.irt.curves import Array
from scorelab.reporting import Column, Table

ITEM_EFFECTS = Table(
    "diagnosis_items",
    "What each item adds to a flagged subgroup's mean difference.",
    *(*KEY, Column("rank", "By the size of its effect, less two standard errors"), ITEM),
    Column("anchor", "Whether it links"),
    Column("dif_new", "The subgroup's advantage on it on the new form, in item points", "DIF, new"),
    Column("dif_reference", "The same on the reference forms", "DIF, reference"),
    Column("effect", "Its part of the mean difference, in score points", "Part of the mean"),
    Column("effect_se", "The standard error of that", "SE"),
    Column("share", "That part as a share of the mean difference", percent=True),
    Column("advantage", "The score points that it gives them on the new form, the link aside"),
)


def item_effects(conversions: Conversions, section: str, subgroup: Subgroup) -> list[tuple]:
    """Every item's DIF on each form, ranked by what it does to the subgroup's conversion.

    A point of advantage on the new form lowers the conversion by a point, and one on a reference
    form raises it. Through an anchor the same point counts the other way, multiplied by how much
    faster the test's score rises than the anchor's. So DIF that is equal on both forms cancels.
    """
    design, cells = conversions.design, conversions.cells(section, subgroup)
    samples, anchors = design.sections[section].samples, design.sections[section].anchors
    forms = [design.new_form, *(cell.form for cell in cells if cell.form not in design.banked)]
    found = {}
    for form in forms:
        *statistics, influence = _standardised_dif(samples[form], subgroup)
        found[form] = *statistics, *unit_totals(design, section, EVERYONE, {form: influence})
        del influence  # which is as large as the scores
    dif = pd.concat({form: parts[0] for form, parts in found.items()}, axis=1)
    slope = pd.concat({form: parts[1] for form, parts in found.items()}, axis=1)
    own = score_frequencies(design, section, subgroup).share
    in_score, in_link = (pd.DataFrame(0.0, dif.index, dif.columns) for _ in range(2))
    for cell in cells:
        linking = anchors[cell.form]
        scale_points = {
            design.new_form: own @ np.gradient(conversions.through(cell)),
            cell.form: -own @ conversions.scales[cell[:2]].slope(conversions.equivalents[cell]),
        }
        for form, worth in scale_points.items():
            if form in design.banked:
                continue
            scored = samples[form].items[samples[form].scored]
            in_score.loc[scored, form] += worth / len(cells)
            if len(linking):
                stretch = slope.loc[scored, form].sum() / slope.loc[linking, form].sum()
                in_link.loc[linking, form] += worth * stretch / len(cells)
    leverage = in_link - in_score
    mean_diff = own @ conversions.difference(section, subgroup)
    if not design.method.anchored:
        # Matching cannot see a gap that all of a form's items share, but equivalent groups can.
        even = slope * np.sign(leverage)
        dif += even * (mean_diff - (leverage * dif).sum().sum()) / (leverage * even).sum().sum()

    variance = pd.Series(0.0, dif.index)
    for together in independent_forms(design):
        if together := [form for form in together if form in found]:
            items = dif.index[dif[together].notna().any(axis=1)]
            units = np.unique(np.concatenate([found[form][2] for form in together]))
            summed = np.zeros((len(units), len(items)), np.float32)
            for form in together:
                its, (its_units, totals) = samples[form].items, found[form][2:]
                places = np.ix_(np.searchsorted(units, its_units), items.get_indexer(its))
                summed[places] += totals * leverage.loc[its, form].to_numpy(np.float32)
            variance[items] += np.einsum("ui,ui->i", summed, summed)
    table = pd.DataFrame(
        {
            "anchor": dif.index.isin([item for cell in cells for item in anchors[cell.form]]),
            "dif_new": dif[design.new_form] * design.points[section],
            "dif_reference": dif[forms[1:]].mean(axis=1).astype(float) * design.points[section],
            "effect": (leverage * dif).sum(axis=1),
            "effect_se": np.sqrt(variance),
        }
    )
    table["share"] = table["effect"] / mean_diff
    table["advantage"] = (in_score * dif).sum(axis=1)
    surely = table["effect"].abs() - 2 * table["effect_se"]
    ranked = table.loc[surely.sort_values(ascending=False, kind="stable").index]
    return [(rank, *row) for rank, row in enumerate(ranked.itertuples(), start=1)]


def _standardised_dif(
    sample: FormSample, subgroup: Subgroup
) -> tuple[pd.Series, pd.Series, NDArray[np.float32]]:
    """The subgroup's mean on each item, less that of everybody with the same total.

    Returns that, how fast each item rises with the total, and each person's influence. A biased
    item lowers its victims' totals, and so makes every other item look easy for them. That common
    shift is taken out, by giving the median item no DIF.
    """
    total, w = sample.total(sample.items), sample.sampling.w.astype(np.float32)
    inside = w * sample.members(subgroup)
    given = ~np.isnan(sample.scores)
    residual = np.nan_to_num(sample.scores.astype(np.float32), copy=False)

    def by_total(weights: Array, values: Array) -> Array:
        return csr_array((weights, (total, np.arange(len(total))))) @ values

    everybody, members = by_total(w, given).clip(1e-9), by_total(inside, given)
    means, takers = by_total(w, residual) / everybody, members.sum(axis=0).clip(1e-9)
    residual -= means[total]
    residual *= given
    dif = inside @ residual / takers
    np.subtract(residual, dif, out=residual, where=given & (inside > 0)[:, None])
    influence = (members / everybody / takers)[total]
    influence -= (inside > 0)[:, None] / takers
    influence *= residual
    influence *= -w[:, None]

    spread = np.arange(len(means))[:, None] - np.average(total, weights=inside)
    centred = means - (members * means).sum(axis=0) / takers
    slope = (members * spread * centred).sum(axis=0) / (members * spread**2).sum(axis=0).clip(1e-9)
    slope = slope.clip(1e-6).astype(float)
    dif = dif - slope * np.median(dif / slope)
    return pd.Series(dif, sample.items), pd.Series(slope, sample.items), influence
