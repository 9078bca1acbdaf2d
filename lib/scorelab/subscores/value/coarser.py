"""A coarser split, for parts that are too short, or too much alike, to be reported one by one."""

import numpy as np
import pandas as pd

from scorelab.subscores.settings import Demands
from scorelab.subscores.structure.clusters import Partition
from scorelab.subscores.value.person_value import error_variances, prmse
from scorelab.subscores.value.splits import MERGED, SplitFit
from scorelab.subscores.value.verdicts import LEAST_GAIN, SAME_SKILL, long_enough

RELATED = 0.6  # the least correlation at which two parts may share a score
MOST_NAMED = 3


def coarser_split(
    fitted: SplitFit, for_people: pd.DataFrame, usable: np.ndarray, demands: Demands
) -> Partition | None:
    """Join a failing part to the one that it correlates with most, until none fails.

    Only the parts marked `usable` are joined. The step that promises most is returned, or None if
    no step promises more than the parts as they are.
    """
    fit, count = fitted.fit, len(fitted.names)
    share = fit.took[:count] @ fit.sampling.w / fit.sampling.n
    precision = share / np.diag(error_variances(fit))[:count]
    lengths = for_people[["items_taken", "points"]].to_numpy().T * share
    true = fitted.to_frame().to_numpy()
    pieces, best, most = [[k] for k in range(count)], None, -1.0
    while True:
        member = np.array([np.bincount(piece, minlength=count) for piece in pieces])
        weights, takers = member * precision, (member * share).max(axis=1)
        covariance = weights @ true @ weights.T
        variance = np.diag(covariance)
        correlation = covariance / np.sqrt(np.outer(variance, variance))
        error = np.tile(weights.sum(axis=1) * takers / variance, (1, len(pieces), 1))
        _, total, augmented = prmse(correlation[None], error, 0 * correlation)[:, 0]
        items, points = lengths @ member.T / takers
        free = member @ usable > 0
        others = np.where(np.outer(free, free) & ~np.eye(len(pieces), dtype=bool), correlation, 0)
        sound = (
            free & long_enough(items, points, True, demands) & (augmented >= demands.reliability)
        )
        sound &= others.max(axis=1) < SAME_SKILL
        worth = (items * takers * (augmented - total)) @ (sound & (augmented - total > LEAST_GAIN))
        if worth > most:
            best, most = pieces, worth
        joinable = others * ~np.outer(sound, sound)
        if len(pieces) <= 2 or joinable.max() < RELATED:
            break
        first, second = sorted(np.unravel_index(joinable.argmax(), joinable.shape))
        pieces = [
            sorted(p + pieces[second]) if k == first else p
            for k, p in enumerate(pieces)
            if k != second
        ]
    return None if best is None or len(best) == count else _joined(fitted.partition, best)


def _joined(parts: Partition, pieces: list[list[int]]) -> Partition:
    codes, names, sizes = np.full(len(parts.codes), -1), [], parts.member.sum(axis=0)
    for code, piece in enumerate(pieces):
        codes[np.isin(parts.codes, piece)] = code
        named = [parts.names[k] for k in sorted(piece, key=lambda k: -sizes[k])]
        if len(named) > MOST_NAMED:
            named[MOST_NAMED - 1 :] = [f"{len(named) - MOST_NAMED + 1} more"]
        names.append(" + ".join(named))
    return Partition(MERGED, parts.items, codes, tuple(names))
