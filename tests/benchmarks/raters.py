"""CPU time and memory of reading ratings and comparing their raters, and TAM's for the same.

    python tests/benchmarks/raters.py [--seed N] [--file RATINGS.csv] [--tam]

Simulated files have 25,000 ratings by 43 raters, and ten times as many of both. A file of your own
has the columns person, task and rater, in that order, and then the criteria. `--tam` needs Rscript
with TAM, and takes a minute or two.
"""

import argparse
import secrets
import subprocess
import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd

from scorelab import compare_raters, data
from scorelab.examples.simulation import allocate, rate


def simulated(path, times, rng):
    people, raters = 10_400 * times, 43 * times
    quality = rng.normal(size=(people, 1)) + rng.normal(0, 0.4, (people, 2))
    ratings = rate(
        allocate(people, 2, raters, rng), quality, rng.normal(0, 0.3, raters), rng, top=7
    )
    ratings.assign(rater=ratings["rater"].map("R{:03}".format)).to_csv(path, index=False)
    return path


def measure(path):
    """The raters' table, and the least seconds of three that it took to fit."""
    person, task, rater, *criteria = pd.read_csv(path, nrows=0)
    keys = {"id_column": person, "task_column": task, "rater_column": rater, "items": criteria}
    keys |= {"responses": path, "omitted": "not_given"}
    settings, times = data.settings_from("subscore_structure", keys), []
    for _ in range(3):
        start = time.process_time()
        responses = data.read_responses(settings)
        read = time.process_time()
        table = compare_raters(responses).table
        times.append((read - start, time.process_time() - read))
    tracemalloc.start()
    compare_raters(data.read_responses(settings))
    gigabytes, (reading, fitting) = (
        tracemalloc.get_traced_memory()[1] / 2**30,
        np.min(times, axis=0),
    )
    tracemalloc.stop()
    cost = f"read in {reading:.2f} CPU s, compared in {fitting:.2f}; {gigabytes:.2f} GB at most"
    print(f"{table['n'].sum():8,} ratings: {cost}", flush=True)
    return table, fitting


def main(seed, file=None, tam=False):
    print(f"\nRaters, seed {seed}")
    rng = np.random.default_rng(seed)
    with tempfile.TemporaryDirectory() as name:
        first = file or simulated(Path(name, "ratings.csv"), 1, rng)
        table, seconds = measure(first)
        if not file:
            measure(simulated(Path(name, "more.csv"), 10, rng))
        if tam:
            script = Path(__file__).parents[1] / "reference" / "many_facets.R"
            command = ["Rscript", script, first, Path(name, "tam.csv")]
            subprocess.run(command, check=True, capture_output=True)
            theirs = pd.read_csv(Path(name, "tam.csv"), index_col="rater")
            theirs = theirs.loc["rater" + table["rater"]]
            alike = np.corrcoef(theirs["severity"], table["severity"])[0, 1]
            ratio = theirs["seconds"].iloc[0] / seconds
            print(
                f"TAM takes {ratio:,.0f} times as long, and its severities correlate {alike:.4f}."
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6), help="default: fresh")
    parser.add_argument("--file", type=Path, help="ratings of your own")
    parser.add_argument("--tam", action="store_true", help="also fit TAM's many-facet model")
    main(**vars(parser.parse_args()))
