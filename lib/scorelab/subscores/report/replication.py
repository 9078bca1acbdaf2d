"""Does it replicate across forms?"""

from collections.abc import Mapping
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from scorelab.prose import counted
from scorelab.psychometrics.inference import ALPHA
from scorelab.reporting import Block, style
from scorelab.reporting.formatting import span
from scorelab.subscores.analysis import Analysis
from scorelab.subscores.report.candidates import structure
from scorelab.subscores.report.shared import GREY, BaseReport, paper, stack
from scorelab.subscores.sample.data_sets import POOL
from scorelab.subscores.sample.pool import FORM_PEOPLE
from scorelab.subscores.structure.replication import Replication

SHADES = {"none": "#ffffff", "partial": GREY, "same": style.INK}
NOT_COMPARED = "#e8f1f8"


def show(report: BaseReport, analyses: Mapping[str, Analysis], replication: Replication) -> Block:
    pairs, matches = replication.pairs, replication.matches
    report.save("cluster_matches", matches, "Each cluster against those of the other data sets.")
    table = stack({name: summary(analysis) for name, analysis in analyses.items()}, "data_set")
    parts = [
        report.conclusion(matching(pairs) + _rotation(pairs)),
        report.table("summary", table, "The structure of each data set."),
    ]
    if len(matches):
        names = {name: analysis.clusters.names for name, analysis in analyses.items()}
        caption = "How alike in make-up the clusters of different data sets are."
        alt = "A grid of every cluster against every other, dark where they match."
        draw = partial(grid, matches, names)
        parts.append(report.figure("cluster_grid", draw, caption, alt, paper=paper("Figure 3")))
    if len(pairs):
        caption = "Each two data sets, against chance. The pool includes the forms' own people."
        shown = pairs.drop(columns=["matched_on", "factors"])
        parts.append(report.table("replication", pairs, caption, show=shown, folded=True))
    return report.say(*parts)


def summary(analysis: Analysis) -> pd.DataFrame:
    """`structure` is confirmed if the clusters found, the sections or the item types are."""
    own = structure(analysis.splits, analysis.contrasts, analysis.advice.withheld)
    confirmed = own[own["confirmed"]]
    verdict = "confirmed" if len(confirmed) else "not confirmed"
    row = {
        "n": analysis.data.n,
        "items": len(analysis.data.items),
        "parallel_dimensions": analysis.parallel.dimensions,
        "dimensions": analysis.solutions[-1].dimensions,
        "clusters": len(analysis.clusters.names),
        "structure": "withheld" if analysis.advice.withheld else verdict,
        "confirmed_for": ", ".join(confirmed["source"]),
        "borderline": confirmed["borderline"].all() if len(confirmed) else own["borderline"].any(),
    }
    return pd.DataFrame([row])


def matching(pairs: pd.DataFrame) -> str:
    forms = pairs[pairs["data_set"] != POOL]
    if forms.empty:
        return (
            "Replication cannot be judged: it takes two forms analysed one by one, by default "
            f"with {FORM_PEOPLE} people each."
        )
    matched = forms.dropna(subset="overlap")
    if matched.empty:
        return "The forms declare no item types and share too few items for clusters to be matched."
    better = matched["overlap_p"] < ALPHA
    answer = "Partly" if better.mean() >= 0.5 else "Hardly" if better.any() else "No"
    answer = "Yes" if better.all() else answer
    return (
        f"{answer}: clusters match better than chance in {better.sum()} of "
        f"{counted(len(matched), 'pair')} of forms. A cluster shares "
        f"{matched['overlap'].mean():.0%} of its make-up with its best match, where chance "
        f"gives {matched['overlap_chance'].mean():.0%}."
    )


def _rotation(pairs: pd.DataFrame) -> str:
    forms = pairs[pairs["data_set"] != POOL]
    rotated = forms.dropna(subset="congruence")
    if rotated.empty:
        return " No two forms share enough items and factors for a common rotation." * bool(
            len(forms)
        )
    return (
        f" A common rotation is possible for {counted(len(rotated), 'pair')}, with a congruence "
        f"of {span(rotated['congruence'])} against {span(rotated['congruence_chance'])} by chance."
    )


def grid(matches: pd.DataFrame, clusters: Mapping[str, tuple[str, ...]]) -> Figure:
    """Every cluster against every cluster of the other data sets."""
    keys = [(name, cluster) for name, names in clusters.items() for cluster in names]
    place = {key: position for position, key in enumerate(keys)}
    cells = np.full((len(keys),) * 2, np.nan)
    for row in matches.itertuples():
        i, j = place[row.data_set, row.cluster], place[row.other_data_set, row.other_cluster]
        cells[i, j] = cells[j, i] = list(SHADES).index(row.match)
    labels = [style.wrap(f"{name}: {cluster}", 42) for name, cluster in keys]
    pitch = 0.03 + 0.11 * max(label.count("\n") + 1 for label in labels)
    figure, (ax,) = style.panels(
        1, width=style.WIDTH, height=float(np.clip(pitch * len(keys), 2, 8)) + 1
    )
    shades = ListedColormap(list(SHADES.values())).with_extremes(bad=NOT_COMPARED)
    edges = np.arange(len(keys) + 1) - 0.5
    ax.pcolormesh(edges, edges, cells, cmap=shades, vmin=0, vmax=2)
    sizes = np.array([len(names) for names in clusters.values()])
    ends = np.cumsum(sizes) - 0.5
    ax.vlines(ends[:-1], edges[0], edges[-1], color=style.PALETTE[0], linewidth=0.8)
    ax.hlines(ends[:-1], edges[0], edges[-1], color=style.PALETTE[0], linewidth=0.8)
    ax.set_yticks(range(len(keys)), labels, fontsize=min(7.5, 420 / len(keys)))
    ax.set_xticks(ends - sizes / 2, [style.shorten(name, 8) for name in clusters])
    ax.set(ylim=(edges[-1], edges[0]), xlabel="The same clusters, by data set")
    ax.grid(False)
    ax.spines[:].set_visible(True)
    handles = [Patch(facecolor=c, edgecolor=style.MUTED) for c in [*SHADES.values(), NOT_COMPARED]]
    style.legend(figure, handles, ["No match", "Partial", "Same", "Not compared"], ncols=4)
    return figure
