"""Simulated score equity studies whose truth is known, and what the rules make of them."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, reduce
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from numpy.typing import NDArray
from scipy.optimize import brentq
from threadpoolctl import threadpool_limits

from scorelab.equity.analysis.conversions import convert
from scorelab.equity.analysis.differences import ranges
from scorelab.equity.analysis.indices import compare
from scorelab.equity.analysis.standard_errors import Errors, sampling_errors
from scorelab.equity.analysis.verdicts import INCONCLUSIVE, MATTERS, NEGLIGIBLE, judged
from scorelab.equity.design.planning import plan
from scorelab.equity.design.scales import Scale
from scorelab.equity.design.structure import Design, Subgroup
from scorelab.equity.settings import EquitySettings, Method
from scorelab.equity.thresholds import SMALLEST_FOR_VERDICT
from scorelab.errors import InputError
from scorelab.examples.simulation import respond, school_effects
from scorelab.psychometrics import irt
from scorelab.psychometrics.irt.curves import Array
from scorelab.psychometrics.sampling import identify
from scorelab.responses import Form, Responses

NEW, SECTION, VARIABLE = "new", "Test", "group"
FOCAL = Subgroup(VARIABLE, "focal")
LABELS = ["focal", "other", "not reported"]
PILOT = 10_000  # people in the subgroup, and as many outside it


@dataclass(frozen=True)
class ItemPool:
    """True item curves, and each form's items as positions among them. The new form comes first.

    The rest is by reference form, except `abilities`, which has each form's mean and SD where they
    are not 0 and 1. Without `scales`, scores are raw points.
    """

    curves: irt.Curves
    forms: dict[str, Array]
    anchors: dict[str, Array]
    abilities: dict[str, tuple[float, float]]
    scales: dict[str, Scale] = field(default_factory=dict)
    dtm: float = 0.5

    @property
    def names(self) -> pd.Index:
        return pd.Index([f"I{k + 1:03}" for k in range(len(self.curves.slope))], name="item")

    def eased(self, items: Array, logits: float | Array) -> irt.Curves:
        """The curves, with the items at these positions easier by so many logits."""
        by = logits * np.isin(np.arange(len(self.curves.slope)), items)
        intercept = self.curves.intercept + np.outer(by, self.curves.points)
        return replace(self.curves, intercept=intercept)


@dataclass(frozen=True)
class Scenario:
    """A new form and its reference forms, each taken by `total` people, `focal` of them focal.

    The test is invented, unless it is one's `own`. The violation is that the first
    `drifting` anchors of each link are `drift` logits easier for the focal group than for the
    others, on the new form only; on average over both groups they are unchanged. The last `leaked`
    anchors are a logit easier there for everybody. `gap` is the focal group's ability less the
    others', in SD, and the new form's own items are `harder` by that many SD. `missing` and
    `misreported` are shares of the background answers; weaker test takers skip more often.
    Each form has its own `schools`, which lie wholly in one group and are better or worse at each
    item, with this `school_sd`.
    """

    focal: int = 1000
    total: int = 12_000
    items: int = 60
    references: int = 1
    gap: float = 0.0
    drift: float = 0.0
    drifting: int = 5
    guessing: float = 0.0
    partial_credit: float = 0.0
    slope_spread: float = 0.3
    missing: float = 0.0
    misreported: float = 0.0
    harder: float = 0.0
    leaked: int = 0
    schools: int = 0
    school_sd: float = 0.35
    cut_scores: tuple[float, ...] = ()
    method: Method = field(default_factory=Method)
    test_seed: int = 0
    own: ItemPool | None = None

    @cached_property
    def pool(self) -> ItemPool:
        """The test, made `harder` and open to `guessing`."""
        pool = self.own or self._invented()
        only_new = reduce(np.setdiff1d, pool.forms.values())
        curves = pool.eased(only_new, -self.harder * pool.curves.slope)
        guess = np.maximum(curves.guess, self.guessing * (curves.highest == 1))
        abilities = pool.abilities if self.method.anchored else {}
        return replace(pool, curves=replace(curves, guess=guess), abilities=abilities)

    def _invented(self) -> ItemPool:
        """Log-normal slopes of median 1.1 and N(0, 0.8²) difficulties. A quarter are anchors."""
        rng, items, linking = np.random.default_rng(self.test_seed), self.items, self.items // 4
        size = (self.references + 1) * items
        slope = 1.1 * rng.lognormal(0, self.slope_spread, size)
        curves = irt.Curves.dichotomous(slope, rng.normal(0, 0.8, size))
        if (graded := rng.random(size) < self.partial_credit).any():
            one = curves.intercept[:, 1]
            steps = [0 * one, one + 0.5 * graded, np.where(graded, 2 * one, -np.inf)]
            curves = irt.Curves(slope, np.column_stack(steps), curves.guess)
        anchors = {f"old {k + 1}": k * linking + np.arange(linking) for k in range(self.references)}
        forms = {NEW: np.arange(items)}
        for k, (form, common) in enumerate(anchors.items(), start=1):
            forms[form] = np.append(common, k * items + np.arange(linking, items))
        return ItemPool(curves, forms, anchors, {NEW: (0.1, 1.0)})

    def among_anchors(self, part: slice) -> NDArray[np.bool_]:
        """Which of the new form's items are in this part of some link's anchors.

        Forms that share no items have none, and the new form's own items stand in.
        """
        new = self.pool.forms[NEW]
        chosen = [(items if len(items) else new)[part] for items in self.pool.anchors.values()]
        return np.isin(new, np.concatenate(chosen))

    def scaled(self, focal: int) -> "Scenario":
        """The same populations, sampled so as to hold this many focal people."""
        return replace(self, focal=focal, total=round(self.total * focal / self.focal))


def sample(scenario: Scenario, seed: int | list[int]) -> Responses:
    """Fresh people for every form, or one single group."""
    rng, pool, n = np.random.default_rng(seed), scenario.pool, scenario.total
    names, focal, forms = pool.names, np.arange(n) < scenario.focal, {}
    paired, school = scenario.method.design == "single_group", np.arange(n) * scenario.schools // n
    for place, (form, positions) in enumerate(pool.forms.items()):
        if not (paired and place):
            mean, sd = pool.abilities.get(form, (0, 1))
            theta = mean + sd * (rng.normal(size=n) + scenario.gap * focal)
        curves, shift = pool.curves.take(positions), np.zeros((2, len(positions)))
        if form == NEW:
            drift = scenario.drift * scenario.among_anchors(slice(scenario.drifting))
            shift += np.outer([1 - focal.mean(), -focal.mean()], drift)
            shift += scenario.among_anchors(slice(-1, -1 - scenario.leaked, -1))
        advantage = (shift / curves.slope)[(~focal).astype(int)] if shift.any() else None
        clusters = None
        if scenario.schools:
            effects = school_effects(school, len(positions), scenario.school_sd, rng)
            advantage = effects if advantage is None else effects + advantage
            clusters = identify(np.arange(scenario.schools) + place * n)[school]
        scores = respond(curves, theta, rng, advantage=advantage)
        if not (paired and place):
            codes = (focal == (rng.random(n) < scenario.misreported)).astype(int)
            codes[rng.random(n) < 2 * scenario.missing / (1 + np.exp(theta))] = 2
        answers = pd.DataFrame(scores, columns=names[positions], copy=False)
        background = pd.DataFrame({VARIABLE: pd.Categorical.from_codes(codes, LABELS)})
        persons = identify(np.arange(n)) if paired else None
        forms[form] = Form(answers, background, clusters=clusters, persons=persons)
    items = pd.DataFrame({"section": SECTION, "max_score": pool.curves.highest}, index=names)
    return Responses(forms, items)


def settings(scenario: Scenario) -> EquitySettings:
    """The study that analyses a scenario."""
    pool = scenario.pool
    keys: dict = {"new_form": NEW, "reference_forms": [*pool.anchors], "groups": [VARIABLE]}
    if scenario.own and scenario.method.anchored:
        keys["anchors"] = {form: list(pool.names[items]) for form, items in pool.anchors.items()}
    if scenario.cut_scores:
        keys["cut_scores"] = list(scenario.cut_scores)
    return EquitySettings(**keys, **vars(scenario.method), dtm=pool.dtm, simulated=True)


def design(scenario: Scenario, seed: int | list[int]) -> Design:
    """One simulated study, ready to be calibrated."""
    tables = [
        pd.DataFrame({"section": SECTION, "form": form, "raw": table.raw, "scale": table.scale})
        for form, table in scenario.pool.scales.items()
    ]
    return plan(sample(scenario, seed), settings(scenario), pd.concat(tables) if tables else None)


def planted(scenario: Scenario, dtms: float) -> Scenario:
    """The scenario with the drift that gives the focal group a true RESD of this many DTMs.

    The drift is solved on the true item curves, linked by Stocking-Lord and equated by true
    score, with the total group's conversion as that of the items without drift.
    """
    if not dtms:
        return replace(scenario, drift=0.0)
    pool, anchored = scenario.pool, scenario.method.anchored
    mean, sd = pool.abilities.get(NEW, (0, 1))
    curves = pool.curves.rescale(1 / sd, -mean / sd - scenario.gap)  # the focal group is N(0, 1)
    drifting = pool.forms[NEW][scenario.among_anchors(slice(scenario.drifting))]
    external = scenario.method.design == "external_anchor"
    unscored = np.concatenate([[], *(pool.anchors.values() if external else [])])
    scored = {form: np.setdiff1d(items, unscored) for form, items in pool.forms.items()}
    theta, density = irt.normal_grid()

    def equated(drift: float) -> tuple[Array, Array]:
        eased = replace(pool, curves=curves).eased(drifting, drift)
        new, results = eased.take(scored[NEW]), []
        for form, anchors in pool.anchors.items():
            link = irt.link(eased.take(anchors), curves.take(anchors)) if anchored else None
            constants = (link.slope, link.intercept) if link else (1.0, 0.0)
            scores = irt.equate(new, curves.take(scored[form]), *constants).scores
            results.append(pool.scales[form](scores) if pool.scales else scores)
        return np.mean(results, axis=0), density @ irt.score_distribution(new, theta)

    def excess(drift: float) -> float:
        scores, people = equated(drift * (1 - scenario.focal / scenario.total))
        gap = scores - equated(0.0)[0]
        return float(np.sqrt(people @ gap**2)) - abs(dtms) * pool.dtm

    limit = 6.0 * np.sign(dtms)
    if excess(limit) < 0:
        raise InputError(f"violations: {dtms:g} DTMs is more than drifting anchors can cause here.")
    return replace(scenario, drift=brentq(excess, 0.0, limit, xtol=1e-4))


@cache
def example_errors() -> Errors:
    """The `Errors` of a simulated study, which hold its `conversions` and its `design`.

    Forms "new" and "old 1" have 24 items in the section "Test", and a pass mark of 12. On the new
    form, anchors I001 and I002 are easier for the "focal" group than for the "other" one.
    """
    unfair = Scenario(800, 2400, 24, drift=1.5, drifting=2, cut_scores=(12,))
    return sampling_errors(convert(design(unfair, seed=0)))


def repeat(trial: Callable, arguments: Iterable[tuple], jobs: int | None = None) -> list:
    """Call `trial` on each tuple through joblib, whose active backend and job count apply.

    Each call has one BLAS thread, so that results do not depend on the number of workers.
    """
    with warnings.catch_warnings():  # joblib replaces a worker that has grown, and loses no trial.
        warnings.filterwarnings("ignore", "A worker stopped while some jobs")
        return Parallel(jobs)(delayed(_on_one_thread)(trial, *each) for each in arguments)


def _on_one_thread(trial: Callable, *arguments: object) -> Any:
    with threadpool_limits(1):
        return trial(*arguments)


def outcome(scenario: Scenario, seed: list[int]) -> dict[str, float]:
    """One study's RESD for the focal group, and what each rule concludes from it."""
    conversions = convert(design(scenario, seed))
    rows = judged(sampling_errors(conversions))
    row = rows[(rows["group"] == FOCAL.group) & rows["cut_score"].isna()].iloc[0]
    crossed = FOCAL.group in set(ranges(conversions)["group"])
    paper = {"curve_over_dtm": crossed, "over_dtm": row["resd"] >= row["dtm"]}
    called = {verdict: row["verdict"] == verdict for verdict in (MATTERS, NEGLIGIBLE, INCONCLUSIVE)}
    return {"mean_resd": row["resd"], **paper, "explained": row["explained"], **called}


