from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from scorelab import equity
from scorelab.equity import administrations, power
from scorelab.equity.analysis import descriptives
from scorelab.equity.analysis.verdicts import replicates

SCENARIO = power.Scenario(focal=500, total=1500, items=20)


def administration(errors):
    forms = descriptives.forms(errors.conversions.design)
    return administrations.Administration(equity.verdicts(errors), replicates(errors), forms)


def invented(k, difference, rng, group="g"):
    keys = {"section": ["Test"], "variable": "v", "group": group}
    indices = pd.DataFrame(keys).assign(
        n=1,
        mean_diff=difference,
        mean_diff_se=0.1,
        dtm=0.5,
        obstacle=None,
        verdict="matters" if abs(difference) > 0.5 else "negligible",
    )
    draws = pd.DataFrame(keys | {f"r{r}": rng.normal() for r in range(50)})
    forms = pd.DataFrame({"form": ["a", "b"], "role": ["new", "reference"], "fingerprint": [k, -k]})
    return administrations.Administration(indices, draws, forms)


def test_independent_studies_give_dersimonian_and_laird():
    """By hand: weights 1, 1, 1/4; mean 2; Q = 9; τ² = (9 - 2) / (2.25 - 2.0625 / 2.25) = 5.25."""
    pooled = administrations.random_effects(np.array([0.0, 3, 6]), np.diag([1.0, 1, 4]), np.eye(3))
    weights = 1 / (np.array([1, 1, 4]) + 5.25)
    assert pooled.tau**2 == pytest.approx(5.25)
    assert pooled.pooled == pytest.approx(weights @ [0, 3, 6] / weights.sum())
    assert pooled.high - pooled.pooled == pytest.approx(4.3027 / np.sqrt(weights.sum()), rel=1e-4)


@pytest.mark.parametrize("truth, systematic", [([0.3] * 12, True), ([0] * 11 + [1.5], False)])
def test_a_steady_shift_is_systematic_and_a_blip_is_not(truth, systematic):
    rng = np.random.default_rng(0)
    studies = {str(k): invented(k + 1, rng.normal(d, 0.1), rng) for k, d in enumerate(truth)}
    assert administrations.pool(studies).pooled["systematic"].tolist() == [systematic]


def said(studies):
    return administrations.pool(studies).view().text


def test_a_pattern_that_rests_on_every_one_of_three_years_is_not_said_to_be_absent():
    rng = np.random.default_rng(0)
    text = said({str(k): invented(k + 1, 0.3, rng) for k in range(3)})
    assert "in none of 1" in text and "It may be for" in text
    assert "It may be for" not in said({str(k): invented(k + 1, 0.02, rng) for k in range(3)})


def test_two_years_that_matter_are_shown_as_such_and_not_called_unsystematic():
    rng = np.random.default_rng(0)
    studies = {year: invented(k + 1, 0.9, rng) for k, year in enumerate(["2025", "2026"])}
    assert administrations.pool(studies).pooled["systematic"].isna().all()
    text = said(studies)
    assert "2025 | 2026" in text and "matters | matters" in text
    assert "takes 3 administrations" in text
    assert "Systematic" not in text and "in none" not in text and "steadily" not in text


def test_a_steady_small_difference_is_named_and_a_pass_mark_counts():
    rng = np.random.default_rng(0)
    studies = {str(k): invented(k + 1, 0.3, rng) for k in range(6)}
    text = said(studies)
    assert "| matters" not in text and "steadily 0.60 DTM above" in text
    assert "takes 3" not in text and "pass mark" not in text
    cuts = studies["4"].indices.assign(verdict="matters")
    text = said(studies | {"4": studies["4"]._replace(cut_verdicts=cuts)})
    assert "negligible | " * 4 + "matters at a pass mark | negligible" in text


def test_a_pattern_must_stand_out_among_all_the_subgroups():
    def series(others):
        rng, studies = np.random.default_rng(1), {}
        for k in range(6):
            parts = [invented(k + 1, 0.13 * (g == 0), rng, str(g)) for g in range(1 + others)]
            indices, draws, _, _ = zip(*parts, strict=True)
            studies[str(k)] = administrations.Administration(
                pd.concat(indices), pd.concat(draws), parts[0].forms
            )
        return administrations.pool(studies).pooled["systematic"].sum()

    assert (series(0), series(20)) == (1, 0)


def test_one_study_repeated_is_one_administration(sample, analyse):
    methods = "true_score", "tucker", "chained_linear"
    result = administrations.pool(
        {name: administration(analyse(sample, equating=name)) for name in methods}
    )
    assert result.pooled.empty and result.repeats == ["tucker", "chained_linear"]


def test_a_shared_error_does_not_average_out():
    """Ten studies whose whole sampling error comes from one reference form."""
    studies = {str(k): invented(k + 1, 0.3, np.random.default_rng(0)) for k in range(10)}
    alone = administrations.pool(studies).pooled.iloc[0]
    for study in studies.values():
        study.forms.loc[1, "fingerprint"] = 0
    shared = administrations.pool(studies).pooled.iloc[0]
    margins = [(row["high"] - row["pooled"]) / 2.262 for row in (alone, shared)]
    assert margins == pytest.approx([0.2 / np.sqrt(10), 0.2], rel=1e-3)


@pytest.mark.parametrize("equating", ["true_score", "chained_linear"])
def test_a_shared_reference_form_shares_about_half_of_the_error(analyse, equating):
    first, second = (power.sample(SCENARIO, seed) for seed in (1, 2))
    shared = replace(second, forms={**second.forms, "old 1": first.forms["old 1"]})
    draws = [replicates(analyse(s, equating=equating)).iloc[0, 3:] for s in (first, shared, second)]
    correlations = np.corrcoef(np.array(draws, dtype=float))[0, 1:]
    assert correlations == pytest.approx([0.5, 0], abs=0.17)
