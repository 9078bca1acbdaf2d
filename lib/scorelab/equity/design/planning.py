"""From responses and a study's settings to a checked design, or a refusal with its reasons."""

import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from scorelab.equity.analysis.ways import check_links
from scorelab.equity.design import bank, samples, scales
from scorelab.equity.design.structure import COMPOSITE, FEWEST_ANCHORS, Design, Section, Subgroup
from scorelab.equity.settings import ANCHOR_ITEM, TOTAL_ITEM, EquitySettings, Method
from scorelab.errors import InputError
from scorelab.names import match, quote, some, suggest
from scorelab.psychometrics.checks import Screened, screen
from scorelab.responses import Responses


def plan(
    responses: Responses, settings: EquitySettings, scale: pd.DataFrame | None = None
) -> Design:
    """Check the data and the links, and work out sections, anchors, subgroups and the DTM.

    `settings` has the keys of a score equity study file. `scale` has the columns section, form,
    raw and scale; by default it is the table that those keys name.
    """
    design = lay_out(responses, settings, scale)
    return check_links(design) if design.reference_forms else design


def lay_out(
    responses: Responses, settings: EquitySettings, scale: pd.DataFrame | None = None
) -> Design:
    """The design before its links are checked."""
    if settings.same_people():
        screened = samples.screen_single_group(responses, settings.used_forms())
    else:
        screened = screen(responses, keep_raw_scores=True)
    banked = bank.banked_forms(settings, screened)
    fingerprints = dict(_fingerprints(screened, banked, settings))
    screened = samples.in_own_steps(screened)
    method = bank.banked_method(settings, banked)
    forms = {name: screened.forms[name] for name in settings.used_forms() if name not in banked}
    items = {name: screened.items.loc[form.scores.columns] for name, form in forms.items()} | banked
    if problems := [*_unsuited(settings, screened.items), *_stray_anchors(settings, items)]:
        raise InputError(*problems)
    scale = scales.read_scale(settings) if scale is None else scale
    operational = scales.read_scale(settings, "operational")
    planner = _Planner(screened, settings, method, items, scale, operational)
    sections, names = {}, list(items[settings.new_form]["section"].unique())
    for name in names:
        try:
            sections[name] = planner.section(name)
        except InputError as error:
            problems += error.problems
    composite = _composite(settings.composite, names, problems)
    cuts = _cut_scores(settings, sections, composite, problems) if list(sections) == names else {}
    if scale is None:
        problems += _cuts_lost_to_rounding(cuts, screened.unit)
    if problems := method.problems() + problems:
        raise InputError(*problems)
    if method.uses_items and all(section.few_tasks for section in sections.values()):
        method = method.without_model
    as_read = [screened.source.forms[name].background for name in forms]
    subgroups = tuple(
        Subgroup(variable, group)
        for variable in settings.variables
        for group in as_read[0][variable].cat.categories
        if any((background[variable] == group).any() for background in as_read)
    )
    return Design(
        new_form=settings.new_form,
        reference_forms=tuple(settings.reference_forms),
        sections=sections,
        subgroups=subgroups,
        method=method,
        max_scores=screened.items["max_score"].astype(int),
        composite=composite,
        cut_scores=cuts,
        min_group_size=settings.min_group_size,
        people={name: form.sampling for name, form in forms.items()},
        fingerprints=fingerprints,
        responses=screened,
        checks=screened.checks,
        settings=settings,
    )


