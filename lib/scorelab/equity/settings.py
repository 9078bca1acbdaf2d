"""The keys of a score equity study, its methods, and the choices that do not go together."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

import pandas as pd
from pydantic import Field, PlainValidator, TypeAdapter, model_validator

from scorelab.data import limits
from scorelab.data import settings as shared
from scorelab.data.items import Item
from scorelab.data.settings import Choice, Name, Names, Positive, Source, either
from scorelab.equity.design.scales import read_scale
from scorelab.errors import InputError
from scorelab.names import match, quote, some, suggest
from scorelab.prose import listed
from scorelab.psychometrics import irt, observed

TOTAL_ITEM, ANCHOR_ITEM = "total", "anchor"  # the pseudo-items of a file of scores alone
EQUIVALENT_GROUPS = ("random_groups", "single_group")
CHOICES = {
    "model": tuple(irt.MODELS),
    "linking": tuple(irt.LINKINGS),
    "equating": (*irt.EQUATINGS, *observed.EQUATINGS),
    "design": ("internal_anchor", "external_anchor", *EQUIVALENT_GROUPS),
}
PROPER_NAMES = {
    "2pl": "2PL",
    "3pl": "3PL",
    "rasch": "Rasch",
    "stocking_lord": "Stocking–Lord",
    "haebara": "Haebara",
    "mean_mean": "mean/mean",
    "mean_sigma": "mean/sigma",
    "true_score": "IRT true-score",
    "observed_score": "IRT observed-score",
    "tucker": "Tucker",
    "levine": "Levine",
    "circle_arc": "circle-arc",
}
# Without an anchor to chain through, these methods become those.
UNCHAINED = {
    "chained_linear": "tucker",
    "levine": "tucker",
    "chained_equipercentile": "frequency_estimation",
}
# These assume that the total depends on the anchor in one way in both forms' groups.
ASSUME_SIMILAR_GROUPS = ("frequency_estimation", "tucker", "kernel")


@dataclass(frozen=True)
class Method:
    """One value for each of the keys in CHOICES."""

    model: str = "2pl"
    linking: str = "stocking_lord"
    equating: str = "true_score"
    design: str = "internal_anchor"

    @classmethod
    def of(cls, settings: object) -> "Method":
        """The method that a study's settings choose."""
        return cls(**{key: getattr(settings, key) for key in CHOICES})

    @property
    def uses_items(self) -> bool:
        """Whether it equates through item curves, rather than total and anchor scores."""
        return self.equating in irt.EQUATINGS

    @property
    def anchored(self) -> bool:
        return self.design not in EQUIVALENT_GROUPS

    @property
    def without_model(self) -> "Method":
        """Equipercentile equating in this design: through the anchor, if there is one."""
        equating = "chained_equipercentile" if self.anchored else "frequency_estimation"
        return Method(equating=equating, design=self.design)

    @property
    def assumes_similar_groups(self) -> bool:
        return self.anchored and self.equating in ASSUME_SIMILAR_GROUPS

    def problems(self) -> list[str]:
        """Why this method cannot be used; empty if it can."""
        unknown = [
            f"{key}: {quote(value)} is unknown. {suggest(value, CHOICES[key])}"
            for key, value in vars(self).items()
            if value not in CHOICES[key]
        ]
        if unknown:
            return unknown
        clashes = {}
        if (self.model, self.linking) == ("rasch", "mean_sigma"):
            clashes["model", "linking"] = "a Rasch link is a shift, so there is no spread to match"
        if not self.anchored and (direct := UNCHAINED.get(self.equating)):
            clashes["design", "equating"] = f"with no anchor to chain through, use {direct}"
        for key in "model", "linking":
            if not self.uses_items and getattr(self, key) != getattr(Method, key):
                clashes[key, "equating"] = f"that method fits no item model, so remove {key}"
        if self.uses_items and not self.anchored and self.linking != Method.linking:
            clashes["linking", "design"] = "equivalent groups need no link, so remove linking"
        said = {key: f"'{key}: {value}'" for key, value in vars(self).items()}
        return [f"{said[a]} does not go with {said[b]}: {why}." for (a, b), why in clashes.items()]

    def __str__(self) -> str:
        model, linking, equating = (
            PROPER_NAMES.get(name, name.replace("_", " "))
            for name in (self.model, self.linking, self.equating)
        )
        steps = [f"{model} calibration"] * self.uses_items
        steps += [f"{linking} linking"] * (self.uses_items and self.anchored)
        return ", ".join([*steps, f"{equating} equating"])


def _composite(value: Any) -> Any:
    if isinstance(value, str | bool):
        return TypeAdapter(bool).validate_python(value) or None
    return TypeAdapter(Names).validate_python(value)


_Top = Annotated[int, Field(ge=1, le=limits.ITEMS)]


class ScoreColumns(shared.Keys):
    """The columns of a file that holds only total and anchor scores."""

    total: Name
    anchor: shared.NameOrNamed = None
    total_max: Annotated[Any, either(dict[Name, _Top], _Top)]
    anchor_max: _Top | None = None

    @model_validator(mode="after")
    def _anchor_has_maximum(self) -> Self:
        if self.anchor is not None and self.anchor_max is None:
            raise ValueError("add `anchor_max`, the highest possible anchor score")
        return self

    def as_items(self) -> list[Item]:
        """Each column, as an item that is worth as much as it can be on any form."""
        top = max(self.total_max.values()) if isinstance(self.total_max, dict) else self.total_max
        anchors = self.anchor if isinstance(self.anchor, dict) else {"": self.anchor}
        return [Item(TOTAL_ITEM, self.total, max_score=top, min_score=0)] + [
            Item(f"{ANCHOR_ITEM} {form}".strip(), column, max_score=self.anchor_max, min_score=0)
            for form, column in anchors.items()
            if column
        ]


