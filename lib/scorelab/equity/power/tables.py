"""The tables of the simulation study."""

import pandas as pd

from scorelab.equity.power.trials import LARGEST_TRIED, RULES
from scorelab.reporting import Block, Column, Table

VIOLATION = Column("violation", "The true RESD, in DTMs; 0 is a fair test", "True RESD, in DTMs")
SIZE = Column("size", "People of the subgroup on each form", "Subgroup size")
INTERVAL = (
    Column("low", "The lower end of the rate's 95% Wilson interval", "From", percent=True),
    Column("high", "Its upper end", "To", percent=True),
)
RATE = (
    VIOLATION,
    Column("mean_resd", "The mean RESD that the studies found, in points"),
    Column("rule", f"One of {', '.join(RULES)}, or explained (traced to ability)"),
    Column("rate", "The share of studies in which the rule fired"),
    *INTERVAL,
    Column("studies", "Studies simulated"),
)
RATES = Table("rates", "How often each rule fires, by subgroup size.", SIZE, *RATE)
FAULTS = Table(
    "faults",
    "How often each rule fires, by fault in the background answers.",
    Column("fault", "The share of answers that are missing or misreported"),
    *RATE,
)
GUESSING = Table(
    "guessing",
    "How often each rule fires, for a much less able subgroup.",
    Column("condition", "Whether weak candidates guess"),
    *RATE,
)
PEOPLE_NEEDED = Table(
    "people_needed",
    "People of a subgroup that each form needs, and how often simulated studies of that size "
    f"cleared it, with a 95% interval. Forms of over {LARGEST_TRIED:,} are not tried.",
    Column("share", "The subgroup's share of everybody", "Subgroup's share", percent=True),
    SIZE,
    Column("design_effect", "A finished study's sampling variance over the simulation's"),
    Column("size_as_sampled", "The size, times that", "Size, sampled as the study was"),
    Column("total", "People on each form", "People on a form"),
    Column("rate", "The share of studies that cleared the subgroup", "Cleared", percent=True),
    *INTERVAL,
)


def wide(rates: pd.DataFrame, condition: str) -> pd.DataFrame:
    """A row for each violation and condition, and a column for each rule."""
    table = rates.pivot_table("rate", ["violation", condition], "rule", sort=False)
    return table.sort_index(level=0, sort_remaining=False)


def per_cent(table: Table, rates: pd.DataFrame, condition: str) -> Block:
    shown = 100 * wide(rates, condition).rename(columns=RULES | {"explained": "Traced to ability"})
    return table.show(shown, f"{table.about} In per cent of studies.", digits=0)
