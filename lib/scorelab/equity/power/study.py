"""The steps of the simulation study as results, and its conclusion."""

import json
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

import numpy as np
import pandas as pd

from scorelab.equity.analysis.verdicts import INCONCLUSIVE, MATTERS, NEGLIGIBLE
from scorelab.equity.design.bank_file import bank_curves, read_bank
from scorelab.equity.design.scales import Scale
from scorelab.equity.power import scenarios
from scorelab.equity.power.scenarios import NEW, ItemPool, Scenario
from scorelab.equity.power.settings import PowerSettings
from scorelab.equity.settings import CHOICES, Method
from scorelab.equity.thresholds import POWER
from scorelab.errors import InputError
from scorelab.names import match, quote, suggest
from scorelab.prose import counted, listed
from scorelab.reporting import Block, Column, Finding, Parts, Result, Study, Table, Urgency, say
from scorelab.reporting.blocks import cite
from scorelab.reporting.tables import read_table
from scorelab.responses import TOTAL

QUESTION = "How often does a score equity study get it wrong?"
LARGEST_TRIED = 25_000  # people on a form, in the check of a planned size
RULES = {
    "curve_over_dtm": "Paper: the curve crosses the DTM",
    "over_dtm": "Paper: RESD reaches the DTM",
    MATTERS: "Verdict: matters",
    NEGLIGIBLE: "Verdict: negligible",
    INCONCLUSIVE: "Verdict: inconclusive",
    "explained": "Traced to ability",
}
SIZE = Column("size", "People of the subgroup on each form", "Subgroup size")
FAULT = Column("fault", "The share of answers that are missing or misreported")
CONDITION = Column("condition", "Whether weak candidates guess")
INTERVAL = (
    Column("low", "The lower end of the rate's 95% Wilson interval", "From", percent=True),
    Column("high", "Its upper end", "To", percent=True),
)
RATE = (
    Column("violation", "The true RESD, in DTMs; 0 is a fair test", "True RESD, in DTMs"),
    Column("mean_resd", "The mean RESD that the studies found, in points"),
    Column("rule", f"One of {', '.join(RULES)} (by ability)"),
    Column("rate", "The share of studies in which the rule fired"),
    *INTERVAL,
    Column("studies", "Studies simulated"),
)
PEOPLE_NEEDED = Table(
    "people_needed",
    "People of a subgroup that each form needs, and how often simulated studies of that size "
    f"cleared it, with a 95% interval. Forms of over {LARGEST_TRIED:,} are not tried.",
    Column("share", "The subgroup's share of everybody", "Subgroup's share", percent=True),
    SIZE,
    Column("design_effect", "A finished study's sampling variance over the simulation's"),
    Column("size_as_sampled", "The size, times that", "Size, sampled as the study was"),
    Column("total", "People on each form", "People on a form"),
    Column("rate", "The share of studies that cleared the subgroup", "Cleared", percent=True),
    *INTERVAL,
)
FINISHED = ["design", "item_parameters", "calibrations", "links", "conversions_by_link", "indices"]


class Simulation(Result):
    """The `scenario` to simulate, and the subgroups `observed` in a finished study of its test."""

    settings: PowerSettings
    scenario: Scenario
    observed: pd.DataFrame | None = None

    @property
    def largest(self) -> Scenario:
        """The scenario with the largest of the subgroups."""
        return replace(self.scenario, focal=max(self.settings.subgroup_sizes))

    def extremes(self, name: str, tests: dict[str, Scenario], stream: int) -> pd.DataFrame:
        """These tests' rates with no violation and with the largest, on a `stream` of seeds."""
        keys = self.settings
        violations = sorted({0.0, max(keys.violations)})
        return scenarios.rates(name, tests, violations, keys.studies, keys.seed + stream)

    def view(self) -> Block:
        scenario, pool, studies = self.scenario, self.scenario.pool, self.settings.studies
        whose = "the finished study's test, made fair" if scenario.own else "an invented test"
        forms = counted(len(pool.anchors), "reference form")
        if scenario.method.anchored:
            forms += f", linked by {listed(map(len, pool.anchors.values()))} anchors"
        return say(
            f"Each condition is {studies} simulated studies of {whose}: a new form of "
            f"{len(pool.forms[NEW])} items and {forms}. Each form has {scenario.total:,} test "
            f"takers, analysed by {scenario.method}. RESD is how far a subgroup's own conversion "
            f"is from everybody's, and the difference that matters (DTM) is {pool.dtm:g} points. A "
            f"rate is good to about {98 / studies**0.5:.0f} percentage points at worst."
        )

    def findings(self) -> list[Finding]:
        return [Finding(Urgency.OPEN, "What was simulated", self.shown.text)]


