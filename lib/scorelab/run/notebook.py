"""The start of a study notebook, whether the command, papermill or a person runs it."""

import textwrap
from collections.abc import MutableMapping
from pathlib import Path
from typing import Any

import pandas as pd
import yaml
from threadpoolctl import threadpool_limits

from scorelab import data
from scorelab.reporting import Block, blocks, formatting, note, say
from scorelab.reporting.style import use_theme
from scorelab.run import folder, parameters, record, refusals
from scorelab.studies import settings_class


def start(study: str, namespace: MutableMapping[str, Any]) -> Any:
    """The settings that the parameters among a notebook's `globals()` give. They are also shown.

    Figures take scorelab's theme from here on. Linear algebra keeps to one thread, as under the
    command: that gives the same numbers, and matrices this small are slower on several.
    """
    from IPython import get_ipython
    from IPython.display import display

    namespace.pop("settings", None)  # If these are refused, no cell may go on with earlier ones.
    if shell := get_ipython():
        refusals.forward(shell)
    threadpool_limits(1)
    use_theme()
    keys = {"study_file", *settings_class(study).model_fields}
    settings = data.settings_from(study, parameters.given(namespace, keys))
    if settings.output_dir:  # Refuse now a folder that could not be published into.
        out = Path(settings.output_dir).expanduser()
        folder.refuse_to_overwrite(out, [folder.RECORD])
        with folder.staging(out):
            pass
    record.inputs_at_start(settings)
    display(_in_force(settings))
    return settings


def _in_force(settings: data.Settings) -> Block:
    """The keys that were set, and folded away, the defaults of the others."""

    def table(keys: list[str]) -> Block:
        frame = pd.DataFrame({"value": [typed(values[key]) for key in keys]}, index=keys)
        return formatting.grid(frame.rename_axis("key"), headings={})

    def typed(value: Any) -> str:
        if value is None or isinstance(value, str):
            return value or ""
        line = yaml.safe_dump([value], default_flow_style=True, allow_unicode=True, sort_keys=False)
        return textwrap.shorten(line.strip()[1:-1], 240, placeholder=" …")

    values = record.parameters(settings)
    chosen = [key for key in values if key == "study" or key in settings.model_fields_set]
    defaults = table([key for key in values if key not in chosen])
    folded = f"<details><summary>Keys at their defaults</summary>{defaults.html}</details>"
    return say(
        note(settings.simulated and blocks.SIMULATED),
        "The settings of this run:",
        table(chosen),
        Block(folded, ""),
    )
