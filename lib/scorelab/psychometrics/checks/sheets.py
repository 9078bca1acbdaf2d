"""Checks of a form's blanks and zeros: items never given, absentees, time limits and floors."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import betainc

from scorelab.errors import InputError
from scorelab.prose import counted, listed
from scorelab.psychometrics.checks import result
from scorelab.psychometrics.checks.result import ABSENTEES, EXTREMES, NEVER_GIVEN, Check
from scorelab.psychometrics.sampling import Sampling
from scorelab.responses import MIN_GROUP, Form, Responses

Mask = NDArray[np.bool_]
FALSE_ALARMS = 1e-3  # the chance, for each check of a whole study, that noise alone sets it off
NEARLY_ALL = 0.95  # a few stray answers do not show that an item was given
GLANCE = 400  # members of a group who are looked at first
IMPOSSIBLE = np.log(1e-8)  # there are many items and groups, and real groups differ on real items
EXPECTED = 0.15  # the share of a group that should have earned something
FEWEST_POINTS = 8  # on a shorter scale, many people lie at either end in any case
FEWEST_ZEROS = 5
SPIKE = 2.0  # times the zeros that the next scores lead one to expect
NOTABLE, MOST = 0.15, 0.5  # shares of people at one end
FEWEST_ITEMS, FEWEST_PEOPLE = 10, 100
HURRIED = 0.02  # the share of people from which a time limit is treated
TAILS = (4, 5, 6, 8, 10, 12, 16, 24, 32, 48)  # lengths of the end of a test that are tried
ZEROS_PER_ONE = 0.6  # the most that skills and passages give, where frequencies rise from 0
BANDS = 8  # of ability
BY_CHANCE = 0.05  # a run of zeros that is likelier than this is taken as earned


class Sheet:
    """A form's answers while they are checked: items, in the order of the test, by people.

    `points` is 0 wherever `given` is False, and `withdraw` is the only way to change them. `parts`
    are the sections, and `level` is the significance level for one of them. `groups` has the
    members of every subgroup that is large enough to be named. `rows` are the items' places in
    `responses.items`.
    """

    def __init__(self, name: str, responses: Responses, keep_raw_scores: bool) -> None:
        self.name, self.responses, self.keep_raw_scores = name, responses, keep_raw_scores
        self.form = form = responses.forms[name]
        self.order = np.argsort(responses.positions(name).array)
        self.items = form.scores.columns.to_numpy()[self.order]
        self.rows = responses.items.index.get_indexer(form.scores.columns)[self.order]
        self.sections = responses.items["section"].to_numpy()[self.rows]
        self.top = responses.items["max_score"].to_numpy()[self.rows]
        self.points = form.scores.to_numpy(dtype=np.float32).T[self.order]
        self.given = ~np.isnan(self.points)
        np.putmask(self.points, ~self.given, 0)
        self.omitted, self.unreached = np.zeros((2, *self.given.shape), bool)
        if form.omitted is not None:
            self.omitted = form.omitted.T[self.order]
        self.sampling, self.changed = form.sampling, False
        self.parts = [
            Part(self, s, np.flatnonzero(self.sections == s)) for s in pd.unique(self.sections)
        ]
        self.whole = Part(self, None, np.arange(len(self.top))) if self.parts[1:] else self.parts[0]
        self.level = FALSE_ALARMS / len(responses.forms) / len(self.parts)
        self.groups: dict[tuple[str, str], Mask] = {}
        for variable, column in form.background.items():
            codes, names = column.array.codes, column.array.categories.tolist()
            for code in np.flatnonzero(np.bincount(codes + 1)[1:] >= MIN_GROUP):
                self.groups[str(variable), str(names[code])] = codes == code

    def withdraw(self, items: NDArray, where: Mask) -> None:
        """Count these answers as not given. `where` is people, or these items by people."""
        self.points[items] *= ~where
        self.given[items] &= ~where
        self.changed = True

    def close(self) -> Form:
        """The form as it now stands. The working copies of its answers are freed."""
        form = self.form
        if self.changed:
            values = np.where(self.given, self.points, np.nan)[np.argsort(self.order)].T
            form = replace(form, scores=pd.DataFrame(values, *form.scores.axes, copy=False))
        del self.points, self.given, self.omitted, self.unreached
        return form


@dataclass(frozen=True, eq=False)
class Part:
    """Some of a sheet's items: one section, or all of them if `section` is None."""

    sheet: Sheet
    section: str | None
    items: NDArray[np.intp]

    def take(self, values: NDArray) -> NDArray:
        """This part's rows of an array over all items; not a copy, if they stand together."""
        first, last = self.items[0], self.items[-1] + 1
        return values[first:last] if last - first == len(self.items) else values[self.items]

    @property
    def points(self) -> NDArray[np.float32]:
        return self.take(self.sheet.points)

    @property
    def given(self) -> Mask:
        return self.take(self.sheet.given)

    def populations(self) -> Iterator[tuple[tuple[str, str] | None, str, Mask]]:
        """Everyone who sat this part, then those of each subgroup, with words for them."""
        present = np.asarray(self.given.any(axis=0))
        yield None, "people", present
        for (variable, group), members in self.sheet.groups.items():
            yield (variable, group), f"people in “{group}” ({variable})", members & present

    def check(self, name: str, outcome: result.Outcome, detail: str, **more: Any) -> Check:
        """A finding about this part, led by its place as far as the study has several."""
        places = [f"form {self.sheet.name}"] if len(self.sheet.responses.forms) > 1 else []
        if self is not self.sheet.whole:
            places.append(f"section {self.section}")
        detail = f"{', '.join(places)}: {detail}" if places else detail
        more["count"] = int(more.get("count", len(more.get("items", ()))))
        detail = detail[0].upper() + detail[1:]
        return Check(name, outcome, detail, self.section, self.sheet.name, **more)


