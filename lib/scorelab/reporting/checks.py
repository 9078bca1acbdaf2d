"""The step "Can these data carry the study?", as both notebooks show it."""

from collections.abc import Iterable

from scorelab.prose import counted, listed
from scorelab.psychometrics.checks import Check, Checks, Screened
from scorelab.psychometrics.checks.extremes import EXTREMES
from scorelab.psychometrics.checks.screening import PASSED
from scorelab.psychometrics.disclosure import MIN_GROUP
from scorelab.reporting.blocks import Block, coded
from scorelab.reporting.report import Report

MOST_ROWS = 40  # of one table on the page


def show(report: Report, screened: Screened, checks: Checks | None = None) -> Block:
    """Show and save the checks and the item statistics. `checks` includes a study's own."""
    table = (screened.checks if checks is None else checks).to_frame()
    failed, handled = (
        table.loc[table["outcome"] == outcome, "check"].unique()
        for outcome in ("failed", "handled")
    )
    if len(failed):
        summary = report.note(
            f"{counted(len(failed), 'check')} failed ({listed(failed)}). The verdicts that rest "
            f"on {'it' if len(failed) == 1 else 'them'} are withheld."
        )
    elif len(handled):
        summary = report.say(f"No check failed. Handled, and counted below: {listed(handled)}.")
    else:
        summary = report.say(f"All {table['check'].nunique()} checks passed.")
    shown = table.groupby(["check", "outcome"]).head(MOST_ROWS // 8)
    cut = " The CSV file has every row." * (len(shown) < len(table))
    statistics = screened.item_statistics
    lowest = statistics.nsmallest(MOST_ROWS, "item_rest")
    which = f" of the {MOST_ROWS} weakest items" * (len(statistics) > MOST_ROWS)
    block = report.say(
        summary,
        report.table(
            "checks",
            table,
            f"Checks of the data. Each passes, is handled and counted, or fails.{cut}",
            show=shown.set_index("check")[["outcome"]].assign(
                detail=[*map(coded, shown["detail"])]
            ),
            mark=(shown["outcome"] == "failed").to_numpy(),
        ),
        report.table(
            None,
            statistics,
            f"Statistics{which or ' of the items'}: the mean score, its correlation with the rest "
            "of the section, and the shares of people who omitted the item or did not reach it. "
            f"Nothing is shown of under {MIN_GROUP} people.",
            show=(lowest if which else statistics)
            .set_index(["form", "section", "item"])
            .rename(columns={"item_rest": "Item–rest r"}),
            percent=["omitted", "not_reached"],
            csv="item_statistics",
            folded=True,
        ),
    )
    report.save("item_statistics", statistics, "Statistics of every item on every form.")
    return block


def lead(checks: Checks) -> dict[str, Block]:
    """By check, what the findings say: every failure, then the faults that were handled."""
    failed = {check.name for check in checks.failed()}
    kinds: dict[str, list[Check]] = {}
    for check in sorted(checks, key=lambda check: (check.outcome != "failed", -check.count)):
        is_fault = check.name in PASSED and check.name not in {*failed, EXTREMES}
        if check.outcome == "failed" or (check.outcome == "handled" and is_fault):
            kinds.setdefault(check.name, []).append(check)
    return {name: details(these, 1 + (name in failed)) for name, these in kinds.items()}


def details(checks: Iterable[Check], most: int) -> Block:
    """The first few cases of one check."""
    cases = list(dict.fromkeys(check.detail for check in checks))
    every = "both" if len(cases) == 2 else f"all {len(cases):,}"
    return coded(" ".join(cases[:most] + [f"The checks list {every} cases."] * (len(cases) > most)))
