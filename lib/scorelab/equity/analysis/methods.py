"""The study by other methods: do its results hold, and would one suit the data better?"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from scorelab.equity import columns
from scorelab.equity.analysis import verdicts
from scorelab.equity.analysis.conversions import convert
from scorelab.equity.analysis.indices import score_frequencies
from scorelab.equity.analysis.score_table import PASS_RATE, RAW_CUT, derived, typical
from scorelab.equity.analysis.standard_errors import Errors, sampling_errors
from scorelab.equity.analysis.verdicts import MATTERS
from scorelab.equity.design.structure import EVERYONE, KEYS, Design
from scorelab.equity.settings import CHOICES, Method
from scorelab.equity.thresholds import CLEARLY_BETTER
from scorelab.equity.wording import tell
from scorelab.prose import counted
from scorelab.reporting import Block, Column, Finding, Result, Table, Urgency, skipped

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
