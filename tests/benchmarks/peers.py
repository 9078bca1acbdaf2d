"""Other programs that calibrate items, behind one signature.

A peer takes the scores, the model, a number of quadrature points and a tolerance.
It returns the seconds that its fit alone took and a table by item of a, c, d1, d2, ... on the
scale where ability is N(0, 1). Starting R, passing data and standard errors are left out.
"""

import runpy
import shutil
import subprocess
import time
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd

REFERENCE = runpy.run_path(str(Path(__file__).parents[1] / "reference" / "against_mirt.py"))
LIMIT = 5  # narrower than the peers' usual ±6, which lets them use fewer points


def in_r(program, scores, model, points, tolerance):
    # In their Rasch models the grid is on the scale where slopes are 1, here nearly the same.
    table = REFERENCE["fit_in_r"](scores, model, program, points, LIMIT, tolerance)
    return table["seconds"].iloc[0], table.drop(columns=["seconds", "version"])


def python_mirt(accelerate, scores, model, points, tolerance):
    import mirt

    data = scores.to_numpy(dtype=int)
    family = "GPCM" if data.max() > 1 else "2PL"
    options = {"n_quadpts": points, "tol": tolerance, "accelerate": accelerate}
    if model == "rasch":  # its own 1PL fixes the variance, so ask for equal slopes
        options["constraints"] = [("discrimination", list(range(data.shape[1])))]
    start = time.perf_counter()
    fit = mirt.fit_mirt(data, family, compute_standard_errors=False, **options)
    seconds, found = time.perf_counter() - start, fit.model.parameters
    steps = found["steps" if family == "GPCM" else "difficulty"]
    return seconds, _table(scores, found["discrimination"], steps)


def girth(scores, model, points, tolerance):
    import girth

    data = scores.to_numpy(dtype=int).T
    fit = girth.pcm_mml if data.max() > 1 else girth.twopl_mml
    if model == "rasch":
        fit = girth.onepl_mml
    start = time.perf_counter()
    found = fit(data, options={"quadrature_n": points, "quadrature_bounds": (-LIMIT, LIMIT)})
    return time.perf_counter() - start, _table(scores, found["Discrimination"], found["Difficulty"])


def _table(scores, slope, step_difficulties):
    slope = np.broadcast_to(slope, scores.shape[1])
    intercepts = -slope[:, None] * np.reshape(step_difficulties, (len(slope), -1)).cumsum(axis=1)
    columns = {f"d{k + 1}": d for k, d in enumerate(intercepts.T)}
    return pd.DataFrame({"a": slope, "c": 0.0} | columns, index=scores.columns)


def _r_has(package):
    check = ["Rscript", "-e", f"quit(status = !nzchar(system.file(package = '{package}')))"]
    return bool(shutil.which("Rscript")) and subprocess.run(check, check=False).returncode == 0


def installed(model):
    """The peers here that fit this model. Only R mirt is set up with scorelab's 3PL priors."""
    peers = {}
    if _r_has("mirt"):
        peers["R mirt"] = partial(in_r, "mirt")
    if model == "3pl":
        return peers
    if _r_has("TAM"):
        peers["R TAM"] = partial(in_r, "TAM")
    if find_spec("mirt"):
        peers["Python mirt"] = partial(python_mirt, "none")
        peers["Python mirt, SQUAREM"] = partial(python_mirt, "squarem")
    if find_spec("girth"):
        peers["girth"] = girth
    return peers
