"""The start of a study notebook, whether the command, papermill or a person runs it."""

import shutil
import tempfile
import textwrap
from collections.abc import MutableMapping
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd
import yaml
from threadpoolctl import threadpool_limits

from scorelab import data
from scorelab.reporting import Block, Report, blocks, formatting, live
from scorelab.reporting.files import Files
from scorelab.run import folder, parameters, record
from scorelab.run.writers import Queued
from scorelab.studies import settings_class

StudyReport = TypeVar("StudyReport", bound=Report)


def start(
    study: str, namespace: MutableMapping[str, Any], report_class: type[StudyReport]
) -> tuple[Any, StudyReport]:
    """Check the parameters among the notebook's `globals()`, and show what will run.

    Returns the settings and the report. Whatever an earlier run concluded is withdrawn first.
    Linear algebra keeps to one thread from here on, as under the command: that gives the same
    numbers, and matrices this small are slower on several.
    """
    threadpool_limits(1)
    live.WATCH.withdraw()
    for name in [n for n, value in namespace.items() if isinstance(value, data.Settings | Report)]:
        del namespace[name]
    keys = {"study_file", *settings_class(study).model_fields}
    settings = data.settings_from(study, parameters.given(namespace, keys))
    if Queued.current:
        Queued.current.settings = settings
    files = Queued.current or (Unpublished(settings) if settings.output_dir else Files(None))
    report = report_class(settings, files=files)
    banner = report.note(settings.simulated and blocks.SIMULATED)
    live.show(Block(live.STYLE + banner.html, banner.text), live.NOTEBOOK_ONLY)
    if not Queued.current:
        live.WATCH.begin()
    live.show(_in_force(settings), live.SETTINGS)
    return settings, report


class Unpublished(Files):
    """Files kept aside until the findings, and then published as the command publishes them."""

    def __init__(self, settings: data.Settings) -> None:
        self._settings, self._out = settings, Path(settings.output_dir).expanduser()
        folder.refuse_to_overwrite(self._out, [folder.RECORD])
        with folder.staging(self._out):  # Refuse now a folder that cannot be written.
            self._aside = tempfile.TemporaryDirectory()
        super().__init__(Path(self._aside.name))

    def finish(self, title: str) -> None:
        super().finish(title)
        with folder.staging(self._out) as staged:
            shutil.copytree(self._aside.name, staged, dirs_exist_ok=True)
            folder.write_record(staged, record.describe(self._settings))
            folder.publish(staged, self._out)


def _in_force(settings: data.Settings) -> Block:
    """The keys that were set, and folded away, the defaults of the others."""

    def table(keys: list[str]) -> Block:
        frame = pd.DataFrame({"value": [typed(values[key]) for key in keys]}, index=keys)
        return formatting.grid(frame.rename_axis("key"))

    def typed(value: Any) -> str:
        if value is None or isinstance(value, str):
            return value or ""
        line = yaml.safe_dump([value], default_flow_style=True, allow_unicode=True, sort_keys=False)
        return textwrap.shorten(line.strip()[1:-1], 240, placeholder=" …")

    values = record.parameters(settings)
    chosen = list(record.chosen(settings))
    others = [key for key in values if key not in chosen]
    return blocks.join(
        [
            blocks.captioned(table(chosen), blocks.words("The settings of this run."), "table", ""),
            blocks.captioned(
                table(others), blocks.words("Keys at their defaults."), "table", "", True
            ),
        ]
    )
