"""Where a flagged subgroup's difference comes from: a link, a sibling, some items, or ability."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from scorelab import equity
from scorelab.equity import columns
from scorelab.equity.analysis.calibration import Cell
from scorelab.equity.analysis.conversions import Conversions, convert, relinked
from scorelab.equity.analysis.fair_test import on_a_fair_test
from scorelab.equity.analysis.indices import Comparison, compare, score_frequencies, shares
from scorelab.equity.analysis.standard_errors import Errors, errors_of, factor_of, unit_totals
from scorelab.equity.analysis.verdicts import INCONCLUSIVE, NEGLIGIBLE, judged, unresolved
from scorelab.equity.design.structure import EVERYONE, KEYS, Design, Flag, Subgroup
from scorelab.equity.settings import Method
from scorelab.equity.wording import subgroups_of
from scorelab.memo import remembered
from scorelab.psychometrics.irt.curves import Array
from scorelab.psychometrics.sampling import ALPHA
from scorelab.reporting import Block, Column, Result, Table, say, skipped

MOST_DIAGNOSED = 12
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
ITEM_EFFECTS = Table(
    "diagnosis_items",
    "What each item adds to a flagged subgroup's mean difference.",
    *(*columns.KEY, Column("rank", "By its effect's size, less two standard errors"), columns.ITEM),
    Column("anchor", "Whether it links"),
    Column("dif_new", "The subgroup's advantage on it on the new form, in item points", "DIF, new"),
    Column("dif_reference", "The same on the reference forms", "DIF, reference"),
    Column("effect", "Its part of the mean difference, in score points", "Part of the mean"),
    Column("effect_se", "The standard error of that", "SE"),
    Column("share", "That part as a share of the mean difference", percent=True),
    Column("advantage", "The score points that it gives them on the new form, the link aside"),
)
UNDER_3PL = {"resd": "resd_3pl", "mean_diff": "mean_diff_3pl", "verdict": "verdict_3pl"}
ON_A_FAIR_TEST = (
    Column("resd_ability", "The RESD that ability gives on a fair test", "RESD from ability"),
    Column("mean_diff_ability", "The mean difference that it gives", "Mean from ability"),
    Column("*_3pl", "The result under the 3PL, if ability withholds a verdict of the subgroup"),
)
ABILITY = Table(
    "diagnosis_ability",
    "What each flagged subgroup's ability alone would give, under a fitted 3PL.",
    *(*columns.KEY, Column("ability", "The subgroup's mean, in SD"), columns.RESD, *ON_A_FAIR_TEST),
    Column("resd_remaining", "The RESD that ability leaves", "RESD remaining"),
    columns.EXPLAINED,
)
WITHHELD = Table(
    "diagnosis_method",
    "Each verdict withheld for ability. At a pass mark, RESD is the size of the difference there.",
    *(*columns.KEY, columns.CUT_SCORE, *ON_A_FAIR_TEST),
)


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
        first = {table: rows.groupby(KEYS).head(3) for table, rows in self.tables().items()}
        shown = (table for table in first if table is not SIBLINGS)
        return say(*(table.show(first[table].dropna(axis=1, how="all")) for table in shown))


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
    with_items = [] if errors.settings.score_columns else flags

    def table(declared: Table, these: list[Flag], rows: Callable[..., list[tuple]]) -> pd.DataFrame:
        flat = [(name, *group, *row) for name, group in these for row in rows(errors, name, group)]
        return pd.DataFrame(flat, columns=declared.names)

    links, siblings = table(BY_LINK, flags, _link_agreement), table(SIBLINGS, flags, _siblings)
    items = table(ITEM_EFFECTS, with_items, _item_effects)
    anchors = table(WITHOUT_ANCHOR, with_items, _without_each_anchor)
    return Diagnosis(errors, flags, links, siblings, items, anchors)


def _link_agreement(errors: Errors, section: str, subgroup: Subgroup) -> list[tuple]:
    """Each link's own difference, and a test that it equals the mean of the other links'."""
    found, cells = compare(errors, section, subgroup), errors.conversions.cells(section, subgroup)
    covariance, mean = errors.between(subgroup, subgroup), errors.loading(section, subgroup)
    rows = []
    for cell in cells:
        gap, loading = errors.conversions.gap(cell), errors.basis.mean([cell])
        own = replace(found, curve=gap, factor=factor_of(loading, covariance))
        apart = replace(own, curve=gap - found.curve, factor=factor_of(loading - mean, covariance))
        p = apart.p(apart.size) if len(cells) > 1 else np.nan
        rows.append((cell.form, own.size, own.mean, own.se, p))
    return rows


def _siblings(errors: Errors, section: str, subgroup: Subgroup) -> list[tuple]:
    """The gap to each sibling, and the group without which the rest agree well enough.

    Two groups are only known to differ from each other, so no source is named; nor is a sibling
    whose pull on the total leaves over half of the difference.
    """
    share, source = shares(errors.conversions, section, subgroup.variable), None
    if len(share) > 2:
        pairs = {pair: _between(errors, section, *pair) for pair in combinations(share, 2)}
        surprise = {k: (gap.size / (gap.noise.typical + 1e-6)) ** 2 for k, gap in pairs.items()}
        its = {g: np.mean([x for pair, x in surprise.items() if g in pair]) for g in share}
        odd = max(its, key=its.__getitem__)
        rest = np.mean([x for pair, x in surprise.items() if odd not in pair])  # 1 is usual
        total = score_frequencies(errors.design, section, EVERYONE)
        own, pull = (errors.conversions.difference(section, g) for g in (subgroup, odd))
        echoes = total.rms(own + share[odd] / (1 - share[odd]) * pull) < total.rms(own) / 2
        source = odd.group if rest < max(3, its[odd] / 4) and (odd == subgroup or echoes) else None
    gaps = {g.group: _between(errors, section, subgroup, g) for g in share if g != subgroup}
    return [(sibling, gap.size, gap.mean, gap.p(gap.size), source) for sibling, gap in gaps.items()]


@remembered
def _between(errors: Errors, section: str, *pair: Subgroup) -> Comparison:
    """One sibling's conversion less another's, over everybody's scores."""
    one, other = (errors.conversions.difference(section, g) for g in pair)
    loading = np.hstack([errors.loading(section, pair[0]), -errors.loading(section, pair[1])])
    factor = factor_of(loading, np.block([[errors.covariance(g, h) for h in pair] for g in pair]))
    total, df = score_frequencies(errors.design, section, EVERYONE), partial(errors.df, section)
    return Comparison(one - other, factor, total, min(map(df, pair)), errors.design.settings.seed)


