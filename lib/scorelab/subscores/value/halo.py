"""One rater's impression of a person is error, though it makes their tasks agree as skill does."""

from dataclasses import replace

import numpy as np
import pandas as pd

from scorelab.prose import listed
from scorelab.psychometrics.raters import RATING, SCRIPT, ZERO, criterion_marks, pairs
from scorelab.psychometrics.skills.pairs import deal
from scorelab.reporting import Finding, Urgency
from scorelab.responses import Responses
from scorelab.subscores.structure.distinctness import Answer
from scorelab.subscores.value.models import SplitFit
from scorelab.subscores.value.prmse import SAME_SKILL, Sums

MOST = 0.9  # of a part's variance that is taken for halo, so that some skill is left to divide by


def halo(responses: Responses, member: pd.DataFrame) -> np.ndarray:
    """What sharing a rater adds across tasks to the covariances of parts, which `member` marks.

    It is samples by parts by parts, in units of the parts' apparent true SDs: the estimate, then
    replicates whose squared gaps from it add up to its variance. It is NaN where tasks shared
    their raters, with no second marking to show what that did.
    """
    marks, people = criterion_marks(responses)
    marks = marks[~marks["rescored"]].set_index(["form", *RATING])
    inside = member.reindex(marks["item"], fill_value=False).to_numpy()
    values = pd.DataFrame(np.where(inside, marks[["points"]], np.nan), marks.index)
    values = values.groupby(marks.index.names).mean()
    values /= values.groupby(["form", "task"]).transform("std")
    rated = values.index.to_frame(index=False)
    rated["share"] = 1 / rated.groupby(SCRIPT)["rater"].transform("size")
    weight, products, gaps = pairs(rated, values.to_numpy(), people, deal(people)[0])[:, 1:]
    mix = weight / weight.sum(axis=0).clip(ZERO)  # of pairs of tasks with one rater, and with two
    variance = np.einsum("bkk->bk", np.nansum(mix * products, axis=0))
    spread = np.sqrt(np.where(variance > 0.01, variance, np.inf))  # One task alone shows no halo.
    share = (gaps[1] - gaps[0]) * mix[0] / (spread[:, :, None] * spread[:, None])
    share[1:] = share[0] - (share[1:] - share[0]) * np.sqrt(1 - 1 / max(len(share) - 1, 1))
    return np.where(np.isnan(gaps[0]), 0, share)


def allow_for_halo(
    fitted: SplitFit, sums: Sums, distinct: pd.DataFrame
) -> tuple[Sums, pd.DataFrame, pd.DataFrame]:
    """The sums with the halo moved from skill to error, what stays distinct, and the `halo`."""
    responses, member = fitted.data.responses, fitted.member
    if responses is None or responses.ratings is None:
        return sums, distinct, pd.DataFrame()
    count, skills = member.shape[1], sums.correlations.shape[1]
    found = halo(responses, pd.concat([member, ~member.any(axis=1)], axis=1).iloc[:, :skills])
    points = fitted.factors.pairs.takers[:, None] * fitted.points[0]
    rated = member.index.isin(responses.ratings["item"].unique()) @ points / fitted.total_points
    found *= np.outer(rated.clip(0, 1), rated.clip(0, 1))  # Objective items have none of it.
    share = np.nan_to_num(found[np.arange(len(sums.correlations)) % len(found)]).clip(max=MOST)
    left = np.sqrt(1 - np.einsum("rkk->rk", share))
    lasting = sums.slopes @ share[:, None] @ sums.slopes.mT
    allowed = replace(
        sums,
        correlations=(sums.correlations - share) / left[:, :, None] / left[:, None],
        slopes=sums.slopes * left[:, None, None],
        errors=sums.errors + lasting,
        lasting=lasting[0],
    )
    before, after = ((s.correlations[0] - np.eye(skills)).max(axis=1) for s in (sums, allowed))
    merged = member.columns[((before < SAME_SKILL) & (after >= SAME_SKILL))[:count]]
    distinct = distinct.copy()
    reason = "Only its raters' impressions of people set it apart."
    verdict = {"distinct": Answer.NO, "real": False, "reason": reason}
    distinct.loc[distinct["cluster"].isin(merged), list(verdict)] = list(verdict.values())
    return allowed, distinct, pd.DataFrame(found[0].clip(max=MOST), fitted.model.correlations.index)


def halo_findings(found: pd.DataFrame) -> list[Finding]:
    """What was allowed for, and where that could not be done."""
    findings, shares = [], pd.Series(np.diag(found), found.index, float)
    if hidden := listed(shares.index[shares.isna()]):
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
            f"{listed(f'{share:.0%} of {name}' for name, share in shares.items())}. More tasks "
            "by the same rater would not lessen it, but dealing a person's tasks to several would."
        )
        findings.append(Finding(Urgency.ASSUMED, "Raters' impressions", text))
    return findings
