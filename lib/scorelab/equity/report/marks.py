"""The lines, marks and panels that the study's figures share."""

from collections.abc import Iterable, Mapping
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from scorelab.equity.analysis.verdicts import INCONCLUSIVE, MATTERS, NEGLIGIBLE
from scorelab.equity.design.structure import Design
from scorelab.reporting.style import INK, PALETTE, WIDTH, panels, wrap

Style = dict[str, Any]
Palette = Mapping[str, Mapping[str, str]]  # by variable, then by group
Places = dict[tuple[str, Any], float]  # each subgroup's height on the y axis
VERDICTS: dict[str, Style] = {
    MATTERS: {"color": "#b2182b", "marker": "D"},
    INCONCLUSIVE: {"color": "#8c6d1f", "marker": "o", "markerfacecolor": "white"},
    NEGLIGIBLE: {"color": "#2166ac", "marker": "o"},
}
DTM_LINE: Style = {"color": INK, "linewidth": 1.0}
BLUE, RED, WASH = "#0072b2", "#b2182b", "#e3e3e3"
CURVES_A_PANEL = 4
ROW_LABEL = 20  # characters a line


def palette(plan: Design) -> Palette:
    """Each subgroup's colour, which it keeps in every figure. Colours recur from panel to panel."""
    return {name: shades(g.group for g in family) for name, family in plan.variables.items()}


def shades(groups: Iterable[str]) -> dict[str, str]:
    return dict(zip(dict.fromkeys(groups), cycle(PALETTE[:CURVES_A_PANEL])))


def grid(n: int, height: float, x: str, y: str, **subplots: Any) -> tuple[Figure, list[Axes]]:
    """Panels two abreast, under one label for each axis."""
    figure, axes = panels(n, 2, WIDTH / min(n, 2), height + 0.4 / -(-n // 2), **subplots)
    figure.supxlabel(x)
    figure.supylabel(y, multialignment="center")
    return figure, axes


def in_order(table: pd.DataFrame, size: pd.Series) -> pd.DataFrame:
    """The table with each variable's groups sorted by `size`, and all else in its order."""
    first = [table[key].factorize()[0] for key in ("variable", "section")]
    return table.iloc[np.lexsort([size, *first])]


def by_score(table: pd.DataFrame, spacing: float = 1.0) -> tuple[Figure, list[Axes], Places]:
    """A panel for each score in the table, with a row in each for every subgroup, in its order."""
    scores = table["section"].unique()
    width = WIDTH / min(len(scores), 3)
    figure, axes = panels(len(scores), 3, width, spacing * rows_height(table), sharey=True)
    for ax, score in zip(axes, scores, strict=True):
        ax.set_title(wrap(score, 11) if len(scores) > 1 else "")
    return figure, axes, name_rows(axes[0], table)


def name_rows(ax: Axes, table: pd.DataFrame) -> Places:
    """Label the y axis with the table's groups under their variables, and return their heights."""
    places, ticks, y = {}, [], 0.0
    for variable, rows in table.groupby("variable", sort=False):
        for group in [None, *rows["group"].unique()]:
            text = wrap(variable if group is None else group, ROW_LABEL)
            room = 1 + 0.7 * text.count("\n")
            ticks.append((y + room / 2, text, group is None))
            places[variable, group] = y + room / 2
            y += room
    ax.set_yticks([tick[0] for tick in ticks], [tick[1] for tick in ticks])
    for shown, (*_, is_variable) in zip(ax.get_yticklabels(), ticks, strict=True):
        shown.set_fontweight("bold" if is_variable else "normal")
    ax.set_ylim(y, 0)
    return places


def rows_height(table: pd.DataFrame) -> float:
    """The inches that a figure needs for `name_rows`."""
    names = [*table["variable"].unique(), *table.drop_duplicates(["variable", "group"])["group"]]
    return 1.3 + 0.18 * sum(1 + 0.7 * wrap(name, ROW_LABEL).count("\n") for name in names)


def with_unit(quantity: str, unit: str, separator: str = " ") -> str:
    return f"{quantity}{separator}({wrap(unit, 40)})"


def in_batches(groups: list[str]) -> list[list[str]]:
    """A variable's groups, few enough to a panel for their curves to be told apart."""
    return [groups[at : at + CURVES_A_PANEL] for at in range(0, len(groups), CURVES_A_PANEL)]
