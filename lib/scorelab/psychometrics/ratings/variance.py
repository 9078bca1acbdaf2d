"""How much of a score is the person, the task and the rater, from pairs of a person's ratings.

Two ratings of a person differ more if they are of different tasks, and more if they are by
different raters. Each of those increases is a variance. What a marking plan never varies cannot be
told from the person.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from scorelab.psychometrics.ratings import severity
from scorelab.psychometrics.ratings.severity import SCRIPT, indicators, numbered
from scorelab.psychometrics.sampling import Array, Sampling
from scorelab.psychometrics.skills.pairs import deal
from scorelab.responses import MIN_GROUP, Responses

# Sums over pairs that share a person, a script, a rater or all three give each kind of pair.
_SHARING = (["person"], SCRIPT, ["person", "rater"], [*SCRIPT, "rater"])
_KINDS = np.array([[0, 1, 0, -1], [0, 0, 1, -1], [1, -1, -1, 1]])
OTHER_RATER, OTHER_TASK, OTHER_BOTH = range(3)


def _pairs(rated: pd.DataFrame, values: Array, people: Sampling) -> tuple[Array, Array, Array]:
    """For each kind of pair: its weight, its mean product, and half its mean squared difference.

    `values` are ratings by scores, NaN where a rating has none. Each result is kinds by samples by
    scores by scores; the first sample is everybody, and each other leaves out a fold. A mean is
    NaN if its pairs weigh less than those of 10 people's scripts.
    """
    fold = deal(people)[0]
    given, values = ~np.isnan(values), np.nan_to_num(values)
    sums = np.zeros((len(_SHARING), 3, fold.max() + 1, values.shape[1], values.shape[1]))
    for total, keys in zip(sums, _SHARING, strict=True):
        group = numbered(rated, keys)
        person = np.empty(group.max() + 1, np.intp)
        person[group] = rated["person"]
        summing = indicators(group, rated["share"].to_numpy()).T
        moments = np.array([summing @ each for each in (given, values, values**2)])
        moments *= np.sqrt(people.w[person, None])
        for k in range(total.shape[1]):
            count, first, second = moments[:, fold[person] == k]
            squares = (second.T @ count + count.T @ second) / 2
            total[:, k] = count.T @ count, first.T @ first, squares - first.T @ first
    sums = np.tensordot(_KINDS, sums, 1)
    whole = sums.sum(axis=2, keepdims=True)
    weight, products, gaps = np.concatenate([whole, whole - sums], axis=2).swapaxes(0, 1)
    enough = np.where(weight[:, :1] >= MIN_GROUP, weight.clip(1e-9), np.nan)
    return weight.clip(0), products / enough, gaps / enough


def _centred(rated: pd.DataFrame, values: pd.DataFrame) -> pd.DataFrame:
    return values - values.groupby(numbered(rated, ["form", "task"])).transform("mean")


def variance_shares(rated: pd.DataFrame, people: Sampling) -> dict[str, float]:
    """Of a section's score, as it was marked: the shares that are `person`, `task` and `rater`.

    The task's is that people do better on some tasks than on others. The rater's holds severity,
    halo and inconsistency. `person_twice` is the person's share had every script two raters. All
    are NaN without second marking. With one task, its share is NaN, and lies within the person's.
    """
    rated = rated[~rated["rescored"]]
    values = _centred(rated, rated[["total"]]).to_numpy()
    gaps = _pairs(rated, values, people)[2][:, 0, 0, 0]
    weight = people.w[rated["person"]]
    whole = np.average(values[:, 0] ** 2, weights=weight * rated["share"])
    task = np.clip(gaps[OTHER_BOTH] - gaps[OTHER_RATER], 0, None)
    lasting = np.nan_to_num(np.clip(gaps[OTHER_BOTH] - gaps[OTHER_TASK], 0, gaps[OTHER_RATER]))
    passing = gaps[OTHER_RATER] - lasting
    person = np.clip(whole - np.nan_to_num(task) - gaps[OTHER_RATER], 0, None)
    part = rated["share"] / rated.groupby("person")["share"].transform("sum")
    once = (rated["share"] == 1).to_numpy()

    def concentration(keys: list[str], parts: pd.Series) -> float:
        """The mean over people of the sum of the squared parts that these units have."""
        units = pd.Series(parts * np.sqrt(weight)).groupby(numbered(rated, keys)).sum()
        return float(units @ units / (weight @ part))

    def by_raters(*markings: pd.Series) -> float:
        return sum(
            lasting * concentration(["person", "rater"], parts)
            + passing * concentration([*SCRIPT, "rater"], parts)
            for parts in markings
        )

    task *= concentration(SCRIPT, part)
    now, twice = by_raters(part), by_raters(part * (1 - once / 2), part * once / 2)
    rest = person + np.nan_to_num(task)
    shares = {"person": person, "task": task, "rater": now}
    return {n: v / (rest + now) for n, v in shares.items()} | {
        "person_twice": person / (rest + twice)
    }


@dataclass(frozen=True, repr=False)
class Halo:
    """What sharing a rater adds to the covariances of some parts of a test, across tasks.

    `share` is samples by parts by parts, in units of the parts' apparent true SDs: the estimate,
    then replicates whose squared gaps from it add up to its variance. It is 0 for a part that is
    `hidden`: one whose tasks shared their raters, with no second marking to show what that did.
    """

    share: Array
    hidden: pd.Series


def halo(responses: Responses, member: pd.DataFrame) -> Halo:
    """The raters' share of the parts' true variances. `member` marks items by parts."""
    marks = severity.criterion_marks(responses).query("not rescored").reset_index(drop=True)
    usual = marks.groupby("item")["points"].transform("mean")
    inside = member.reindex(marks["item"], fill_value=False).to_numpy()
    values = pd.DataFrame(np.where(inside, (marks["points"] - usual).to_numpy()[:, None], np.nan))
    values = values.groupby([marks[key] for key in ("form", *SCRIPT, "rater")]).mean()
    rated = values.index.to_frame(index=False)
    rated["share"] = 1 / rated.groupby(SCRIPT)["rater"].transform("size")
    values = _centred(rated, values.reset_index(drop=True))
    values /= values.groupby(numbered(rated, ["form", "task"])).transform("std")
    weight, products, gaps = _pairs(rated, values.to_numpy(), severity.everybody(responses))
    across = (weight[OTHER_TASK] + weight[OTHER_BOTH]).clip(1e-9)
    true = np.nansum((weight * products)[[OTHER_TASK, OTHER_BOTH]], axis=0) / across
    spread = np.sqrt(np.einsum("bkk->bk", true).clip(0.01))
    added = (gaps[OTHER_BOTH] - gaps[OTHER_TASK]) * weight[OTHER_TASK] / across
    share = np.nan_to_num(added) / (spread[:, :, None] * spread[:, None])
    share[1:] = share[0] - (share[1:] - share[0]) * np.sqrt(1 - 1 / max(len(share) - 1, 1))
    hidden = np.isnan(gaps[OTHER_BOTH, 0]) & ~np.isnan(gaps[OTHER_TASK, 0])
    return Halo(share, pd.Series(np.diag(hidden), member.columns))
