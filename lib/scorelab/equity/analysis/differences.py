"""How each subgroup's conversion differs from everybody's, and whose scores that would change."""

from collections.abc import Callable, Iterable, Sequence
from enum import StrEnum
from functools import partial
from itertools import product

import numpy as np
import pandas as pd

from scorelab import equity
from scorelab.equity import columns
from scorelab.equity.analysis.conversions import Conversions, by_raw_score
from scorelab.equity.analysis.fair_test import by_ability_alone
from scorelab.equity.analysis.indices import band_multiplier, score_frequencies, shares
from scorelab.equity.analysis.score_table import reported_scores
from scorelab.equity.analysis.standard_errors import Errors, scale_factor
from scorelab.equity.design.scales import reportable
from scorelab.equity.design.structure import EVERYONE, KEYS, Design, Subgroup
from scorelab.equity.thresholds import FEWEST_BEYOND_CUT, SMALLEST_FOR_VERDICT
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
    *(*columns.KEY, columns.RAW, columns.SCALE, columns.DIFFERENCE, columns.SE),
    Column("band_*", "The simultaneous 95% band; empty for the few lowest and highest scorers"),
    Column("scale_se", "The sampling error of the converted score"),
)
RMSD = Table(
    "rmsd",
    "RMSD at each raw score, beside the total group's converted score.",
    *(columns.SECTION, columns.VARIABLE, columns.RAW, columns.SCALE),
    Column("rmsd", "The root mean square of the difference, over the variable's subgroups"),
)
RUN = (
    *columns.KEY,
    Column("raw_*", "The first and the last raw score of the run"),
    Column("scale_*", "The total group's converted scores there"),
    Column("largest", "The largest difference in the run"),
    Column("n", "The subgroup's people who score there"),
    Column("share", "Their weighted share of the subgroup", percent=True),
)
RANGES = Table("ranges", "Runs of scores at which a difference reaches the DTM.", *RUN)
BAND_RANGES = Table("band_ranges", "Runs of scores where the whole band is past the DTM.", *RUN)
NOT_FAIR = "Where anchors mislead that conversion, go by the group's paragraph in the report."
CHANGED = Column("changed", "The share who would change either way", percent=True)
SCORES = Table(
    "scores",
    "Reported scores under the total group's conversion.",
    Column("sample", "analysis, or all: with those dropped for missing background", key=True),
    *(columns.FORM, columns.SECTION, columns.N),
    Column("mean", "Their mean", digits=1),
    Column("sd", "Their standard deviation", digits=1),
)
SCORE_CHANGES = Table(
    "score_changes",
    f"The share of each subgroup whose reported score its own conversion would change. {NOT_FAIR}",
    *(*columns.KEY, columns.N),
    Column("higher", "The share whose rounded score would be higher", percent=True),
    Column("lower", "The share whose rounded score would be lower", percent=True),
    CHANGED,
)
DECISIONS = Table(
    "decision_changes",
    f"The share of each subgroup whose pass or fail its own conversion would change. {NOT_FAIR}",
    *(*columns.KEY, columns.N, columns.CUT_SCORE),
    Column("fail_to_pass", "The share who would then reach the pass mark", percent=True),
    Column("pass_to_fail", "The share who would then miss it", percent=True),
    CHANGED,
)
Conversion = Callable[[str], Array]  # from a section's name to its unrounded scale scores


class Differences(Result):
    """The `curves` of `bands`, and the runs of scores that are `past` the DTM by `band_ranges`."""

    errors: Errors
    curves: pd.DataFrame
    past: pd.DataFrame

    def tables(self) -> dict[Table, pd.DataFrame]:
        conversions = self.errors.conversions
        made = {SCORES: score_summary, SCORE_CHANGES: score_changes, DECISIONS: decision_changes}
        some = {table: rows for table, f in made.items() if len(rows := f(conversions))}
        paper = {RANGES: ranges(conversions), RMSD: rmsd(conversions)}
        return {CONVERSIONS: self.curves, BAND_RANGES: self.past} | paper | some

    def view(self) -> Block:
        design, curves, tables = self.errors.design, self.curves, self.tables()
        figures = [
            figure(
                f"differences_{name}",
                partial(equity.figures.differences, design, name, curves),
                f"Each subgroup's conversion minus the total group's{on(design, name)}.",
                "Difference curves with 95% bands along the score scale, up to four in a panel.",
                paper=f"Figures 1 and 2 of {columns.PAPER}",
            )
            for name in curves.loc[curves["variable"] != TOTAL, "section"].unique()
        ]
        if not figures:
            return skipped(NO_SUBGROUPS)
        scores = columns.beside(self, tables[SCORES].set_index(["section", "form", "sample"]), 1)
        scale = " The published scale runs from 5 to 495." if "Published" in scores else ""
        return say(
            *figures,
            BAND_RANGES.show(self.past),
            SCORES.show(scores, SCORES.about + scale, paper=f"Table 1 of {columns.PAPER}"),
            SCORE_CHANGES.show(tables[SCORE_CHANGES].sort_values("changed")[::-1], most=10),
        )


