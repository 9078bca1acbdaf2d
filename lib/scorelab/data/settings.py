"""The keys of a study file: one frozen model for each notebook's parameters cell."""

import datetime
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import pandas as pd
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    PrivateAttr,
    TypeAdapter,
    model_validator,
)

from scorelab.data import limits
from scorelab.names import fold, match, quote, some, tidy
from scorelab.responses import TOTAL


def _name(value: Any) -> Any:
    """Undo typed YAML's reading of a name as a number, date or truth value."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    return tidy(str(value)) if isinstance(value, str | int | float | datetime.date) else value


def _choice(value: Any) -> Any:
    if isinstance(value, str | int | float):
        return fold(str(value)).replace(" ", "_").replace("-", "_").replace("/", "_")
    return value


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str | int | float | datetime.date) else value


def _source(value: Any) -> Any:
    if isinstance(value, pd.DataFrame):
        return value
    if isinstance(value, str | Path):
        return str(value)
    raise ValueError("should be the name of one file")


def _either(mapping: Any, other: Any) -> PlainValidator:
    """Validate a mapping as one type and anything else as another, so errors name one cause."""
    adapters = {True: TypeAdapter(mapping), False: TypeAdapter(other)}
    return PlainValidator(lambda value: adapters[isinstance(value, Mapping)].validate_python(value))


Name = Annotated[str, Field(min_length=1), BeforeValidator(_name)]
Names = Annotated[list[Name], BeforeValidator(_listed)]
Choice = Annotated[str, BeforeValidator(_choice)]
Number = Annotated[float, Field(allow_inf_nan=False)]
Numbers = Annotated[list[Number], BeforeValidator(_listed)]
Positive = Annotated[Number, Field(gt=0)]
Count = Annotated[int, Field(ge=1, le=limits.PEOPLE)]
Source = Annotated[Any, PlainValidator(_source)]  # a file name or a DataFrame
NameOrNamed = Annotated[Any, _either(dict[Name, Name], Name | None)]


class _Keys(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


def _band(value: dict[str, float]) -> dict[str, float]:
    if not value or set(value) - {"from", "below"}:
        raise ValueError("a band takes `from`, `below` or both, as in {from: 22, below: 42}")
    if value.get("from", -float("inf")) >= value.get("below", float("inf")):
        raise ValueError("`from` should be less than `below`")
    return value


_BOUNDS = TypeAdapter(dict[str, Number])
_Band = Annotated[Any, PlainValidator(lambda value: _band(_BOUNDS.validate_python(value)))]
_NAMES, _COUNT = TypeAdapter(Names), TypeAdapter(Count)


def _items(value: Any) -> Any:
    if isinstance(value, list | tuple | pd.Index):
        return _NAMES.validate_python(list(value)) or None
    return _source(value)


def _forms(value: Any) -> int | list[str]:
    if isinstance(value, int) or (isinstance(value, str) and value.isdigit()):
        return 0 if int(value) == 0 else _COUNT.validate_python(value)
    return _NAMES.validate_python(value)


def _composite(value: Any) -> Any:
    if isinstance(value, str | bool):
        return TypeAdapter(bool).validate_python(value) or None
    return _NAMES.validate_python(value)


_Top = Annotated[int, Field(ge=1, le=limits.ITEMS)]


class ScoreColumns(_Keys):
    """The columns of a file that holds only total and anchor scores."""

    total: Name
    anchor: NameOrNamed = None
    total_max: Annotated[Any, _either(dict[Name, _Top], _Top)]
    anchor_max: _Top | None = None

    @model_validator(mode="after")
    def _anchor_has_maximum(self) -> Self:
        if self.anchor is not None and self.anchor_max is None:
            raise ValueError("add `anchor_max`, the highest possible anchor score")
        return self


class Settings(_Keys):
    """What every notebook takes."""

    study: str
    title: Name | None = None
    simulated: bool = False
    seed: Annotated[int, Field(ge=0, lt=2**63)] = 0
    output_dir: Source = None
    _folder: Path = PrivateAttr(default=Path())

    @property
    def folder(self) -> Path:
        """What relative paths start from: the study file's folder, or the working one."""
        return self._folder

    def conflicts(self) -> list[str]:
        """Keys that are missing, or that contradict each other."""
        return []


