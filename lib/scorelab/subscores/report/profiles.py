"""Group profiles: as the paper has them, and on the true skills."""

from collections.abc import Mapping
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from scorelab.psychometrics.disclosure import MIN_GROUP
from scorelab.psychometrics.inference import ALPHA
from scorelab.reporting import Block, Report, style
from scorelab.reporting.formatting import span
from scorelab.subscores.analysis import Analysis, BySource
from scorelab.subscores.report.shared import (
    SPLITS,
    Saved,
    featured,
    file_of,
    p_is,
    paper,
    published,
    stack,
    with_declared,
)
from scorelab.subscores.sample.data_sets import POOL
from scorelab.subscores.structure.clusters import CLUSTER
from scorelab.subscores.value.advice import Advice
from scorelab.subscores.value.grouping import MAX_GROUPS
from scorelab.subscores.value.true_profiles import TrueProfiles

NO_GROUPS = "The study names no groups, so there are no profiles to compare."
TRUE_MEANS = "Group means on the true skills, in SDs."
GROUPS_A_PANEL = 5
SMALL_BEND = 0.1  # SDs


def show_projections(report: Report, agreement: pd.Series) -> Block:
    if agreement.isna().all():
        return report.say("The projections cannot be compared with these scores.")
    text = f"The projections correlate {span(agreement)} with the scores from the clusters' items."
    return report.say(text)


def show_observed(report: Report, advice: Advice, profiles: BySource) -> Block:
    source = featured(advice) if featured(advice) in profiles else CLUSTER
    table = profiles[source]
    if table.empty:
        return report.say(NO_GROUPS)
    hidden = (
        f"A group of under {MIN_GROUP} is withheld. Where subtraction could reveal it, so are "
        "some other people, drawn at random."
    )
    shown = report.table(
        None,
        table,
        f"Standardised subscores by group, over the {SPLITS[source]}.",
        columns=["n", "mean", "sd"],
        csv=file_of("profiles", source),
        paper=paper("Table 10"),
        folded=len(table) > 16,
    )
    return report.say(bool(table["mean"].isna().any()) and hidden, shown, published(report, 10))


def show(
    report: Report, advice: Advice, true: Mapping[str, TrueProfiles], tests: BySource
) -> Block:
    source = featured(advice)
    if true[source].tests.empty:
        return report.say(NO_GROUPS)
    means = true[source].means
    figures = [
        report.figure(
            f"profiles_{POOL}_{source}_{variable}",
            partial(lines, rows),
            f"Means on the true skills by {variable}, with 95% intervals.",
            f"A line for each group of {variable}, across the {SPLITS[source]}.",
            paper=paper("Figure 4"),
        )
        for variable, rows in means.groupby("variable", sort=False)
        if rows["cluster"].nunique() > 1 and rows["group"].nunique() > 1
    ]
    every = stack(_tests(true, tests))
    every["bends"] = every["bends"].where(every["shape_p"].notna())
    columns = ["groups", "manova_p", "shape_p", "largest_bend", "bends"]
    columns += ["obstacle"] * bool(every["obstacle"].ne("").any())
    caption = "Do the groups differ at all (MANOVA), and do their gaps differ by skill (shape)?"
    return report.say(
        reading(source, true[source]),
        *figures,
        report.table(None, every, caption, columns=columns, csv=file_of("profile_tests", source)),
        report.table(
            None, means, TRUE_MEANS, columns=["n", "mean", "se"], csv="skill_means", folded=True
        ),
    )


def reading(source: str, true: TrueProfiles) -> str:
    """The one statement on profiles, which both this section and the findings make."""
    if true.tests.empty:
        return NO_GROUPS
    if (true.tests["obstacle"] == "fewer than two subscores").all():
        return "With one score, a profile has no shape."
    parts = [f"Profiles are read over the {SPLITS[source]}."]
    for test in true.tests.itertuples():
        if pd.isna(test.shape_p):
            why = test.obstacle + " for so many groups and subscores" * ("too few" in test.obstacle)
            parts += [f"By {test.variable}, their shape cannot be tested ({why})."]
        elif test.bends:
            parts += [
                f"By {test.variable}, the gaps differ from skill to skill ({p_is(test.shape_p)}). "
                + _clearest(true.means[true.means["variable"] == test.variable])
            ]
        else:
            several = f", with {true.tests['shape_p'].count()} variables tested"
            parts += [
                f"By {test.variable}, the gaps do not clearly differ from skill to skill "
                f"({p_is(test.shape_p)}{several * bool(test.shape_p < ALPHA)})."
            ]
    return " ".join(parts)


