"""Run every check and mend what can be mended. Item statistics show copies and wrong keys."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, field, fields, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import ndtri

from scorelab.prose import counted, listed
from scorelab.psychometrics import disclosure
from scorelab.psychometrics.checks import result, sheets
from scorelab.psychometrics.checks.result import COPIES, WRONG_KEYS, Check, Checks
from scorelab.psychometrics.checks.sheets import Part, Sheet, design_effect, last_run
from scorelab.reporting import Block
from scorelab.responses import MIN_GROUP, Responses

SMALL_GROUPS = "small remainders"
SET_ASIDE = {COPIES: "a copy of another item", WRONG_KEYS: "scored against the rest of its section"}
COPY_BINARY, COPY = 0.95, 0.99  # correlations; two ratings of one essay may well reach 0.95
COPY_SPREAD = 12  # people times variance, below which two items can agree by chance
AGAINST = 0.005  # the chance that an item which measures nothing is taken for miskeyed
FEWEST_ITEMS = 3  # of two items that disagree, neither is the wrong one
TOO_MANY = 0.2  # the share of a section that may be set aside


class Screened(Responses):
    """Responses after the checks. People and items keep their places.

    Answers that cannot be used are NaN, and so are group labels that must be withheld.
    `set_aside` has the form, item and reason of each item that must neither link forms nor enter
    a structure. `source` is the data as read, less the labels that few have: count its people,
    but show no statistic of it.
    """

    _: KW_ONLY
    source: Responses = field(compare=False)
    keep_raw_scores: bool
    checks: Checks
    set_aside: pd.DataFrame
    item_statistics: pd.DataFrame

    def __repr__(self) -> str:
        outcomes = self.checks.to_frame()["outcome"].value_counts(sort=False)
        return f"Screened({', '.join(f'{n} {outcome}' for outcome, n in outcomes.items())})"

    def view(self) -> Block:
        return result.DataChecks(self, self.checks, self.item_statistics).view()


def screen(responses: Responses, *, keep_raw_scores: bool = False) -> Screened:
    """Check whether the data can carry a study. Screening them again changes nothing.

    With `keep_raw_scores`, as equating needs, a person's score on a section is used as it was
    reported or not at all. A fault that only rescoring would mend then fails its check.
    """
    if isinstance(responses, Screened):
        if responses.keep_raw_scores == keep_raw_scores:
            return responses
        responses = responses.source
    source = replace(responses, forms=disclosure.without_rare_labels(responses.forms))
    checks, forms, statistics = list[Check](), {}, []
    agreements: dict[Part, tuple[NDArray, NDArray]] = {}
    for name in source.forms:
        sheet = Sheet(name, source, keep_raw_scores)
        for part in dict.fromkeys([sheet.whole, *sheet.parts]):
            checks += sheets.absentees(part)
        for part in sheet.parts:
            checks += sheets.never_given(part)
        checks += sheets.time_limits(sheet)
        # A conversion needs every section, and a structure only the whole form.
        for part in sheet.parts if keep_raw_scores else [sheet.whole]:
            checks += sheets.floors_and_ceilings(part)
        moments = Moments(sheet)
        checks += copies(moments)
        statistics.append(moments.statistics())
        agreements |= {p: moments.agreement(p) for p in sheet.parts if len(p.items) >= FEWEST_ITEMS}
        forms[name] = sheet.close()
    table = pd.DataFrame({c: np.concatenate([s[c] for s in statistics]) for c in statistics[0]})
    checks += wrong_keys(agreements, len(source.items))
    checks += [Check(name, "passed", detail) for name, detail in result.PASSED.items()]
    if keep_raw_scores:  # Equating shows items by form and by group.
        forms = {
            n: disclosure.withhold_labels(f, source.items["section"]) for n, f in forms.items()
        }
    else:  # A structure shows items by form and pooled. Its groups are protected score by score.
        forms, count = disclosure.without_rare_takers(forms, table)
        detail = (
            f"Left out: {counted(count, 'answer')} on forms where under {MIN_GROUP} people took "
            "the item, since the pool less the other forms would give them away."
        )
        checks += [Check(SMALL_GROUPS, "handled", detail, count=count)] if count else []
    pairs = [(form.background, forms[name].background) for name, form in responses.forms.items()]
    lost = pd.DataFrame([a.count() - b.count() for a, b in pairs if a is not b]).sum()
    for variable, count in lost[lost > 0].items():
        detail = (
            f"{count:,} people count in the total group but in no group of {variable}, so that no "
            f"label, and no subtraction of tables, leads back to under {MIN_GROUP} people."
        )
        checks.append(Check(SMALL_GROUPS, "handled", detail, count=count))
    aside = [(c.form, i, SET_ASIDE[c.name]) for c in checks if c.name in SET_ASIDE for i in c.items]
    left_out = {
        name: sums.where(sums.notna() & (sums.count() >= MIN_GROUP))
        for name, sums in source.left_out.items()
    }
    read = {each.name: getattr(source, each.name) for each in fields(Responses)}
    read.update(forms=forms, left_out=left_out)
    return Screened(
        **read,
        source=source,
        keep_raw_scores=keep_raw_scores,
        checks=Checks(checks),
        set_aside=pd.DataFrame(aside, columns=["form", "item", "reason"]),
        item_statistics=table,
    )


class Moments:
    """The weighted moments of a sheet's items. An answer not given stands at the item's mean."""

    def __init__(self, sheet: Sheet) -> None:
        self.sheet, w = sheet, sheet.sampling.w.astype(np.float32)
        self.n = np.count_nonzero(sheet.given, axis=1)
        self.weight = np.maximum(sheet.given @ w, 1e-9)
        self.mean = (sheet.points @ w / self.weight).astype(np.float32)
        centred = sheet.points - self.mean[:, None]
        centred *= sheet.given
        self.totals = {part: part.take(centred).sum(axis=0) for part in sheet.parts}
        centred *= np.sqrt(w)
        self.products = (centred @ centred.T).astype(float)
        self.squares = np.diag(self.products)

    def statistics(self) -> dict[str, NDArray]:
        """The columns of item_statistics.csv, of which nothing is shown for under 10 people."""
        sheet, w = self.sheet, self.sheet.sampling.w.astype(np.float32)
        item_rest, omitted, not_reached = np.zeros((3, len(self.n)))
        for part in sheet.parts:
            item_rest[part.items] = self._item_rest(part)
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
        }

    def _item_rest(self, part: Part) -> NDArray:
        """Each item's correlation with the rest of its section, among those given it."""
        at, w, squares = part.items, self.sheet.sampling.w, self.squares[part.items]
        sums = np.column_stack([w * self.totals[part] ** k for k in (1, 2)]).astype(np.float32)
        first, second = sums.sum(axis=0) if part.given.all() else (part.given @ sums).T
        with_rest = self.products[np.ix_(at, at)].sum(axis=1) - squares
        rest = second - first**2 / self.weight[at] - 2 * with_rest - squares
        varies = (squares > 1e-6) & (rest > 1e-4 * second)
        return (with_rest / np.sqrt(np.where(varies, squares * rest, np.nan))).clip(-1, 1)

    def agreement(self, part: Part) -> tuple[NDArray, NDArray]:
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
        effect = design_effect(self.totals[part] ** 2, part.sheet.sampling) if camp.any() else 1.0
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


