"""The report's paragraph on a flagged group: what happened to it, why, and what to do.

Its one figure of size is the *gap*: the root mean square, over the group's scores, of what the
score table gives less what a table made for the group would. That is RESD, unless anchors mislead
the group's own link. It has no sign; words say which form is favoured.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from scorelab.equity.analysis.causes import Cause, Kind, relinked
from scorelab.equity.analysis.consequences import pass_rates, score_changes
from scorelab.equity.analysis.conversions import Conversions
from scorelab.equity.analysis.diagnosis import Diagnosis
from scorelab.equity.analysis.guessing import explained_differences
from scorelab.equity.analysis.indices import at_cut, score_frequencies
from scorelab.equity.analysis.replication import DISAGREE
from scorelab.equity.analysis.verdicts import INCONCLUSIVE, MATTERS, NEGLIGIBLE
from scorelab.equity.design.structure import EVERYONE, KEYS, Design, Subgroup
from scorelab.equity.wording import capital, forms, listed, naming, on
from scorelab.psychometrics.irt.curves import Array
from scorelab.reporting import Finding, Urgency

ONE_WAY = 0.7  # of a gap, that its mean must reach for one form to be called the favoured one
OPENINGS = {
    MATTERS: "The gap matters.",
    DISAGREE: "The two samples disagree, so the question stays open.",
    INCONCLUSIVE: "The gap is real, and may or may not be large enough to matter.",
}
WITH_GUESSING = {
    MATTERS: "still matters",
    NEGLIGIBLE: "is negligible",
    INCONCLUSIVE: "is not shown to matter",
}


@dataclass(frozen=True)
class Account:
    """A `subgroup`, and its `rows` of those that `in_question` picks."""

    diagnosis: Diagnosis
    subgroup: Subgroup
    rows: pd.DataFrame

    @property
    def design(self) -> Design:
        return self.diagnosis.errors.design

    @cached_property
    def causes(self) -> dict[str, Cause]:
        """By section, for the differences that the method does not explain."""
        scores = self.rows.loc[~self.rows["explained"], "section"]
        sections = dict.fromkeys(name for score in scores for name in self.design.reported[score])
        causes = {name: self.diagnosis.cause(name, self.subgroup) for name in sections}
        traced = {name: cause for name, cause in causes.items() if cause.kind != Kind.UNTRACED}
        return traced or dict(list(causes.items())[:1])

    @cached_property
    def suspects(self) -> dict[str, tuple[str, ...]]:
        """The anchors to leave out, for each section in which anchors are the cause."""
        return {name: c.suspects for name, c in self.causes.items() if c.kind == Kind.ANCHORS}

    @cached_property
    def fair(self) -> Conversions | None:
        """The conversions that hold the group's fair table, if one can be made."""
        own = self.diagnosis.errors.conversions
        return relinked(own, self.subgroup, self.suspects) if self.suspects else own

    @property
    def reading(self) -> str:
        """The gravest of its readings."""
        return next(reading for reading in OPENINGS if reading in set(self.rows["reading"]))

    def finding(self) -> Finding:
        topic = naming(self.design, [self.subgroup])
        if self.rows["explained"].all():
            return self._of_the_method(topic)
        sizes = []
        if self.fair:
            for score, rows in self.rows[~self.rows["explained"]].groupby("section", sort=False):
                sizes += [*map(self._gap, rows.itertuples()), self._changes(self.fair, score)]
        told = [*self._why(), *sizes] if self.suspects else [*sizes, *self._why()]
        text = " ".join([OPENINGS[self.reading], *told, f"Scores already issued: {self._advice()}"])
        return Finding(Urgency.ACT if self.reading == MATTERS else Urgency.OPEN, topic, text)

    def _favour(self, row: Any) -> tuple[float, float, Array]:
        """What the new form gives beyond the fair table: its size, its mean and its curve."""
        assert self.fair
        used, score = self.diagnosis.errors.conversions, row.section
        curve = np.concatenate(
            [
                used.scale(name, EVERYONE) - self.fair.scale(name, self.subgroup)
                for name in self.design.reported[score]
            ]
        )
        if np.isnan(row.cut_score):
            own = score_frequencies(self.design, score, self.subgroup)
            return own.rms(curve), float(own.share @ curve), curve
        there = float(at_cut(used, score, self.subgroup, row.cut_score)[0] @ curve)
        return abs(there), there, curve

    def _gap(self, row: Any) -> str:
        design, (size, mean, curve) = self.design, self._favour(row)
        new, old = forms([design.new_form]), forms(design.reference_forms)
        limits = [design.sections[name].limits for name in design.reported[row.section]]
        low, high = np.sum(limits, axis=0)
        points = f"{size:.2f} points" if low else f"{size:.2f} points of {high:g}"
        if not self.suspects and pd.notna(second := getattr(row, "resd_second", None)):
            points += f" ({second:.2f} in the second sample)"
        where = on(design, row.section)
        if not np.isnan(row.cut_score):
            more = "more" if mean > 0 else "less"
            return f"At the pass mark of {row.cut_score:g}{where}, {new} gives it {points} {more}."
        if abs(mean) >= ONE_WAY * size:
            favoured, other = (new, old) if mean > 0 else (old, new)
            return (
                f"This group is favoured by {favoured}{where}: at equal ability it typically gets "
                f"{points} more there than on {other}."
            )
        text = f"Neither form favours this group throughout{where}: the gap is typically {points}"
        if row.section not in design.sections:
            return f"{text}."
        weighted = curve * score_frequencies(design, row.section, self.subgroup).share
        up, down = design.point * weighted.argmax(), design.point * weighted.argmin()
        return f"{text}. {capital(new)} gives more around a raw score of {up:g}, less at {down:g}."

    def _changes(self, fair: Conversions, score: str) -> str:
        used, key = self.diagnosis.errors.conversions, (score, *self.subgroup)
        changes = score_changes(used, fair).set_index(KEYS).loc[key]
        ways = [f"{_share(changes[w])} would score {w}" for w in ("higher", "lower") if changes[w]]
        text = (
            f"Of its {changes['n']:,.0f} takers of form {self.design.new_form}, "
            f"{listed(ways) or 'none would score differently'} by a table made for this group"
        )
        rates = pass_rates(used, fair)
        for row in rates[(rates[KEYS] == list(key)).all(axis=1)].itertuples():
            results = {"pass instead of failing": row.fail_to_pass}
            results["fail instead of passing"] = row.pass_to_fail
            moves = [f"{_share(share)} would {how}" for how, share in results.items() if share]
            text += f"; at {row.cut_score:g}, {listed(moves) or 'no result would change'}"
        return f"{text}."

    def _why(self) -> Iterator[str]:
        design = self.design
        for name, cause in self.causes.items():
            said = cause.said(design)
            yield f"{name}: {said}" if len(design.reported) > 1 else said
        if self.suspects:
            yield (
                "The link takes that for ability, so the group's own table is not the fair one. "
                "Its gap in the figure may be too large, and the wrong way round."
            )
            yield (
                "What follows uses only the other anchors."
                if self.fair
                else "Too few anchors are clearly sound to tell which form favours the group."
            )
        elif design.method.anchored and Kind.UNTRACED in {c.kind for c in self.causes.values()}:
            yield "If it lies in the items that link the forms, its direction may be reversed."

    def _advice(self) -> str:
        if self.reading != MATTERS:
            return "let them stand, and look at this group again on the next form."
        if all(cause.kind == Kind.RATERS for cause in self.causes.values()):
            return "have the scripts marked again, and run the study again."
        if not self.fair:
            return "do not rescore by the group's own table. Find out why the anchors differ."
        if self.suspects:
            items = listed(item for items in self.suspects.values() for item in items)
            return f"equate again without {items} (`exclude_items`), and correct those that change."
        if all(cause.kind == Kind.ECHO for cause in self.causes.values()):
            return "deal with that group first, and run the study again."
        row = next(self.rows[self.rows["reading"] == MATTERS].itertuples())
        size, mean, _ = self._favour(row)
        loser = forms(self.design.reference_forms if mean > 0 else [self.design.new_form])
        step = min(self.design.sections[name].step for name in self.design.reported[row.section])
        return (
            f"look again at those of this group who took "
            f"{loser if abs(mean) >= ONE_WAY * size else 'either form'} and missed a mark that "
            f"they needed by {step * np.ceil(size / step):g} or less."
        )

    def _of_the_method(self, topic: str) -> Finding:
        """A difference that the method would also find on a fair test."""
        again = explained_differences(self.diagnosis.errors)
        again = again[(again[KEYS[1:]] == list(self.subgroup)).all(axis=1)]
        verdict = min(again["verdict_3pl"], key=[MATTERS, INCONCLUSIVE, NEGLIGIBLE].index)
        issued = "wait for that run" if verdict == MATTERS else "let them stand"
        text = (
            f"The gap{on(self.design, listed(again['section']))} says nothing about the forms. "
            "Where people can guess, this method gives a group of such ability a gap even on a "
            f"fair test. Under a model that allows for guessing, the gap {WITH_GUESSING[verdict]}. "
            f"Scores already issued: {issued}."
        )
        step = "Run the study again with a model that allows for guessing (`model: 3pl`)."
        if self.design.method.model == "3pl":
            step = "Set `compare_methods: true`, to see what other methods give for these groups."
        lead = "Some gaps come from the method, and not from the forms."
        if verdict == MATTERS:
            lead = "Under a model that allows for guessing, a gap does matter."
        return Finding(Urgency.CAUTION, topic, text, step=step, lead=lead)


def _share(share: float) -> str:
    return f"{share:.0%}" if share >= 0.095 else f"{max(share, 0.001):.1%}"
