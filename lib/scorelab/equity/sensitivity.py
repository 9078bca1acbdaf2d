"""Would the result be the same under another method, or from a subgroup's ability alone?"""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd

from scorelab import irt
from scorelab.equity.conversions import Conversions, equate_groups
from scorelab.equity.design import EVERYONE, Design, Sitting, Subgroup
from scorelab.equity.diagnosis import KEYS, Flag
from scorelab.equity.fitting import calibrate_groups
from scorelab.equity.indices import weights
from scorelab.equity.links import link_groups
from scorelab.equity.noise import ALPHA, Noise
from scorelab.equity.uncertainty import Errors, sampling_errors
from scorelab.equity.verdicts import verdicts
from scorelab.irt.curves import Array
from scorelab.irt.likelihood import integration_grid, normalise
from scorelab.irt.sample import MAX_POINTS
from scorelab.methods import CHOICES, Method

SIMULATED_PEOPLE = 50_000  # a form


def convert(design: Design) -> Conversions:
    """Calibrate, link and equate in one call, for studies that are repeated many times."""
    return equate_groups(design, link_groups(design, calibrate_groups(design)))


def other_methods(design: Design, own: pd.DataFrame) -> pd.DataFrame:
    """The verdicts `own`, then those of each method that differs from the study's in one key."""
    sittings = [s for section in design.sections.values() for s in section.sittings.values()]
    whole_totals = all(sitting.scores.dtype.kind != "f" for sitting in sittings)
    tables = {"as chosen": own}
    for key in "model", "linking", "equating":
        for value in CHOICES[key]:
            method = replace(design.method, **{key: value})
            if key == "equating" and not method.uses_items:
                method = Method(equating=value, design=method.design)
            possible = _fits_items(design) if method.uses_items else whole_totals
            if possible and method != design.method and not method.problems():
                errors = sampling_errors(convert(replace(design, method=method)))
                tables[f"{key}: {value}"] = verdicts(errors)
    columns = ["method", *KEYS, "resd", "mean_diff", "p_adjusted", "verdict"]
    return pd.concat(tables, names=["method"]).reset_index()[columns]


def ability_alone(errors: Errors, flags: list[Flag]) -> pd.DataFrame:
    """The difference that each flagged subgroup would show on a perfectly fair 3PL test.

    The 3PL is fitted to the total group. A large sample with the total group's abilities and one
    with the subgroup's then answer those same items, and the study's own method equates both.
    The flag is `explained` if that leaves under half of the RESD, or no more than noise.
    """
    conversions = errors.conversions
    design = conversions.design

    @cache
    def fitted(section: str, form: str) -> irt.Curves:
        sitting = design.sections[section].sittings[form]
        return irt.calibrate(pd.DataFrame(sitting.scores, copy=False), "3pl").curves

    @cache
    def fair(section: str, subgroup: Subgroup) -> Conversions:
        sittings = {}
        for place, (form, sitting) in enumerate(design.sections[section].sittings.items()):
            rng, curves = np.random.default_rng([design.seed, place]), fitted(section, form)
            mean, sd = _ability(curves, sitting, subgroup)
            scores = curves.draw(rng.normal(mean, sd, SIMULATED_PEOPLE), rng).astype(np.uint8)
            sittings[form] = replace(sitting, scores=scores, rows=np.arange(len(scores)))
        sections = {section: replace(design.sections[section], sittings=sittings)}
        sizes = dict.fromkeys(design.forms, SIMULATED_PEOPLE)
        return convert(replace(design, sections=sections, subgroups=(), sizes=sizes))

    rows = []
    for section, subgroup in flags if _fits_items(design) else []:
        cells = [cell._replace(subgroup=EVERYONE) for cell in conversions.cells(section, subgroup)]
        ours, total = (
            [conversions.scales[cell[:2]](fair(section, g).equivalents[cell]) for cell in cells]
            for g in (subgroup, EVERYONE)
        )
        expected, found = (
            np.subtract(ours, total).mean(axis=0),
            conversions.difference(section, subgroup),
        )
        own, factor = weights(design, section, subgroup), errors.factor(section, subgroup)
        noise, left = (
            Noise.of(factor.T @ own.joint @ factor, design.seed),
            own.rms(found - expected),
        )
        explained = left < own.rms(found) / 2 or (
            left < own.rms(found) and noise.exceeds(left) > ALPHA
        )
        sitting = design.sections[section].sittings[design.new_form]
        ability = _ability(fitted(section, design.new_form), sitting, subgroup)[0]
        sizes = own.rms(found), own.rms(expected), own.share @ expected, left
        rows.append((section, *subgroup, ability, *sizes, explained))
    values = ["ability", "resd", "resd_ability", "mean_diff_ability", "resd_remaining", "explained"]
    return pd.DataFrame(rows, columns=[*KEYS, *values])


def _fits_items(design: Design) -> bool:
    return design.has_items and design.max_scores.max() <= MAX_POINTS


def _ability(curves: irt.Curves, sitting: Sitting, subgroup: Subgroup) -> tuple[float, float]:
    """The mean and SD of a subgroup's ability by EM, with the items held fixed."""
    mean, sd, scores = 0.0, 1.0, sitting.scores_of(subgroup)
    if subgroup == EVERYONE or len(scores) < 2:
        return mean, sd
    theta: Array = integration_grid(curves)[0]
    likelihood = irt.log_likelihood(curves, scores.astype(np.float32), theta)
    for _ in range(20):
        share = normalise(likelihood - ((theta - mean) / sd) ** 2 / 2).mean(axis=0)
        mean, sd = share @ theta, np.sqrt(share @ theta**2 - (share @ theta) ** 2)
    return mean, sd
