"""Where a flagged subgroup's difference comes from: which link, which sibling, which items."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import combinations

import numpy as np
import pandas as pd

from scorelab.equity import columns
from scorelab.equity.analysis.calibration import Cell
from scorelab.equity.analysis.causes import Cause, Kind, likely_cause
from scorelab.equity.analysis.conversions import Conversions, along, from_tables
from scorelab.equity.analysis.guessing import (
    ABILITY,
    WITHHELD,
    ability_alone,
    explained_differences,
)
from scorelab.equity.analysis.indices import score_frequencies, shares
from scorelab.equity.analysis.item_effects import ITEM_EFFECTS, item_effects
from scorelab.equity.analysis.linking import through
from scorelab.equity.analysis.marking import subgroup_marking
from scorelab.equity.analysis.standard_errors import Errors, factor_of
from scorelab.equity.analysis.verdicts import INCONCLUSIVE, NEGLIGIBLE, unresolved
from scorelab.equity.design.structure import EVERYONE, KEYS, Design, Flag, Subgroup
from scorelab.equity.wording import on
from scorelab.memo import remembered
from scorelab.psychometrics.inference import ALPHA
from scorelab.psychometrics.irt.curves import Array
from scorelab.reporting import Block, Column, Result, Table, say, skipped

MOST_DIAGNOSED = 12
ROWS_A_SUBGROUP = 3
BY_LINK = Table(
    "diagnosis_links",
    "Each flagged difference, through each link.",
    *(*columns.KEY, columns.REFERENCE_FORM, columns.RESD, columns.MEAN_DIFF, columns.MEAN_DIFF_SE),
    Column("p_links_agree", "The test that this link gives the mean of all", "p, links agree"),
)
SIBLINGS = Table(
    "diagnosis_siblings",
    "Each flagged subgroup against the other subgroups of its variable.",
    *(*columns.KEY, Column("sibling", "Another subgroup of the variable", "Other group")),
    Column("rms_gap", "The root mean square gap between their conversions", "RMS gap"),
    Column("mean_gap", "The mean gap"),
    columns.P,
    Column("likely_source", "The group without which the others agree, if there is one"),
)
WITHOUT_ANCHOR = Table(
    "diagnosis_anchors",
    "Each flagged difference with one anchor left out of the link, the largest move first.",
    *(*columns.KEY, Column("left_out", "The anchor")),
    Column("moved", "The root mean square move of the difference curve"),
    *(columns.RESD, columns.MEAN_DIFF),
)


@dataclass(frozen=True, repr=False, eq=False)
class Diagnosis(Result):
    """The tables `links`, `siblings`, `items` and `anchors`, about the subgroups in `flags`.

    Nothing is dropped on their evidence.
    """

    errors: Errors
    flags: list[Flag]
    links: pd.DataFrame
    siblings: pd.DataFrame
    items: pd.DataFrame
    anchors: pd.DataFrame

    def cause(self, section: str, subgroup: Subgroup) -> Cause:
        """What the tables point to."""
        if (section, subgroup) not in self.flags:
            return Cause(Kind.UNTRACED)
        raters, *its = (
            table[(table[KEYS] == [section, *subgroup]).all(axis=1)]
            for table in (
                subgroup_marking(self.errors.design),
                self.siblings,
                self.links,
                self.items,
            )
        )
        return Cause(Kind.RATERS) if raters["named"].any() else likely_cause(subgroup, *its)

    def tables(self) -> dict[Table, pd.DataFrame]:
        tables = {
            ITEM_EFFECTS: self.items,
            WITHOUT_ANCHOR: self.anchors,
            BY_LINK: self.links,
            SIBLINGS: self.siblings,
            ABILITY: ability_alone(self.errors, self.flags),
            WITHHELD: explained_differences(self.errors),
        }
        return {table: rows for table, rows in tables.items() if len(rows)}

    def view(self) -> Block:
        if not self.flags:
            return skipped("No subgroup is flagged, so there is nothing to trace.")
        design, tables = self.errors.design, self.tables()
        tables.pop(SIBLINGS, None)
        if len(design.reference_forms) == 1:
            del tables[BY_LINK]
        causes = [
            f"{subgroup}{on(design, section)}. {self.cause(section, subgroup).said(design)}"
            for section, subgroup in self.flags
        ]
        shown = (
            table.show(rows.groupby(KEYS).head(ROWS_A_SUBGROUP).dropna(axis=1, how="all"))
            for table, rows in tables.items()
        )
        return say(causes, *shown)


def flagged(design: Design, verdicts: pd.DataFrame, cuts: pd.DataFrame | None = None) -> list[Flag]:
    """The sections and subgroups whose differences are real and not negligible, the largest first.

    They may be so at one of the `cuts`, or by the `reading` of two samples. A composite's
    difference is put down to those of its sections that differ themselves.

    >>> from scorelab import equity
    >>> errors = equity.example_errors()
    >>> equity.flagged(errors.design, equity.verdicts(errors))[0]
    ('Test', Subgroup(variable='group', group='focal'))
    """
    p, flags = verdicts.set_index(KEYS)["p"], []
    for row in in_question(verdicts, cuts).itertuples():
        sections, subgroup = design.reported[row.section], Subgroup(row.variable, row.group)
        flags += [
            (section, subgroup)
            for section in sections
            if section == row.section or p[section, *subgroup] < ALPHA / len(sections)
        ]
    return list(dict.fromkeys(flags))[:MOST_DIAGNOSED]


def in_question(verdicts: pd.DataFrame, cuts: pd.DataFrame | None) -> pd.DataFrame:
    """The rows of both tables that are flagged, each with its `size` and `reading`, by size."""
    both = [verdicts.assign(size=verdicts["resd"], cut_score=np.nan)]
    if cuts is not None and len(cuts):
        both.append(cuts.assign(size=cuts["difference"].abs()))
    rows = pd.concat([t.assign(reading=t.get("reading", t["verdict"])) for t in both])
    rows = rows[is_flagged(rows)].reset_index(drop=True)
    return rows.sort_values("size", ascending=False, kind="stable")


def is_flagged(rows: pd.DataFrame) -> pd.Series:
    return unresolved(rows) | ~rows["reading"].isin([NEGLIGIBLE, INCONCLUSIVE])


def diagnose(errors: Errors, flags: list[Flag]) -> Diagnosis:
    """Look into each flagged difference. Files of scores alone have no items to look into.

    >>> from scorelab import equity
    >>> flags = [("Test", equity.Subgroup("group", "focal"))]
    >>> sorted(equity.diagnose(equity.example_errors(), flags).items["item"][:2])
    ['I001', 'I002']
    """
    conversions = errors.conversions
    with_items = flags if errors.design.has_items else []
    without_anchor = partial(_without_each_anchor, conversions)

    def table(declared: Table, these: list[Flag], rows: Callable[..., list[tuple]]) -> pd.DataFrame:
        flat = [(name, *group, *row) for name, group in these for row in rows(name, group)]
        return pd.DataFrame(flat, columns=declared.names)

    return Diagnosis(
        errors,
        flags,
        table(BY_LINK, flags, partial(_link_agreement, errors)),
        table(SIBLINGS, flags, partial(_siblings, errors)),
        table(ITEM_EFFECTS, with_items, partial(item_effects, conversions)),
        table(WITHOUT_ANCHOR, with_items, without_anchor),
    )


def _link_agreement(errors: Errors, section: str, subgroup: Subgroup) -> list[tuple]:
    """Each link's own difference, and a test that it equals the mean of the other links'."""
    conversions = errors.conversions
    found, cells = conversions.difference(section, subgroup), conversions.cells(section, subgroup)
    own = score_frequencies(conversions.design, section, subgroup)
    covariance, mean = errors.between(subgroup, subgroup), errors.loading(section, subgroup)
    rows = []
    for cell in cells:
        gap = conversions.gap(cell)
        loading = errors.basis.mean(section, [cell.form])
        factor, apart = factor_of(loading, covariance), factor_of(loading - mean, covariance)
        noise = own.noise(apart, conversions.design.seed, errors.df(section, subgroup))
        p = noise.exceeds(own.rms(gap - found)) if len(cells) > 1 else np.nan
        rows.append(
            (cell.form, own.rms(gap), own.share @ gap, np.linalg.norm(own.share @ factor), p)
        )
    return rows


def _siblings(errors: Errors, section: str, subgroup: Subgroup) -> list[tuple]:
    """The gap to each sibling, and the group without which the rest agree best.

    The total drops out of their gap. Two groups are only known to differ from each other, so no
    source is named; nor is a sibling whose pull on the total leaves over half of the difference.
    """
    conversions = errors.conversions
    design, total = conversions.design, score_frequencies(conversions.design, section, EVERYONE)
    share = shares(conversions, section, subgroup.variable)
    family = list(share)
    curves = {g: conversions.difference(section, g) for g in family}
    loadings = {g: errors.loading(section, g) for g in family}

    def gap_factor(g: Subgroup, h: Subgroup) -> Array:
        """Of the covariance of the gap between two siblings' conversions."""
        blocks = [[errors.covariance(one, other) for other in (g, h)] for one in (g, h)]
        return factor_of(np.hstack([loadings[g], -loadings[h]]), np.block(blocks))

    surprise = {
        (g, h): total.rms(curves[g] - curves[h]) ** 2
        / (total.share @ (gap_factor(g, h) ** 2).sum(axis=1) + 1e-12)
        for g, h in combinations(family, 2)
    }
    source = _stands_apart(family, surprise) if len(family) > 2 else None
    if source and source != subgroup:
        echo = -share[source] / (1 - share[source]) * curves[source]
        source = (
            source if total.rms(curves[subgroup] - echo) < total.rms(curves[subgroup]) / 2 else None
        )
    rows = []
    for sibling in family:
        if sibling != subgroup:
            gap = curves[subgroup] - curves[sibling]
            df = min(errors.df(section, g) for g in (subgroup, sibling))
            noise = total.noise(gap_factor(subgroup, sibling), design.seed, df)
            sizes = total.rms(gap), total.share @ gap, noise.exceeds(total.rms(gap))
            rows.append((sibling.group, *sizes, source and source.group))
    return rows


