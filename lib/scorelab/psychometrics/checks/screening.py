"""Run every check on a study's responses, and mend what can be mended."""

from dataclasses import dataclass, field, fields, replace

import pandas as pd

from scorelab.prose import counted
from scorelab.psychometrics import disclosure
from scorelab.psychometrics.checks import coverage, extremes, items, timing
from scorelab.psychometrics.checks.record import Check, Checks
from scorelab.psychometrics.checks.result import PASSED as PASSED
from scorelab.psychometrics.checks.result import DataChecks
from scorelab.psychometrics.checks.sheets import Sheet
from scorelab.psychometrics.disclosure import MIN_GROUP
from scorelab.reporting import Block
from scorelab.responses import Form, Responses

COLUMNS = ["section", "max_score"]
SMALL_GROUPS = "small remainders"
SET_ASIDE = {
    items.COPIES: "a copy of another item",
    items.WRONG_KEYS: "scored against the rest of its section",
}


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
    responses, checks = _without_rare_labels(responses)
    agreements: list[items.Agreement] = []
    forms, statistics = {}, []
    declared = {item: tuple(row) for item, *row in responses.items[COLUMNS].itertuples()}
    for name in responses.forms:
        sheet = Sheet(name, responses, keep_raw_scores, declared)
        for part in dict.fromkeys([sheet.whole, *sheet.parts]):
            checks += extremes.absentees(part)
        checks += coverage.never_given(sheet)
        checks += timing.time_limits(sheet)
        checks += extremes.floors_and_ceilings(sheet)
        moments = items.Moments(sheet)
        checks += items.copies(moments)
        agreements += items.agreements(moments)
        statistics.append(moments.columns())
        forms[name] = sheet.close()
    checks += items.wrong_keys(agreements)
    checks += [Check(name, "passed", detail) for name, detail in PASSED.items()]
    table = items.item_statistics(statistics)
    forms, protection = (
        _protect_groups(forms, responses.items["section"])
        if keep_raw_scores
        else _protect_pool(forms, table)
    )
    set_aside = [
        (check.form, item, SET_ASIDE[check.name])
        for check in checks
        if check.name in SET_ASIDE
        for item in check.items
    ]
    left_out = {
        name: sums.where(sums.notna() & (sums.count() >= MIN_GROUP))
        for name, sums in responses.left_out.items()
    }
    read = {each.name: getattr(responses, each.name) for each in fields(Responses)}
    read.update(forms=forms, left_out=left_out)
    return Screened(
        **read,
        source=responses,
        keep_raw_scores=keep_raw_scores,
        checks=Checks(checks) + protection,
        set_aside=pd.DataFrame(set_aside, columns=["form", "item", "reason"]),
        item_statistics=table,
    )


def _without_rare_labels(responses: Responses) -> tuple[Responses, list[Check]]:
    """A label that few people have may name them, so nothing that is shown may know it."""
    forms, lost = disclosure.without_rare_labels(responses.forms)
    checks = [
        Check(
            SMALL_GROUPS,
            "handled",
            f"Labels of {variable} that under {MIN_GROUP} people have are not shown. Those people "
            f"({count:,} in all) count in the total group only.",
            count=count,
        )
        for variable, count in lost.items()
    ]
    return replace(responses, forms=forms), checks


def _protect_pool(forms: dict[str, Form], takers: pd.DataFrame) -> tuple[dict[str, Form], Checks]:
    """A structure shows items by form and pooled. Its groups are protected score by score."""
    forms, count = disclosure.without_rare_takers(forms, takers)
    detail = (
        f"Left out: {counted(count, 'answer')} on forms where under {MIN_GROUP} people took the "
        "item, since the pool less the other forms would give them away."
    )
    return forms, Checks([Check(SMALL_GROUPS, "handled", detail, count=count)] if count else [])


def _protect_groups(forms: dict[str, Form], sections: pd.Series) -> tuple[dict[str, Form], Checks]:
    """Equating shows items by form and by group."""
    shown = {
        name: disclosure.withhold_labels(form, sections.loc[form.scores.columns].to_numpy())
        for name, form in forms.items()
    }
    lost = [forms[name].background.count() - shown[name].background.count() for name in forms]
    return shown, Checks(
        Check(
            SMALL_GROUPS,
            "handled",
            f"{count:,} people count in the total group but in no group of {variable}, so that no "
            f"subtraction of one table from another leads back to under {MIN_GROUP} people.",
            count=count,
        )
        for variable, count in pd.DataFrame(lost).sum().items()
        if count
    )
