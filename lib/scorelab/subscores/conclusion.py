"""The study's conclusion: a function of the steps' results.

To add a part, give its Result to `conclude` and list its class in `NEEDS`. Its tables are saved,
its findings enter the report, and a finding's `lead` joins the headline.
"""

from functools import reduce

import pandas as pd

from scorelab.prose import listed
from scorelab.psychometrics.checks import Screened
from scorelab.psychometrics.checks.result import DataChecks
from scorelab.psychometrics.raters import Raters
from scorelab.reporting import Parts, Result, Study, Table, Urgency
from scorelab.subscores.sample.data_sets import POOL
from scorelab.subscores.sample.pool import DataSets
from scorelab.subscores.sample.reading import SectionTotals
from scorelab.subscores.settings import SubscoreSettings
from scorelab.subscores.steps import Skipped, Step
from scorelab.subscores.structure.clusters import Clusters
from scorelab.subscores.structure.composites import Composites
from scorelab.subscores.structure.correlations import Correlations
from scorelab.subscores.structure.distinctness import Contrasts, Stability
from scorelab.subscores.structure.factors import Solution, Tree
from scorelab.subscores.structure.parallel import ParallelAnalysis
from scorelab.subscores.structure.replication import Replication
from scorelab.subscores.structure.residuals import ItemFit
from scorelab.subscores.structure.search import Confirmation
from scorelab.subscores.tables import DATA_SET, stack
from scorelab.subscores.value.added_value import AddedValue, Reliabilities
from scorelab.subscores.value.advice import Advice, TotalsAdvice
from scorelab.subscores.value.models import Models
from scorelab.subscores.value.profiles import Profiles

QUESTION = "Which subscores are worth reporting?"
NEEDS = (
    *(Screened, DataChecks, DataSets, ItemFit, Correlations, ParallelAnalysis, Confirmation),
    *(Solution, Tree, Clusters, Composites, Replication, Reliabilities, Profiles),
    *(Contrasts, Stability, AddedValue, Models, Advice, Raters),
)
NEEDS_OF_TOTALS = SectionTotals, TotalsAdvice


class SubscoreStudy(Study):
    """A subscore study's conclusion. `tables()` has what `publish(output_dir)` saves."""

    def tables(self) -> dict[Table, pd.DataFrame]:
        """A `Step` adds each form's rows. Parts that fill the same table add their columns."""
        pieces: dict[Table, list[pd.DataFrame]] = {}
        for part in self.parts:
            forms = self.parts[Replication].on_forms(part) if isinstance(part, Step) else {}
            made = {name: result.tables() for name, result in {POOL: part, **forms}.items()}
            for table, frame in made[POOL].items():
                if DATA_SET in table.columns and DATA_SET.name not in frame:
                    frame = stack({name: own[table] for name, own in made.items()}, DATA_SET.name)
                pieces.setdefault(table, []).append(frame)
        return {table: _joined(table, frames) for table, frames in pieces.items()}


def _joined(table: Table, frames: list[pd.DataFrame]) -> pd.DataFrame:
    widest_first = sorted(frames, key=lambda frame: -frame.shape[1])
    return reduce(lambda whole, more: whole.merge(more, how="left"), widest_first)


def conclude(settings: SubscoreSettings, *results: Result) -> SubscoreStudy:
    """The answer, what to do and the evidence, from the results of all the notebook's steps.

    Raises InputError if a result is missing, or was made with other settings or from an earlier
    version of another.
    """
    ran = [result for result in results if not isinstance(result, Skipped)]
    pools = [sets.pool for sets in results if isinstance(sets, DataSets)]
    parts = Parts(settings, [*ran, *pools], NEEDS_OF_TOTALS if settings.section_scores else NEEDS)
    found, files = parts.findings(), parts[Advice].files() if Advice in parts else None
    if DataChecks in parts and (failed := parts[DataChecks].checks.failed()):
        headline = (
            "These data cannot carry the study as they stand "
            f"({listed(dict.fromkeys(check.name for check in failed))}). No subscore is "
            "recommended or ruled out."
        )
        found = [f for f in found if f.urgency in (Urgency.FAILED, Urgency.ASSUMED)]
        steps = ["Mend what the failed check names, and run the study again."]
        return SubscoreStudy(parts, QUESTION, headline, found, steps, files=files)
    headline = " ".join(finding.lead for finding in found if finding.lead)
    return SubscoreStudy(parts, QUESTION, headline, found, files=files)
