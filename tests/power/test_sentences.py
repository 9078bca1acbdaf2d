"""Each sentence of the power study, where it must appear and where it must not."""

from math import nan
from types import SimpleNamespace

import pandas as pd
import pytest

from scorelab import power
from scorelab.equity.power.report import PowerReport
from scorelab.equity.power.trials import RULES

NEEDED = pd.DataFrame(
    {"share": [0.25], "size": 9000, "design_effect": nan, "size_as_sampled": nan, "total": 36_000}
)


def rates(found, key="size", values=(200, 2000)):
    """`found` is, for each violation, how often it matters in each condition."""
    rows = [
        (value, violation, 0.1, rule, share * (rule == "matters"))
        for violation, shares in found.items()
        for value, share in zip(values, shares, strict=True)
        for rule in [*RULES, "explained"]
    ]
    return pd.DataFrame(rows, columns=[key, "violation", "mean_resd", "rule", "rate"])


def report():
    return PowerReport(SimpleNamespace(output_dir=None, simulated=True, studies=10))


@pytest.mark.parametrize(
    "words, with_it, without",
    [
        ("scorelab's verdicts, which allow for sampling noise, in 5%", {0: (0, 0.1)}, {2: (0, 1)}),
        ("No fair test was simulated", {2: (0, 1)}, {0: (0, 0)}),
        ("Add a true difference", {0: (0, 0)}, {2: (0, 1)}),
        ("subgroups of 2,000 a form are enough", {2: (0.5, 0.9)}, {2: (0.9, 0.5)}),
        ("more than 2,000 people a form", {2: (0.9, 0.5)}, {2: (0.5, 0.9)}),
        ("On a fair test with a subgroup of 200", {0: (0, 0)}, {2: (0, 1)}),
        ("2 DTM was said to matter in 50% with 200", {2: (0.5, 1)}, {0: (0.5, 1)}),
    ],
)
def test_findings(words, with_it, without, monkeypatch):
    monkeypatch.setattr(PowerReport, "figure", lambda *_, **__: None)

    def text(found):
        table, shown = rates(found), report()
        return shown.rates(table).text + shown.findings(power.Scenario(), table, NEEDED).text

    assert words in text(with_it)
    assert words not in text(without)


def test_guessing_speaks_of_the_fair_test_only():
    table = rates({0: (0, 0.1), 2: (0.9, 0.8)}, "condition", ["no guessing", "guessing"])
    text = report().guessing(table).text
    assert "said to matter in 10%" in text and "said to matter in 80%" not in text


def test_a_size_too_large_to_simulate_is_still_named():
    tried = power.at_planned_sizes(power.Scenario(), NEEDED, studies=10, seed=0)
    text = report().people_needed(NEEDED, tried).text
    assert "Plan for 9,000 people" in text and "Cleared in simulation" not in text
