"""A refusal shows where the user is looking after Run All, which is at the last cell.

Jupyter skips the cells that wait behind an error. Any that reach the kernel a moment later do
run, and find what the refused cell would have made missing or stale.
"""

import sys
from types import TracebackType
from typing import Any

from scorelab.errors import InputError, StaleResult

LAST_CELL = "conclude("


def forward(shell: Any) -> None:
    """From now on, a refusal stands in for those errors, and shows in a skipped last cell."""
    if _refusal():  # of an earlier run
        sys.last_value = None
    shell.set_custom_exc((NameError, StaleResult), _show_cause)
    kernel = getattr(shell, "kernel", None)
    if skip := getattr(type(kernel), "_send_abort_reply", None):  # ipykernel has no public hook.

        def tell_and_skip(stream: Any, request: dict[str, Any], identities: Any) -> None:
            if (refusal := _refusal()) and LAST_CELL in request["content"].get("code", ""):
                error = {"ename": "InputError", "evalue": "", "traceback": [*refusal.problems]}
                shell.kernel.session.send(shell.kernel.iopub_socket, "error", error, request)
            skip(kernel, stream, request, identities)

        shell.kernel._send_abort_reply = tell_and_skip


def _refusal() -> InputError | None:
    """The kernel's last error, if that was a refusal."""
    last = getattr(sys, "last_value", None)
    return last if type(last) is InputError else None


def _show_cause(
    shell: Any, kind: type, error: BaseException, trace: TracebackType, tb_offset: Any = None
) -> None:
    cause = _refusal() or error
    shell.showtraceback((type(cause), cause, trace), tb_offset=tb_offset)
