"""What the checks found, which results rest on it, and how both studies show it."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Literal

import pandas as pd

from scorelab.prose import listed
from scorelab.reporting import Block, Column, Finding, Result, Table, Urgency, coded, note, say
from scorelab.responses import MIN_GROUP

Outcome = Literal["passed", "handled", "failed"]
Scope = str | Collection[str] | None
NEVER_GIVEN, ABSENTEES, COPIES = "items never given", "absentees", "copied items"
WRONG_KEYS, TIME_LIMIT, EXTREMES = "wrong keys", "time limit", "floors and ceilings"
CASES_SHOWN, ITEMS_SHOWN = 5, 10
PASSED = {
    NEVER_GIVEN: "No item is blank or 0 for a whole subgroup.",
    ABSENTEES: "No pile of zeros is left unexplained.",
    COPIES: "No item repeats another.",
    WRONG_KEYS: "No item falls as the rest of its section rises.",
    TIME_LIMIT: "Few people, if any, end on a run of blanks or of improbable zeros.",
    EXTREMES: "No large share of people has the lowest or the highest possible score.",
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


@dataclass(frozen=True)
class Check:
    """One finding. `detail` says in whole sentences what was seen and what to do about it.

    It bears on one `section`, `form` and `subgroup` (a variable and a group), or on all of them
    where that is None. `items` are those it names, and `count` is how many things it affects.
    """

    name: str
    outcome: Outcome
    detail: str
    section: str | None = None
    form: str | None = None
    subgroup: tuple[str, str] | None = None
    items: tuple[str, ...] = ()
    count: int = 0


class Checks(tuple[Check, ...]):
    """The checks of a study. A study adds its own with `+`."""

    def __add__(self, more: Iterable[Check]) -> "Checks":  # type: ignore[override]
        return Checks((*self, *more))

    def failed(
        self, section: Scope = None, form: Scope = None, subgroup: tuple[str, str] | None = None
    ) -> "Checks":
        """The failed checks that bear on a result from these sections and forms (None: any).

        A check of one subgroup bears on that subgroup alone, unless `subgroup` is None.
        """
        return Checks(
            check
            for check in self
            if check.outcome == "failed"
            and _within(check.section, section)
            and _within(check.form, form)
            and (subgroup is None or check.subgroup in (None, subgroup))
        )

    @property
    def reason(self) -> str:
        """A few words for the table of a verdict that these failed checks withhold."""
        names = ", ".join(dict.fromkeys(check.name for check in self))
        return names and f"failed check: {names}"

    def to_frame(self) -> pd.DataFrame:
        """The gravest first. A check is listed as passed only if it found nothing anywhere."""
        found = {check.name for check in self if check.outcome != "passed"}
        rows = [
            (c.name, c.outcome, c.detail, c.section, c.form, *(c.subgroup or (None, None)), c.count)
            for c in sorted(self, key=lambda check: check.outcome)  # failed, handled, passed
            if c.outcome != "passed" or c.name not in found
        ]
        return pd.DataFrame(rows, columns=CHECKS.names)


def _within(name: str | None, scope: Scope) -> bool:
    return name is None or scope is None or name in ([scope] if isinstance(scope, str) else scope)


class DataChecks(Result):
    """The `checks` and `item_statistics` `of` a study's data."""

    of: Result
    checks: Checks
    item_statistics: pd.DataFrame

    def tables(self) -> dict[Table, pd.DataFrame]:
        return {CHECKS: self.checks.to_frame(), ITEM_STATISTICS: self.item_statistics}

    def view(self) -> Block:
        table = self.checks.to_frame()
        names = table.groupby("outcome", sort=False)["check"].unique()
        summary = f"Checks: {listed(f'{len(own)} {outcome}' for outcome, own in names.items())}."
        shown = table.groupby(["check", "outcome"]).head(CASES_SHOWN)
        more = " The CSV file has every case." if len(shown) < len(table) else ""
        checks = CHECKS.show(
            shown.assign(detail=[*map(coded, shown["detail"])]),
            CHECKS.about + more,
            columns=["outcome", "detail"],
            mark=shown["outcome"] == "failed",
        )
        withheld = note(f"{summary} The verdicts that rest on a failed check are withheld.")
        return say(withheld if "failed" in names else summary, checks, self.weakest_items())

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
            is_fault = check.name in PASSED and check.name not in {*failed, EXTREMES}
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
    more = f" The table `checks.csv` lists {len(cases):,} such cases." if cases[most:] else ""
    return coded(" ".join(cases[:most]) + more)
