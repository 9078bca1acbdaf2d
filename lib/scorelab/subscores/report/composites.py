"""Reference composites."""

from itertools import combinations

import numpy as np
import pandas as pd

from scorelab.reporting import Block, Report
from scorelab.reporting.formatting import span
from scorelab.subscores.analysis import Analysis
from scorelab.subscores.report.shared import Saved, paper, published, square
from scorelab.subscores.structure.composites import Composites

AXES = "Degrees between each composite and each axis."


def show(report: Report, composites: Composites) -> Block:
    k = len(composites.cosines)
    if k == 1:
        return report.say("With one cluster, the only reference composite is the overall scale.")
    plain, oblique, upper = composites.between, composites.between_oblique, np.triu_indices(k, 1)
    to_axes = composites.to_axes.add_prefix("Axis ").rename_axis(columns=None)
    both = square(plain.where(np.triu(np.ones((k, k), dtype=bool)), oblique))
    caption = (
        "Degrees between composites: with the axes at right angles above the diagonal, and "
        "allowing for the factor correlations below it."
    )
    return report.say(
        f"Each composite lies {span(composites.to_axes.min(axis=1), 0)}° from its nearest axis. "
        f"With the axes at right angles, the composites are {span(plain.to_numpy()[upper], 0)}° "
        "apart. Allowing for the factor correlations, they are "
        f"{span(oblique.to_numpy()[upper], 0)}° apart.",
        report.table(None, to_axes, AXES, digits=1, csv="composite_axes", paper=paper("Table 5")),
        published(report, 5),
        report.table(None, both, caption, digits=1, csv="composite_angles", paper=paper("Table 6")),
        published(report, 6),
    )


def saved(analysis: Analysis) -> Saved:
    composites = analysis.composites
    yield "composite_axes", composites.to_axes.stack().reset_index(name="angle"), AXES
    plain, oblique = composites.between, composites.between_oblique
    rows = [(a, b, plain.loc[a, b], oblique.loc[a, b]) for a, b in combinations(plain.index, 2)]
    table = pd.DataFrame(rows, columns=["cluster", "other_cluster", "angle", "oblique_angle"])
    yield "composite_angles", table, "Degrees between composites."
