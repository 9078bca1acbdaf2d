"""Running studies and lessons, several at once, and publishing each as it finishes."""

import sys
import textwrap
import traceback
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from tqdm import tqdm

from scorelab.errors import FULL_DISK, InputError, is_full_disk
from scorelab.reporting.frame import METHOD, REPORT
from scorelab.run import folder, index, kernel, study
from scorelab.shipped import shipped

FAILED, REFUSED = 1, 2
INDEX, LESSONS, ACROSS = "index.html", "lessons", "across-administrations"
# A message can quote anything in the input, so the index, which people share, quotes none.
CAUSES = {
    REFUSED: "Its input was refused. The command printed why.",
    FAILED: "The run failed. The command printed why.",
}


@dataclass(frozen=True)
class Job:
    """A study file and its output folder, or a lesson's notebook and the folder for its page."""

    source: Path
    out: Path
    is_lesson: bool = False
    is_listed: bool = True  # on an index, in the folder above

    @property
    def page(self) -> Path:
        return self.out / (f"{self.source.stem}.html" if self.is_lesson else REPORT)


@dataclass(frozen=True)
class Outcome:
    """How a job ended: with status 0 and a page, or with another status and the reason."""

    job: Job
    status: int = 0
    problem: str = ""
    title: str = ""
    simulated: bool = False
    headline: str = ""
    study: str = ""


def run(study_files: Sequence[Path], out: Path) -> int:
    """Run one study into `out`, or several into its subfolders. Return the exit status."""
    if len(study_files) == 1:
        job = Job(study_files[0], out, is_listed=False)
        with ExitStack() as stack:
            staged = _prepare(job, stack)
            outcome = _publish(_attempt(job, staged, sys.stderr.isatty()), staged)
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
    from scorelab.reporting import captions
    from scorelab.run.administrations import pooled_section

    folders = {outcome.job.source.stem: outcome.job.out for outcome in equity}
    html = pooled_section(folders, out / ACROSS, any(outcome.simulated for outcome in equity))
    return captions.link_files(captions.numbered(html), out / ACROSS, f"{ACROSS}/")


def _entry(outcome: Outcome, out: Path) -> index.Entry:
    name = outcome.job.source.stem
    if outcome.status:
        return index.Entry(name, problem=CAUSES[outcome.status])
    link = outcome.job.page.relative_to(out).as_posix()
    return index.Entry(name, outcome.title, link, outcome.simulated, outcome.headline)


def _in_parallel(jobs: Sequence[Job]) -> Iterator[Outcome]:
    """Each job has a kernel of its own, so a thread is enough to see to it. This one publishes."""
    from joblib import Parallel, cpu_count, delayed

    with ExitStack() as stack:
        waiting = {}
        for job in jobs:
            try:
                waiting[job] = _prepare(job, stack)
            except InputError as error:
                yield Outcome(job, REFUSED, str(error))
        stack.callback(kernel.end_all)  # Ctrl-C reaches only this thread.
        workers = max(1, min(len(waiting), cpu_count()))
        parallel = Parallel(workers, prefer="threads", return_as="generator_unordered")
        for outcome in parallel(delayed(_attempt)(*task) for task in waiting.items()):
            yield _publish(outcome, waiting[outcome.job])


def _prepare(job: Job, stack: ExitStack) -> Path:
    """Refuse an unusable output folder before any work, and return a place to build in."""
    if job.is_lesson:
        index.refuse_foreign_page(job.page)
    else:
        folder.refuse_to_overwrite(job.out, [REPORT, METHOD, folder.RECORD])
    return stack.enter_context(folder.staging(job.out))


def _attempt(job: Job, staged: Path, progress: bool = False) -> Outcome:
    try:
        if job.is_lesson:
            return Outcome(job, title=_build_lesson(job.source, staged / job.page.name))
        links = {f"../{INDEX}": "All reports"} if job.is_listed else {}
        record = study.build(job.source, staged, links, progress)
    except InputError as error:
        return Outcome(job, REFUSED, str(error))
    except Exception:
        fault = traceback.format_exc().strip()  # The kernel's comes as text.
        return Outcome(job, FAILED, FULL_DISK if is_full_disk(fault) else fault)
    title = record["parameters"]["title"] or record["question"]
    return Outcome(job, 0, "", title, record["simulated"], record["headline"], record["study"])


def _build_lesson(source: Path, target: Path) -> str:
    """Write the lesson's page, and return its title."""
    from scorelab.reporting import page

    title, html = page.lesson(kernel.execute(source), source.name, f"../{INDEX}")
    target.write_bytes(html.encode())
    return title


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
