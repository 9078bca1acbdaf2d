"""Conversions with their standard errors, and bands around the difference curves."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from scorelab import equity
from scorelab.equity.analysis.comparison import band_multiplier
from scorelab.equity.analysis.conversions import Conversions, by_raw_score
from scorelab.equity.analysis.fair_test import by_ability_alone
from scorelab.equity.analysis.indices import ranges, rmsd, runs, score_frequencies
from scorelab.equity.analysis.standard_errors import Errors, scale_factor
from scorelab.equity.analysis.verdicts import Obstacle, obstacle
from scorelab.equity.columns import DIFFERENCE, KEY, PAPER, RAW, SCALE, SE, SECTION, VARIABLE
from scorelab.equity.design.structure import EVERYONE, KEYS, Subgroup
from scorelab.equity.wording import NO_SUBGROUPS, on
from scorelab.memo import remembered
from scorelab.psychometrics.irt.curves import Array
from scorelab.reporting import Block, Column, Result, Table, figure, say, skipped
from scorelab.responses import TOTAL

# A band leaves out this many people at each end, within these shares. Where so few score, a
# standard error moves with the estimate, and the band would miss too often.
BEYOND_BAND, TAILS = 10, (0.005, 0.05)
CONVERSIONS = Table(
    "conversions",
    "Every conversion, and how it differs from the total group's.",
    *(*KEY, RAW, SCALE, DIFFERENCE, SE),
    Column("band_*", "The simultaneous 95% band; empty for the few lowest and highest scorers"),
    Column("scale_se", "The sampling error of the converted score"),
)
RMSD = Table(
    "rmsd",
    "RMSD at each raw score, beside the total group's converted score.",
    *(SECTION, VARIABLE, RAW, SCALE),
    Column("rmsd", "The root mean square of the difference, over the variable's subgroups"),
)
RUN = (
    *KEY,
    Column("raw_*", "The first and the last raw score of the run"),
    Column("scale_*", "The total group's converted scores there"),
    Column("largest", "The largest difference in the run"),
    Column("n", "The subgroup's people who score there"),
    Column("share", "Their weighted share of the subgroup", percent=True),
)
RANGES = Table("ranges", "Runs of scores at which a difference reaches the DTM.", *RUN)
BAND_RANGES = Table("band_ranges", "Runs of scores where the whole band is past the DTM.", *RUN)


@dataclass(frozen=True, repr=False, eq=False)
class Differences(Result):
    """The `curves` of `bands`, and the runs of scores that are `past` the DTM by `band_ranges`."""

    errors: Errors
    curves: pd.DataFrame
    past: pd.DataFrame

    def tables(self) -> dict[Table, pd.DataFrame]:
        conversions = self.errors.conversions
        paper = {RANGES: ranges(conversions), RMSD: rmsd(conversions)}
        return {CONVERSIONS: self.curves, BAND_RANGES: self.past} | paper

    def view(self) -> Block:
        design, curves = self.errors.design, self.curves
        figures = [
            figure(
                f"differences_{name}",
                partial(equity.figures.differences, design, name, curves),
                f"Each subgroup's conversion minus the total group's{on(design, name)}.",
                "Difference curves with 95% bands along the score scale, up to four in a panel.",
                paper=f"Figures 1 and 2 of {PAPER}",
            )
            for name in curves.loc[curves["variable"] != TOTAL, "section"].unique()
        ]
        return say(*figures, BAND_RANGES.show(self.past)) if figures else skipped(NO_SUBGROUPS)


def compare_groups(errors: Errors) -> Differences:
    """Each subgroup's conversion minus the total group's, with bands.

    >>> from scorelab import equity
    >>> equity.compare_groups(equity.example_errors()).past["group"].tolist()[0]
    'focal'
    """
    return Differences(errors, bands(errors), band_ranges(errors))


def bands(errors: Errors) -> pd.DataFrame:
    """The conversion table, with each difference's standard error and simultaneous 95% band.

    `scale_se` is the standard error of the conversion itself.
    """
    conversions, values = errors.conversions, {}
    for section, subgroup in conversions.curves():
        scale, d = conversions.scale(section, subgroup), conversions.difference(section, subgroup)
        se, margin = _band(errors, section, subgroup)
        scale_se = np.linalg.norm(scale_factor(errors, section, subgroup), axis=1)
        values[section, *subgroup] = scale, d, se, d - margin, d + margin, scale_se
    columns = ["scale", "difference", "se", "band_low", "band_high", "scale_se"]
    return by_raw_score(conversions.design, KEYS, columns, values)


def band_ranges(errors: Errors) -> pd.DataFrame:
    """The runs of raw scores where the whole band lies past the DTM, and who scores there.

    Subgroups that can have no verdict are left out, and so are the scores at which the band,
    less what ability alone would give, is not past half of the DTM.
    """
    conversions, marked = errors.conversions, []
    design = conversions.design
    for section, subgroup in conversions.curves():
        if subgroup == EVERYONE or obstacle(errors, section, subgroup):
            continue
        d, margin = conversions.difference(section, subgroup), _band(errors, section, subgroup)[1]
        past = np.abs(d) - margin >= design.dtm(section)
        if past.any() and design.fits_items(section):
            left = np.sign(d) * (d - by_ability_alone(conversions, section, subgroup))
            past &= left - margin >= design.dtm(section) / 2
        marked.append((section, subgroup, past))
    return runs(conversions, marked)


@remembered
def _band(errors: Errors, section: str, subgroup: Subgroup) -> tuple[Array, Array]:
    """A difference curve's standard errors, and the half-width of its band."""
    design = errors.design
    share = score_frequencies(design, section, subgroup).share
    tail = np.clip(BEYOND_BAND / design.raw_scores(section, subgroup)[1].effective_n, *TAILS)
    inside = (share.cumsum() > tail) & (share[::-1].cumsum()[::-1] > tail)
    inside &= np.arange(len(share)) >= _clear_of_guessing(errors.conversions, section, subgroup)
    if subgroup == EVERYONE:
        return 0 * share, np.where(inside, 0.0, np.nan)
    factor = errors.factor(section, subgroup)
    se = np.linalg.norm(factor, axis=1)
    if design.clustered and obstacle(errors, section, subgroup) == Obstacle.FEW_CLUSTERS:
        return se, se * np.nan
    multiplier = band_multiplier(factor[inside], design.settings.seed, errors.df(section, subgroup))
    return se, np.where(inside, multiplier * se, np.nan)


def _clear_of_guessing(conversions: Conversions, section: str, subgroup: Subgroup) -> float:
    """The raw score one SD above what blind guessing earns, if that is where true scores end.

    The conversion has a corner there, whose place is estimated, so its errors are not normal.
    """
    design = conversions.design
    if design.method_of(section).equating != "true_score":
        return 0.0
    curves = conversions.links.form_links[conversions.cells(section, subgroup)[0]].new.curves
    c = curves.guess * design.sections[section].samples[design.new_form].scored
    return c @ curves.highest + np.sqrt(c * (1 - c) @ curves.highest**2)
