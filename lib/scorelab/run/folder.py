"""The output folder: built aside, then moved in whole, touching only files of our own."""

import hashlib
import json
import shutil
import signal
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any
from uuid import uuid4

from filelock import FileLock

from scorelab.errors import STOPS, InputError

FORMAT_VERSION = 1
RECORD = "run.json"
STAGING, LOCK = ".scorelab-", "in-use"


def checksum(path: Path) -> str:
    """The file's SHA-256, in hexadecimal."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def staging(out: Path) -> Iterator[Path]:
    """An empty folder on the same disk as `out`. If nothing is published, no trace remains."""
    made = [folder for folder in (out, *out.parents) if not folder.exists()]
    with ExitStack() as stack:
        for folder in reversed(made):
            stack.callback(_remove_if_empty, folder)
        try:
            out.mkdir(parents=True, exist_ok=True)
            _clear_abandoned(out)
            # On Windows, files made in one of tempfile's folders stay private when they are moved.
            scratch = out / f"{STAGING}{uuid4().hex[:8]}"
            scratch.mkdir()
            stack.callback(shutil.rmtree, scratch, ignore_errors=True)
            stack.enter_context(FileLock(scratch / LOCK))
            (scratch / "files").mkdir()
        except OSError as error:
            raise InputError(
                f"{out}: cannot write a folder there ({error.strerror}). Name another."
            ) from None
        yield scratch.absolute() / "files"


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


def _clear_abandoned(out: Path) -> None:
    """Remove the staging folders of runs that were killed. A live run holds its lock."""
    for staged in out.glob(f"{STAGING}*/files"):
        with suppress(OSError):
            with FileLock(staged.with_name(LOCK), blocking=False):
                pass  # Windows removes no folder while a file in it is open.
            shutil.rmtree(staged.parent, ignore_errors=True)


def write_record(staged: Path, record: Mapping[str, Any]) -> None:
    """Write run.json: the record, and every other file of the run with its checksum."""
    files = {name: checksum(staged / name) for name in _files(staged)}
    content = {"format_version": FORMAT_VERSION, **record, "files": files}
    (staged / RECORD).write_bytes(f"{json.dumps(content, indent=2, ensure_ascii=False)}\n".encode())


def refuse_to_overwrite(out: Path, names: Iterable[str]) -> None:
    """Raise InputError if any of these files is there and was not written by an earlier run."""
    earlier = _earlier(out)
    ours = {name.casefold() for name in (*earlier, RECORD)} if earlier else set()
    taken = [name for name in names if name.casefold() not in ours and (out / name).exists()]
    if taken:
        raise InputError(
            f"{out} holds {', '.join(taken[:5])}, which no earlier run recorded in {RECORD} and "
            "this run would replace. Move what is in the way, or name another output folder."
        )


def publish(staged: Path, out: Path) -> None:
    """Move a finished run into `out`, all of it or none.

    Files that only the earlier run wrote are removed, unless they have been edited since.
    """
    names = _files(staged)
    refuse_to_overwrite(out, names)
    stale = [
        name
        for name, recorded in _earlier(out).items()
        if name not in names and (out / name).is_file() and checksum(out / name) == recorded
    ]
    try:
        with _uninterrupted(), ExitStack() as undo:
            for number, name in enumerate([*stale, *names]):
                if (out / name).is_file():
                    _move(out / name, staged / f".earlier-{number}", undo)
            for name in names:
                (out / name).parent.mkdir(exist_ok=True)
                _move(staged / name, out / name, undo)
            undo.pop_all()
    except OSError as error:
        raise InputError(
            f"{out / name}: cannot be replaced ({error.strerror}). Close it if it is open in "
            "another program, or name another output folder."
        ) from None


def _move(source: Path, target: Path, undo: ExitStack) -> None:
    source.replace(target)
    undo.callback(target.replace, source)


def _files(folder: Path) -> list[str]:
    return sorted(p.relative_to(folder).as_posix() for p in folder.rglob("*") if p.is_file())


def _earlier(out: Path) -> dict[str, str]:
    """The files inside `out` that its run.json lists; none if that is not a record of ours."""
    try:
        record = json.loads((out / RECORD).read_bytes())
        files = dict(record["files"]) if record["format_version"] >= 1 else {}
    except (OSError, ValueError, KeyError, TypeError):
        return {}
    return {n: c for n, c in files.items() if (out / n).resolve().is_relative_to(out.resolve())}


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Hold back Ctrl-C and termination until the block ends. Only the main thread gets them."""
    held: list[int] = []
    stops = [signal.SIGINT, *STOPS] if threading.current_thread() is threading.main_thread() else []
    handlers = {stop: signal.signal(stop, lambda number, _: held.append(number)) for stop in stops}
    try:
        yield
    finally:
        for stop, handler in handlers.items():
            signal.signal(stop, handler)
        if held:
            signal.raise_signal(held[0])