class ResponseSettings(Settings):
    """What both studies of item responses take."""

    example: Name | None = None
    responses: Annotated[Any, _either(dict[Name, Source], Source)] = None
    items: Annotated[Any, PlainValidator(_items)] = None
    form_column: Name | None = None
    groups: Names = []
    collapse: dict[Name, dict[Name, Annotated[Any, _either(_Band, Names)]]] = {}
    exclude_items: Names = []
    missing_codes: Names = []
    omitted_codes: Names = []
    not_given_codes: Names = []
    group_missing_codes: Names | None = None
    omitted: Annotated[Literal["wrong", "not_given"], BeforeValidator(_choice)] | None = None
    missing_background: Annotated[Literal["keep", "drop"], BeforeValidator(_choice)] = "keep"
    lowest_score: Annotated[int, Field(ge=0, le=1)] | None = None
    layout: Annotated[Literal["wide", "long"], BeforeValidator(_choice)] = "wide"
    id_column: Name | None = None
    item_column: Name = "item"
    response_column: Name = "resp"
    answers: NameOrNamed = None
    key: Name | None = None
    sheet: NameOrNamed = None
    items_sheet: Name | None = None
    encoding: Name | None = None

    def conflicts(self) -> list[str]:
        found = []
        if self.responses is None or (isinstance(self.responses, dict) and not self.responses):
            found.append("`responses` is missing. Name the response file, or one file a form.")
        elif isinstance(self.responses, dict):
            found += _repeats("responses", list(self.responses))
        if self.items is None and not self._items_implied():
            found.append(
                '`items` is missing. Name the items table, or give a column pattern such as "Q*".'
            )
        found += _repeats("groups", self.groups)
        if fold(TOTAL) in map(fold, self.groups):
            found.append(f"`groups`: {TOTAL!r} is the whole group's name. Rename that column.")
        codes = self.missing_codes + self.omitted_codes + self.not_given_codes
        found += _repeats("missing_codes`, `omitted_codes` and `not_given_codes", codes)
        if self.answers and self.layout == "long":
            found.append("`answers` needs one row a person. Remove it or `layout: long`.")
        if isinstance(self.sheet, dict) and not isinstance(self.responses, dict):
            found.append("`sheet` names a sheet for each form, so give `responses` by form too.")
        return found

    def _items_implied(self) -> bool:
        return self.layout == "long" or bool(self.answers and self.key)


class EquitySettings(ResponseSettings):
    study: Literal["score_equity"] = "score_equity"
    new_form: Name = ""
    reference_forms: Names = []
    scale: Source = None
    scale_sheet: Name | None = None
    score_step: Positive | None = None
    dtm: Positive | None = None
    cut_scores: Annotated[Any, _either(dict[Name, Numbers], Numbers)] = None
    composite: Annotated[Any, PlainValidator(_composite)] = None
    anchors: Annotated[Any, _either(dict[Name, Names], Names)] = None
    design: Annotated[
        Literal["internal_anchor", "external_anchor", "random_groups"], BeforeValidator(_choice)
    ] = "internal_anchor"
    model: Choice = "2pl"
    linking: Choice = "stocking_lord"
    equating: Choice = "true_score"
    compare_methods: bool = False
    min_group_size: Count = 25
    score_columns: ScoreColumns | None = None

    def conflicts(self) -> list[str]:
        found = super().conflicts()
        if not self.new_form:
            found.append("`new_form` is missing. Name the form to be equated.")
        if not self.reference_forms:
            found.append("`reference_forms` is missing. List the forms to equate to.")
        found += _repeats("new_form` and `reference_forms", [self.new_form, *self.reference_forms])
        if not self.form_column and not isinstance(self.responses, dict | None):
            found.append(
                "`form_column` is missing. Name the column that says which form each person "
                "took, or give `responses` as one file a form."
            )
        if self.score_columns and (self.answers or self.layout == "long"):
            found.append("`score_columns` needs one row a person, and no `answers`.")
        if self.score_columns and isinstance(tops := self.score_columns.total_max, dict):
            forms = [self.new_form, *self.reference_forms]
            if lacking := [form for form in forms if match(form, tops) is None]:
                found.append(f"`score_columns`: add a `total_max` for form {some(lacking)}.")
        return found

    def _items_implied(self) -> bool:
        return self.score_columns is not None or super()._items_implied()


class SubscoreSettings(ResponseSettings):
    study: Literal["subscore_structure"] = "subscore_structure"
    pool_size: Count | None = None
    forms: Annotated[Any, PlainValidator(_forms)] = None
    correlation: Annotated[Literal["polychoric", "pearson"], BeforeValidator(_choice)] = (
        "polychoric"
    )
    dimensions: Count | None = None
    rotation: Choice = "geomin"
    clusters: Count | None = None
    replications: Annotated[int, Field(ge=1, le=10_000)] = 100


class PowerSettings(Settings):
    study: Literal["equity_power"] = "equity_power"
    simulated: bool = True
    studies: Annotated[int, Field(ge=1, le=10_000)] = 20
    subgroup_sizes: Annotated[list[Count], BeforeValidator(_listed)] = [200, 1000, 4000]
    violations: Numbers = [0.0, 1.0, 2.0]
    total_size: Count = 12000
    n_items: Annotated[int, Field(ge=10, le=limits.ITEMS)] = 60

    def conflicts(self) -> list[str]:
        if not self.subgroup_sizes or not self.violations:
            return ["`subgroup_sizes` and `violations` each need at least one value."]
        if max(self.subgroup_sizes) >= self.total_size:
            return ["`subgroup_sizes` should all be less than `total_size`."]
        return []


def _repeats(keys: str, names: list[str]) -> list[str]:
    folded = [fold(name) for name in names]
    twice = dict.fromkeys(name for i, name in enumerate(names) if folded[i] in folded[:i])
    return [f"{quote(name)} is listed twice in `{keys}`. Keep one." for name in twice]


STUDIES: dict[str, type[Settings]] = {
    "score_equity": EquitySettings,
    "subscore_structure": SubscoreSettings,
    "equity_power": PowerSettings,
}
