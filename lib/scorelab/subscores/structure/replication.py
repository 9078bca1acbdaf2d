"""Do the same clusters appear in other data sets, more than chance would have it?"""

from collections.abc import Callable
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from scorelab.prose import counted
from scorelab.psychometrics.sampling import ALPHA
from scorelab.reporting import Block, Column, Finding, Result, Table, Urgency, figure, say, skipped
from scorelab.reporting.results import Illustration
from scorelab.subscores.sample.data_sets import POOL
from scorelab.subscores.sample.pool import DataSets
from scorelab.subscores.steps import Made, repeated, step
from scorelab.subscores.structure.clusters import Clusters, content_labels
from scorelab.subscores.tables import DATA_SET, OTHER_DATA_SET, OTHER_SUBSCORE, SUBSCORE, paper

SAME, PARTIAL = 0.75, 0.25
MIN_SHARED, SHARED_PER_FACTOR = 10, 3
SHUFFLES = 199
MATCHES = Table(
    "cluster_matches",
    "Each cluster against those of the other data sets.",
    *(DATA_SET, SUBSCORE, OTHER_DATA_SET, OTHER_SUBSCORE),
    Column("overlap", "The share of their make-up that they have in common"),
    Column("match", f"`same` from {SAME}, `partial` from {PARTIAL}, else `none`"),
)
PAIRS = Table(
    "replication",
    "Each two data sets, against chance. The pool includes the forms' own people.",
    *(DATA_SET, OTHER_DATA_SET),
    Column("matched_on", "What the clusters' make-up is counted in"),
    Column("overlap", "A cluster's overlap with its best match, on average"),
    Column("overlap_chance", "The same with the items shuffled", "By chance"),
    Column("overlap_p", "The share of shuffles that reach it", "p"),
    Column("shared_items", "The items that both hold"),
    Column("factors", "The factors that were compared on those items"),
    Column("congruence", "Tucker's, after one solution is rotated toward the other"),
    Column("congruence_chance", "The same with the items shuffled", "By chance"),
    Column("congruence_p", "The share of shuffles that reach it", "p"),
    Column("note", "Why there was no rotation"),
)


class Replication(Result):
    """`matches` compares every two clusters, and `pairs` sums up every two data sets.

    `on_forms(result)` gives any step's result for each form.
    """

    sets: DataSets
    clusters: Clusters
    counterparts: dict[str, dict[Result, Result]]
    matches: pd.DataFrame
    pairs: pd.DataFrame

    def on_forms(self, result: Made) -> dict[str, Made]:
        return {form: repeated(result, known) for form, known in self.counterparts.items()}

    def tables(self) -> dict[Table, pd.DataFrame]:
        return {MATCHES: self.matches, PAIRS: self.pairs} if self.sets.forms else {}

    def view(self) -> Block:
        if not self.sets.forms:
            return skipped("No form is analysed by itself, so there is nothing to compare.")
        columns = ["overlap", "overlap_chance", "shared_items", "congruence", "congruence_chance"]
        reading = self.sets.pool.judged(self._reading())
        return say(reading, PAIRS.show(self.pairs, columns=columns))

    def findings(self) -> list[Finding]:
        if len(self.sets.forms) < 2 or not self.clusters.confirmation.contrast.confirmed:
            return []
        return [Finding(Urgency.BACKGROUND, "Other forms", self._reading())]

    def _reading(self) -> str:
        """The pool holds the forms' people, so only the forms count as replications."""
        forms = self.pairs[self.pairs["data_set"] != POOL]
        if forms.empty:
            return "Replication cannot be judged: it takes two forms analysed one by one."
        matched = forms.dropna(subset="overlap")
        if matched.empty:
            return "The forms declare no item types and share too few items to match clusters."
        better = matched["overlap_p"] < ALPHA
        return (
            f"When forms are searched one by one, their clusters match better than chance in "
            f"{better.sum()} of {counted(len(matched), 'pair')} of forms. "
            f"A cluster shares {matched['overlap'].mean():.0%} of its mix of items with its best "
            f"match, where chance gives {matched['overlap_chance'].mean():.0%}."
        )


@step
def replicate(sets: DataSets, clusters: Clusters, seed: int = 0) -> Replication:
    """Find each form's clusters by the calls that found the pool's, and compare them all.

    Clusters are matched by their make-up in item types and sections, or failing those in shared
    items, and factors by their loadings on shared items. Chance is what the same measure gives
    in 199 shuffles of one data set's items.

    Two clusters overlap by Σ min(p, q), over their shares p and q of each kind of item. Congruence
    uses as many factors as the smaller number of clusters, and takes 10 shared items or 3 a
    factor, whichever is more.
    """
    known: dict[str, dict[Result, Result]] = {n: {sets.pool: f} for n, f in sets.forms.items()}
    found = [clusters, *(repeated(clusters, each) for each in known.values())]
    rng = np.random.default_rng([seed, 3])
    matches, pairs = [], []
    for a, b in combinations(found, 2):
        shared = a.items.intersection(b.items)
        row = {"data_set": a.data.name, "other_data_set": b.data.name, "shared_items": len(shared)}
        basis, labels = _labels(a.data.items, b.data.items, shared)
        if labels is not None:
            overlap, summary = _match(a, b, labels, rng)
            row |= {"matched_on": basis, **summary}
            for (i, j), value in np.ndenumerate(overlap):
                match = "same" if value >= SAME else "partial" if value >= PARTIAL else "none"
                matches.append([a.data.name, a.names[i], b.data.name, b.names[j], value, match])
        pairs.append(row | _congruence(a, b, shared, rng))
    frames = pd.DataFrame(matches, columns=MATCHES.names), pd.DataFrame(pairs, columns=PAIRS.names)
    return Replication(sets, clusters, known, *frames)


