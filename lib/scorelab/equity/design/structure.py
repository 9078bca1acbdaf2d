"""The design of a score equity study: who took which items, and how forms are tied together."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from scorelab.equity import columns
from scorelab.equity.design.scales import Scale
from scorelab.equity.settings import EquitySettings, Method
from scorelab.errors import InputError
from scorelab.memo import remembered
from scorelab.names import quote, suggest
from scorelab.psychometrics.checks import Checks, Screened
from scorelab.psychometrics.irt import Calibration
from scorelab.psychometrics.irt.sample import MAX_POINTS, arrange, earned_categories
from scorelab.psychometrics.observed import DEGREE
from scorelab.psychometrics.raters import Gap
from scorelab.psychometrics.sampling import ALPHA, Sampling, critical_t
from scorelab.reporting import Block, Column, Result, Table, say
from scorelab.responses import TOTAL

COMPOSITE = "Composite"
KEYS = ["section", "variable", "group"]  # what identifies a row of most tables
FEWEST_ANCHORS = 3
MOST_ITEMS, MOST_POINTS = 1000, 3000  # in one section of a form, for an item model
SIZE_TYPES = {"n_effective": "float", "clusters": "Int64"}
ROLE = Column("role", "new or reference")
DESIGN = Table(
    "design",
    "The forms.",
    *(columns.SECTION, columns.FORM, ROLE, columns.N),
    Column("items", "Items in the section"),
    Column("top_score", "The highest raw score"),
    Column("anchors", "The items that link a reference form to the new one"),
    *(columns.DTM, *columns.SIZES),
)


class Subgroup(NamedTuple):
    """A background variable and one of its groups. The total group has "Total" for both."""

    variable: str
    group: str

    def __str__(self) -> str:
        return "the total group" if self == EVERYONE else f"“{self.group}” ({self.variable})"


EVERYONE = Subgroup(TOTAL, TOTAL)
Flag = tuple[str, Subgroup]  # a score, and a subgroup that differs on it


@dataclass(frozen=True)
class FormSample:
    """The people who sat one section of one form.

    `rows` are their places in the form's table. `scored` marks the items that count toward the
    raw score, which runs from 0 to `top`; an external anchor does not count. `fits` keeps the
    total group's calibrations by model, since several steps use them. A form from the bank has no
    people, and its `banked` items stand for every calibration. Where the marking has changed,
    `remarked` has the scores as the new form's raters would give them, for the link alone.
    """

    items: pd.Index
    scores: NDArray
    scored: NDArray[np.bool_]
    top: int
    rows: NDArray[np.intp]
    background: dict[str, pd.Categorical]
    sampling: Sampling
    banked: Calibration | None = None
    remarked: NDArray | None = None
    fits: dict[str, Calibration] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def raw(self) -> NDArray[np.intp]:
        return self.total(self.items[self.scored])

    @cached_property
    def complete(self) -> NDArray[np.bool_]:
        """Who was given every item."""
        return ~np.isnan(self.scores.sum(axis=1))

    @cached_property
    def varying(self) -> pd.Index:
        """The items on which not everybody earned the same score."""
        if self.banked:
            return self.items
        return self.items[np.fmin.reduce(self.scores) < np.fmax.reduce(self.scores)]

    def total(self, items: pd.Index) -> NDArray[np.intp]:
        """Each person's points on these items."""
        return np.nansum(self.scores[:, self.items.get_indexer(items)], axis=1).astype(np.intp)

    def anchor_total(self, anchors: pd.Index) -> NDArray[np.intp]:
        """The same, as a link compares them."""
        marked = self if self.remarked is None else replace(self, scores=self.remarked)
        return marked.total(anchors)

    def members(self, subgroup: Subgroup) -> NDArray[np.bool_]:
        if subgroup == EVERYONE or self.banked:
            return np.ones(len(self.rows), dtype=bool)
        labels = self.background[subgroup.variable]
        return labels.codes == labels.categories.get_loc(subgroup.group)

    def scores_of(self, subgroup: Subgroup) -> NDArray:
        everybody = subgroup == EVERYONE
        return self.scores if everybody else self.scores.compress(self.members(subgroup), axis=0)

    def sampling_of(self, subgroup: Subgroup) -> Sampling:
        return self.sampling if subgroup == EVERYONE else self.sampling.take(self.members(subgroup))


class Spread(NamedTuple):
    """By raw score: the variance that they give the table, and what `sampling` alone would give.

    `df` are the degrees of freedom of the first, where it comes from a few anchors.
    """

    observed: NDArray
    sampling: NDArray
    df: float = np.inf

    def error(self) -> NDArray:
        """The standard error beyond sampling, widened so that 1.96 of it make a 95% interval.

        It is the observed spread, shrunk to the share of its variance that sampling leaves.
        """
        share = (1 - self.sampling / (self.observed + 1e-12)).clip(1e-6)
        wider = critical_t(ALPHA / 2, self.df / share**2) / critical_t(ALPHA / 2, np.inf)
        return (np.sqrt(self.observed) * share * wider).round(5)


