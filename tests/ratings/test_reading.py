"""Files with a row for each rating."""

import io

import numpy as np
import pandas as pd
import pytest

from scorelab import InputError, data
from scorelab.psychometrics.checks import screen

FILE = """person,task,rater,range,accuracy
1,essay,Ann,4,3
1,essay,Bo,3,3
1,letter,Ann,2,1
2,essay,Ann,0,1
2,Essay ,bo,1,
2,essay,Cy,1,2
2,letter,Bo,4,4
3,essay,NA,2,0
3,letter,Cy,1,0
"""
ITEMS = pd.DataFrame({"item": ["range", "accuracy"], "max_score": 4})


@pytest.fixture
def read(marking, tmp_path):
    def read(text=FILE, **keys):
        (tmp_path / "ratings.csv").write_text(text, "utf-8")
        return marking.read(tmp_path / "ratings.csv", **{"items": ITEMS} | keys)

    return read


def points(responses, form="all"):
    return sorted((responses.forms[form].scores * responses.unit).to_numpy().tolist())


def test_a_mark_is_the_mean_of_the_ratings_to_half_a_point(read):
    responses = read()
    assert points(responses) == [[0.5, 1.5, 4, 4], [2, 0, 1, 0], [3.5, 3, 2, 1]]
    assert responses.items["passage"].to_dict() == {
        f"{task}_{criterion}": task for task in ("essay", "letter") for criterion in ITEMS["item"]
    }
    assert responses.items["type"].tolist() == ["range", "accuracy"] * 2
    assert set(responses.ratings["rater"]) == {"Ann", "Bo", "Cy", "NA"}


def test_neither_the_order_of_the_rows_nor_a_repeated_row_matters(read):
    header, *rows = FILE.splitlines()
    assert points(read("\n".join([header, *rows[::-1], rows[0]]))) == points(read())


def test_a_missing_code_is_left_out_of_the_mean(read):
    coded = FILE.replace("bo,1,", "bo,1,9")
    assert points(read(coded, missing_codes=[9])) == points(read())


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        (
            "Bo,3,3",
            "Bo,3,5",
            "'5' is not among the item's scores, 0 to 4",
        ),  # though the mean is not
        ("Bo,3,3", "Bo,3,good", "'good' is not a score"),
        ("Bo,3,3", ",3,3", "row 3 has marks, but no rater"),
        ("1,essay,Bo", "1,,Bo", "row 3 has marks, but no task"),
        ("1,essay,Bo", ",essay,Bo", "row 3 has no 'person'"),
        ("1,essay,Bo", "01,essay,Bo", "row 3 has an identifier that another row writes"),
        ("1,essay,Bo", "\uff11,essay,Bo", "row 3 has an identifier that another row writes"),
        (",accuracy", ",acuracy", "accuracy"),
        (",rater,", ",marker,", "no column 'rater'"),
    ],
)
def test_a_faulty_rating_is_refused(read, right, wrong, message):
    with pytest.raises(InputError, match=message):
        read(FILE.replace(right, wrong))


def test_the_keys_come_together(marking):
    for key in "id_column", "task_column", "rater_column":
        with pytest.raises(InputError, match=key):
            marking.read(pd.read_csv(io.StringIO(FILE)), **{key: None})


def test_objective_items_are_read_alike_wherever_they_stand(marking):
    rows = marking.ratings(np.zeros(3), people=60).assign(
        task=lambda r: "W" + r["task"].astype(str)
    )
    answers = pd.DataFrame(np.random.default_rng(0).integers(2, size=(60, 3))).add_prefix("Q")
    answers = answers.rename_axis("person")
    items = pd.DataFrame({"item": [*answers, *marking.criteria], "section": [*"RRRWWWW"]})
    copied = marking.read(rows.join(answers, on="person"), items=items)
    apart = marking.read(pd.concat([rows, answers.reset_index()]), items=items)
    as_tasks = answers.melt(var_name="task", value_name="content", ignore_index=False)
    long = marking.read(pd.concat([rows, as_tasks.reset_index()]), items=items)
    assert copied.items["section"].tolist() == [*"RRR", *"W" * 8]
    assert (copied.forms["all"].scores[[*answers]].sum() * copied.unit).tolist() == [*answers.sum()]
    for other in apart, long:
        pd.testing.assert_frame_equal(other.items, copied.items)
        assert points(other) == points(copied)
    with pytest.raises(InputError, match="a second answer"):
        marking.read(
            pd.concat([rows, answers.reset_index(), (1 - answers).reset_index()]), items=items
        )