class Rates(Result):
    """The `rates` at which each rule fires, by true RESD and the first column of `saved`."""

    simulation: Simulation
    rates: pd.DataFrame
    saved: ClassVar[Table]

    @property
    def wide(self) -> pd.DataFrame:
        """A row for each violation and condition, and a column for each rule."""
        rows = ["violation", self.saved.names[0]]
        table = self.rates.pivot_table("rate", rows, "rule", sort=False)
        return table.sort_index(level=0, sort_remaining=False)

    def tables(self) -> dict[Table, pd.DataFrame]:
        return {self.saved: self.rates}

    def view(self) -> Block:
        caption = f"{self.saved.about} In per cent of studies."
        return self.saved.show(100 * self.wide.rename(columns=RULES), caption, digits=0)


class ErrorRates(Rates):
    """By the size of the subgroup."""

    saved = Table("rates", "How often each rule fires, by subgroup size.", SIZE, *RATE)

    def answer(self) -> str:
        if 0 not in self.wide.index:
            return "No fair test was simulated, so these rates show misses but no false alarms."
        fair = self.wide.loc[0].mean()
        return (
            "On a fair test, the check of Yoo et al. (2019) on each group's curve raised a false "
            f"alarm in {fair['curve_over_dtm']:.0%} of these simulated studies, and scorelab's "
            f"verdicts, which allow for sampling noise, in {fair[MATTERS]:.0%}."
        )

    def findings(self) -> list[Finding]:
        """The subgroup size from which the largest true difference is reliably found."""
        largest = max(self.wide.index.unique("violation"), key=abs)
        found = self.wide.loc[largest, MATTERS].sort_index()
        enough = found.index[(found >= POWER)[::-1].cummin()[::-1]]
        aim = f"to find a difference of {largest:g} DTM in {POWER:.0%} of studies"
        if not largest:
            text = "Add a true difference to `violations`, to learn how many people would find it."
        elif enough.empty:
            text = f"It takes subgroups of more than {found.index.max():,} people a form {aim}."
        else:
            text = f"Of the sizes tried, subgroups of {enough.min():,} a form are enough {aim}."
        return [Finding(Urgency.OPEN, "Finding a difference", text, (self.shown,))]


class Faults(Rates):
    """When some background answers are missing, or wrong."""

    saved = Table("faults", "How often each rule fires, with faulty background.", FAULT, *RATE)

    def findings(self) -> list[Finding]:
        """What the worst fault does to the largest violation."""
        largest = self.rates[self.rates["violation"] == self.rates["violation"].max()]
        clean, *_, worst = largest[largest["rule"] == MATTERS].itertuples()
        text = (
            f"With {worst.fault} among the background answers, the mean RESD was "
            f"{worst.mean_resd:.2f} rather than {clean.mean_resd:.2f}, and the verdict was "
            f"'matters' in {worst.rate:.0%} of studies ({clean.rate:.0%} with sound answers)."
        )
        step = "Check the background answers: wrong ones hide a difference."
        return [Finding(Urgency.OPEN, "Background answers", text, step=step)]


class Guessing(Rates):
    """For a much less able subgroup, with and without guessing."""

    saved = Table("guessing", "How often each rule fires, for a weak subgroup.", CONDITION, *RATE)


class SampleSizes(Result):
    """The people that a subgroup needs, and how often studies of that size cleared it."""

    simulation: Simulation
    sizes: pd.DataFrame

    def tables(self) -> dict[Table, pd.DataFrame]:
        return {PEOPLE_NEEDED: self.sizes}

    def view(self) -> Block:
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
        return cite(advice, PEOPLE_NEEDED.show(self.sizes.dropna(axis=1, how="all")))


def simulation(settings: PowerSettings) -> Simulation:
    """What the settings ask to have simulated: an invented test, or that of a finished study."""
    scenario = Scenario(total=settings.total_size, items=settings.n_items)
    if settings.test is None:
        return Simulation(settings, scenario)
    pool, method, observed = _finished(settings.folder / settings.test, settings.section)
    return Simulation(settings, replace(scenario, own=pool, method=method), observed)


def error_rates(simulation: Simulation) -> ErrorRates:
    """Simulate every subgroup size with every violation that the settings name."""
    keys = simulation.settings
    conditions = keys.subgroup_sizes, keys.violations, keys.studies, keys.seed
    return ErrorRates(simulation, scenarios.by_size_and_violation(simulation.scenario, *conditions))


def sample_sizes(simulation: Simulation) -> SampleSizes:
    """Work out `people_needed`, and put each size that is affordable to the test."""
    keys, scenario = simulation.settings, simulation.scenario
    needed = scenarios.people_needed(scenario, simulation.observed, seed=keys.seed)
    tests = {
        share: replace(scenario, focal=int(size), total=round(size / share))
        for share, size in zip(needed["share"], needed["size"], strict=True)
        if size / share <= LARGEST_TRIED
    }
    if tests:
        tried = scenarios.rates("share", tests, [0], keys.studies, keys.seed + 3)
        needed = needed.merge(tried[tried["rule"] == NEGLIGIBLE], how="left")
    return SampleSizes(simulation, needed.reindex(columns=PEOPLE_NEEDED.names))


