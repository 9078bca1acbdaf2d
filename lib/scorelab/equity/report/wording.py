"""How sentences name groups and scores. No group is ever left out of a list."""

import re
from collections.abc import Collection, Iterable
from itertools import repeat

import pandas as pd

from scorelab import prose
from scorelab.equity.design.structure import Design, Subgroup
from scorelab.reporting.blocks import Block, run_on, wrap

LONG_LIST = 12  # groups; a longer list is given by its exceptions, if those are few


def listed(names: Iterable[object]) -> str:
    """A, B and C, without repeats and however many there are."""
    return prose.listed(dict.fromkeys(map(str, names)), None)


def label(group: str) -> str:
    """A group's name, in quotes if it could be taken for a list of several."""
    return f"“{group}”" if re.search("[,;:]| and ", group) else group


def on(plan: Design, score: str) -> str:
    """The words that say which score is meant; none if the test has only one."""
    return f" on {score}" if len(plan.reported) > 1 else ""


def titled(plan: Design, score: str, text: str) -> str:
    """A caption or title that starts with its score, if there are several."""
    return f"{score}: {text}" if len(plan.reported) > 1 else capital(text)


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def naming(
    plan: Design,
    statement: str,
    rows: pd.DataFrame,
    sizes: Iterable[str] | None = None,
    *,
    scores: bool = True,
) -> Block:
    """A statement, then the rows' subgroups by variable, and the `scores` that are meant.

    With `sizes`, one for each row, every group is named with its size. Without them, a variable
    can stand for all of its groups.
    """
    meant: dict[Subgroup, dict[str, str]] = {}
    for row, size in zip(rows.itertuples(), repeat("") if sizes is None else sizes, strict=False):
        meant.setdefault(Subgroup(row.variable, row.group), {})[row.section] = size
    shared = {frozenset(its) for its in meant.values()}
    each = scores and len(plan.reported) > 1  # whether each group's scores follow its name
    if each and len(shared) == 1 and (sizes is None or len(min(shared)) == 1):
        statement, each = f"{statement}, on {_scores(plan, min(shared))}", False

    def note(its: dict[str, str]) -> str:
        if sizes is None:
            return _scores(plan, its) if each else ""
        return "; ".join(f"{score} {size}" if each else size for score, size in its.items())

    lists = {}
    for name in dict.fromkeys(subgroup.variable for subgroup in meant):
        notes = {g: note(its) for g, its in meant.items() if g.variable == name}
        inside = [label(g.group) + (text and f" ({text})") for g, text in notes.items()]
        outside = [label(g.group) for g in plan.variables[name] if notes.get(g) != ""]
        lists[name] = ", ".join(inside) if len(plan.variables) > 1 else listed(inside)
        if not outside:
            lists[name] = "every group"
        elif len(inside) > max(LONG_LIST, 3 * len(outside)) and not any(notes.values()):
            lists[name] = f"every group but {listed(outside)}"
    if len(plan.variables) == 1:
        return run_on([f"{statement}: {''.join(lists.values())}."])
    named = (run_on([wrap("b", "variable", f"{n}:"), f"{text}."]) for n, text in lists.items())
    return run_on([f"{statement}.", *named])


def _scores(plan: Design, names: Collection[str]) -> str:
    its = [score for score in plan.reported if score in names]
    return "every score" if len(its) == len(plan.reported) else listed(its)


def dtm(plan: Design) -> str:
    """The DTM with its unit: 0.5 scale points."""
    return f"{listed(f'{plan.dtm(score):g}' for score in plan.reported)} {plan.score_unit}"
