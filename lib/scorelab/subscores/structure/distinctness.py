"""Do the parts of each split stand apart, would another sample agree, and is each a skill?"""

from enum import StrEnum
from typing import Any

import numpy as np
import pandas as pd

from scorelab.prose import listed
from scorelab.psychometrics.sampling import Sampling
from scorelab.reporting import Block, Column, Finding, Table, Urgency, say, skipped
from scorelab.subscores.sample.data_sets import DataSet
from scorelab.subscores.steps import Step, step
from scorelab.subscores.structure import contrasts as causes
from scorelab.subscores.structure.clusters import MEMBERS, Clusters, Partition, declared_partitions
from scorelab.subscores.structure.contrasts import Contrast, declared_contrast, part_contrasts
from scorelab.subscores.structure.residuals import Folds, jaccard, membership
from scorelab.subscores.structure.search import Confirmation, confirm, held_out_contrasts, search
from scorelab.subscores.tables import CLUSTER, DATA_SET, ITEMS, PEOPLE, SOURCE, SPLITS, SUBSCORE

RESAMPLES, STABLE = 100, 0.7
ALIKE = 0.7  # the agreement at which two sets of items are taken to be one
SHORT_RUN = 9  # so many adjacent items, or fewer, may be one passage
SMALLEST_BLOCK = 5
BORDERLINE = Column("borderline", "Whether another sample could well reverse the verdict")
STRUCTURE = Table(
    "structure",
    "Whether the parts of each split stand apart. Among people of equal overall ability, the "
    "contrast is the mean correlation of items within a part, less that between parts. It is 0 "
    "if the test measures one skill, and counts from the size that is needed.",
    *(DATA_SET, SOURCE),
    Column("parts", "How many parts the split has"),
    Column("contrast", "On the scale of correlations, which is not that of DETECT", digits=3),
    Column("se", "Its standard error", "Standard error", 3),
    Column("needed", "The least contrast that is beyond noise and of practical size", digits=3),
    Column("confirmed", "Whether it is reached, and nothing but skills explains that"),
    Column("verdict", "The same in words, with the reason"),
    BORDERLINE,
)
SUMMARY = Table(
    "summary",
    "The structure of each data set.",
    *(DATA_SET, PEOPLE, ITEMS),
    Column("parallel_dimensions", "The dimensions that parallel analysis keeps"),
    Column("dimensions", "The factors fitted"),
    Column("clusters", "The clusters found"),
    Column("structure", "`confirmed` if any split is, else `not confirmed` or `withheld`"),
    Column("confirmed_for", "The sources that are confirmed"),
    BORDERLINE,
)
STABILITY = Table(
    "cluster_stability",
    "Each cluster's bootstrap stability.",
    *(DATA_SET, SUBSCORE),
    Column("stability", "Its mean overlap with its best match in a bootstrap sample", digits=3),
)
ASKED = (
    "If a test's parts measure different things, items of one part go together even among people "
    "of equal overall ability."
)
REASONS = {
    causes.TIME: "A time limit: its items go together ever more toward the end.",
    causes.PASSAGES: "Possibly passages: what goes together is adjacent items.",
    causes.PAIR: "What goes together is one pair of items, such as a copy or a give-away.",
    causes.DIFFICULTY: "Its items are alike only in difficulty.",
    causes.BOOKLETS: "Possibly a position effect: it follows the forms' blocks of items.",
}


class Answer(StrEnum):
    YES, NO, OPEN = "yes", "no", "cannot tell"


# What is taken of a part that has no items to look at, or none in the pool.
UNSEEN: dict[str, Any] = {
    **{"distinct": Answer.OPEN, "reason": "", "artefact": ""},
    **dict.fromkeys(["contrast", "contrast_se", "stability"], np.nan),
    **dict.fromkeys(["real", "close", "possibly_one_passage", "possibly_position"], False),
}


