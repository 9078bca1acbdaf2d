"""Items that a whole subgroup was never given."""

from collections.abc import Iterator

import numpy as np

from scorelab.errors import InputError
from scorelab.prose import listed
from scorelab.psychometrics.checks.record import Check
from scorelab.psychometrics.checks.sheets import Mask, Part, Sheet, named
from scorelab.psychometrics.disclosure import MIN_GROUP

NEVER_GIVEN = "items never given"
NEARLY_ALL = 0.95  # a few stray answers do not show that an item was given
GLANCE = 400  # members of a group who are looked at first
IMPOSSIBLE = np.log(1e-8)  # there are many items and groups, and real groups differ on real items
EXPECTED = 0.15  # the share of a group that should have earned something


def never_given(sheet: Sheet) -> Iterator[Check]:
    """Blanks or zeros that follow a subgroup. Refuses blanks whose meaning is undeclared."""
    problems = []
    overall = np.count_nonzero(sheet.points, axis=1) if sheet.groups else 0
    for subgroup, members in sheet.groups.items():
        glance = np.flatnonzero(members)
        glance = glance[:: len(glance) // GLANCE + 1]
        empty = (sheet.points[:, glance] > 0).mean(axis=1) <= 1 - NEARLY_ALL
        empty &= overall >= MIN_GROUP
        for part in sheet.parts if empty.any() else []:
            for kind, items in _kinds(part, part.items[empty[part.items]], members).items():
                names = tuple(sheet.items[items])
                people = members & part.given.any(axis=0)
                one = len(names) == 1
                seen = (
                    f"{listed(names, 6)} {'is' if one else 'are'} {kind} for the "
                    f"{people.sum():,} people in {named(subgroup)}, unlike the others."
                )
                it = "it" if one else "them"
                if kind == "blank" and not sheet.responses.blanks_declared:
                    remedy = (
                        f"If that group was never given {it}, list {it} in `exclude_items`, or set "
                        "`omitted: not_given` to leave all blanks out."
                    )
                    problems.append(part.check(NEVER_GIVEN, "failed", f"{seen} {remedy}").detail)
                elif kind != "not given" and sheet.keep_raw_scores:
                    detail = (
                        f"{seen} Scored as wrong, that would pass for a difference between groups. "
                        f"List {it} in `exclude_items`."
                    )
                    yield part.check(NEVER_GIVEN, "failed", detail, items=names, count=len(names))
                else:
                    sheet.withdraw(np.array(items), people)
                    detail = f"{seen} For these people, no result rests on {it}."
                    yield part.check(NEVER_GIVEN, "handled", detail, items=names, count=len(names))
    if problems:
        raise InputError(*problems[:5])


def _kinds(part: Part, suspects: np.ndarray, members: Mask) -> dict[str, list[int]]:
    """Those of the suspect items that are "blank", "not given" or "0" beyond all chance."""
    sheet, found = part.sheet, dict[str, list[int]]()
    present = part.given.any(axis=0)
    inside, outside = members & present, ~members & present
    if not len(suspects) or min(inside.sum(), outside.sum()) < MIN_GROUP:
        return found
    rest = (part.points.sum(axis=0) - sheet.points[suspects].sum(axis=0)).astype(int)

    def unlikely(event: Mask) -> bool:
        """Whether others with the same score on the rest show that this cannot be chance."""
        counts = np.bincount(rest[outside], minlength=rest.max() + 1)
        without = np.bincount(rest[outside & ~event], minlength=len(counts))
        chance = (without / (counts + 1))[rest[inside & event]]
        return bool(chance.mean() >= EXPECTED and np.log1p(-chance).sum() < IMPOSSIBLE)

    for item in suspects:
        absent = ~sheet.given[item]
        blank = absent if sheet.omitted is None else sheet.omitted[item] | absent
        if absent[inside].all():
            kind, event = "not given", absent
        elif blank[inside].mean() >= NEARLY_ALL and (blank & ~absent)[inside].mean() > 0.5:
            kind, event = "blank", blank
        elif not sheet.points[item, inside].any():
            kind, event = "0", sheet.points[item] == 0
        else:
            continue
        if unlikely(event):
            found.setdefault(kind, []).append(item)
    return found
