"""A bank against the data: its scale, its top scores, and faults of the whole."""

import re

import numpy as np
import pandas as pd
import pytest
import yaml

from scorelab import InputError, data, equity, irt
from scorelab.equity.analysis.conversions import convert
from scorelab.equity.design.structure import EVERYONE
from scorelab.examples.simulation import partial_credit

RNG = np.random.default_rng(0)
NAMES = np.array([f"Q{k}" for k in range(30)])  # the bank has 0 to 19, and the new form 10 to 29
A, B = RNG.lognormal(0.1, 0.3, 30), RNG.normal(0, 0.9, 30)
BANK = pd.DataFrame({"item": NAMES, "a": A, "b": B})[:20]
ITEMS = irt.Curves.dichotomous(A, B)
SCORES = pd.DataFrame(ITEMS.draw(RNG.normal(0.3, 1, 1500), RNG), columns=NAMES).iloc[:, 10:]


def plan(bank, **keys):
    usual = {"responses": SCORES, "items": "Q*", "new_form": "new", "reference_forms": ["old"]}
    settings = data.settings_from("score_equity", usual | {"bank": bank} | keys)
    return equity.plan(data.read_responses(settings), settings)


def table(bank, **keys):
    return convert(plan(bank, **keys)).scale("Test", EVERYONE)


def remedy(bank, cause, **keys):
    """The study-file key that the refusal offers."""
    with pytest.raises(InputError, match=cause) as refusal:
        plan(bank, **keys)
    columns, scaling = re.search(r"({.*})|`(bank_scaling: .*?)`", str(refusal.value)).groups()
    return yaml.safe_load(scaling or f"bank_columns: {columns}")


def test_a_sound_bank_gives_the_true_conversion():
    theta = np.linspace(-9, 9, 999)
    new, old = (ITEMS.take(range(k, k + 20)).true_score(theta) for k in (10, 0))
    assert table(BANK) == pytest.approx(np.interp(range(21), new, old), abs=0.35)


@pytest.mark.parametrize("origin, unit", [(250, 50), (8, 1), (0, 0.01)])
def test_any_linear_scale_gives_the_same_table_and_links_to_that_scale(origin, unit):
    bank = BANK.assign(a=BANK["a"] / unit, b=origin + unit * BANK["b"])
    assert table(bank) == pytest.approx(table(BANK), abs=1e-3)
    design = plan(bank)
    link = equity.link_groups(design, equity.calibrate_groups(design)).to_frame().iloc[0]
    assert (link.slope / unit, (link.intercept - origin) / unit) == pytest.approx((1, 0.3), abs=0.1)


@pytest.mark.parametrize(
    "bank, cause",
    [
        (BANK.assign(b=-BANK["b"]), "run opposite"),
        (BANK.assign(b=-BANK["a"] * BANK["b"]), "run opposite"),
        (BANK.rename(columns={"b": "d"}), "run opposite"),
        (BANK.assign(a=BANK["b"], b=BANK["a"]), "changed places"),
        (BANK.assign(a=250 + 50 * BANK["b"], b=BANK["a"] / 50), "changed places"),
        (BANK.assign(a=BANK["a"] / 1.7), "scaling constant"),
    ],
)
def test_a_fault_of_the_whole_is_named_and_its_remedy_works(bank, cause):
    assert table(bank, **remedy(bank, cause)) == pytest.approx(table(BANK), abs=1e-3)


def test_a_needless_scaling_constant_and_rasch_measures_in_other_units_are_named():
    assert remedy(BANK, "scaling constant", bank_scaling=1.7) == {"bank_scaling": 1}
    scores = irt.Curves.dichotomous(1, B).draw(np.linspace(-2, 2, 1500), np.random.default_rng(1))
    responses = pd.DataFrame(scores, columns=NAMES).iloc[:, 10:]
    bank = BANK[["item"]].assign(b=500 + 100 * BANK["b"])
    found = remedy(bank, "not in logits", responses=responses)
    assert found["bank_scaling"] == pytest.approx(0.01, rel=0.1)


def test_steps_declared_with_the_wrong_sign_are_named():
    rng = np.random.default_rng(2)
    scores = partial_credit(A, B[:, None] + [-0.7, 0.7]).draw(rng.normal(size=1000), rng)
    keys = {"responses": pd.DataFrame(scores, columns=NAMES).iloc[:, 10:]}
    keys["bank_columns"] = {"muraki_steps": ["x", "y"]}
    found = remedy(BANK.assign(x=-0.7, y=0.7), "other sign", **keys)
    assert found == {"bank_columns": {"thresholds": ["x", "y"]}}


def test_one_leaked_anchor_is_not_blamed_on_the_bank():
    design = plan(BANK.assign(b=BANK["b"] + 1.2 * (BANK["item"] == "Q12")))
    assert design.equated == ["Test"]


@pytest.mark.parametrize(
    "bank, words",
    [
        (BANK.assign(a=BANK["a"] * np.repeat([-1, 1], 10)), "10 of the 20 slopes are negative"),
        (BANK.assign(form=["odl", *["old"] * 19]), "'odl' has too few .* Did you mean 'old'"),
        (BANK.assign(b=[99, *B[1:20]]), "'Q0' lie far outside"),
        (BANK.assign(a=[123, *A[1:20]]), "'Q0' lie far outside"),
    ],
)
def test_impossible_items_are_refused_though_they_are_no_anchors(bank, words):
    with pytest.raises(InputError, match=words):
        plan(bank)


@pytest.mark.parametrize("item", ["Q0", "Q10"])
def test_an_item_scored_0_or_2_is_refused_until_its_points_are_given(item):
    worth = pd.Series(1 + (item == NAMES), NAMES)
    keys = {
        "items": pd.DataFrame({"item": NAMES, "max_score": worth.to_numpy()}),
        "responses": SCORES * worth[10:],
    }
    with pytest.raises(InputError, match=f"'{item}' the wrong top score.*`points`"):
        plan(BANK, **keys)
    theta = np.linspace(-9, 9, 999)
    expected = ITEMS.expected(theta) * worth.to_numpy()
    new, old = expected[:, 10:].sum(axis=1), expected[:, :20].sum(axis=1)
    found = table(BANK.assign(points=worth.to_numpy()[:20]), **keys)
    assert found[-1] == pytest.approx(21)
    assert found == pytest.approx(np.interp(range(len(found)), new, old), abs=0.35)