def _stands_apart(family: list[Subgroup], surprise: dict[tuple, float]) -> Subgroup | None:
    """The group with the most surprising gaps, if the others agree well enough without it.

    A pair's surprise is its squared gap over what noise would give, so 1 is usual.
    """
    totals = dict.fromkeys(family, 0.0)
    for pair, size in surprise.items():
        for member in pair:
            totals[member] += size
    odd = max(family, key=totals.__getitem__)
    remaining = np.mean([size for pair, size in surprise.items() if odd not in pair])
    return odd if remaining < max(3, totals[odd] / (len(family) - 1) / 4) else None


def _without_each_anchor(conversions: Conversions, section: str, subgroup: Subgroup) -> list[tuple]:
    """The result when one anchor links in neither the subgroup nor the total, largest move first.

    The item stays in the raw score, so part of its effect remains, with the opposite sign.
    """
    design, cells = conversions.design, conversions.cells(section, subgroup)
    anchors, own = design.sections[section].anchors, score_frequencies(design, section, subgroup)
    without = partial(_converted_without, conversions)
    found, rows = conversions.difference(section, subgroup), []
    for item in dict.fromkeys(item for cell in cells for item in anchors[cell.form]):
        gaps = [without(c, item) - without(c._replace(subgroup=EVERYONE), item) for c in cells]
        left = np.mean(gaps, axis=0)
        rows.append((item, own.rms(left - found), own.rms(left), own.share @ left))
    return sorted(rows, key=lambda row: -row[1])


@remembered
def _converted_without(conversions: Conversions, cell: Cell, item: str) -> Array:
    design, link = conversions.design, conversions.links.form_links.get(cell)
    used = link.anchors if link else design.sections[cell.section].anchors[cell.form]
    if item not in used:
        return conversions.through(cell)
    if not link:
        return conversions.scales[cell[:2]](from_tables(design, cell, used.drop(item)))
    relinked = through(design, link.new, link.reference, used.drop(item))
    return conversions.scales[cell[:2]](along(design, cell, relinked).scores)
