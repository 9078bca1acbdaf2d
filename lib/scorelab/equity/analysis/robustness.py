"""Do the verdicts survive a change of method?"""

from dataclasses import replace

import pandas as pd

from scorelab.equity.analysis.conversions import convert
from scorelab.equity.analysis.standard_errors import sampling_errors
from scorelab.equity.analysis.verdicts import cut_verdicts, verdicts
from scorelab.equity.design.structure import KEYS, Design
from scorelab.equity.methods import CHOICES, Method


def other_methods(
    design: Design, own: pd.DataFrame, cuts: pd.DataFrame | None = None
) -> pd.DataFrame:
    """The verdicts `own`, then those of each method that differs from the study's in one key.

    With the study's own `cuts`, each method also has a row for each `cut_score`.
    """

    def stacked(overall: pd.DataFrame, at_cuts: pd.DataFrame | None) -> pd.DataFrame:
        return overall if cuts is None else pd.concat([overall, at_cuts])

    samples = [s for section in design.sections.values() for s in section.samples.values()]
    whole_totals = all(sample.scores.dtype.kind != "f" for sample in samples)
    suited = [name for name, section in design.sections.items() if not section.few_tasks]
    modelled = bool(suited) and all(map(design.fits_items, suited))
    tables = {"as chosen": stacked(own, cuts)}
    for key in "model", "linking", "equating":
        for value in CHOICES[key]:
            method = replace(design.method, **{key: value})
            if key == "equating" and not method.uses_items:
                method = Method(equating=value, design=method.design)
            possible = modelled if method.uses_items else whole_totals
            possible &= not design.banked or (method.uses_items and key != "model")
            if possible and method != design.method and not method.problems():
                errors = sampling_errors(convert(replace(design, method=method)))
                tables[f"{key}: {value}"] = stacked(verdicts(errors), cut_verdicts(errors))
    columns = ["method", *KEYS, "resd", "mean_diff", "p_adjusted", "verdict", "obstacle"]
    columns += [] if cuts is None else ["cut_score", "difference"]
    return pd.concat(tables, names=["method"]).reset_index()[columns]