class Screening(NamedTuple):
    """What the anchors of one link do to the conversion, in raw points of the new form.

    `table` is by item. `pulls` is anchors by raw scores: the conversion with each, less that
    without it. `with_all` is the conversion through all of them, less that through the sound
    ones. `spread` is that of the sound ones.
    """

    table: pd.DataFrame
    pulls: pd.DataFrame
    with_all: NDArray
    spread: Spread


@dataclass(frozen=True)
class Section:
    """One separately reported score.

    `samples` is by form. The other mappings are by reference form: `anchors` are the items that
    link, `set_aside` has the form, name and fault of each common item that a check of the data
    keeps from linking, and `screenings` what was found of the others. `scales` is empty when
    there is no raw-to-scale table. Reportable scores are `origin` plus multiples of `step`.
    `limits` are the lowest and highest score. `operational` is the table that the programme
    reported, as given and unrounded. It is not `equated` if no conversion could be trusted.
    If its score table is withheld, `ways` has the conversions that contradict each other.
    With `few_tasks`, it gets no item model. `marking` is how much harsher that of its rated
    anchors has become.
    """

    samples: dict[str, FormSample]
    anchors: dict[str, pd.Index]
    set_aside: dict[str, list[tuple[str, str, str]]]
    equated: bool
    few_tasks: bool
    scales: dict[str, Scale]
    step: float
    origin: float
    dtm: float
    limits: tuple[float, float]
    operational: tuple[NDArray, ...] = ()
    screenings: dict[str, Screening] = field(default_factory=dict)
    ways: pd.DataFrame | None = None
    marking: dict[str, Gap] = field(default_factory=dict)

    @property
    def degree(self) -> int:
        """Of presmoothing. Ratings pile up at the ends and at bands, which takes more terms."""
        return 2 * DEGREE if self.few_tasks else DEGREE

    def usable(self, new: str, form: str) -> pd.Index:
        """The anchors to a form whose scores vary on both sides."""
        both = self.samples[new].varying.intersection(self.samples[form].varying)
        return self.anchors[form].intersection(both, sort=False)

    @cached_property
    def categories(self) -> dict[str, NDArray[np.bool_]]:
        """The scores that each item can earn, settled over all forms so that no group differs."""
        counts = {
            form: pd.DataFrame(arrange(pd.DataFrame(its.scores, copy=False)).counts, its.items)
            for form, its in self.samples.items()
            if not its.banked
        }
        pooled = pd.concat(counts.values()).fillna(0).groupby(level=0).sum()
        earned = pd.DataFrame(earned_categories(pooled.to_numpy()), index=pooled.index)
        return {form: earned.loc[table.index].to_numpy() for form, table in counts.items()}


