"""Time and peak memory of both studies through each interface, at three sizes.

    python tests/benchmarks/interfaces.py [--sizes small paper tenfold] [--seed N]

The data are simulated from a fresh seed and written as CSV: 2,000 x 30 for `small`, the stand-ins
for `paper`, and each of their people ten times for `tenfold`. The interfaces are:

  reading   a new process that only reads and checks the files
  function  a new process that reads them and calls the library, drawing nothing
  notebook  plain papermill, to the report
  command   scorelab run, which adds the method page; then with weights and clusters too
"""

import argparse
import secrets
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.csv
import yaml
from measuring import measure, run_study

from scorelab import data
from scorelab.equity import power
from scorelab.shipped import shipped
from scorelab.subscores.simulation import correlated_traits, simulate

STUDIES = {"score_equity": "equity_simulated", "subscore_structure": "subscores_simulated"}
SIZES = ["small", "paper", "tenfold"]
READ = """
from scorelab import data
settings = data.load_study("study.yml")
sample = data.read_responses(settings)
"""
FUNCTIONS = {
    "score_equity": """
from scorelab import equity
design = equity.plan(sample, settings, data.read_scale(settings, sample))
links = equity.link_groups(design, equity.calibrate_groups(design))
errors = equity.sampling_errors(equity.equate_groups(design, links))
equity.verdicts(errors), equity.bands(errors)
""",
    "subscore_structure": """
from scorelab import subscores
sets = subscores.choose_data_sets(sample, settings.pool_size, settings.forms)
for each in sets.every.values():
    subscores.correlation_matrix(each), subscores.parallel_analysis(each)
    subscores.confirm(subscores.fold_sums(each, subscores.one_trait(each)))
""",
}


def write_small(study, folder, seed):
    rng = np.random.default_rng(seed)
    keys = {"study": study, "responses": "responses.csv", "groups": ["group"]}
    if study == "score_equity":
        forms = power.sample(power.Scenario(focal=400, total=1000, items=30), seed).forms
        table = pd.concat(f.scores.join(f.background).assign(form=n) for n, f in forms.items())
        keys |= {"items": "I0*", "form_column": "form"}
        keys |= {"new_form": "new", "reference_forms": ["old 1"]}
    else:
        table = simulate(correlated_traits(2000, 3, 0.7, rng), [10] * 3, rng).scores
        keys["items"] = list(table.columns)
        table = table.assign(group=rng.choice(["a", "b", "c"], len(table)))
    table.to_csv(folder / "responses.csv", index=False)
    return keys


def write_stand_in(study, folder, seed, copies):
    source = shipped("data", "studies", f"{STUDIES[study]}.yml")
    keys = yaml.safe_load(source.read_text("utf-8")) | {"seed": seed}
    for file, path in data.input_files(data.settings_from(study, keys)).items():
        if file == keys["responses"]:  # long data
            frame, keys["responses"] = pd.read_parquet(path), "long.csv"
            people = pd.factorize(frame["id"])[0]
            with (folder / "long.csv").open("w", encoding="utf-8", newline="") as out:
                for copy in range(copies):
                    frame["id"] = people * copies + copy
                    frame.to_csv(out, index=False, header=not copy)
        elif file in (keys["items"], keys.get("scale")):
            shutil.copyfile(path, folder / file)
        else:
            header, rows = path.read_bytes().split(b"\n", 1)
            (folder / file).write_bytes(header + b"\n" + rows * copies)
    return keys | {"example": None, "zeros": "earned"}  # Copies make a pile of two people's zeros.


def sampled(folder, keys):
    """Give every person in the study's files a weight, and a school of about a hundred."""
    files = keys["responses"]
    for file in files.values() if isinstance(files, dict) else [files]:
        table = pyarrow.csv.read_csv(folder / file)
        person = table["id"].to_numpy() if "id" in table.column_names else np.arange(len(table))
        luck = pd.util.hash_array(person)
        table = table.append_column("weight", [1 + luck % 300 / 100])
        table = table.append_column("school", [luck // 300 % np.uint64(person.max() // 100)])
        pyarrow.csv.write_csv(table, folder / file)
    return keys | {"weight_column": "weight", "cluster_column": "school", "simulated": True}


def main(sizes, seed):
    with tempfile.TemporaryDirectory() as name:
        seconds = min(measure(["-m", "scorelab", "--help"], name).seconds for _ in range(3))
    print(f"\nInterfaces, seed {seed}. scorelab --help: {seconds:.2f} s")
    for study in STUDIES:
        sampled_runs = {}
        interfaces = {
            "reading": ["-c", READ],
            "function": ["-c", READ + FUNCTIONS[study]],
            "notebook": ["-m", "papermill", shipped("notebooks", f"{study}.ipynb")]
            + ["out.ipynb", "-p", "study_file", "study.yml", "-p", "output_dir", "by_papermill"],
            "command": ["-m", "scorelab", "run", "study.yml", "--out", "report"],
        }
        for size in sizes:
            with tempfile.TemporaryDirectory() as name:
                folder = Path(name)
                if size == "small":
                    keys = write_small(study, folder, seed)
                else:
                    keys = write_stand_in(study, folder, seed, 10 if size == "tenfold" else 1)
                text = yaml.safe_dump(keys | {"simulated": True}, sort_keys=False)
                (folder / "study.yml").write_text(text, "utf-8")
                found = {key: measure(arguments, folder) for key, arguments in interfaces.items()}
                if size != "small":
                    sampled_runs[size] = run_study(folder, sampled(folder, keys))
                    found["with weights and clusters"] = sampled_runs[size]
            cells = (
                f"{k} {run.seconds:5.1f} s {run.gigabytes:4.2f} GB" for k, run in found.items()
            )
            ratio = f"notebook / command {found['notebook'].seconds / found['command'].seconds:.2f}"
            print(f"{study:19}{size:8}", *cells, ratio, sep="   ", flush=True)
        if len(sampled_runs) == 2:
            ratio = sampled_runs["tenfold"].seconds / sampled_runs["paper"].seconds
            print(f"With weights and clusters, ten times the people take {ratio:.1f}x as long.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=SIZES)
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6), help="default: fresh")
    main(**vars(parser.parse_args()))
