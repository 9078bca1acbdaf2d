"""Have the anchors drifted? One form against the other, and the conversion with and without."""

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from scorelab.equity.design.anchors import FEWEST_ANCHORS
from scorelab.equity.design.structure import Design
from scorelab.equity.report import marks
from scorelab.equity.report.base import BaseReport, Finding, Urgency
from scorelab.equity.report.wording import capital, listed, on, titled
from scorelab.prose import counted
from scorelab.reporting import Block
from scorelab.reporting.style import INK, MUTED, legend, wrap

MOST_LABELS = 8  # in a panel
EXTREME = 5.0  # a difficulty beyond this is drawn at the edge
EVIDENCE = ("anchor_drift", "anchor_screening")
SOUND: marks.Style = {"color": marks.BLUE, "marker": "o", "linestyle": "", "alpha": 0.7}
DRIFTED: marks.Style = {"color": marks.RED, "marker": "D", "linestyle": ""}


def drift(report: BaseReport, plan: Design, anchors: pd.DataFrame, effect: pd.DataFrame) -> Block:
    report.found["anchors"] = findings(plan, anchors, effect)
    scatter = both = None
    if len(drawn := anchors.dropna(subset=["b_new", "b_reference"])):
        scatter = report.figure(
            "anchor_drift",
            partial(draw_anchors, drawn, len(plan.reported) > 1),
            "Each anchor's difficulty on the new form against the reference form, on one scale. "
            "Below the line, it has become easier.",
            alt="A dot for each anchor beside the line of equality. Drifted anchors are named.",
        )
    if len(effect):
        panels = {
            name: (plan.dtm(name), wrap(titled(plan, name, "conversion"), 26))
            for name in effect["section"].unique()
        }
        both = report.figure(
            "anchor_screening",
            partial(draw_effect, effect, panels, plan.new_form, plan.score_unit),
            "The conversion with and without the drifted anchors. Dark lines mark the DTM.",
            alt="Two conversions along the raw score scale, and the gap between them.",
        )
        shown = effect.drop(columns="share")
        report.save("anchor_screening", shown, "The conversion with and without drifted anchors.")
    caption = "Each anchor's drift in logits (+: easier on the new form), and whether it links."
    table = report.table_if_any("anchors", anchors, caption, mark=anchors["drifted"], folded=True)
    said = [finding.text for finding in report.found["anchors"]]
    return report.say(*said or [unscreened(plan)], scatter, both, table)


def unscreened(plan: Design) -> str:
    if not plan.method.anchored:
        return "This design links through no anchors, so none can drift."
    return "A check failed, so the anchors cannot be vouched for."


def findings(plan: Design, anchors: pd.DataFrame, effect: pd.DataFrame) -> list[Finding]:
    """What screening found, in the sections on which no failed check bears."""
    if plan.method.anchored and anchors.empty:
        text = "The anchors could not be screened for drift on these data, and are taken on trust."
        return [Finding(Urgency.ASSUMED, "Anchors", text, ("checks",))]
    failed = [name for name in plan.sections if plan.checks.failed(section=name)]
    anchors = anchors[~anchors["section"].isin(failed)].dropna(subset="drift")
    if anchors.empty:
        return []
    if not anchors["drifted"].any():
        screened = counted(anchors["item"].nunique(), "anchor item")
        where = on(plan, listed(anchors["section"])) * bool(failed)
        text = f"None of the {screened}{where} clearly drifted."
        return [Finding(Urgency.BACKGROUND, "Anchors", text, EVIDENCE)]
    found = []
    for section, rows in effect[~effect["section"].isin(failed)].groupby("section", sort=False):
        its = anchors[anchors["section"] == section]
        drifted, gap = its[its["drifted"]], rows["scale_all"] - rows["scale_sound"]
        ways = drifted.groupby(["reference_form", drifted["drift"] > 0], sort=False)["item"]
        changes = "; ".join(
            f"{listed(items)} became {'easier' if easier else 'harder'} than on form {form}"
            for (form, easier), items in ways
        )
        text = (
            f"Against the rest of the {counted(its['item'].nunique(), 'anchor item')}"
            f"{on(plan, section)}, {changes}."
        )
        if any(len(items) >= FEWEST_ANCHORS and not easier for (_, easier), items in ways):
            text += " A leak of all the others would look the same."
        moves = (
            f"the conversion by {rows['share'] @ gap:+.2f} {plan.score_unit} on average, and by up to "  # noqa: E501
            f"{gap.abs().max():.2f}."
        )
        if drifted["used"].any():
            text += f" Screening is off, so the drift stays in the link, and moves {moves}"
            step = "Take the drifted anchors out of the link: remove `anchor_screening: false`."
            lead = "The conversion rests on anchor items that have drifted."
            found.append(Finding(Urgency.ACT, "Drifted anchors", text, EVIDENCE, step, lead))
        else:
            text += f" The link leaves out what drifted, which would have moved {moves}"
            step = "Before reusing a drifted anchor, find out why it moved, such as a leak."
            lead = "Drifted anchor items were left out of the link."
            found.append(Finding(Urgency.CAUTION, "Drifted anchors", text, EVIDENCE, step, lead))
    return found


