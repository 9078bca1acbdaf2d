"""The model of correlated skills against R's TAM, on 10,000 × 60 with five skills.

python tests/benchmarks/skills.py [--million] [--seed N]

Times are CPU seconds. Ours is the median of nine fits, with the correlations' standard errors.
TAM fits the same 2PL model with 1,500 quasi-random nodes and otherwise its defaults, which takes
minutes. Without Rscript on PATH, only scorelab is timed. With --million, the command
`scorelab score` is timed instead, on a file of a million candidates.
"""

import argparse
import resource
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from scorelab import data, fit_skills, subscores
from scorelab.data.candidates import MODEL_FILE
from scorelab.subscores import scoring
from scorelab.subscores.simulation import simulate

TAM = """
x <- read.csv(commandArgs(TRUE)[1])
Q <- diag(5)[rep(1:5, each = 12), ]
time <- system.time(fit <- TAM::tam.mml.2pl(
  x, Q = Q, control = list(snodes = 1500, progress = FALSE), verbose = FALSE))
slopes <- (fit$B[, 2, ] %*% sqrt(diag(fit$variance)))
cat("\n", sum(time[1:2]), fit$iter, cov2cor(fit$variance), slopes)
"""


def cpu(work):
    start = time.process_time()
    work()
    return time.process_time() - start


def tam(scores):
    with tempfile.TemporaryDirectory() as folder:
        script, table = Path(folder, "tam.R"), Path(folder, "scores.csv")
        script.write_text(TAM)
        scores.astype(int).to_csv(table, index=False)
        run = subprocess.run(["Rscript", script, table], capture_output=True, text=True, check=True)
    seconds, cycles, *numbers = map(float, run.stdout.splitlines()[-1].split())
    return seconds, cycles, np.reshape(numbers[:25], (5, 5)), np.array(numbers[25:])


def million(test):
    table = test.scores.astype(int).rename_axis("id").reset_index()
    items = test.items["cluster"].map("Skill {}".format).rename("section").reset_index()
    keys = {"responses": table, "items": items, "id_column": "id"}
    responses = subscores.read(data.settings_from("subscore_structure", keys))
    advice = subscores.advise(subscores.fold_sums(subscores.choose_data_sets(responses)["pool"]))
    header, *rows = table.to_csv(index=False).splitlines(keepends=True)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, MODEL_FILE).write_text(scoring.model_text(advice, responses))
        with Path(folder, "new.csv").open("w") as file:
            file.write(header)
            file.writelines(f"C{copy}-{row}" for copy in range(100) for row in rows)
        command = "score", folder, Path(folder, "new.csv"), "--out", Path(folder, "scores.csv")
        subprocess.run([sys.executable, "-m", "scorelab", *command], check=True)
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(f"{used.ru_utime + used.ru_stime:.0f} s, and at most {used.ru_maxrss / 1e6:.2f} GB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--million", action="store_true")
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6), help="default: fresh")
    options = parser.parse_args()
    print(f"\nThe model of skills, seed {options.seed}")
    rng, loadings = np.random.default_rng(options.seed), np.array([0.95, 0.9, 0.85, 0.8, 0.7])
    truth = np.outer(loadings, loadings) + np.diag(1 - loadings**2)
    test = simulate(rng.multivariate_normal(np.zeros(5), truth, 10_000), [12] * 5, rng)
    if options.million:
        sys.exit(million(test))
    model = fit_skills(test.scores, test.items["cluster"])
    ours = np.median(
        [cpu(lambda: fit_skills(test.scores, test.items["cluster"])) for _ in range(9)]
    )
    correlations = model.correlations.to_numpy()
    print(f"scorelab: {ours:.3f} s, and {cpu(lambda: model.score(test.scores)):.3f} s to score")
    print(f"  largest error of a correlation: {np.abs(correlations - truth).max():.4f}")
    if shutil.which("Rscript"):
        seconds, cycles, theirs, slopes = tam(test.scores)
        print(f"TAM: {seconds:.0f} s in {cycles:.0f} cycles, {seconds / ours:,.0f} times as long")
        print(f"  largest error of a correlation: {np.abs(theirs - truth).max():.4f}")
        print(f"Largest difference in a correlation: {np.abs(theirs - correlations).max():.4f}")
        print(f"RMS difference in slopes: {np.sqrt(np.mean((slopes - model.items['a']) ** 2)):.4f}")
