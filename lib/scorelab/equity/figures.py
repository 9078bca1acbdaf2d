"""The study's figures, and the marks and panels that they share."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure as Figure
from matplotlib.lines import Line2D

from scorelab.equity.analysis.replication import DISAGREE
from scorelab.equity.analysis.verdicts import INCONCLUSIVE, MATTERS, NEGLIGIBLE
from scorelab.equity.design.structure import Design
from scorelab.errors import InputError
from scorelab.reporting.style import INK, MUTED, PALETTE, WIDTH, legend, panels, wrap
from scorelab.responses import TOTAL

Style = dict[str, Any]
BLUE, RED, OCHRE, FAINT = "#0072b2", "#b2182b", "#8c6d1f", "#9db8cc"
READINGS: dict[str, Style] = {
    MATTERS: {"color": RED, "marker": "D"},
    DISAGREE: {"color": OCHRE, "marker": "s"},
    INCONCLUSIVE: {"color": OCHRE, "marker": "o", "markerfacecolor": "white"},
    NEGLIGIBLE: {"color": BLUE, "marker": "o"},
}
DTM_LINE: Style = {"color": INK, "linewidth": 1.0}
CURVES_A_PANEL = 4
MOST_UNSORTED = 6  # a variable with more groups is drawn in order of size
ROW_LABEL = 24  # characters a line


def grid(n: int, height: float, x: str, y: str, **subplots: Any) -> tuple[Figure, list[Axes]]:
    """Panels two abreast, under one label for each axis."""
    if not n:
        raise InputError("This result holds nothing to plot.")
    figure, axes = panels(n, 2, WIDTH / min(n, 2), height + 0.4 / -(-n // 2), **subplots)
    figure.supxlabel(x)
    figure.supylabel(y, multialignment="center")
    return figure, axes


def in_batches(table: pd.DataFrame) -> list[tuple[str, dict[str, str]]]:
    """A variable and its groups' colours for each panel, few enough to be told apart."""
    batches = []
    for variable, rows in table[table["variable"] != TOTAL].groupby("variable", sort=False):
        groups = rows["group"].unique()
        for at in range(0, len(groups), CURVES_A_PANEL):
            batch = groups[at : at + CURVES_A_PANEL]
            batches.append((variable, dict(zip(batch, PALETTE, strict=False))))
    return batches


def items(parameters: pd.DataFrame) -> Figure:
    """The total group's slopes against its difficulties."""
    total = parameters[parameters["variable"] == TOTAL]
    return _scatter(total, "b", "a", "form", "Difficulty b (SD of ability)", "Slope a")


def links(constants: pd.DataFrame) -> Figure:
    """Every population's linking constants."""
    labels = "Intercept B (SD of ability)", "Slope A"
    return _scatter(constants, "intercept", "slope", "reference_form", *labels)


def _scatter(table: pd.DataFrame, x: str, y: str, hue: str, *labels: str) -> Figure:
    import seaborn as sns

    by_section = table.groupby("section", sort=False)
    figure, axes = grid(len(by_section), 2.8, *labels)
    for ax, (section, rows) in zip(axes, by_section, strict=True):
        sns.scatterplot(rows, x=x, y=y, hue=hue, style=hue, alpha=0.7, ax=ax)
        ax.set(title=wrap(section), xlabel="", ylabel="")
    return figure


def by_raw_score(design: Design, curves: pd.DataFrame, column: str, label: str) -> Figure:
    """A column of each population's curve, with the total group's in front."""
    by_section = curves.groupby("section", sort=False)
    figure, axes = grid(len(by_section), 2.6, f"Raw score on form {wrap(design.new_form)}", label)
    for ax, (section, rows) in zip(axes, by_section, strict=True):
        wide = rows.pivot_table(column, "raw", ["variable", "group"])
        ax.plot(wide, color=FAINT, linewidth=0.7)
        ax.plot(wide[TOTAL, TOTAL], color=RED)
        ax.set_title(wrap(section) if len(by_section) > 1 else "")
    names = {"everybody": RED, "each subgroup": FAINT} if design.subgroups else {"everybody": RED}
    handles = [Line2D([], [], color=colour) for colour in names.values()]
    legend(figure, handles, names, loc="outside upper right", ncols=2)
    return figure


def operational(design: Design, curves: pd.DataFrame) -> Figure:
    """Each conversion minus the reported one, between lines at the DTM."""
    label = f"Found minus reported\n({wrap(design.score_unit, 40)})"
    figure = by_raw_score(design, curves, "difference", label)
    for ax, section in zip(figure.axes, curves["section"].unique(), strict=True):
        for side in -1, 1:
            ax.axhline(side * design.dtm(section), **DTM_LINE)
    return figure


