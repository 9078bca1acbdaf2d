"""How often is a subscore recommended, rightly and wrongly? Each study starts with the checks.

python tests/validation/subscores_advice.py [--studies 200] [--jobs 2] [--only WORD]

Unless a condition says otherwise, 4,000 people take four sections of 12 items. `wrong` counts any
recommendation under one trait, and one for groups where they differ only overall. `found` is the
share of sections that are chosen: for groups, where schools differ by skill.
"""

import numpy as np
import pandas as pd

from scorelab import subscores
from scorelab.examples.simulation import run_out_of_time, school_effects
from scorelab.psychometrics.sampling import identify
from scorelab.responses import Form, Responses
from scorelab.subscores.simulation import correlated_traits, deal_forms, simulate
from scorelab.subscores.value.verdicts import FOR_PEOPLE, REPORTED

SCHOOLS = {"correlation": 0.85, "schools": 80}
ONE_TRAIT = {
    "logistic items": {},
    "440 people": {"people": 440},
    "guessing, sections ever harder": {"guessing": 0.25, "difficulty": [-1.5, -0.5, 0.5, 1.5]},
    "time limit, blanks": {"slow": "blanks"},
    "time limit, zeros already scored": {"slow": "zeros"},
    "time limit, rapid guessing": {"slow": "guesses"},
    "undeclared passages of 5": {"sizes": [20] * 3, "passages": [5] * 12, "hidden": True},
    "a copied item among 12": {"sizes": [6] * 2, "copied": True},
    "a copied item among 20": {"sizes": [10] * 2, "copied": True},
    "a ceiling, and 0.6% scoring zero": {"difficulty": [-3, -2, -1.2, -0.5], "zeros": 0.006},
    "80 schools with item effects": {"schools": 80, "item": 0.35},
    "two adaptive stages": {"sizes": [24] * 3, "routed": True},
    "item bias: 40% find 20 of 60 items 1.2 logits easier": {"sizes": [60], "bias": 1.2},
    "item bias: the same, in three sections": {"sizes": [20] * 3, "bias": 1.2},
}
CONDITIONS = {f"one trait: {name}": keys for name, keys in ONE_TRAIT.items()} | {
    "equal gap: two groups": {"correlation": 0.85, "gap": 0.5},
    "equal gap: 80 schools": SCHOOLS,
    "equal gap: 80 schools with item effects": SCHOOLS | {"item": 0.35},
    "equal gap: 20 schools": SCHOOLS | {"schools": 20},
    "real: sections of 8 at .7": {"sizes": [8] * 4, "correlation": 0.7},
    "real: sections of 30, 20 and 10 at .7": {"sizes": [30, 20, 10], "correlation": 0.7},
    "real: sections of 20 at .7, half taken": {"sizes": [20] * 4, "correlation": 0.7, "share": 0.5},
    "real: 80 schools differ by skill, SD 0.3": SCHOOLS | {"skill": 0.3},
    "real: 80 schools differ by skill, SD 0.2": SCHOOLS | {"skill": 0.2},
    "real: the same, one trait within schools": SCHOOLS | {"skill": 0.2, "correlation": 1.0},
    "real: two adaptive stages at .7": {"sizes": [24] * 3, "routed": True, "correlation": 0.7},
    # These were chosen once the method was fixed.
    "hostile, one trait: two linked triples in a section": {
        "people": 1500,
        "passages": [3, 3],
        "passage_sd": 1.5,
        "hidden": True,
    },
    "hostile, one trait: skewed, 20,000 people, guessing, sections 4 logits apart": {
        "people": 20_000,
        "sizes": [15] * 3,
        "skewed": True,
        "guessing": 0.25,
        "difficulty": [-1.5, 0, 1.5],
        "difficulty_sd": 0.3,
    },
    "hostile, one trait: a third tire steadily from the middle on": {"tired": 2.0},
    "hostile, one trait: rapid guessing over the last two sections of 6": {
        "sizes": [6] * 8,
        "slow": "guesses",
    },
    "hostile, one trait: 40% find one whole section 0.8 logits easier": {"favour": 0.8},
    "hostile, one trait: groups 1 SD apart take different halves": {"gap": 1.0, "share": 0.5},
    "hostile, one trait: a tenth guess through the second section": {"careless": 0.1},
}


