"""How often is a structure confirmed, when there is none and when there is one?

python tests/validation/subscores_structure.py [--studies 200] [--jobs 2] [--only WORD]
"""

import numpy as np

from scorelab import subscores
from scorelab.subscores.simulation import correlated_traits, deal_forms, simulate

CONDITIONS = {
    "one trait: logistic items": {},
    "one trait: logistic items, 20,000 people": {"people": 20_000},
    "one trait: guessing": {"guessing": 0.25},
    "one trait: guessing, 20,000 people": {"guessing": 0.25, "people": 20_000, "slope": 1.7},
    "one trait: skewed ability": {"skewed": True},
    "one trait: skewed ability, 20,000 people": {"skewed": True, "people": 20_000},
    "one trait: partial credit": {"points": 3},
    "one trait: six declared passages of 8": {"clusters": 6, "size": 8, "passages": [8] * 6},
    "one trait: declared passages of 3 to 14, 10,000 people": {
        "clusters": 5,
        "passages": [14, 10, 6, 4, 3],
        "people": 10_000,
    },
    "one trait: sparse pool": {"clusters": 6, "people": 10_000, "share": 0.3, "forms": 40},
    "one trait: sparse pool, guessing, own patterns": {
        "clusters": 4,
        "people": 10_000,
        "share": 0.3,
        "guessing": 0.25,
    },
    "one trait: four forms whose takers span 1.5 SD": {
        "clusters": 6,
        "people": 10_000,
        "share": 0.5,
        "forms": 4,
        "span": 1.5,
    },
    "one trait: 440 people": {"clusters": 6, "people": 440},
    **{
        f"{clusters} clusters at .8: slope {slope}, {people:,} people": {
            "clusters": clusters,
            "correlation": 0.8,
            "slope": slope,
            "people": people,
        }
        for slope, people in [(1.3, 2000), (0.9, 2000), (1.3, 440), (0.9, 440)]
        for clusters in (2, 3, 6)
    },
    "8 clusters at .8: slope 1.3, 2,000 people": {"clusters": 8, "correlation": 0.8},
}


def study(seed, clusters=3, size=10, people=2000, correlation=1.0, **options):
    rng = np.random.default_rng(seed)
    abilities = correlated_traits(people, clusters, correlation, rng)
    if options.pop("skewed", False):
        abilities[:] = (rng.gamma(2, size=(people, 1)) - 2) / np.sqrt(2)
    share, forms = options.pop("share", 1), options.pop("forms", None)
    if span := options.pop("span", 0):
        abilities += np.linspace(-span / 2, span / 2, forms)[np.arange(people) % forms, None]
    test = simulate(abilities, [size] * clusters, rng, **options)
    scores = test.scores if share == 1 else deal_forms(test.scores, share, rng, forms)
    data = subscores.data_set(scores, test.items)
    data = subscores.usable_items(data)
    folds = subscores.fold_sums(data, subscores.one_trait(data))
    found = subscores.confirm(folds).contrast
    codes = test.items["cluster"][data.items.index].to_numpy()
    return {
        "confirmed": found.confirmed,
        "no structure": found.verdict == "no structure",
        "too few": found.verdict == "too few people to tell",
        "weak": found.verdict == "real but weak",
        "borderline": found.borderline,
        "declared confirmed": subscores.declared_contrast(folds, codes).confirmed,
        "mean contrast": found.value,
    }


if __name__ == "__main__":
    from subscores_conditions import tabulate

    tabulate(__doc__, study, CONDITIONS, 200)
