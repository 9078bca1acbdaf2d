"""Subscore structure: from sparse responses to clusters, added value and group profiles.

Names load on first use, so that checking a study's input stays quick. `figures`, `tables`,
`sentences` and the like present the results, and are imported as modules.
"""

from importlib import import_module
from typing import Any

_MODULES = {
    "data_sets": ["DataSet", "data_set", "each", "stack"],
    "pool": ["check", "choose_data_sets", "usable_items"],
    "trait": ["item_fit", "one_trait"],
    "correlations": ["correlate", "correlation_matrix"],
    "parallel": ["parallel_analysis"],
    "folds": ["fold_sums"],
    "confirmation": ["confirm", "declared_contrast"],
    "factors": ["factor", "factor_solutions"],
    "clusters": [
        *("Partition", "adjusted_rand", "angles", "candidates", "choose_dimensions", "contrast"),
        *("declared_partitions", "find_clusters", "grow_tree"),
    ],
    "stability": ["bootstrap_stability", "distinctness"],
    "composites": ["Composites", "project", "reference_composites"],
    "replication": ["replicate"],
    "prmse": ["added_value", "augment", "disattenuate", "score_moments", "subscore_correlations"],
    "group_prmse": ["group_value"],
    "profiles": ["group_profiles", "score_people"],
    "group_tests": ["manova", "profile_tests", "shape_test", "tukey_tests"],
    "recommendation": ["recommend"],
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
