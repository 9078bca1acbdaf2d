"""Reliabilities and correlations of plain sums, and Haberman's test of whether they add value."""

from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from scorelab.prose import listed
from scorelab.reporting import Block, Column, Table, say, span, table
from scorelab.subscores import tables
from scorelab.subscores.sample.data_sets import DataSet
from scorelab.subscores.steps import Step, step
from scorelab.subscores.structure.clusters import Clusters
from scorelab.subscores.structure.folds import Folds
from scorelab.subscores.tables import CLUSTER, SPLITS, SUBSCORE, TYPE, paper, published, stack
from scorelab.subscores.value import prmse

CORRELATIONS = Table(
    "subscore_correlations",
    "Correlations of the subscores.",
    *(tables.DATA_SET, tables.SOURCE, SUBSCORE, tables.OTHER_SUBSCORE),
    Column("raw", "Of the sums"),
    Column("corrected", "For attenuation: an estimate of the true subscores' correlation"),
)
ADDED_VALUE = tables.twins(
    "added_value",
    "Haberman's test on plain sums",
    *(SUBSCORE, tables.ITEMS, tables.ITEMS_TAKEN),
    Column("reliability", "Cronbach's α, or as given in `section_scores`"),
    Column("omega", "McDonald's ω", "ω"),
    Column("reliability_total", "The total's α, stratified by these subscores"),
    Column("prmse_subscore", "The share of its true variance that it predicts", "From itself"),
    Column("prmse_total", "The share that the total predicts", "From the total"),
    Column("gain", "The first less the second"),
    Column("*_low", "The low end of a 95% interval, under both α and ω"),
    Column("*_high", "Its high end"),
    Column("adds_value", "Whether the gain is positive. A passage can pass, so this is no advice"),
    Column("more_items", "How many more items would make it so; blank if 500 would not"),
    Column("prmse_augmented", "The share that subscore and total predict together", "From both"),
    Column("weight_subscore", "The subscore's weight in that augmented score"),
    Column("weight_total", "The total's weight in it"),
    Column("intercept", "Its constant"),
)
INTERVAL = {"gain_low": "95% from", "gain_high": "to"}


@dataclass(frozen=True, repr=False, eq=False)
class Reliabilities(Step):
    """The `moments` of each split's subscores, by source. They give α, ω and the correlations."""

    data: DataSet
    moments: dict[str, prmse.ScoreMoments]

    @cached_property
    def value(self) -> dict[str, pd.DataFrame]:
        return {source: prmse.added_value(each) for source, each in self.moments.items()}

    def tables(self) -> dict[Table, pd.DataFrame]:
        return {CORRELATIONS: stack({source: pairs(m) for source, m in self.moments.items()})}

    def view(self) -> Block:
        shown = [self._split(source) for source in self.moments if source != TYPE]
        return say(*shown, published(self, 7), published(self, 9))

    def _split(self, source: str) -> Block:
        value, moments, parts = self.value[source], self.moments[source], SPLITS[source]
        alpha, omega = value["reliability"], value["omega"]
        if alpha.isna().all():
            why = "each is one item, one passage, or items that disagree"
            return say(f"None of the {parts} has a reliability: {why}.")
        both = f"an α of {span(alpha)} and an ω of {span(omega)}"
        if len(value) == 1:
            return say(f"The test as a whole has {both}.")
        between = pairs(moments)
        text = f"The {parts} have {both}. They correlate {span(between['raw'])}"
        if between["corrected"].notna().any():
            text += f"; corrected for attenuation, {span(between['corrected'])}"
        matrix = tables.square(prmse.subscore_correlations(moments))
        matrix = matrix.assign(α=alpha.to_numpy(), ω=omega.to_numpy())
        caption = f"The {parts}: raw correlations above the diagonal, and corrected ones below it."
        return say(f"{text}.", table(matrix, caption, paper=paper("Tables 7 and 9")))


@dataclass(frozen=True, repr=False, eq=False)
class AddedValue(Step):
    """Haberman's test of each split, `by_source`, as `added_value` tabulates it."""

    data: DataSet
    by_source: dict[str, pd.DataFrame]

    def tables(self) -> dict[Table, pd.DataFrame]:
        return tables.in_twins(ADDED_VALUE, self.by_source)

    def view(self) -> Block:
        shown = [self._split(s, value) for s, value in self.by_source.items() if len(value) > 1]
        if not shown:
            return say("There is no subscore to compare with the total.")
        shorter = len(self.data.whole.items) > len(self.data.items) and (
            "These sums hold only the pool's items, so they are shorter than the subscores of a "
            "whole form. The verdicts rest on whole forms, and can be more favourable."
        )
        return say(shorter, *shown)

    def _split(self, source: str, value: pd.DataFrame) -> Block:
        adding = value.loc[value["adds_value"], "cluster"]
        which = "all" if len(adding) == len(value) else listed(adding, None) or "none"
        text = f"Of the {len(value)} {SPLITS[source]}, these beat the total as plain sums: {which}."
        return say(self.data.judged(text), haberman_table(source, value))


def haberman_table(source: str, value: pd.DataFrame) -> Block:
    caption = (
        f"The {SPLITS[source]}: the share of a person's true subscore that is predicted from the "
        "subscore itself, from the total and from both. The gain is the first less the second."
    )
    columns = ["prmse_subscore", "prmse_total", "prmse_augmented", "gain", *INTERVAL]
    return ADDED_VALUE[source != CLUSTER].show(value, caption, columns=columns, headings=INTERVAL)


def pairs(moments: prmse.ScoreMoments) -> pd.DataFrame:
    """The raw and the corrected correlation of every two subscores."""
    matrix = prmse.subscore_correlations(moments)
    return tables.by_pair(["cluster", "other_cluster"], raw=matrix, corrected=matrix.T)


@step
def reliabilities(folds: Folds, clusters: Clusters, seed: int = 0) -> Reliabilities:
    """α, ω and the correlations of the clusters' sums, and of the sections' and item types'."""
    data, splits = folds.data, clusters.splits
    moments = {s: prmse.score_moments(data, folds, split, seed) for s, split in splits.items()}
    return Reliabilities(data, moments)


@step
def haberman(reliable: Reliabilities) -> AddedValue:
    """Does each subscore predict its own true score better than the total does?"""
    return AddedValue(reliable.data, reliable.value)