def wrong_keys(agreements: dict[Part, tuple[NDArray, NDArray]], items: int) -> Iterator[Check]:
    """Items that fall as the rest of their section rises: on one form, or over all of them."""
    pooled, weight, forms = np.zeros((3, items))
    for part, (fisher, precision) in agreements.items():
        rows = part.take(part.sheet.rows)
        pooled[rows] += fisher * precision
        weight[rows] += precision
        forms[rows] += 1
    on_all = pooled / np.sqrt(weight.clip(1)) < ndtri(AGAINST)
    remedy = "Check the key, or mark an item that is scored the other way round as `reverse`."
    for part, (fisher, precision) in agreements.items():
        rows = part.take(part.sheet.rows)
        on_form = fisher * np.sqrt(precision) < ndtri(AGAINST / forms[rows])
        if not (names := tuple(part.take(part.sheet.items)[on_form | on_all[rows] & (fisher < 0)])):
            continue
        verb, it = ("falls", "It") if len(names) == 1 else ("fall", "Each")
        seen = (
            f"{listed(names, None)} {verb} as the other {len(part.items) - len(names)} items rise."
        )
        outcome: result.Outcome = "handled"
        treatment = f"{it} is left out."
        if len(names) > max(1, TOO_MANY * len(part.items)):
            outcome, treatment = "failed", "With so many, the sum means little."
        elif part.sheet.keep_raw_scores:
            treatment = f"{it} stays in the raw score, but cannot link forms."
        yield part.check(WRONG_KEYS, outcome, f"{seen} {treatment} {remedy}", items=names)
