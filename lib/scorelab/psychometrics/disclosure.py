"""Who counts toward a group's statistics, so that no subtraction leads back to a few people.

A table gives sums over sets of people: everyone, a form, a group. Hiding a tiny group is not
enough, since the total less the other groups gives it back, as can any other linear combination.
Labels are therefore withheld, one variable after another, until none isolates under 10 people.

To find such people, regress anything on the groups' indicators. A combination that involves only
certain people gives them leverages that add up to at least 1, so if every leverage is under 1/9,
none isolates fewer than 10. That settles most samples at once. In the others, the people of high
leverage are searched.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.linalg import lu, solve_triangular

from scorelab.errors import InputError
from scorelab.psychometrics.scores import missing_patterns
from scorelab.responses import MIN_GROUP, Form

EXPOSED = 0.99 / (MIN_GROUP - 1)
# A person's leverage is at least their share of any combination's sum of squares. This much is had
# by each of 9 people whose coefficients are within a factor of 2.
SUSPECT = 0.03
TRIALS = 60
ZERO = 1e-6
MOST_WORK = 2e11  # multiplications in one search: about 15 seconds

Labels = NDArray[np.intp]  # variables by people: 1, 2, ... for the groups, and 0 for none
Mask = NDArray[np.bool_]


class Cells:
    """The different combinations of labels. `of` is each person's cell.

    `sets` numbers the sets that each cell lies in: 1 is everyone, and 0 stands for no group.
    """

    def __init__(self, labels: Labels) -> None:
        self.of = np.zeros(labels.shape[1], dtype=np.intp)
        sizes = labels.max(axis=1, initial=0)
        for row, size in zip(labels, sizes, strict=True):
            self.of = pd.factorize(self.of * (size + 1) + row)[0]
        member = np.zeros(self.of.max(initial=-1) + 1, dtype=np.intp)
        member[self.of] = np.arange(len(self.of))
        self.labels = labels[:, member]
        numbers = np.where(self.labels > 0, self.labels + (1 + sizes.cumsum() - sizes)[:, None], 0)
        sets = np.vstack([np.zeros_like(member), np.ones_like(member), numbers])
        used = np.bincount(sets.ravel(), minlength=1) > 0
        self.sets, self.size = (used.cumsum() - 1)[sets[1:]], int(used.sum())

    def count(self, rows: Mask | None = None) -> NDArray:
        return np.bincount(self.of if rows is None else self.of[rows], minlength=self.sets.shape[1])

    def gram(self, weights: NDArray) -> NDArray:
        """X'WX, for the indicators X of the sets."""
        gram, repeated = np.zeros((self.size, self.size)), np.tile(weights, len(self.sets))
        for row in self.sets:
            pairs = (row * self.size + self.sets).ravel()
            gram += np.bincount(pairs, repeated, gram.size).reshape(gram.shape)
        gram[0] = gram[:, 0] = 0
        return gram

    def inverse(self, weights: NDArray) -> NDArray:
        """The inverse of X'WX, which is very large in the directions that no cell takes."""
        inverse = np.linalg.inv(self.gram(weights) + ZERO / 10 * np.eye(self.size))
        inverse[0] = inverse[:, 0] = 0
        return inverse

    def isolated(self, counts: NDArray) -> list[Mask]:
        """Some of the sets of cells, with 1 to 9 people, that a combination isolates."""
        if not counts.any():
            return []
        weights = np.minimum(counts, 10 * MIN_GROUP)
        leverage = quadratic(self.inverse(weights), self.sets) * (counts > 0)
        if leverage.max() < EXPOSED:
            return []
        suspects = (leverage >= SUSPECT) & (counts < MIN_GROUP)
        values, vectors = np.linalg.eigh(self.gram((counts > 0) & ~suspects))
        blind = vectors[:, values < ZERO]  # combinations that are 0 for all the others
        blind[0] = 0
        combinations = blind[self.sets[:, suspects]].sum(axis=0)
        found = _search(combinations, counts[suspects])
        cells = np.zeros((len(found), len(counts)), dtype=bool)
        cells[:, suspects] = found
        return list(cells)

    def rank(self, present: Mask) -> int:
        return int((np.linalg.eigvalsh(self.gram(present)) > ZERO).sum())


def quadratic(matrix: NDArray, sets: NDArray) -> NDArray:
    """x'Mx for the indicators x of each cell."""
    return np.sum([matrix[row, sets].sum(axis=0) for row in sets], axis=0)


