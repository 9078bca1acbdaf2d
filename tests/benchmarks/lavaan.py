"""The confirmatory model against R's lavaan, on a simulated four-skill test with integrated tasks.

    python tests/benchmarks/lavaan.py [--seed N]

3,000 people take 60 right-or-wrong items and 13 rated tasks, seven of which need two skills. Both
programs start from the answers, and give the skills' correlations with standard errors. The times
are CPU seconds.
"""

import argparse
import secrets
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from scorelab import fit_skills
from scorelab.examples.simulation import partial_credit, respond
from scorelab.subscores.simulation import correlated_traits, simulate

SKILLS = ["Reading", "Listening", "Writing", "Speaking"]
TASKS = [([2], 2, 15), ([3], 4, 4), ([0, 3], 4, 4), ([1, 2], 3, 12)]  # skills, tasks and points
LAVAAN = """
suppressMessages(library(lavaan))
x <- read.csv(commandArgs(TRUE)[1])
time <- system.time(fit <- cfa(commandArgs(TRUE)[2], x, ordered = TRUE, std.lv = TRUE))
cat("\n", sum(time[1:2]), lavInspect(fit, "cor.lv"))
"""


def simulated(rng):
    abilities = correlated_traits(3000, 4, 0.7, rng)
    scores = simulate(abilities[:, :2], [30, 30], rng).scores
    skills = [pd.Series(np.repeat(SKILLS[:2], 30), scores.columns)]
    for number, (needs, count, points) in enumerate(TASKS):
        names = [f"T{number}_{task}" for task in range(count)]
        steps = np.tile(np.linspace(-2, 2, points), (count, 1))
        curves = partial_credit(np.full(count, 4 / points**0.5), steps)
        scores[names] = respond(curves, abilities[:, needs].mean(axis=1), rng)
        skills += [pd.Series(SKILLS[k], names) for k in needs]
    return scores, pd.concat(skills)


def lavaan(scores, skills):
    model = "; ".join(f"{s} =~ {' + '.join(skills.index[skills == s])}" for s in skills.unique())
    with tempfile.TemporaryDirectory() as folder:
        script, table = Path(folder, "cfa.R"), Path(folder, "scores.csv")
        script.write_text(LAVAAN)
        scores.astype(int).to_csv(table, index=False)
        command = ["Rscript", script, table, model]
        run = subprocess.run(command, capture_output=True, text=True, check=True)
    seconds, *numbers = map(float, run.stdout.splitlines()[-1].split())
    return seconds, np.reshape(numbers, (4, 4))


def compare(scores, skills):
    times = []
    for _ in range(9):
        start = time.process_time()
        model = fit_skills(scores, skills)
        times.append(time.process_time() - start)
    print(f"scorelab: {np.median(times):.3f} s")
    if shutil.which("Rscript"):
        seconds, theirs = lavaan(scores, skills)
        print(f"lavaan: {seconds:.1f} s, {seconds / np.median(times):,.0f} times as long")
        order = skills.unique()
        largest = np.abs(theirs - model.correlations.loc[order, order].to_numpy()).max()
        print(f"Largest difference in a correlation: {largest:.4f}")


def main(seed):
    print(f"\nThe confirmatory model, seed {seed}")
    compare(*simulated(np.random.default_rng(seed)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6), help="default: fresh")
    main(parser.parse_args().seed)
