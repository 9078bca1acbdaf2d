"""Where does a difference come from? Siblings, links, items, ability, and the method itself."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from scorelab.equity import Diagnosis
from scorelab.equity.analysis.verdicts import MATTERS
from scorelab.equity.design.structure import KEYS, Design, Subgroup
from scorelab.equity.report import marks
from scorelab.equity.report.base import BaseReport, Finding, Urgency
from scorelab.equity.report.wording import listed, naming, on
from scorelab.prose import counted
from scorelab.psychometrics.inference import ALPHA
from scorelab.reporting.blocks import Block, run_on
from scorelab.reporting.style import INK, MUTED, WIDTH, legend, panels, wrap

ROWS_A_SUBGROUP = 5
ACCOUNTS_FOR = 0.5  # of the mean difference, before items are called its cause
CLEAR_EFFECT = 4  # standard errors, since the item is the largest of many


def sources(
    report: BaseReport,
    plan: Design,
    verdicts: pd.DataFrame,
    cuts: pd.DataFrame,
    diagnosis: Diagnosis,
    ability: pd.DataFrame,
) -> Block:
    report.found["diagnosis"] = innocent(plan, pd.concat([verdicts, cuts]), ability)
    evidence = {
        "siblings": (diagnosis.siblings, "Each flagged subgroup against its first few siblings."),
        "links": (diagnosis.links, "Each flagged difference, through each link."),
        "items": (diagnosis.items, "The items with the most effect on each flagged difference."),
        "anchors": (
            diagnosis.anchors,
            "The anchors whose removal moves a flagged difference most.",
        ),
        "ability": (ability, "What ability alone would give, under a fitted 3PL."),
    }
    figure = None
    if len(diagnosis.anchors):
        moves = diagnosis.anchors.merge(verdicts[[*KEYS, "mean_diff", "dtm"]], on=KEYS)
        figure = report.figure(
            "anchors_left_out",
            partial(draw_anchors, moves, marks.palette(plan), plan.unit, len(plan.reported) > 1),
            "The mean difference with each anchor left out of the link in turn.",
            alt="For each flagged subgroup, a dot for each anchor; the largest move is named.",
        )
    tables = [
        report.table(
            f"diagnosis_{name}",
            table,
            caption,
            show=table.groupby(KEYS).head(ROWS_A_SUBGROUP).dropna(axis=1, how="all"),
            digits=3,
            folded=True,
        )
        for name, (table, caption) in evidence.items()
        if len(table)
    ]
    return report.say(explanations(plan, diagnosis, ability), figure, *tables)


def explanations(plan: Design, diagnosis: Diagnosis, ability: pd.DataFrame) -> list[str] | str:
    """For each flagged subgroup, what the diagnosis points to."""
    if not diagnosis.flags:
        return "No subgroup is flagged, so there is nothing to trace."
    tables = diagnosis.siblings, diagnosis.links, diagnosis.items, diagnosis.anchors, ability
    lines = []
    for section, subgroup in diagnosis.flags:
        siblings, links, items, anchors, alone = (
            table[(table[KEYS] == [section, *subgroup]).all(axis=1)] for table in tables
        )
        parts = [f"{subgroup}{on(plan, section)}.", about_siblings(subgroup, siblings)]
        parts += [about_ability(row) for row in alone.itertuples()]
        if not alone["explained"].any():
            parts += [about_links(links), about_items(items, anchors)]
        lines.append(" ".join(filter(None, parts)))
    return lines


def about_siblings(subgroup: Subgroup, siblings: pd.DataFrame) -> str | None:
    if siblings.empty:
        return None
    if len(siblings) == 1:
        other = siblings["sibling"].iloc[0]
        return f"With two groups, the data show only that it differs from “{other}”."
    if pd.isna(source := siblings["likely_source"].iloc[0]):
        return "No single group accounts for the differences among its siblings."
    if source == subgroup.group:
        return "Among its siblings, this group stands apart and is the likely source."
    return f"The likely source is its sibling “{source}”, which pulls the total its way."


def about_links(links: pd.DataFrame) -> str | None:
    if len(links) < 2:
        return None
    if links["p_links_agree"].min() >= ALPHA:
        return "The links agree within noise."
    worst = links.loc[links["resd"].idxmax(), "reference_form"]
    return f"The links disagree: the difference is largest through form {worst}."


def about_items(items: pd.DataFrame, anchors: pd.DataFrame) -> str | None:
    if items.empty:
        return None
    clear = items[items["effect"].abs() > CLEAR_EFFECT * items["effect_se"]].head(ROWS_A_SUBGROUP)
    if clear.empty:
        return "No single item stands out."
    names = (
        f"{row.item} ({'anchor, ' * row.anchor}{row.effect:+.2f})" for row in clear.itertuples()
    )
    share = clear["share"].sum()
    if not share >= ACCOUNTS_FOR:
        return f"Its clearest item effects do not account for its mean difference: {listed(names)}."
    part = "most" if share < 0.9 else "about all" if share < 1.25 else "more than all"
    text = f"These items account for {part} of its mean difference: {listed(names)}."
    for best in anchors.head(1).itertuples():
        text += (
            f" Leaving anchor {best.left_out} out of the link moves the result most, to a mean "
            f"difference of {best.mean_diff:+.2f} and an RESD of {best.resd:.2f}."
        )
    return text


def about_ability(row: Any) -> str:
    alone = (
        f"Its RESD is {row.resd:.2f}. On a fair test with guessing, ability alone would give "
        f"{row.resd_ability:.2f}"
    )
    if row.explained:
        return f"{alone}. That accounts for it, so the items need not be at fault."
    return f"{alone}, which does not account for it."


def innocent(plan: Design, judged: pd.DataFrame, ability: pd.DataFrame) -> list[Finding]:
    """Differences, overall or at a pass mark, that the method would also find on a fair test."""
    explained = judged.loc[judged["explained"].astype(bool), KEYS].drop_duplicates()
    if (rows := explained.merge(ability, how="left")).empty:
        return []
    sizes = [
        (f"{row.mean_diff_ability:+.2f} from the method" if pd.notna(row.ability) else "no verdict")
        + (f"; under the 3PL, RESD {row.resd_3pl:.2f}, {row.verdict_3pl}" * pd.notna(row.resd_3pl))
        for row in rows.itertuples()
    ]
    statement = (
        "No finding about the forms, since on a fair test with guessing this method would also "
        "give a group of such ability a conversion of its own"
    )
    text = naming(plan, statement, rows, sizes)
    step = "Run the study again by IRT with `model: 3pl`, which allows for guessing."
    if plan.method.model == "3pl":
        step = "Set `compare_methods: true`, to see what other methods give for these groups."
    lead = "Some differences come from the method, and not from the forms."
    return [Finding(Urgency.CAUTION, "The method", text, ("diagnosis_ability",), step, lead)]


def methods(report: BaseReport, plan: Design, table: pd.DataFrame | None) -> Block:
    report.found["methods"] = []
    if table is None or table.empty:
        return report.say("This study did not compare methods.")
    report.found["methods"] = robustness(plan, table)
    at_cut = table["cut_score"].notna()
    cuts = table[at_cut].drop(columns=["resd", "mean_diff"])
    table = table[~at_cut].drop(columns=["cut_score", "difference"])
    own = table[table["method"] == table["method"].iloc[0]].set_index(KEYS)["verdict"]
    marked = table.join(own.rename("own"), on=KEYS)
    counts = pd.crosstab(marked["method"], marked["verdict"]).rename_axis(columns=None)
    counts["changed"] = (marked["verdict"] != marked["own"]).groupby(marked["method"]).sum()
    counts["largest_resd"] = marked.groupby("method")["resd"].max()
    shown = counts.loc[table["method"].unique()]
    caption = "The number of each verdict by method, and how many differ from the study's own."
    return report.say(
        *(finding.text for finding in report.found["methods"]),
        report.table("methods", table, caption, show=shown, mark=shown["changed"] > 0),
        _at_cuts(report, cuts) if len(cuts) else None,
    )


def _at_cuts(report: BaseReport, cuts: pd.DataFrame) -> Block | None:
    changing = cuts.groupby([*KEYS, "cut_score"])["verdict"].transform("nunique") > 1
    return report.table_if_any(
        "methods_cuts",
        cuts,
        "Verdicts at the pass marks by method, of which the page shows those that change.",
        show=cuts[changing].sort_values([*KEYS, "cut_score"], kind="stable"),
        columns=["cut_score", "method", "difference", "p_adjusted", "verdict"],
        folded=True,
    )


def robustness(plan: Design, table: pd.DataFrame) -> list[Finding]:
    """Whether verdicts survive a change of method, over the whole scale and at each pass mark."""
    seen = table.groupby([*KEYS, "cut_score"], sort=False, dropna=False)["verdict"].agg(frozenset)
    changing = seen[seen.map(len) > 1].reset_index()
    tried = counted(table["method"].nunique(), "method")
    if changing.empty:
        text = f"Every verdict is the same under all {tried}."
        return [Finding(Urgency.CLEAR, "Other methods", text, ("methods",))]
    grave = np.array([MATTERS in kinds for kinds in changing["verdict"]])
    step = "Where a verdict depends on the method, go by the one that sets the reported scores."
    lead = "Some verdicts depend on the method."
    kinds = [
        (changing[grave], f"Matters under only some of the {tried}", Urgency.CAUTION, step, lead),
        (changing[~grave], f"Negligible under only some of the {tried}", Urgency.OPEN, None, None),
    ]
    found = []
    for rows, statement, urgency, *asks in kinds:
        places = [
            naming(plan, "Over the whole scale" if pd.isna(cut) else f"At pass mark {cut:g}", its)
            for cut, its in rows.groupby("cut_score", sort=False, dropna=False)
        ]
        evidence = dict.fromkeys(np.where(rows["cut_score"].isna(), "methods", "methods_cuts"))
        if places:
            said = run_on([f"{statement}.", *places])
            found.append(Finding(urgency, "Other methods", said, tuple(evidence), *asks))
    return found


def draw_anchors(moves: pd.DataFrame, palette: marks.Palette, unit: str, several: bool) -> Figure:
    """The mean difference with each anchor left out in turn; the largest move is named."""
    by_flag, labels = moves.groupby(KEYS, sort=False), []
    figure, (ax,) = panels(1, width=WIDTH, height=1.3 + 0.45 * len(by_flag))
    for y, ((section, variable, group), rows) in enumerate(by_flag):
        first, shade = rows.iloc[0], palette[variable][group]
        ax.plot(rows["mean_diff_x"], np.full(len(rows), y), "o", color=shade, alpha=0.5)
        (whole,) = ax.plot(first["mean_diff_y"], y, "|", color=INK, markersize=16, mew=2)
        ax.vlines([-first["dtm"], first["dtm"]], y - 0.5, y + 0.5, **marks.DTM_LINE)
        name, place = wrap(first["left_out"], 16), (first["mean_diff_x"], y)
        ax.annotate(name, place, (0, 8), textcoords="offset points", ha="center", fontsize=8)
        labels.append(wrap(f"{group} ({variable}{f', {section}' * several})", 26))
    ax.set_yticks(range(len(labels)), labels)
    ax.set(xlabel=marks.with_unit("Mean difference", unit), ylim=(len(labels) - 0.5, -0.7))
    ax.margins(x=0.1)
    dot, limit = Line2D([], [], color=MUTED, marker="o", ls=""), Line2D([], [], **marks.DTM_LINE)
    legend(figure, [dot, whole, limit], ["one anchor left out", "all anchors", "DTM"], ncols=3)
    return figure
