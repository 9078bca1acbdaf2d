"""Every benchmark, one after another. Run it on an idle machine; it takes most of an hour."""

import subprocess
import sys
from pathlib import Path

CASES = ["2pl", "rasch", "3pl", "2pl_tight", "rasch_tight", "small", "partial_credit", "large"]

for script, *arguments in [["interfaces.py"], ["calibration.py", *CASES], ["subscores.py"]]:
    subprocess.run([sys.executable, Path(__file__).with_name(script), *arguments], check=True)