def beyond(hits: float, misses: float, share: float, level: float, effect: float = 1.0) -> bool:
    """Whether the share of hits is above `share` beyond noise, by the binomial distribution."""
    return bool(hits > 0 and betainc(hits / effect, misses / effect + 1, share) < level)


def design_effect(values: NDArray, sampling: Sampling) -> float:
    """How many times weights and clusters multiply the variance of the mean of `values`."""
    if (sampling.weights is None and sampling.clusters is None) or not len(values):
        return 1.0
    deviations = values - np.average(values, weights=sampling.w)
    simple = sampling.w @ deviations**2
    actual = sampling.covariance((sampling.w * deviations)[:, None]).item()
    return max(1.0, actual / simple) if simple > 0 else sampling.n / sampling.effective_n


def never_given(part: Part) -> Iterator[Check]:
    """Blanks or zeros that follow a subgroup. Refuses blanks whose meaning is undeclared."""
    sheet, ((_, _, present), *subgroups) = part.sheet, part.populations()
    for _, who, people in subgroups:
        for kind, items in _kinds(part, people, present & ~people).items():
            names = tuple(sheet.items[items])
            verb, it = ("is", "it") if len(names) == 1 else ("are", "them")
            seen = f"{listed(names, 6)} {verb} {kind} for the {people.sum():,} {who} alone."
            if kind == "blank" and not sheet.responses.blanks_declared:
                remedy = (
                    f"If that group was never given {it}, list {it} in `exclude_items`, or set "
                    "`omitted: not_given` to leave all blanks out."
                )
                raise InputError(part.check(NEVER_GIVEN, "failed", f"{seen} {remedy}").detail)
            if kind != "not given" and sheet.keep_raw_scores:
                detail = (
                    f"{seen} Scored as wrong, that would pass for a difference between groups. "
                    f"List {it} in `exclude_items`."
                )
                yield part.check(NEVER_GIVEN, "failed", detail, items=names)
            else:
                sheet.withdraw(np.array(items), people)
                detail = f"{seen} For these people, no result rests on {it}."
                stored = names if kind != "not given" else ()  # as if they were wrong
                detail += f" Candidates' scores leave {it} out." if stored else ""
                yield part.check(NEVER_GIVEN, "handled", detail, items=stored, count=len(names))


