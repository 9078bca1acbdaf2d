"""Each cluster's reference composite in the factor space, and people's projections on it."""

import numpy as np
import pandas as pd
from scipy.special import ndtri

from scorelab.errors import InputError
from scorelab.psychometrics.scores import Scores, missing_patterns
from scorelab.reporting import Block, Column, Table, say, table
from scorelab.subscores import tables
from scorelab.subscores.sample.data_sets import DataSet, data_set
from scorelab.subscores.steps import Step, step
from scorelab.subscores.structure.clusters import Clusters
from scorelab.subscores.structure.correlations import Correlations
from scorelab.subscores.structure.factors import Solution, angles
from scorelab.subscores.tables import DATA_SET, SUBSCORE, paper

MIN_UNIQUE = 0.05  # keeps one item from deciding a person's position
AXES = Table(
    "composite_axes",
    "Degrees between each composite and each axis.",
    *(DATA_SET, SUBSCORE),
    Column("factor", "The axis", key=True),
    Column("angle", "In degrees"),
)
BETWEEN = Table(
    "composite_angles",
    "Degrees between composites.",
    *(DATA_SET, SUBSCORE, tables.OTHER_SUBSCORE),
    Column("angle", "With the axes at right angles"),
    Column("oblique_angle", "Allowing for the factor correlations"),
)


class Composites(Step):
    """The direction `cosines` of each cluster's composite, as clusters by factors."""

    solution: Solution
    clusters: Clusters
    cosines: pd.DataFrame

    @property
    def to_axes(self) -> pd.DataFrame:
        """Degrees from each composite to each axis."""
        return self.cosines.clip(-1, 1).apply(np.arccos).apply(np.degrees)

    @property
    def between(self) -> pd.DataFrame:
        """Degrees between composites, with the axes drawn at right angles."""
        return angles(self.cosines)

    @property
    def between_oblique(self) -> pd.DataFrame:
        """Degrees between composites, allowing for the factor correlations."""
        return angles(self.cosines, self.solution.phi)

    def tables(self) -> dict[Table, pd.DataFrame]:
        both = {"angle": self.between, "oblique_angle": self.between_oblique}
        return {
            AXES: self.to_axes.stack().reset_index(name="angle"),
            BETWEEN: tables.by_pair(["cluster", "other_cluster"], **both),
        }

    def view(self) -> Block:
        if len(self.cosines) == 1:
            return say("With one cluster, the only reference composite is the overall scale.")
        above = np.tri(len(self.cosines), dtype=bool).T
        both = tables.square(self.between.where(above, self.between_oblique))
        caption = (
            "Degrees between composites: with the axes at right angles above the diagonal, and "
            "allowing for the factor correlations below it."
        )
        return say(
            AXES.show(self.to_axes.add_prefix("Axis "), digits=1, paper=paper("Table 5")),
            tables.published(self, 5),
            table(both, caption, digits=1, paper=paper("Table 6")),
            tables.published(self, 6),
        )


@step
def reference_composites(solution: Solution, clusters: Clusters) -> Composites:
    """For each cluster, the first eigenvector of A′A, where A holds its items' loadings."""
    directions = []
    for inside in clusters.member.T > 0:
        a = solution.loadings.to_numpy()[inside]
        direction = np.linalg.eigh(a.T @ a)[1][:, -1]
        directions.append(direction if (a @ direction).sum() >= 0 else -direction)
    names = pd.Index(clusters.names, name="cluster")
    cosines = pd.DataFrame(directions, names, solution.loadings.columns)
    return Composites(solution, clusters, cosines)


def project(
    data: Scores | DataSet, correlations: Correlations, solution: Solution, composites: Composites
) -> pd.DataFrame:
    """Each person's position in the factor space, projected on each composite and standardised.

    Positions are regression estimates from whichever items the person took.

    >>> from scorelab import subscores
    >>> scores = subscores.simulation.example()
    >>> items = pd.DataFrame({"section": np.repeat(["R", "L"], 8)}, scores.columns)
    >>> data = subscores.data_set(scores, items)
    >>> (sections,) = subscores.declared_partitions(data.items)
    >>> correlations = subscores.correlation_matrix(data)
    >>> solution = subscores.factor(correlations, 2)
    >>> project(data, correlations, solution, reference_composites(solution, sections)).shape
    (1000, 2)
    """
    data = data_set(data)
    if not data.items.index.equals(solution.loadings.index):
        raise InputError("The scores must have the factor solution's items, in the same order.")
    mean, sd = data.moments
    loadings, phi = solution.loadings.to_numpy(), solution.phi.to_numpy()
    if correlations.method == "polychoric":  # a score shows only part of the variable behind it
        thresholds = ndtri(data.shares.cumsum(axis=1)[:, :-1].clip(0, 1))
        shown = np.exp(-(thresholds**2) / 2) / np.sqrt(2 * np.pi) @ np.diff(data.points) / sd
        loadings = loadings * shown[:, None]
    unique = np.maximum(1 - (loadings @ phi * loadings).sum(axis=1), MIN_UNIQUE)
    weights, k = loadings / unique[:, None], len(phi)
    information = weights[:, :, None] * loadings[:, None, :]
    positions, prior = np.zeros((data.n, k)), np.linalg.pinv(phi)
    for block in data.blocks:
        columns = block.columns
        evidence = block.masked((block.scores - mean[columns]) / sd[columns]) @ weights[columns]
        patterns, own = missing_patterns(block.given > 0)
        covariance = np.linalg.pinv(prior + np.tensordot(patterns, information[columns], 1))[own]
        positions[block.rows] = (covariance @ evidence[:, :, None])[:, :, 0]
    scores = positions @ composites.cosines.T.to_numpy()
    scores -= data.sampling.w @ scores / data.n
    scores /= np.sqrt(data.sampling.w @ scores**2 / (data.n - 1))
    return pd.DataFrame(scores, data.background.index, composites.cosines.index)
