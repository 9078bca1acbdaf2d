"""How often fair items are put in category B or C, and how often a biased one is found."""

import argparse

import numpy as np
import pandas as pd

from scorelab.examples.simulation import partial_credit, respond, school_effects
from scorelab.psychometrics.dif import Matching
from scorelab.psychometrics.sampling import Sampling, identify

CONDITIONS = {
    "6,000 people, a subgroup of 25%": {},
    "a subgroup of 100": {"share": 1 / 60},
    "a subgroup of 300": {"share": 0.05},
    "guessing, the subgroup 1 SD lower": {"guessing": 0.2, "gap": -1},
    "20 items, the subgroup 1 SD lower": {"items": 20, "gap": -1},
    "8 items, the subgroup 1 SD lower": {"items": 8, "gap": -1},
    "3 tasks of five points, the subgroup 1 SD lower": {"points": 5, "items": 3, "gap": -1},
    "the subgroup's SD is 1.5": {"spread": 1.5},
    "20 items of three points": {"points": 3, "items": 20},
    "6 tasks of five points": {"points": 5, "items": 6},
    "weights": {"weights": 0.8},
    "weights, 40 schools with item effects": {"weights": 0.5, "school_sd": 0.35},
}


def study(
    rng,
    fault,
    share=0.25,
    items=60,
    points=1,
    guessing=0,
    gap=-0.5,
    spread=1,
    weights=0,
    school_sd=0,
):
    """A tenth of the items have the `fault`: 0.7 logits harder, or with 40% of their slope."""
    people, slope = 6000, 1.1 * rng.lognormal(0, 0.3, items)
    steps = rng.normal(0, 0.8, (items, 1)) + 0.5 * (np.arange(points) - (points - 1) / 2)
    focal, school = np.arange(people) < share * people, np.arange(people) // 150
    abilities = np.where(focal, gap + spread * rng.normal(size=people), rng.normal(size=people))
    advantage = school_effects(school, items, school_sd, rng)
    biased = max(items // 10, 1) if fault else 0
    if fault == "harder":
        advantage[:, :biased] -= np.outer(focal, 0.7 / slope[:biased])
    else:  # the curves cross at the subgroup's mean, so that little is left on average
        advantage[:, :biased] -= 0.6 * (focal * (abilities - gap))[:, None]
    scores = respond(partial_credit(slope, steps, guessing), abilities, rng, advantage=advantage)
    w = rng.lognormal(0, weights, people) if weights else None
    table = Matching(scores, Sampling(people, w, identify(school) if school_sd else None)).dif(
        focal
    )
    flagged = table["category"] != "A"
    rates = {"fair": flagged[biased:], "fair, crossing": table["crosses"][biased:]}
    rates |= {"fair, p": table["crossing_p"][biased:] < 0.05, "biased": flagged[:biased]}
    return {name: 100 * values.mean() for name, values in rates.items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=100)
    parser.add_argument("--seed", type=int, default=2)
    options = parser.parse_args()
    for name, keys in CONDITIONS.items():
        rng = np.random.default_rng(options.seed)
        fair, harder, crossing = (
            pd.DataFrame([study(rng, fault, **keys) for _ in range(options.studies)]).mean()
            for fault in (None, "harder", "crossing")
        )
        beside = max(harder["fair"], crossing["fair"])
        print(
            f"| {name} | {fair['fair']:.2f} | {fair['fair, crossing']:.2f} | {fair['fair, p']:.1f} "
            f"| {beside:.2f} | {harder['biased']:.0f} | {crossing['biased']:.0f} |",
            flush=True,
        )
