"""Which items and which forms are analysed, and the checks that only this study can make."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from scorelab.errors import InputError
from scorelab.names import suggest
from scorelab.psychometrics import checks
from scorelab.psychometrics.irt.sample import MAX_POINTS
from scorelab.psychometrics.sampling import Sampling
from scorelab.psychometrics.scores import Scores
from scorelab.responses import Responses
from scorelab.subscores.sample.data_sets import (
    MIN_JOINT,
    MIN_MINORITY,
    POOL,
    Booklet,
    DataSet,
    LeftOut,
    data_set,
    split,
)
from scorelab.subscores.sample.description import DataSets
from scorelab.subscores.settings import SubscoreSettings
from scorelab.subscores.steps import step
from scorelab.subscores.structure.factors import most_dimensions
from scorelab.subscores.structure.rotation import ROTATIONS
from scorelab.subscores.structure.search import MAX_CLUSTERS

MIN_ITEMS, MAX_ITEMS = 6, 600
MAX_IMPUTED = 1 / 3
DEFAULT_FORMS, FORM_PEOPLE = 4, 200


@step
def choose_data_sets(
    responses: Responses,
    pool_size: int | None = None,
    forms: int | Sequence[str] | None = None,
) -> DataSets:
    """The pool of items over all forms, followed by the most-taken forms one by one.

    By default these are up to four forms of at least 200 people; `forms` is a number or a list.
    """
    responses = checks.screen(responses)
    tops, unit = responses.items["max_score"], responses.unit
    problems = [
        f"Item {item} is scored up to {top * unit:g}, past the limit of {MAX_POINTS * unit:g} "
        "points. Recode it into bands, or list it in `exclude_items`."
        for item, top in tops[tops > MAX_POINTS].head().items()
    ]
    if pool_size and not MIN_ITEMS <= pool_size <= MAX_ITEMS:
        problems.append(f"pool_size: give a number from {MIN_ITEMS} to {MAX_ITEMS}.")
    if problems:
        raise InputError(*problems)
    pool = _gather(POOL, responses, list(responses.forms), pool_size or MAX_ITEMS)
    if len(pool.items) < MIN_ITEMS:
        raise InputError(_too_sparse(pool, responses))
    sets, numbers = {POOL: pool}, dict.fromkeys(responses.forms, -1)
    for form in _chosen_forms(responses, forms):
        name = f"form {form}" if form == POOL else form
        data = _gather(name, responses, [form], MAX_ITEMS)
        if len(data.items) >= MIN_ITEMS:
            sets[name], numbers[form] = data, len(sets)
        elif isinstance(forms, Sequence):
            raise InputError(
                f"forms: form {form} has {len(responses.forms[form].scores):,} people and "
                f"{len(data.items)} usable items, but an analysis needs {MIN_JOINT} people and "
                f"{MIN_ITEMS} items whose scores vary. Take it off the list."
            )
    if len(sets) > 1:
        everyone = np.repeat(
            list(numbers.values()), [len(f.scores) for f in responses.forms.values()]
        )
        whole = pool.uncut and replace(pool.uncut, form=everyone[pool.uncut.background.index])
        sets[POOL] = replace(pool, form=everyone[pool.background.index], uncut=whole)
    if responses.settings is not None:
        _check(sets, responses.settings)
    return DataSets(responses, sets.pop(POOL), sets)


def usable_items(scores: Scores | DataSet) -> DataSet:
    """Drop items that are rare or constant, then the worst connected until the design can bear it.

    What is left has at most a third of its pairs missing, and every item is seen with at least a
    third of the others.

    >>> scores = pd.DataFrame({"Q1": [0, 1] * 30, "Q2": [0, 0, 1] * 20, "Q3": 1})
    >>> usable_items(scores).left_out.index.tolist()
    ['Q3']
    """
    data = data_set(scores)
    counts = data.people.to_numpy()
    reasons = np.where(_constant(data), LeftOut.CONSTANT.value, "").astype(object)
    reasons[counts.sum(axis=1) < MIN_JOINT] = LeftOut.RARE
    missing, keep = data.joint < MIN_JOINT, reasons == ""
    gaps = missing[:, keep].sum(axis=1)
    while (others := keep.sum() - 1) > 0:
        shares = gaps[keep] / others
        if shares.mean() <= MAX_IMPUTED and shares.max() <= 1 - MAX_IMPUTED:
            break
        worst = np.flatnonzero(keep)[np.lexsort((-counts.sum(axis=1)[keep], shares))[-1]]
        keep[worst], reasons[worst] = False, LeftOut.SPARSE
        gaps -= missing[:, worst]
    return data.without(pd.Series(reasons, data.items.index, dtype="str")[~keep])


def _check(sets: Mapping[str, DataSet], settings: SubscoreSettings) -> None:
    """Raise InputError, with every problem at once, if these data sets cannot bear the settings."""
    problems = []
    if settings.rotation not in ROTATIONS:
        problems.append(
            f"rotation: '{settings.rotation}' is unknown. Choose from {', '.join(ROTATIONS)}."
        )
    smallest = min(sets.values(), key=lambda data: len(data.items))
    size = len(smallest.items)
    for key, most in [("dimensions", most_dimensions(size)), ("clusters", min(size, MAX_CLUSTERS))]:
        if (getattr(settings, key) or 0) > most:
            problems.append(
                f"{key}: at most {most} can be fitted to the {size} items of the data set "
                f"'{smallest.name}'. Lower it, or leave it out."
            )
    if problems:
        raise InputError(*problems)


def _gather(name: str, responses: checks.Screened, forms: list[str], most: int) -> DataSet:
    """The usable ones among the `most` used items of these forms."""
    whole = _sound_items(name, responses, forms)
    if not whole.blocks:
        return whole
    uses = whole.people.sum(axis=1).sort_values(ascending=False, kind="stable")
    data = usable_items(whole.without(pd.Series(LeftOut.LESS_USED.value, uses.index[most:], "str")))
    whole = whole.without(
        pd.Series(LeftOut.CONSTANT.value, whole.items.index[_constant(whole)], "str")
    )
    return replace(data, uncut=whole) if len(whole.items) > len(data.items) else data


def _sound_items(name: str, responses: checks.Screened, forms: list[str]) -> DataSet:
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
    blocks: list[Booklet] = []
    first_row = 0
    for label, form in zip(forms, taken, strict=True):
        columns = items.index.get_indexer(form.scores.columns)
        wanted = (columns >= 0) & ~form.scores.columns.isin(aside["item"][aside["form"] == label])
        if wanted.any():
            values = form.scores.to_numpy(dtype=np.float32)[:, wanted]
            blocks += split(values, columns[wanted], first_row)
        first_row += len(form.scores)
    background = pd.concat([form.background for form in taken], ignore_index=True)
    sampling = Sampling.concat([form.sampling for form in taken])
    data = DataSet(name, items, (), background, sampling, reasons, None, responses.no_passages)
    numbers = np.repeat(np.arange(len(taken)), [len(form.scores) for form in taken])
    form_taken = numbers if len(taken) > 1 else None
    return replace(data, form_taken=form_taken, responses=responses).holding(blocks)


def _constant(data: DataSet) -> np.ndarray:
    counts = data.people.to_numpy()
    return counts.sum(axis=1) - counts.max(axis=1) < MIN_MINORITY


def _chosen_forms(responses: Responses, forms: int | Sequence[str] | None) -> list[str]:
    sizes = pd.Series({name: len(form.scores) for name, form in responses.forms.items()})
    if isinstance(forms, Sequence):
        problems = [
            f"forms: there is no form '{name}'. {suggest(name, sizes.index)}"
            for name in forms
            if name not in sizes
        ]
        if problems:
            raise InputError(*problems)
        return list(dict.fromkeys(forms)) if len(sizes) > 1 else []
    if len(sizes) == 1:
        return []
    large = sizes[sizes >= (FORM_PEOPLE if forms is None else MIN_JOINT)]
    count = DEFAULT_FORMS if forms is None else forms
    return list(large.sort_values(ascending=False, kind="stable").index[:count])


def _too_sparse(pool: DataSet, responses: Responses) -> str:
    lost = ", ".join(f"{n:,} {why}" for why, n in pool.left_out.value_counts().items())
    largest = max(len(form.scores) for form in responses.forms.values())
    return (
        f"The design is too small or too sparse to analyse: {len(pool.items)} items are usable"
        f"{f' ({lost})' if lost else ''}, and the largest form has {largest:,} people. It needs at "
        f"least {MIN_ITEMS} items whose scores vary, with most pairs of them taken together by "
        f"{MIN_JOINT} people or more. Add sittings of the same forms, or give forms more items in "
        "common."
    )
