"""What several sections need: the words for a split, stacked tables, and the paper's tables."""

from collections.abc import Iterator, Mapping

import pandas as pd

from scorelab import data
from scorelab.reporting import Block, Report, p_value
from scorelab.subscores.structure.clusters import CLUSTER
from scorelab.subscores.value.advice import Advice
from scorelab.subscores.value.verdicts import UNDECIDED

SPLITS = {
    "cluster": "clusters found in the data",
    "section": "sections",
    "type": "item types",
    "merged": "merged parts",
}
GREY = "#b5b5b5"

Saved = Iterator[tuple[str, pd.DataFrame, str]]  # a table's name, one data set's rows, its caption


class BaseReport(Report):
    """What the sections share. `withheld` names the failed checks, if there are any."""

    withheld = ""

    def conclusion(self, sentence: str) -> Block:
        """A sentence that passes judgement, unless the data have failed a check."""
        if self.withheld:
            return self.note(f"No conclusion is drawn from this step ({self.withheld}).")
        return self.say(sentence)


def stack(tables: Mapping[str, pd.DataFrame], key: str = "source") -> pd.DataFrame:
    """The tables as one, with their names in a first column."""
    filled = {name: t for name, t in tables.items() if len(t)} or dict([*tables.items()][:1])
    whole = pd.concat(filled.values(), ignore_index=True)
    whole.insert(0, key, [name for name, t in filled.items() for _ in range(len(t))])
    return whole


def featured(advice: Advice) -> str:
    """The split that the report speaks of: the chosen one, else the nearest to being chosen."""

    def promise(source: str) -> tuple[bool, ...]:
        split = advice.splits[source]
        undecided = bool((split.verdicts["recommendation"] == UNDECIDED).any())
        skills = bool(split.distinctness["skill"].any())
        return skills and undecided, undecided, skills, source != CLUSTER

    return advice.source or max(advice.splits, key=promise)


def with_declared(name: str, tables: Mapping[str, pd.DataFrame], caption: str) -> Saved:
    """One table for the clusters found, and its twin for the other splits."""
    every = stack(tables)
    yield name, tables[CLUSTER], f"{caption}: clusters found in the data."
    declared = every[every["source"] != CLUSTER]
    yield f"{name}_declared", declared, f"{caption}: the other splits."


def file_of(name: str, source: str) -> str:
    """Which of those two holds this split's rows."""
    return name if source == CLUSTER else f"{name}_declared"


def on_stand_in(report: Report) -> bool:
    return bool(report.settings and report.settings.example == "subscore_stand_in")


def paper(part: str) -> str:
    return f"{part} of Reckase and Xu (2015)"


def published(report: Report, table: int) -> Block | None:
    """The paper's own table: shown beside the stand-in's, and never in a report on other data."""
    if not on_stand_in(report):
        return None
    frame, caption = data.published(f"subscores_table{table}"), paper(f"Table {table}") + "."
    return report.table(None, frame, caption, published=True, folded=True, numbered=False)


def p_is(p: float) -> str:
    return f"p {'= ' * bool(p >= 0.001)}{p_value(p)}"


def corner(report: Report, matrix: pd.DataFrame, what: str, digits: int) -> Block:
    """The start of an item-by-item matrix."""
    shown = matrix.iloc[:6, :6].rename_axis(index="item", columns="other_item")
    caption = f"{what} between the first {len(shown)} items."
    return report.table(None, shown, caption, digits=digits, csv="item_pairs")


def square(matrix: pd.DataFrame) -> pd.DataFrame:
    """A subscore-by-subscore matrix with numbered rows, and those numbers over its columns."""
    numbers = [str(n) for n in range(1, len(matrix) + 1)]
    if all(name.split()[0] == f"C{n}" for n, name in zip(numbers, matrix.index, strict=True)):
        rows, numbers = matrix.index, [f"C{n}" for n in numbers]
    else:
        rows = [f"{n}. {name}" for n, name in zip(numbers, matrix.index, strict=True)]
    return pd.DataFrame(matrix.to_numpy(), pd.Index(rows, name="cluster"), numbers)
