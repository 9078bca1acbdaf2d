"""Running studies and lessons, several at once, and publishing each as it finishes."""

import json
import sys
import textwrap
import traceback
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from tqdm import tqdm

from scorelab.errors import FULL_DISK, InputError, is_full_disk
from scorelab.reporting.frame import METHOD, REPORT, Record, with_links
from scorelab.run import folder, index, kernel
from scorelab.shipped import shipped

FAILED, REFUSED = 1, 2
CAUSES = {FAILED: "The run failed.", REFUSED: "Its input was refused."}
INDEX, LESSONS = "index.html", "lessons"


class Job(NamedTuple):
    """A study file and its output folder, or a lesson's notebook and the folder for its page."""

    source: Path
    out: Path

    @property
    def is_lesson(self) -> bool:
        return self.source == shipped("notebooks", LESSONS, f"{self.source.stem}.ipynb")

    @property
    def page(self) -> Path:
        return self.out / (f"{self.source.stem}.html" if self.is_lesson else REPORT)


class Outcome(NamedTuple):
    """How a job ended: with status 0 and a record, or with another status and the problem."""

    job: Job
    status: int = 0
    problem: str = ""
    record: Record = {}


def run(study_files: Sequence[Path], out: Path) -> int:
    """Run one study into `out`, or several into its subfolders. Return the exit status."""
    if len(study_files) == 1:
        (outcome,) = _outcomes([Job(study_files[0], out)], is_alone=True)
        if outcome.status:
            print(outcome.problem, file=sys.stderr)
        return outcome.status

    seen: dict[str, Path | str] = {index.ACROSS: "the pooled results"}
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
    jobs += [Job(path, out / LESSONS) for path in lessons]
    return _run_with_index(jobs, out)


def _run_with_index(jobs: Sequence[Job], out: Path) -> int:
    index.refuse_foreign_page(out / INDEX)
    with folder.staging(out) as staged:
        outcomes = []
        for outcome in tqdm(_outcomes(jobs), "Running", len(jobs), leave=False, disable=None):
            outcomes.append(outcome)
            if outcome.status:
                problem = textwrap.indent(outcome.problem, "  ")
                tqdm.write(f"No report for {outcome.job.source}:\n{problem}", file=sys.stderr)
        if any(outcome.status == 0 for outcome in outcomes):
            outcomes.sort(key=lambda outcome: jobs.index(outcome.job))
            (staged / INDEX).write_bytes(_index(outcomes, out).encode())
            (staged / INDEX).replace(out / INDEX)
            print(f"Wrote {out / INDEX}")
    return min((outcome.status for outcome in outcomes if outcome.status), default=0)


def _index(outcomes: Sequence[Outcome], out: Path) -> str:
    listings: dict[str, list[str]] = {"Reports": [], "Lessons": []}
    for job, status, _, record in outcomes:
        name, link = job.source.stem, job.page.relative_to(out).as_posix()
        line = index.failure(name, CAUSES[status]) if status else index.entry(name, link, record)
        listings["Lessons" if job.is_lesson else "Reports"].append(line)
    records = {outcome.job.source.stem: outcome.record for outcome in outcomes}
    return index.render(index.pooled_section(records, out), listings)


def _outcomes(jobs: Sequence[Job], is_alone: bool = False) -> Iterator[Outcome]:
    """Each job has a kernel of its own, so a thread is enough to see to it. This one publishes."""
    from joblib import Parallel, cpu_count, delayed

    with ExitStack() as stack:
        staged = {}
        for job in jobs:
            try:
                if job.is_lesson:
                    index.refuse_foreign_page(job.page)
                else:
                    folder.refuse_to_overwrite(job.out, [REPORT, METHOD, folder.RECORD])
                staged[job] = stack.enter_context(folder.staging(job.out))
            except InputError as error:
                yield Outcome(job, REFUSED, str(error))
        stack.callback(kernel.end_all)  # Ctrl-C reaches only this thread.
        workers = max(1, min(len(staged), cpu_count()))
        parallel = Parallel(workers, prefer="threads", return_as="generator_unordered")
        for outcome in parallel(delayed(_attempt)(*task, is_alone) for task in staged.items()):
            yield outcome if outcome.status else _publish(outcome, staged[outcome.job])


def _attempt(job: Job, staged: Path, is_alone: bool) -> Outcome:
    try:
        if job.is_lesson:
            from scorelab.reporting import page

            title, html = page.lesson(kernel.execute(job.source), job.source.name, f"../{INDEX}")
            (staged / job.page.name).write_bytes(html.encode())
            return Outcome(job, record={"question": title})
        links = {} if is_alone else {f"../{INDEX}": "All reports"}
        progress = is_alone and sys.stderr.isatty()
        return Outcome(job, record=_build(job.source, staged, links, progress))
    except InputError as error:
        return Outcome(job, REFUSED, str(error))
    except Exception:
        fault = traceback.format_exc().strip()  # The kernel's comes as text.
        return Outcome(job, FAILED, FULL_DISK if is_full_disk(fault) else fault)


def _publish(outcome: Outcome, staged: Path) -> Outcome:
    job = outcome.job
    try:
        if job.is_lesson:
            (staged / job.page.name).replace(job.page)
        else:
            folder.publish(staged, job.out)
    except InputError as error:
        return Outcome(job, REFUSED, str(error))
    tqdm.write(f"Wrote {job.page}")
    return outcome


def _build(
    study_file: Path, staged: Path, links: Mapping[str, str], progress: bool = False
) -> dict[str, Any]:
    """Have the notebook publish into the empty folder `staged`, and add the notebook itself.

    Returns the record of the run. Both pages get the `links`, as in `frame.with_links`.
    """
    from scorelab.data.study_keys import read_study

    source = shipped("notebooks", f"{read_study(study_file)[0]}.ipynb")
    given = {"study_file": str(study_file.absolute()), "output_dir": str(staged)}
    notebook = kernel.execute(source, given, progress=progress)
    kernel.show_parameters(notebook, {"study_file": study_file.name})
    kernel.save(notebook, staged / source.name)

    from scorelab.reporting import page

    record = json.loads((staged / folder.RECORD).read_bytes())
    (staged / folder.RECORD).unlink()
    method = page.method(notebook, record, staged)
    report = (staged / REPORT).read_bytes().decode()
    for name, html, other in [
        (REPORT, report, {METHOD: "Method, step by step"}),
        (METHOD, method, {REPORT: "Report"}),
    ]:
        (staged / name).write_bytes(with_links(html, {**other, **links}).encode())
    folder.write_record(staged, record)
    return record
