"""Pool each subgroup's signed difference over many administrations."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import connected_components

from scorelab.equity.analysis.verdicts import MATTERS
from scorelab.equity.design.structure import KEYS
from scorelab.equity.thresholds import FEWEST_FOR_PATTERN
from scorelab.names import fold
from scorelab.psychometrics.inference import ALPHA, critical_t, holm, two_sided
from scorelab.psychometrics.irt.curves import Array


class Administration(NamedTuple):
    """Tables of one study's output."""

    indices: pd.DataFrame
    replicates: pd.DataFrame
    forms: pd.DataFrame
    cut_verdicts: pd.DataFrame = pd.DataFrame(columns=[*KEYS, "verdict"])


class Pooled(NamedTuple):
    """A random-effects mean with its 95% interval, and the SD between administrations."""

    pooled: float
    low: float
    high: float
    tau: float
    p: float


@dataclass(frozen=True)
class Series:
    """Every administration's verdicts and mean differences, and the pooled ones, all in DTMs."""

    administrations: list[str]
    repeats: list[str]
    verdicts: pd.DataFrame
    differences: pd.DataFrame
    pooled: pd.DataFrame
    shares_forms: bool


def pool(administrations: Mapping[str, Administration]) -> Series:
    """Pool every subgroup that two or more administrations could judge.

    A pattern is systematic if p is under .05 after Holm's adjustment over all that are pooled, and
    the interval excludes zero with any one administration left out. Of two, it is unknown.
    Studies of the same new form's data are one administration, and the first stands for it.
    """
    first_with: dict[int, str] = {}
    for name, each in administrations.items():
        first_with.setdefault(each.forms.set_index("role").at["new", "fingerprint"], name)
    names = list(first_with.values())
    repeats = [name for name in administrations if name not in names]
    administrations = {name: administrations[name] for name in names}
    tables = {
        name: each.indices.assign(cut_matters=_cut_matters(each)).merge(
            each.replicates, "left", KEYS
        )
        for name, each in administrations.items()
    }
    stacked = pd.concat(tables, names=["administration"]).copy().reset_index(level=0)
    for key in KEYS:  # files differ in letter case; the first spelling stands
        stacked[key] = stacked[key].groupby(stacked[key].map(fold).to_numpy()).transform("first")
    shown = ["administration", *KEYS, "n", "verdict", "obstacle", "cut_matters"]
    verdicts = stacked.loc[stacked.duplicated(KEYS, keep=False), shown].reset_index(drop=True)
    stacked = stacked[stacked["obstacle"].isna()]
    stacked = stacked[stacked.duplicated(KEYS, keep=False)].reset_index(drop=True)
    differences = stacked[["administration", *KEYS, "n"]].assign(
        difference=stacked["mean_diff"] / stacked["dtm"],
        se=stacked["mean_diff_se"] / stacked["dtm"],
    )
    connected, form_effects = _sharing([each.forms for each in administrations.values()])
    draws = stacked.filter(regex=r"^r\d+$").to_numpy(dtype=float)

    rows = []
    for key, group in differences.groupby(KEYS, sort=False):
        places = np.ix_(*[[names.index(name) for name in group["administration"]]] * 2)
        y, se, centred = group["difference"].to_numpy(), group["se"].to_numpy(), draws[group.index]
        centred = centred - centred.mean(axis=1, keepdims=True)
        centred /= np.maximum(np.linalg.norm(centred, axis=1, keepdims=True), 1e-12)
        correlation = np.where(np.eye(len(y)), 1.0, connected[places] * (centred @ centred.T))
        within, between = correlation * np.outer(se, se), form_effects[places]
        whole = random_effects(y, within, between)
        steady = len(y) >= FEWEST_FOR_PATTERN and all(
            part.low > 0 if whole.pooled > 0 else part.high < 0
            for part in [whole, *(_without(k, y, within, between) for k in range(len(y)))]
        )
        rows.append((*key, len(y), *whole, steady))
    pooled = pd.DataFrame(rows, columns=[*KEYS, "administrations", *Pooled._fields, "systematic"])
    enough = pooled["administrations"] >= FEWEST_FOR_PATTERN
    pooled["p_adjusted"] = holm(pooled["p"].where(enough).astype(float))
    systematic = pooled.pop("systematic").astype(bool) & (pooled["p_adjusted"] < ALPHA)
    pooled["systematic"] = systematic.astype("boolean").where(enough)
    prints = pd.concat([each.forms["fingerprint"] for each in administrations.values()])
    shares_forms = bool(prints.duplicated().any())
    return Series(names, repeats, verdicts, differences, pooled, shares_forms)


def random_effects(y: Array, within: Array, between: Array) -> Pooled:
    """DerSimonian and Laird's estimate for errors with covariance `within` + τ²·`between`.

    The interval takes Student's t, since τ² is estimated from few administrations.
    """
    weight = 1 / (np.diag(within) + 1e-12)
    scatter = np.diag(weight) - np.outer(weight, weight) / weight.sum()
    room = np.sum(scatter * between)
    excess = y @ scatter @ y - np.sum(scatter * within)
    tau2 = max(excess / room, 0.0) if room > 1e-9 * weight.sum() else 0.0
    weight = 1 / (np.diag(within) + tau2 + 1e-12)
    weight /= weight.sum()
    se = np.sqrt(abs(weight @ (within + tau2 * between) @ weight))
    mean, margin = float(weight @ y), critical_t(ALPHA / 2, len(y) - 1) * se
    p = two_sided(mean, se, len(y) - 1)
    return Pooled(mean, mean - margin, mean + margin, np.sqrt(tau2), p)


def _cut_matters(study: Administration) -> Array:
    """For each row of the indices, whether the difference matters at some cut score."""
    cuts = study.cut_verdicts[study.cut_verdicts["verdict"] == MATTERS]
    return study.indices.set_index(KEYS).index.isin(cuts.set_index(KEYS).index)


def _without(k: int, y: Array, within: Array, between: Array) -> Pooled:
    rest = np.delete(np.arange(len(y)), k)
    return random_effects(y[rest], within[np.ix_(rest, rest)], between[np.ix_(rest, rest)])


def _sharing(forms: list[pd.DataFrame]) -> tuple[Array, Array]:
    """Which administrations may share errors, and how their true differences correlate.

    They may if forms tie them together, or if they declare clusters, which can recur.
    A form's quirk enters every study that has the form in the same role: in full as the new form,
    and shared equally among the references.
    """
    table = pd.concat(dict(enumerate(forms)), names=["study"]).reset_index(level=0)
    table = table.reset_index(drop=True)
    uses = pd.crosstab(table["study"], table["fingerprint"]).to_numpy()
    clustered = np.array(["clusters" in each and each["clusters"].notna().any() for each in forms])
    family = connected_components(uses @ uses.T + np.outer(clustered, clustered))[1]
    table["part"] = 1 / table.groupby(["study", "role"])["form"].transform("size")
    quirks = table.pivot_table("part", "study", ["fingerprint", "role"], fill_value=0).to_numpy()
    quirks = quirks / np.linalg.norm(quirks, axis=1, keepdims=True)
    return family[:, None] == family, quirks @ quirks.T
