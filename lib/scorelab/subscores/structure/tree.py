"""Angles between items, and the average-linkage tree that joins the items by them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform

from scorelab.errors import InputError
from scorelab.prose import counted, listed
from scorelab.psychometrics.scores import Scores, as_numbers, as_table
from scorelab.reporting import Block, Column, Table, say
from scorelab.subscores.steps import Step, step
from scorelab.subscores.structure.factors import Factors, Solution
from scorelab.subscores.tables import ITEM, PEOPLE, by_pair, corner

MIN_LOADING = 0.2  # of an item's vector, whatever its direction
PAIRED_ITEMS = 100  # 600 items would make 180,000 rows
ITEM_PAIRS = Table(
    "item_pairs",
    f"Correlations and angles among the pool's {PAIRED_ITEMS} most used items.",
    *(ITEM, Column("other_item", "The item that it is paired with", key=True), PEOPLE),
    Column("observed", "Their correlation; blank if it was imputed"),
    Column("factored", "The same after imputing and smoothing"),
    Column("angle", "Degrees between their loadings, with the axes at right angles"),
    Column("oblique_angle", "The same, allowing for the factor correlations"),
)


@dataclass(frozen=True, repr=False, eq=False)
class Tree(Step):
    """The `angles` between items, and the `merges` of those marked `kept`, as SciPy lists them.

    `codes` is the tree's cut, with −1 for an item that is set aside.
    """

    solution: Solution
    angles: pd.DataFrame
    kept: np.ndarray
    merges: np.ndarray
    codes: np.ndarray

    def tables(self) -> dict[Table, pd.DataFrame]:
        if not isinstance(solution := self.solution, Factors):
            return {}
        of, oblique = solution.correlations, angles(solution.loadings, solution.phi)
        people = pd.DataFrame(of.data.joint.astype(int), *of.matrix.axes)
        used = np.sort(np.argsort(-np.diag(people), kind="stable")[:PAIRED_ITEMS])
        shown = [m.iloc[used, used] for m in (people, of.observed, of.matrix, self.angles, oblique)]
        columns = dict(zip(ITEM_PAIRS.names[2:], shown, strict=True))
        return {ITEM_PAIRS: by_pair(ITEM_PAIRS.names, **columns)}

    def view(self) -> Block:
        text = f"The best cut of the tree gives {counted(self.codes.max() + 1, 'cluster')}."
        if len(aside := self.angles.index[~self.kept]):
            text += f" Set aside, as loading on nothing or against the rest: {listed(aside)}."
        return say(corner(self.angles, "Degrees", digits=1), text)


def angles(vectors: Scores, phi: Scores | None = None) -> pd.DataFrame:
    """Degrees between the rows of `vectors`; the axes are at right angles unless `phi` is given.

    >>> float(angles([[1, 0], [1, 1]]).loc[0, 1].round())
    45.0
    """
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


@step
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
    return Tree(solution, between, kept, merges, codes)


def _silhouette(distances: np.ndarray, codes: np.ndarray) -> float:
    from sklearn.metrics import silhouette_score  # slow to import

    defined = 1 < codes.max() + 1 < len(codes)
    return silhouette_score(distances, codes, metric="precomputed") if defined else 0.0
