"""The step "Can these data carry the study?", as both studies show it."""

from collections.abc import Iterable
from dataclasses import dataclass

import pandas as pd

from scorelab.prose import counted, listed
from scorelab.psychometrics.checks import coverage, extremes, items, timing
from scorelab.psychometrics.checks.record import Check, Checks
from scorelab.reporting import Block, Column, Finding, Result, Table, Urgency, coded, note, say
from scorelab.responses import MIN_GROUP

CASES_SHOWN, ITEMS_SHOWN = 5, 10
PASSED = {
    coverage.NEVER_GIVEN: "No item is blank or 0 for a whole subgroup.",
    extremes.ABSENTEES: "No pile of zeros is left unexplained.",
    items.COPIES: "No item repeats another.",
    items.WRONG_KEYS: "No item falls as the rest of its section rises.",
    timing.TIME_LIMIT: "Few people, if any, end on a run of blanks or of improbable zeros.",
    extremes.EXTREMES: "No large share of people has the lowest or the highest possible score.",
}

READING_LOG = Table(
    "reading_log",
    "What was read, merged and left out.",
    Column("form", "The form", key=True),
    Column("step", "What was done", key=True),
    Column("unit", "What is counted"),
    Column("count", "How many"),
)
CHECKS = Table(
    "checks",
    "Checks of the data. Each passes, is handled and counted, or fails.",
    Column("check", "What was looked for", key=True),
    Column("outcome", "passed, handled or failed"),
    Column("detail", "What was seen, and what to do about it"),
    Column("section", "The section that it bears on; empty for all"),
    Column("form", "The form that it bears on; empty for all"),
    Column("variable", "The variable of the subgroup that it bears on"),
    Column("group", "That subgroup; empty for all"),
    Column("count", "How many people or items it affects"),
)
ITEM_STATISTICS = Table(
    "item_statistics",
    f"Every item on every form, after the checks. Nothing is shown of under {MIN_GROUP} people.",
    Column("form", "The form", key=True),
    Column("section", "The item's section", key=True),
    Column("item", "The item", key=True),
    Column("n", "People who were given it"),
    Column("mean", "Its mean score"),
    Column("item_rest", "Its correlation with the rest of its section", "Correlation"),
    Column("omitted", "The share of blanks that were read as wrong", percent=True),
    Column("not_reached", "The share of zeros past a time limit", percent=True),
)


@dataclass(frozen=True, repr=False, eq=False)
class DataChecks(Result):
    """The `checks` and `item_statistics` `of` a study's data."""

    of: Result
    checks: Checks
    item_statistics: pd.DataFrame

    def tables(self) -> dict[Table, pd.DataFrame]:
        return {CHECKS: self.checks.to_frame(), ITEM_STATISTICS: self.item_statistics}

    def view(self) -> Block:
        table = self.checks.to_frame()
        failed, handled = (
            table.loc[table["outcome"] == outcome, "check"].unique()
            for outcome in ("failed", "handled")
        )
        if len(failed):
            summary = note(
                f"{counted(len(failed), 'check')} failed ({listed(failed)}). The verdicts that "
                f"rest on {'it' if len(failed) == 1 else 'them'} are withheld."
            )
        elif len(handled):
            summary = say(f"No check failed. Handled, and counted below: {listed(handled)}.")
        else:
            summary = say(f"All {table['check'].nunique()} checks passed.")
        shown = table.groupby(["check", "outcome"]).head(CASES_SHOWN)
        more = " The CSV file has every case." if len(shown) < len(table) else ""
        checks = CHECKS.show(
            shown.assign(detail=[*map(coded, shown["detail"])]),
            CHECKS.about + more,
            columns=["outcome", "detail"],
            mark=shown["outcome"] == "failed",
        )
        return say(summary, checks, self.weakest_items())

    def weakest_items(self) -> Block:
        return ITEM_STATISTICS.show(
            self.item_statistics.nsmallest(ITEMS_SHOWN, "item_rest"),
            "The items that correlate least with the rest of their section, with their mean "
            "scores and the shares of people who omitted them or did not reach them.",
        )

    def findings(self) -> list[Finding]:
        """Every failure, then the faults that were handled, or else that all is well."""
        failed = {check.name for check in self.checks.failed()}
        kinds: dict[str, list[Check]] = {}
        for check in sorted(self.checks, key=lambda c: (c.outcome != "failed", -c.count)):
            is_fault = check.name in PASSED and check.name not in {*failed, extremes.EXTREMES}
            if check.outcome == "failed" or (check.outcome == "handled" and is_fault):
                kinds.setdefault(check.name, []).append(check)
        return [
            Finding(Urgency.FAILED, f"Failed check: {name}", details(cases, 2))
            if name in failed
            else Finding(Urgency.CAUTION, name.capitalize(), details(cases, 1))
            for name, cases in kinds.items()
        ] or [Finding(Urgency.CLEAR, "The data", "No check of the data failed.")]


def details(checks: Iterable[Check], most: int) -> Block:
    """The first few cases of one check."""
    cases = list(dict.fromkeys(check.detail for check in checks))
    if len(cases) > most:
        every = "both" if len(cases) == 2 else f"all {len(cases):,}"
        return coded(" ".join([*cases[:most], f"The table `checks.csv` lists {every} cases."]))
    return coded(" ".join(cases))
