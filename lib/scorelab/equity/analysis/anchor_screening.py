"""What each anchor does to the conversion, and which anchors stand apart from the rest.

A passage or a task is one anchor. Its gap is what the new form's people earn on it, less what its
curve on the reference form gives them: on average, and in step with ability. The link closes the
anchors' summed gap, so an anchor's own gap is its pull on the conversion. Pulls are linear in the
gaps, and so is their sampling error. The 2PL is used whatever the study's method, so that all
methods link through the same items.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from scorelab.equity.analysis.calibration import Cell, calibration
from scorelab.equity.analysis.standard_errors import added, degrees_of_freedom, root, unit_totals
from scorelab.equity.design import structure
from scorelab.equity.design.samples import rated, units
from scorelab.equity.design.structure import EVERYONE, FEWEST_ANCHORS, Design, FormSample, Section
from scorelab.equity.thresholds import FALSE_DRIFT, MATERIAL_DRIFT, ODDS_SOUND, STANDS_APART
from scorelab.prose import counted, listed
from scorelab.psychometrics import irt
from scorelab.psychometrics.checks import Check
from scorelab.psychometrics.irt.curves import Array
from scorelab.psychometrics.irt.influence import influences, inverse_information
from scorelab.psychometrics.irt.likelihood import gradient
from scorelab.psychometrics.irt.sample import MAX_POINTS
from scorelab.psychometrics.sampling import critical_t

DRIFT = "anchor drift"
COLUMNS = ["b_new", "b_reference", "drift", "se", "drifted", "anchor"]
THETA, DENSITY = irt.normal_grid()
TERMS = np.array([np.ones_like(THETA), THETA])  # a link shifts ability, and stretches it
TASK_SCORES = 15  # steps into which a long task is divided
Mask = NDArray[np.bool_]


class Tasks(NamedTuple):
    """A section as an item model can take it, with each rated task's criteria summed to one item.

    `items` has each such item's `passage`, whether it is `rated`, and the `width` of one of its
    scores in the section's own steps. `owner` maps the section's own items to these.
    """

    name: str
    section: Section
    items: pd.DataFrame
    owner: pd.Series

    @classmethod
    def of(cls, design: Design, name: str) -> "Tasks | None":
        """None for a file of totals, or a section that is too long for an item model."""
        section = design.sections[name]
        longest = max(len(sample.items) for sample in section.samples.values())
        if design.settings.score_columns or longest > structure.MOST_ITEMS:
            return None
        known = design.responses.items.assign(rated=rated(design.responses))
        items = known[known["section"] == name]
        is_task = items["rated"].groupby(units(items)).transform("all")
        owner = units(items).where(is_task, items.index.to_series())
        # A task that is an anchor only in part is taken as its items.
        for anchors in section.anchors.values():
            whole = pd.Series(items.index.isin(anchors), items.index).groupby(owner)
            owner = owner.where(whole.transform("nunique") == 1, items.index.to_series())
        top = items["max_score"].groupby(owner, sort=False).sum()
        if design.banked or (len(top) == len(items) and top.max() <= MAX_POINTS):
            return cls(name, section, items.assign(width=1), items.index.to_series())
        width = np.ceil(top / TASK_SCORES)
        table = items.assign(passage=units(items)).groupby(owner)[["passage", "rated"]].first()
        samples = {form: _summed(sample, owner, width) for form, sample in section.samples.items()}
        anchors = {form: pd.Index(owner[its].unique()) for form, its in section.anchors.items()}
        table = table.assign(width=width)
        return cls(name, replace(section, samples=samples, anchors=anchors), table, owner)


def _summed(sample: FormSample, owner: pd.Series, width: pd.Series) -> FormSample:
    task, names = pd.factorize(owner[sample.items])
    sums = [sample.scores[:, task == k].sum(axis=1, dtype=np.float32) for k in range(len(names))]
    scores = (np.column_stack(sums) // width[names].to_numpy()).astype(np.float32)
    scored = np.bincount(task, sample.scored) > 0
    return replace(sample, items=names, scores=scores, scored=scored)


class Gaps(NamedTuple):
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


class Pair(NamedTuple):
    """The anchor `items` on both forms. `worth` is anchors by items: the steps of a point."""

    items: pd.Index
    new: irt.Curves
    reference: irt.Curves
    worth: Array

    def gaps(self, link: Array) -> Gaps:
        """Under θ on the reference form = link[0] + link[1] · θ on the new form."""
        ours, theirs = self.new.expected(THETA), self.reference.expected(link @ TERMS)
        rise = np.gradient(ours + theirs, THETA, axis=0) @ self.worth.T / 2
        gap = (TERMS * DENSITY) @ (ours - theirs) @ self.worth.T
        return Gaps(gap.T[..., None], np.einsum("iq,jq,qa->aij", TERMS * DENSITY, TERMS, rise))

    def link(self, through: Mask, link: Array) -> Array:
        """The link through these anchors, by Newton's method from a first `link`."""
        for _ in range(12):
            step = self.gaps(link).link(through)[:, 0].clip(-0.5, 0.5)
            link = link + link[1] * step
            if np.abs(step).max() < 1e-4:
                break
        return link


