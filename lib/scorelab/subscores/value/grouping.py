"""Which groups are shown, and which of those are tested."""

import numpy as np
import pandas as pd

from scorelab.psychometrics.inference import ALPHA, critical_t
from scorelab.psychometrics.sampling import FEWEST_CLUSTERS, Sampling
from scorelab.psychometrics.skills.groups import GroupMeans

MAX_GROUPS = 30


def group_codes(groups: pd.Series, shown: np.ndarray) -> tuple[pd.Index, np.ndarray]:
    """The groups that are shown, and subscores by people: each one's place among them, or −1."""
    codes = np.where(shown.T, groups.cat.codes.to_numpy(), -1)
    used = np.bincount(codes.ravel() + 1, minlength=len(groups.cat.categories) + 1)[1:] > 0
    return groups.cat.categories[used], np.append(used.cumsum() - 1, -1).astype(np.int32)[codes]


def testable(means: GroupMeans, sampling: Sampling) -> np.ndarray:
    """The 30 largest groups, among those that lie in enough clusters."""
    enough = (means.units >= FEWEST_CLUSTERS - 1e-9) | (sampling.units == sampling.n)
    size = means.n.max(axis=0) * enough
    return enough & (np.argsort(np.argsort(-size, kind="stable")) < MAX_GROUPS)


def means_table(
    means: GroupMeans, labels: pd.Index, names: list[str], **more: np.ndarray
) -> pd.DataFrame:
    """Each group's n, mean, se and 95% interval on each subscore, and `more` (subscores by groups).

    A group that lies in one cluster has no standard error.
    """
    se = np.where(means.units < 1.5, np.nan, means.se)
    margin = critical_t(ALPHA / 2, np.maximum(np.minimum(means.units, means.n) - 1, 1)) * se
    columns = {"n": means.n, "mean": means.means, "se": se}
    columns |= {"low": means.means - margin, "high": means.means + margin, **more}
    keys = {"group": labels.astype(str).repeat(len(names)), "cluster": names * len(labels)}
    table = pd.DataFrame(keys | {name: values.T.ravel() for name, values in columns.items()})
    return table[means.n.T.ravel() > 0]
