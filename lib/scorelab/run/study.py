"""One study file, from its keys to a finished output folder."""

import sys
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

from scorelab.run import folder, handover, kernel
from scorelab.shipped import shipped

if TYPE_CHECKING:
    from nbformat import NotebookNode

    from scorelab.reporting.page import Page

REPORT = "report.html"
MOST_WRITERS = 3


def build(
    study_file: Path,
    staged: Path,
    *,
    cores: int = 1,
    progress: bool = False,
    index: str | None = None,
) -> "Page":
    """Run the study's notebook and write its whole output into the empty folder `staged`.

    The kernel starts first, and loads its libraries while this process loads papermill. Only the
    kernel checks the keys and reads the data.
    """
    home = study_file.absolute().parent if study_file.is_file() else staged
    writers = min(MOST_WRITERS, max(1, cores - 1))
    with tempfile.TemporaryDirectory(prefix=".queue-", dir=staged) as queue:
        task = f"--study={study_file.absolute()}", f"--queue={queue}", f"--writers={writers}"
        with kernel.started(home, *task) as started:
            from scorelab.data.study_keys import read_study

            source = shipped("notebooks", f"{read_study(study_file)[0]}.ipynb")
            from scorelab.reporting import page

            given = {"study_file": str(study_file.absolute()), "output_dir": str(staged)}
            notebook = kernel.execute(source, given, kernel=started, progress=progress)
        _collect(notebook, Path(queue))
        about, chosen = handover.get(Path(queue, handover.RECORD))

    kernel.show_parameters(notebook, chosen)
    made = page.render(
        notebook,
        title=chosen.get("title"),
        simulated=about["simulated"],
        record=about,
        folder=staged,
        index=index,
    )
    (staged / REPORT).write_bytes(made.html.encode())
    kernel.save(notebook, staged / source.name)
    folder.write_record(staged, about)
    return made


def _collect(notebook: "NotebookNode", queue: Path) -> None:
    """Put the writers' figures in their places, and pass on their warnings."""
    for output in (output for cell in notebook.cells for output in cell.get("outputs", [])):
        if html := output.get("data", {}).get("text/html"):
            output.data["text/html"] = handover.fill(queue, html)
    sys.stderr.write((queue / handover.LOG).read_text("utf-8"))
