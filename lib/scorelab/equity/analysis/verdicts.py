"""Does a subgroup's difference matter, is it negligible, or can the data not tell?"""

from collections.abc import Callable
from enum import StrEnum
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from scorelab.equity.analysis.consequences import pass_rates
from scorelab.equity.analysis.explanation import cut_explained, rms_explained
from scorelab.equity.analysis.indices import at_cut, curve, indices, score_frequencies, shares
from scorelab.equity.analysis.noise import Noise
from scorelab.equity.analysis.standard_errors import Errors, root
from scorelab.equity.design.structure import EVERYONE, KEYS, SIZE_TYPES, Subgroup, sample_size
from scorelab.equity.thresholds import FEWEST_BEYOND_CUT, POWER, SMALLEST_FOR_VERDICT
from scorelab.memo import remembered
from scorelab.psychometrics.inference import ALPHA, critical_t, holm, two_sided
from scorelab.psychometrics.irt.curves import Array

MATTERS, NEGLIGIBLE, INCONCLUSIVE = "matters", "negligible", "inconclusive"
RESD_COLUMNS = ["resd_low", "resd_high", "resd_noise", "mean_diff_se", "p"]
REMSD_COLUMNS = ["remsd_low", "remsd_high", "remsd_noise"]


class Obstacle(StrEnum):
    """Why a subgroup can have no verdict. A failed check stands here under its own name."""

    NOT_EQUATED = "could not be equated on its own"
    FEW_CLUSTERS = "too few clusters"
    FEW_PEOPLE = f"fewer than {SMALLEST_FOR_VERDICT} test takers on a form"
    FEW_IN_EFFECT = f"fewer than {SMALLEST_FOR_VERDICT} test takers on a form, in effect"
    FEW_AT_CUT = f"fewer than {FEWEST_BEYOND_CUT} on one side of the cut"
    NOT_CONVERGED = "a calibration or link did not converge"
    BY_ABILITY = "ability alone gives this difference"


TOO_FEW_PEOPLE = (Obstacle.FEW_PEOPLE, Obstacle.FEW_IN_EFFECT)


def verdicts(errors: Errors) -> pd.DataFrame:
    """The paper's indices, each with its bounds and its noise, and a verdict for every subgroup.

    A difference is `real` if p is under .05 after Holm's adjustment over the whole study, cut
    scores included. It matters if its RESD also reaches the DTM, unless it is `explained` by the
    subgroup's ability alone. It is negligible if RESD's upper 95% bound is under the DTM.

    >>> from scorelab import equity
    >>> equity.verdicts(equity.example_errors()).set_index("group")["verdict"].to_dict()
    {'focal': 'matters', 'other': 'matters'}
    """
    return _judged(errors)[0].copy()


def cut_verdicts(errors: Errors) -> pd.DataFrame:
    """The same rule for the difference at each cut score, with the pass rates that it changes.

    >>> from scorelab import equity
    >>> equity.cut_verdicts(equity.example_errors())["verdict"].tolist()
    ['matters', 'matters']
    """
    return _judged(errors)[1].copy()


def unresolved(table: pd.DataFrame) -> pd.Series:
    """Which of these differences are real, and not shown to be negligible."""
    return table["real"].astype(bool) & (table["verdict"] != NEGLIGIBLE)


def compared(table: pd.DataFrame) -> pd.DataFrame:
    """Without any variable that has one group, which is only compared with itself."""
    return table[table.groupby(["section", "variable"])["group"].transform("nunique") > 1]


@remembered
def _judged(errors: Errors) -> tuple[pd.DataFrame, pd.DataFrame]:
    (table, noises), cuts = _measure_indices(errors), _measure_cuts(errors)
    adjusted = holm(pd.concat([table["p"], cuts["p"]], ignore_index=True)).to_numpy()
    table["p_adjusted"], cuts["p_adjusted"] = np.split(adjusted, [len(table)])
    judge(
        errors,
        table,
        table["resd"],
        table["resd_high"],
        lambda s, g, _: rms_explained(errors, s, g),
    )
    judge(errors, cuts, cuts["difference"].abs(), cuts.pop("bound"), partial(cut_explained, errors))
    unsettled = table[(table["verdict"] == INCONCLUSIVE) & ~table["explained"]]
    table["n_needed"] = pd.Series(
        {
            row.Index: _people_needed(row.n, row.resd, row.dtm, noises[row.Index], len(noises))
            for row in unsettled.itertuples()
            if row.Index in noises and (pd.isna(row.obstacle) or row.obstacle in TOO_FEW_PEOPLE)
        },
        dtype="Int64",
    )
    return table, cuts


