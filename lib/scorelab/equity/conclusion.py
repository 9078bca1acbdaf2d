"""The study's conclusion: the answer, what to do, and every part's findings."""

import json
from collections.abc import Iterable, Iterator

import pandas as pd

from scorelab import equity
from scorelab.data.candidates import MODEL_FILE
from scorelab.equity import overview
from scorelab.equity.accounts import Account, accounts
from scorelab.equity.analysis.diagnosis import MOST_DIAGNOSED, is_flagged
from scorelab.equity.analysis.verdicts import (
    MATTERS,
    NEGLIGIBLE,
    compared,
)
from scorelab.equity.design.structure import KEYS, Design, Subgroup
from scorelab.equity.scoring import scoring_model
from scorelab.equity.settings import EquitySettings
from scorelab.equity.wording import listed, naming, subgroups_of
from scorelab.prose import counted
from scorelab.psychometrics.checks.result import DataChecks
from scorelab.psychometrics.raters import Raters
from scorelab.reporting import Block, Finding, Parts, Result, Study, Urgency, run_on
from scorelab.reporting.blocks import wrap

# A further step of the study adds the class of its result here, and its variable to the notebook.
PARTS = [
    equity.Design,
    equity.Description,
    DataChecks,
    Raters,
    equity.Marking,
    equity.Fits,
    equity.Links,
    equity.Conversions,
    equity.Drift,
    equity.ReportedScores,
    equity.Errors,
    equity.ScoreTable,
    equity.Differences,
    equity.Verdicts,
    equity.PassMarks,
    equity.Consequences,
    equity.Audit,
    equity.OtherMethods,
    equity.SecondSample,
    equity.Diagnosis,
    equity.ItemBias,
]
QUESTION = "Does a score mean the same for every group?"
MOST_NAMED = 10  # groups, in the headline
MEND = "Use no withheld result. Mend what the failed check names, and run again."
PROVISIONAL = "They may be mere effects of what failed, and can change once that is mended."
CARRY_ON = "Nothing here calls for a change: keep one score table, and study the next form too."
LOOK_FURTHER = "Draw no conclusion on fairness from this run."


def conclude(settings: EquitySettings, *results: Result) -> Study:
    """The study's report, from the result of every step. `publish` then writes it.

    The notebook's last cell shows the call. It raises InputError if a result is missing, or was
    made with other settings or from an earlier version of another.

    >>> errors = equity.example_errors()
    >>> equity.conclude(errors.settings, errors.design, errors)  # doctest: +ELLIPSIS
    Traceback (most recent call last):
    scorelab.errors.InputError: The conclusion lacks Description, ...
    """
    parts = Parts(settings, results, PARTS)
    design, others = parts[Design], parts.findings()
    table, cuts = parts[equity.SecondSample].readings(), compared(parts[equity.PassMarks].table)
    told = accounts(parts[equity.Diagnosis], table, cuts)
    fairness = _on_the_groups(design, table, parts[equity.Differences].past, told)
    urgent = [finding for finding in others if finding.urgency <= Urgency.ACT]
    rest = [*fairness, *others[len(urgent) :]]
    if design.checks.failed():  # A reassurance would mislead, and a caution may be its symptom.
        rest = [finding for finding in rest if finding.urgency != Urgency.CLEAR or finding.step]
        urgent += [Finding(Urgency.FAILED, "The other findings", PROVISIONAL)]
    found = [*urgent, *rest]
    remedies = [f.step for f in urgent if f.step and f.urgency == Urgency.FAILED]
    steps = [*remedies, MEND] if design.checks.failed() else _steps(found, table, told)
    question = QUESTION if design.subgroups else f"Equating of form {design.new_form}"
    if not design.reference_forms:
        question = f"Are the data and items of form {design.new_form} sound?"
    files = {MODEL_FILE: json.dumps(scoring_model(design, parts[equity.ScoreTable].table))}
    return Study(parts, question, headline(design, table, cuts, found), found, steps, files=files)


