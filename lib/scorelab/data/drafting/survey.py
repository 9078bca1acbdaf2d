"""Guess what a response file's columns are. Only drafts use guesses; a study never does."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import compress

import numpy as np

from scorelab.data import limits
from scorelab.data.drafting import design
from scorelab.data.files.columns import Column, Table
from scorelab.data.files.headers import SCORE
from scorelab.data.layouts import merged
from scorelab.data.people.rows import people_only
from scorelab.data.scores import sums
from scorelab.data.scores.values import score_token, stray
from scorelab.names import BLANKS, fold, natural, tidy

_FORM = re.compile(r"(test)?(form|book|booklet|version|administration)(id|no|name|code|number)?")
_ITEM = re.compile(r"(item|question)(id|name)?")
_RESPONSE = re.compile(r"resp|response|score|answer|correct")
_BACKGROUND = re.compile(
    r"(cov|gender|sex|male|female|age|grade|group|language|lang|country|region|school|class|"
    r"ethnicity|race|education|repeater|total|sum|weight|wave|year)(?![a-z])"
)
MOST_GROUPS = 12  # a variable with more is offered, not chosen
_USUAL_CODES = {9, 98, 99, 999}


@dataclass(frozen=True)
class LikelyItem:
    """`top` is None for chosen options, which need a key. `codes` may mean no response."""

    name: str
    top: float | None
    codes: list[str]
    forms: list[str]


@dataclass
class Survey:
    """`keys` says how to read the file; `background` has each other column's group sizes."""

    rows: int
    sampling: design.Design
    sums: list[str] = field(default_factory=list)
    keys: dict[str, str] = field(default_factory=dict)
    forms: dict[str, int] = field(default_factory=dict)
    items: list[LikelyItem] = field(default_factory=list)
    background: dict[str, Counter[str]] = field(default_factory=dict)

    @property
    def groups(self) -> list[str]:
        """The background variables with few enough groups, and large enough, to compare."""
        return [
            name
            for name, sizes in self.background.items()
            if 1 < len(sizes) <= MOST_GROUPS and sizes.total() >= 10 * len(sizes)
        ]


def survey(table: Table) -> Survey:
    few = [name for name, column in table.columns.items() if len(column.values) <= 40]
    table = people_only(table, {name: [] for name in few if name != table.header[0]}, BLANKS, [])
    rest = {name: _without_unused(column) for name, column in table.columns.items()}

    def claim(pattern: re.Pattern[str]) -> Column | None:
        names = (name for name in rest if pattern.fullmatch(design.plain(name)))
        name = next(names, None)
        return rest.pop(name) if name else None

    found = Survey(table.size, design.sampling(rest))
    form, person, item = claim(_FORM), claim(design.PERSON), claim(_ITEM)
    response = claim(_RESPONSE) if person and item else None
    if person and item and response:
        found.keys = {
            "layout": "long",
            "id_column": person.name,
            "item_column": item.name,
            "response_column": response.name,
        }
        form = _note_forms(found, form)
        found.items = _long_items(merged(item), response, form, found)
    else:
        rest = _without_answers(rest)
        columns = _item_columns(rest)
        found.sums = _sum_columns(rest, columns)
        rest = {name: c for name, c in rest.items() if name not in (*columns, *found.sums)}
        columns = {name: column for name, column in columns.items() if name not in found.sums}
        form = _note_forms(found, form or _form_by_blanks(rest, list(columns.values())))
        found.items = [_likely(column, form, found.forms) for column in columns.values()]
        if not columns and (strings := next(filter(_holds_strings, rest.values()), None)):
            found.keys["answers"] = strings.name
            size = Counter(map(len, strings.values[1:])).most_common(1)[0][0]
            found.items = [LikelyItem(f"Q{j + 1}", None, [], []) for j in range(size)]
    for name, column in rest.items():
        if name not in found.keys.values() and len(column.values) <= 10 * limits.LEVELS:
            found.background[name] = _sizes(column)
    if person:
        groups = [merged(rest[name]) for name in found.groups]
        design.note_identifiers(found.sampling, person, form, groups, long=response is not None)
    return found


def _without_unused(column: Column) -> Column:
    """The column without what only rows that are not people held."""
    if len(column.values) > 50 or (used := column.counts() > 0)[1:].all():
        return column
    used[0] = True
    codes = (np.cumsum(used) - 1).astype(column.codes.dtype)[column.codes]
    return Column(column.name, codes, list(compress(column.values, used)), column.labels)


def _without_answers(columns: dict[str, Column]) -> dict[str, Column]:
    """Where a quiz export has each question's points, its answer and feedback are not needed."""
    questions = {name.removesuffix(SCORE) for name in columns if name.endswith(SCORE)}
    spare = questions | {f"{question} [Feedback]" for question in questions}
    return {name: column for name, column in columns.items() if name not in spare}


def _sum_columns(columns: dict[str, Column], items: dict[str, Column]) -> list[str]:
    """The columns that add up items, whether or not they look like items themselves."""
    if not items:
        return []
    rows = sums.sample_rows(len(next(iter(items.values())).codes), len(columns))
    sample = {}
    for name, column in columns.items():
        codes = _likely(column, None, {}).codes if name in items else []
        sample[name] = sums.numbers(column.take(rows), set(map(score_token, codes)))
    names = list(sample)
    found = sums.find_sums(np.transpose(list(sample.values())))
    return [names[j] for j, parts in sorted(found.items()) if any(names[k] in items for k in parts)]


