"""Which groups are compared for item bias, the order of the flagged items, and what is said."""

import numpy as np
import pandas as pd
import pytest

from scorelab import equity
from scorelab.examples.simulation import partial_credit, respond
from scorelab.responses import Form, Responses

NAMES = [f"Q{k}" for k in range(20)]


@pytest.fixture
def bias(plan):
    """Item bias on two forms. `advantage(ability)` gives the first group's, on the first items."""

    def make(sizes, advantage=lambda ability: []):
        rng, forms = np.random.default_rng(0), {}
        labels = pd.Categorical(np.repeat([name or np.nan for name in sizes], [*sizes.values()]))
        labels = labels.remove_categories(["nan"] if "" in sizes else [])
        for form in "new", "old":
            ability, gain = rng.normal(size=len(labels)), np.zeros((len(labels), 20))
            for item, own in enumerate(advantage(ability)):
                gain[:, item] = own * (labels == next(iter(sizes)))
            items = partial_credit(np.full(20, 1.3), np.linspace(0, 0.8, 20)[:, None])
            scores = pd.DataFrame(respond(items, ability, rng, advantage=gain), columns=NAMES)
            forms[form] = Form(scores, pd.DataFrame({"group": labels}))
        items = pd.DataFrame({"section": "Test", "max_score": 1}, pd.Index(NAMES, name="item"))
        return equity.item_bias(plan(Responses(forms, items), equating="tucker"))

    return make


@pytest.mark.parametrize(
    "sizes, pairs",
    [
        ({"m": 600, "f": 300}, {("f", "m")}),
        ({"m": 600, "f": 300, "": 300, "x": 30}, {("f", "m")}),
        ({"a": 300, "b": 300, "c": 300}, {(group, "everybody else") for group in "abc"}),
    ],
)
def test_two_groups_are_compared_once_and_more_with_the_rest(bias, sizes, pairs):
    found = bias(sizes)
    assert set(zip(found.table["group"], found.table["against"], strict=True)) == pairs
    (finding,) = found.findings()
    assert finding.text.startswith("None of 20 items")
    assert ("No test was possible for x" in finding.text) == ("x" in sizes)


def test_items_are_ranked_and_each_is_told_with_the_value_in_the_table(bias):
    found = bias({"f": 2000, "m": 3000}, lambda ability: [-0.8, 1.5, -0.95 * ability])
    ranks = found.table.dropna(subset="rank").groupby("item")["rank"].first()
    assert ranks.to_dict() == {"Q1": 1, "Q2": 2, "Q0": 3}
    first, second, third = found.findings()[0].text.text.split("\n- ")[1:]
    points = found.table.query("item == 'Q1'")["difference"].max()
    assert f"easier for f than for m, by {points:.2f} points out of 1" in first
    assert "easier for the weak among f and harder for the strong" in second
    assert third.startswith("Q0") and "harder for f than for m" in third


def test_the_report_says_so_if_nothing_could_be_tested(bias):
    assert bias({"f": 50, "m": 500}).findings()[0].text.startswith("No item could be tested")
