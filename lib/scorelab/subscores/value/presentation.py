"""How verdicts are shown: their tables, the headline, and the findings that lead the report."""

from collections.abc import Mapping
from functools import partial

import numpy as np
import pandas as pd

from scorelab.prose import listed
from scorelab.reporting import Block, Column, Finding, Table, Urgency, coded, figure, say, table
from scorelab.subscores.settings import Demands
from scorelab.subscores.tables import (
    CLUSTER,
    DATA_SET,
    ITEMS,
    ITEMS_TAKEN,
    SOURCE,
    SPLITS,
    SUBSCORE,
)
from scorelab.subscores.value.verdicts import FOR_PEOPLE, REPORTED, Report, thresholds

MOST_NAMED = 240  # characters of names in one clause; the table has every name
MOST_SHOWN = 12  # reasons, or pairs of items
TOTAL_ALONE = "Report the total score alone."
ORDERS = {
    Report.INDIVIDUALS: "Report {} to individuals.",
    Report.AUGMENTED: "Report {} only in augmented form, which draws on the whole test.",
    Report.GROUPS: "Report {} for groups only, never for one person.",
    Report.UNDECIDED: "These data cannot tell for {}.",
    Report.NOT: "Do not report {}.",
}

KEYS = DATA_SET, SOURCE, SUBSCORE
INTERVALS = Column("*_low", "The low end of a 95% interval"), Column("*_high", "Its high end")
PRMSES = (
    Column("reliability", "The share of its true skill that its own items predict", "Own items"),
    Column("prmse_total", "The share that the total score predicts", "The total"),
    Column("prmse_augmented", "The share that all the subscores predict together", "Augmented"),
)
JOIN = Column("join", "The parts with which it would stand alone, as one section")
RECOMMENDATIONS = Table(
    "recommendations",
    "The verdict on every candidate, the reason that decides it, and what would change it.",
    *(*KEYS, ITEMS, ITEMS_TAKEN, *PRMSES, JOIN),
    Column("recommendation", "One of five verdicts", "Advice"),
    Column("is_skill", "Whether it measures a skill of its own", "A skill?"),
    Column("is_reliable", "Whether the best way to report it is reliable enough", "Reliable?"),
    Column("beats_total", "Whether that way says more than the total", "Beats the total?"),
    Column("reason", "The first reason that decides it"),
    Column("borderline", "Whether another sample could well reverse it"),
    Column("needed", "What would change it", "What it would take"),
    Column("adds_value", "Whether its plain sum passes Haberman's test", "Haberman"),
    Column("disagreement", "Why the verdict differs from that test, if it does"),
    Column("contrast", "Its own contrast with the rest of the test"),
    Column("contrast_se", "The standard error of that"),
    Column("stability", "Its bootstrap stability, if it was found in the data"),
    Column("for_groups", "Whether it serves groups"),
    Column("group_size", "From what size of group"),
    Column("basis", "The groups that show it"),
    Column("artefact", "What explains its contrast, if not a skill"),
    Column("possibly_one_passage", "Whether it may be one passage"),
    Column("possibly_position", "Whether it may be an effect of position"),
    Column("same_as", "The declared part that has the same items"),
    Column("chosen", "Whether it belongs to the one recommended set"),
)
SUBSCORE_ITEMS = Table(
    "subscore_items",
    "The items of each subscore.",
    *(SOURCE, SUBSCORE, ITEMS),
    Column("item_names", "Their names"),
)
SKILL_VALUE = Table(
    "skill_value",
    "The share of the variance in a person's true skill (PRMSE) that each score predicts.",
    *(*KEYS, ITEMS, ITEMS_TAKEN, *PRMSES, *INTERVALS, JOIN),
    Column("points", "The points that a person can earn on it"),
    Column("gain", "Of its own items over the total"),
    Column("gain_augmented", "Of the augmented subscore over the total"),
    Column("more_items", "How many more items it needs to stand alone"),
)
GROUP_VALUE = Table(
    "group_value",
    "How reliable a real group's mean subscore is, and what it gains in PRMSE over the mean total.",
    *(*KEYS, *INTERVALS),
    Column("basis", "The groups", "For the", key=True),
    Column("groups", "How many there are"),
    Column("typical_size", "Their typical size"),
    Column("reliability", "Of their mean subscores"),
    Column("gain", "Over their mean totals"),
    Column("prmse_subscore", "For groups of 100"),
    Column("prmse_total", "The total's, for groups of 100"),
    Column("group_size", "The size from which it adds value"),
    Column("reliable_size", "The size from which it is reliable enough"),
)


