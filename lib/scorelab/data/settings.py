"""The keys that every study file shares, checked. Each study adds its own in its `settings.py`."""

import datetime
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import pandas as pd
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    PrivateAttr,
    TypeAdapter,
    ValidationError,
)

from scorelab.data import limits
from scorelab.data.examples import example_folder
from scorelab.data.study_keys import known_study, read_study, settings_class
from scorelab.errors import InputError
from scorelab.examples import SIMULATED
from scorelab.names import fold, match, quote, suggest, tidy
from scorelab.responses import TOTAL
from scorelab.shipped import shipped

if TYPE_CHECKING:
    from scorelab.data.items import Item
_STAND_INS = {"score_equity": "equity_stand_in", "subscore_structure": "subscore_stand_in"}


def _name(value: Any) -> Any:
    """Undo typed YAML's reading of a name as a number, date or truth value."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    return tidy(str(value)) if isinstance(value, str | int | float | datetime.date) else value


def choice(value: Any) -> Any:
    if isinstance(value, str | int | float):
        return fold(str(value)).replace(" ", "_").replace("-", "_").replace("/", "_")
    return value


def listed(value: Any) -> Any:
    return [value] if isinstance(value, str | int | float | datetime.date) else value


def _source(value: Any) -> Any:
    if not isinstance(value, str | Path | pd.DataFrame):
        raise ValueError("should be the name of one file")
    return str(value) if isinstance(value, Path) else value


def either(mapping: Any, other: Any) -> PlainValidator:
    """Validate a mapping as one type and anything else as another, so errors name one cause."""
    adapters = {True: TypeAdapter(mapping), False: TypeAdapter(other)}
    return PlainValidator(lambda value: adapters[isinstance(value, Mapping)].validate_python(value))


Name = Annotated[str, Field(min_length=1), BeforeValidator(_name)]
Names = Annotated[list[Name], BeforeValidator(listed)]
Choice = Annotated[str, BeforeValidator(choice)]
Number = Annotated[float, Field(allow_inf_nan=False)]
Numbers = Annotated[list[Number], BeforeValidator(listed)]
Positive = Annotated[Number, Field(gt=0)]
Count = Annotated[int, Field(ge=1, le=limits.PEOPLE)]
Source = Annotated[Any, PlainValidator(_source)]  # a file name or a DataFrame
NameOrNamed = Annotated[Any, either(dict[Name, Name], Name | None)]


class Keys(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


def _band(value: dict[str, float]) -> dict[str, float]:
    if not value or set(value) - {"from", "below"}:
        raise ValueError("a band takes `from`, `below` or both, as in {from: 22, below: 42}")
    if value.get("from", -float("inf")) >= value.get("below", float("inf")):
        raise ValueError("`from` should be less than `below`")
    return value


_Band = Annotated[dict[str, Number], AfterValidator(_band)]
_NAMES = TypeAdapter(Names)


def _name_or_names(value: Any) -> str | list[str]:
    if not (names := _NAMES.validate_python(value)):
        raise ValueError("should name a column")
    return names if len(names) > 1 else names[0]


NameOrNames = Annotated[Any, PlainValidator(_name_or_names)]


def _items(value: Any) -> Any:
    if isinstance(value, list | tuple | pd.Index):
        return _NAMES.validate_python(list(value)) or None
    return _source(value)


class Settings(Keys):
    """What every notebook takes."""

    study: str
    title: Name | None = None
    author: Name | None = None
    date: Name | None = None
    source: Name | None = None
    simulated: bool = False
    seed: Annotated[int, Field(ge=0, lt=2**63)] = 0
    output_dir: Source = None
    _file: Path | None = PrivateAttr(default=None)

    @property
    def study_file(self) -> Path | None:
        """The user's own study file, if the keys came from one."""
        return self._file

    @property
    def folder(self) -> Path:
        """What relative paths start from: the study file's folder, or the working one."""
        return self._file.parent if self._file else Path()

    def conflicts(self) -> list[str]:
        """Keys that are missing, or that contradict each other."""
        return []

    def other_inputs(self) -> dict[str, Path]:
        """What a study without responses reads, by the name that its study file gives."""
        return {}


