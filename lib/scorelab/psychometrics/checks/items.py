"""Item statistics, and what they show: copies, wrong keys and reversed items."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import ndtri

from scorelab.prose import listed
from scorelab.psychometrics.checks.record import Check
from scorelab.psychometrics.checks.sheets import Part, Sheet, design_effect
from scorelab.psychometrics.checks.timing import last_run
from scorelab.psychometrics.disclosure import MIN_GROUP

COPIES, WRONG_KEYS = "copied items", "wrong keys"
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
        complete = self.n.min() == len(w)
        self.weight = (
            np.full(len(self.n), len(w)) if complete else np.maximum(sheet.given @ w, 1e-9)
        )
        self.mean = (sheet.points @ w / self.weight).astype(np.float32)
        self.products = np.zeros((len(self.n),) * 2)
        member = sheet.sections[:, None] == np.array([part.section for part in sheet.parts])
        self.totals = np.empty((len(sheet.parts), len(w)), dtype=np.float32)
        for start in range(0, len(w), BLOCK):
            people = slice(start, start + BLOCK)
            centred = sheet.points[:, people] - self.mean[:, None]
            if not complete:
                centred *= sheet.given[:, people]
            self.totals[:, people] = member.T.astype(np.float32) @ centred
            centred *= np.sqrt(w[people])
            self.products += centred @ centred.T
        self.squares = np.diag(self.products)

    @cached_property
    def item_rest(self) -> NDArray:
        """Each item's correlation with the rest of its section, among those given it."""
        r, w = np.full(len(self.n), np.nan), self.sheet.sampling.w
        for part, total in zip(self.sheet.parts, self.totals, strict=True):
            at, sums = part.items, np.column_stack([w * total, w * total**2]).astype(np.float32)
            first, second = sums.sum(axis=0) if part.given.all() else (part.given @ sums).T
            with_rest = self.products[np.ix_(at, at)].sum(axis=1) - self.squares[at]
            rest = second - first**2 / self.weight[at] - 2 * with_rest - self.squares[at]
            varies = (self.squares[at] > 1e-6) & (rest > 1e-4 * second)
            r[at[varies]] = with_rest[varies] / np.sqrt((self.squares[at] * rest)[varies])
        return r.clip(-1, 1)

    def columns(self) -> dict[str, NDArray]:
        """The rows of item_statistics.csv. Nothing is shown of under 10 people."""
        sheet, w = self.sheet, self.sheet.sampling.w.astype(np.float32)
        omitted = not_reached = np.zeros(len(self.n))
        if sheet.omitted is not None or sheet.unreached is not None:
            unreached = np.zeros_like(sheet.given) if sheet.unreached is None else sheet.unreached
            blank = unreached if sheet.omitted is None else sheet.omitted & sheet.given
            unreached = unreached | last_run(blank, sheet.given)
            offered = np.maximum((sheet.given | unreached) @ w, 1e-9)
            omitted, not_reached = (blank & ~unreached) @ w / offered, unreached @ w / offered
        values = {
            "mean": self.mean * sheet.responses.unit,
            "item_rest": self.item_rest,
            "omitted": omitted,
            "not_reached": not_reached,
        }
        shown = self.n >= MIN_GROUP
        return {
            "form": np.full(len(shown), sheet.name, dtype=object),
            "item": sheet.items,
            "section": sheet.sections,
            "n": self.n,
            **{
                name: np.where(shown, x.astype(float).round(6), np.nan)
                for name, x in values.items()
            },
        }


def item_statistics(forms: Sequence[dict[str, NDArray]]) -> pd.DataFrame:
    return pd.DataFrame({name: np.concatenate([f[name] for f in forms]) for name in forms[0]})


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
            yield part.check(COPIES, "handled", detail, items=(name,), count=1)
        elif sheet.sections[copy] == sheet.sections[original]:
            detail = (
                f"{seen} One answer counted twice distorts the conversion. Mend the file, or list "
                "one of them in `exclude_items`."
            )
            yield part.check(COPIES, "failed", detail, items=(name,), count=1)


