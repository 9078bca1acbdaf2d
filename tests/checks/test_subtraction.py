"""Run both notebooks on data with remainders of 1 to 9 people, and subtract in every table.

The variable `v3` has a group of 3, and so on; `whole` has no small group.
Without the protection, small groups are merely not shown.
"""

import json
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from scorelab import subscores
from scorelab.psychometrics import disclosure
from scorelab.psychometrics.checks import screen
from scorelab.psychometrics.irt import normal_grid
from scorelab.shipped import shipped

FEW = range(1, 10)
KEYS = ["data_set", "source", "section", "form", "cluster", "item", "cut_score"]
COUNTS_ONLY = {"subgroups", "group_sizes", "ranges", "band_ranges"}  # their n is behind no mean
ITEMS = [f"Q{i + 1}" for i in range(24)]


@pytest.fixture(params=["protected", "unprotected"])
def protected(request, monkeypatch):
    def hide_small_groups(labels, views, known=None):
        return np.array([np.where(np.bincount(row)[row] < 10, 0, row) for row in labels])

    monkeypatch.setattr(disclosure, "_pooled", cache(disclosure._pooled.__wrapped__))
    if request.param == "unprotected":
        monkeypatch.setattr(disclosure, "without_rare_labels", lambda forms: forms)
        monkeypatch.setattr(disclosure, "protect", hide_small_groups)
        monkeypatch.setattr(disclosure, "without_rare_takers", lambda forms, _: (forms, 0))
    return request.param == "protected"


@pytest.fixture
def people(draw, rng):
    table = pd.DataFrame(draw(1000, 12, 2, correlation=0.5), columns=ITEMS)
    table["form"] = np.repeat(["N", "R"], 500)
    for variable in ["whole", *(f"v{few}" for few in FEW)]:
        table[variable] = rng.choice(["a", "b"], 1000)
    for few in FEW:
        table.loc[10 * few + np.arange(few), f"v{few}"] = "few"
    return table


@pytest.fixture
def tables_of(people):
    """Every table that a study's notebook would write."""

    def tables_of(study, **keys):
        items = pd.DataFrame({"item": ITEMS, "section": np.repeat(["L", "R"], 12)})
        keys |= {"responses": people, "items": items, "groups": list(people.columns[25:])}
        keys |= {"form_column": "form", "study_file": None, "output_dir": None}
        names = {}
        for cell in json.loads(shipped("notebooks", f"{study}.ipynb").read_bytes())["cells"]:
            if cell["cell_type"] == "code":
                exec("".join(cell["source"]), names)
            if "parameters" in cell["metadata"].get("tags", []):
                names |= keys
        return {table.name: rows for table, rows in names["concluded"].tables().items()}

    return tables_of


def remainders(tables):
    """The people who are left when a variable's groups are taken from everyone, in any table."""
    found = {}
    for name, table in tables.items():
        if name in COUNTS_ONLY or not {"variable", "n"} <= set(table):
            continue
        keys = [key for key in KEYS if key in table]
        rows = table.query("n >= 10").drop_duplicates([*keys, "variable", *{"group"} & set(table)])
        sizes = rows.groupby([*keys, "variable"], dropna=False)["n"].sum().unstack()
        left = sizes.rsub(sizes.max(axis=1), axis=0).stack()
        found[name] = set(left[left.between(1, 9)])
    return found


def test_equity_tables(people, tables_of, protected):
    keys = {"new_form": "N", "reference_forms": ["R"], "composite": True, "cut_scores": [12]}
    tables = tables_of("score_equity", **keys)
    # Item bias has one row for two groups, so it is held to the sizes in the other tables.
    sizes = ["section", "form", "variable", "group", "n"]
    dif = tables.pop("dif")
    assert len(dif.merge(tables["calibrations"][sizes], on=sizes)) == len(dif) > 0
    found = remainders(tables)
    assert found == dict.fromkeys(found, set() if protected else set(FEW))
    assert set(found) >= {"indices", "calibrations", "cut_verdicts"}

    # A group's item curves give back its number right, item by item.
    theta, prior = normal_grid()
    fits = tables["item_parameters"].merge(tables["calibrations"]).query("form == 'N'")
    curves = expit(fits[["a"]].to_numpy() * (theta - fits[["b"]].to_numpy()))
    right = (fits["n"] * (curves @ prior)).groupby([fits["variable"], fits["item"]]).sum()
    for few in FEW:
        guess = (right["whole"] - right[f"v{few}"]).round()[ITEMS]
        recovered = (guess == people.loc[people[f"v{few}"] == "few", ITEMS].sum()).mean()
        assert recovered < 0.2 if protected else recovered > 0.8


def test_subscore_tables(people, tables_of, protected):
    tables = tables_of("subscore_structure", replications=20, forms=["N"])
    found = remainders(tables)
    assert found == dict.fromkeys(found, set() if protected else set(FEW))
    assert set(found) >= {"profiles_declared", "skill_means"}

    # Standardised scores add up to 0, so the groups that are shown give back the others' sum.
    means = tables["profiles_declared"].query("data_set == 'pool' and cluster == 'L'")
    guess = -(means["n"] * means["mean"]).groupby(means["variable"]).sum()
    scores = people[ITEMS[:12]].sum(axis=1)
    scores = (scores - scores.mean()) / scores.std()
    for few in FEW:
        truth = scores[people[f"v{few}"] == "few"].sum()
        assert (guess[f"v{few}"] != pytest.approx(truth, abs=0.001)) == protected


@pytest.mark.parametrize("few", FEW)
def test_the_pool_less_its_forms(draw, study, protected, few):
    forms = draw(100, 8), draw(15, 8), draw(few, 8)
    screened = screen(study(*forms))
    pool = subscores.item_fit(subscores.choose_data_sets(screened)["pool"]).items.set_index("item")
    shown = screened.item_statistics.dropna(subset="mean")
    guess = pool["n"] * pool["mean"] - (shown["n"] * shown["mean"]).groupby(shown["item"]).sum()
    np.testing.assert_allclose(guess, 0 if protected else forms[2].sum(axis=0), atol=0.01)


@pytest.mark.parametrize("few", FEW)
def test_a_section_less_the_composite(draw, study, protected, few):
    scores, groups = draw(200, 8, 2), np.resize(["a", "b"], 200)
    scores[:few, 8:] = np.nan
    screened = screen(study(scores, sections=2, groups=groups), keep_raw_scores=True)
    labelled = screened.forms["F1"].background["g"].notna().to_numpy()
    assert labelled[:few].sum() == (0 if protected else few)
    assert (~labelled).sum() == (few + 10 if protected else 0)


def test_a_few_people_dropped_for_missing_background_are_not_summarised(draw, study):
    responses = study(draw(100))
    responses.left_out["F1"] = pd.DataFrame({"S1": np.arange(12.0), "S2": [1, 2, *[np.nan] * 10]})
    assert list(screen(responses, keep_raw_scores=True).left_out["F1"].count()) == [12, 0]