def compare_groups(errors: Errors) -> Differences:
    """Each subgroup's conversion minus the total group's, with bands.

    >>> from scorelab import equity
    >>> equity.compare_groups(equity.example_errors()).past["group"].tolist()[0]
    'focal'
    """
    return Differences(errors, bands(errors), band_ranges(errors))


def rmsd(conversions: Conversions) -> pd.DataFrame:
    """RMSD at each raw score, beside the total group's scale score there.

    >>> from scorelab import equity
    >>> list(equity.rmsd(equity.example_errors().conversions))
    ['section', 'variable', 'raw', 'scale', 'rmsd']
    """
    design, values = conversions.design, {}
    for section, variable in product(design.sections, design.variables):
        if share := shares(conversions, section, variable):
            squares = sum(w * conversions.difference(section, g) ** 2 for g, w in share.items())
            values[section, variable] = conversions.scale(section, EVERYONE), np.sqrt(squares)
    return by_raw_score(design, ["section", "variable"], ["scale", "rmsd"], values)


def ranges(conversions: Conversions) -> pd.DataFrame:
    """Every run of raw scores where a difference reaches the DTM, and who scores there.

    >>> from scorelab import equity
    >>> equity.ranges(equity.example_errors().conversions)["group"].tolist()
    ['focal', 'other']
    """
    dtm = conversions.design.dtm
    marked = [
        (section, subgroup, np.abs(conversions.difference(section, subgroup)) >= dtm(section))
        for section, subgroup in conversions.curves()
    ]
    return _runs(conversions, marked)


def _runs(conversions: Conversions, marked: Iterable[tuple[str, Subgroup, Array]]) -> pd.DataFrame:
    """A row for each run of marked raw scores, over which a subgroup's difference has one sign."""
    design, rows = conversions.design, []
    for section, subgroup, where in marked:
        d, scale = conversions.difference(section, subgroup), conversions.scale(section, EVERYONE)
        weight = conversions.frequencies(section, subgroup)
        people = np.bincount(design.raw_scores(section, subgroup)[0][0], minlength=len(d))
        side = np.sign(d) * where
        for run in np.split(np.arange(len(d)), np.flatnonzero(np.diff(side)) + 1):
            if side[run[0]]:
                ends, largest = run[[0, -1]], d[run][np.abs(d[run]).argmax()]
                who = people[run].sum(), weight[run].sum() / weight.sum()
                raw = ends * design.points[section]
                rows.append((section, *subgroup, *raw, *scale[ends], largest, *who))
    span = ["raw_from", "raw_to", "scale_from", "scale_to"]
    return pd.DataFrame(rows, columns=[*KEYS, *span, "largest", "n", "share"])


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
    return _runs(conversions, marked)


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


class Obstacle(StrEnum):
    """Why a subgroup can have no verdict. A failed check stands here under its own name."""

    NOT_EQUATED = "could not be equated on its own"
    FEW_CLUSTERS = "too few clusters"
    FEW_PEOPLE = f"fewer than {SMALLEST_FOR_VERDICT} test takers on a form"
    FEW_IN_EFFECT = f"fewer than {SMALLEST_FOR_VERDICT} test takers on a form, in effect"
    FEW_AT_CUT = f"fewer than {FEWEST_BEYOND_CUT} on one side of the cut"
    NOT_CONVERGED = "a calibration or link did not converge"
    BY_ABILITY = "ability alone gives this difference"


