"""What only someone watching a notebook run sees: progress, and findings that are withdrawn."""

import threading
import time
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

from scorelab.reporting import blocks
from scorelab.reporting.blocks import Block

Step = TypeVar("Step")

ROLE = "scorelab"  # the key in an output's metadata that tells the page what the output is
SUBJECT = "scorelab_subject"
FINDINGS, SETTINGS, NOTEBOOK_ONLY = "findings", "settings", "notebook only"
WORKING, NOT_YET = "Working", "The findings appear once every cell has run."
PATIENCE = 2.0  # seconds before a cell shows its clock

# The page has its own style sheet. This is the little that Jupyter needs beside its own.
STYLE = """<style>
.scorelab .scroll { overflow-x: auto; }
.scorelab figure { margin: 1em 0; }
.scorelab img { max-width: 100%; }
.scorelab table { margin-left: 0; table-layout: auto; }
.scorelab .text { text-align: left !important; }
.scorelab .repeated, .scorelab .aside, .scorelab .paper { opacity: 0.65; }
.scorelab .source { font-size: 0.8em; font-weight: 700; text-transform: uppercase; }
.scorelab tr.marked > * { background: #e69f0030; }
.scorelab .note p:last-child { margin-bottom: 0; }
.scorelab .headline { font-size: 1.2em; font-weight: 600; }
.scorelab .also { font-weight: 400; }
.scorelab .note, .scorelab .findings { padding: 0.5em 1em; border-left: 4px solid #0072b2; }
.scorelab .note { border-color: #e69f00; background: #e69f0020; }
</style>"""


def show(block: Block, role: str, subject: str = "", **options: Any) -> Any:
    from IPython.display import display

    plain = Block(block.html, block.text)
    return display(
        plain, metadata={ROLE: role} | ({SUBJECT: subject} if subject else {}), **options
    )


@dataclass(frozen=True, repr=False)
class Conclusion(Block):
    """Findings that the next run in this kernel can take off the screen.

    A `subject` heads the page in place of the notebook's own question.
    """

    subject: str = ""

    def _ipython_display_(self) -> None:
        WATCH.findings.append(show(self, FINDINGS, self.subject, display_id=True))
        WATCH.headline = self.text.partition("\n")[0]


class Watch:
    """Keeps a line under the parameters up to date, since Run All leaves the view there.

    A slow cell also shows its own clock, until it ends.
    """

    def __init__(self) -> None:
        self.findings: list[Any] = []
        self.headline, self.step = "", WORKING
        self._ended = threading.Event()
        self._thread: threading.Thread | None = None
        self._status: Any = None
        self._clock: Any = None

    def withdraw(self) -> None:
        """Take the last run's findings off the screen."""
        for place in filter(None, [*self.findings, self._status]):
            place.update(_aside(NOT_YET), metadata={ROLE: NOTEBOOK_ONLY})
        self.findings, self.headline, self._status = [], "", None

    def begin(self) -> None:
        from IPython import get_ipython

        self._status = show(_aside(NOT_YET), NOTEBOOK_ONLY, display_id=True)
        if (shell := get_ipython()) and self._before not in shell.events.callbacks["pre_run_cell"]:
            shell.events.register("pre_run_cell", self._before)
            shell.events.register("post_run_cell", self._after)

    def _before(self, cell: Any) -> None:
        if cell.store_history:  # Test runners keep no history, and compare every output.
            self.step = WORKING
            self._ended.clear()
            self._thread = threading.Thread(target=self._tick, daemon=True)
            self._thread.start()

    def _tick(self) -> None:
        began, wait = time.monotonic(), PATIENCE
        while not self._ended.wait(wait):
            line = _aside(f"{self.step}… {time.monotonic() - began:.0f} s")
            if self._clock:
                self._clock.update(line)
            else:
                self._clock = show(line, NOTEBOOK_ONLY, display_id=True)
            self._report(line)
            wait = PATIENCE / 2

    def _after(self, result: Any) -> None:
        if self._thread is None:
            return
        self._ended.set()
        self._thread.join()
        if self._clock:
            self._clock.update(Block("", ""), metadata={ROLE: NOTEBOOK_ONLY})
        self._thread = self._clock = None
        if self.headline:
            more = "The findings are in the last cell."
            self._report(blocks.wrap("div", "findings", f"{self.headline} {more}"))
        elif result.error_in_exec:
            stop = [f"Stopped in cell [{result.execution_count}]:", str(result.error_in_exec)]
            self._report(blocks.wrap("div", "note", blocks.join(stop)))
        else:
            self._report(_aside(f"Cell [{result.execution_count}] is done. {NOT_YET}"))

    def _report(self, line: Block) -> None:
        if self._status:
            self._status.update(line, metadata={ROLE: NOTEBOOK_ONLY})


WATCH = Watch()


def _aside(text: str) -> Block:
    return blocks.wrap("p", "aside", text)


def counting(steps: Collection[Step], label: str) -> Iterator[Step]:
    for number, step in enumerate(steps, start=1):
        WATCH.step = f"{label}: {number} of {len(steps)}"
        yield step
    WATCH.step = WORKING
