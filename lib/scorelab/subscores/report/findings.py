"""The findings: what to report, what to do next, and the paper's four questions."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from scorelab.prose import counted, listed
from scorelab.psychometrics.checks import Screened
from scorelab.reporting import Block, Report, checks
from scorelab.reporting.blocks import coded, run_on, wrap
from scorelab.subscores.analysis import Analysis
from scorelab.subscores.report import candidates, profiles, replication, sample
from scorelab.subscores.report.shared import SPLITS, featured, file_of
from scorelab.subscores.report.verdicts import COMMAND, in_words, reasons
from scorelab.subscores.sample.data_sets import POOL
from scorelab.subscores.structure.clusters import CLUSTER
from scorelab.subscores.structure.confirmation import Structure
from scorelab.subscores.structure.replication import Replication
from scorelab.subscores.value.advice import Advice
from scorelab.subscores.value.splits import MERGED
from scorelab.subscores.value.verdicts import (
    AUGMENTED,
    FOR_PEOPLE,
    GROUPS,
    INDIVIDUALS,
    NEITHER,
    REPORTED,
    UNDECIDED,
)

MOST_NAMED = 180  # characters of names in one clause of the headline; the table has every name
MOST_ROWS = 8  # of a split that is not chosen; a longer one gets a single row
ORDERS = {
    INDIVIDUALS: "Report {} to individuals",
    AUGMENTED: "Report {} to individuals in augmented form only, which draws on the whole test",
    GROUPS: "Report {} for groups only, never for one person",
    UNDECIDED: "These data cannot tell for {}",
    NEITHER: "Do not report {}",
}
PRMSE = " PRMSE is the share of a true skill's variance that a score predicts, from 0 to 1."


def show(
    report: Report, responses: Screened, analyses: Mapping[str, Analysis], replicated: Replication
) -> Block:
    pool = analyses[POOL]
    lead = [report.cite(said, "checks") for said in checks.lead(responses.checks).values()]
    design = report.cite(sample.sampling(pool.data, responses, report.settings), "data_sets")
    if failed := responses.checks.failed():
        names = listed(dict.fromkeys(check.name for check in failed))
        return report.conclude(
            f"These data cannot carry the study as they stand ({names}). No subscore is "
            "recommended or ruled out.",
            "What the checks found:",
            lead,
            next_steps=[
                report.cite("Mend what the failed check names, and run the study again.", "checks"),
                "Until then, base no decision on the tables below.",
            ],
            more=[design],
        )
    now, later = report.split_steps([*_mend(report, responses), *next_steps(report, pool)])
    items = report.cite("Each subscore's items are listed by name.", "subscore_items")
    return report.conclude(
        headline(pool),
        _table(report, pool),
        *lead,
        sample.sparseness(pool.data),
        wrap("p", "aside", run_on([items, design])),
        next_steps=now,
        more=[later, *_questions(report, analyses, replicated)],
    )


def headline(pool: Analysis) -> str:
    """The study's answer, for a reader who stops here."""
    advice, table = pool.advice, pool.advice.recommendations
    if advice.source is None:
        return _no_subscores(pool)
    own = table[table["source"] == advice.source]
    orders = [
        f"{order.format(_named(own[own['recommendation'] == kind]))}."
        for kind, order in ORDERS.items()
        if kind in set(own["recommendation"])
    ]
    count = own["chosen"].sum()
    share = f"{count} of the {len(own)}" if count < len(own) else f"All {count}"
    share = "Both" if count == len(own) == 2 else share
    close = " Some of this is borderline." * bool(own.loc[own["chosen"], "borderline"].any())
    earn = "earns a score of its own" if count == 1 else "earn a score of their own"
    lead = f"{share} {SPLITS[advice.source]} {earn}."
    if not own["recommendation"].isin(FOR_PEOPLE).any():
        lead = "Give individuals the total score alone."
    return f"{lead} {' '.join(orders)}{close}"


def _named(rows: pd.DataFrame) -> str:
    """By name, or clusters by their numbers, if there is room. Otherwise counted."""
    names = rows["cluster"].where(rows["source"] != CLUSTER, rows["cluster"].str.split().str[0])
    names = names.str.replace(r"^.*(,| and ).*$", r"“\g<0>”", regex=True)
    return text if len(text := listed(names, None)) <= MOST_NAMED else f"{len(names)} of them"


