"""Simulated studies: how often each rule raises the alarm, and how many people clear a group."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from threadpoolctl import threadpool_limits

from scorelab.equity.analysis.comparison import compare
from scorelab.equity.analysis.conversions import convert
from scorelab.equity.analysis.indices import ranges
from scorelab.equity.analysis.standard_errors import Errors, sampling_errors
from scorelab.equity.analysis.verdicts import INCONCLUSIVE, MATTERS, NEGLIGIBLE, verdicts
from scorelab.equity.power.scenarios import FOCAL, SECTION, Scenario, design, planted
from scorelab.equity.thresholds import POWER, SMALLEST_FOR_VERDICT

SHARES = (0.05, 0.1, 0.25, 0.5)
PILOT = 10_000  # people in the subgroup, and as many outside it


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
    row = verdicts(sampling_errors(conversions)).set_index("group").loc[FOCAL.group]
    crossed = {"curve_over_dtm": FOCAL.group in set(ranges(conversions)["group"])}
    called = {verdict: row["verdict"] == verdict for verdict in (MATTERS, NEGLIGIBLE, INCONCLUSIVE)}
    return {"mean_resd": row["resd"], **crossed, **row[["over_dtm", "explained"]], **called}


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
    shares: Sequence[float] = SHARES,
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
    exact = 2 * PILOT * (1 - share) * (noise.upper(noise.quantile(POWER)) / scenario.pool.dtm) ** 2
    size, sampled = (
        people.clip(lower=SMALLEST_FOR_VERDICT).round(-1).astype("Int64")
        for people in (exact, exact * effect)
    )
    table = pd.DataFrame({"share": share, "size": size, "design_effect": effect})
    total = (sampled.fillna(size) / share).round().astype(int)
    return table.assign(size_as_sampled=sampled, total=total)
