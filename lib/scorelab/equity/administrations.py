"""A series of administrations, in tables, in words and in a figure."""

import pandas as pd

from scorelab.equity import columns
from scorelab.equity.analysis.pooling import Series
from scorelab.equity.analysis.verdicts import MATTERS
from scorelab.equity.design.structure import KEYS, Subgroup
from scorelab.equity.thresholds import FEWEST_FOR_PATTERN
from scorelab.prose import counted, listed
from scorelab.reporting import Block, Column, Table, say, span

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
    "Pooled mean differences, in DTMs.",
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
    each = series.differences.pivot_table("difference", KEYS, "administration", sort=False)
    return say(
        *recurring(series),
        VERDICTS.show(wide, mark=wide.isin([MATTERS, AT_A_CUT]).any(axis=1), most=len(wide)),
        *patterns(series),
        DIFFERENCES.show(each, most=len(each)),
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
        f"{Subgroup(row.variable, row.group)} on {row.section}: its own conversion is steadily "
        f"{abs(row.pooled):.2f} DTM {'above' if row.pooled > 0 else 'below'} everybody's "
        f"(95% interval {span([abs(row.low), abs(row.high)])})."
        for row in found.itertuples()
    ]
    remarks = (
        "Differences are in DTMs, so 1 is the difference that matters. One subgroup's pattern "
        "shows in the other groups of its variable, with the opposite sign. Below zero, the new "
        "form favours a group, unless anchors mislead its link."
    )
    if series.shares_forms:
        remarks += " Some administrations share a form, and the intervals allow for that."
    if series.repeats:
        remarks += f" Left out, as reanalyses of an earlier new form: {listed(series.repeats)}."
    return [opening, bullets, remarks]


def _verdict_words(verdicts: pd.DataFrame) -> pd.DataFrame:
    only_at_cut = verdicts["cut_matters"] & (verdicts["verdict"] != MATTERS)
    return verdicts.assign(verdict=verdicts["verdict"].mask(only_at_cut, AT_A_CUT))