def screen_section(design: Design, name: str) -> tuple[Section, list[Check]]:
    """The section without its drifted anchors, and a check of each link's."""
    section, tasks, checks = design.sections[name], Tasks.of(design, name), []
    anchors, screenings = dict(section.anchors), {}
    fewest = 1 if section.few_tasks or design.settings.score_columns else FEWEST_ANCHORS
    for form in design.reference_forms:
        if len(section.usable(design.new_form, form)) < fewest:
            common = [*anchors[form], *(item for _, item, _ in section.set_aside[form])]
            detail = (
                f"too few of the items in common with form {form} can link, as the others "
                f"are wrongly keyed, copied or the same for everybody. Check {listed(common, 6)}. "
                "There is no conversion."
            )
            checks.append(Check(DRIFT, "failed", detail, name, form))
        elif tasks and (found := _screen_link(design, tasks, form)):
            screenings[form] = found
            checks.append(_drift_check(name, form, found.table, design.settings.anchor_screening))
            anchors[form] = anchors[form].drop(list(checks[-1].items))
        else:
            detail = f"the anchor to form {form} has no parts to compare, and is taken on trust."
            checks.append(Check(DRIFT, "handled", detail, name, form))
    equated = all(check.outcome != "failed" for check in checks)
    return replace(section, anchors=anchors, screenings=screenings, equated=equated), checks


def _drift_check(name: str, form: str, table: pd.DataFrame, screening: bool) -> Check:
    drifted = table["anchor"][table["drifted"]]
    anchors = f"of the {counted(table['anchor'].nunique(), 'anchor')} to form {form}"
    if drifted.empty:
        return Check(DRIFT, "passed", f"none {anchors} stands apart from the rest.", name, form)
    detail = f"{drifted.nunique()} {anchors} drifted ({listed(drifted.unique(), 6)}). "
    if screening:
        detail += "Such items are left out of the link, and stay in the score."
    else:
        detail += "With `anchor_screening: false` they still link, and move the conversion."
    return Check(DRIFT, "handled", detail, name, form, None, tuple(drifted.index), len(drifted))


