"""The data: the forms, who took them, and whether they meet what equating presumes."""

from typing import Any

import pandas as pd

from scorelab import data
from scorelab.equity.analysis import descriptives
from scorelab.equity.design.structure import Design
from scorelab.equity.report.base import PAPER, BaseReport, Finding, Urgency
from scorelab.equity.report.wording import listed, on
from scorelab.prose import counted
from scorelab.reporting.blocks import Block, run_on
from scorelab.responses import TOTAL

ANCHOR_GAP = 0.25  # in SD; a gap above this strains the methods that assume similar groups
WEAK_ANCHOR = 0.7
ALIKE_FORMS = 0.866  # at this correlation, one form halves the uncertainty about the other
TIES = {
    "internal_anchor": "The forms share anchor items, which count in the score.",
    "external_anchor": "The forms share anchor items, which earn no points.",
    "random_groups": "The forms are taken to have gone to equally able groups, at random.",
    "single_group": "The same people took both forms.",
}


def forms(report: BaseReport, plan: Design, layout: pd.DataFrame) -> Block:
    settings, log = report.settings, plan.responses.log
    options, report.one_score = data.option_table(settings), len(plan.reported) == 1
    report.save("forms", descriptives.forms(plan), "Each form's role and checksum, for pooling.")
    method = Finding(Urgency.BACKGROUND, "Method", setting(plan), ("design",))
    report.found["forms"] = [method, *sampling(plan, settings), *bank(plan)]
    unused = ["n_effective"] * (not plan.weighted) + ["clusters"] * (not plan.clustered)
    unused += ["anchors"] * (not plan.method.anchored)
    merged = None
    if len(options):
        caption, paper = "How answers were merged into groups.", f"Appendix A of {PAPER}"
        merged = report.table("options", options, caption, paper=paper, folded=True)
    return report.say(
        run_on(finding.text for finding in report.found["forms"]),
        report.table(
            "design",
            layout,
            "The forms.",
            show=layout.drop(columns=unused),
            digits={"n_effective": 0},
        ),
        report.table("reading_log", log, "What was read, merged and left out.", folded=True),
        merged,
    )


def setting(plan: Design) -> str:
    references = "forms" if len(plan.reference_forms) > 1 else "form"
    return (
        f"The study equates form {plan.new_form} ({plan.people[plan.new_form].n:,} test takers) to "
        f"{references} {listed(plan.reference_forms)} by {plan.method}. "
        f"{TIES[plan.method.design]} Results are in {plan.score_unit}."
    )


def sampling(plan: Design, settings: Any) -> list[Finding]:
    """Which sampling design the standard errors assume, and what the sample is worth under it."""
    people, clusters = plan.people[plan.new_form], settings.cluster_columns
    text = "Test takers are taken as drawn one by one, not in schools or centres"
    if plan.clustered:
        text = (
            f"Test takers are taken as drawn in clusters ({listed(clusters)}; {people.units:,} on "
            f"form {plan.new_form})"
        )
    if plan.weighted:
        text += (
            f", and weighted: the {people.n:,} on form {plan.new_form} count as about "
            f"{people.effective_n:,.0f}."
        )
    else:
        text += ", and count equally."
    found = [Finding(Urgency.ASSUMED, "Sampling", text, ("design",))]
    if plan.responses.recurring and plan.method.design != "single_group":
        text = f"More than one form holds {counted(plan.responses.recurring, 'identifier')}"
        if plan.clustered:
            text += ". A repeater is allowed for as long as they stay in one cluster."
            found.append(Finding(Urgency.BACKGROUND, "Repeaters", text))
        else:
            text += ", and the standard errors take each row as another person."
            step = "If those identifiers are people who sat twice, name them as `cluster_column`."
            found.append(Finding(Urgency.CAUTION, "Repeaters", text, ("reading_log",), step))
    return found