@dataclass(frozen=True)
class _Planner:
    """What the sections are made from. `items` is by form: rows of the items table or the bank."""

    responses: Screened
    settings: EquitySettings
    method: Method
    items: dict[str, pd.DataFrame]
    scale: pd.DataFrame | None
    operational: pd.DataFrame | None

    def section(self, name: str) -> Section:
        """One section, or a refusal."""
        settings, responses, new = self.settings, self.responses, self.settings.new_form
        declared = responses.items[responses.items["section"] == name]
        point, rated = declared["point"].iloc[0], samples.few_tasks(name, responses, settings)
        method = self.method.without_model if rated and self.method.uses_items else self.method
        items = {form: rows[rows["section"] == name] for form, rows in self.items.items()}
        unscored = settings.unscored_items({form: rows.index for form, rows in items.items()})
        sat, problems = {}, []
        for form in settings.used_forms():
            if form in responses.forms:
                maxima = declared["max_score"][declared.index.isin(items[form].index)]
                top = round(settings.total_max(form) / point)
                sat[form] = samples.form_sample(responses.forms[form], maxima, unscored, top)
            else:
                sat[form] = bank.banked_sample(items[form], unscored)
            faults = samples.faults(sat[form], declared, method, settings.min_group_size)
            problems += [f"Section {name}, form {form}: {fault}" for fault in faults]
        anchors, set_aside, faulty = {}, {}, responses.set_aside
        fewest = 1 if rated or settings.score_columns else FEWEST_ANCHORS
        for form in settings.reference_forms:
            common = self._offered(sat[new].items.intersection(sat[form].items, sort=False), form)
            if method.anchored and len(common) < fewest:
                problems.append(
                    f"Section {name}: forms {new} and {form} have {len(common) or 'no'} common "
                    f"items to link with, and at least {fewest} are needed. Give common items one "
                    "name on both forms and check anchors, or set 'design: random_groups' if the "
                    "forms were handed out at random, or 'design: single_group' if the same people "
                    "took both. One rated task is enough only without an item model."
                )
            found = faulty[faulty["form"].isin([new, form]) & faulty["item"].isin(common)]
            set_aside[form] = list(found.itertuples(index=False, name=None))
            anchors[form] = common[~common.isin(found["item"])]
        if problems and settings.reference_forms:
            raise InputError(*problems)
        scaled = settings.reference_forms or [new]
        tables = {
            form: scales.rows_for(self.scale, "scale", name, form, sat[form].top * point)
            for form in scaled
            if self.scale is not None
        }
        reporting = scales.reporting(name, tables, sat[scaled[0]].top, point, settings)
        section = Section(sat, anchors, set_aside, bool(anchors), rated, **reporting)
        for form in [form for form in scaled if sat[form].banked]:
            section = bank.with_bank_checked(section, name, form, items[form], settings)
        return replace(section, operational=self._operational(name, section, point))

    def _offered(self, common: pd.Index, form: str) -> pd.Index:
        """Those of the items in common with a form that the study file lets link."""
        if not self.method.anchored:
            return common[:0]
        if self.settings.score_columns:
            return common[common.isin([ANCHOR_ITEM, f"{ANCHOR_ITEM} {form}"])]
        named = self.settings.anchors or None
        if isinstance(named, Mapping):
            named = named.get(match(form, named))
        return common if named is None else common[common.isin([match(n, common) for n in named])]

    def _operational(self, name: str, section: Section, point: float) -> tuple[np.ndarray, ...]:
        """The conversion that the programme reported, as given and unrounded, if there is one."""
        if self.operational is None:
            return ()
        new, (low, high) = self.settings.new_form, section.limits
        raw = np.arange(section.samples[new].top + 1)
        rows = scales.rows_for(self.operational, "operational", name, new, raw[-1] * point)
        given = scales.Scale.of(rows, point)
        if (np.abs(given.scale[[0, -1]] - section.limits) > (high - low) / 4).any():
            raise InputError(
                f"operational: section {name} runs from {given.scale[0]:g} to {given.scale[-1]:g}, "
                f"but the reference form's scores from {low:g} to {high:g}. Give that form's "
                "`scale`, and check that both are on one scale."
            )
        return given(raw), scales.unrounded(given, section.step)(raw)


def _fingerprints(responses: Responses, banked: dict, settings: EquitySettings) -> Iterator[tuple]:
    """Equal for one form's data in two studies, so that their errors can be seen to be shared."""
    for name, form in responses.forms.items():
        scores = form.scores
        counts = scores[TOTAL_ITEM].value_counts() if settings.score_columns else scores.sum()
        yield name, zlib.crc32(np.sort(counts.to_numpy(dtype=np.int64)).data)
    for name, rows in banked.items():
        yield name, zlib.crc32(np.sort(bank.bank_curves(rows["curves"]).parameters).data)