@step
def cluster_grid(replication: Replication, draw: Callable[[pd.DataFrame], Any]) -> Illustration:
    """The paper's Figure 3, as `draw` makes it from a square table of the clusters' overlaps."""
    if replication.matches.empty:
        return Illustration(replication, skipped("There are no clusters of two forms to compare."))
    every = {POOL: replication.clusters, **replication.on_forms(replication.clusters)}
    keys = pd.MultiIndex.from_tuples((name, c) for name, own in every.items() for c in own.names)
    overlap = replication.matches.set_index(MATCHES.names[:4])["overlap"].unstack([2, 3])
    overlap = overlap.reindex(index=keys, columns=keys)
    caption = "How alike in make-up the clusters are. Those of one data set are not compared."
    alt = "A grid of every cluster against every other, dark where they match."
    drawing = draw(overlap.fillna(overlap.T))
    shown = figure("cluster_grid", drawing, caption, alt, paper=paper("Figure 3"))
    return Illustration(replication, shown)


def _labels(a: pd.DataFrame, b: pd.DataFrame, shared: pd.Index) -> tuple[str, pd.Series | None]:
    """What the items of two data sets can be compared on."""
    both = pd.concat([a, b.drop(shared)])
    if content := content_labels(both):
        labels = both.groupby(content, dropna=False).ngroup()
        if min(labels[a.index].nunique(), labels[b.index].nunique()) > 1:
            return " and ".join(str(column.name) for column in content), labels
    return "shared items", shared.to_series() if len(shared) >= MIN_SHARED else None


def _match(
    a: Clusters, b: Clusters, labels: pd.Series, rng: np.random.Generator
) -> tuple[np.ndarray, dict[str, float]]:
    """The share of make-up that each two clusters have in common, and the mean best match."""
    kinds = pd.get_dummies(labels, dtype=np.float32)

    def make_up(clusters: Clusters, shuffles: int) -> np.ndarray:
        items = clusters.items.intersection(kinds.index)
        member = _shuffled(clusters.member[clusters.items.get_indexer(items)], shuffles, rng)
        counts = member.mT @ kinds.loc[items].to_numpy()
        return counts / np.maximum(counts.sum(axis=2, keepdims=True), 1)

    others = make_up(b, SHUFFLES)
    shares = np.stack([np.minimum(own, others).sum(axis=2) for own in make_up(a, 0)[0]], axis=1)
    best = np.hstack([shares.max(axis=1), shares.max(axis=2)]).mean(axis=1)
    return shares[0].astype(float), _against_chance("overlap", best)


def _congruence(
    a: Clusters, b: Clusters, shared: pd.Index, rng: np.random.Generator
) -> dict[str, object]:
    """Mean Tucker congruence, after rotating b's loadings on the shared items toward a's."""
    every = [(*clusters.tree.solution.fewer, clusters.tree.solution) for clusters in (a, b)]
    k = min(len(a.names), len(b.names), *map(len, every))
    needed = max(MIN_SHARED, SHARED_PER_FACTOR * k)
    if k < 2:
        return {"note": "one of the two has a single cluster"}
    if len(shared) < needed:
        return {"note": f"too few shared items to rotate: {needed} needed"}
    target, source = (s[k - 1].loadings.loc[shared].to_numpy() for s in every)
    sources = _shuffled(source, SHUFFLES, rng)
    rotated = sources @ (np.linalg.pinv(sources) @ target)  # oblique Procrustes
    lengths = np.linalg.norm(rotated, axis=1) * np.linalg.norm(target, axis=0)
    congruence = ((rotated * target).sum(axis=1) / lengths).mean(axis=1)
    return {"factors": k, **_against_chance("congruence", congruence)}


def _shuffled(rows: np.ndarray, shuffles: int, rng: np.random.Generator) -> np.ndarray:
    """The rows as they are, and then in so many random orders."""
    return np.array([rows, *(rng.permutation(rows) for _ in range(shuffles))])


def _against_chance(name: str, values: np.ndarray) -> dict[str, float]:
    p = np.mean(values >= values[0] - 1e-6)
    return {name: values[0], f"{name}_chance": values[1:].mean(), f"{name}_p": p}
