"""The ways in which a run ends early that are no bug: refused input, a full disk, a signal."""

import errno
import signal

# Signals that end a run as tidily as Ctrl-C does. Windows has no SIGHUP.
STOPS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
FULL_DISK = (
    "The disk is full. Make room for the output and for temporary files, and run again. "
    "Earlier output is as it was."
)


def is_full_disk(fault: str) -> bool:
    """Whether an error's text gives the code of a full disk or quota, on any system."""
    codes = [f"Errno {errno.ENOSPC}", f"Errno {errno.EDQUOT}", "WinError 112"]
    return any(f"[{code}]" in fault for code in codes)


class InputError(ValueError):
    """Refused input. Each problem is a plain line that names the place and the remedy."""

    def __init__(self, *problems: str) -> None:
        super().__init__(*problems)
        self.problems = problems

    def __str__(self) -> str:
        return "\n".join(self.problems)

    def _render_traceback_(self) -> list[str]:
        """What IPython shows in place of a traceback."""
        return list(self.problems)


class StaleResult(InputError):
    """A result that belongs to an earlier run of a notebook's cells."""
