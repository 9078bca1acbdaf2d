"""Item response theory: item curves, calibration, linking and equating."""

from scorelab.psychometrics.irt.calibration import MODELS, Calibration, calibrate
from scorelab.psychometrics.irt.curves import Curves, normal_grid, score_distribution
from scorelab.psychometrics.irt.equating import EQUATINGS, LINKINGS, Equivalents, Link, equate, link
from scorelab.psychometrics.irt.likelihood import integration_grid, posterior

__all__ = [
    "EQUATINGS",
    "LINKINGS",
    "MODELS",
    "Calibration",
    "Curves",
    "Equivalents",
    "Link",
    "calibrate",
    "equate",
    "integration_grid",
    "link",
    "normal_grid",
    "posterior",
    "score_distribution",
]
