"""Time scorelab.calibrate against the installed peers, at equal accuracy, on simulated scores.

    python tests/benchmarks/calibration.py [CASE ...] [--peers NAME ...] [--seed N]

Each peer tries more quadrature points and tighter tolerances until every parameter is within the
case's bound of a tightly converged solution; only that run's time counts. The R peers need
Rscript on PATH. The 2pl case also times whole score equity studies against those fits. Run it
on an idle machine: times are wall times.
"""

import argparse
import io
import secrets
import time
import timeit
from functools import partial
from typing import NamedTuple

import equity_studies
import numpy as np
import pandas as pd
import peers
from optimum import optimum

import scorelab
from scorelab.psychometrics.irt import Curves


class Case(NamedTuple):
    model: str
    people: int
    items: int
    points: int = 1  # the most that an item can earn
    bound: float = 0.003  # the largest error allowed in any parameter


CASES = {
    "2pl": Case("2pl", 19_162, 100),
    "rasch": Case("rasch", 19_162, 100, bound=0.01),
    "3pl": Case("3pl", 19_162, 100, bound=0.01),
    "2pl_tight": Case("2pl", 19_162, 100, bound=0.0003),
    "rasch_tight": Case("rasch", 19_162, 100, bound=0.001),
    "small": Case("2pl", 500, 20),
    "large": Case("2pl", 200_000, 200),
    "partial_credit": Case("2pl", 19_162, 40, points=3),
}
PATIENCE = 180
POINTS = [15, 21, 31, 41, 51, 61, 81, 121]
TOLERANCES = [1e-2, 3e-3, 1e-3, 3e-4, 1e-4, 3e-5, 1e-5]


def simulate(case, rng):
    """Scores, and the true parameters in the peers' columns."""
    a = rng.lognormal(0, 0.25 * (case.model != "rasch"), case.items) / np.sqrt(case.points)
    c = rng.uniform(0.1, 0.3, case.items) * (case.model == "3pl")
    steps = np.sort(rng.normal(-0.3, 0.9, (case.items, case.points)))
    d = -a[:, None] * steps.cumsum(axis=1)
    curves = Curves(a, np.pad(d, [(0, 0), (1, 0)]), c)
    scores = pd.DataFrame(curves.draw(rng.standard_normal(case.people), rng)).add_prefix("Q")
    truth = pd.DataFrame(d, scores.columns, [f"d{k + 1}" for k in range(case.points)])
    return scores, truth.assign(a=a, c=c)


def measured(seconds, table, best, case, settings):
    errors = peers.REFERENCE["largest_differences"](table, best)
    error = max(errors.values())
    return {"seconds": seconds, **errors, "accurate": error <= case.bound, "settings": settings}


def time_scorelab(scores, case, best):
    """The median of twenty calls, after one that warms the caches."""
    times = []
    for _ in range(21):
        start = time.perf_counter()
        fit = scorelab.calibrate(scores, case.model, prior=case.model == "3pl")
        fit.items  # noqa: B018 (building the table is part of the work)
        times.append(time.perf_counter() - start)
    table = peers.REFERENCE["parameters"](fit)
    return measured(np.median(times[1:]), table, best, case, f"{fit.cycles} cycles")


def time_weighted(scores, case, rng):
    """The same with log-normal weights. The peers are not timed again."""
    weights = rng.lognormal(0, 0.5, len(scores))
    fit = partial(scorelab.calibrate, scores, case.model, weights=weights)
    return np.median(timeit.repeat(lambda: fit().items, number=1, repeat=21))


