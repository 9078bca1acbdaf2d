from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from scorelab import InputError, equity
from scorelab.equity import power
from scorelab.equity.settings import EquitySettings


def table(values):
    rows = [("Test", f, raw, value) for f in ("old 1", "old 2") for raw, value in enumerate(values)]
    return pd.DataFrame(rows, columns=["section", "form", "raw", "scale"])


@pytest.mark.parametrize(
    "scale, keys, dtm",
    [
        (None, {}, 0.5),
        (table(5 + 5 * (np.arange(25) // 2)), {}, 2.5),
        (table(np.arange(25) // 3 / 2), {}, 0.25),
        (table(np.arange(25) * 4.13), {"score_step": 10}, 5),
        (table(np.arange(25) * 4.13), {"dtm": 1.5}, 1.5),
    ],
)
def test_dtm_is_half_the_step(sample, plan, scale, keys, dtm):
    assert plan(sample, scale, **keys).dtm("Test") == dtm


def test_anchors_are_common_items_unless_narrowed(sample, plan):
    assert list(plan(sample).sections["Test"].anchors["old 2"]) == [
        f"I{k:03}" for k in range(7, 13)
    ]
    narrowed = plan(sample, anchors={"Old 1": ["I003", "i001", "I002"]}).sections["Test"].anchors
    assert [len(anchors) for anchors in narrowed.values()] == [3, 6]


def test_an_external_anchor_is_outside_the_raw_score(sample, plan):
    samples = plan(sample, design="external_anchor").sections["Test"].samples
    assert [sample.top for sample in samples.values()] == [12, 18, 18]
    assert (samples["new"].raw == sample.forms["new"].scores.iloc[:, 12:].sum(axis=1)).all()


@pytest.mark.parametrize(
    "keys, words",
    [
        ({"linking": "stoking_lord"}, "Did you mean 'stocking_lord'"),
        (
            {"model": "3pl", "equating": "tucker"},
            "'model: 3pl' does not go with 'equating: tucker'",
        ),
        ({"model": "rasch", "linking": "mean_sigma"}, "a Rasch link is a shift"),
        ({"design": "random_groups", "equating": "chained_linear"}, "use tucker"),
        ({"design": "random_groups", "linking": "haebara"}, "need no link"),
        ({"design": "random_groups", "anchors": ["I001"]}, "uses no anchors"),
        ({"anchors": ["I001", "I002", "I003"]}, "forms new and old 2 have no common items"),
        ({"anchors": {"old 1": ["I001", "I002"]}}, "have 2 common items.*at least 3"),
        (
            {"anchors": {"old 1": ["I001", "I002", "I003", "I020"]}},
            "'I020' must be on form new and on old 1",
        ),
        ({"composite": True}, "two or more of the sections"),
        ({"cut_scores": [60]}, "60 is outside the scores of Test, 0 to 24"),
        ({"cut_scores": {"Writing": 5}}, "Writing is not a reported score"),
        ({"min_group_size": 2000}, "1600 test takers are too few"),
        ({"scale": table(np.arange(25) * 4.13)}, "unrounded.*score_step"),
        ({"scale": table(np.arange(25) * 2.5)}, "unrounded.*score_step"),
        ({"scale": table(np.arange(20))}, "scored 0 to 24, but `scale` covers raw scores 0 to 19"),
    ],
)
def test_refusals_name_the_cause(sample, plan, keys, words):
    with pytest.raises(InputError, match=words):
        plan(sample, **keys)


def test_all_faults_come_in_one_message(sample, plan):
    with pytest.raises(InputError) as refusal:
        plan(sample, model="4pl", composite=True, cut_scores={"Test": 99})
    assert len(refusal.value.problems) == 3


def test_a_section_too_long_for_an_item_model_is_refused(plan):
    long = power.sample(power.Scenario(focal=20, total=40, items=1004), 0)
    with pytest.raises(InputError, match="limit of 1,000 items"):
        plan(long)


def test_an_item_in_two_sections_is_refused(sample, plan):
    also = [("Other",) if item == "I007" else () for item in sample.items.index]
    with pytest.raises(InputError, match="'I007' in several sections"):
        plan(replace(sample, items=sample.items.assign(also=also)))


def test_the_scale_that_the_settings_name_is_used_and_must_fit(sample):
    def planned(top):
        scale = pd.DataFrame({"raw": range(top + 1), "scale": 5 * np.arange(top + 1)})
        return equity.plan(
            sample, EquitySettings(new_form="new", reference_forms=["old 1"], scale=scale)
        )

    assert planned(24).dtm("Test") == 2.5
    with pytest.raises(InputError, match="scored 0 to 24, but `scale` covers raw scores 0 to 25"):
        planned(25)
