"""Running a notebook through papermill, in a kernel of this very environment.

`python -m scorelab.run.kernel NOTEBOOK...` refreshes notebooks' stored outputs in place.
"""

import logging
import os
import re
import signal
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from queue import Empty
from typing import TYPE_CHECKING, Any

import zmq
from jupyter_client.asynchronous import AsyncKernelClient
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from jupyter_core.utils import run_sync

from scorelab.errors import InputError
from scorelab.run import processes

if TYPE_CHECKING:
    from nbformat import NotebookNode

COLOUR_CODE = re.compile(r"\x1b\[[\d;]*m")
WARNING_FOLDER = re.compile(r"^.*[/\\](?=[^/\\]+\.py:\d+: \w*Warning)", re.MULTILINE)
KERNELSPEC = {"display_name": "Python 3", "language": "python", "name": "python3"}
SOCKET_FOLDER_BYTES = 70  # A socket's whole path may have about 100.


class NotebookError(RuntimeError):
    """A notebook failed for a reason other than refused input."""


class Client(AsyncKernelClient):
    async def wait_for_ready(self, timeout: float | None = None) -> None:
        """Wait for the kernel's first broadcast, and not for 0.2 s of silence after it."""
        while await self.is_alive():
            self.kernel_info()
            with suppress(Empty):
                await self.get_iopub_msg(timeout=0.25)
                return
        raise RuntimeError("The kernel did not start.")


class Kernel(AsyncKernelManager):
    """A kernel that remembers its clients, since papermill closes none that it was lent."""

    clients: tuple[Any, ...] = ()

    def client(self, **options: Any) -> Any:
        self.clients += (super().client(**options),)
        return self.clients[-1]

    def format_kernel_cmd(self, extra_arguments: list[str] | None = None) -> list[str]:
        launcher = [sys.executable, "-P", "-m", "scorelab.run.launcher", f"--parent={os.getpid()}"]
        return [*launcher, "-f", self.connection_file, *(extra_arguments or [])]


@contextmanager
def started(cwd: Path, *task: str) -> Iterator[Kernel]:
    """A kernel that starts while the caller gets ready, and ends with the block.

    `task` holds further options of `launcher`.
    """
    arguments = [
        *task,
        "--HistoryManager.enabled=False",
        # Without this, a pandas.py that came with a study's data would be imported.
        "--InteractiveShellApp.ignore_cwd=True",
    ]
    is_long = len(os.fsencode(tempfile.gettempdir())) > SOCKET_FOLDER_BYTES
    with (
        tempfile.TemporaryDirectory(dir="/tmp" if is_long and os.name == "posix" else None) as home,
        tempfile.TemporaryFile() as log,
    ):
        options: dict[str, Any] = {"connection_file": f"{home}/kernel.json"}
        if os.name == "posix":  # Unlike ports, these are private and cannot be raced for.
            options |= {"transport": "ipc", "ip": f"{home}/kernel"}
            arguments.append("--IPKernelApp.parent_handle=1")  # `prepare` watches the parent.
        kernel = Kernel(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]), **options)
        kernel.client_factory = Client
        kernel.context.setsockopt(zmq.RECONNECT_IVL, 10)  # ms between looks for a starting kernel
        finished = False
        try:
            run_sync(kernel.start_kernel)(
                extra_arguments=arguments,
                cwd=str(cwd),
                env=os.environ | processes.ONE_THREAD,
                stderr=log,  # ipykernel logs harmless errors as it ends. No cell's output is here.
            )
            yield kernel
            finished = True
        except RuntimeError as error:
            if not isinstance(error, NotebookError):  # The log says why a kernel failed to start.
                log.seek(0)
                error.add_note(log.read().decode(errors="replace"))
            raise
        finally:
            for client in kernel.clients:
                client.stop_channels()
            if kernel.has_kernel:
                _stop(kernel, finished)


def _stop(kernel: Any, finished: bool) -> None:
    """End the kernel and its workers, without waiting for them to unload their libraries."""
    if os.name != "posix":  # where no signal reaches the workers
        run_sync(kernel.shutdown_kernel)(now=not finished)
        return
    # This goes to its whole group. Python's resource trackers outlast it, and clear up.
    run_sync(kernel.signal_kernel)(signal.SIGTERM)
    kernel.provisioner.process.kill()
    kernel.provisioner.process.wait()
    run_sync(kernel.cleanup_resources)()


def execute(
    path: Path,
    parameters: Mapping[str, Any] | None = None,
    *,
    kernel: Kernel | None = None,
    progress: bool = False,
) -> "NotebookNode":
    """The executed notebook, without timings or the folders that warnings name."""
    with ExitStack() as stack:
        kernel = kernel or stack.enter_context(started(path.parent))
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
        if cell.cell_type == "code":  # A slow cell's clock leaves an empty output behind.
            cell.outputs = [o for o in cell.outputs if o.get("data", {}).get("text/plain") != ""]
        for output in cell.get("outputs", []):
            if output.output_type == "stream":
                output.text = WARNING_FOLDER.sub("", output.text)
    return notebook


if __name__ == "__main__":
    processes.prepare()
    for name in sys.argv[1:]:
        print(name, flush=True)
        save(execute(Path(name).resolve(), progress=sys.stderr.isatty()), Path(name))
