"""The figures of the score table and of the anchors."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from scorelab.equity.design.structure import Design
from scorelab.equity.figures import BLUE, DTM_LINE, RED, grid
from scorelab.reporting.style import INK, MUTED, PALETTE, legend, wrap

PARTS = {"se_people": "people", "se_anchors": "anchors", "se_method": "method", "se_scale": "scale"}
MOST_NAMED = 8  # anchors in a panel


def table_error(design: Design, table: pd.DataFrame, marks: pd.DataFrame) -> Figure:
    """The whole standard error and its parts along the raw score, with each raw cut."""
    by_section, lines = table.groupby("section", sort=False), {}
    unit = f"Standard error\n({wrap(design.score_unit, 40)})"
    figure, axes = grid(len(by_section), 2.4, f"Raw score on form {wrap(design.new_form)}", unit)
    for ax, (name, rows) in zip(axes, by_section, strict=True):
        (lines["whole"],) = ax.plot(rows["raw"], rows["se"], color=INK, linewidth=2)
        for (part, label), colour in zip(PARTS.items(), PALETTE, strict=False):
            if table[part].any():
                (lines[label],) = ax.plot(rows["raw"], rows[part], color=colour, linewidth=1)
        for cut in marks.loc[marks["section"] == name, "raw_cut"].dropna():
            lines["raw cut"] = ax.axvline(cut, color=MUTED, linestyle=":")
        ax.set(title=wrap(name) if len(by_section) > 1 else "", ylim=(0, None))
    legend(figure, list(lines.values()), lines, loc="outside upper right", ncols=6, columnspacing=1)
    return figure


def ways(design: Design, conversions: pd.DataFrame) -> Figure:
    """Each way's conversion, a panel for each reference form."""
    forms, lines = conversions.columns.unique("reference_form"), {}
    labels = f"Raw score on form {wrap(design.new_form)}", f"Score ({wrap(design.score_unit, 40)})"
    figure, axes = grid(len(forms), 2.8, *labels, sharey=True)
    kinds = conversions.columns.unique("way")
    for ax, form in zip(axes, forms, strict=True):
        for way, scores in conversions[form].items():
            colour = PALETTE[kinds.get_loc(way) % len(PALETTE)]
            (lines[wrap(way, 36)],) = ax.plot(scores, color=colour, linewidth=1.2)
        ax.set_title(f"Through form {wrap(form)}")
    legend(figure, list(lines.values()), lines, loc="outside upper right", ncols=2)
    return figure


def anchors(table: pd.DataFrame) -> Figure:
    """Each anchor item's difficulty on the new form against that on the reference form."""
    by_section, marks = table.groupby("section", sort=False), {}
    labels = "Difficulty on the reference form (SD of ability)", "Difficulty on the new form"
    figure, axes = grid(len(by_section), 2.7, *labels)
    for ax, (section, rows) in zip(axes, by_section, strict=True):
        b, drifted = rows[["b_reference", "b_new"]].clip(-5, 5), rows["drifted"]
        ax.axline((0, 0), slope=1, **DTM_LINE | {"color": MUTED})
        (marks["no drift"],) = ax.plot(*b[~drifted].to_numpy().T, "o", color=BLUE, alpha=0.7)
        if drifted.any():
            (marks["drifted"],) = ax.plot(*b[drifted].to_numpy().T, "D", color=RED)
        named = b.loc[rows.loc[drifted, "effect"].abs().nlargest(MOST_NAMED).index]
        for k, (at, place) in enumerate(named.sort_values("b_reference").iterrows()):
            offset = np.array([0, 6 if k % 2 else -12])  # neighbours go on opposite sides
            ax.annotate(
                rows.at[at, "item"], place, offset, textcoords="offset points", ha="center", size=8
            )
        ax.set_title(wrap(section) if len(by_section) > 1 else "")
    legend(figure, list(marks.values()), marks, loc="outside upper right", ncols=2)
    return figure
