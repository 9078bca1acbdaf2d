"""The scenario that a power study's settings ask for, from a finished study if they name one."""

import json
from dataclasses import dataclass, replace

import pandas as pd

from scorelab.equity.methods import CHOICES, Method
from scorelab.equity.power import item_pool
from scorelab.equity.power.scenarios import Scenario
from scorelab.equity.power.settings import PowerSettings
from scorelab.errors import InputError
from scorelab.names import quote
from scorelab.prose import counted, listed
from scorelab.reporting import Block, Finding, Result, Urgency, read_table, say


@dataclass(frozen=True, repr=False, eq=False)
class Simulation(Result):
    """The `scenario` to simulate, and the subgroups `observed` in a finished study of its test."""

    settings: PowerSettings
    scenario: Scenario
    observed: pd.DataFrame

    @property
    def largest(self) -> Scenario:
        """The scenario with the largest of the subgroups."""
        return replace(self.scenario, focal=max(self.settings.subgroup_sizes))

    @property
    def extremes(self) -> tuple[Scenario, list[float], int, int]:
        """That scenario, no violation and the largest, and the number of studies and the seed."""
        keys = self.settings
        return self.largest, sorted({0.0, max(keys.violations)}), keys.studies, keys.seed

    def view(self) -> Block:
        return say(self._description())

    def findings(self) -> list[Finding]:
        terms = (
            "RESD is how far a subgroup's own score conversion is from everybody's, in points, "
            "and the DTM is the difference that matters."
        )
        return [Finding(Urgency.OPEN, "What was simulated", f"{terms} {self._description()}")]

    def _description(self) -> str:
        scenario, pool, studies = self.scenario, self.scenario.pool, self.settings.studies
        whose = "the finished study's test, made fair" if scenario.own else "an invented test"
        forms = counted(len(pool.anchors), "reference form")
        if scenario.method.anchored:
            forms += f", linked by {listed(map(len, pool.anchors.values()))} anchors"
        return (
            f"Each condition is {studies} simulated studies of {whose}: a new form of "
            f"{len(pool.forms[item_pool.NEW])} items and {forms}. Each form has {scenario.total:,} "
            f"test takers, analysed by {scenario.method}. The DTM is {pool.dtm:g} points. A rate "
            f"from this many studies is good to about {98 / studies**0.5:.0f} percentage points "
            "at worst."
        )


def simulation(settings: PowerSettings) -> Simulation:
    """What the settings ask to have simulated: an invented test, or that of a finished study."""
    return Simulation(settings, *_scenario(settings))


def _scenario(settings: PowerSettings) -> tuple[Scenario, pd.DataFrame]:
    """The scenario, and the rows of `indices` that a finished study has for its section."""
    scenario = Scenario(total=settings.total_size, items=settings.n_items)
    if settings.test is None:
        return scenario, pd.DataFrame(columns=["n", "resd_noise", "share"])
    folder = settings.folder / settings.test
    tables = {"anchors": pd.DataFrame(columns=["section", "reference_form", "item", "used"])}
    try:
        keys = json.loads((folder / "run.json").read_bytes())["parameters"]
        method = Method(**{key: keys[key] for key in CHOICES})
        for name in [*item_pool.TABLES, "indices"]:
            if name not in tables or (folder / "tables" / f"{name}.csv").exists():
                tables[name] = read_table(folder, name)
    except (OSError, ValueError, KeyError):
        raise InputError(
            f"`test`: {quote(folder.name)} is not the whole output folder of a score equity study. "
            "Name the folder that holds its run.json and tables."
        ) from None
    section, pool = item_pool.of_study(tables, settings.section)
    everybody = tables["design"].query("section == @section")["n"].iloc[0]
    subgroups = tables["indices"].query("section == @section and obstacle.isna()")
    return replace(scenario, own=pool, method=method), subgroups.assign(
        share=subgroups["n"] / everybody
    )
