"""The cluster of each item that the search did not see, because the pool leaves it out."""

import numpy as np
import pandas as pd

from scorelab.subscores.sample.data_sets import DataSet
from scorelab.subscores.structure.folds import membership

AGREED = 0.8  # the share of a type's searched items that one cluster must hold to be given it all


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
    pooled = (
        pd.DataFrame(v * new[:, None]).groupby(unit).transform("sum") for v in (sums, weights)
    )
    nearest = (next(pooled) / (next(pooled) + 1) / np.sqrt(own)).to_numpy().argmax(axis=1)
    usual = kind.map(placed.dropna().groupby(kind).agg(lambda own: own.mode()[0])).where(together)
    return known.fillna(usual).fillna(pd.Series(nearest, items.index)).to_numpy(int)