def simulated(seed, people=4000, sizes=(12,) * 4, correlation=1.0, **options):
    rng = np.random.default_rng(seed)
    names = "schools", "skill", "item", "gap", "slow", "zeros", "copied", "hidden", "share"
    schools, skill, item, gap, slow, zeros, copied, hidden, share = (
        options.pop(n, 0) for n in names
    )
    school = np.arange(people) % (schools or people)
    abilities = (
        correlated_traits(people, len(sizes), correlation, rng) + gap * (school % 2)[:, None]
    )
    if options.pop("skewed", False):
        abilities[:] = (rng.gamma(2, size=(people, 1)) - 2) / np.sqrt(2)
    group, routed = school % 2, options.pop("routed", False)
    if bias := options.pop("bias", 0):
        group, biased = 1 * (rng.random(people) < 0.4), rng.permutation(sum(sizes)) < 20
        options["advantage"] = bias / 1.3 * np.outer(group, biased)  # at the median slope
    section = np.repeat(np.arange(len(sizes)), sizes)
    if favour := options.pop("favour", 0):
        group = 1 * (rng.random(people) < 0.4)
        options["advantage"] = favour / 1.3 * np.outer(group, section == 1)
    careless = round(options.pop("careless", 0) * people)
    if tired := options.pop("tired", 0):
        late = np.maximum(np.linspace(-1, 1, sum(sizes)), 0)
        options["advantage"] = -tired * np.outer(rng.random(people) < 1 / 3, late)
    if schools:
        abilities += school_effects(school, 1, 0.45, rng)
        abilities += school_effects(school, len(sizes), skill, rng)
        options["advantage"] = school_effects(school, sum(sizes), item, rng)
    test = simulate(abilities, sizes, rng, **options)
    scores, omitted = test.scores, None
    if slow:
        luck = 0.25 * (slow == "guesses")
        scores[:], unreached = run_out_of_time(scores.to_numpy(), 0.2, rng, luck=luck)
        omitted = unreached if slow == "blanks" else None
    if careless:
        scores.iloc[:careless, section == 1] = 1.0 * (rng.random((careless, sizes[1])) < 0.25)
    if copied:
        first, second = rng.choice(scores.columns[: sizes[0]], 2, replace=False)
        scores[second] = scores[first]
    scores.iloc[: round(zeros * people)] = 0
    scores = deal_forms(scores, share, rng, 20) if share else scores
    scores = in_two_stages(scores) if routed else scores
    items = test.items.assign(section=test.items["cluster"].map("S{}".format), type=None)
    items = items.assign(max_score=1, position=np.arange(len(items)) + 1).drop(columns="cluster")
    background = pd.DataFrame({"group": pd.Categorical(np.array(["a", "b"])[group])})
    form = Form(scores, background, omitted, clusters=identify(school) if schools else None)
    return Responses({"all": form}, items.assign(passage=None) if hidden else items)


def in_two_stages(scores):
    """Everybody takes every third item, and by that score the easier or the harder of the rest."""
    first = np.arange(scores.shape[1]) % 3 == 0
    routing, means = scores.loc[:, first].sum(axis=1), scores.mean()
    able, hard = routing > routing.median(), means < means[~first].median()
    return scores.where(first | np.equal.outer(able.to_numpy(), hard.to_numpy()))


def advice_on(responses, search=True):
    """The pool's advice, as the notebook reaches it. Clusters are judged if they are confirmed."""
    data = subscores.choose_data_sets(responses)["pool"]
    folds = subscores.fold_sums(data)
    if not (search and (confirmation := subscores.confirm(folds)).contrast.confirmed):
        return subscores.advise(folds)
    parallel = subscores.parallel_analysis(data)
    solution = subscores.factor_analysis(subscores.correlation_matrix(data), parallel, confirmation)
    clusters = subscores.find_clusters(subscores.grow_tree(solution), folds, confirmation)
    stability = subscores.bootstrap_stability(folds, clusters)
    return subscores.advise(folds, subscores.fit_splits(clusters), stability)


def study(seed, **condition):
    one_trait = condition.get("correlation", 1) == 1 and "skill" not in condition
    advice = advice_on(simulated(seed, **condition), search=one_trait)
    if not advice.splits:
        return {"wrong": False}
    table = advice.recommendations
    verdict, sections = table["recommendation"], table[table["source"] == "section"]
    wrong = (
        verdict.isin(REPORTED) if one_trait else table["for_groups"] & ("skill" not in condition)
    )
    found = sections["for_groups"] if "skill" in condition else sections["chosen"]
    return {
        "wrong": wrong.any(),
        "found": found.mean(),
        "all found": found.all() and len(found) > 0,
        "for people": sections["recommendation"].isin(FOR_PEOPLE).mean(),
    }


if __name__ == "__main__":
    from subscores_conditions import tabulate

    tabulate(__doc__, study, CONDITIONS, 200)
