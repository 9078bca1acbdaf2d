"""A series of administrations, in tables, in words and in a figure."""

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from scorelab.equity import columns
from scorelab.equity.analysis.pooling import Series
from scorelab.equity.analysis.verdicts import MATTERS
from scorelab.equity.design.structure import KEYS, Subgroup
from scorelab.equity.figures import DTM_LINE, in_batches
from scorelab.equity.thresholds import FEWEST_FOR_PATTERN
from scorelab.prose import counted, listed
from scorelab.psychometrics.inference import ALPHA, critical_t
from scorelab.reporting import Block, Column, Table, figure, say, span
from scorelab.reporting.style import MUTED, WIDTH, legend, panels, wrap

MOST_LABELS = 24
AT_A_CUT = f"{MATTERS} at a pass mark"
EACH = Column("administration", "The study file's name", key=True), *columns.KEY, columns.N
VERDICTS = Table(
    "verdicts",
    "The verdict of each administration.",
    *(*EACH, columns.VERDICT, columns.OBSTACLE),
    Column("cut_matters", "Whether the difference matters at a pass mark"),
)
DIFFERENCES = Table(
    "differences",
    "Each administration's mean differences, in DTMs.",
    *(*EACH, columns.DIFFERENCE, Column("se", "Its standard error")),
)
POOLED = Table(
    "pooled",
    "Pooled mean differences, in DTMs. They are negative where the new form is favoured.",
    *(*columns.KEY, Column("administrations", "How many were pooled")),
    Column("pooled", "The random-effects mean"),
    Column("low", "The start of its 95% interval", "From"),
    Column("high", "The end of that interval", "To"),
    Column("tau", "The SD of the true difference between administrations", "SD between"),
    *(columns.P, columns.P_ADJUSTED),
    Column("systematic", "Whether it is beyond chance with any one left out; empty for two"),
)


def tables(series: Series) -> dict[Table, pd.DataFrame]:
    return {VERDICTS: series.verdicts, DIFFERENCES: series.differences, POOLED: series.pooled}


def view(series: Series) -> Block:
    """Each administration's verdicts, then what pooling them adds."""
    words, pooled = _verdict_words(series.verdicts), series.pooled
    wide = words.pivot_table("verdict", KEYS, "administration", "first", sort=False)
    figures = [
        figure(
            section,
            partial(draw, series, section),
            f"{section}: mean differences with 95% intervals. Dark lines mark the DTM, and a "
            "filled diamond a systematic pattern.",
            f"Each subgroup's mean difference on {section} by administration, and pooled.",
        )
        for section in pooled["section"].unique()
    ]
    return say(
        *recurring(series),
        VERDICTS.show(wide, mark=wide.isin([MATTERS, AT_A_CUT]).any(axis=1), most=len(wide)),
        *patterns(series),
        *figures,
        POOLED.show(pooled.dropna(axis=1, how="all"), most=len(pooled)),
    )


def recurring(series: Series) -> list[str | list[str]]:
    """Where a difference matters, and in which administrations."""
    words = _verdict_words(series.verdicts)
    bullets = []
    for (section, *subgroup), rows in words.groupby(KEYS, sort=False):
        if len(found := rows[rows["verdict"].isin([MATTERS, AT_A_CUT])]):
            bullets.append(
                f"{Subgroup(*subgroup)} on {section}: in {len(found)} of {len(rows)}, "
                f"{listed(found['administration'], None)}."
            )
    count = counted(len(series.administrations), "administration")
    if not bullets:
        return [f"In none of the {count} does a difference matter for a subgroup that they share."]
    return [f"Over {count}, a difference matters for:", bullets]


def patterns(series: Series) -> list[str | list[str]]:
    """Which pooled differences are systematic, as paragraphs and bullets."""
    judged = series.pooled.dropna(subset="systematic")
    found = judged[judged["systematic"]].sort_values("pooled", key=abs, ascending=False)
    opening = (
        f"{len(found) or 'None'} of the {counted(len(judged), 'pooled comparison')} "
        f"{'shows' if len(found) < 2 else 'show'} a systematic pattern: a difference that is "
        "beyond chance for this many comparisons, and stays with any one administration left out."
    )
    if judged.empty:
        opening = (
            "These are too few administrations to say whether a difference is systematic. That "
            f"takes {FEWEST_FOR_PATTERN} in which the subgroup could be judged."
        )
    bullets = [
        f"{Subgroup(row.variable, row.group)} on {row.section}: the new form steadily gives it "
        f"{abs(row.pooled):.2f} DTM {'less' if row.pooled > 0 else 'more'} than the old "
        f"(95% interval {span([abs(row.low), abs(row.high)])})."
        for row in found.itertuples()
    ]
    remarks = (
        "Differences are in DTMs, so 1 is the difference that matters. One subgroup's pattern "
        "shows in the other groups of its variable, with the opposite sign."
    )
    if series.shares_forms:
        remarks += " Some administrations share a form, and the intervals allow for that."
    if series.repeats:
        remarks += f" Left out, as reanalyses of an earlier new form: {listed(series.repeats)}."
    return [opening, bullets, remarks]


def _verdict_words(verdicts: pd.DataFrame) -> pd.DataFrame:
    only_at_cut = verdicts["cut_matters"] & (verdicts["verdict"] != MATTERS)
    return verdicts.assign(verdict=verdicts["verdict"].mask(only_at_cut, AT_A_CUT))


def draw(series: Series, section: str) -> Figure:
    """Each subgroup's mean difference by administration, then pooled, with 95% intervals."""
    table = series.differences[series.differences["section"] == section]
    pooled = series.pooled.set_index(["section", "variable", "group"])
    place = {name: k for k, name in enumerate(series.administrations)}
    batches = [(variable, shades.items()) for variable, shades in in_batches(table)]
    below = 0.4 + 0.07 * max(map(len, place))  # inches for the administrations' names
    drawing, axes = panels(len(batches), 1, WIDTH, 1.9 + below / len(batches), sharex=True)
    end, z = len(place) + 0.5, critical_t(ALPHA / 2, np.inf)
    for ax, (variable, groups) in zip(axes, batches, strict=True):
        offsets = 0.16 * (np.arange(len(groups)) - (len(groups) - 1) / 2)
        for (group, shade), offset in zip(groups, offsets, strict=True):
            rows = table[(table["variable"] == variable) & (table["group"] == group)]
            x = rows["administration"].map(place) + offset
            ax.errorbar(x, rows["difference"], z * rows["se"], fmt="o", color=shade, linewidth=1)
            row = pooled.loc[section, variable, group]
            margin = row["high"] - row["pooled"]
            face = shade if pd.notna(row["systematic"]) and row["systematic"] else "white"
            ax.errorbar(end + offset, row["pooled"], margin, fmt="D", color=shade, mfc=face)
        ax.axhline(0, color=MUTED, linewidth=0.6)
        ax.hlines([-1, 1], -0.5, end + 0.5, **DTM_LINE)
        ax.set(title=wrap(variable, 40), ylabel="Mean difference (DTMs)")
        handles = [Line2D([], [], color=shade, marker="o") for _, shade in groups]
        legend(
            ax,
            handles,
            [wrap(group, 16) for group, _ in groups],
            loc="upper left",
            bbox_to_anchor=(1, 1),
        )
    named = list(place)[:: -(-len(place) // MOST_LABELS)]
    axes[-1].set_xticks([*(place[name] for name in named), end], [*named, "pooled"], rotation=90)
    axes[-1].set_xlabel("Administration")
    return drawing
