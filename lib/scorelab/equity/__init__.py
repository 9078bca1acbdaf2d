"""Score equity assessment: does a conversion depend on the group that it was derived from?

The steps, in order: `plan`, `calibrate_groups`, `link_groups`, `equate_groups`, `indices`,
`sampling_errors`, `verdicts`, `diagnose`.
"""

from scorelab.equity.ability import ability_alone
from scorelab.equity.consequences import decision_changes, score_changes
from scorelab.equity.conversions import equate_groups
from scorelab.equity.design import Subgroup
from scorelab.equity.diagnosis import diagnose, flagged
from scorelab.equity.fitting import calibrate_groups
from scorelab.equity.indices import indices, ranges, rmsd
from scorelab.equity.links import link_groups
from scorelab.equity.planning import plan
from scorelab.equity.robustness import other_methods
from scorelab.equity.uncertainty import sampling_errors
from scorelab.equity.verdicts import bands, verdicts

__all__ = [
    "Subgroup",
    "ability_alone",
    "bands",
    "calibrate_groups",
    "decision_changes",
    "diagnose",
    "equate_groups",
    "flagged",
    "indices",
    "link_groups",
    "other_methods",
    "plan",
    "ranges",
    "rmsd",
    "sampling_errors",
    "score_changes",
    "verdicts",
]
