"""Time and peak memory of whole studies, at the papers' sizes and at ten times them.

    python tests/data/measure_scaling.py FOLDER

The data are the simulated stand-ins as CSV, each person repeated ten times for the larger size.
Memory is that of the command and its kernel together, sampled twenty times a second.
"""

import resource
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pandas as pd
import psutil
import yaml

from scorelab import data


def write(name, folder, copies):
    source = data.shipped("data", "studies", f"{name}.yml")
    keys = yaml.safe_load(source.read_text("utf-8")) | {"example": None, "simulated": True}
    folder.mkdir(parents=True, exist_ok=True)
    for file, path in data.input_files(data.load_study(source)).items():
        if file == keys["responses"]:  # long data
            frame, keys["responses"] = pd.read_parquet(path), "long.csv"
            people = pd.factorize(frame["id"])[0]
            with (folder / "long.csv").open("w", encoding="utf-8", newline="") as out:
                for copy in range(copies):
                    frame["id"] = people * copies + copy
                    frame.to_csv(out, index=False, header=not copy)
        elif file in (keys["items"], keys.get("scale")):
            shutil.copyfile(path, folder / file)
        else:
            header, rows = path.read_bytes().split(b"\n", 1)
            (folder / file).write_bytes(header + b"\n" + rows * copies)
    (folder / "study.yml").write_text(yaml.safe_dump(keys, sort_keys=False), "utf-8")


def run(folder):
    """Wall seconds, CPU seconds and peak bytes."""
    command = [Path(sys.executable).with_name("scorelab"), "run", "study.yml", "--out", "report"]
    start, used, peak = time.perf_counter(), resource.getrusage(resource.RUSAGE_CHILDREN), 0
    process = psutil.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.Error):
            family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(each.memory_info().rss for each in family))
        time.sleep(0.05)
    if not (folder / "report" / "report.html").exists() or process.returncode:
        sys.exit(f"{folder} failed")
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.perf_counter() - start, sum(after[:2]) - sum(used[:2]), peak


if __name__ == "__main__":
    for name in ("equity_simulated", "subscores_simulated"):
        for copies in (1, 10):
            folder = Path(sys.argv[1], f"{name}_{copies}x")
            write(name, folder, copies)
            wall, cpu, peak = run(folder)
            figures = f"{wall:6.1f} s {cpu:6.1f} CPU s {peak / 2**30:5.2f} GB"
            print(f"{folder.name:24} {figures}", flush=True)
