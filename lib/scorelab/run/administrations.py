"""The part of a batch's index page that pools its score equity studies."""

from collections.abc import Mapping
from pathlib import Path

from scorelab import reporting
from scorelab.equity import administrations
from scorelab.equity.analysis import pooling
from scorelab.run import folder
from scorelab.run.publishing import write_exhibits

HEADING = "Across administrations"


def pooled_section(studies: Mapping[str, Path], out: Path, simulated: bool) -> str:
    """Pool these output folders into `out`, and return markup; none if they share no subgroup."""
    tables = pooling.Administration._fields
    read = {
        name: pooling.Administration(*(reporting.read_table(path, table) for table in tables))
        for name, path in studies.items()
    }
    judged = {name: each for name, each in read.items() if len(each.replicates)}
    if len(judged) < 2 or (result := pooling.pool(judged)).verdicts.empty:
        return ""
    view, source = administrations.view(result), "Simulated" if simulated else None
    with folder.staging(out) as staged:
        write_exhibits(staged, HEADING, administrations.tables(result), [view], source)
        record = {"study": "administrations", "simulated": simulated, "inputs": list(judged)}
        folder.write_record(staged, record)
        folder.publish(staged, out)
    return f"<h2>{HEADING}</h2>\n{view.rendered(source)}"
