"""The paper's figures. Results import them only to draw, since matplotlib is slow to load."""

from itertools import cycle

import numpy as np
import pandas as pd
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
from scipy.cluster import hierarchy

from scorelab.psychometrics.skills.groups import MAX_GROUPS
from scorelab.reporting import style

GREY = "#b5b5b5"
MOST_LABELLED = 64  # leaves; a longer tree would not fit a page
GROUPS_A_PANEL = 5


def scree(observed: np.ndarray, random: np.ndarray, threshold: np.ndarray, k: int) -> Figure:
    """All the eigenvalues, and magnified, the place where the first `k` end."""
    figure, (whole, near) = style.panels(2, 2, width=style.WIDTH / 2, height=2.7)
    last = min(k + 5, len(observed))
    for ax, count, size in [(whole, len(observed), 2), (near, last, 4)]:
        rank, drawn = np.arange(1, count + 1), random[:, :count]
        band = ax.fill_between(rank, drawn.min(axis=0), drawn.max(axis=0), color=GREY, lw=0)
        (bar,) = ax.plot(rank, threshold[:count], "--", color=style.PALETTE[1], lw=1)
        (real,) = ax.plot(rank, observed[:count], "o-", markersize=size, lw=1)
        ax.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        ax.yaxis.set_major_locator(MaxNLocator(5))
        ax.set_xlabel("Rank")
    low, high = min(observed[last - 1], random[:, last - 1].min()), random.max()
    high = max(high, min(observed[max(k - 2, 0)], high + 2 * (high - low)))
    near.set(ylim=(low - 0.08 * (high - low), high + 0.15 * (high - low)), title="B. The crossing")
    whole.set(title="A. All eigenvalues", ylabel="Eigenvalue")
    key = ["These data", "Random: range", "Random: 95th percentile"]
    style.legend(figure, [real, band, bar], key, ncols=3)
    return figure


def dendrogram(merges: np.ndarray, cut: int, leaves: pd.Series, names: tuple[str, ...]) -> Figure:
    """The tree on its side. A branch is coloured if all of its items end up in one cluster."""
    colour, owner = [*style.colours(names).values(), GREY], list(leaves)
    for first, second in merges[:, :2].astype(int):
        owner.append(owner[first] if owner[first] == owner[second] else -1)
    labelled = len(leaves) <= MOST_LABELLED
    inches = (0.125 * len(leaves) if labelled else 4.2) + 0.7 + 0.17 * len(names)
    figure, (ax,) = style.panels(1, width=style.WIDTH, height=inches)
    with rc_context({"lines.linewidth": 0.8}):
        drawn = hierarchy.dendrogram(
            np.maximum(merges, [0, 0, 1e-6, 0]),  # with one factor, every angle is 0
            orientation="right",
            labels=[style.shorten(item, 32) for item in leaves.index],
            no_labels=not labelled,
            leaf_font_size=7.5,
            link_color_func=lambda branch: colour[owner[branch]],
            ax=ax,
        )
    ax.invert_yaxis()
    rows, own = 5 + 10 * np.arange(len(leaves)), [colour[owner[leaf]] for leaf in drawn["leaves"]]
    ax.vlines(0 * rows, rows - 5, rows + 5, own, linewidth=6, clip_on=False)
    if 1 < cut < len(leaves):
        ax.axvline(merges[-cut:, 2][:2].mean(), color=style.INK, linestyle=":", linewidth=0.9)
    ax.set(xlabel="Angle (degrees)", ylabel="" if labelled else f"{len(leaves)} items")
    handles = [Line2D([], [], marker="s", linestyle="", color=c) for c in colour[:-1]]
    style.legend(figure, handles, [style.wrap(name, 70) for name in names])
    return figure


def profile_lines(table: pd.DataFrame) -> Figure:
    """Skills down the page, so that their names fit. Many groups get a panel each."""
    names, colour = list(table["cluster"].unique()), style.colours(table["group"])
    sizes = table.groupby("group", sort=False)["n"].max()
    sizes = sizes[sizes.index.isin(sizes.nlargest(MAX_GROUPS).index)]
    together, rows = len(sizes) <= GROUPS_A_PANEL, np.arange(len(names))
    figure, axes = _rows(names, 1, 1.3, 0.42) if together else _rows(names, len(sizes), 0.45, 0)
    handles, shifts = [], np.linspace(-1, 1, len(sizes)) * (0.04 * len(sizes) if together else 0)
    for ax, group, shift in zip(cycle(axes), sizes.index, shifts):
        own = table[table["group"] == group].set_index("cluster").reindex(names)
        ax.hlines(rows + shift, own["low"], own["high"], color=colour[group], linewidth=1)
        if "equal_gap" in own:
            ax.axvline(own["equal_gap"].mean(), linestyle="--", color=colour[group], linewidth=0.9)
        handles += ax.plot(own["mean"], rows + shift, "o-", color=colour[group], lw=1.2, ms=3.5)
        ax.set_title("" if together else style.wrap(group, 16), fontsize=8)
    low, high = axes[0].get_xlim()  # at least ±0.25 SD, so that trifling differences look trifling
    axes[0].set_xlim(min(low, -0.25), max(high, 0.25))
    axes[0].xaxis.set_major_locator(MaxNLocator(6 if together else 3, steps=[1, 2, 5, 10]))
    for ax in axes[-3:]:
        ax.set_xlabel("Mean (SDs)")
    labels = [f"{style.wrap(group)} ({n:,})" for group, n in sizes.items()]
    key = dict(zip(handles, labels, strict=True)) if together else {}
    if "equal_gap" in table:
        key[Line2D([], [], color=style.MUTED, linestyle="--", linewidth=0.9)] = "An equal gap"
    if key:
        style.legend(figure, list(key), key.values())
    return figure


def prmse_intervals(table: pd.DataFrame, least: float) -> Figure:
    """A row for each candidate, with the PRMSE of its three scores."""
    rows, (figure, (ax,)) = np.arange(len(table)), _rows(list(table["cluster"]), 1, 1.0, 0.32)
    marks = [("reliability", "o", -0.2), ("prmse_total", "s", 0), ("prmse_augmented", "D", 0.2)]
    handles = []
    for (column, marker, shift), colour in zip(marks, style.PALETTE, strict=False):
        ax.hlines(rows + shift, table[f"{column}_low"], table[f"{column}_high"], color=colour)
        handles += ax.plot(table[column], rows + shift, marker, color=colour, markersize=3.5)
    ax.axvline(least, color=style.MUTED, linestyle=":", linewidth=1)
    ax.set(xlim=(0, 1.01), xlabel="PRMSE (share of true variance)")
    style.legend(figure, handles, ["Its own items", "The total", "Augmented"], ncols=3)
    return figure


def _rows(names: list[str], panels: int, margin: float, pitch: float) -> tuple[Figure, list[Axes]]:
    """Panels with a row for each name, of at least `pitch` inches, and the first on top."""
    ticks = [style.wrap(name, 26) for name in names]
    pitch = max(pitch, *(0.17 + 0.13 * tick.count("\n") for tick in ticks))
    width, height = style.WIDTH / min(panels, 3), margin + pitch * len(names)
    figure, axes = style.panels(panels, 3, width, height, sharex=True, sharey=True)
    axes[0].set(yticks=range(len(names)), yticklabels=ticks, ylim=(len(names) - 0.5, -0.5))
    return figure, axes