class ResponseSettings(Settings):
    """What both studies of item responses take."""

    example: Name | None = None
    responses: Annotated[
        Any, either(Annotated[dict[Name, Source], Field(min_length=1)], Source)
    ] = None
    items: Annotated[Any, PlainValidator(_items)] = None
    form_column: Name | None = None
    groups: Annotated[list[NameOrNames], BeforeValidator(listed)] = []
    weight_column: Name | None = None
    cluster_column: NameOrNames = None
    passages: Annotated[Literal["none"], BeforeValidator(choice)] | None = None
    collapse: dict[Name, dict[Name, Annotated[Any, either(_Band, Names)]]] = {}
    exclude_items: Names = []
    missing_codes: Names = []
    omitted_codes: Names = []
    not_given_codes: Names = []
    group_missing_codes: Names | None = None
    omitted: Annotated[Literal["wrong", "not_given"], BeforeValidator(choice)] | None = None
    zeros: Annotated[Literal["earned", "absent"], BeforeValidator(choice)] | None = None
    missing_background: Annotated[Literal["keep", "drop"], BeforeValidator(choice)] = "keep"
    lowest_score: Annotated[int, Field(ge=0, le=1)] | None = None
    layout: Annotated[Literal["wide", "long"], BeforeValidator(choice)] = "wide"
    id_column: Name | None = None
    rater_column: NameOrNames = None
    task_column: Name | None = None
    item_column: Name = "item"
    response_column: Name = "resp"
    answers: NameOrNamed = None
    key: Name | None = None
    sheet: NameOrNamed = None
    items_sheet: Name | None = None
    encoding: Name | None = None
    match_case: bool | None = None

    @property
    def variables(self) -> dict[str, list[str]]:
        """Each grouping variable's name, and the columns that it crosses."""
        return {" by ".join(listed(entry)): listed(entry) for entry in self.groups}

    @property
    def group_columns(self) -> list[str]:
        return list(dict.fromkeys(name for entry in self.groups for name in listed(entry)))

    @property
    def cluster_columns(self) -> list[str]:
        return listed(self.cluster_column or [])

    @property
    def rater_columns(self) -> list[str]:
        return listed(self.rater_column or [])

    @property
    def person_column(self) -> str | None:
        return self.id_column or ("id" if self.layout == "long" else None)

    def rules_for(self, variable: str) -> dict[str, Any]:
        """The options or the band of each group that `collapse` makes of a column."""
        return self.collapse.get(match(variable, self.collapse) or "", {})

    def conflicts(self) -> list[str]:
        rated, by_form = self.rater_column or self.task_column, isinstance(self.responses, dict)
        implied = self.layout == "long" or (self.answers and self.key) or self.sum_columns()
        found = [
            f"`{key}` is missing. Name {what}."
            for key, needed, what in (
                ("responses", True, "the response file, or one file a form"),
                ("items", not implied, 'the items table, or a pattern such as "Q*"'),
                ("id_column", rated or self.same_people(), "the column that identifies a person"),
                ("task_column", rated, "the column with each rating's task"),
                ("rater_column", rated, "the column with each rating's rater"),
            )
            if needed and getattr(self, "person_column" if key == "id_column" else key) is None
        ]
        found += repeats("responses", list(self.responses) if by_form else [])
        found += repeats("groups", [" by ".join(sorted(listed(entry))) for entry in self.groups])
        found += [line for entry in self.groups for line in repeats("groups", listed(entry))]
        if fold(TOTAL) in map(fold, self.variables):
            found.append(f"`groups`: {TOTAL!r} is the whole group's name. Rename that column.")
        codes = self.missing_codes + self.omitted_codes + self.not_given_codes
        found += repeats("missing_codes`, `omitted_codes` and `not_given_codes", codes)
        if rated and (self.answers or self.layout == "long" or self.sum_columns()):
            found.append(
                "With `rater_column`, each criterion or item has a column. Remove `layout`, "
                "`answers` and any key that names columns of totals."
            )
        if self.answers and self.layout == "long":
            found.append("`answers` needs one row a person. Remove it or `layout: long`.")
        if isinstance(self.sheet, dict) and not by_form:
            found.append("`sheet` names a sheet for each form, so give `responses` by form too.")
        return found

    # What a study can tell the reader.

    def used_forms(self) -> list[str] | None:
        """The forms to read, if not all of them."""
        return None

    def optional_forms(self) -> list[str]:
        """Those of `used_forms` that the study can do without responses to."""
        return []

    def sum_columns(self) -> "list[Item]":
        """The columns to read if the file holds sums, not item scores."""
        return []

    def unscored_items(self, on_form: Mapping[str, Iterable[str]]) -> set[str]:
        """The items that earn no points, given each form's items."""
        return set()

    def raw_score_keys(self) -> list[str]:
        """The keys in use that speak of raw scores, so that it matters how those are counted."""
        return []

    def same_people(self) -> bool:
        """Whether the first of `used_forms` was taken by the same people as the others."""
        return False

    def other_files(self) -> list[Any]:
        """What the study reads besides responses and items."""
        return []

    def other_problems(self) -> list[str]:
        """Faults to report together with those of the responses."""
        return []


def repeats(keys: str, names: list[str]) -> list[str]:
    folded = [fold(name) for name in names]
    twice = dict.fromkeys(name for i, name in enumerate(names) if folded[i] in folded[:i])
    return [f"{quote(name)} is listed twice in `{keys}`. Keep one." for name in twice]


