"""Which of the names in the response files are the study's items."""

from itertools import filterfalse

from scorelab.data import limits
from scorelab.data.files.columns import Table
from scorelab.data.intake import Intake, item_names
from scorelab.data.items import with_key, without
from scorelab.errors import InputError
from scorelab.names import fold, nearest, quote, some


def choose_items(intake: Intake, tables: dict[str | None, Table]) -> None:
    """Settle `intake.items` and `intake.everything`."""
    settings, declared, first = intake.settings, intake.declared, next(iter(tables.values()))
    names = [name for table in tables.values() for name in item_names(intake, table)]
    if not (found := declared.among(names)):
        if settings.answers:
            raise InputError("`answers` needs the items in order. Give an items table or `key`.")
        raise InputError(
            f"`items`: nothing in {first.name} matches {some(declared.patterns)}. It has "
            f"{some([*filter(None, names or first.header)], 10)}."
        )
    limits.check("`items`", len(found), limits.ITEMS, "items", "Name fewer.")
    roles = {fold(name): key for name, key in intake.roles().items()}
    for name in (item.column for item in found if fold(item.column) in roles):
        raise InputError(f"{quote(name)} is both an item and in {roles[fold(name)]}. Remove one.")
    intake.everything = with_key(found, settings.key, intake.problems)
    intake.items = without(intake.everything, settings.exclude_items, intake.problems)
    intake.note("Excluded by the study file", "items", len(found) - len(intake.items))
    if not intake.items:
        raise InputError("`exclude_items` leaves no items. Shorten it.")
    complete = not isinstance(settings.responses, dict) or len(tables) == len(settings.responses)
    if complete and not settings.answers:
        _check_presence(intake, list(tables.values()), {fold(name): name for name in names})
    # Q* also matches a column named qualification, which must not slip into the test.
    named, own = set(map(fold, declared.patterns)), [item.name for item in intake.items]
    odd = [name for name in own if not any(map(str.isdigit, name)) and fold(name) not in named]
    if named and settings.layout == "wide" and 0 < len(odd) <= len(own) / 4:
        intake.problems.append(
            f"`items`: the pattern also matches {some(odd)}, unlike the numbered items. List it "
            "in `exclude_items`, or by name beside the pattern if it is an item."
        )


def _check_presence(intake: Intake, tables: list[Table], names: dict[str, str]) -> None:
    """Every declared item must be in some file, since a misspelt one would shorten the test."""
    long, declared = intake.settings.layout == "long", {fold(i.column) for i in intake.items}
    absent = [item.column for item in intake.items if fold(item.column) not in names]
    others = names.values() if long else (name for table in tables for name in table.header)
    spare = [name for name in dict.fromkeys(others) if name and fold(name) not in declared]
    if intake.settings.optional_forms():  # whose items may be in no file, but not misspelt
        unknown = list(filterfalse(intake.declared.test(), spare))[:200]
        absent = [name for name in absent if nearest(name, unknown, 0.85)]
    if absent:
        intake.problems.append(
            f"The responses have no {'row' if long else 'column'} for the item {some(absent)}. "
            "Correct the name, list it in `exclude_items`, or set `layout: long` if each row is "
            f"one response. Other names there: {some(spare) or 'none'}."
        )
    if long:
        intake.note("In the file but not in the study", "items", len(spare))
        intake.ignored = sorted(map(fold, spare))[: limits.ITEMS]
