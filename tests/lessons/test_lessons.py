"""Each lesson's code runs, its solutions hold after it, and its checks notice a mistake."""

import ast
import re

import matplotlib as mpl
import nbformat
import pytest

from scorelab.shipped import shipped

LESSONS = {path.stem: path for path in sorted(shipped("notebooks", "lessons").glob("*.ipynb"))}
EXERCISE = re.compile(r"^\*\*\d+\. ", re.MULTILINE)
SOLUTION = re.compile(
    r"<details><summary>Solution</summary>\n\n.*?```python\n(.*?)```\n\n"
    r"(?:```text\n(.*?)```\n\n)?</details>",
    re.DOTALL,
)
SETTING = re.compile(r"= \S+  # change me")

# Values that a reader is invited to try, and what the lesson should then say.
CHANGES = {
    "1_answers_to_scores": {-1: "equating turns 18 into 21.", 1: "shortcut turns it into 15."},
    "2_fair_or_noise": {
        10: "too few",
        150: "inconclusive.\n.*inconclusive",
        3000: "negligible.\n.*matters",
    },
    "3_how_many_dimensions": {0.9: "keeps 1.*“confirmed”", 1: "keeps 1.*“no structure”"},
    "4_angles_to_subscores": {0.5: "grammar.*adds value", 0.8: "adds value.\n.*total wins"},
    "5_data_that_mislead": {0: "None of the 10", 5: "no score table", 10: "still worth [5-8]"},
    "6_raters": {0: "rests on unchanged marking", 30: "30 old scripts", 1000: "or minus 0.2"},
}

# A slip in the NumPy version, which the lesson's own comparison with the library must catch.
SLIPS = [
    ("1_answers_to_scores", "- grid**2 / 2)", "- grid**2)"),
    ("1_answers_to_scores", "(theta - pairs[:, 1:])", "(theta + pairs[:, 1:])"),
    ("1_answers_to_scores", "A * np.atleast_1d(theta)", "np.atleast_1d(theta)"),
    ("2_fair_or_noise", "np.average(d**2, weights=people)", "np.average(d**2)"),
    ("3_how_many_dimensions", "mean * mean.T", "mean * mean"),
    ("3_how_many_dimensions", "[booklet, scores.sum(axis=1)]", "booklet"),
    ("4_angles_to_subscores", "eigh(a.T @ a)[1][:, -1]", "eigh(a.T @ a)[1][:, 0]"),
    ("4_angles_to_subscores", "within[~np.eye(m, dtype=bool)]", "within"),
    ("5_data_that_mislead", "change - change.median()", "change - change.mean()"),
    ("6_raters", "effects.mean() - effects", "effects - effects.mean()"),
    ("6_raters", "squares[~same_task].mean() - by_rater", "squares[~same_task].mean()"),
]


@pytest.fixture(autouse=True)
def theme_put_back():
    with mpl.rc_context():
        yield


def sources(lesson, kind):
    cells = nbformat.read(LESSONS[lesson], as_version=4).cells
    return [cell.source for cell in cells if cell.cell_type == kind]


def run(source, names, label="cell"):
    """Run code as Jupyter would, and return the value of a closing expression."""
    tree = ast.parse(source)
    last = tree.body.pop().value if isinstance(tree.body[-1], ast.Expr) else None
    exec(compile(tree, label, "exec"), names)
    return last and eval(compile(ast.Expression(last), label, "eval"), names)


def solutions(lesson):
    exercises = EXERCISE.split("\n".join(sources(lesson, "markdown")))[1:]
    return [SOLUTION.findall(exercise) for exercise in exercises]


def test_no_lesson_is_missing():
    assert list(LESSONS) == list(CHANGES)


@pytest.mark.parametrize("lesson", LESSONS)
def test_every_exercise_has_one_folded_solution_that_asserts(lesson):
    found = solutions(lesson)
    assert len(found) >= 3
    for ((solution, _),) in found:
        assert re.search(r"^ *(assert |np\.testing\.assert_)", solution, re.MULTILINE)


@pytest.mark.filterwarnings("error")  # A warning would reach the lesson's page.
@pytest.mark.parametrize("lesson", LESSONS)
def test_the_solutions_hold_after_the_reader_has_changed_one_thing(lesson, capsys):
    names, cells = {}, sources(lesson, "code")
    for cell in cells:
        run(cell, names)

    (adjustable,) = filter(SETTING.search, cells)
    for value, outcome in CHANGES[lesson].items():
        assert re.search(outcome, run(SETTING.sub(f"= {value}", adjustable), names).text)

    for number, ((solution, shown),) in enumerate(solutions(lesson), start=1):
        capsys.readouterr()
        run(solution, dict(names), f"{lesson}, exercise {number}")
        assert capsys.readouterr().out == shown


@pytest.mark.parametrize(("lesson", "right", "wrong"), SLIPS)
def test_a_lesson_stops_at_a_slip(lesson, right, wrong):
    names, cells = {}, sources(lesson, "code")
    assert sum(cell.count(right) for cell in cells) == 1
    with pytest.raises(AssertionError):
        for cell in cells:
            run(cell.replace(right, wrong), names)
