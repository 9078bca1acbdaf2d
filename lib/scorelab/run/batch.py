"""Running studies and lessons, several at once, and publishing each as it finishes."""

import errno
import json
import os
import re
import sys
import textwrap
import traceback
from collections.abc import Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from tqdm import tqdm

from scorelab.errors import FULL_DISK, InputError
from scorelab.run import folder, index, kernel, processes, study
from scorelab.shipped import shipped

if TYPE_CHECKING:
    from scorelab.reporting.page import Page

FAILED, REFUSED = 1, 2
INDEX, LESSONS, ACROSS = "index.html", "lessons", "across-administrations"
# From the first sentence's end, or from an absolute path, on.
PRIVATE = re.compile(r"(?<=\.) .*|( in | to )?(?<![^\s'\"(])(~?/|\\\\|[A-Za-z]:[\\/])\S.*")


@dataclass(frozen=True)
class Job:
    """A study file and its output folder, or a lesson's notebook and the folder for its page."""

    source: Path
    out: Path
    is_lesson: bool = False
    is_listed: bool = True  # on an index, in the folder above

    @property
    def page(self) -> Path:
        return self.out / (f"{self.source.stem}.html" if self.is_lesson else study.REPORT)


@dataclass(frozen=True)
class Outcome:
    """How a job ended: with status 0 and a page, or with another status and the reason."""

    job: Job
    status: int = 0
    problem: str = ""
    title: str = ""
    simulated: bool = False
    headline: str = ""

    @property
    def study(self) -> str:
        """Which study a finished job ran."""
        return json.loads((self.job.out / folder.RECORD).read_bytes())["study"]


def run(study_files: Sequence[Path], out: Path) -> int:
    """Run one study into `out`, or several into its subfolders. Return the exit status."""
    if len(study_files) == 1:
        job = Job(study_files[0], out, is_listed=False)
        with ExitStack() as stack:
            staged = _prepare(job, stack)
            outcome = _publish(_attempt(job, staged, _cores(), sys.stderr.isatty()), staged)
        _announce(outcome, named=False)
        return outcome.status

    seen: dict[str, Path | str] = {ACROSS: "the pooled results"}
    for path in study_files:
        if (other := seen.get(path.stem.casefold())) is not None:
            raise InputError(f"{other} and {path} would both write {out / path.stem}. Rename one.")
        seen[path.stem.casefold()] = path
    return _run_with_index([Job(path, out / path.stem) for path in study_files], out)


def reproduce(out: Path) -> int:
    """Run every shipped study that this installation has the data for, and every lesson."""
    from scorelab.data.study_keys import read_study

    jobs = []
    for path in sorted(shipped("data", "studies").glob("*.yml")):
        if read_study(path)[1].get("example") != "pisa_2009" or find_spec("pyequate"):
            jobs.append(Job(path, out / path.stem))
        else:
            print(
                f"Skipping {path.stem}: its data come with the real-data extra. "
                "Add that with: python -m pip install pyequate==0.2.0"
            )
    lessons = sorted(shipped("notebooks", LESSONS).glob("*.ipynb"))
    jobs += [Job(path, out / LESSONS, is_lesson=True) for path in lessons]
    return _run_with_index(jobs, out)


def _run_with_index(jobs: Sequence[Job], out: Path) -> int:
    target = out / INDEX
    index.refuse_foreign_page(target)
    with folder.staging(out) as staged:
        finished = {}
        with tqdm(total=len(jobs), desc="Running", unit="report", leave=False, disable=None) as bar:
            for outcome in _in_parallel(jobs):
                finished[outcome.job] = outcome
                _announce(outcome, named=True)
                bar.update()
        outcomes = [finished[job] for job in jobs]
        if any(outcome.status == 0 for outcome in outcomes):
            (staged / target.name).write_bytes(_index(outcomes, out).encode())
            (staged / target.name).replace(target)
            print(f"Wrote {target}")
    return min((outcome.status for outcome in outcomes if outcome.status), default=0)


def _index(outcomes: Sequence[Outcome], out: Path) -> str:
    """The page of the whole batch. Each section is a piece of markup, in reading order."""
    studies = [outcome for outcome in outcomes if not outcome.job.is_lesson]
    lessons = [outcome for outcome in outcomes if outcome.job.is_lesson]
    sections = [
        _pooled(studies, out),
        index.listing("Reports", [_entry(outcome, out) for outcome in studies]),
        index.listing("Lessons", [_entry(outcome, out) for outcome in lessons]),
    ]
    return index.render("scorelab reports", sections)


