"""Processes that save the tables and draw the figures while the notebook goes on.

The kernel leaves each figure in the `handover` folder. Whoever is free claims one by renaming
it, saves it in the output folder, and leaves in the queue what the page needs to show it. The
first writer also saves each table, in order, as a CSV file and in the workbook.
"""

import multiprocessing
import os
import pickle
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from scorelab.reporting.files import Files
from scorelab.reporting.workbook import Workbook
from scorelab.run import processes, record
from scorelab.run.handover import CLOSED, LOG, RECORD, get, place, put

if TYPE_CHECKING:
    from scorelab.data import Settings
    from scorelab.reporting.images import Drawing


class Queued(Files):
    """The files of a run by the command, which `count` writers see to.

    `queue` is the `handover` folder.
    """

    current: "Queued | None" = None  # in a kernel that the command started
    settings: "Settings"  # once the notebook has checked them

    def __init__(self, study_file: Path, queue: Path, count: int) -> None:
        super().__init__(queue.parent)
        self._study_file, self._queue, self._sheets = study_file, queue, 0
        # A forked writer has the libraries that are loaded here, but only Linux forks safely.
        kind = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
        self._writers = [
            kind.Process(target=_serve, args=(queue, os.getpid(), number), daemon=True)  # type: ignore[attr-defined]
            for number in range(count)
        ]
        for writer in self._writers:
            writer.start()

    def figure(self, stem: str, drawing: "Drawing", stamp: str | None) -> str:
        try:
            put(self._queue / f"{stem}.waiting", (drawing, stamp))
        except (pickle.PicklingError, AttributeError, TypeError):  # it holds a local function
            return super().figure(stem, drawing, stamp)
        return place(stem)

    def table(self, stem: str, frame: pd.DataFrame, caption: str) -> None:
        put(self._queue / f"{self._sheets}.sheet", (stem, frame, caption))
        self._sheets += 1
        processes.release_memory()

    def finish(self, title: str) -> None:
        put(self._queue / CLOSED, title)
        about = record.describe(self.settings, self._study_file), record.chosen(self.settings)
        put(self._queue / RECORD, about)
        while _paint_one(self._queue):  # The analysis is done, so lend a hand.
            pass
        for writer in self._writers:
            writer.join()
            if writer.exitcode:
                log = (self._queue / LOG).read_text(errors="replace")
                raise RuntimeError(
                    log or "A writer was killed. The usual cause is too little memory."
                )


def _paint_one(queue: Path) -> bool:
    """Draw a figure, if any is waiting."""
    for job in queue.glob("*.waiting"):
        try:
            claimed = job.rename(job.with_suffix(".claimed"))
        except FileNotFoundError:  # Another was quicker.
            continue
        image = Files(queue.parent).figure(job.stem, *get(claimed))
        put(claimed.with_suffix(".image"), image)
        return True
    return False


def _serve(queue: Path, kernel: int, number: int) -> None:
    processes.prepare(kernel)
    sys.stderr = (queue / LOG).open("a", encoding="utf-8", buffering=1)
    if os.name == "posix":
        os.nice(5)  # The analysis comes first.
    book, sheets = Workbook(queue.parent, queue) if number == 0 else None, 0
    while True:
        closed = (queue / CLOSED).exists()
        while book and (sheet := queue / f"{sheets}.sheet").exists():
            job = get(sheet)
            Files(queue.parent).table(*job)
            book.add(*job)
            sheets += 1
        if book and closed:
            book.close(get(queue / CLOSED))
            book = None
        if not _paint_one(queue):
            if closed:
                return
            time.sleep(0.02)
