"""The study's conclusion: the answer, what to do, and every part's findings."""

import json
from collections.abc import Iterable, Iterator

import pandas as pd

from scorelab import equity
from scorelab.data.candidates import MODEL_FILE
from scorelab.equity import overview
from scorelab.equity.accounts import Account, accounts
from scorelab.equity.analysis.diagnosis import MOST_DIAGNOSED, in_question
from scorelab.equity.analysis.judgement import moves_pass_rate
from scorelab.equity.analysis.verdicts import (
    INCONCLUSIVE,
    MATTERS,
    NEGLIGIBLE,
    compared,
)
from scorelab.equity.design.structure import KEYS, Design, Subgroup
from scorelab.equity.scoring import scoring_model
from scorelab.equity.settings import EquitySettings
from scorelab.equity.wording import listed, naming, on, subgroups_of
from scorelab.prose import counted
from scorelab.psychometrics.checks.result import DataChecks
from scorelab.psychometrics.ratings.raters import Raters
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
        rest = [finding for finding in rest if finding.urgency != Urgency.CLEAR]
        urgent += [Finding(Urgency.FAILED, "The rest", "Read on only once every check passes.")]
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
        answer = [_overall(design, table, bool(leads) or len(cuts) > 0), *_at_cuts(design, cuts)]
        if MATTERS in {*table["reading"], *cuts["verdict"]}:
            answer.insert(0, "Scores do not mean the same for every group.")
    return run_on([*answer, wrap("span", "also", " ".join(leads)) if leads else None])


def _overall(design: Design, table: pd.DataFrame, qualified: bool) -> str:
    """The answer over the whole scale. It says so, if other sentences will qualify it."""
    everyone = subgroups_of(table)
    matters = subgroups_of(table[table["reading"] == MATTERS])
    undecided = set(subgroups_of(table[table["reading"] != NEGLIGIBLE])) - set(matters)
    flagged = in_question(table, None)
    of = f"of the {counted(len(everyone), 'group')}"
    if matters:
        rest = f" For {len(undecided)} more, the question stays open." if undecided else ""
        named = _named(design, matters)
        return f"Which form a person took matters for {len(matters)} {of}{named}.{rest}"
    if not undecided:
        scope = "Over the whole scale" if qualified else "For practical purposes"
        return f"{scope}, scores mean the same for every group studied."
    if likely := subgroups_of(flagged[flagged["obstacle"].isna()]):
        return (
            f"Which form a person took may matter for {len(likely)} {of}{_named(design, likely)}. "
            "There is a gap between the forms, but it is not shown to be large enough."
        )
    if 2 * len(undecided) < len(everyone):
        return (
            f"Over the whole scale, scores mean the same for {len(everyone) - len(undecided)} "
            f"{of}. For the other {len(undecided)} the data cannot tell, and show no gap that "
            "matters."
        )
    cannot = "These data cannot tell whether scores mean the same for every group."
    if table["obstacle"].notna().all():
        return f"{cannot} No group could be given a verdict."
    return f"{cannot} No gap is shown to matter, but {len(undecided)} {of} stay open."


def _at_cuts(design: Design, cuts: pd.DataFrame) -> list[str]:
    """The answer at each pass mark. Marks with the same answer share a sentence."""
    answers: dict[tuple[str, str], list[str]] = {}
    for (score, cut), rows in cuts.groupby(["section", "cut_score"], sort=False):
        text = "every gap is negligible"
        if matters := subgroups_of(rows[rows["verdict"] == MATTERS]):
            text = f"the gap matters for {counted(len(matters), 'group')}{_named(design, matters)}"
        elif moved := moves_pass_rate(rows).sum():
            text = f"a small gap moves the pass rate of {counted(moved, 'group')}"
        elif INCONCLUSIVE in set(rows["verdict"]):
            text = "no gap is shown to matter, but not every group is cleared"
        answers.setdefault((on(design, score), text), []).append(f"{cut:g}")
    return [
        f"At the pass {'marks' if len(at) > 1 else 'mark'} of {listed(at)}{where}, {text}."
        for (where, text), at in answers.items()
    ]


def _named(design: Design, subgroups: list[Subgroup]) -> str:
    return f": {naming(design, subgroups)}" if len(subgroups) <= MOST_NAMED else ", named below"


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
