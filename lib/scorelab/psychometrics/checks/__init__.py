"""Can these data carry the study? Checks that pass, are handled and counted, or fail."""

from scorelab.psychometrics.checks.result import Check, Checks
from scorelab.psychometrics.checks.screening import Screened, screen

__all__ = ["Check", "Checks", "Screened", "screen"]
