"""Advice from section totals alone, against the truth that a simulation knows.

python tests/validation/subscores_totals.py [--studies 200]

People answer simulated items, and only their section sums are kept. A true PRMSE is a score's
squared correlation with the true subscore among 40,000 people, of whom the study sees 2,000.
"""

import numpy as np
import pandas as pd

from scorelab import data, subscores
from scorelab.subscores.simulation import correlated_traits, simulate
from scorelab.subscores.value.verdicts import FOR_PEOPLE, Report

CONDITIONS = {
    "skills at .6": {"correlation": 0.6},
    "skills at .8": {},
    "skills at .8, 200 people": {"people": 200},
    "skills at .9": {"correlation": 0.9},
    "skills at .8, scaled unequally, with decimals": {"scales": (0.37, 1, 4.1)},
    "skills at .8, sample alpha": {"alpha": True},
    "one trait": {"correlation": 1},
    "one trait, 200 people": {"correlation": 1, "people": 200},
    "one trait, reliabilities .05 too high": {"correlation": 1, "excess": 0.05},
    "one trait, passages of 5, sample alpha": {
        "correlation": 1,
        "alpha": True,
        "passages": [5] * 12,
    },
}


def study(seed, correlation=0.8, people=2000, scales=1, alpha=False, excess=0, passages=()):
    rng = np.random.default_rng(seed)
    test = simulate(
        correlated_traits(40_000, 3, correlation, rng), [20] * 3, rng, passages=passages
    )
    items = test.scores.to_numpy(float).reshape(-1, 3, 20)
    sums = items.sum(axis=2) * scales

    def predicted(scores):
        return np.diag(np.corrcoef(test.true_subscores, scores, rowvar=False), 3) ** 2

    own, total = predicted(sums), predicted(sums.sum(axis=1, keepdims=True).repeat(3, axis=1))
    given = own + excess
    if alpha:
        seen = items[:people]
        given = 20 / 19 * (1 - seen.var(axis=0).sum(axis=1) / seen.sum(axis=2).var(axis=0))
    keys = {"responses": pd.DataFrame(sums[:people], columns=list("ABC")), "zeros": "earned"}
    keys["section_scores"] = dict(zip("ABC", given, strict=True))
    sample = subscores.read(data.settings_from("subscore_structure", keys))
    advice = subscores.advise_from_totals(sample)
    value, verdict = advice.value, advice.verdicts["recommendation"]
    unflagged = verdict.isin(FOR_PEOPLE) & ~value["cluster"].isin(advice.fragile)
    return {
        "true gain": (own - total).mean(),
        "bias": (value["gain"] - own + total).mean(),
        "covered": (
            (value["gain_low"] <= own - total) & (own - total <= value["gain_high"])
        ).mean(),
        "individuals": (verdict == Report.INDIVIDUALS).mean(),
        "wrongly so": ((verdict == Report.INDIVIDUALS) & (own < total)).mean(),
        "augmented": (verdict == Report.AUGMENTED).mean(),
        "advised with no caution": unflagged.mean(),
    }


if __name__ == "__main__":
    from subscores_conditions import tabulate

    tabulate(__doc__, study, CONDITIONS, 200)
