"""The report's paragraph on a flagged group: what happened to it, why, and what to do.

Its one figure of size is the *gap*: the root mean square, over the group's scores, of what the
score table gives less what a table that is fair to the group would. That is RESD, unless anchors
mislead the group's own link. It has no sign; words say which form is favoured.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from scorelab.equity.analysis.causes import Cause, Kind, fair_table
from scorelab.equity.analysis.comparison import Comparison
from scorelab.equity.analysis.consequences import reported_scores
from scorelab.equity.analysis.diagnosis import Diagnosis, in_question
from scorelab.equity.analysis.guessing import explained_differences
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
MISLED = (
    "The link reads that as ability, so the group's own table is not the fair one, and can point "
    "the wrong way. What follows is corrected for this."
)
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
        own = {s: c for s, c in causes.items() if c.kind != Kind.UNTRACED or s in set(scores)}
        return own or dict.fromkeys(scores[:1], Cause(Kind.UNTRACED))

    @cached_property
    def suspects(self) -> dict[str, tuple[str, ...]]:
        """For each score on which anchors are or may be the cause, those known to be at fault."""
        kinds = (Kind.ANCHORS, Kind.BLOCK, Kind.UNTRACED) if self.design.method.anchored else ()
        return {name: c.suspects for name, c in self.causes.items() if c.kind in kinds}

    @cached_property
    def fair(self) -> dict[str, Array] | None:
        """By section, the conversion that is fair to the group; None if one is not known."""
        if not all(self.suspects.values()):
            return None
        conversions, tables = self.diagnosis.errors.conversions, {}
        for name in self.design.sections:
            if name in self.suspects:
                if (table := fair_table(conversions, name, self.causes[name])) is None:
                    return None
                tables[name] = table
            elif conversions.cells(name, self.subgroup):
                tables[name] = conversions.scale(name, self.subgroup)
        return tables

    @property
    def reading(self) -> str:
        """The gravest of its readings."""
        return next(reading for reading in OPENINGS if reading in set(self.rows["reading"]))

    def finding(self) -> Finding:
        topic, rows = naming(self.design, [self.subgroup]), self.rows[~self.rows["explained"]]
        if rows.empty:
            return self._of_the_method(topic)
        why, sizes = [cause.said(self.design) for cause in self.causes.values()], []
        if len(self.design.reported) > 1:
            why = [f"{score}: {said}" for score, said in zip(self.causes, why, strict=True)]
        for score, its in rows.groupby("section", sort=False) if self.fair else ():
            overall_first = its.sort_values("cut_score", na_position="first")
            sizes += [*map(self._gap, overall_first.itertuples()), self._changes(score)]
        told = [self._opening(), *sizes, *why]
        if self.suspects:
            size, where = rows["size"].iloc[0], on(self.design, rows["section"].iloc[0])
            lies = f"This group's own table lies {size:.2f} points from everybody's{where}."
            told = [lies, *why, MISLED, *sizes] if sizes else [lies, *why, self._either(rows)]
        text = " ".join([*told, f"Scores already issued: {self._advice()}"])
        return Finding(Urgency.ACT if self.reading == MATTERS else Urgency.OPEN, topic, text)

    def favour(self, row: Any) -> Comparison:
        """What the new form gives beyond the fair table, where one of the `rows` was judged."""
        assert self.fair
        errors, sections = self.diagnosis.errors, self.design.reported[row.section]
        curves = [errors.conversions.scale(name, EVERYONE) - self.fair[name] for name in sections]
        own = Comparison.with_total(errors, row.section, self.subgroup, row.cut_score)
        return replace(own, curve=np.concatenate(curves))

    def _either(self, rows: pd.DataFrame) -> str:
        """Both readings of a gap that the anchors may or may not have caused."""
        row, errors = next(rows.itertuples()), self.diagnosis.errors
        own = Comparison.with_total(errors, row.section, self.subgroup, row.cut_score)
        how = "too little" if own.mean > 0 else "too much"
        return (
            f"If the shared items are sound, its own table is the fair one, and form "
            f"{self.design.new_form} gave it {how if _one_way(own) else 'the wrong scores'}. If "
            "they are not, its own table is not the fair one, and can point the wrong way."
        )

    def _opening(self) -> str:
        if self.reading == MATTERS and MATTERS not in set(self.rows["verdict"]):
            return "The gap matters: the second sample shows it clearly, and this one supports it."
        return OPENINGS[self.reading]

    def _gap(self, row: Any) -> str:
        design, favour = self.design, self.favour(row)
        new, old = forms([design.new_form]), forms(design.reference_forms)
        low, high = np.sum([design.sections[s].limits for s in design.reported[row.section]], 0)
        points = f"{favour.size:.2f} points" if low else f"{favour.size:.2f} points of {high:g}"
        second = np.nan if self.suspects else getattr(row, "resd_second", np.nan)
        again = f" (in the second sample, {second:.2f})" if pd.notna(second) else ""
        where = on(design, row.section)
        if not np.isnan(row.cut_score):
            more = "more" if favour.mean > 0 else "less"
            return f"At the pass mark of {row.cut_score:g}{where}, {new} gives {points} {more}."
        if _one_way(favour):
            favoured, other = (new, old) if favour.mean > 0 else (old, new)
            return (
                f"This group {'is' if row.reading == MATTERS else 'seems'} favoured by {favoured}"
                f"{where}: at equal ability, it typically gets {points} more there than on "
                f"{other}{again}."
            )
        text = f"Neither form is favoured throughout{where}: the gap is typically {points}{again}."
        if row.section not in design.sections:
            return text
        weighted = favour.curve * favour.weights.share
        up, down = design.points[row.section] * np.array([weighted.argmax(), weighted.argmin()])
        return f"{text} {capital(new)} gives more around a raw score of {up:g}, less at {down:g}."

    def _changes(self, score: str) -> str:
        """Whose reported scores and results the fair table would change."""
        assert self.fair
        design, people = self.design, self.design.raw_scores(score, self.subgroup)[1]
        used = partial(self.diagnosis.errors.conversions.scale, subgroup=EVERYONE)
        got, due = (
            reported_scores(design, score, self.subgroup, table)
            for table in (used, self.fair.__getitem__)
        )

        def would(events: dict[str, Array], otherwise: str) -> str:
            shares = {what: who @ people.w / people.n for what, who in events.items() if who.any()}
            return listed(f"{_share(s)} would {what}" for what, s in shares.items()) or otherwise

        moves = would({"score higher": due > got, "score lower": due < got}, "none would move")
        text = (
            f"By a table that is fair to its {people.n:,} takers of form {design.new_form}, {moves}"
        )
        for cut in design.cut_scores.get(score, ()):
            passed, passes = got >= cut, due >= cut
            results = {"now pass": passes & ~passed, "now fail": passed & ~passes}
            text += f"; at the pass mark of {cut:g}, {would(results, 'no result would change')}"
        return f"{text}."

    def _advice(self) -> str:
        if self.reading != MATTERS:
            return "let them stand, and look at this group again on the next form."
        if all(cause.kind == Kind.RATERS for cause in self.causes.values()):
            return "have the scripts marked again, and run the study again."
        if not self.fair:
            return "have both the shared items and each form's own reviewed, before you rescore."
        if self.suspects:
            items = listed(item for items in self.suspects.values() for item in items)
            return f"equate again without {items} (`exclude_items`), and correct those that change."
        if all(cause.kind == Kind.ECHO for cause in self.causes.values()):
            return "deal with that group first, and run the study again."
        row = next(self.rows[self.rows["reading"] == MATTERS].itertuples())
        design, favour = self.design, self.favour(row)
        harder = forms(design.reference_forms if favour.mean > 0 else [design.new_form])
        step = min(design.sections[name].step for name in design.reported[row.section])
        harder = harder if _one_way(favour) else "either form"
        margin = step * np.ceil(favour.size / step)
        return (
            f"look again at its members who took {harder} and "
            f"missed a score that they needed{on(design, row.section)} by up to {margin:g} "
            f"{'point' if margin == 1 else 'points'}."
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


def accounts(diagnosis: Diagnosis, table: pd.DataFrame, cuts: pd.DataFrame | None) -> list[Account]:
    """One for each flagged group: first those whose gap matters, each kind by size."""
    rows = in_question(table, cuts)
    rows = rows.sort_values("reading", key=lambda reading: reading != MATTERS, kind="stable")
    groups = rows.groupby(KEYS[1:], sort=False)
    return [Account(diagnosis, Subgroup(*group), its) for group, its in groups]


def _one_way(favour: Comparison) -> bool:
    return abs(favour.mean) >= ONE_WAY * favour.size


def _share(share: float) -> str:
    return f"{share:.0%}" if share >= 0.095 else f"{max(share, 0.001):.1%}"
