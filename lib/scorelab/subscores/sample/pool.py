"""The data sets of a study: who took which items, and which of them are analysed."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd

from scorelab.errors import InputError
from scorelab.names import suggest
from scorelab.prose import counted, listed
from scorelab.psychometrics.checks import Screened, screen
from scorelab.psychometrics.checks.result import READING_LOG
from scorelab.psychometrics.irt.sample import MAX_POINTS
from scorelab.psychometrics.sampling import Sampling
from scorelab.psychometrics.scores import Scores
from scorelab.reporting import Block, Column, Finding, Result, Table, Urgency, say
from scorelab.responses import Responses
from scorelab.subscores import tables
from scorelab.subscores.sample import data_sets
from scorelab.subscores.sample.data_sets import MIN_JOINT, MIN_MINORITY, POOL, DataSet, LeftOut
from scorelab.subscores.steps import step
from scorelab.subscores.tables import DATA_SET, ITEM, ITEMS, PEOPLE, paper, published, stack

MIN_ITEMS, MAX_ITEMS = 6, 600
MAX_IMPUTED = 1 / 3
DEFAULT_FORMS, FORM_PEOPLE = 4, 200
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
        described = {name: _describe(data) for name, data in self.every.items()}
        made = {
            table: stack({name: own[table] for name, own in described.items()}, "data_set")
            for table in described[POOL]
        }
        shared = [
            (b.name, a.name, len(a.items.index.intersection(b.items.index)))
            for a, b in combinations(self.every.values(), 2)
        ]
        made[READING_LOG] = self.responses.log
        made[COMMON_ITEMS] = pd.DataFrame(shared, columns=COMMON_ITEMS.names)
        return {table: frame for table, frame in made.items() if len(frame) or table is LEFT_OUT}

    def view(self) -> Block:
        pool, made = self.pool, self.tables()
        said = [f"The pool holds {len(pool.items)} items."]
        for reason, lost in pool.left_out.groupby(pool.left_out).groups.items():
            names = f" ({listed(lost)})" if len(lost) <= 6 else ""
            said += [f"Left out: {counted(len(lost), 'item')}{names}, {reason}."]
        if self.forms:
            said += [f"Forms analysed one by one: {listed(self.forms)}."]
        sizes = made[SIZES].drop(columns="n_effective" if pool.sampling.weights is None else [])
        shown = [SIZES.show(sizes.dropna(axis=1), paper=paper("Table 2")), published(self, 2)]
        for number, table in [(1, ITEM_TYPES), (3, COMMON_ITEMS), (4, GROUP_SIZES)]:
            if len(made.get(table, ())) > 1:
                keys = [column.name for column in table.columns[1:] if column.key]
                count = table.names[len(keys) + 1]
                wide = made[table].pivot_table(count, keys, "data_set", "sum", sort=False)
                shown += [table.show(wide.astype("Int64"), paper=paper(f"Table {number}"))]
                shown += [published(self, number)]
        return say(" ".join(said), *shown)

    def findings(self) -> list[Finding]:
        people = Sampling.concat([form.sampling for form in self.responses.forms.values()])
        forms, items = counted(len(self.responses.forms), "form"), len(self.responses.items)
        design = self.responses.sampled(people)
        size = f"{people.n:,} people took {forms}, with {items:,} items. {design}"
        found, kept = [Finding(Urgency.ASSUMED, "The sample", size)], len(self.pool.items)
        if dropped := (self.pool.left_out == LeftOut.SPARSE).sum():
            sparse = (
                f"The design is too sparse to search all {dropped + kept} items for clusters: too "
                f"many pairs were taken together by fewer than {MIN_JOINT} people. The search uses "
                f"the {kept} best-connected items, and the verdicts use whole forms."
            )
            found += [Finding(Urgency.CAUTION, "Few items in common", sparse)]
        return found


def _describe(data: DataSet) -> dict[Table, pd.DataFrame]:
    size = data.n, len(data.items), data.joint.trace() / data.n, len(data.left_out)
    kinds = data.items[["section", "type"]].fillna("not declared")
    groups = [
        (variable, str(group), n, *data.sampling.take((labels == group).to_numpy()).worth)
        for variable, labels in data.background.items()
        for group, n in labels.value_counts(sort=False).items()
    ]
    return {
        SIZES: pd.DataFrame([(*size, *data.sampling.worth)], columns=SIZES.names[1:]),
        LEFT_OUT: data.left_out.rename_axis("item").reset_index(name="reason"),
        ITEM_TYPES: kinds.groupby(["section", "type"]).size().reset_index(name="items"),
        GROUP_SIZES: pd.DataFrame(groups, columns=GROUP_SIZES.names[1:]),
    }


@step
def choose_data_sets(
    responses: Responses, pool_size: int | None = None, forms: int | Sequence[str] | None = None
) -> DataSets:
    """The pool of items over all forms, followed by the most-taken forms one by one.

    By default these are up to four forms of at least 200 people; `forms` is a number or a list.
    """
    responses = screen(responses)
    tops, unit = responses.items["max_score"], responses.unit
    problems = [
        f"Item {item} is scored up to {top * unit:g}, past the limit of {MAX_POINTS * unit:g} "
        "points. Recode it into bands, or list it in `exclude_items`."
        for item, top in tops[tops > MAX_POINTS].head().items()
    ]
    if pool_size and not MIN_ITEMS <= pool_size <= MAX_ITEMS:
        problems.append(f"pool_size: give a number from {MIN_ITEMS} to {MAX_ITEMS}.")
    sizes = pd.Series({name: len(form.scores) for name, form in responses.forms.items()})
    if isinstance(forms, Sequence):
        chosen, unknown = list(forms), [name for name in forms if name not in sizes]
        problems += [f"forms: there is no form '{f}'. {suggest(f, sizes.index)}" for f in unknown]
    else:
        least, count = (FORM_PEOPLE, DEFAULT_FORMS) if forms is None else (MIN_JOINT, forms)
        large = sizes[sizes >= least].sort_values(ascending=False, kind="stable")
        chosen = list(large.index[:count])
    if problems:
        raise InputError(*problems)
    apart = {}
    for form in chosen if len(sizes) > 1 else []:
        data = _cut(_sound_items(f"form {form}" if form == POOL else form, responses, [form]))
        if len(data.items) >= MIN_ITEMS:
            apart[form] = data
        elif isinstance(forms, Sequence):
            raise _too_sparse(f"forms: drop {form}, which has {sizes[form]:,} people. It", data)
    pool = _cut(_sound_items(POOL, responses, list(sizes.index), apart), pool_size or MAX_ITEMS)
    if len(pool.items) < MIN_ITEMS:
        raise _too_sparse(f"The design, whose largest form has {sizes.max():,} people,", pool)
    return DataSets(responses, pool, {data.name: data for data in apart.values()})


def usable_items(scores: Scores | DataSet) -> DataSet:
    """Drop items that are rare or constant, then the worst connected until the design can bear it.

    What is left has at most a third of its pairs missing, and every item is seen with at least a
    third of the others.

    >>> scores = pd.DataFrame({"Q1": [0, 1] * 30, "Q2": [0, 0, 1] * 20, "Q3": 1})
    >>> usable_items(scores).left_out.index.tolist()
    ['Q3']
    """
    data = data_sets.data_set(scores)
    takers, missing = np.diag(data.joint), data.joint < MIN_JOINT
    keep = (takers >= MIN_JOINT) & ~_constant(data)
    reasons = np.where(keep, LeftOut.SPARSE, LeftOut.CONSTANT)
    gaps = missing[:, keep].sum(axis=1)
    while (others := keep.sum() - 1) > 0:
        shares = gaps[keep] / others
        if shares.mean() <= MAX_IMPUTED and shares.max() <= 1 - MAX_IMPUTED:
            break
        worst = np.flatnonzero(keep)[np.lexsort((-takers[keep], shares))[-1]]
        keep[worst], gaps = False, gaps - missing[:, worst]
    return data.without(~keep, np.where(takers < MIN_JOINT, LeftOut.RARE, reasons))


def _constant(data: DataSet) -> np.ndarray:
    return data.people.sum(axis=1) - data.people.max(axis=1, initial=0) < MIN_MINORITY


def _cut(whole: DataSet, most: int = MAX_ITEMS) -> DataSet:
    """The usable ones among the `most` used items."""
    rank = np.argsort(-whole.people.sum(axis=1), kind="stable").argsort()
    data = usable_items(whole.without(rank >= most, LeftOut.LESS_USED))
    whole = whole.without(_constant(whole), LeftOut.CONSTANT)
    return replace(data, uncut=whole) if len(whole.items) > len(data.items) else data


def _sound_items(
    name: str, responses: Screened, forms: list[str], apart: Collection[str] = ()
) -> DataSet:
    """These forms, less what the checks set aside: everywhere, if it is so for most takers."""
    taken = [responses.forms[form] for form in forms]
    uses = pd.concat([form.scores.count() for form in taken], keys=forms, names=["form", "item"])
    aside = responses.set_aside[responses.set_aside["form"].isin(forms)]
    faulty = uses.index.isin(list(zip(aside["form"], aside["item"], strict=True)))
    balance = uses.mask(faulty, -uses).groupby("item").sum()
    reasons = aside.groupby("item")["reason"].first().astype("str")
    reasons = reasons[balance[reasons.index] <= 0]
    items = responses.items[responses.items.index.isin(balance.index.difference(reasons.index))]
    if len(forms) == 1:
        items = items.assign(position=responses.positions(forms[0]))
    elif "position" not in items:
        items = items.assign(position=responses.items.index.get_indexer(items.index))
    blocks, sizes = [], [len(form.scores) for form in taken]
    for label, form, first in zip(forms, taken, np.cumsum(sizes) - sizes, strict=True):
        columns = items.index.get_indexer(form.scores.columns)
        wanted = (columns >= 0) & ~form.scores.columns.isin(aside["item"][aside["form"] == label])
        if wanted.any():
            values = form.scores.to_numpy(dtype=np.float32)[:, wanted]
            blocks += [*data_sets.split(values, columns[wanted], first)]
    background = pd.concat([form.background for form in taken], ignore_index=True)
    sampling = Sampling.concat([form.sampling for form in taken])
    data = DataSet(name, items, (), background, sampling, reasons, responses.no_passages)
    if len(forms) > 1:
        numbers = np.repeat(np.arange(len(forms)), sizes)
        alone = np.where(np.isin(forms, list(apart))[numbers], numbers, -1)
        data = replace(data, form_taken=numbers, form=alone)
    return replace(data, responses=responses).holding(blocks)


def _too_sparse(subject: str, data: DataSet) -> InputError:
    lost = ", ".join(f"{n:,} {why}" for why, n in data.left_out.value_counts().items())
    return InputError(
        f"{subject} is too small or too sparse to analyse: {len(data.items)} items are usable"
        f"{f' ({lost})' if lost else ''}. It needs at least {MIN_ITEMS} items whose scores vary, "
        f"with most pairs of them taken together by {MIN_JOINT} people or more. Add sittings of "
        "the same forms, or give forms more items in common."
    )
