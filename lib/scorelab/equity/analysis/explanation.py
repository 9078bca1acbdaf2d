"""Is a difference the work of the subgroup's ability, under a model that does not fit?"""

import numpy as np

from scorelab.equity.analysis.fair_test import by_ability_alone
from scorelab.equity.analysis.indices import at_cut, curve, score_frequencies
from scorelab.equity.analysis.standard_errors import Errors
from scorelab.equity.design.structure import Subgroup
from scorelab.equity.thresholds import ABILITY_TAKES
from scorelab.psychometrics.inference import ALPHA, two_sided
from scorelab.psychometrics.irt.curves import Array


def rms_explained(
    errors: Errors, score: str, subgroup: Subgroup, other: tuple[Array, Array] | None = None
) -> bool:
    """Whether ability alone accounts for a subgroup's RESD.

    That is its difference from the total group, or some `other` curve with its covariance's factor.
    """
    conversions = errors.conversions
    found, factor = other or (curve(conversions, score, subgroup), errors.factor(score, subgroup))
    own = score_frequencies(conversions.design, score, subgroup)
    noise = own.noise(factor, conversions.design.seed, errors.df(score, subgroup))
    left = own.rms(found - by_ability_alone(conversions, score, subgroup))
    return _explained(errors, score, own.rms(found), left, noise.exceeds(left))


def cut_explained(errors: Errors, score: str, subgroup: Subgroup, cut: float) -> bool:
    """The same for its difference at a cut score."""
    conversions = errors.conversions
    weights = at_cut(conversions, score, subgroup, cut)[0]
    found = float(weights @ curve(conversions, score, subgroup))
    left = found - float(weights @ by_ability_alone(conversions, score, subgroup))
    se = float(np.linalg.norm(weights @ errors.factor(score, subgroup)))
    p = two_sided(left, se, errors.df(score, subgroup))
    return _explained(errors, score, abs(found), left * np.sign(found), p)


def _explained(errors: Errors, score: str, found: float, left: float, p: float) -> bool:
    """Ability takes a fair part of the difference, and what is `left` is small, or may be noise.

    To count as more than noise, it must pass a bar as high as the whole difference had to.
    """
    design = errors.design
    tests = len(design.subgroups) * (
        len(design.reported) + sum(map(len, design.cut_scores.values()))
    )
    small = left < min(design.dtm(score), found / 2)
    return bool(left < (1 - ABILITY_TAKES) * found and (small or p > ALPHA / tests))
