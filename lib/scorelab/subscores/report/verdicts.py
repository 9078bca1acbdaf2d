"""The verdicts, each subscore's items, and how to score new candidates."""

import pandas as pd

from scorelab.prose import counted
from scorelab.reporting import Block, Report
from scorelab.reporting.blocks import coded
from scorelab.responses import Responses
from scorelab.subscores import scoring
from scorelab.subscores.analysis import Analysis
from scorelab.subscores.report.shared import SPLITS, Saved, featured, stack
from scorelab.subscores.sample.data_sets import POOL
from scorelab.subscores.value.advice import Advice
from scorelab.subscores.value.splits import SplitFit

CAPTION = "The verdict on every candidate, the reason that decides it, and what would change it."
COMMAND = "scorelab score RESULTS RESPONSES --out scores.csv"


def show(report: Report, advice: Advice) -> Block:
    table = advice.recommendations
    table = table.sort_values("source", key=lambda s: s != featured(advice), kind="stable")
    shown = table.assign(recommendation=in_words(table), reason=reasons(table))
    if advice.source is None:
        choice = "No set of subscores is chosen."
    else:
        choice = (
            f"The chosen set, whose rows are marked, comes from the {SPLITS[advice.source]}."
        ) + " The other splits use the same items, so report from this one alone." * (
            len(advice.splits) > 1
        )
    return report.say(
        choice,
        report.table(
            None,
            shown,
            CAPTION,
            columns=["items", "recommendation", "reason", "needed"],
            mark=table["chosen"],
            csv="recommendations",
        ),
        report.table(
            None,
            table,
            "Each candidate's own DETECT contrast with the rest of the test, and its stability.",
            columns=["contrast", "contrast_se", "stability", "artefact"],
            digits=3,
            csv="recommendations",
            folded=True,
        ),
    )


def in_words(table: pd.DataFrame) -> pd.Series:
    return table["recommendation"].str.capitalize() + table["borderline"].map(
        {True: " (borderline)", False: ""}
    )


def reasons(table: pd.DataFrame) -> pd.Series:
    """A cluster that is a declared part has that part's reason, with that part's figures."""
    same = table["same_as"].where(table["same_as"] == "", "It is the " + table["same_as"] + ". ")
    return same + table["reason"]


def show_items(report: Report, advice: Advice) -> Block:
    """The split that the findings speak of is in view, and the others are folded."""
    every = stack({source: _items(split.fitted) for source, split in advice.splits.items()})
    source, name = featured(advice), "subscore_items"
    own, others = every[every["source"] == source], every[every["source"] != source]
    caption = f"The items of the {SPLITS[source]}."
    shown = report.table(None, own[["cluster", "item_names"]], caption, csv=name)
    report.save(name, every, "The items of each subscore.")
    caption = "The items of the other splits."
    return report.say(
        shown, report.table(None, others, caption, csv=name, folded=True) if len(others) else None
    )


def _items(fitted: SplitFit) -> pd.DataFrame:
    members = [fitted.skills.index[fitted.skills == name] for name in fitted.names]
    names = [", ".join(map(str, items)) for items in members]
    return pd.DataFrame({"cluster": fitted.names, "items": map(len, members), "item_names": names})


def show_scoring(report: Report, advice: Advice, responses: Responses) -> Block:
    """Save the model, and say what the command will do with it."""
    report.save_file(scoring.MODEL_FILE, scoring.model_text(advice, responses))
    if advice.withheld:
        return report.say(f"This study gives no scores ({advice.withheld}).")
    if report.settings.output_dir is None:
        return report.say(coded(f"Set `output_dir`, and `{scoring.MODEL_FILE}` is saved there."))
    others = [s for s, split in advice.splits.items() if len(split.fitted.names) > 1]
    others = [f"`--subscores {source}`" for source in others if source != advice.source]
    anyway = f" To score another split, against the advice, add {' or '.join(others)}."
    text = "No subscore is recommended, so the command gives none by default."
    if advice.source is not None:
        chosen = counted(advice.recommendations["chosen"].sum(), "chosen subscore")
        text = f"With this folder as RESULTS, the command gives the {chosen}."
    return report.say(coded(text + anyway * bool(others)))


def saved(analysis: Analysis) -> Saved:
    """A form's verdicts show what replicates. Only the pool's are the study's advice."""
    table = analysis.advice.recommendations
    chosen = table["chosen"] & (analysis.data.name == POOL)
    yield "recommendations", table.assign(chosen=chosen), CAPTION
