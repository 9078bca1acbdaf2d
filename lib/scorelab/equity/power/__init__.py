"""False alarms and power of score equity rules, in simulated studies with a known truth."""

from scorelab.equity.power.finished import scenario_of
from scorelab.equity.power.sample_size import people_needed
from scorelab.equity.power.scenarios import Scenario, design, planted, sample
from scorelab.equity.power.trials import (
    at_planned_sizes,
    by_guessing,
    by_questionnaire_fault,
    by_size_and_violation,
)

__all__ = [
    "Scenario",
    "at_planned_sizes",
    "by_guessing",
    "by_questionnaire_fault",
    "by_size_and_violation",
    "design",
    "people_needed",
    "planted",
    "sample",
    "scenario_of",
]