class EquitySettings(shared.ResponseSettings):
    study: Literal["score_equity"] = "score_equity"
    new_form: Name = ""
    reference_forms: Names = []
    scale: Source = None
    scale_sheet: Name | None = None
    operational: Source = None
    operational_sheet: Name | None = None
    bank: Source = None
    bank_sheet: Name | None = None
    bank_scaling: Positive = 1.0
    bank_columns: dict[Name, Names] = {}
    score_step: Positive | None = None
    dtm: Positive | None = None
    cut_scores: Annotated[Any, either(dict[Name, shared.Numbers], shared.Numbers)] = None
    composite: Annotated[Any, PlainValidator(_composite)] = None
    anchors: Annotated[Any, either(dict[Name, Names], Names)] = None
    anchor_screening: bool = True
    design: Choice = "internal_anchor"
    model: Choice = "2pl"
    linking: Choice = "stocking_lord"
    equating: Choice = "true_score"
    compare_methods: bool = False
    min_group_size: shared.Count = 25
    score_columns: ScoreColumns | None = None
    replication: dict[Name, Any] | None = None

    @model_validator(mode="before")
    @classmethod
    def _name_the_only_form(cls, keys: Any) -> Any:
        """A study of a file that can hold only one form need not name it."""
        if any(keys.get(key) for key in ("new_form", "reference_forms", "form_column")):
            return keys
        forms = list(keys["responses"]) if isinstance(keys.get("responses"), dict) else ["A"]
        return keys | {"new_form": forms[0]} if len(forms) == 1 else keys

    def _given(self, *keys: str) -> list[str]:
        return [key for key in keys if getattr(self, key) is not None]

    def conflicts(self) -> list[str]:
        method = Method.of(self)
        found = super().conflicts() + method.problems()
        if not self.new_form:
            found.append("`new_form` is missing. Name the form to be studied.")
        equating = self._given("bank", "anchors", "operational", "score_columns", "replication")
        equating += ["compare_methods"] * self.compare_methods + ["design"] * self.same_people()
        if equating and not self.reference_forms:
            found.append(
                "`reference_forms` is missing. List the forms to equate to or, to study one form "
                f"alone, remove {listed(f'`{key}`' for key in equating)}."
            )
        found += shared.repeats("new_form` and `reference_forms", self.used_forms())
        one_file = not isinstance(self.responses, dict | None)
        several_forms = self.reference_forms and not self.same_people() and self.bank is None
        if one_file and several_forms and not self.form_column:
            found.append(
                "`form_column` is missing. Name the column that says which form each person "
                "took, or give `responses` as one file a form."
            )
        if self.bank is not None and not (method.uses_items and method.anchored):
            found.append(
                "`bank` needs anchors and an item model. Remove `design` and `equating`, or choose "
                "an anchor design and true_score or observed_score."
            )
        if self.bank is None and (self.bank_scaling != 1 or self.bank_columns):
            key = "bank_columns" if self.bank_columns else "bank_scaling"
            found.append(f"`{key}` is given without `bank`. Add that, or remove this.")
        if self.score_columns and (self.answers or self.layout == "long"):
            found.append("`score_columns` needs one row a person, and no `answers`.")
        lacking = [form for form in self.used_forms() if not self.total_max(form)]
        if self.score_columns and lacking:
            found.append(f"`score_columns`: add a `total_max` for form {some(lacking)}.")
        try:
            self.replicated()
        except InputError as error:
            found = found or [f"`replication`: {line}" for line in error.problems]
        return found

    def used_forms(self) -> list[str]:
        return [self.new_form, *self.reference_forms]

    def total_max(self, form: str) -> int:
        """The highest raw score that `score_columns` gives a form; 0 if it gives none."""
        tops = self.score_columns.total_max if self.score_columns else 0
        return tops.get(match(form, tops), 0) if isinstance(tops, dict) else tops

    def optional_forms(self) -> list[str]:
        return self.reference_forms if self.bank is not None else []

    def same_people(self) -> bool:
        return self.design == "single_group"

    def raw_score_keys(self) -> list[str]:
        return self._given("scale", "cut_scores", "operational", "bank")

    def sum_columns(self) -> list[Item]:
        return self.score_columns.as_items() if self.score_columns else []

    def unscored_items(self, on_form: Mapping[str, Iterable[str]]) -> set[str]:
        if self.score_columns:
            return set().union(*on_form.values()) - {TOTAL_ITEM}
        partners = self.reference_forms if self.design == "external_anchor" else []
        theirs = {item for form in partners for item in on_form.get(form, ())}
        return theirs.intersection(on_form.get(self.new_form, ()))

    def other_files(self) -> list[Any]:
        files = [self.scale, self.operational, self.bank]
        if other := self.replicated():
            read = other.responses if isinstance(other.responses, dict) else {"": other.responses}
            files += [*read.values(), other.items, *other.other_files()]
        return files

    def other_problems(self) -> list[str]:
        problems: list[str] = []
        for key in "scale", "operational":
            try:
                read_scale(self, key)
            except InputError as error:
                problems += error.problems
        return problems

    def read_scale(self) -> pd.DataFrame | None:
        return read_scale(self)

    def replicated(self) -> "EquitySettings | None":
        """The settings of the same study on other people, if `replication` gives any."""
        if not self.replication:
            return None
        own = {key: getattr(self, key) for key in self.model_fields_set}
        other = shared.settings_from(
            self.study, own | {"operational": None} | self.replication | {"replication": None}
        )
        assert isinstance(other, EquitySettings)
        other._file = self._file
        return other
