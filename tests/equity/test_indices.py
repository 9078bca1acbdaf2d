"""The indices and consequences, on a case small enough to work out on paper."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from scorelab import equity
from scorelab.equity import power
from scorelab.equity.analysis.calibration import Cell, Links
from scorelab.equity.analysis.conversions import Conversions, convert
from scorelab.equity.design.planning import lay_out
from scorelab.equity.design.scales import Scale
from scorelab.equity.design.structure import EVERYONE, Subgroup
from scorelab.equity.power.scenarios import FOCAL, settings
from scorelab.equity.settings import EquitySettings, Method
from scorelab.psychometrics.checks import screen
from scorelab.responses import Form, Responses

A, B = Subgroup("g", "a"), Subgroup("g", "b")
# Group a scores 0, 1, 1, 2 on section L and group b scores 3; on section R everybody scores 1.
DIFFERENCES = {
    ("L", A): [0.2, 0.6, -0.4, 0.0],
    ("L", B): [0.0, -0.1, 0.3, -1.0],
    ("R", A): [0.0, 0.3, 0.0, 0.0],
    ("R", B): [0.0, 0.9, 0.0, 0.0],
}


@pytest.fixture
def conversions():
    names = ["L1", "L2", "L3", "R1", "R2", "R3"]
    rows = [[*(np.arange(3) < raw), 1, 0, 0] for raw in (0, 1, 1, 2, 3)]
    form = Form(
        pd.DataFrame(rows, columns=names, dtype="float32"),
        pd.DataFrame({"g": list("aaaab")}, dtype="category"),
    )
    items = pd.DataFrame({"section": list("LLLRRR"), "max_score": 1}, index=names)
    keys = {"groups": ["g"], "min_group_size": 1, "composite": True, "cut_scores": [3]}
    settings = EquitySettings(new_form="X", reference_forms=["Y"], **keys)
    read = Responses({"X": form, "Y": form}, items)  # five people, whom the checks would hide
    screened = screen(read, keep_raw_scores=True)
    design = lay_out(replace(screened, forms=read.forms, source=read), settings)
    raw = np.arange(4.0)
    equivalents = {Cell(s, "Y", EVERYONE): raw for s in "LR"}
    equivalents |= {Cell(s, "Y", g): raw + d for (s, g), d in DIFFERENCES.items()}
    identity = Scale(np.array([-9.0, 9.0]), np.array([-9.0, 9.0]))
    return Conversions(
        design, Links(design, None, {}, []), equivalents, {(s, "Y"): identity for s in "LR"}, {}
    )


def test_resd_mean_difference_and_remsd(conversions):
    table = equity.indices(conversions).set_index(["section", "group"])
    assert table.loc[("L", "a"), "resd"] == pytest.approx(np.sqrt((0.04 + 2 * 0.36 + 0.16) / 4))
    assert table.loc[("L", "a"), "mean_diff"] == pytest.approx((0.2 + 1.2 - 0.4) / 4)
    assert table.loc[("L", "b"), ["resd", "mean_diff"]].tolist() == pytest.approx([1, -1])
    # Both curves are weighted by the total group's scores 0, 1, 1, 2, 3.
    squares = 0.8 * (0.04 + 2 * 0.36 + 0.16) / 5 + 0.2 * (2 * 0.01 + 0.09 + 1) / 5
    assert table.loc[("L", "a"), "remsd"] == pytest.approx(np.sqrt(squares))
    assert table.loc["L", "over_dtm"].tolist() == [False, True]


def test_a_composite_adds_each_persons_differences(conversions):
    table = equity.indices(conversions).set_index(["section", "group"]).loc["Composite"]
    assert table.loc["a", "resd"] == pytest.approx(np.sqrt((0.25 + 2 * 0.81 + 0.01) / 4))
    assert table.loc["b", "resd"] == pytest.approx(0.1)  # -1.0 and +0.9 cancel


def test_rmsd_and_ranges(conversions):
    rmsd = equity.rmsd(conversions).query("section == 'L'")["rmsd"]
    assert rmsd.tolist() == pytest.approx(np.sqrt([0.032, 0.29, 0.146, 0.2]))
    ranges = equity.ranges(conversions).query("section == 'L'")
    assert ranges[["group", "raw_from", "raw_to", "n"]].to_numpy().tolist() == [
        ["a", 1, 1, 2],
        ["b", 3, 3, 1],
    ]


def test_consequences_use_rounded_scores(conversions):
    changes = equity.score_changes(conversions).set_index(["section", "group"])
    assert changes.loc[("L", "a"), ["higher", "lower"]].tolist() == [0.5, 0]
    assert changes.loc[("Composite", "b"), "changed"] == 0  # a point lost and a point gained
    decisions = equity.decision_changes(conversions).set_index("group")
    assert decisions.loc["a", ["fail_to_pass", "pass_to_fail"]].tolist() == [0.5, 0]


def test_a_coarser_step_changes_fewer_scores(conversions):
    sections = {n: replace(s, step=5.0) for n, s in conversions.design.sections.items()}
    coarse = replace(conversions, design=replace(conversions.design, sections=sections))
    assert equity.score_changes(coarse).query("section == 'L'")["changed"].tolist() == [0, 1]


def test_scores_past_the_end_of_the_scale_do_not_count_as_changed():
    """A line runs past the top score. Two conversions that differ only there report the same."""
    able = power.Scenario(600, 1200, 24, gap=3, harder=1, method=Method(equating="tucker"))
    conversions = convert(lay_out(power.sample(able, 0), settings(able)))
    own, total = (conversions.scale("Test", group) for group in (FOCAL, EVERYONE))
    people = conversions.frequencies("Test", FOCAL)
    moved = own.clip(0, 24).round() != total.clip(0, 24).round()
    assert people @ (own.round() != total.round()) > people @ moved
    changed = equity.score_changes(conversions).set_index("group").at["focal", "changed"]
    assert changed == pytest.approx(people @ moved / people.sum())
