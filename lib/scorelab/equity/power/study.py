"""The steps of the simulation study as results, and its conclusion."""

from dataclasses import dataclass
from functools import partial

import pandas as pd
from matplotlib.figure import Figure

from scorelab.equity.analysis.verdicts import MATTERS, NEGLIGIBLE, POWER
from scorelab.equity.power import figures, sample_size, tables, trials
from scorelab.equity.power.finished import Simulation
from scorelab.equity.power.settings import PowerSettings
from scorelab.reporting import (
    Block,
    Finding,
    Parts,
    Plotted,
    Result,
    Study,
    Table,
    Urgency,
    cite,
    figure,
    say,
)

QUESTION = "How often does a score equity study get it wrong?"


@dataclass(frozen=True, repr=False, eq=False)
class ErrorRates(Plotted):
    """How often each rule fires, by subgroup size and true RESD, as `rates`."""

    simulation: Simulation
    rates: pd.DataFrame

    def tables(self) -> dict[Table, pd.DataFrame]:
        return {tables.RATES: self.rates}

    def draw(self) -> Figure:
        return figures.by_size(self.rates)

    def view(self) -> Block:
        return say(self._false_alarms() + self._power(), self.per_cent(), self.picture())

    def per_cent(self) -> Block:
        return tables.per_cent(tables.RATES, self.rates, "size")

    def picture(self) -> Block:
        alt = "Each rule's rate against subgroup size, a panel for each true RESD."
        return figure("rates", self.draw, "How often each rule fires.", alt)

    def answer(self) -> str:
        wide = tables.wide(self.rates, "size")
        if 0 not in wide.index:
            return "No fair test was simulated, so these rates show misses but no false alarms."
        fair = wide.loc[0].mean()
        return (
            "On a fair test, the check of Yoo et al. (2019) on each group's curve raised a false "
            f"alarm in {fair['curve_over_dtm']:.0%} of these simulated studies, and scorelab's "
            f"verdicts, which allow for sampling noise, in {fair[MATTERS]:.0%}."
        )

    def findings(self) -> list[Finding]:
        """The subgroup size from which the largest true difference is reliably found."""
        wide = tables.wide(self.rates, "size")
        largest = max(wide.index.unique("violation"), key=abs)
        found = wide.loc[largest, MATTERS].sort_index()
        enough = found.index[(found >= POWER)[::-1].cummin()[::-1]]
        aim = f"to find a difference of {largest:g} DTM in {POWER:.0%} of studies"
        if not largest:
            text = "Add a true difference to `violations`, to learn how many people would find it."
        elif enough.empty:
            text = f"It takes subgroups of more than {found.index.max():,} people a form {aim}."
        else:
            text = f"Of the sizes tried, subgroups of {enough.min():,} a form are enough {aim}."
        evidence = self.per_cent(), self.picture()
        return [Finding(Urgency.OPEN, "Finding a difference", text, evidence)]

    def _false_alarms(self) -> list[str]:
        """On a fair test, for the smallest and the largest subgroup."""
        fair = tables.wide(self.rates, "size").reset_index().query("violation == 0")
        ends = fair[fair["size"].isin([fair["size"].min(), fair["size"].max()])]
        return [
            f"On a fair test with a subgroup of {row.size:,}, its curve crossed the DTM in "
            f"{row.curve_over_dtm:.0%} of studies and its RESD reached the DTM in "
            f"{row.over_dtm:.0%}. The verdict was 'matters' in {row.matters:.0%} and 'negligible' "
            f"in {row.negligible:.0%}."
            for row in ends.sort_values("size").itertuples()
        ]

    def _power(self) -> list[str]:
        """For each true RESD, how often it was found and how often wrongly cleared."""
        unfair = tables.wide(self.rates, "size").reset_index().query("violation != 0")
        lines = []
        for violation, rows in unfair.groupby("violation"):
            found = ", ".join(f"{r.matters:.0%} with {r.size:,}" for r in rows.itertuples())
            lines.append(
                f"A true RESD of {violation:g} DTM was said to matter in {found} in the subgroup. "
                f"It was called negligible in {rows[NEGLIGIBLE].mean():.0%} of all these studies."
            )
        return lines


