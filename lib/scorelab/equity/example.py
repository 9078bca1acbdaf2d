"""A small simulated study, to try the functions on."""

from functools import cache

from scorelab.equity import power
from scorelab.equity.analysis.conversions import convert
from scorelab.equity.analysis.standard_errors import Errors, sampling_errors


@cache
def example_errors() -> Errors:
    """The `Errors` of a simulated study, which hold its `conversions` and its `design`.

    Forms "new" and "old 1" have 24 items in the section "Test", and a pass mark of 12. On the new
    form, anchors I001 and I002 are easier for the "focal" group than for the "other" one.
    """
    unfair = power.Scenario(800, 2400, 24, drift=1.5, drifting=2, cut_scores=(12,))
    return sampling_errors(convert(power.design(unfair, seed=0)))
