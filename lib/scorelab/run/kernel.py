"""Running a notebook through papermill, in a stock kernel of this very environment.

`python -m scorelab.run.kernel NOTEBOOK...` refreshes notebooks' stored outputs in place.
"""

import logging
import os
import re
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import psutil
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from jupyter_core.utils import ensure_event_loop, run_sync

from scorelab.errors import InputError

if TYPE_CHECKING:
    from nbformat import NotebookNode

COLOUR_CODE = re.compile(r"\x1b\[[\d;]*m")
WARNING_FOLDER = re.compile(r"^.*[/\\](?=[^/\\]+\.py:\d+: \w*Warning)", re.MULTILINE)
KERNELSPEC = {"display_name": "Python 3", "language": "python", "name": "python3"}
SOCKET_FOLDER_BYTES = 70  # A socket's whole path may have about 100.
# Looking for garbage less often saves about a tenth of a small study's time. matplotlib's notices,
# as of a read-only home, name local folders and need no action.
PREPARE = (
    "import gc, logging; gc.set_threshold(100_000); "
    "logging.getLogger('matplotlib').setLevel('ERROR')"
)
THREADS = ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"]


class NotebookError(RuntimeError):
    """A notebook failed for a reason other than refused input."""


class Kernel(AsyncKernelManager):
    """A kernel that remembers its clients, since papermill closes none that it was lent."""

    running: set["Kernel"] = set()
    clients: tuple[Any, ...] = ()

    def client(self, **options: Any) -> Any:
        self.clients += (super().client(**options),)
        return self.clients[-1]

    def end(self) -> None:
        """End it and its workers, from any thread, without waiting for libraries to unload."""
        if process := getattr(self.provisioner, "process", None):
            with suppress(psutil.Error):  # Python's resource trackers outlast this, and clear up.
                for worker in psutil.Process(process.pid).children(recursive=True):
                    with suppress(psutil.Error):
                        worker.terminate()
            process.kill()
            process.wait()


@contextmanager
def _started() -> Iterator[Kernel]:
    """A kernel that starts while the caller gets ready, and ends with the block.

    It works in an empty folder, and reads neither the user's IPython profile nor their matplotlib
    settings. It has one thread, since threads change sums by 1e-8.
    """
    ensure_event_loop(prefer_selector_loop=True)  # ZeroMQ cannot use Windows' default kind.
    os.environ.setdefault("PYDEVD_DISABLE_FILE_VALIDATION", "1")  # ipykernel 6.29.0 would warn.
    warnings.filterwarnings("ignore", module="jupyter_client.localinterfaces")  # None is used.
    is_long = len(os.fsencode(tempfile.gettempdir())) > SOCKET_FOLDER_BYTES
    short = "/tmp" if is_long and os.name == "posix" else None
    with (
        tempfile.TemporaryDirectory(dir=short, ignore_cleanup_errors=True) as home,
        tempfile.TemporaryFile() as log,
    ):
        options: dict[str, Any] = {"connection_file": f"{home}/kernel.json"}
        if os.name == "posix":  # Unlike ports, these are private and cannot be raced for.
            options |= {"transport": "ipc", "ip": f"{home}/kernel"}
        kernel = Kernel(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]), **options)
        own = {"IPYTHONDIR": home, "MATPLOTLIBRC": os.devnull, **dict.fromkeys(THREADS, "1")}
        try:
            Kernel.running.add(kernel)
            run_sync(kernel.start_kernel)(
                extra_arguments=[
                    "--HistoryManager.enabled=False",
                    f"--IPKernelApp.code_to_run={PREPARE}",
                ],
                cwd=home,
                env=os.environ | own,
                stdout=log,
                stderr=log,  # ipykernel logs harmless notices. No cell's output is here.
            )
            with _ended_with_this_process(kernel):
                yield kernel
        except RuntimeError as error:
            if not isinstance(error, NotebookError):  # The log says why a kernel failed to start.
                log.seek(0)
                error.add_note(log.read().decode(errors="replace"))
            raise
        finally:
            for client in kernel.clients:
                client.stop_channels()
            kernel.end()
            run_sync(kernel.cleanup_resources)()
            Kernel.running.discard(kernel)


@contextmanager
def _ended_with_this_process(kernel: Any) -> Iterator[None]:
    """A kernel ends by itself if this process is killed outright, but its workers would not."""
    if os.name != "posix":
        yield
        return
    wait_then_end = f"read nothing; kill -s TERM -- -{kernel.provisioner.process.pid} 2>&-"
    with subprocess.Popen(["sh", "-c", wait_then_end], stdin=subprocess.PIPE) as guard:
        try:
            yield
        finally:
            guard.kill()


def end_all() -> None:
    """End every kernel that this process has running."""
    for kernel in list(Kernel.running):
        kernel.end()


def execute(
    path: Path, parameters: Mapping[str, Any] | None = None, *, progress: bool = False
) -> "NotebookNode":
    """The executed notebook, without timings or the folders that warnings name."""
    with _started() as kernel:
        # nbformat's validator loads this if JupyterLab has installed it. It takes over a second
        # to import, and checks a kind of web address that notebooks do not have.
        sys.modules.setdefault("rfc3987_syntax", None)  # type: ignore[arg-type]
        import nbformat
        import papermill
        from nbclient.exceptions import DeadKernelError

        # Its warnings are guesses at which parameters exist, and the notebook checks those.
        logging.getLogger("papermill").setLevel(logging.ERROR)
        try:
            notebook = papermill.execute_notebook(
                nbformat.read(path, as_version=4),  # Braces in a path would be a template.
                None,
                dict(parameters or {}),
                kernel_name="python3",
                language="python",
                km=kernel,
                record_timing=False,
                progress_bar={"desc": "Analysing", "leave": False} if progress else False,
            )
        except papermill.PapermillExecutionError as error:
            if error.ename == InputError.__name__:
                raise InputError(*error.evalue.splitlines()) from None
            raise NotebookError(COLOUR_CODE.sub("", "\n".join(error.traceback))) from None
        except DeadKernelError:
            raise NotebookError("The kernel died. The usual cause is too little memory.") from None
    return _tidy(notebook)


def save(notebook: "NotebookNode", path: Path) -> None:
    """Write the notebook with the same bytes on every system."""
    import nbformat

    path.write_bytes(f"{nbformat.writes(notebook)}\n".encode())


def show_parameters(notebook: "NotebookNode", parameters: Mapping[str, Any]) -> None:
    """Record these in place of the parameters that it was given, which hold local paths."""
    from papermill.translators import PythonTranslator

    for cell in notebook.cells:
        if "injected-parameters" in cell.metadata.get("tags", []):
            cell.id = "injected-parameters"
            cell.source = PythonTranslator.codify(parameters).rstrip()


def _tidy(notebook: "NotebookNode") -> "NotebookNode":
    notebook.metadata = {"kernelspec": KERNELSPEC, "language_info": {"name": "python"}}
    for cell in notebook.cells:
        cell.metadata.pop("papermill", None)
        cell.metadata.pop("execution", None)
        if not cell.metadata.get("tags"):
            cell.metadata.pop("tags", None)
        for output in cell.get("outputs", []):
            if output.output_type == "stream":
                output.text = WARNING_FOLDER.sub("", output.text)
    return notebook


if __name__ == "__main__":
    for name in sys.argv[1:]:
        print(name, flush=True)
        save(execute(Path(name).resolve(), progress=sys.stderr.isatty()), Path(name))
