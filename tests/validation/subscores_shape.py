"""The size and power of the test of profile shape, beside the usual test of parallel profiles.

python tests/validation/subscores_shape.py [--studies 200] [--jobs 2] [--only WORD]

Eight clusters have the lengths of the paper's Table 9, with slopes that give about its
reliabilities. The "ordinary" conditions have three sections of 20 items instead, 0.7 SD apart in
difficulty; with passages, one section has four of 5 items, one has two of 10, and one has none.
Three groups stand 0, 0.5 and 1 SD apart.
"""

import numpy as np
import pandas as pd

from scorelab import data, subscores
from scorelab.subscores.simulation import deal_forms, simulate

TABLE_9 = data.published("subscores_table9")
SLOPES = [3.04, 10.4, 1.02, 0.94, 1.45, 1.39, 1.76, 0.62]
SPREADS = [0.15, 0.15, 0.6, 0.6, 0.6, 0.6, 0.6, 0.6]
UNEQUAL = np.array([0, 0, -1.5, 1.5, 1, -1, -1, 1.5])
TABLE_9_TEST = {"sizes": TABLE_9["items"], "slope": SLOPES, "difficulty_sd": SPREADS}
ORDINARY = {"sizes": [20] * 3, "difficulty": [-0.7, 0.7, 0], "difficulty_sd": 1}
GUESSING, PASSAGES = {"guessing": 0.25}, {"passages": [5] * 4 + [10] * 2}

CONDITIONS = {
    **{
        f"ordinary, {name}, slope {slope}, {size:,} a group": (
            ORDINARY | options | {"size": size, "slope": slope}
        )
        for name, options, slope in [
            ("guessing", GUESSING, 1.3),
            ("passages", PASSAGES, 1.3),
            ("both", GUESSING | PASSAGES, 1.3),
            ("both", GUESSING | PASSAGES, 1.0),
        ]
        for size in (1000, 5000)
    },
    "one trait, 80 a group": {"size": 80},
    "one trait, 1,000 a group": {"size": 1000},
    "one trait, 1,000 a group, unequal difficulty": {"size": 1000, "difficulty": UNEQUAL},
    "one trait, 5,000 a group, unequal difficulty": {"size": 5000, "difficulty": UNEQUAL},
    "one trait, 5,000 a group, unequal difficulty, unequal SDs": {
        "size": 5000,
        "difficulty": UNEQUAL,
        "sds": (1.2, 1, 0.7),
    },
    "one trait, 1,000 a group, unequal difficulty, guessing": {
        "size": 1000,
        "difficulty": UNEQUAL,
        "guessing": 0.2,
    },
    "one trait, 2,000 a group, groups mostly on different forms": {
        "size": 2000,
        "difficulty": UNEQUAL,
        "share": 0.5,
    },
    **{
        f"0.3 SD bend in {name}, {size:,} a group": {"size": size, "bent": bent}
        for name, bent in [("16 items of reliability .79", 2), ("6 items of reliability .57", 3)]
        for size in (80, 250, 1000)
    },
}


def study(seed, size, sds=(1, 1, 1), bent=None, share=1, **options):
    rng = np.random.default_rng(seed)
    group = np.repeat([0, 1, 2], size)
    ability = rng.normal((group - 1) / 2, np.array(sds)[group])
    options = TABLE_9_TEST | options
    abilities = np.tile(ability[:, None], len(options["sizes"]))
    if bent is not None:
        abilities[group == 1, bent] += 0.3
    test = simulate(abilities, rng=rng, **options)
    scores = test.scores
    if share < 1:
        series = np.where(rng.random(len(group)) < 0.7, group, rng.integers(3, size=len(group)))
        parts = [deal_forms(part, share, rng, 3) for _, part in scores.groupby(series)]
        scores = pd.concat(parts).sort_index()
    items = test.items.assign(section=test.items["cluster"])
    sample = subscores.usable_items(
        subscores.data_set(scores, items, pd.DataFrame({"group": group}))
    )
    trait, (partition,) = subscores.one_trait(sample), subscores.declared_partitions(sample.items)
    people = subscores.score_people(sample, trait, partition)
    tests = subscores.shape_test(sample, trait, partition, group)
    steps = people.values.diff(axis=1).iloc[:, 1:]
    parts = [part.to_numpy() for _, part in test.scores.T.groupby(test.items["cluster"])]
    return {
        "shape_p < .05": tests["shape_p"] < 0.05,
        "usual test": subscores.manova(steps, pd.Series(group))["manova_p"] < 0.05,
        **{f"α{k + 1}": alpha(part) for k, part in enumerate(parts)},
    }


def alpha(items):
    return (1 - items.var(axis=1).sum() / items.sum(axis=0).var()) / (1 - 1 / len(items))


if __name__ == "__main__":
    from subscores_conditions import tabulate

    tabulate(__doc__, study, CONDITIONS, 200)
