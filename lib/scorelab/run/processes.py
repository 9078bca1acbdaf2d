"""What every process of a run has in common: a quick start, one thread, and no life of its own."""

import ctypes
import gc
import logging
import os
import signal
import sys
import threading
import time

# Threads change sums by 1e-8, and a study is to give the same bytes alone and in a batch.
ONE_THREAD = dict.fromkeys(
    ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"], "1"
)
LARGE_KB = 800_000
# Signals that end a run as tidily as Ctrl-C does. Windows has no SIGHUP.
STOPS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


def prepare(parent: int | None = None) -> None:
    """Set up a process that is scorelab's alone. Given its `parent`, it ends when that does."""
    # nbformat's validator loads this if JupyterLab has installed it. It takes over a second to
    # import, and checks a kind of web address that notebooks do not have.
    sys.modules.setdefault("rfc3987_syntax", None)  # type: ignore[arg-type]
    gc.set_threshold(100_000)  # Loading a library makes many objects and no garbage.
    # Its notices, such as that of a read-only home, name local folders and need no action.
    logging.getLogger("matplotlib").setLevel(logging.ERROR)
    logging.getLogger("asyncio").setLevel(logging.CRITICAL)  # of tasks that Ctrl-C cut off
    if parent and os.name == "posix":
        threading.Thread(target=_outlive_nobody, args=[parent], daemon=True).start()


def release_memory() -> None:
    """In a large study, return what the last step freed. The C library would keep much of it."""
    if sys.platform == "linux":
        import resource

        if resource.getrusage(resource.RUSAGE_SELF).ru_maxrss > LARGE_KB:
            gc.collect()
            getattr(ctypes.CDLL(None), "malloc_trim", int)(0)  # only glibc has it


def _outlive_nobody(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.2)
    if os.getpgrp() == os.getpid():  # A kernel leads a group, which holds its own workers.
        os.killpg(0, signal.SIGKILL)
    os._exit(1)
