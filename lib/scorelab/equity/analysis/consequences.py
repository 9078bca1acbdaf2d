"""What would change for test takers if their subgroup's conversion replaced the total group's."""

from itertools import product

import numpy as np
import pandas as pd

from scorelab.equity.analysis.conversions import Conversions
from scorelab.equity.design.scales import reportable
from scorelab.equity.design.structure import EVERYONE, KEYS, Subgroup
from scorelab.memo import remembered
from scorelab.psychometrics.irt.curves import Array


def score_changes(conversions: Conversions) -> pd.DataFrame:
    """The share of each subgroup whose rounded reported score would go up, down, or either."""
    rows = [
        (*keys, *np.array([own > total, own < total, own != total]) @ share)
        for keys, total, own, share in _reported_both_ways(conversions)
    ]
    return pd.DataFrame(rows, columns=[*KEYS, "n", "higher", "lower", "changed"])


def decision_changes(conversions: Conversions) -> pd.DataFrame:
    """The share of each subgroup that would cross a cut score; reaching the cut is a pass."""
    return pass_rates(conversions).drop(columns=["pass_rate", "pass_rate_own"])


def pass_rates(conversions: Conversions) -> pd.DataFrame:
    """Those shares, and the pass rates under the total group's conversion and the group's own."""
    rows = []
    for keys, total, own, share in _reported_both_ways(conversions):
        for cut in conversions.design.cut_scores.get(keys[0], ()):
            passed, passes = total >= cut - 1e-9, own >= cut - 1e-9
            events = passes & ~passed, passed & ~passes, passed != passes, passed, passes
            rows.append((*keys, cut, *np.array(events) @ share))
    shares = ["cut_score", "fail_to_pass", "pass_to_fail", "changed", "pass_rate", "pass_rate_own"]
    return pd.DataFrame(rows, columns=[*KEYS, "n", *shares]).astype(dict.fromkeys(shares, float))


@remembered
def _reported_both_ways(conversions: Conversions) -> list[tuple[tuple, Array, Array, Array]]:
    """People's reported scores by the total group's conversion and their own, and their weights."""
    design, results = conversions.design, []

    def reported(score: str, raw: Array, converted_by: Subgroup) -> Array:
        parts = []
        for name, points in zip(design.reported[score], raw, strict=True):
            section = design.sections[name]
            table = reportable(conversions.scale(name, converted_by), section.step, section.origin)
            parts.append(table[points])
        return np.sum(parts, axis=0).round(9)

    for score, subgroup in product(design.reported, design.subgroups):
        raw, people = design.raw_scores(score, subgroup)
        if conversions.covers(score, subgroup):
            both = reported(score, raw, EVERYONE), reported(score, raw, subgroup)
            results.append(((score, *subgroup, people.n), *both, people.w / people.n))
    return results
