"""Whole score equity studies of the paper's size, in units of one peer calibration."""

import time
from dataclasses import replace

import pandas as pd

from scorelab import data, equity
from scorelab.equity.analysis.conversions import convert
from scorelab.equity.settings import CHOICES, Method
from scorelab.examples.equity_stand_in import scale_table, simulate
from scorelab.shipped import shipped


def fits_and_links(design):
    equity.link_groups(design, equity.calibrate_groups(design))


def whole_analysis(design):
    errors = equity.sampling_errors(convert(design))
    equity.verdicts(errors), equity.bands(errors)


def seconds(work, design):
    start = time.perf_counter()
    work(design)
    return time.perf_counter() - start


def compare(peer_seconds, seed):
    """Print each study's time, and its ratio to each peer's single 2PL fit."""
    settings = data.load_study(shipped("data", "studies", "equity_simulated.yml"))
    design = equity.plan(simulate(seed), settings, scale_table())
    fits_and_links(design)  # loads SciPy's solvers
    times = {"108 fits and 72 links": seconds(fits_and_links, design)}
    keys = "model", "linking", "equating"
    for method in dict.fromkeys(Method(**{key: value}) for key in keys for value in CHOICES[key]):
        times[str(method)] = seconds(whole_analysis, replace(design, method=method))
    table = pd.DataFrame({"seconds": times})
    ratios = {f"over {peer}": table["seconds"] / fit for peer, fit in peer_seconds.items()}
    print(table.assign(**ratios).to_string(float_format="{:.2f}".format))
