"""Judge every split of a test, and choose one set of subscores that do not overlap."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from scorelab.psychometrics.checks import Checks
from scorelab.reporting import Block, Result, table
from scorelab.subscores.settings import Demands
from scorelab.subscores.structure.clusters import CLUSTER, Partition, declared_partitions
from scorelab.subscores.structure.confirmation import Confirmation
from scorelab.subscores.structure.distinctness import distinctness
from scorelab.subscores.structure.folds import Folds
from scorelab.subscores.structure.stability import Stability
from scorelab.subscores.value.coarser import coarser_split
from scorelab.subscores.value.group_value import value_for_groups
from scorelab.subscores.value.person_value import value_for_people
from scorelab.subscores.value.splits import MERGED, SplitFit, fit_split
from scorelab.subscores.value.verdicts import FOR_PEOPLE, GROUPS, REPORTED, judge

PREFERENCE = 1.25  # how much more a split must be worth than one that is nearer the blueprint
GROUP_WORTH = 0.001  # below any gain for one person


@dataclass(frozen=True, repr=False)
class Judged:
    """One split, with every step from its model to its verdicts."""

    fitted: SplitFit
    distinctness: pd.DataFrame
    for_people: pd.DataFrame
    for_groups: pd.DataFrame
    verdicts: pd.DataFrame

    @property
    def worth(self) -> float:
        """The items in recommended subscores, each times its subscore's gain over the total."""
        verdict = self.verdicts["recommendation"]
        gain = self.for_people["gain_augmented"].where(verdict.isin(FOR_PEOPLE), 0)
        return float(self.verdicts["items"] @ (gain + GROUP_WORTH * (verdict == GROUPS)))


@dataclass(frozen=True, repr=False, eq=False)
class Advice(Result):
    """`splits` by source. `source` is that of the chosen set, and None if nothing is chosen."""

    splits: dict[str, Judged]
    source: str | None
    withheld: str = ""  # the failed checks, if they withhold every verdict

    @property
    def recommendations(self) -> pd.DataFrame:
        """Every candidate. `chosen` marks the one recommended set."""
        tables = {source: split.verdicts for source, split in self.splits.items()}
        every = pd.concat(tables, names=["source"]).reset_index(level=0).reset_index(drop=True)
        return every.assign(
            chosen=(every["source"] == self.source) & every["recommendation"].isin(REPORTED)
        )

    @property
    def subscores(self) -> pd.Series:
        """The chosen subscore that each item counts toward."""
        if self.source is None:
            return pd.Series(dtype="str", name="cluster")
        skills = self.splits[self.source].fitted.skills
        return skills[skills.isin(self.recommendations.query("chosen")["cluster"])]

    def to_frame(self) -> pd.DataFrame:
        return self.recommendations

    def view(self) -> Block:
        verdicts = self.recommendations.set_index(["source", "cluster"])
        return table(verdicts[["recommendation", "reason"]], "The verdict on every candidate.")


def advise(
    folds: Folds,
    clusters: Partition | None = None,
    confirmation: Confirmation | None = None,
    stability: Stability | None = None,
    demands: Demands | None = None,
    checks: Checks | None = None,
    models: Mapping[str, SplitFit] | None = None,
) -> Advice:
    """Judge the `clusters` found, the sections, the item types, and a coarser split if one helps.

    The split whose recommended subscores add most is chosen, and the blueprint wins a near tie.
    `models` are splits that have been fitted already, by source.
    """
    data, demands, failed = folds.data, demands or Demands(), (checks or Checks()).failed()

    def judged(partition: Partition) -> Judged:
        fitted = (models or {}).get(partition.source) or fit_split(data, partition)
        seen = _within(partition, data.items.index)
        distinct = distinctness(folds, seen, confirmation)
        distinct = distinct if len(seen.names) > 1 or seen is partition else distinct.iloc[:0]
        people, groups = value_for_people(fitted, demands), value_for_groups(fitted, demands)
        verdicts = judge(fitted, distinct, people, groups, stability, demands, checks)
        return Judged(fitted, distinct, people, groups, verdicts.assign(same_as=""))

    declared = {p.source: judged(p) for p in declared_partitions(data.whole.items)}
    found = {CLUSTER: _as_declared(judged(clusters), clusters, declared)} if clusters else {}
    known = [split.fitted.partition.codes for split in (declared | found).values()]
    merged: list[Judged] = []
    for split in [] if failed else declared.values() or found.values():
        skill = split.distinctness["skill"]
        usable = (split.verdicts["artefact"] == "") & (skill.any() if declared else skill)
        coarser = coarser_split(split.fitted, split.for_people, usable.to_numpy(), demands)
        if coarser and not any(_same(coarser.codes, codes) for codes in known):
            offer = judged(coarser)
            several = offer.verdicts["recommendation"].isin(FOR_PEOPLE).sum() > 1
            merged += [offer] if several and offer.worth > split.worth else []
    offered = {MERGED: max(merged, key=lambda split: split.worth)} if merged else {}
    source, most = None, 0.0
    for name, split in (declared | offered | found).items():
        if split.worth > PREFERENCE * most:
            source, most = name, split.worth
    return Advice(found | declared | offered, source, failed.reason)


def _within(partition: Partition, items: pd.Index) -> Partition:
    """The parts as far as they lie among these items."""
    if partition.items.equals(items):
        return partition
    codes = partition.codes[partition.items.get_indexer(items)]
    present = np.unique(codes[codes >= 0])
    names = tuple(partition.names[code] for code in present)
    return Partition(partition.source, items, pd.Index(present).get_indexer(codes), names)


def _same(first: np.ndarray, second: np.ndarray) -> bool:
    return bool((pd.factorize(first)[0] == pd.factorize(second)[0]).all())


def _as_declared(found: Judged, clusters: Partition, declared: dict[str, Judged]) -> Judged:
    """A cluster with the items of a declared part is that part, and has its verdict."""
    verdicts, placed = found.verdicts.copy(), clusters.codes >= 0
    shared = ["recommendation", "reason", "needed", "borderline", "for_groups"]
    for source, split in reversed(declared.items()):
        parts = split.fitted.partition
        codes = parts.codes[parts.items.get_indexer(clusters.items)][placed]
        for k in range(len(clusters.names) if len(clusters.names) > 1 else 0):
            inside = clusters.codes[placed] == k
            if (part := codes[inside][0]) >= 0 and ((codes == part) == inside).all():
                verdicts.loc[k, shared] = split.verdicts.loc[part, shared]
                verdicts.loc[k, "same_as"] = f"{source} {parts.names[part]}"
    return replace(found, verdicts=verdicts)
