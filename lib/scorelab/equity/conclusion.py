"""The study's conclusion: the answer, what to do, and every part's findings."""

import json
from collections.abc import Iterable, Iterator
from functools import partial

import pandas as pd

from scorelab import equity
from scorelab.data.candidates import MODEL_FILE
from scorelab.equity import figures
from scorelab.equity.accounts import Account, accounts
from scorelab.equity.analysis.diagnosis import MOST_DIAGNOSED, is_flagged
from scorelab.equity.analysis.differences import Obstacle
from scorelab.equity.analysis.verdicts import INCONCLUSIVE, MATTERS, NEGLIGIBLE, compared
from scorelab.equity.design.structure import KEYS, Design, Subgroup
from scorelab.equity.scoring import scoring_model
from scorelab.equity.settings import EquitySettings
from scorelab.equity.wording import listed, naming, on, sort_groups, subgroups_of
from scorelab.prose import counted
from scorelab.psychometrics.checks.result import DataChecks
from scorelab.psychometrics.raters import Raters
from scorelab.reporting import Block, Finding, Parts, Result, Study, Urgency, figure, run_on
from scorelab.reporting.blocks import wrap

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
    scorelab.errors.InputError: The conclusion lacks Audit, ...
    """
    exported = (getattr(equity, name) for name in dir(equity))
    needs = [kind for kind in exported if isinstance(kind, type) and issubclass(kind, Result)]
    parts = Parts(settings, results, [*needs, DataChecks, Raters])
    design, others = parts[Design], parts.findings()
    table, cuts = parts[equity.SecondSample].readings(), compared(parts[equity.Verdicts].cuts)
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
    model = scoring_model(parts[equity.Conversions], parts[equity.ScoreTable].table)
    files = {MODEL_FILE: json.dumps(model)}
    question = QUESTION if design.subgroups else f"Equating of form {design.new_form}"
    if not design.reference_forms:
        question = f"Are the data and items of form {design.new_form} sound?"
        parts = Parts(settings, [r for r in results if any(map(len, r.tables().values()))], ())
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
        some = "No gap between the forms is shown to matter, but not every group is cleared."
        return [some, *tallies]
    return ["These data cannot tell whether scores mean the same for every group."]


def _tally(design: Design, rows: pd.DataFrame) -> str:
    """How many groups have each gravest reading, with the names of those that lead."""
    kinds = {
        "matters for": rows["reading"] == MATTERS,
        "may matter for": is_flagged(rows) & rows["obstacle"].isna(),
        "is an open question for": rows["reading"] != NEGLIGIBLE,
        "makes no practical difference for": rows["reading"] == NEGLIGIBLE,
    }
    (words, groups), *rest = sort_groups(rows, kinds).items()
    text = f"{words} {len(groups)} of the {counted(len(subgroups_of(rows)), 'group')}"
    if len(groups) <= (MOST_NAMED if words in list(kinds)[:2] else 1):
        text += f": {naming(design, groups)}"
    others = listed(f"{words} {len(groups)}" for words, groups in rest)
    return f"{text}. It {others}." if others else f"{text}."


def _on_the_groups(
    design: Design, table: pd.DataFrame, past: pd.DataFrame, told: list[Account]
) -> Iterator[Finding]:
    """The terms, a paragraph for each flagged group, and then all the others."""
    yield from _introduction(design, table)
    yield from (account.finding() for account in told[:MOST_DIAGNOSED])
    flagged = [account.subgroup for account in told]
    if later := flagged[MOST_DIAGNOSED:]:
        text = f"There is also a real gap, as the figure shows, for {naming(design, later)}."
        yield Finding(Urgency.OPEN, "Further gaps", text)
    table, past = (rows[~rows.set_index(KEYS[1:]).index.isin(flagged)] for rows in (table, past))
    yield from other_groups(design, table)
    yield from at_some_scores(design, past)


def _introduction(design: Design, table: pd.DataFrame) -> Iterator[Finding]:
    """The terms that the findings on the groups use, with the figure."""
    if table["resd"].isna().all() or (design.checks.failed() and table["obstacle"].notna().all()):
        return
    dtms = pd.Series({score: design.dtm(score) for score in design.reported})
    each = listed(f"{dtm:g} on {listed(its.index)}" for dtm, its in dtms.groupby(dtms))
    dtm = f"{each}, in" if dtms.nunique() > 1 else f"{dtms.max():g}"
    text = (
        f"One score table converts everybody's raw scores on form {design.new_form}. It was made "
        "again from each group alone. A group's gap is the typical distance between the two "
        "tables: how much its members' scores depend on the form that they took. A gap is real if "
        f"it is beyond chance, and matters if it also reaches {dtm} {design.score_unit}, the "
        "difference that matters. It is negligible if it is surely smaller, and otherwise "
        "inconclusive."
    )
    caption = "Each group's gap. The true gap is unlikely to lie beyond either end of its line."
    alt = "Each group's gap and its bounds against the difference that matters, marked by verdict."
    overview = figure("overview", partial(figures.overview, design, table), caption, alt)
    yield Finding(Urgency.BACKGROUND, "What was compared", text, (overview,))


def other_groups(design: Design, table: pd.DataFrame) -> Iterator[Finding]:
    """The groups in this `table` of readings, none of which is flagged."""
    if len(unsure := table[(table["reading"] == INCONCLUSIVE) & table["obstacle"].isna()]):
        names = _by_score(design, unsure)
        text = f"The data cannot tell whether the gap is large enough to matter for {names}."
        if seconded := subgroups_of(unsure[unsure["verdict"] == NEGLIGIBLE]):
            text += f" For {naming(design, seconded)}, only the second sample raises the doubt."
        ways = "merge small groups (`collapse`), or pool several administrations"
        if len(growth := (unsure["n_needed"] / unsure["n"]).dropna()):
            sampled = "schools or centres" if design.clustered else "people"
            ways += f": it takes about {float(f'{growth.median():.2g}'):,g} times as many {sampled}"
        yield Finding(Urgency.OPEN, "Inconclusive", text, step=f"To settle open groups, {ways}.")
    for obstacle, rows in table.groupby("obstacle", sort=False):
        text = f"{_by_score(design, rows)}: {obstacle}."
        if obstacle in set(Obstacle) - {Obstacle.NOT_CONVERGED}:
            text += " Merge such groups with `collapse`."
        yield Finding(Urgency.OPEN, "No verdict", text)
    doubtful = subgroups_of(table[table["reading"] != NEGLIGIBLE])
    if cleared := [group for group in subgroups_of(table) if group not in doubtful]:
        text = f"Over the whole scale, the gap is negligible for {naming(design, cleared)}."
        yield Finding(Urgency.CLEAR, "Cleared", text)


def _by_score(design: Design, rows: pd.DataFrame) -> str:
    """The rows' groups, each with its scores unless that is all of them."""
    scores = rows.groupby(KEYS[1:], sort=False)["section"].agg(listed)
    return "; ".join(
        naming(design, its.index) + ("" if these == listed(design.reported) else on(design, these))
        for these, its in scores.groupby(scores, sort=False)
    )


def at_some_scores(design: Design, past: pd.DataFrame) -> Iterator[Finding]:
    """The runs of scores at which the whole band of such a group lies `past` the DTM."""
    if len(past):
        places = (
            f"{naming(design, [Subgroup(row.variable, row.group)])}{on(design, row.section)} at "
            f"raw scores of {row.raw_from:g} to {row.raw_to:g}"
            for row in past.itertuples()
        )
        text = f"The gap is surely large enough to matter for {listed(places)}."
        step = None if design.cut_scores else "Give any pass marks as `cut_scores`, and run again."
        lead = "Some groups have a gap that matters only at certain scores."
        yield Finding(Urgency.CAUTION, "At some scores", text, step=step, lead=lead)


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
