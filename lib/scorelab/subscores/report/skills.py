"""A model of correlated skills, and what it says of each subscore's worth to people and groups."""

from collections.abc import Mapping
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from scorelab import subscores
from scorelab.prose import listed
from scorelab.psychometrics.disclosure import MIN_GROUP
from scorelab.psychometrics.sampling import FEWEST_CLUSTERS
from scorelab.reporting import Block, Report, style
from scorelab.reporting.formatting import span
from scorelab.subscores.analysis import Analysis, BySource
from scorelab.subscores.report.shared import SPLITS, Saved, square, stack
from scorelab.subscores.structure.clusters import TYPE
from scorelab.subscores.value.prmse import MOST_ITEMS
from scorelab.subscores.value.splits import SplitFit

NO_SUBSCORE = "With the whole test as the only candidate, there is nothing to compare."
FOR_PEOPLE = "What each score predicts of one person's true skill (PRMSE), on whole forms."
FOR_GROUPS = "What a real group's mean subscore gains over its mean total, with a 95% interval."


def show(report: Report, models: Mapping[str, SplitFit]) -> Block:
    parts = [_correlations(report, s, model) for s, model in models.items() if len(model.names) > 1]
    return report.say(*parts) if parts else report.say(NO_SUBSCORE)


def _correlations(report: Report, source: str, fitted: SplitFit) -> Block:
    pairs, k = subscores.skill_correlations(fitted), len(fitted.names)
    if pairs["correlation"].isna().all():
        return report.say(
            f"The {SPLITS[source]} have no correlations: each is one item or one passage, or too "
            "few people took two of them."
        )
    matrix, upper = np.eye(k), np.triu_indices(k, 1)
    matrix[upper], matrix.T[upper] = pairs["correlation"], pairs["se"]
    caption = (
        f"The {SPLITS[source]}: correlations of the true skills above the diagonal, and their "
        "standard errors below it."
    )
    table = square(pd.DataFrame(matrix, fitted.names))
    return report.say(
        f"The true skills behind the {SPLITS[source]} correlate {span(pairs['correlation'])}.",
        report.table(
            None, table, caption, digits=3, csv="skill_correlations", folded=source == TYPE
        ),
    )


def show_people(report: Report, value: BySource) -> Block:
    parts = {source: table for source, table in value.items() if len(table) > 1}
    if not parts:
        return report.say(NO_SUBSCORE)
    every, least = stack(parts), report.settings.demands.reliability
    figure = report.figure(
        "prmse",
        partial(contest, every, least),
        "How well a person's true skill is predicted, with 95% intervals. The dotted line is the "
        f"reliability demanded ({least:g}).",
        "For each candidate, the PRMSE of its own items, of the total and of the augmented score.",
    )
    columns = ["items_taken", "reliability", "prmse_total", "prmse_augmented", "more_items"]
    table = every[["source", "cluster", *columns]].rename(columns={"reliability": "prmse_subscore"})
    digits = {"items_taken": 1}
    never = f" A dash in the last column means that {MOST_ITEMS} more on each form would not do."
    caption = FOR_PEOPLE + never * bool(table["more_items"].isna().any())
    shown = report.table(None, table, caption, digits=digits, csv="skill_value", folded=True)
    return report.say(figure, shown)


def show_groups(report: Report, value: BySource) -> Block:
    table = stack(value)
    if table.empty:
        return report.say(
            "No subscore is judged for groups. That takes two subscores, and either "
            f"{FEWEST_CLUSTERS} groups or sampled clusters of at least {MIN_GROUP} people, or "
            "fewer groups whose gaps differ by skill."
        )
    bases = listed("the " + table["basis"].drop_duplicates(), None)
    columns = ["basis", "groups", "typical_size", "reliability", "gain", "gain_low", "gain_high"]
    return report.say(
        f"The subscores are judged for {bases}.",
        report.table(None, table, FOR_GROUPS, columns=columns, csv="group_value", folded=True),
    )


def saved(analysis: Analysis) -> Saved:
    splits = analysis.advice.splits.items()
    pairs = stack({source: subscores.skill_correlations(split.fitted) for source, split in splits})
    yield "skill_correlations", pairs, "Correlations of the true skills."
    yield "skill_value", stack({source: split.for_people for source, split in splits}), FOR_PEOPLE
    yield "group_value", stack({source: split.for_groups for source, split in splits}), FOR_GROUPS


def contest(table: pd.DataFrame, least: float) -> Figure:
    """A row for each candidate, under a heading for each split."""
    heads = (table["source"] != table["source"].shift()).to_numpy()
    rows = np.arange(len(table)) + np.cumsum(heads)
    names = [style.wrap(name, 34) for name in table["cluster"]]
    pitch = 0.08 + 0.13 * max(name.count("\n") + 1 for name in names)
    figure, (ax,) = style.panels(1, width=style.WIDTH, height=1.0 + pitch * (rows[-1] + 1))
    marks = [("reliability", "o", -0.2), ("prmse_total", "s", 0), ("prmse_augmented", "D", 0.2)]
    handles = []
    for (column, marker, shift), colour in zip(marks, style.PALETTE, strict=False):
        ax.hlines(rows + shift, table[f"{column}_low"], table[f"{column}_high"], color=colour)
        handles += ax.plot(table[column], rows + shift, marker, color=colour, markersize=3.5)
    ax.axvline(least, color=style.MUTED, linestyle=":", linewidth=1)
    for row, source in zip(rows[heads], table.loc[heads, "source"], strict=True):
        ax.text(0.01, row - 0.9, SPLITS[source].capitalize(), weight="bold", va="center", size=8)
    ax.set_yticks(rows, names)
    ax.set(xlim=(0, 1.01), ylim=(rows[-1] + 0.6, -0.5), xlabel="PRMSE (share of true variance)")
    style.legend(figure, handles, ["Its own items", "The total", "Augmented"], ncols=3)
    return figure
