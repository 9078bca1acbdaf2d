"""Item statistics, and what they show: copies, wrong keys and reversed items."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import ndtri

from scorelab.prose import listed
from scorelab.psychometrics.checks.result import COPIES, WRONG_KEYS, Check
from scorelab.psychometrics.checks.sheets import Part, Sheet, design_effect
from scorelab.psychometrics.checks.timing import last_run
from scorelab.responses import MIN_GROUP

COPY_BINARY, COPY = 0.95, 0.99  # correlations; two ratings of one essay may well reach 0.95
COPY_SPREAD = 12  # people times variance, below which two items can agree by chance
AGAINST = 0.005  # the chance that an item which measures nothing is taken for miskeyed
FEWEST_ITEMS = 3  # of two items that disagree, neither is the wrong one
TOO_MANY = 0.2  # the share of a section that may be set aside
BLOCK = 8192  # people


class Moments:
    """The weighted moments of a sheet's items. An answer not given stands at the item's mean."""

    def __init__(self, sheet: Sheet) -> None:
        self.sheet, w = sheet, sheet.sampling.w.astype(np.float32)
        self.n = np.count_nonzero(sheet.given, axis=1)
        self.weight = np.maximum(sheet.given @ w, 1e-9)
        self.mean = (sheet.points @ w / self.weight).astype(np.float32)
        self.products = np.zeros((len(self.n),) * 2)
        member = sheet.sections[:, None] == np.array([part.section for part in sheet.parts])
        self.totals = np.empty((len(sheet.parts), len(w)), dtype=np.float32)
        for start in range(0, len(w), BLOCK):
            people = slice(start, start + BLOCK)
            centred = (sheet.points[:, people] - self.mean[:, None]) * sheet.given[:, people]
            self.totals[:, people] = member.T.astype(np.float32) @ centred
            centred *= np.sqrt(w[people])
            self.products += centred @ centred.T
        self.squares = np.diag(self.products)

    def statistics(self) -> dict[str, NDArray]:
        """The columns of item_statistics.csv, of which nothing is shown for under 10 people.

        The rest are for `wrong_keys`: each item's part, its agreement with it, and the precision.
        """
        sheet, w = self.sheet, self.sheet.sampling.w.astype(np.float32)
        item_rest, omitted, not_reached, fisher, precision = np.zeros((5, len(self.n)))
        parts = np.empty(len(self.n), object)
        for part, total in zip(sheet.parts, self.totals, strict=True):
            item_rest[part.items], parts[part.items] = self._item_rest(part, total), part
            if len(part.items) >= FEWEST_ITEMS:
                fisher[part.items], precision[part.items] = self._agreement(part, total)
        if (blank := sheet.omitted & sheet.given).any() or sheet.unreached.any():
            unreached = sheet.unreached | last_run(blank, sheet.given)
            offered = np.maximum((sheet.given | unreached) @ w, 1e-9)
            omitted, not_reached = (blank & ~unreached) @ w / offered, unreached @ w / offered
        values = np.array([self.mean * sheet.responses.unit, item_rest, omitted, not_reached])
        shown = np.where(self.n >= MIN_GROUP, values.round(6), np.nan)
        return {
            "form": np.full(len(self.n), sheet.name, dtype=object),
            "item": sheet.items,
            "section": sheet.sections,
            "n": self.n,
            **dict(zip(["mean", "item_rest", "omitted", "not_reached"], shown, strict=True)),
            "part": parts,
            "fisher": fisher,
            "precision": precision,
        }

    def _item_rest(self, part: Part, total: NDArray) -> NDArray:
        """Each item's correlation with the rest of its section, among those given it."""
        at, w, squares = part.items, self.sheet.sampling.w, self.squares[part.items]
        sums = np.column_stack([w * total, w * total**2]).astype(np.float32)
        first, second = sums.sum(axis=0) if part.given.all() else (part.given @ sums).T
        with_rest = self.products[np.ix_(at, at)].sum(axis=1) - squares
        rest = second - first**2 / self.weight[at] - 2 * with_rest - squares
        varies = (squares > 1e-6) & (rest > 1e-4 * second)
        return (with_rest / np.sqrt(np.where(varies, squares * rest, np.nan))).clip(-1, 1)

    def _agreement(self, part: Part, total: NDArray) -> tuple[NDArray, NDArray]:
        """Fisher's z of each item of a section with the rest, and the precision of that.

        Reversed items would cancel the sound ones in the rest, so the worst is turned round,
        until all agree. The smaller camp is then the one that is against the section.
        """
        at = part.items
        sd = np.sqrt(np.maximum(self.squares[at], 1e-9))
        r = self.products[np.ix_(at, at)] / np.outer(sd, sd)
        np.fill_diagonal(r, 0)
        sign, varies = np.ones(len(at)), self.squares[at] > 1e-6
        while (agreement := sign * (r @ sign)).min() < -1e-9:
            sign[agreement.argmin()] *= -1
        sign *= np.copysign(1, sign @ varies)
        rest = np.sqrt(np.maximum(agreement.sum() - 2 * agreement + varies.sum() - 1, 1e-9))
        correlation, camp, others = r @ sign / rest, sign < 0, (sign > 0) & varies
        # A camp gathered from noise agrees with itself, so it is judged against the others alone.
        correlation[camp] = r[camp] @ others / np.sqrt(max(others @ r @ others + others.sum(), 1))
        effect = design_effect(total**2, part.sheet.sampling) if camp.any() else 1.0
        precision = np.maximum(self.n[at] / effect - 3, 0) * (self.n[at] >= MIN_GROUP)
        return np.arctanh(correlation.clip(-0.999, 0.999)), precision