def _clearest(means: pd.DataFrame) -> str:
    bend = means["mean"] - means["equal_gap"]
    row = (bend.abs() / means["se"]).idxmax()
    return (
        f"Most clearly, “{means['group'][row]}” stands {abs(bend[row]):.2f} standard deviations "
        f"{'higher' if bend[row] > 0 else 'lower'} on {means['cluster'][row]} than its own "
        f"overall level{', which is little' * bool(abs(bend[row]) < SMALL_BEND)}."
    )


def _tests(true: Mapping[str, TrueProfiles], tests: BySource) -> BySource:
    """A coarser split has the test of shape alone."""
    return {source: tests.get(source, own.tests) for source, own in true.items()}


def saved(analysis: Analysis) -> Saved:
    table = analysis.agreement.rename_axis("cluster").reset_index(name="correlation")
    yield "projections", table, "Projected scores against scores from a cluster's own items."
    true = analysis.true_profiles
    yield from with_declared("profiles", analysis.profiles, "Standardised subscores by group")
    tests = _tests(true, analysis.tests)
    yield from with_declared("profile_tests", tests, "Tests of level and shape")
    yield from with_declared("tukey", analysis.tukey, "Tukey's tests")
    yield "skill_means", stack({source: own.means for source, own in true.items()}), TRUE_MEANS


def lines(table: pd.DataFrame) -> Figure:
    """Skills down the page, so that their names fit. Many groups get a panel each."""
    names, colour = list(table["cluster"].unique()), style.colours(table["group"])
    sizes = table.groupby("group", sort=False)["n"].max()
    sizes = sizes[sizes.index.isin(sizes.nlargest(MAX_GROUPS).index)]
    together, rows = len(sizes) <= GROUPS_A_PANEL, np.arange(len(names))
    ticks = [style.wrap(name, 26) for name in names]
    pitch = 0.04 + 0.13 * max(tick.count("\n") + 1 for tick in ticks)
    if together:
        figure, axes = style.panels(
            1, width=style.WIDTH, height=1.3 + max(pitch, 0.42) * len(names)
        )
        axes, shifts = axes * len(sizes), np.linspace(-1, 1, len(sizes)) * 0.04 * len(sizes)
    else:
        height = 0.45 + pitch * len(names)
        figure, axes = style.panels(
            len(sizes), 3, style.WIDTH / 3, height, sharex=True, sharey=True
        )
        shifts = np.zeros(len(sizes))
    handles = []
    for ax, group, shift in zip(axes, sizes.index, shifts, strict=True):
        own = table[table["group"] == group].set_index("cluster").reindex(names)
        ax.hlines(rows + shift, own["low"], own["high"], color=colour[group], linewidth=1)
        ax.axvline(own["equal_gap"].mean(), linestyle="--", color=colour[group], linewidth=0.9)
        handles += ax.plot(own["mean"], rows + shift, "o-", color=colour[group], lw=1.2, ms=3.5)
        ax.set_title("" if together else style.wrap(group, 16), fontsize=8)
    low, high = axes[0].get_xlim()  # at least ±0.25 SD, so that trifling differences look trifling
    axes[0].set(xlim=(min(low, -0.25), max(high, 0.25)), ylim=(len(names) - 0.5, -0.5))
    axes[0].set_yticks(rows, ticks)
    axes[0].xaxis.set_major_locator(MaxNLocator(6 if together else 3, steps=[1, 2, 5, 10]))
    for ax in axes[-3:]:
        ax.set_xlabel("Mean (SDs)")
    dashed = Line2D([], [], color=style.MUTED, linestyle="--", linewidth=0.9)
    labels = [f"{style.wrap(group)} ({n:,})" for group, n in sizes.items()]
    style.legend(figure, [*handles * together, dashed], [*labels * together, "An equal gap"])
    return figure
