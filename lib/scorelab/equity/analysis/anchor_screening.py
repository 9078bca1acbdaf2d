"""What each anchor does to the conversion, and which anchors stand apart from the rest.

A passage or a task is one anchor. Its gap is what the new form's people earn on it, less what its
curve on the reference form gives them: on average, and in step with ability. The link closes the
anchors' summed gap, so an anchor's own gap is its pull on the conversion. Pulls are linear in the
gaps, and so is their sampling error. The 2PL is used whatever the study's method, so that all
methods link through the same items.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from scorelab.equity.analysis.calibration import calibration, constant_items
from scorelab.equity.analysis.clusters import degrees_of_freedom, unit_totals
from scorelab.equity.analysis.standard_errors import root
from scorelab.equity.design.spread import Screening, Spread
from scorelab.equity.design.structure import EVERYONE, FEWEST_ANCHORS, Design
from scorelab.equity.design.tasks import Tasks, units
from scorelab.equity.thresholds import FALSE_DRIFT, MATERIAL_DRIFT, ODDS_SOUND, STANDS_APART
from scorelab.psychometrics import irt
from scorelab.psychometrics.inference import critical_t
from scorelab.psychometrics.irt.curves import Array
from scorelab.psychometrics.irt.influence import influences, inverse_information
from scorelab.psychometrics.irt.likelihood import gradient

COLUMNS = ["b_new", "b_reference", "drift", "se", "drifted"]
THETA, DENSITY = irt.normal_grid()
TERMS = np.array([np.ones_like(THETA), THETA])  # a link shifts ability, and stretches it
Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Gaps:
    """The anchors' gaps under one link.

    `gap` is anchors by TERMS by columns: first the estimate, then a factor of its covariance.
    `rise` is how a shift and a stretch of ability, in SD, would close it.
    """

    gap: Array
    rise: Array

    def link(self, through: Mask) -> Array:
        """The shift and stretch that close these anchors' summed gap."""
        return np.linalg.pinv(self.rise[through].sum(axis=0)) @ self.gap[through].sum(axis=0)

    def left_by(self, through: Mask) -> Array:
        """Every anchor's gap under the link through these."""
        return self.gap - self.rise @ self.link(through)

    def pulls(self, through: Mask) -> Array:
        """For each anchor, the link through these with it, less the link without it."""
        other = self.rise[through].sum(axis=0) + np.where(through, -1, 1)[:, None, None] * self.rise
        return np.linalg.pinv(other) @ self.left_by(through)


@dataclass(frozen=True)
class Pair:
    """The anchor items' curves on both forms. `worth` is anchors by items: the steps of a point."""

    new: irt.Curves
    reference: irt.Curves
    worth: Array

    def gaps(self, link: Array) -> Gaps:
        """Under θ on the reference form = link[0] + link[1] · θ on the new form."""
        ours, theirs = self.new.expected(THETA), self.reference.expected(link @ TERMS)
        rise = np.gradient(ours + theirs, THETA, axis=0) @ self.worth.T / 2
        gap = (TERMS * DENSITY) @ (ours - theirs) @ self.worth.T
        return Gaps(gap.T[..., None], np.einsum("iq,jq,qa->aij", TERMS * DENSITY, TERMS, rise))

    def link(self, through: Mask, start: Array) -> Array:
        """The link through these anchors, by Newton's method."""
        link = start
        for _ in range(12):
            step = self.gaps(link).link(through)[:, 0].clip(-0.5, 0.5)
            link = link + link[1] * step
            if np.abs(step).max() < 1e-4:
                break
        return link


def screen_link(design: Design, tasks: Tasks, form: str, tests: int) -> Screening | None:
    """Screen the anchors to one form, as part of this many `tests`; None if there is only one."""
    section, sides = tasks.section, (design.new_form, form)
    banked = section.samples[form].banked
    model = "3pl" if banked and banked.curves.guess.any() else "2pl"
    fits = {side: calibration(section, side, model) for side in sides}
    constant = [item for fit in fits.values() for item in constant_items(fit)]
    items = section.anchors[form].drop(constant, errors="ignore")
    unit, names = pd.factorize(units(tasks.items)[items])
    if len(names) < 2:
        return None
    member = unit == np.arange(len(names))[:, None]
    new, reference = (fit.curves.take(fit.names.get_indexer(items)) for fit in fits.values())
    pair = Pair(new, reference, member * tasks.items.loc[items, "width"].to_numpy())
    everything = np.ones(len(names), dtype=bool)
    link = pair.link(everything, np.array([0.0, 1.0]))
    noise = _noise(design, tasks, fits, items, pair, link)

    # Marking can change for all rated anchors at once, so they get no vote beside objective ones.
    objective = ~tasks.items.loc[items, "rated"].to_numpy()
    voters = member @ objective if objective.sum() >= FEWEST_ANCHORS else everything
    df = degrees_of_freedom(design, tasks.name, sides, EVERYONE)
    critical = critical_t(FALSE_DRIFT / tests / 4, df)  # two terms, each with two sides
    sound = _core(pair.gaps(link), voters)
    for _ in names:
        link = pair.link(sound, link)
        gaps = pair.gaps(link)
        gaps = replace(gaps, gap=np.concatenate([gaps.gap, noise], axis=2))
        before, sound = sound, ~_apart(gaps, sound, voters, member.sum(axis=1), critical)
        if member[sound].sum() < min(FEWEST_ANCHORS, len(items)) and design.fits_items(tasks.name):
            sound = everything  # too few would be left to link
        if (sound == before).all():
            break

    steepness = np.abs(new.slope) + np.abs(reference.slope) * link[1]
    variance = gaps.rise[:, 0, 0] / (member @ steepness / member.sum(axis=1) / 2).clip(0.01)
    logits = gaps.left_by(sound)[:, 0] / np.abs(variance)[:, None]
    per_point = tasks.items.loc[items, "width"].to_numpy() * design.points[tasks.name]
    values = [new.rescale(link[1], link[0]).difficulty, reference.difficulty]
    values += [logits[unit, 0] / per_point, np.linalg.norm(logits[unit, 1:], axis=1) / per_point]
    table = pd.DataFrame(dict(zip(COLUMNS, [*values, ~sound[unit]], strict=True)), items)
    to_raw = _raw_points(design, tasks, fits[design.new_form].curves)
    pulls = pd.DataFrame(gaps.pulls(sound)[..., 0] @ to_raw.T, names)
    return Screening(
        tasks.by_item(table.assign(anchor=names[unit])),
        pulls,
        to_raw @ gaps.link(everything)[:, 0],
        _spread(gaps, sound, voters, to_raw),
    )