def _kinds(part: Part, inside: Mask, outside: Mask) -> dict[str, list[int]]:
    """The items that are "blank", "not given" or "0" for those `inside`, beyond all chance."""
    sheet, found, members = part.sheet, dict[str, list[int]](), np.flatnonzero(inside)
    if min(len(members), int(outside.sum())) < MIN_GROUP:
        return found
    earned = part.points[:, members[:: len(members) // GLANCE + 1]] > 0
    suspects = part.items[earned.sum(axis=1) <= (1 - NEARLY_ALL) * earned.shape[1]]
    if not (suspects := [j for j in suspects if np.count_nonzero(sheet.points[j]) >= MIN_GROUP]):
        return found
    rest = (part.points.sum(axis=0) - sheet.points[suspects].sum(axis=0)).astype(int)
    counts = np.bincount(rest[outside], minlength=rest.max() + 1)
    for item in suspects:
        absent, omitted = ~sheet.given[item], sheet.omitted[item] & sheet.given[item]
        if absent[inside].all():
            kind, event = "not given", absent
        elif (absent | omitted)[inside].mean() >= NEARLY_ALL and omitted[inside].mean() > 0.5:
            kind, event = "blank", absent | omitted
        elif not sheet.points[item, inside].any():
            kind, event = "0", sheet.points[item] == 0
        else:
            continue
        # Others with the same score on the rest show whether this can be chance.
        without = np.bincount(rest[outside & ~event], minlength=len(counts))
        chance = (without / (counts + 1))[rest[inside & event]]
        if chance.mean() >= EXPECTED and np.log1p(-chance).sum() < IMPOSSIBLE:
            found.setdefault(kind, []).append(item)
    return found


def steps_from_zero(points: NDArray, top: NDArray, unit: float) -> NDArray:
    """People's scores from items by people. On too short a scale to show a pile, none is 0."""
    if len(top) >= FEWEST_POINTS:
        # Counting the items that earned anything keeps unequal points from leaving gaps near 0.
        return (points > 0).sum(axis=0, dtype=np.int32)
    return points.sum(axis=0, dtype=np.int32) + (top.sum() < FEWEST_POINTS / unit)


def doubtful_zeros(scores: NDArray, level: float, who: str = "people") -> str | None:
    """The question to ask, if too many of these people score 0 to have earned it for certain.

    The number to expect is carried on from the lowest two stretches of scores above 0, each as
    wide as it takes to hold 10 people. A hard test, whose frequencies rise toward 0, is allowed to
    rise faster still.
    """
    counts = np.bincount(scores, minlength=5)
    below = np.cumsum(counts[1:])
    width = int(np.clip(np.searchsorted(below, 10) + 1, 2, len(below) // 2))
    near, far = below[width - 1], below[2 * width - 1] - below[width - 1]
    trend = (near + 1) / (far + 1)
    steepest = trend * np.exp(np.sqrt(1 / (near + 1) + 1 / (far + 1)))
    odds = SPIKE * max(steepest, steepest**2) / width
    if counts[0] < FEWEST_ZEROS or not beyond(counts[0], near, odds / (1 + odds), level):
        return None
    return (
        f"{counts[0]:,} of {len(scores):,} {who} score 0, where the other scores lead one to "
        f"expect about {near / width * max(trend, trend**2):,.0f}. Set `zeros: earned` if they sat "
        "the test and earned nothing, or `zeros: absent` if absentees are stored as zeros. If "
        "there are both, leave the absentees' answers blank."
    )


def absentees(part: Part) -> Iterator[Check]:
    """Ask what a pile of zeros means, unless the study says; and count those read as absent."""
    sheet = part.sheet
    if count := sheet.form.zeros.get(part.section or "", 0):
        detail = f"a score of 0 is read as absence, as `zeros` says ({counted(count, 'time')})."
        yield part.check(ABSENTEES, "handled", detail, count=count)
    scores = steps_from_zero(part.points, sheet.top[part.items], sheet.responses.unit)
    if sheet.responses.zeros_declared or np.count_nonzero(scores == 0) < FEWEST_ZEROS:
        return
    judged = (scores > 0) | (part.given.sum(axis=0) > len(part.items) / 2)
    for subgroup, who, people in part.populations():
        level = sheet.level / (len(sheet.groups) if subgroup else 1)
        if question := doubtful_zeros(scores[people & judged], level, who):
            raise InputError(part.check(ABSENTEES, "failed", question).detail)


def floors_and_ceilings(part: Part) -> Iterator[Check]:
    """Count those at either end, whom the test cannot tell apart. Fail if they are most.

    A conversion must also hold in every subgroup.
    """
    sheet, top = part.sheet, part.sheet.top[part.items].astype(np.float32)
    if top.sum() < FEWEST_POINTS / sheet.responses.unit:
        return
    total, possible = part.points.sum(axis=0), top.sum() if part.given.all() else top @ part.given
    populations = list(part.populations())[: None if sheet.keep_raw_scores else 1]
    for end, kind, needed, there in (
        ("lowest", "floor", "easier", total == 0),
        ("highest", "ceiling", "harder", total == possible),
    ):
        for subgroup, who, people in populations:
            count, n = np.count_nonzero(there & people), np.count_nonzero(people)
            if count < FEWEST_ZEROS:
                continue
            sampling = sheet.sampling.take(people)
            if (share := float(sampling.w @ there[people]) / n) < (MOST if subgroup else NOTABLE):
                continue
            counts, effect = (share * n, (1 - share) * n), design_effect(there[people], sampling)
            seen = f"{who} have the {end} possible score (a {kind})."
            if beyond(*counts, MOST, sheet.level, effect):
                detail = f"most {seen} It would take {needed} items to measure them."
                yield part.check(EXTREMES, "failed", detail, subgroup=subgroup, count=count)
                if subgroup is None:
                    break
            elif subgroup is None and beyond(*counts, NOTABLE, sheet.level, effect):
                detail = f"{share:.0%} of {seen} They are kept, but the results say little of them."
                yield part.check(EXTREMES, "handled", detail, count=count)


def time_limits(sheet: Sheet) -> Iterator[Check]:
    """Look at the end of the form, and of each section whose items stand together."""
    together = [part for part in sheet.parts if np.ptp(part.items) < len(part.items)]
    for part in dict.fromkeys([sheet.whole, *together]):
        for find, sign in [(_blank_ends, "blanks"), (_zero_ends, "an improbable run of zeros")]:
            unreached = find(part, part.given & ~part.take(sheet.unreached))
            if unreached is None or not (count := np.count_nonzero(unreached.any(axis=0))):
                continue
            present = part.given.any(axis=0).sum()
            sheet.unreached[part.items] |= unreached
            if sheet.keep_raw_scores:
                treatment = (
                    "Those items stay wrong, as in the reported score, so a subgroup that works "
                    "more slowly may differ for that reason."
                )
            else:
                sheet.withdraw(part.items, unreached)
                treatment = (
                    f"Here those {unreached.sum():,} answers count as not given, so that speed is "
                    "not taken for a skill. In candidates' scores, blanks count as `omitted` says."
                )
            detail = (
                f"{count:,} of {present:,} people ({count / present:.0%}) end on {sign}, as if "
                f"they met a time limit. {treatment}"
            )
            yield part.check(result.TIME_LIMIT, "handled", detail, count=count)


def last_run(marked: Mask, given: Mask) -> Mask:
    """The marked answers after which a person has no other kind. Both are items by people."""
    place = np.arange(1, len(marked) + 1, dtype=np.min_scalar_type(len(marked)))[:, None]
    return given & (place > (place * (given & ~marked)).max(axis=0))


def _blank_ends(part: Part, given: Mask) -> Mask | None:
    """The blanks that people end on, if more end on two than omit two in a row early on."""
    if part.sheet.form.omitted is None or len(part.items) < TAILS[0]:
        return None
    omitted = part.take(part.sheet.omitted) & given
    run = last_run(omitted, part.given)
    stopped, half = int((run.sum(axis=0) >= 2).sum()), len(run) // 2
    early = (omitted[:half] & omitted[1 : half + 1]).sum() / half
    notable = stopped >= HURRIED * part.given.any(axis=0).sum()
    return run if notable and beyond(stopped, early, 0.5, part.sheet.level) else None


def _zero_ends(part: Part, given: Mask) -> Mask | None:
    """The improbable runs of zeros that people end on, if many able people do.

    A harder or different skill at the end lowers scores there smoothly. A time limit leaves a
    spike at 0, even among those who did best until then.
    """
    earned, half = part.points > 0, len(part.items) // 2
    tails = [length for length in TAILS if length <= half]
    taken = given[:half].sum(axis=0, dtype=np.int16)
    people = taken > half / 2
    if len(part.items) < FEWEST_ITEMS or people.sum() < FEWEST_PEOPLE:
        return None
    start = part.points[:half].sum(axis=0) / np.maximum(taken, 1)
    ranked = np.sort(start[people])
    able = people & (start >= ranked[len(ranked) // 2])
    given_end, end = (values[-tails[-1] :].compress(able, axis=1) for values in (given, earned))
    if any(_spike(end[-n:], given_end[-n:], part.sheet.level / len(tails)) for n in tails):
        cuts = ranked[np.arange(1, BANDS) * len(ranked) // BANDS]
        return _improbable(earned, given, np.searchsorted(cuts, start)) & people
    return None


def _spike(earned: Mask, given: Mask, level: float) -> bool:
    """Whether too many people earn nothing on these items, for how many earn on just one.

    Only a success in the later half is counted, since it shows that the person was still working.
    """
    scores = np.where(given.all(axis=0), earned.sum(axis=0, dtype=np.int16), len(earned) + 1)
    counts = np.bincount(scores, minlength=len(earned) + 2)[:-1]
    if counts[0] <= HURRIED * counts.sum() or counts[1] > counts[2]:  # the latter is a floor
        return False
    right, later = (earned & (scores <= len(earned))).sum(axis=1), slice(len(earned) // 2, None)
    odds = (right + 1) / (counts.sum() - right + 1)
    allowed = ZEROS_PER_ONE * odds.sum() / odds[later].sum()
    return beyond(counts[0], earned[later, scores == 1].sum(), allowed / (1 + allowed), level)


def _improbable(earned: Mask, given: Mask, band: NDArray) -> Mask:
    """The final runs of zeros that people of the same band of ability would seldom earn."""
    run = last_run(~earned, given)
    run[: len(run) // 2] = False
    member = (band[:, None] == np.arange(BANDS)).astype(np.float32)
    wrong = ((given & ~earned) @ member + 1) / (given @ member + 2)
    chance = ((np.log(wrong).T @ run) * member.T).sum(axis=0)
    return run & (chance < np.log(BY_CHANCE))
