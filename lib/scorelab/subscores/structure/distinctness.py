"""Do the items of each part go together among people of equal ability, and is that a skill?"""

from enum import StrEnum
from typing import Any

import numpy as np
import pandas as pd

from scorelab.subscores.sample.data_sets import DataSet
from scorelab.subscores.structure import artefacts as causes
from scorelab.subscores.structure.clusters import CLUSTER, Partition, declared_partitions
from scorelab.subscores.structure.confirmation import Confirmation, confirm, part_contrasts
from scorelab.subscores.structure.folds import Folds, jaccard, membership
from scorelab.subscores.structure.stability import STABLE, Stability

ALIKE = 0.7  # the agreement at which two sets of items are taken to be one
SHORT_RUN = 9  # so many adjacent items, or fewer, may be one passage
SMALLEST_BLOCK = 5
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
    contrasts = part_contrasts(folds, partition.codes, confirmation)
    # What the test's own blueprint names is not in doubt merely for standing together.
    doubted = found & ~_declared(data, partition.member) & (count > 1)
    blocks = _blocks(data) if doubted.any() else np.full(len(data.items), -1)
    practical = [contrast.practical for contrast in contrasts]
    named = causes.artefacts(folds, partition.codes, practical, blocks, ~doubted)["artefact"]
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
