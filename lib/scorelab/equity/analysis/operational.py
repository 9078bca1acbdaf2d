"""Each population's own conversion, against the one that candidates were really given."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import product

import numpy as np
import pandas as pd

from scorelab import equity
from scorelab.equity import columns
from scorelab.equity.analysis.consequences import CHANGED, reported_scores
from scorelab.equity.analysis.conversions import by_raw_score
from scorelab.equity.analysis.explanation import rms_explained
from scorelab.equity.analysis.indices import score_frequencies
from scorelab.equity.analysis.standard_errors import Errors, scale_factor
from scorelab.equity.analysis.verdicts import INCONCLUSIVE, MATTERS, NEGLIGIBLE, judge, obstacle
from scorelab.equity.design.structure import EVERYONE, KEYS, Design, Subgroup
from scorelab.equity.wording import listed, naming, on, subgroups_of
from scorelab.prose import counted
from scorelab.psychometrics.inference import holm
from scorelab.psychometrics.irt.curves import Array
from scorelab.reporting import Block, Column, Finding, Result, Table, Urgency, figure, say, skipped
from scorelab.responses import TOTAL

FIGURES = ["resd", "resd_low", "resd_high", "mean_diff", "mean_diff_se", "p"]
SHARES = ["changed", "decisions_changed"]
TOPIC = "Reported scores"
OPERATIONAL = Table(
    "operational",
    "Each population's own conversion against the one that the programme reported.",
    *(*columns.KEY, columns.N, columns.DTM, columns.RESD, *columns.BOUNDS),
    Column("mean_diff", "The mean of its own conversion minus the reported", "Mean difference"),
    *(columns.MEAN_DIFF_SE, CHANGED),
    Column("decisions_changed", "The share who cross a pass mark", "Results changed", percent=True),
    *columns.JUDGED,
)
CURVES = Table(
    "operational_curves",
    "Each conversion minus the reported one, at each raw score.",
    *(*columns.KEY, columns.RAW),
    Column("operational", "The score that was reported"),
    Column("difference", "The population's own conversion, less a smooth form of that table"),
    Column("se", "Its standard error"),
)


@dataclass(frozen=True, repr=False, eq=False)
class Audit(Result):
    """The `verdicts` of `operational_verdicts` and the `curves` of `operational_curves`."""

    errors: Errors
    verdicts: pd.DataFrame
    curves: pd.DataFrame

    def tables(self) -> dict[Table, pd.DataFrame]:
        return {OPERATIONAL: self.verdicts, CURVES: self.curves} if len(self.verdicts) else {}

    def view(self) -> Block:
        if self.verdicts.empty:
            return skipped("This study gives no reported conversion to audit (`operational`).")
        shown = self.verdicts[[*KEYS, "resd", "resd_low", "resd_high", "mean_diff", "verdict"]]
        shown = shown.join(self.verdicts[SHARES].dropna(axis=1, how="all"))
        return say(self._figure(), OPERATIONAL.show(shown, mark=shown["verdict"] == MATTERS))

    def findings(self) -> list[Finding]:
        return [*self._for_everybody(), *self._for_subgroups()]

    def _figure(self) -> Block | None:
        draw = partial(equity.figures.operational, self.errors.design, self.curves)
        caption = "The scores that these data give, minus those that were reported."
        alt = "Difference curves along the raw score scale, against the difference that matters."
        return figure("operational", draw, caption, alt) if len(self.curves) else None

    def _for_everybody(self) -> Iterator[Finding]:
        design, table = self.errors.design, self.verdicts
        total = table[(table["variable"] == TOTAL) & table["obstacle"].isna()]
        wrong, unsure, right = (
            total[total["verdict"] == verdict] for verdict in (MATTERS, INCONCLUSIVE, NEGLIGIBLE)
        )
        if len(wrong):
            text = " ".join(
                f"The reported scores{on(design, row.section)} are typically {row.resd:.2f} "
                f"{design.score_unit} off, and on average too "
                f"{'low' if row.mean_diff > 0 else 'high'}. {row.changed:.0%} of them would change."
                for row in wrong.itertuples()
            )
            step = "Find out how the reported scores were made, and whether to correct them."
            lead = "The scores that were reported are not those that these data give."
            yield Finding(Urgency.ACT, TOPIC, text, (self._figure(),), step, lead)
        if len(unsure):
            where = on(design, listed(unsure["section"]))
            text = f"These data can neither confirm nor fault the reported scores{where}."
            step = "To judge the reported scores, audit them on more test takers."
            yield Finding(Urgency.OPEN, TOPIC, text, (self._figure(),), step, text)
        if len(right):
            where = on(design, listed(right["section"]))
            text = f"For the total group, the scores that were reported{where} hold."
            yield Finding(Urgency.CLEAR, TOPIC, text, lead=text if right.equals(total) else None)

    def _for_subgroups(self) -> Iterator[Finding]:
        design, table = self.errors.design, self.verdicts
        matters, total = table["verdict"] == MATTERS, table["variable"] == TOTAL
        unsure = table[~total & (table["verdict"] == INCONCLUSIVE)]
        if groups := subgroups_of(table[matters & ~total]):
            text = f"The table that was used does not suit {naming(design, groups)}."
            finding = Finding(Urgency.ACT, TOPIC, text, (self._figure(),))
            step = "Review the reported scores of the groups that the table does not suit."
            lead = f"The table that was used does not suit {counted(len(groups), 'group')}."
            yield finding if (matters & total).any() else finding._replace(step=step, lead=lead)
        elif len(unsure) and not design.checks.failed():
            text = f"Whether they suit {naming(design, subgroups_of(unsure))} stays open."
            yield Finding(Urgency.BACKGROUND, TOPIC, text)


def audit(errors: Errors) -> Audit:
    """Whether the scores that the programme reported, its `operational` table, were right."""
    return Audit(errors, operational_verdicts(errors), operational_curves(errors))


def operational_curves(errors: Errors) -> pd.DataFrame:
    """At each raw score: the `operational` score, and a population's own conversion less it.

    The difference is taken from a smooth table that rounds to the operational one.
    """
    design, values = errors.design, {}
    for section, subgroup in errors.conversions.curves() if _audited(design) else []:
        given = design.sections[section].operational[0]
        se = np.linalg.norm(scale_factor(errors, section, subgroup), axis=1)
        values[section, *subgroup] = given, _difference(errors, section, subgroup), se
    return by_raw_score(design, KEYS, ["operational", "difference", "se"], values)


def operational_verdicts(errors: Errors) -> pd.DataFrame:
    """The rule of `verdicts`, for the total group and each subgroup against the operational table.

    `changed` is the share whose reported score would differ, and `decisions_changed` the share who
    would fall on the other side of any cut score.
    """
    design, rows = errors.design, []
    for score, subgroup in product(design.reported, design.populations) if _audited(design) else []:
        figures: list = [np.nan] * len(FIGURES + SHARES)
        if errors.conversions.covers(score, subgroup):
            own, d = (
                score_frequencies(design, score, subgroup),
                _difference(errors, score, subgroup),
            )
            factor = scale_factor(errors, score, subgroup)
            noise, resd = own.noise(factor, design.seed, errors.df(score, subgroup)), own.rms(d)
            figures = [resd, noise.lower(resd), noise.upper(resd), own.share @ d]
            figures += [np.linalg.norm(own.share @ factor), noise.exceeds(resd)]
            figures += _changes(errors, score, subgroup)
        why = obstacle(errors, score, subgroup)
        rows.append(
            (score, *subgroup, design.size(score, subgroup), design.dtm(score), *figures, why)
        )
    kinds = {"n": "int"} | dict.fromkeys(["dtm", *FIGURES, *SHARES], "float") | {"obstacle": "str"}
    table = pd.DataFrame(rows, columns=[*KEYS, *kinds]).astype(kinds)
    table["p_adjusted"] = holm(table["p"])

    def explained(score: str, subgroup: Subgroup, _: object) -> bool:
        ours = _difference(errors, score, subgroup), scale_factor(errors, score, subgroup)
        return subgroup != EVERYONE and rms_explained(errors, score, subgroup, ours)

    judge(errors, table, table["resd"], table["resd_high"], explained)
    return table


def _audited(design: Design) -> bool:
    return all(section.operational for section in design.sections.values())


def _difference(errors: Errors, score: str, subgroup: Subgroup) -> Array:
    design = errors.design
    return np.concatenate(
        [
            errors.conversions.within_limits(name, subgroup) - design.sections[name].operational[1]
            for name in design.reported[score]
        ]
    )


def _changes(errors: Errors, score: str, subgroup: Subgroup) -> list[float]:
    design = errors.design
    people = design.raw_scores(score, subgroup)[1]
    tables = (
        lambda name: design.sections[name].operational[0],
        partial(errors.conversions.within_limits, subgroup=subgroup),
    )
    both = np.array([reported_scores(design, score, subgroup, table) for table in tables])
    cuts = design.cut_scores.get(score, ())
    given, own = np.searchsorted(cuts, both + 1e-9)
    moved = np.average(given != own, weights=people.w) if cuts else np.nan
    return [np.average(~np.isclose(*both), weights=people.w), moved]
