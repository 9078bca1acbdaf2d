"""The paper's indices: RMSD, REMSD, RESD and the mean difference (its Equations 1 to 4)."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from scorelab.equity.analysis.conversions import Conversions, by_raw_score
from scorelab.equity.design.structure import EVERYONE, KEYS, Design, Subgroup
from scorelab.memo import remembered
from scorelab.psychometrics.irt.curves import Array


@dataclass(frozen=True)
class ScoreFrequencies:
    """A population's new-form scores, as shares by which to average a difference curve d.

    The mean difference is `share @ d` and its mean square is `d @ joint @ d`. For a sum of
    sections, d is their curves end to end, and `joint` holds how often scores occur together.
    """

    share: Array
    joint: csr_array

    def rms(self, curve: Array) -> float:
        return float(np.sqrt(abs(curve @ (self.joint @ curve))))


@remembered
def score_frequencies(design: Design, score: str, subgroup: Subgroup) -> ScoreFrequencies:
    """The weighted distribution of a reported score in one population."""
    raw, people = design.raw_scores(score, subgroup)
    tops = [design.sections[name].samples[design.new_form].top for name in design.reported[score]]
    starts = np.cumsum([0, *np.add(tops, 1)])
    places, size = raw + starts[:-1, None], starts[-1]
    pairs = (places[:, None] * size + places).ravel()
    weights = np.tile(people.w / max(people.n, 1), len(raw) ** 2)
    joint = csr_array((weights, np.divmod(pairs, size)), shape=(size, size))
    return ScoreFrequencies(joint.diagonal(), joint)


def curve(conversions: Conversions, score: str, subgroup: Subgroup) -> Array:
    """Subgroup minus total on a reported score: its sections' differences, end to end."""
    sections = conversions.design.reported[score]
    return np.concatenate([conversions.difference(section, subgroup) for section in sections])


def at_cut(
    conversions: Conversions, score: str, subgroup: Subgroup, cut: float
) -> tuple[Array, int]:
    """Weights that read a difference curve at a cut, and the people on the cut's emptier side.

    The curve is read where the total group's conversion begins to round to a pass. On a composite,
    each section is read at the score expected of the subgroup's people who just pass.
    """
    design = conversions.design
    sections = [design.sections[name] for name in design.reported[score]]
    scales = [conversions.scale(name, EVERYONE) for name in design.reported[score]]
    step, origin = min(s.step for s in sections), sum(s.origin for s in sections)
    boundary = origin + step * (np.ceil((cut - origin) / step - 1e-9) - 0.5)
    raw, people = design.raw_scores(score, subgroup)
    earned = np.array([scale[points] for scale, points in zip(scales, raw, strict=True)])
    mean = earned @ people.w / people.n
    with_sum = (earned - mean[:, None]) @ (people.w * (earned.sum(axis=0) - mean.sum())) + 1e-12
    targets = mean + with_sum / with_sum.sum() * (boundary - mean.sum())
    weights = []
    for scale, target in zip(scales, targets, strict=True):
        points = np.arange(len(scale))
        weights.append((1 - np.abs(points - np.interp(target, scale, points))).clip(0))
    above = int((earned.sum(axis=0) >= boundary).sum())
    return np.concatenate(weights), min(above, people.n - above)


def shares(conversions: Conversions, score: str, variable: str) -> dict[Subgroup, float]:
    """The new-form proportions w of a variable's subgroups, among those that have a conversion."""
    design = conversions.design
    people = {
        subgroup: design.raw_scores(score, subgroup)[1]
        for subgroup in design.variables[variable]
        if conversions.covers(score, subgroup)
    }
    sizes = {g: own.n if own.weights is None else own.weights.sum() for g, own in people.items()}
    return {subgroup: n / sum(sizes.values()) for subgroup, n in sizes.items()}


def indices(conversions: Conversions) -> pd.DataFrame:
    """REMSD, RESD and mean difference of every subgroup, and whether RESD reaches the DTM.

    >>> from scorelab import equity
    >>> equity.indices(equity.example_errors().conversions)["over_dtm"].tolist()
    [True, True]
    """
    design, rows = conversions.design, []
    for score, (variable, subgroups) in product(design.compared, design.variables.items()):
        total, dtm = score_frequencies(design, score, EVERYONE), design.dtm(score)
        share = shares(conversions, score, variable)
        curves = {subgroup: curve(conversions, score, subgroup) for subgroup in share}
        squares = [share[subgroup] * total.rms(d) ** 2 for subgroup, d in curves.items()]
        remsd = np.sqrt(sum(squares)) if squares else np.nan
        for subgroup in subgroups:
            own, d = score_frequencies(design, score, subgroup), curves.get(subgroup)
            resd, mean = (np.nan, np.nan) if d is None else (own.rms(d), own.share @ d)
            n = design.size(score, subgroup)
            rows.append((score, *subgroup, n, remsd, resd, mean, dtm, resd >= dtm))
    kinds = {"n": int} | dict.fromkeys(["remsd", "resd", "mean_diff", "dtm"], float)
    kinds["over_dtm"] = bool
    return pd.DataFrame(rows, columns=[*KEYS, *kinds]).astype(kinds)


def rmsd(conversions: Conversions) -> pd.DataFrame:
    """RMSD at each raw score, beside the total group's scale score there.

    >>> from scorelab import equity
    >>> list(equity.rmsd(equity.example_errors().conversions))
    ['section', 'variable', 'raw', 'scale', 'rmsd']
    """
    design, values = conversions.design, {}
    for section, variable in product(design.sections, design.variables):
        if share := shares(conversions, section, variable):
            squares = sum(w * conversions.difference(section, g) ** 2 for g, w in share.items())
            values[section, variable] = conversions.scale(section, EVERYONE), np.sqrt(squares)
    return by_raw_score(design, ["section", "variable"], ["scale", "rmsd"], values)


def ranges(conversions: Conversions) -> pd.DataFrame:
    """Every run of raw scores where a difference reaches the DTM, and who scores there.

    >>> from scorelab import equity
    >>> equity.ranges(equity.example_errors().conversions)["group"].tolist()
    ['focal', 'other']
    """
    dtm = conversions.design.dtm
    marked = [
        (section, subgroup, np.abs(conversions.difference(section, subgroup)) >= dtm(section))
        for section, subgroup in conversions.curves()
    ]
    return runs(conversions, marked)


def runs(conversions: Conversions, marked: Iterable[tuple[str, Subgroup, Array]]) -> pd.DataFrame:
    """A row for each run of marked raw scores, over which a subgroup's difference has one sign."""
    design, rows = conversions.design, []
    for section, subgroup, where in marked:
        d, scale = conversions.difference(section, subgroup), conversions.scale(section, EVERYONE)
        weight = conversions.frequencies(section, subgroup)
        people = np.bincount(design.raw_scores(section, subgroup)[0][0], minlength=len(d))
        side = np.sign(d) * where
        for run in np.split(np.arange(len(d)), np.flatnonzero(np.diff(side)) + 1):
            if side[run[0]]:
                ends, largest = run[[0, -1]], d[run][np.abs(d[run]).argmax()]
                who = people[run].sum(), weight[run].sum() / weight.sum()
                raw = ends * design.points[section]
                rows.append((section, *subgroup, *raw, *scale[ends], largest, *who))
    span = ["raw_from", "raw_to", "scale_from", "scale_to"]
    return pd.DataFrame(rows, columns=[*KEYS, *span, "largest", "n", "share"])
