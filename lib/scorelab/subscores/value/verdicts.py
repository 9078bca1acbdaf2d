"""The verdict on each candidate subscore, the first reason that decides it, and what would help."""

from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from scorelab.prose import counted
from scorelab.psychometrics.checks import Checks
from scorelab.psychometrics.sampling import FEWEST_CLUSTERS
from scorelab.subscores.settings import Demands
from scorelab.subscores.structure.clusters import CLUSTER, declared_partitions
from scorelab.subscores.structure.stability import STABLE, Stability
from scorelab.subscores.value.splits import SplitFit

INDIVIDUALS, AUGMENTED = "report to individuals", "report augmented"
GROUPS, NEITHER, UNDECIDED = "report for groups only", "do not report", "cannot tell"
FOR_PEOPLE = (INDIVIDUALS, AUGMENTED)
REPORTED = (*FOR_PEOPLE, GROUPS)

LEAST_GAIN = 0.01  # in PRMSE, for a score that is harder to explain than the total
SAME_SKILL = 0.95  # two parts that correlate so highly need one score between them
IDENTICAL = 0.995  # and if their interval reaches this, that holds for groups too
LIKE_A_FORMAT = 0.85  # one skill, asked in two ways, can correlate so highly with itself
NAMED = 0.7  # the share of a cluster, and of a declared part, that makes one hold the other
UNSURE = 0.05  # a reliability whose interval reaches further than this, and past the bar, is open
CLOSE = 0.03  # to the bar for stability
COLUMNS = [
    *("cluster", "items", "items_taken", "reliability", "recommendation", "reason", "borderline"),
    *("needed", "prmse_total", "prmse_augmented", "contrast", "contrast_se", "stability"),
    *("for_groups", "group_size", "basis", "artefact", "possibly_one_passage", "possibly_position"),
]
# A part that is not in `distinctness`, since its items seldom meet the others.
UNSEEN: dict[str, Any] = {
    **dict.fromkeys(["skill", "real", "distinct", "distinct_borderline"], False),
    **dict.fromkeys(["possibly_one_passage", "possibly_position"], False),
    **dict.fromkeys(["contrast", "contrast_se"], np.nan),
    "undecided": True,
    "artefact": "",
    "reason": "Its items are seldom taken together with the others.",
}
COMPLETES = "So small a gain will do only beside the other subscores."
NO_GROUPS = {"basis": None, "group_size": None, "promising": False, "serves": False}


class Verdict(NamedTuple):
    recommendation: str
    reason: str
    needed: str = ""
    borderline: bool = False


def judge(
    fitted: SplitFit,
    distinctness: pd.DataFrame,
    for_people: pd.DataFrame,
    for_groups: pd.DataFrame,
    stability: Stability | None = None,
    demands: Demands | None = None,
    checks: Checks | None = None,
) -> pd.DataFrame:
    """One of five recommendations for each part of a split.

    A part must be a skill, long enough, and (if it was found in the data) stable. It then goes to
    individuals by itself, or else augmented, or else to groups, if it is reliable enough for that
    and beats the total beyond noise.
    """
    demands, found = demands or Demands(), fitted.partition.source == CLUSTER
    seen = {row["cluster"]: row for row in distinctness.to_dict("records")}
    bases, count = _best_bases(for_groups, demands), len(fitted.names)
    se = fitted.model.standard_errors.to_numpy()[:count, :count]
    sure = fitted.model.correlations.to_numpy()[:count, :count] * ((se > 0) & (se < 1 - SAME_SKILL))
    unnamed, failed = _unnamed(fitted), (checks or Checks()).failed()
    rows = [
        SimpleNamespace(
            **(seen.get(name, UNSEEN) | value | bases.get(name, NO_GROUPS)),
            stability=stability.clusters.iloc[k] if found and stability else np.nan,
            nearest=fitted.names[sure[k].argmax()],
            correlation=sure[k].max(),
            identical=((sure[k] >= SAME_SKILL) & (sure[k] + 2 * se[k] >= IDENTICAL)).any(),
            unnamed=unnamed[k],
        )
        for k, (name, value) in enumerate(
            zip(fitted.names, for_people.to_dict("records"), strict=True)
        )
    ]

    def decide(row: Any, bar: float) -> Verdict:
        if failed:
            return Verdict(UNDECIDED, f"Withheld ({failed.reason}).", "Data that pass the check.")
        if count == 1:
            return Verdict(NEITHER, "This is the whole test: report the total.")
        if fitted.data.sampling.too_few_clusters:
            more = f"A sample from {FEWEST_CLUSTERS} clusters or more, of similar weight."
            return Verdict(UNDECIDED, "Too few clusters were sampled.", more)
        return _decide(row, found, demands, fitted.data.n, bar)

    verdicts = [decide(row, LEAST_GAIN) for row in rows]
    passed = [verdict.recommendation in FOR_PEOPLE for verdict in verdicts]
    for k, row in enumerate(rows):
        # The total is mostly its longest part, which so gains little. Any gain completes a set.
        if any(passed) and not passed[k] and (eased := decide(row, 0)).recommendation in FOR_PEOPLE:
            verdicts[k] = eased._replace(reason=f"{eased.reason} {COMPLETES}")
        row.for_groups = row.serves and verdicts[k].recommendation in REPORTED
    records = [vars(row) | verdict._asdict() for row, verdict in zip(rows, verdicts, strict=True)]
    return pd.DataFrame(records, columns=COLUMNS).astype({"group_size": "Int64", "basis": "str"})


