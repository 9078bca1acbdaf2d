"""A concluded study as an output folder: its tables, figures, report and record."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import pandas as pd

from scorelab.reporting import Block, Study, Table, blocks, frame
from scorelab.reporting.blocks import Source
from scorelab.reporting.figures import Plot
from scorelab.reporting.tables import write_table, write_tables
from scorelab.run import folder, record


def publish(study: Study, out: Path) -> None:
    """Write the study into `out`, all of it or none."""
    about = record.describe(study.settings)
    about |= {"question": study.question, "headline": study.shown.text.partition("\n")[0]}
    title = study.settings.title or study.question
    views = [study.shown, *(part.shown for part in study.parts)]
    with folder.staging(out) as staged:
        write_exhibits(staged, title, study.tables(), views, study.data_source)
        for name, text in (study.files or {}).items():
            (staged / name).write_bytes(text.encode())
        body = blocks.numbered(study.shown.rendered(study.data_source))
        page = frame.report(about, blocks.link_files(body, staged))
        (staged / frame.REPORT).write_bytes(page.encode())
        folder.write_record(staged, about)
        folder.publish(staged, out)


def write_exhibits(
    staged: Path,
    title: str,
    tables: Mapping[Table, pd.DataFrame],
    views: Iterable[Block],
    source: Source,
) -> None:
    """Write tables/, the workbook, and figures/ with every figure that the views hold."""
    (staged / "tables").mkdir()
    for table, rows in tables.items():
        write_table(staged / "tables" / f"{table.name}.csv", rows)
    write_tables(staged / "tables.xlsx", f"{title} ({source} data)" if source else title, tables)
    plots = {e.stem: e for view in views for e in view.exhibits if isinstance(e, Plot)}
    for stem, plot in plots.items():
        (staged / "figures").mkdir(exist_ok=True)
        picture = plot.picture(source)
        (staged / "figures" / f"{stem}.svg").write_bytes(picture.svg)
        if picture.png:
            (staged / "figures" / f"{stem}.png").write_bytes(picture.png)