def rates(
    name: str, tests: dict[Any, Scenario], violations: Sequence[float], studies: int, seed: int
) -> pd.DataFrame:
    """For each test, violation and rule, the share of studies with its 95% Wilson interval.

    The tests' keys stand in the column `name`.
    """
    from scipy.stats import binomtest  # slow to import, and the workers do without it

    conditions = list(product(tests, violations))
    scenarios = [planted(tests[key], dtms) for key, dtms in conditions]
    runs = [(each, [seed, at, k]) for at, each in enumerate(scenarios) for k in range(studies)]
    index = pd.MultiIndex.from_tuples(conditions, names=[name, "violation"])
    results = pd.DataFrame(repeat(outcome, runs, -1), index.repeat(studies)).astype(float)
    means = results.groupby(index.names, sort=False).mean().reset_index()
    table = means.melt([*index.names, "mean_resd"], var_name="rule", value_name="rate")
    counts = (binomtest(round(rate * studies), studies) for rate in table["rate"])
    table[["low", "high"]] = [tuple(count.proportion_ci(method="wilson")) for count in counts]
    return table.assign(studies=studies)


def by_size_and_violation(
    base: Scenario, sizes: Sequence[int], violations: Sequence[float], studies: int, seed: int
) -> pd.DataFrame:
    """Rates for each subgroup size and each true RESD, given in DTMs."""
    tests = {size: replace(base, focal=size) for size in sizes}
    return rates("size", tests, violations, studies, seed)