def judge(
    errors: Errors,
    table: pd.DataFrame,
    size: pd.Series,
    bound: pd.Series,
    by_ability: Callable[[str, Subgroup, Any], bool],
) -> None:
    """Add the verdicts to a table of differences of this `size` and upper `bound`.

    `by_ability` says of a score, subgroup and cut whether ability alone explains the difference.
    """
    trusted = table["obstacle"].isna()
    negligible = trusted & (bound < table["dtm"])
    real = trusted & (table["p_adjusted"] < ALPHA)
    explained = pd.Series(False, table.index)
    design = errors.design
    modelled = table["section"].isin(filter(design.fits_items, design.reported))
    for row in table[real & ~negligible & modelled].itertuples():
        subgroup = Subgroup(row.variable, row.group)
        explained[row.Index] = by_ability(row.section, subgroup, getattr(row, "cut_score", None))
    matters = real & ~explained & (size >= table["dtm"])
    table["obstacle"] = table.pop("obstacle").mask(explained, Obstacle.BY_ABILITY.value)
    table["verdict"] = np.select([matters, negligible], [MATTERS, NEGLIGIBLE], INCONCLUSIVE)
    table["real"], table["explained"] = real, explained


def _measure_indices(errors: Errors) -> tuple[pd.DataFrame, dict[int, Noise]]:
    design, table = errors.design, indices(errors.conversions)
    noises, by_variable, rows = {}, {}, {}
    for row in table[table["resd"].notna()].itertuples():
        subgroup = Subgroup(row.variable, row.group)
        own = score_frequencies(design, row.section, subgroup)
        factor, df = errors.factor(row.section, subgroup), errors.df(row.section, subgroup)
        noise = noises[row.Index] = own.noise(factor, design.seed, df)
        if (key := (row.section, row.variable)) not in by_variable:
            by_variable[key] = _bounds(_remsd_noise(errors, *key), row.remsd)
        mean_se, p = np.linalg.norm(own.share @ factor), noise.exceeds(row.resd)
        interval = row.mean_diff + np.array([-1, 1]) * critical_t(ALPHA / 2, df) * mean_se
        rows[row.Index] = (*_bounds(noise, row.resd), mean_se, p, *by_variable[key], *interval, df)
    columns = [*RESD_COLUMNS, *REMSD_COLUMNS, "mean_diff_low", "mean_diff_high", "df"]
    table = table.join(pd.DataFrame(list(rows.values()), list(rows), columns, dtype=float))
    table["df"] = table["df"].replace(np.inf, np.nan)
    pairs = [(row.section, Subgroup(row.variable, row.group)) for row in table.itertuples()]
    people = [design.raw_scores(*pair)[1] for pair in pairs]
    sizes = [sample_size(own) if own.n else (None, None) for own in people]
    table = table.join(pd.DataFrame(sizes, columns=list(SIZE_TYPES)).astype(SIZE_TYPES))
    table["obstacle"] = pd.Series([obstacle(errors, *pair) for pair in pairs], dtype="str")
    return table, noises


def _measure_cuts(errors: Errors) -> pd.DataFrame:
    conversions, rows = errors.conversions, []
    design = conversions.design
    scores = [score for score in design.cut_scores if score in design.compared]
    for score, subgroup in product(scores, design.subgroups):
        n = design.size(score, subgroup)
        for cut in design.cut_scores[score]:
            why, figures = obstacle(errors, score, subgroup), [np.nan] * 6
            if conversions.covers(score, subgroup):
                weights, beyond = at_cut(conversions, score, subgroup, cut)
                d = float(weights @ curve(conversions, score, subgroup))
                df = errors.df(score, subgroup)
                se = float(np.linalg.norm(weights @ errors.factor(score, subgroup)))
                margin, bound = critical_t(ALPHA / 2, df) * se, abs(d) + critical_t(ALPHA, df) * se
                figures = [d, se, d - margin, d + margin, two_sided(d, se, df), bound]
                if beyond < FEWEST_BEYOND_CUT:
                    why = why or Obstacle.FEW_AT_CUT.value
            rows.append((score, *subgroup, n, cut, design.dtm(score), *figures, why))
    numbers = ["cut_score", "dtm", "difference", "se", "low", "high", "p", "bound"]
    kinds = {"n": "int"} | dict.fromkeys(numbers, "float") | {"obstacle": "str"}
    table = pd.DataFrame(rows, columns=[*KEYS, *kinds]).astype(kinds)
    rates = [*KEYS, "cut_score", "pass_rate", "pass_rate_own"]
    if table["difference"].isna().all():
        return table.assign(pass_rate=np.nan, pass_rate_own=np.nan)
    return table.merge(pass_rates(conversions)[rates], how="left")


