"""reports/ is what today's notebooks, study files and page give. `make reports` renews it.

Nothing is run here. nbval ties the notebooks' stored outputs to the code, and these tests tie the
reports to those notebooks.
"""

import json
import re
from pathlib import Path

import nbformat
import pytest

from scorelab import data
from scorelab.reporting import frame, page
from scorelab.run import folder, publishing
from scorelab.shipped import shipped

REPORTS = Path(__file__).parents[2] / "reports"
STUDIES = sorted(shipped("data", "studies").glob("*.yml"))
LESSONS = sorted(shipped("notebooks", "lessons").glob("*.ipynb"))


def own_cells(path):
    cells = nbformat.read(path, as_version=4).cells
    return [cell for cell in cells if cell.id != "injected-parameters"]


def checked_text(cells):
    checked = [cell for cell in cells if "nbval-check-output" in cell.metadata.get("tags", [])]
    return [out.get("data", {}).get("text/plain") for cell in checked for out in cell.outputs]


def wording(html):
    """The page without its links, or what machines differ in: pictures, formulas, colours."""
    return re.sub(
        r"<p class=.links.>.*?</p>|<img [^>]*>|<math.*?</math>|</?span[^>]*>",
        "",
        html,
        flags=re.DOTALL,
    )


def test_there_is_a_report_for_each_study_and_lesson_and_no_other():
    assert {path.parent.name for path in REPORTS.glob("*/report.html")} == {s.stem for s in STUDIES}
    assert {path.stem for path in REPORTS.glob("lessons/*.html")} == {s.stem for s in LESSONS}


@pytest.mark.parametrize("study", STUDIES, ids=lambda path: path.stem)
def test_a_report_is_current(study):
    out, settings = REPORTS / study.stem, data.load_study(study)
    record = json.loads((out / folder.RECORD).read_bytes())
    assert record["inputs"][study.name] == folder.checksum(study)
    assert record["parameters"] == publishing.parameters(settings)
    assert record["files"] == {name: folder.checksum(out / name) for name in record["files"]}

    executed = out / f"{settings.study}.ipynb"
    then, now = own_cells(executed), own_cells(shipped("notebooks", executed.name))
    assert [cell.source for cell in then] == [cell.source for cell in now]
    if any(cell.source.startswith(f'study_file = "{study.stem}"') for cell in now):
        assert checked_text(then) == checked_text(now)

    method = page.method(nbformat.read(executed, as_version=4), record, out)
    assert wording((out / "method.html").read_text("utf-8")) == wording(method)
    kept = (out / "report.html").read_text("utf-8")
    assert (
        wording(kept).partition("<main>")[0]
        == wording(frame.report(record, "")).partition("<main>")[0]
    )


@pytest.mark.parametrize("lesson", LESSONS, ids=lambda path: path.stem)
def test_a_lessons_page_is_current(lesson):
    notebook = nbformat.read(lesson, as_version=4)
    _, made = page.lesson(notebook, lesson.name, "../index.html")
    kept = (REPORTS / "lessons" / f"{lesson.stem}.html").read_text("utf-8")
    assert wording(kept) == wording(made)
