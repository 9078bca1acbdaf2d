"""At the pass marks: each subgroup's difference there, and what it does to the pass rate."""

import pandas as pd

from scorelab.equity.analysis.verdicts import INCONCLUSIVE, MATTERS, NEGLIGIBLE
from scorelab.equity.design.structure import Design
from scorelab.equity.report.base import BaseReport, Finding, Urgency
from scorelab.equity.report.noise import TRACE, WATCH, compared
from scorelab.equity.report.wording import naming, on
from scorelab.prose import counted
from scorelab.reporting.blocks import Block, coded, run_on

EVIDENCE = ("cut_verdicts",)
LONGEST_UNFOLDED = 30
NOTABLE_RATE = 0.01  # a change in the share who pass
WEIGH = (
    "Decide whether that change in a pass rate is acceptable. If it is not, set a smaller `dtm`."
)


def verdicts(report: BaseReport, plan: Design, cuts: pd.DataFrame) -> Block:
    report.found["pass marks"] = findings(plan, compared(cuts))
    rates = ["pass_rate", "pass_rate_own"]
    table = report.table_if_any(
        "cut_verdicts",
        cuts,
        f"Each difference at a pass mark with its 95% interval, in {plan.score_unit}, and pass rates.",  # noqa: E501
        columns=["cut_score", "difference", "low", "high", "p_adjusted", "verdict", *rates],
        percent=rates,
        mark=cuts["verdict"] == MATTERS,
        folded=len(cuts) > LONGEST_UNFOLDED and MATTERS not in set(cuts["verdict"]),
    )
    why = "has no subgroup to judge at them" if plan.cut_scores else "names none (`cut_scores`)"
    return report.say(table or coded(f"Pass marks are not examined: this study {why}."))


def findings(plan: Design, cuts: pd.DataFrame) -> list[Finding]:
    """A row for each pass mark."""
    found = []
    for (score, cut), every in cuts.groupby(["section", "cut_score"], sort=False):
        if (rows := every[every["obstacle"].isna()]).empty and plan.checks.failed():
            continue
        topic, real = f"Pass mark {cut:g}{on(plan, score)}", rows["real"].astype(bool)
        matters, unsettled, small = (
            rows["verdict"] == v for v in (MATTERS, INCONCLUSIVE, NEGLIGIBLE)
        )
        moving = moves_pass_rate(rows)
        small &= ~moving
        parts: list[str | Block] = []
        if matters.any():
            parts.append(_sized(plan, "Matters", rows[matters]))
        if (unsettled & real).any():
            parts.append(_sized(plan, "Real, but its size is open", rows[unsettled & real]))
        if moving.any():
            parts.append(_sized(plan, "Under the DTM, but it moves the pass rate", rows[moving]))
        if (unsettled & ~real).any():
            parts.append(naming(plan, "Cannot tell", rows[unsettled & ~real], scores=False))
        for obstacle, withheld in every.groupby("obstacle", sort=False):
            parts.append(naming(plan, f"No verdict ({obstacle})", withheld, scores=False))
        if small.any():
            others = "other group" if parts else "group"
            parts.append(f"Negligible for {counted(small.sum(), others)}.")
        text = run_on(parts)
        if matters.any():
            found.append(Finding(Urgency.ACT, topic, text, EVIDENCE, TRACE))
        elif moving.any():
            found.append(Finding(Urgency.CAUTION, topic, text, EVIDENCE, WEIGH))
        elif small.sum() < len(every):
            step = WATCH if (unsettled & real).any() else None
            found.append(Finding(Urgency.OPEN, topic, text, EVIDENCE, step))
        else:
            found.append(Finding(Urgency.CLEAR, topic, text, EVIDENCE))
    return found


def moves_pass_rate(cuts: pd.DataFrame) -> pd.Series:
    """Real differences under the DTM that change who passes, as they can on a scale of bands."""
    change = (cuts["pass_rate_own"] - cuts["pass_rate"]).abs()
    return (cuts["verdict"] == NEGLIGIBLE) & cuts["real"].astype(bool) & (change >= NOTABLE_RATE)


def _sized(plan: Design, statement: str, rows: pd.DataFrame) -> Block:
    sizes = (
        f"{row.difference:+.2f}, 95% interval {row.low:+.2f} to {row.high:+.2f}; "
        f"{row.pass_rate:.1%} pass"
        + (
            " either way, after rounding"
            if row.pass_rate == row.pass_rate_own
            else f", and {row.pass_rate_own:.1%} by their own conversion"
        )
        for row in rows.itertuples()
    )
    return naming(plan, statement, rows, sizes, scores=False)
