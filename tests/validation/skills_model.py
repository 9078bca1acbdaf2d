"""Do the model's intervals cover the true skills and their correlation?

python tests/validation/skills_model.py [--studies 200] [--jobs 2] [--only WORD]

Three skills correlate .7. The model is fitted to 2,000 people, and scores 500 others.
"""

import numpy as np
from subscores_advice import in_two_stages

from scorelab import fit_skills
from scorelab.subscores.simulation import correlated_traits, deal_forms, simulate

FITTED, SCORED, CORRELATION = 2000, 500, 0.7
PASSAGES = {"size": 20, "passages": [5] * 12}
CONDITIONS = {
    "12 items a skill": {},
    "4 items a skill": {"size": 4},
    "partial credit": {"points": 3},
    "guessing of .2, which the model ignores": {"guessing": 0.2},
    "20 items in passages of 5": PASSAGES,
    "20 items, 30% taken on 20 forms": {"size": 20, "share": 0.3},
    "passages, half the items taken on 20 forms": PASSAGES | {"share": 0.5},
    "40 schools, weighted": {"schools": 40},
    "24 items in two adaptive stages": {"size": 24, "routed": True},
}


def study(seed, size=12, share=1, schools=0, routed=False, **options):
    rng, design, people = np.random.default_rng(seed), {}, FITTED + SCORED
    abilities = correlated_traits(people, 3, CORRELATION, rng)
    if schools:
        school = np.arange(people) % schools
        abilities = (
            0.8**0.5 * abilities
            + 0.2**0.5 * correlated_traits(schools, 3, CORRELATION, rng)[school]
        )
        design = {"clusters": school[:FITTED], "weights": rng.lognormal(0, 0.5, FITTED)}
    test = simulate(abilities, [size] * 3, rng, **options)
    scores = test.scores if share == 1 else deal_forms(test.scores, share, rng, 20)
    scores = in_two_stages(scores) if routed else scores
    scores = scores.dropna(axis=1, how="all")
    items = test.items.loc[scores.columns]
    design["max_score"] = scores.max().clip(lower=1)
    model = fit_skills(scores[:FITTED], items["cluster"], passages=items["passage"], **design)
    scored = model.score(scores[FITTED:]).to_numpy()
    z = np.abs(scored[:, ::2] - abilities[FITTED:]) / scored[:, 1::2]
    pairs = np.triu_indices(3, 1)
    error = model.correlations.to_numpy()[pairs] - CORRELATION
    return {
        "scores covered": np.mean(z[~np.isnan(z)] < 1.96),
        "correlation bias": error.mean(),
        "correlations covered": np.mean(
            np.abs(error) < 1.96 * model.standard_errors.to_numpy()[pairs]
        ),
    }


if __name__ == "__main__":
    from subscores_conditions import tabulate

    tabulate(__doc__, study, CONDITIONS, 200)
