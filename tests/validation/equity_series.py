"""How often twelve simulated administrations tell a steady shift from a one-off blip.

    python tests/validation/equity_series.py [--series N] [--jobs N | --dask]

Every form has 12,000 people and two unrelated variables, each with a subgroup of 4,000. The
first subgroup's true RESD is 0.6 DTM every time; the second's is 3 DTM once, and otherwise zero.
"""

import argparse
from contextlib import ExitStack
from dataclasses import replace

import numpy as np
import pandas as pd
from joblib import parallel_config

from scorelab import equity
from scorelab.equity import administrations, power
from scorelab.equity.analysis import descriptives
from scorelab.equity.analysis.conversions import convert
from scorelab.equity.analysis.verdicts import replicates
from scorelab.equity.power.scenarios import repeat
from scorelab.equity.settings import EquitySettings

ADMINISTRATIONS = 12


def administration(seed, k):
    """The steady shift is the scenario's own. The blip is added to its answers."""
    fair = power.Scenario(focal=4000, items=40, test_seed=k)
    steady = power.planted(replace(fair, drifting=3), 0.6)
    sample = power.sample(steady, [seed, k])
    rng = np.random.default_rng([seed, k, 1])
    for name, form in sample.forms.items():
        members = rng.permutation(fair.total) < fair.focal
        form.background["other"] = pd.Categorical(np.where(members, "focal", "rest"))
        if name == "new" and k == seed % ADMINISTRATIONS:
            # Some wrong answers to the last seven anchors turn right. Each point so gained is
            # worth three raw points through the link, of which the total group absorbs a third.
            anchors = form.scores.iloc[members, 3:10].to_numpy()
            chance = 3 * 0.5 / (3 * 2 / 3) / (1 - anchors).sum(axis=1).mean()
            form.scores.iloc[members, 3:10] = np.maximum(
                anchors, rng.random(anchors.shape) < chance
            )
    settings = EquitySettings(new_form="new", reference_forms=["old 1"], groups=["group", "other"])
    design = equity.plan(sample, settings)
    errors = equity.sampling_errors(convert(design))
    return administrations.Administration(
        equity.verdicts(errors), replicates(errors), descriptives.forms(design)
    )


def one_series(seed):
    result = administrations.pool({str(k): administration(seed, k) for k in range(ADMINISTRATIONS)})
    pooled = result.pooled.query("group == 'focal'").set_index("variable")
    blips = result.differences.query("variable == 'other' and group == 'focal'")["difference"]
    return {
        "steady shift, in DTMs": pooled.loc["group", "pooled"],
        "blip, in DTMs": blips.max(),
        "shift called systematic": pooled.loc["group", "systematic"],
        "blip called systematic": pooled.loc["other", "systematic"],
        "both right": pooled.loc["group", "systematic"] and not pooled.loc["other", "systematic"],
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--series", type=int, default=50)
    parser.add_argument("--jobs", type=int, default=-1)
    parser.add_argument("--dask", action="store_true", help="use a local Dask cluster")
    options = parser.parse_args()
    with ExitStack() as stack:
        if options.dask:
            from distributed import Client

            stack.enter_context(
                Client(threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
            )
            stack.enter_context(parallel_config("dask"))
        results = repeat(one_series, [(seed,) for seed in range(options.series)], options.jobs)
    print(pd.DataFrame(results).mean().to_string(float_format="{:.10f}".format))
