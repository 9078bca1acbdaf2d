"""Does it hold up: against the scores that were reported, by other methods, in other people?"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from scorelab import data, equity
from scorelab.equity import columns
from scorelab.equity.analysis import verdicts
from scorelab.equity.analysis.conversions import by_raw_score, convert
from scorelab.equity.analysis.differences import CHANGED, changes
from scorelab.equity.analysis.indices import Comparison, compare, score_frequencies
from scorelab.equity.analysis.score_table import PASS_RATE, RAW_CUT, derived, typical
from scorelab.equity.analysis.standard_errors import Errors, sampling_errors, scale_factor
from scorelab.equity.analysis.verdicts import DISAGREE, INCONCLUSIVE, MATTERS, NEGLIGIBLE, Verdicts
from scorelab.equity.design.planning import plan
from scorelab.equity.design.structure import EVERYONE, KEYS, Design, Subgroup
from scorelab.equity.settings import CHOICES, Method
from scorelab.equity.thresholds import CLEARLY_BETTER
from scorelab.equity.wording import on, tell
from scorelab.prose import counted
from scorelab.psychometrics.sampling import ALPHA, critical_t
from scorelab.reporting import Block, Column, Finding, Result, Table, Urgency, figure, say, skipped
from scorelab.responses import TOTAL

SHARES = ["changed", "decisions_changed"]
OPERATIONAL = Table(
    "operational",
    "Each population's own conversion against the one that the programme reported.",
    *(*columns.KEY, columns.N, columns.DTM, columns.RESD, *columns.BOUNDS),
    Column("mean_diff", "The mean of its own conversion minus the reported", "Mean difference"),
    *(columns.MEAN_DIFF_SE, columns.P, CHANGED),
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
REPLICATION = Table(
    "replication",
    "The second sample's results, and one reading of both samples.",
    *(*columns.KEY, columns.N, columns.RESD, columns.MEAN_DIFF, columns.MEAN_DIFF_SE),
    *(columns.REAL, columns.VERDICT, columns.OBSTACLE),
    Column("agrees", "Whether the two samples' mean differences agree within noise"),
    Column("reading", f"The verdict of both samples together, or: {DISAGREE}"),
)
METHOD = Column("method", "The one key that differs from the study's own method", key=True)
JUDGED = columns.P_ADJUSTED, columns.VERDICT, columns.OBSTACLE
METHODS = Table(
    "methods",
    "Every verdict under each other method.",
    *(METHOD, *columns.KEY, columns.RESD, columns.MEAN_DIFF, *JUDGED),
)
METHODS_CUTS = Table(
    "methods_cuts",
    "Every verdict at a pass mark under each other method.",
    *(METHOD, *columns.KEY, *JUDGED, columns.CUT_SCORE, columns.DIFFERENCE),
)
METHODS_TABLE = Table(
    "methods_score_table",
    "The score table under each other method, with each section's pass marks.",
    *(METHOD, columns.SECTION, columns.CUT_SCORE),
    Column("difference", "Its mean score less the study's own"),
    Column("se", "Its whole standard error, at a typical score", "Error"),
    *(RAW_CUT, PASS_RATE),
)
CHOSEN = "as chosen"


class Audit(Result):
    """The `verdicts` of `operational_verdicts`."""

    errors: Errors
    verdicts: pd.DataFrame

    def tables(self) -> dict[Table, pd.DataFrame]:
        curves = operational_curves(self.errors)
        return {OPERATIONAL: self.verdicts, CURVES: curves} if len(self.verdicts) else {}

    def view(self) -> Block:
        if self.verdicts.empty:
            return skipped("This study gives no reported conversion to audit (`operational`).")
        shown = [*KEYS, "resd", "resd_low", "resd_high", "mean_diff", *SHARES, "verdict"]
        rows = self.verdicts[shown].dropna(axis=1, how="all")
        return say(self._figure(), verdicts.marked(OPERATIONAL, rows))

    def findings(self) -> list[Finding]:
        total = self.verdicts["variable"] == TOTAL
        everybody, groups = self.verdicts[total].query("obstacle.isna()"), self.verdicts[~total]
        if everybody.empty:
            return []
        statements = {
            "The table that was used does not suit {names}.": groups["verdict"] == MATTERS,
            "Whether they suit {names} stays open.": groups["verdict"] == INCONCLUSIVE,
        }
        overall = " ".join(map(self._for_everybody, everybody.itertuples()))
        text = f"{overall} {tell(self.errors.design, groups, statements)}".strip()
        finding = partial(Finding, topic="Reported scores", text=text)
        if MATTERS in set(self.verdicts["verdict"]):
            whom = "everybody" if MATTERS in set(everybody["verdict"]) else "some groups"
            step = "Find out how the reported scores were made, and whether to correct them."
            lead = f"For {whom}, the scores that were reported are not those that these data give."
            return [finding(Urgency.ACT, evidence=(self._figure(),), step=step, lead=lead)]
        if INCONCLUSIVE in set(everybody["verdict"]):
            step = "To judge the reported scores, audit them on more test takers."
            lead = "The scores that were reported could not be confirmed."
            return [finding(Urgency.OPEN, evidence=(self._figure(),), step=step, lead=lead)]
        return [finding(Urgency.CLEAR, lead="For the total group, the reported scores hold.")]

    def _for_everybody(self, row: Any) -> str:
        design = self.errors.design
        outcome = {
            NEGLIGIBLE: "hold",
            INCONCLUSIVE: "can be neither confirmed nor faulted",
            MATTERS: f"are typically {row.resd:.2f} {design.score_unit} off, and on average too "
            f"{'low' if row.mean_diff > 0 else 'high'}; {row.changed:.0%} of them would change",
        }
        return f"Overall, the reported scores{on(design, row.section)} {outcome[row.verdict]}."

    def _figure(self) -> Block | None:
        design, curves = self.errors.design, operational_curves(self.errors)
        draw = partial(equity.figures.by_raw_score, design, curves, "difference", "Difference")
        caption = "The scores that these data give, minus those that were reported."
        alt = "Difference curves along the raw score scale, against the difference that matters."
        return figure("operational", draw, caption, alt) if len(curves) else None


def audit(errors: Errors) -> Audit:
    """Whether the scores that the programme reported, its `operational` table, were right."""
    return Audit(errors, operational_verdicts(errors))


def operational_curves(errors: Errors) -> pd.DataFrame:
    """At each raw score: the `operational` score, and a population's own conversion less it.

    The difference is taken from a smooth table that rounds to the operational one.
    """
    design, values = errors.design, {}
    for section, subgroup in errors.conversions.curves() if _audited(design) else []:
        found, given = _against(errors, section, subgroup), design.sections[section]
        se = np.linalg.norm(found.factor, axis=1)
        values[section, *subgroup] = given.operational[0], found.curve, se
    return by_raw_score(design, KEYS, ["operational", "difference", "se"], values)


def operational_verdicts(errors: Errors) -> pd.DataFrame:
    """The rule of `verdicts`, for the total group and each subgroup against the operational table.

    `changed` is the share whose reported score would differ, and `decisions_changed` the share who
    would fall on the other side of any cut score.
    """
    design = errors.design
    places = [*product(design.reported if _audited(design) else (), design.populations, [np.nan])]
    table = verdicts.judge(errors, places, _against).assign(
        changed=np.nan, decisions_changed=np.nan
    )
    given = {name: section.operational for name, section in design.sections.items()}
    for row in table["comparison"].dropna().index:
        score, subgroup, _ = places[row]
        own = partial(errors.conversions.within_limits, subgroup=subgroup)
        moved = partial(changes, design, score, subgroup, [lambda name: given[name][0], own])
        cuts = design.cut_scores.get(score, ())
        (_, _, scores, *_), (_, _, results, *_) = moved(), moved(*cuts)
        table.loc[row, SHARES] = scores, results if cuts else np.nan
    return table[OPERATIONAL.names]


def _audited(design: Design) -> bool:
    return all(section.operational for section in design.sections.values())


def _against(errors: Errors, score: str, subgroup: Subgroup, cut: float = np.nan) -> Comparison:
    """A population's own conversion less the operational one."""
    sections = errors.design.sections
    curves = [
        errors.conversions.within_limits(name, subgroup) - sections[name].operational[1]
        for name in errors.design.reported[score]
    ]
    found, factor = compare(errors, score, subgroup, cut), scale_factor(errors, score, subgroup)
    return replace(found, curve=np.concatenate(curves), factor=factor)


