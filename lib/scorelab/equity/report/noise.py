"""Difference or noise? Each subgroup's verdict: whether its difference is real, and how large."""

import numpy as np
import pandas as pd

from scorelab import equity
from scorelab.equity import Errors
from scorelab.equity.analysis.verdicts import INCONCLUSIVE, MATTERS, NEGLIGIBLE
from scorelab.equity.design.structure import KEYS, Design
from scorelab.equity.report.base import BaseReport, Finding, Urgency
from scorelab.equity.report.compare import NOTHING
from scorelab.equity.report.wording import capital, naming
from scorelab.prose import counted
from scorelab.reporting.blocks import Block, run_on

EVIDENCE = ("indices",)
TRACE = "Have the items reviewed for the groups that differ."
WATCH = "Repeat the study on other administrations and pool them, to see what recurs."


def verdicts(report: BaseReport, errors: Errors, table: pd.DataFrame, past: pd.DataFrame) -> Block:
    plan = errors.conversions.design
    report.save("replicates", equity.replicates(errors), "Draws of sampling error, for pooling.")
    report.found["verdicts"] = findings(plan, table) + at_some_scores(plan, table, past)
    sizes = ["n", *["n_effective"] * plan.weighted]
    needed = ["n_needed"] * int(table["n_needed"].notna().any())
    why = ("; " + table["obstacle"]).fillna("")
    means = ["mean_diff", "mean_diff_low", "mean_diff_high"]
    main = report.table_if_any(
        "indices",
        table,
        f"Verdicts, with RESD in {plan.score_unit}. Each bound is one-sided, at 95%. Unlike p, "
        "the bounds do not allow for the number of comparisons.",
        show=table.assign(verdict=table["verdict"].astype("str") + why),
        columns=[*sizes, "resd", "resd_low", "resd_high", "p_adjusted", "real", "verdict", *needed],
        digits={"n_effective": 0},
        mark=table["verdict"] == MATTERS,
    )
    if table.empty:
        return report.say(NOTHING)
    others = report.table(
        None,
        table,
        "95% intervals for the mean difference, and bounds for REMSD.",
        columns=[*means, "remsd", "remsd_low", "remsd_high", "remsd_noise"],
        csv="indices",
        folded=True,
    )
    caption = "Scores at which the whole 95% band lies past the DTM."
    bands = report.table_if_any("band_ranges", past, caption, percent=["share"], folded=True)
    return report.say(paper_rule(table), main, others, bands)


def compared(table: pd.DataFrame) -> pd.DataFrame:
    """Without any variable that has one group, which is only compared with itself."""
    return table[table.groupby(["section", "variable"])["group"].transform("nunique") > 1]


def paper_rule(table: pd.DataFrame) -> str | None:
    """What comparing with the DTM alone would conclude, and how much of it survives."""
    if (judged := table[table["obstacle"].isna()]).empty:
        return None
    over, matters = judged["over_dtm"].sum(), (judged["verdict"] == MATTERS).sum()
    of = f"of the {counted(len(judged), 'comparison')} that can be judged"
    if not over:
        return f"RESD reaches the DTM, which is the paper's rule, in none {of}."
    return (
        f"RESD reaches the DTM, which is the paper's rule, in {over} {of}. Once sampling noise is "
        f"allowed for, the difference matters in {matters or 'none'}."
    )


