"""Read a study's responses, or refuse them with every reason at once."""

from dataclasses import replace

import numpy as np
import pandas as pd

from scorelab.data.candidates import layout_of
from scorelab.data.checking import Checked, check, sums_only
from scorelab.data.intake import LogLine
from scorelab.data.people.background import NOT_REPORTED
from scorelab.data.people.sample_design import read_persons
from scorelab.data.raw_forms import RawForm
from scorelab.data.scores import blanks
from scorelab.data.scores.points import count_from_zero
from scorelab.data.scores.values import OMITTED
from scorelab.data.settings import ResponseSettings
from scorelab.errors import InputError
from scorelab.names import quote, some
from scorelab.responses import MIN_GROUP, Form, Responses

MOST_PROBLEMS = 30
_MIXER = 6364136223846793005


def read_responses(settings: ResponseSettings) -> Responses:
    """The forms that a study uses: scored, recoded, and in an order that ignores the file's."""
    problems: list[str] = []
    try:
        checked = check(settings, problems)
    except InputError as error:
        problems += error.problems
    problems += settings.other_problems()
    if problems := list(dict.fromkeys(problems)):
        more = [f"... and {len(problems) - MOST_PROBLEMS} more."] * (len(problems) > MOST_PROBLEMS)
        raise InputError(*problems[:MOST_PROBLEMS], *more)
    return _assemble(checked)


def _assemble(checked: Checked) -> Responses:
    settings, notes = checked.intake.settings, checked.intake.notes
    forms, left_out = {}, {}
    for name in list(checked.forms):
        raw, who = checked.forms.pop(name), checked.attendance[name]
        points, background = raw.points, checked.background[name]
        for item, row in zip(raw.items, points, strict=True):
            count_from_zero(row, item, *checked.ranges[item.name])
        # A total or anchor score that is blank is unknown, never 0.
        rule = "not_given" if sums_only(settings) else settings.omitted
        omissions, not_given = blanks.settle(points, who, rule)
        responded, present = who.anyone(), checked.eligible[name]
        unscored = present & (not_given > 0) & sums_only(settings)
        weights = checked.weights[name]
        weightless = present & ~unscored & (weights is not None and weights == 0)
        usable = present & ~unscored & ~weightless
        unreported = usable & np.any(
            [c.array == NOT_REPORTED for _, c in background.items()], axis=0
        )
        dropped = unreported & (settings.missing_background == "drop")
        keep = usable & ~dropped
        steps = [
            ("Left out: no responses", "people", ~responded),
            ("Left out: not on both forms", "people", responded & ~present),
            ("Left out: total or anchor score missing", "people", unscored),
            ("Left out: weight of 0", "people", weightless),
            ("Left out: background missing", "people", dropped),
            ("Analysed", "people", keep),
            (f"Analysed with some background {NOT_REPORTED}", "people", unreported & keep),
            *((f"Absent from {s}", "people", keep & ~there) for s, there in who.present.items()),
        ]
        if keep.sum() >= MIN_GROUP:
            steps.append(("Omitted, scored 0", "responses", omissions[keep]))
            steps.append(("Not given", "responses", not_given[keep]))
        notes.append((name, "Read", "people", len(keep)))
        notes += [(name, step, unit, int(n.sum())) for step, unit, n in steps if n.any()]
        notes.append((name, "On the form", "items", len(raw.items)))
        if not keep.any():
            raise InputError(
                f"Form {quote(name)} has nobody left once people with missing values are "
                "dropped. Set `missing_background: keep`, or check `groups`."
            )
        if dropped.any():
            left_out[name] = _section_sums(points.compress(dropped, axis=1), who)
        forms[name] = _form(checked, name, raw, np.flatnonzero(keep))
    forms = _same_groups(_mean_weight_one(forms))
    read = Responses(forms, _item_table(checked), left_out=left_out)
    _note_design(read, settings, notes)
    lowest = settings.lowest_score or 0
    return replace(
        read,
        log=_log(notes),
        unit=checked.unit,
        sections={item.name: item.section for item in checked.intake.items},
        declared_points={
            item.name: item.max_score - (lowest if item.min_score is None else item.min_score)
            for item in checked.intake.items
            if item.max_score
        },
        layout=layout_of(checked, forms),
        no_passages=settings.passages == "none",
        blanks_declared=settings.omitted is not None,
    )


def _mean_weight_one(forms: dict[str, Form]) -> dict[str, Form]:
    if weights := [form.weights for form in forms.values() if form.weights is not None]:
        joined = np.concatenate(weights)
        mean = (joined / len(joined)).sum()
        for each in weights:
            each /= mean
    return forms


