"""The score table with its whole error, and what it means at each pass mark."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from scorelab.equity.analysis.conversions import Conversions, by_raw_score
from scorelab.equity.analysis.indices import at_cut
from scorelab.equity.analysis.standard_errors import Errors, scale_factor
from scorelab.equity.analysis.ways import PARTS, Ways
from scorelab.equity.columns import CUT_SCORE, RAW, SCALE, SECTION
from scorelab.equity.design.samples import units
from scorelab.equity.design.scales import reportable
from scorelab.equity.design.structure import EVERYONE, Design
from scorelab.memo import remembered
from scorelab.psychometrics.irt.curves import Array
from scorelab.psychometrics.reliability import consistency, sum_error_variance
from scorelab.reporting import Column, Table

SCORE_TABLE = Table(
    "score_table",
    "The score table: what to report for each raw score.",
    *(SECTION, RAW, SCALE),
    Column("reported", "The score to report"),
    Column("se", "The whole standard error of the conversion", "Error"),
    Column("passes", "The highest pass mark that it reaches", "Pass mark reached"),
    Column("se_people", "Its part from the sampling of test takers", "People"),
    Column("se_anchors", "Its part from the choice of anchors", "Anchors"),
    Column("se_method", "Its part from the method", "Method"),
    Column("se_scale", "Its part from the reference forms' scale tables", "Scale"),
)
RAW_CUT = Column("raw_cut", "The lowest raw score that passes; none for a composite", "Raw cut")
PASS_RATE = Column("pass_rate", "The share who pass on the new form", "Pass", 1, percent=True)
SIGN_OFF = Table(
    "sign_off",
    "Each pass mark: the raw score that it takes, and who passes.",
    *(SECTION, CUT_SCORE, RAW_CUT),
    Column("se", "The score table's whole standard error there", "Error"),
    Column("raw_cut_se", "The same in raw points of the new form", "In raw points"),
    PASS_RATE,
    Column("pass_rate_reference", "That on the reference forms", "Reference", 1, percent=True),
    Column("pass_rate_lower", "Were the cut a raw point lower", "Cut − 1", 1, percent=True),
    Column("pass_rate_higher", "Were it a point higher", "Cut + 1", 1, percent=True),
    Column("consistency", "The share with the same result twice", "Same result", 0, percent=True),
)


def score_table(errors: Errors) -> pd.DataFrame:
    """Each raw score's unrounded and reported score, and the highest cut score that it `passes`.

    Scores stay within the scale's limits, and never fall as the raw score rises. `se` is the whole
    standard error. Its square is the sum of those of four parts: `se_people`, `se_anchors`,
    `se_method` and `se_scale`. A section whose table is withheld has no rows.

    >>> from scorelab import equity
    >>> table = equity.score_table(equity.example_errors())
    >>> table.loc[13, ["raw", "reported", "passes"]].tolist()
    [13.0, 12.0, 12.0]
    """
    table = derived(errors)
    return table[table["section"].isin(delivered(errors.design))].reset_index(drop=True)


def delivered(design: Design) -> list[str]:
    """The reported scores that get a score table: those on which no failed check bears."""
    sound = {name for name in design.equated if not design.checks.failed(name, None, EVERYONE)}
    return [score for score, sections in design.reported.items() if sound.issuperset(sections)]


@remembered
def derived(errors: Errors) -> pd.DataFrame:
    """The score table of every section that has a conversion, withheld or not."""
    design, conversions, values = errors.design, errors.conversions, {}
    for name in design.equated:
        reported, cuts = reported_scores(conversions, name), design.cut_scores.get(name, ())
        passes = np.array([np.nan, *cuts])[np.searchsorted(cuts, reported + 1e-9)]
        parts = Ways(conversions, name, errors).parts()
        scale = conversions.within_limits(name, EVERYONE)
        values[name,] = scale, reported, np.linalg.norm(parts, axis=0), passes, *parts
    return by_raw_score(design, ["section"], SCORE_TABLE.names[2:], values)


@remembered
def typical(errors: Errors) -> pd.DataFrame:
    """By section, the root mean square over the test takers of `se` and its parts."""
    columns, rows = ["se", *PARTS], {}
    for name, table in derived(errors).groupby("section", sort=False):
        rows[name] = np.sqrt(Ways(errors.conversions, name).share @ table[columns].to_numpy() ** 2)
    return pd.DataFrame(rows.values(), pd.Index(rows, name="section"), columns)


def sign_off(errors: Errors) -> pd.DataFrame:
    """At each pass mark: the raw cut and its error, pass rates, and classification consistency.

    On a composite, a raw point either way is one on every section. `consistency` is the share who
    would get the same result on a parallel form; it takes item scores of two or more tasks.

    >>> from scorelab import equity
    >>> row = equity.sign_off(equity.example_errors()).iloc[0]
    >>> row[["raw_cut", "pass_rate", "consistency"]].astype(float).round(1).tolist()
    [13.0, 0.4, 0.8]
    """
    design = errors.design
    scores = [score for score in design.cut_scores if score in delivered(design)]
    rows = [row for score in scores for row in _marks(errors, score)]
    numbers = dict.fromkeys(SIGN_OFF.names[1:], float)
    return pd.DataFrame(rows, columns=SIGN_OFF.names).astype(numbers)


def _marks(errors: Errors, score: str) -> Iterator[tuple]:
    design, conversions, names = errors.design, errors.conversions, errors.design.reported[score]
    table = derived(errors).set_index("section").loc[list(names)]
    now, lower, higher = (_earned(conversions, score, design.new_form, k) for k in (0, 1, -1))
    before = [_earned(conversions, score, form) for form in design.forms[1:]]
    cohorts = now, np.hstack(before or [now * np.nan]), lower, higher  # a bank has no people
    for cut in design.cut_scores[score]:
        raw_cut = se = raw_se = np.nan
        if len(names) > 1:
            se = _composite_error(errors, score, table, cut)
        elif len(passing := np.flatnonzero(table["passes"] >= cut)):
            raw_cut, se = table.iloc[passing[0]][["raw", "se"]]
            raw_se = se / (np.gradient(table["scale"], table["raw"])[passing[0]] or np.nan)
        rates = (weights @ (scores >= cut - 1e-9) / weights.sum() for scores, weights in cohorts)
        yield score, cut, raw_cut, se, raw_se, *rates, _consistency(conversions, score, cut)


def reported_scores(conversions: Conversions, name: str, form: str | None = None) -> Array:
    """What is reported for each raw score, on the new form or on a reference `form`."""
    section, scale = conversions.design.sections[name], conversions.within_limits(name, EVERYONE)
    if form in conversions.design.reference_forms:
        scale = conversions.scales[name, form](np.arange(section.samples[form].top + 1.0))
    return reportable(scale, section.step, section.origin).round(9)


def _earned(conversions: Conversions, score: str, form: str, bonus: int = 0) -> Array:
    """The reported scores of a form's people, given so many more raw points; and their weights."""
    design = conversions.design
    raw, people = replace(design, new_form=form).raw_scores(score, EVERYONE)
    total = np.zeros(people.n)
    for name, points in zip(design.reported[score], raw, strict=True):
        steps = bonus * max(round(1 / design.points[name]), 1)
        total += reported_scores(conversions, name, form).take(points + steps, mode="clip")
    return np.array([total, people.w])