class OtherMethods(Result):
    """By method: the `table` of `other_methods` with its rows at pass marks, and the `scores`
    that each method's score table gives. Both are empty unless asked for."""

    errors: Errors
    table: pd.DataFrame
    scores: pd.DataFrame

    def tables(self) -> dict[Table, pd.DataFrame]:
        at_cut = self.table["cut_score"].notna()
        found = {METHODS: self.table[~at_cut], METHODS_CUTS: self.table[at_cut]}
        found[METHODS_TABLE] = self.scores
        return {declared: rows[declared.names] for declared, rows in found.items() if len(rows)}

    def view(self) -> Block:
        if self.scores.empty:
            return skipped("This step takes `compare_methods: true`.")
        caption = (
            "The score table by each method: its mean difference from the study's own, and its "
            f"typical standard error, in {self.errors.design.score_unit}."
        )
        return METHODS_TABLE.show(self.scores.dropna(axis=1, how="all"), caption)

    def findings(self) -> list[Finding]:
        if self.scores.empty:
            return []
        design, scores, rows = self.errors.design, self.scores, self.table
        text = (
            f"The study was made by {counted(scores['method'].nunique(), 'method')}. They move a "
            f"mean score by up to {scores['difference'].abs().max():.2f} {design.score_unit}."
        )
        seen = rows.groupby([*KEYS, "cut_score"], dropna=False)["verdict"].transform("nunique")
        grave = (seen > 1) & (rows["verdict"] == MATTERS)
        statements = {
            "For {names}, a gap matters under only some of them.": grave,
            "For {names}, a gap is negligible under only some of them.": seen > 1,
        }
        if rows["obstacle"].isna().any():
            text += f" {tell(design, rows, statements) or 'Every verdict is the same under all.'}"
        finding = Finding(Urgency.BACKGROUND, "Other methods", text, (self.shown,))
        step = "Where a verdict depends on the method, go by the one that sets the reported scores."
        lead = "Some verdicts depend on the method."
        caution = finding._replace(urgency=Urgency.CAUTION, step=step, lead=lead)
        return [caution if grave.any() else finding]