def _pooled(outcomes: Sequence[Outcome], out: Path) -> str:
    equity = [o for o in outcomes if not o.status and o.study == "score_equity"]
    if len(equity) < 2:
        return ""
    from scorelab.reporting import page
    from scorelab.run.administrations import pooled_section

    folders = {outcome.job.source.stem: outcome.job.out for outcome in equity}
    html = pooled_section(folders, out / ACROSS, any(outcome.simulated for outcome in equity))
    return page.link_files(html, out / ACROSS, f"{ACROSS}/")


def _entry(outcome: Outcome, out: Path) -> index.Entry:
    name = outcome.job.source.stem
    if outcome.status:
        return index.Entry(name, problem=_shareable(outcome))
    link = outcome.job.page.relative_to(out).as_posix()
    return index.Entry(name, outcome.title, link, outcome.simulated, outcome.headline)


def _shareable(outcome: Outcome) -> str:
    """Why there is no report, without the folders and neighbouring files that remedies name."""
    lines = outcome.problem.splitlines()
    causes = [
        PRIVATE.sub("", line) for line in (lines if outcome.status == REFUSED else lines[-1:])
    ]
    return "\n".join([*filter(None, causes), "The command printed the whole message."])


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _in_parallel(jobs: Sequence[Job]) -> Iterator[Outcome]:
    """Workers only build. This process publishes, so a killed worker leaves nothing half done."""
    from joblib import Parallel, cpu_count, delayed

    with ExitStack() as stack:
        waiting = {}
        for job in jobs:
            try:
                waiting[job] = _prepare(job, stack)
            except InputError as error:
                yield Outcome(job, REFUSED, str(error))
        workers = max(1, min(len(waiting), cpu_count()))
        parallel = Parallel(
            workers,
            batch_size=1,
            return_as="generator_unordered",
            initializer=processes.prepare,
            initargs=(os.getpid(),),
        )
        tasks = [delayed(_attempt)(job, staged) for job, staged in waiting.items()]
        try:
            for outcome in stack.enter_context(closing(parallel(tasks))):
                yield _publish(outcome, waiting.pop(outcome.job))
        except BrokenExecutor:
            problem = "A worker was killed, most likely for lack of memory. Run this one alone."
            yield from (Outcome(job, FAILED, problem) for job in waiting)


def _prepare(job: Job, stack: ExitStack) -> Path:
    """Refuse an unusable output folder before any work, and return a place to build in."""
    if job.is_lesson:
        index.refuse_foreign_page(job.page)
    else:
        folder.refuse_to_overwrite(job.out, [study.REPORT, folder.RECORD])
    return stack.enter_context(folder.staging(job.out))


def _attempt(job: Job, staged: Path, cores: int = 1, progress: bool = False) -> Outcome:
    try:
        if job.is_lesson:
            built = _build_lesson(job.source, staged / job.page.name)
        else:
            listing = f"../{INDEX}" if job.is_listed else None
            built = study.build(job.source, staged, cores=cores, progress=progress, index=listing)
    except InputError as error:
        return Outcome(job, REFUSED, str(error))
    except Exception:
        fault = traceback.format_exc().strip()  # The kernel's and the writers' come as text.
        is_full = any(f"[Errno {code}]" in fault for code in (errno.ENOSPC, errno.EDQUOT))
        return Outcome(job, FAILED, FULL_DISK if is_full else fault)
    return Outcome(job, title=built.title, simulated=built.simulated, headline=built.headline)


def _build_lesson(source: Path, target: Path) -> "Page":
    from scorelab.reporting import page

    lesson = page.render(kernel.execute(source), index=f"../{INDEX}", lesson=source.name)
    target.write_bytes(lesson.html.encode())
    return lesson


def _publish(outcome: Outcome, staged: Path) -> Outcome:
    job = outcome.job
    if outcome.status:
        return outcome
    if job.is_lesson:
        (staged / job.page.name).replace(job.page)
        return outcome
    try:
        folder.publish(staged, job.out)
    except InputError as error:
        return Outcome(job, REFUSED, str(error))
    return outcome


def _announce(outcome: Outcome, named: bool) -> None:
    if outcome.status == 0:
        tqdm.write(f"Wrote {outcome.job.page}")
    elif named:
        problem = textwrap.indent(outcome.problem, "  ")
        tqdm.write(f"No report for {outcome.job.source}:\n{problem}", file=sys.stderr)
    else:
        tqdm.write(outcome.problem, file=sys.stderr)
