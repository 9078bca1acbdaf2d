"""How sentences name groups, scores and forms. No group is ever left out of a list."""

import re
from collections.abc import Iterable, Mapping

import pandas as pd

from scorelab import prose
from scorelab.equity.design.structure import Design, Subgroup

NO_SUBGROUPS = "There is no subgroup conversion to compare with everybody's."


def listed(names: Iterable[object]) -> str:
    """A, B and C, without repeats and however many there are."""
    return prose.listed(dict.fromkeys(map(str, names)), None)


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def on(design: Design, score: str) -> str:
    """The words that say which score is meant; none if the test has only one."""
    return f" on {score}" if len(design.reported) > 1 else ""


def forms(names: Iterable[str]) -> str:
    """form A, or forms A and B."""
    names = list(names)
    return f"{'forms' if len(names) > 1 else 'form'} {listed(names)}"


def subgroups_of(rows: pd.DataFrame) -> list[Subgroup]:
    """The subgroups in a table, each once."""
    return list(dict.fromkeys(map(Subgroup, rows["variable"], rows["group"])))


def naming(design: Design, subgroups: Iterable[Subgroup]) -> str:
    """The subgroups' names, followed by their variable's if the study has several."""
    by_variable: dict[str, list[str]] = {}
    for variable, group in subgroups:
        could_be_a_list = re.search("[,;:]| and ", group)
        by_variable.setdefault(variable, []).append(f"“{group}”" if could_be_a_list else group)
    if len(design.variables) == 1:
        return "".join(map(listed, by_variable.values()))
    return "; ".join(f"{', '.join(groups)} ({name})" for name, groups in by_variable.items())


def sort_groups(rows: pd.DataFrame, kinds: Mapping[str, pd.Series]) -> dict[str, list[Subgroup]]:
    """The subgroups of each kind that has any. One whose rows are of several goes to the first."""
    first: dict[Subgroup, str] = {}
    for kind, these in kinds.items():
        first |= {group: kind for group in subgroups_of(rows[these]) if group not in first}
    return {kind: [group for group in first if first[group] == kind] for kind in first.values()}


def tell(design: Design, rows: pd.DataFrame, statements: Mapping[str, pd.Series]) -> str:
    """The statements that hold, with their groups' `{names}`, or number `{n}` of the `{total}`."""
    total = len(subgroups_of(rows))
    return " ".join(
        statement.format(names=naming(design, groups), n=len(groups), total=total)
        for statement, groups in sort_groups(rows, statements).items()
    )
