"""Does a subgroup's difference matter, is it negligible, or can the data not tell?"""

from collections.abc import Callable
from enum import StrEnum
from itertools import product

import numpy as np
import pandas as pd
from scipy.special import ndtri

from scorelab.equity.analysis.comparison import Comparison
from scorelab.equity.analysis.consequences import pass_rates
from scorelab.equity.analysis.indices import at_cut, indices, score_frequencies, shares
from scorelab.equity.analysis.noise import Noise
from scorelab.equity.analysis.standard_errors import Errors, root
from scorelab.equity.design.structure import EVERYONE, KEYS, SIZE_TYPES, Subgroup, sample_size
from scorelab.equity.thresholds import FEWEST_BEYOND_CUT, POWER, SMALLEST_FOR_VERDICT
from scorelab.memo import remembered
from scorelab.psychometrics.inference import ALPHA, holm
from scorelab.psychometrics.irt.curves import Array
from scorelab.responses import TOTAL

MATTERS, NEGLIGIBLE, INCONCLUSIVE = "matters", "negligible", "inconclusive"
VERDICT = ["p_adjusted", "obstacle", "verdict", "real", "explained"]
BOUNDS = ["resd_low", "resd_high", "resd_noise", "mean_diff_se", "p"]
REMSD_BOUNDS = ["remsd_low", "remsd_high", "remsd_noise"]
INTERVAL = ["mean_diff_low", "mean_diff_high", "df"]
AT_A_CUT = {"mean_diff": "difference", "mean_diff_se": "se"}
AT_A_CUT |= {"mean_diff_low": "low", "mean_diff_high": "high"}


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
    design, rows = errors.design, judged(errors)
    rows = rows[rows["cut_score"].isna()]
    table = indices(errors.conversions).join(rows[BOUNDS])
    remsd = table.dropna(subset="resd").groupby(KEYS[:2])["remsd"].first()
    bounds = {key: _remsd_noise(errors, *key).bounds("remsd", x) for key, x in remsd.items()}
    made = [bounds[r.section, r.variable] if pd.notna(r.resd) else {} for r in table.itertuples()]
    table[REMSD_BOUNDS] = pd.DataFrame(made, columns=REMSD_BOUNDS, dtype=float)
    people = (design.raw_scores(*key)[1] for key in product(design.compared, design.subgroups))
    sizes = [sample_size(own) if own.n else (None, None) for own in people]
    counts = pd.DataFrame(sizes, columns=list(SIZE_TYPES)).astype(SIZE_TYPES)
    table = pd.concat([table, rows[INTERVAL], counts, rows[VERDICT]], axis=1)
    settles = rows["obstacle"].isna() | rows["obstacle"].isin(TOO_FEW_PEOPLE)
    unsettled, tests = rows[settles & (rows["verdict"] == INCONCLUSIVE)], rows["p"].count()
    needed = {r.Index: _people_needed(r.n, r.comparison, tests) for r in unsettled.itertuples()}
    return table.assign(n_needed=pd.Series(needed, dtype="Int64"))


def cut_verdicts(errors: Errors) -> pd.DataFrame:
    """The same rule for the difference at each cut score, with the pass rates that it changes.

    >>> from scorelab import equity
    >>> equity.cut_verdicts(equity.example_errors())["verdict"].tolist()
    ['matters', 'matters']
    """
    table = judged(errors).dropna(subset="cut_score").rename(columns=AT_A_CUT)
    rates = pass_rates(errors.conversions).astype(table[KEYS].dtypes)
    first = [*KEYS, "n", "cut_score", "dtm", *AT_A_CUT.values(), "p"]
    return table.merge(rates, how="left")[[*first, "pass_rate", "pass_rate_own", *VERDICT]]


def unresolved(table: pd.DataFrame) -> pd.Series:
    """Which of these differences are real, and not shown to be negligible."""
    return table["real"].astype(bool) & (table["verdict"] != NEGLIGIBLE)


def compared(table: pd.DataFrame) -> pd.DataFrame:
    """Without any variable that has one group, which is only compared with itself."""
    return table[table.groupby(["section", "variable"])["group"].transform("nunique") > 1]


@remembered
def judged(errors: Errors) -> pd.DataFrame:
    """Every subgroup against the total: over each score's whole scale, then at each cut score."""
    design = errors.design
    whole = [(score, g, np.nan) for score, g in product(design.compared, design.subgroups)]
    cuts = [(score, g, cut) for score, g, _ in whole for cut in design.cut_scores.get(score, ())]
    return judge(errors, whole + cuts, Comparison.with_total)


def judge(
    errors: Errors, places: list[tuple[str, Subgroup, float]], compare: Callable[..., Comparison]
) -> pd.DataFrame:
    """The figures and the verdict of each score, subgroup and cut, as one family of tests."""
    design, rows = errors.design, []
    for score, subgroup, cut in places:
        row = {"section": score, **subgroup._asdict(), "cut_score": cut, "dtm": design.dtm(score)}
        row |= {"n": design.size(score, subgroup), "obstacle": obstacle(errors, score, subgroup)}
        if errors.conversions.covers(score, subgroup):
            row["comparison"] = comparison = compare(errors, score, subgroup, cut)
            row |= comparison.figures()
            if not np.isnan(cut) and not row["obstacle"]:
                few = at_cut(errors.conversions, score, subgroup, cut)[1] < FEWEST_BEYOND_CUT
                row["obstacle"] = Obstacle.FEW_AT_CUT.value if few else None
        rows.append(row)
    kinds = dict.fromkeys([*KEYS, "obstacle"], "str") | {"n": "int", "comparison": "object"}
    kinds |= dict.fromkeys(["cut_score", "dtm", "resd", "mean_diff", *BOUNDS, *INTERVAL], "float")
    table = pd.DataFrame(rows, columns=list(kinds)).astype(kinds)
    table["p_adjusted"], trusted = holm(table["p"]), table["obstacle"].isna()
    negligible = trusted & (table["resd_high"] < table["dtm"])
    table["real"] = trusted & (table["p_adjusted"] < ALPHA)
    modelled = table["section"].isin(filter(design.fits_items, design.reported))
    doubted = table[table["real"] & ~negligible & modelled & (table["variable"] != TOTAL)]
    explained = [row.Index for row in doubted.itertuples() if row.comparison.explained()]
    table["explained"] = table.index.isin(explained)
    table.loc[explained, "obstacle"] = Obstacle.BY_ABILITY.value
    matters = table["real"] & ~table["explained"] & (table["resd"] >= table["dtm"])
    table["verdict"] = np.select([matters, negligible], [MATTERS, NEGLIGIBLE], INCONCLUSIVE)
    return table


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


def _people_needed(n: int, comparison: Comparison, tests: int) -> int | None:
    """About how many a form would give a verdict four times in five, if the whole study grew.

    An estimate that noise explains is taken to be zero, and any other at its unbiased size.
    None means over a hundred times as many, because that size is so near the DTM.
    """
    resd, noise = comparison.size, comparison.noise
    dtm = comparison.errors.design.dtm(comparison.score)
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
