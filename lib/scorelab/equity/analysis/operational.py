"""Each population's own conversion, against the one that candidates were really given."""

from itertools import product

import numpy as np
import pandas as pd

from scorelab.equity.analysis.bands import scale_factor
from scorelab.equity.analysis.conversions import by_raw_score
from scorelab.equity.analysis.explanation import rms_explained
from scorelab.equity.analysis.indices import score_frequencies
from scorelab.equity.analysis.standard_errors import Errors
from scorelab.equity.analysis.verdicts import judge, obstacle
from scorelab.equity.design.scales import reportable
from scorelab.equity.design.structure import EVERYONE, KEYS, Design, Subgroup
from scorelab.psychometrics.inference import holm
from scorelab.psychometrics.irt.curves import Array

FIGURES = ["resd", "resd_low", "resd_high", "mean_diff", "mean_diff_se", "p"]
SHARES = ["changed", "decisions_changed"]


def operational_curves(errors: Errors) -> pd.DataFrame:
    """At each raw score: the `operational` score, and a population's own conversion less it.

    The difference is taken from a smooth table that rounds to the operational one.
    """
    design, values = errors.conversions.design, {}
    for section, subgroup in errors.conversions.curves() if _audited(design) else []:
        given = design.sections[section].operational[0]
        se = np.linalg.norm(scale_factor(errors, section, subgroup), axis=1)
        values[section, *subgroup] = given, _difference(errors, section, subgroup), se
    return by_raw_score(design, KEYS, ["operational", "difference", "se"], values)


def operational_verdicts(errors: Errors) -> pd.DataFrame:
    """The rule of `verdicts`, for the total group and each subgroup against the operational table.

    `changed` is the share whose reported score would differ, and `decisions_changed` the share who
    would fall on the other side of any cut score.
    """
    design, rows = errors.conversions.design, []
    for score, subgroup in product(design.reported, design.populations) if _audited(design) else []:
        figures: list = [np.nan] * len(FIGURES + SHARES)
        if errors.conversions.covers(score, subgroup):
            own, d = (
                score_frequencies(design, score, subgroup),
                _difference(errors, score, subgroup),
            )
            factor = scale_factor(errors, score, subgroup)
            noise, resd = own.noise(factor, design.seed, errors.df(score, subgroup)), own.rms(d)
            figures = [resd, noise.lower(resd), noise.upper(resd), own.share @ d]
            figures += [np.linalg.norm(own.share @ factor), noise.exceeds(resd)]
            figures += _changes(errors, score, subgroup)
        why = obstacle(errors, score, subgroup)
        rows.append(
            (score, *subgroup, design.size(score, subgroup), design.dtm(score), *figures, why)
        )
    kinds = {"n": "int"} | dict.fromkeys(["dtm", *FIGURES, *SHARES], "float") | {"obstacle": "str"}
    table = pd.DataFrame(rows, columns=[*KEYS, *kinds]).astype(kinds)
    table["p_adjusted"] = holm(table["p"])

    def explained(score: str, subgroup: Subgroup, _: object) -> bool:
        ours = _difference(errors, score, subgroup), scale_factor(errors, score, subgroup)
        return subgroup != EVERYONE and rms_explained(errors, score, subgroup, ours)

    judge(errors, table, table["resd"], table["resd_high"], explained)
    return table


def _audited(design: Design) -> bool:
    return all(section.operational for section in design.sections.values())


def _difference(errors: Errors, score: str, subgroup: Subgroup) -> Array:
    design = errors.conversions.design
    return np.concatenate(
        [
            errors.conversions.within_limits(name, subgroup) - design.sections[name].operational[1]
            for name in design.reported[score]
        ]
    )


def _changes(errors: Errors, score: str, subgroup: Subgroup) -> list[float]:
    design = errors.conversions.design
    raw, people = design.raw_scores(score, subgroup)
    both = np.zeros((2, people.n))
    for name, points in zip(design.reported[score], raw, strict=True):
        section = design.sections[name]
        tables = section.operational[0], errors.conversions.within_limits(name, subgroup)
        both += reportable(np.array(tables), section.step, section.origin)[:, points]
    cuts = design.cut_scores.get(score, ())
    given, own = np.searchsorted(cuts, both + 1e-9)
    moved = np.average(given != own, weights=people.w) if cuts else np.nan
    return [np.average(~np.isclose(*both), weights=people.w), moved]