def bank(plan: Design) -> list[Finding]:
    """What changes when a reference form is known only by its banked item parameters."""
    if not plan.banked:
        return []
    text = (
        f"The item parameters of form{'s' * (len(plan.banked) > 1)} {listed(plan.banked)} come "
        "from the bank, and are the same for every group. So an anchor that is biased on every "
        "form no longer cancels out, and the bank's own error is in no standard error."
    )
    return [Finding(Urgency.ASSUMED, "Item bank", text, ("design",))]


def subgroups(report: BaseReport, plan: Design, sizes: pd.DataFrame) -> Block:
    if sizes.empty:
        return report.say("This study names no subgroups.")

    def wide(long: pd.DataFrame | None) -> pd.DataFrame | None:
        keys = ["variable", "group"]
        return None if long is None else long.pivot_table("percent", keys, "form", sort=False)

    return report.table(
        "subgroups",
        sizes,
        f"Per cent of each form's test takers in each subgroup{', weighted' * plan.weighted}.",
        show=report.beside(wide(sizes), wide(report.published(2))),
        digits=0,
        paper=f"Table 2 of {PAPER}",
    )


def prerequisites(report: BaseReport, plan: Design, table: pd.DataFrame) -> Block:
    report.found["prerequisites"] = cautions(plan, table)
    keys = ["section", "reference_form"]
    shown = table[table["variable"] == TOTAL].drop(columns=["variable", "group"]).set_index(keys)
    columns = table.columns[table.notna().any()]
    shown = shown[shown.columns.intersection(columns)]
    if (published := report.published(3)) is not None:
        rows = {"Simulated": shown, "Published": published.set_index(keys)}
        shown = pd.concat(rows, names=["source"]).reorder_levels([*keys, "source"])
        shown = shown.sort_index(level=keys, sort_remaining=False, kind="stable")
    caption = "Reliability" + ", anchor–total correlation and effect size" * plan.method.anchored
    paper = f"Table 3 of {PAPER}"
    return report.say(
        report.table("prerequisites", table, f"{caption}.", show=shown, paper=paper),
        report.table(
            None, table[columns], f"{caption}, by subgroup.", csv="prerequisites", folded=True
        )
        if plan.subgroups
        else None,
    )


def cautions(plan: Design, table: pd.DataFrame) -> list[Finding]:
    """Where the forms or the groups strain the method."""
    found, total = [], table[table["variable"] == TOTAL]
    gap = table["effect_size"].abs().max()
    if plan.method.assumes_similar_groups and gap > ANCHOR_GAP:
        text = (
            f"The forms' test takers differ by up to {gap:.2f} SD on the anchor. Above about "
            f"{ANCHOR_GAP} SD, {plan.method} depends on the group even on a fair test."
        )
        step = "Run the study again with a chained or an IRT method of equating."
        found.append(Finding(Urgency.CAUTION, "Unlike groups", text, ("prerequisites",), step))
    if len(weak := total[total[["r_new", "r_reference"]].min(axis=1) < WEAK_ANCHOR]):
        links = (f"form {row.reference_form}{on(plan, row.section)}" for row in weak.itertuples())
        text = (
            f"The items shared with {listed(links)} correlate under {WEAK_ANCHOR} with the total "
            "score, so they stand in poorly for the test."
        )
        step = "Give later forms more anchor items, or more typical ones."
        found.append(Finding(Urgency.CAUTION, "Weak anchor", text, ("prerequisites",), step))
    if len(unlike := total[total["r_forms"] < ALIKE_FORMS]):
        pairs = (f"{row.r_forms:.2f}{on(plan, row.section)}" for row in unlike.itertuples())
        text = (
            f"Scores on the two forms correlate {listed(pairs)}. The conversion matches their "
            "distributions, but one person's score on one form does not stand for the other."
        )
        found.append(Finding(Urgency.CAUTION, "Concordance", text, ("prerequisites",)))
    return found
