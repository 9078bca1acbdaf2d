"""Factor analysis."""

from itertools import combinations

import numpy as np
import pandas as pd

from scorelab.prose import counted, listed
from scorelab.reporting import Block, Report
from scorelab.reporting.formatting import span
from scorelab.subscores.analysis import Analysis
from scorelab.subscores.report.shared import Saved
from scorelab.subscores.structure.factors import SALIENT, Solution
from scorelab.subscores.structure.parallel import ParallelAnalysis

FIT = "The fit of each solution, and signs of too many factors."


def show(report: Report, solutions: list[Solution], parallel: ParallelAnalysis) -> Block:
    used = solutions[-1]
    loadings = used.loadings.add_prefix("Factor ").rename_axis(index="item", columns=None)
    loadings["residual_variance"] = used.residual_variance
    phi = used.phi.add_prefix("Factor ").rename_axis(index="factor", columns=None)
    fit = _fit(solutions).set_index("factors")
    return report.say(
        _reading(report, used, parallel.dimensions),
        report.table(None, fit, FIT, csv="factor_solutions", digits={"rmsr": 3}),
        report.table(None, loadings, "Rotated loadings.", csv="loadings", folded=True),
        report.table(None, phi, "Factor correlations.", csv="factor_correlations", folded=True)
        if used.dimensions > 1
        else None,
    )


def _reading(report: Report, solution: Solution, kept: int) -> str:
    k, signs = solution.dimensions, solution.diagnostics()
    text = f"The solution in use has {counted(k, 'factor')}"
    if k != max(kept, 1):
        cause = "one for each confirmed cluster" if k > kept else "the most that can be fitted"
        cause = "as the study file asks" if report.settings.dimensions else cause
        text += f" ({cause}; parallel analysis kept {kept})"
    text += f", and explains {signs['variance_explained']:.0%} of the items' variance."
    if k > 1:
        text += f" The factors correlate {span(solution.phi.to_numpy()[np.triu_indices(k, 1)])}."
    if signs["thin_factors"]:
        text += (
            f" Factors with fewer than three loadings of {SALIENT}, a sign of overfactoring: "
            f"{signs['thin_factors']}."
        )
    if len(solution.heywood):
        text += (
            f" Heywood cases, whose residual variance is held just above 0: "
            f"{listed(solution.heywood)}. Such items often repeat another's content."
        )
    return text + " The fit did not converge; try fewer dimensions." * (not solution.converged)


def _fit(solutions: list[Solution]) -> pd.DataFrame:
    return pd.DataFrame([solution.diagnostics() for solution in solutions])


def saved(analysis: Analysis) -> Saved:
    solutions = analysis.solutions
    yield "factor_solutions", _fit(solutions), FIT
    loadings = {
        s.dimensions: s.loadings.add_prefix("loading_").assign(
            residual_variance=s.residual_variance
        )
        for s in reversed(solutions)
    }
    table = pd.concat(loadings, names=["factors", "item"]).reset_index()
    yield "loadings", table, "Rotated loadings in every solution."
    rows = [
        (s.dimensions, a, b, s.phi.loc[a, b])
        for s in solutions
        for a, b in combinations(s.phi.index, 2)
    ]
    table = pd.DataFrame(rows, columns=["factors", "factor", "other_factor", "correlation"])
    yield "factor_correlations", table, "Factor correlations in every solution."
