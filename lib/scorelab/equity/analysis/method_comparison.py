"""Do the verdicts survive a change of method?"""

from dataclasses import dataclass

import pandas as pd

from scorelab.equity import columns
from scorelab.equity.analysis.robustness import other_methods
from scorelab.equity.analysis.standard_errors import Errors
from scorelab.equity.analysis.verdicts import MATTERS, cut_verdicts, verdicts
from scorelab.equity.design.structure import KEYS
from scorelab.equity.wording import naming, subgroups_of
from scorelab.prose import counted
from scorelab.reporting import Block, Column, Finding, Result, Table, Urgency, say, skipped, table

METHOD = Column("method", "The one key that differs from the study's own method", key=True)
JUDGED = columns.P_ADJUSTED, columns.VERDICT, columns.OBSTACLE
METHODS = Table(
    "methods",
    "Every verdict under each other method.",
    *(METHOD, *columns.KEY, columns.RESD, columns.MEAN_DIFF, *JUDGED),
)
METHODS_CUTS = Table(
    "methods_cuts",
    "Every verdict at a pass mark under each other method.",
    *(METHOD, *columns.KEY, *JUDGED, columns.CUT_SCORE, columns.DIFFERENCE),
)


@dataclass(frozen=True, repr=False, eq=False)
class OtherMethods(Result):
    """The `table` of `other_methods`, with its rows at pass marks. It is empty unless asked for."""

    errors: Errors
    table: pd.DataFrame

    def tables(self) -> dict[Table, pd.DataFrame]:
        at_cut = self.table["cut_score"].notna()
        both = {METHODS: self.table[~at_cut], METHODS_CUTS: self.table[at_cut]}
        return {declared: rows[declared.names] for declared, rows in both.items() if len(rows)}

    def view(self) -> Block:
        if (rows := self.table).empty:
            return skipped("This step takes `groups` and `compare_methods: true`.")
        own = rows.groupby([*KEYS, "cut_score"], dropna=False)["verdict"].transform("first")
        counts = pd.crosstab(rows["method"], rows["verdict"].array).rename_axis(columns=None)
        counts["changed"] = (rows["verdict"] != own).groupby(rows["method"]).sum()
        counts = counts.loc[rows["method"].unique()]
        caption = "The number of each verdict by method, and how many differ from the study's own."
        return say(table(counts, caption, mark=counts["changed"] > 0))

    def findings(self) -> list[Finding]:
        if self.table["obstacle"].notna().all():
            return []
        design, tried = self.errors.design, counted(self.table["method"].nunique(), "method")
        seen = self.table.groupby([*KEYS, "cut_score"], sort=False, dropna=False)["verdict"]
        changing = self.table[seen.transform("nunique") > 1]
        if changing.empty:
            text = f"Every verdict is the same under all {tried}."
            return [Finding(Urgency.CLEAR, "Other methods", text)]
        grave = subgroups_of(changing[changing["verdict"] == MATTERS])
        slight = [subgroup for subgroup in subgroups_of(changing) if subgroup not in grave]
        text = " ".join(
            f"For {naming(design, groups)}, a gap {verdict} under only some of the {tried}."
            for groups, verdict in [(grave, "matters"), (slight, "is negligible")]
            if groups
        )
        if not grave:
            return [Finding(Urgency.OPEN, "Other methods", text)]
        step = "Where a verdict depends on the method, go by the one that sets the reported scores."
        lead = "Some verdicts depend on the method."
        return [Finding(Urgency.CAUTION, "Other methods", text, step=step, lead=lead)]


def try_methods(errors: Errors) -> OtherMethods:
    """With `compare_methods`, judge every subgroup again, changing one choice at a time."""
    if not errors.settings.compare_methods:
        return OtherMethods(errors, METHODS_CUTS.empty())
    table = other_methods(errors.design, verdicts(errors), cut_verdicts(errors))
    return OtherMethods(errors, table.reset_index(drop=True))
