"""From a study file, or a notebook's parameters, to checked settings."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from scorelab.data.settings import ResponseSettings, Settings
from scorelab.data.study_keys import known_study, read_study
from scorelab.errors import InputError
from scorelab.examples import SIMULATED
from scorelab.names import fold, quote, suggest
from scorelab.shipped import shipped
from scorelab.studies import settings_class

_STAND_INS = {"score_equity": "equity_stand_in", "subscore_structure": "subscore_stand_in"}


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
