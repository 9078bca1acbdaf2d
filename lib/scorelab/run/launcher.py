"""The program that each of scorelab's kernels is: ipykernel, after some preparation.

Loading the libraries is a third of a small study's time. A study's kernel therefore loads them
while the command gets papermill ready, and its writers begin as copies of it.
"""

import argparse
import gc
import json
import os
import sys
from contextlib import suppress
from pathlib import Path

from scorelab.run import processes
from scorelab.shipped import shipped


def main() -> None:
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("--parent", type=int)
    parser.add_argument("--study", type=Path)
    parser.add_argument("--queue", type=Path, help="the handover folder")
    parser.add_argument("--writers", type=int)
    options, others = parser.parse_known_args()
    processes.prepare(options.parent)
    sys.modules["debugpy"] = None  # type: ignore[assignment]  # Nobody is there to debug.
    if options.study:
        os.environ["MPLBACKEND"] = "agg"
        from scorelab.run.writers import Queued

        with suppress(Exception):  # The command or the cell itself will say what is wrong.
            _run_imports(options.study)
        gc.freeze()  # Collecting would touch, and so copy, all that the processes share.
        Queued.current = Queued(options.study, options.queue, options.writers)

    from ipykernel.kernelapp import launch_new_instance

    launch_new_instance(others)


def _run_imports(study_file: Path) -> None:
    """Run the first cell of the study's notebook, which only imports."""
    from scorelab.data.study_keys import read_study

    notebook = shipped("notebooks", f"{read_study(study_file)[0]}.ipynb")
    cells = json.loads(notebook.read_bytes())["cells"]
    exec("".join(next(cell["source"] for cell in cells if cell["cell_type"] == "code")), {})


if __name__ == "__main__":
    main()
