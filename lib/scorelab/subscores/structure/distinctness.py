"""Is each part of a partition a skill of its own, and if not, why not?"""

import numpy as np
import pandas as pd

from scorelab.subscores.sample.data_sets import DataSet
from scorelab.subscores.structure import artefacts as causes
from scorelab.subscores.structure.clusters import CLUSTER, Partition, declared_partitions, detect
from scorelab.subscores.structure.confirmation import (
    Confirmation,
    Contrast,
    Structure,
    confirm,
    part_contrasts,
)
from scorelab.subscores.structure.folds import Folds, jaccard, membership

ALIKE = 0.7  # the agreement at which two sets of items are taken to be one
SHORT_RUN = 9  # so many adjacent items, or fewer, may be one passage
SMALLEST_BLOCK = 5
REASONS = {
    causes.TIME: "A time limit: its contrast comes from items ever later in the test.",
    causes.PASSAGES: "Possibly passages: its contrast comes from adjacent items.",
    causes.PAIR: "Its contrast comes from one pair of items, such as a copy or a give-away.",
    causes.DIFFICULTY: "Its contrast comes from items that are alike only in difficulty.",
    causes.BOOKLETS: "Possibly a position effect: it follows the forms' blocks of items.",
}
UNCONFIRMED = {
    Structure.WEAK: "These parts differ too little to matter for one person.",
    Structure.NONE: "These parts measure the same skill.",
    Structure.FEW_PEOPLE: "Too few people to tell whether these parts differ.",
    Structure.FEW_CLUSTERS: "Too few sampling clusters to tell whether these parts differ.",
    Structure.FEW_ITEMS: "Too few separate items or passages to tell whether these parts differ.",
}
ONE_RUN = "Possibly one passage: a short run of adjacent items, and no passages are declared."


def distinctness(
    folds: Folds, partition: Partition, confirmation: Confirmation | None = None
) -> pd.DataFrame:
    """A row for each part, which says whether it is a `skill`, and else gives the `reason`.

    A skill belongs to a confirmed split, is `distinct` from the rest of the test by its own
    contrast, and is no `artefact`. `real` asks the same, but of any size beyond noise. A part is
    `undecided` if only a larger sample could tell.
    """
    data, found = folds.data, partition.source == CLUSTER
    confirmation = (confirmation or confirm(folds)) if found else None
    split = detect(folds, partition, confirmation)
    contrasts = part_contrasts(folds, partition.codes, confirmation)
    practical = [contrast.practical for contrast in contrasts]
    contrasts = contrasts[:-1] if len(partition.names) > 1 else [Contrast(np.nan, np.nan)]
    # What the test's own blueprint names is not in doubt merely for standing together.
    doubted = found & ~_declared(data, partition.member) & (len(contrasts) > 1)
    blocks = _blocks(data) if doubted.any() else np.full(len(data.items), -1)
    table = causes.artefacts(folds, partition.codes, practical, blocks).iloc[:-1]
    rows = []
    for code, (contrast, artefact) in enumerate(zip(contrasts, table["artefact"], strict=True)):
        members, reason = partition.codes == code, REASONS.get(artefact, "")
        if doubted[code] and not artefact and _whole_blocks(blocks, members):
            artefact, reason = causes.BOOKLETS, REASONS[causes.BOOKLETS]
        if doubted[code] and not artefact and _short_run(data, members):
            artefact, reason = causes.PASSAGES, ONE_RUN
        if not split.confirmed:
            reason = UNCONFIRMED.get(
                split.outcome, f"These parts are {split.verdict}, not by skills."
            )
            artefact = artefact if split.real else split.artefact
        elif not artefact and contrast.undecided:
            reason = "Too few people to tell whether it stands apart from the rest of the test."
        elif not artefact and not contrast.confirmed:
            reason = "It does not stand apart from the rest of the test."
        deciding = contrast if split.confirmed else split
        rows.append(
            {
                "cluster": partition.names[code],
                "skill": not reason,
                "real": split.real and contrast.real and not artefact,
                "undecided": deciding.undecided and not artefact,
                "reason": reason,
                "artefact": artefact,
                "points": int(data.top[members].sum()),
                "contrast": contrast.value,
                "contrast_se": contrast.se,
                "contrast_adjusted": table["contrast_adjusted"].iloc[code],
                "contrast_verdict": contrast.verdict,
                "distinct": contrast.confirmed,
                "distinct_borderline": contrast.borderline,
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