def load_study(path: str | Path) -> Settings:
    """Read and check a study file. Its paths are relative to its folder."""
    return _load(Path(path), {})


def settings_from(name: str, parameters: Mapping) -> Settings:
    """Check the study's keys. One that is None counts as not given.

    The keys change those of `study_file`, if that names a file or a shipped study. A shipped
    study gives way whole to another study's keys, and to the shipped study of an `example`.
    """
    keys = {k: v for k, v in parameters.items() if v is not None}
    is_whole = "responses" in keys or ("study" in keys and name not in _STAND_INS)
    _check_study(keys.pop("study", name), name)
    file = str(keys.pop("study_file", ""))
    studies = {path.stem: path for path in sorted(shipped("data", "studies").rglob("*.yml"))}
    if file and file not in studies:
        if not Path(file).suffix and not Path(file).exists():
            raise InputError(f"`study_file`: no study is {quote(file)}. {suggest(file, studies)}")
        return _load(Path(file).expanduser(), keys, name)
    if is_whole:
        return _validate(name, keys)
    if name in _STAND_INS and ("example" in keys or not file):
        wanted = name, keys.get("example", _STAND_INS[name])
        read = ((stem, *read_study(path)) for stem, path in studies.items())
        file = next((stem for stem, of, own in read if (of, own.get("example")) == wanted), "")
    named, base = read_study(studies[file]) if file else (name, {})
    _check_study(named, name)
    return _validate(name, base | keys)


def _load(path: Path, changes: dict[str, Any], expected: str | None = None) -> Settings:
    name, keys = read_study(path)
    try:
        _check_study(name, expected or name)
        settings = _validate(name, keys | changes)
    except InputError as error:
        place = f"{path.name} with the parameters" if set(changes) - {"output_dir"} else path.name
        raise InputError(*(f"{place}: {problem}" for problem in error.problems)) from None
    settings._file = path.absolute()
    return settings


def _check_study(given: object, expected: str) -> None:
    if fold(str(given)) != expected:
        raise InputError(
            f"`study` is {quote(given)}, but this notebook runs {expected!r}. "
            "Use that study's notebook."
        )


def _validate(name: str, keys: dict[str, Any]) -> Settings:
    model = settings_class(known_study(name))
    problems = [
        f"unknown key {quote(key)}. {suggest(key, model.model_fields)}"
        for key in keys
        if key not in model.model_fields
    ]
    known = {k: v for k, v in keys.items() if k in model.model_fields and v is not None}
    try:
        settings = model(**known)
    except ValidationError as error:
        faulty = {fault["loc"][0] for fault in error.errors()}
        rest = model(**{key: value for key, value in known.items() if key not in faulty})
        others = [line for line in rest.conflicts() if not any(f"`{k}`" in line for k in faulty)]
        raise InputError(*problems, *map(_explain, error.errors()), *others) from None
    if problems := problems + settings.conflicts():
        raise InputError(*problems)
    if not isinstance(settings, ResponseSettings) or settings.example in SIMULATED:
        return settings.model_copy(update={"simulated": True})
    return settings


def _explain(error: Mapping[str, Any]) -> str:
    place = ": ".join(str(part) for part in error["loc"] if not isinstance(part, int))
    if error["type"] == "missing":
        return f"`{place}` is missing. Add it."
    if error["type"] == "extra_forbidden":
        return f"unknown key `{place}`. Remove it or correct its spelling."
    reason = error["msg"].removeprefix("Value error, ").removeprefix("Input ").split(", unable")[0]
    reason = reason.replace("a valid dictionary", "`name: value` pairs").replace("valid ", "")
    return f"`{place}` is {quote(error['input'])}: {reason.replace('a integer', 'an integer')}."


def is_pattern(value: Any) -> bool:
    return isinstance(value, str) and ("*" in value or "?" in value)


def locate(settings: ResponseSettings, source: str | pd.DataFrame) -> Path | pd.DataFrame:
    """The file that a study's key names. A DataFrame stands for itself."""
    if isinstance(source, pd.DataFrame):
        return source
    path = Path(source.strip().replace("\\", "/"))
    if path.parts[:1] == ("~",):  # not ~$name.xlsx, which is a file
        path = path.expanduser()
    if settings.example:
        return example_folder(settings.example, settings.seed) / path
    return settings.folder / path


def input_files(settings: Settings) -> dict[str, Path]:
    """Every file that a study reads, by the name that its study file gives."""
    if not isinstance(settings, ResponseSettings):
        return settings.other_inputs()
    given = settings.responses
    sources = [*given.values()] if isinstance(given, dict) else [given]
    sources += [settings.items, *settings.other_files()]
    names = [name for name in sources if isinstance(name, str) and not is_pattern(name)]
    return {name: Path(locate(settings, name)) for name in names}
