"""Clusters of items: the tree, what each cluster holds, and how stable it is."""

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from scipy.cluster.hierarchy import leaves_list
from sklearn.metrics import adjusted_rand_score

from scorelab.prose import counted, listed
from scorelab.reporting import Block, Report, number, style
from scorelab.reporting.formatting import span
from scorelab.subscores.analysis import Analysis
from scorelab.subscores.report.shared import (
    GREY,
    Saved,
    corner,
    on_stand_in,
    paper,
    published,
)
from scorelab.subscores.sample.data_sets import DataSet
from scorelab.subscores.structure.clusters import Partition, Tree
from scorelab.subscores.structure.confirmation import Confirmation
from scorelab.subscores.structure.stability import STABLE, Stability

UNCONFIRMED = " A tree can always be cut: DETECT has not confirmed that these items form clusters."
MOST_LABELLED = 64  # leaves; a longer tree would not fit a page


def show_angles(report: Report, angles: pd.DataFrame) -> Block:
    return corner(report, angles, "Degrees", digits=1)


def show(
    report: Report, data: DataSet, tree: Tree, clusters: Partition, confirmation: Confirmation
) -> Block:
    if len(clusters.names) == 1:
        aside = clusters.items[~tree.kept]
        return report.say(
            "The items make one cluster: the whole test."
            + f" Loading on nothing or against the rest: {listed(aside)}." * bool(len(aside))
        )
    figure = report.figure(
        f"dendrogram_{data.name}",
        partial(
            dendrogram, tree.merges, tree.codes.max() + 1, _leaves(tree, clusters), clusters.names
        ),
        "The tree of items. The dotted line is the cut, and colours are the final clusters.",
        f"A dendrogram of {tree.kept.sum()} items, in {len(clusters.names)} coloured clusters.",
        paper=paper("Figure 2"),
    )
    table = report.table(
        None,
        _content(data, clusters),
        "What each cluster holds of the pool's items.",
        csv="cluster_content",
        paper=paper("Table 8"),
    )
    return report.say(
        _reading(tree, clusters) + UNCONFIRMED * (not confirmation.contrast.confirmed),
        figure,
        table,
        published(report, 8),
        _known_truth(data, tree, clusters) if on_stand_in(report) else None,
    )


def _reading(tree: Tree, clusters: Partition) -> str:
    text = f"The tree is cut into {counted(tree.codes.max() + 1, 'cluster')}."
    if (agreement := adjusted_rand_score(clusters.codes, tree.codes)) < 1:
        text += (
            f" The conditional correlations correct the cut, giving the {len(clusters.names)} "
            f"clusters used below (adjusted Rand index between the two: {number(agreement, 2)})."
        )
    if len(aside := clusters.items[~tree.kept]):
        text += f" Set aside, as loading on nothing or against the rest: {listed(aside)}."
    if single := list(np.array(clusters.names)[clusters.member.sum(axis=0) < 2]):
        text += f" A cluster of one item is listed but has no reliability: {listed(single)}."
    return text


def _known_truth(data: DataSet, tree: Tree, clusters: Partition) -> str:
    found = recovery(data, tree, clusters).iloc[0]
    return (
        f"These data are simulated from {found['true_clusters']:.0f} skills. The clusters agree "
        f"with them at an adjusted Rand index of {found['final_agreement']:.2f} (1 is perfect)."
    )


def show_stability(report: Report, stability: Stability) -> Block:
    overlap = stability.clusters.rename_axis("cluster")
    if len(overlap) == 1:
        return report.say("With one cluster there is nothing to resample.")
    stable = overlap >= STABLE
    table = overlap.to_frame().assign(stable=stable)
    return report.say(
        f"The {len(overlap)} clusters have a stability of {span(overlap, 3)}, and "
        f"{'all' if stable.all() else stable.sum() or 'none'} "
        f"{'reaches' if stable.sum() < 2 else 'reach'} the bar of {STABLE}.",
        report.table(
            None,
            table,
            "Bootstrap stability.",
            csv="cluster_stability",
            digits=3,
            mark=~stable,
            folded=True,
        ),
    )


