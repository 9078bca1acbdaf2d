"""From people's influences to sampling units: schools, centres, or people on several forms."""

from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from scorelab.equity.design.structure import EVERYONE, Design, Subgroup
from scorelab.psychometrics.irt.curves import Array
from scorelab.psychometrics.sampling import Sampling


def inflation(people: Sampling) -> Array:
    """For each person, 1/√(1 − h), where h is their cluster's share of the weight.

    An estimate is drawn toward each cluster by that share, so its residual is too small by this
    much (Bell and McCaffrey's correction).
    """
    if np.isinf(people.df):
        return np.ones(people.n)
    share = np.bincount(people.unit, people.w) / people.n
    return (1 - share.clip(max=0.5))[people.unit] ** -0.5


def independent_forms(design: Design) -> list[list[str]]:
    """The forms in sets that share no sampling unit."""
    alone = design.sampling.clusters is None
    return [[form] for form in design.forms] if alone else [list(design.forms)]


def unit_totals(
    design: Design, section: str, subgroup: Subgroup, rows: Mapping[str, NDArray]
) -> tuple[NDArray[np.intp], NDArray]:
    """The units that hold a population, and the sum in each of its people's `rows` (by form)."""
    units, parts = [], []
    for form, influence in rows.items():
        sample = design.sections[section].samples[form]
        units.append(design.sampling_units[form][sample.rows[sample.members(subgroup)]])
        if design.clustered:
            influence = influence * inflation(sample.sampling_of(subgroup))[:, None].astype("f4")
        parts.append(influence)
    unit, stacked = np.concatenate(units), np.vstack(parts) if len(parts) > 1 else parts[0]
    if design.sampling.clusters is None:
        return unit, stacked
    return pd.unique(unit), Sampling(len(unit), None, unit.astype(np.uint64)).totals(stacked)


def added(parts: list[pd.DataFrame]) -> pd.DataFrame:
    """The sum of tables of influences, each of which may have other units and other columns."""
    units, columns = (np.unique(np.concatenate([p.axes[k] for p in parts])) for k in range(2))
    summed = np.zeros((len(units), len(columns)), np.float32)
    for part in parts:
        places = np.ix_(units.searchsorted(part.index), columns.searchsorted(part.columns))
        summed[places] += part.to_numpy(np.float32)
    return pd.DataFrame(summed, units, columns, copy=False)


def degrees_of_freedom(
    design: Design, section: str, forms: Iterable[str], subgroup: Subgroup
) -> float:
    """Satterthwaite's, for a subgroup's difference from the total, or for the total itself.

    They assume the worst, that all of the variance lies between clusters. A small subgroup's own
    clusters then carry most of it, and a large subgroup's few outsiders do.
    """
    forms = [form for form in forms if form in design.people]
    if all(np.isinf(design.people[form].df) for form in forms):
        return np.inf
    variance = np.zeros(design.sampling.units)
    for form in forms:
        sample = design.sections[section].samples[form]
        total = sample.sampling.w / sample.sampling.n
        own = total * sample.members(subgroup)
        contrast = total if subgroup == EVERYONE else np.abs(own / max(own.sum(), 1e-12) - total)
        units = design.sampling_units[form][sample.rows]
        variance += np.bincount(units, contrast, len(variance)) ** 2
    if variance.sum() < 1e-20:  # the subgroup is everybody
        return np.inf
    return max(float(variance.sum() ** 2 / (variance @ variance)) - 1, 1.0)
