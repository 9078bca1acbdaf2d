"""Quiz programs' exports are drafted and read as they come."""

import numpy as np
import pandas as pd
import pytest

from scorelab import data
from scorelab.data.scoring import unit_of

TITLES = ["Who left", "Pick a verb", "Why", "Where is it", "Spell it"]
TITLES += [f"{title} now" for title in TITLES]


def drafted(frame, folder):
    frame.to_csv(folder / "export.csv", index=False)
    draft = data.draft(folder / "export.csv", folder)
    settings = data.load_study(draft.study_file)
    return data.read_responses(settings), settings, str(draft)


def points(read):
    (form,) = read.forms.values()
    return form.scores.sum().to_numpy() * read.unit


@pytest.mark.parametrize("worth", [0.83, 0.33, 1.25, 2.5, 8, 10])
@pytest.mark.parametrize("header", ["Q. {} /{:.2f}", "Item{}"])
def test_marks_of_any_worth(quiz, tmp_path, worth, header):
    marks = quiz.filter(like="Q") * worth
    marks.columns = [header.format(j + 1, worth) for j in range(10)]
    frame = pd.concat([quiz["number"].map("u{}@example.org".format), marks], axis=1)
    frame.insert(1, "Grade/10.00", marks.sum(axis=1).round(2))
    means = frame.iloc[:, 1:].mean().round(2)
    frame = frame.astype(object)
    frame.loc[240] = ["Overall average", *means]
    read, settings, findings = drafted(frame, tmp_path)
    assert points(read) == pytest.approx(marks.sum().to_numpy())
    assert (read.items["max_score"] * read.unit).tolist() == pytest.approx([worth] * 10)
    assert settings.groups == [] and "missing_codes" not in findings


def test_partial_credit_that_was_rescaled_and_rounded(read_one):
    thirds = pd.DataFrame(np.random.default_rng(0).integers(4, size=(200, 12))).add_prefix("Q")
    read = read_one((thirds / 3 * 10 / 12).round(2))
    assert read.forms["all"].scores.sum().tolist() == thirds.sum().tolist()


@pytest.mark.parametrize("steps", range(1, 13))
def test_the_unit_gives_back_the_steps_that_were_rounded(steps):
    for questions in range(3, 14):
        marks = np.round(np.arange(steps + 1) / steps * 10 / questions, 2)
        unit = unit_of(marks)
        found = np.rint(marks / unit)
        assert (found == np.arange(steps + 1) * found[1]).all()
        assert np.abs(found * unit - marks).max() < 0.011


def test_continuous_marks_are_refused(refusal):
    marks = pd.DataFrame(np.random.default_rng(0).random((200, 5)).round(2)).add_prefix("Q")
    assert "no step in common" in refusal(marks)


FAMILIES = {
    "points beside titles": ("Points - {title}", "{title}", "Feedback - {title}", None),
    "one title for all": ("Choose [Score]", "Choose", "Choose [Feedback]", None),
    "attempts": ("item-{n}.score", None, "item-{n}.maxScore", "item-{n}.numAttempts"),
    "answer sheets": ("Points{n}", "Stu{n}", "PriKey{n}", None),
    "no word for scores": ("Q{n}", "A{n}", None, "Tries{n}"),
    "suffixes": ("Q{n}", "Q{n}_choice", None, "Q{n}_hints"),
}


@pytest.mark.parametrize("export", FAMILIES)
def test_one_family_of_columns_is_proposed(quiz, chosen, tmp_path, export):
    rng, columns = np.random.default_rng(0), [quiz["number"], quiz["track"]]
    for n, name in enumerate(quiz.columns[2:], start=1):
        cells = quiz[name], chosen[0][name], 1, rng.integers(1, 4, 240)
        for header, values in zip(FAMILIES[export], cells, strict=True):
            if header:
                title = header.format(n=n, title=TITLES[n - 1])
                columns.append(pd.Series(values, quiz.index, name=title))
    read, settings, findings = drafted(pd.concat(columns, axis=1), tmp_path)
    assert points(read).tolist() == quiz.filter(like="Q").sum().tolist()
    assert settings.groups == ["track"] and "more about the same questions" in findings


@pytest.mark.parametrize("top", [1, 5, 30])
def test_sections_that_are_numbered_alike_are_all_items(quiz, tmp_path, top):
    rng = np.random.default_rng(0)
    level = quiz.filter(like="Q").mean(axis=1).to_numpy()[:, None].repeat(10, axis=1)
    other = pd.DataFrame(rng.binomial(top, level), columns=[f"WQ{j + 1}" for j in range(10)])
    read, *_ = drafted(quiz.join(other), tmp_path)
    assert points(read).sum() == quiz.filter(like="Q").sum().sum() + other.sum().sum()


def test_two_questions_that_share_a_title(quiz, read_one):
    titles = ["Pick", "Why", "Pick", "Who"]
    names = [title + end for title in titles for end in ("", " [Score]")]
    read = read_one(quiz.iloc[:, 2:10].set_axis(names, axis=1), items="*[Score]")
    assert read.forms["all"].scores["Pick (2) [Score]"].sum() == quiz["Q6"].sum()
