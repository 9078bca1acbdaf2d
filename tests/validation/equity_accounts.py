"""Does a flagged group's paragraph name the right form, and what does a second sample cost?

    python tests/validation/equity_accounts.py leaks|samples [--studies N] [--seed N]

In `leaks`, some anchors are easier for the focal group on the new form. The truth is what the
study's score table gives that group, less the true-score equating of its true item curves.
"""

import argparse
from dataclasses import replace

import numpy as np
import pandas as pd

from scorelab import equity
from scorelab.equity.accounts import accounts
from scorelab.equity.analysis.conversions import convert
from scorelab.equity.analysis.indices import score_frequencies
from scorelab.equity.analysis.second_sample import read_together
from scorelab.equity.design.structure import EVERYONE
from scorelab.equity.power.scenarios import FOCAL, SECTION, Scenario, design
from scorelab.psychometrics import irt

BASE = Scenario(focal=750, total=3000, items=48, drifting=4, drift=1.0)
LEAKS = {
    "4 of 12 anchors, by 1 logit": BASE,
    "The same, in a group of 300": replace(BASE, focal=300),
    "2 anchors, by 1.5, and 1 SD less able": replace(BASE, drifting=2, drift=1.5, gap=-1),
    "4 anchors harder, with partial credit": replace(BASE, drift=-0.8, partial_credit=0.3),
    "7 anchors, by 0.5": replace(BASE, drifting=7, drift=0.5),
    "All 12, by 0.3": replace(BASE, drifting=12, drift=0.3),
}


def errors_of(scenario, seed):
    return equity.sampling_errors(convert(design(scenario, seed)))


def true_favour(scenario, errors):
    """What the new form gives the focal group on average, beyond the reference form."""
    pool = scenario.pool
    new, old = (pool.curves.take(items) for items in pool.forms.values())
    drift = scenario.drift * (1 - scenario.focal / scenario.total)
    logits = drift * scenario.among_anchors(slice(scenario.drifting))
    eased = replace(new, intercept=new.intercept + np.outer(logits, new.points))
    issued = errors.conversions.scale(SECTION, EVERYONE)
    share = score_frequencies(errors.design, SECTION, FOCAL).share
    return share @ (issued - irt.equate(eased, old, 1.0, 0.0).scores)


def leak(scenario, seed):
    errors = errors_of(scenario, seed)
    table = equity.verdicts(errors)
    diagnosis = equity.diagnose(errors, equity.flagged(errors.design, table))
    told = [each for each in accounts(diagnosis, table, None) if each.subgroup == FOCAL]
    if not told or not told[0].causes:
        return {"flagged": 0}
    account, truth = told[0], true_favour(scenario, errors)
    row = {"flagged": 1, "blames anchors": account.causes[SECTION].misled, "names a form": 0}
    row |= {"own sign right": -table.at[0, "mean_diff"] * truth > 0, "truth": truth}
    if account.fair:
        mean = account.favour(next(account.rows.itertuples())).mean
        row |= {"names a form": 1, "sign right": mean * truth > 0, "error": mean - truth}
        row["absolute error"] = abs(mean - truth)
    return row


def samples(scenario, seed):
    first, second = (equity.verdicts(errors_of(scenario, [*seed, k])) for k in range(2))
    readings = {"one": first["verdict"], "two": read_together(first, second)["reading"]}
    found = {f"any matters, {k}": (r == "matters").any() for k, r in readings.items()}
    return found | {f"focal negligible, {k}": r[0] == "negligible" for k, r in readings.items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["leaks", "samples"])
    parser.add_argument("--studies", type=int, default=100)
    parser.add_argument("--seed", type=int, default=11)
    options = parser.parse_args()
    fair = Scenario(focal=500, total=2000, items=24, drifting=2)
    small = replace(fair, focal=150, total=1000)
    pairs = {"500 of 2,000": fair, "150 of 1,000": small}
    study, conditions = (leak, LEAKS) if options.part == "leaks" else (samples, pairs)
    for name, scenario in conditions.items():
        rows = pd.DataFrame(study(scenario, [options.seed, k]) for k in range(options.studies))
        print(name, rows.astype(float).mean().round(3).to_dict(), flush=True)
