"""Time and memory of a whole score equity study as forms, items and points grow.

    python tests/benchmarks/growth.py [CASE ...] [--seed N]

Each form is a file of 1,000 simulated people in two groups, and shares a fifth of its items with
the new form.
"""

import argparse
import secrets
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from measuring import run_study

from scorelab.data import limits
from scorelab.examples.simulation import partial_credit

PEOPLE = 1000
CASES = {
    "30_forms": {"references": 30},
    "100_forms": {"references": 100},
    "30_points": {"points": 30},
    "most_items": {"items": 1000},
}


def write(folder, rng, references=1, items=100, points=1):
    size = min(items * (references + 1), limits.ITEMS)  # beyond that, old forms reuse items
    steps = rng.normal(0, 0.8, (size, 1)) + (np.arange(points) - (points - 1) / 2) * 3 / points
    bank = partial_credit(rng.lognormal(0, 0.25, size) / np.sqrt(points), steps)
    forms = {"new": np.arange(items)}
    for k in range(1, references + 1):
        anchors = rng.choice(items, items // 5, replace=False)
        own = (k - 1) * items + np.arange(items - len(anchors))
        forms[f"old{k}"] = np.append(anchors, items + own % (size - items))
    for name, own in forms.items():
        scores = bank.take(own).draw(rng.normal(size=PEOPLE), rng).astype(int)
        table = pd.DataFrame(scores, columns=own).add_prefix("Q")
        table.assign(group=rng.choice(["a", "b"], PEOPLE)).to_csv(
            folder / f"{name}.csv", index=False
        )
    used = np.unique(np.concatenate([*forms.values()]))
    declared = pd.DataFrame({"item": [f"Q{k}" for k in used], "max_score": points})
    declared.to_csv(folder / "items.csv", index=False)
    new, *old = forms
    keys = {"study": "score_equity", "simulated": True, "items": "items.csv", "groups": ["group"]}
    return keys | {
        "new_form": new,
        "reference_forms": old,
        "responses": {f: f"{f}.csv" for f in forms},
    }


def main(cases, seed):
    print(f"\nGrowth, seed {seed}")
    for case in cases or CASES:
        with tempfile.TemporaryDirectory() as name:
            keys = write(Path(name), np.random.default_rng(seed), **CASES[case])
            run = run_study(Path(name), keys)
        times = f"{run.seconds:6.1f} s {run.cpu_seconds:6.1f} CPU s"
        print(f"{case:12}{times} {run.gigabytes:5.2f} GB", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", help=f"of {', '.join(CASES)}; default: all")
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6), help="default: fresh")
    main(**vars(parser.parse_args()))
