"""Items that are harder for a subgroup than for equally able others on the same form.

A conversion cannot show such an item if it is equally unfair on every form.
"""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from scorelab.equity import columns, wording
from scorelab.equity.design.structure import Design, FormSample, Subgroup
from scorelab.equity.thresholds import SMALLEST_FOR_VERDICT
from scorelab.prose import counted, listed
from scorelab.psychometrics.dif import Matching
from scorelab.reporting import Block, Column, Finding, Result, Table, Urgency, say, skipped

THE_REST = "everybody else"
MOST_NAMED = 5
DIF = Table(
    "dif",
    "Item bias: how a subgroup fares on each item, beside others who have the same total.",
    *(columns.SECTION, columns.FORM, *columns.SUBGROUP, columns.ITEM),
    Column("n", "Members of the subgroup who were given the item"),
    Column("effect", "Mantel and Haenszel's ETS delta; negative if harder for them", "ETS delta"),
    Column("se", "The standard error of the delta", "SE"),
    Column("chi2", "The statistic of the test of no average difference"),
    Column("p", "That test's p"),
    Column("difference", "Their mean points on the item less the others'", "Points"),
    Column("crossing", "What that difference gains with each SD of the total"),
    Column("crossing_se", "The standard error of the crossing"),
    Column("crossing_p", "The test of no crossing"),
    Column("category", "A (negligible), B (moderate) or C (large), on average or by crossing"),
    Column("crosses", "Whether the crossing alone is a B or C"),
    Column("against", "The other of two groups, or everybody else"),
    Column("rank", "The place of a B or C item in the order for review"),
)


class ItemBias(Result):
    """The `table` that `dif` gives, with the flagged items in the order for review."""

    design: Design
    table: pd.DataFrame

    @property
    def worst(self) -> pd.DataFrame:
        """Each B or C item's worst comparison, and how many `groups` it is flagged for."""
        flagged = _by_severity(self.table)
        groups = flagged.drop_duplicates(["item", "variable", "group"])["item"].value_counts()
        return flagged.drop_duplicates("item").join(groups.rename("groups"), on="item")

    def tables(self) -> dict[Table, pd.DataFrame]:
        return {DIF: self.table}

    def view(self) -> Block:
        if not self.design.subgroups or self.design.settings.score_columns:
            return skipped("Item bias needs `groups`, and scores on the items.")
        caption = "Each B or C item where it differs most, in the order for review."
        shown = ["difference", "crossing", "effect", "category"]
        ranked = DIF.show(self.worst, caption, columns=shown, most=15)
        return say(self._summary(), ranked)

    def findings(self) -> list[Finding]:
        if not self.design.subgroups or self.design.settings.score_columns:
            return []
        large = self.worst.query("category == 'C'")
        if large.empty:
            urgency = Urgency.OPEN if self.table.empty else Urgency.CLEAR
            return [Finding(urgency, "Item bias", self._summary())]
        first = large.head(MOST_NAMED)
        order = " That may be bias. Review these first; dif.csv ranks them all."
        text = say(self._summary() + order, [self._point(row) for row in first.itertuples()])
        step = (
            f"Have {listed(first['item'])} read by people who know the groups. A difference is "
            "bias only if its cause is no part of what the test should measure."
        )
        lead = f"{counted(len(large), 'item')} may be biased for or against a group."
        return [Finding(Urgency.CAUTION, "Item bias", text, step=step, lead=lead)]

    def _summary(self) -> str:
        if self.table.empty:
            return (
                f"No item could be tested for bias, which takes {SMALLEST_FOR_VERDICT} people on "
                "each side, enough clusters, and data that pass their checks."
            )
        worst, items = self.worst, counted(self.table["item"].nunique(), "item")
        large, moderate = (worst.loc[worst["category"] == c, "item"] for c in "CB")
        text = (
            f"{len(large) or 'None'} of {items} proved much harder or easier for a group than for "
            "others with the same total score."
        )
        if len(moderate) and large.empty:
            text += f" A moderate difference shows on {listed(moderate, MOST_NAMED)}."
        sides = (self.table[["variable", side]].to_numpy() for side in ("group", "against"))
        tested = set(map(tuple, np.vstack(list(sides))))
        if untested := [subgroup for subgroup in self.design.subgroups if subgroup not in tested]:
            text += f" No test was possible for {wording.naming(self.design, untested)}."
        return text

    def _point(self, row: Any) -> str:
        """One item's worst comparison, in words."""
        group = wording.naming(self.design, [Subgroup(row.variable, row.group)])
        form = f"on form {row.form}, " if len(self.design.forms) > 1 else ""
        top = self.design.max_scores[row.item] * self.design.points[row.section]
        way, size = "harder" if row.difference < 0 else "easier", row.difference
        what = f"it is {way} for {group} than for {row.against}, by"
        if row.crosses and abs(row.crossing) > abs(row.difference):
            weak, strong = ("harder", "easier") if row.crossing > 0 else ("easier", "harder")
            size, what = row.crossing, f"beside {row.against}, it is {weak} for the weak among "
            what += f"{group} and {strong} for the strong, by about"
        others = f" It differs for {counted(row.groups - 1, 'other group')} too."
        text = f"{row.item}: {form}{what} {abs(size):.2f} points out of {top:g}."
        return text + others if row.groups > 1 else text