def long_enough(items: Any, points: Any, declared: bool, demands: Demands) -> Any:
    """Twice as many points will do for a declared part, such as a few rated tasks."""
    return (items + 0.5 >= demands.items) | (declared & (points + 0.5 >= 2 * demands.items))


def _unnamed(fitted: SplitFit) -> np.ndarray:
    """Which parts are not mostly made of whole sections or types?"""
    member, items = fitted.partition.member, fitted.data.items
    declared = [np.zeros((len(items), 1)), *(p.member for p in declared_partitions(items))]
    parts = np.hstack(declared)
    own = member.T @ parts
    named = (own * (own >= NAMED * parts.sum(axis=0))).sum(axis=1) >= NAMED * member.sum(axis=0)
    return ~named


def _best_bases(for_groups: pd.DataFrame, demands: Demands) -> dict[str, dict[str, Any]]:
    """For each part, the real groups that it serves best."""
    bases = []
    for row in for_groups.itertuples():
        promising = row.reliability >= demands.reliability and row.gain >= LEAST_GAIN
        sizes = row.group_size, row.reliable_size
        basis = {
            "serves": promising and row.gain_low > 0,
            "promising": promising,
            "groups": row.groups,
            "basis": row.basis,
            "group_size": None if any(map(pd.isna, sizes)) else max(sizes),
            "group_gain": row.gain,
            "group_gain_low": row.gain_low,
        }
        bases.append((row.cluster, basis))
    return dict(sorted(bases, key=lambda pair: list(pair[1].values())[:3]))


def _decide(row: Any, found: bool, demands: Demands, people: int, bar: float) -> Verdict:
    if refusal := _refusal(row, found, demands):
        return refusal
    verdict = _for_people(row, found, demands, people, bar)
    close = bool(row.distinct_borderline or row.stability < STABLE + CLOSE)
    # Where items seldom meet in pairs, the model alone can show that a declared part is a skill.
    sparse = pd.isna(row.contrast) or row.items_taken < row.items / 2
    skill = row.skill or (row.undecided and sparse and not found)
    if not skill and not row.undecided:
        verdict = Verdict(NEITHER, row.reason)
    elif not skill and found:
        verdict = Verdict(UNDECIDED, row.reason, "More people, or parts named in the items table.")
    elif not skill and _within_reach(row, demands):
        verdict = Verdict(
            UNDECIDED,
            row.reason,
            _more(people, row.gain_augmented, row.gain_augmented_low, bar, "people"),
        )
    # Groups can differ by a skill that is too close to the others to matter for one person.
    real = (skill or (row.real and not found)) and not row.identical
    if verdict.recommendation not in FOR_PEOPLE and real and row.promising:
        gain = f"For the {row.basis}, though, it beats the total by {row.group_gain:.2f} in PRMSE"
        if row.serves:
            close = _near(row.group_gain, row.group_gain_low, 0)
            return Verdict(GROUPS, f"{verdict.reason} {gain}.", verdict.needed, close)
        if verdict.recommendation == NEITHER and row.groups >= FEWEST_CLUSTERS:
            more = _more(row.groups, row.group_gain, row.group_gain_low, 0, "groups")
            return Verdict(UNDECIDED, f"{verdict.reason} {gain}, within noise.", more)
    return verdict._replace(borderline=verdict.borderline or close)


