"""A form's people while they are read: who they are, their sampling and what their blanks mean."""

import re
from dataclasses import dataclass, replace
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
from scipy.special import betainc

from scorelab.data.files.columns import Column, Table
from scorelab.data.intake import Intake
from scorelab.data.items import Item
from scorelab.errors import InputError
from scorelab.names import BLANKS, fold, number, quote, some, tidy_all
from scorelab.psychometrics.sampling import identify
from scorelab.responses import MIN_GROUP, Responses

# A block of blanks is at least this many items, shared by this many people and this share.
BLOCK_ITEMS, BLOCK_PEOPLE, BLOCK_SHARE = 3, 10, 0.05
BLANK, OMITTED, NOT_GIVEN = -1, -2, -3
MOST_DIFFERING = 0.25  # of people whose group differs between forms; age may, for some
_GROUPED = re.compile(r"[1-9]\d{0,2}[,.]\d{3}")
_SHORTENED = re.compile(r"\d[.,]\d+E\+\d\d", re.IGNORECASE)
_UNNAMED = identify(["", "NA", "."])
CHANCE = 1e-6  # that two samples of different people are taken for the same
NOTABLE = 0.02  # the share of a sample that may also be in the other


@dataclass(eq=False)
class RawForm:
    """People in the order of the file. `table` describes them, and `rows` numbers them there.

    `points` is items by people, with negative codes for blanks. `sections` has each section's own
    items, and after them those that sections share; `present` is who answered any of them.
    `design` is what a `Form` takes of weights, clusters and persons. `left` has those who are not
    `kept`, by the reason.
    """

    intake: Intake
    name: str
    table: Table
    items: list[Item]
    points: np.ndarray
    file_order: np.ndarray  # of the items' columns

    def __post_init__(self) -> None:
        self.settings, self._fault = self.intake.settings, partial(self.intake.fault, self.table)
        names = np.array([item.part for item in self.items])
        parts = dict.fromkeys(item.part for item in sorted(self.items, key=lambda i: len(i.also)))
        self.sections = {name: np.flatnonzero(names == name) for name in parts}
        self.present = {s: self.points[at].max(axis=0) >= 0 for s, at in self.sections.items()}
        self.zeros: dict[str, int] = {}  # by section, how many were read as absent
        self.design: dict[str, np.ndarray] = {}
        self.rows = np.arange(self.table.size) if self.table.rows is None else self.table.rows
        self.kept = np.ones(self.table.size, bool)
        self.left: dict[str, np.ndarray] = {}

    def note(self, step: str, unit: str, count: int | np.integer) -> None:
        self.intake.note(step, unit, count, self.name)

    def leave_out(self, reason: str, people: np.ndarray) -> None:
        self.left[reason] = self.left.get(reason, False) | (self.kept & people)
        self.kept &= ~people

    def _identities(self, column: Column) -> np.ndarray:
        """A spreadsheet saves a long number as 1.23457E+15, which many people then share."""
        if "+" in "".join(column.values):
            short = np.array([bool(_SHORTENED.fullmatch(value)) for value in column.values])
            fault = "is a number that has lost digits. Export that column again, as text"
            self._fault(column, short[column.codes], fault)
        return identities(column)

    def read_persons(self) -> None:
        """Everybody's identifier. Someone who has none matches nobody on another form."""
        if (column := self.table.columns.get(self.settings.person_column or "")) is None:
            return
        column = column.compact()
        self.design["persons"] = persons = self._identities(column)
        unnamed = np.isin(persons, _UNNAMED)
        persons[unnamed] = pd.util.hash_array(np.arange(unnamed.sum())) + identify([self.name])
        if pd.Index(persons).has_duplicates:
            typed = pd.Index(tidy_all(column.values))[column.codes]  # where 007 need not be 7
            names = pd.Index(persons) if self.settings.same_people() else typed
            fault = (
                "is on one form twice. Keep one row. If people sit more than once, name this "
                "column in `cluster_column`, not in `id_column`"
            )
            self._fault(column, names.isin(names[names.duplicated() & ~unnamed][:1]), fault)

    def read_weights(self) -> None:
        """Everybody's weight. Only those who are kept need one."""
        if (column := self.table.columns.get(self.settings.weight_column or "")) is None:
            return
        column = column.compact()
        values = np.array(pd.to_numeric(np.array(column.values, object), errors="coerce"), float)
        unread = np.flatnonzero(~np.isfinite(values))
        values[unread] = np.array([number(column.values[code]) for code in unread], float)
        self.design["weights"] = weights = values[column.codes]
        fault = "is no weight. Give everybody a positive number, or 0 to leave a few people out"
        usable = weights >= 0 if weights[self.kept].any() else weights > 0
        self._fault(column, self.kept & ~usable, fault)
        # 1,234 is in doubt beside 987.5, or where all those without a separator are such as 987.
        broken, text = np.flatnonzero(values % 1 > 0), "".join(column.values)
        mixed, hundreds = "," in text and "." in text, (values[values % 1 == 0] >= 100).any()
        if mixed or hundreds:
            grouped = [code for code in broken if _GROUPED.fullmatch(column.values[code].strip())]
            doubtful = np.isin(column.codes, grouped) & (mixed or len(grouped) == len(broken))
            fault = "could hold thousands or decimals. Save weights without thousands separators"
            self._fault(column, doubtful, fault)
        self.leave_out("weight of 0", weights == 0)

    def read_clusters(self) -> None:
        """Everybody's cluster: the values of all its columns together."""
        listed = self.settings.group_missing_codes
        missing = BLANKS if listed is None else {"", *map(fold, listed)}
        for column in filter(None, map(self.table.columns.get, self.settings.cluster_columns)):
            column = column.compact()
            folded = replace(column, values=list(map(fold, column.values)))
            unknown = np.array([value in missing for value in folded.values])[column.codes]
            fault = "is no cluster. Fill it in; a person who is in none needs a value of their own"
            self._fault(column, self.kept & unknown, fault)
            outer = pd.util.hash_array(self.design["clusters"]) if "clusters" in self.design else 0
            self.design["clusters"] = self._identities(folded) + outer

    def settle_blanks(self, external: set[str]) -> None:
        """Find who was absent from each section, and make each blank OMITTED or NOT_GIVEN.

        Whoever sat only a section or only its `external` anchor is absent, since scoring the
        missed half as all wrong would bend the link. A blank total is unknown, and never 0.
        """
        settings, voided = self.settings, np.zeros(self.table.size, bool)
        omitted = "not_given" if settings.sum_columns() else settings.omitted
        anchor = np.array([item.name in external for item in self.items], bool)
        for section, rows in self.sections.items():
            present, halves = self.present[section], (rows[anchor[rows]], rows[~anchor[rows]])
            if all(map(len, halves)):
                one_only = np.not_equal(*(self.points[half].max(axis=0) >= 0 for half in halves))
                present &= ~one_only
                voided |= one_only
            item, expected = self.items[rows[0]], np.zeros(self.table.size, bool)
            if item.also:  # Whoever sat all of its sections was given a task that they share.
                sat = [self.present.get(name, present) for name in (item.section, *item.also)]
                expected = np.all(sat, axis=0)
                present |= expected
            if settings.zeros == "absent":
                nothing = present & ~expected & (self.points[rows].max(axis=0) == 0)
                present &= ~nothing
                self.zeros[section] = int(nothing.sum())
            if present.all() and self.points[rows].min() >= 0:
                continue
            points = self.points[rows]
            blank = (points == BLANK) & present
            few = self.intake.saved and self.table.size < BLOCK_PEOPLE
            if omitted is None and not few and not self.intake.problems:
                self._question(section, blank)
            wrong = (points == OMITTED) & present
            np.putmask(points, (points < 0) | ~present, NOT_GIVEN)
            np.putmask(points, wrong if omitted == "not_given" else wrong | blank, OMITTED)
            self.points[rows] = points
        step = "Sat only a section or only its external anchor, so absent from it"
        self.note(step, "people", voided.sum())
        for section, n in self.zeros.items():
            self.note(f"Scored 0 throughout {section}, so absent from it", "people", n)

    def _question(self, section: str, blank: np.ndarray) -> None:
        """Refuse blanks that may be items never given: most of an item, or a shared block."""
        rows, size = self.sections[section], int(self.present[section].sum())
        counts = np.count_nonzero(blank, axis=1)
        # The items may have been given in either order.
        orders = [self.intake.declared.places(self.items, self.name)[rows], self.file_order[rows]]
        if (mostly := np.flatnonzero(counts > size / 2)).size:
            block, people = mostly, counts[mostly].min()
        else:
            block, people = _shared_block(blank, max(BLOCK_PEOPLE, BLOCK_SHARE * size), orders)
        if people:
            self.intake.problems.append(
                f"Form {quote(self.name)}: {people:,} of {size:,} people leave "
                f"{some([self.items[row].column for row in rows[block]], 4)} blank. If that is "
                "another form, tell it apart in `form_column`. If they skipped or did not reach "
                "them, set `omitted: wrong` to score blanks 0, or `omitted: not_given` to leave "
                "them out."
            )

    def scores(self, people: np.ndarray) -> tuple[pd.DataFrame, np.ndarray]:
        """Settled points as a `Form` holds them: these people's scores, and which were omitted."""
        scores = np.empty((len(self.items), len(people)), np.float32)
        omitted, values = np.zeros(scores.shape, bool), np.array(list(self.intake.values))
        for row, blank, everybody in zip(scores, omitted, self.points, strict=True):
            own = everybody.take(people)
            row[:] = values.take(own, mode="clip") if self.intake.values else own
            if own.min(initial=0) < 0:
                blank[:] = own == OMITTED
                np.putmask(row, blank, 0)
                np.putmask(row, own == NOT_GIVEN, np.nan)
        names = pd.Index([item.name for item in self.items], name="item")
        return pd.DataFrame(scores.T, columns=names, copy=False), omitted.T

    def note_blanks(self, fewest: int) -> None:
        """Log the absences of those who are kept and, unless they are under `fewest`, blanks."""
        points, absent = self.points[self.points.min(axis=1) < 0].compress(self.kept, axis=1), 0
        for section, present in self.present.items():
            self.note(f"Absent from {section}", "people", (self.kept & ~present).sum())
            absent += (self.kept & ~present).sum() * len(self.sections[section])
        if self.kept.sum() >= fewest:
            omitted, not_given = (np.count_nonzero(points == code) for code in (OMITTED, NOT_GIVEN))
            self.note("Omitted, scored 0", "responses", omitted)
            self.note("Not given", "responses", not_given - absent)


