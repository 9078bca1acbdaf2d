"""The advice: is it a skill, is it reliable, and does it beat the total?

The last two are asked of three scores in turn: a person's own items, those with help from the other
skills, and a group's mean. The first score that passes is the one to report.
"""

from enum import StrEnum
from typing import Any

import numpy as np
import pandas as pd

from scorelab.prose import counted, listed
from scorelab.psychometrics.sampling import FEWEST_CLUSTERS
from scorelab.psychometrics.skills.factors import DEPENDENT
from scorelab.psychometrics.skills.pairs import standard_error
from scorelab.reporting import Block, Column, Finding, Table, Urgency, coded, say
from scorelab.subscores import tables
from scorelab.subscores.settings import Demands
from scorelab.subscores.structure.contrasts import BEYOND_NOISE, PRACTICAL
from scorelab.subscores.structure.distinctness import STABLE, UNSEEN, Answer
from scorelab.subscores.tables import CLUSTER, ITEMS, SOURCE, SPLITS, SUBSCORE
from scorelab.subscores.value.group_value import GROUP_VALUE
from scorelab.subscores.value.prmse import LEAST_GAIN, RELATED, SAME_SKILL, Sums

SAME_IF_FOUND = 0.85  # one skill, asked in two ways, can correlate so highly with itself


class Report(StrEnum):
    """The five recommendations."""

    INDIVIDUALS = "report to individuals"
    AUGMENTED = "report augmented"
    GROUPS = "report for groups only"
    UNDECIDED = "cannot tell"
    NOT = "do not report"