def differences(design: Design, section: str, curves: pd.DataFrame) -> Figure:
    """Subgroup minus total along the score scale, with simultaneous 95% bands."""
    curves, dtm = curves[curves["section"] == section], design.dtm(section)
    rows, batches = dict(iter(curves.groupby(["variable", "group"]))), in_batches(curves)
    scale = rows[TOTAL, TOTAL]["scale"].to_numpy()
    extent = curves.set_index(["variable", "group"])[["difference", "band_low", "band_high"]]
    extent = extent.abs().groupby(["variable", "group"]).max()
    lines = max(sum(1 + wrap(g).count("\n") for g in batch) for _, batch in batches)
    figure, axes = grid(
        len(batches),
        (1.6 if len(batches) > 2 else 2.0) + 0.14 * lines,
        "Score under the total group's conversion",
        f"Subgroup minus total\n({wrap(design.score_unit, 40)})",
    )
    for ax, (variable, shades) in zip(axes, batches, strict=True):
        for group, shade in shades.items():
            its = rows[variable, group]
            ax.fill_between(scale, its["band_low"], its["band_high"], color=shade, alpha=0.14, lw=0)
            ax.plot(scale, its["difference"], color=shade, linewidth=0.8, linestyle=":")
            ax.plot(scale, its["difference"].where(its["band_low"].notna()), color=shade)
        ax.hlines([-dtm, dtm], scale[0], scale[-1], **DTM_LINE)
        bands = extent.loc[variable].max(axis=1)  # one tiny group's may run off the panel
        widest = min(bands.max(), 2 * bands.median())
        reach = 1.05 * max(widest, extent.loc[variable, "difference"].max(), 1.4 * dtm)
        ax.set(title=wrap(variable) if len(design.variables) > 1 else "", ylim=(-reach, reach))
        handles = [Line2D([], [], color=shade) for shade in shades.values()]
        names = [wrap(group) for group in shades]
        across = 2 if max(map(len, names)) < 11 else 1
        place = {"loc": "upper left", "bbox_to_anchor": (0, -0.17), "borderaxespad": 0}
        legend(ax, handles, names, ncols=across, columnspacing=1, handlelength=1.2, **place)
    return figure


def overview(design: Design, table: pd.DataFrame) -> Figure:
    """Every subgroup's RESD with its bounds against the DTM, a panel for each score."""
    many = table.groupby("variable")["group"].transform("nunique") > MOST_UNSORTED
    order = -table["resd"].where(many, 0), table["variable"].factorize()[0]
    table = table.iloc[np.lexsort(order)]
    scores, (places, ticks) = table["section"].unique(), _rows(table)
    across = min(len(scores), 5)
    figure, axes = panels(len(scores), 5, 6.0 / across, 1.2 + 0.17 * max(ticks), sharey=True)
    axes[0].set(yticks=list(ticks), yticklabels=ticks.values(), ylim=(max(ticks) + 0.8, 0))
    for label, y in zip(axes[0].get_yticklabels(), ticks, strict=True):
        label.set_fontweight("normal" if y in places.values() else "bold")
    widest = np.nanmax([*1.5 * table["dtm"], *table["resd_high"], *table["resd_second"]])
    drawn = {}
    for ax, (score, rows) in zip(axes, table.groupby("section", sort=False), strict=True):
        y = np.array([places[row.variable, row.group] for row in rows.itertuples()])
        for reading, mark in READINGS.items():
            if len(its := rows[(these := rows["reading"] == reading)]):
                ax.hlines(y[these], its["resd_low"], its["resd_high"], mark["color"])
                (drawn[reading],) = ax.plot(its["resd"], y[these], linestyle="", **mark)
        if rows["resd_second"].notna().any():
            (drawn["second sample"],) = ax.plot(rows["resd_second"], y, "x", color=MUTED)
        drawn["difference that matters"] = ax.axvline(design.dtm(score), **DTM_LINE)
        ax.set(title=wrap(score, 11) if len(scores) > 1 else "", xlim=(0, 1.05 * widest))
        ax.grid(axis="y", visible=False)
    figure.supxlabel(f"Gap ({wrap(design.score_unit, 40)})")
    legend(figure, list(drawn.values()), drawn, loc="outside upper right", ncols=3)
    return figure


def _rows(table: pd.DataFrame) -> tuple[dict[tuple[str, str], float], dict[float, str]]:
    """Each subgroup's height on the y axis, and the labels by height, with each variable's."""
    places, ticks, y = {}, {}, 0.0
    for variable, rows in table.groupby("variable", sort=False):
        for group in [None, *rows["group"].unique()]:
            text = wrap(variable if group is None else group, ROW_LABEL)
            room = 1 + 0.7 * text.count("\n")
            ticks[y + room / 2] = text
            if group is not None:
                places[variable, group] = y + room / 2
            y += room
    return places, ticks
