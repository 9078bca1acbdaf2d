"""Does the score table's 95% interval cover the truth?

    python tests/validation/score_table.py [PART] [--studies N] [--seed N] [--only TEXT]

PART is `coverage`, `designs`, `hostile`, `chain`, `advice` or `consistency`. score_table.md, beside
this script, describes the studies and has the results.
"""

import argparse
import re
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from scorelab import equity
from scorelab.equity.analysis.conversions import convert
from scorelab.equity.analysis.methods import better_method
from scorelab.equity.settings import EquitySettings
from scorelab.examples.simulation import partial_credit
from scorelab.psychometrics.irt.equating import equipercentile
from scorelab.psychometrics.sampling import identify
from scorelab.responses import Form, Responses

ITEMS, ANCHORS = 40, 12


@dataclass(frozen=True)
class Condition:
    """`drift` is added to the first anchors' logits on the new form, and `slopes` multiply theirs.

    The first `rated` anchors, and as many of each form's own items, are marked from 0 to 5.
    `passage` items in a row share an effect, and with `passage_drift` a drift of that SD. A share
    of the new group is `hurried`, and earns nothing on up to three anchors that now come last.
    """

    people: int = 3000
    anchors: int = ANCHORS
    lead: float = 0.2
    spread: float = 1.0
    drift: tuple = ()
    slopes: tuple = ()
    own_slopes: float = 1.0
    slope_spread: float = 0.25
    harder: float = 0.2
    guessing: float = 0.0
    rated: int = 0
    passage: int = 0
    passage_drift: float = 0.0
    schools: int = 0
    hurried: float = 0.0
    keys: dict = field(default_factory=dict)


SCATTER = tuple(np.linspace(-0.25, 0.25, ANCHORS))
PARTS = {
    "coverage": {
        "sound": Condition(),
        "anchors scattered from -.25 to .25": Condition(drift=SCATTER),
        "four anchors' slopes halved": Condition(slopes=(0.5,) * 4),
        "Rasch, new items 1.25 times as steep": Condition(own_slopes=1.25, keys={"model": "rasch"}),
        "two rated anchors of ten, .3 harsher": Condition(anchors=10, rated=2, drift=(-0.3,) * 2),
        "two rated anchors of ten, .5 harsher": Condition(anchors=10, rated=2, drift=(-0.5,) * 2),
        "five anchors easier by .5": Condition(drift=(0.5,) * 5),
        "six anchors easier by .2 to .4": Condition(drift=tuple(np.linspace(0.2, 0.4, 6))),
    },
    "designs": {
        "150 people": Condition(people=150),
        "150 people, Rasch": Condition(people=150, keys={"model": "rasch"}),
        "150 people, circle-arc": Condition(people=150, keys={"equating": "circle_arc"}),
        "1,000 people, Rasch": Condition(people=1000, keys={"model": "rasch"}),
        "20,000 people, scattered": Condition(people=20_000, drift=SCATTER),
        "40 weighted schools": Condition(schools=40),
        "external anchor": Condition(keys={"design": "external_anchor"}),
        "random groups": Condition(lead=0, keys={"design": "random_groups"}),
        "single group": Condition(lead=0, keys={"design": "single_group", "id_column": "id"}),
        "bank": Condition(keys={"bank": True}),
        "Tucker": Condition(keys={"equating": "tucker"}),
        "chained equipercentile": Condition(keys={"equating": "chained_equipercentile"}),
        "three anchor passages that drift": Condition(passage=4, passage_drift=0.1),
    },
    "hostile": {
        "guessing, and a weaker, wider new group": Condition(guessing=0.25, lead=-0.7, spread=1.3),
        "five anchors, 400 people, one leaked": Condition(anchors=5, people=400, drift=(0.7,)),
        "a time limit cuts into the new form's anchors": Condition(hurried=0.3),
    },
}


@dataclass(frozen=True)
class Test:
    """A form's items, and the passage of each."""

    __test__ = False
    names: list
    curves: object
    passage: np.ndarray
    hurried: float = 0.0

    def reached(self, people, rng):
        """Items by people."""
        lost = rng.integers(1, 4, people) * (rng.random(people) < self.hurried)
        return np.arange(ITEMS)[:, None] >= lost

    def abilities(self, theta, rng):
        if not self.passage.any():
            return theta
        return theta[:, None] + rng.normal(0, 0.5, (len(theta), ITEMS))[:, self.passage]

    def distribution(self, theta, scored, rng):
        """Of the total of the `scored` items, for people of these abilities."""
        theta, curves = self.abilities(theta, rng), self.curves
        chances = curves.by_score(theta if theta.ndim == 1 else theta.T[:, None])
        if self.hurried:
            chances[:, 1:] *= self.reached(len(theta), rng)[:, None]
            chances[:, 0] = 1 - chances[:, 1:].sum(axis=1)
        chances = chances[scored]
        size = curves.highest[scored].sum() + 1
        spectrum = np.fft.rfft(chances, n=size, axis=1).prod(axis=0).mean(axis=1)
        return np.fft.irfft(spectrum, n=size).clip(0)


