"""What the study's tables share: their key columns, and the paper's tables beside them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from scorelab import data
from scorelab.reporting import Block, Column, Result, Table, table

CLUSTER, SECTION, TYPE = "cluster", "section", "type"
SPLITS = {
    CLUSTER: "clusters found in the data",
    SECTION: "sections",
    TYPE: "item types",
}

DATA_SET = Column("data_set", "`pool`, or a form that was analysed by itself", key=True)
OTHER_DATA_SET = Column("other_data_set", "The data set that it is compared with", key=True)
SOURCE = Column(
    "source",
    "How the test is split: into the clusters found, its sections or its item types",
    "Split",
    key=True,
    words={source: words.capitalize() for source, words in SPLITS.items()},
)
SUBSCORE = Column("cluster", "A candidate subscore, whatever its source", "Subscore", key=True)
OTHER_SUBSCORE = Column("other_cluster", "The subscore that it is compared with", "With", key=True)
ITEM = Column("item", "The item", key=True)
VARIABLE = Column("variable", "The grouping variable", key=True)
GROUP = Column("group", "The group", key=True)
PEOPLE = Column("n", "How many people", "People")
ITEMS = Column("items", "How many items")
ITEMS_TAKEN = Column("items_taken", "How many of them a person takes, on average", "Taken", 1)


def twins(name: str, about: str, *columns: Column) -> tuple[Table, Table]:
    """A table for the clusters found, and its twin for the test's own sections and item types."""
    return (
        Table(name, f"{about}, for the clusters found in the data.", DATA_SET, *columns),
        Table(f"{name}_declared", f"{about}, for the declared parts.", DATA_SET, SOURCE, *columns),
    )


def in_twins(
    pair: tuple[Table, Table], frames: Mapping[str, pd.DataFrame]
) -> dict[Table, pd.DataFrame]:
    """Each split's rows, in the twin that holds them."""
    every = stack(frames)
    found = every["source"] == CLUSTER
    return {pair[0]: every[found].drop(columns="source"), pair[1]: every[~found]}


def stack(frames: Mapping[Any, pd.DataFrame], key: str = "source") -> pd.DataFrame:
    """The frames as one, with their names in a first column."""
    filled = {name: f for name, f in frames.items() if len(f)} or dict([*frames.items()][:1])
    whole = pd.concat(filled.values(), ignore_index=True)
    whole.insert(0, key, [name for name, frame in filled.items() for _ in range(len(frame))])
    return whole


def by_pair(keys: Sequence[str], **matrices: pd.DataFrame) -> pd.DataFrame:
    """A row for each cell above the diagonal of these square matrices, named under the `keys`."""
    names = next(iter(matrices.values())).index
    i, j = np.triu_indices(len(names), 1)
    cells = {name: matrix.to_numpy()[i, j] for name, matrix in matrices.items()}
    return pd.DataFrame({keys[0]: names[i], keys[1]: names[j], **cells})


def square(matrix: pd.DataFrame) -> pd.DataFrame:
    """A subscore-by-subscore matrix with numbered rows, and those numbers over its columns."""
    numbers = [str(n) for n in range(1, len(matrix) + 1)]
    rows = [f"{n}. {name}" for n, name in zip(numbers, matrix.index, strict=True)]
    return pd.DataFrame(matrix.to_numpy(), pd.Index(rows, name="Subscore"), numbers)


def corner(matrix: pd.DataFrame, what: str, digits: int) -> Block:
    """The start of an item-by-item matrix."""
    shown = matrix.iloc[:6, :6].rename_axis(index="item", columns="other_item")
    return table(shown, f"{what} between the first {len(shown)} items.", digits=digits)


def paper(part: str) -> str:
    return f"{part} of Reckase and Xu (2015)"


def on_stand_in(result: Result) -> bool:
    return result.settings is not None and result.settings.example == "subscore_stand_in"


def published(result: Result, number: int) -> Block | None:
    """The paper's own table: shown beside the stand-in's, and never beside other data."""
    if not on_stand_in(result):
        return None
    frame = data.published(f"subscores_table{number}")
    return table(frame, f"{paper(f'Table {number}')}.", source="Published")