def _no_subscores(pool: Analysis) -> str:
    splits = pool.advice.splits.values()
    own = pool.advice.splits[featured(pool.advice)].verdicts.assign(source=featured(pool.advice))
    undecided = own[own["recommendation"] == UNDECIDED]
    if 0 < len(undecided) < len(own):
        return (
            "No subscore is shown to be worth reporting, so report the total score alone. These "
            f"data cannot tell for {_named(undecided)}."
        )
    if _open(pool):
        return (
            "These data cannot tell whether any subscore is worth reporting. For now, report the "
            "total score alone."
        )
    if any(split.distinctness["skill"].any() for split in splits):
        why = "Some parts do measure skills of their own, but too briefly or not well enough."
    elif (_clustering(pool)["artefact"] != "").any():
        why = "Some items go together, but for reasons that need not be skills."
    elif all(c.outcome in (Structure.NONE, Structure.WEAK) for c in pool.contrasts.values()):
        why = "For practical purposes, the items measure one skill."
    else:
        why = "No part of the test is shown to measure a skill of its own."
    shown = " shown to be" * any(contrast.undecided for contrast in pool.contrasts.values())
    return f"No subscore is{shown} worth reporting: report the total score alone. {why}"


def _clustering(pool: Analysis) -> pd.DataFrame:
    """The candidates of those splits whose items do go together, for whatever reason."""
    table = pool.advice.recommendations
    return table[
        table["source"].isin([s for s, c in pool.contrasts.items() if c.confirmed or c.artefact])
    ]


def _open(pool: Analysis) -> bool:
    """Is a candidate undecided, or might the search have missed clusters?"""
    undecided = (pool.advice.recommendations["recommendation"] == UNDECIDED).any()
    searched_only = list(pool.contrasts) == [CLUSTER]
    return bool(undecided or (searched_only and pool.contrasts[CLUSTER].undecided))


def _mend(report: Report, responses: Screened) -> list[Block]:
    if responses.set_aside.empty:
        return []
    names = listed(responses.set_aside["item"].unique())
    step = f"Look into {names}, which the checks left out as miskeyed or copied."
    return [report.cite(step, "checks", "items_left_out")]


def next_steps(report: Report, pool: Analysis) -> list[str | Block]:
    advice, table = pool.advice, pool.advice.recommendations
    own = table[table["source"] == featured(advice)]
    steps: list[str | Block] = []
    if (_clustering(pool) if advice.source is None else own)["possibly_one_passage"].any():
        steps += [
            coded(
                "Say which items share a text: add a `passage` column to the items table, or set "
                "`passages: none`. Then run the study again."
            )
        ]
    if advice.source == CLUSTER:
        read = "Read each cluster's items, and name it only if they share a skill."
        steps += [report.cite(read, "subscore_items")]
    if advice.source is not None:
        means = "Publish only group means of the subscores that are for groups. "
        for_people = own["recommendation"].isin(FOR_PEOPLE).any()
        aim = "score candidates" if for_people else "get the scores to average"
        run = f"To {aim}, run `{COMMAND}`, where RESULTS is this report's folder."
        steps += [coded(means * (GROUPS in set(own["recommendation"])) + run)]
    wanting = own[(own["needed"] != "") & (own["artefact"] == "")]
    for kind, aim in [(UNDECIDED, "To settle what is open"), (NEITHER, "To gain a subscore")]:
        if len(rows := wanting[wanting["recommendation"] == kind]):
            steps += [_needs(report, aim, rows)]
    if advice.source is None and not steps:
        more = "Test more people, or declare the test's sections, and run the study again."
        steps += [
            more if _open(pool) else "Keep one total score. Repeat the study if the test changes."
        ]
    return steps


def _needs(report: Report, aim: str, rows: pd.DataFrame) -> Block:
    needs = "; ".join(
        f"for {_named(own)}, {_clause(str(need)).removesuffix('.')}"
        for need, own in rows.groupby("needed", sort=False)
    )
    if len(needs) > MOST_NAMED:
        needs = f"see what each of {counted(len(rows), 'candidate')} would take"
    return report.cite(f"{aim}: {needs}.", "recommendations")


def _clause(sentence: str) -> str:
    return sentence[0].lower() + sentence[1:]


