"""Does a subgroup's difference matter, is it negligible, or can the data not tell?"""

from collections.abc import Callable, Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from scorelab.equity import columns
from scorelab.equity.analysis.differences import Obstacle, by_own_table, obstacle
from scorelab.equity.analysis.fair_test import on_a_fair_test
from scorelab.equity.analysis.indices import at_cut, compare, indices, remsd_noise
from scorelab.equity.analysis.standard_errors import REPLICATES, Errors
from scorelab.equity.design.structure import EVERYONE, KEYS, SIZE_TYPES, Subgroup
from scorelab.equity.thresholds import FEWEST_BEYOND_CUT, NOTABLE_RATE, POWER, SMALLEST_FOR_VERDICT
from scorelab.equity.wording import NO_SUBGROUPS, on, tell
from scorelab.memo import remembered
from scorelab.psychometrics.sampling import ALPHA, holm
from scorelab.reporting import Block, Column, Finding, Result, Table, Urgency, say, skipped

MATTERS, NEGLIGIBLE, INCONCLUSIVE = "matters", "negligible", "inconclusive"
DISAGREE = "samples disagree"  # a reading of two samples, besides those three
VERDICT = ["p_adjusted", "obstacle", "verdict", "real", "explained"]
BOUNDS = ["resd_low", "resd_high", "resd_noise", "mean_diff_se", "p"]
REMSD_BOUNDS = ["remsd_low", "remsd_high", "remsd_noise"]
INTERVAL = ["mean_diff_low", "mean_diff_high", "df"]
JUDGED = {  # the columns of `judge`, which keep their types in a table without rows
    **dict.fromkeys([*KEYS, "obstacle", "verdict"], "str"),
    **dict.fromkeys(["cut_score", "dtm", "resd", "mean_diff", *BOUNDS, *INTERVAL], "float"),
    **dict.fromkeys(["p_adjusted", "resd_ability", "mean_diff_ability"], "float"),
    **{"n": "int", "real": "bool", "explained": "bool", "comparison": "object", **SIZE_TYPES},
}
AT_A_CUT = {"mean_diff": "difference", "mean_diff_se": "se"}
AT_A_CUT |= {"mean_diff_low": "low", "mean_diff_high": "high"}
OVERALL = ["resd", "resd_low", "resd_high", "over_dtm", "p_adjusted", "verdict", "obstacle"]
AT_PASS_MARKS = ["difference", "low", "high", "p_adjusted", "verdict", "pass_rate", "pass_rate_own"]
MOST_ROWS = 60
INDICES = Table(
    "indices",
    "The paper's indices, with their bounds and a verdict for every subgroup.",
    *(*columns.KEY, columns.N, *columns.SIZES),
    Column("remsd", "The root mean square of RMSD, which belongs to the variable", "REMSD"),
    *(columns.RESD, columns.MEAN_DIFF, columns.DTM),
    Column("over_dtm", "Whether RESD reaches the DTM, which is the paper's rule"),
    *(*columns.BOUNDS, columns.MEAN_DIFF_SE, columns.P),
    Column("*_noise", "The root mean square of an index if there were no true difference"),
    Column("remsd_*", "The one-sided 95% bounds of REMSD"),
    Column("mean_diff_*", "The 95% interval of the mean difference"),
    Column("df", "The degrees of freedom that few clusters, or the bootstrap, leave"),
    *columns.JUDGED,
    Column("n_needed", "About how many would settle it; empty if too near the DTM", "N to settle"),
)
DRAWS = Table(
    "replicates",
    "Draws of each mean difference's sampling error, for pooling administrations.",
    *columns.KEY,
    Column("r*", "One draw, which studies share as far as they share forms or clusters"),
)
CUT_VERDICTS = Table(
    "cut_verdicts",
    "Each subgroup's difference at each pass mark, and its verdict.",
    *(*columns.KEY, columns.N, columns.CUT_SCORE, columns.DTM, columns.DIFFERENCE),
    *(columns.SE, *columns.INTERVAL, columns.P),
    Column("pass_rate", "The share who pass by the total group's conversion", percent=True),
    Column("pass_rate_own", "The share by the subgroup's own", "By its own table", percent=True),
    *columns.JUDGED,
)


