"""The parts that a test is split into: declared, or found in the data and named."""

from dataclasses import field
from functools import cached_property, partial

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import leaves_list

from scorelab.prose import listed
from scorelab.reporting import Block, Column, Finding, Result, Table, Urgency, figure, say, table
from scorelab.subscores import tables
from scorelab.subscores.sample.data_sets import DataSet
from scorelab.subscores.steps import Step, step
from scorelab.subscores.structure.factors import Tree
from scorelab.subscores.structure.residuals import Folds, membership
from scorelab.subscores.structure.search import Confirmation, consolidate, search
from scorelab.subscores.tables import CLUSTER, DATA_SET, ITEM, ITEMS, SECTION, SUBSCORE, TYPE, paper

SET_ASIDE, WHOLE_TEST = "set aside", "whole test"
MOST_DECLARED = 40
NEARLY_ALL = 0.9  # of a cluster's items; a name that describes fewer begins with "mostly"
AGREED = 0.8  # the share of a type's searched items that one cluster must hold to be given it all
MEMBERS = Table(
    "clusters",
    "Each item's cluster.",
    *(DATA_SET, ITEM),
    Column("cluster", f"Its final cluster, or `{SET_ASIDE}`; it then counts only in the total"),
    *(Column(name, "As in the items table") for name in (SECTION, TYPE, "passage")),
    Column("tree_cluster", "Its cluster by the plain cut of the tree"),
    Column("stability", "The share of bootstrap samples in which it joins its cluster"),
)
CONTENT = Table(
    "cluster_content",
    "What each cluster holds of the items that were searched.",
    *(DATA_SET, SUBSCORE, ITEMS),
    Column("content", "Their sections and types, or else their names"),
)
RECOVERY = Table(
    "recovery",
    "How much of the simulated structure was recovered. An agreement of 1 is perfect.",
    DATA_SET,
    Column("true_clusters", "The simulated skills"),
    Column("tree_clusters", "The clusters in the plain cut of the tree"),
    Column("tree_agreement", "Their adjusted Rand index with the skills"),
    Column("final_clusters", "The clusters in use"),
    Column("final_agreement", "Their adjusted Rand index with the skills"),
)


class Partition(Result):
    """Candidate subscores: `codes` gives each item's place in `names`, or −1 if it has none.

    `source` is "cluster" if they were found in the data, else "section" or "type". An item that
    counts toward several sections has no place either, but is in each as a `member`.
    """

    source: str
    items: pd.Index
    codes: np.ndarray
    names: tuple[str, ...]
    overlapping: np.ndarray | None = field(default=None, kw_only=True)

    @property
    def member(self) -> np.ndarray:
        """Items by parts, 1 where the item counts."""
        member = self.overlapping
        return membership(self.codes, len(self.names)) if member is None else member

    @property
    def labels(self) -> pd.Series:
        labels = np.array([*self.names, SET_ASIDE])[self.codes]
        return pd.Series(labels, self.items.rename("item"), name="cluster")

    def view(self) -> Block:
        return table(self.labels.value_counts().to_frame("items"), "The items in each part.")