def findings(plan: Design, table: pd.DataFrame) -> list[Finding]:
    """Each comparison in one row: first whether it is real, then how large it is.

    Those that the method explains are left to the diagnosis.
    """
    table = compared(table)
    judged = table[table["obstacle"].isna()]
    matters, unsettled = judged["verdict"] == MATTERS, judged["verdict"] == INCONCLUSIVE
    real, surely = judged["real"].astype(bool), judged["resd_low"] >= judged["dtm"]
    kinds = [
        (matters & surely, Urgency.ACT, "Matters", "surely past the DTM", TRACE),
        (
            matters & ~surely,
            Urgency.ACT,
            "Matters",
            "estimated past the DTM, though it may be less",
            TRACE,
        ),
        (
            unsettled & real,
            Urgency.OPEN,
            "Size open",
            "estimated under the DTM, though it may be more",
            WATCH,
        ),
    ]
    found = [
        Finding(urgency, topic, sized(plan, f"Real, and {size}", judged[these]), EVIDENCE, step)
        for these, urgency, topic, size, step in kinds
        if these.any()
    ]
    if len(unsure := judged[unsettled & ~real]):
        text = naming(plan, "Not shown to be real, nor to be under the DTM", unsure)
        step = more_people(plan, unsure)
        found.append(Finding(Urgency.OPEN, "Cannot tell", text, EVIDENCE, step))
    for obstacle, rows in table[~table["explained"].astype(bool)].groupby("obstacle", sort=False):
        if obstacle.startswith("failed check"):
            text = naming(plan, "Groups without a verdict", rows)
            found.append(Finding(Urgency.FAILED, "Withheld", text, EVIDENCE))
        else:
            text = naming(plan, capital(obstacle), rows)
            found.append(
                Finding(Urgency.OPEN, "No verdict", text, EVIDENCE, _remedy(plan, obstacle))
            )
    if len(small := judged[judged["verdict"] == NEGLIGIBLE]):
        seen = int(real[small.index].sum())
        aside = ", though real" * bool(seen) + f" in {seen} of {len(small)} cases" * (
            0 < seen < len(small)
        )
        statement = f"Surely under the DTM over the whole scale{aside}"
        scores = small.groupby(["variable", "group"])["section"].transform("size")
        throughout = scores == len(plan.reported)
        text = naming(plan, statement, small[throughout] if throughout.any() else small)
        if throughout.any() and not throughout.all():
            text = run_on([text, "So are the other groups, on their remaining scores."])
        found.append(Finding(Urgency.CLEAR, "Negligible", text, EVIDENCE))
    return found


def at_some_scores(plan: Design, table: pd.DataFrame, past: pd.DataFrame) -> list[Finding]:
    """The scores at which a group's whole band lies past the DTM, whatever its verdict."""
    if past.empty:
        return []
    spans = [
        f"{'+' if row.largest > 0 else '-'} at "
        + " to ".join(dict.fromkeys(f"{round(x, 1):zg}" for x in (row.scale_from, row.scale_to)))
        for row in past.itertuples()
    ]
    named = past.assign(span=spans).groupby(KEYS, sort=False)["span"].agg(", ".join).reset_index()
    text = naming(plan, "Surely past the DTM at these scores", named, named["span"])
    step = "Groups differ most at some scores. Give any pass marks as `cut_scores`, and run again."
    lead = "At some scores, though, a group's difference is surely large enough to matter."
    evidence = ("band_ranges", *(f"differences_{name}" for name in named["section"].unique()))
    news = not (table["verdict"] == MATTERS).any()
    found = Finding(Urgency.CAUTION, "Some scores", text, evidence)
    return [found if plan.cut_scores else found._replace(step=step, lead=lead if news else None)]


def more_people(plan: Design, unsure: pd.DataFrame) -> str:
    """What would settle the comparisons that noise leaves open."""
    ways = "merge small groups, or pool administrations"
    if len(needed := unsure.dropna(subset="n_needed")):
        growth = float(f"{(needed['n_needed'] / needed['n']).median():.2g}")
        ways = f"test about {growth:,g} times as many {_sampled(plan)}, {ways}"
    return f"To settle a typical open comparison, {ways}."


def _remedy(plan: Design, obstacle: str) -> str | None:
    small = obstacle.startswith(("fewer than", "could not be equated", "too few"))
    ways = f"test more {_sampled(plan)}, or merge them (`collapse`)"
    return f"For the groups too small for a verdict, {ways}." if small else None


def _sampled(plan: Design) -> str:
    """More people from the same schools would settle little."""
    return "clusters" if plan.clustered else "people"


def sized(plan: Design, statement: str, rows: pd.DataFrame) -> Block:
    """The groups, largest first, each with its RESD and the sign of its mean difference."""
    rows = rows.sort_values("resd", ascending=False)
    sizes = map(signed, rows["resd"], rows["mean_diff"], rows["dtm"])
    return naming(plan, statement, rows, sizes)


def signed(resd: float, mean: float, dtm: float) -> str:
    """A size with its direction. None is rounded up to the DTM."""
    sign = "±" if abs(mean) < resd / 2 else "+" if mean > 0 else "-"
    if resd < dtm <= round(resd, 2):
        return f"{sign}{np.floor(1000 * resd) / 1000:.3f}"
    return f"{sign}{resd:.2f}"
