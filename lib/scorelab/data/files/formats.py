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
from scorelab.data.files.cells import block_rows, cell_text, cell_texts, unreadable
from scorelab.data.files.collecting import Chunk, Opened, check_size, collect
from scorelab.data.files.columns import Request, Table
from scorelab.data.files.delimited import check_expansion, open_delimited
from scorelab.errors import InputError
from scorelab.names import nearest, number, quote

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PACKAGES = {".sav": "sav", ".zsav": "sav", ".dta": "dta", ".sas7bdat": "sas7bdat", ".xpt": "xport"}
PARQUET = (".parquet", ".pq")
_WHERE = "Check the path, which in a study file starts from that file's folder."
_DAMAGED = (OSError, EOFError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, pa.ArrowException)


def read_file(source: Path | pd.DataFrame, request: Request, name: str = "") -> Table:
    """The wanted columns of a file or DataFrame. `name` stands for a DataFrame in messages."""
    if isinstance(source, pd.DataFrame):
        return collect(f"the {name} DataFrame", _open_frame(source), request)
    suffix = source.suffix.lower()
    try:
        if source.is_dir():
            raise InputError(
                f"{name}: {quote(source.absolute().name)} is a folder. Name a file in it."
            )
        if not source.is_file():
            nearby = [path.name for path in source.parent.glob("*") if path.is_file()]
            near = nearest(source.name, sorted(nearby), 0.8)
            raise InputError(
                f"{name}: there is no file {quote(source.name)}. "
                + (f"Did you mean {quote(near)}?" if near else _WHERE)
            )
        if not source.stat().st_size:
            raise InputError(f"{source.name} is empty. It needs a header row and data below it.")
        with ExitStack() as stack:
            if suffix in WORKBOOKS:
                from scorelab.data.files.workbooks import read_workbook

                return read_workbook(source, request)
            if suffix in PACKAGES:
                return _read_package(source, request)
            if suffix in PARQUET:
                return collect(source.name, _open_parquet(source, request, stack), request)
            return collect(source.name, open_delimited(source, request, stack), request)
    except UnicodeError:
        raise InputError(
            f"{source.name} is not all in {request.encoding or 'one encoding'}. Save it as UTF-8, "
            "or set `encoding` to the one that it is in, such as cp1252 or cp932."
        ) from None
    except _DAMAGED as error:
        raise unreadable(source, error) from None


def _open_frame(frame: pd.DataFrame) -> Opened:
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)

    def blocks(positions: list[int]) -> Iterator[Chunk]:
        step = block_rows(positions)
        for start in range(0, len(frame), step):
            yield {i: cell_texts(frame.iloc[start : start + step, i]) for i in positions}

    kinds = [kind.kind for kind in frame.dtypes]
    return Opened(list(map(cell_text, frame.columns)), blocks, textual=lambda i: kinds[i] == "O")


def _open_parquet(path: Path, request: Request, stack: ExitStack) -> Opened:
    from pyarrow.parquet import ParquetFile

    file = stack.enter_context(ParquetFile(path))
    header, metadata = file.schema_arrow.names, file.metadata
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    check_expansion(path, sum(group.total_byte_size for group in groups), limits.TEXT_BYTES)

    def blocks(positions: list[int]) -> Iterator[Chunk]:
        check_size(path.name, metadata.num_rows, len(positions), request)
        names = [header[i] for i in positions]
        for batch in file.iter_batches(block_rows(positions), columns=names, use_threads=False):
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
        check_size(path.name, meta.number_rows or 0, len(positions), request)
        names = [meta.column_names[i] for i in positions]
        step, start = 4 * block_rows(positions), 0  # each call scans the file from its start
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

    try:
        _, meta = read(str(path), metadataonly=True, **options)
        labels = {  # A dot is how a scale point is left without a label.
            name: {cell_text(v): str(label) for v, label in pairs.items() if str(label).strip(" .")}
            for name, pairs in meta.variable_value_labels.items()
        }
        opened = Opened(meta.column_names, blocks, labels=labels, is_missing=is_missing)
        opened.textual = lambda i: meta.readstat_variable_types[opened.header[i]] == "string"
        return collect(path.name, opened, request)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        raise unreadable(path, error) from None