def _composite_error(errors: Errors, score: str, table: pd.DataFrame, cut: float) -> float:
    """The sections share their people. Their other errors are taken as independent."""
    weights = at_cut(errors.conversions, score, EVERYONE, cut)[0]
    people = np.linalg.norm(weights @ scale_factor(errors, score, EVERYONE))
    return float(np.sqrt(people**2 + weights @ (table[PARTS[1:]] ** 2).sum(axis=1)))


def _consistency(conversions: Conversions, score: str, cut: float) -> float:
    design, names = conversions.design, conversions.design.reported[score]
    if len(names) == 1:
        failing = (reported_scores(conversions, score) < cut - 1e-9).sum()
        counts = conversions.frequencies(score, EVERYONE)
        return consistency(counts, _error_variance(design, score), failing)
    error, sections = 0.0, [design.sections[name] for name in names]
    for name in names:
        rise = np.gradient(conversions.within_limits(name, EVERYONE))
        error += _error_variance(design, name) * Ways(conversions, name).share @ rise**2
    low, high = np.sum([section.limits for section in sections], axis=0)
    step = min(section.step for section in sections)
    scores, weights = _earned(conversions, score, design.new_form)
    places = np.rint((scores - low) / step).clip(0).astype(int)
    counts = np.bincount(places, weights, round((high - low) / step) + 1)
    return consistency(counts, error / step**2, (cut - low) / step)


@remembered
def _error_variance(design: Design, name: str) -> float:
    """Of the new form's raw score, with each passage or task as one part."""
    sample = design.sections[name].samples[design.new_form]
    part, names = pd.factorize(units(design.responses.items)[sample.items])
    counted = (part[:, None] == np.arange(len(names))) & sample.scored[:, None]
    return sum_error_variance(
        np.nan_to_num(sample.scores) @ counted.astype("f4"), sample.sampling.w
    )