def try_methods(errors: Errors) -> OtherMethods:
    """With `compare_methods`, equate and judge again, changing one choice at a time."""
    design, judged, scores = errors.design, {}, []
    if errors.settings.compare_methods and errors.conversions.equivalents:
        for name, method in {CHOSEN: design.method, **dict(_alternatives(design))}.items():
            other = errors if name == CHOSEN else _under(design, method)
            scores += [(name, *row) for row in _beside(other, errors)]
            if design.subgroups:
                judged[name] = _verdicts(other)
    table = _stacked(judged) if judged else METHODS_CUTS.empty()
    return OtherMethods(errors, table, pd.DataFrame(scores, columns=METHODS_TABLE.names))


def other_methods(
    design: Design, own: pd.DataFrame, cuts: pd.DataFrame | None = None
) -> pd.DataFrame:
    """The verdicts `own`, then those of each method that differs from the study's in one key.

    With the study's own `cuts`, each method also has a row for each `cut_score`.
    """
    others = {name: _verdicts(_under(design, method)) for name, method in _alternatives(design)}
    table = _stacked({CHOSEN: pd.concat([own, cuts])} | others)
    overall = table.loc[table["cut_score"].isna(), METHODS.names].reset_index(drop=True)
    return overall if cuts is None else table


def better_method(errors: Errors, section: str, few: bool) -> str | None:
    """The keys of a method that suits these data better, if there is one.

    With `few` people, it is one that estimates less, unless its whole error is clearly the larger:
    errors from so few cannot rank the methods. Otherwise it is one that assumes less, and whose
    whole error is clearly the smaller.
    """
    design = replace(errors.design, subgroups=())
    usual, own = Method(design=design.method.design), design.method_of(section)
    lean = replace(usual, model="rasch"), replace(usual, equating="circle_arc")
    if few and own in lean:
        return None
    bar = typical(errors).at[section, "se"] * CLEARLY_BETTER ** (-1 if few else 1)
    for method in lean if few else (usual, usual.without_model):
        if _possible(design, method) and replace(design, method=method).method_of(section) != own:
            other = _under(design, method)
            rises = (np.diff(other.conversions.scale(section, EVERYONE)) > -1e-6).all()
            if rises and typical(other).at[section, "se"] < bar:
                model = f"`model: {method.model}`" if method.uses_items else "no `model`"
                return f"`equating: {method.equating}` and {model}"
    return None


def _alternatives(design: Design) -> Iterator[tuple[str, Method]]:
    """Each method that differs from the study's in one key, and that these data allow."""
    for key in "model", "linking", "equating":
        for value in CHOICES[key]:
            method = replace(design.method, **{key: value})
            if key == "equating" and not method.uses_items:
                method = Method(equating=value, design=method.design)
            if _possible(design, method):
                yield f"{key}: {value}", method


def _possible(design: Design, method: Method) -> bool:
    if method == design.method or method.problems():
        return False
    if design.banked:
        return method.uses_items and method.model == design.method.model
    if method.uses_items:
        suited = [name for name, section in design.sections.items() if not section.few_tasks]
        return bool(suited) and all(map(design.fits_items, suited))
    samples = (s for section in design.sections.values() for s in section.samples.values())
    return all(sample.scores.dtype.kind != "f" for sample in samples)  # whole totals


def _under(design: Design, method: Method) -> Errors:
    return sampling_errors(convert(replace(design, method=method)))