class Agreement(NamedTuple):
    """Fisher's z of each item of a section with the rest, and the precision of that."""

    part: Part
    fisher: NDArray
    precision: NDArray


def agreements(moments: Moments) -> Iterator[Agreement]:
    for part, total in zip(moments.sheet.parts, moments.totals, strict=True):
        if len(part.items) >= FEWEST_ITEMS:
            yield _agreement(moments, part, total)


def wrong_keys(judged: Sequence[Agreement]) -> Iterator[Check]:
    """Items that fall as the rest of their section rises: on one form, or over all of them."""
    if not judged:
        return
    names = np.concatenate([part.sheet.items[part.items] for part, _, _ in judged])
    fisher = np.concatenate([section.fisher for section in judged])
    size = np.concatenate([section.precision for section in judged])
    item = pd.factorize(names)[0]
    pooled = np.bincount(item, fisher * size) / np.sqrt(np.maximum(np.bincount(item, size), 1))
    on_form = fisher * np.sqrt(size) < ndtri(AGAINST / np.bincount(item)[item])
    wrong = on_form | (pooled[item] < ndtri(AGAINST)) & (fisher < 0)
    ends = np.cumsum([len(part.items) for part, _, _ in judged])
    for (part, _, _), marked in zip(judged, np.split(wrong, ends[:-1]), strict=True):
        if marked.any():
            yield _wrong_keys(part, tuple(part.sheet.items[part.items[marked]]))


def _agreement(moments: Moments, part: Part, total: NDArray) -> Agreement:
    """Reversed items would cancel the sound ones in the rest, so the worst is turned round.

    That goes on until all agree. The smaller camp is then the one that is against the section.
    """
    at = part.items
    sd = np.sqrt(np.maximum(moments.squares[at], 1e-9))
    r = moments.products[np.ix_(at, at)] / np.outer(sd, sd)
    np.fill_diagonal(r, 0)
    sign, varies = np.ones(len(at)), moments.squares[at] > 1e-6
    while (agreement := sign * (r @ sign)).min() < -1e-9:
        sign[agreement.argmin()] *= -1
    rest = np.sqrt(np.maximum(agreement.sum() - 2 * agreement + varies.sum() - 1, 1e-9))
    correlation = np.copysign(1, sign @ varies) * (r @ sign) / rest
    # A camp gathered from noise agrees with itself, so it is judged against the others alone.
    camp = sign * np.copysign(1, sign @ varies) < 0
    if camp.any():
        others = ~camp & varies
        correlation[camp] = r[camp] @ others / np.sqrt(max(others @ r @ others + others.sum(), 1))
    effect = design_effect(total**2, part.sheet.sampling) if camp.any() else 1.0
    size = np.maximum(moments.n[at] / effect - 3, 0) * (moments.n[at] >= MIN_GROUP)
    return Agreement(part, np.arctanh(correlation.clip(-0.999, 0.999)), size)


def _wrong_keys(part: Part, names: tuple[str, ...]) -> Check:
    one = len(names) == 1
    rest = len(part.items) - len(names)
    seen = f"{listed(names, None)} {'falls' if one else 'fall'} as the other {rest} items rise."
    remedy = "Check the key, or mark an item that is scored the other way round as `reverse`."
    if not one and len(names) > TOO_MANY * len(part.items):
        detail = f"{seen} That is {len(names)} of {len(part.items)}, so the sum means little."
        return part.check(WRONG_KEYS, "failed", f"{detail} {remedy}", items=names, count=len(names))
    treatment = (
        f"{'It stays' if one else 'They stay'} in the raw score, but cannot link forms."
        if part.sheet.keep_raw_scores
        else f"{'It is' if one else 'They are'} left out."
    )
    detail = f"{seen} {treatment} {remedy}"
    return part.check(WRONG_KEYS, "handled", detail, items=names, count=len(names))
