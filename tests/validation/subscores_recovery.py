"""How well are clusters recovered from a pool with planned missingness, at default settings?

python tests/validation/subscores_recovery.py [--studies 12] [--jobs 2]

30,000 people each take 30% of the items. The clusters' traits correlate .7, and their number
runs through 3 to 8 with the seed.
"""

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score

from scorelab import subscores
from scorelab.subscores.simulation import correlated_traits, deal_forms, simulate

DESIGNS = {
    "10 items a cluster, 60 forms": {"forms": 60},
    "100 items, 20 forms": {"forms": 20, "items": 100},
    "60 items, 60 forms, traits correlated .3": {"forms": 60, "items": 60, "correlation": 0.3},
    "10 items a cluster, own patterns": {"forms": None},
}
CONDITIONS = {
    f"slope 0.9: {name}": {"slope": 0.9, **design} for name, design in DESIGNS.items()
} | {
    f"slope {slope}: 10 items a cluster, 60 forms": {"slope": slope, "forms": 60}
    for slope in (1.3, 0.7, 0.5)
}


def study(seed, slope, forms, items=None, correlation=0.7):
    rng = np.random.default_rng(seed)
    count = 3 + seed % 6
    sizes = [len(part) for part in np.array_split(range(items or 10 * count), count)]
    test = simulate(correlated_traits(30_000, count, correlation, rng), sizes, rng, slope=slope)
    data = subscores.usable_items(subscores.data_set(deal_forms(test.scores, 0.3, rng, forms)))
    parallel = subscores.parallel_analysis(data)
    folds = subscores.fold_sums(data)
    confirmation = subscores.confirm(folds)
    correlations = subscores.correlation_matrix(data)
    tree = subscores.grow_tree(subscores.factor_analysis(correlations, parallel, confirmation))
    clusters = subscores.find_clusters(tree, folds, confirmation)
    truth = test.items["cluster"][data.items.index]
    return {
        "index": adjusted_rand_score(clusters.codes, truth),
        "right number": len(clusters.names) == count,
        "items analysed": len(data.items) / sum(sizes),
        "tree": adjusted_rand_score(tree.codes, truth),
    }


def summarise(runs):
    index = pd.Series({"median index": runs["index"].median(), "lowest": runs["index"].min()})
    shares = runs[["right number", "items analysed"]].mean()
    return pd.concat([index, shares, runs[["tree"]].median()])


if __name__ == "__main__":
    from subscores_conditions import tabulate

    tabulate(__doc__, study, CONDITIONS, 12, summarise)
