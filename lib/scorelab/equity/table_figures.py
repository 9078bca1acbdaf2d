"""The figures of the score table and of the anchors."""

import pandas as pd
import seaborn as sns

from scorelab.equity.design.structure import Design
from scorelab.equity.figures import Figure, _scatter, grid
from scorelab.reporting.style import INK, wrap


def table_error(design: Design, table: pd.DataFrame) -> Figure:
    """The score table's whole standard error and its parts, along the raw score."""
    by_section = table.groupby("section", sort=False)
    unit = f"Standard error\n({wrap(design.score_unit, 40)})"
    figure, axes = grid(len(by_section), 2.4, f"Raw score on form {wrap(design.new_form)}", unit)
    for ax, (name, rows) in zip(axes, by_section, strict=True):
        parts = rows.set_index("raw").filter(like="se_").rename(columns=lambda part: part[3:])
        ax.plot(rows["raw"], rows["se"], color=INK, linewidth=2.5, label="whole")
        sns.lineplot(parts, linewidth=1, estimator=None, ax=ax)
        ax.set(title=wrap(name) if len(by_section) > 1 else "", xlabel="", ylim=(0, None))
        ax.legend().set_visible(False)
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside upper right", ncols=5)
    return figure


def anchors(table: pd.DataFrame) -> Figure:
    """Each anchor item's drift against its difficulty."""
    labels = "Difficulty on the reference form (SD of ability)", "Drift (logits)"
    return _scatter(table, "b_reference", "drift", "drifted", *labels)
