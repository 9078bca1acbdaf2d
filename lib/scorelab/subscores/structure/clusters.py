"""Angles between items, the average-linkage tree, and the clusters that the report uses."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import fcluster, leaves_list, linkage
from scipy.spatial.distance import squareform

from scorelab.errors import InputError
from scorelab.psychometrics.scores import Scores, as_numbers, as_table
from scorelab.subscores.sample.data_sets import DataSet
from scorelab.subscores.structure.confirmation import (
    Confirmation,
    Contrast,
    confirm,
    consolidate,
    declared_contrast,
)
from scorelab.subscores.structure.factors import Solution, most_dimensions
from scorelab.subscores.structure.folds import Folds, membership
from scorelab.subscores.structure.parallel import ParallelAnalysis
from scorelab.subscores.structure.results import Result
from scorelab.subscores.structure.search import search

SET_ASIDE, WHOLE_TEST = "set aside", "whole test"
MIN_LOADING = 0.2  # of an item's vector, whatever its direction
MOST_DECLARED = 40
CLUSTER, SECTION, TYPE = "cluster", "section", "type"


@dataclass(frozen=True, repr=False)
class Partition(Result):
    """Candidate subscores: `codes` gives each item's place in `names`, or −1 if it has none.

    `source` is "cluster" if they were found in the data, else "section" or "type".
    """

    source: str
    items: pd.Index
    codes: np.ndarray
    names: tuple[str, ...]

    @property
    def member(self) -> np.ndarray:
        return membership(self.codes, len(self.names))

    @property
    def labels(self) -> pd.Series:
        return pd.Series(np.array([*self.names, SET_ASIDE])[self.codes], self.items, name="cluster")

    def to_frame(self) -> pd.DataFrame:
        return self.labels.to_frame()


@dataclass(frozen=True, repr=False)
class Tree(Result):
    """Average linkage over the items marked `kept`; `codes` is its cut, −1 for the others."""

    angles: pd.DataFrame
    oblique_angles: pd.DataFrame
    kept: np.ndarray
    merges: np.ndarray
    codes: np.ndarray

    def to_frame(self) -> pd.DataFrame:
        cut = pd.Series(self.codes + 1, self.angles.index, "Int64", "tree_cluster")
        return cut.where(self.kept).to_frame()


def choose_dimensions(
    parallel: ParallelAnalysis, confirmation: Confirmation, dimensions: int | None = None
) -> int:
    """The user's number; else parallel analysis's, but at least one for each confirmed cluster."""
    wanted = dimensions or max(parallel.dimensions, confirmation.clusters)
    return min(wanted, most_dimensions(len(parallel.observed)))


def angles(vectors: Scores, phi: Scores | None = None) -> pd.DataFrame:
    """Degrees between the rows of `vectors`; the axes are at right angles unless `phi` is given."""
    vectors = as_table(vectors)
    values = as_numbers(vectors).astype(float)
    axes = np.eye(values.shape[1]) if phi is None else as_numbers(as_table(phi))
    if axes.shape != (values.shape[1],) * 2 or not np.isfinite(values.sum() + axes.sum()):
        raise InputError("Angles need complete loadings, and a row of `phi` for each factor.")
    products = values @ axes @ values.T
    length = np.sqrt(np.maximum(np.diag(products), 1e-300))
    degrees = np.degrees(np.arccos(np.clip(products / length[:, None] / length, -1, 1)))
    np.fill_diagonal(degrees, 0)
    return pd.DataFrame((degrees + degrees.T) / 2, index=vectors.index, columns=vectors.index)


def grow_tree(solution: Solution, clusters: int | None = None) -> Tree:
    """Cluster items by the angles between their loadings.

    Items that load on nothing, or run against the items closest to them, are set aside. Unless
    `clusters` is given, the cut has the best mean silhouette among 2 to dimensions + 2 clusters.
    """
    loadings, k = solution.loadings.to_numpy(), solution.dimensions
    common = loadings @ solution.phi.to_numpy() @ loadings.T
    against = (common**3).sum(axis=1) < np.diag(common) ** 3
    kept = (np.diag(common) >= MIN_LOADING**2) & ~against
    if kept.sum() < max(2, clusters or 0):
        kept[:] = True
    between = angles(solution.loadings)
    distances = between.to_numpy()[np.ix_(kept, kept)]
    merges = linkage(squareform(distances), "average")
    counts = [clusters] if clusters else range(2, min(k + 2, kept.sum()) + 1) if k > 1 else [1]
    ranked = merges.copy()
    ranked[:, 2] = np.arange(1, kept.sum())  # so that tied heights still give the count asked for
    cuts = [pd.factorize(fcluster(ranked, max(kept.sum() - n, 0), "distance"))[0] for n in counts]
    codes = np.full(len(kept), -1)
    codes[kept] = max(cuts, key=lambda cut: _silhouette(distances, cut))
    return Tree(between, angles(solution.loadings, solution.phi), kept, merges, codes)


def _silhouette(distances: np.ndarray, codes: np.ndarray) -> float:
    from sklearn.metrics import silhouette_score  # slow to import

    defined = 1 < codes.max() + 1 < len(codes)
    return silhouette_score(distances, codes, metric="precomputed") if defined else 0.0


def find_clusters(
    tree: Tree, folds: Folds, confirmation: Confirmation, clusters: int | None = None
) -> Partition:
    """The tree's clusters, corrected by the conditional correlations if a structure is confirmed.

    Average linkage never undoes an early mistake, and its angles rest partly on imputed
    correlations and on passages. The search starts from the tree's cut, among others, and keeps
    the partition that fits the observed pairs best. An item that runs against its own cluster is
    set aside.
    """
    codes, kept = tree.codes.copy(), tree.kept
    if confirmation.contrast.confirmed and codes.max() > 0:
        codes = search(folds, None, clusters and int(codes.max()) + 1, codes)
        codes = codes if clusters else consolidate(folds, codes)
    place = np.argsort(leaves_list(tree.merges))
    order = np.argsort([np.median(place[codes[kept] == c]) for c in range(codes.max() + 1)])
    codes[kept] = np.argsort(order)[codes[kept]]
    leaning = np.bincount(codes[kept], folds.direction[kept])[codes]
    codes[np.where(leaning < 0, -1, 1) != folds.direction] = -1
    content = content_labels(folds.data.items)
    names = [_name(c + 1, content, codes == c) for c in range(codes.max() + 1)]
    if len(names) == 1:
        names, codes[:] = [WHOLE_TEST], 0
    return Partition(CLUSTER, folds.data.items.index, codes, tuple(names))


def declared_partitions(items: pd.DataFrame) -> list[Partition]:
    """The test's own sections and item types, where there are 2 to 40 and they differ."""
    found: list[Partition] = []
    for source in (SECTION, TYPE):
        codes, names = pd.factorize(items[source])
        if 1 < len(names) <= MOST_DECLARED and not any((codes == p.codes).all() for p in found):
            found.append(Partition(source, items.index, codes, tuple(map(str, names))))
    return found


