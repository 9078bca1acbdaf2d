"""The same study on other people, and one reading of both samples."""

import numpy as np
import pandas as pd

from scorelab import data
from scorelab.equity import columns
from scorelab.equity.analysis import verdicts
from scorelab.equity.analysis.conversions import convert
from scorelab.equity.analysis.standard_errors import sampling_errors
from scorelab.equity.analysis.verdicts import DISAGREE, INCONCLUSIVE, MATTERS, NEGLIGIBLE, Verdicts
from scorelab.equity.design.planning import plan
from scorelab.equity.design.structure import KEYS
from scorelab.prose import counted
from scorelab.psychometrics.sampling import ALPHA, critical_t
from scorelab.reporting import Block, Column, Finding, Result, Table, Urgency, skipped

REPLICATION = Table(
    "replication",
    "The second sample's results, and one reading of both samples.",
    *(*columns.KEY, columns.N, columns.RESD, columns.MEAN_DIFF, columns.MEAN_DIFF_SE),
    *(columns.REAL, columns.VERDICT, columns.OBSTACLE),
    Column("agrees", "Whether the two samples' mean differences agree within noise"),
    Column("reading", f"The verdict of both samples together, or: {DISAGREE}"),
)


class SecondSample(Result):
    """The `table` of the sample that `replication` names, for the subgroups of the `first`."""

    first: Verdicts
    table: pd.DataFrame

    def readings(self) -> pd.DataFrame:
        """The first sample's verdicts, with the `reading` of both and `resd_second`."""
        both = self.first.table.merge(self.table, "left", KEYS, suffixes=("", "_second"))
        return verdicts.compared(both.assign(reading=both["reading"].fillna(both["verdict"])))

    def tables(self) -> dict[Table, pd.DataFrame]:
        return {REPLICATION: self.table} if self.settings.replication else {}

    def view(self) -> Block:
        if not self.settings.replication:
            return skipped("This study names no second sample (`replication`).")
        shown = [*KEYS, "n", "resd", "mean_diff", "verdict", "agrees", "reading"]
        return verdicts.marked(REPLICATION, self.table[shown])

    def findings(self) -> list[Finding]:
        if not self.settings.replication:
            return []
        agrees, text = self.readings()["agrees"].dropna(), "None of its groups could be compared."
        if len(agrees):
            people = self.table.groupby(["section", "variable"])["n"].sum().max()
            text = (
                f"The study was repeated on {people:,} other people. The two samples agree within "
                f"chance in {agrees.sum()} of {counted(len(agrees), 'comparison')}. A gap is taken "
                "to matter if it does in either sample, unless the first shows none, or one finds "
                "it negligible or reversed. Then the samples disagree."
            )
        return [Finding(Urgency.ASSUMED, "Second sample", text)]


def replicate(first: Verdicts) -> SecondSample:
    """Run the study that `replication` describes, if any, and read both samples together."""
    if (other := first.settings.replicated()) is None:
        return SecondSample(first, REPLICATION.empty())
    responses = data.read_responses(other)
    data.refuse_same_people(first.errors.design.responses.source, responses)
    design = plan(responses, other, other.read_scale())
    second = verdicts.verdicts(sampling_errors(convert(design)))
    return SecondSample(first, read_together(first.table, second))


def read_together(first: pd.DataFrame, second: pd.DataFrame) -> pd.DataFrame:
    """The `second` table of verdicts, for the subgroups of the `first`, with one `reading`.

    A difference matters if it does in either sample, unless the other finds it negligible or
    clearly opposite. If only the second says so, the first must show it too, by its unadjusted p;
    or two samples would double the false alarms. A negligible difference stays so unless the
    second sample flags it. Where a sample has an obstacle, the first sample's verdict stands.
    """
    one, two = first.merge(second[KEYS]), first[KEYS].merge(second)
    noise = np.hypot(one["mean_diff_se"], two["mean_diff_se"])
    apart = (one["mean_diff"] - two["mean_diff"]).abs() > critical_t(ALPHA / 2, np.inf) * noise
    opposite = apart & (one["mean_diff"] * two["mean_diff"] < 0)
    matters = (one["verdict"] == MATTERS) | (two["verdict"] == MATTERS)
    cleared = (one["verdict"] == NEGLIGIBLE) | (two["verdict"] == NEGLIGIBLE)
    stays_clear = (one["verdict"] == NEGLIGIBLE) & ~verdicts.unresolved(two)
    reading = np.select(
        [matters & (cleared | opposite | (one["p"] >= ALPHA)), matters, stays_clear],
        [DISAGREE, MATTERS, NEGLIGIBLE],
        INCONCLUSIVE,
    )
    judged = one["obstacle"].isna() & two["obstacle"].isna()
    two["reading"] = one["verdict"].mask(judged, reading)
    two["agrees"] = (~apart).astype("boolean").where(noise.notna())
    return two[REPLICATION.names]