def invent(c, rng):
    """The new and the old form."""
    own = ITEMS - c.anchors
    slope = rng.lognormal(0, c.slope_spread, c.anchors + 2 * own)
    steps = np.full((len(slope), 5 if c.rated else 1), np.inf)
    steps[:, 0] = rng.normal(0, 0.9, len(slope))
    for first in (0, c.anchors, ITEMS) if c.rated else ():
        steps[first : first + c.rated] = np.linspace(-2, 2, 5) + rng.normal(0, 0.3, (c.rated, 1))
    steps[c.anchors : ITEMS] += c.harder
    slope[c.anchors : ITEMS] *= c.own_slopes
    changed = slope.copy()
    changed[: len(c.slopes)] *= c.slopes
    drift = np.zeros(len(slope))
    drift[: len(c.drift)] = c.drift
    passage = np.arange(ITEMS) // c.passage if c.passage else np.zeros(ITEMS, int)
    drift[: c.anchors] += rng.normal(0, c.passage_drift, ITEMS)[passage[: c.anchors]]
    new = partial_credit(changed, steps - (drift / changed)[:, None], c.guessing)
    old = partial_credit(slope, steps, c.guessing)
    places = np.arange(ITEMS), np.r_[: c.anchors, ITEMS : len(slope)]
    return [
        Test([f"I{k:02}" for k in at], curves.take(at), passage, hurried)
        for curves, at, hurried in zip((new, old), places, (c.hurried, 0), strict=True)
    ]


def sit(test, theta, c, rng, first_school=0):
    people, keys = len(theta), {}
    if c.schools:
        school = np.arange(people) % c.schools
        theta = theta * 0.9 + rng.normal(0, 0.19**0.5, c.schools)[school]
        theta = theta[:, None] + rng.normal(0, 0.2, (c.schools, ITEMS))[school]
        keys = {
            "clusters": identify(school + first_school),
            "weights": rng.lognormal(0, 0.4, people),
        }
    else:
        theta = test.abilities(theta, rng)
    scores = pd.DataFrame(test.curves.draw(theta, rng), columns=test.names)
    if test.hurried:
        scores *= test.reached(people, rng).T
    return Form(scores, pd.DataFrame(index=scores.index), persons=identify(scores.index), **keys)


def item_table(tests, c):
    rows = {
        name: ("Test", top, f"{'A' if k < c.anchors else form}{passage}" if c.passage else None)
        for form, test in enumerate(tests)
        for k, (name, top, passage) in enumerate(
            zip(test.names, test.curves.highest, test.passage, strict=True)
        )
    }
    return pd.DataFrame(rows.values(), list(rows), ["section", "max_score", "passage"])


def errors_of(forms, items, scale=None, **keys):
    settings = EquitySettings(new_form="new", reference_forms=["old"], **keys)
    return equity.sampling_errors(convert(equity.plan(Responses(forms, items), settings, scale)))


def quantiles(count):
    from scipy.special import ndtri

    return ndtri((np.arange(count) + 0.5) / count)


def judge(table, truth, share):
    """One study's figures, averaged over the new group's scores."""
    if table.empty:
        return {"withheld": 1.0}
    error = table["scale"].to_numpy() - truth.clip(0, table["scale"].max())
    squares = {name: share @ table[name] ** 2 for name in table.filter(regex="^se($|_)")}
    covers = share @ (np.abs(error) <= 1.96 * table["se"].to_numpy() + 1e-9)
    return {
        "withheld": 0.0,
        "covers": covers,
        "bias": share @ error,
        "rmse": share @ error**2,
    } | squares


