"""The study's first step."""

from scorelab.data import read_responses
from scorelab.psychometrics.checks import screen
from scorelab.subscores.sample.study_data import StudyData
from scorelab.subscores.sample.totals import SectionTotals, section_totals
from scorelab.subscores.settings import SubscoreSettings


def read(settings: SubscoreSettings) -> StudyData | SectionTotals:
    """The study's item scores after the checks, or with `section_scores` its section totals.

    >>> from scorelab.data import settings_from
    >>> from scorelab.subscores.simulation import example
    >>> read(settings_from("subscore_structure", {"responses": example(), "items": "Q*"})).responses
    Screened(6 passed)
    """
    responses = read_responses(settings)
    return section_totals(responses) if settings.section_scores else StudyData(screen(responses))
