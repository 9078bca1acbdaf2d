"""The verdicts as steps of the study: over the whole scale, and at the pass marks."""

from dataclasses import dataclass
from itertools import product

import pandas as pd

from scorelab.equity import columns
from scorelab.equity.analysis.indices import score_frequencies
from scorelab.equity.analysis.standard_errors import REPLICATES, Errors
from scorelab.equity.analysis.verdicts import MATTERS, NEGLIGIBLE, compared, cut_verdicts, verdicts
from scorelab.equity.design.structure import KEYS
from scorelab.equity.paper import PAPER, beside, published
from scorelab.equity.thresholds import NOTABLE_RATE
from scorelab.equity.wording import NO_SUBGROUPS, naming, on, subgroups_of
from scorelab.prose import counted
from scorelab.reporting import Block, Column, Finding, Result, Table, Urgency, say, skipped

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
    Column("se", "Its standard error"),
    Column("low", "The start of its 95% interval", "From"),
    Column("high", "The end of that interval", "To"),
    columns.P,
    Column("pass_rate", "The share who pass by the total group's conversion", percent=True),
    Column("pass_rate_own", "The share by the subgroup's own", "By its own table", percent=True),
    *columns.JUDGED,
)


@dataclass(frozen=True, repr=False, eq=False)
class Verdicts(Result):
    """The `table` of `verdicts`, as a step of the study."""

    errors: Errors
    table: pd.DataFrame

    def tables(self) -> dict[Table, pd.DataFrame]:
        return {INDICES: self.table, DRAWS: replicates(self.errors)}

    def view(self) -> Block:
        design, table = self.errors.design, self.table
        if table.empty:
            return skipped(NO_SUBGROUPS)
        judged = table[table["obstacle"].isna()]
        over, matters = judged["over_dtm"].sum(), (judged["verdict"] == MATTERS).sum()
        indices = table.set_index(KEYS)[["remsd", "resd", "mean_diff"]]
        shown = ["n", "resd", "resd_low", "resd_high", "p_adjusted", "verdict", "obstacle"]
        return say(
            INDICES.show(
                beside(indices, published(design, 4)),
                f"The indices, in {design.score_unit}. REMSD belongs to the variable.",
                paper=f"Table 4 of {PAPER}",
                most=MOST_ROWS,
            ),
            f"Of the {counted(len(judged), 'comparison')} that can be judged, RESD reaches the "
            f"DTM, which is the paper's rule, in {over or 'none'}. Once sampling noise is allowed "
            f"for, the difference matters in {matters or 'none'}.",
            INDICES.show(
                table[KEYS + shown].dropna(axis=1, how="all"),
                "Verdicts. Each bound is one-sided, at 95%. Unlike p, the bounds do not allow for "
                "the number of comparisons.",
                mark=table["verdict"] == MATTERS,
                most=MOST_ROWS,
            ),
        )


@dataclass(frozen=True, repr=False, eq=False)
class PassMarks(Result):
    """The `table` of `cut_verdicts`, as a step of the study."""

    errors: Errors
    table: pd.DataFrame

    def tables(self) -> dict[Table, pd.DataFrame]:
        return {CUT_VERDICTS: self.table}

    def view(self) -> Block:
        if self.table.empty:
            return skipped("This step takes both `groups` and `cut_scores`.")
        shown = ["difference", "low", "high", "p_adjusted", "verdict", "pass_rate", "pass_rate_own"]
        marked = self.table["verdict"] == MATTERS
        return CUT_VERDICTS.show(self.table, columns=shown, mark=marked, most=MOST_ROWS)

    def findings(self) -> list[Finding]:
        """A finding for each pass mark. A group whose difference is real has its own, too."""
        design, found = self.errors.design, []
        for (score, cut), rows in compared(self.table).groupby(["section", "cut_score"]):
            if rows["obstacle"].notna().all() and design.checks.failed():
                continue
            matters, small = rows["verdict"] == MATTERS, rows["verdict"] == NEGLIGIBLE
            change = (rows["pass_rate_own"] - rows["pass_rate"]).abs()
            moving = small & rows["real"] & (change >= NOTABLE_RATE)  # as on a scale of bands
            small &= ~moving
            kinds = {
                "The gap there matters for": matters,
                "The gap there is small, but moves the pass rate, for": moving,
                "The data cannot tell whether the gap there matters for": ~(
                    matters | moving | small
                ),
            }
            said = [
                f"{statement} {naming(design, subgroups_of(rows[these]))}."
                for statement, these in kinds.items()
                if these.any()
            ]
            if small.any():
                said.append(f"The gap there is negligible for {small.sum()} of {len(rows)} groups.")
            text = " ".join(said)
            urgency = Urgency.CLEAR if small.all() else Urgency.OPEN
            finding = Finding(urgency, f"Pass mark {cut:g}{on(design, score)}", text)
            if moving.any():
                rates = ["pass_rate", "pass_rate_own"]
                cited = CUT_VERDICTS.show(rows[moving], "Pass rates that move.", columns=rates)
                step = (
                    "Decide whether the change in a pass rate is acceptable. If it is not, set a "
                    "smaller difference that matters (`dtm`)."
                )
                lead = "A small gap moves a pass rate."
                finding = Finding(Urgency.CAUTION, finding.topic, text, (cited,), step, lead)
            found.append(finding)
        return found


def judge_groups(errors: Errors) -> Verdicts:
    """Whether each subgroup's difference matters, over the whole scale."""
    return Verdicts(errors, verdicts(errors))


def judge_pass_marks(errors: Errors) -> PassMarks:
    """Whether each subgroup's difference matters at each pass mark."""
    return PassMarks(errors, cut_verdicts(errors))


def replicates(errors: Errors) -> pd.DataFrame:
    """Draws of each mean difference's sampling error, alike where forms or clusters are shared."""
    design, rows = errors.design, []
    for score, subgroup in product(design.reported, design.subgroups):
        if errors.conversions.covers(score, subgroup):
            share = score_frequencies(design, score, subgroup).share
            draws = errors.replicates[subgroup] @ (share @ errors.loading(score, subgroup))
            rows.append((score, *subgroup, *draws.round(4)))
    return pd.DataFrame(rows, columns=[*KEYS, *(f"r{k + 1}" for k in range(REPLICATES))])
