"""The study's conclusion: the answer, what to do, and every part's findings."""

import json
from collections.abc import Iterable, Iterator
from functools import partial

import pandas as pd

from scorelab import equity
from scorelab.data.candidates import MODEL_FILE
from scorelab.equity import figures
from scorelab.equity.accounts import Account
from scorelab.equity.analysis.diagnosis import MOST_DIAGNOSED, in_question
from scorelab.equity.analysis.judgement import moves_pass_rate
from scorelab.equity.analysis.verdicts import (
    INCONCLUSIVE,
    MATTERS,
    NEGLIGIBLE,
    Obstacle,
    compared,
)
from scorelab.equity.design.structure import KEYS, Design, Subgroup
from scorelab.equity.scoring import scoring_model
from scorelab.equity.settings import EquitySettings
from scorelab.equity.wording import dtm, listed, naming, on, subgroups_of
from scorelab.prose import counted
from scorelab.psychometrics.checks.result import DataChecks
from scorelab.psychometrics.ratings.raters import Raters
from scorelab.reporting import Block, Finding, Parts, Result, Study, Urgency, figure, run_on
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
MOST_TO_READ = 5  # items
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
    flagged = in_question(table, cuts)
    flagged = flagged.sort_values("reading", key=lambda r: r != MATTERS, kind="stable")
    accounts = [
        Account(parts[equity.Diagnosis], Subgroup(*group), rows)
        for group, rows in flagged.groupby(KEYS[1:], sort=False)
    ]
    fairness = [
        *_how_to_read(design, table),
        *(account.finding() for account in accounts[:MOST_DIAGNOSED]),
        *_other_groups(design, table, accounts),
        *_at_some_scores(design, parts[equity.Differences].past, accounts),
    ]
    urgent = [finding for finding in others if finding.urgency <= Urgency.ACT]
    rest = [*fairness, *others[len(urgent) :]]
    if design.checks.failed():  # A reassurance would mislead, and a caution may be its symptom.
        rest = [finding for finding in rest if finding.urgency != Urgency.CLEAR]
        urgent += [Finding(Urgency.FAILED, "The rest", "Read on only once every check passes.")]
    found = [*urgent, *rest]
    remedies = [f.step for f in urgent if f.step and f.urgency == Urgency.FAILED]
    steps = [*remedies, MEND] if design.checks.failed() else _steps(found, table, accounts)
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


def _how_to_read(design: Design, table: pd.DataFrame) -> Iterator[Finding]:
    if table["resd"].isna().all():
        return
    text = (
        f"One score table converts everybody's raw scores on form {design.new_form}. It was made "
        "again from each group alone. A group's gap is the typical distance between the two "
        "tables: how much its members' scores depend on the form that they took. A gap is real if "
        f"it is beyond chance, and matters if it also reaches {dtm(design)}, the difference that "
        "matters. It is negligible if it is surely smaller."
    )
    overview = figure(
        "overview",
        partial(figures.overview, design, table),
        "Each group's gap. The true gap is unlikely to lie beyond either end of its line.",
        "Each group's gap and its bounds against the difference that matters, marked by verdict.",
    )
    yield Finding(Urgency.BACKGROUND, "What was compared", text, (overview,))


def _other_groups(design: Design, table: pd.DataFrame, told: list[Account]) -> Iterator[Finding]:
    """Every group that has no paragraph of its own."""
    if later := [account.subgroup for account in told[MOST_DIAGNOSED:]]:
        text = f"There is also a gap, as the figure shows, for {naming(design, later)}."
        yield Finding(Urgency.OPEN, "Further gaps", text)
    rest = table[~table.set_index(KEYS[1:]).index.isin([account.subgroup for account in told])]
    sampled = "schools or centres" if design.clustered else "people"
    unsure = rest[(rest["reading"] == INCONCLUSIVE) & rest["obstacle"].isna()]
    if len(unsure):
        text = (
            "The gap is neither shown to be real nor to be negligible for "
            f"{naming(design, subgroups_of(unsure))}."
        )
        ways = "merge small groups (`collapse`), or pool several administrations"
        if pd.notna(growth := (unsure["n_needed"] / unsure["n"]).median()):
            ways += f": it takes about {float(f'{growth:.2g}'):,g} times as many {sampled}"
        yield Finding(Urgency.OPEN, "Cannot tell", text, step=f"To settle the open groups, {ways}.")
    for obstacle, rows in rest.groupby("obstacle", sort=False):
        small = obstacle in set(Obstacle) - {Obstacle.NOT_CONVERGED}
        step = "Merge the groups that are too small for a verdict (`collapse`)."
        text = f"{naming(design, subgroups_of(rows))}: {obstacle}."
        yield Finding(Urgency.OPEN, "No verdict", text, step=step if small else None)
    doubtful = subgroups_of(rest[rest["reading"] != NEGLIGIBLE])
    if cleared := [group for group in subgroups_of(rest) if group not in doubtful]:
        text = f"Over the whole scale, the gap is negligible for {naming(design, cleared)}."
        yield Finding(Urgency.CLEAR, "Cleared", text)


def _at_some_scores(design: Design, past: pd.DataFrame, told: list[Account]) -> Iterator[Finding]:
    """Groups without a paragraph whose whole band lies past the DTM somewhere."""
    past = past[~past.set_index(KEYS[1:]).index.isin([account.subgroup for account in told])]
    if len(past):
        places = (
            f"{naming(design, [Subgroup(row.variable, row.group)])}{on(design, row.section)} at "
            f"raw scores of {row.raw_from:g} to {row.raw_to:g}"
            for row in past.itertuples()
        )
        text = f"The gap is surely large enough to matter for {listed(places)}."
        step = None if design.cut_scores else "Give any pass marks as `cut_scores`, and run again."
        lead = "At some scores, another group's gap is large enough to matter."
        yield Finding(Urgency.CAUTION, "At some scores", text, step=step, lead=lead)


def _steps(found: list[Finding], table: pd.DataFrame, told: list[Account]) -> list[str | Block]:
    """What the flagged groups call for, then the other findings' steps, the most urgent first."""
    asking = sorted((finding for finding in found if finding.step), key=lambda f: f.urgency)
    steps: list[str | Block] = []
    if grave := [account for account in told if account.reading == MATTERS]:
        steps.append(
            "Review the scores already issued to the groups for which the form matters, as each "
            "one's paragraph says. Keep one score table for everybody."
        )
        causes = (cause for account in grave for cause in account.causes.values())
        if items := [c.items for c in causes if c.items is not None and len(c.items)]:
            rows = pd.concat(items)
            ranked = rows["effect"].abs().groupby(rows["item"]).sum().nlargest(MOST_TO_READ)
            steps.append(
                "Have the items that add most to those gaps read by people who know the groups, "
                f"in this order: {listed(ranked.index)}."
            )
    elif all(finding.urgency >= Urgency.OPEN for finding in asking) and len(table):
        steps.append(CARRY_ON if NEGLIGIBLE in set(table["reading"]) else LOOK_FURTHER)
    if any(account.reading != MATTERS and account.causes for account in told):
        steps.append("Repeat the study on other administrations, to see which open gaps recur.")
    return [*steps, *(finding.step for finding in asking if finding.step)]
