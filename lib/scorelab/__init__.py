"""Score equity and subscore studies from item responses.

Names load on first use, so that the command line starts without NumPy or pandas.
"""

from importlib import import_module
from typing import Any

_HOMES = {
    "calibrate": "scorelab.irt",
    "correlate": "scorelab.subscores",
    "parallel_analysis": "scorelab.subscores",
    "InputError": "scorelab.errors",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'scorelab' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
