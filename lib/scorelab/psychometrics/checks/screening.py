"""Run every check on a study's responses, and mend what can be mended."""

from dataclasses import dataclass, field, fields, replace

import numpy as np
import pandas as pd

from scorelab.prose import counted
from scorelab.psychometrics import disclosure
from scorelab.psychometrics.checks import coverage, extremes, items, timing
from scorelab.psychometrics.checks.result import (
    COPIES,
    PASSED,
    WRONG_KEYS,
    Check,
    Checks,
    DataChecks,
)
from scorelab.psychometrics.checks.sheets import Sheet
from scorelab.reporting import Block
from scorelab.responses import MIN_GROUP, Responses

SMALL_GROUPS = "small remainders"
SET_ASIDE = {COPIES: "a copy of another item", WRONG_KEYS: "scored against the rest of its section"}


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Screened(Responses):
    """Responses after the checks. People and items keep their places.

    Answers that cannot be used are NaN, and so are group labels that must be withheld.
    `set_aside` has the form, item and reason of each item that must neither link forms nor enter
    a structure. `source` is the data as read, less the labels that few have: count its people,
    but show no statistic of it.
    """

    source: Responses = field(compare=False)
    keep_raw_scores: bool
    checks: Checks
    set_aside: pd.DataFrame
    item_statistics: pd.DataFrame

    def __repr__(self) -> str:
        outcomes = self.checks.to_frame()["outcome"].value_counts(sort=False)
        return f"Screened({', '.join(f'{n} {outcome}' for outcome, n in outcomes.items())})"

    def view(self) -> Block:
        return DataChecks(self, self.checks, self.item_statistics).view()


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
    declared = {item: row for item, *row in source.items[["section", "max_score"]].itertuples()}
    for name in source.forms:
        sheet = Sheet(name, source, keep_raw_scores, declared)
        for part in dict.fromkeys([sheet.whole, *sheet.parts]):
            checks += extremes.absentees(part)
        for part in sheet.parts:
            checks += coverage.never_given(part)
        checks += timing.time_limits(sheet)
        # A conversion needs every section, and a structure only the whole form.
        for part in sheet.parts if keep_raw_scores else [sheet.whole]:
            checks += extremes.floors_and_ceilings(part)
        moments = items.Moments(sheet)
        checks += items.copies(moments)
        statistics.append(moments.statistics())
        forms[name] = sheet.close()
    table = pd.DataFrame({c: np.concatenate([s[c] for s in statistics]) for c in statistics[0]})
    checks += items.wrong_keys(table)
    checks += [Check(name, "passed", detail) for name, detail in PASSED.items()]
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
        item_statistics=table.loc[:, :"not_reached"],
    )