def items_of(member: pd.DataFrame) -> pd.DataFrame:
    names = [", ".join(map(str, member.index[inside])) for _, inside in member.items()]
    return pd.DataFrame(
        {"cluster": member.columns, "items": member.sum().array, "item_names": names}
    )


def thresholds_table(demands: Demands) -> Block:
    bars = thresholds(demands).set_index(["question", "threshold"]).map("{:g}".format)
    return table(bars, "The bars behind the advice. They are scorelab's own.")


def groups_table(for_groups: pd.DataFrame) -> Block:
    columns, headings = ["groups", "reliability", "gain", "gain_low"], {"gain_low": "At least"}
    return GROUP_VALUE.show(for_groups, columns=columns, headings=headings)


def contest(source: str, for_people: pd.DataFrame, demands: Demands) -> Block | None:
    from scorelab.subscores.figures import prmse_intervals

    if len(for_people) < 2:
        return None
    return figure(
        "prmse",
        partial(prmse_intervals, for_people, demands.reliability),
        f"The {SPLITS[source]}: how well each score predicts a person's true skill, with 95% "
        "intervals. The dotted line is the reliability demanded.",
        "For each candidate, the PRMSE of its own items, of the total and of the augmented score.",
    )


def beside_haberman(
    verdicts: pd.DataFrame, passes: np.ndarray, dependent: np.ndarray, shorter: np.ndarray
) -> pd.DataFrame:
    """With whether each part `passes` Haberman's test, and why the verdict differs, if it does.

    Some parts hold `dependent` items, and some are `shorter` in that test than on whole forms.
    """
    verdict, known = verdicts["recommendation"], pd.array(passes, "boolean")
    loses, wins = (~known).to_numpy(bool, na_value=False), known.to_numpy(bool, na_value=False)
    alone = verdict == Report.INDIVIDUALS
    causes = [
        (loses & alone & shorter, "sees only the most used items"),
        (loses & alone, "rests on α, which understates the reliability of unequal items"),
        (loses & verdict.isin(REPORTED), "is only of one person's plain sum"),
        (wins & ~alone & dependent, "counts what dependent items share as skill"),
        (wins & ~alone, "demands no skill, no reliability and no margin for noise"),
    ]
    why = np.select([rows for rows, _ in causes], [f"the test {cause}" for _, cause in causes], "")
    return verdicts.assign(adds_value=known, disagreement=why)


def headline(source: str, verdicts: pd.DataFrame) -> str:
    """The study's answer, from the verdicts on the split that it speaks of."""
    verdict, parts = verdicts["recommendation"], SPLITS[source]
    count, reported = verdict.isin(FOR_PEOPLE).sum(), verdict.isin(REPORTED)
    orders = {
        k: o.format(_named(verdicts[verdict == k])) for k, o in ORDERS.items() if k in set(verdict)
    }
    if set(orders) == {Report.UNDECIDED}:
        return "These data cannot tell whether any subscore is worth reporting. " + TOTAL_ALONE
    if not reported.any():
        unsure = orders.get(Report.UNDECIDED, "")
        worth = "shown to be worth" if unsure else "worth"
        return f"No subscore is {worth} reporting. {TOTAL_ALONE} {unsure}".strip()
    share = f"{count} of the {len(verdicts)}" if count < len(verdicts) else f"All {count}"
    earn = "earns a score of its own" if count == 1 else "earn a score of their own"
    lead = f"{'Both' if count == len(verdicts) == 2 else share} {parts} {earn}."
    if source == CLUSTER:
        lead = (
            f"The items fall into {len(verdicts)} clusters. These earn scores only if a reading of "
            "each one's items shows that they share a skill. On that condition:"
        )
    close = ["Some of this is borderline."] if verdicts["borderline"][reported].any() else []
    return " ".join(
        [lead if count else "Give individuals the total alone.", *orders.values(), *close]
    )


