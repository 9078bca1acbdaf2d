"""Each sentence of the power study, where it must appear and where it must not."""

from math import nan

import pandas as pd
import pytest

from scorelab import data, power
from scorelab.equity.power.study import RULES, ErrorRates, Guessing

NEEDED = pd.DataFrame(
    {"share": [0.25], "size": 9000, "design_effect": nan, "size_as_sampled": nan, "total": 36_000}
)


def rates(found, key="size", values=(200, 2000)):
    """`found` is, for each violation, how often it matters in each condition."""
    rows = [
        (value, violation, 0.1, rule, share * (rule == "matters"))
        for violation, shares in found.items()
        for value, share in zip(values, shares, strict=True)
        for rule in RULES
    ]
    return pd.DataFrame(rows, columns=[key, "violation", "mean_resd", "rule", "rate"])


@pytest.mark.parametrize(
    "words, with_it, without",
    [
        ("scorelab's verdicts, which allow for sampling noise, in 5%", {0: (0, 0.1)}, {2: (0, 1)}),
        ("No fair test was simulated", {2: (0, 1)}, {0: (0, 0)}),
        ("Add a true difference", {0: (0, 0)}, {2: (0, 1)}),
        ("subgroups of 2,000 a form are enough", {2: (0.5, 0.9)}, {2: (0.9, 0.5)}),
        ("more than 2,000 people a form", {2: (0.9, 0.5)}, {2: (0.5, 0.9)}),
        ("200 | 0 | 0 | 50 | 0", {2: (0.5, 1)}, {2: (1, 0.5)}),
    ],
)
def test_findings(words, with_it, without):
    def text(found):
        result = ErrorRates(None, rates(found))
        return " ".join([result.view().text, result.answer(), result.findings()[0].text])

    assert words in text(with_it)
    assert words not in text(without)


def test_guessing_shows_each_condition_under_its_own_violation():
    table = rates({0: (0, 0.1), 2: (0.9, 0.8)}, "condition", ["no guessing", "guessing"])
    text = Guessing(None, table).view().text
    assert "0 | guessing | 0 | 0 | 10 |" in text and "2 | guessing | 0 | 0 | 80 |" in text


def test_a_size_too_large_to_simulate_is_still_named(monkeypatch):
    monkeypatch.setattr("scorelab.equity.power.scenarios.people_needed", lambda *_, **__: NEEDED)
    sizes = power.sample_sizes(power.simulation(data.settings_from("equity_power", {})))
    text = sizes.view().rendered()
    assert "Plan for 9,000 people" in text and "Cleared" not in text
