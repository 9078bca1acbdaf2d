"""Draft a study file and an items table from a response file, for its owner to confirm."""

import csv
import os
import textwrap
from collections import Counter
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from scorelab.data import limits
from scorelab.data.drafting.design import may_be_design
from scorelab.data.drafting.survey import MOST_GROUPS, Survey, survey
from scorelab.data.files.columns import Request
from scorelab.data.files.formats import read_file
from scorelab.data.settings import known_encoding
from scorelab.errors import InputError
from scorelab.names import natural, number, quote, some

MOST_FORMS = 6  # more forms than this suggest an item pool, not an equating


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
    try:
        encoding = encoding and known_encoding(encoding)
    except ValueError as error:
        raise InputError(f"`encoding` is {quote(encoding)}: {error}.") from None
    request = Request(
        lambda name: True,
        limits.LONG_ROWS,
        sheet_key=None,
        encoding=encoding,
        skim=lambda name: not may_be_design(name),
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
    if len(found.items) > limits.ITEMS:
        raise InputError(f"{table.name} has over {limits.ITEMS:,} items, the limit.")
    found.keys |= {k: v for k, v in (("sheet", table.sheet), ("encoding", encoding)) if v}
    suffixes = (f"-{n}" if n > 1 else "" for n in count(1))
    pairs = ((folder / f"study{s}.yml", folder / f"items{s}.csv") for s in suffixes)
    study_file, items_file = next(pair for pair in pairs if not any(map(os.path.lexists, pair)))
    source, home = responses.absolute(), folder.absolute()
    source = source.relative_to(home) if source.is_relative_to(home) else source
    notes = [f"{step} ({unit}: {count:,})." for step, unit, count in table.notes]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with items_file.open("x", encoding="utf-8-sig", newline="") as file:
            csv.writer(file).writerows(_item_rows(found))
        with study_file.open("x", encoding="utf-8") as file:
            file.write("\n".join(_study_lines(found, source, items_file.name)) + "\n")
    except OSError as error:
        raise InputError(
            f"Cannot write in {quote(home.name)} ({error.strerror}). Work in a folder of your own."
        ) from None
    return Draft(study_file, items_file, [*_findings(found), *notes])


def _item_rows(found: Survey) -> list[list[Any]]:
    header = ["item", "section", "type", "passage", "max_score", "key", "reverse", "n_forms"]
    rows: list[list[Any]] = [header]
    for item in found.items:
        name = f"'{item.name}" if item.name[0] in "=+-@" else item.name  # never a formula
        top = found.readings[item.name][0]
        rows.append([name, "", "", "", top and f"{top:g}", "", "", len(item.forms) or 1])
    return rows


def _codes(found: Survey) -> list[str]:
    return sorted({code for _, codes in found.readings.values() for code in codes}, key=natural)


def _findings(found: Survey) -> list[str]:
    names = [item.name for item in found.items]
    lines = [f"{found.rows:,} rows, with {len(names):,} likely items: {some(names, 4)}."]
    if found.forms:
        common = sum(len(item.forms) > 1 for item in found.items)
        lines.append(f"Forms: {some(list(found.forms))}; {common} items are on more than one.")
    if found.families:
        firsts = some([columns[0] for columns in found.families.values()])
        lines.append(f"Left out, as more about the same questions: {firsts} and their like.")
    if found.sums:
        lines.append(f"Left out, as sums of other columns: {some(found.sums)}.")
    lines.append(f"Background variables: {some(found.groups) or 'none'}.")
    lines += found.sampling.findings
    if codes := _codes(found):
        lines.append(f"Not plainly scores: {some(codes)}. Confirm them in `missing_codes`.")
    if keyless := sum(not item.numeric for item in found.items):
        lines.append(f"{keyless} items hold chosen options. Fill in their keys in the items table.")
    return lines


def _line(key: str, value: Any, remark: str = "", on: bool = True) -> str:
    typed = yaml.safe_dump([value], default_flow_style=True, allow_unicode=True, width=2**30)
    line = f"{'' if on else '# '}{key}: {typed.strip()[1:-1]}"
    return f"{line:<34}  # {remark}" if remark else line


def _comment(text: str) -> list[str]:
    return textwrap.wrap(text, 98, initial_indent="# ", subsequent_indent="#   ")


def _study_lines(found: Survey, source: Path, items: str) -> list[str]:
    new, references = _links(found)
    study, other = "score_equity", "subscore_structure"
    chosen = bool(references or (len(found.forms) < 2 and found.groups))
    if not chosen:
        study, other = other, study
    lines = [
        "# Drafted by `scorelab init`. Every line is a guess, so check it.",
        "# To use a line that starts with #, remove the # and the space after it.",
        _line("study", study, f"or {other}"),
        _line("responses", source.as_posix()),
        _line("items", items, f"{len(found.items)} likely items; remove any row that is not one"),
        *(
            _line("items", pattern, f"{len(names)} other columns for them", False)
            for pattern, names in found.families.items()
            if pattern != "*"
        ),
        *(_line(key, value) for key, value in found.keys.items()),
        "",
    ]
    if found.forms:
        sizes = Counter(form for item in found.items for form in item.forms)
        for form, rows in list(found.forms.items())[:MOST_GROUPS]:
            shared = f", {references[form]} shared with {quote(new)}" if form in references else ""
            lines += _comment(f"Form {quote(form)}: {rows:,} rows, {sizes[form]} items{shared}.")
    else:
        lines.append("# No column of forms was found. For one form, score_equity checks the items.")
        lines.append(_line("form_column", "form", on=False))
    lines += [
        _line(
            "new_form", new, "score equity only: the form to study", chosen and bool(found.forms)
        ),
        _line("reference_forms", list(references) or ["B"], "to equate to", bool(references)),
        _line("scale", "scale.csv", "score equity only: columns raw and scale", False),
        "",
        *_background_lines(found),
        "",
        *_sampling_lines(found),
        "",
    ]
    if codes := _codes(found):
        holders = [name for name, (_, own) in found.readings.items() if own]
        lines += _comment(f"CHECK: {some(holders)} hold values that are not plainly scores.")
    return [
        *lines,
        _line("missing_codes", codes[:20] or [99], "values that mean no response", False),
        _line("omitted", "wrong", "or not_given; unset, doubtful blanks are queried", False),
        _line("zeros", "earned", "or absent; unset, a pile of zero scores is queried", False),
        _line("passages", "none", "if no items share a text, a recording or a stem", False),
        _line("exclude_items", [found.items[-1].name], "items that are not scored", False),
    ]


def _links(found: Survey) -> tuple[str, dict[str, int]]:
    """The likely new form, and how many items each other form shares with it."""
    names = list(found.forms)
    if not names:
        return "A", {}
    new = names[-1] if names[-1][:2] in ("19", "20") else names[0]  # the latest year, if dated
    shared = Counter(form for item in found.items if new in item.forms for form in item.forms)
    linked = {form: shared[form] for form in names if form != new and shared[form]}
    if "design" in found.sampling.keys:  # the same people need no common items
        linked = {form: shared[form] for form in names if form != new}
    return new, linked if len(names) <= MOST_FORMS else {}


def _background_lines(found: Survey) -> list[str]:
    groups, lines = found.groups, []
    bands: list[str] = []
    for name, sizes in list(found.background.items())[:40]:
        numbers = [x for text in sizes.elements() if (x := number(text)) is not None]
        if name in groups:
            listed = ", ".join(f"{quote(g)} ({sizes[g]:,})" for g in sorted(sizes, key=natural))
            lines += _comment(f"{quote(name)}: {listed}")
        elif len(sizes) > 1:
            lines += _comment(f"{quote(name)} has {len(sizes):,} values, so it is not in `groups`.")
            if not bands and len(numbers) > 0.9 * sizes.total() > 3 * len(sizes):
                middle = round(float(np.median(numbers)))
                rule = {f"Below {middle}": {"below": middle}, f"{middle} or more": {"from": middle}}
                bands = [_line("collapse", {name: rule}, on=False)]
    if len(pair := sorted(groups, key=lambda name: len(found.background[name]))[:2]) == 2:
        lines += _comment(f"An inner list crosses its variables, as in {_line('groups', [pair])}")
    return [*lines, _line("groups", groups, "the background variables to compare"), *bands]


def _sampling_lines(found: Survey) -> list[str]:
    keys = found.sampling.keys
    offers = {
        "weight_column": ("weight", "none found, so everybody counts alike"),
        "cluster_column": ("school", "none found, so people count as drawn one by one"),
    }
    lines = offers | found.sampling.offers | keys
    return [_line(key, value, remark, key in keys) for key, (value, remark) in lines.items()]
