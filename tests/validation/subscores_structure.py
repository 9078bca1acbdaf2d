"""How often is a structure confirmed and a part called a skill, rightly and wrongly?

python tests/validation/subscores_structure.py [--studies 200] [--jobs 2] [--only WORD]
"""

import numpy as np
from sklearn.metrics import adjusted_rand_score

from scorelab import subscores
from scorelab.examples.simulation import run_out_of_time, school_effects
from scorelab.subscores.simulation import correlated_traits, deal_forms, simulate
from scorelab.subscores.structure.search import consolidate, search

FOUR = {"clusters": 4, "size": 12, "people": 4000}
ONE_TRAIT = {
    "logistic items": {},
    "440 people": {"people": 440},
    "440 people, 60 items": {"clusters": 6, "people": 440},
    "guessing": {"guessing": 0.25},
    "guessing, 20,000 people": {"guessing": 0.25, "people": 20_000, "slope": 1.7},
    "skewed ability": {"skewed": True},
    "partial credit": {"points": 3},
    "six declared passages of 8": {"clusters": 6, "size": 8, "passages": [8] * 6},
    "sparse pool": {"clusters": 6, "people": 10_000, "share": 0.3, "forms": 40},
    "four forms whose takers span 1.5 SD": {"people": 6000, "share": 0.6, "forms": 4, "span": 1.5},
    "10 schools with item effects": {"schools": 10},
    "40 schools with item effects, weighted": {"schools": 40, "weighted": True},
}
LOOKALIKES = {
    "time limit, zeros": FOUR | {"slow": 0.2},
    "time limit, rapid guessing": FOUR | {"slow": 0.2, "luck": 0.25},
    "undeclared passages of 5": {"size": 20, "people": 4000, "passages": [5] * 12, "hidden": True},
    "a copied item among 12": {"clusters": 2, "size": 6, "people": 4000, "copied": True},
    "a copied item among 20": {"clusters": 2, "people": 4000, "copied": True},
    "a band of easy items, and 0.6% scoring zero": {
        "people": 8000,
        "difficulty": [-4.5, -1, 0],
        "difficulty_sd": 0.7,
        "zeros": 0.006,
    },
}
SKILLS = {
    "sections of 8 at .7": FOUR | {"size": 8, "correlation": 0.7},
    "sections of 12 at .85": FOUR | {"correlation": 0.85},
    "sections of 20 at .7, undeclared passages of 5": LOOKALIKES["undeclared passages of 5"]
    | {"correlation": 0.7},
    "sections of 12 at .7, ever harder": FOUR
    | {"correlation": 0.7, "difficulty": [-1.5, -0.5, 0.5, 1.5], "difficulty_sd": 0.4},
    **{
        f"{clusters} clusters at .8: slope {slope}, {people:,} people": {
            "clusters": clusters,
            "correlation": 0.8,
            "slope": slope,
            "people": people,
        }
        for slope, people in [(0.9, 2000), (1.3, 440)]
        for clusters in (2, 3, 6)
    },
}
CONDITIONS = {f"one trait: {name}": c for name, c in (ONE_TRAIT | LOOKALIKES).items()} | SKILLS


def simulated(seed, clusters=3, size=10, people=2000, correlation=1.0, **options):
    """A data set with one section for each cluster. The data checks are not run on it."""
    rng, design = np.random.default_rng(seed), {}
    abilities = correlated_traits(people, clusters, correlation, rng)
    share, forms = options.pop("share", 1), options.pop("forms", None)
    slow, luck, zeros, copied, hidden = (
        options.pop(name, 0) for name in ("slow", "luck", "zeros", "copied", "hidden")
    )
    if options.pop("skewed", False):
        abilities[:] = (rng.gamma(2, size=(people, 1)) - 2) / np.sqrt(2)
    if span := options.pop("span", 0):
        abilities += np.linspace(-span / 2, span / 2, forms)[np.arange(people) % forms, None]
    if schools := options.pop("schools", 0):
        design["clusters"] = school = rng.integers(schools, size=people)
        abilities += school_effects(school, 1, 0.45, rng)
        options["advantage"] = school_effects(school, clusters * size, 0.35, rng)
    if options.pop("weighted", False):
        design["weights"] = rng.lognormal(0, 0.6, people)
    test = simulate(abilities, [size] * clusters, rng, **options)
    scores, items = test.scores, test.items.assign(section=test.items["cluster"])
    if slow:
        scores[:] = run_out_of_time(scores.to_numpy(), slow, rng, luck=luck)[0]
    if copied:
        first, second = rng.choice(scores.columns[:size], 2, replace=False)
        scores[second] = scores[first]
    scores.iloc[: round(zeros * people)] = 0
    scores = scores if share == 1 else deal_forms(scores, share, rng, forms)
    items = items.assign(passage=None) if hidden else items
    return subscores.usable_items(subscores.data_set(scores, items, **design))


def study(seed, **condition):
    data = simulated(seed, **condition)
    folds = subscores.fold_sums(data)
    confirmation, (sections,) = subscores.confirm(folds), subscores.declared_partitions(data.items)
    found, declared = confirmation.contrast, subscores.declared_contrast(folds, sections.codes)
    parts = subscores.distinctness(folds, sections)["distinct"] == "yes"
    row = {
        "confirmed": found.confirmed,
        "no structure": found.verdict == "no structure",
        "too few": found.undecided,
        "artefact": bool(found.artefact),
        "a cluster is a skill": False,
        "agreement": np.nan,
        "sections confirmed": declared.confirmed,
        "a section is a skill": parts.any(),
        "sections that are skills": parts.mean(),
    }
    if found.confirmed:
        codes = consolidate(folds, search(folds))
        names = tuple(map(str, range(codes.max() + 1)))
        clusters = subscores.Partition("cluster", data.items.index, codes, names)
        table = subscores.distinctness(folds, clusters, confirmation)
        row["a cluster is a skill"] = (table["distinct"] == "yes").any()
        row["agreement"] = adjusted_rand_score(codes, sections.codes)
    return row


if __name__ == "__main__":
    from subscores_conditions import tabulate

    tabulate(__doc__, study, CONDITIONS, 200)
