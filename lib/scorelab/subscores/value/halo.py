"""One rater's impression of a person is error, though it makes their tasks agree as skill does."""

from dataclasses import replace

import numpy as np
import pandas as pd

from scorelab.prose import listed
from scorelab.psychometrics.ratings.variance import Halo, halo
from scorelab.reporting import Finding, Urgency
from scorelab.subscores.structure.distinctness import Answer
from scorelab.subscores.value.person_value import SAME_SKILL, Sums
from scorelab.subscores.value.splits import SplitFit

MOST = 0.9  # of a part's variance that is taken for halo, so that some skill is left to divide by


def allow_for_halo(
    fitted: SplitFit, sums: Sums, distinct: pd.DataFrame
) -> tuple[Sums, pd.DataFrame, Halo | None]:
    """The sums with the raters' share moved from skill to error, and what stays distinct."""
    responses, member = fitted.data.responses, fitted.member
    if responses is None or responses.ratings is None:
        return sums, distinct, None
    count, skills = member.shape[1], sums.correlations.shape[1]
    found = halo(responses, pd.concat([member, ~member.any(axis=1)], axis=1).iloc[:, :skills])
    share = found.share[np.arange(len(sums.correlations)) % len(found.share)].clip(max=MOST)
    left = np.sqrt(1 - np.einsum("rkk->rk", share))
    allowed = replace(
        sums,
        correlations=(sums.correlations - share) / left[:, :, None] / left[:, None],
        slopes=sums.slopes * left[:, None, None],
        errors=sums.errors + sums.slopes @ share[:, None] @ sums.slopes.mT,
    )
    before, after = ((s.correlations[0] - np.eye(skills)).max(axis=1) for s in (sums, allowed))
    merged = member.columns[((before < SAME_SKILL) & (after >= SAME_SKILL))[:count]]
    distinct = distinct.copy()
    reason = "Only its raters' impressions of people set it apart."
    verdict = {"distinct": Answer.NO, "real": False, "reason": reason}
    distinct.loc[distinct["cluster"].isin(merged), list(verdict)] = list(verdict.values())
    return allowed, distinct, Halo(found.share[:, :count, :count], found.hidden.iloc[:count])


def halo_findings(found: Halo | None) -> list[Finding]:
    """What was allowed for, and where that could not be done."""
    if found is None:
        return []
    findings, shares = [], pd.Series(np.diag(found.share[0]), found.hidden.index)
    if hidden := listed(found.hidden.index[found.hidden]):
        text = (
            f"In {hidden}, all of a person's tasks had the same rater. That rater's severity and "
            "impression of them cannot be told from their skill, and count here as skill. So the "
            "advice may be too favourable."
        )
        step = f"Before reporting {hidden}, have a fifth of the people marked by a second rater."
        lead = "Raters' impressions may pass for skill here, as too few people were marked twice."
        findings.append(Finding(Urgency.CAUTION, "One rater", text, step=step, lead=lead))
    if len(shares := shares[shares >= 0.01]):
        text = (
            "Tasks agree more when one rater marked them. That was counted as error, not skill: "
            f"{listed(f'{share:.0%} of {name}' for name, share in shares.items())}."
        )
        findings.append(Finding(Urgency.ASSUMED, "Raters' impressions", text))
    return findings
