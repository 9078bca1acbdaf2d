"""What a study saves of how it read its responses, so that candidates can be read alike."""

import zlib
from typing import Any

from pydantic import PositiveFloat

from scorelab.data.intake import Intake
from scorelab.data.items import Item
from scorelab.data.raw_form import RawForm
from scorelab.data.settings import Keys

# What cells mean. The study file that is given with the candidates may add to these.
MEANINGS = ("missing_codes", "omitted_codes", "not_given_codes", "omitted", "zeros", "match_case")
SHAPE = (
    *("layout", "id_column", "form_column", "item_column", "response_column", "answers"),
    *("task_column", "rater_column"),
)


class Layout(Keys):
    """How a study read its responses. It names no person, file or answer key.

    `ranges` has the items that it scored, with their ends as coded, in multiples of `unit`. Of
    those, the `unscored` only link forms, and the `keyed` need a key; `marks` is a checksum of how
    many people got these right. `ignored` are its other columns, and other items of its long data.
    """

    keys: dict[str, Any]
    unit: PositiveFloat
    items: list[Item]
    ranges: dict[str, tuple[int, int]]
    patterns: list[str]
    listing: list[tuple[str, str]]
    ignored: list[str]
    forms: dict[str, list[str]]
    unscored: list[str] = []
    keyed: list[str] = []
    marks: int | None = None


def layout_of(intake: Intake, items: list[Item], forms: dict[str, RawForm]) -> dict[str, Any]:
    """A study's `Layout`, as plain data. `items` are those on its forms."""
    settings = intake.settings
    keys = {key: getattr(settings, key) for key in (*SHAPE, *MEANINGS, "sheet", "encoding")}
    if isinstance(settings.responses, dict):
        keys["form_column"] = None
    on_form = {name: [item.name for item in raw.items] for name, raw in forms.items()}
    right = [
        int((row > 0).sum())
        for raw in forms.values()
        for item, row in zip(raw.items, raw.points, strict=True)
        if item.key
    ]
    everything = {item.name: item for item in (*intake.everything, *items)}
    return {
        "keys": keys,
        "unit": intake.unit,
        "items": [vars(item) | {"key": None} for item in everything.values()],
        "ranges": {item.name: list(intake.ranges[item.name]) for item in items},
        "patterns": intake.declared.patterns,
        "listing": [[form, item.name] for form, item in intake.declared.listing],
        "ignored": [*intake.ignored, *intake.descriptors()],
        "forms": on_form,
        "unscored": sorted(settings.unscored_items(on_form)),
        "keyed": [item.name for item in items if item.key],
        "marks": zlib.crc32(repr(right).encode()),
    }