def test_a_task_can_be_given_its_section(read):
    items = pd.DataFrame({"item": ["range", "accuracy", "essay", "letter"], "max_score": 4})
    responses = read(items=items.assign(section=["Both", "Both", "Academic", "General"]))
    assert responses.items["section"].tolist() == ["Academic"] * 2 + ["General"] * 2


@pytest.mark.parametrize("criteria", [1, 4])
def test_init_drafts_a_study_that_reads_the_ratings(marking, tmp_path, criteria):
    rows = marking.ratings(np.zeros(3), people=80).drop(columns=marking.criteria[criteria:])
    people = pd.DataFrame(np.random.default_rng(0).integers(2, size=(80, 3))).add_prefix("Q")
    people["gender"] = np.tile([1, 2], 40)
    rows.join(people, on="person").rename(columns={"rater": "Marker ID"}).to_csv(
        tmp_path / "marks.csv", index=False
    )
    draft = data.draft(tmp_path / "marks.csv", tmp_path)
    settings = data.load_study(draft.study_file)
    assert (settings.rater_column, settings.groups) == ("Marker ID", ["gender"])
    assert "'1' (40), '2' (40)" in draft.study_file.read_text("utf-8")
    (form,) = data.read_responses(settings).forms.values()
    assert form.scores.shape == (80, 3 + 2 * criteria)


def test_three_raters_a_script_give_exact_thirds(read):
    rows = [f"{p},essay,{r},{(p * r) % 5},{p % 4}" for p in range(20) for r in range(3)]
    responses = read("\n".join([FILE.splitlines()[0], *rows]))
    means = [sum((p * r) % 5 for r in range(3)) / 3 for p in range(20)]
    assert np.array(points(responses))[:, 0] == pytest.approx(sorted(means), abs=1e-4)


def test_candidates_are_read_as_the_study_was(read, tmp_path):
    layout, (header, *rows) = read().layout, FILE.splitlines()

    def candidates(*lines):
        (tmp_path / "new.csv").write_text("\n".join([header, *lines]), "utf-8")
        return data.read_candidates(layout, tmp_path / "new.csv")

    found = candidates(*rows[::-1])
    assert found.people["person"].tolist() == ["3", "2", "1"]
    assert (found.scores["all"].sort_index() * found.unit).sum(axis=1).tolist() == [3, 10, 9.5]
    assert (candidates(*rows[:3]).scores["all"] * found.unit).sum(axis=None) == 9.5
    with pytest.raises(InputError, match="row 11 has marks, but no task of the study"):
        candidates(*rows, "4,esay,Ann,1,1")
    with pytest.raises(InputError, match="'5' is not among"):
        candidates(*rows, "1,essay,Cy,5,1")


def test_zeros_that_raters_gave_are_earned(marking):
    rows = marking.ratings(np.zeros(3))
    rows.loc[rows["person"] < 60, marking.criteria] = 0
    scores = screen(marking.read(rows)).forms["all"].scores
    assert (scores.sum(axis=1, min_count=1) == 0).sum() >= 60


def test_weak_people_who_never_reach_the_top_are_not_taken_for_another_coding(marking):
    rows = marking.ratings(np.zeros(3), people=200, twice=0)
    marks = np.random.default_rng(0).integers(5, size=(len(rows), 4))
    rows[marking.criteria] = marks + (rows[["person"]] >= 60).to_numpy()
    assert len(marking.read(rows).forms["all"].scores) == 200


def test_an_items_table_of_tasks_alone_is_refused(read):
    with pytest.raises(InputError, match="names no column that holds marks"):
        read(items=pd.DataFrame({"item": ["essay", "letter"], "section": ["A", "B"]}))


def test_a_lone_candidate_may_have_missed_a_task(read):
    alone = pd.read_csv(io.StringIO(FILE)).query("person == 1 and task == 'essay'")
    (scores,) = data.read_candidates(read().layout, alone).scores.values()
    assert scores.filter(like="essay").sum().sum() == 13  # half points
    assert scores.filter(like="letter").shape == (1, 2)
