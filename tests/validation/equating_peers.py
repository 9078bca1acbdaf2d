"""Kernel, Levine and circle-arc equating beside the R packages kequate 1.6.4 and equate 2.0.9.

FOLDER holds their results for the Math20, ACTmath and KB36 data, and RESPONSES is KB36 itself.
Presmoothing is with their models, not scorelab's default. Their standard errors assume those
models, so the bootstrap draws from the fitted tables.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from scorelab.psychometrics import observed
from scorelab.psychometrics.observed import _fit, smooth


def cubic(tables):
    """Three moments of each score and their product, with no structural zeros."""
    x, v = (axis.ravel() / axis.max() for axis in np.indices(tables.shape[-2:]))
    terms = np.column_stack([x, x**2, x**3, v, v**2, v**3, x * v])
    return _fit(tables.reshape(-1, len(x)).astype(float), terms).reshape(tables.shape)


def compare(name, equate, tables, values, errors=None):
    line = f"{name}: largest difference {np.abs(equate(*tables) - values).max():.1e}"
    if errors is not None:
        rng = np.random.default_rng(0)
        ratio = equate(*(rng.poisson(t, (2000, *t.shape)) for t in tables)).std(axis=0) / errors
        line += f"; bootstrap over their standard errors {ratio.min():.2f} to {ratio.max():.2f}"
        line += f", median {np.median(ratio):.2f}"
    print(line)


def main(folder, responses):
    def read(name):
        return pd.read_csv(folder / f"{name}.csv")

    counts, peer = read("math20eg_input"), read("math20eg_kernel")
    compare(
        "kernel, random groups",
        lambda x, y: observed.kernel(smooth(x, 2)[..., None], smooth(y, 3)[..., None], degree=None),
        [
            smooth(counts[f"freq_{f}"].to_numpy(), d) * counts[f"freq_{f}"].sum()
            for f, d in [("x", 2), ("y", 3)]
        ],
        *(peer["eq_x_to_y"], peer["see_x_to_y"]),
    )
    joint, peer = read("math20sg_input").pivot(index="x", columns="y"), read("math20sg_kernel")
    compare(
        "kernel, single group",
        lambda t: observed.kernel(*(cubic(t).sum(a)[..., None] for a in (-1, -2)), degree=None),
        [cubic(joint.to_numpy()) * joint.sum(axis=None)],
        *(peer["eq_x_to_y"], peer["see_x_to_y"]),
    )
    counts, peer = read("actmath_input"), read("actmath_equated")
    tables = [counts[[column]].to_numpy() for column in ("xcount", "ycount")]
    compare("circle-arc, random groups", observed.circle_arc, tables, peer["circle_simplified"])

    scores, peer, tables = pd.read_csv(responses, index_col="id"), read("kb36_equated"), []
    common = scores.columns[scores.notna().all()]
    for _, form in scores.groupby("form"):
        total, anchor = (part.select_dtypes("number").sum(axis=1) for part in (form, form[common]))
        tables.append(np.histogram2d(total, anchor, [np.arange(38), np.arange(14)])[0])
    compare("Levine, anchor", observed.levine, tables, peer["levine_w1"])
    compare(
        "circle-arc, anchor", observed.circle_arc, tables, peer["circle_chained_lin_simplified"]
    )
    compare(
        "kernel, anchor",
        lambda x, y: observed.kernel(cubic(x), cubic(y), weight=0.5, degree=None),
        *([cubic(t) * t.sum() for t in tables], peer["kernel_pse"], peer["kernel_pse_see"]),
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("responses", type=Path, metavar="RESPONSES")
    main(**vars(parser.parse_args()))
