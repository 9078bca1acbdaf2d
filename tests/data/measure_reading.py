"""CPU time and peak memory of reading, at the papers' sizes and at ten times them.

    python tests/data/measure_reading.py FOLDER

Writes about 1.2 GB of random responses into FOLDER, once, and reads each study in a new process.
"""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

READ = """
import resource, sys, time
from scorelab import data
settings = data.load_study(sys.argv[1])
start = time.process_time()
responses = data.read_responses(settings)
seconds = time.process_time() - start
people = sum(len(form.scores) for form in responses.forms.values())
gigabyte = 2**30 if sys.platform == "darwin" else 2**20
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / gigabyte
print(f"{people:>9,} people {seconds:6.2f} CPU s {peak:5.2f} GB")
"""
PLAIN = pyarrow.csv.WriteOptions(quoting_style="none")
LANGUAGES = pa.array(["Chinese", "English", "Hindi", "Korean", "Spanish"])


def write_wide(folder, scale):
    """Three forms of 32,000 people by 200 items, one file each."""
    rng, size = np.random.default_rng(0), 32_000 * scale
    for form in "ABC":
        columns = {"id": np.arange(size), "language": LANGUAGES.take(rng.integers(5, size=size))}
        for j in range(200):
            scores = rng.integers(2, size=size, dtype=np.int8)
            name = f"Q{j}" if j < 40 else f"Q{form}{j}"
            columns[name] = pa.array(scores, mask=rng.random(size) < 0.01)
        pyarrow.csv.write_csv(pa.table(columns), folder / f"{form}.csv", PLAIN)
    return (
        "study: score_equity\nresponses: {A: A.csv, B: B.csv, C: C.csv}\nitems: Q*\n"
        "new_form: A\nreference_forms: [B, C]\ngroups: [language]\n"
    )


def write_long(folder, scale):
    """36,938 people, each with one of 164 forms of 65 items from a pool of 954."""
    rng, size = np.random.default_rng(0), 36_938 * scale
    forms = np.array([rng.choice(954, 65, replace=False) for _ in range(164)])
    form = rng.integers(164, size=size)
    columns = {
        "id": np.arange(size).repeat(65),
        "form": form.repeat(65),
        "language": LANGUAGES.take(rng.integers(5, size=size).repeat(65)),
        "item": pa.array([f"item{j}" for j in range(954)]).take(forms[form].ravel()),
        "resp": rng.integers(3, size=size * 65, dtype=np.int8),
    }
    pyarrow.csv.write_csv(pa.table(columns), folder / "long.csv", PLAIN)
    return (
        "study: subscore_structure\nresponses: long.csv\nlayout: long\nform_column: form\n"
        "groups: [language]\n"
    )


if __name__ == "__main__":
    from concurrent.futures import ProcessPoolExecutor

    for write in (write_wide, write_long):
        for scale in (1, 10):
            name = f"{write.__name__.removeprefix('write_')}_{scale}x"
            study = Path(sys.argv[1], name, "study.yml")
            if not study.exists():
                study.parent.mkdir(parents=True, exist_ok=True)
                with ProcessPoolExecutor(1) as pool:  # a child would inherit this process's peak
                    study.write_text(pool.submit(write, study.parent, scale).result())
            print(f"{name:9}", end="", flush=True)
            subprocess.run([sys.executable, "-c", READ, study], check=True)
