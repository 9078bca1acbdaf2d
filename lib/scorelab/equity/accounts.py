"""The report's paragraph on a flagged group: what happened to it, why, and what to do.

Its one figure of size is the *gap*: the root mean square, over the group's scores, of what the
score table gives less what a table that is fair to the group would. That is RESD, unless anchors
mislead the group's own link. It has no sign; words say which form is favoured.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from scorelab.equity.analysis.calibration import link_groups
from scorelab.equity.analysis.conversions import Conversions, equate_groups
from scorelab.equity.analysis.diagnosis import Diagnosis, explained_differences, in_question
from scorelab.equity.analysis.differences import changes
from scorelab.equity.analysis.indices import Comparison, compare
from scorelab.equity.analysis.marking import subgroup_marking
from scorelab.equity.analysis.verdicts import DISAGREE, INCONCLUSIVE, MATTERS
from scorelab.equity.design.structure import EVERYONE, FEWEST_ANCHORS, KEYS, Design, Subgroup
from scorelab.equity.thresholds import ACCOUNTS_FOR, CLEAR_EFFECT, SUSPECT_ANCHOR
from scorelab.equity.wording import capital, forms, listed, naming, on
from scorelab.psychometrics.irt.curves import Array
from scorelab.psychometrics.sampling import ALPHA
from scorelab.reporting import Finding, Urgency

MOST_NAMED = 4  # items
ONE_WAY = 0.7  # of a gap, that its mean must reach for one form to be called the favoured one
OPENINGS = {
    MATTERS: "The gap matters.",
    DISAGREE: "The two samples disagree, so the gap may or may not matter.",
    INCONCLUSIVE: "The gap is real, and may or may not be large enough to matter.",
}
SECONDED = "The gap matters: the second sample shows it clearly, and this one supports it."
MISLED = (
    "The link reads that as ability, so the group's own table is not the fair one, and can point "
    "the wrong way. What follows is corrected for this."
)
BLOCK = (
    "The group does differently on the items that the forms share and on one form's own items, "
    "and the data cannot tell which set is at fault."
)
REVIEW = "have both the shared items and each form's own reviewed, before you rescore"


class Cause(NamedTuple):
    """Its sentence, and any `remedy` of its own. If it may have `misled` the group's own link,
    the conversion that is `fair` to the group is another one, which may not be known."""

    text: str
    remedy: str | None = None
    misled: bool = False
    fair: Array | None = None


@dataclass(frozen=True)
class Account:
    """A `subgroup`, and its `rows` of those that `in_question` picks."""

    design: Design
    diagnosis: Diagnosis
    subgroup: Subgroup
    rows: pd.DataFrame

    @cached_property
    def causes(self) -> dict[str, Cause]:
        """By section, for the differences that the method does not explain.

        A composite's are those of its flagged sections, if it has any.
        """
        scores = list(self.rows.loc[~self.rows["explained"], "section"])
        parts = (name for score in scores for name in self.design.reported[score])
        names = [s for s in parts if s in scores or (s, self.subgroup) in self.diagnosis.flags]
        return {s: likely_cause(self.diagnosis, s, self.subgroup) for s in names or scores[:1]}

    @cached_property
    def fair(self) -> dict[str, Array] | None:
        """By section, the conversion that is fair to the group; None if one is not known."""
        conversions = self.diagnosis.errors.conversions
        own = {s: conversions.scale(s, g) for s, g in conversions.curves() if g == self.subgroup}
        others = {name: cause.fair for name, cause in self.causes.items() if cause.misled}
        known = {name: table for name, table in others.items() if table is not None}
        return own | known if len(known) == len(others) else None

    @property
    def reading(self) -> str:
        """The gravest of its readings."""
        return next(reading for reading in OPENINGS if reading in set(self.rows["reading"]))

    def finding(self) -> Finding:
        topic, rows = naming(self.design, [self.subgroup]), self.rows[~self.rows["explained"]]
        if rows.empty:
            return self._of_the_method(topic)
        several, sizes = len(self.design.reported) > 1, []
        why = [f"{name}: {c.text}" if several else c.text for name, c in self.causes.items()]
        for score, its in rows.groupby("section", sort=False) if self.fair else ():
            overall_first = its.sort_values("cut_score", na_position="first")
            sizes += [*map(self._gap, overall_first.itertuples()), self._changes(score)]
        seconded = self.reading == MATTERS and MATTERS not in set(self.rows["verdict"])
        told = [SECONDED if seconded else OPENINGS[self.reading], *sizes, *why]
        if any(cause.misled for cause in self.causes.values()):
            row = next(rows.itertuples())
            where = on(self.design, row.section)
            lies = f"This group's own table lies {row.size:.2f} points from everybody's{where}."
            told = [lies, *why, MISLED, *sizes] if sizes else [lies, *why, self._either(row)]
        text = " ".join([*told, f"Scores already issued: {self._advice()}"])
        return Finding(Urgency.ACT if self.reading == MATTERS else Urgency.OPEN, topic, text)

    def favour(self, row: Any) -> Comparison:
        """What the new form gives beyond the fair table, where one of the `rows` was judged."""
        assert self.fair
        errors, sections = self.diagnosis.errors, self.design.reported[row.section]
        curves = [errors.conversions.scale(name, EVERYONE) - self.fair[name] for name in sections]
        own = compare(errors, row.section, self.subgroup, row.cut_score)
        return replace(own, curve=np.concatenate(curves))

    def _either(self, row: Any) -> str:
        """Both readings of a gap that the anchors may or may not have caused."""
        own = compare(self.diagnosis.errors, row.section, self.subgroup, row.cut_score)
        how = "too little" if own.mean > 0 else "too much"
        return (
            f"If the shared items are sound, its own table is the fair one, and form "
            f"{self.design.new_form} gave it {how if _one_way(own) else 'the wrong scores'}. If "
            "they are not, its own table is not the fair one, and can point the wrong way."
        )

    def _gap(self, row: Any) -> str:
        design, favour = self.design, self.favour(row)
        new, old = forms([design.new_form]), forms(design.reference_forms)
        low, high = np.sum([design.sections[s].limits for s in design.reported[row.section]], 0)
        points = f"{favour.size:.2f} points" if low else f"{favour.size:.2f} points of {high:g}"
        second = getattr(row, "resd_second", np.nan)
        misled = any(cause.misled for cause in self.causes.values())
        again = "" if misled or pd.isna(second) else f" (in the second sample, {second:.2f})"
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
        design, used = self.design, self.diagnosis.errors.conversions.within_limits
        fair = {name: its.clip(*design.sections[name].limits) for name, its in self.fair.items()}
        both = partial(used, subgroup=EVERYONE), fair.__getitem__

        def would(up: str, down: str, otherwise: str, *cut: float) -> str:
            moved = zip((up, down), changes(design, score, self.subgroup, both, *cut), strict=False)
            return listed(f"{_share(s)} would {way}" for way, s in moved if s) or otherwise

        whose = f"its {design.size(score, self.subgroup):,} takers of form {design.new_form}"
        moves = would("score higher", "score lower", "none would move")
        for cut in design.cut_scores.get(score, ()):
            results = would("now pass", "now fail", "no result would change", cut)
            moves += f"; at the pass mark of {cut:g}, {results}"
        return f"By a table that is fair to {whose}, {moves}."

    def _advice(self) -> str:
        if self.reading != MATTERS:
            return "let them stand, and look at this group again on the next form."
        remedies = (cause.remedy or self._near_misses() for cause in self.causes.values())
        return f"{'; '.join(dict.fromkeys(remedies))}."

    def _near_misses(self) -> str:
        if not self.fair:
            return REVIEW
        row = next(self.rows[self.rows["reading"] == MATTERS].itertuples())
        design, favour = self.design, self.favour(row)
        harder = forms(design.reference_forms if favour.mean > 0 else [design.new_form])
        step = min(design.sections[name].step for name in design.reported[row.section])
        harder = harder if _one_way(favour) else "either form"
        margin = step * np.ceil(favour.size / step)
        return (
            f"lower none, and review its members who took {harder} and missed a score they needed"
            f"{on(design, row.section)} by up to {margin:g} {'point' if margin == 1 else 'points'}"
        )

    def _of_the_method(self, topic: str) -> Finding:
        """A difference that the method would also find on a fair test."""
        again = explained_differences(self.diagnosis.errors)
        again = again[(again[KEYS[1:]] == list(self.subgroup)).all(axis=1)]
        matters = MATTERS in set(again["verdict_3pl"])
        outcome = "still matters" if matters else "is not shown to matter"
        text = (
            f"The gap{on(self.design, listed(again['section']))} says nothing about the forms. "
            "Where people can guess, this method gives a group of such ability a gap even on a "
            f"fair test. Under a model that allows for guessing, the gap {outcome}. "
            f"Scores already issued: {'wait for that run' if matters else 'let them stand'}."
        )
        step = "Run the study again with a model that allows for guessing (`model: 3pl`)."
        if self.design.method.model == "3pl":
            step = "Set `compare_methods: true`, to see what other methods give for these groups."
        lead = "Some gaps come from the method, and not from the forms."
        if matters:
            lead = "Under a model that allows for guessing, a gap does matter."
        return Finding(Urgency.CAUTION, topic, text, step=step, lead=lead)


def accounts(diagnosis: Diagnosis, table: pd.DataFrame, cuts: pd.DataFrame | None) -> list[Account]:
    """One for each flagged group: first those whose gap matters, each kind by size."""
    rows = in_question(table, cuts)
    rows = rows.sort_values("reading", key=lambda reading: reading != MATTERS, kind="stable")
    design, groups = diagnosis.errors.design, rows.groupby(KEYS[1:], sort=False)
    return [Account(design, diagnosis, Subgroup(*group), its) for group, its in groups]


def likely_cause(diagnosis: Diagnosis, section: str, subgroup: Subgroup) -> Cause:
    """What one subgroup's rows of the diagnosis point to."""
    design = diagnosis.errors.design
    raters, siblings, links, items = (
        rows[(rows[KEYS] == [section, *subgroup]).all(axis=1)]
        for rows in (subgroup_marking(design), diagnosis.siblings, diagnosis.links, diagnosis.items)
    )
    if raters["named"].any():
        text = "The likely cause is the raters to whom its scripts went."
        return Cause(text, "have the scripts marked again, and run the study again")
    if others := set(siblings["likely_source"].dropna()) - {subgroup.group}:
        other = naming(design, [Subgroup(subgroup.variable, others.pop())])
        text = f"The likely cause is another group, {other}, which pulls the table its way."
        return Cause(text, "deal with that group first, and run the study again")
    cause = Cause("The cause was not traced.", misled=design.method.anchored)
    if len(items):
        cause = _among_items(diagnosis.errors.conversions, section, items)
    if links["p_links_agree"].min() < ALPHA:
        worst = links.loc[links["resd"].idxmax(), "reference_form"]
        return cause._replace(text=f"{cause.text} It is largest against form {worst}.")
    return cause


