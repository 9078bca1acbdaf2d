"""The part of a batch's index page that pools its score equity studies."""

from collections.abc import Mapping
from pathlib import Path
from types import SimpleNamespace

from scorelab import reporting
from scorelab.equity.analysis import pooling
from scorelab.equity.report import EquityReport, administrations
from scorelab.reporting.files import Files
from scorelab.run import folder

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
    with folder.staging(out) as staged:
        files = Files(staged)
        report = EquityReport(SimpleNamespace(output_dir=staged, simulated=simulated), files=files)
        body = administrations.show(report, result)
        files.finish(HEADING + " (simulated data)" * simulated)
        record = {"study": "administrations", "simulated": simulated, "inputs": list(judged)}
        folder.write_record(staged, record)
        folder.publish(staged, out)
    return f"<h2>{HEADING}</h2>\n{body.html}"