def people_needed(
    scenario: Scenario,
    observed: pd.DataFrame | None = None,
    shares: Sequence[float] = (0.05, 0.1, 0.25, 0.5),
    seed: int = 0,
) -> pd.DataFrame:
    """For a subgroup of each `share`, the `size` on each form that clears it four times in five.

    One large simulated study gives the noise in RESD, whose variance goes as (1 − share) / size.
    `observed` has the `n`, `share` and `resd_noise` of a real study's subgroups. Their variance
    over the simulation's is the `design_effect`, which `size_as_sampled` allows for.
    """
    pilot = design(replace(scenario, focal=PILOT, total=2 * PILOT, drift=0.0), [seed, 0, 2])
    errors = sampling_errors(convert(replace(pilot, subgroups=(FOCAL,))))
    noise = compare(errors, SECTION, FOCAL).noise
    share, effect = pd.Series(shares, dtype=float), np.nan
    if observed is not None and len(small := observed[observed["share"] < 0.9]):
        variance = small["resd_noise"] ** 2 * small["n"] / (1 - small["share"])
        effect = variance.median() / (noise.typical**2 * 2 * PILOT)
    exact = 2 * PILOT * (1 - share) * (noise.bound_if_fair() / scenario.pool.dtm) ** 2
    size, sampled = (
        people.clip(lower=SMALLEST_FOR_VERDICT).round(-1).astype("Int64")
        for people in (exact, exact * effect)
    )
    table = pd.DataFrame({"share": share, "size": size, "design_effect": effect})
    total = (sampled.fillna(size) / share).round().astype(int)
    return table.assign(size_as_sampled=sampled, total=total)
