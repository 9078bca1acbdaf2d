"""The benchmarks behind docs/speed.md, on one fresh seed. Run it on an idle machine.

    python tests/benchmarks/run.py [--seed N]

It takes about fifteen minutes. The peers are TAM, lavaan and Python mirt, if they are installed.
"""

import argparse
import secrets

import calibration
import growth
import interfaces
import lavaan
import raters
import since_release

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6), help="default: fresh")
seed = parser.parse_args().seed

studies = since_release.main("34248a1", seed)
growth.main(growth.CASES, seed)
interfaces.main(interfaces.SIZES, seed)
fits = calibration.compare("2pl", seed, ["R TAM", "Python mirt, SQUAREM"])
lavaan.main(seed)
raters.main(seed, tam="R TAM" in fits)
if "R TAM" in fits:
    whole = studies["score_equity", "the paper's size"]
    print(f"\nAn equity study of the paper's size takes {whole / fits['R TAM']:.2f} TAM fits.")
