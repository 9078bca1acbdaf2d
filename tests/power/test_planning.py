"""Planning from a finished study's output folder."""

import json

import numpy as np
import pandas as pd
import pytest

from scorelab import InputError, data, equity, power
from scorelab.equity.analysis.calibration import CALIBRATIONS
from scorelab.equity.analysis.conversions import convert
from scorelab.equity.design.structure import DESIGN
from scorelab.equity.power.scenarios import outcome
from scorelab.equity.power.scenarios import settings as study_settings
from scorelab.equity.power.study import SampleSizes
from scorelab.equity.settings import Method
from scorelab.reporting.tables import write_table


def finish(folder, scenario, scale=None, **keys):
    """Write the tables of a simulated study, as its notebook would."""
    settings = study_settings(scenario).model_copy(update=keys | {"output_dir": folder})
    design = equity.plan(power.sample(scenario, 0), settings, scale)
    fits = equity.calibrate_groups(design)
    links = equity.link_groups(design, fits)
    conversions = equity.equate_groups(design, links)
    tables = {
        "design": design.tables()[DESIGN],
        "item_parameters": fits.to_frame(),
        "calibrations": fits.tables()[CALIBRATIONS],
        "links": links.to_frame(),
        "conversions_by_link": conversions.by_link(),
        "anchors": equity.anchor_drift(design),
        "indices": equity.verdicts(equity.sampling_errors(conversions)),
    }
    (folder / "tables").mkdir(exist_ok=True)
    for name, table in tables.items():
        write_table(folder / "tables" / f"{name}.csv", table)
    (folder / "run.json").write_text(json.dumps({"parameters": vars(scenario.method)}))
    return conversions


def planned(folder, **keys):
    keys |= {"study_file": "equity_power_quick", "test": str(folder)}
    simulation = power.simulation(data.settings_from("equity_power", keys))
    return simulation.scenario, simulation.observed


@pytest.mark.parametrize("model", ["2pl", "rasch"])
def test_the_simulated_test_converts_as_the_finished_one(tmp_path, model):
    real = power.Scenario(
        2000,
        8000,
        24,
        2,
        harder=0.5,
        leaked=1,
        slope_spread=0.3 * (model == "2pl"),
        method=Method(model),
    )
    scale = pd.concat(
        pd.DataFrame(
            {"section": "Test", "form": form, "raw": range(25), "scale": 4.1 * np.arange(25) + k}
        )
        for k, form in enumerate(["old 1", "old 2"])
    )
    before = finish(tmp_path, real, scale, dtm=2.0).to_frame().query("group == 'Total'")["scale"]
    scenario, _ = planned(tmp_path)
    assert [len(items) for items in scenario.pool.anchors.values()] == [5, 5]
    assert (scenario.pool.dtm, scenario.method.model) == (2, model)
    again = convert(power.design(scenario, 1))
    after = again.to_frame().query("group == 'Total'")["scale"]
    assert after.to_numpy() == pytest.approx(before.to_numpy(), abs=1)
    assert abs(before[12] - 4.1 * 12) > 3


def test_the_size_named_clears_about_four_studies_in_five():
    scenario = power.Scenario(items=16)
    size = int(power.people_needed(scenario, shares=[0.5])["size"][0])
    sized = power.Scenario(size, 2 * size, 16)
    assert 0.68 <= np.mean([outcome(sized, [seed])["negligible"] for seed in range(60)]) <= 0.92


@pytest.mark.parametrize("schools, low, high", [(0, 0.85, 1.15), (60, 2, 6)])
def test_schools_raise_the_size(tmp_path, schools, low, high):
    finish(tmp_path, power.Scenario(2000, 6000, 20, schools=schools))
    scenario, observed = planned(tmp_path)
    needed = power.people_needed(scenario, observed)
    assert low < (needed["size_as_sampled"] / needed["size"]).mean() < high
    assert "own sampling" in SampleSizes(None, needed).view().text
    assert "own sampling" not in SampleSizes(None, power.people_needed(scenario)).view().text


def test_what_cannot_be_planned_from_is_refused(tmp_path):
    with pytest.raises(InputError, match="not the whole output folder"):
        planned(tmp_path)
    finish(tmp_path, power.Scenario(300, 900, 16))
    with pytest.raises(InputError, match="Did you mean 'Test'"):
        planned(tmp_path, section="Tests")
    banked = vars(Method()) | {"bank": "bank.csv"}
    (tmp_path / "run.json").write_text(json.dumps({"parameters": banked}))
    with pytest.raises(InputError, match="no `bank`"):
        planned(tmp_path)
    finish(tmp_path, power.Scenario(300, 900, 16, method=Method(equating="tucker")))
    with pytest.raises(InputError, match="no item parameters"):
        planned(tmp_path)