def _bounds(noise: Noise, index: float) -> tuple[float, float, float]:
    return noise.lower(index), noise.upper(index), noise.typical


def _remsd_noise(errors: Errors, score: str, variable: str) -> Noise:
    """The noise in all of a variable's curves together, through the ten shapes that carry it."""
    design = errors.design
    share = shares(errors.conversions, score, variable)
    total = score_frequencies(design, score, EVERYONE)
    summed = len(design.reported[score]) > 1
    metric = root(total.joint.toarray()).T if summed else total.joint.sqrt()
    scatter = np.hstack([np.sqrt(w) * (metric @ errors.factor(score, g)) for g, w in share.items()])
    shapes: Array = np.linalg.svd(scatter, full_matrices=False)[0][:, :10].T @ metric
    maps = {g: np.sqrt(w) * shapes @ errors.loading(score, g) for g, w in share.items()}
    blocks = [[maps[g] @ errors.between(g, h) @ maps[h].T for h in maps] for g in maps]
    return Noise.of(np.block(blocks), design.seed, max(errors.df(score, g) for g in share))


@remembered
def obstacle(errors: Errors, score: str, subgroup: Subgroup) -> str | None:
    """Why no verdict can rest on this subgroup's figures, if there is a reason."""
    conversions = errors.conversions
    design, form_links = conversions.design, conversions.links.form_links
    if failed := design.checks.failed(
        design.reported[score], [*design.forms, *design.banked], subgroup
    ):
        return failed.reason
    if not conversions.covers(score, subgroup):
        return Obstacle.NOT_EQUATED.value
    cells = [cell for name in design.reported[score] for cell in conversions.cells(name, subgroup)]
    samples = [design.raw_scores(score, subgroup)[1]]
    samples += [
        design.sections[s].samples[form].sampling_of(subgroup)
        for s, form, _ in cells
        if form in design.people
    ]
    if any(people.too_few_clusters for people in samples):
        return Obstacle.FEW_CLUSTERS.value
    if min(people.effective_n for people in samples) < SMALLEST_FOR_VERDICT - 1e-6:
        few = min(people.n for people in samples) < SMALLEST_FOR_VERDICT
        return Obstacle.FEW_PEOPLE.value if few else Obstacle.FEW_IN_EFFECT.value
    cells += [cell._replace(subgroup=EVERYONE) for cell in cells]
    if not all(form_links[cell].converged for cell in cells if cell in form_links):
        return Obstacle.NOT_CONVERGED.value
    return None


def _people_needed(n: int, resd: float, dtm: float, noise: Noise, tests: int) -> int | None:
    """About how many a form would give a verdict four times in five, if the whole study grew.

    An estimate that noise explains is taken to be zero, and any other at its unbiased size.
    None means over a hundred times as many, because that size is so near the DTM.
    """
    if noise.exceeds(resd) >= ALPHA:
        growth = (noise.upper(noise.quantile(POWER)) / dtm) ** 2
    else:
        true = np.sqrt(max(resd**2 - noise.typical**2, 1e-12))
        if true < dtm:
            affordable = (dtm - true) / (ndtri(POWER) - ndtri(ALPHA))
        else:
            detects = true / (ndtri(POWER) - ndtri(ALPHA / 2 / tests))
            affordable = min(detects, (true - dtm) / ndtri(POWER))
        if noise.spread > 10 * affordable:
            return None
        growth = (noise.spread / affordable) ** 2
    return int(float(f"{max(n * growth, n * 1.25, SMALLEST_FOR_VERDICT):.2g}"))
