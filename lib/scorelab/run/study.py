"""One study file, through its notebook, to a finished output folder."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from scorelab.run import folder, kernel
from scorelab.shipped import shipped


def build(
    study_file: Path, staged: Path, links: Mapping[str, str], progress: bool = False
) -> dict[str, Any]:
    """Have the notebook publish into the empty folder `staged`, and add the notebook itself.

    Returns the record of the run. Both pages get the `links`, as in `frame.with_links`.
    """
    from scorelab.data.study_keys import read_study

    source = shipped("notebooks", f"{read_study(study_file)[0]}.ipynb")
    given = {"study_file": str(study_file.absolute()), "output_dir": str(staged)}
    notebook = kernel.execute(source, given, progress=progress)
    kernel.show_parameters(notebook, {"study_file": study_file.name})
    kernel.save(notebook, staged / source.name)

    from scorelab.reporting import frame, page

    record = json.loads((staged / folder.RECORD).read_bytes())
    (staged / folder.RECORD).unlink()
    method = page.method(notebook, record, staged)
    report = (staged / frame.REPORT).read_bytes().decode()
    for name, html, other in [
        (frame.REPORT, report, {frame.METHOD: "Method, step by step"}),
        (frame.METHOD, method, {frame.REPORT: "Report"}),
    ]:
        (staged / name).write_bytes(frame.with_links(html, {**other, **links}).encode())
    folder.write_record(staged, record)
    return record
