"""The test that a simulation gives: an invented one, or that of a finished study."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from scorelab.equity.design.bank_file import bank_curves, read_bank
from scorelab.equity.design.scales import Scale
from scorelab.errors import InputError
from scorelab.names import match, quote, suggest
from scorelab.psychometrics import irt
from scorelab.psychometrics.irt.curves import Array
from scorelab.responses import TOTAL

NEW = "new"
TABLES = ("design", "item_parameters", "calibrations", "links", "conversions_by_link", "anchors")


@dataclass(frozen=True)
class ItemPool:
    """True item curves, and each form's items as positions among them. The new form comes first.

    The rest is by reference form, except `abilities`, which has each form's mean and SD where they
    are not 0 and 1. Without `scales`, scores are raw points.
    """

    curves: irt.Curves
    forms: dict[str, Array]
    anchors: dict[str, Array]
    abilities: dict[str, tuple[float, float]]
    scales: dict[str, Scale] = field(default_factory=dict)
    dtm: float = 0.5


def invented(
    items: int, references: int, slope_spread: float, partial_credit: float, seed: int
) -> ItemPool:
    """Log-normal slopes of median 1.1 and N(0, 0.8²) difficulties; a quarter link to each form."""
    rng, size, linking = np.random.default_rng(seed), (references + 1) * items, items // 4
    slope, difficulty = 1.1 * rng.lognormal(0, slope_spread, size), rng.normal(0, 0.8, size)
    curves = irt.Curves.dichotomous(slope, difficulty)
    if (graded := rng.random(size) < partial_credit).any():
        one = curves.intercept[:, 1]
        steps = [0 * one, one + 0.5 * graded, np.where(graded, 2 * one, -np.inf)]
        curves = irt.Curves(slope, np.column_stack(steps), curves.guess)
    anchors = {f"old {k + 1}": k * linking + np.arange(linking) for k in range(references)}
    forms = {
        form: np.append(common, k * items + np.arange(linking, items))
        for k, (form, common) in enumerate(anchors.items(), start=1)
    }
    return ItemPool(curves, {NEW: np.arange(items)} | forms, anchors, {NEW: (0.1, 1.0)})


def of_study(tables: Mapping[str, pd.DataFrame], section: str | None) -> tuple[str, ItemPool]:
    """A section of a finished study, by default its first, with the fits taken as the truth.

    A common item keeps its curve on the new form, so the test is fair.
    """
    fitted = tables["links"]["section"].unique()
    if not len(fitted):
        raise InputError(
            "`test`: that study has no item parameters and links to simulate from. Run it with "
            "'equating: true_score', on data that pass its checks."
        )
    if (name := match(section, fitted) if section else fitted[0]) is None:
        raise InputError(
            f"`section`: there is none called {quote(section)}. {suggest(str(section), fitted)}"
        )
    own = {key: _total_group(table, name) for key, table in tables.items()}
    design, sd = own["design"].set_index("form"), own["calibrations"].set_index("form")["sd"]
    new, bank = design.index[0], read_bank(own["item_parameters"])
    labels, rows = own["item_parameters"]["form"].to_numpy(), {}
    links = own["links"].set_index("reference_form")
    constants = {new: (1.0, 0.0)} | {f: (row.slope, row.intercept) for f, row in links.iterrows()}
    for form, (slope, shift) in constants.items():  # onto the new form's scale
        rows[form] = part = bank[labels == form]
        curves = bank_curves(part["curves"]).rescale(1 / slope, -shift / slope)
        rows[form] = part.assign(curves=[curves.take([i]) for i in range(len(part))])
    items = pd.concat(rows.values()).drop_duplicates("item")
    names = pd.Index(items["item"])
    called = {form: f"old {k}" if k else NEW for k, form in enumerate(constants)}
    forms = {called[form]: names.get_indexer(part["item"]) for form, part in rows.items()}
    anchors, scales = {}, {}
    for form, table in own["conversions_by_link"].groupby("reference_form", sort=False):
        unused = own["anchors"].query("reference_form == @form and not used")["item"]
        common = np.intersect1d(forms[NEW], forms[called[form]])
        anchors[called[form]] = common[~names[common].isin(unused)]
        point = table["raw"].iloc[1]
        raw = np.arange(design.at[form, "top_score"] / point + 1)
        scales[called[form]] = Scale(
            raw, np.interp(raw * point, table["equivalent"], table["scale"])
        )
    abilities = {called[f]: (-b / a, sd.get(f, sd[new]) / a) for f, (a, b) in constants.items()}
    return name, ItemPool(
        bank_curves(items["curves"]), forms, anchors, abilities, scales, design.at[new, "dtm"]
    )


def _total_group(table: pd.DataFrame, section: str) -> pd.DataFrame:
    return table[(table["section"] == section) & (table.get("variable", TOTAL) == TOTAL)]