class Verdicts(Result):
    """The `table` of `verdicts` and the `cuts` of `cut_verdicts`, as a step of the study."""

    errors: Errors
    table: pd.DataFrame
    cuts: pd.DataFrame

    def tables(self) -> dict[Table, pd.DataFrame]:
        return {INDICES: self.table, CUT_VERDICTS: self.cuts, DRAWS: replicates(self.errors)}

    def view(self) -> Block:
        if (table := self.table).empty:
            return skipped(NO_SUBGROUPS)
        paper = columns.beside(self, table.set_index(KEYS)[["remsd", "resd", "mean_diff"]], 4)
        of_paper = f"The indices, in {self.errors.design.score_unit}."
        overall = table.dropna(axis=1, how="all").filter([*KEYS, "n", *OVERALL])
        bounds = "Verdicts. Unlike p, the one-sided 95% bounds ignore the number of comparisons."
        cuts = self.cuts[[*KEYS, "cut_score", *AT_PASS_MARKS]]
        return say(
            INDICES.show(paper, of_paper, paper=f"Table 4 of {columns.PAPER}", most=MOST_ROWS),
            marked(INDICES, overall, bounds),
            marked(CUT_VERDICTS, cuts),
        )

    def findings(self) -> list[Finding]:
        """A finding for each pass mark. A group whose difference is real has its own, too."""
        return [
            self._at_pass_mark(score, cut, rows)
            for (score, cut), rows in compared(self.cuts).groupby(["section", "cut_score"])
            if rows["obstacle"].isna().any() or not self.errors.design.checks.failed()
        ]

    def _at_pass_mark(self, score: str, cut: float, rows: pd.DataFrame) -> Finding:
        design, small = self.errors.design, rows["verdict"] == NEGLIGIBLE
        change = (rows["pass_rate_own"] - rows["pass_rate"]).abs()
        moving = small & rows["real"] & (change >= NOTABLE_RATE)  # as on a scale of bands
        statements = {
            "The gap there matters for {names}.": rows["verdict"] == MATTERS,
            "The gap there is small, but moves the pass rate, for {names}.": moving,
            "The data cannot tell whether the gap there matters for {names}.": ~small,
            "The gap there is negligible for {n} of {total} groups.": small,
        }
        topic, text = f"Pass mark {cut:g}{on(design, score)}", tell(design, rows, statements)
        if not moving.any():
            return Finding(Urgency.CLEAR if small.all() else Urgency.OPEN, topic, text)
        cited = CUT_VERDICTS.show(rows[moving], "Pass rates that move.", columns=AT_PASS_MARKS[-2:])
        step = "Decide whether that change in a pass rate is acceptable. If not, lower `dtm`."
        lead = "A small gap moves a pass rate."
        return Finding(Urgency.CAUTION, topic, text, (cited,), step, lead)


def marked(declared: Table, rows: pd.DataFrame, caption: str | None = None) -> Block:
    """These rows of a table, with a mark on each difference that matters."""
    return declared.show(rows, caption, mark=rows["verdict"] == MATTERS, most=MOST_ROWS)


def judge_groups(errors: Errors) -> Verdicts:
    """Whether each subgroup's difference matters, over the whole scale and at each pass mark."""
    return Verdicts(errors, verdicts(errors), cut_verdicts(errors))


def verdicts(errors: Errors) -> pd.DataFrame:
    """The paper's indices, each with its bounds and its noise, and a verdict for every subgroup.

    A difference is `real` if p is under .05 after Holm's adjustment over the whole study, cut
    scores included. It matters if its RESD also reaches the DTM, unless it is `explained` by the
    subgroup's ability alone. It is negligible if RESD's upper 95% bound is under the DTM.

    >>> from scorelab import equity
    >>> equity.verdicts(equity.example_errors()).set_index("group")["verdict"].to_dict()
    {'focal': 'matters', 'other': 'matters'}
    """
    rows = judged(errors).query("cut_score.isna()")
    table = indices(errors.conversions).join(rows[BOUNDS])
    table[REMSD_BOUNDS] = np.nan
    for (score, variable), its in table.dropna(subset="resd").groupby(KEYS[:2]):
        bounds = remsd_noise(errors, score, variable).bounds("remsd", its["remsd"].iloc[0])
        table.loc[its.index, REMSD_BOUNDS] = list(bounds.values())
    settles = rows["obstacle"].fillna("").isin(["", Obstacle.FEW_PEOPLE, Obstacle.FEW_IN_EFFECT])
    unsettled, tests = rows[settles & (rows["verdict"] == INCONCLUSIVE)], rows["p"].count()
    needed = {row.Index: _people_needed(row, tests) for row in unsettled.itertuples()}
    table = table.join(rows[[*INTERVAL, *SIZE_TYPES, *VERDICT]])
    return table.assign(n_needed=pd.Series(needed, dtype="Int64"))