def _shared_block(
    blank: np.ndarray, least: float, orders: list[np.ndarray]
) -> tuple[np.ndarray, int]:
    """Items that many people leave blank together, other than an unreached tail; and how many.

    Each item and its most frequent companion pick out a set of people, and the block is what
    nine in ten of them leave blank. So scattered omissions do not hide it.
    """
    frequent = np.flatnonzero(np.count_nonzero(blank, axis=1) >= least)
    blank = blank[:, blank[frequent].sum(axis=0) >= BLOCK_ITEMS]
    flags = blank[frequent].astype(np.float32)
    together = flags @ flags.T
    np.fill_diagonal(together, 0)
    for item, counts in zip(frequent, together, strict=True):
        if counts.max() >= least:
            theirs = blank[:, blank[item] & blank[frequent[counts.argmax()]]]
            block = np.flatnonzero(theirs.mean(axis=1) >= 0.9)
            sharing = theirs[:, theirs[block].all(axis=0)]
            if len(block) >= BLOCK_ITEMS and sharing.shape[1] >= least:
                tails = (sharing[order >= order[block].min()] for order in orders)
                if all(tail.all(axis=0).mean() < 0.5 for tail in tails):
                    return block, sharing.shape[1]
    return frequent[:0], 0


def identities(column: Column) -> np.ndarray:
    """A number for each row's value, alike in every file. A spreadsheet writes 007 as 7."""
    labels = np.array(tidy_all(column.values), object)
    for i in np.flatnonzero(labels.astype("U1") == "0"):
        if labels[i].isdigit():
            labels[i] = labels[i].lstrip("0") or "0"
    return identify(labels)[column.codes]


