"""At the size that planning names, how many simulated studies of a fair test are settled?

    python tests/validation/equity_planning.py [RESULTS ...] [--studies N]

Each RESULTS is the output folder of a score equity study, whose test is tried too.
"""

import argparse
from dataclasses import replace

from scorelab import data, power
from scorelab.equity.power.scenarios import rates
from scorelab.equity.settings import Method

TESTS = {
    "60 items": power.Scenario(),
    "30 items, partial credit": power.Scenario(items=30, partial_credit=0.5),
    "40 items, random groups": power.Scenario(items=40, method=Method(design="random_groups")),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", nargs="*", metavar="RESULTS")
    parser.add_argument("--studies", type=int, default=200)
    options = parser.parse_args()
    for folder in options.results:
        TESTS[folder] = power.simulation(
            data.settings_from("equity_power", {"test": folder})
        ).scenario
    for name, scenario in TESTS.items():
        size = int(power.people_needed(scenario, shares=[0.25], seed=7)["size"][0])
        sized = replace(scenario, focal=size, total=4 * size)
        found = rates("size", {size: sized}, [0], options.studies, seed=10)
        cleared, wrong = found.set_index("rule")["rate"][["negligible", "matters"]]
        print(
            f"{name}: {size:,} people; cleared {cleared:.1%}, matters {wrong:.1%}",
            flush=True,
        )
