"""The data: who took which items, and which of them are analysed."""

from collections.abc import Mapping
from itertools import combinations

import pandas as pd

from scorelab.prose import counted, listed
from scorelab.psychometrics.sampling import Sampling
from scorelab.reporting import Block, Report
from scorelab.responses import Responses
from scorelab.subscores.report.shared import paper, published, stack
from scorelab.subscores.sample.data_sets import POOL, DataSet
from scorelab.subscores.sample.pool import TOO_SPARSE
from scorelab.subscores.settings import SubscoreSettings
from scorelab.subscores.structure.correlations import MIN_JOINT


def show(report: Report, responses: Responses, sets: Mapping[str, DataSet]) -> Block:
    sizes, left_out, kinds, members = (
        stack({name: table(data) for name, data in sets.items()}, "data_set")
        for table in (_sizes, _left_out, _item_types, _group_sizes)
    )
    report.save("items_left_out", left_out, "Items left out, and why.")
    log = responses.log[responses.log["step"] != "On the form"]
    log = log.groupby(["step", "unit"], sort=False, as_index=False)["count"].sum()
    common, shown = common_items(sets), sizes.dropna(axis=1)
    if sets[POOL].sampling.weights is None:
        shown = shown.drop(columns="n_effective")

    def counts(name: str, table: pd.DataFrame, caption: str, number: int) -> Block:
        values = "n" if "n" in table else "items"
        rows = list(table.columns[1 : table.columns.get_loc(values)])
        wide = table.pivot_table(values, rows, "data_set", "sum", sort=False).astype("Int64")
        answers = paper(f"Table {number}")
        shown = report.table(name, table, caption, show=wide, paper=answers, folded=True)
        return report.say(shown, published(report, number))

    return report.say(
        _design(responses, sets),
        sparseness(sets[POOL]),
        sampling(sets[POOL], responses, report.settings),
        report.table(
            "data_sets", sizes, "The data sets.", show=shown, digits=0, paper=paper("Table 2")
        ),
        published(report, 2),
        counts("item_types", kinds, "Items of each type.", 1),
        counts("common_items", common, "Items in common.", 3) if len(common) else None,
        counts("group_sizes", members, "People in each group.", 4) if len(members) else None,
        report.table(
            "reading_log", responses.log, "What was read and left out.", show=log, folded=True
        ),
    )


def _sizes(data: DataSet) -> pd.DataFrame:
    row = {"n": data.n, "items": len(data.items), "items_taken": data.joint.trace() / data.n}
    return pd.DataFrame([row | {"items_left_out": len(data.left_out), **_worth(data.sampling)}])


def _worth(people: Sampling) -> dict[str, float | None]:
    clusters = None if people.clusters is None else people.units
    return {"n_effective": people.effective_n, "sampled_clusters": clusters}


def _left_out(data: DataSet) -> pd.DataFrame:
    return data.left_out.rename_axis("item").reset_index(name="reason")


def _item_types(data: DataSet) -> pd.DataFrame:
    kinds = data.items[["section", "type"]].fillna("not declared")
    return kinds.groupby(["section", "type"]).size().reset_index(name="items")


def _group_sizes(data: DataSet) -> pd.DataFrame:
    rows = [
        (
            variable,
            str(group),
            n,
            *_worth(data.sampling.take((groups == group).to_numpy())).values(),
        )
        for variable, groups in data.background.items()
        for group, n in groups.value_counts(sort=False).items()
    ]
    return pd.DataFrame(rows, columns=["variable", "group", "n", "n_effective", "sampled_clusters"])


def common_items(sets: Mapping[str, DataSet]) -> pd.DataFrame:
    rows = [
        (b, a, len(sets[a].items.index.intersection(sets[b].items.index)))
        for a, b in combinations(sets, 2)
    ]
    return pd.DataFrame(rows, columns=["data_set", "other_data_set", "items"])


def _design(responses: Responses, sets: Mapping[str, DataSet]) -> str:
    pool, forms = sets[POOL], [name for name in sets if name != POOL]
    people = sum(len(form.scores) for form in responses.forms.values())
    taken, items = pool.joint.trace() / pool.n, len(responses.items)
    text = f"{people:,} people took {counted(len(responses.forms), 'form')}, with {items:,} items."
    if len(pool.items) < items:
        text += f" The pool holds {len(pool.items)} of those items."
    if round(taken) < len(pool.items):
        text += f" A person took about {taken:.0f} of the pool's items."
    for reason, lost in pool.left_out.groupby(pool.left_out).groups.items():
        names = f" ({listed(lost)})" if len(lost) <= 6 else ""
        text += f" Left out: {counted(len(lost), 'item')}{names}, {reason}."
    return text + (f" Forms analysed one by one: {listed(forms)}." if forms else "")


def sampling(pool: DataSet, responses: Responses, settings: SubscoreSettings) -> str:
    """The design that every interval and test assumes, and what the sample is worth under it."""
    people = pool.whole.sampling
    text = f"Sampling: the {people.n:,} test takers are taken as drawn "
    if people.clusters is None:
        text += "one by one, not in schools or centres"
    else:
        text += f"by {listed(settings.cluster_columns)} ({people.units:,} in all"
        uneven = round(people.effective_units) < people.units
        text += f", worth {people.effective_units:,.0f} of equal size" * uneven + ")"
    if people.weights is None:
        text += ", and count equally."
    else:
        text += f". With their weights, they count as about {people.effective_n:,.0f} people."
    if responses.recurring and people.clusters is None:
        text += (
            f" More than one form holds {counted(responses.recurring, 'identifier')}; if those "
            "are people who sat twice, name the identifiers as cluster_column."
        )
    return text


def sparseness(pool: DataSet) -> str | None:
    dropped = int((pool.left_out == TOO_SPARSE).sum())
    if not dropped:
        return None
    return (
        f"The design is too sparse to search all {dropped + len(pool.items)} items for clusters: "
        f"too many pairs were taken together by fewer than {MIN_JOINT} people. The search uses the "
        f"{len(pool.items)} best-connected items, and the verdicts use whole forms."
    )
