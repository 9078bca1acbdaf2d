"""The figures of the simulation study."""

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from scorelab.equity.power.trials import RULES
from scorelab.reporting.style import WIDTH, colours, legend, panels

SHOWN = [name for rule, name in RULES.items() if rule != "inconclusive"]


def by_size(rates: pd.DataFrame) -> Figure:
    """How often each rule fires against subgroup size, a panel for each true RESD."""
    import seaborn as sns

    named = rates.replace({"rule": RULES}).query("rule in @SHOWN")
    by_violation, colour = named.groupby("violation"), colours(SHOWN)
    figure, axes = panels(len(by_violation), 1, WIDTH, 1.6 + 0.9 / len(by_violation), sharex=True)
    for ax, (violation, table) in zip(axes, by_violation, strict=True):
        for rule, rows in table.sort_values("size").groupby("rule"):
            ax.fill_between(
                rows["size"], rows["low"], rows["high"], color=colour[rule], alpha=0.1, linewidth=0
            )
        sns.lineplot(
            table,
            x="size",
            y="rate",
            hue="rule",
            style="rule",
            hue_order=SHOWN,
            style_order=SHOWN,
            palette=colour,
            markers=True,
            dashes=False,
            ax=ax,
        )
        handles, labels = ax.get_legend_handles_labels()
        ax.legend().remove()
        ax.set(
            xscale="log",
            xlabel="Subgroup size, on each form" if ax is axes[-1] else "",
            ylabel="Share of studies",
            ylim=(-0.03, 1.03),
            title=_title(violation),
        )
        ax.set_xticks(table["size"].unique())
        ax.yaxis.set_major_formatter(PercentFormatter(1))
    legend(figure, handles, labels, ncols=2)
    return figure


def by_fault(rates: pd.DataFrame) -> Figure:
    """The mean RESD that is found under each fault of the questionnaire."""
    import seaborn as sns

    table = rates.drop_duplicates(["fault", "violation"])
    table = table.assign(truth=table["violation"].map(_title)).replace({"fault": {"none": "sound"}})
    figure, (ax,) = panels(1, width=WIDTH, height=3.0)
    palette = colours(table["truth"])
    sns.barplot(table, y="fault", x="mean_resd", hue="truth", palette=palette, saturation=1, ax=ax)
    ax.set(xlabel="Mean RESD found (points)", ylabel="Background answers")
    legend(figure, *ax.get_legend_handles_labels())
    ax.legend().remove()
    return figure


def _title(violation: float) -> str:
    return f"True RESD of {violation:g} DTM" if violation else "A fair test"
