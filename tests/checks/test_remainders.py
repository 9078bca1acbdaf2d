"""Whatever the groups, no linear combination of the sets that are shown isolates a few people."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest

from scorelab import InputError
from scorelab.psychometrics.disclosure import MIN_GROUP, Cells, protect, shown_people


def indicators(labels):
    return [row == group for row in labels for group in np.unique(row[row > 0])]


def isolated(sets):
    """Whether some combination involves 1 to 9 people, by trying every union of small cells."""
    cells, sizes = np.unique(np.array(sets, dtype=float).T, axis=0, return_counts=True)
    rank, small = np.linalg.matrix_rank(cells), np.flatnonzero(sizes < MIN_GROUP)
    return any(
        np.linalg.matrix_rank(np.delete(cells, chosen, axis=0)) < rank
        for count in range(1, MIN_GROUP)
        for chosen in combinations(small, count)
        if sizes[list(chosen)].sum() < MIN_GROUP
    )


def awkward(kind, few, rng, people=600):
    first, second = rng.integers(1, 3, people), rng.integers(1, 4, people)
    match kind:
        case "a tiny group":
            second[:few] = 4
            return np.array([first, second])
        case "nearly the same variable":
            other = second.copy()
            other[:few] = other[:few] % 3 + 1
            return np.array([second, other])
        case "nearly a union of groups":
            union = np.where(second == 3, 2, 1)
            union[:few] = 3 - union[:few]
            return np.array([union, first, second])
        case "a small crossed cell":
            first[np.flatnonzero(second == 3)] = 1
            first[np.flatnonzero(second == 3)[:few]] = 2
            return np.array([first, second, 3 * (first - 1) + second])


@pytest.mark.parametrize(
    "kind",
    [
        "a tiny group",
        "nearly the same variable",
        "nearly a union of groups",
        "a small crossed cell",
    ],
)
@pytest.mark.parametrize("few", range(1, MIN_GROUP))
def test_a_few_people_are_hidden_at_little_cost(kind, few):
    labels, everyone = awkward(kind, few, np.random.default_rng(few)), np.ones(600, dtype=bool)
    assert isolated([everyone, *indicators(labels)])
    shown = protect(labels, [everyone])
    assert not isolated([everyone, *indicators(shown)])
    assert ((shown == labels) | (shown == 0)).all() and (shown == 0).sum() <= 50
    assert (protect(shown, [everyone]) == shown).all()


@pytest.mark.parametrize("seed", range(25))
def test_the_search_agrees_with_trying_everything(seed):
    rng = np.random.default_rng(seed)
    labels = np.array([rng.choice(k, 55, p=rng.dirichlet([3] * k)) + 1 for k in (2, 2, 3)])
    cells, everyone = Cells(labels), np.ones(55, dtype=bool)
    assert bool(cells.isolated(cells.count())) == isolated([everyone, *indicators(labels)])
    assert not isolated([everyone, *indicators(protect(labels, [everyone]))])


def test_many_small_variables_cost_only_ten_people_each():
    labels = np.random.default_rng(0).integers(1, 4, (6, 120))
    labels[5, :2] = 4
    assert list((protect(labels, [np.ones(120, dtype=bool)]) == 0).sum(axis=1)) == [0] * 5 + [12]


def test_small_cells_that_no_combination_isolates_lose_nobody():
    cells = np.array([[1, 1, 1, 2, 2, 2], [1, 2, 3, 1, 2, 3]])
    labels, everyone = cells.repeat([10, 10, 10, 10, 2, 2], axis=1), np.ones(44, dtype=bool)
    assert not isolated([everyone, *indicators(labels)])
    assert (protect(labels, [everyone]) == labels).all()


def test_a_search_that_would_take_hours_is_refused():
    labels = np.random.default_rng(0).integers(1, 201, (7, 5000))
    with pytest.raises(InputError, match="too many small groups.*`collapse`"):
        protect(labels, [np.ones(5000, dtype=bool)])


def test_groups_of_ten_lose_nobody():
    rng = np.random.default_rng(0)
    labels = np.array([rng.integers(1, 3, 200), np.repeat([1, 2, 3, 4], [10, 10, 11, 169])])
    assert (protect(labels, [np.ones(200, dtype=bool)]) == labels).all()


@pytest.mark.parametrize("seed", range(10))
def test_a_pool_and_its_forms_are_safe_together_on_every_score(seed):
    rng = np.random.default_rng(seed)
    groups = pd.Categorical(rng.choice(4, 300, p=[0.6, 0.27, 0.1, 0.03]))
    background, form = pd.DataFrame({"g": groups}), rng.choice([-1, 0, 1], 300, p=[0.1, 0.5, 0.4])
    has = rng.random((300, 2)) < [1, 0.8]
    tables = [(np.ones(300, dtype=bool), form), (form == 0, None), (form == 1, None)]
    for score in range(2):
        sets = []
        for rows, forms in tables:
            shown = np.zeros_like(has)
            shown[rows] = dict(shown_people(background[rows], has[rows], forms))["g"]
            sets += [rows & has[:, score], *indicators([(groups.codes + 1) * shown[:, score]])]
        assert len(sets) >= 9 and not isolated(sets)
