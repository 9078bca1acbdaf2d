"""A study file's keys as they were typed. Reading them loads no large library."""

from pathlib import Path
from typing import Any

import yaml

from scorelab.data import limits
from scorelab.data.files.text import decode
from scorelab.errors import InputError
from scorelab.names import fold, quote, suggest
from scorelab.studies import STUDIES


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
        with path.open("rb") as file:
            raw = file.read(limits.STUDY_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot be read ({error.strerror}). Check the path.") from None
    if len(raw) > limits.STUDY_BYTES:
        raise InputError(
            f"is over the limit of {limits.STUDY_BYTES // 1024} KB for a study file. "
            "To start from a response file, use `scorelab init`."
        )
    text = decode(raw)[0].replace("\xa0", " ").replace("\u3000", " ")  # as pasted from a page
    try:
        depth = 0
        for event in yaml.parse(text, yaml.SafeLoader):
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            _check_depth(depth)
        root = yaml.compose(text, yaml.SafeLoader)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        raise InputError(
            f"{f'line {mark.line + 1} ' if mark else ''}is not valid YAML "
            f"({getattr(error, 'problem', 'it holds control characters')}). Indent with spaces, "
            "and put single quotes around text that holds any of : # * , [ ] { } \\"
        ) from None
    if not isinstance(root, yaml.MappingNode):
        raise InputError("holds no `key: value` lines. Draft a study file with `scorelab init`.")
    keys: dict[str, Any] = _plain(root, 0, iter(range(limits.STUDY_VALUES)))
    return keys


def _check_depth(depth: int) -> None:
    if depth > limits.STUDY_DEPTH:
        raise InputError(f"nests deeper than the limit of {limits.STUDY_DEPTH}. Flatten it.")


def _plain(node: yaml.Node, depth: int, budget: Any) -> Any:
    """Lists, dicts and text as typed, so that `no` and `007` survive and no tag builds objects."""
    line = f"line {node.start_mark.line + 1}"
    _check_depth(depth)
    if next(budget, None) is None:
        raise InputError(
            f"expands past the limit of {limits.STUDY_VALUES:,} values. Remove its aliases."
        )
    if not node.tag.startswith("tag:yaml.org,2002:") or "python" in node.tag:
        raise InputError(f"{line} has the tag {quote(node.tag)}. Use plain values only.")
    if isinstance(node, yaml.ScalarNode):
        return None if node.tag.endswith(":null") else node.value
    if isinstance(node, yaml.SequenceNode):
        return [_plain(child, depth + 1, budget) for child in node.value]
    merged: dict[str, Any] = {}
    own: dict[str, Any] = {}
    for key, child in node.value:
        line = f"line {key.start_mark.line + 1}"
        if not isinstance(key, yaml.ScalarNode):
            raise InputError(f"{line} has a list or mapping for a key. Put quotes around it.")
        if key.value in own:
            raise InputError(f"{line} repeats the key {quote(key.value)}. Keep one.")
        value = _plain(child, depth + 1, budget)
        if key.tag.endswith(":merge") and isinstance(value, dict):
            merged |= value
        else:
            own[key.value] = value
    return merged | own
