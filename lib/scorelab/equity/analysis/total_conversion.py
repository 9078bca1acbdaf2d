"""The total group's conversion: ready to deliver, and with and without drifted anchors."""

from dataclasses import replace

import numpy as np
import pandas as pd

from scorelab.equity.analysis.anchor_screening import COLUMNS
from scorelab.equity.analysis.conversions import Conversions, by_raw_score, convert
from scorelab.equity.analysis.indices import score_frequencies
from scorelab.equity.analysis.standard_errors import Errors
from scorelab.equity.analysis.ways import PARTS, Ways
from scorelab.equity.design.scales import reportable
from scorelab.equity.design.structure import EVERYONE, Design
from scorelab.memo import remembered
from scorelab.psychometrics.irt.curves import Array


def score_table(errors: Errors) -> pd.DataFrame:
    """Each raw score's unrounded and reported score, and the highest cut score that it `passes`.

    Scores stay within the scale's limits, and never fall as the raw score rises. `se` is the whole
    standard error. Its square is the sum of those of four parts: `se_people` from the sampling of
    test takers, `se_anchors` from the choice of anchors, `se_method` from the method, and
    `se_scale` from the reference forms' scale tables. A withheld section has no rows.
    """
    return _score_table(errors).copy()


@remembered
def _score_table(errors: Errors) -> pd.DataFrame:
    conversions, values = errors.conversions, {}
    design = conversions.design
    for name in (name for name in design.equated if not design.sections[name].withheld):
        section, scale = design.sections[name], conversions.within_limits(name, EVERYONE)
        reported = reportable(scale, section.step, section.origin).round(9)
        parts = Ways(conversions, name, errors).parts().values()
        cuts = design.cut_scores.get(name, ())
        passes = np.array([np.nan, *cuts])[np.searchsorted(cuts, reported + 1e-9)]
        values[name,] = scale, reported, np.linalg.norm([*parts], axis=0), passes, *parts
    return by_raw_score(design, ["section"], ["scale", "reported", "se", "passes", *PARTS], values)


def anchor_drift(design: Design) -> pd.DataFrame:
    """Every common item's drift, its `effect` on the mean converted score, and whether it links.

    The items of a passage or task are one `anchor`, and share its figures. Those that cannot link
    at all have none.
    """
    keys, tables = ["section", "reference_form", "item"], {}
    for name, section in design.sections.items():
        for form, table in section.drift.items():
            faulty = [item for _, item, _ in section.set_aside[form]]
            rows = table.reindex(
                list(dict.fromkeys([*table.index, *section.anchors[form], *faulty]))
            )
            used = rows.index.isin(section.anchors[form]) & section.equated
            tables[name, form] = rows.assign(drifted=rows["drifted"].eq(True), used=used)
    if not tables:
        empty = pd.DataFrame(columns=[*keys, *COLUMNS, "anchor", "effect", "used"])
        return empty.astype({"drifted": bool, "used": bool})
    return pd.concat(tables, names=keys).reset_index()


def screening_effect(conversions: Conversions) -> pd.DataFrame:
    """Where an anchor drifted: the conversion as used, through all anchors, and through the sound.

    `share` is the share of the new form's people at each raw score.
    """
    design, values = conversions.design, {}
    for name in design.equated:
        drift = design.sections[name].drift
        if not any(table["drifted"].any() for table in drift.values()):
            continue
        every = {form: table.index for form, table in drift.items()}
        sound = {form: table.index[~table["drifted"]] for form, table in drift.items()}
        scales = (_through(design, name, anchors) for anchors in (every, sound))
        share = score_frequencies(design, name, EVERYONE).share
        values[name,] = conversions.scale(name, EVERYONE), *scales, share
    return by_raw_score(design, ["section"], ["scale", "scale_all", "scale_sound", "share"], values)


def _through(design: Design, name: str, anchors: dict[str, pd.Index]) -> Array:
    section = replace(design.sections[name], anchors=design.sections[name].anchors | anchors)
    return convert(replace(design, sections={name: section}, subgroups=())).scale(name, EVERYONE)