class Clusters(Partition, Step):
    """The clusters found in `data`. `labels` gives each item's, and `names` lists them."""

    data: DataSet
    tree: Tree
    confirmation: Confirmation

    @cached_property
    def splits(self) -> dict[str, Partition]:
        """These clusters, and the test's own sections and item types, by source."""
        return {split.source: split for split in [self, *declared_partitions(self.data.items)]}

    def content(self) -> pd.DataFrame:
        """How many items each cluster holds, and of what kind."""
        rows, kinds = [], content_labels(self.data.items)
        for name in [*self.names, SET_ASIDE]:
            if (inside := self.labels == name).any():
                counts = [kind[inside].fillna("not declared").value_counts() for kind in kinds]
                held = ["; ".join(f"{label} ({n})" for label, n in own.items()) for own in counts]
                content = ". ".join(held) or "; ".join(map(str, self.items[inside]))
                rows.append((name, inside.sum(), content))
        return pd.DataFrame(rows, columns=CONTENT.names[1:])

    def recovery(self) -> pd.DataFrame:
        """Adjusted Rand indices against the stand-in's true skills."""
        from sklearn.metrics import adjusted_rand_score

        from scorelab.examples.subscore_stand_in import true_skills

        truth = true_skills(self.data.items)
        row = [truth.nunique()]
        for codes in self.tree.codes, self.codes:
            row += [codes.max() + 1, adjusted_rand_score(codes, truth)]
        return pd.DataFrame([row], columns=RECOVERY.names[1:])

    def tables(self) -> dict[Table, pd.DataFrame]:
        cut = pd.Series(self.tree.codes + 1, self.items, "Int64").where(self.tree.kept)
        items = self.labels.to_frame().join(self.data.items[[SECTION, TYPE, "passage"]])
        made = {MEMBERS: items.assign(tree_cluster=cut).reset_index(), CONTENT: self.content()}
        return made | {RECOVERY: self.recovery()} if tables.on_stand_in(self) else made

    def findings(self) -> list[Finding]:
        """With nothing declared, a cluster has only a number, so the report lists its items."""
        if len(self.splits) > 1 or not self.confirmation.contrast.confirmed:
            return []
        text = (
            f"The items table names no sections, and a search of the answers finds "
            f"{len(self.names)} clusters of items that go together."
        )
        evidence = CONTENT.show(self.content())
        return [Finding(Urgency.CLEAR, "The clusters' items", text, (evidence,))]

    def view(self) -> Block:
        from scorelab.subscores.figures import dendrogram

        tree, count = self.tree, len(self.names)
        if count == 1:
            return say("The items make one cluster: the whole test.")
        said = [f"The items form {count} clusters."]
        if not self.confirmation.contrast.confirmed:
            said = [f"A tree can always be cut. These {count} clusters are not confirmed."]
        if (pd.factorize(self.codes)[0] != pd.factorize(tree.codes)[0]).any():
            said += ["The search has corrected the tree's cut."]
        if single := list(np.array(self.names)[self.member.sum(axis=0) < 2]):
            said += [f"A cluster of one item is listed but has no reliability: {listed(single)}."]
        leaves = pd.Series(self.codes, self.items)[tree.kept]
        drawn = figure(
            f"dendrogram_{self.data.name}",
            partial(dendrogram, tree.merges, tree.codes.max() + 1, leaves, self.names),
            "The tree of items. The dotted line is the cut, and colours are the final clusters.",
            f"A dendrogram of {len(leaves)} items, in {count} coloured clusters.",
            paper=paper("Figure 2"),
        )
        content = CONTENT.show(self.content(), paper=paper("Table 8"))
        recovered = RECOVERY.show(self.recovery()) if tables.on_stand_in(self) else None
        return say(" ".join(said), drawn, content, tables.published(self, 8), recovered)


@step
def find_clusters(
    tree: Tree, folds: Folds, confirmation: Confirmation, clusters: int | None = None
) -> Clusters:
    """The tree's clusters, corrected by the conditional correlations if a structure is confirmed.

    Average linkage never undoes an early mistake, and its angles rest partly on imputed
    correlations and on passages. The search starts from the tree's cut, among others, and keeps
    the partition that fits the observed pairs best. An item that runs against its own cluster is
    set aside. `clusters` fixes their number.

    >>> from scorelab import subscores
    >>> folds = subscores.fold_sums(subscores.simulation.example())
    >>> tree = subscores.grow_tree(subscores.factor(subscores.correlate(folds.data), 2))
    >>> find_clusters(tree, folds, subscores.confirm(folds)).labels.value_counts().tolist()
    [8, 8]
    """
    codes, kept = tree.codes.copy(), tree.kept
    if confirmation.contrast.confirmed and codes.max() > 0:
        codes = search(folds, None, clusters and int(codes.max()) + 1, codes)
        codes = codes if clusters else consolidate(folds, codes)
    place = np.argsort(leaves_list(tree.merges))
    order = np.argsort([np.median(place[codes[kept] == c]) for c in range(codes.max() + 1)])
    codes[kept] = np.argsort(order)[codes[kept]]
    leaning = np.bincount(codes[kept], folds.direction[kept])[codes]
    codes[np.where(leaning < 0, -1, 1) != folds.direction] = -1
    items, reported = folds.data.items, on_whole_forms(folds.data, codes)
    names = [cluster_name(c + 1, folds.data.whole.items, reported == c) for c in range(len(order))]
    if len(names) == 1:
        names, codes[:] = [WHOLE_TEST], 0
    return Clusters(CLUSTER, items.index, codes, tuple(names), folds.data, tree, confirmation)


