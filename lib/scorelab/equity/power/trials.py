"""Run many simulated studies, and count how often each rule raises the alarm."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import product
from typing import TypeVar

import pandas as pd
from joblib import Parallel, delayed
from threadpoolctl import threadpool_limits

from scorelab.equity.analysis.conversions import convert
from scorelab.equity.analysis.indices import ranges
from scorelab.equity.analysis.standard_errors import sampling_errors
from scorelab.equity.analysis.verdicts import INCONCLUSIVE, MATTERS, NEGLIGIBLE, verdicts
from scorelab.equity.power.scenarios import FOCAL, Scenario, design, planted

Result = TypeVar("Result")
LARGEST_TRIED = 25_000  # people on a form, in the check of a planned size
RULES = {
    "curve_over_dtm": "Paper: the curve crosses the DTM",
    "over_dtm": "Paper: RESD reaches the DTM",
    MATTERS: "Verdict: matters",
    NEGLIGIBLE: "Verdict: negligible",
    INCONCLUSIVE: "Verdict: inconclusive",
}


def repeat(
    trial: Callable[..., Result], arguments: Iterable[tuple], jobs: int | None = None
) -> list[Result]:
    """Call `trial` on each tuple through joblib, whose active backend and job count apply.

    Each call has one BLAS thread, so that results do not depend on the number of workers.
    """
    return Parallel(jobs)(delayed(_on_one_thread)(trial, *each) for each in arguments)


def _on_one_thread(trial: Callable[..., Result], *arguments: object) -> Result:
    with threadpool_limits(1):
        return trial(*arguments)


def outcome(scenario: Scenario, seed: list[int]) -> dict[str, float]:
    """One study's RESD for the focal group, and what each rule concludes from it."""
    conversions = convert(design(scenario, seed))
    row = verdicts(sampling_errors(conversions)).set_index("group").loc[FOCAL.group]
    crossed = (ranges(conversions)["group"] == FOCAL.group).any()
    called = {verdict: row["verdict"] == verdict for verdict in (MATTERS, NEGLIGIBLE, INCONCLUSIVE)}
    return {
        "resd": row["resd"],
        "curve_over_dtm": crossed,
        **row[["over_dtm", "explained"]],
        **called,
    }


def rates(
    conditions: dict[tuple, Scenario], names: list[str], studies: int, seed: int
) -> pd.DataFrame:
    """For each condition and rule, the share of studies with its 95% Wilson interval."""
    from scipy.stats import binomtest  # slow to import, and the workers do without it

    runs = list(product(enumerate(conditions), range(studies)))
    results = repeat(outcome, [(conditions[key], [seed, place, k]) for (place, key), k in runs], -1)
    index = pd.MultiIndex.from_tuples([key for (_, key), _ in runs], names=names)
    means = pd.DataFrame(results, index).astype(float).groupby(names, sort=False).mean()
    table = means.rename(columns={"resd": "mean_resd"}).reset_index()
    table = table.melt([*names, "mean_resd"], var_name="rule", value_name="rate")
    tests = (binomtest(round(rate * studies), studies) for rate in table["rate"])
    table[["low", "high"]] = [tuple(test.proportion_ci(method="wilson")) for test in tests]
    return table.assign(studies=studies)


def by_size_and_violation(
    base: Scenario, sizes: Sequence[int], violations: Sequence[float], studies: int, seed: int
) -> pd.DataFrame:
    """Rates for each subgroup size and each true RESD, given in DTMs."""
    conditions = {
        (size, dtms): planted(replace(base, focal=size), dtms)
        for size, dtms in product(sizes, violations)
    }
    return rates(conditions, ["size", "violation"], studies, seed)


def at_planned_sizes(base: Scenario, needed: pd.DataFrame, studies: int, seed: int) -> pd.DataFrame:
    """Rates on a fair test, at each `share` and `size` of `people_needed` that is affordable."""
    conditions = {
        (share, size): replace(base, focal=size, total=round(size / share))
        for share, size in zip(needed["share"], needed["size"].astype(int), strict=True)
        if size / share <= LARGEST_TRIED
    }
    if not conditions:
        return pd.DataFrame(columns=["share", "size", "rule", "rate", "low", "high"], dtype=float)
    return rates(conditions, ["share", "size"], studies, seed + 3)


def by_questionnaire_fault(
    base: Scenario, violations: Sequence[float], studies: int, seed: int
) -> pd.DataFrame:
    """Rates when some background answers are missing, or wrong."""
    faults = {
        "none": base,
        "40% missing": replace(base, missing=0.4),
        "10% misreported": replace(base, misreported=0.1),
        "25% misreported": replace(base, misreported=0.25),
    }
    conditions = {
        (fault, dtms): planted(faults[fault], dtms) for fault, dtms in product(faults, violations)
    }
    return rates(conditions, ["fault", "violation"], studies, seed + 1)


def by_guessing(
    base: Scenario, violations: Sequence[float], studies: int, seed: int
) -> pd.DataFrame:
    """Rates for a weak quarter of the people on a much harder new form, with and without guessing.

    The 2PL then finds a difference on a fair test; the rule `explained` counts how often it is
    traced to the subgroup's ability.
    """
    weak = replace(base, focal=base.total // 4, gap=-1.5, harder=1.2)
    tests = {"no guessing": weak, "guessing": replace(weak, guessing=0.2)}
    conditions = {
        (name, dtms): planted(tests[name], dtms) for name, dtms in product(tests, violations)
    }
    return rates(conditions, ["condition", "violation"], studies, seed + 2)