def _search(combinations: NDArray, counts: NDArray) -> Mask:
    """The cells of combinations (cells by combinations) that involve under 10 people.

    Each trial draws cells that determine a combination, and sets all of them but one to 0. That
    finds a small one whenever just one of its cells was drawn (information set decoding).
    """
    if TRIALS * combinations.size * min(combinations.shape) > MOST_WORK:
        raise InputError(
            "`groups` makes too many small groups to check that no table gives a few people away. "
            "Merge the smallest with `collapse`, or list fewer variables or `forms`."
        )
    root = np.sqrt(counts)[:, None]
    basis, values, _ = np.linalg.svd(combinations * root, full_matrices=False)
    basis, rng = basis[:, values > ZERO] / root, np.random.default_rng(0)
    for _ in range(TRIALS if basis.size else 0):  # There may be no combination to search.
        priority = counts**2 * np.exp(3 * rng.normal(size=len(counts)))
        place, lower, _ = lu(basis * priority[:, None], p_indices=True, check_finite=False)
        # Pivoting drew the first rows of `lower`. Write every cell as a combination of those.
        size, cell = basis.shape[1], np.argsort(place)
        rest = solve_triangular(lower[:size].T, lower[size:].T, unit_diagonal=True)
        involved = np.zeros((size, len(counts)), dtype=bool)
        involved[np.arange(size), cell[:size]] = True
        scale = priority[cell[:size], None] / priority[cell[size:]]
        involved[:, cell[size:]] = np.abs(rest) * scale > ZERO
        if (few := involved @ counts < MIN_GROUP).any():
            return involved[few]
    return np.zeros((0, len(counts)), dtype=bool)


def without_rare_labels(forms: dict[str, Form]) -> dict[str, Form]:
    """Forms without the labels that under 10 people have in all, since those may name them."""
    everybody = pd.concat(form.background for form in forms.values())
    changed = dict(forms)
    for variable, column in everybody.items():
        sizes = column.value_counts(sort=False)
        for name, form in changed.items() if sizes.min() < MIN_GROUP else ():
            kept = form.background[variable].cat.remove_categories(sizes.index[sizes < MIN_GROUP])
            changed[name] = replace(form, background=form.background.assign(**{variable: kept}))
    return changed


def withhold_labels(form: Form, section_of: pd.Series) -> Form:
    """The form without the labels that its groups' statistics would give away, item by item.

    A sum of sections is known for those who sat them all, and so sets apart those who did not.
    """
    labels, given = _labels(form.background), ~np.isnan(form.scores.to_numpy())
    views = [np.ones(len(given), dtype=bool)]
    if not given.all():
        sections = section_of[form.scores.columns].to_numpy()
        sat = np.column_stack([given[:, sections == s].any(axis=1) for s in pd.unique(sections)])
        patterns, pattern = missing_patterns(sat)
        views = [*missing_patterns(given.T)[0], *(pattern == p for p in range(len(patterns)))]
        views = [view & sat.any(axis=1) for view in views]
    shown = protect(labels, views) == labels
    return form if shown.all() else replace(form, background=form.background.where(shown.T))


def shown_people(
    background: pd.DataFrame, has: Mask, form: NDArray | None = None
) -> Iterator[tuple[str, Mask]]:
    """For each variable, people by scores: True where a score counts toward its group.

    `has` says who has each score. In a pool, `form` numbers the forms whose groups are also shown
    by themselves, and is −1 for the others.
    """
    labels = _labels(background)
    shown = np.zeros((len(labels), *has.shape), dtype=bool)
    views, view_of = missing_patterns(has.T)
    forms = np.full(len(has), -1) if form is None else form
    for number, rows in enumerate(views):
        if len(labels) and rows.any():
            kept = np.zeros_like(labels, dtype=bool)
            kept[:, rows] = _pooled(labels[:, rows].tobytes(), forms[rows].astype(int).tobytes())
            shown[:, :, view_of == number] = kept[:, :, None]
    return zip(map(str, background.columns), shown, strict=True)


def without_rare_takers(
    forms: dict[str, Form], takers: pd.DataFrame
) -> tuple[dict[str, Form], int]:
    """Forms without the answers that a pool would add to those of the forms that can be shown.

    These are answers on forms with under 10 takers of the item, if they number under 10 in all.
    `takers` has the columns form, item and n. Also returns how many answers that was.
    """
    n, item = takers["n"], takers["item"]
    few = n.where(n < MIN_GROUP, 0).groupby(item).transform("sum")
    shown = n.groupby(item).transform("max") >= MIN_GROUP
    rare = takers[n.between(1, MIN_GROUP - 1) & (few < MIN_GROUP) & shown]
    changed = {}
    for name, items in rare.groupby("form")["item"]:
        scores = forms[name].scores
        gone = np.broadcast_to(scores.columns.isin(items), scores.shape)
        changed[name] = replace(forms[name], scores=scores.mask(gone))
    return forms | changed, int(rare["n"].sum())


