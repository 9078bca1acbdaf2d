"""How many dimensions?"""

from functools import partial

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from scorelab.prose import counted
from scorelab.reporting import Block, Report, style
from scorelab.subscores.analysis import Analysis
from scorelab.subscores.report.shared import GREY, Saved, paper
from scorelab.subscores.structure.parallel import ParallelAnalysis


def show(report: Report, result: ParallelAnalysis) -> Block:
    k, margin = result.dimensions, result.observed - result.threshold
    if k == 0:
        text = (
            "No eigenvalue exceeds those of random data, so no factor is retained: these items "
            "have nothing in common that this sample can show. Check the scoring. The steps below "
            "fit one factor, for the record."
        )
    else:
        following = f", and the next falls short by {-margin[k]:.3f}" if k < len(margin) else ""
        text = (
            f"Parallel analysis keeps {counted(k, 'dimension')}. The last eigenvalue kept exceeds "
            f"the random 95th percentile by {margin[k - 1]:.3f}{following}."
        )
    figure = report.figure(
        "parallel_analysis",
        partial(scree, result),
        "Eigenvalues of these data and of random data.",
        f"Eigenvalues by rank, in full and magnified. The first {k} lie above the random ones.",
        paper=paper("Figure 1"),
    )
    return report.say(text, figure)


def saved(analysis: Analysis) -> Saved:
    yield "eigenvalues", analysis.parallel.to_frame(), "Parallel analysis."


def scree(result: ParallelAnalysis) -> Figure:
    figure, (whole, near) = style.panels(2, 2, width=style.WIDTH / 2, height=2.7)
    k, observed = result.dimensions, result.observed
    last = min(k + 5, len(observed))
    for ax, count, size in [(whole, len(observed), 2), (near, last, 4)]:
        rank, random = np.arange(1, count + 1), result.random[:, :count]
        band = ax.fill_between(rank, random.min(axis=0), random.max(axis=0), color=GREY, lw=0)
        (bar,) = ax.plot(rank, result.threshold[:count], "--", color=style.PALETTE[1], lw=1)
        (real,) = ax.plot(rank, observed[:count], "o-", markersize=size, lw=1)
        ax.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        ax.yaxis.set_major_locator(MaxNLocator(5))
        ax.set_xlabel("Rank")
    low, high = min(observed[last - 1], result.random[:, last - 1].min()), result.random.max()
    high = max(high, min(observed[max(k - 2, 0)], high + 2 * (high - low)))
    near.set(ylim=(low - 0.08 * (high - low), high + 0.15 * (high - low)), title="B. The crossing")
    whole.set(title="A. All eigenvalues", ylabel="Eigenvalue")
    key = ["These data", "Random: range", "Random: 95th percentile"]
    style.legend(figure, [real, band, bar], key, ncols=3)
    return figure
