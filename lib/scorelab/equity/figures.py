"""The study's figures, and the marks and panels that they share."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure as Figure
from matplotlib.lines import Line2D

from scorelab.equity.analysis.verdicts import DISAGREE, INCONCLUSIVE, MATTERS, NEGLIGIBLE
from scorelab.equity.design.structure import Design
from scorelab.equity.wording import naming, subgroups_of
from scorelab.errors import InputError
from scorelab.reporting.style import INK, MUTED, PALETTE, WIDTH, legend, panels, wrap
from scorelab.responses import TOTAL

Style = dict[str, Any]
BLUE, RED, OCHRE, FAINT = "#0072b2", "#b2182b", "#8c6d1f", "#9db8cc"
DTM_LINE: Style = {"color": INK, "linewidth": 1.0}
BELOW: Style = {"loc": "upper left", "bbox_to_anchor": (0, -0.17), "handlelength": 1.2}
CURVES_A_PANEL = 4
READINGS: dict[str, Style] = {
    MATTERS: {"color": RED, "marker": "D"},
    DISAGREE: {"color": OCHRE, "marker": "s"},
    INCONCLUSIVE: {"color": OCHRE, "marker": "o", "markerfacecolor": "white"},
    NEGLIGIBLE: {"color": BLUE, "marker": "o"},
}
MOST_UNSORTED = 6  # a variable with more groups is drawn in order of size
ROW_LABEL = 32  # characters a line


def grid(n: int, height: float, x: str, y: str, **subplots: Any) -> tuple[Figure, list[Axes]]:
    """Panels two abreast, under one label for each axis."""
    if not n:
        raise InputError("This result holds nothing to plot.")
    figure, axes = panels(n, 2, WIDTH / min(n, 2), height + 0.4 / -(-n // 2), **subplots)
    figure.supxlabel(x)
    figure.supylabel(y, multialignment="center")
    return figure, axes


def scatter(table: pd.DataFrame, x: str, y: str, hue: str, *labels: str) -> Figure:
    """Two columns against each other under their `labels`, a panel for each section."""
    import seaborn as sns

    by_section = table.groupby("section", sort=False)
    figure, axes = grid(len(by_section), 2.8, *labels)
    for ax, (section, rows) in zip(axes, by_section, strict=True):
        sns.scatterplot(rows, x=x, y=y, hue=hue, style=hue, alpha=0.7, ax=ax)
        ax.set(title=wrap(section), xlabel="", ylabel="")
    return figure


def by_raw_score(design: Design, curves: pd.DataFrame, column: str, label: str) -> Figure:
    """A column of each population's curve, with the total group's in front."""
    label += f"\n({wrap(design.score_unit, 40)})"
    by_section = curves.groupby("section", sort=False)
    figure, axes = grid(len(by_section), 2.6, f"Raw score on form {wrap(design.new_form)}", label)
    for ax, (section, rows) in zip(axes, by_section, strict=True):
        wide = rows.pivot_table(column, "raw", ["variable", "group"])
        ax.plot(wide, color=FAINT, linewidth=0.7)
        ax.plot(wide[TOTAL, TOTAL], color=RED)
        for side in (-1, 1) if column == "difference" else ():
            ax.axhline(side * design.dtm(section), **DTM_LINE)
        ax.set_title(wrap(section) if len(by_section) > 1 else "")
    names = {"everybody": RED, "each subgroup": FAINT} if design.subgroups else {"everybody": RED}
    handles = [Line2D([], [], color=colour) for colour in names.values()]
    legend(figure, handles, names, loc="outside upper right", ncols=2)
    return figure


def differences(design: Design, section: str, curves: pd.DataFrame) -> Figure:
    """Subgroup minus total along the score scale, with simultaneous 95% bands."""
    curves, dtm = curves[curves["section"] == section], design.dtm(section)
    rows = dict(iter(curves.groupby(["variable", "group"])))
    scale, step = rows[TOTAL, TOTAL]["scale"].to_numpy(), CURVES_A_PANEL
    families = ([g for g in family if g in rows] for family in design.variables.values())
    batches = [family[at : at + step] for family in families for at in range(0, len(family), step)]
    extent = curves.set_index(["variable", "group"])[["difference", "band_low", "band_high"]]
    extent = extent.abs().groupby(["variable", "group"]).max()
    lines = max(sum(1 + wrap(g.group).count("\n") for g in batch) for batch in batches)
    unit = f"Subgroup minus total\n({wrap(design.score_unit, 40)})"
    height = (1.6 if len(batches) > 2 else 2.0) + 0.14 * lines
    figure, axes = grid(len(batches), height, "Score under the total group's conversion", unit)
    for ax, batch in zip(axes, batches, strict=True):
        for its, shade in zip(map(rows.__getitem__, batch), PALETTE, strict=False):
            ax.fill_between(scale, its["band_low"], its["band_high"], color=shade, alpha=0.14, lw=0)
            ax.plot(scale, its["difference"], color=shade, linewidth=0.8, linestyle=":")
            ax.plot(scale, its["difference"].where(its["band_low"].notna()), color=shade)
        ax.hlines([-dtm, dtm], scale[0], scale[-1], **DTM_LINE)
        variable, names = batch[0].variable, [wrap(subgroup.group) for subgroup in batch]
        bands = extent.loc[variable].max(axis=1)  # one tiny group's may run off the panel
        widest = min(bands.max(), 2 * bands.median())
        reach = 1.05 * max(widest, extent.loc[variable, "difference"].max(), 1.4 * dtm)
        ax.set(title=wrap(variable) if len(design.variables) > 1 else "", ylim=(-reach, reach))
        legend(ax, ax.lines[1::2], names, ncols=2 if max(map(len, names)) < 11 else 1, **BELOW)
    return figure


def overview(design: Design, table: pd.DataFrame) -> Figure:
    """Every subgroup's RESD with its bounds against the DTM, a panel for each score."""
    many = table.groupby("variable")["group"].transform("nunique") > MOST_UNSORTED
    order = -table["resd"].where(many, 0), table["variable"].factorize()[0]
    groups = subgroups_of(table.iloc[np.lexsort(order)])
    names = [wrap(naming(design, [group]), ROW_LABEL) for group in groups]
    lines = np.array([1 + 0.7 * name.count("\n") for name in names])
    heights = dict(zip(groups, lines.cumsum() - lines / 2, strict=True))
    scores = table.groupby("section", sort=False)
    size = WIDTH / min(len(scores), 5), 1.2 + 0.17 * lines.sum()
    picture, axes = panels(len(scores), 5, *size, sharey=True)
    axes[0].set(yticks=list(heights.values()), yticklabels=names, ylim=(lines.sum() + 0.2, -0.2))
    widest = np.nanmax([*1.5 * table["dtm"], *table["resd_high"], *table["resd_second"]])
    drawn = {}
    for ax, (score, rows) in zip(axes, scores, strict=True):
        rows = rows.assign(y=[heights[group] for group in subgroups_of(rows)])
        for reading, its in rows.groupby("reading"):
            ax.hlines(its["y"], its["resd_low"], its["resd_high"], READINGS[reading]["color"])
            (drawn[reading],) = ax.plot(its["resd"], its["y"], linestyle="", **READINGS[reading])
        if rows["resd_second"].notna().any():
            (drawn["second sample"],) = ax.plot(rows["resd_second"], rows["y"], "x", color=MUTED)
        drawn["difference that matters"] = ax.axvline(design.dtm(score), **DTM_LINE)
        ax.set(title=wrap(score, 11) if len(scores) > 1 else "", xlim=(0, 1.05 * widest))
    picture.supxlabel(f"Gap ({wrap(design.score_unit, 40)})")
    legend(picture, list(drawn.values()), drawn, loc="outside upper right", ncols=3)
    return picture
