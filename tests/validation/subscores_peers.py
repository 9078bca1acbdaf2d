"""Agreement with R: polychorics, rotated loadings, PRMSE, MANOVA and Tukey tests.

python tests/validation/subscores_peers.py FOLDER [--groups COLUMN ...] [--store FILE]

FOLDER holds one complete form, as responses.csv (or .csv.gz) and items.csv. Rscript must be on
PATH, with psych, sirt, GPArotation and jsonlite. The subscores are the items' first, second and
last thirds; with no groups, people are put in three by their score on the first two items.
"""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

from scorelab import subscores

FACTORS = [2, 3, 4]


def read(folder, variables):
    table = pd.read_csv(next(Path(folder).glob("responses.csv*")))
    scores = table[pd.read_csv(Path(folder) / "items.csv")["item"]]
    groups = table[variables] if variables else scores.iloc[:, :2].sum(axis=1).to_frame("start")
    codes = groups.apply(lambda column: pd.factorize(column, sort=True)[0])
    return scores, codes.map("g{:03}".format)


def thirds(scores):
    return np.arange(scores.shape[1]) * 3 // scores.shape[1]


def ask_r(scores, groups):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        scores.to_csv(folder / "scores.csv", index=False)
        groups.to_csv(folder / "groups.csv", index=False)
        task = {"factors": FACTORS, "clusters": thirds(scores).tolist()}
        (folder / "task.json").write_text(json.dumps(task))
        subprocess.run(["Rscript", Path(__file__).with_suffix(".R"), folder], check=True)
        return json.loads((folder / "r.json").read_text())


def differences(scores, groups, r):
    """The largest absolute difference from R in each result; relative, for MANOVA."""
    data = subscores.data_set(
        scores, pd.DataFrame({"section": thirds(scores)}, scores.columns), groups
    )
    matrix = subscores.correlate(data)
    found = {"polychoric": np.abs(matrix.to_numpy() - r["polychoric"]).max()}
    for name, theirs in r["loadings"].items():
        rotation, k = name.split()
        ours, theirs = (
            subscores.factor(matrix, int(k), rotation).loadings.to_numpy(),
            np.array(theirs),
        )
        gaps = np.abs(ours[:, :, None] - theirs[:, None] * np.sign(ours.T @ theirs)).max(axis=0)
        found[f"loadings, {name}"] = gaps[linear_sum_assignment(gaps)].max()
    trait, (partition,) = subscores.one_trait(data), subscores.declared_partitions(data.items)
    moments = subscores.score_moments(data, subscores.fold_sums(data, trait), partition)
    value = subscores.added_value(moments)
    for name, theirs in r["prmse"].items():
        found[f"prmse, {name}"] = np.abs(value[f"prmse_{name}"] - np.minimum(theirs, 1)).max()
    people = subscores.score_people(data, trait, partition)
    _, tests, tukey = subscores.compare_scores(data, people)
    tests = tests.set_index("variable")
    for variable, theirs in r["groups"].items():
        ours = tests.loc[variable, ["pillai", "f", "df1", "df2", "manova_p", "wilks"]].to_numpy(
            float
        )
        expected = np.array([*theirs["manova"], theirs["wilks"]])
        found[f"manova, {variable}"] = (np.abs(ours - expected) / (expected + 1e-300)).max()
        p = tukey.loc[tukey["variable"] == variable, "p"]
        found[f"tukey, {variable}"] = np.abs(p - np.ravel(theirs["tukey"])).max()
    return pd.Series(found)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--groups", nargs="*", default=[])
    parser.add_argument("--store", type=Path, help="keep R's results in this file")
    arguments = parser.parse_args()
    scores, groups = read(arguments.folder, arguments.groups)
    r = ask_r(scores, groups)
    if arguments.store:
        arguments.store.write_text(json.dumps(r) + "\n")
    print(r["versions"])
    print(differences(scores, groups, r).to_string(float_format="{:.1e}".format))