FOR_PEOPLE = (Report.INDIVIDUALS, Report.AUGMENTED)
REPORTED = (*FOR_PEOPLE, Report.GROUPS)
MOST_NAMED = 240  # characters of names in one clause; the table has every name
MOST_REASONS = 12
ORDERS = {
    Report.INDIVIDUALS: "Report {} to individuals.",
    Report.AUGMENTED: "Report {} only in augmented form, which draws on the whole test.",
    Report.GROUPS: "Report {} for groups only, never for one person.",
    Report.UNDECIDED: "These data cannot tell for {}.",
    Report.NOT: "Do not report {}.",
}
ANSWERS = ["is_skill", "is_reliable", "beats_total"]
REASONED = [*ANSWERS, "recommendation", "reason"]
FOR_GROUPS = ["groups", "reliability", "gain", "gain_low"]
MEASURES = (
    *(tables.DATA_SET, SOURCE, SUBSCORE, ITEMS, tables.ITEMS_TAKEN),
    Column("reliability", "The share of its true skill that its own items predict", "Own items"),
    Column("prmse_total", "The share that the total score predicts", "The total"),
    Column("prmse_augmented", "The share that all the subscores predict together", "Augmented"),
    Column("join", "The parts with which it would stand alone, as one section"),
)
RECOMMENDATIONS = Table(
    "recommendations",
    "The verdict on every candidate, the reason that decides it, and what would change it.",
    *MEASURES,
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
SKILL_VALUE = Table(
    "skill_value",
    "The share of the variance in a person's true skill (PRMSE) that each score predicts.",
    *MEASURES,
    Column("*_low", "The low end of a 95% interval"),
    Column("*_high", "Its high end"),
    Column("points", "The points that a person can earn on it"),
    Column("gain", "Of its own items over the total"),
    Column("gain_augmented", "Of the augmented subscore over the total"),
    Column("more_items", "How many more items it needs to stand alone"),
)


def thresholds(demands: Demands | None = None) -> pd.DataFrame:
    """Every bar behind the advice, with the question that it helps to answer.

    >>> thresholds().query("question == 'Is it reliable?'")["value"].item()
    0.7
    """
    demands = demands or Demands()
    skill, reliable, beats = "Is it a skill?", "Is it reliable?", "Does it beat the total?"
    rows = [
        (skill, "Fewest items (min_items), or half the points of a declared part", demands.items),
        (skill, "Least contrast with the rest of the test", PRACTICAL),
        (skill, "The same in standard errors, which alone will do for groups", BEYOND_NOISE),
        (skill, "Correlation that makes two declared parts one skill", SAME_SKILL),
        (skill, "The same for a cluster found in the data, also within groups", SAME_IF_FOUND),
        (skill, "Least stability of a cluster found in the data", STABLE),
        (reliable, "Least PRMSE (min_reliability)", demands.reliability),
        ("Both", "Residual correlation from which two items count as dependent", DEPENDENT),
        (beats, "Least gain in PRMSE, which must also be beyond noise", LEAST_GAIN),
        ("If not", "Least correlation of parts that could be joined", RELATED),
    ]
    return pd.DataFrame(rows, columns=["question", "threshold", "value"])


def judge(
    sums: Sums,
    for_people: pd.DataFrame,
    people: int,
    demands: Demands,
    distinctness: pd.DataFrame | None = None,
    for_groups: pd.DataFrame | None = None,
    within_groups: np.ndarray | None = None,
) -> pd.DataFrame:
    """One of five recommendations for each part of a split, with the three answers behind it.

    `within_groups` is given only for clusters that were found in the data, and holds their highest
    correlations in the whole sample or within any variable's groups.
    """
    count, found = len(for_people), within_groups is not None
    replicates = sums.correlations[:, :count, :count]
    # A part that is hardly measured correlates with anything.
    known = (standard_error(replicates) < 1 - SAME_SKILL) & sums.measured
    between = known * (replicates[0] if within_groups is None else within_groups)
    np.fill_diagonal(between, 0)
    parts = for_people.assign(nearest=sums.parts.index[between.argmax(axis=1)], found=found)
    if distinctness is not None:
        parts = parts.merge(distinctness, how="left")
    parts = parts.assign(**{name: parts.get(name, UNSEEN[name]) for name in UNSEEN}).fillna(UNSEEN)
    parts["correlation"] = between.max(axis=1)
    skill = [_is_skill(part, demands) for part in parts.itertuples()]
    parts[["is_skill", "reason", "needed"]] = pd.DataFrame(skill)
    if found and count > 1 == (left := parts["is_skill"] != Answer.NO).sum():
        rest = "It is only what is left of the test: no other cluster is a skill."
        parts.loc[left, ["is_skill", "reason", "needed"]] = Answer.NO, rest, ""
    scores = list(_scores(parts, for_groups, people, demands).itertuples())
    rows = [_verdict(p, [s for s in scores if s.cluster == p.cluster]) for p in parts.itertuples()]
    verdicts = parts.assign(**pd.DataFrame(rows)).filter(RECOMMENDATIONS.names)
    return verdicts.astype({"group_size": "Int64", "basis": "str"})


def beside_haberman(
    verdicts: pd.DataFrame, test: pd.DataFrame, dependent: np.ndarray | bool = False
) -> pd.DataFrame:
    """With whether each part passes Haberman's `test`, and why the verdict differs, if it does.

    `dependent` marks the parts that hold dependent items.
    """
    test = test.set_index("cluster").reindex(verdicts["cluster"]).reset_index()
    loses, wins = (test["adds_value"].isin([outcome]) for outcome in (False, True))
    verdict, shorter = verdicts["recommendation"], test["items"] < verdicts["items"]
    alone = verdict == Report.INDIVIDUALS
    causes = {
        "sees only the most used items": loses & alone & shorter,
        "rests on α, which understates the reliability of unequal items": loses & alone,
        "is only of one person's plain sum": loses & verdict.isin(REPORTED),
        "counts what dependent items share as skill": wins & ~alone & dependent,
        "demands no skill, no reliability and no margin for noise": wins & ~alone,
    }
    why = np.select(list(causes.values()), [f"the test {cause}" for cause in causes], "")
    return verdicts.assign(adds_value=test["adds_value"].astype("boolean"), disagreement=why)


def _is_skill(part: Any, demands: Demands) -> tuple[Answer, str, str]:
    """The answer for one person, with the reason for any but yes, and what would change it."""
    if part.artefact:
        declare = "The passages in the items table, or `passages: none`."
        return Answer.NO, part.reason, declare if part.possibly_one_passage else ""
    if _too_short(part.items_taken, 0 if part.found else part.points, demands):
        short = f"A person takes too few of its items ({round(part.items_taken, 1):g})."
        return Answer.NO, short, f"At least {demands.items} items on each form."
    if pd.isna(part.reliability):
        return Answer.NO, "It is one item or one passage.", "A second item or passage."
    if part.distinct == Answer.NO:
        return Answer.NO, part.reason, ""
    if part.correlation >= SAME_SKILL:
        return Answer.NO, f"It measures the same skill as {part.nearest}.", ""
    declare = "A section for it in the items table, if its items share a skill."
    if part.found and part.distinct == Answer.OPEN:
        return Answer.OPEN, part.reason, declare
    if part.found and part.correlation >= SAME_IF_FOUND:
        alike = f"It correlates {part.correlation:.2f} with {part.nearest}, as item formats can."
        return Answer.OPEN, alike, declare
    return Answer.YES, "", ""


def _too_short(items: Any, points: Any, demands: Demands) -> Any:
    """Twice as many points will do for a declared part, such as a few rated tasks."""
    return (items + 0.5 < demands.items) & (points + 0.5 < 2 * demands.items)


def _scores(
    parts: pd.DataFrame, for_groups: pd.DataFrame | None, people: int, demands: Demands
) -> pd.DataFrame:
    """Each part's scores with the last two answers: those that pass first, then those that might.

    An augmented score cannot lose to the total, so the whole interval of its gain must be large.
    """
    own = parts.assign(allowed=parts["is_skill"] == Answer.YES, sample=people, unit="people")
    own["report"] = Report.INDIVIDUALS
    augmented = {
        name + end: parts[source + end]
        for name, source in [("reliability", "prmse_augmented"), ("gain", "gain_augmented")]
        for end in ("", "_low", "_high")
    }
    kinds = [own, own.assign(report=Report.AUGMENTED, **augmented)]
    if for_groups is not None:
        # Groups can differ by a skill that is too close to the others to matter for one person.
        # Item bias looks just the same, so a cluster found in the data never goes to groups.
        real = (own["allowed"] | parts["real"]) & ~parts["found"]
        real &= ~_too_short(parts["items"], parts["points"], demands)
        groups = for_groups[for_groups["cluster"].isin(parts["cluster"][real])]
        groups = groups.assign(allowed=True, sample=groups["groups"], unit="groups")
        kinds += [groups.sort_values("gain_low", ascending=False).assign(report=Report.GROUPS)]
    scores = pd.concat(kinds, ignore_index=True)
    scores["bar"] = np.where(scores["report"] == Report.AUGMENTED, LEAST_GAIN, 0)
    beats = (scores["gain"] >= LEAST_GAIN) & (scores["gain_low"] > scores["bar"])
    reliable = scores["reliability"] >= demands.reliability
    # Few groups leave any gain possible, so theirs is open only if the estimate would do.
    might = scores["gain_high"].where(scores["unit"] == "people", scores["gain"]) >= LEAST_GAIN
    scores["is_reliable"] = np.where(reliable, Answer.YES, Answer.NO)
    scores["beats_total"] = np.select([beats, might], [Answer.YES, Answer.OPEN], Answer.NO)
    scores["passes"] = scores["allowed"] & reliable & beats
    scores["might_pass"] = scores["allowed"] & reliable & might
    scores["fallback"] = ~scores["might_pass"] & (scores["report"] == Report.AUGMENTED)
    # Could another sample well put an interval's end on the other side of its bar?
    near = (scores["gain_low"] - scores["bar"]).abs() < (scores["gain"] - scores["gain_low"]) / 3
    low, high = scores["reliability_low"], scores["reliability_high"]
    straddles = (low < demands.reliability) & (demands.reliability < high)
    scores["close"] = scores["allowed"] & (straddles | reliable & near)
    order = ["passes", "might_pass", "fallback"]
    return scores.sort_values(order, ascending=False, kind="stable")


def _verdict(part: Any, scores: list[Any]) -> dict[str, Any]:
    """What follows from the part's first score."""
    best, groups = scores[0], [score for score in scores if score.report == Report.GROUPS]
    reason, needed = part.reason, part.needed
    alone = best.passes and best.report == Report.INDIVIDUALS
    report = Report.UNDECIDED if best.might_pass or part.is_skill == Answer.OPEN else Report.NOT
    if part.is_skill == Answer.YES and best.report == Report.GROUPS:
        reason = _reason(next(score for score in scores if score.report == Report.AUGMENTED))
    if part.is_skill == Answer.YES and not alone and pd.notna(part.more_items) and part.more_items:
        needed = f"{counted(part.more_items, 'more item')} on each form, to stand alone."
    if join := "" if alone or part.found or part.artefact else part.join:
        needed = f"One section for {join}{' in the items table' if pd.notna(part.items) else ''}."
    if best.might_pass and not best.passes:
        needed = _sample_needed(best)
    sizes = pd.Series([groups[0].group_size, groups[0].reliable_size] if groups else [])
    return {
        "recommendation": str(best.report if best.passes else report),
        "reason": f"{reason} {_reason(best)}".strip() if best.allowed else reason,
        "needed": needed,
        "join": join,
        "borderline": bool(part.close or best.close),
        "is_skill": Answer.YES if best.allowed else part.is_skill,
        "is_reliable": best.is_reliable,
        "beats_total": best.beats_total,
        "for_groups": any(score.passes for score in groups),
        "basis": groups[0].basis if groups else None,
        "group_size": sizes.astype("Int64").max(skipna=False),
    }


def _reason(score: Any) -> str:
    beats = {Answer.YES: "and beats", Answer.OPEN: "but may add little to"}
    said = f"is reliable {beats.get(score.beats_total, 'but adds too little to')} the total"
    said = said if score.is_reliable == Answer.YES else "is not reliable enough"
    digits = 2 if abs(score.gain) >= 2 * LEAST_GAIN and score.is_reliable == Answer.YES else 3
    own, total = (f"{v:.{digits}f}" for v in (score.reliability, score.reliability - score.gain))
    ways = {Report.INDIVIDUALS: "From its own items", Report.AUGMENTED: "Augmented"}
    how = ways.get(score.report) or f"For the {score.basis}"
    few = score.report == Report.GROUPS and score.sample < FEWEST_CLUSTERS
    against = ", both of so few groups' spread on a typical skill" if few else ""
    return f"{how}, it {said} (PRMSE {own}, and {total} for the total{against})."


def _sample_needed(score: Any) -> str:
    """The sample that would decide four times in five, if the estimate is right."""
    bar = score.bar if score.gain >= LEAST_GAIN else LEAST_GAIN
    times = (1.43 * (score.gain - score.gain_low) / (abs(score.gain - bar) + 1e-9)) ** 2
    if not times < 25:
        return f"Many times more {score.unit}: it lies too near the bar."
    size = float(f"{score.sample * max(times, 1.5):.2g}")
    return f"A sample of about {size:,.0f} {score.unit}."


def headline(source: str, verdicts: pd.DataFrame) -> str:
    """The study's answer, from the verdicts on the split that it speaks of."""
    verdict, parts = verdicts["recommendation"], SPLITS[source]
    count, reported = verdict.isin(FOR_PEOPLE).sum(), verdict.isin(REPORTED)
    named = {report: _named(rows) for report, rows in verdicts.groupby("recommendation")}
    orders = {report: ORDERS[report].format(named[report]) for report in Report if report in named}
    alone = "Report the total score alone."
    if set(orders) == {Report.UNDECIDED}:
        return f"These data cannot tell whether any subscore is worth reporting. {alone}"
    if not reported.any():
        unsure = orders.get(Report.UNDECIDED, "")
        worth = "shown to be worth" if unsure else "worth"
        return f"No subscore is {worth} reporting. {alone} {unsure}".strip()
    share = f"{count} of the {len(verdicts)}" if count < len(verdicts) else f"All {count}"
    earn = "earns a score of its own" if count == 1 else "earn a score of their own"
    lead = f"{'Both' if count == len(verdicts) == 2 else share} {parts} {earn}."
    if source == CLUSTER:
        lead = (
            f"The items fall into {len(verdicts)} clusters. These earn scores only if a reading of "
            "each one's items shows that they share a skill. On that condition:"
        )
    close = ["Some of this is borderline."] if verdicts["borderline"][reported].any() else []
    lead = lead if count else "Give individuals the total alone."
    return " ".join([lead, *orders.values(), *close])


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
    columns = ["is_skill", "reliability", "prmse_total", "prmse_augmented", "recommendation"]
    caption = f"The {SPLITS[source]}: the PRMSE of each kind of score, and the advice."
    evidence = [RECOMMENDATIONS.show(verdicts, caption, columns=columns)]
    if for_groups is not None:
        best = verdicts[verdicts["recommendation"] == Report.GROUPS][["cluster", "basis"]]
        evidence += [GROUP_VALUE.show(for_groups.merge(best), columns=FOR_GROUPS)]
    said = say(text, reasons if len(reasons) <= MOST_REASONS else None)
    advice = Finding(Urgency.ACT, f"The {SPLITS[source]}", said, tuple(evidence), steps, lead)
    if "adds_value" not in verdicts:
        return [advice]
    passing = _named(verdicts[verdicts["adds_value"].fillna(False)]) or "none"
    differ = verdicts[verdicts["disagreement"] != ""].groupby("disagreement", sort=False)
    why = " ".join(f"For {_named(rows)} the advice differs: {cause}." for cause, rows in differ)
    text = f"This usual test asks only whether a part's sum beats the total. Passed by {passing}. "
    return [advice, Finding(Urgency.CLEAR, "Haberman's test", text + (why or "The advice agrees."))]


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
