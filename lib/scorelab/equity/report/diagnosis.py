"""Where does a difference come from? Siblings, links, items, ability, and the method itself."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from scorelab.equity import Diagnosis
from scorelab.equity.analysis.diagnosis import MOST_DIAGNOSED, unresolved
from scorelab.equity.analysis.verdicts import MATTERS
from scorelab.equity.design.structure import KEYS, Design, Subgroup
from scorelab.equity.report import marks
from scorelab.equity.report.base import BaseReport, Finding, Urgency
from scorelab.equity.report.noise import signed
from scorelab.equity.report.wording import naming, on
from scorelab.prose import counted, listed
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
    explained: pd.DataFrame,
) -> Block:
    report.found["diagnosis"] = innocent(plan, explained)
    evidence = {
        "siblings": (diagnosis.siblings, "Each flagged subgroup against its first few siblings."),
        "links": (diagnosis.links, "Each flagged difference, through each link."),
        "items": (diagnosis.items, "The items with the most effect on each flagged difference."),
        "anchors": (
            diagnosis.anchors,
            "The anchors whose removal moves a flagged difference most.",
        ),
        "ability": (ability, "What ability alone would give, under a fitted 3PL."),
        "method": (explained, "Each verdict withheld for ability, and the result under the 3PL."),
    }
    figure = None
    if len(diagnosis.anchors):
        moves = diagnosis.anchors.merge(verdicts[[*KEYS, "mean_diff", "dtm"]], on=KEYS)
        figure = report.figure(
            "anchors_left_out",
            partial(
                draw_anchors, moves, marks.palette(plan), plan.score_unit, len(plan.reported) > 1
            ),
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
    said = explanations(plan, unresolved(verdicts, cuts), diagnosis, ability)
    return report.say(said, figure, *tables)


def explanations(
    plan: Design, differences: pd.DataFrame, diagnosis: Diagnosis, ability: pd.DataFrame
) -> list[str | Block] | str:
    """For each flagged subgroup, what the diagnosis points to; and what it leaves untraced."""
    if differences.empty:
        return "No subgroup is flagged, so there is nothing to trace."
    tables = diagnosis.siblings, diagnosis.links, diagnosis.items, diagnosis.anchors, ability
    lines: list[str | Block] = []
    traced = np.zeros(len(differences), dtype=bool)
    for section, subgroup in diagnosis.flags:
        siblings, links, items, anchors, alone = (
            table[(table[KEYS] == [section, *subgroup]).all(axis=1)] for table in tables
        )
        its = np.array(
            [
                (row.variable, row.group) == subgroup and section in plan.reported[row.section]
                for row in differences.itertuples()
            ]
        )
        traced |= its
        settled = differences["explained"][its].all()
        parts = [f"{subgroup}{on(plan, section)}.", about_siblings(subgroup, siblings)]
        parts += [about_ability(row, settled) for row in alone.itertuples()]
        if not settled:
            parts += [about_links(links), about_items(items, anchors)]
        lines.append(" ".join(filter(None, parts)))
    if not traced.all():
        why = "no one section is shown to differ by itself"
        if len(diagnosis.flags) == MOST_DIAGNOSED:
            why = f"the diagnosis stops at the {MOST_DIAGNOSED} largest"
        lines.append(naming(plan, f"Not traced, since {why}", differences[~traced]))
    return lines


def about_siblings(subgroup: Subgroup, siblings: pd.DataFrame) -> str | None:
    if siblings.empty:
        return None
    if len(siblings) == 1:
        other = siblings["sibling"].iloc[0]
        return f"With two groups, the data show only that it differs from “{other}”."
    if pd.isna(source := siblings["likely_source"].iloc[0]):
        return "No single sibling accounts for it."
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
    clear = items[items["effect"].abs() > CLEAR_EFFECT * items["effect_se"]]
    if clear.empty:
        return "No single item stands out."

    def named(rows: pd.DataFrame) -> str:
        names = (f"{r.item} ({'anchor, ' * r.anchor}{r.effect:+.2f})" for r in rows.itertuples())
        return listed(names, ROWS_A_SUBGROUP)

    share = clear["share"].sum()
    if not share >= ACCOUNTS_FOR:
        return f"Its clear item effects do not account for its mean difference: {named(clear)}."
    part = "most" if share < 0.9 else "about all" if share < 1.25 else "more than all"
    causes, against = clear[clear["share"] > 0], clear[clear["share"] < 0]
    text = (
        f"Against the rest of the test, these items account for {part} of its mean difference: "
        f"{named(causes)}{f', net of {named(against)}' * bool(len(against))}."
    )
    for best in anchors.head(1).itertuples():
        if best.left_out in set(causes["item"]):
            text += (
                f" Leaving anchor {best.left_out} out of the link moves the result most, to a mean "
                f"difference of {best.mean_diff:+.2f} and an RESD of {best.resd:.2f}."
            )
    return text


def about_ability(row: Any, settled: bool) -> str:
    """It is `settled` if ability explains every difference that was flagged, wherever that is."""
    alone = (
        f"Its RESD is {row.resd:.2f}. On a fair test with guessing, ability alone would give "
        f"{row.resd_ability:.2f}"
    )
    if settled:
        return f"{alone}. Ability accounts for what was flagged, so the items need not be at fault."
    if row.explained:
        return f"{alone}. That accounts for the RESD, but not for all that was flagged."
    return f"{alone}, which does not account for it."


def innocent(plan: Design, explained: pd.DataFrame) -> list[Finding]:
    """Differences, overall or at a pass mark, that the method would also find on a fair test."""
    sizes = [
        f"{signed(row.resd_ability, row.mean_diff_ability, dtm)} from the method; under the 3PL "
        f"{signed(row.resd_3pl, row.mean_diff_3pl, dtm)}, {row.verdict_3pl}"
        for row in explained.itertuples()
        for dtm in [plan.dtm(row.section)]
    ]
    rows, stays = explained.assign(said=sizes), explained["verdict_3pl"] == MATTERS
    step = "Run the study again by IRT with `model: 3pl`, which allows for guessing."
    if plan.method.model == "3pl":
        step = "Set `compare_methods: true`, to see what other methods give for these groups."
    why = (
        "on a fair test with guessing this method would also give a group of such ability a "
        "conversion of its own"
    )
    kinds = [
        (
            rows[stays],
            f"Matters under the 3PL, but has no verdict here, since {why}",
            "Under a model that allows for guessing, a difference does matter.",
        ),
        (
            rows[~stays],
            f"No finding about the forms, since {why}",
            "Some differences come from the method, and not from the forms.",
        ),
    ]
    evidence = ("diagnosis_method",)
    return [
        Finding(Urgency.CAUTION, "The method", _by_place(plan, text, its), evidence, step, lead)
        for its, text, lead in kinds
        if len(its)
    ]


def _by_place(plan: Design, statement: str, rows: pd.DataFrame) -> Block:
    """A statement, then its groups over the whole scale and at each pass mark."""
    places = []
    for cut, its in rows.groupby(rows["cut_score"].fillna(-np.inf)):
        where = "Over the whole scale" if cut == -np.inf else f"At pass mark {cut:g}"
        places.append(naming(plan, where, its, its.get("said")))
    return run_on([f"{statement}.", *places])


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
    if table["obstacle"].notna().all():
        return []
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
        evidence = dict.fromkeys(np.where(rows["cut_score"].isna(), "methods", "methods_cuts"))
        if len(rows):
            said = _by_place(plan, statement, rows)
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