def protect(labels: Labels, views: Sequence[Mask], known: Labels | None = None) -> Labels:
    """`labels`, with 0 for those withheld. Each view is the people behind one kind of statistic.

    `known` are further variables whose groups are shown as they are.
    """
    shown = np.vstack([labels[:0] if known is None else known, labels])
    fixed = len(shown) - len(labels)
    if len(labels) and next(_exposing(shown, views), None) is not None:
        for variable in range(fixed, len(shown)):
            order = np.random.default_rng(variable - fixed).permutation(shown.shape[1])
            so_far, pending = shown[: variable + 1], views
            while pending:  # mending one view can expose people in another
                unsafe = list(_exposing(so_far, pending))
                mended = [view for view in unsafe if _mend(so_far, order[view[order]])]
                pending = [view for view in views if mended and view is not mended[-1]]
    return shown[fixed:]


def _labels(background: pd.DataFrame) -> Labels:
    codes = [column.array.codes for _, column in background.items()]
    return np.array(codes, dtype=np.intp).reshape(len(codes), len(background)) + 1


@lru_cache(maxsize=8)  # every table of a subscore asks again
def _pooled(label_bytes: bytes, form_bytes: bytes) -> Mask:
    """Who keeps a label in the pool, given the groups that its forms show by themselves."""
    form = np.frombuffer(form_bytes, int)
    labels = np.frombuffer(label_bytes, np.intp).reshape(-1, len(form)).copy()
    known = np.zeros_like(labels)
    for number in np.unique(form[form >= 0]):
        rows = form == number
        own = labels[:, rows]
        shown = protect(own, [np.ones(rows.sum(), dtype=bool)])
        known[:, rows] = np.where(shown > 0, shown + known.max(axis=1)[:, None], 0)
        # Those who were drawn to hide others on their form do so in the pool too.
        drawn = [np.isin(group, kept) & (kept == 0) for group, kept in zip(own, shown, strict=True)]
        labels[:, rows] = np.where(drawn, 0, own)
    fixed = np.vstack([form + 1, known]) if (form >= 0).any() else None
    return protect(labels, [np.ones(len(form), dtype=bool)], fixed) > 0


def _exposing(labels: Labels, views: Sequence[Mask]) -> Iterator[Mask]:
    cells = Cells(labels)
    return (view for view in views if cells.isolated(cells.count(view)))


def _mend(labels: Labels, rows: NDArray) -> bool:
    """Withhold the last variable's labels, in place, until it isolates none of `rows`.

    `rows` come in random order. Returns whether anything changed.
    """
    last, before = labels[-1], np.count_nonzero(labels[-1])
    while True:
        last[rows[np.bincount(last[rows])[last[rows]] < MIN_GROUP]] = 0
        cells = Cells(labels[:, rows])
        if not last[rows].any() or not (found := cells.isolated(cells.count())):
            return bool(np.count_nonzero(last) < before)
        exposed = rows[np.any(found, axis=0)[cells.of]]
        if last[exposed].any():
            last[exposed] = 0
        elif _isolated_anyway(Cells(labels[:-1, rows]), found[0][cells.of]):
            rows = rows[~found[0][cells.of]]  # such as the only three people who sat a section
        else:
            last[rows[_cover(cells, found[0])]] = 0


def _isolated_anyway(earlier: Cells, people: Mask) -> bool:
    return earlier.rank(earlier.count(~people) > 0) < earlier.rank(earlier.count() > 0)


def _cover(cells: Cells, exposed: Mask) -> NDArray:
    """The 10 people who, without their label, would hide these cells best and be missed least."""
    inverse = cells.inverse(np.where(exposed, 1e-3, np.minimum(cells.count(), 10 * MIN_GROUP)))
    moved, group = cells.sets[:-1], cells.labels[-1][cells.of]
    shared = inverse[cells.sets[:, exposed.argmax()]].sum(axis=0)[moved].sum(axis=0)
    gain = shared**2 / (quadratic(inverse, moved) + 1 / MIN_GROUP)  # the fall in their leverage
    merit = gain[cells.of] * np.bincount(group)[group]
    best = np.where(group > 0, merit, -1).argmax()
    merit = (2 * merit / max(merit[best], 1e-300)).round()  # near ties go by chance
    return np.argsort(np.where(group == group[best], -merit, 1), kind="stable")[:MIN_GROUP]