class Contrasts(Step):
    """The contrast of each split, `by_source`: "cluster", and any of "section" and "type"."""

    clusters: Clusters
    by_source: dict[str, Contrast]

    def to_frame(self) -> pd.DataFrame:
        splits = self.clusters.splits
        rows = [
            (s, len(splits[s].names), c.value, c.se, c.needed, c.confirmed, c.verdict, c.borderline)
            for s, c in self.by_source.items()
        ]
        frame = pd.DataFrame(rows, columns=STRUCTURE.names[1:])
        if why := self.clusters.data.withheld:
            return frame.assign(confirmed=False, verdict=f"withheld ({why})", borderline=False)
        return frame

    def tables(self) -> dict[Table, pd.DataFrame]:
        data, solution, splits = self.clusters.data, self.clusters.tree.solution, self.to_frame()
        confirmed = splits[splits["confirmed"]]
        verdict = "confirmed" if len(confirmed) else "not confirmed"
        close = confirmed["borderline"].all() if len(confirmed) else splits["borderline"].any()
        dimensions = solution.suggested, solution.dimensions
        found = "withheld" if data.withheld else verdict, ", ".join(confirmed["source"]), close
        row = data.n, len(data.items), *dimensions, len(self.clusters.names), *found
        return {STRUCTURE: splits, SUMMARY: pd.DataFrame([row], columns=SUMMARY.names[1:])}

    def view(self) -> Block:
        (finding,) = self.findings()
        return say(self.clusters.data.judged(str(finding.text)), *finding.evidence)

    def findings(self) -> list[Finding]:
        columns = ["parts", "contrast", "se", "needed", "verdict"]
        data, caption = self.clusters.data, STRUCTURE.about
        if len(data.items) < len(data.whole.items):
            caption += f" It rests on {len(data.items)} of the {len(data.whole.items)} items."
        evidence = STRUCTURE.show(self.to_frame(), caption, columns=columns)
        alike: dict[str, list[str]] = {}
        for source, contrast in sorted(self.by_source.items(), key=lambda c: not c[1].confirmed):
            verdict = contrast.verdict + (", but borderline" if contrast.borderline else "")
            alike.setdefault(verdict, []).append(f"the {SPLITS[source]}")
        said = (f"The verdict on {listed(parts)}: {verdict}." for verdict, parts in alike.items())
        return [Finding(Urgency.CLEAR, "Distinct parts", " ".join([ASKED, *said]), (evidence,))]


@step
def contrast_splits(folds: Folds, clusters: Clusters) -> Contrasts:
    """The contrast of the clusters found, and of the test's own sections and item types."""
    declared = (split for split in clusters.splits.values() if split is not clusters)
    parts = {split.source: declared_contrast(folds, split.codes) for split in declared}
    return Contrasts(clusters, {CLUSTER: clusters.confirmation.contrast, **parts})


class Stability(Step):
    """`clusters` is each cluster's mean Jaccard overlap with its best match in a resample.

    `items` is the share of resamples in which each item joined its own cluster.
    """

    clusters: pd.Series
    items: pd.Series

    def tables(self) -> dict[Table, pd.DataFrame]:
        return {STABILITY: self.clusters.reset_index(), MEMBERS: self.items.reset_index()}

    def view(self) -> Block:
        if len(self.clusters) == 1:
            return skipped("With one cluster there is nothing to resample.")
        unstable = self.clusters < STABLE
        return say(
            f"Under the bar of {STABLE}: {listed(self.clusters.index[unstable]) or 'no cluster'}.",
            STABILITY.show(self.clusters.reset_index(), mark=unstable),
        )


@step
def bootstrap_stability(
    folds: Folds, partition: Partition, clusters: int | None = None, seed: int = 0
) -> Stability:
    """Repeat the search in 100 bootstrap samples, for about as many clusters, or for `clusters`.

    A cluster that a resample only subdivides has not lost any item, so its parts count together.
    """
    member, k = partition.member, len(partition.names)
    overlaps, joined = np.ones(k), member.astype(float)
    if k > 1:
        overlaps, joined = np.zeros(k), np.zeros(member.shape)
        multipliers = Sampling(len(folds)).multipliers(RESAMPLES, seed).T.astype(float)
        for codes in search(folds, multipliers, clusters and k, partition.codes, near=True):
            found = membership(codes)
            matched = found @ membership((member.T @ found).argmax(axis=0), k)
            overlaps += np.maximum(np.diag(jaccard(member, matched)), jaccard(member, found).max(1))
            joined += matched
        overlaps, joined = overlaps / RESAMPLES, joined / RESAMPLES
    own = np.where(partition.codes < 0, np.nan, (joined * member).sum(axis=1))
    return Stability(
        pd.Series(overlaps, pd.Index(partition.names, name="cluster"), name="stability"),
        pd.Series(own, partition.items.rename("item"), name="stability"),
    )


