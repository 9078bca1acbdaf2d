"""Reading the sample: item scores with their checks, or a file of section totals."""

import re

import numpy as np
import pandas as pd

from scorelab.data import read_responses
from scorelab.errors import InputError
from scorelab.names import quote, some
from scorelab.prose import counted, listed
from scorelab.psychometrics.checks import Screened, screen
from scorelab.psychometrics.checks.result import READING_LOG, DataChecks
from scorelab.psychometrics.sampling import Sampling
from scorelab.reporting import Block, Finding, Result, Table, Urgency, say
from scorelab.responses import Responses
from scorelab.subscores.sample.data_sets import MIN_JOINT
from scorelab.subscores.settings import SubscoreSettings
from scorelab.subscores.steps import step

CODE = re.compile(r"-?99+|-9|-1")
APART = 1.5  # SDs from the nearest other score, at which such a number is taken for a code
FEWEST_ZEROS = 5
REDUNDANT = 0.005  # the least eigenvalue of the correlations; below it, one column adds up others


class SectionTotals(Result):
    """The `scores` of those who have every section, and each section's `reliabilities`."""

    responses: Responses
    scores: pd.DataFrame
    reliabilities: pd.Series
    sampling: Sampling
    has_items = False

    def tables(self) -> dict[Table, pd.DataFrame]:
        log = self.responses.log.query("unit != 'items'")
        line = [("All forms", "With every section, so used", "people", self.sampling.n)]
        return {READING_LOG: pd.concat([log, pd.DataFrame(line, columns=log.columns)])}

    def view(self) -> Block:
        return say(self._description(), READING_LOG.show(self.tables()[READING_LOG]))

    def findings(self) -> list[Finding]:
        return [Finding(Urgency.ASSUMED, "The sample", self._description())]

    def _description(self) -> str:
        forms, n = self.responses.forms, self.sampling.n
        said = [f"{n:,} people have a score on {listed(self.scores)}."]
        said += [self.responses.sampled(self.sampling)]
        if lacking := sum(len(form.scores) for form in forms.values()) - n:
            said += [f"Left out, for lack of a section: {lacking:,} more."]
        if len(forms) > 1:
            said += [f"Their {counted(len(forms), 'form')} are taken to be scored on one scale."]
        if self.responses.variables:
            said += ["Groups are compared only from item scores."]
        return " ".join([*said, "The total is the plain sum of the sections."])


def read(settings: SubscoreSettings) -> Screened | SectionTotals:
    """The study's item scores after the checks, or with `section_scores` its section totals.

    >>> from scorelab.data import settings_from
    >>> from scorelab.subscores.simulation import example
    >>> read(settings_from("subscore_structure", {"responses": example(), "items": "Q*"}))
    Screened(6 passed)
    """
    responses = read_responses(settings)
    return _totals(responses) if settings.section_scores else screen(responses)


@step
def check(responses: Screened) -> DataChecks:
    """What the checks of the data found."""
    return DataChecks(responses, responses.checks, responses.item_statistics)


def _totals(responses: Responses) -> SectionTotals:
    """Pool the forms, and keep the people who have every section."""
    reliabilities = pd.Series(responses.settings.section_scores)
    forms = responses.forms.values()
    scores = pd.concat([form.scores for form in forms], ignore_index=True)
    scores = scores.reindex(columns=reliabilities.index).astype(float)
    complete = scores.notna().all(axis=1).to_numpy()
    if complete.sum() < MIN_JOINT:
        raise InputError(
            f"`section_scores`: {complete.sum()} people have every section, and the study needs "
            f"{MIN_JOINT}. Add people, or leave out a section that few took."
        )
    scores = scores[complete].reset_index(drop=True)
    ask_zeros = responses.settings.zeros is None
    problems = [line for _, own in scores.items() if (line := _fault(own, ask_zeros))]
    if problems := problems or _redundancy(scores):
        raise InputError(*problems)
    people = Sampling.concat([form.sampling for form in forms]).take(complete)
    return SectionTotals(responses, scores, reliabilities, people)


def _fault(scores: pd.Series, ask_zeros: bool) -> str | None:
    """A code for "absent" that was read as a score makes its section look like a skill apart."""
    name, values = quote(str(scores.name)), np.unique(scores)
    if len(values) < 3:
        return f"{name} has under three different scores. `section_scores` takes sections' totals."
    gap = np.diff(values).argmax()
    low = scores <= values[gap]
    usual, stray = (
        (scores[~low], values[gap]) if low.mean() < 0.5 else (scores[low], values[gap + 1])
    )
    width = values[gap + 1] - values[gap]
    is_code = CODE.fullmatch(f"{stray:g}") and width > APART * usual.std()
    if stray != 0 and (is_code or width > np.ptp(usual)) and usual.nunique() > 2:
        return (
            f"{name}: the score {stray:g} stands far apart from the others, which run from "
            f"{usual.min():g} to {usual.max():g}. If it means absent, list it in `missing_codes`; "
            "otherwise correct it."
        )
    if stray and 0 < values[gap] < 10 and values[gap + 1] >= 100:
        return (
            f"{name} has scores such as {values[gap]:g} and {values[gap + 1]:g}, and none between. "
            "Save it without thousands separators, or list any code in `missing_codes`."
        )
    earned, zeros = scores[scores > 0], (scores == 0).sum()
    near_zero = (earned <= max(earned.std() / 2, 1)).sum()
    apart = stray == 0 and width > APART * usual.std()
    if ask_zeros and values[0] == 0 and (apart or zeros >= max(FEWEST_ZEROS, 2 * near_zero)):
        return (
            f"{name}: {zeros:,} of the scores are 0, and only {near_zero:,} lie just above it. If "
            "those people were absent, set `zeros: absent`; if they earned it, `zeros: earned`."
        )
    return None


def _redundancy(scores: pd.DataFrame) -> list[str]:
    values, vectors = np.linalg.eigh(scores.corr())
    involved = scores.columns[np.abs(vectors[:, 0]) > 0.1]
    if values[0] >= REDUNDANT:
        return []
    return [
        f"`section_scores`: one of {some(list(involved))} is a copy, sum or mean of the rest. List "
        "only the sections, and not the total."
    ]