def _screen_link(design: Design, tasks: Tasks, form: str) -> structure.Screening | None:
    """Screen the anchors to one form; None if there is only one."""
    section, sides = tasks.section, (design.new_form, form)
    items = section.usable(*sides)
    unit, names = pd.factorize(units(tasks.items)[items])
    if len(names) < 2:
        return None
    banked = section.samples[form].banked
    model = "3pl" if banked and banked.curves.guess.any() else "2pl"
    fits = {side: calibration(section, side, model) for side in sides}
    member = unit == np.arange(len(names))[:, None]
    new, reference = (fit.curves.take(fit.names.get_indexer(items)) for fit in fits.values())
    width = tasks.items.loc[items, "width"].to_numpy()
    pair = Pair(items, new, reference, member * width)
    everything = np.ones(len(names), dtype=bool)
    link = pair.link(everything, np.array([0.0, 1.0]))
    noise = _noise(design, tasks, fits, pair, link)

    # Marking can change for all rated anchors at once, so they get no vote beside objective ones.
    objective = ~tasks.items.loc[items, "rated"].to_numpy()
    voters = member @ objective if objective.sum() >= FEWEST_ANCHORS else everything
    df = degrees_of_freedom(design, tasks.name, sides, EVERYONE)
    tests = sum(len(its) for each in design.sections.values() for its in each.anchors.values())
    critical = critical_t(FALSE_DRIFT / tests / 4, df)  # two terms, each with two sides
    sound = _core(pair.gaps(link), voters)
    for _ in names:
        link = pair.link(sound, link)
        gap, rise = pair.gaps(link)
        gaps = Gaps(np.concatenate([gap, noise], axis=2), rise)
        before, sound = sound, ~_apart(gaps, sound, voters, member.sum(axis=1), critical)
        if member[sound].sum() < min(FEWEST_ANCHORS, len(items)) and design.fits_items(tasks.name):
            sound = everything  # too few would be left to link
        if (sound == before).all():
            break

    steepness = np.abs(new.slope) + np.abs(reference.slope) * link[1]
    variance = gaps.rise[:, 0, 0] / (member @ steepness / member.sum(axis=1) / 2).clip(0.01)
    logits = gaps.left_by(sound)[:, 0] / np.abs(variance)[:, None]
    per_point = width * design.points[tasks.name]
    values = [new.rescale(link[1], link[0]).difficulty, reference.difficulty]
    values += [logits[unit, 0] / per_point, np.linalg.norm(logits[unit, 1:], axis=1) / per_point]
    values += [~sound[unit], names[unit]]
    table = pd.DataFrame(dict(zip(COLUMNS, values, strict=True)), items)
    owner = tasks.owner[tasks.owner.isin(items)]
    to_raw = _raw_points(design, tasks, fits[design.new_form].curves)
    return structure.Screening(
        table.loc[owner].set_axis(owner.index.rename("item")),
        pd.DataFrame(gaps.pulls(sound)[..., 0] @ to_raw.T, names),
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


def _spread(gaps: Gaps, sound: Mask, voters: Mask, to_raw: Array) -> structure.Spread:
    """The jackknife variance over the sound anchors, and the risk that they are the wrong ones."""
    count = sound.sum()
    pulls = [*gaps.pulls(sound)[sound] * np.sqrt((count - 1) / count)]
    if (rivals := voters & ~sound).any():
        odds = float(ODDS_SOUND) ** (rivals.sum() - (voters & sound).sum())
        pulls.append(np.sqrt(odds / (1 + odds)) * (gaps.link(rivals) - gaps.link(sound)))
    squares = np.einsum("xi,kic,kjc,xj->xc", to_raw, pulls, pulls, to_raw, optimize=True)
    return structure.Spread(squares[:, 0], squares[:, 1:].sum(axis=1), max(count - 1, 1))


def _raw_points(design: Design, tasks: Tasks, curves: irt.Curves) -> Array:
    """Raw scores by TERMS: the points on the new form that a shift and a stretch are worth."""
    sample = tasks.section.samples[design.new_form]
    theta = np.linspace(-6, 6, 121)
    worth = sample.scored * tasks.items.loc[sample.items, "width"].to_numpy()
    true_score = np.maximum.accumulate(curves.expected(theta) @ worth)
    at = np.interp(np.arange(sample.top + 1), true_score, theta)
    rise = np.interp(at, theta, np.gradient(true_score, theta))
    return np.column_stack([rise, rise * at])


def _noise(design: Design, tasks: Tasks, fits: dict, pair: Pair, link: Array) -> Array:
    """A factor of the gaps' sampling covariance, as anchors by TERMS by columns."""
    parts = []
    sides = (pair.new, THETA, 1), (pair.reference, link @ TERMS, -1)
    for (form, fit), (curves, theta, sign) in zip(fits.items(), sides, strict=True):
        if form in design.banked:
            continue
        row, item, _ = curves.owners
        points, plain = curves.by_score(theta), curves.without_guessing(theta)
        points = points * curves.points[:, None]
        by_term = [gradient(curves, theta, plain, points * w)[row, item] for w in TERMS * DENSITY]
        jacobian = np.zeros((2 * len(pair.worth), fit.curves.free.sum()))
        own = sign * pair.worth[:, None, item] * by_term
        places = fit.curves.places(fit.names.get_indexer(pair.items))
        jacobian[:, places] = own.reshape(len(jacobian), -1)
        sample = tasks.section.samples[form]
        weights = sample.sampling.weights
        inverse = inverse_information(fit, sample.scores, linked=True, weights=weights)
        rows = influences(fit, sample.scores, inverse(jacobian.T), weights)
        parts.append(unit_totals(design, Cell(tasks.name, form, EVERYONE), rows))
    totals = added(parts).to_numpy()
    return root((totals.T @ totals).astype(float)).reshape(len(pair.worth), 2, -1)