@dataclass(frozen=True, repr=False, eq=False)
class SampleSizes(Result):
    """The people that a subgroup needs, and how often studies of that size cleared it."""

    simulation: Simulation
    sizes: pd.DataFrame

    def tables(self) -> dict[Table, pd.DataFrame]:
        return {tables.PEOPLE_NEEDED: self.sizes}

    def view(self) -> Block:
        return say(self.advice(), self.table())

    def table(self) -> Block:
        return tables.PEOPLE_NEEDED.show(self.sizes.dropna(axis=1, how="all"))

    def advice(self) -> str:
        """The size for a subgroup of a quarter, and what the real sample's noise does to it."""
        row = self.sizes.loc[(self.sizes["share"] - 0.25).abs().idxmin()]
        sampled = pd.notna(row["design_effect"])
        advice = (
            f"Plan for {row['size_as_sampled' if sampled else 'size']:,.0f} people of a subgroup "
            f"on each form, {row['total']:,.0f} in all if it is {row['share']:.0%} of them. A fair "
            f"test is then cleared for it in about {POWER:.0%} of studies."
        )
        if sampled:
            advice += (
                " That allows for the finished study's own sampling, whose variance is "
                f"{row['design_effect']:.1f} times that of the simulation."
            )
        return advice


@dataclass(frozen=True, repr=False, eq=False)
class Faults(Result):
    """The `rates` when some background answers are missing, or wrong."""

    simulation: Simulation
    rates: pd.DataFrame

    def tables(self) -> dict[Table, pd.DataFrame]:
        return {tables.FAULTS: self.rates}

    def view(self) -> Block:
        picture = figure(
            "faults",
            partial(figures.by_fault, self.rates),
            "The RESD that is found when background answers are faulty.",
            "Bars of the mean RESD under each fault, for a fair test and for a violation.",
        )
        return say(self.effects(), tables.per_cent(tables.FAULTS, self.rates, "fault"), picture)

    def effects(self) -> list[str]:
        """What each fault does to the largest violation."""
        largest = self.rates[self.rates["violation"] == self.rates["violation"].max()]
        clean, *faulty = largest[largest["rule"] == MATTERS].itertuples()
        return [
            f"With {row.fault} among the background answers, the mean RESD was {row.mean_resd:.2f} "
            f"rather than {clean.mean_resd:.2f}, and the verdict was 'matters' in {row.rate:.0%} "
            f"of studies ({clean.rate:.0%} with sound answers)."
            for row in faulty
        ]

    def findings(self) -> list[Finding]:
        step = "Check the background answers: wrong ones hide a difference."
        return [Finding(Urgency.OPEN, "Background answers", self.effects()[-1], step=step)]


@dataclass(frozen=True, repr=False, eq=False)
class Guessing(Result):
    """The `rates` for a much less able subgroup, with and without guessing."""

    simulation: Simulation
    rates: pd.DataFrame

    def tables(self) -> dict[Table, pd.DataFrame]:
        return {tables.GUESSING: self.rates}

    def view(self) -> Block:
        lines = [
            f"With {condition} on a fair test, the RESD reached the DTM in "
            f"{rates['over_dtm']:.0%} of studies. A difference was traced to ability in "
            f"{rates['explained']:.0%}, and said to matter in {rates[MATTERS]:.0%}."
            for condition, rates in tables.wide(self.rates, "condition").loc[0].iterrows()
        ]
        return say(lines, tables.per_cent(tables.GUESSING, self.rates, "condition"))


def error_rates(simulation: Simulation) -> ErrorRates:
    """Simulate every subgroup size with every violation that the settings name."""
    keys = simulation.settings
    conditions = keys.subgroup_sizes, keys.violations, keys.studies, keys.seed
    return ErrorRates(simulation, trials.by_size_and_violation(simulation.scenario, *conditions))


def sample_sizes(simulation: Simulation) -> SampleSizes:
    """Work out `people_needed`, and put each size to the test in fresh studies."""
    keys, scenario = simulation.settings, simulation.scenario
    needed = sample_size.people_needed(scenario, simulation.observed, seed=keys.seed)
    tried = trials.at_planned_sizes(scenario, needed, keys.studies, keys.seed)
    cleared = tried.loc[tried["rule"] == NEGLIGIBLE, ["share", "rate", "low", "high"]]
    return SampleSizes(simulation, needed.merge(cleared, how="left"))


def faults(simulation: Simulation) -> Faults:
    """Simulate the largest subgroup with missing and misreported background answers."""
    return Faults(simulation, trials.by_questionnaire_fault(*simulation.extremes))


def guessing(simulation: Simulation) -> Guessing:
    """Simulate a weak subgroup that guesses on a hard form."""
    return Guessing(simulation, trials.by_guessing(*simulation.extremes))


def conclude(settings: PowerSettings, *results: Result) -> Study:
    """The study's report, from the results of `simulation` and of the four steps that take it."""
    parts = Parts(settings, results, [Simulation, ErrorRates, SampleSizes, Faults, Guessing])
    plan = cite(parts[SampleSizes].advice(), parts[SampleSizes].table())
    found = parts.findings()
    steps = [finding.step for finding in found if finding.step]
    if parts[Simulation].scenario.own:
        return Study(parts, QUESTION, plan, found, steps)
    return Study(parts, QUESTION, parts[ErrorRates].answer(), found, [plan, *steps])
