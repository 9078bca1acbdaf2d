"""Which of the common items link the new form to each reference form."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from scorelab.equity.design.raw_scores import ANCHOR_ITEM
from scorelab.equity.design.structure import FormSample
from scorelab.equity.methods import Method
from scorelab.names import match, quote, some, suggest

FEWEST_ANCHORS = 3


def named_anchors(
    settings: Any, method: Method, on_form: Mapping[str, pd.Index], problems: list[str]
) -> dict[str, list[str]]:
    """The anchors that the study file names for each reference form, as the data spell them."""
    chosen, references = settings.anchors, settings.reference_forms
    if chosen and not method.anchored:
        problems.append(f"'design: {method.design}' uses no anchors. Remove one of the two keys.")
    if not chosen or not method.anchored:
        return {}
    named: dict[str, list[str]] = {}
    new = on_form[settings.new_form]
    for key, names in chosen.items() if isinstance(chosen, Mapping) else [("", chosen)]:
        partners = [match(key, references)] if key else references
        if not all(partners):
            problems.append(
                f"anchors: {quote(key)} is no reference form. {suggest(key, references)}"
            )
            continue
        common = [item for item in new if any(item in on_form[str(form)] for form in partners)]
        found = {name: match(name, [*common, *settings.exclude_items]) for name in names}
        if stray := [name for name, item in found.items() if item is None]:
            problems.append(
                f"anchors: {some(stray)} must be on form {settings.new_form} and on "
                f"{key or 'a reference form'}. Check the names, or remove them."
            )
        named |= dict.fromkeys(map(str, partners), list(filter(None, found.values())))
    return named


def choose_anchors(
    section: str,
    samples: dict[str, FormSample],
    named: Mapping[str, list[str]],
    faulty: pd.DataFrame,
    fewest: int,
    settings: Any,
    problems: list[str],
) -> tuple[dict[str, pd.Index], dict[str, list[tuple[str, str, str]]]]:
    """By reference form: the anchors, and the `faulty` (form, item, reason) that cannot be any."""
    anchors, set_aside, new = {}, {}, settings.new_form
    for form in settings.reference_forms:
        common = _offered(samples[new], samples[form], form, named, settings)
        if Method.of(settings).anchored and len(common) < fewest:
            problems.append(
                f"Section {section}: forms {new} and {form} have {len(common) or 'no'} common "
                f"items to link with, and at least {fewest} are needed. Give common items one "
                "name on both forms and check anchors, or set 'design: random_groups' if the "
                "forms were handed out at random, or 'design: single_group' if the same people "
                "took both."
            )
        found = faulty[faulty["form"].isin([new, form]) & faulty["item"].isin(common)]
        set_aside[form] = list(zip(found["form"], found["item"], found["reason"], strict=True))
        anchors[form] = common[~common.isin(found["item"])]
    return anchors, set_aside


def _offered(
    new: FormSample, reference: FormSample, form: str, named: Mapping[str, list[str]], settings: Any
) -> pd.Index:
    """The common items, or those of them that the study file names."""
    common = new.items[new.items.isin(reference.items)]
    if not Method.of(settings).anchored:
        return common[:0]
    if settings.score_columns:
        return common[common.isin([ANCHOR_ITEM, f"{ANCHOR_ITEM} {form}"])]
    return common[common.isin(named.get(form, common))]
