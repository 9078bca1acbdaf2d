"""Parallel analysis against psych, and polychoric correlations against sirt, on 36,938 × 100.

python tests/benchmarks/subscores.py [--only WORD] [--seed N]

Times are CPU seconds, through the public functions. Ours include all set-up, spread over 100
replications. psych's is the extra time for further replications, with its cheapest options.
Without Rscript on PATH, only scorelab is timed.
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

import scorelab
from scorelab.subscores.simulation import correlated_traits, deal_forms, simulate

PEERS = """
suppressMessages({library(psych); library(sirt)})
options(mc.cores = 1)
x <- read.csv(commandArgs(TRUE)[1])
cpu <- function(work) tryCatch(
  sum(system.time(capture.output(suppressWarnings(suppressMessages(work))))[1:2]),
  error = function(e) NA)
parallel <- function(n) cpu(fa.parallel(x, fa = "pc", n.iter = n, sim = FALSE, plot = FALSE))
cat((parallel(6) - parallel(2)) / 4, cpu(polychoric2(x, cor.smooth = FALSE)))
"""


def designs(seed):
    rng = np.random.default_rng(seed)
    abilities = correlated_traits(36_938, 5, 0.7, rng)
    right_or_wrong = simulate(abilities, [20] * 5, rng).scores
    partial_credit = simulate(abilities, [20] * 5, rng, points=3).scores
    return {
        "164 forms": deal_forms(right_or_wrong, 0.3, rng, 164),
        "164 forms, partial credit": deal_forms(partial_credit, 0.3, rng, 164),
        "a pattern for each person": deal_forms(right_or_wrong, 0.3, rng),
        "complete": right_or_wrong,
    }


def cpu(work, scores):
    work(scores[:2000])  # imports
    start = time.process_time()
    work(scores)
    return time.process_time() - start


def peers(scores):
    if not shutil.which("Rscript"):
        return np.nan, np.nan
    with tempfile.TemporaryDirectory() as folder:
        script, table = Path(folder, "peers.R"), Path(folder, "scores.csv")
        script.write_text(PEERS)
        scores.astype("Int8").to_csv(table, index=False)
        run = subprocess.run(["Rscript", script, table], capture_output=True, text=True, check=True)
    return [float(word.replace("NA", "nan")) for word in run.stdout.split()[-2:]]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="")
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6), help="default: fresh")
    options, table = parser.parse_args(), {}
    print(f"\nParallel analysis and polychoric correlations, seed {options.seed}")
    for name, scores in designs(options.seed).items():
        if options.only in name:
            replication = cpu(scorelab.parallel_analysis, scores) / 100
            polychoric = cpu(scorelab.correlate, scores)
            psych, sirt = peers(scores)
            table[name] = {
                "replication": replication,
                "psych": psych,
                "ratio to psych": psych / replication,
                "polychoric": polychoric,
                "sirt": sirt,
                "ratio to sirt": sirt / polychoric,
            }
    print(pd.DataFrame(table).T.to_string(float_format="{:.4g}".format))