def _refusal(row: Any, found: bool, demands: Demands) -> Verdict | None:
    """What rules a part out for people and for groups alike."""
    if row.artefact:
        declare = "The passages in the items table, or `passages: none`."
        return Verdict(
            NEITHER, row.reason, declare if row.possibly_one_passage and row.distinct else ""
        )
    if not long_enough(row.items, row.points, not found, demands):
        short = f"Too few items ({row.items}) to stand for a skill."
        return Verdict(NEITHER, short, f"At least {demands.items} items." if row.skill else "")
    if pd.isna(row.reliability):
        return Verdict(
            NEITHER, "No reliability: one item or one passage.", "A second item or passage."
        )
    if row.stability < STABLE and row.skill:
        unstable = f"Unstable: resamples agree on {row.stability:.0%} of its items."
        return Verdict(NEITHER, unstable, "", row.stability > STABLE - CLOSE)
    return None


def _within_reach(row: Any, demands: Demands) -> bool:
    return row.prmse_augmented_high >= demands.reliability and row.gain_augmented_high > LEAST_GAIN


def _for_people(row: Any, found: bool, demands: Demands, people: int, bar: float) -> Verdict:
    short_of = pd.notna(row.more_items) and row.more_items
    more = f"{counted(short_of, 'more item')} on each form, to stand alone." if short_of else ""
    if row.correlation >= SAME_SKILL:
        same = f"It measures the same skill as {row.nearest}."
        return Verdict(NEITHER, same, f"One score for it and {row.nearest}.")
    if not long_enough(row.items_taken, row.points, not found, demands):
        taken = f"A person takes too few of its items ({row.items_taken:.1f})."
        return Verdict(NEITHER, taken, f"At least {demands.items} items on each form.")
    least, own, best = demands.reliability, row.reliability, row.prmse_augmented
    gain, low, against = row.gain_augmented, row.gain_augmented_low, _against(best, row.prmse_total)
    straddles = row.prmse_augmented_low < least < row.prmse_augmented_high
    close = straddles or _near(gain, low, bar)
    if gain <= bar:
        return Verdict(
            NEITHER, f"Even augmented, it adds too little to the total ({against}).", "", close
        )
    if own >= least and row.gain_low > 0:
        close = row.reliability_low < least or _near(row.gain, row.gain_low, 0)
        beats = f"Reliable, and beats the total ({_against(own, row.prmse_total)})."
        return Verdict(INDIVIDUALS, beats, "", close)
    if best < least and straddles and row.prmse_augmented_high - best > UNSURE:
        needed = _more(people, best, row.prmse_augmented_high, least, "people")
        return Verdict(UNDECIDED, f"Its reliability ({best:.2f}) is too uncertain.", needed)
    if best < least:
        weak = f"Too unreliable, even augmented (PRMSE {best:.3f}, where {least:g} is demanded)."
        return Verdict(NEITHER, weak, more, close)
    if low <= bar:
        needed = _more(people, gain, low, bar, "people")
        return Verdict(UNDECIDED, f"Its gain over the total may be trivial ({against}).", needed)
    if row.unnamed and row.correlation >= LIKE_A_FORMAT:
        alike = f"It correlates {row.correlation:.2f} with {row.nearest}, as two item formats can."
        return Verdict(UNDECIDED, alike, "A section or type for it in the items table.")
    helped = f"With the other skills' help it is reliable, and beats the total ({against})."
    return Verdict(AUGMENTED, helped, more, close)


def _against(prmse: float, total: float) -> str:
    digits = 2 if abs(prmse - total) >= 2 * LEAST_GAIN else 3
    return f"PRMSE {prmse:.{digits}f} against {total:.{digits}f}"


def _near(estimate: float, limit: float, bar: float) -> bool:
    """Is the end of an interval so near its bar that another sample could well cross it?"""
    return bool(abs(limit - bar) < abs(estimate - limit) / 3)


def _more(count: int, estimate: float, limit: float, bar: float, unit: str) -> str:
    """The sample that would decide four times in five, if the estimate is right."""
    times = (1.43 * (estimate - limit) / (abs(estimate - bar) + 1e-9)) ** 2
    times = max(times, 1.5)
    if not times < 25:
        return f"Many times more {unit}: it lies too near the bar."
    return f"A sample of about {float(f'{count * times:.2g}'):,.0f} {unit}."