def cut_verdicts(errors: Errors) -> pd.DataFrame:
    """The same rule for the difference at each cut score, with the pass rates that it changes.

    >>> from scorelab import equity
    >>> equity.cut_verdicts(equity.example_errors())["verdict"].tolist()
    ['matters', 'matters']
    """
    table = judged(errors).dropna(subset="cut_score").rename(columns=AT_A_CUT)
    rates = by_own_table(errors.conversions).astype(table[KEYS].dtypes)
    return table.merge(rates, how="left")[CUT_VERDICTS.names]


def replicates(errors: Errors) -> pd.DataFrame:
    """Draws of each mean difference's sampling error, alike where forms or clusters are shared."""
    rows = []
    for row in judged(errors).query("cut_score.isna() and resd.notna()").itertuples():
        subgroup = Subgroup(row.variable, row.group)
        mean = row.comparison.weights.share @ errors.loading(row.section, subgroup)
        draws = (errors.draws[subgroup] - errors.draws[EVERYONE]) @ mean
        rows.append((row.section, *subgroup, *draws.round(4)))
    return pd.DataFrame(rows, columns=[*KEYS, *(f"r{k + 1}" for k in range(REPLICATES))])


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
    scores = design.reported if design.reference_forms else ()
    whole = [(score, g, np.nan) for score, g in product(scores, design.subgroups)]
    cuts = [(score, g, cut) for score, g, _ in whole for cut in design.cut_scores.get(score, ())]
    return judge(errors, whole + cuts, compare)


def judge(errors: Errors, places: Sequence[tuple], compare: Callable) -> pd.DataFrame:
    """The figures and the verdict of each score, subgroup and cut, as one family of tests."""
    design, rows = errors.design, []
    for score, subgroup, cut in places:
        row = {"section": score, **subgroup._asdict(), "cut_score": cut, "dtm": design.dtm(score)}
        row |= {"n": design.size(score, subgroup), "obstacle": obstacle(errors, score, subgroup)}
        if (people := design.raw_scores(score, subgroup)[1]).n:
            row |= zip(SIZE_TYPES, people.worth, strict=True)
        if errors.conversions.covers(score, subgroup):
            row["comparison"] = comparison = compare(errors, score, subgroup, cut)
            row |= comparison.figures()
            if not np.isnan(cut) and not row["obstacle"]:
                few = at_cut(errors.conversions, score, subgroup, cut)[1] < FEWEST_BEYOND_CUT
                row["obstacle"] = Obstacle.FEW_AT_CUT.value if few else None
        rows.append(row)
    adjusted = holm(pd.Series([row.get("p") for row in rows], dtype=float))
    for (score, subgroup, _), row, p in zip(places, rows, adjusted, strict=True):
        real = not row["obstacle"] and p < ALPHA
        row |= {"p_adjusted": p, "real": real, "explained": False, "verdict": INCONCLUSIVE}
        if not row["obstacle"] and row["resd_high"] < row["dtm"]:
            row["verdict"] = NEGLIGIBLE
        elif real:
            if subgroup != EVERYONE and design.fits_items(score):
                row |= on_a_fair_test(errors, score, subgroup, row["comparison"])
            if row["explained"]:
                row["obstacle"] = Obstacle.BY_ABILITY.value
            elif row["resd"] >= row["dtm"]:
                row["verdict"] = MATTERS
    return pd.DataFrame(rows, columns=list(JUDGED)).astype(JUDGED)


def _people_needed(row: Any, tests: int) -> int | None:
    """About how many a form would give a verdict four times in five, if the whole study grew.

    An estimate that noise explains is taken to be zero, and any other at its unbiased size.
    None means over a hundred times as many, because that size is so near the DTM.
    """
    n, resd, dtm, noise = row.n, row.resd, row.dtm, row.comparison.noise
    if noise.exceeds(resd) >= ALPHA:
        growth = (noise.bound_if_fair() / dtm) ** 2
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