def _among_items(conversions: Conversions, section: str, items: pd.DataFrame) -> Cause:
    """Where a few anchors are at fault, the fair conversion is everybody's through the others, less
    their advantage. The group's own link through so few would be too noisy to show even the sign.
    """
    design, part = conversions.design, conversions.design.sections[section]
    z = np.sign(items["share"]) * items["effect"].abs() / items["effect_se"]  # with the difference
    clear, anchor = z.abs() > CLEAR_EFFECT, items["anchor"]
    ranked = items[z > CLEAR_EFFECT].sort_values("share", ascending=False)
    if items.loc[anchor, "share"].sum() < ACCOUNTS_FOR:
        if items.loc[clear, "share"].sum() >= ACCOUNTS_FOR:
            return Cause(f"The likely cause is that {_how(design, ranked)}.")
        though = f", though {_how(design, ranked)}" if len(ranked) else ""
        return Cause(f"It is spread over many items{though}.")
    suspects = items[anchor & (z > SUSPECT_ANCHOR)]
    told_apart = items.loc[anchor & clear, "share"].sum() >= ACCOUNTS_FOR
    if not told_apart or 2 * len(suspects) > anchor.sum():
        return Cause(BLOCK, misled=True)
    named = ranked[ranked["anchor"]].head(MOST_NAMED)
    how = _how(design, named)
    text = f"The likely cause lies in the anchors, the items that link the forms: {how}."
    if unsure := list(suspects["item"].drop(named.index)):
        text += f" {listed(unsure)} may differ too."
    sound = {form: its.difference(suspects["item"]) for form, its in part.anchors.items()}
    if min(map(len, sound.values())) < FEWEST_ANCHORS:
        return Cause(text, misled=True)
    design = replace(design, sections={section: replace(part, anchors=sound)}, subgroups=())
    relinked = equate_groups(design, link_groups(design, conversions.links.fits))
    fair = (relinked.scale(section, EVERYONE) - suspects["advantage"].sum()).clip(*part.limits)
    names = listed(suspects["item"])
    remedy = f"remove {names} from the data of form {design.new_form} alone"  # to keep the scale
    if design.method.design == "external_anchor":
        remedy = f"list {names} under `exclude_items`"
    return Cause(text, f"{remedy}, equate again, and correct those that change", True, fair)


def _how(design: Design, items: pd.DataFrame) -> str:
    """Which items are easier or harder for the group, on the form where each differs most."""
    items = items.head(MOST_NAMED)
    on_new = items["dif_new"].abs().fillna(0) >= items["dif_reference"].abs().fillna(0)
    easier = items["dif_new"].where(on_new, items["dif_reference"]) > 0
    clauses = [
        f"{listed(names)} on {forms([design.new_form] if new else design.reference_forms)} "
        f"{'is' if len(names) == 1 else 'are'} {'easier' if easy else 'harder'}"
        for (new, easy), names in items.groupby([on_new, easier], sort=False)["item"]
    ]
    return f"{', and '.join(clauses)} for this group than for equally able others"


def _one_way(favour: Comparison) -> bool:
    return abs(favour.mean) >= ONE_WAY * favour.size


def _share(share: float) -> str:
    return f"{share:.0%}" if share >= 0.095 else f"{max(share, 0.001):.1%}"
