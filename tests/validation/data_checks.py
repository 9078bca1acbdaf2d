"""How often the checks fail sound data, and how often they catch each fault, in simulation.

python tests/validation/data_checks.py [STUDIES] [FIRST_SEED]

Thresholds were set on seeds under 1,000.
"""

import sys
from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd

from scorelab import InputError, equity
from scorelab.equity.settings import EquitySettings
from scorelab.examples.simulation import partial_credit, respond, run_out_of_time, school_effects
from scorelab.psychometrics.checks import screen
from scorelab.psychometrics.sampling import identify
from scorelab.responses import Form, Responses


def sound(rng, forms, people=None, length=None, plain=False):
    """A study drawn from a wide range of designs, or a `plain` one of one section."""
    people = people or int(np.exp(rng.uniform(np.log(60), np.log(6000))))
    sections = 1 if plain else rng.integers(1, 5)
    length = length or rng.choice([6, 8, 12, 20, 30])
    count, skill = sections * length, np.repeat(np.arange(sections), length)
    guessing, passages, credit, schools, omits, ordered = (rng.random(6) < 0.35) & (not plain)
    slope = rng.uniform(0.8, 1.8) * rng.lognormal(0, 0.3, count)
    place = rng.normal(size=(sections, length))
    place = (np.sort(place) if ordered else place).ravel() + rng.uniform(-1, 1, sections)[skill]
    steps = place[:, None] + np.where(np.arange(count)[:, None] % 3, [0, np.inf], [-0.6, 0.6])
    curves = partial_credit(slope, steps if credit else place[:, None], 0.2 * (guessing > credit))
    top = np.isfinite(curves.intercept).sum(axis=1) - 1
    names = pd.Index([f"Q{i + 1}" for i in range(count)], name="item")
    declared = skill if rng.random() < 0.7 else 0 * skill  # else the skills are hidden
    items = pd.DataFrame({"section": [f"S{s}" for s in declared], "max_score": top}, names)
    correlation, made = rng.uniform(0.5, 0.95), {}
    for name in "NR"[:forms]:
        group = rng.choice(3, people, p=[0.6, 0.3, 0.1])
        school = group * 20 + rng.integers(20, size=people)
        shared = rng.normal(size=(people, 1)) - np.array([0, 0.5, 1])[group, None] + 0.25
        own = rng.normal(size=(people, sections))
        ability = np.sqrt(correlation) * shared + np.sqrt(1 - correlation) * own
        scores = respond(
            curves,
            ability,
            rng,
            skill=skill,
            passage=np.arange(count) // 4 if passages else -1,
            advantage=school_effects(school, count, 0.35, rng) if schools else None,
        )
        made[name] = Form(
            pd.DataFrame(scores, columns=names),
            pd.DataFrame({"g": pd.Categorical.from_codes(group, list("ABC"))}),
            omitted=(scores == 0) & (rng.random(scores.shape) < 0.1) if omits else None,
            weights=rng.lognormal(0, 0.5, 60)[school] if schools else None,
            clusters=identify(school) if schools else None,
        )
    return Responses(made, items, blanks_declared=True, zeros_declared=False)


def spoil(fault, responses, rng):
    form = responses.forms["N"]
    x, omitted, chosen = form.scores.to_numpy().copy(), None, rng.random(len(form.scores))
    match fault:
        case "never given, blank" | "never given, stored as 0":
            omitted = np.zeros(x.shape, dtype=bool)
            omitted[form.background["g"] == "B", 5] = True
            x[omitted] = 0
            omitted = omitted if "blank" in fault else None
        case "3% absent" | "10% absent":
            x[chosen < int(fault.split("%")[0]) / 100] = 0
        case "copy":
            x[:, 7] = x[:, 2]
        case "wrong key":  # one of three distractors is scored
            x[:, 4] = (x[:, 4] == 0) & (chosen < 1 / 3)
        case "a third reversed":
            x[:, ::3] = 1 - x[:, ::3]
        case "20% out of time, blank" | "20% out of time, stored as 0":
            x, unreached = run_out_of_time(x, 0.2, rng)
            omitted = unreached if "blank" in fault else None
        case "ceiling":
            x[x.sum(axis=1) >= np.quantile(x.sum(axis=1), 0.35)] = 1
    scores = pd.DataFrame(x, columns=form.scores.columns)
    return replace(responses, forms={"N": replace(form, scores=scores, omitted=omitted)})


FAULTS = {
    "never given, blank": "items never given",
    "never given, stored as 0": "items never given",
    "3% absent": "absentees",
    "10% absent": "absentees",
    "copy": "copied items",
    "wrong key": "wrong keys",
    "a third reversed": "wrong keys",
    "20% out of time, blank": "time limit",
    "20% out of time, stored as 0": "time limit",
    "ceiling": "floors and ceilings",
}


def found(responses):
    """Two forms go through the equity study's plan, which adds its checks of the link."""
    settings = EquitySettings(new_form="N", reference_forms=["R"], groups=["g"])
    try:
        study = equity.plan(responses, settings) if "R" in responses.forms else screen(responses)
    except InputError as error:
        if "`zeros" not in str(error):
            raise
        return {("absentees", "failed")}  # the study stops and asks
    return {(check.name, check.outcome) for check in study.checks if check.outcome != "passed"}


def main(studies=200, first=1000):
    seeds = range(first, first + studies)
    for kind, forms in [("score equity", 2), ("subscores", 1)]:
        results = [found(sound(np.random.default_rng([s, forms]), forms)) for s in seeds]
        failed = [s for s, r in zip(seeds, results, strict=True) if any("failed" in c for c in r)]
        print(f"Sound, {kind}: {len(failed)} of {studies} fail a check {failed}")
        print("  ", dict(Counter(" ".join(pair) for result in results for pair in result)))
    caught = Counter()
    for people in (300, 3000):
        for seed in seeds[: studies // 2]:
            rng = np.random.default_rng([seed, people])
            responses = sound(rng, 1, people, 40, plain=True)
            for fault, check in FAULTS.items():
                caught[fault, people] += check in dict(found(spoil(fault, responses, rng)))
    print((pd.Series(caught).unstack() / (studies // 2)).loc[list(FAULTS)])


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
