"""Item bias: the items that are harder or easier for a subgroup than for equally able others."""

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.figure import Figure

from scorelab.equity.design.structure import KEYS, Design
from scorelab.equity.report import marks
from scorelab.equity.report.base import BaseReport, Finding, Urgency
from scorelab.equity.report.wording import listed, naming
from scorelab.prose import counted
from scorelab.reporting import Block
from scorelab.reporting.style import WIDTH, legend, panels

MOST_NAMED, MOST_ROWS = 8, 60
EVIDENCE = ("dif",)
CATEGORIES: dict[str, marks.Style] = {
    "B": {"color": "#8c6d1f", "marker": "o", "markerfacecolor": "white"},
    "C": {"color": marks.RED, "marker": "D"},
}


def show(report: BaseReport, plan: Design, dif: pd.DataFrame) -> Block:
    report.found["item bias"] = findings(plan, dif)
    flagged = dif[dif["category"] != "A"]
    flagged = flagged.assign(size=flagged["effect"].abs())
    shown = flagged.sort_values(["category", "size"], ascending=False).head(MOST_ROWS)
    caption = "DIF of every item, of which the page shows categories B and C"
    caption += (
        f" (the {MOST_ROWS} largest of {len(flagged):,})." if len(flagged) > MOST_ROWS else "."
    )
    caption += " A negative effect means harder for the group; the difference is in item points."
    figure = None
    if len(dif):
        figure = report.figure(
            "dif",
            partial(draw, dif[["variable", "group", "effect", "category"]]),
            "Differential item functioning, over all items and forms.",
            alt="For each subgroup, the range of its A items and a mark for each B or C item.",
        )
    columns, mark = (
        ["form", "item", "effect", "se", "difference", "category"],
        shown["category"] == "C",
    )
    table = report.table_if_any("dif", dif, caption, shown, columns=columns, mark=mark, folded=True)
    said = [finding.text for finding in report.found["item bias"]]
    return report.say(*said or [unexamined(plan)], figure, table)


def unexamined(plan: Design) -> str:
    if not plan.subgroups:
        return "Item bias is not examined, because the study names no subgroups."
    if not plan.has_items:
        return "Item bias is not examined, because the files hold no item scores."
    return "Item bias is not examined: each comparison has too few people, or a failed check."


def findings(plan: Design, dif: pd.DataFrame) -> list[Finding]:
    if dif.empty:
        return []
    of = f"of the {counted(dif['item'].nunique(), 'item')}"
    large = dif[dif["category"] == "C"]
    if large.empty:
        moderate = dif.loc[dif["category"] == "B", "item"].nunique()
        how = "much " * bool(moderate)
        text = f"None {of} is shown to be {how}harder or easier for a group than for "
        text += "equally able others"
        text += f"; a moderate difference (category B) shows on {moderate}." if moderate else "."
        done = len(dif.drop_duplicates([*KEYS, "form"]))
        if done < (planned := len(plan.sections) * len(plan.forms) * len(plan.subgroups)):
            text += f" Only {done} of the {planned} comparisons, by form, could be made."
        return [Finding(Urgency.CLEAR, "Item bias", text, EVIDENCE)]
    items = large["item"].unique()
    text = f"A large difference between equally able people (category C) shows on {len(items)} {of}"
    cases = large.drop_duplicates(["item", "variable", "group"])
    if len(cases) <= MOST_NAMED:
        ways = np.where(cases["effect"] < 0, "harder", "easier")
        sizes = [f"{item} is {way}" for item, way in zip(cases["item"], ways, strict=True)]
        named = cases.assign(size=sizes).groupby(KEYS, sort=False)["size"].agg(listed).reset_index()
        said = naming(plan, text, named, named["size"], scores=False)
    else:
        text += f" ({listed(items)})" * (len(items) <= MOST_NAMED)
        said = naming(plan, f"{text}. The groups concerned", cases, scores=False)
    step = "Have the items that may be biased read by people who know the groups."
    lead = f"Separately, {counted(len(items), 'item')} may be biased for or against a group."
    return [Finding(Urgency.CAUTION, "Item bias", said, EVIDENCE, step, lead)]


def draw(dif: pd.DataFrame) -> Figure:
    figure, (ax,) = panels(1, width=WIDTH, height=marks.rows_height(dif))
    places = marks.name_rows(ax, dif)
    dif = dif.assign(y=[places[key] for key in zip(dif["variable"], dif["group"], strict=True)])
    sound = dif[dif["category"] == "A"].groupby("y")["effect"].agg(["min", "max"])
    handles: list[Artist] = [
        ax.hlines(sound.index, sound["min"], sound["max"], "#c9d6e2", linewidth=6)
    ]
    for category, style in CATEGORIES.items():
        rows = dif[dif["category"] == category]
        handles += ax.plot(rows["effect"], rows["y"], linestyle="", markersize=3.5, **style)
    ax.axvline(0, **marks.DTM_LINE)
    reach = 1.05 * max(dif["effect"].abs().max(), 1.5)
    ax.set(xlim=(-reach, reach), xlabel="harder ← ETS delta → easier")
    ax.grid(axis="y", visible=False)
    names = ["A (range)", "B: moderate", "C: large"]
    legend(figure, handles, names, loc="outside upper right", ncols=3)
    return figure