def copies(moments: Moments) -> Iterator[Check]:
    """Items that repeat an earlier one, or mirror it. Each check names the later one alone."""
    sheet = moments.sheet
    varied = np.flatnonzero(np.minimum(moments.squares, moments.n / 4) >= COPY_SPREAD)
    sd = np.sqrt(moments.squares[varied])
    r = np.tril(moments.products[np.ix_(varied, varied)] / np.outer(sd, sd), -1)
    binary = sheet.top[varied] * sheet.responses.unit <= 1
    alike = np.abs(r) >= np.where(np.outer(binary, binary), COPY_BINARY, COPY)
    for row in np.flatnonzero(alike.any(axis=1)):
        column = alike[row].argmax()
        copy, original = varied[row], varied[column]
        part = next(part for part in sheet.parts if copy in part.items)
        name = sheet.items[copy]
        seen = (
            f"{name} {'copies' if r[row, column] > 0 else 'mirrors'} {sheet.items[original]} "
            f"(they correlate {r[row, column]:.2f})."
        )
        if not sheet.keep_raw_scores:
            detail = f"{seen} The pair would pass for a skill, so {name} is left out."
            yield part.check(COPIES, "handled", detail, items=(name,))
        elif sheet.sections[copy] == sheet.sections[original]:
            detail = (
                f"{seen} One answer counted twice distorts the conversion. Mend the file, or list "
                "one of them in `exclude_items`."
            )
            yield part.check(COPIES, "failed", detail, items=(name,))


def wrong_keys(table: pd.DataFrame) -> Iterator[Check]:
    """Items that fall as the rest of their section rises: on one form, or over all of them."""
    rows = table[[len(part.items) >= FEWEST_ITEMS for part in table["part"]]]
    item, fisher, precision = pd.factorize(rows["item"])[0], rows["fisher"], rows["precision"]
    pooled = np.bincount(item, fisher * precision) / np.bincount(item, precision).clip(1) ** 0.5
    on_form = fisher * np.sqrt(precision) < ndtri(AGAINST / np.bincount(item)[item])
    wrong = rows[on_form | (pooled[item] < ndtri(AGAINST)) & (fisher < 0)]
    remedy = "Check the key, or mark an item that is scored the other way round as `reverse`."
    for _, own in wrong.groupby(["form", "section"], sort=False):
        part, names = own["part"].iloc[0], tuple(own["item"])
        verb, it = ("falls", "It") if len(names) == 1 else ("fall", "Each")
        seen = (
            f"{listed(names, None)} {verb} as the other {len(part.items) - len(names)} items rise."
        )
        outcome, treatment = "handled", f"{it} is left out."
        if len(names) > max(1, TOO_MANY * len(part.items)):
            outcome, treatment = "failed", "With so many, the sum means little."
        elif part.sheet.keep_raw_scores:
            treatment = f"{it} stays in the raw score, but cannot link forms."
        yield part.check(WRONG_KEYS, outcome, f"{seen} {treatment} {remedy}", items=names)
