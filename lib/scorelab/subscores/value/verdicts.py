"""The advice: is it a skill, is it reliable, and does it beat the total?

The last two are asked of three scores in turn: a person's own items, those with help from the other
skills, and a group's mean. The first score that passes is the one to report.
"""

from enum import StrEnum
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from scorelab.prose import counted
from scorelab.psychometrics.sampling import Sampling
from scorelab.psychometrics.skills.factors import DEPENDENT
from scorelab.psychometrics.skills.pairs import standard_error
from scorelab.subscores.settings import Demands
from scorelab.subscores.structure.confirmation import BEYOND_NOISE
from scorelab.subscores.structure.distinctness import Answer
from scorelab.subscores.structure.search import PRACTICAL
from scorelab.subscores.structure.stability import STABLE
from scorelab.subscores.value.person_value import (
    LEAST_GAIN,
    RELATED,
    SAME_SKILL,
    Sums,
    value_for_people,
)

SAME_IF_FOUND = 0.85  # one skill, asked in two ways, can correlate so highly with itself


class Report(StrEnum):
    """The five recommendations."""

    INDIVIDUALS = "report to individuals"
    AUGMENTED = "report augmented"
    GROUPS = "report for groups only"
    UNDECIDED = "cannot tell"
    NOT = "do not report"


FOR_PEOPLE = (Report.INDIVIDUALS, Report.AUGMENTED)
REPORTED = (*FOR_PEOPLE, Report.GROUPS)
# What is taken of a part's items where the study has none, or they seldom meet the others in pairs.
UNSEEN: dict[str, Any] = {
    **{"distinct": Answer.OPEN, "real": False, "close": False, "reason": "", "artefact": ""},
    **dict.fromkeys(["contrast", "contrast_se", "stability"], np.nan),
    **dict.fromkeys(["possibly_one_passage", "possibly_position"], False),
}
COLUMNS = [
    *("cluster", "items", "items_taken", "reliability", "recommendation", "reason", "borderline"),
    *("needed", "is_skill", "is_reliable", "beats_total", "prmse_total", "prmse_augmented", "join"),
    *("contrast", "contrast_se", "stability", "for_groups", "group_size", "basis", "artefact"),
    *("distinct", "possibly_one_passage", "possibly_position"),
]


def thresholds(demands: Demands | None = None) -> pd.DataFrame:
    """Every bar behind the advice, with the question that it helps to answer.

    >>> thresholds().query("question == 'Is it reliable?'")["value"].item()
    0.7
    """
    demands = demands or Demands()
    skill, reliable, beats = "Is it a skill?", "Is it reliable?", "Does it beat the total?"
    rows = [
        (skill, "Fewest items (`min_items`), or half the points of a declared part", demands.items),
        (skill, "Least contrast with the rest of the test", PRACTICAL),
        (skill, "The same in standard errors, which alone will do for groups", BEYOND_NOISE),
        (skill, "Correlation that makes two declared parts one skill", SAME_SKILL),
        (skill, "The same for a cluster found in the data, also within groups", SAME_IF_FOUND),
        (skill, "Least stability of a cluster found in the data", STABLE),
        (reliable, "Least PRMSE (`min_reliability`)", demands.reliability),
        ("Both", "Residual correlation from which two items count as dependent", DEPENDENT),
        (beats, "Least gain in PRMSE of an augmented score or a group's mean", LEAST_GAIN),
        ("If not", "Least correlation of parts that could be joined", RELATED),
    ]
    return pd.DataFrame(rows, columns=["question", "threshold", "value"])


class _Score(NamedTuple):
    """A way to report a part. It beats the total if the interval of its gain lies above `bar`."""

    report: Report
    words: str
    prmse: float
    gain: float
    gain_low: float
    bar: float
    size: int  # of the sample, in `units`
    units: str = "people"

    @property
    def beats_total(self) -> Answer:
        if self.gain_low > self.bar and (
            self.gain >= LEAST_GAIN or self.report is Report.INDIVIDUALS
        ):
            return Answer.YES
        return Answer.OPEN if self.gain > LEAST_GAIN else Answer.NO

    @property
    def close(self) -> bool:
        """Is the interval's end so near the bar that another sample could well cross it?"""
        return abs(self.gain_low - self.bar) < (self.gain - self.gain_low) / 3

    @property
    def figures(self) -> str:
        digits = 2 if abs(self.gain) >= 2 * LEAST_GAIN else 3
        return f"PRMSE {self.prmse:.{digits}f} against {self.prmse - self.gain:.{digits}f}"

    @property
    def sample_needed(self) -> str:
        """The sample that would decide four times in five, if the estimate is right."""
        times = max(
            (1.43 * (self.gain - self.gain_low) / (abs(self.gain - self.bar) + 1e-9)) ** 2, 1.5
        )
        if not times < 25:
            return f"Many times more {self.units}: it lies too near the bar."
        return f"A sample of about {float(f'{self.size * times:.2g}'):,.0f} {self.units}."


