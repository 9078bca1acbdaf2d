"""False alarms and standard errors on real responses, with random labels as groups.

    python tests/validation/equity_real_data.py RESPONSES.csv 'ITEM REGEX' [--studies N]

The file holds one form. Its people are dealt at random to two pseudo-forms, which share every
third item and split the others, so that any difference between the groups is noise.
"""

import argparse

import numpy as np
import pandas as pd

from scorelab import equity
from scorelab.equity.analysis.conversions import convert
from scorelab.equity.design.structure import Subgroup
from scorelab.equity.power.scenarios import repeat
from scorelab.equity.settings import EquitySettings
from scorelab.responses import Form, Responses

SHARES = {"small": 0.05, "medium": 0.25, "large": 0.7}


def pseudo_forms(scores, seed, resample=None):
    rng, place, forms = np.random.default_rng(seed), np.arange(scores.shape[1]) % 3, {}
    for own, rows in enumerate(np.array_split(rng.permutation(len(scores)), 2), start=1):
        labels = pd.Categorical(rng.choice(list(SHARES), len(rows), p=list(SHARES.values())))
        drawn = np.arange(len(rows))
        if resample is not None:
            drawn = np.random.default_rng([resample, own]).choice(drawn, len(drawn))
        table = scores.iloc[rows[drawn], np.isin(place, [0, own])].reset_index(drop=True)
        forms[f"form {own}"] = Form(table, pd.DataFrame({"label": labels[drawn]}))
    items = pd.DataFrame({"section": "Test", "max_score": scores.max().astype(int)})
    settings = EquitySettings(new_form="form 1", reference_forms=["form 2"], groups=["label"])
    return convert(equity.plan(Responses(forms, items), settings))


def alarms(scores, seed):
    table = equity.verdicts(equity.sampling_errors(pseudo_forms(scores, seed)))
    return {
        "any matters": (table["verdict"] == "matters").any(),
        "any adjusted p < .05": (table["p_adjusted"] < 0.05).any(),
        "p < .05": (table["p"] < 0.05).mean(),
    }


def resampled(scores, seed):
    conversions = pseudo_forms(scores, 0, resample=seed)
    return [conversions.difference("Test", Subgroup("label", label)) for label in SHARES]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("responses")
    parser.add_argument("items")
    parser.add_argument("--studies", type=int, default=400)
    parser.add_argument("--jobs", type=int, default=-1)
    options = parser.parse_args()
    scores = pd.read_csv(options.responses).filter(regex=options.items).astype("float32")
    trials = [(scores, seed) for seed in range(options.studies)]
    print(pd.DataFrame(repeat(alarms, trials, options.jobs)).mean().round(3).to_string())
    spread = np.std(repeat(resampled, trials, options.jobs), axis=0, ddof=1)
    bands = equity.bands(equity.sampling_errors(pseudo_forms(scores, 0)))
    for label, bootstrap in zip(SHARES, spread, strict=True):
        rows = bands[bands["group"] == label].reset_index().query("band_low.notna() and se > 1e-6")
        ratio = rows["se"] / bootstrap[rows.index]
        print(
            f"{label}: SE/bootstrap {ratio.median():.3f} ({ratio.min():.3f} to {ratio.max():.3f})"
        )