def _item_effects(errors: Errors, section: str, subgroup: Subgroup) -> list[tuple]:
    """Every item's DIF on each form, ranked by what it does to the subgroup's conversion.

    A point of advantage on the new form lowers the conversion by a point, and one on a reference
    form raises it. Through an anchor the same point counts the other way, multiplied by how much
    faster the test's score rises than the anchor's. So DIF that is equal on both forms cancels.
    """
    conversions, design = errors.conversions, errors.design
    cells, part = conversions.cells(section, subgroup), design.sections[section]
    forms = [design.new_form, *(cell.form for cell in cells if cell.form not in design.banked)]
    found = (_standardised_dif(design, section, form, subgroup) for form in forms)
    difs, slopes, influences = (dict(zip(forms, x, strict=True)) for x in zip(*found, strict=True))
    dif, slope = pd.concat(difs, axis=1), pd.concat(slopes, axis=1)
    own = score_frequencies(design, section, subgroup).share
    in_score, in_link = (pd.DataFrame(0.0, dif.index, dif.columns) for _ in range(2))
    for cell in cells:
        scale_points = {design.new_form: own @ np.gradient(conversions.through(cell))}
        if cell.form in forms:
            rise = conversions.scales[cell[:2]].slope(conversions.equivalents[cell])
            scale_points[cell.form] = -own @ rise
        for form, worth in scale_points.items():
            scored = part.samples[form].items[part.samples[form].scored]
            in_score.loc[scored, form] += worth / len(cells)
            if len(linking := part.anchors[cell.form]):
                stretch = slope.loc[scored, form].sum() / slope.loc[linking, form].sum()
                in_link.loc[linking, form] += worth * stretch / len(cells)
    leverage = in_link - in_score
    mean_diff = own @ conversions.difference(section, subgroup)
    if not design.method.anchored:
        # Matching cannot see a gap that all of a form's items share, but equivalent groups can.
        even = slope * np.sign(leverage)
        dif += even * (mean_diff - (leverage * dif).sum().sum()) / (leverage * even).sum().sum()
    for form, rows in influences.items():
        rows *= leverage.loc[rows.columns, form].to_numpy(np.float32)
    table = pd.DataFrame(index=dif.index).assign(
        anchor=dif.index.isin([item for cell in cells for item in part.anchors[cell.form]]),
        dif_new=dif[design.new_form] * design.points[section],
        dif_reference=dif[forms[1:]].mean(axis=1).astype(float) * design.points[section],
        effect=(leverage * dif).sum(axis=1),
        effect_se=errors_of(design, influences).astype(float),
        share=lambda table: table["effect"] / mean_diff,
        advantage=(in_score * dif).sum(axis=1),
    )
    surely = table["effect"].abs() - 2 * table["effect_se"]
    ranked = table.loc[surely.sort_values(ascending=False, kind="stable").index]
    return [(rank, *row) for rank, row in enumerate(ranked.itertuples(), start=1)]