def judge(
    sums: Sums,
    for_people: pd.DataFrame,
    people: int,
    demands: Demands | None = None,
    distinctness: pd.DataFrame | None = None,
    for_groups: pd.DataFrame | None = None,
    within_groups: np.ndarray | None = None,
) -> pd.DataFrame:
    """One of five recommendations for each part of a split, with the three answers behind it.

    `within_groups` is given only for clusters that were found in the data, and holds their highest
    correlations in the whole sample or within any variable's groups.
    """
    demands, names, found = demands or Demands(), sums.parts.index, within_groups is not None
    replicates = sums.correlations[:, : len(names), : len(names)]
    correlations = replicates[0] if within_groups is None else within_groups
    # A part that is hardly measured correlates with anything.
    known = (
        (standard_error(replicates) < 1 - SAME_SKILL)
        & sums.measured
        & ~np.eye(len(names), dtype=bool)
    )
    correlations = np.where(known, correlations, 0)
    seen = {} if distinctness is None else distinctness.set_index("cluster").to_dict("index")
    parts = [
        pd.Series(
            UNSEEN
            | seen.get(name, {})
            | value
            | {"nearest": names[own.argmax()], "correlation": own.max()}
            | {"found": found, "people": people},
            dtype=object,
        )
        for name, own, value in zip(names, correlations, for_people.to_dict("records"), strict=True)
    ]
    skills = [_is_skill(part, demands) for part in parts]
    if found and len(parts) > 1 == sum(answer is not Answer.NO for answer, *_ in skills):
        rest = Answer.NO, "It is only what is left of the test: no other cluster is a skill.", ""
        skills = [skill if skill[0] is Answer.NO else rest for skill in skills]
    rows = []
    for part, skill in zip(parts, skills, strict=True):
        groups = None if for_groups is None else for_groups[for_groups["cluster"] == part.cluster]
        rows.append(part.to_dict() | _verdict(part, *skill, groups, demands))
    return pd.DataFrame(rows, columns=COLUMNS).astype({"group_size": "Int64", "basis": "str"})


