"""Where a flagged subgroup's difference comes from: which link, which sibling, which items."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd

from scorelab.equity.analysis.calibration import Cell
from scorelab.equity.analysis.conversions import Conversions, along, from_tables
from scorelab.equity.analysis.indices import score_frequencies, shares
from scorelab.equity.analysis.item_effects import COLUMNS as ITEM_COLUMNS
from scorelab.equity.analysis.item_effects import item_effects
from scorelab.equity.analysis.linking import through
from scorelab.equity.analysis.standard_errors import Errors, factor_of
from scorelab.equity.analysis.verdicts import NEGLIGIBLE
from scorelab.equity.design.structure import EVERYONE, KEYS, Design, Subgroup
from scorelab.psychometrics.inference import ALPHA
from scorelab.psychometrics.irt.curves import Array

MOST_DIAGNOSED = 12
Flag = tuple[str, Subgroup]  # a section, and a subgroup that differs on it


@dataclass(frozen=True)
class Diagnosis:
    """Four tables about the flagged subgroups. Nothing is dropped on their evidence."""

    flags: list[Flag]
    links: pd.DataFrame
    siblings: pd.DataFrame
    items: pd.DataFrame
    anchors: pd.DataFrame

    def __repr__(self) -> str:
        return f"Diagnosis of {len(self.flags)} flagged differences"


def unresolved(verdicts: pd.DataFrame, cuts: pd.DataFrame | None) -> pd.DataFrame:
    """Differences that are real and not shown to be negligible, each with its `size`."""
    tables = [verdicts.assign(size=verdicts["resd"])]
    if cuts is not None and len(cuts):
        tables.append(cuts.assign(size=cuts["difference"].abs()))
    return pd.concat([table[table["real"] & (table["verdict"] != NEGLIGIBLE)] for table in tables])


def flagged(design: Design, verdicts: pd.DataFrame, cuts: pd.DataFrame | None = None) -> list[Flag]:
    """The sections and subgroups of those differences, the largest first.

    They may be at one of the `cuts`. A composite's difference is put down to those of its sections
    that differ themselves.
    """
    rows = unresolved(verdicts, cuts)
    p = verdicts.set_index(KEYS)["p"]
    flags = []
    for row in rows.sort_values("size", ascending=False, kind="stable").itertuples():
        sections, subgroup = design.reported[row.section], Subgroup(row.variable, row.group)
        flags += [
            (section, subgroup)
            for section in sections
            if section == row.section or p[section, *subgroup] < ALPHA / len(sections)
        ]
    return list(dict.fromkeys(flags))[:MOST_DIAGNOSED]


def diagnose(errors: Errors, flags: list[Flag]) -> Diagnosis:
    """Look into each flagged difference. Files of scores alone have no items to look into."""
    conversions = errors.conversions
    with_items = flags if conversions.design.has_items else []
    left_out: dict[tuple[Cell, str], Array] = {}

    def table(rows: dict[Flag, list[tuple]], columns: list[str]) -> pd.DataFrame:
        flat = [(flag[0], *flag[1], *row) for flag, its_rows in rows.items() for row in its_rows]
        return pd.DataFrame(flat, columns=[*KEYS, *columns])

    return Diagnosis(
        flags,
        table(
            {flag: _link_agreement(errors, *flag) for flag in flags},
            ["reference_form", "resd", "mean_diff", "mean_diff_se", "p_links_agree"],
        ),
        table(
            {flag: _siblings(errors, *flag) for flag in flags},
            ["sibling", "rms_gap", "mean_gap", "p", "likely_source"],
        ),
        table(
            {flag: item_effects(conversions, *flag) for flag in with_items},
            ITEM_COLUMNS,
        ),
        table(
            {flag: _without_each_anchor(conversions, *flag, left_out) for flag in with_items},
            ["left_out", "moved", "resd", "mean_diff"],
        ),
    )


def _link_agreement(errors: Errors, section: str, subgroup: Subgroup) -> list[tuple]:
    """Each link's own difference, and a test that it equals the mean of the other links'."""
    conversions = errors.conversions
    own, cells = (
        score_frequencies(conversions.design, section, subgroup),
        conversions.cells(section, subgroup),
    )
    gaps = np.array([conversions.gap(cell) for cell in cells])
    covariance, mean = errors.between(subgroup, subgroup), errors.loading(section, subgroup)
    rows = []
    for cell, gap in zip(cells, gaps, strict=True):
        loading = errors.basis.mean(section, [cell.form])
        factor, apart = factor_of(loading, covariance), factor_of(loading - mean, covariance)
        noise = own.noise(apart, conversions.design.seed, errors.df(section, subgroup))
        p = noise.exceeds(own.rms(gap - gaps.mean(axis=0))) if len(cells) > 1 else np.nan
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


def _without_each_anchor(
    conversions: Conversions, section: str, subgroup: Subgroup, done: dict[tuple[Cell, str], Array]
) -> list[tuple]:
    """The result when one anchor links in neither the subgroup nor the total, largest move first.

    The item stays in the raw score, so part of its effect remains, with the opposite sign.
    """
    design, cells = conversions.design, conversions.cells(section, subgroup)
    anchors, own = design.sections[section].anchors, score_frequencies(design, section, subgroup)

    def converted(cell: Cell, item: str) -> Array:
        form_link = conversions.links.form_links.get(cell)
        used = form_link.anchors if form_link else anchors[cell.form]
        if item not in used:
            return conversions.through(cell)
        if (cell, item) not in done:
            rest = used.drop(item)
            done[cell, item] = (
                along(
                    design, cell, through(design, form_link.new, form_link.reference, rest)
                ).scores
                if form_link
                else from_tables(design, cell, rest)
            )
        return conversions.scales[cell[:2]](done[cell, item])

    found, rows = conversions.difference(section, subgroup), []
    for item in dict.fromkeys(item for cell in cells for item in anchors[cell.form]):
        gaps = [converted(c, item) - converted(c._replace(subgroup=EVERYONE), item) for c in cells]
        without = np.mean(gaps, axis=0)
        rows.append((item, own.rms(without - found), own.rms(without), own.share @ without))
    return sorted(rows, key=lambda row: -row[1])
