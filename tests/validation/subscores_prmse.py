"""Estimated PRMSE against the true value, which a simulation knows.

python tests/validation/subscores_prmse.py [--studies 200] [--jobs 2]

The true value is the squared correlation of a score with the true subscore, among 40,000 people;
the estimate comes from 2,000 of them (8,000 in the pool, who each take half of the items).
"""

import numpy as np

from scorelab import subscores
from scorelab.subscores.simulation import correlated_traits, deal_forms, simulate

CONDITIONS = {
    "3 clusters of 10, correlated .8": {},
    "3 clusters of 20, correlated .6": {"size": 20, "correlation": 0.6},
    "3 clusters of 20, in passages of 5": {"size": 20, "passages": [5] * 12},
    "3 clusters of 20, a pool of 40 forms": {"size": 20, "share": 0.5, "people": 8000},
}


def study(seed, size=10, correlation=0.8, share=1, people=2000, **options):
    rng = np.random.default_rng(seed)
    test = simulate(correlated_traits(40_000, 3, correlation, rng), [size] * 3, rng, **options)
    scores = (
        test.scores[:people] if share == 1 else deal_forms(test.scores[:people], share, rng, 40)
    )
    data = subscores.data_set(scores, test.items.assign(section=test.items["cluster"]))
    (partition,) = subscores.declared_partitions(data.items)
    folds = subscores.fold_sums(data, subscores.one_trait(data))
    value = subscores.added_value(subscores.score_moments(data, folds, partition)).iloc[0]
    everyone, inside, truth = test.scores.to_numpy(), partition.codes == 0, []
    for form in scores.notna().drop_duplicates().to_numpy():
        observed = everyone @ np.column_stack([form & inside, form]).astype(np.float32)
        truth.append(np.corrcoef(test.true_subscores[:, 0], observed.T)[0, 1:] ** 2)
    own, total = np.mean(truth, axis=0)
    return {
        "true, subscore": own,
        "bias": value["prmse_subscore"] - own,
        "true, total": total,
        "bias ": value["prmse_total"] - total,
        "interval holds the gain": value["gain_low"] <= own - total <= value["gain_high"],
        "interval wholly above it": value["gain_low"] > own - total,
    }


if __name__ == "__main__":
    from subscores_conditions import tabulate

    tabulate(__doc__, study, CONDITIONS, 200)
