"""Equate: the total group's conversion, its standard error, and the scores that it gives."""

from functools import partial
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from scorelab.equity import Conversions, Design
from scorelab.equity.report import marks
from scorelab.equity.report.base import PAPER, BaseReport, Finding, Urgency
from scorelab.equity.report.wording import capital, dtm, listed, on, titled
from scorelab.reporting.blocks import Block, run_on
from scorelab.reporting.style import INK, wrap
from scorelab.responses import TOTAL


def conversion(
    report: BaseReport, conversions: Conversions, curves: pd.DataFrame, scores: pd.DataFrame
) -> Block:
    plan = conversions.design
    report.save("conversions", curves, "Every conversion, and how it differs from the total's.")
    report.save("conversions_by_link", conversions.by_link(), "Conversions through each link.")
    total = curves[curves["variable"] == TOTAL]
    if total.empty:
        return report.say("No conversion is given, because a check of the data failed.")
    titles = {
        section: [wrap(titled(plan, section, t), 26) for t in ("conversion", "standard error")]
        for section in total["section"].unique()
    }
    keys, values = ["section", "form", "sample"], ["n", "mean", "sd"]
    published = report.published(1)
    caption = "Reported scores under the total group's conversion."
    if published is not None:
        published = published.set_index(keys)
        caption += " The published scale runs from 5 to 495, this one from 0 to 100."
    return report.say(
        report.figure(
            "conversion",
            partial(draw, total, titles, plan.new_form, plan.score_unit),
            "The total group's conversion, and its standard error.",
            alt="The score that each raw score converts to, and its standard error.",
        ),
        report.table(
            "scores",
            scores,
            caption,
            show=report.beside(scores.set_index(keys)[values], published),
            digits=1,
            paper=f"Table 1 of {PAPER}",
        ),
    )


def score_table(report: BaseReport, plan: Design, table: pd.DataFrame) -> Block:
    report.found["score table"] = deliverable(plan, table)
    caption = f"The score table for form {plan.new_form}: unrounded and reported scores."
    columns = ["raw", "scale", "reported", "se", *["passes"] * int(table["passes"].notna().any())]
    shown = report.table_if_any("score_table", table, caption, columns=columns, folded=True)
    report.leading = []
    if len(table) and not plan.subgroups and not plan.checks.failed():
        options: dict[str, Any] = {"columns": columns, "csv": "score_table", "numbered": False}
        report.leading = [report.table(None, table, caption, **options)]
    return report.say(raw_marks(plan, table), shown)


def deliverable(plan: Design, table: pd.DataFrame) -> list[Finding]:
    """How well the conversion is known. This leads a study that compares no subgroups."""
    failed = [name for name in plan.sections if plan.checks.failed(section=name)]
    if (table := table[~table["section"].isin(failed)]).empty:
        return []
    worst = table.groupby("section", sort=False)["se"].max()
    errors = listed(f"{se:.2f}{on(plan, section)}" for section, se in worst.items())
    text = f"The conversion's standard error, in {plan.score_unit}, is at most {errors}."
    step, urgency = "Report the new form's scores by the score table.", Urgency.CLEAR
    if any(se > plan.dtm(section) for section, se in worst.items()):
        text += f" At some scores that is more than the difference that matters, {dtm(plan)}."
        step = "Equate again with more test takers if you can; until then, use the score table."
        urgency = Urgency.CAUTION
    said, evidence = run_on([text, raw_marks(plan, table)]), ("score_table",)
    if plan.subgroups:
        return [Finding(Urgency.BACKGROUND, "Conversion", said, evidence)]
    return [Finding(urgency, "Conversion", said, evidence, step)]


def raw_marks(plan: Design, table: pd.DataFrame) -> str | None:
    """The lowest raw score that reaches each pass mark of a section."""
    parts = []
    for section, rows in table.groupby("section", sort=False):
        for cut in plan.cut_scores.get(section, ()):
            raw = rows.loc[rows["passes"] >= cut, "raw"].min()
            needs = "is out of reach" if pd.isna(raw) else f"takes a raw score of {raw:g}"
            parts.append(f"The pass mark of {cut:g}{on(plan, section)} {needs}.")
    return " ".join(parts) or None


def draw(total: pd.DataFrame, titles: dict[str, list[str]], form: str, unit: str) -> Figure:
    raw = f"Raw score on form {wrap(form)}"
    figure, axes = marks.grid(2 * len(titles), 1.9, raw, capital(wrap(unit, 32)))
    for (section, pair), left, right in zip(titles.items(), axes[::2], axes[1::2], strict=True):
        rows = total[total["section"] == section]
        for ax, column, title in zip((left, right), ("scale", "scale_se"), pair, strict=True):
            ax.plot(rows["raw"], rows[column], color=INK)
            ax.set_title(title)
        right.set_ylim(bottom=0)
    return figure
