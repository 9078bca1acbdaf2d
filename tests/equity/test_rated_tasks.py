"""Sections of a few rated tasks, alone and beside an objective section."""

import numpy as np
import pandas as pd
import pytest

from scorelab import equity
from scorelab.equity import power
from scorelab.equity.design.structure import EVERYONE
from scorelab.responses import Form, Responses


def marks(theta, ease, rng):
    """One task's four criteria, 0 to 7. They share most of their error."""
    script = theta + ease + rng.normal(0, 0.7, len(theta))
    return np.rint(3.5 + 1.2 * script[:, None] + rng.normal(0, 0.4, (len(theta), 4))).clip(0, 7)


def with_writing(sample, seed, summed=False):
    """Add task A to both forms, B to the new one, and the easier C to the old."""
    rng, forms, rows = np.random.default_rng(seed), {}, {}
    for (name, form), own in zip(sample.forms.items(), [("B", 0), ("C", 0.6)], strict=True):
        total, scores = form.scores.sum(axis=1), form.scores.copy()
        theta = 0.8 * (total - total.mean()) / total.std() + rng.normal(0, 0.6, len(total))
        for task, ease in ("A", 0), own:
            points = marks(theta.to_numpy(), ease, rng)
            for k, column in enumerate([points.sum(axis=1)] if summed else points.T):
                scores[f"{task}{k}"] = column.astype("float32")
                rows[f"{task}{k}"] = "Writing", 28 if summed else 7, task
        forms[name] = Form(scores, form.background)
    items = pd.DataFrame(rows.values(), list(rows), ["section", "max_score", "passage"])
    return Responses(forms, pd.concat([sample.items, items]))


@pytest.mark.parametrize("summed", [False, True])
def test_one_anchor_task_links_by_default_beside_an_item_model(analyse, summed):
    sample = power.sample(power.Scenario(focal=3000, total=9000, items=24), 0)
    errors = analyse(with_writing(sample, 1, summed), composite=True)
    design = errors.conversions.design
    assert design.method_of("Test").uses_items and not design.method_of("Writing").uses_items

    rng = np.random.default_rng(2)
    theta = rng.normal(size=100_000)
    new, old = (marks(theta, 0, rng).sum(1) + marks(theta, e, rng).sum(1) for e in (0, 0.6))
    raw = np.array([12, 28, 44])
    truth = np.quantile(
        old + rng.random(len(old)) - 0.5,
        [(new < x).mean() / 2 + (new <= x).mean() / 2 for x in raw],
    )
    assert errors.conversions.scale("Writing", EVERYONE)[raw] == pytest.approx(truth, abs=0.7)

    both, alone = (equity.verdicts(e).set_index("section") for e in (errors, analyse(sample)))
    se = both[both["group"] == "focal"]["mean_diff_se"]
    assert se["Test"] == pytest.approx(alone["mean_diff_se"].iloc[0], rel=1e-3)
    assert se["Composite"] == pytest.approx(np.hypot(se["Test"], se["Writing"]), rel=0.15)


def test_an_item_model_is_fitted_where_the_study_file_asks_for_it(plan):
    responses = with_writing(power.sample(power.Scenario(focal=100, total=400, items=24), 0), 1)
    assert plan(responses, equating="true_score").method_of("Writing").uses_items
    assert not plan(responses, model="rasch").method_of("Writing").uses_items