def match_people(intake: Intake, forms: list[RawForm]) -> None:
    """Keep those who answered both the first form and another, and make their columns one."""
    if len(forms) < 2 or intake.problems:
        return
    first, *others = forms
    persons = {raw: pd.Index(raw.design["persons"]) for raw in forms}
    for raw in others:
        raw.leave_out("not on both forms", ~persons[raw].isin(persons[first][first.kept]))
        if not raw.kept.any():
            intake.problems.append(
                f"No {quote(intake.settings.person_column)} has responses on both form "
                f"{quote(first.name)} and form {quote(raw.name)}, though the same people are said "
                "to have taken them. Check `id_column`, and that identifiers are written alike."
            )
    matched = np.concatenate([persons[raw][raw.kept] for raw in others])
    first.leave_out("not on both forms", ~persons[first].isin(matched))
    for name in intake.descriptors():
        source = next(raw for raw in forms if name in raw.table.columns)
        given, rules = source.table.columns[name], intake.settings.rules_for(name).values()
        fixed = name in intake.settings.group_columns and dict not in map(type, rules)  # unlike age
        for raw in forms if name != intake.settings.person_column else ():
            rows = persons[source].get_indexer(persons[raw])
            shared = replace(given, codes=np.where(rows < 0, 0, given.codes[rows]))
            if fixed and raw is not source and name in raw.table.columns:
                _compare_groups(raw, name, shared, source.name)
            raw.table.columns[name] = shared


