"""From file to report, beside an earlier commit, in the same run and on the same files.

    python tests/benchmarks/since_release.py [--commit 34248a1] [--seed N]

Each time is the least of two, with the two versions taking turns. Needs a git clone.
"""

import argparse
import secrets
import shutil
import subprocess
import tempfile
from pathlib import Path

import yaml
from interfaces import write_stand_in
from measuring import run_study

from scorelab.data.examples import example_folder
from scorelab.shipped import shipped

PISA = {"score_equity": "extra/equity_pisa_2009.yml", "subscore_structure": "subscores_pisa.yml"}


def write_pisa(study, folder):
    shutil.copytree(example_folder("pisa_2009"), folder, dirs_exist_ok=True)
    return yaml.safe_load(shipped("data", "studies", PISA[study]).read_bytes()) | {"example": None}


def main(commit, seed):
    """Print the times, and return today's."""
    today = {}
    print(f"\nFile to report, beside {commit}, seed {seed}")
    with tempfile.TemporaryDirectory() as name:
        old = Path(name, "old")
        subprocess.run(["git", "clone", "-q", "--no-checkout", shipped(), old], check=True)
        subprocess.run(["git", "checkout", "-q", commit], cwd=old, check=True)
        for study in PISA:
            for data in "the paper's size", "PISA 2009":
                folder = Path(tempfile.mkdtemp(dir=name))
                real = data == "PISA 2009"
                keys = write_pisa(study, folder) if real else write_stand_in(study, folder, seed, 1)
                then = {key: value for key, value in keys.items() if key not in ("source", "zeros")}
                runs = [
                    (run_study(folder, then, old / "lib").seconds, run_study(folder, keys).seconds)
                    for _ in range(2)
                ]
                before, now = map(min, zip(*runs, strict=True))
                line = f"then {before:5.1f} s   now {now:5.1f} s   ratio {now / before:.2f}"
                print(f"{study:19}{data:18}{line}", flush=True)
                today[study, data] = now
    return today


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--commit", default="34248a1")
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6), help="default: fresh")
    main(**vars(parser.parse_args()))