def _note_design(read: Responses, settings: ResponseSettings, notes: list[LogLine]) -> None:
    if clusters := [form.clusters for form in read.forms.values() if form.clusters is not None]:
        if (count := len(pd.unique(np.concatenate(clusters)))) == 1:
            raise InputError(
                f"`cluster_column`: everybody has the same {some(settings.cluster_columns)}, so "
                "it cannot give a standard error. Name the school or centre, or remove the key."
            )
        notes.append(("", "Sampled in", "clusters", count))
    if recurring := read.recurring:
        notes.append(("", "On more than one form", "identifiers", recurring))


def _section_sums(points: np.ndarray, who: blanks.Attendance) -> pd.DataFrame:
    parts = {section: points[rows] for section, rows in who.rows.items()}
    sums = {
        section: np.where(part.max(axis=0) < 0, np.nan, part.clip(0).sum(axis=0))
        for section, part in parts.items()
    }
    return pd.DataFrame(sums).sort_values(list(sums), ignore_index=True)


def _form(checked: Checked, name: str, raw: RawForm, people: np.ndarray) -> Form:
    background, declared = checked.background[name], checked.intake.declared
    persons = read_persons(raw, name, checked.intake.settings.person_column or "")
    design = [checked.weights[name], checked.clusters[name], persons]
    people = people[_canonical_order(raw.points, background, design, people)]
    scores, omitted = blanks.as_scores(raw.points, raw.items, people)
    weights, clusters, persons = (each if each is None else each[people] for each in design)
    return Form(
        scores,
        background.iloc[people].reset_index(drop=True),
        omitted if omitted.any() else None,
        weights,
        clusters,
        persons,
        declared.places(raw.items, name) if declared.listing else None,
    )


def _canonical_order(
    points: np.ndarray,
    background: pd.DataFrame,
    design: list[np.ndarray | None],
    people: np.ndarray,
) -> np.ndarray:
    """Sort by a hash of the responses, so that seeded steps ignore the order of the file.

    People with the same scores are ordered by their groups, each of which is known by its
    members' hashes and not by its name, and then by all else that can tell them apart.
    """
    digest, blanks = np.zeros((2, points.shape[1]), np.int64)
    for row, lowest in zip(points, points.min(axis=1), strict=True):
        digest *= _MIXER  # wraps around
        digest += row
        if lowest < 0 and (omitted := row == OMITTED).any():
            digest -= omitted * np.int8(OMITTED)
            blanks *= _MIXER
            blanks += omitted
    digest = pd.util.hash_array(digest[people])
    ties = np.zeros(len(people), np.uint64)
    for _, column in background.items():
        codes = column.array.codes[people]
        identity = np.zeros(len(column.array.categories), np.uint64)
        np.add.at(identity, codes, digest)
        ties += pd.util.hash_array(identity)[codes]
    order = np.argsort(digest)
    # Only people with the same scores need the other keys, and on a long test they are few.
    same = digest[order[1:]] == digest[order[:-1]]
    at = np.flatnonzero(np.r_[same, False] | np.r_[False, same])
    tied = order[at]
    rest = [each[people[tied]] for each in (*design[::-1], blanks) if each is not None]
    order[at] = tied[np.lexsort((*rest, ties[tied], digest[tied]))]
    return order


def _same_groups(forms: dict[str, Form]) -> dict[str, Form]:
    """Drop the groups that nobody analysed is in, on any form."""
    for variable, column in next(iter(forms.values())).background.items():
        sizes = sum(
            np.bincount(form.background[variable].array.codes, minlength=len(column.cat.categories))
            for form in forms.values()
        )
        used = column.cat.categories[np.flatnonzero(sizes)]
        for form in forms.values() if not np.all(sizes) else ():
            form.background[variable] = form.background[variable].cat.set_categories(used)
    return forms


def _item_table(checked: Checked) -> pd.DataFrame:
    items, unused = (
        checked.items,
        len(checked.intake.items) - len({i.column for i in checked.items}),
    )
    lows = [checked.ranges[item.name][0] for item in items]
    for step, count in (
        ("Declared but on no form of the study", unused),
        ("Counted in half points", len(items) * (checked.unit < 1)),
        ("Reversed", sum(item.reverse for item in items)),
        ("Scored with a key", sum(bool(item.key) for item in items)),
        ("Coded from 1 or more, recounted from 0", sum(map(bool, lows))),
    ):
        if count:
            checked.intake.notes.append(("", step, "items", count))
    return pd.DataFrame(
        {
            "section": [item.section for item in items],
            "type": pd.array([item.type for item in items], dtype="str"),
            "passage": pd.array([item.passage for item in items], dtype="str"),
            "max_score": [high - low for low, high in (checked.ranges[i.name] for i in items)],
            "position": checked.intake.declared.places(items),
            "reverse": [item.reverse for item in items],
        },
        index=pd.Index([item.name for item in items], name="item"),
    )


def _log(notes: list[tuple[str, str, str, int]]) -> pd.DataFrame:
    log = pd.DataFrame(notes, columns=["form", "step", "unit", "count"])
    log["form"] = log["form"].replace("", "All forms")
    return log
