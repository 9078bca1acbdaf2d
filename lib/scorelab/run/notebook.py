"""The start of a study notebook, whether the command, papermill or a person runs it."""

import ast
import sys
import textwrap
from collections.abc import Collection, Mapping, MutableMapping
from pathlib import Path
from types import TracebackType
from typing import Any

import pandas as pd
import yaml
from threadpoolctl import threadpool_limits

from scorelab import data
from scorelab.data.study_keys import settings_class
from scorelab.errors import InputError, StaleResult
from scorelab.reporting import Block, blocks, note, say
from scorelab.reporting.declarations import grid
from scorelab.reporting.style import use_theme
from scorelab.run import folder, publishing

MARKERS = {"study_file", "output_dir"}  # Every parameters cell sets one of these.
INJECTED = "# Parameters\n"  # how papermill begins the cell that it adds
LAST_CELL = "conclude("


def start(study: str, namespace: MutableMapping[str, Any]) -> Any:
    """The settings that the parameters among a notebook's `globals()` give. They are also shown.

    Figures take scorelab's theme from here on. Linear algebra keeps to one thread, as under the
    command: that gives the same numbers, and matrices this small are slower on several.
    """
    from IPython import get_ipython
    from IPython.display import display

    namespace.pop("settings", None)  # If these are refused, no cell may go on with earlier ones.
    if shell := get_ipython():
        _forward_refusals(shell)
    threadpool_limits(1)
    use_theme()
    keys = {"study_file", *settings_class(study).model_fields}
    settings = data.settings_from(study, _parameters(namespace, keys))
    if settings.output_dir:  # Refuse now a folder that could not be published into.
        out = Path(settings.output_dir).expanduser()
        folder.refuse_to_overwrite(out, [folder.RECORD])
        with folder.staging(out):
            pass
    publishing.inputs_at_start(settings)
    display(_in_force(settings))
    return settings


def _in_force(settings: data.Settings) -> Block:
    """The keys that were set. run.json has the others too."""

    def typed(value: Any) -> str:
        if value is None or isinstance(value, str):
            return value or ""
        line = yaml.safe_dump([value], default_flow_style=True, allow_unicode=True, sort_keys=False)
        return textwrap.shorten(line.strip()[1:-1], 240, placeholder=" …")

    values, chosen = publishing.parameters(settings), {"study", *settings.model_fields_set}
    shown = pd.Series({key: typed(value) for key, value in values.items() if key in chosen})
    keys = grid(shown.rename_axis("key").to_frame("value"), headings={})
    return say(note(settings.simulated and blocks.SIMULATED), "The settings of this run:", keys)


def _parameters(namespace: Mapping[str, Any], keys: Collection[str]) -> dict[str, Any]:
    """What was set from the parameters cell down to the call of `start`, misspelt or not.

    The cells that Jupyter last ran decide, because a kernel also holds the variables of its
    earlier runs. A name that those cells go on to use, or that begins with _, is no parameter.
    """
    cells = list(namespace.get("In", []))
    firsts = [i for i, c in enumerate(cells) if MARKERS & _names(c) and not c.startswith(INJECTED)]
    if not firsts:  # not run through IPython's history
        return {key: namespace[key] for key in keys if key in namespace}
    assigned, used = set(), set()
    for cell in cells[firsts[-1] :]:
        if {"start", "globals"} <= _names(cell, ast.Load):
            break
        assigned |= _names(cell)
        used |= _names(cell, ast.Load)
    names = [n for n in assigned if n in keys or not (n in used or n.startswith("_"))]
    return {name: namespace[name] for name in sorted(names) if name in namespace}


def _names(cell: str, context: type[ast.expr_context] = ast.Store) -> set[str]:
    try:
        nodes = list(ast.walk(ast.parse(cell)))
    except SyntaxError:
        return set()
    return {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, context)}


def _forward_refusals(shell: Any) -> None:
    """From now on, a refusal shows in the last cell too, where the user looks after Run All.

    Jupyter skips the cells that wait behind an error. Any that reach the kernel a moment later do
    run, and find results missing or stale; the refusal stands in for those errors.
    """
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
