"""Does a study reach the same conclusions with other seeds?

python tests/validation/subscores_seeds.py STUDY.yml [--seeds 5]
"""

import argparse
from pathlib import Path

import pandas as pd

from scorelab import data, subscores


def conclusions(pool, correlations, trait, seed):
    folds = subscores.fold_sums(pool, trait, seed)
    confirmation = subscores.confirm(folds, seed=seed)
    parallel = subscores.parallel_analysis(pool, seed=seed)
    tree = subscores.grow_tree(subscores.factor_analysis(correlations, parallel, confirmation))
    clusters = subscores.find_clusters(tree, folds, confirmation)
    stability = subscores.bootstrap_stability(folds, clusters, seed=seed)
    advice = subscores.advise(folds, subscores.fit_splits(clusters), stability)
    for source, verdicts in advice.recommendations.groupby("source"):
        advised = verdicts[verdicts["recommendation"] != "do not report"]
        yield {
            "source": source,
            "seed": seed,
            "parts": len(verdicts),
            "chosen": source == advice.source,
            "recommended": "; ".join(
                f"{row.cluster}: {row.recommendation}{' (borderline)' * row.borderline}"
                for row in advised.itertuples()
            ),
        }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", type=Path)
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()
    settings = data.load_study(arguments.study)
    pool = subscores.choose_data_sets(data.read_responses(settings), settings.pool_size, 0)["pool"]
    fixed = subscores.correlation_matrix(pool, settings.correlation), subscores.one_trait(pool)
    rows = [row for seed in range(arguments.seeds) for row in conclusions(pool, *fixed, seed)]
    print(pd.DataFrame(rows).sort_values(["source", "seed"]).to_string(index=False))
