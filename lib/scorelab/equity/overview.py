"""All the groups at a glance: the report's figure, and the groups that need no paragraph."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from scorelab.equity.analysis.replication import DISAGREE
from scorelab.equity.analysis.verdicts import INCONCLUSIVE, MATTERS, NEGLIGIBLE, Obstacle
from scorelab.equity.design.structure import Design, Subgroup
from scorelab.equity.figures import BLUE, DTM_LINE, OCHRE, RED, Style
from scorelab.equity.wording import dtm, listed, naming, on, subgroups_of
from scorelab.reporting import Finding, Urgency, figure
from scorelab.reporting.style import MUTED, legend, panels, wrap

READINGS: dict[str, Style] = {
    MATTERS: {"color": RED, "marker": "D"},
    DISAGREE: {"color": OCHRE, "marker": "s"},
    INCONCLUSIVE: {"color": OCHRE, "marker": "o", "markerfacecolor": "white"},
    NEGLIGIBLE: {"color": BLUE, "marker": "o"},
}
MOST_UNSORTED = 6  # a variable with more groups is drawn in order of size
ROW_LABEL = 32  # characters a line


def introduction(design: Design, table: pd.DataFrame) -> Iterator[Finding]:
    """The terms that the findings on the groups use, with the figure."""
    if table["resd"].isna().all() or (design.checks.failed() and table["obstacle"].notna().all()):
        return
    text = (
        f"One score table converts everybody's raw scores on form {design.new_form}. It was made "
        "again from each group alone. A group's gap is the typical distance between the two "
        "tables: how much its members' scores depend on the form that they took. A gap is real if "
        f"it is beyond chance, and matters if it also reaches {dtm(design)}, the difference that "
        "matters. It is negligible if it is surely smaller, and otherwise inconclusive."
    )
    caption = "Each group's gap. The true gap is unlikely to lie beyond either end of its line."
    alt = "Each group's gap and its bounds against the difference that matters, marked by verdict."
    overview = figure("overview", partial(draw, design, table), caption, alt)
    yield Finding(Urgency.BACKGROUND, "What was compared", text, (overview,))


def other_groups(design: Design, table: pd.DataFrame) -> Iterator[Finding]:
    """The groups in this `table` of readings, none of which is flagged."""
    if len(unsure := table[(table["reading"] == INCONCLUSIVE) & table["obstacle"].isna()]):
        names = naming(design, subgroups_of(unsure))
        text = f"The data cannot tell whether the gap is large enough to matter for {names}."
        ways = "merge small groups (`collapse`), or pool several administrations"
        if len(growth := (unsure["n_needed"] / unsure["n"]).dropna()):
            sampled = "schools or centres" if design.clustered else "people"
            ways += f": it takes about {float(f'{growth.median():.2g}'):,g} times as many {sampled}"
        yield Finding(Urgency.OPEN, "Inconclusive", text, step=f"To settle open groups, {ways}.")
    for obstacle, rows in table.groupby("obstacle", sort=False):
        text = f"{naming(design, subgroups_of(rows))}: {obstacle}."
        if obstacle in set(Obstacle) - {Obstacle.NOT_CONVERGED}:
            text += " Merge such groups with `collapse`."
        yield Finding(Urgency.OPEN, "No verdict", text)
    doubtful = subgroups_of(table[table["reading"] != NEGLIGIBLE])
    if cleared := [group for group in subgroups_of(table) if group not in doubtful]:
        text = f"Over the whole scale, the gap is negligible for {naming(design, cleared)}."
        yield Finding(Urgency.CLEAR, "Cleared", text)


def at_some_scores(design: Design, past: pd.DataFrame) -> Iterator[Finding]:
    """The runs of scores at which the whole band of such a group lies `past` the DTM."""
    if len(past):
        places = (
            f"{naming(design, [Subgroup(row.variable, row.group)])}{on(design, row.section)} at "
            f"raw scores of {row.raw_from:g} to {row.raw_to:g}"
            for row in past.itertuples()
        )
        text = f"The gap is surely large enough to matter for {listed(places)}."
        step = None if design.cut_scores else "Give any pass marks as `cut_scores`, and run again."
        lead = "Some groups have a gap that matters only at certain scores."
        yield Finding(Urgency.CAUTION, "At some scores", text, step=step, lead=lead)


def draw(design: Design, table: pd.DataFrame) -> Figure:
    """Every subgroup's RESD with its bounds against the DTM, a panel for each score."""
    many = table.groupby("variable")["group"].transform("nunique") > MOST_UNSORTED
    order = -table["resd"].where(many, 0), table["variable"].factorize()[0]
    groups = subgroups_of(table.iloc[np.lexsort(order)])
    names = [wrap(naming(design, [group]), ROW_LABEL) for group in groups]
    lines = np.array([1 + 0.7 * name.count("\n") for name in names])
    heights = dict(zip(groups, lines.cumsum() - lines / 2, strict=True))
    scores = table.groupby("section", sort=False)
    size = 6 / min(len(scores), 5), 1.2 + 0.17 * lines.sum()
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