def time_peer(name, peer, scores, case, best, patience):
    """The peer's fastest accurate run or, if patience runs out first, its most accurate one."""
    peer(scores.iloc[:500, :8], case.model, 21, 0.01)  # loads what a first call would
    deadline, runs = time.monotonic() + patience, {}

    def error(points, tolerance):
        if (points, tolerance) not in runs:
            settings = f"{points} points, tolerance {tolerance:g}"
            run = measured(*peer(scores, case.model, points, tolerance), best, case, settings)
            run["error"] = max(run["slope"], run["intercept"], run["c"])
            runs[points, tolerance] = run
            print(f"  {name}, {settings}: {run['seconds']:.3f} s, {run['error']:.4f}", flush=True)
        return runs[points, tolerance]["error"]

    # From a guess that suits the test's length, tighten whichever setting helps more. Then
    # loosen each in turn for as long as the fit stays accurate.
    at = np.array([np.searchsorted(POINTS, 3 * np.sqrt(case.items)), TOLERANCES.index(1e-4)])
    moves = [(1, 0)] if name == "girth" else [(1, 0), (0, 1)]  # girth has no tolerance to set
    size = (len(POINTS), len(TOLERANCES))

    def error_at(place):
        return error(POINTS[place[0]], TOLERANCES[place[1]])

    while error_at(at) > case.bound and time.monotonic() < deadline:
        tighter = [at + move for move in moves if (at + move < size).all()]
        if not tighter:
            break
        at = min(tighter, key=error_at)
    for move in moves if error_at(at) <= case.bound else []:
        while (at - move >= 0).all() and error_at(at - move) <= case.bound:
            at = at - move
    chosen = min(runs.values(), key=lambda run: (max(run["error"], case.bound), run["seconds"]))
    return {key: value for key, value in chosen.items() if key != "error"}


def benchmark(case, rng, names, patience):
    scores, truth = simulate(case, rng)
    best = optimum(scores, case.model, truth)
    rows = {"scorelab": time_scorelab(scores, case, best)}
    from_csv = pd.read_csv(io.StringIO(scores.astype(int).to_csv(index=False)))
    rows["scorelab, from read_csv"] = time_scorelab(from_csv, case, best)
    rows["scorelab, weighted"] = {"seconds": time_weighted(scores, case, rng), "accurate": False}
    for name, peer in peers.installed(case.model).items():
        if not names or name in names:
            rows[name] = time_peer(name, peer, scores, case, best, patience)
    table = pd.DataFrame.from_dict(rows, orient="index")
    table.insert(1, "ratio", table["seconds"] / table.loc["scorelab", "seconds"])
    return table.rename(columns={key: f"{key} error" for key in ("slope", "intercept", "c")})


def compare(name, seed, names=None, people=None, patience=PATIENCE):
    """Print one case's table, and return the seconds of each accurate peer."""
    case = CASES[name]._replace(people=people or CASES[name].people)
    print(f"\n{name}: {case.people:,} x {case.items}, bound {case.bound}, seed {seed}")
    table = benchmark(case, np.random.default_rng(seed), names, patience)
    print(table.to_string(float_format="{:.4f}".format, formatters={"ratio": "{:.0f}".format}))
    rivals = table[table["accurate"]].filter(regex="^(?!scorelab)", axis=0)
    if not table.loc["scorelab", "accurate"]:
        print("scorelab missed the bound, so the ratios do not count.")
    elif len(rivals):
        fastest, ratio = rivals["ratio"].idxmin(), rivals["ratio"].min()
        print(f"The fastest accurate peer, {fastest}, takes {ratio:.0f}x as long.")
    if name == "2pl" and len(rivals):
        equity_studies.compare(rivals["seconds"], seed)
    return rivals["seconds"]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", help=f"of {', '.join(CASES)}; default: the first three")
    parser.add_argument("--peers", nargs="+", help='only these, such as "R TAM" "Python mirt"')
    parser.add_argument("--people", type=int, help="instead of each case's own number")
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6), help="default: fresh")
    parser.add_argument(
        "--patience",
        type=float,
        default=PATIENCE,
        help="seconds to find accurate settings",
    )
    options = parser.parse_args()
    for name in options.cases or list(CASES)[:3]:
        if name not in CASES:
            parser.error(f"there is no case {name!r}")
        compare(name, options.seed, options.peers, options.people, options.patience)


if __name__ == "__main__":
    main()