def saved(analysis: Analysis) -> Saved:
    data, tree, clusters = analysis.data, analysis.tree, analysis.clusters
    own = analysis.stability.items.to_numpy()[np.arange(len(data.items)), clusters.codes]
    table = data.items[["section", "type", "passage"]].assign(
        tree_cluster=pd.array(np.where(tree.kept, tree.codes + 1, None), dtype="Int64"),
        stability=own,
    )
    table = clusters.to_frame().join(table).rename_axis("item").reset_index()
    yield "clusters", table, "Each item's cluster."
    overlap = analysis.stability.clusters.rename_axis("cluster").reset_index(name="stability")
    yield "cluster_stability", overlap, "Each cluster's bootstrap stability."
    yield "cluster_content", _content(data, clusters), "What each cluster holds."


def _content(data: DataSet, clusters: Partition) -> pd.DataFrame:
    """What each cluster holds: its types, else its sections, else the items themselves."""
    varied = [column for column in ("type", "section") if data.items[column].nunique() > 1]
    rows = []
    for name in [*clusters.names, *set(clusters.labels) - set(clusters.names)]:
        own = data.items[clusters.labels == name]
        counts = own[varied[0]].fillna("not declared").value_counts().items() if varied else None
        parts = [f"{label} ({n})" for label, n in counts] if counts else map(str, own.index)
        rows.append((name, len(own), "; ".join(parts)))
    return pd.DataFrame(rows, columns=["cluster", "items", "content"])


def recovery(data: DataSet, tree: Tree, clusters: Partition) -> pd.DataFrame:
    """Adjusted Rand indices against the stand-in's true skills."""
    from scorelab.examples.subscore_stand_in import true_skills

    truth = true_skills(data.items)
    row = {
        "true_clusters": truth.nunique(),
        "tree_clusters": tree.codes.max() + 1,
        "tree_agreement": adjusted_rand_score(tree.codes, truth),
        "final_clusters": len(clusters.names),
        "final_agreement": adjusted_rand_score(clusters.codes, truth),
    }
    return pd.DataFrame([row])


def _leaves(tree: Tree, clusters: Partition) -> pd.Series:
    """The final cluster of each item in the tree."""
    return pd.Series(clusters.codes, clusters.items)[tree.kept]


def dendrogram(merges: np.ndarray, cut: int, leaves: pd.Series, names: tuple[str, ...]) -> Figure:
    """The tree on its side. A branch is coloured if all of its items end up in one cluster."""
    order, colour = leaves_list(merges), [*style.colours(names).values(), GREY]
    place, height, owner = list(np.argsort(order).astype(float)), [0.0] * len(order), list(leaves)
    branches = []
    for first, second, angle, _ in merges:
        a, b = int(first), int(second)
        corners = [(height[a], place[a]), (angle, place[a]), (angle, place[b])]
        branches.append([*corners, (height[b], place[b])])
        place.append((place[a] + place[b]) / 2)
        height.append(angle)
        owner.append(owner[a] if owner[a] == owner[b] else -1)

    labelled, top = len(order) <= MOST_LABELLED, max(merges[-1, 2], 1) * 1.04
    inches = (0.125 * len(order) if labelled else 4.2) + 0.7 + 0.17 * len(names)
    figure, (ax,) = style.panels(1, width=style.WIDTH, height=inches)
    colours = [colour[code] for code in owner]
    ax.add_collection(LineCollection(branches, colors=colours[len(order) :], linewidths=0.8))
    strip = [[(0, row - 0.5), (0, row + 0.5)] for row in place[: len(order)]]
    ax.add_collection(
        LineCollection(strip, colors=colours[: len(order)], lw=6, capstyle="butt", clip_on=False)
    )
    if 1 < cut < len(order):
        ax.axvline(merges[-cut:, 2][:2].mean(), color=style.INK, linestyle=":", linewidth=0.9)
    for row, item in enumerate(leaves.index[order] if labelled else []):
        # One text a leaf is several times quicker to draw than a tick a leaf.
        ax.text(-0.02 * top, row, style.shorten(item, 32), ha="right", va="center", fontsize=7.5)
    ax.set(xlim=(0, top), ylim=(len(order) - 0.4, -0.6), yticks=[], xlabel="Angle (degrees)")
    ax.set_ylabel("" if labelled else f"{len(order)} items", labelpad=8)
    ax.spines["left"].set_visible(False)
    handles = [Line2D([], [], marker="s", linestyle="", color=c) for c in colour[:-1]]
    style.legend(figure, handles, [style.wrap(name, 70) for name in names])
    return figure
