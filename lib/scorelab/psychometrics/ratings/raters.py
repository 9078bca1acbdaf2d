"""The step "How do the raters mark?", as both studies show it."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from scorelab.prose import counted, listed
from scorelab.psychometrics.inference import ALPHA, critical_t, holm, two_sided
from scorelab.psychometrics.ratings.severity import (
    criterion_marks,
    everybody,
    rater_table,
    totals,
)
from scorelab.psychometrics.ratings.variance import variance_shares
from scorelab.reporting import (
    Block,
    Column,
    Finding,
    Plotted,
    Result,
    Table,
    Urgency,
    figure,
    say,
    skipped,
)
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
    Column(
        "person_twice",
        "The person's share if every script had two raters",
        "Person, if all were marked twice",
        percent=True,
    ),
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
            return skipped("There are no raters, since the study names no `rater_column`.")
        rows = self.table.sort_values("severity", key=np.abs, ascending=False)
        shown = ["n", "severity", "se", "agreement", "panel"]
        caption = "The raters who are furthest from the others. Severity is in points of a task."
        return say(
            self._figure(),
            RATERS.show(rows, caption, columns=shown, mark=rows["stands_out"], most=10),
            VARIANCE.show(self.variance),
        )

    def draw(self) -> "Figure":
        from scorelab.reporting import style

        by_panel = self.table.groupby(["section", "panel"], sort=False)
        panels = sorted(by_panel, key=lambda panel: -len(panel[1]))[:MOST_PANELS]
        drawn, axes = style.panels(max(len(panels), 1), 2, style.WIDTH / min(len(panels) or 1, 1.5))
        for ax, ((section, panel), rows) in zip(axes, panels, strict=False):
            paired = rows["agreement"].notna().all()
            height = 100 * rows["agreement"] if paired else rows["n"]
            margin = critical_t(ALPHA / 2, np.inf) * rows["se"]
            ax.errorbar(rows["severity"], height, xerr=margin, fmt="o", elinewidth=0.6, alpha=0.8)
            for end in rows["severity"].idxmin(), rows["severity"].idxmax():
                name, at = style.shorten(rows["rater"][end]), (rows["severity"][end], height[end])
                ax.annotate(name, at, (0, 4), textcoords="offset points", ha="center", size=8)
            ax.axvline(0, color=style.MUTED, linewidth=0.8)
            ax.margins(0.1)
            split = self.table.loc[self.table["section"] == section, "panel"].max() > 1
            ax.set(
                title=style.shorten(section) + (f", panel {panel}" if split else ""),
                xlabel="Severity (points of a task; harsh is right)",
                ylabel="Marks matched exactly (%)" if paired else "Scripts marked",
            )
        return drawn

    def _figure(self) -> Block | None:
        if self.table["severity"].isna().all():
            return None
        return figure(
            "raters",
            self.draw,
            "Each rater's severity, which is how many points fewer they give than the average "
            "rater would, with its 95% interval.",
            f"Severities run from {self.table['severity'].min():.1f} to "
            f"{self.table['severity'].max():.1f} points of a task.",
        )

    def findings(self) -> list[Finding]:
        found = []
        for shares in self.variance.itertuples():
            rows = self.table[self.table["section"] == shares.section]
            sentences = [_severity(rows, shares.points)]
            of = f" of {shares.section}" if len(self.variance) > 1 else ""
            odd = rows[rows["stands_out"]].sort_values("severity", key=np.abs, ascending=False)
            steps = []
            if len(odd):
                steps.append(f"Review the marking{of}, first by {listed(odd['rater'].head(3))}.")
            if apart := rows["panel"].nunique(dropna=False) > 1 or rows["panel"].isna().all():
                sentences.append(_unconnected(rows))
            if apart or np.isnan(shares.rater):
                steps.append(
                    f"In the marking{of}, give some of each rater's scripts to others too."
                )
            sentences.append(_shares(shares.person, shares.task, shares.rater, shares.person_twice))
            found.append(
                Finding(
                    Urgency.CAUTION if steps else Urgency.CLEAR,
                    f"Raters{of}",
                    " ".join(filter(None, sentences)),
                    (self._figure() if rows["severity"].notna().any() else None,),
                    " ".join(steps) or None,
                )
            )
        return found


def _severity(rows: pd.DataFrame, points: float) -> str:
    if rows["severity"].isna().all():
        return ""
    if not rows["stands_out"].any():
        return f"No rater is clearly {NOTABLE} points a task from the others."
    ranges = rows.groupby("panel")["severity"].agg(np.ptp)
    widest = rows[rows["panel"] == ranges.idxmax()].set_index("rater")["severity"]
    return (
        f"For the same work, {widest.idxmax()} gives {ranges.max():.1f} points fewer than "
        f"{widest.idxmin()}, of a task's {points:.0f}. Of {counted(len(rows), 'rater')}, "
        f"{rows['stands_out'].sum()} clearly differ from the average by {NOTABLE} points or more."
    )


def _unconnected(rows: pd.DataFrame) -> str:
    panels, alone = rows["panel"].nunique(), rows["panel"].isna().sum()
    if not panels:
        return "No raters can be compared, because too few people were marked by more than one."
    sets = f"The raters form {panels} panels that marked different people, and are compared only "
    left = f"{counted(alone, 'rater')} shared too few people with others to be compared."
    return " ".join(filter(None, [panels > 1 and f"{sets}within each.", alone and left]))


def _shares(person: float, task: float, rater: float, twice: float) -> str:
    if np.isnan(rater):
        return "Too few scripts were marked twice to tell how much of a score is the rater."
    if np.isnan(task):
        parts = f"{rater:.0%} is the rater; with one task, the rest is person and task together"
    else:
        parts = f"{person:.0%} is the person, {task:.0%} the task and {rater:.0%} the rater"
    gain = f" Marking every script twice would take the person's share to {twice:.0%}."
    return f"Of the scores' variance, {parts}.{gain if twice - person >= 0.005 else ''}"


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
    tables, shares, people = [], [], everybody(responses)
    for section, marks in criterion_marks(responses, others=True).groupby("section", observed=True):
        rated = totals(marks)
        if len(own := rated[rated["person"] < people.n]):
            table = rater_table(marks, rated).assign(section=section)
            tables.append(table[table["rater"].isin(own["rater"].unique())])
            points = marks.drop_duplicates("item")["top"].sum() / marks["task"].nunique()
            shares.append({"section": section, "points": points} | variance_shares(own, people))
    table = pd.concat(tables, ignore_index=True)
    p = pd.Series(
        map(two_sided, table["severity"], table["se"], table["compared"] - 1), dtype=float
    )
    table["stands_out"] = (holm(p) < ALPHA) & (table["severity"].abs() >= NOTABLE)
    return Raters(of, table[RATERS.names], pd.DataFrame(shares))