def _sizes(column: Column) -> Counter[str]:
    column = merged(column)
    sizes: Counter[str] = Counter()
    for label, count in zip(column.shown(), column.counts().tolist(), strict=True):
        if label and count:
            sizes[label] += count
    return sizes


def _note_forms(found: Survey, form: Column | None) -> Column | None:
    if form is None or not 1 < len(sizes := _sizes(form)) <= limits.FORMS:
        return None
    found.keys["form_column"] = form.name
    found.forms = {name: sizes[name] for name in sorted(sizes, key=natural)}
    return merged(form)


def _tally(column: Column) -> tuple[Counter[float], Counter[str]]:
    """How often each whole or half point from 0, and each other response, occurs."""
    scores: Counter[float] = Counter()
    others: Counter[str] = Counter()
    for text, count in zip(column.values, column.counts().tolist(), strict=True):
        if count and (value := score_token(text)) not in BLANKS:
            if isinstance(value, float) and value >= 0 and not value % 0.5:
                scores[value if value % 1 else int(value)] += count
            else:
                others[tidy(text)] += count
    return scores, others


def _is_options(others: Counter[str], scores: Counter[float]) -> bool:
    letters = sum(count for text, count in others.items() if re.fullmatch("[a-htn]", fold(text)))
    return letters > 0.7 * (others.total() + scores.total())


def _item_columns(columns: dict[str, Column]) -> dict[str, Column]:
    """Columns of small whole numbers or option letters, preferring those named in a series."""
    if len(marked := {n: c for n, c in columns.items() if n.endswith(SCORE)}) >= 3:
        return marked
    likely, from_zero = {}, set()
    for name, column in columns.items():
        if len(column.values) > 40 or _BACKGROUND.match(fold(name)):
            continue
        scores, others = _tally(column)
        small = sum(count for value, count in scores.items() if value <= 10)
        if _is_options(others, scores) or small > 0.4 * (scores.total() + others.total()):
            likely[name] = column
            if 0 in scores:
                from_zero.add(name)
    stems = {name: re.split(r"\d", fold(name))[0] for name in likely if re.search(r"\d", name)}
    series = Counter(stems.values())
    if max(series.values(), default=0) < 3:
        return likely if len(likely) >= 3 else {}
    return {
        name: likely[name] for name, stem in stems.items() if series[stem] > 1 or name in from_zero
    }


def _answered(column: Column) -> np.ndarray:
    return np.array([fold(value) not in BLANKS for value in column.values])[column.codes]


def _form_by_blanks(others: dict[str, Column], items: list[Column]) -> Column | None:
    """The column whose values best say which items a person left blank."""
    sample = slice(None, None, 1 + len(items[0].codes) // 5000) if items else slice(0)
    answered = np.array([_answered(item.take(sample)) for item in items], float)
    if not items or not (spread := answered.var(axis=1).sum()):
        return None
    best, least = None, 0.3 * spread
    for column in others.values():
        codes = column.codes[sample]
        if len(column.values) <= min(limits.LEVELS, len(codes) // 10):
            parts = (answered[:, codes == code] for code in np.unique(codes))
            left = sum(part.var(axis=1).sum() * part.shape[1] for part in parts) / len(codes)
            if left < least:
                best, least = column, left
    return best


def _holds_strings(column: Column) -> bool:
    sample = column.values[1:200]
    lengths = Counter(map(len, sample)).most_common(1)
    same = bool(lengths) and lengths[0][0] >= 5 and lengths[0][1] > 0.7 * len(sample)
    return same and len(sample) > 10 and len(set("".join(sample).upper()) - set(" ._-*")) <= 7


def _likely(column: Column, form: Column | None, names: Iterable[str]) -> LikelyItem:
    forms = []
    if form:
        shown = form.shown()
        on = {shown[code] for code in np.flatnonzero(np.bincount(form.codes[_answered(column)]))}
        forms = [name for name in names if name in on]
    scores, others = _tally(column)
    if _is_options(others, scores):
        return LikelyItem(column.name, None, [str(value) for value in sorted(scores)], forms)
    cut = (
        stray(scores, scores) if len(scores) > 1 else min(_USUAL_CODES & set(scores), default=None)
    )
    odd = {value for value in scores if value > limits.MAX_SCORE or (cut and value >= cut)}
    codes = [*map(str, sorted(odd)), *others]
    return LikelyItem(column.name, max({1, *scores} - odd), codes, forms)


def _long_items(
    item: Column, response: Column, form: Column | None, found: Survey
) -> list[LikelyItem]:
    order = np.argsort(item.codes, kind="stable")
    parts = np.split(order, np.cumsum(item.counts())[:-1])
    items = [
        _likely(
            Column(name, response.codes[rows], response.values),
            form and form.take(rows),
            found.forms,
        )
        for name, rows in zip(item.shown()[: limits.ITEMS + 2], parts, strict=False)
        if name and len(rows)
    ]
    return sorted(items, key=lambda each: natural(each.name))