def draw_anchors(anchors: pd.DataFrame, several: bool) -> Figure:
    by_section = anchors.groupby("section", sort=False)
    x, y = "Difficulty on the reference form (SD of ability)", "Difficulty on the new form"
    figure, axes = marks.grid(len(by_section), 2.7 if len(by_section) > 1 else 3.4, x, y)
    for ax, (section, rows) in zip(axes, by_section, strict=True):
        b = rows[["b_reference", "b_new"]].clip(-EXTREME, EXTREME)
        ends = [b.min(axis=None) - 0.3, b.max(axis=None) + 0.3]
        ax.plot(ends, ends, color=MUTED, linewidth=0.8)
        ax.plot(*b[~rows["drifted"]].to_numpy().T, **SOUND)
        ax.plot(*b[rows["drifted"]].to_numpy().T, **DRIFTED)
        named = rows.loc[rows["drift"].abs()[rows["drifted"]].nlargest(MOST_LABELS).index]
        for k, at in enumerate(named.sort_values("b_reference").index):
            offset = (0, 6 if k % 2 else -12)  # neighbours' names go on opposite sides
            place: marks.Style = {"textcoords": "offset points", "ha": "center", "fontsize": 8}
            ax.annotate(rows.at[at, "item"], b.loc[at], offset, **place)
        ax.set(title=wrap(section) if several else "", xlim=ends, ylim=ends)
    handles = [Line2D([], [], **style) for style in (SOUND, DRIFTED)]
    legend(figure, handles, ["no clear drift", "drifted"], loc="outside upper right", ncols=2)
    return figure


def draw_effect(
    effect: pd.DataFrame, panels: dict[str, tuple[float, str]], form: str, unit: str
) -> Figure:
    raw = f"Raw score on form {wrap(form)}"
    figure, axes = marks.grid(2 * len(panels), 2.2, raw, capital(wrap(unit, 32)))
    for left, right, (name, (dtm, title)) in zip(
        axes[::2], axes[1::2], panels.items(), strict=True
    ):
        rows = effect[effect["section"] == name]
        lines = left.plot(rows["raw"], rows["scale_all"], color=marks.RED, linestyle="--")
        lines += left.plot(rows["raw"], rows["scale_sound"], color=INK)
        right.plot(rows["raw"], rows["scale_all"] - rows["scale_sound"], color=marks.RED)
        right.hlines(np.array([-dtm, dtm]), 0, rows["raw"].max(), **marks.DTM_LINE)
        left.set_title(title)
        right.set_title("With minus without")
    legend(figure, lines, ["with drifted anchors", "without"], loc="outside upper right", ncols=2)
    return figure