def distinctness(
    folds: Folds,
    partition: Partition,
    confirmation: Confirmation | None = None,
    stability: Stability | None = None,
) -> pd.DataFrame:
    """A row for each part, which says whether it is `distinct`, and else gives the `reason`.

    A distinct part has a contrast with the rest of the test that is beyond noise, of practical
    size, and no `artefact`. `real` asks the same of any size. A cluster that was found in the data
    must also belong to a confirmed split, and be stable.
    """
    data, found, count = folds.data, partition.source == CLUSTER, len(partition.names)
    confirmation = (confirmation or confirm(folds)) if found else None
    if of := confirmation:
        contrasts = held_out_contrasts(folds, of.partitions, of.held_out, partition.codes)
    else:
        contrasts = part_contrasts(folds, partition.codes)
    # What the test's own blueprint names is not in doubt merely for standing together.
    doubted = found & ~_declared(data, partition.member) & (count > 1)
    blocks = _blocks(data) if doubted.any() else np.full(len(data.items), -1)
    practical = [contrast.practical for contrast in contrasts]
    named = causes.artefacts(folds, partition.codes, practical, blocks, ~doubted)
    stable = stability.clusters.to_numpy() if found and stability else np.full(count, np.nan)
    rows = []
    for code, (contrast, artefact) in enumerate(zip(contrasts[:-1], named, strict=False)):
        members, deciding = partition.codes == code, contrast
        artefact = artefact if contrast.real or contrast.undecided else ""
        if doubted[code] and not artefact and _whole_blocks(blocks, members):
            artefact = causes.BOOKLETS
        if doubted[code] and not artefact and _short_run(data, members):
            artefact = causes.PASSAGES
        if confirmation and not confirmation.contrast.confirmed:
            deciding = confirmation.contrast
            artefact = artefact if deciding.real else deciding.artefact
        distinct, reason = Answer.NO, "Its items do not stand apart from the rest of the test."
        if artefact:
            reason = REASONS[artefact]
        elif count == 1 and not deciding.undecided:
            reason = "The search finds no clusters, so this is the whole test."
        elif deciding.undecided or np.isnan(deciding.value):
            distinct, reason = Answer.OPEN, "These data cannot show whether its items stand apart."
        elif deciding.confirmed and stable[code] < STABLE:
            reason = f"Unstable: resamples agree on {stable[code]:.0%} of its items."
        elif deciding.confirmed:
            distinct, reason = Answer.YES, ""
        elif deciding.real:
            reason = "Its items stand apart too little to matter for one person."
        rows.append(
            {
                "cluster": partition.names[code],
                "distinct": distinct,
                "real": contrast.real and not artefact,
                "close": deciding.borderline and not artefact,
                "reason": reason,
                "artefact": artefact,
                "contrast": contrast.value,
                "contrast_se": contrast.se,
                "stability": stable[code],
                "possibly_one_passage": artefact == causes.PASSAGES,
                "possibly_position": artefact in (causes.BOOKLETS, causes.TIME),
            }
        )
    return pd.DataFrame(rows)


def _declared(data: DataSet, member: np.ndarray) -> np.ndarray:
    """Which columns of `member` are much the same as one of the test's sections or item types."""
    parts = [np.zeros((len(member), 1)), *(p.member for p in declared_partitions(data.items))]
    return jaccard(member, np.hstack(parts)).max(axis=1) >= ALIKE


def _blocks(data: DataSet) -> np.ndarray:
    """Number the sets of items that (nearly) the same people took, if there are three or more.

    Such items share a place in the session, and so haste and fatigue. Other items get −1.
    """
    together = data.joint >= ALIKE * np.maximum.outer(np.diag(data.joint), np.diag(data.joint))
    blocks = pd.factorize(together.argmax(axis=1))[0]
    counted = (np.bincount(blocks) >= SMALLEST_BLOCK) & ~_declared(data, membership(blocks))
    return np.where(counted[blocks] & (blocks.max() > 1), blocks, -1)


def _whole_blocks(blocks: np.ndarray, members: np.ndarray) -> bool:
    """Does the cluster take blocks whole or leave them, where a skill would cut across them?"""
    most = np.bincount(blocks + 1, members) > np.bincount(blocks + 1) / 2
    taken = most[blocks + 1] & (blocks >= 0)
    return bool(taken.std() > 0 and np.corrcoef(taken, members)[0, 1] >= ALIKE)


def _short_run(data: DataSet, members: np.ndarray) -> bool:
    """No data can tell such a run from a passage, so the study has to say."""
    unknown = data.items["passage"].isna().all() and not data.no_passages
    return bool(unknown and np.ptp(data.items["position"].to_numpy()[members]) < SHORT_RUN)
