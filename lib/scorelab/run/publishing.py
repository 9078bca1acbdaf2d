"""A concluded study as an output folder: its tables, figures, report and record.

The record, run.json, names no local folder.
"""

import os
import platform
from collections.abc import Iterable, Mapping
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path, PureWindowsPath
from typing import Any

import pandas as pd
from pydantic_core import to_jsonable_python

from scorelab import data
from scorelab.errors import InputError
from scorelab.memo import remembered
from scorelab.prose import counted, listed
from scorelab.reporting import Block, Study, Table, blocks, frame
from scorelab.reporting.blocks import Source
from scorelab.reporting.figures import Plot
from scorelab.reporting.tables import write_table, write_tables
from scorelab.run import folder

PACKAGES = ("scorelab", "numpy", "scipy", "pandas", "matplotlib", "papermill")


def publish(study: Study, out: Path) -> None:
    """Write the study into `out`, all of it or none."""
    about = _describe(study.settings)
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


def file_name(given: str) -> str:
    """A path as it may be shared: only its last part, unless it stays below the study's folder."""
    path = PureWindowsPath(given.strip())  # which knows both separators
    return path.name if path.anchor or {"~", ".."} & set(path.parts) else given


def parameters(settings: data.Settings) -> dict[str, Any]:
    """Every key of the study as plain data, with files by their names and no answer key.

    The options in `collapse` are only counted: the table `options` lists those that many gave.
    """
    files = data.input_files(settings)

    def shareable(value: Any, name: str = "", private: bool = False) -> Any:
        if isinstance(value, dict):
            private = private or name == "collapse"
            return {key: shareable(each, key, private) for key, each in value.items()}
        if isinstance(value, list) and private:  # Somebody's own words may be among them.
            return f"({counted(len(value), 'option')})"
        if name == "key" and isinstance(value, str):
            return "(not shown)"
        if isinstance(value, pd.DataFrame):
            return "(a DataFrame)"
        if isinstance(value, str) and (value in files or os.path.isfile(value)):  # noqa: PTH113
            return file_name(value)  # Unlike Path, os.path takes any text without raising.
        return value

    return to_jsonable_python(shareable(settings.model_dump(exclude={"output_dir"})))


@remembered
def inputs_at_start(settings: data.Settings) -> dict[str, str]:
    """The checksums of the study's files as they were when they were first asked for."""
    return _inputs(settings)


def _files(settings: data.Settings) -> dict[str, Path]:
    files = {settings.study_file.name: settings.study_file} if settings.study_file else {}
    for given, path in data.input_files(settings).items():
        name, copy = file_name(given), 1
        while name in files:
            copy += 1
            name = f"{file_name(given)} ({copy})"
        files[name] = path
    return files


def _inputs(settings: data.Settings) -> dict[str, str]:
    checksums = {}
    for name, path in _files(settings).items():
        with suppress(OSError):  # Reading it will say what is wrong.
            checksums[name] = folder.checksum(path)
    return checksums


def _describe(settings: data.Settings) -> dict[str, Any]:
    """The record of a run, but for the files that it wrote."""
    inputs, now = inputs_at_start(settings), _inputs(settings)
    if changed := [name for name in inputs | now if inputs.get(name) != now.get(name)]:
        raise InputError(f"{listed(changed)} changed after this run began. Run it all again.")
    # The keys of a short test could be found from a checksum, by trying them all.
    keyed = data.key_files(settings)
    secret = [name for name, path in _files(settings).items() if path in keyed]
    versions = {package: version(package) for package in PACKAGES}
    return {
        "study": settings.study,
        "simulated": settings.simulated,
        "seed": settings.seed,
        "parameters": parameters(settings),
        "inputs": inputs | dict.fromkeys(secret),
        "versions": versions | {"python": platform.python_version()},
    }