def _core(gaps: Gaps, voters: Mask) -> Mask:
    """The half of the voters that agree best, with each one's own link tried as the centre."""
    gap, rise = gaps.gap[voters], gaps.rise[voters]
    left = gap - rise @ (np.linalg.pinv(rise) @ gap)[:, None]
    distance = np.linalg.norm(left[..., 0], axis=2) / np.abs(rise[:, 0, 0]).clip(1e-9)
    nearest = np.argsort(distance, axis=1)[:, : max((len(gap) + 1) // 2, 2)]
    best = (np.take_along_axis(distance, nearest, axis=1) ** 2).sum(axis=1).argmin()
    return np.isin(np.arange(len(voters)), np.flatnonzero(voters)[nearest[best]])


def _apart(gaps: Gaps, sound: Mask, voters: Mask, sizes: Array, critical: float) -> Mask:
    """The anchors whose pull is beyond sampling, material, and beyond the sound ones' scatter.

    A pull is measured by the drift, in SD, with which ordinary items would pull as hard. An anchor
    that is lighter than those is measured by its own drift.
    """
    left, rise = gaps.left_by(sound), np.abs(gaps.rise[:, 0, 0]).clip(1e-9)
    clear = np.abs(left[..., 0]) > critical * np.linalg.norm(left[..., 1:], axis=2)
    ordinary = np.median(rise / sizes) * np.sqrt(sizes)
    pull = np.linalg.norm(left[..., 0], axis=1) / np.minimum(rise, ordinary)
    scatter = np.sqrt(np.mean(pull[sound] ** 2)) * critical_t(STANDS_APART, max(sound.sum() - 1, 1))
    return clear.any(axis=1) & (pull > MATERIAL_DRIFT) & ((pull > scatter) | ~voters)


def _spread(gaps: Gaps, sound: Mask, voters: Mask, to_raw: Array) -> Spread:
    """The jackknife variance over the sound anchors, and the risk that they are the wrong ones."""
    count, squares = sound.sum(), (to_raw @ gaps.pulls(sound)[sound]) ** 2
    squares = squares.sum(axis=0) * (count - 1) / count
    if (rivals := voters & ~sound).any():
        odds = float(ODDS_SOUND) ** (rivals.sum() - (voters & sound).sum())
        squares += odds / (1 + odds) * (to_raw @ (gaps.link(rivals) - gaps.link(sound))) ** 2
    return Spread(squares[:, 0], squares[:, 1:].sum(axis=1), max(count - 1, 1))


def _raw_points(design: Design, tasks: Tasks, curves: irt.Curves) -> Array:
    """Raw scores by TERMS: the points on the new form that a shift and a stretch are worth."""
    sample = tasks.section.samples[design.new_form]
    theta = np.linspace(-6, 6, 121)
    worth = sample.scored * tasks.items.loc[sample.items, "width"].to_numpy()
    true_score = np.maximum.accumulate(curves.expected(theta) @ worth)
    at = np.interp(np.arange(sample.top + 1), true_score, theta)
    rise = np.interp(at, theta, np.gradient(true_score, theta))
    return np.column_stack([rise, rise * at])


def _noise(
    design: Design,
    tasks: Tasks,
    fits: dict[str, irt.Calibration],
    items: pd.Index,
    pair: Pair,
    link: Array,
) -> Array:
    """A factor of the gaps' sampling covariance, as anchors by TERMS by columns."""
    rows = {}
    sides = (pair.new, THETA, 1), (pair.reference, link @ TERMS, -1)
    for (form, fit), (curves, theta, sign) in zip(fits.items(), sides, strict=True):
        if form in design.banked:
            continue
        row, item, _ = curves.owners
        points, plain = (
            curves.by_score(theta) * curves.points[:, None],
            curves.without_guessing(theta),
        )
        by_term = [gradient(curves, theta, plain, points * w)[row, item] for w in TERMS * DENSITY]
        jacobian = np.zeros((2 * len(pair.worth), fit.curves.free.sum()))
        own = sign * pair.worth[:, None, item] * by_term
        jacobian[:, fit.curves.places(fit.names.get_indexer(items))] = own.reshape(
            len(jacobian), -1
        )
        sample = tasks.section.samples[form]
        weights = sample.sampling.weights
        inverse = inverse_information(fit, sample.scores, linked=True, weights=weights)
        rows[form] = influences(fit, sample.scores, inverse(jacobian.T), weights)
    totals = unit_totals(design, tasks.name, EVERYONE, rows)[1]
    return root((totals.T @ totals).astype(float)).reshape(len(pair.worth), 2, -1)
