"""The study's first steps: reading its files, and checking them."""

from scorelab.data import read_responses
from scorelab.psychometrics.checks import Screened, screen
from scorelab.psychometrics.checks.result import DataChecks
from scorelab.subscores.sample.totals import SectionTotals, section_totals
from scorelab.subscores.settings import SubscoreSettings
from scorelab.subscores.steps import step


def read(settings: SubscoreSettings) -> Screened | SectionTotals:
    """The study's item scores after the checks, or with `section_scores` its section totals.

    >>> from scorelab.data import settings_from
    >>> from scorelab.subscores.simulation import example
    >>> read(settings_from("subscore_structure", {"responses": example(), "items": "Q*"}))
    Screened(6 passed)
    """
    responses = read_responses(settings)
    return section_totals(responses) if settings.section_scores else screen(responses)


@step
def check(responses: Screened) -> DataChecks:
    """What the checks of the data found."""
    return DataChecks(responses, responses.checks, responses.item_statistics)
