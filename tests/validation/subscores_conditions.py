"""The command line that the subscore simulations share."""

import argparse

import pandas as pd
from joblib import Parallel, delayed


def tabulate(description, study, conditions, studies, summarise=pd.DataFrame.mean):
    """Run `study(seed, **condition)` for each condition and seed, and print a row a condition."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--studies", type=int, default=studies)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--only", default="", help="only conditions with this in their name")
    arguments = parser.parse_args()
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.studies)
    for name, condition in conditions.items():
        if arguments.only in name:
            runs = Parallel(arguments.jobs)(delayed(study)(seed, **condition) for seed in seeds)
            row = summarise(pd.DataFrame(runs)).round(3)
            print(
                name,
                *(f"{measure} {value:g}" for measure, value in row.items()),
                sep=" | ",
                flush=True,
            )
