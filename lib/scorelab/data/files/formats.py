"""One way in for every table: delimited text, workbooks, statistics packages, DataFrames."""

import lzma
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from scorelab.data import limits
from scorelab.data.files.collecting import (
    BLOCK_CELLS,
    Chunk,
    Opened,
    cell_text,
    cell_texts,
    collect,
)
from scorelab.data.files.columns import Column, Request, Table
from scorelab.data.files.delimited import open_delimited
from scorelab.errors import InputError
from scorelab.names import nearest, number, quote

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PACKAGES = {".sav": "sav", ".zsav": "sav", ".dta": "dta", ".sas7bdat": "sas7bdat", ".xpt": "xport"}
_WHERE = "Name a file, not a folder. In a study file, paths start from that file's folder."
_CODE_PAGES = "Western is cp1252, Cyrillic cp1251, Japanese cp932, Korean cp949, Chinese gbk."
_DAMAGED = (OSError, EOFError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, pa.ArrowException)


def read_file(source: Path | pd.DataFrame, request: Request, name: str = "") -> Table:
    """The wanted columns of a file or DataFrame. `name` stands for a DataFrame in messages."""
    if isinstance(source, pd.DataFrame):
        return collect(f"the {name} DataFrame", _open_frame(source), request)
    try:
        "".encode(request.encoding or "utf-8")
    except LookupError:
        raise InputError(
            f"`encoding` is {quote(request.encoding)}: should be an encoding's name. {_CODE_PAGES}"
        ) from None
    file, suffix = source.absolute().name, source.suffix.lower()
    try:
        if not source.is_file():
            near = nearest(
                file, sorted(p.name for p in source.parent.glob("*") if p.is_file()), 0.8
            )
            raise InputError(
                f"{name}: there is no file {quote(file)}. "
                + (f"Did you mean {quote(near)}?" if near else _WHERE)
            )
        if suffix in WORKBOOKS:
            from scorelab.data.files.workbooks import read_workbook

            return read_workbook(source, request)
        if suffix in PACKAGES:
            return _read_package(source, request)
        with ExitStack() as stack:
            parquet = suffix in (".parquet", ".pq")
            opened = (_open_parquet if parquet else open_delimited)(source, request, stack)
            return collect(file, opened, request)
    except UnicodeError:
        raise InputError(
            f"{file} is not in {request.encoding or 'Unicode'}. Save it as CSV UTF-8, or name its "
            f"`encoding` (--encoding for init and score). {_CODE_PAGES}"
        ) from None
    except _DAMAGED as error:
        reason = getattr(error, "strerror", None) or str(error).replace(str(source), file)
        raise InputError(
            f"{file} cannot be read as a {suffix or 'text'} file ({quote(reason)}). Check that it "
            "is whole, has no password and has the right extension, or save it as CSV."
        ) from None


def _open_frame(frame: pd.DataFrame) -> Opened:
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)

    def blocks(positions: list[int]) -> Iterator[Chunk]:
        step = BLOCK_CELLS // len(positions)
        for start in range(0, len(frame), step):
            yield {i: cell_texts(frame.iloc[start : start + step, i]) for i in positions}

    kinds = [kind.kind for kind in frame.dtypes]
    return Opened(list(map(cell_text, frame.columns)), blocks, textual=lambda i: kinds[i] == "O")


def _open_parquet(path: Path, request: Request, stack: ExitStack) -> Opened:
    from pyarrow.parquet import ParquetFile

    file = stack.enter_context(ParquetFile(path))
    header, metadata = file.schema_arrow.names, file.metadata
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    size = sum(group.total_byte_size for group in groups)
    limits.check_unpacked(path.name, size, path.stat().st_size, limits.TEXT_BYTES)

    def blocks(positions: list[int]) -> Iterator[Chunk]:
        limits.check(path.name, metadata.num_rows, request.max_rows, "rows")
        names = [header[i] for i in positions]
        for batch in file.iter_batches(BLOCK_CELLS // len(names), columns=names, use_threads=False):
            # As floats, whole numbers with gaps among them would lose digits.
            cells = {i: batch[header[i]].to_pandas(integer_object_nulls=True) for i in positions}
            yield {i: cell_texts(column) for i, column in cells.items()}

    kinds = file.schema_arrow.types
    return Opened(header, blocks, textual=lambda i: kinds[i] in (pa.string(), pa.large_string()))


def _read_package(path: Path, request: Request) -> Table:
    """SPSS, Stata or SAS."""
    import pyreadstat

    kind = PACKAGES[path.suffix.lower()]
    read: Callable[..., Any] = getattr(pyreadstat, f"read_{kind}")
    options: dict[str, Any] = {"encoding": request.encoding} if request.encoding else {}
    if kind != "xport":
        options["user_missing"] = True  # or 7 = not given could not be told from 9 = omitted
    lettered: dict[str, set[str]] = defaultdict(set)  # Stata's and SAS's .a to .z

    def blocks(positions: list[int]) -> Iterator[Chunk]:
        limits.check(path.name, meta.number_rows or 0, request.max_rows, "rows")
        names = [meta.column_names[i] for i in positions]
        step, start = 4 * BLOCK_CELLS // len(names), 0  # each call scans the file from its start
        while True:
            frame, met = read(str(path), usecols=names, row_offset=start, row_limit=step, **options)
            for name, letters in met.missing_user_values.items():
                lettered[name].update(letters)
            if len(frame):
                yield {i: cell_texts(frame[meta.column_names[i]]) for i in positions}
            start += step
            if len(frame) < step or start == meta.number_rows:
                return

    def is_missing(name: str, text: str) -> bool:
        return text in lettered[name] or any(
            text == span["lo"]
            if isinstance(span["lo"], str)
            else (value := number(text)) is not None and span["lo"] <= value <= span["hi"]
            for span in meta.missing_ranges.get(name, ())
        )

    def finish(position: int, column: Column) -> Column:
        name = meta.column_names[position]
        pairs = meta.variable_value_labels.get(name, {}).items()
        # A dot is how a scale point is left without a label.
        labels = {cell_text(value): str(label) for value, label in pairs if str(label).strip(" .")}
        missing = {i: text for i, text in enumerate(column.values) if is_missing(name, text)}
        values = ["" if i in missing else text for i, text in enumerate(column.values)]
        return Column(column.name, column.codes, values, labels, missing)

    try:
        _, meta = read(str(path), metadataonly=True, **options)
        opened = Opened(meta.column_names, blocks, finish=finish)
        opened.textual = lambda i: meta.readstat_variable_types[opened.header[i]] == "string"
        return collect(path.name, opened, request)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        raise OSError(str(error)) from None