def declared_parts(items: pd.DataFrame, source: str) -> pd.DataFrame:
    """Items by sections, or by item types: true where the item counts toward that part."""
    labels = items[source]
    if source == SECTION and "also" in items:
        labels = pd.concat([labels, items["also"].explode()])
    labels = labels.dropna().map(str)
    codes, names = pd.factorize(labels)
    member = np.zeros((len(items), len(names)), dtype=bool)
    member[items.index.get_indexer(labels.index), codes] = True
    return pd.DataFrame(member, items.index, list(names))


def declared_partitions(items: pd.DataFrame) -> list[Partition]:
    """The test's own sections and item types, where there are 2 to 40 and they differ."""
    found: list[Partition] = []
    for source in (SECTION, TYPE):
        parts = declared_parts(items, source)
        member, names = parts.to_numpy(np.float32), tuple(parts)
        repeats = any(np.array_equal(member, other.member) for other in found)
        if 1 < len(names) <= MOST_DECLARED and not repeats:
            codes = np.where(member.sum(axis=1) == 1, member.argmax(axis=1), -1)
            found.append(Partition(source, items.index, codes, names, overlapping=member))
    return found


def content_labels(items: pd.DataFrame) -> list[pd.Series]:
    """What is declared about the items' content and tells some apart: sections, then types."""
    return [items[column] for column in (SECTION, TYPE) if items[column].nunique() > 1]


def cluster_name(number: int, items: pd.DataFrame, inside: np.ndarray) -> str:
    """Name a cluster after the one or two sections or types that are most particular to it.

    They must cover most of its items, or it is called mixed.

    >>> items = pd.DataFrame({"section": ["Reading"] * 3 + ["Listening"] * 3, "type": None})
    >>> cluster_name(1, items, np.arange(6) < 4)
    'C1 mostly Reading'
    """
    content, best, name = content_labels(items), 0.0, "mixed"
    for labels in content:
        counts = labels[inside].value_counts()
        for leading in (counts.iloc[:1], counts.iloc[:2]):
            share = leading.sum() / inside.sum()
            overlap = leading.sum() / (labels.isin(leading.index) | inside).sum()
            if share > 0.5 and overlap > best + 0.1 and len(leading) < labels.nunique():
                best, name = overlap, " / ".join(map(str, leading.index))
                name = name if share >= NEARLY_ALL else f"mostly {name}"
    return f"C{number} {name}" if content else f"C{number}"


def on_whole_forms(data: DataSet, codes: np.ndarray) -> np.ndarray:
    """`codes` for all the items of `data.whole`. A new item joins the skill that it is closest to.

    Items of one section and type are placed together, unless the search split their like. Failing
    that, those of one passage are.
    """
    items = data.whole.items
    known = pd.Series(codes, data.items.index).reindex(items.index)
    if not (new := known.isna().to_numpy()).any() or codes.max() < 1:
        return known.fillna(0).to_numpy(int)
    placed = known.where(known >= 0)
    kind = items.groupby(["section", "type"], dropna=False).ngroup()
    agreed = placed.groupby(kind).agg(lambda own: own.value_counts(normalize=True).max())
    together = ~(kind.map(agreed) < AGREED) & (kind.nunique() > 1)
    passage = pd.factorize(items["passage"])[0]
    alone = np.where(passage >= 0, passage, len(items) + np.arange(len(items)))
    unit = np.where(together, -1 - kind, alone)

    # Mean correlations with each cluster's items, over the root of those items' own mean.
    pairs, member = data.whole.pairs, membership(known.fillna(-1).to_numpy(int))
    sums, weights = (pairs.matrix(pairs.weight * r) @ member for r in (pairs.correlation[0], 1))
    own = np.maximum((member * sums).sum(axis=0) / ((member * weights).sum(axis=0) + 1e-9), 0.01)
    sums, weights = (pd.DataFrame(v * new[:, None]).groupby(unit) for v in (sums, weights))
    closeness = sums.transform("sum") / (weights.transform("sum") + 1) / np.sqrt(own)
    nearest = closeness.to_numpy().argmax(axis=1)
    usual = kind.map(placed.dropna().groupby(kind).agg(lambda own: own.mode()[0])).where(together)
    return known.fillna(usual).fillna(pd.Series(nearest, items.index)).to_numpy(int)
