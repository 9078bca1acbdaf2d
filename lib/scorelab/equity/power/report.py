"""The simulation study's report: a method for each section of its notebook."""

from functools import partial

import pandas as pd

from scorelab.equity.analysis.verdicts import MATTERS, NEGLIGIBLE
from scorelab.equity.power import figures, sentences
from scorelab.equity.power.scenarios import Scenario
from scorelab.equity.power.trials import LARGEST_TRIED, RULES
from scorelab.reporting import Block, Report

FOUND = 0.8  # the power at which a subgroup counts as large enough


class PowerReport(Report):
    headings = {
        "violation": "True RESD, in DTMs",
        "size": "Subgroup size",
        "share": "Subgroup's share",
        "size_as_sampled": "Size, sampled as the study was",
        "total": "People on a form",
        "rate": "Cleared in simulation",
        "low": "95% interval from",
        "high": "to",
        **RULES,
        "explained": "Traced to ability",
    }

    def setting(self, scenario: Scenario) -> Block:
        return self.say(sentences.setting(scenario, self.settings.studies))

    def rates(self, rates: pd.DataFrame) -> Block:
        return self.say(
            sentences.false_alarms(rates) + sentences.power(rates),
            self._per_cent("rates", rates, "size", "by subgroup size"),
            self.figure(
                "rates",
                partial(figures.by_size, rates),
                "How often each rule fires.",
                alt="Each rule's rate against subgroup size, a panel for each true RESD.",
            ),
        )

    def people_needed(self, needed: pd.DataFrame, tried: pd.DataFrame) -> Block:
        cleared = tried.loc[tried["rule"] == NEGLIGIBLE, ["share", "rate", "low", "high"]]
        table = needed.merge(cleared, how="left")
        caption = (
            "People of a subgroup that each form needs, and how often simulated studies of that "
            f"size cleared it, with a 95% interval. Forms of over {LARGEST_TRIED:,} are not tried."
        )
        shown, shares = table.dropna(axis=1, how="all"), ["share", "rate", "low", "high"]
        return self.say(
            " ".join(sentences.people_needed(needed)),
            self.table("people_needed", table, caption, show=shown, percent=shares),
        )

    def faults(self, faults: pd.DataFrame) -> Block:
        return self.say(
            sentences.faults(faults),
            self._per_cent("faults", faults, "fault", "by fault in the background answers"),
            self.figure(
                "faults",
                partial(figures.by_fault, faults),
                "The RESD that is found when background answers are faulty.",
                alt="Bars of the mean RESD under each fault, for a fair test and for a violation.",
            ),
        )

    def guessing(self, guessing: pd.DataFrame) -> Block:
        fair = _wide(guessing, "condition").loc[0]
        return self.say(
            [
                f"With {condition} on a fair test, the RESD reached the DTM in "
                f"{rates['over_dtm']:.0%} of studies. A difference was traced to ability in "
                f"{rates['explained']:.0%}, and said to matter in {rates[MATTERS]:.0%}."
                for condition, rates in fair.iterrows()
            ],
            self._per_cent("guessing", guessing, "condition", "for a much less able subgroup"),
        )

    def findings(self, scenario: Scenario, rates: pd.DataFrame, needed: pd.DataFrame) -> Block:
        wide = _wide(rates, "size")
        advice = self.cite(" ".join(sentences.people_needed(needed)), "people_needed")
        caption = (
            "Per cent of studies. RESD is how far the subgroup's own score conversion is from "
            "everybody's, and the DTM is the difference that matters. At 0 the test is fair."
        )
        shown = _in_per_cent(wide[["curve_over_dtm", MATTERS, NEGLIGIBLE]])
        return self.conclude(
            advice if scenario.own else _answer(wide),
            self.table(None, shown, caption, digits=0, csv="rates", numbered=False),
            next_steps=[
                *[advice] * (not scenario.own),
                self.cite(_size_needed(wide), "rates"),
                self.cite("Check the background answers: wrong ones hide a difference.", "faults"),
            ],
            more=[self.setting(scenario)],
        )

    def _per_cent(self, name: str, rates: pd.DataFrame, condition: str, by: str) -> Block:
        shown = _in_per_cent(_wide(rates, condition))
        caption = f"Per cent of studies in which each rule fires, {by}."
        return self.table(name, rates, caption, show=shown, digits=0)


def _wide(rates: pd.DataFrame, condition: str) -> pd.DataFrame:
    """A row for each condition and a column for each rule."""
    table = rates.pivot_table("rate", ["violation", condition], "rule", sort=False)
    return table.sort_index(level=0, sort_remaining=False).rename_axis(columns=None)


def _in_per_cent(wide: pd.DataFrame) -> pd.DataFrame:
    return 100 * (wide.rename("{:,}".format, level="size") if "size" in wide.index.names else wide)


def _answer(wide: pd.DataFrame) -> str:
    if 0 not in wide.index:
        return "No fair test was simulated, so these rates show misses but no false alarms."
    fair = wide.loc[0].mean()
    return (
        "On a fair test, the check of Yoo et al. (2019) on each group's curve raised a false alarm "
        f"in {fair['curve_over_dtm']:.0%} of these simulated studies, and scorelab's verdicts, "
        f"which allow for sampling noise, in {fair[MATTERS]:.0%}."
    )


def _size_needed(wide: pd.DataFrame) -> str:
    """The subgroup size from which the largest true difference is reliably found."""
    largest = max(wide.index.unique("violation"), key=abs)
    if not largest:
        return "Add a true difference to the violations, to learn how many people would find it."
    found = wide.loc[largest, MATTERS].sort_index()
    enough = found.index[(found >= FOUND)[::-1].cummin()[::-1]]
    aim = f"to find a difference of {largest:g} DTM in {FOUND:.0%} of studies"
    if enough.empty:
        return f"It takes subgroups of more than {found.index.max():,} people a form {aim}."
    return f"Of the sizes tried, subgroups of {enough.min():,} a form are enough {aim}."