def faults(simulation: Simulation) -> Faults:
    """Simulate the largest subgroup with missing and misreported background answers."""
    sound = simulation.largest
    tests = {"none": sound, "40% missing": replace(sound, missing=0.4)}
    tests |= {f"{part:.0%} misreported": replace(sound, misreported=part) for part in (0.1, 0.25)}
    return Faults(simulation, simulation.extremes("fault", tests, stream=1))


def guessing(simulation: Simulation) -> Guessing:
    """Simulate a weak quarter of the people on a much harder new form, with and without guessing.

    The 2PL then finds a difference on a fair test, which should be traced to their ability.
    """
    weak = replace(simulation.scenario, focal=simulation.scenario.total // 4, gap=-1.5, harder=1.2)
    tests = {"no guessing": weak, "guessing": replace(weak, guessing=0.2)}
    return Guessing(simulation, simulation.extremes("condition", tests, stream=2))


def conclude(settings: PowerSettings, *results: Result) -> Study:
    """The study's report, from the results of `simulation` and of the four steps that take it."""
    parts = Parts(settings, results, [Simulation, ErrorRates, SampleSizes, Faults, Guessing])
    plan, found = parts[SampleSizes].shown, parts.findings()
    steps = [finding.step for finding in found if finding.step]
    if parts[Simulation].scenario.own:
        return Study(parts, QUESTION, plan, found, steps)
    return Study(parts, QUESTION, parts[ErrorRates].answer(), found, [plan, *steps])


def _finished(folder: Path, section: str | None) -> tuple[ItemPool, Method, pd.DataFrame]:
    """A finished study's test, method and subgroups' indices, in a `section` or its first."""
    try:
        keys = json.loads((folder / "run.json").read_bytes())["parameters"]
        method = Method(**{key: keys[key] for key in CHOICES})
        screened = ["anchors"] if (folder / "tables" / "anchors.csv").exists() else []
        tables = {name: read_table(folder, name) for name in FINISHED + screened}
    except (OSError, ValueError, KeyError):
        raise InputError(
            f"`test`: {quote(folder.name)} is not the whole output folder of a study that equated "
            "forms. Name the folder that holds its run.json and tables."
        ) from None
    if keys.get("bank") or not len(fitted := tables["links"]["section"].unique()):
        raise InputError(
            "`test`: that study has no item parameters and links to simulate from. That takes "
            "'equating: true_score', no `bank`, and a section of many items that passes its checks."
        )
    if (name := match(section, fitted) if section else fitted[0]) is None:
        raise InputError(
            f"`section`: there is none called {quote(section)}. {suggest(str(section), fitted)}"
        )
    total = {
        key: rows[(rows["section"] == name) & (rows.get("variable", TOTAL) == TOTAL)]
        for key, rows in tables.items()
    }
    judged = tables["indices"].query("section == @name and obstacle.isna()")
    return _pool(total), method, judged.assign(share=judged["n"] / total["design"]["n"].iloc[0])


def _pool(total: dict[str, pd.DataFrame]) -> ItemPool:
    """From the total group's rows. A common item keeps its new-form curve, so the test is fair."""
    design, sd = total["design"].set_index("form"), total["calibrations"].set_index("form")["sd"]
    new, bank, rows = design.index[0], read_bank(total["item_parameters"]), {}
    constants = {new: (1.0, 0.0)}
    constants |= {r.reference_form: (r.slope, r.intercept) for r in total["links"].itertuples()}
    called = {form: f"old {k}" if k else NEW for k, form in enumerate(constants)}
    for form, (slope, shift) in constants.items():  # onto the new form's scale
        part = bank[total["item_parameters"]["form"].to_numpy() == form]
        curves = bank_curves(part["curves"]).rescale(1 / slope, -shift / slope)
        rows[called[form]] = part.assign(curves=[curves.take([i]) for i in range(len(part))])
    items = pd.concat(rows.values()).drop_duplicates("item")
    names, anchors, scales = pd.Index(items["item"]), {}, {}
    forms = {form: names.get_indexer(part["item"]) for form, part in rows.items()}
    for form, table in total["conversions_by_link"].groupby("reference_form", sort=False):
        common = np.intersect1d(forms[NEW], forms[called[form]])
        if "anchors" in total:
            unused = total["anchors"].query("reference_form == @form and not used")["item"]
            common = common[~names[common].isin(unused)]
        point = table["raw"].iloc[1]
        raw = np.arange(design.at[form, "top_score"] / point + 1)
        scale = np.interp(raw * point, table["equivalent"], table["scale"])
        anchors[called[form]], scales[called[form]] = common, Scale(raw, scale)
    abilities = {called[f]: (-b / a, sd.get(f, sd[new]) / a) for f, (a, b) in constants.items()}
    curves = bank_curves(items["curves"])
    return ItemPool(curves, forms, anchors, abilities, scales, design.at[new, "dtm"])
