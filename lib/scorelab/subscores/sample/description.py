"""The data sets of a study: who took which items, and which of them are analysed."""

from dataclasses import dataclass
from itertools import combinations

import pandas as pd

from scorelab.prose import counted, listed
from scorelab.psychometrics.checks import Screened
from scorelab.psychometrics.checks.result import READING_LOG
from scorelab.psychometrics.sampling import Sampling
from scorelab.reporting import Block, Column, Finding, Result, Table, Urgency, say
from scorelab.responses import Responses
from scorelab.subscores import tables
from scorelab.subscores.sample.data_sets import MIN_JOINT, POOL, DataSet, LeftOut
from scorelab.subscores.tables import DATA_SET, ITEM, ITEMS, PEOPLE, paper, published, stack

WORTH = (
    Column("n_effective", "What they are worth, given their weights (Kish)", "Effective people", 0),
    Column("sampled_clusters", "The schools or centres that they come from", digits=0),
)
SIZES = Table(
    "data_sets",
    "The data sets.",
    *(DATA_SET, PEOPLE, ITEMS, tables.ITEMS_TAKEN),
    Column("items_left_out", "How many other items its people took"),
    *WORTH,
)
LEFT_OUT = Table("items_left_out", "Items left out.", DATA_SET, ITEM, Column("reason", "Why"))
ITEM_TYPES = Table(
    "item_types",
    "Items of each type.",
    DATA_SET,
    Column("section", "The section", key=True),
    Column("type", "The item type", key=True),
    ITEMS,
)
COMMON_ITEMS = Table("common_items", "Items in common.", DATA_SET, tables.OTHER_DATA_SET, ITEMS)
GROUP_SIZES = Table(
    "group_sizes", "People in each group.", DATA_SET, tables.VARIABLE, tables.GROUP, PEOPLE, *WORTH
)


@dataclass(frozen=True, repr=False, eq=False)
class DataSets(Result):
    """The `pool` of items over all forms, and the `forms` that are also analysed one by one."""

    responses: Screened
    pool: DataSet
    forms: dict[str, DataSet]

    def __getitem__(self, name: str) -> DataSet:
        return self.every[name]

    @property
    def every(self) -> dict[str, DataSet]:
        return {POOL: self.pool, **self.forms}

    def tables(self) -> dict[Table, pd.DataFrame]:
        makers = {SIZES: _sizes, LEFT_OUT: _left_out, ITEM_TYPES: _types, GROUP_SIZES: _groups}
        made = {
            table: stack({name: make(data) for name, data in self.every.items()}, "data_set")
            for table, make in makers.items()
        }
        shared = [
            (b.name, a.name, len(a.items.index.intersection(b.items.index)))
            for a, b in combinations(self.every.values(), 2)
        ]
        made[READING_LOG] = self.responses.log
        made[COMMON_ITEMS] = pd.DataFrame(shared, columns=COMMON_ITEMS.names)
        return {table: frame for table, frame in made.items() if len(frame) or table is LEFT_OUT}

    def view(self) -> Block:
        made = self.tables()
        sizes = made[SIZES].dropna(axis=1)
        if self.pool.sampling.weights is None:
            sizes = sizes.drop(columns="n_effective")
        shown = [SIZES.show(sizes, paper=paper("Table 2")), published(self, 2)]
        for number, table in [(1, ITEM_TYPES), (3, COMMON_ITEMS), (4, GROUP_SIZES)]:
            if len(made.get(table, ())) > 1:
                keys = [column.name for column in table.columns[1:] if column.key]
                count = table.names[len(keys) + 1]
                wide = made[table].pivot_table(count, keys, "data_set", "sum", sort=False)
                shown += [table.show(wide.astype("Int64"), paper=paper(f"Table {number}"))]
                shown += [published(self, number)]
        return say(self._choice(), *shown)

    def findings(self) -> list[Finding]:
        dropped, kept = int((self.pool.left_out == LeftOut.SPARSE).sum()), len(self.pool.items)
        sparse = (
            f"The design is too sparse to search all {dropped + kept} items for clusters: too many "
            f"pairs were taken together by fewer than {MIN_JOINT} people. The search uses the "
            f"{kept} best-connected items, and the verdicts use whole forms."
        )
        people = Sampling.concat([form.sampling for form in self.responses.forms.values()])
        forms, items = counted(len(self.responses.forms), "form"), len(self.responses.items)
        size = f"{people.n:,} people took {forms}, with {items:,} items. "
        found = [
            Finding(Urgency.ASSUMED, "The sample", size + sampling_design(people, self.responses))
        ]
        return (
            [*found, Finding(Urgency.CAUTION, "Few items in common", sparse)] if dropped else found
        )

    def _choice(self) -> str:
        pool, said = self.pool, [f"The pool holds {len(self.pool.items)} items."]
        for reason, lost in pool.left_out.groupby(pool.left_out).groups.items():
            names = f" ({listed(lost)})" if len(lost) <= 6 else ""
            said += [f"Left out: {counted(len(lost), 'item')}{names}, {reason}."]
        if self.forms:
            said += [f"Forms analysed one by one: {listed(self.forms)}."]
        return " ".join(said)


def sampling_design(people: Sampling, responses: Responses) -> str:
    """The design that every interval and test assumes, and what the sample is worth under it."""
    drawn = "one by one, not in schools or centres"
    if people.clusters is not None:
        count = f"{people.units:,} in all"
        if round(people.effective_units) < people.units:
            count += f", worth {people.effective_units:,.0f} of equal size"
        columns = responses.settings.cluster_columns if responses.settings else ["cluster"]
        drawn = f"by {listed(columns)} ({count})"
    text = f"They are taken as drawn {drawn}, and count equally."
    if people.weights is not None:
        worth = f"{people.effective_n:,.0f}"
        text = f"They are taken as drawn {drawn}. With their weights, they count as about {worth}."
    if responses.recurring and people.clusters is None:
        text += (
            f" More than one form holds {counted(responses.recurring, 'identifier')}; if those are "
            "people who sat twice, name the identifiers as `cluster_column`."
        )
    return text


def _sizes(data: DataSet) -> pd.DataFrame:
    items = len(data.items), data.joint.trace() / data.n, len(data.left_out)
    return pd.DataFrame([(data.n, *items, *_worth(data.sampling))], columns=SIZES.names[1:])


def _worth(people: Sampling) -> tuple[float, int | None]:
    return people.effective_n, None if people.clusters is None else people.units


def _left_out(data: DataSet) -> pd.DataFrame:
    return data.left_out.rename_axis("item").reset_index(name="reason")


def _types(data: DataSet) -> pd.DataFrame:
    kinds = data.items[["section", "type"]].fillna("not declared")
    return kinds.groupby(["section", "type"]).size().reset_index(name="items")


def _groups(data: DataSet) -> pd.DataFrame:
    rows = [
        (variable, str(group), n, *_worth(data.sampling.take((groups == group).to_numpy())))
        for variable, groups in data.background.items()
        for group, n in groups.value_counts(sort=False).items()
    ]
    return pd.DataFrame(rows, columns=GROUP_SIZES.names[1:])
