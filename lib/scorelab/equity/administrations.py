"""Pool each subgroup's signed difference over many administrations."""

from collections.abc import Mapping
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import connected_components

from scorelab.equity import columns
from scorelab.equity.analysis.verdicts import MATTERS
from scorelab.equity.design.structure import KEYS, Subgroup
from scorelab.equity.thresholds import FEWEST_FOR_PATTERN
from scorelab.names import fold
from scorelab.prose import counted, listed
from scorelab.psychometrics.irt.curves import Array
from scorelab.psychometrics.sampling import ALPHA, critical_t, holm, two_sided
from scorelab.reporting import Block, Column, Result, Table, say

EACH = Column("administration", "The study file's name", key=True), *columns.KEY, columns.N
VERDICTS = Table(
    "verdicts",
    "The verdict of each administration.",
    *(*EACH, columns.VERDICT, columns.OBSTACLE),
    Column("cut_matters", "Whether the difference matters at a pass mark"),
)
DIFFERENCES = Table(
    "differences",
    "Each administration's mean differences, in DTMs.",
    *(*EACH, columns.DIFFERENCE, columns.SE),
)
POOLED = Table(
    "pooled",
    "Pooled mean differences, in DTMs.",
    *(*columns.KEY, Column("administrations", "How many were pooled")),
    Column("pooled", "The random-effects mean"),
    *columns.INTERVAL,
    Column("tau", "The SD of the true difference between administrations", "SD between"),
    *(columns.P, columns.P_ADJUSTED),
    Column("systematic", "Whether it is beyond chance with any one left out; empty for two"),
)


class Administration(NamedTuple):
    """Tables of one study's output."""

    indices: pd.DataFrame
    replicates: pd.DataFrame
    forms: pd.DataFrame
    cut_verdicts: pd.DataFrame = pd.DataFrame(columns=[*KEYS, "verdict"])

    def joined(self) -> pd.DataFrame:
        """The indices with their replicates, and whether the difference matters at some cut."""
        cuts = self.cut_verdicts[self.cut_verdicts["verdict"] == MATTERS].set_index(KEYS)
        matters = self.indices.set_index(KEYS).index.isin(cuts.index)
        return self.indices.assign(cut_matters=matters).merge(self.replicates, "left", KEYS)