def findings(
    source: str, verdicts: pd.DataFrame, demands: Demands, for_groups: pd.DataFrame | None = None
) -> list[Finding]:
    """The verdicts on one split with their reasons, Haberman's test, and what to do."""
    lead, steps = headline(source, verdicts), _steps(source, verdicts)
    if len(verdicts) < 2:
        text = verdicts["reason"].iloc[0]
        return [Finding(Urgency.ACT, "Subscores", text, (), steps, lead)]
    text = (
        "A part earns a score if it measures a skill of its own, reliably, and says more about "
        "that skill than the total score does. The measure is PRMSE, the share of a true skill's "
        f"variance that a score predicts, and {demands.reliability:g} counts as reliable. An "
        "augmented score is predicted from all the parts together."
    )
    reasons = [f"{_named(rows)}: {why}" for why, rows in verdicts.groupby("reason", sort=False)]
    columns = ["is_skill", *(column.name for column in PRMSES), "recommendation"]
    caption = f"The {SPLITS[source]}: the PRMSE of each kind of score, and the advice."
    evidence = [RECOMMENDATIONS.show(verdicts, caption, columns=columns)]
    if for_groups is not None:
        best = verdicts[verdicts["recommendation"] == Report.GROUPS][["cluster", "basis"]]
        evidence += [groups_table(for_groups.merge(best))]
    topic = f"The {SPLITS[source]}"
    said = say(text, reasons if len(reasons) <= MOST_SHOWN else None)
    return [Finding(Urgency.ACT, topic, said, tuple(evidence), steps, lead), *_haberman(verdicts)]


def _haberman(verdicts: pd.DataFrame) -> list[Finding]:
    if verdicts["adds_value"].isna().all():
        return []
    passing = _named(verdicts[verdicts["adds_value"].fillna(False)]) or "none"
    differ = verdicts[verdicts["disagreement"] != ""].groupby("disagreement", sort=False)
    why = " ".join(f"For {_named(rows)} the advice differs: {cause}." for cause, rows in differ)
    text = f"This usual test asks only whether a part's sum beats the total. Passed by {passing}. "
    return [Finding(Urgency.CLEAR, "Haberman's test", text + (why or "The advice agrees."))]


def dependent_items(pairs: pd.DataFrame) -> list[Finding]:
    if pairs.empty:
        return []
    strongest = pairs.sort_values("residual", ascending=False).itertuples()
    names = listed((f"{pair.item} with {pair.other_item}" for pair in strongest), MOST_SHOWN)
    text = (
        f"Some items go together more than their skills explain: {names}. What they share counts "
        "as error, so it raises no reliability."
    )
    step = "Read the dependent items. If they share a text or a stem, give them a `passage`."
    return [Finding(Urgency.CAUTION, "Dependent items", text, step=step)]


def other_splits(others: Mapping[str, pd.DataFrame]) -> list[Finding]:
    """How the splits fare that the headline does not speak of."""
    counts = [
        f"{verdicts['recommendation'].isin(REPORTED).sum()} of the {len(verdicts)} {SPLITS[source]}"
        for source, verdicts in others.items()
        if len(verdicts) > 1 and (verdicts["same_as"] == "").any()
    ]
    text = (
        f"Judged alike, {listed(counts)} would pass. Splits share their items, so only one is "
        "advised; `recommendations.csv` has them all."
    )
    return [Finding(Urgency.BACKGROUND, "Other ways to split the test", text)] if counts else []


def _steps(source: str, verdicts: pd.DataFrame) -> Block:
    verdict, steps = verdicts["recommendation"], []
    if source == CLUSTER and verdict.isin(REPORTED).any():
        steps += [
            "Read each cluster's items, in `subscore_items.csv`. A shared format or topic, or item "
            "bias, makes a cluster too. If they share a skill, make them a section."
        ]
    if verdict.isin(FOR_PEOPLE).any() and verdicts["items"].notna().all():
        steps += ["Score candidates with `scorelab score RESULTS RESPONSES --out scores.csv`."]
    elif verdict.isin(FOR_PEOPLE).any():
        steps += ["Give each candidate the advised scores beside the total."]
    if (verdict == Report.GROUPS).any():
        steps += ["For groups, publish `skill_means.csv`. Averaged scores flatten a profile."]
    wanting = verdicts[~verdict.isin(REPORTED) | (verdicts["join"] != "")].query("needed != ''")
    needs = [
        f"for {_named(rows)}, {str(need)[0].lower()}{str(need)[1:-1]}"
        for need, rows in wanting.groupby("needed", sort=False)
    ]
    if needs:
        text = "; ".join(needs)
        text = text if len(text) <= 2 * MOST_NAMED else "see `recommendations.csv`"
        steps += [f"What could change the advice: {text}."]
    return coded(" ".join(steps) or "Keep one total score. Repeat the study if the test changes.")


def _named(rows: pd.DataFrame) -> str:
    """By name if there is room, and otherwise counted."""
    names = rows["cluster"].astype(str).str.replace(r"^.*(,| and ).*$", r"“\g<0>”", regex=True)
    return text if len(text := listed(names, None)) <= MOST_NAMED else f"{len(names)} of them"
