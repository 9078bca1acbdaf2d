"""The subscore notebook is the analysis, and its own arithmetic checks the library's."""

import nbformat
import pandas as pd
import pytest

from scorelab import InputError, subscores
from scorelab.shipped import shipped

CELLS = nbformat.read(shipped("notebooks", "subscore_structure.ipynb"), as_version=4).cells


def test_the_papers_steps_all_come_before_ours():
    text = "\n".join(cell.source for cell in CELLS)
    first, second = text.split("## Part 2.")
    papers = ["parallel_analysis", "grow_tree", "replicate", "reliabilities", "compare_groups"]
    assert all(f"subscores.{name}(" in first for name in papers)
    assert all(f"subscores.{name}(" not in first for name in ["contrast_splits", "haberman"])
    assert "not on DETECT's scale" in second and "DETECT" not in first


@pytest.fixture
def two_forms(make):
    return make([6, 6], 0.2, 800, slope=2).scores.assign(form=["A", "B"] * 400)


def test_an_edit_in_a_cell_reaches_the_forms_too(two_forms, run):
    edit = "correlation_matrix(pool, settings.correlation)", 'correlation_matrix(pool, "pearson")'
    edited = run(two_forms, "Q*", slip=edit, form_column="form").table("correlation_summary")
    own = two_forms[two_forms["form"] == "B"].drop(columns="form").corr()
    expected = (own.sum(axis=None) - 12) / (12 * 11)
    assert edited.set_index("data_set")["mean_correlation"]["B"] == pytest.approx(expected)


def test_a_form_gets_what_a_study_of_that_form_alone_would(two_forms, run):
    both = run(two_forms, "Q*", form_column="form")
    alone = run(two_forms[two_forms["form"] == "B"], "Q*")
    for name in ["item_fit", "eigenvalues", "loadings", "clusters", "added_value", "structure"]:
        form = both.table(name).query("data_set == 'B'").reset_index(drop=True)
        pd.testing.assert_frame_equal(form.iloc[:, 1:], alone.table(name).iloc[:, 1:], obj=name)


def test_results_of_an_earlier_step_are_refused(two_forms, run):
    names = run(two_forms, "Q*", form_column="form").names
    settings, parts = names["settings"], list(names["concluded"].parts)[:-1]

    def swapped(old, new):
        return [new if part is names[old] else part for part in parts]

    pearson = subscores.correlation_matrix(names["pool"], "pearson")
    with pytest.raises(InputError, match="Solution result was made from an earlier Correlations"):
        subscores.conclude(settings, *swapped("correlations", pearson))
    smaller = subscores.choose_data_sets(names["sample"], 10)
    with pytest.raises(InputError, match="from an earlier DataSet"):
        subscores.conclude(settings, *swapped("sets", smaller))
    with pytest.raises(InputError, match="not from the current pool"):
        subscores.replicate(smaller, names["found"])
    with pytest.raises(InputError, match="lacks Stability"):
        subscores.conclude(settings, *swapped("stability", names["fit"]))


@pytest.mark.parametrize(
    "slip",
    [
        ("np.linalg.norm(loadings, axis=1)", "np.linalg.norm(loadings, 1, axis=1)"),
        ("eigenvectors[:, -1]", "eigenvectors[:, 0]"),
        ("np.sqrt(np.outer(alpha, alpha))", "np.outer(alpha, alpha)"),
        ('["covariance_with_total"] ** 2', '["covariance_with_total"]'),
    ],
)
def test_a_slip_in_a_worked_formula_stops_the_notebook(make, run, slip):
    with pytest.raises(AssertionError) as caught:
        run(make([6, 6], 0.2, 500, slope=2).scores, "Q*", slip=slip)
    assert str(caught.traceback[-1].path).endswith("cell")
