"""A study file's keys as they were typed. Reading them loads no large library."""

from collections.abc import Iterator
from itertools import count
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import yaml
from bs4.dammit import UnicodeDammit

from scorelab.data import limits
from scorelab.errors import InputError
from scorelab.names import fold, quote, suggest

# The studies that a file can name. Each has a notebook of that name, and these settings.
STUDIES = {
    "score_equity": "scorelab.equity.settings:EquitySettings",
    "subscore_structure": "scorelab.subscores.settings:SubscoreSettings",
    "equity_power": "scorelab.equity.power.settings:PowerSettings",
}


def read_study(path: Path) -> tuple[str, dict[str, Any]]:
    """Which study the file names, and its other keys."""
    try:
        keys = _read_yaml(path)
        if not isinstance(name := keys.pop("study", None), str):
            raise InputError(f"`study` is missing. {suggest('', STUDIES)}")
        return known_study(name), keys
    except InputError as error:
        raise InputError(f"{path.name}: {error}") from None


def known_study(name: str) -> str:
    if fold(name) not in STUDIES:
        raise InputError(f"`study`: there is no study {quote(name)}. {suggest(name, STUDIES)}")
    return fold(name)


def _read_yaml(path: Path) -> dict[str, Any]:
    try:
        remedy = "To start from a response file, use `scorelab init`."
        limits.check("it", path.stat().st_size, limits.STUDY_BYTES, "bytes", remedy)
        text = UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "cp1252"]).unicode_markup
        text = (text or "").replace("\xa0", " ").replace("\u3000", " ")  # as pasted from a page
        root = yaml.compose(text, yaml.SafeLoader)
    except OSError as error:
        raise InputError(f"cannot be read ({error.strerror}). Check the path.") from None
    except RecursionError:
        raise InputError(f"it has over {limits.STUDY_DEPTH} levels, the limit.") from None
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        raise InputError(
            f"{f'line {mark.line + 1} ' if mark else ''}is not valid YAML "
            f"({getattr(error, 'problem', 'it holds control characters')}). Indent with spaces, "
            "and put single quotes around text that holds any of : # * , [ ] { } \\"
        ) from None
    if not isinstance(root, yaml.MappingNode):
        raise InputError("holds no `key: value` lines. Draft a study file with `scorelab init`.")
    return _plain(root, 0, count(1))


def _plain(node: yaml.Node, depth: int, seen: Iterator[int]) -> Any:
    """Lists, dicts and text as typed, so that `no` and `007` survive and no tag builds objects."""
    limits.check("it", depth, limits.STUDY_DEPTH, "levels", "Flatten it.")
    limits.check("it", next(seen), limits.STUDY_VALUES, "values", "Remove its aliases.")
    if not node.tag.startswith("tag:yaml.org,2002:") or "python" in node.tag:
        raise InputError(
            f"line {node.start_mark.line + 1} has the tag {quote(node.tag)}. Remove it."
        )
    if isinstance(node, yaml.ScalarNode):
        return None if node.tag.endswith(":null") else node.value
    if isinstance(node, yaml.SequenceNode):
        return [_plain(child, depth + 1, seen) for child in node.value]
    own: dict[str, Any] = {}
    for key, child in node.value:
        line = f"line {key.start_mark.line + 1}"
        if not isinstance(key, yaml.ScalarNode):
            raise InputError(f"{line} has a list or mapping for a key. Put quotes around it.")
        if key.value in own:
            raise InputError(f"{line} repeats the key {quote(key.value)}. Keep one.")
        own[key.value] = _plain(child, depth + 1, seen)
    return own.pop("<<") | own if isinstance(own.get("<<"), dict) else own


def settings_class(study: str) -> Any:
    """The model of a study's keys. No other study is imported."""
    return resolve_name(STUDIES[study])
