"""Compare: each subgroup's difference from the total, and the paper's indices of it."""

from functools import partial

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from scorelab.equity.design.structure import KEYS, Design
from scorelab.equity.report import marks
from scorelab.equity.report.base import PAPER, BaseReport
from scorelab.equity.report.wording import titled
from scorelab.reporting import Block
from scorelab.reporting.style import MUTED, WIDTH, colours, legend, panels, wrap
from scorelab.responses import TOTAL

NOTHING = "There is no subgroup conversion to compare with everybody's."
SCORE_AXIS = "Score under the total group's conversion"


def differences(
    report: BaseReport, plan: Design, curves: pd.DataFrame, ranges: pd.DataFrame
) -> Block:
    compared = curves.loc[curves["variable"] != TOTAL, "section"].unique()
    figures = [
        report.figure(
            f"differences_{section}",
            partial(
                draw_differences,
                curves[curves["section"] == section],
                marks.palette(plan),
                plan.dtm(section),
                plan.score_unit,
            ),
            titled(plan, section, "each subgroup's conversion minus the total group's."),
            alt="Difference curves with 95% bands along the score scale, up to four in a panel.",
            paper=f"Figures 1 and 2 of {PAPER}",
        )
        for section in compared
    ]
    caption = (
        "Scores at which a difference reaches the DTM, and how many of the subgroup earn them."
    )
    table = report.table_if_any("ranges", ranges, caption, percent=["share"], folded=True)
    return report.say(*figures, None if figures else NOTHING, table)


def indices(report: BaseReport, plan: Design, table: pd.DataFrame, rmsd: pd.DataFrame) -> Block:
    report.save("rmsd", rmsd, "RMSD at each raw score.")
    if table.empty:
        return report.say(NOTHING)
    published = report.published(4)
    shown = table.set_index(KEYS)[["remsd", "resd", "mean_diff"]]
    shown = report.beside(shown, None if published is None else published.set_index(KEYS))
    remsd = table.groupby(["section", "variable"])["remsd"].first()
    figures = [
        report.figure(
            f"rmsd_{section}",
            partial(draw_rmsd, rows, remsd[section], plan.dtm(section), plan.score_unit),
            titled(plan, section, "RMSD at each score, and REMSD."),
            alt="RMSD along the score scale against the DTM, a line for each variable.",
            paper=f"Figures 3 and 4 of {PAPER}",
        )
        for section, rows in rmsd.groupby("section", sort=False)
    ]
    caption = (
        f"Indices of subgroup dependence, in {plan.score_unit}. REMSD belongs to the variable."
    )
    paper = f"Table 4 of {PAPER}"
    return report.say(report.table(None, shown, caption, paper=paper, csv="indices"), *figures)


def draw_differences(curves: pd.DataFrame, palette: marks.Palette, dtm: float, unit: str) -> Figure:
    """Subgroup minus total along the score scale, with simultaneous 95% bands."""
    rows = dict(iter(curves.groupby(["variable", "group"], sort=False)))
    scale, batches = rows[TOTAL, TOTAL]["scale"].to_numpy(), []
    for variable, shades in palette.items():
        drawn = (
            [g for g in batch if (variable, g) in rows] for batch in marks.in_batches([*shades])
        )
        batches += [(variable, batch) for batch in drawn if batch]
    extent = curves.set_index(["variable", "group"])[["difference", "band_low", "band_high"]]
    extent = extent.abs().groupby(["variable", "group"]).max()
    lines = max(sum(1 + wrap(g).count("\n") for g in batch) for _, batch in batches)
    figure, axes = marks.grid(
        len(batches),
        (1.6 if len(batches) > 2 else 2.0) + 0.14 * lines,
        SCORE_AXIS,
        marks.with_unit("Subgroup minus total", unit, "\n"),
    )
    for ax, (variable, batch) in zip(axes, batches, strict=True):
        for group in batch:
            its, shade = rows[variable, group], palette[variable][group]
            ax.fill_between(scale, its["band_low"], its["band_high"], color=shade, alpha=0.14, lw=0)
            ax.plot(scale, its["difference"], color=shade, linewidth=0.8, linestyle=":")
            ax.plot(scale, its["difference"].where(its["band_low"].notna()), color=shade)
        ax.hlines([-dtm, dtm], scale[0], scale[-1], **marks.DTM_LINE)
        bands = extent.loc[variable].max(axis=1)  # one tiny group's may run off the panel
        widest = min(bands.max(), 2 * bands.median())
        reach = 1.05 * max(widest, extent.loc[variable, "difference"].max(), 1.4 * dtm)
        ax.set(title=wrap(variable) if len(palette) > 1 else "", ylim=(-reach, reach))
        handles = [Line2D([], [], color=palette[variable][group]) for group in batch]
        names = [wrap(group) for group in batch]
        across = 2 if max(map(len, names)) < 11 else 1
        place = {"loc": "upper left", "bbox_to_anchor": (0, -0.17), "borderaxespad": 0}
        legend(ax, handles, names, ncols=across, columnspacing=1, handlelength=1.2, **place)
    return figure


def draw_rmsd(curves: pd.DataFrame, remsd: pd.Series, dtm: float, unit: str) -> Figure:
    """Each variable's RMSD along the score scale, with its REMSD, against the DTM."""
    figure, (ax,) = panels(1, width=WIDTH, height=2.9 + 0.08 * len(remsd))
    variables, lines = curves["variable"].unique(), []
    for variable, shade in colours(variables).items():
        rows = curves[curves["variable"] == variable]
        lines += ax.plot(rows["scale"], rows["rmsd"], color=shade)
        ax.plot(
            1, remsd[variable], "<", color=shade, transform=ax.get_yaxis_transform(), clip_on=False
        )
    limit = ax.axhline(dtm, **marks.DTM_LINE)
    top = 1.1 * max(curves["rmsd"].max(), dtm)
    ax.set(xlabel=SCORE_AXIS, ylabel=marks.with_unit("RMSD", unit, "\n"), ylim=(0, top))
    mean = Line2D([], [], color=MUTED, marker="<", linestyle="")
    legend(figure, [*lines, mean, limit], [*(wrap(v, 30) for v in variables), "REMSD", "DTM"])
    return figure
