"""Items that a whole subgroup was never given."""

from collections.abc import Iterator

import numpy as np

from scorelab.errors import InputError
from scorelab.prose import listed
from scorelab.psychometrics.checks.result import NEVER_GIVEN, Check
from scorelab.psychometrics.checks.sheets import Mask, Part
from scorelab.responses import MIN_GROUP

NEARLY_ALL = 0.95  # a few stray answers do not show that an item was given
GLANCE = 400  # members of a group who are looked at first
IMPOSSIBLE = np.log(1e-8)  # there are many items and groups, and real groups differ on real items
EXPECTED = 0.15  # the share of a group that should have earned something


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
                yield part.check(NEVER_GIVEN, "handled", detail, items=names)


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