def headline(
    design: Design, table: pd.DataFrame, cuts: pd.DataFrame, found: Iterable[Finding]
) -> Block:
    """The answer, for a reader who stops here, and then what qualifies it."""
    leads = list(dict.fromkeys(finding.lead for finding in found if finding.lead))
    if failed := design.checks.failed():
        names = list(dict.fromkeys(check.name for check in failed))
        why = f"{counted(len(names), 'check')} failed ({listed(names)})"
        answer = [f"These data cannot carry the study as they stand: {why}."]
        leads = [f.lead for f in found if f.lead and f.urgency == Urgency.FAILED]
        leads = leads or ["Every verdict that rests on a failed check is withheld."]
    elif not design.reference_forms:
        topics = [finding.topic.lower() for finding in found if finding.urgency <= Urgency.CAUTION]
        answer = [f"Something needs a look: {listed(topics)}." if topics else "No fault was found."]
        answer += leads
        leads = ["With no reference form, nothing was equated."]
        if not design.subgroups:
            leads.append("No subgroups were named, so item bias was not examined.")
    elif table.empty:
        why = "Each variable has only one group" if design.subgroups else "No subgroups were named"
        answer = [f"Form {design.new_form} has been equated.", *leads]
        leads = [f"{why}, so fairness was not examined."]
    else:
        answer = _answer(design, table, cuts.assign(reading=cuts["verdict"]), bool(leads))
    return run_on([*answer, wrap("span", "also", " ".join(leads)) if leads else None])


def _answer(design: Design, table: pd.DataFrame, cuts: pd.DataFrame, qualified: bool) -> list[str]:
    readings = {*table["reading"], *cuts["reading"]}
    tallies = [f"Over the whole scale, which form a person took {_tally(design, table)}"]
    if len(cuts):
        tallies.append(f"At the pass marks, it {_tally(design, cuts)}")
    if MATTERS in readings:
        return ["Scores do not mean the same for every group.", *tallies]
    if readings == {NEGLIGIBLE}:
        same = "For practical purposes, scores mean the same for every group studied."
        return tallies if qualified else [same]
    if NEGLIGIBLE in readings:
        return [
            "No gap between the forms is shown to matter, but not every group is cleared.",
            *tallies,
        ]
    return ["These data cannot tell whether scores mean the same for every group."]


def _tally(design: Design, rows: pd.DataFrame) -> str:
    """How many groups have each gravest reading, with the names of those that lead."""
    kinds = {
        "matters for": rows["reading"] == MATTERS,
        "may matter for": is_flagged(rows) & rows["obstacle"].isna(),
        "is an open question for": rows["reading"] != NEGLIGIBLE,
        "makes no practical difference for": rows["reading"] == NEGLIGIBLE,
    }
    everyone, counts = subgroups_of(rows), dict[str, list[Subgroup]]()
    for words, these in kinds.items():
        counted_already = {group for groups in counts.values() for group in groups}
        if groups := [group for group in subgroups_of(rows[these]) if group not in counted_already]:
            counts[words] = groups
    (words, groups), *rest = counts.items()
    text = f"{words} {len(groups)} of the {counted(len(everyone), 'group')}"
    if words in list(kinds)[:2] and len(groups) <= MOST_NAMED:
        text += f": {naming(design, groups)}"
    others = listed(f"{words} {len(groups)}" for words, groups in rest)
    return f"{text}. It {others}." if others else f"{text}."


def _on_the_groups(
    design: Design, table: pd.DataFrame, past: pd.DataFrame, told: list[Account]
) -> Iterator[Finding]:
    """The terms, a paragraph for each flagged group, and then all the others."""
    yield from overview.introduction(design, table)
    yield from (account.finding() for account in told[:MOST_DIAGNOSED])
    flagged = [account.subgroup for account in told]
    if later := flagged[MOST_DIAGNOSED:]:
        text = f"There is also a real gap, as the figure shows, for {naming(design, later)}."
        yield Finding(Urgency.OPEN, "Further gaps", text)
    table, past = (rows[~rows.set_index(KEYS[1:]).index.isin(flagged)] for rows in (table, past))
    yield from overview.other_groups(design, table)
    yield from overview.at_some_scores(design, past)


def _steps(found: list[Finding], table: pd.DataFrame, told: list[Account]) -> list[str | Block]:
    """What the flagged groups call for, then the other findings' steps, the most urgent first."""
    asking = sorted((finding for finding in found if finding.step), key=lambda f: f.urgency)
    steps: list[str | Block] = []
    if any(account.reading == MATTERS for account in told):
        steps.append(
            "Review the scores already issued to the groups for which the form matters, and the "
            "likely causes, as each group's paragraph says. Keep one score table for everybody."
        )
    elif all(finding.urgency >= Urgency.OPEN for finding in asking) and len(table):
        steps.append(CARRY_ON if NEGLIGIBLE in set(table["reading"]) else LOOK_FURTHER)
    if any(account.reading != MATTERS and account.causes for account in told):
        steps.append("Repeat the study on other administrations, to see which open gaps recur.")
    return [*steps, *(finding.step for finding in asking if finding.step)]