class Series(Result):
    """Every administration's verdicts and mean differences, and the pooled ones, all in DTMs.

    `repeats` were left out, as reanalyses of an earlier one.
    """

    verdicts: pd.DataFrame
    differences: pd.DataFrame
    pooled: pd.DataFrame
    repeats: list[str]

    def tables(self) -> dict[Table, pd.DataFrame]:
        return {VERDICTS: self.verdicts, DIFFERENCES: self.differences, POOLED: self.pooled}

    def view(self) -> Block:
        """Each administration's verdicts, then what pooling them adds."""
        rows, at_cut = self.verdicts, f"{MATTERS} at a pass mark"
        words = rows["verdict"].mask(rows["cut_matters"] & (rows["verdict"] != MATTERS), at_cut)
        rows = rows.assign(verdict=words)
        wide = rows.pivot_table("verdict", KEYS, "administration", "first", sort=False)
        remarks = (
            "Differences are in DTMs, so 1 is the difference that matters. One subgroup's pattern "
            "shows in the other groups of its variable, with the opposite sign. Below zero, the "
            "new form favours a group, unless anchors mislead its link."
        )
        repeats = f"Left out, as reanalyses of an earlier new form: {listed(self.repeats)}."
        return say(
            VERDICTS.show(wide, mark=wide.isin([MATTERS, at_cut]).any(axis=1), most=len(wide)),
            *self._patterns(),
            remarks,
            POOLED.show(self.pooled.dropna(axis=1, how="all"), most=len(self.pooled)),
            repeats if self.repeats else None,
        )

    def _patterns(self) -> list[str | list[str]]:
        if (judged := self.pooled.dropna(subset="systematic")).empty:
            return [f"To call a difference systematic takes {FEWEST_FOR_PATTERN} administrations."]
        found = judged[judged["systematic"]].sort_values("pooled", key=abs, ascending=False)
        opening = (
            f"A difference is shown to be systematic in {len(found) or 'none'} of "
            f"{counted(len(judged), 'pooled comparison')}: beyond chance for this many, also with "
            "any one administration left out."
        )
        bullets = [
            f"{Subgroup(row.variable, row.group)} on {row.section}: its own conversion is steadily "
            f"{abs(row.pooled):.2f} DTM {'above' if row.pooled > 0 else 'below'} everybody's."
            for row in found.itertuples()
        ]
        near = judged.query("~systematic and low * high > 0").itertuples()
        unsure = listed(f"{Subgroup(row.variable, row.group)} on {row.section}" for row in near)
        more = f"It may be for {unsure}, where the interval excludes zero. Add administrations."
        return [opening, bullets, more if unsure else ""]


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
    tables = {name: administrations[name].joined() for name in names}
    stacked = pd.concat(tables, names=["administration"]).copy().reset_index(level=0)
    for key in KEYS:  # files differ in letter case; the first spelling stands
        stacked[key] = stacked[key].groupby(stacked[key].map(fold).to_numpy()).transform("first")
    verdicts = stacked.loc[stacked.duplicated(KEYS, keep=False), VERDICTS.names]
    stacked = stacked[stacked["obstacle"].isna()]
    stacked = stacked[stacked.duplicated(KEYS, keep=False)].reset_index(drop=True)
    difference, se = (stacked[name] / stacked["dtm"] for name in ("mean_diff", "mean_diff_se"))
    differences = stacked.assign(difference=difference, se=se)[DIFFERENCES.names]
    connected, form_effects = _sharing([administrations[name].forms for name in names])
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
        kept = combinations(range(len(y)), len(y) - 1) if len(y) >= FEWEST_FOR_PATTERN else ()
        rest = [random_effects(y[[*k]], within[np.ix_(k, k)], between[np.ix_(k, k)]) for k in kept]
        steady = all(part.low > 0 if whole.pooled > 0 else part.high < 0 for part in rest)
        rows.append((*key, len(y), *whole, np.nan, steady))
    pooled = pd.DataFrame(rows, columns=POOLED.names)
    enough = pooled["administrations"] >= FEWEST_FOR_PATTERN
    pooled["p_adjusted"] = holm(pooled["p"].where(enough).astype(float))
    systematic = pooled["systematic"].astype(bool) & (pooled["p_adjusted"] < ALPHA)
    pooled["systematic"] = systematic.astype("boolean").where(enough)
    return Series(verdicts, differences, pooled, [n for n in administrations if n not in names])


def random_effects(y: Array, within: Array, between: Array) -> pd.Series:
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
    figures = mean, mean - margin, mean + margin, np.sqrt(tau2), two_sided(mean, se, len(y) - 1)
    return pd.Series(figures, ["pooled", "low", "high", "tau", "p"])


def _sharing(forms: list[pd.DataFrame]) -> tuple[Array, Array]:
    """Which administrations may share errors, and how their true differences correlate.

    They may if forms tie them together, or if they declare clusters, which can recur.
    A form's quirk enters every study that has the form in the same role: in full as the new form,
    and shared equally among the references.
    """
    table = pd.concat(dict(enumerate(forms)), names=["study"]).reset_index()
    uses = pd.crosstab(table["study"], table["fingerprint"]).to_numpy()
    clustered = np.array(["clusters" in each and each["clusters"].notna().any() for each in forms])
    family = connected_components(uses @ uses.T + np.outer(clustered, clustered))[1]
    table["part"] = 1 / table.groupby(["study", "role"])["form"].transform("size")
    quirks = table.pivot_table("part", "study", ["fingerprint", "role"], fill_value=0).to_numpy()
    quirks = quirks / np.linalg.norm(quirks, axis=1, keepdims=True)
    return family[:, None] == family, quirks @ quirks.T