def study(c, rng, keep=False):
    new, old = tests = invent(c, rng)
    theta, keys = rng.normal(size=(2, c.people)), dict(c.keys)
    paired = keys.get("design") == "single_group"
    forms = {
        "new": sit(new, c.lead + c.spread * theta[0], c, rng),
        "old": sit(old, theta[0 if paired else 1], c, rng, c.schools),
    }
    if keys.get("bank"):
        del forms["old"]
        keys["bank"] = pd.DataFrame(
            {"item": old.names, "a": old.curves.slope, "b": old.curves.difficulty}
        )
    errors = errors_of(forms, item_table(tests, c), **keys)
    scored = np.arange(ITEMS) >= c.anchors * (keys.get("design") == "external_anchor")
    group = c.lead + c.spread * quantiles(4000 if c.passage or c.hurried else 300)
    share, reference = (test.distribution(group, scored, rng) for test in tests)
    design = errors.conversions.design
    dropped = {"dropped": equity.anchor_drift(design)["drifted"].sum()}
    found = judge(equity.score_table(errors), equipercentile(share, reference), share) | dropped
    return (found, errors) if keep else found


def chain(c, rng, years=10):
    """Each year's table is the next year's scale. A form shares anchors with each neighbour."""
    step = ITEMS - ANCHORS
    slope = rng.lognormal(0, c.slope_spread, step * years + ITEMS)
    steps = rng.normal(0, 0.9, (len(slope), 1))
    tests, forms, table = [], [], None
    for year in range(years + 1):
        at = np.arange(ITEMS) + year * step
        drift = rng.normal(0, c.passage_drift, (ITEMS, 1))
        curves = partial_credit(slope[at], steps[at] - drift / slope[at, None])
        tests.append(Test([f"I{k:03}" for k in at], curves, np.zeros(ITEMS, int)))
        lead = rng.normal(0, c.lead)
        forms.append(sit(tests[-1], rng.normal(lead, 1, c.people), c, rng))
        if year:
            scale = None if table is None else table.assign(form="old")
            pair = {"new": forms[-1], "old": forms[-2]}
            errors = errors_of(pair, item_table(tests[-2:], c), scale, score_step=1)
            if (table := equity.score_table(errors)).empty:
                break
    group, scored = lead + quantiles(300), np.ones(ITEMS, bool)
    share, first = (test.distribution(group, scored, rng) for test in (tests[-1], tests[0]))
    return judge(table, equipercentile(share, first), share)


def advice(c, rng):
    """The default, and the method that the report names in its place."""
    state = rng.bit_generator.state
    own, errors = study(c, rng, keep=True)
    if not (better := better_method(errors, "Test", few=True)):
        return {"rmse_default": own["rmse"], "rmse_advised": own["rmse"], "advised": 0}
    rng.bit_generator.state = state
    advised = study(replace(c, keys=dict(re.findall(r"`(\w+): (\w+)`", better))), rng)
    return {"rmse_default": own["rmse"], "rmse_advised": advised.get("rmse"), "advised": 1}


def consistency(c, rng):
    """The estimate from one sitting, less the agreement of 100,000 people who sit twice."""
    tests = invent(c, rng)
    forms = {
        name: sit(test, rng.normal(size=c.people), c, rng)
        for name, test in zip(("new", "old"), tests, strict=True)
    }
    cuts = np.quantile(forms["old"].scores.sum(axis=1), [0.15, 0.5, 0.85], method="nearest")
    marks = equity.sign_off(errors_of(forms, item_table(tests, c), cut_scores=list(cuts)))
    theta = rng.normal(size=100_000)
    first, second = (sit(tests[0], theta, c, rng).scores.sum(axis=1) for _ in range(2))
    same = [((first >= cut) == (second >= cut)).mean() for cut in marks["raw_cut"]]
    off = marks["consistency"] - same
    return {"bias": off.mean(), "rmse": (off**2).mean(), "within .01": (off.abs() < 0.01).mean()}


PARTS["chain"] = {"sound": Condition(), "every item drifts by SD .1": Condition(passage_drift=0.1)}
PARTS["advice"] = {"150 people": Condition(people=150)}
PARTS["consistency"] = {
    "2PL": Condition(),
    "guessing": Condition(guessing=0.2),
    "passages of 4": Condition(passage=4),
    "six rated items": Condition(rated=3),
}
RUNS = {"chain": chain, "advice": advice, "consistency": consistency}


def summary(rows):
    means = pd.DataFrame(rows).mean()
    squared = means.filter(regex="^(rmse|se)")
    return means.mask(means.index.isin(squared.index), squared**0.5)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", default="coverage", choices=PARTS)
    parser.add_argument("--studies", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", default="")
    options, results = parser.parse_args(), {}
    run = RUNS.get(options.part, study)
    for place, (name, c) in enumerate(PARTS[options.part].items()):
        if options.only in name:
            seeds = ([options.seed, place, k] for k in range(options.studies))
            results[name] = summary([run(c, np.random.default_rng(seed)) for seed in seeds])
    print(pd.DataFrame(results).T.round(4).to_string())


if __name__ == "__main__":
    main()
