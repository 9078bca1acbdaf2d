"""A study's responses, read and checked: what every other result is made from."""

from dataclasses import dataclass

import pandas as pd

from scorelab.prose import counted, listed
from scorelab.psychometrics.checks import Screened
from scorelab.psychometrics.checks.result import READING_LOG, DataChecks
from scorelab.psychometrics.sampling import Sampling
from scorelab.reporting import Block, Finding, Result, Table, Urgency, coded, say
from scorelab.subscores.settings import SubscoreSettings
from scorelab.subscores.steps import step


@dataclass(frozen=True, repr=False, eq=False)
class StudyData(Result):
    """The `responses`, after the checks have mended what they can."""

    responses: Screened

    def tables(self) -> dict[Table, pd.DataFrame]:
        return {READING_LOG: self.responses.log}

    def view(self) -> Block:
        log = self.responses.log
        counts = log[log["unit"] != "items"].groupby(["step", "unit"], sort=False)["count"].sum()
        return say(coded(self._description()), READING_LOG.show(counts.reset_index()))

    def findings(self) -> list[Finding]:
        return [Finding(Urgency.ASSUMED, "The sample", self._description())]

    def _description(self) -> str:
        forms, items = self.responses.forms.values(), len(self.responses.items)
        people = Sampling.concat([form.sampling for form in forms])
        text = (
            f"{people.n:,} people took {counted(len(forms), 'form')}, with {items:,} items. "
            + sampling_design(people, self.settings)
        )
        if self.responses.recurring and people.clusters is None:
            text += (
                f" More than one form holds {counted(self.responses.recurring, 'identifier')}; if "
                "those are people who sat twice, name the identifiers as `cluster_column`."
            )
        return text


def sampling_design(people: Sampling, settings: SubscoreSettings | None) -> str:
    """The design that every interval and test assumes, and what the sample is worth under it."""
    drawn = "one by one, not in schools or centres"
    if people.clusters is not None:
        count = f"{people.units:,} in all"
        if round(people.effective_units) < people.units:
            count += f", worth {people.effective_units:,.0f} of equal size"
        drawn = f"by {listed(settings.cluster_columns) if settings else 'cluster'} ({count})"
    if people.weights is None:
        return f"They are taken as drawn {drawn}, and count equally."
    worth = f"{people.effective_n:,.0f}"
    return f"They are taken as drawn {drawn}. With their weights, they count as about {worth}."


@step
def check(sample: StudyData) -> DataChecks:
    """What the checks of the data found."""
    return DataChecks(sample, sample.responses.checks, sample.responses.item_statistics)
