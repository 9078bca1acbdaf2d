"""The test of a finished score equity study, with its fits taken as the truth."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

from scorelab.equity.design.bank_file import bank_curves, read_bank
from scorelab.equity.design.scales import Scale
from scorelab.equity.power.scenarios import NEW, ItemPool
from scorelab.equity.settings import CHOICES, Method
from scorelab.errors import InputError
from scorelab.names import match, quote, suggest
from scorelab.reporting import read_table
from scorelab.responses import TOTAL

TABLES = ["design", "item_parameters", "calibrations", "links", "conversions_by_link", "indices"]


def read_study(folder: Path, section: str | None) -> tuple[ItemPool, Method, pd.DataFrame]:
    """A section's test and method, and its subgroups' indices. By default it is the first."""
    try:
        keys = json.loads((folder / "run.json").read_bytes())["parameters"]
        method = Method(**{key: keys[key] for key in CHOICES})
        screened = ["anchors"] if (folder / "tables" / "anchors.csv").exists() else []
        tables = {name: read_table(folder, name) for name in TABLES + screened}
    except (OSError, ValueError, KeyError):
        raise InputError(
            f"`test`: {quote(folder.name)} is not the whole output folder of a study that equated "
            "forms. Name the folder that holds its run.json and tables."
        ) from None
    if not len(fitted := tables["links"]["section"].unique()):
        raise InputError(
            "`test`: that study has no item parameters and links to simulate from. Run it with "
            "'equating: true_score', on data that pass its checks."
        )
    if (name := match(section, fitted) if section else fitted[0]) is None:
        raise InputError(
            f"`section`: there is none called {quote(section)}. {suggest(str(section), fitted)}"
        )
    total = {
        key: rows[(rows["section"] == name) & (rows.get("variable", TOTAL) == TOTAL)]
        for key, rows in tables.items()
    }
    judged = tables["indices"].query("section == @name and obstacle.isna()")
    return _pool(total), method, judged.assign(share=judged["n"] / total["design"]["n"].iloc[0])


def _pool(total: dict[str, pd.DataFrame]) -> ItemPool:
    """From the total group's rows. A common item keeps its new-form curve, so the test is fair."""
    design, sd = total["design"].set_index("form"), total["calibrations"].set_index("form")["sd"]
    new, bank, rows = design.index[0], read_bank(total["item_parameters"]), {}
    constants = {new: (1.0, 0.0)}
    constants |= {r.reference_form: (r.slope, r.intercept) for r in total["links"].itertuples()}
    called = {form: f"old {k}" if k else NEW for k, form in enumerate(constants)}
    for form, (slope, shift) in constants.items():  # onto the new form's scale
        part = bank[total["item_parameters"]["form"].to_numpy() == form]
        curves = bank_curves(part["curves"]).rescale(1 / slope, -shift / slope)
        rows[called[form]] = part.assign(curves=[curves.take([i]) for i in range(len(part))])
    items = pd.concat(rows.values()).drop_duplicates("item")
    names, anchors, scales = pd.Index(items["item"]), {}, {}
    forms = {form: names.get_indexer(part["item"]) for form, part in rows.items()}
    for form, table in total["conversions_by_link"].groupby("reference_form", sort=False):
        common = np.intersect1d(forms[NEW], forms[called[form]])
        if "anchors" in total:
            unused = total["anchors"].query("reference_form == @form and not used")["item"]
            common = common[~names[common].isin(unused)]
        point = table["raw"].iloc[1]
        raw = np.arange(design.at[form, "top_score"] / point + 1)
        scale = np.interp(raw * point, table["equivalent"], table["scale"])
        anchors[called[form]], scales[called[form]] = common, Scale(raw, scale)
    abilities = {called[f]: (-b / a, sd.get(f, sd[new]) / a) for f, (a, b) in constants.items()}
    curves = bank_curves(items["curves"])
    return ItemPool(curves, forms, anchors, abilities, scales, design.at[new, "dtm"])
