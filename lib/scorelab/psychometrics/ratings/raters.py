"""The step "How do the raters mark?", as both studies show it."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from scorelab import reporting
from scorelab.prose import listed
from scorelab.psychometrics.inference import ALPHA, holm, two_sided
from scorelab.psychometrics.ratings import severity
from scorelab.psychometrics.ratings.variance import variance_shares
from scorelab.reporting import Block, Column, Finding, Plotted, Result, Table, Urgency
from scorelab.responses import MIN_GROUP, Responses

if TYPE_CHECKING:
    from matplotlib.figure import Figure

NOTABLE = 0.5  # points of a task: enough to change a rounded mark
MOST_PANELS = 6

SECTION = Column("section", "The section", key=True)
RATERS = Table(
    "raters",
    f"Each rater who marked at least {MIN_GROUP} people.",
    SECTION,
    Column("rater", "The rater", key=True),
    Column("n", "Scripts marked; a script is one person's work on one task", "Scripts"),
    Column("severity", "Points a task that they give below their panel's mean; positive is harsh"),
    Column("se", "Its standard error"),
    Column("agreement", "Share of their marks that a second rater matched exactly", percent=True),
    Column("panel", "Raters can be compared only within a panel, and not at all without one"),
    Column("stands_out", f"Whether the severity is beyond chance, and {NOTABLE} points or more"),
)
VARIANCE = Table(
    "rating_variance",
    "What the variance of the rated scores is made of.",
    SECTION,
    Column("points", "The points of a task, on average", "Points a task", digits=0),
    Column("person", "The person's share: the reliability", percent=True),
    Column("task", "The share from doing better on some tasks than on others", percent=True),
    Column("rater", "The raters' share: severity, impressions and inconsistency", percent=True),
    Column("person_twice", "The person's with two raters", "If marked twice", percent=True),
)


@dataclass(frozen=True, repr=False, eq=False)
class Raters(Plotted):
    """The `table` of raters, and the shares of `variance`. Both are empty without ratings."""

    of: Result | Responses
    table: pd.DataFrame
    variance: pd.DataFrame

    def tables(self) -> dict[Table, pd.DataFrame]:
        return {RATERS: self.table, VARIANCE: self.variance} if len(self.variance) else {}

    def view(self) -> Block:
        if self.variance.empty:
            return reporting.skipped("There are no raters: the study names no `rater_column`.")
        rows = self._by_distance().drop(columns="stands_out")
        shown = RATERS.show(rows, "The raters who are furthest from the others.", most=10)
        return reporting.say(self._figure(), shown, VARIANCE.show(self.variance))

    def draw(self) -> "Figure":
        from scorelab.reporting import style

        panels = list(self.table.groupby(["section", "panel"], sort=False))[:MOST_PANELS]
        drawn, axes = style.panels(len(panels) or 1, columns=1, width=style.WIDTH, height=2.2)
        for ax, ((section, panel), rows) in zip(axes, panels, strict=False):
            paired, x = rows["agreement"].notna().all(), rows["severity"]
            y = 100 * rows["agreement"] if paired else rows["n"]
            ax.errorbar(x, y, xerr=2 * rows["se"], fmt="o", elinewidth=0.6)
            for end, side, edge in (x.idxmin(), -2, "right"), (x.idxmax(), 2, "left"):
                name = f" {style.shorten(rows['rater'][end], 12)} "
                ax.text(x[end] + side * rows["se"][end], y[end], name, ha=edge, va="center", size=8)
            ax.margins(0.3, 0.1)
            ax.set_title(f"{style.shorten(section)}, panel {panel}")
            ax.set_xlabel("Severity (points of a task; harsh is to the right)")
            ax.set_ylabel("Marks matched (%)" if paired else "Scripts marked")
        return drawn

    def _figure(self) -> Block | None:
        caption = (
            "Each rater's severity, or how many points fewer they give than the average rater, "
            "with two standard errors. A panel is the raters who can be compared. A mark is "
            "matched if a second rater gave the same."
        )
        shown = reporting.figure("raters", self.draw, caption, "A dot and a line for each rater.")
        return shown if self.table["severity"].notna().any() else None

    def _by_distance(self) -> pd.DataFrame:
        return self.table.sort_values("severity", key=np.abs, ascending=False)

    def findings(self) -> list[Finding]:
        return [self._finding(shares) for shares in self.variance.itertuples()]

    def _finding(self, shares: Any) -> Finding:
        rows = self._by_distance().query("section == @shares.section")
        of = f" of {shares.section}" if len(self.variance) > 1 else ""
        panels, odd = rows["panel"].nunique(), rows.loc[rows["stands_out"], "rater"]
        text, steps = f"No rater is clearly {NOTABLE} points a task from the others.", []
        if len(odd):
            spread = rows.groupby("panel")["severity"].agg(np.ptp).max()
            text = (
                f"For the same work, the harshest rater gives {spread:.1f} points fewer than the "
                f"mildest, of a task's {shares.points:.0f}. Clearly {NOTABLE} points or more "
                f"from the average: {len(odd)} of {len(rows)} raters."
            )
            steps.append(f"Review the marking{of}, first that by {listed(odd.head(3))}.")
        if not panels:
            text = "No raters can be compared, because too few people met more than one."
        elif panels > 1:
            text += f" They form {panels} panels that share nobody, so are compared within each."
        if np.isnan(shares.rater):
            text += " Too few scripts were marked twice to tell how much of a score is the rater."
        else:
            task = (
                " (with the one task)" if np.isnan(shares.task) else f", {shares.task:.0%} the task"
            )
            text += (
                f" Of the scores' variance, {shares.person:.0%} is the person{task} and "
                f"{shares.rater:.0%} the rater. With every script marked twice, the person's share "
                f"would be {shares.person_twice:.0%}."
            )
        if panels != 1 or np.isnan(shares.rater):
            steps.append(f"In the marking{of}, give some of each rater's scripts to others too.")
        urgency = Urgency.CAUTION if steps else Urgency.CLEAR
        return Finding(urgency, f"Raters{of}", text, (self._figure(),), " ".join(steps) or None)


def compare_raters(of: Any) -> Raters:
    """Each rater's severity and agreement, and the raters' part in the scores, section by section.

    It takes responses that were read with a `rater_column`, or the step of a study that holds them.
    Severity and agreement rest on the whole file, with any forms that the study does not use.

    >>> from scorelab.examples.marking import small_study
    >>> compare_raters(small_study(severity=[1, 0, 0, -1])).table["stands_out"].tolist()
    [True, False, False, True]
    """
    responses = of if isinstance(of, Responses) else getattr(of, "responses", None)
    if not isinstance(responses, Responses) or responses.ratings is None:
        return Raters(of, RATERS.empty(), VARIANCE.empty())
    tables, shares, people = [], [], severity.everybody(responses)
    for section, marks in severity.criterion_marks(responses, others=True).groupby("section"):
        rated = severity.totals(marks)
        if len(own := rated[rated["person"] < people.n]):
            table = severity.rater_table(marks, rated).assign(section=section)
            tables.append(table[table["rater"].isin(own["rater"].unique())])
            points = marks.drop_duplicates("item")["top"].sum() / marks["task"].nunique()
            shares.append({"section": section, "points": points} | variance_shares(own, people))
    table = pd.concat(tables, ignore_index=True)
    p = pd.Series(map(two_sided, table["severity"], table["se"], table["sum"] - 1), dtype=float)
    table["stands_out"] = (holm(p) < ALPHA) & (table["severity"].abs() >= NOTABLE)
    return Raters(of, table[RATERS.names], pd.DataFrame(shares))
