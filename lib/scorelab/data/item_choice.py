"""Which of the names in the response files are the study's items."""

from itertools import filterfalse

from scorelab.data import limits
from scorelab.data.files.columns import Table
from scorelab.data.intake import Intake, item_names
from scorelab.data.items import Item, with_key, without
from scorelab.errors import InputError
from scorelab.names import fold, nearest, quote, some


def choose_items(intake: Intake, tables: dict[str | None, Table]) -> None:
    """Settle `intake.items` and `intake.everything`."""
    settings = intake.settings
    intake.everything = everything = _find_items(intake, tables)
    intake.items = items = without(everything, settings.exclude_items, intake.problems)
    intake.note("Excluded by the study file", "items", len(everything) - len(items))
    if not items:
        raise InputError("`exclude_items` leaves no items. Shorten it.")
    complete = not isinstance(settings.responses, dict) or len(tables) == len(settings.responses)
    if complete and not settings.answers:
        _check_presence(intake, tables, items)
    if intake.declared.patterns and settings.layout == "wide":
        _check_pattern(intake, items)


def _find_items(intake: Intake, tables: dict[str | None, Table]) -> list[Item]:
    names = [name for table in tables.values() for name in item_names(intake, table)]
    items = intake.declared.among(names)
    if not items:
        table = next(iter(tables.values()))
        if intake.settings.answers:
            raise InputError("`answers` needs the items in order. Give an items table or `key`.")
        raise InputError(
            f"`items`: nothing in {table.name} matches {some(intake.declared.patterns)}. It has "
            f"{some(names or [name for name in table.header if name], 10)}."
        )
    if len(items) > limits.ITEMS:
        raise InputError(f"There are {len(items):,} items, over the limit of {limits.ITEMS:,}.")
    roles = {fold(name): key for name, key in intake.roles().items()}
    for item in items:
        if fold(item.column) in roles:
            raise InputError(
                f"{quote(item.column)} is both an item and in {roles[fold(item.column)]}. "
                "Remove it from one."
            )
    return with_key(items, intake.settings.key, intake.problems)


def _check_presence(intake: Intake, tables: dict[str | None, Table], items: list[Item]) -> None:
    """Every declared item must be in some file, since a misspelt one would shorten the test."""
    long = intake.settings.layout == "long"
    names = {fold(n): n for table in tables.values() for n in item_names(intake, table)}
    table = next(iter(tables.values()))
    declared = {fold(item.column) for item in items}
    absent = [item.column for item in items if fold(item.column) not in names]
    others = names.values() if long else (n for t in tables.values() for n in t.header)
    spare = [name for name in dict.fromkeys(others) if name and fold(name) not in declared]
    if intake.settings.optional_forms():  # whose items may be in no file, but not misspelt
        unknown = list(filterfalse(intake.declared.test(), spare))[:200]
        absent = [name for name in absent if nearest(name, unknown, 0.85)]
    if absent:
        looks_long = not long and {"item", "resp"} <= set(map(fold, spare))
        intake.problems.append(
            f"{table.name if len(tables) == 1 else 'The response files'}: no "
            f"{'row' if long else 'column'} for the item {some(absent)}. "
            + (
                "If each row is one response, set `layout: long`."
                if looks_long
                else "Correct the name, or list it in `exclude_items`."
                + (f" Other names there: {some(spare)}." if spare else "")
            )
        )
    if long and (undeclared := sorted(set(names) - declared)):
        intake.note("In the file but not in the study", "items", len(undeclared))
        intake.ignored = undeclared[: limits.ITEMS]


def _check_pattern(intake: Intake, items: list[Item]) -> None:
    """Q* also matches a column named qualification, which must not slip into the test."""
    named = {fold(pattern) for pattern in intake.declared.patterns}
    odd = [i.name for i in items if not any(map(str.isdigit, i.name)) and fold(i.name) not in named]
    if 0 < len(odd) <= len(items) / 4:
        intake.problems.append(
            f"`items`: the pattern also matches {some(odd)}, unlike the numbered items. List it "
            "in `exclude_items`, or by name beside the pattern if it is an item."
        )