def _standardised_dif(
    design: Design, section: str, form: str, subgroup: Subgroup
) -> tuple[pd.Series, pd.Series, pd.DataFrame]:
    """The subgroup's mean on each item, less that of everybody with the same total.

    Returns that, how fast each item rises with the total, and each sampling unit's influence. A
    biased item lowers its victims' totals, and so makes every other item look easy for them. That
    common shift is taken out, by giving the median item no DIF.
    """
    sample = design.sections[section].samples[form]
    total, w = sample.total(sample.items), sample.sampling.w.astype(np.float32)
    inside = w * sample.members(subgroup)
    given = ~np.isnan(sample.scores)
    residual = np.nan_to_num(sample.scores.astype(np.float32), copy=False)

    def by_total(weights: Array, values: Array) -> Array:
        return csr_array((weights, (total, np.arange(len(total))))) @ values

    everybody, members = by_total(w, given).clip(1e-9), by_total(inside, given)
    means, takers = by_total(w, residual) / everybody, members.sum(axis=0).clip(1e-9)
    residual -= means[total]
    residual *= given
    dif = inside @ residual / takers
    np.subtract(residual, dif, out=residual, where=given & (inside > 0)[:, None])
    influence = (members / everybody / takers)[total]
    influence -= (inside > 0)[:, None] / takers
    influence *= residual
    influence *= -w[:, None]
    totals = unit_totals(design, Cell(section, form, EVERYONE), influence)

    spread = np.arange(len(means))[:, None] - np.average(total, weights=inside)
    centred = means - (members * means).sum(axis=0) / takers
    slope = (members * spread * centred).sum(axis=0) / (members * spread**2).sum(axis=0).clip(1e-9)
    slope = pd.Series(slope.clip(1e-6), sample.items, float)
    dif = dif - slope * np.median(dif / slope)
    return dif, slope, totals.set_axis(sample.items, axis=1)


def _without_each_anchor(errors: Errors, section: str, subgroup: Subgroup) -> list[tuple]:
    """The result when one anchor links in neither the subgroup nor the total, largest move first.

    The item stays in the raw score, so part of its effect remains, with the opposite sign.
    """
    found, cells = compare(errors, section, subgroup), errors.conversions.cells(section, subgroup)
    anchors, rows = errors.design.sections[section].anchors, []
    without, own = partial(_converted_without, errors.conversions), found.weights
    for item in dict.fromkeys(item for cell in cells for item in anchors[cell.form]):
        gaps = [without(c, item) - without(c._replace(subgroup=EVERYONE), item) for c in cells]
        left = np.mean(gaps, axis=0)
        rows.append((item, own.rms(left - found.curve), own.rms(left), own.share @ left))
    return sorted(rows, key=lambda row: -row[1])


@remembered
def _converted_without(conversions: Conversions, cell: Cell, item: str) -> Array:
    design, link = conversions.design, conversions.links.form_links.get(cell)
    used = link.anchors if link else design.sections[cell.section].anchors[cell.form]
    if item not in used:
        return conversions.through(cell)
    return relinked(conversions, cell, used.drop(item))


def ability_alone(errors: Errors, flags: list[Flag]) -> pd.DataFrame:
    """The difference that each flagged subgroup would show on a perfectly fair 3PL test.

    Where that explains one of a subgroup's differences, overall or at a cut score, the subgroup is
    equated again under the 3PL.

    >>> from scorelab import equity
    >>> flags = [("Test", equity.Subgroup("group", "focal"))]
    >>> equity.ability_alone(equity.example_errors(), flags)["explained"].tolist()
    [False]
    """
    rows = []
    for section, subgroup in flags:
        found = compare(errors, section, subgroup)
        if errors.design.fits_items(section):
            row = {"section": section, **subgroup._asdict(), "resd": found.size}
            rows.append(row | on_a_fair_test(errors, section, subgroup, found))
    table = pd.DataFrame(rows, columns=ABILITY.names).astype({"explained": bool})
    refit = _under_3pl(errors).query("cut_score.isna()").drop(columns="cut_score")
    return table.merge(refit, how="left")


def explained_differences(errors: Errors) -> pd.DataFrame:
    """Each verdict that ability alone withholds: what ability gives, and what the 3PL finds."""
    return judged(errors).query("explained")[WITHHELD.names].merge(_under_3pl(errors), how="left")


@remembered
def _under_3pl(errors: Errors) -> pd.DataFrame:
    """Every comparison again, for the subgroups that have a difference that ability explains."""
    design, rows = errors.design, judged(errors).query("explained")
    if again := tuple(subgroups_of(rows)):
        own = design.method if design.method.uses_items else Method(design=design.method.design)
        refit = convert(replace(design, subgroups=again, method=replace(own, model="3pl")))
        rows = judged(equity.sampling_errors(refit))
    return rows[[*KEYS, "cut_score", *UNDER_3PL]].rename(columns=UNDER_3PL)