class Design(Result):
    """Everything that the steps of the study need, checked. `plan` makes one.

    `people` and `fingerprints` are by form: how its people were sampled, and a checksum of their
    scores. `checks` are those of the `responses` and those of the links.

    >>> from scorelab import equity
    >>> design = equity.example_errors().design
    >>> design.forms, design.dtm("Test"), design.subgroups[0]
    (('new', 'old 1'), 0.5, Subgroup(variable='group', group='focal'))
    """

    new_form: str
    reference_forms: tuple[str, ...]
    sections: dict[str, Section]
    subgroups: tuple[Subgroup, ...]
    method: Method
    max_scores: pd.Series
    composite: tuple[str, ...]
    cut_scores: dict[str, tuple[float, ...]]
    min_group_size: int
    people: dict[str, Sampling]
    fingerprints: dict[str, int]
    responses: Screened
    checks: Checks
    settings: EquitySettings

    @property
    def forms(self) -> tuple[str, ...]:
        """The forms that have responses, the new one first."""
        return tuple(self.people)

    @property
    def banked(self) -> list[str]:
        """The reference forms that come from the bank."""
        return [form for form in self.reference_forms if form not in self.people]

    @property
    def populations(self) -> tuple[Subgroup, ...]:
        """The total group, then every subgroup."""
        return (EVERYONE, *self.subgroups)

    @property
    def variables(self) -> dict[str, list[Subgroup]]:
        """Each background variable's subgroups."""
        names = dict.fromkeys(subgroup.variable for subgroup in self.subgroups)
        return {name: [g for g in self.subgroups if g.variable == name] for name in names}

    @property
    def reported(self) -> dict[str, tuple[str, ...]]:
        """Each reported score, with the sections that add up to it."""
        summed = {COMPOSITE: self.composite} if self.composite else {}
        return {name: (name,) for name in self.sections} | summed

    @property
    def equated(self) -> list[str]:
        """The sections that get a conversion."""
        return [name for name, section in self.sections.items() if section.equated]

    def method_of(self, section: str) -> Method:
        """The study's method, unless that fits an item model and the section has few tasks."""
        unsuited = self.method.uses_items and self.sections[section].few_tasks
        return self.method.without_model if unsuited else self.method

    @remembered
    def fits_items(self, score: str) -> bool:
        """Whether an item model suits a reported score, whatever the study's own method."""
        sections = [self.sections[name] for name in self.reported[score]]
        if self.settings.score_columns or any(section.few_tasks for section in sections):
            return False
        return all(
            len(sample.items) <= MOST_ITEMS
            and sample.top <= MOST_POINTS
            and self.max_scores.reindex(sample.items).max() <= MAX_POINTS
            for section in sections
            for sample in section.samples.values()
        )

    @property
    def clustered(self) -> bool:
        return self.people[self.new_form].clusters is not None

    @cached_property
    def sampling(self) -> Sampling:
        """Every form's people, one form after another. A single group's person is one unit."""
        people, forms = list(self.people.values()), self.responses.forms
        if self.method.design == "single_group" and not self.clustered:
            people = [replace(its, clusters=forms[f].persons) for f, its in self.people.items()]
        return Sampling.concat(people)

    def sampling_units(self, section: str, form: str, subgroup: Subgroup) -> NDArray[np.intp]:
        """The unit of each of a population's people on a form, numbered over the whole study."""
        before = sum(self.people[other].n for other in self.forms[: self.forms.index(form)])
        sample = self.sections[section].samples[form]
        return self.sampling.unit[before + sample.rows[sample.members(subgroup)]]

    @cached_property
    def points(self) -> dict[str, float]:
        """By section, what a step of its raw scores is worth in the file's own points."""
        points = zip(self.responses.items["section"], self.responses.items["point"], strict=True)
        return {name: 1 if point == 1 else point for name, point in points}

    @property
    def score_unit(self) -> str:
        """What results are in, in words."""
        if next(iter(self.sections.values())).scales:
            return "scale points"
        return f"raw points of form {(self.reference_forms or self.forms)[0]}"

    def dtm(self, score: str) -> float:
        """The difference that matters for a reported score."""
        return min(self.sections[name].dtm for name in self.reported[score])

    @remembered
    def count(self, section: str, form: str, subgroup: Subgroup) -> int:
        return int(self.sections[section].samples[form].members(subgroup).sum())

    def listed(self, form: str, subgroup: Subgroup) -> NDArray[np.bool_]:
        """A subgroup's members as read, before any label was withheld. For counts only."""
        background = self.responses.source.forms[form].background
        return (background[subgroup.variable] == subgroup.group).to_numpy()

    def size(self, score: str, subgroup: Subgroup) -> int:
        """A population's test takers on the new form, also if they are too few to be analysed."""
        return self.raw_scores(score, subgroup)[1].n or self.listed(self.new_form, subgroup).sum()

    @remembered
    def raw_scores(self, score: str, subgroup: Subgroup) -> tuple[NDArray[np.intp], Sampling]:
        """New-form raw scores, sections by people, of those who sat all of a reported score."""
        self.refuse_unknown(score, subgroup)
        sections = [self.sections[name] for name in self.reported[score]]
        raw = np.full((len(sections), self.people[self.new_form].n), -1)
        for row, section in zip(raw, sections, strict=True):
            sample = section.samples[self.new_form]
            members = sample.members(subgroup)
            row[sample.rows[members]] = sample.raw[members]
        sat = np.flatnonzero(raw.min(axis=0) >= 0)
        return raw[:, sat], self.people[self.new_form].take(sat)

    def refuse_unknown(self, score: str, subgroup: Subgroup) -> None:
        """Raise InputError unless the study has this score and this population."""
        if score not in self.reported:
            raise InputError(f"There is no score {quote(score)}. {suggest(score, self.reported)}")
        if subgroup not in self.populations:
            hint = suggest(subgroup[1], [g.group for g in self.populations])
            raise InputError(f"There is no subgroup {Subgroup(*subgroup)}. {hint}")

    def tables(self) -> dict[Table, pd.DataFrame]:
        rows = [
            (name, form, "new" if form == self.new_form else "reference", len(sample.rows))
            + (len(sample.items), sample.top * self.points[name])
            + (len(section.anchors.get(form, ())) or None, section.dtm)
            + sample.sampling.worth
            for name, section in self.sections.items()
            for form, sample in section.samples.items()
        ]
        kinds = {"anchors": "Int64"} | SIZE_TYPES
        return {DESIGN: pd.DataFrame(rows, columns=DESIGN.names).astype(kinds)}

    def view(self) -> Block:
        layout = self.tables()[DESIGN].dropna(axis=1, how="all")
        what = f"Form {self.new_form} is studied alone, and is equated to nothing."
        if self.reference_forms:
            what = (
                f"Form {self.new_form} is equated to {', '.join(self.reference_forms)} by "
                f"{self.method}. Results are in {self.score_unit}."
            )
        unweighted = ["n_effective"] if self.sampling.weights is None else []
        return say(what, DESIGN.show(layout.drop(columns=unweighted)))