def _compare_groups(raw: RawForm, name: str, shared: Column, source: str) -> None:
    """People whose groups differ between the forms may not be the same people."""
    ours, theirs = (
        np.array(list(map(fold, column.shown())), object)[column.codes[raw.kept]]
        for column in (shared, raw.table.columns[name])
    )
    both = (ours != "") & (theirs != "")
    differing = (both & (ours != theirs)).sum()
    raw.note(f"{name} differs, and is taken from form {quote(source)}", "people", differing)
    if differing > MOST_DIFFERING * both.sum():
        raw.intake.problems.append(
            f"{quote(name)} differs between forms {quote(source)} and {quote(raw.name)} for "
            f"{differing:,} of {both.sum():,} people. Check that one identifier is one person; if "
            "so, keep that column in one file only."
        )


def refuse_same_people(study: Responses, replication: Responses) -> None:
    """Raise InputError if a form of `replication` holds the answers of people in `study`."""
    for (name, first), second in product(study.forms.items(), replication.forms.values()):
        items = first.scores.columns.intersection(second.scores.columns)
        if len(items) > min(first.scores.shape[1], second.scores.shape[1]) / 2:
            ours, theirs = (
                pd.util.hash_pandas_object(form.scores[items], index=False)
                for form in (first, second)
            )
            if shared := _shared(ours, theirs):
                raise InputError(
                    f"`replication` holds about {shared:,} of the people who took form "
                    f"{quote(name)} in the study, with the same answers, so it cannot confirm "
                    "anything. Give it other people's responses, or remove the key."
                )


def _shared(ours: pd.Series, theirs: pd.Series) -> int:
    """About how many rows stand in both samples beyond coincidence, if notably many do.

    Of the patterns that occur just twice, chance puts a known share one in each sample.
    """
    counts = pd.concat([ours.value_counts(), theirs.value_counts()], axis=1).fillna(0)
    a, b = counts.to_numpy().T
    smaller = min(len(ours), len(theirs))
    if np.array_equal(a, b):  # Even a few total scores would not fall exactly alike.
        return smaller if len(a) >= MIN_GROUP / 2 else 0
    split, together = np.sum((a == 1) & (b == 1)), np.sum((a + b == 2) & (a != 1))
    share = 2 * len(ours) * len(theirs) / (len(ours) + len(theirs)) ** 2
    excess = split - together * share / (1 - share)
    beyond_chance = split and betainc(split, together + 1, share) < CHANCE
    return round(excess) if beyond_chance and excess > NOTABLE * smaller else 0