@remembered
def obstacle(errors: Errors, score: str, subgroup: Subgroup) -> str | None:
    """Why no verdict can rest on this subgroup's figures, if there is a reason."""
    conversions, design = errors.conversions, errors.design
    form_links, forms = conversions.links.form_links, [design.new_form, *design.reference_forms]
    if failed := design.checks.failed(design.reported[score], forms, subgroup):
        return failed.reason
    if not conversions.covers(score, subgroup):
        return Obstacle.NOT_EQUATED.value
    cells = [cell for name in design.reported[score] for cell in conversions.cells(name, subgroup)]
    took = (design.sections[c.section].samples[c.form] for c in cells if c.form in design.people)
    samples = [design.raw_scores(score, subgroup)[1], *(s.sampling_of(subgroup) for s in took)]
    if any(people.too_few_clusters for people in samples):
        return Obstacle.FEW_CLUSTERS.value
    if min(people.effective_n for people in samples) < SMALLEST_FOR_VERDICT - 1e-6:
        few = min(people.n for people in samples) < SMALLEST_FOR_VERDICT
        return Obstacle.FEW_PEOPLE.value if few else Obstacle.FEW_IN_EFFECT.value
    cells += [cell._replace(subgroup=EVERYONE) for cell in cells]
    if not all(form_links[cell].converged for cell in cells if cell in form_links):
        return Obstacle.NOT_CONVERGED.value
    return None


def changes(
    design: Design, score: str, subgroup: Subgroup, both: Sequence[Conversion], *cuts: float
) -> Array:
    """The shares who go up, down and either way, and the means under `both` conversions.

    What moves is the reported score or, given any `cuts`, how many of them a person reaches.
    """
    raw, people = design.raw_scores(score, subgroup)
    reported = np.zeros((2, people.n))
    for name, points in zip(design.reported[score], raw, strict=True):
        section = design.sections[name]
        reported += [reportable(each(name), section.step, section.origin)[points] for each in both]
    got, due = np.searchsorted(cuts, reported + 1e-9) if cuts else reported.round(9)
    return np.array([due > got, due < got, due != got, got, due]) @ people.w / people.n


def score_changes(conversions: Conversions) -> pd.DataFrame:
    """The share of each subgroup whose rounded reported score would go up, down, or either.

    >>> from scorelab import equity
    >>> changes = equity.score_changes(equity.example_errors().conversions)
    >>> changes.set_index("group")[["higher", "lower"]].idxmax(axis=1).to_dict()
    {'focal': 'higher', 'other': 'lower'}
    """
    rows = by_own_table(conversions).query("cut_score.isna()").reset_index(drop=True)
    rows = rows.rename(columns={"fail_to_pass": "higher", "pass_to_fail": "lower"})
    return rows[SCORE_CHANGES.names]


def decision_changes(conversions: Conversions) -> pd.DataFrame:
    """The share of each subgroup that would cross a cut score; reaching the cut is a pass.

    >>> from scorelab import equity
    >>> equity.decision_changes(equity.example_errors().conversions)["cut_score"].tolist()
    [12.0, 12.0]
    """
    return by_own_table(conversions).dropna(subset="cut_score", ignore_index=True)[DECISIONS.names]


@remembered
def by_own_table(conversions: Conversions) -> pd.DataFrame:
    """The `changes` by each subgroup's own conversion: to its scores, then at each cut score."""
    design, rows = conversions.design, []
    for score, subgroup in product(design.reported, design.subgroups):
        if conversions.covers(score, subgroup):
            both = [partial(conversions.within_limits, subgroup=by) for by in (EVERYONE, subgroup)]
            moved = partial(changes, design, score, subgroup, both)
            keys = score, *subgroup, design.size(score, subgroup)
            rows.append((*keys, np.nan, *moved()))
            rows += [(*keys, cut, *moved(cut)) for cut in design.cut_scores.get(score, ())]
    shares = ["cut_score", "fail_to_pass", "pass_to_fail", "changed", "pass_rate", "pass_rate_own"]
    return pd.DataFrame(rows, columns=[*KEYS, "n", *shares]).astype(dict.fromkeys(shares, float))


def score_summary(conversions: Conversions) -> pd.DataFrame:
    """Reported scores of the analysis sample, and of everybody if some lack background answers."""
    design, rows = conversions.design, []
    left_out = design.responses.left_out
    for name, form in product(design.equated, design.forms):
        sample = design.sections[name].samples[form]
        samples = {"analysis": (sample.raw, sample.sampling.w)}
        # Those totals are raw scores only if every item is scored, and they carry no weights. A
        # few people's could be worked out from the two means, so they are left out.
        dropped = left_out[form][name].dropna() if form in left_out else pd.Series()
        plain = sample.scored.all() and design.sampling.weights is None
        if len(dropped) >= design.min_group_size and plain:
            everybody = np.append(sample.raw, dropped.astype(int))
            samples["all"] = everybody, np.ones(len(everybody))
        for who, (points, w) in samples.items():
            scores = reported_scores(conversions, name, form)[points]
            mean = np.average(scores, weights=w)
            rows.append((who, form, name, len(w), mean, np.sqrt(np.cov(scores, aweights=w))))
    return pd.DataFrame(rows, columns=SCORES.names)