def _verdicts(errors: Errors) -> pd.DataFrame:
    return pd.concat([verdicts.verdicts(errors), verdicts.cut_verdicts(errors)])


def _stacked(tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
    names = [*METHODS.names, "cut_score", "difference"]
    return pd.concat(tables, names=["method"]).reset_index().reindex(columns=names)


def _beside(errors: Errors, own: Errors) -> Iterator[tuple]:
    """Another method's score table beside the study's own, as rows of METHODS_TABLE."""
    for name, rows in derived(errors).groupby("section", sort=False):
        share = score_frequencies(own.design, name, EVERYONE).share
        difference = share @ (rows["scale"] - own.conversions.within_limits(name, EVERYONE))
        for cut in own.design.cut_scores.get(name) or [np.nan]:
            passes = rows["passes"] >= cut
            at_cut = (rows["raw"][passes].min(), share @ passes) if passes.any() else (np.nan,) * 2
            yield name, cut, difference, typical(errors).at[name, "se"], *at_cut


class SecondSample(Result):
    """The `table` of the sample that `replication` names, for the subgroups of the `first`."""

    first: Verdicts
    table: pd.DataFrame

    def readings(self) -> pd.DataFrame:
        """The first sample's verdicts, with the `reading` of both and `resd_second`."""
        both = self.first.table.merge(self.table, "left", KEYS, suffixes=("", "_second"))
        return verdicts.compared(both.assign(reading=both["reading"].fillna(both["verdict"])))

    def tables(self) -> dict[Table, pd.DataFrame]:
        return {REPLICATION: self.table} if self.settings.replication else {}

    def view(self) -> Block:
        if not self.settings.replication:
            return skipped("This study names no second sample (`replication`).")
        shown = [*KEYS, "n", "resd", "mean_diff", "verdict", "agrees", "reading"]
        return verdicts.marked(REPLICATION, self.table[shown])

    def findings(self) -> list[Finding]:
        if not self.settings.replication:
            return []
        agrees, text = self.readings()["agrees"].dropna(), "None of its groups could be compared."
        if len(agrees):
            people = self.table.groupby(["section", "variable"])["n"].sum().max()
            text = (
                f"The study was repeated on {people:,} other people. The two samples agree within "
                f"chance in {agrees.sum()} of {counted(len(agrees), 'comparison')}. A gap is taken "
                "to matter if it does in either sample, unless the first shows none, or one finds "
                "it negligible or reversed. Then the samples disagree."
            )
        return [Finding(Urgency.ASSUMED, "Second sample", text)]


def replicate(first: Verdicts) -> SecondSample:
    """Run the study that `replication` describes, if any, and read both samples together."""
    if (other := first.settings.replicated()) is None:
        return SecondSample(first, REPLICATION.empty())
    responses = data.read_responses(other)
    data.refuse_same_people(first.errors.design.responses.source, responses)
    design = plan(responses, other, other.read_scale())
    second = verdicts.verdicts(sampling_errors(convert(design)))
    return SecondSample(first, read_together(first.table, second))


def read_together(first: pd.DataFrame, second: pd.DataFrame) -> pd.DataFrame:
    """The `second` table of verdicts, for the subgroups of the `first`, with one `reading`.

    A difference matters if it does in either sample, unless the other finds it negligible or
    clearly opposite. If only the second says so, the first must show it too, by its unadjusted p;
    or two samples would double the false alarms. A negligible difference stays so unless the
    second sample flags it. Where a sample has an obstacle, the first sample's verdict stands.
    """
    one, two = first.merge(second[KEYS]), first[KEYS].merge(second)
    noise = np.hypot(one["mean_diff_se"], two["mean_diff_se"])
    apart = (one["mean_diff"] - two["mean_diff"]).abs() > critical_t(ALPHA / 2, np.inf) * noise
    opposite = apart & (one["mean_diff"] * two["mean_diff"] < 0)
    matters = (one["verdict"] == MATTERS) | (two["verdict"] == MATTERS)
    cleared = (one["verdict"] == NEGLIGIBLE) | (two["verdict"] == NEGLIGIBLE)
    stays_clear = (one["verdict"] == NEGLIGIBLE) & ~verdicts.unresolved(two)
    reading = np.select(
        [matters & (cleared | opposite | (one["p"] >= ALPHA)), matters, stays_clear],
        [DISAGREE, MATTERS, NEGLIGIBLE],
        INCONCLUSIVE,
    )
    judged = one["obstacle"].isna() & two["obstacle"].isna()
    two["reading"] = one["verdict"].mask(judged, reading)
    two["agrees"] = (~apart).astype("boolean").where(noise.notna())
    return two[REPLICATION.names]
