"""Draft a study file and an items table from a response file, for its owner to confirm."""

import csv
import os
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import yaml

from scorelab.data import limits
from scorelab.data.drafting.survey import CLUSTERS, PERSON, Survey, is_called, survey
from scorelab.data.files.columns import Request
from scorelab.data.files.formats import read_file
from scorelab.errors import InputError
from scorelab.names import natural, quote, some

# The keys that every draft shows: an example for when none was guessed, and a remark.
_KEYS = {
    "study": ("", "score_equity or subscore_structure"),
    "responses": ("", ""),
    "items": ("", "remove any row that is not an item"),
    "form_column": ("form", "each person's form"),
    "new_form": ("A", "score equity only: the form to study"),
    "reference_forms": (["B"], "the forms to equate it to"),
    "scale": ("scale.csv", "score equity only: columns raw and scale"),
    "groups": ([], "to compare; an inner list crosses its variables"),
    "collapse": ({"age": {"21 or less": {"below": 22}, "22 or more": {"from": 22}}}, ""),
    "weight_column": ("weight", "without it, everybody counts alike"),
    "cluster_column": ("school", "without it, people count as drawn one by one"),
    "missing_codes": ([99], "values that mean no response"),
    "omitted": ("wrong", "or not_given; unset, doubtful blanks are queried"),
    "zeros": ("earned", "or absent; unset, a pile of zero scores is queried"),
    "passages": ("none", "if no items share a text, a recording or a stem"),
    "exclude_items": (["Q99"], "items that are not scored"),
}


@dataclass(frozen=True)
class Draft:
    """The files written, and what was found, in sentences."""

    study_file: Path
    items_file: Path
    findings: list[str]

    def __str__(self) -> str:
        wrote = f"Wrote {self.study_file} and {self.items_file}. They hold guesses: check both."
        then = f"Then: scorelab run {self.study_file} --out report"
        return "\n".join([*self.findings, wrote, then])


def draft(responses: str | Path, folder: str | Path = ".", encoding: str | None = None) -> Draft:
    """Write study.yml and items.csv into `folder`, under numbered names if those are taken."""
    responses, folder = Path(responses), Path(folder)
    request = Request(
        lambda name: True,
        limits.LONG_ROWS,
        sheet_key=None,
        encoding=encoding,
        skim=lambda name: not is_called(name, PERSON, *CLUSTERS),
        people=True,
    )
    table = read_file(responses, request, "RESPONSES")
    found = survey(table)
    if not found.items:
        raise InputError(
            f"{table.name} has no columns that look like items, among "
            f"{some(list(table.columns))}. Items hold scores or option letters; "
            "long data has the columns id, item and resp."
        )
    limits.check(table.name, len(found.items), limits.ITEMS, "items")
    suffixes = (f"-{n}" if n > 1 else "" for n in count(1))
    pairs = ((folder / f"study{s}.yml", folder / f"items{s}.csv") for s in suffixes)
    study_file, items_file = next(pair for pair in pairs if not any(map(os.path.lexists, pair)))
    source, home = responses.absolute(), folder.absolute()
    source = source.relative_to(home) if source.is_relative_to(home) else source
    own = {"responses": source.as_posix(), "items": items_file.name, "sheet": table.sheet}
    found.keys |= {key: value for key, value in (own | {"encoding": encoding}).items() if value}
    found.findings += [f"{step} ({unit}: {count:,})." for step, unit, count in table.notes]
    rows = _item_rows(found)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with items_file.open("x", encoding="utf-8-sig", newline="") as file:
            csv.writer(file).writerows(rows)
        with study_file.open("x", encoding="utf-8") as file:
            file.write("\n".join(_study_lines(found)) + "\n")
    except OSError as error:
        raise InputError(
            f"Cannot write in {quote(home.name)} ({error.strerror}). Work in a folder of your own."
        ) from None
    return Draft(study_file, items_file, found.findings)


def _item_rows(found: Survey) -> list[list[Any]]:
    """The items table. What it leaves to the user is added to the findings."""
    header = ["item", "section", "type", "passage", "max_score", "key", "reverse", "n_forms"]
    rows, readings = list[Any]([header]), found.readings()
    for name, (top, _) in readings.items():
        shown = f"'{name}" if name[0] in "=+-@" else name  # never a formula
        rows.append([shown, "", "", "", top and f"{top:g}", "", "", len(found.forms[name]) or 1])
    found.findings.insert(1, f"{len(readings):,} likely items: {some(list(readings), 4)}.")
    if codes := sorted({code for _, own in readings.values() for code in own}, key=natural):
        found.offers["missing_codes"] = codes[:20]
        found.findings.append(
            f"Not plainly scores: {some(codes)}. Confirm them in `missing_codes`."
        )
    if keyless := sum(not item.numeric for item in found.items):
        found.findings.append(f"{keyless} items hold options. Fill in their keys in the table.")
    return rows


def _study_lines(found: Survey) -> Iterator[str]:
    yield "# Drafted by `scorelab init`. Every line is a guess, so check it."
    yield "# To use a key that starts with #, remove the # and the space after it.\n"
    values = {key: example for key, (example, _) in _KEYS.items()} | found.offers | found.keys
    for key, value in values.items():
        typed = yaml.safe_dump([value], default_flow_style=True, allow_unicode=True, width=2**30)
        line = f"{'' if key in found.keys else '# '}{key}: {typed.strip()[1:-1]}"
        yield f"{line:<34}  # {remark}" if (remark := _KEYS.get(key, ("", ""))[1]) else line
    yield "\n# What was found:"
    for finding in found.findings:
        yield from textwrap.wrap(finding, 98, initial_indent="# ", subsequent_indent="#   ")
