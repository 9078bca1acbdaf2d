"""The steps take arrays, refuse what they cannot use, and show as tables."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from scorelab import InputError, data, subscores
from scorelab.subscores.simulation import deal_forms


def steps(scores):
    correlations, folds = subscores.correlation_matrix(scores), subscores.fold_sums(scores)
    confirmation = subscores.confirm(scores)
    solution = subscores.factor(correlations.matrix.to_numpy(), 2)
    tree = subscores.grow_tree(solution)
    clusters = subscores.find_clusters(tree, folds, confirmation)
    return [
        subscores.parallel_analysis(scores, 3),
        subscores.one_trait(scores),
        subscores.declared_contrast(folds, clusters.codes),
        subscores.bootstrap_stability(folds, clusters),
        subscores.reference_composites(solution, clusters),
        *(correlations, folds, confirmation, solution, tree, clusters),
    ]


def numbers(result):
    result = getattr(result, "contrast", result)
    if hasattr(result, "se"):
        return [result.value, result.se, result.verdict]
    for name in ("codes", "matrix", "ability"):
        if hasattr(result, name):
            return np.asarray(getattr(result, name)).tolist()
    frames = [result.to_frame()] if hasattr(result, "to_frame") else result.tables().values()
    return [
        frame.drop(columns="item", errors="ignore").to_csv(None, header=False, index=False)
        for frame in frames
    ]


def test_an_array_gives_what_its_table_gives_and_results_show_themselves(make):
    scores = make([6, 6], people=800).scores
    for table, array in zip(steps(scores), steps(scores.to_numpy(int)), strict=True):
        assert numbers(table) == numbers(array) != []
        assert table._repr_html_() and len(repr(table).splitlines()) < 16


def test_booklet_correlations_must_be_completed_before_factoring(make, rng):
    scores = deal_forms(make().scores, 0.5, rng, 4).dropna(axis=1, how="all")
    with pytest.raises(InputError, match="are missing.*correlation_matrix"):
        subscores.factor(subscores.correlate(scores), 2)
    assert subscores.factor(subscores.correlation_matrix(scores), 2).dimensions == 2


REFUSALS = {
    "needs correlations": lambda x: subscores.factor(x, 2),
    "from 1 to 11": lambda x: subscores.factor(subscores.correlate(x), 0),
    "must be a table": lambda x: subscores.item_fit(x[0]),
    "No item is usable": lambda x: subscores.confirm(subscores.usable_items(x[:30])),
    "whole points": lambda x: subscores.one_trait(x - 0.5),
    "item 12 do not vary": lambda x: subscores.confirm(np.column_stack([x, np.ones(len(x))])),
    "clusters: at most 12": lambda x: subscores.confirm(x, clusters=13),
    "clusters: give a label": lambda x: subscores.data_set(x, clusters=[None] * len(x)),
    "weights: give": lambda x: subscores.data_set(x, weights=-x[:, 0]),
    "background: give": lambda x: subscores.data_set(x, background=pd.DataFrame({"g": [1]})),
    "index the table": lambda x: subscores.data_set(x, pd.DataFrame({"section": 1}, ["Q1"])),
    "each of the 12 items": lambda x: subscores.declared_contrast(subscores.fold_sums(x), [0, 1]),
    "complete loadings": lambda x: subscores.angles(x[:3], np.eye(2)),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_what_cannot_be_used_is_refused(make, message):
    with pytest.raises(InputError, match=message):
        REFUSALS[message](make([6, 6], people=200).scores.to_numpy())


def test_the_limit_on_points_is_told_in_the_files_own_points(make):
    keys = {"responses": make(people=200).scores, "items": "Q*"}
    responses = data.read_responses(data.settings_from("subscore_structure", keys))
    halves = replace(responses, items=responses.items.assign(max_score=32), unit=0.5)
    with pytest.raises(InputError, match="up to 16, past the limit of 15 points"):
        subscores.choose_data_sets(halves)


def test_impossible_correlations_are_refused():
    with pytest.raises(InputError, match="far from positive definite"):
        subscores.factor([[1, 0.9, 0.9], [0.9, 1, -0.9], [0.9, -0.9, 1]], 1)