def _table(report: Report, pool: Analysis) -> Block:
    """A row for each part of the leading split, and one for each other split."""
    advice = pool.advice
    every, first = advice.recommendations, featured(advice)
    rows: list[tuple[str, str, str, Block]] = []
    for source in dict.fromkeys([first, *advice.splits]):
        own = every[every["source"] == source]
        alike = own["reason"].nunique() == 1
        if len(own) == 1:
            found = report.cite(
                f"The search finds none ({pool.contrasts[source].verdict}).", "structure"
            )
            rows += [("Clusters in the data", str(own["items"].sum()), "None to report", found)]
        elif source == advice.source or (source == first and len(own) <= MOST_ROWS and not alike):
            lengths = map(_length, own["items"], own["items_taken"])
            why = map(report.cite, reasons(own), [_evidence(r, advice) for r in own.itertuples()])
            rows += zip(own["cluster"], lengths, in_words(own), why, strict=True)
        else:
            name = f"The {len(own)} {SPLITS[source]}"
            verdict, reason = _in_short(own, advice)
            rows += [
                (name, str(own["items"].sum()), verdict, report.cite(reason, "recommendations"))
            ]
    table = pd.DataFrame(rows, columns=["cluster", "items", "advice", "why"])
    caption = "What was found." + PRMSE * any("PRMSE" in why.text for why in table["why"])
    return report.table(None, table, caption, numbered=False)


def _evidence(row: Any, advice: Advice) -> str:
    """The table that shows why this candidate has its verdict."""
    distinct = advice.splits[row.source].distinctness
    if row.source == MERGED or row.artefact:
        return "recommendations"
    if row.recommendation == GROUPS or (pd.notna(row.basis) and row.basis in row.reason):
        return "group_value"
    if row.reason in set(distinct["reason"]):
        return "recommendations" if distinct["skill"].any() else "structure"
    return "skill_value"


def _length(items: int, taken: float) -> str:
    return f"{items} ({taken:.0f} a person)" if round(taken) < items else str(items)


def _in_short(own: pd.DataFrame, advice: Advice) -> tuple[str, str]:
    """The advice on a whole split, and why."""
    if own["same_as"].str.startswith(f"{advice.source} ").all():
        return "As above", f"They are the {SPLITS[str(advice.source)]}."
    if passing := own["recommendation"].isin(REPORTED).sum():
        count = f"All {passing}" if passing == len(own) else passing
        return "Not chosen", f"{count} would do, but this split overlaps the chosen set."
    undecided = own[own["recommendation"] == UNDECIDED]
    verdict, rows = (UNDECIDED, undecided) if len(undecided) else (NEITHER, own)
    if 0 < len(undecided) < len(own):
        verdict += f" for {len(undecided)}; {NEITHER} the rest"
    counts = rows["reason"].str.replace(r" \([^()]*\d[^()]*\)", "", regex=True).value_counts()
    why, most = counts.index[0], f"Reasons vary. For {counts.iloc[0]} of them:"
    return verdict.capitalize(), why if len(counts) == 1 else f"{most} {_clause(why)}"


def _questions(
    report: Report, analyses: Mapping[str, Analysis], replicated: Replication
) -> list[str | list[Block]]:
    pool = analyses[POOL]
    source, found, pairs = featured(pool.advice), pool.contrasts[CLUSTER], replicated.pairs
    dimensions = f"Parallel analysis keeps {pool.parallel.dimensions}."
    if found.confirmed:
        count = counted(len(pool.clusters.names), "cluster")
        dimensions += f" Among people of equal ability, the items form {count}."
    elif pool.parallel.dimensions > 1:
        dimensions += " It can count difficulty or passages as dimensions, so see the next answer."
    distinct, table = candidates.reading(pool.contrasts), pool.advice.recommendations
    if (
        found.confirmed
        and not table["recommendation"][table["source"] == CLUSTER].isin(REPORTED).any()
    ):
        distinct += " Yet none of the clusters found is shown to earn a score of its own."
    answers = [
        (f"How many dimensions are there? {dimensions}", "parallel_analysis", "cluster_content"),
        (f"Do the items form distinct clusters? {distinct}", "structure"),
        (f"Do they come back on other forms? {replication.matching(pairs)}", "replication"),
        (
            f"Do groups differ by skill? {profiles.reading(source, pool.true_profiles[source])}",
            file_of("profile_tests", source) if len(pool.data.background.columns) else "",
        ),
    ]
    return ["Reckase and Xu (2015) ask four questions.", [report.cite(*pair) for pair in answers]]