def _unsuited(settings: EquitySettings, items: pd.DataFrame) -> Iterator[str]:
    """Why these items cannot be equated as the study file asks."""
    if settings.score_columns and (method := Method.of(settings)).uses_items:
        yield (
            f"'equating: {method.equating}' needs item scores, and score_columns gives only totals."
            f" Choose a method that does not, such as {method.without_model.equating}."
        )
    if shared := [item for item, also in items.get("also", {}).items() if also]:
        yield (
            f"The items table has {some(shared)} in several sections, but each section is equated "
            "by itself. List each item under one section, or give such tasks their own section."
        )


def _stray_anchors(settings: EquitySettings, items: dict[str, pd.DataFrame]) -> Iterator[str]:
    """What is wrong with the key `anchors`, given each form's items."""
    chosen, references, new = settings.anchors, settings.reference_forms, settings.new_form
    if chosen and not Method.of(settings).anchored:
        yield f"'design: {settings.design}' uses no anchors. Remove one of the two keys."
    for key, names in chosen.items() if isinstance(chosen, Mapping) else [("", chosen or [])]:
        if not (partners := [form for form in references if not key or match(key, [form])]) and key:
            yield f"anchors: {quote(key)} is no reference form. {suggest(key, references)}"
            continue
        common = [i for form in partners for i in items[new].index.intersection(items[form].index)]
        if stray := [name for name in names if not match(name, common + settings.exclude_items)]:
            yield (
                f"anchors: {some(stray)} must be on form {new} and on {key or 'a reference form'}. "
                "Check the names, or remove them."
            )


def _composite(chosen: list[str] | bool | None, sections: list, problems: list) -> tuple[str, ...]:
    """The sections whose scores are added up."""
    wanted = sections if chosen is True else chosen or []
    parts = tuple(dict.fromkeys(match(name, sections) or name for name in wanted))
    if parts and (len(parts) < 2 or not set(parts) <= set(sections)):
        problems.append(f"composite: name two or more of the sections ({', '.join(sections)}).")
    if parts and COMPOSITE in sections:
        problems.append(f"composite: a section is already called {COMPOSITE}. Rename it.")
    return tuple(part for part in parts if part in sections)


def _cuts_lost_to_rounding(cuts: dict[str, tuple[float, ...]], unit: float) -> list[str]:
    """Six marks of 10/12 earn 5 in a quiz program, but its export's 0.83 add up to 4.98."""
    rounded = round(unit * 20, 6) % 1 > 0  # steps such as 0.25 or 0.1 are exact
    below = {mark: int(mark / unit + 1e-6) for marks in cuts.values() for mark in marks}
    return [
        f"cut_scores: {mark:g} is just above {n * unit:g}, the sum of {n} marks rounded to "
        f"{unit:.2f}. Write {n * unit:g} if that passes, or else the next score up."
        for mark, n in below.items()
        if rounded and 1e-6 < mark - n * unit <= 0.005 * n
    ]


def _cut_scores(
    settings: EquitySettings, sections: dict[str, Section], composite: tuple, problems: list[str]
) -> dict[str, tuple[float, ...]]:
    """The cut scores of each reported score that has any."""
    chosen, cuts = settings.cut_scores or {}, {}
    if not isinstance(chosen, Mapping):
        chosen = dict.fromkeys([COMPOSITE] if composite else sections, chosen)
    ranges = {name: np.array(section.limits) for name, section in sections.items()}
    if composite:
        ranges[COMPOSITE] = np.sum([ranges[name] for name in composite], axis=0)
    for key, marks in chosen.items():
        if not (name := match(key, ranges) or ""):
            problems.append(f"cut_scores: {key} is not a reported score ({', '.join(ranges)}).")
            continue
        cuts[name] = tuple(np.unique(marks).astype(float).tolist())
        low, high = ranges[name]
        problems += [
            f"cut_scores: {mark:g} is outside the scores of {name}, {low:g} to {high:g}."
            for mark in cuts[name]
            if not low - 1e-9 <= mark <= high + 1e-9
        ]
    return cuts