def item_bias(design: Design) -> ItemBias:
    """Test every item for bias, and rank those that are flagged. See `dif`.

    >>> from scorelab.equity import example_errors
    >>> sorted(item_bias(example_errors().design).worst["item"])
    ['I001', 'I002']
    """
    return ItemBias(design, dif(design))


def dif(design: Design) -> pd.DataFrame:
    """Mantel–Haenszel DIF for each item and subgroup, against everybody else on the form.

    Two groups are compared once, the smaller against the larger. An item is left out if either
    side has too few people who were given it, or too few clusters, for a verdict; and so is a
    comparison if the data failed a check that bears on it.

    >>> from scorelab.equity import example_errors
    >>> dif(example_errors().design).query("category == 'C'")["item"].tolist()
    ['I001', 'I002']
    """
    tables = {}
    forms = design.forms if not design.settings.score_columns and design.subgroups else ()
    for (name, section), form in product(design.sections.items(), forms):
        comparisons = _comparisons(design, section.samples[form])
        for subgroup, against, matching, members in comparisons:
            (n, worth), (_, others) = map(matching.takers, (members, ~members))
            enough = np.minimum(worth, others) > SMALLEST_FOR_VERDICT - 1e-6
            sides = (matching.sampling.take(side) for side in (members, ~members))
            failed = (
                design.responses.checks.failed(section=name, form=form, subgroup=each)
                for each in (subgroup, against or subgroup)
            )
            if enough.any() and not any(s.too_few_clusters for s in sides) and not any(failed):
                other = against.group if against else THE_REST
                found = matching.dif(members).assign(n=n, against=other)
                tables[name, form, *subgroup] = found[enough]
    if not tables:
        return DIF.empty()
    table = pd.concat(tables, names=DIF.names[:4]).reset_index()
    points = table["section"].map(design.points).to_numpy()
    table[["difference", "crossing", "crossing_se"]] *= points[:, None]
    order = _by_severity(table)["item"].unique()
    rank = table["item"].map(pd.Series(np.arange(len(order)) + 1, order)).astype("Int64")
    return table.assign(rank=rank.where(table["category"] != "A"))[DIF.names]


def _comparisons(
    design: Design, sample: FormSample
) -> Iterator[tuple[Subgroup, Subgroup | None, Matching, NDArray[np.bool_]]]:
    """Each subgroup, any one group that it is set against, their scores, and who is a member."""
    scores = pd.DataFrame(sample.scores, columns=sample.items, copy=False)
    everybody = Matching(scores, sample.sampling)
    for subgroups in design.variables.values():
        sizes = {g: sum(design.listed(form, g).sum() for form in design.forms) for g in subgroups}
        by_size = sorted(subgroups, key=sizes.__getitem__)
        if len(subgroups) < 2 or sum(map(sizes.__getitem__, by_size[:-2])) >= SMALLEST_FOR_VERDICT:
            yield from ((each, None, everybody, sample.members(each)) for each in subgroups)
            continue
        smaller, larger = by_size[-2:]  # and any others are too few to count
        both = sample.members(smaller) | sample.members(larger)
        if both.any():
            pair = everybody if both.all() else Matching(scores[both], sample.sampling.take(both))
            yield smaller, larger, pair, sample.members(smaller)[both]


def _by_severity(table: pd.DataFrame) -> pd.DataFrame:
    """The B and C rows: C first, then by the points that a typical member gains or loses."""
    flagged = table[table["category"] != "A"]
    gap = flagged["difference"] ** 2 + flagged["crossing"].where(flagged["crosses"], 0) ** 2
    return flagged.assign(gap=gap).sort_values(["category", "gap"], ascending=False, kind="stable")