def partitions(data: DataSet, clusters: Partition) -> dict[str, Partition]:
    """Every way to split a data set into subscores, by source."""
    return {
        partition.source: partition for partition in [clusters, *declared_partitions(data.items)]
    }


def detect(
    folds: Folds, partition: Partition, confirmation: Confirmation | None = None
) -> Contrast:
    """The DETECT contrast: held out for clusters that were found, and plain for declared parts."""
    if partition.source == CLUSTER:
        return (confirmation or confirm(folds)).contrast
    return declared_contrast(folds, partition.codes)


def content_labels(items: pd.DataFrame) -> list[pd.Series]:
    """What is declared about the items' content and tells some apart: sections, then types."""
    return [items[column] for column in (SECTION, TYPE) if items[column].nunique() > 1]


def _name(number: int, content: list[pd.Series], inside: np.ndarray) -> str:
    """Name a cluster after the one or two types or sections that are most particular to it."""
    best, name = 0.0, ""
    for labels in content:
        counts = labels[inside].value_counts()
        for leading in (counts.iloc[:1], counts.iloc[:2]):
            overlap = leading.sum() / (labels.isin(leading.index) | inside).sum()
            if leading.sum() > inside.sum() / 2 and overlap > best + 0.1:
                others = leading.sum() < 0.9 * inside.sum()
                best, name = overlap, "mostly " * int(others) + " / ".join(map(str, leading.index))
    return f"C{number} {name or 'mixed'}" if content else f"C{number}"