def judge_totals(
    scores: pd.DataFrame,
    reliabilities: pd.Series,
    sampling: Sampling | None = None,
    demands: Demands | None = None,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """`value_for_people` and the verdicts, from people's section totals and their reliabilities."""
    sums = Sums.of_totals(scores, reliabilities, sampling or Sampling(len(scores)))
    for_people = value_for_people(sums, demands)
    return for_people, judge(sums, for_people, len(scores), demands)


def _is_skill(part: pd.Series, demands: Demands) -> tuple[Answer, str, str]:
    """The answer for one person, with the reason for any but yes, and what would change it."""
    if part.artefact:
        declare = "The passages in the items table, or `passages: none`."
        return Answer.NO, part.reason, declare if part.possibly_one_passage else ""
    if _too_short(part.items_taken, part, demands):
        short = f"A person takes too few of its items ({round(part.items_taken, 1):g})."
        return Answer.NO, short, f"At least {demands.items} items on each form."
    if pd.isna(part.reliability):
        return Answer.NO, "It is one item or one passage.", "A second item or passage."
    if part.distinct == Answer.NO:
        return Answer.NO, part.reason, ""
    if part.correlation >= SAME_SKILL:
        return Answer.NO, f"It measures the same skill as {part.nearest}.", ""
    if part.found and part.distinct == Answer.OPEN:
        return Answer.OPEN, part.reason, "More people, or parts named in the items table."
    if part.found and part.correlation >= SAME_IF_FOUND:
        alike = f"It correlates {part.correlation:.2f} with {part.nearest}, as item formats can."
        return (
            Answer.OPEN,
            alike,
            "A section for it in the items table, if its items share a skill.",
        )
    return Answer.YES, "", ""


def _too_short(items: float, part: pd.Series, demands: Demands) -> bool:
    """Twice as many points will do for a declared part, such as a few rated tasks."""
    return items + 0.5 < demands.items and (part.found or part.points + 0.5 < 2 * demands.items)


def _verdict(
    part: pd.Series,
    skill: Answer,
    reason: str,
    needed: str,
    groups: pd.DataFrame | None,
    demands: Demands,
) -> dict[str, Any]:
    """The first score that passes decides; else the first that a larger sample could pass."""
    own = _Score(
        Report.INDIVIDUALS,
        "Its own items are reliable, and beat the total",
        part.reliability,
        part.gain,
        part.gain_low,
        0,
        part.people,
    )
    augmented = _Score(
        Report.AUGMENTED,
        "With the other skills' help it is reliable, and beats the total",
        part.prmse_augmented,
        part.gain_augmented,
        part.gain_augmented_low,
        LEAST_GAIN,
        part.people,
    )
    # Groups can differ by a skill that is too close to the others to matter for one person. Item
    # bias looks just the same, so a cluster that was found in the data never goes to groups.
    real = (
        (part.real or skill is Answer.YES)
        and not part.found
        and not _too_short(part["items"], part, demands)
    )
    group, basis = _best_group(groups if real else None, demands)
    scores = [own, augmented] if skill is Answer.YES else []
    reliable = [score for score in scores + group if score.prmse >= demands.reliability]
    passed = [score for score in reliable if score.beats_total is Answer.YES]
    unsure = [score for score in reliable if score.beats_total is Answer.OPEN]
    score = (passed or unsure or [augmented])[0]

    if skill is Answer.YES and not (passed and score.report in FOR_PEOPLE):
        reason = _falls_short(augmented, demands)
    if skill is Answer.YES and score is not own and pd.notna(part.more_items) and part.more_items:
        needed = f"{counted(part.more_items, 'more item')} on each form, to stand alone."
    joins = part.join and not (part.found or part.artefact or (passed and score is own))
    if joins:
        where = " in the items table" if pd.notna(part["items"]) else ""
        needed = f"One section for {part.join}{where}."

    report = Report.UNDECIDED if skill is Answer.OPEN else Report.NOT
    if passed:
        report, reason = score.report, f"{reason} {score.words} ({score.figures})."
    elif unsure:
        report, needed = Report.UNDECIDED, score.sample_needed
        reason += f" {score.words} ({score.figures}), but within noise." if score in group else ""
    elif skill is Answer.YES and part.distinct == Answer.OPEN and _within_reach(part, demands):
        report, reason, needed = (
            Report.UNDECIDED,
            "The sample is too small to tell.",
            "More people.",
        )
    name = "reliability" if score is own else "prmse_augmented"
    straddles = score in scores and part[f"{name}_low"] < demands.reliability < part[f"{name}_high"]
    return basis | {
        "recommendation": report.value,
        "reason": reason.strip(),
        "needed": needed,
        "join": part.join if joins else "",
        "borderline": bool(part.close or straddles or (score in reliable and score.close)),
        "is_skill": Answer.YES if score in group else skill,
        "is_reliable": Answer.YES if score.prmse >= demands.reliability else Answer.NO,
        "beats_total": score.beats_total,
        "for_groups": any(score in passed for score in group),
    }


def _falls_short(augmented: _Score, demands: Demands) -> str:
    if augmented.prmse < demands.reliability:
        least = f"PRMSE {augmented.prmse:.3f}, where {demands.reliability:g} is demanded"
        return f"Too unreliable for one person, even augmented ({least})."
    if augmented.beats_total is Answer.OPEN:
        return f"For one person, its gain over the total may be trivial ({augmented.figures})."
    return f"For one person it adds too little to the total, even augmented ({augmented.figures})."


def _within_reach(part: pd.Series, demands: Demands) -> bool:
    return (
        part.prmse_augmented_high >= demands.reliability and part.gain_augmented_high > LEAST_GAIN
    )


def _best_group(groups: pd.DataFrame | None, demands: Demands) -> tuple[list[_Score], dict]:
    """The mean of the real groups that a part serves best, if any; and which those are."""
    if groups is None or groups.empty:
        return [], {}
    reliable = groups["reliability"] >= demands.reliability
    row = groups.iloc[
        np.lexsort([groups["gain_low"].fillna(-1), groups["gain"] >= LEAST_GAIN, reliable])[-1]
    ]
    words = f"For the {row.basis}, its means are reliable and beat the total's"
    score = _Score(
        Report.GROUPS, words, row.reliability, row.gain, row.gain_low, 0, row.groups, "groups"
    )
    sizes = row[["group_size", "reliable_size"]]
    return [score], {"basis": row.basis, "group_size": sizes.max() if sizes.notna().all() else None}
