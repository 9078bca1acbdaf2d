"""How often a bank is refused for contradicting the data: when it is sound, and when it is not."""

import argparse

import numpy as np
import pandas as pd

from scorelab import InputError, data, irt
from scorelab.equity.design.planning import lay_out

SOUND = {
    "sound": {},
    "a quarter of the anchors leaked by 0.8 logits": {"leak": 0.8},
    "all anchors scatter by 0.3 logits": {"scatter": 0.3},
    "a 2PL bank, where people guess": {"guessing": 0.2},
    "a Rasch bank, where slopes differ": {"model": "rasch"},
}
FAULTS = {
    "easiness for difficulty": lambda bank: bank.assign(b=-bank["b"]),
    "intercept for difficulty": lambda bank: bank.assign(b=-bank["a"] * bank["b"]),
    "a and b swapped": lambda bank: bank.assign(a=bank["b"], b=bank["a"]),
    "a and b swapped, every b above 0": lambda bank: bank.assign(a=bank["b"] + 4, b=bank["a"]),
    "D = 1.7, undeclared": lambda bank: bank.assign(a=bank["a"] / 1.7),
}


def refused(rng, anchors, people, fault=None, leak=0, scatter=0, guessing=0, model="2pl"):
    """The bank is a calibration of 30 items on 1,000 people, who are 0.3 SD less able."""
    a, b = 1.1 * rng.lognormal(0, 0.3, 60), rng.normal(0, 0.8, 60)
    names = np.array([f"I{k}" for k in range(60)])
    old = irt.Curves.dichotomous(a[:30], b[:30], guessing).draw(rng.normal(size=1000), rng)
    bank = irt.calibrate(pd.DataFrame(old, columns=names[:30]), model).items[["a", "b"]]
    b += rng.normal(0, scatter, 60) / a
    b[: anchors // 4] -= leak / a[: anchors // 4]
    new = np.r_[:anchors, 30 + anchors : 60]
    scores = irt.Curves.dichotomous(a[new], b[new], guessing).draw(rng.normal(0.3, 1, people), rng)
    keys = {
        "responses": pd.DataFrame(scores, columns=names[new]),
        "bank": fault(bank) if fault else bank,
        "items": "I*",
        "new_form": "new",
        "reference_forms": ["old"],
    }
    settings = data.settings_from("score_equity", keys)
    responses = data.read_responses(settings)
    try:
        lay_out(responses, settings)
    except InputError:
        return True
    return False


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=50)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    for name, keys in (SOUND | {name: {"fault": f} for name, f in FAULTS.items()}).items():
        rng = np.random.default_rng(options.seed)
        counts = [
            sum(refused(rng, anchors, people, **keys) for _ in range(options.studies))
            for anchors, people in ((4, 1000), (8, 300), (8, 1000), (16, 1000))
        ]
        print(f"| {name} |", " | ".join(map(str, counts)), "|", flush=True)
